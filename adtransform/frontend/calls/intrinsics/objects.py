"""Intrinsics that inspect, change or copy objects, and those that make functions."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core import heap, records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.kinds import has_member
from adtransform.frontend.core.paths import CLASS_NAMESPACE, Path
from adtransform.frontend.core.values import (
    UNBOUND,
    Builtin,
    FixedList,
    Function,
    GrowingList,
    Range,
    Record,
    Super,
    Symbolic,
    Value,
    class_of,
    is_numeric,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.frontend.objects import (
    array_likes,
    arrays,
    attributes,
    dicts,
    iteration,
    opaque,
    operators,
)
from adtransform.ir import types
from adtransform.ir.nodes import Var, is_array
from adtransform.ir.types import Flavor, Scalar
from adtransform.library.python import builtin, mappings, standard, subclasses
from adtransform.origins import is_platform
from adtransform.primitives import arrays as array_ops
from adtransform.primitives import base

intrinsic(super)(lambda cx, cls, receiver: Super(cls, receiver))
intrinsic(base.is_constant, lazy=True)(lambda cx, value: is_static(value))
intrinsic(typing.cast, lazy=True)(lambda cx, _, value: value)
intrinsic(object.__init__)(lambda cx, instance: None)
intrinsic(object.__new__)(
    lambda cx, cls: records.new_record(cls, {}) if isinstance(cls, type) else NotImplemented
)
intrinsic(functools.wraps)(lambda cx, wrapped: Builtin(lambda wrapper: wrapper))


@intrinsic(type)
def _type(cx: Context, value: Value) -> type:
    arrays.notice_class(cx, value)
    return class_of(value)


@intrinsic(tuple.__new__)
def _new_tuple(cx: Context, cls: Value, items: Value) -> Value:
    if not isinstance(cls, type):
        return NotImplemented
    return like_tuple(cls, iteration.all_items(cx, items))


def _as_word(cx: Context, name: Value) -> Value:
    """A package may keep its attributes' names in a real object."""
    is_read = cx.is_in_a_package and not opaque.is_formatted(name)
    return opaque.known_text(cx, name, _as_word) if is_read else name


def _known(cx: Context, name: Value) -> str:
    if not isinstance(name, str):
        cx.need_constant("the name of this attribute must be known in advance", name)
    return name


intrinsic(delattr)(lambda cx, target, name: attributes.delete(cx, target, _known(cx, name)))


@intrinsic(setattr, lazy=True)
def _setattr(cx: Context, target: Value, name: Value, value: Value, plain: bool = False) -> None:
    regions.dispatch(
        cx,
        _as_word(cx, name),
        lambda each: attributes.assign(cx, target, _known(cx, each), value, plain),
    )


intrinsic(object.__setattr__, lazy=True)(functools.partial(_setattr, plain=True))


@intrinsic(eval, exec, locals, globals)
def _introspect(cx: Context, *args: Value) -> NoReturn:
    cx.refuse("eval, exec, locals and globals cannot be used in a differentiated function")


@intrinsic(vars)
def _vars(cx: Context, *args: Value) -> Value:
    return attributes.get(cx, args[0], "__dict__") if args else _introspect(cx)


@intrinsic(dir)
def _dir(cx: Context, value: Value) -> Value:
    if not isinstance(value, Record) or value.is_dict or value.stands_for:
        return NotImplemented
    if attributes.defines(cx, value, "__dir__"):
        return cx.call(sorted, [attributes.call_special(cx, value, "__dir__")], {})
    entries = records.stored(cx, value)
    if any(map(records.may_be_absent, entries.values())):
        cx.need_constant("which attributes this object has is only known at run time")
    for cls in value.cls.__mro__:
        if not is_platform(cls):
            cx.inputs.guard(Path(cx.inputs.root(cls), CLASS_NAMESPACE, ""), Test.KEYS, [*vars(cls)])
    if any(
        cell.path and cell.path.parent and cell.path.parent.step == CLASS_NAMESPACE
        for cell in cx.inputs.changed_variables()
    ):
        cx.refuse("dir cannot follow the changes that the function makes to classes")
    names = {*type.__dir__(value.cls), *filter(str.isidentifier, entries)}
    return cx.new_list(sorted(names))


@intrinsic(inspect.getattr_static)
def _getattr_static(cx: Context, value: Value, name: Value, default: Value = UNBOUND) -> Value:
    if not (is_numeric(value) and isinstance(name, str)) or has_member(class_of(value), name):
        return NotImplemented
    return attributes.get(cx, value, name) if default is UNBOUND else default


intrinsic(subclasses.numbers_of)(array_likes.numbers_of)
intrinsic(subclasses.holds)(array_likes.holds)
intrinsic(subclasses.new_view)(array_likes.new_view)
intrinsic(subclasses.own_method)(array_likes.own_method)


@intrinsic(id)
def _id(cx: Context, value: Value) -> Value:
    if isinstance(value, Symbolic | tuple) or is_numeric(value):
        cx.refuse("the id of this object is not tracked")
    return NotImplemented


def _describe_function(describe: Callable[[Any], Any], cx: Context, function: Value) -> Value:
    """Decorators ask for signatures, which are as constant as the code is."""
    real = function.real if isinstance(function, Function) else function
    if not is_static(real):
        return NotImplemented
    found = evaluate_now(describe, real)
    return cx.inputs.library_value(found, dataclasses.replace(cx.inputs.root(found), steady=True))


for _describe in (inspect.signature, inspect.getfullargspec):
    intrinsic(_describe)(functools.partial(_describe_function, functools.lru_cache(_describe)))


@intrinsic(inspect.Signature.bind, lazy=True)
def _bind(cx: Context, signature: Value, /, *args: Value, **kwargs: Value) -> Value:
    if not isinstance(signature, Record) or not signature.path:
        return NotImplemented
    given = evaluate_now(signature.original.bind, *args, **kwargs).arguments
    entries = {k: records.new_record(dict, v) if type(v) is dict else v for k, v in given.items()}
    fields = {"arguments": records.new_record(dict, entries), "_signature": signature}
    return records.new_record(inspect.BoundArguments, fields)


@intrinsic(functools.cache, functools.lru_cache)
def _cache(cx: Context, maxsize: Value = None, typed: bool = False) -> Value:
    def decorate(function: Value) -> Value:
        return cx.call_rule(standard.memoized, function)

    return decorate(maxsize) if _callable(cx, maxsize) else Builtin(decorate)


@intrinsic(base.constant)
def _constant(cx: Context, value: Value) -> Value:
    if isinstance(value, Record) and value.is_dict:
        records.stored(cx, value)  # which makes its keys constants
        return dicts.keys(cx, value)
    if isinstance(value, tuple | FixedList | Range | GrowingList):
        return tuple(_constant(cx, item) for item in iteration.all_items(cx, value))
    if not is_static(value):
        cx.need_constant("this argument must be known in advance", value)
    return value


@intrinsic(callable)
def _callable(cx: Context, value: Value) -> bool:
    return callable(value) if is_static(value) else "__call__" in dir(class_of(value))


@intrinsic(isinstance)
def _isinstance(cx: Context, value: Value, classes: Value) -> Value:
    if isinstance(value, frozenset) and isinstance(value, classes) != issubclass(set, classes):
        records.give_up_on(cx, set)  # it may stand for a set of constants
    if is_static(value):
        return evaluate_now(isinstance, value, classes)
    answer = evaluate_now(issubclass, class_of(value), classes)
    if is_numeric(value) and not cx.frame.is_rule:
        if answer != issubclass(np.ndarray, classes):
            arrays.notice_rank(cx, value)
        if answer != issubclass(int, classes):
            arrays.notice_class(cx, value)
    kind = getattr(value, "type", None)
    if isinstance(kind, Scalar) and kind.flavor is Flavor.EITHER:
        # It is a Python number on some paths and NumPy's on others; both count as the first.
        return answer or issubclass(types.PYTHON_CLASSES[kind.dtype], classes)
    return answer


@intrinsic(getattr, lazy=True)
def _getattr(cx: Context, value: Value, name: Value, default: Value = UNBOUND) -> Value:
    def get(option: Value, name: Value) -> Value:
        name = _known(cx, name)
        if is_opaque(option) and default is not UNBOUND and not has_member(class_of(option), name):
            return opaque.call(cx, getattr, [option, name, default], {})
        try:
            return attributes.get(cx, option, name, default)
        except Raised as raised:
            if default is UNBOUND or not isinstance(raised.exception, AttributeError):
                raise
            return default

    if is_opaque(name) and is_opaque(value):
        return NotImplemented
    return regions.dispatch_all(cx, [opaque.observed(cx, value), _as_word(cx, name)], get)


@intrinsic(hasattr)
def _hasattr(cx: Context, value: Value, name: Value) -> Value:
    name = name if is_opaque(value) else _known(cx, name)
    if (
        isinstance(name, str)
        and isinstance(value, Var)
        and (has_member(class_of(value), name) or not is_opaque(value))
    ):
        return has_member(class_of(value), name)
    if is_opaque(value):
        return opaque.convert(cx, hasattr, value, name)
    return operators.negation(
        cx, operators.is_same(cx, _getattr(cx, value, name, _hasattr), _hasattr)
    )


@intrinsic(functools.partial, lazy=True)
def _partial(cx: Context, function: Value, /, *args: Value, **keywords: Value) -> Value:
    fields = {"func": function, "args": args, "keywords": records.new_record(dict, keywords)}
    return records.new_record(functools.partial, fields)


@intrinsic(dataclasses.fields)
def _fields(cx: Context, instance: Value) -> Value:
    cls = instance.cls if isinstance(instance, Record) else instance
    return _describe_function(dataclasses.fields, cx, cls)


@intrinsic(dataclasses.replace)
def _replace(cx: Context, instance: Value, /, **changes: Value) -> Value:
    if not isinstance(instance, Record):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(instance.cls) if field.init]
    fields = {name: attributes.get(cx, instance, name) for name in names}
    return cx.call(instance.cls, [], fields | changes)


def _copy(deep: bool, cx: Context, value: Value) -> Value:
    copies: dict[int, tuple[Value, Value]] = {}

    def inner(item: Value, step: object) -> Value:
        with cx.at(step):
            return regions.dispatch(cx, item, once) if deep else item

    def once(item: Value) -> Value:
        if id(item) not in copies:
            copies[id(item)] = item, copied(item)
        return copies[id(item)][1]

    def copied(item: Value) -> Value:
        if is_array(item):
            return cx.emit(array_ops.copy, item)
        if isinstance(item, tuple):
            return like_tuple(type(item), [inner(part, k) for k, part in enumerate(item)])
        if isinstance(item, FixedList | GrowingList):
            return cx.call_rule(builtin.copied, item, Builtin(lambda v: inner(v, None)))
        hook = "__deepcopy__" if deep else "__copy__"
        is_custom = isinstance(item, Record) and attributes.defines(cx, item, hook)
        if is_custom and not deep:
            return attributes.call_special(cx, item, hook)
        if is_opaque(item) or is_custom or array_likes.is_subclass(item):
            return opaque.call(cx, copy.deepcopy if deep else copy.copy, [item], {})
        if not isinstance(item, Record):
            return item
        if item.table:
            made = dicts.new(cx, [], item.cls, records.factory_of(cx, item))
            cx.call_rule(mappings.copy_into, made, item, Builtin(lambda v: inner(v, None)))
            return made
        entries = {key: inner(part, key) for key, part in records.stored(cx, item).items()}
        if item.is_dict:
            return dicts.new(cx, list(entries.items()), item.cls, records.factory_of(cx, item))
        return heap.settle(cx, records.new_record(item.cls, entries, cx.site(item.cls)))

    return copied(value)


intrinsic(copy.copy)(functools.partial(_copy, False))
intrinsic(copy.deepcopy)(functools.partial(_copy, True))
