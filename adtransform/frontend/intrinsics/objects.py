"""Intrinsics that inspect, change or copy objects, and those that make functions."""

from __future__ import annotations

import copy
import dataclasses
import functools
import typing

from adtransform.frontend import (
    attributes,
    calls,
    iteration,
    opaque,
    operators,
    records,
    regions,
)
from adtransform.frontend.context import Context, Raised
from adtransform.frontend.intrinsics.table import intrinsic
from adtransform.frontend.values import (
    UNBOUND,
    Builtin,
    FixedList,
    GrowingList,
    Range,
    Record,
    Super,
    Value,
    class_of,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.ir import types
from adtransform.ir.nodes import Var, is_array
from adtransform.ir.types import Flavor, Scalar
from adtransform.primitives import arrays as array_ops
from adtransform.primitives import base
from adtransform.primitives.library import builtin

intrinsic(type)(lambda cx, value: class_of(value))
intrinsic(super)(lambda cx, cls, receiver: Super(cls, receiver))
intrinsic(base.is_constant, lazy=True)(lambda cx, value: is_static(value))
intrinsic(typing.cast, lazy=True)(lambda cx, _, value: value)
intrinsic(object.__init__)(lambda cx, instance: None)
intrinsic(functools.wraps)(lambda cx, wrapped: Builtin(lambda wrapper: wrapper))


@intrinsic(setattr, lazy=True)
def _setattr(cx: Context, target: Value, name: str, value: Value) -> None:
    attributes.assign(cx, target, name, value)


@intrinsic(object.__setattr__, lazy=True)
def _plain_setattr(cx: Context, target: Value, name: str, value: Value) -> None:
    attributes.assign(cx, target, name, value, plain=True)


@intrinsic(base.constant)
def _constant(cx: Context, value: Value) -> Value:
    if isinstance(value, tuple | FixedList | Range):
        return tuple(_constant(cx, item) for item in iteration.all_items(cx, value))
    if not is_static(value):
        cx.need_constant("this argument must be known in advance", value)
    return value


@intrinsic(callable)
def _callable(cx: Context, value: Value) -> bool:
    return callable(value) if is_static(value) else "__call__" in dir(class_of(value))


@intrinsic(isinstance)
def _isinstance(cx: Context, value: Value, classes: Value) -> Value:
    if is_static(value):
        return calls.evaluate_now(isinstance, value, classes)
    answer = calls.evaluate_now(issubclass, class_of(value), classes)
    kind = getattr(value, "type", None)
    if isinstance(kind, Scalar) and kind.flavor is Flavor.EITHER:
        # It is a Python number on some paths and NumPy's on others; both count as the first.
        return answer or issubclass(types.PYTHON_CLASSES[kind.dtype], classes)
    return answer


@intrinsic(getattr, lazy=True)
def _getattr(cx: Context, value: Value, name: Value, default: Value = UNBOUND) -> Value:
    if not isinstance(name, str):
        return NotImplemented

    def get(option: Value) -> Value:
        if is_opaque(option) and default is not UNBOUND and not hasattr(class_of(option), name):
            return opaque.call(cx, getattr, [option, name, default], {})
        try:
            return attributes.get(cx, option, name)
        except Raised as raised:
            if default is UNBOUND or not isinstance(raised.exception, AttributeError):
                raise
            return default

    return regions.dispatch(cx, opaque.observed(cx, value), get)


@intrinsic(hasattr)
def _hasattr(cx: Context, value: Value, name: str) -> Value:
    if isinstance(value, Var) and (hasattr(class_of(value), name) or not is_opaque(value)):
        return hasattr(class_of(value), name)
    if is_opaque(value):
        return opaque.convert(cx, hasattr, value, name)
    return operators.negation(
        cx, operators.is_same(cx, _getattr(cx, value, name, _hasattr), _hasattr)
    )


@intrinsic(functools.partial, lazy=True)
def _partial(cx: Context, function: Value, /, *args: Value, **keywords: Value) -> Value:
    return Builtin(
        lambda *more, **named: calls.call(cx, function, [*args, *more], keywords | named)
    )


@intrinsic(dataclasses.replace)
def _replace(cx: Context, instance: Value, /, **changes: Value) -> Value:
    if not isinstance(instance, Record):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(instance.cls) if field.init]
    fields = {name: attributes.get(cx, instance, name) for name in names}
    return calls.call(cx, instance.cls, [], fields | changes)


def _copy(deep: bool, cx: Context, value: Value) -> Value:
    def inner(item: Value, step: object) -> Value:
        with cx.at(step):
            return regions.dispatch(cx, item, lambda v: _copy(deep, cx, v)) if deep else item

    if is_array(value):
        return cx.emit(array_ops.copy, value)
    if isinstance(value, tuple):
        return like_tuple(type(value), [inner(item, k) for k, item in enumerate(value)])
    if isinstance(value, FixedList | GrowingList):
        return calls.call_rule(cx, builtin.copied, value, copy.deepcopy if deep else None)
    if isinstance(value, Record) and not any(
        attributes.defines(cx, value, n) for n in ("__copy__", "__deepcopy__")
    ):
        entries = {key: inner(item, key) for key, item in records.stored(cx, value).items()}
        return records.new_record(value.cls, entries, cx.site(value.cls))
    return (
        opaque.call(cx, copy.deepcopy if deep else copy.copy, [value], {})
        if is_opaque(value) or isinstance(value, Record)
        else value
    )


intrinsic(copy.copy)(functools.partial(_copy, False))
intrinsic(copy.deepcopy)(functools.partial(_copy, True))
