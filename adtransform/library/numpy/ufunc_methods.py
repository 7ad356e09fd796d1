"""The methods of ufuncs: outer, reduce, accumulate, reduceat and at."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import with_dtype
from adtransform.library.numpy.shapes import axis_number, with_length
from adtransform.library.numpy.ufunc_options import operand, store
from adtransform.library.python.builtin import add_at
from adtransform.primitives.base import Function, Linearity, Num, composite, constant

_REDUCTIONS: tuple[tuple[Any, Any], ...] = (
    (np.add, np.sum),
    (np.multiply, np.prod),
    (np.maximum, np.max),
    (np.minimum, np.min),
    (np.logical_and, np.all),
    (np.logical_or, np.any),
)


def _leading(axis: int, rank: int) -> tuple[slice, ...]:
    """The part of an index that comes before `axis`."""
    return (slice(None),) * axis_number(axis, rank)


def _inexact(array: Num, dtype: Any) -> Num:
    array = np.asarray(array, dtype)
    if array.dtype.kind not in "fc":
        raise NotImplementedError("only floating-point arrays are supported")
    return array


@composite(np.ufunc.outer, samples=[lambda u, m: np.subtract.outer(m, u)])
def _outer(ufunc: Any, a: Num, b: Num, /, **options: Any) -> Num:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(..., *(None,) * b.ndim)], b, **options)


def _fold(ufunc: Any, array: Num, axis: int, initial: Num, keepdims: bool) -> Num:
    before = _leading(axis, array.ndim)
    if array.shape[len(before)] == 0:
        if initial is None and ufunc.identity is None:
            raise ValueError("zero-size array to a reduction that has no identity")
        shape = (*array.shape[: len(before)], 1, *array.shape[len(before) + 1 :])
        array = np.full(shape, ufunc.identity if initial is None else initial, array.dtype)
    elif initial is not None:
        array = array.copy()
        array[(*before, 0)] = ufunc(initial, array[(*before, 0)])
    elif ufunc is np.hypot:  # its identity changes the sign of a lone element
        array = np.abs(array)
    total = array[(*before, 0)].copy()
    for k in range(1, array.shape[len(before)]):
        total = ufunc(total, array[(*before, k)])
    return np.asarray(total)[(*before, None)] if keepdims else total


@composite(
    np.ufunc.reduce,
    samples=[
        lambda m: np.add.reduce(m) + np.maximum.reduce(m, axis=None),
        lambda m: np.logaddexp.reduce(m, axis=1, keepdims=True),
        lambda t: np.hypot.reduce(t, axis=(0, 2)),
        lambda v, s: np.subtract.reduce(v, initial=s),
    ],
)
def _reduce(
    ufunc: Any,
    array: Num,
    axis: Any = 0,
    dtype: Any = None,
    out: Num = None,
    keepdims: bool = False,
    **options: Any,
) -> Num:
    for known, function in _REDUCTIONS:
        if ufunc is known:
            typed = options if dtype is None else {**options, "dtype": dtype}
            return store(out, function(array, axis, keepdims=keepdims, **typed))
    total, initial = _inexact(array, dtype), options.pop("initial", None)
    rank = total.ndim
    axes = constant(range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,))
    if options or not axes or (len(axes) > 1 and ufunc.identity is None):
        raise NotImplementedError("these options are not supported for this ufunc")
    axes = tuple(sorted(tuple([len(_leading(each, rank)) for each in axes])))
    for each in axes[::-1]:
        total = _fold(ufunc, total, each, initial if each == axes[0] else None, keepdims)
    return store(out, total)


def accumulate(array: Any, ufunc: Any, axis: int) -> Any:
    return ufunc.accumulate(array, axis)


def _scan(array: Num, ufunc: Any, axis: int) -> Num:
    running, before = array.copy(), _leading(axis, array.ndim)
    for k in range(1, array.shape[axis]):
        running[(*before, k)] = ufunc(running[(*before, k - 1)], running[(*before, k)])
    return running


def _share_among_records(d: Num, result: Num, array: Num, ufunc: Any, axis: int) -> Num:
    """Each entry of the result takes the mean of `d` over the entries so far that tie with it."""
    rest, earlier = (*_leading(axis, array.ndim), slice(1, None)), slice(None, -1)
    is_record = np.ones(array.shape, bool)
    is_record[rest] = result[rest] != result[(*rest[:-1], earlier)]
    steps = np.arange(array.shape[axis])[(slice(None), *(None,) * (array.ndim - axis - 1))]
    record = running_extreme(np.where(is_record, steps, 0), ufunc=np.maximum, axis=axis)
    first = np.take_along_axis(d, record, axis)
    is_tie = (array == result) & ~is_record
    sums, counts = np.cumsum(np.where(is_tie, d, 0.0), axis), np.cumsum(is_tie, axis)
    tied = counts - np.take_along_axis(counts, record, axis) + 1.0
    return (first + (sums - np.take_along_axis(sums, record, axis))) / tied.astype(d.dtype)


running_extreme = Function(
    accumulate,
    shape=lambda shape, **_: shape,
    dtype=lambda dtype, **_: dtype,
    jvp=(_share_among_records,),
    native=_scan,
)


@composite(
    np.ufunc.accumulate,
    samples=[
        lambda v: np.maximum.accumulate(v),
        lambda t: np.minimum.accumulate(t, axis=1),
        lambda m: np.logaddexp.accumulate(m, axis=1),
    ],
)
def _accumulate(ufunc: Any, array: Num, axis: int = 0, dtype: Any = None, out: Num = None) -> Num:
    if ufunc is np.add:
        return store(out, np.cumsum(array, axis, dtype))
    if ufunc is np.multiply:
        return store(out, np.cumprod(array, axis, dtype))
    array = _inexact(array, dtype)
    scan = running_extreme if ufunc is np.maximum or ufunc is np.minimum else _scan
    return store(out, scan(array, ufunc=ufunc, axis=axis_number(axis, array.ndim)))


def _reduce_segments(ufunc: Any, array: Num, starts: Num, axis: int) -> Num:
    before = _leading(axis, array.ndim)
    if np.any(starts < 0):
        raise IndexError("an index of reduceat is out of bounds")
    totals = array[(*before, starts)]
    for k in range(len(starts)):
        stop = starts[k + 1] if k + 1 < len(starts) else array.shape[axis]
        if stop > starts[k]:
            totals[(*before, k)] = ufunc.reduce(array[(*before, slice(starts[k], stop))], axis)
    return totals


def sum_segments(array: Any, starts: Any, axis: int) -> Any:
    return np.add.reduceat(array, starts, axis)


def spread_over_segments(totals: Any, starts: Any, length: int, axis: int) -> Any:
    """The transpose of np.add.reduceat."""
    spread = np.zeros((*totals.shape[:axis], length, *totals.shape[axis + 1 :]), totals.dtype)
    counts, before = np.diff(starts, append=length), (np.s_[:],) * axis
    if len(starts) and np.all(counts > 0):
        spread[(*before, np.s_[starts[0] :])] = np.repeat(totals, counts, axis)
    else:
        counts = np.maximum(counts, 1)
        shifts = np.repeat(starts + counts - np.cumsum(counts), counts)
        index: Any = (*before, np.arange(len(shifts)) + shifts)
        np.add.at(spread, index, np.repeat(totals, counts, axis))
    return spread


def _spread_by_loop(totals: Num, starts: Num, length: int, axis: int) -> Num:
    spread = np.zeros(with_length(totals.shape, axis, length), totals.dtype)
    before = _leading(axis, totals.ndim)
    for k in range(len(starts)):
        stop = starts[k + 1] if k + 1 < len(starts) else length
        segment = slice(starts[k], max(stop, starts[k] + 1))
        spread[(*before, segment)] += totals[(*before, k, None)]
    return spread


segment_sums: Function = Function(
    sum_segments,
    shape=lambda shape, starts, axis: (*shape[:axis], *starts, *shape[axis + 1 :]),
    dtype=lambda dtype, starts, axis: dtype,
    linearity=Linearity.JOINT,
    transpose=(lambda d, array, starts, axis: _spread(d, starts, array.shape[axis], axis=axis),),
    native=lambda array, starts, axis: _reduce_segments(np.add, array, starts, axis),
    raises=True,
)
_spread: Function = Function(
    spread_over_segments,
    shape=lambda shape, starts, length, axis: (*shape[:axis], length, *shape[axis + 1 :]),
    dtype=lambda dtype, starts, length, axis: dtype,
    linearity=Linearity.JOINT,
    transpose=(lambda d, totals, starts, length, axis: segment_sums(d, starts, axis=axis),),
    native=_spread_by_loop,
)


@composite(
    np.ufunc.reduceat,
    samples=[
        lambda v, index: np.add.reduceat(v, index),
        lambda t: np.add.reduceat(t, [1, 2], axis=1) ** 2,
        lambda m: np.maximum.reduceat(m, [0, 2], axis=1),
    ],
)
def _reduceat(
    ufunc: Any, array: Num, indices: Num, axis: int = 0, dtype: Any = None, out: Num = None
) -> Num:
    array, starts = _inexact(array, dtype), np.asarray(indices)
    axis = axis_number(axis, array.ndim)
    if ufunc is np.add and starts.ndim == 1 and starts.dtype.kind == "i":
        return store(out, segment_sums(array, with_dtype(starts, np.intp), axis=axis))
    return store(out, _reduce_segments(ufunc, array, starts, axis))


def _scattered(ufunc: Any, a: Num, indices: Any, b: Num = None) -> Num:
    a = a.copy()
    ufunc.at(a, indices, b) if b is not None else ufunc.at(a, indices)
    return a


@composite(
    np.ufunc.at,
    samples=[
        lambda v, p, index: _scattered(np.add, v, index, p[:4]),
        lambda v, s, index: _scattered(np.subtract, v, index, s),
        lambda v, p, index: _scattered(np.multiply, v, index, p[:4]),
        lambda m, u: _scattered(np.maximum, m, [1, 1], u * [[1.0], [2.0]]),
        lambda v, index: _scattered(np.sin, v, index),
    ],
)
def _at(ufunc: Any, a: Num, indices: Any, b: Num = None, /) -> None:
    if (b is None) != (ufunc.nin == 1):
        raise ValueError("the ufunc takes another number of operands")
    if ufunc is np.add and (a.dtype.kind in "fc" or a.dtype == np.result_type(operand(b), 1)):
        add_at(a, indices, b)
        return
    a = _inexact(a, None)
    if ufunc is np.subtract:
        add_at(a, indices, operand(b) * -1.0)
        return
    positions = np.asarray(np.arange(a.size).reshape(a.shape)[indices])
    entries, order = a.flatten(), positions.ravel()
    values = None if b is None else np.full(positions.shape, b).ravel()
    for k in range(len(order)):
        old = entries[order[k]]
        entries[order[k]] = ufunc(old) if values is None else ufunc(old, values[k])
    a[...] = entries.reshape(a.shape)
