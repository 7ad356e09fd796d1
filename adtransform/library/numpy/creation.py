"""Making, copying and converting arrays."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from adtransform.primitives import arrays, caveats
from adtransform.primitives.base import Num, composite, constant


def as_shape(shape: Any) -> tuple[int, ...]:
    """In a rule: a shape argument as a tuple of integers."""
    if not isinstance(shape, tuple | list) and np.ndim(shape) == 0:
        return (operator.index(shape),)
    return tuple([operator.index(length) for length in shape])


def widened(count: Num) -> Num:
    """In a rule: a NumPy integer as a Python one, so that arithmetic with lengths cannot wrap."""
    return operator.index(count) if isinstance(count, np.integer) else count


def number(value: Any) -> Num:
    """In a rule: a number as it is, so that it promotes as in NumPy; anything else as an array.

    An array with no axes becomes a number.
    """
    if np.isscalar(value):
        return value
    array = np.asarray(value)
    return array if array.ndim else array[()]


def with_dtype(value: Num, dtype: Any) -> Num:
    """In a rule: `value`, converted only if it has another dtype. None leaves it as it is."""
    if dtype is None or np.result_type(value) == np.dtype(dtype):
        return value
    return arrays.cast(value, dtype=_numeric_dtype(dtype))


def as_inexact(a: Any) -> Num:
    """In a rule: an array in which integers and booleans have become float64."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def into(out: Num, result: Num) -> Num:
    """In a rule: the result of a function that was given an `out` argument."""
    if out is None:
        return result
    if out.shape != np.shape(result):
        raise ValueError("the output array has the wrong shape")
    if not np.can_cast(np.result_type(result), out.dtype, "same_kind"):
        raise NotImplementedError("an output array of another kind is not supported")
    out[...] = result
    return out


def memory_order(order: Any, default: str = "C", supported: str = "CF") -> str:
    """In a rule: an `order` argument as one of the capital letters in `supported`."""
    letter: str = default if order is None else constant(order).upper()
    if letter not in tuple(supported):
        raise NotImplementedError(f"order={order!r} is not supported")
    return letter


def require_inexact(dtype: Any) -> None:
    """In a rule: refuse a `dtype` argument that asks for integers."""
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise NotImplementedError("dtype must be floating-point here")


def _numeric_dtype(dtype: Any) -> Any:
    if np.dtype(dtype).kind not in "biufc":
        raise NotImplementedError(f"arrays of {np.dtype(dtype)} are not supported")
    return np.dtype(dtype)


def _in_order(make: Any, shape: Any, dtype: Any, order: str) -> Num:
    if memory_order(order) == "F":
        return make(*as_shape(shape)[::-1], dtype=_numeric_dtype(dtype)).T
    return make(*as_shape(shape), dtype=_numeric_dtype(dtype))


@composite(np.zeros, samples=[lambda u, n: np.zeros((2, n)) + u * u + np.zeros((2, 3), order="F")])
def _zeros(shape: Any, dtype: Any = None, order: str = "C") -> Num:
    return _in_order(arrays.zeros, shape, dtype, order)


def _filled(array: Num, value: Num) -> Num:
    array[...] = value
    return array


@composite(np.empty, samples=[lambda u: _filled(np.empty((2, 3)), u * u)])
def _empty(shape: Any, dtype: Any = None, order: str = "C") -> Num:
    return _in_order(arrays.empty, shape, dtype, order)


@composite(np.full, samples=[lambda s, u: np.full(3, s) * np.full((2, 3), u)])
def _full(shape: Any, fill_value: Num, dtype: Any = None, order: str = "C") -> Num:
    value = fill_value if np.isscalar(fill_value) else np.asarray(fill_value)
    filled = arrays.broadcast(with_dtype(value, dtype), *as_shape(shape))
    return filled.copy("F") if memory_order(order) == "F" else filled


@composite(np.ones, samples=[lambda s, n: s * np.ones(n) * np.ones((2, 1), int)])
def _ones(shape: Any, dtype: Any = None, order: Any = "C") -> Num:
    return np.full(shape, 1.0, np.dtype(dtype), order)


def _like(make: Any, make_like: Any, a: Num, dtype: Any, order: str, shape: Any) -> Num:
    a = np.asarray(a)
    dtype = a.dtype if dtype is None else _numeric_dtype(dtype)
    if memory_order(order, "K", "CFK") != "K":
        return _in_order(make, a.shape if shape is None else shape, dtype, order)
    if shape is None:
        return make_like(a, dtype=dtype)
    made = _in_order(make, shape, dtype, "C")
    if made.ndim == a.ndim > 1:  # NumPy keeps the order of `a`
        caveats.unknown_order(made, whose="the result of empty_like")
    return made


@composite(
    np.zeros_like, samples=[lambda m, s: np.zeros_like(m) + s * s + np.zeros_like(m, order="F")]
)
def _zeros_like(a: Num, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Num:
    return _like(arrays.zeros, arrays.zeros_like, a, dtype, order, shape)


@composite(np.empty_like, samples=[lambda m, u: _filled(np.empty_like(m), u * u)])
def _empty_like(a: Num, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Num:
    return _like(arrays.empty, arrays.empty_like, a, dtype, order, shape)


@composite(np.full_like, samples=[lambda m, s: np.full_like(m, s) * m * np.full_like(m[0], s)])
def _full_like(
    a: Num, fill_value: Num, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Num:
    a = np.asarray(a)
    if shape is None and a.ndim < 2:  # there is no memory order to keep
        memory_order(order, "K", "CFKA")
        return np.full(a.shape, fill_value, a.dtype if dtype is None else dtype)
    return _filled(np.empty_like(a, dtype, order, shape=shape), fill_value)


@composite(np.ones_like, samples=[lambda m, s: np.ones_like(m) * s * np.ones_like(s)])
def _ones_like(a: Num, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Num:
    return np.full_like(a, 1.0, dtype, order, shape=shape)


@composite(np.array, samples=[lambda s, u: np.array([[s, 1, s * s], u]) * np.array(u, ndmin=2)])
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: str = "K", ndmin: int = 0
) -> Num:
    must_copy = copy if copy is None or isinstance(copy, bool) else copy is np._CopyMode.ALWAYS
    order = memory_order(order, "K", "CFKA")
    is_ready = isinstance(object, np.ndarray) and (dtype is None or object.dtype == dtype)
    if (copy is False or copy is np._CopyMode.NEVER) and not is_ready:
        raise NotImplementedError("NumPy cannot make this array without a copy")
    if order == "K":
        array = np.asarray(object, dtype, copy=must_copy)
    elif must_copy:
        array = arrays.copy(np.asarray(object, dtype), order=order)
    else:
        raise NotImplementedError("a memory order is only supported for copies")
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


@composite(np.fromiter, samples=[lambda v: np.fromiter((x * x for x in v), float, count=3)])
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Num:
    if np.dtype(dtype).shape:
        raise NotImplementedError("a dtype with axes is not supported")
    items = list(iter) if count < 0 else list(itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


@composite(np.ascontiguousarray, samples=[lambda m: np.ascontiguousarray(m.T) ** 2])
def _ascontiguousarray(a: Num, dtype: Any = None) -> Num:
    a = np.atleast_1d(np.asarray(a, dtype))
    # Like this function, ravel copies only what is not contiguous.
    return a.ravel().reshape(a.shape)


@composite(np.asfortranarray, samples=[lambda m: np.asfortranarray(m) ** 2])
def _asfortranarray(a: Num, dtype: Any = None) -> Num:
    return np.ascontiguousarray(np.transpose(a), dtype).T


@composite(np.asarray_chkfinite, samples=[lambda m: np.asarray_chkfinite(m) ** 2])
def _asarray_chkfinite(a: Num, dtype: Any = None) -> Num:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


@composite(method="copy", samples=[lambda m: m.copy() * m.copy("F")])
def _copy_method(a: Num, order: str = "C") -> Num:
    order = memory_order(order, "C", "CFKA")
    return arrays.copy(a, order=order) if isinstance(a, np.ndarray) else a


@composite(np.copy, samples=[lambda m, s: np.copy(m) * np.copy(s)])
def _copy(a: Num, order: str = "K") -> Num:
    return arrays.copy(np.asarray(a), order=memory_order(order, "K", "CFKA"))


@composite(np.astype, method="astype", samples=[lambda v: v.astype(float) * v.astype(int)])
def _astype(a: Num, dtype: Any, *, copy: bool = True) -> Num:
    return a if not copy and a.dtype == dtype else arrays.cast(a, dtype=_numeric_dtype(dtype))


def array_from_list(items: Any, example: Any) -> Num:
    """np.array of a list whose length is known only at run time, of items like `example`."""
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
