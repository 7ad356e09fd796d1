"""Intrinsics for operators, and for converting to numbers and arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import evaluate_now
from adtransform.frontend.core.values import (
    FixedList,
    GrowingList,
    Record,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
    is_static,
)
from adtransform.frontend.objects import arrays, attributes, opaque, operators
from adtransform.ir import types
from adtransform.ir.nodes import Var, is_array, numeric_type, shape_of
from adtransform.library.python import builtin
from adtransform.primitives import arrays as array_ops
from adtransform.primitives.base import Rule
from adtransform.primitives.elementwise import BY_OPERATOR

_ARRANGERS = {"C": np.ascontiguousarray, "F": np.asfortranarray}


def _operator(function: Callable[..., Any], cx: Context, *operands: Value) -> Value:
    apply = operators.unary if len(operands) == 1 else operators.binary
    return apply(cx, function, *operands)


for _function in (*BY_OPERATOR, operator.matmul):
    intrinsic(_function)(functools.partial(_operator, _function))


def _of_float(function: Rule, is_reflected: bool, cx: Context, a: Value, *others: Value) -> Value:
    """`float.__mul__` and the like, on operands that it accepts."""
    accepted = issubclass(class_of(a), float) and all(
        issubclass(class_of(other), float | int) for other in others
    )
    if not accepted or len(others) > 1 or not all(map(is_number, (a, *others))):
        return NotImplemented
    operands = [_python_number(float, cx, each) for each in (a, *others)]
    return _operator(function, cx, *(operands[::-1] if is_reflected else operands))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs"):
    for _side in ("", "r"):
        if _method := getattr(float, f"__{_side}{_name}__", None):
            intrinsic(_method)(functools.partial(_of_float, getattr(operator, _name), bool(_side)))
intrinsic(abs)(functools.partial(_operator, operator.abs))
intrinsic(operator.not_)(lambda cx, value: operators.negation(cx, value))

intrinsic(operator.index)(lambda cx, value: arrays.as_index(cx, value))


@intrinsic(builtin.add_at)
def _add_at(cx: Context, array: Var, index: Value, value: Value) -> None:
    arrays.set_item(cx, array, index, value, adding=True)


@intrinsic(bool)
def _bool(cx: Context, value: Value = False) -> Value:
    truth = operators.truth(cx, value)
    if class_of(truth) is bool:
        return truth
    return cx.emit(array_ops.cast, truth, dtype=types.BOOL, python=True)


def to_number(cx: Context, value: Value) -> Value:
    """What `math` functions and float() take an argument for."""

    def convert(option: Value) -> Value:
        if opaque.is_unknown(option):
            return to_number(cx, option)
        if is_array(option):
            return arrays.only_element(
                cx, option, "only one-element arrays can be converted to numbers", TypeError
            )
        if isinstance(option, Record):
            return attributes.call_special(cx, option, "__float__")
        return option if is_number(option) else opaque.convert(cx, float, option)

    return regions.dispatch(cx, opaque.observed(cx, value), convert)


def _python_number(cls: type, cx: Context, value: Value = 0) -> Value:
    if is_static(value):
        return evaluate_now(cls, value)
    if is_opaque(value):
        return opaque.convert(cx, cls, value) if cls is not complex else NotImplemented
    value = to_number(cx, value)
    if class_of(value) is cls:
        return value
    return cx.emit(array_ops.cast, value, dtype=types.PYTHON_DTYPES[cls], python=True)


for _class in (float, int, complex):
    intrinsic(_class)(functools.partial(_python_number, _class))


def _numpy_scalar(cls: type, cx: Context, value: Value = 0) -> Value:
    if is_static(value) and not isinstance(value, tuple):
        return evaluate_now(cls, value)
    if is_number(value):
        return cx.emit(array_ops.cast, value, dtype=np.dtype(cls))
    return cx.as_array(value, np.dtype(cls))


for _scalar in set(np.sctypeDict.values()):
    if issubclass(_scalar, np.number | np.bool_):
        intrinsic(_scalar)(functools.partial(_numpy_scalar, _scalar))


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    cx: Context,
    a: Value,
    dtype: Value = None,
    order: Value = None,
    *,
    copy: Value = None,
    device: Value = None,
) -> Value:
    if is_opaque(a) and class_of(a) is not list and not hasattr(class_of(a), "__array__"):
        return NotImplemented
    if is_opaque(a) and issubclass(class_of(a), np.ndarray):
        return NotImplemented  # a subclass, which asanyarray would keep
    is_lent = isinstance(a, Record) or is_opaque(a)  # its __array__ may return what it holds
    array = cx.as_array(a, None if dtype is None else evaluate_now(np.dtype, dtype))
    array = cx.emit(array_ops.copy, array) if copy and (array is a or is_lent) else array
    arrange = _ARRANGERS.get(order and order.upper())
    return cx.call(arrange, [array], {}) if arrange and shape_of(array) else array


def on_types(function: Callable[..., Any], cx: Context, *args: Value) -> Value:
    """A function that looks only at its arguments' types."""
    values = [
        cx.as_array(arg)
        if isinstance(arg, FixedList | GrowingList | tuple) and function is not np.isscalar
        else arg
        for arg in args
    ]
    if not all(is_numeric(value) or is_static(value) for value in values):
        return False if function is np.isscalar and not is_opaque(values[0]) else NotImplemented
    samples = [types.sample(numeric_type(v)) if isinstance(v, Var) else v for v in values]
    return evaluate_now(function, *samples)


for _query in (
    np.result_type,
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
    np.ndim,
    np.can_cast,
    np.common_type,
):
    intrinsic(_query)(functools.partial(on_types, _query))


@intrinsic(np.iterable)
def _iterable(cx: Context, value: Value) -> bool:
    return bool(shape_of(value)) if is_numeric(value) else hasattr(class_of(value), "__iter__")
