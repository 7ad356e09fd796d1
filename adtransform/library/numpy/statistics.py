"""Averages, quantiles and correlations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import (
    as_inexact,
    into,
    number,
    require_inexact,
    widened,
    with_dtype,
)
from adtransform.library.numpy.reductions import merged_axes, reduced_count, with_kept_axes
from adtransform.library.numpy.shapes import axis_sequence
from adtransform.library.numpy.sorting import ranked_positions
from adtransform.primitives.base import Num, composite


def _weights_like(a: Num, weights: Any, axis: Any) -> Num:
    weights = np.asarray(weights)
    if weights.ndim == a.ndim and weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axis_sequence(axis, a.ndim)
    if weights.ndim != len(axes) or weights.shape != tuple([a.shape[each] for each in axes]):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    padded = weights[(..., *(None,) * (a.ndim - len(axes)))]
    return np.moveaxis(padded, tuple(range(len(axes))), axes)


@composite(
    np.average,
    samples=[
        lambda v, p: np.average(v, weights=p) * np.average(v),
        lambda t, u: np.average(t, 1, u * u, returned=True, keepdims=True),
    ],
)
def _average(
    a: Num, axis: Any = None, weights: Num = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_inexact(a)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        scale = mean.dtype.type(reduced_count(a, axis))
    else:
        weights = _weights_like(a, weights, axis)
        scale = with_dtype(np.sum(weights, axis, keepdims=keepdims), np.result_type(a, weights))
        if np.any(scale == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(a * weights, axis, keepdims=keepdims) / scale
    return (mean, np.full(mean.shape, scale)[()]) if returned else mean


def _ranked(columns: Num, *ranks: Num) -> Num:
    """For each of `ranks`, the values of those ranks in each column. Columns may have their own."""
    others = np.indices(columns.shape[1:], sparse=True) if columns.ndim > 1 else ()
    each = np.zeros(columns.shape[1:], np.intp) if others else 0
    wanted = np.array([rank + each for rank in ranks])
    count = math.prod(wanted.shape[: wanted.ndim - len(others)])
    listed = wanted if wanted.ndim == columns.ndim else wanted.reshape(count, *columns.shape[1:])
    values = columns[(ranked_positions(columns, listed, axis=0), *others)]
    return values if wanted.ndim == columns.ndim else values.reshape(wanted.shape)


def _nan_where(is_missing: Num, values: Num) -> Num:
    # Multiplying, not selecting, makes the derivative NaN as well.
    return values * np.where(is_missing, values.dtype.type(np.nan), values.dtype.type(1))[()]


def _columns(a: Num, axis: Any, skips_nan: bool) -> tuple[Num, Num, Num]:
    """The values to reduce, how many of each column count, and which columns give NaN."""
    columns = merged_axes(a, axis)
    if len(columns) == 0:
        columns = np.zeros((1, *columns.shape[1:]), columns.dtype)
    if skips_nan:
        count = np.sum(~np.isnan(columns), axis=0)
        return columns, np.maximum(count, 1), (count == 0) | (a.size == 0)
    return columns, len(columns), np.any(np.isnan(columns), axis=0) | (a.size == 0)


def median(a: Num, axis: Any, keepdims: bool, skips_nan: bool) -> Num:
    a = as_inexact(a)
    columns, count, is_missing = _columns(a, axis, skips_nan)
    low, high = _ranked(columns, (count - 1) // 2, count // 2)
    return with_kept_axes(_nan_where(is_missing, (low + high) / 2), a.ndim, axis, keepdims)


@composite(
    np.median,
    samples=[
        lambda v, m: np.median(v) * np.median(m),
        lambda t: np.median(t, (0, 2), keepdims=True),
    ],
)
def _median(
    a: Num, axis: Any = None, out: Num = None, overwrite_input: bool = False, keepdims: bool = False
) -> Num:
    return into(out, median(a, axis, keepdims, False))


def _position(q: Num, count: Num, method: str) -> Num:
    """Where a quantile falls among sorted values, by the names in Hyndman and Fan (1996)."""
    if method in ("linear", "lower", "higher", "nearest", "midpoint"):
        exact = (count - 1) * q
        if method == "midpoint":
            return (np.floor(exact) + np.ceil(exact)) / 2
        if method in ("lower", "higher"):
            return np.floor(exact) if method == "lower" else np.ceil(exact)
        return np.rint(exact) if method == "nearest" else exact
    plotting_positions = {
        "interpolated_inverted_cdf": (0, 1),
        "hazen": (1 / 2, 1 / 2),
        "weibull": (0, 0),
        "median_unbiased": (1 / 3, 1 / 3),
        "normal_unbiased": (3 / 8, 3 / 8),
    }
    if method not in plotting_positions:
        raise NotImplementedError(f"method={method!r} is not supported")
    alpha, beta = plotting_positions[method]
    return np.minimum(np.maximum(count * q + alpha + q * (1 - alpha - beta) - 1, 0), count - 1)


def quantile(a: Num, q: Num, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Num:
    a = np.asarray(a)
    if a.dtype.kind in "bc":
        raise NotImplementedError("quantiles of booleans or complex numbers are not supported")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    if (a.ndim > 1 or np.ndim(q) > 0) and a.size == 0:
        raise NotImplementedError("quantiles of an empty array are not supported")
    if a.size == 0 and not skips_nan:
        raise IndexError("cannot take a quantile of no values")
    columns, count, is_missing = _columns(a, axis, skips_nan)
    spread = q[(..., *(None,) * (columns.ndim - 1))] if np.ndim(q) else q
    position = _position(spread, count, method)
    if method in ("lower", "higher", "nearest"):
        values = _ranked(columns, with_dtype(position, np.intp))[0].copy()
    else:
        # At q = 1 this keeps to the last interval, whose slope is the one-sided derivative.
        rank = np.maximum(np.minimum(with_dtype(np.floor(position), np.intp), count - 2), 0)
        low, high = _ranked(columns, rank, np.minimum(rank + 1, count - 1))
        fraction, rise = position - rank, high - low
        values = np.where(fraction < 0.5, low + rise * fraction, high - rise * (1 - fraction))[()]
        values = with_dtype(values, np.result_type(a, q))
    values = _nan_where(is_missing, values) if a.dtype.kind == "f" else values
    return with_kept_axes(values, a.ndim, axis, keepdims)


@composite(
    np.quantile,
    samples=[
        lambda v, s: np.quantile(v, s) ** 2,
        lambda t: np.quantile(t, [0.0, 0.3, 1.0], axis=1, keepdims=True) ** 2,
        lambda v: np.quantile(v, 0.4, method="nearest") * np.quantile(v, 0.4, method="hazen"),
    ],
)
def _quantile(
    a: Num, q: Num, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Num:
    return quantile(a, number(q), axis, method, keepdims, False)


@composite(np.percentile, samples=[lambda m: np.percentile(m, 30) * np.percentile(m, (25, 80), 1)])
def _percentile(
    a: Num, q: Num, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Num:
    return quantile(a, number(q) / 100, axis, method, keepdims, False)


def _variables_in_rows(m: Any, dtype: Any, transposed: bool) -> Num:
    if np.ndim(m) > 2:
        raise ValueError("the data have more than 2 dimensions")
    rows = np.atleast_2d(np.asarray(m, dtype))
    return rows.T if transposed and np.ndim(m) == 2 else rows


def _observation_weights(weights: Any, count: int) -> Num:
    weights = np.asarray(weights, float)
    if weights.ndim != 1 or len(weights) != count:
        raise RuntimeError("incompatible numbers of samples and weights")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


def _covariances(
    m: Num, y: Num, rowvar: bool, ddof: int, fweights: Num, aweights: Num, dtype: Any
) -> Num:
    if dtype is None:
        dtype = np.result_type(np.float64, *[np.asarray(x) for x in (m, y) if x is not None])
    require_inexact(dtype)
    data = _variables_in_rows(m, dtype, not rowvar)
    if y is not None:
        more = _variables_in_rows(y, dtype, False)
        data = np.concatenate([data, more.T if not rowvar and len(more) != 1 else more])
    count = data.shape[1]
    if fweights is None and aweights is None:
        centred = data - np.mean(data, axis=1, keepdims=True)
        return centred @ np.conj(centred.T) / max(count - ddof, 0)
    repeats = 1.0 if fweights is None else _observation_weights(fweights, count)
    if np.any(repeats != np.rint(repeats)):
        raise TypeError("fweights must be integer")
    importance = 1.0 if aweights is None else _observation_weights(aweights, count)
    weights = repeats * importance
    centred = data - np.average(data, 1, weights, keepdims=True)
    freedom = np.sum(weights) - ddof * np.sum(weights * importance) / np.sum(weights)
    return centred @ np.conj((centred * weights).T) / np.maximum(freedom, 0.0)


def _has_one_variable(m: Num, y: Num, matrix: Num) -> bool:
    """Whether NumPy returns a single number in place of the matrix."""
    if y is not None or np.ndim(m) < 2:
        return y is None
    if len(matrix) == 1:
        raise NotImplementedError("a single variable must be given as a vector")
    return False


@composite(
    np.cov,
    samples=[
        lambda v, p: np.cov(v, p) * np.cov(v),
        lambda m: np.cov(m, rowvar=False, bias=True),
        lambda m, u: np.cov(m, fweights=[1, 2, 1], aweights=u * u),
    ],
)
def _cov(
    m: Num,
    y: Num = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Num = None,
    aweights: Num = None,
    *,
    dtype: Any = None,
) -> Num:
    ddof = (0 if bias else 1) if ddof is None else widened(ddof)
    matrix = _covariances(m, y, rowvar, ddof, fweights, aweights, dtype)
    return matrix.reshape(()) if _has_one_variable(m, y, matrix) else matrix


@composite(
    np.corrcoef, samples=[lambda v, p: np.corrcoef(v, p)[0, 1], lambda a: np.corrcoef(a)[0, 1:]]
)
def _corrcoef(x: Num, y: Num = None, rowvar: bool = True, *, dtype: Any = None) -> Num:
    matrix = _covariances(x, y, rowvar, 1, None, None, dtype)
    spread = np.sqrt(np.diagonal(matrix).real)
    matrix = matrix / spread[:, None] / spread
    if np.isrealobj(matrix):
        # Only rounding takes a correlation past 1, and its slope there is 0 in any case.
        matrix = np.where(abs(matrix) > 1, np.sign(matrix), matrix)
    return matrix[0, 0] if _has_one_variable(x, y, matrix) else matrix
