"""Making, copying and converting arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite


def as_shape(shape: Any) -> tuple[int, ...]:
    """In a rule: a shape argument as a tuple of integers."""
    if not isinstance(shape, tuple | list) and np.ndim(shape) == 0:
        return (operator.index(shape),)
    return tuple([operator.index(length) for length in shape])


@composite(np.zeros)
def _zeros(shape: Any, dtype: Any = None) -> Num:
    return arrays.zeros(*as_shape(shape), dtype=np.dtype(dtype))


@composite(np.empty)
def _empty(shape: Any, dtype: Any = None) -> Num:
    return arrays.empty(*as_shape(shape), dtype=np.dtype(dtype))


@composite(np.full)
def _full(shape: Any, fill_value: Num, dtype: Any = None) -> Num:
    value = fill_value if np.isscalar(fill_value) else np.asarray(fill_value)
    if dtype is not None and np.dtype(dtype) != np.result_type(value):
        value = arrays.cast(value, dtype=np.dtype(dtype))
    return arrays.broadcast(value, *as_shape(shape))


@composite(np.ones)
def _ones(shape: Any, dtype: Any = None) -> Num:
    return np.full(shape, 1.0, dtype)


@composite(np.zeros_like)
def _zeros_like(a: Num, dtype: Any = None, *, shape: Any = None) -> Num:
    a = np.asarray(a)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    return arrays.zeros_like(a, dtype=dtype) if shape is None else np.zeros(shape, dtype)


@composite(np.empty_like)
def _empty_like(a: Num, dtype: Any = None, *, shape: Any = None) -> Num:
    a = np.asarray(a)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    return arrays.empty_like(a, dtype=dtype) if shape is None else np.empty(shape, dtype)


@composite(np.full_like)
def _full_like(a: Num, fill_value: Num, dtype: Any = None, *, shape: Any = None) -> Num:
    a = np.asarray(a)
    return np.full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@composite(np.ones_like)
def _ones_like(a: Num, dtype: Any = None, *, shape: Any = None) -> Num:
    return np.full_like(a, 1.0, dtype, shape=shape)


@composite(np.array)
def _array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Num:
    must_copy = copy if copy is None or isinstance(copy, bool) else copy is np._CopyMode.ALWAYS
    array = np.asarray(object, dtype, copy=must_copy)
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


@composite(method="copy")
def _copy_method(a: Num, order: str = "C") -> Num:
    return arrays.copy(a, order=order) if isinstance(a, np.ndarray) else a


@composite(np.copy)
def _copy(a: Num, order: str = "K") -> Num:
    return arrays.copy(np.asarray(a), order=order)


@composite(np.astype, method="astype")
def _astype(a: Num, dtype: Any, *, copy: bool = True) -> Num:
    if np.dtype(dtype).kind not in "biufc":
        raise NotImplementedError(f"arrays of {np.dtype(dtype)} are not supported")
    return a if not copy and a.dtype == dtype else arrays.cast(a, dtype=np.dtype(dtype))


def array_from_list(items: Any, example: Any) -> Num:
    """np.array of a list whose length is only known at run time, and whose items are like `example`."""
    like = np.asarray(example)
    if like.ndim and len(items) == 0:
        raise NotImplementedError("the rank of an array made from an empty list is not known")
    array = np.empty((len(items), *(np.shape(items[0]) if like.ndim else ())), like.dtype)
    for k in range(len(items)):
        if like.ndim and np.shape(items[k]) != array.shape[1:]:
            raise ValueError("setting an array element with a sequence: the shape is inhomogeneous")
        array[k] = items[k]
    return array


def array_from_rows(rows: tuple[Num, ...]) -> Num:
    return arrays.concatenate(*[row[None] for row in rows], axis=0)
