"""Sums, products, extrema and moments."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import (
    as_inexact,
    into,
    require_inexact,
    widened,
    with_dtype,
)
from adtransform.library.numpy.shapes import axis_sequence
from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite


def axis_numbers(axis: Any, rank: int) -> tuple[int, ...]:
    """In a rule: an axis argument as a sorted tuple of non-negative constants."""
    return tuple(range(rank)) if axis is None else tuple(sorted(axis_sequence(axis, rank)))


def reduce(reduction: Any, a: Num, axis: Any, keepdims: bool) -> Num:
    a = np.asarray(a)
    if a.ndim == 0 and axis in (0, -1):  # NumPy's reductions allow these
        axis = None
    return reduction(a, axes=axis_numbers(axis, a.ndim), keepdims=bool(keepdims))


def _masked(a: Num, where: Num, filler: Num) -> Num:
    """`a`, with `filler` in the places that a reduction's `where` leaves out."""
    if where is True:
        return a
    return np.where(np.full(a.shape, where), a, a.dtype.type(filler))


@composite(
    np.sum,
    method="sum",
    samples=[
        lambda t: np.sum(t) * t.sum(axis=(0, -1)) * np.sum(t, 2, keepdims=True),
        lambda m, s: np.sum(m * m, axis=0, where=m > 0, initial=s),
    ],
)
def _sum(
    a: Num,
    axis: Any = None,
    dtype: Any = None,
    out: Num = None,
    keepdims: bool = False,
    initial: Num = None,
    where: Num = True,
) -> Num:
    total = reduce(arrays.total, _masked(np.asarray(a, dtype), where, 0), axis, keepdims)
    if initial is not None:
        total = total + with_dtype(initial, total.dtype)
    return into(out, with_dtype(total, dtype))


@composite(
    np.prod,
    method="prod",
    samples=[
        lambda t: np.prod(t) + t.prod(axis=(0, -1)) * np.prod(t, 2, keepdims=True),
        lambda v: np.prod(v - np.array([0.0, -1.3, 0.0, 0.0, 0.0])),
        lambda v: np.prod(v - np.array([0.0, -1.3, 0.0, 0.4, 0.0])),
        lambda m, s: np.prod(m, axis=0, where=m > 0, initial=s),
    ],
)
def _prod(
    a: Num,
    axis: Any = None,
    dtype: Any = None,
    out: Num = None,
    keepdims: bool = False,
    initial: Num = None,
    where: Num = True,
) -> Num:
    product = reduce(arrays.product, _masked(np.asarray(a, dtype), where, 1), axis, keepdims)
    if initial is not None:
        product = product * with_dtype(initial, product.dtype)
    return into(out, with_dtype(product, dtype))


def _extreme(reduction: Any, a: Num, axis: Any, keepdims: bool, initial: Num, where: Num) -> Num:
    a = np.asarray(a)
    if initial is None:
        if where is not True:
            raise ValueError("to use a where mask one has to specify 'initial'")
        return reduce(reduction, a, axis, keepdims)
    # With `initial` as one more candidate, there may be no others.
    candidates = merged_axes(_masked(a, where, initial), axis if a.ndim else None)
    extra = np.full((1, *candidates.shape[1:]), initial, a.dtype)
    best = reduce(reduction, np.concatenate([extra, candidates]), 0, False)
    return with_kept_axes(best, a.ndim, axis, keepdims)


@composite(
    np.max,
    np.amax,
    method="max",
    samples=[
        lambda t: np.max(t) * t.max(axis=1, keepdims=True),
        lambda m, s: np.max(m, axis=1, where=m < 1, initial=s) ** 2,
    ],
)
def _max(
    a: Num,
    axis: Any = None,
    out: Num = None,
    keepdims: bool = False,
    initial: Num = None,
    where: Num = True,
) -> Num:
    return into(out, _extreme(arrays.largest, a, axis, keepdims, initial, where))


@composite(
    np.min,
    np.amin,
    method="min",
    samples=[
        lambda t: np.min(t) * t.min(axis=(0, 2)),
        lambda m, s: np.min(m[:0], keepdims=True, initial=s) * np.min(m, initial=0),
    ],
)
def _min(
    a: Num,
    axis: Any = None,
    out: Num = None,
    keepdims: bool = False,
    initial: Num = None,
    where: Num = True,
) -> Num:
    return into(out, _extreme(arrays.smallest, a, axis, keepdims, initial, where))


@composite(np.ptp, samples=[lambda m: np.ptp(m) * np.ptp(m, axis=1)])
def _ptp(a: Num, axis: Any = None, out: Num = None, keepdims: bool = False) -> Num:
    return into(out, np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims))


@composite(np.any, method="any", samples=[lambda m: m * np.any(m > 1, axis=0) * (m > 0).any()])
def _any(
    a: Num, axis: Any = None, out: Num = None, keepdims: bool = False, *, where: Num = True
) -> Num:
    return into(out, reduce(arrays.any_true, _masked(np.asarray(a), where, 0), axis, keepdims))


@composite(np.all, method="all", samples=[lambda m: m * np.all(m > 0, axis=0, where=m > -1)])
def _all(
    a: Num, axis: Any = None, out: Num = None, keepdims: bool = False, *, where: Num = True
) -> Num:
    return into(out, reduce(arrays.all_true, _masked(np.asarray(a), where, 1), axis, keepdims))


def reduced_count(a: Num, axis: Any) -> Num:
    """In a rule: how many elements go into each result of a reduction."""
    count = 1
    for each in axis_numbers(axis, a.ndim):
        count *= a.shape[each]
    return count


def merged_axes(a: Num, axis: Any) -> Num:
    """In a rule: `a`, with the axes that are to be reduced merged into its first."""
    axes = axis_numbers(axis, a.ndim)
    moved = np.moveaxis(a, axes, tuple(range(len(axes))))
    if len(axes) == 1:
        return moved
    return moved.reshape(reduced_count(a, axis), *moved.shape[len(axes) :])


def with_kept_axes(reduced: Num, rank: int, axis: Any, keepdims: bool) -> Num:
    """In a rule: apply `keepdims` to the last axes of what was reduced from `rank` axes."""
    if not keepdims or rank == 0:
        return reduced
    return np.expand_dims(reduced, tuple([each - rank for each in axis_numbers(axis, rank)]))


def _count_where(a: Num, axis: Any, keepdims: bool, where: Num) -> Num:
    if where is True:
        return reduced_count(a, axis)
    return np.sum(np.full(a.shape, where), axis, keepdims=keepdims)


def _summand(a: Num, dtype: Any) -> Num:
    """What NumPy adds up for a mean: float16 and integers would overflow."""
    if dtype is not None:
        return np.asarray(a, dtype)
    return a.astype(np.float32) if a.dtype == np.float16 else as_inexact(a)


@composite(
    np.mean,
    method="mean",
    samples=[
        lambda t, index: np.mean(t) * t.mean(axis=-1) * np.mean(index),
        lambda m: np.mean(m, 1, keepdims=True, where=m > 0) ** 2,
    ],
)
def _mean(
    a: Num,
    axis: Any = None,
    dtype: Any = None,
    out: Num = None,
    keepdims: bool = False,
    *,
    where: Num = True,
) -> Num:
    a = np.asarray(a)
    total = np.sum(_summand(a, dtype), axis, keepdims=keepdims, where=where)
    if dtype is None:
        dtype = a.dtype if a.dtype.kind in "fc" else np.float64
    return into(out, with_dtype(total / _count_where(a, axis, keepdims, where), dtype))


@composite(
    np.var,
    method="var",
    samples=[
        lambda t: np.var(t) * t.var(axis=(0, 2), ddof=1),
        lambda m: np.var(m, axis=1, keepdims=True, where=m > 0) + np.var(m * 1j + m * m),
    ],
)
def _var(
    a: Num,
    axis: Any = None,
    dtype: Any = None,
    out: Num = None,
    ddof: Num = 0,
    keepdims: bool = False,
    *,
    where: Num = True,
    mean: Num = None,
    correction: Num = None,
) -> Num:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    require_inexact(dtype)
    a = as_inexact(a)
    if mean is None:
        mean = np.mean(a, axis, dtype, keepdims=axis is not None, where=where)
    deviation = _masked(np.asarray(a - mean), where, 0)
    squares = deviation.real**2 + deviation.imag**2 if np.iscomplexobj(a) else deviation**2
    total = np.sum(squares, axis, dtype, keepdims=keepdims)
    lost = ddof if correction is None else correction
    freedom = _count_where(a, axis, keepdims, where) - widened(lost)
    freedom = max(freedom, 0) if where is True else np.maximum(freedom, 0)
    return into(out, with_dtype(total / freedom, total.dtype))


@composite(np.std, method="std", samples=[lambda t: np.std(t) * t.std(1, ddof=1, keepdims=True)])
def _std(
    a: Num,
    axis: Any = None,
    dtype: Any = None,
    out: Num = None,
    ddof: Num = 0,
    keepdims: bool = False,
    **options: Any,
) -> Num:
    require_inexact(dtype)
    return into(out, np.sqrt(np.var(a, axis, dtype, None, ddof, keepdims, **options)))


@composite(np.array_equal, samples=[lambda u, m: u * np.array_equal(u, u) + np.array_equal(u, m)])
def _array_equal(a1: Num, a2: Num, equal_nan: bool = False) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.ndim != a2.ndim or a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2))
