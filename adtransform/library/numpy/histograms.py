"""Histograms. They vary with their weights and edges; which bin a value falls in is constant."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import with_dtype
from adtransform.primitives.base import Function, Linearity, Num, composite


def _equal_bins(values: Num, count: int, limits: Any) -> Num:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        low, high = limits
    elif len(values):
        low, high = np.min(values), np.max(values)
    else:
        low, high = values.dtype.type(0), values.dtype.type(1)
    if low > high or not np.isfinite(low) or not np.isfinite(high):
        raise ValueError("the range of a histogram must be finite and increasing")
    margin = 0.5 if low == high else 0.0
    dtype = np.result_type(low, high, values, 1.0)
    edges = np.linspace(low - margin, high + margin, count + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range.")
    return edges


@composite(np.histogram_bin_edges, samples=[lambda m, n: np.histogram_bin_edges(m, n) ** 2])
def _histogram_bin_edges(a: Num, bins: Any = 10, range: Any = None, weights: Num = None) -> Num:
    if isinstance(bins, str):
        raise NotImplementedError("estimating the number of bins is not supported")
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    if np.ndim(bins) == 0:
        return _equal_bins(np.ravel(a), operator.index(bins), range)
    edges = np.asarray(bins)
    if edges.ndim > 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be 1d and increase monotonically, when an array")
    return edges


def equal_bin_numbers(values: Any, edges: Any) -> Any:
    """Which of the equal bins each value is in. Those in none get the number after the last."""
    count = len(edges) - 1
    with np.errstate(all="ignore"):
        offsets = np.subtract(values, edges[0], dtype=np.result_type(edges, np.float64))
        bins = (offsets / (edges[-1] - offsets.dtype.type(edges[0])) * count).astype(np.intp)
    np.clip(bins, 0, count - 1, out=bins)
    # Rounding can put a value on the wrong side of an edge.
    bins -= values < edges[bins]
    bins += values >= edges[1:][bins]
    np.minimum(bins, count - 1, out=bins)
    bins[~((values >= edges[0]) & (values <= edges[-1]))] = count
    return bins


def _equal_bin_numbers_by_loop(values: Num, edges: Num) -> Num:
    count, low, high = len(edges) - 1, edges[0], edges[-1]
    scale = count / (np.float64(high) - np.float64(low))
    if not 0 < scale < np.inf:
        raise ValueError
    bins = np.empty(len(values), np.intp)
    for k in range(len(values)):
        value, found = values[k], count
        if low <= value <= high:
            found = min(int((np.float64(value) - np.float64(low)) * scale), count - 1)
            if value < edges[found]:
                found -= 1
            elif value >= edges[found + 1] and found < count - 1:
                found += 1
        bins[k] = found
    return bins


_equal_bin_numbers = Function(
    equal_bin_numbers,
    shape=lambda values, edges: values,
    dtype=lambda values, edges: np.intp,
    linearity=Linearity.FLAT,
    native=_equal_bin_numbers_by_loop,
)


def _bin_numbers(values: Num, edges: Num) -> Num:
    inside = (values >= edges[0]) & (values <= edges[-1])
    # The last bin includes its right edge.
    return np.where(inside, np.searchsorted(edges[1:-1], values, "right"), len(edges) - 1)


@composite(
    np.histogram,
    samples=[
        lambda v, p: np.histogram(v, 3, weights=p * p),
        lambda v, p, s: np.histogram(v, [-1, s - 1, 3], weights=p, density=True),
        lambda m, r: np.histogram(m, 2, (-r + 1, r), density=True),
    ],
)
def _histogram(
    a: Num, bins: Any = 10, range: Any = None, density: Any = None, weights: Num = None
) -> tuple[Num, Num]:
    values, edges = np.ravel(a), np.histogram_bin_edges(a, bins, range, weights)
    if np.iscomplexobj(values) or (weights is not None and np.asarray(weights).dtype.kind != "f"):
        raise NotImplementedError("the values must be real, and the weights floats")
    # One more bin takes what is outside, which is quicker than selecting the rest.
    positions = (_bin_numbers if np.ndim(bins) else _equal_bin_numbers)(values, edges)
    if weights is None:
        totals = np.bincount(positions, minlength=len(edges))[:-1]
    else:
        shares = np.ravel(weights)
        totals = with_dtype(np.bincount(positions, shares, len(edges))[:-1], shares.dtype)
    if density:
        return totals / np.asarray(np.diff(edges), float) / np.sum(totals), edges
    return totals, edges
