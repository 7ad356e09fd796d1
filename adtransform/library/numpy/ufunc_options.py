"""The options that every ufunc takes: out, where, dtype and casting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import Num, Rule, composite


def operand(value: Any) -> Num:
    """In a rule: an array for a list, while a number stays one and so promotes as in NumPy."""
    return value if np.isscalar(value) else np.asarray(value)


def store(out: Num, result: Num, where: Num = True, casting: Any = "same_kind") -> Num:
    """In a rule: what a function returns for `result`, given its `out` argument."""
    if out is None:
        return result if where is True else np.where(where, result, np.result_type(result).type(0))
    if not isinstance(out, np.ndarray):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(np.result_type(result), out.dtype, casting):
        raise TypeError("cannot cast the result to the dtype of out")
    if np.ndim(result) > out.ndim:
        raise ValueError("non-broadcastable output operand")
    out[...] = result if where is True else np.where(where, result, out)
    return out


def _converted(value: Num, dtype: Any, casting: Any) -> Num:
    # Python's numbers take the dtype that they meet.
    is_weak = type(value) in (int, float, complex)
    source = np.result_type(value, dtype) if is_weak else value.dtype
    if not np.can_cast(source, dtype, casting):
        raise TypeError("cannot cast the ufunc's input to dtype")
    return value if source == dtype and not is_weak else arrays.cast(value, dtype=dtype)


def call_with_options(
    ufunc: Any,
    *args: Num,
    out: Num = None,
    where: Num = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Num:
    """A call to a ufunc with more than its inputs."""
    if order != "K" or not isinstance(ufunc, np.ufunc):
        raise NotImplementedError("these options are not supported")
    if len(args) < ufunc.nin:
        raise TypeError("the ufunc is missing an argument")
    inputs = [operand(arg) for arg in args[: ufunc.nin]]
    if len(args) > ufunc.nin:
        out = args[ufunc.nin :]
    if dtype is not None:
        if np.dtype(dtype).kind == "b" or ufunc is np.ldexp or ufunc is np.absolute:
            raise NotImplementedError("dtype is not supported where the inputs keep their own")
        inputs = [_converted(value, np.dtype(dtype), casting) for value in inputs]
    if where is not True:
        where = np.asarray(where)
        if where.dtype.kind != "b":
            raise TypeError("where must be an array of booleans")
        # NumPy does not compute the other entries, so they must not warn or turn into NaN.
        inputs = [_masked(value, where) for value in inputs]
    result = ufunc(*inputs)
    if ufunc.nout == 1:
        return store(out[0] if isinstance(out, tuple) else out, result, where, casting)
    targets = (None,) * ufunc.nout if out is None else out
    return tuple([store(*pair, where, casting) for pair in zip(targets, result, strict=True)])


def _masked(value: Num, where: Num) -> Num:
    if np.ndim(value) == 0:
        return value
    return arithmetic.where(where, value, value.dtype.type(1))


def entry_by_entry(function: Any, dtype: Any, *args: Num) -> Num:
    """In a native form: a function of numbers, applied to arrays that broadcast together."""
    if all([np.ndim(arg) == 0 for arg in args]):
        return dtype.type(function(*[np.asarray(arg)[()] for arg in args]))
    shape = np.shape(sum(args[1:], args[0]))
    columns = [np.full(shape, arg).ravel() for arg in args]
    results = np.empty(len(columns[0]), dtype)
    for k in range(len(results)):
        results[k] = function(*[column[k] for column in columns])
    return results.reshape(shape)


def composite_ufunc(ufunc: Any, samples: Sequence[Rule]) -> Callable[[Rule], Rule]:
    """Like `composite`, for a rule that takes only the ufunc's inputs."""

    def decorate(rule: Rule) -> Rule:
        def with_options(*args: Num, **options: Any) -> Num:
            if options or len(args) != ufunc.nin:
                return call_with_options(ufunc, *args, **options)
            return rule(*[operand(arg) for arg in args])

        with_options.__name__, with_options.__module__ = rule.__name__, rule.__module__
        composite(ufunc, samples=samples)(with_options)
        return rule

    return decorate
