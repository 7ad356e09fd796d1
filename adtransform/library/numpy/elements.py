"""Reaching the elements of an array one by one."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import as_shape, number
from adtransform.library.numpy.searching import coordinates
from adtransform.library.numpy.shapes import axis_number
from adtransform.primitives.base import Num, composite


def _python_number(value: Num) -> Num:
    kind = value.dtype.kind
    if kind in "fc":
        return float(value) if kind == "f" else complex(value)
    return bool(value) if kind == "b" else int(value)


@composite(
    method="item", samples=[lambda m: m.item(4) * m.item(0, 1) * m[:1, 2:].item() * m[1, 0].item()]
)
def _item(a: Num, *index: Any) -> Num:
    if len(index) == 1 and not isinstance(index[0], tuple):
        return _python_number(a.flat[index[0]])
    if len(index) == 0:
        if a.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return _python_number(a[(0,) * a.ndim] if isinstance(a, np.ndarray) else a)
    index = index[0] if len(index) == 1 else index
    if len(index) != a.ndim:
        raise ValueError("incorrect number of indices for array")
    return _python_number(a[index])


@composite(method="tolist", samples=[lambda m, u: m.tolist()[1][2] * sum(u.tolist())])
def _tolist(a: Num) -> Any:
    return [_tolist(row) for row in a] if a.ndim else a.item()


def _refilled(a: Num, value: Num) -> Num:
    a[0].fill(value)
    return a


@composite(method="fill", samples=[lambda m, s: _refilled(m * m, s) * m])
def _fill(a: Num, value: Num) -> None:
    if np.ndim(value):
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


class FlatView:
    """`array.flat`. Unlike a ravelled array, it writes through whatever the memory order."""

    def __init__(self, array: Num) -> None:
        self.base = array

    def __len__(self) -> int:
        return int(self.base.size)

    def __array__(self) -> Num:
        return self.base.ravel()

    def __iter__(self) -> Iterator[Num]:
        return (self.base[index] for index in np.ndindex(self.base.shape))

    def copy(self) -> Num:
        return self.base.flatten()

    def _index(self, key: Any) -> tuple[Num, ...]:
        if self.base.ndim == 0:
            raise NotImplementedError("flat indexing of an array with no axes is not supported")
        size = len(self)
        if not isinstance(key, int | np.integer):
            return coordinates(np.arange(size)[key], self.base.shape)
        key = operator.index(key)
        if key < -size or key >= size:
            raise IndexError("index is out of bounds")
        return coordinates(key % size, self.base.shape)

    def __getitem__(self, key: Any) -> Num:
        return self.base[self._index(key)] if self.base.ndim else self.copy()[key]

    def __setitem__(self, key: Any, value: Num) -> None:
        index, value = self._index(key), number(value)
        if np.ndim(value) == 0 or np.ndim(index[0]) == 0:
            self.base[index] = value
        elif value.size:
            self.base[index] = np.resize(value, index[0].shape)


def _shifted_diagonal(a: Num, shift: Num) -> Num:
    a.T.flat[:: len(a) + 1] += shift
    a.flat[-2] = shift
    return a


@composite(
    attribute="flat",
    samples=[
        lambda m, index: m.flat[4] * m.T.flat[index] * sum(m.flat),
        lambda a, s: _shifted_diagonal(a * a, s) * a,
    ],
)
def _flat(a: Num) -> FlatView:
    return FlatView(np.asarray(a))


@composite(np.ndindex, samples=[lambda m: sum(m[i, j] ** (i + j) for i, j in np.ndindex(m.shape))])
def _ndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    lengths = as_shape(shape[0] if len(shape) == 1 else shape)
    for length in lengths:
        if length < 0:
            raise ValueError("negative dimensions are not allowed")
    return itertools.product(*[range(length) for length in lengths])


@composite(np.ndenumerate, samples=[lambda m: sum(x**j * i for (i, j), x in np.ndenumerate(m))])
def _ndenumerate(arr: Num) -> Iterator[tuple[tuple[int, ...], Num]]:
    a = np.asarray(arr)
    return ((index, a[index]) for index in np.ndindex(a.shape))


@composite(
    np.apply_along_axis,
    samples=[
        lambda t: np.apply_along_axis(lambda lane: lane[0] * lane[-1], 1, t),
        lambda m, s: np.apply_along_axis(lambda lane, k: np.cumsum(lane) * k, 0, m, s),
    ],
)
def _apply_along_axis(func1d: Any, axis: int, arr: Num, *args: Any, **kwargs: Any) -> Num:
    axis = axis_number(axis, np.ndim(arr))
    lanes = np.moveaxis(arr, axis, -1)
    outer = lanes.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lanes[(0,) * len(outer)], *args, **kwargs))
    results = np.full((*outer, *first.shape), first)
    for index in np.ndindex(outer):
        if any(index):
            results[index] = func1d(lanes[index], *args, **kwargs)
    inner = tuple(range(len(outer), results.ndim))
    return np.moveaxis(results, inner, tuple(range(axis, axis + first.ndim)))


@composite(np.apply_over_axes, samples=[lambda t: np.apply_over_axes(np.sum, t * t, [0, 2])])
def _apply_over_axes(func: Any, a: Num, axes: Any) -> Num:
    for axis in [axis_number(each, a.ndim) for each in as_shape(axes)]:
        reduced = func(a, axis)
        if reduced.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = reduced if reduced.ndim == a.ndim else np.expand_dims(reduced, axis)
    return a
