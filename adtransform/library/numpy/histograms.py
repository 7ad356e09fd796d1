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


def search_evenly_spaced(edges: Any, values: Any, side: str) -> Any:
    """np.searchsorted, by arithmetic."""
    count, wide = len(edges) - 1, np.result_type(edges, np.float64).type
    with np.errstate(all="ignore"):
        offsets = np.subtract(values, edges[0], dtype=wide)
        scaled = offsets / (wide(edges[-1]) - wide(edges[0])) * count
    bins = np.fmax(np.fmin(scaled, count - 1), 0).astype(np.intp)
    # Rounding can put a value on the wrong side of an edge. NaN comes last.
    before = np.less if side == "right" else np.less_equal
    return bins + 2 - before(values, edges[bins]) - before(values, edges[1:][bins])


def _search_evenly_spaced_by_loop(edges: Num, values: Num, side: str) -> Num:
    count, low = len(edges) - 1, np.float64(edges[0])
    scale = count / (np.float64(edges[-1]) - low)
    if not 0 < scale < np.inf:
        raise ValueError
    before = operator.lt if side == "right" else operator.le
    positions = np.empty(len(values), np.intp)
    for k in range(len(values)):
        value = values[k]
        scaled = (np.float64(value) - low) * scale
        near = np.intp(max(scaled, 0.0) if scaled < count - 1 else count - 1.0)
        positions[k] = near + 2 - before(value, edges[near]) - before(value, edges[near + 1])
    return positions


_search_evenly_spaced = Function(
    search_evenly_spaced,
    shape=lambda edges, values, side: values,
    dtype=lambda edges, values, side: np.intp,
    linearity=Linearity.FLAT,
    native=_search_evenly_spaced_by_loop,
)
_search_evenly_spaced.name = "searchsorted"  # by which solvers know where it jumps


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
    search = np.searchsorted if np.ndim(bins) else _search_evenly_spaced
    # The last bin includes its right edge. One more at each end takes the values outside.
    positions = search(edges, values, side="right") - (values == edges[-1])
    if weights is None:
        totals = np.bincount(positions, minlength=len(edges) + 1)[1:-1]
    else:
        shares = np.ravel(weights)
        totals = with_dtype(np.bincount(positions, shares, len(edges) + 1)[1:-1], shares.dtype)
    if density:
        return totals / np.asarray(np.diff(edges), float) / np.sum(totals), edges
    return totals, edges
