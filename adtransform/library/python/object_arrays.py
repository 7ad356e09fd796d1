"""A NumPy array of objects that is used as a table: entries go in and come out, one at a time."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from adtransform.primitives.base import constant

_OBJECTS = np.dtype(object)


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("an array of objects that vary can only be indexed with integers")


def _as_real(items: list[Any], start: int, shape: tuple[int, ...]) -> Any:
    return np.fromiter(items[start:], object, math.prod(shape)).reshape(shape)


class ObjectArray:
    """Its rows share its list."""

    stands_for = np.ndarray
    made_from, made_by = ("_items", "_start", "shape"), _as_real
    dtype = _OBJECTS

    def __init__(self, items: list[Any], start: int, shape: tuple[int, ...]) -> None:
        self._items, self._start, self._shape = items, start, shape

    shape = property(lambda self: self._shape)
    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: math.prod(self._shape))

    def _place(self, index: Any) -> tuple[int, tuple[int, ...]]:
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > self.ndim:
            raise IndexError("too many indices for array")
        offset = 0
        for each, length in zip(indices, self.shape):
            if not isinstance(each, int | np.integer) or isinstance(each, bool):
                _refuse()
            position = constant(operator.index(each))
            if not -length <= position < length:
                raise IndexError("index out of bounds")
            offset = offset * length + position % length
        rest = self.shape[len(indices) :]
        return self._start + offset * math.prod(rest), rest

    def __getitem__(self, index: Any) -> Any:
        start, rest = self._place(index)
        return ObjectArray(self._items, start, rest) if rest else self._items[start]

    def __setitem__(self, index: Any, value: Any) -> None:
        start, rest = self._place(index)
        if rest:
            _refuse()
        self._items[start] = value

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in constant(range(len(self))))

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return self._items[self._start]

    def tolist(self) -> Any:
        if not self._shape:
            return self.item()
        return [row.tolist() if self.ndim > 1 else row for row in self]

    def copy(self) -> ObjectArray:
        return ObjectArray(self._items[self._start : self._start + self.size], 0, self._shape)

    __array__ = __bool__ = __contains__ = __float__ = __int__ = __copy__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rmatmul__ = _refuse


def empty(shape: Any, dtype: Any = None) -> ObjectArray:
    lengths = constant(shape) if isinstance(shape, tuple | list) else (constant(shape),)
    if min(lengths) < 0:
        _refuse()
    return ObjectArray([None] * math.prod(lengths), 0, lengths)


def entries(array: ObjectArray, flags: Any) -> Iterator[ObjectArray]:
    """np.nditer."""
    if constant(flags) != ("refs_ok",) or not array.size:
        _refuse()
    return iter(
        [ObjectArray(array._items, array._start + k, ()) for k in constant(range(array.size))]
    )
