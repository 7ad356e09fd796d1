"""Sums, extrema and statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.library.shapes import axis_number


def axis_numbers(axis: Any, rank: int) -> tuple[int, ...]:
    """In a rule: an axis argument as a sorted tuple of non-negative constants."""
    if axis is None:
        return tuple(range(rank))
    axes = constant(axis if isinstance(axis, tuple) else (axis,))
    return tuple(sorted(tuple([axis_number(each, rank) for each in axes])))


def reduce(reduction: Any, a: Num, axis: Any, keepdims: bool) -> Num:
    a = np.asarray(a)
    return reduction(a, axes=axis_numbers(axis, a.ndim), keepdims=bool(keepdims))


@composite(np.sum, method="sum")
def _sum(a: Num, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Num:
    return reduce(arrays.total, np.asarray(a, dtype), axis, keepdims)


@composite(np.max, np.amax, method="max")
def _max(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return reduce(arrays.largest, a, axis, keepdims)


@composite(np.min, np.amin, method="min")
def _min(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return reduce(arrays.smallest, a, axis, keepdims)


@composite(np.any, method="any")
def _any(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return reduce(arrays.any_true, a, axis, keepdims)


@composite(np.all, method="all")
def _all(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return reduce(arrays.all_true, a, axis, keepdims)


def reduced_count(a: Num, axis: Any) -> Num:
    """In a rule: how many elements go into each result of a reduction."""
    count = 1
    for each in axis_numbers(axis, a.ndim):
        count *= a.shape[each]
    return count


@composite(np.mean, method="mean")
def _mean(a: Num, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Num:
    a = np.asarray(a, dtype)
    return np.sum(a, axis, keepdims=keepdims) / reduced_count(a, axis)
