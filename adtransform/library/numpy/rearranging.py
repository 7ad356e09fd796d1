"""Reversing, rotating and repeating the elements of arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.library.numpy.creation import as_shape
from adtransform.library.numpy.reductions import axis_numbers
from adtransform.library.numpy.shapes import (
    array_and_axis,
    axis_number,
    axis_sequence,
    its_axis,
    on_axis,
    with_length,
    with_rank,
)
from adtransform.primitives.base import Function, Linearity, Num, composite, constant


@composite(np.flip, samples=[lambda t: np.flip(t) * np.flip(t, 1) * np.flip(t, (0, -1))])
def _flip(m: Num, axis: Any = None) -> Num:
    m = np.asarray(m)
    axes = axis_numbers(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if k in axes else None) for k in tuple(range(m.ndim))])]


@composite(np.flipud, samples=[lambda m: np.flipud(m) * m])
def _flipud(m: Num) -> Num:
    if np.ndim(m) < 1:
        raise ValueError("Input must be >= 1-d.")
    return np.asarray(m)[::-1]


@composite(np.fliplr, samples=[lambda m: np.fliplr(m) * m])
def _fliplr(m: Num) -> Num:
    if np.ndim(m) < 2:
        raise ValueError("Input must be >= 2-d.")
    return np.asarray(m)[:, ::-1]


@composite(
    np.rot90, samples=[lambda m: np.rot90(m) * np.rot90(m, -1), lambda t: np.rot90(t, 2, (2, 1))]
)
def _rot90(m: Num, k: int = 1, axes: Any = (0, 1)) -> Num:
    m = np.asarray(m)
    if m.ndim < 2:
        raise ValueError("Axes are out of range for the array.")
    first, second = axis_sequence(axes, m.ndim)
    if k % 4 == 0:
        return m
    if k % 4 == 2:
        return np.flip(m, (first, second))
    return np.swapaxes(np.flip(m, second if k % 4 == 1 else first), first, second)


def _roll_by_slices(a: Num, shift: int, axis: int) -> Num:
    rolled, before, length = np.empty_like(a), (slice(None),) * axis, a.shape[axis]
    wrapped = shift % max(length, 1)
    rolled[(*before, slice(wrapped))] = a[(*before, slice(length - wrapped, None))]
    rolled[(*before, slice(wrapped, None))] = a[(*before, slice(length - wrapped))]
    return rolled


roll: Function = Function(
    np.roll,
    shape=lambda shape, shift, axis: shape,
    linearity=Linearity.JOINT,
    transpose=(lambda d, a, shift, axis: roll(d, -shift, axis=axis),),
    native=_roll_by_slices,
    mixes=its_axis,
)


@composite(
    np.roll,
    samples=[
        lambda v, n: np.roll(v, n) * np.roll(v, -7),
        lambda t: np.roll(t, 1) * np.roll(t, (1, -1), axis=(0, 1)) * np.roll(t, 1, (1, 2)),
    ],
)
def _roll(a: Num, shift: Any, axis: Any = None) -> Num:
    a = np.asarray(a)
    if axis is None and a.ndim != 1:
        return np.roll(a.reshape(-1), shift, 0).reshape(a.shape)
    shifts, axes = as_shape(shift), constant(as_shape(0 if axis is None else axis))
    count = max(len(shifts), len(axes))
    if len(shifts) not in (1, count) or len(axes) not in (1, count):
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    for amount, each in zip(shifts * count, (axes * count)[:count]):
        a = roll(a, amount, axis=axis_number(each, a.ndim))
    return a


@composite(np.tile, samples=[lambda u, n: np.tile(u, n) ** 2, lambda m: np.tile(m, (2, 1, 2)) ** 2])
def _tile(A: Num, reps: Any) -> Num:
    counts = as_shape(reps)
    tile = with_rank(A, len(counts))
    pairs = tuple(zip((1,) * (tile.ndim - len(counts)) + counts, tile.shape))
    spread = np.full([n for pair in pairs for n in pair], tile[(None, slice(None)) * tile.ndim])
    return spread.reshape([count * length for count, length in pairs])


def _repeat_by_loop(values: Num, counts: Num) -> Num:
    counts = np.full(len(values), counts)
    if np.any(counts < 0):
        raise ValueError
    repeated = np.empty(np.sum(counts), values.dtype)
    filled = 0
    for value, count in zip(values, counts):
        repeated[filled : filled + count] = value
        filled += int(count)
    return repeated


repeat_positions = Function(
    np.repeat,
    shape=lambda positions, counts: (sizes.unknown_length(),),
    linearity=Linearity.FLAT,
    native=_repeat_by_loop,
    raises=True,
)


@composite(
    np.repeat,
    method="repeat",
    samples=[
        lambda m, n: np.repeat(m, n) ** 2,
        lambda m: m.repeat(2, axis=0) ** 2,
        lambda m: np.repeat(m, [2, 0, 3], axis=1) ** 2,
    ],
)
def _repeat(a: Num, repeats: Any, axis: int | None = None) -> Num:
    a, axis = array_and_axis(a, axis)
    if np.ndim(repeats):
        return a[on_axis(axis, repeat_positions(np.arange(a.shape[axis]), np.asarray(repeats)))]
    count = operator.index(repeats)
    shape = (*a.shape[: axis + 1], count, *a.shape[axis + 1 :])
    spread = np.full(shape, np.expand_dims(a, axis + 1))
    return spread.reshape(with_length(a.shape, axis, a.shape[axis] * count))


@composite(np.resize, samples=[lambda v: np.resize(v, (2, 4)) ** 2, lambda m: np.resize(m, 4) ** 2])
def _resize(a: Num, new_shape: Any) -> Num:
    values, resized = np.ravel(a), np.zeros(new_shape, np.asarray(a).dtype)
    if len(values) == 0:
        return resized
    return values[np.arange(resized.size) % len(values)].reshape(resized.shape)
