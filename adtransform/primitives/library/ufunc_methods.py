"""The methods of ufuncs: outer, reduce, accumulate, reduceat and at."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.library.builtin import add_at
from adtransform.primitives.library.ufunc_options import operand, store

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
    if not -rank <= constant(axis) < rank:
        raise np.exceptions.AxisError(axis, rank)
    return (slice(None),) * (constant(axis) % rank)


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


@composite(
    np.ufunc.accumulate,
    samples=[lambda v: np.maximum.accumulate(v), lambda m: np.logaddexp.accumulate(m, axis=1)],
)
def _accumulate(ufunc: Any, array: Num, axis: int = 0, dtype: Any = None, out: Num = None) -> Num:
    if ufunc is np.add:
        return store(out, np.cumsum(array, axis, dtype))
    if ufunc is np.multiply:
        return store(out, np.cumprod(array, axis, dtype))
    running = _inexact(array, dtype).copy()
    before = _leading(axis, running.ndim)
    for k in range(1, running.shape[len(before)]):
        running[(*before, k)] = ufunc(running[(*before, k - 1)], running[(*before, k)])
    return store(out, running)


@composite(
    np.ufunc.reduceat,
    samples=[
        lambda v, index: np.add.reduceat(v, index),
        lambda m: np.maximum.reduceat(m, [0, 2], axis=1),
    ],
)
def _reduceat(
    ufunc: Any, array: Num, indices: Num, axis: int = 0, dtype: Any = None, out: Num = None
) -> Num:
    array, starts = _inexact(array, dtype), np.asarray(indices)
    before = _leading(axis, array.ndim)
    length = array.shape[len(before)]
    if np.any(starts < 0):
        raise IndexError("an index of reduceat is out of bounds")
    totals = array[(*before, starts)]
    for k in range(len(starts)):
        stop = starts[k + 1] if k + 1 < len(starts) else length
        if stop > starts[k]:
            totals[(*before, k)] = ufunc.reduce(array[(*before, slice(starts[k], stop))], axis)
    return store(out, totals)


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
    a = _inexact(a, None)
    if ufunc is np.add or ufunc is np.subtract:
        add_at(a, indices, b if ufunc is np.add else -operand(b))
        return
    positions = np.asarray(np.arange(a.size).reshape(a.shape)[indices])
    entries, order = a.flatten(), positions.ravel()
    values = None if b is None else np.full(positions.shape, b).ravel()
    for k in range(len(order)):
        old = entries[order[k]]
        entries[order[k]] = ufunc(old) if values is None else ufunc(old, values[k])
    a[...] = entries.reshape(a.shape)
