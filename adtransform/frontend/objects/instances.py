"""Making instances, and the methods that Python generates for dataclasses and named tuples."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import enum
import operator
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core import heap, records, regions
from adtransform.frontend.core.context import Context, is_inner_use
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.kinds import is_plain_class, is_plain_dict
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import Record, Value, class_of, like_tuple
from adtransform.frontend.objects import array_likes, attributes, dicts, matrices, opaque, series
from adtransform.origins import is_library, package
from adtransform.signatures import signature_of

Arguments = Sequence[Value]
Keywords = Mapping[str, Value]
_ALWAYS_TRANSLATED = (
    types.SimpleNamespace,
    collections.Counter,
    contextlib.nullcontext,
    contextlib.suppress,
)
_ITEMS = "list items"  # no attribute can have this name
_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


def _is_translated(cx: Context, cls: type, values: Arguments) -> bool:
    if issubclass(cls, enum.Enum) or cx.site(cls) in cx.hints.opaque:
        return False
    if issubclass(cls, dict) and cx.site(dict) in cx.hints.opaque:
        return False
    if isinstance(type(cls).__call__, types.FunctionType):  # a metaclass decides what is made
        return False
    if issubclass(cls, tuple):
        return hasattr(cls, "_fields")
    is_ours = cls in _ALWAYS_TRANSLATED or package(cls) == "adtransform" or not is_library(cls)
    is_ours = is_ours or is_inner_use(cx, cls)
    is_wanted = is_ours or cx.site(cls) in cx.hints.translated or may_vary(tuple(values))
    return is_wanted and (is_plain_class(cls) or is_plain_dict(cls) or is_plain_class(cls, list))


def construct(cx: Context, cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    if series.is_to_imitate(cx, cls, (*args, *kwargs.values())):
        return series.construct(cx, cls, args, kwargs)
    if issubclass(cls, np.ndarray) and array_likes.can_be_followed(cls):
        return _construct_array(cx, cls, args, kwargs)
    if not _is_translated(cx, cls, [*args, *kwargs.values()]):
        return opaque.call(cx, cls, args, kwargs, cx.hints.exposures.get(cx.site(cls)))
    if cls is types.SimpleNamespace:
        return heap.settle(cx, records.new_record(cls, kwargs, cx.site(cls)))
    if isinstance(cls.__new__, types.FunctionType):
        instance = cx.call(cls.__new__, [cls, *args], kwargs)
    elif issubclass(cls, dict):
        instance = dicts.new(cx, [], cls)
    else:
        instance = records.new_record(cls, {}, cx.site(cls))
    if not isinstance(instance, Record) or not issubclass(instance.cls, cls):
        return instance
    instance.site = instance.site or cx.site(cls)
    if issubclass(cls, list):
        records.set_entry(cx, instance, _ITEMS, cx.new_list(()))
    if issubclass(cls, dict | list) or attributes.defines(cx, instance, "__init__"):
        attributes.call_special(cx, instance, "__init__", *args, **kwargs)
    return heap.settle(cx, instance)


def _construct_array(cx: Context, cls: Any, args: Arguments, kwargs: Keywords) -> Value:
    """Only a subclass of ndarray that makes its instances as views can be followed."""
    is_wanted = may_vary((*args, *kwargs.values())) or cx.site(cls) in cx.hints.translated
    is_wanted = is_wanted and matrices.needs_slopes(cx)
    if not is_wanted or not isinstance(cls.__new__, types.FunctionType):
        return opaque.call(cx, cls, args, kwargs)

    def initialized(made: Value) -> Value:
        if issubclass(class_of(made), cls) and attributes.defines(cx, made, "__init__"):
            attributes.call_special(cx, made, "__init__", *args, **kwargs)
        return made

    made = cx.call(attributes.get(cx, cls, "__new__"), [cls, *args], kwargs)
    return regions.dispatch(cx, opaque.observed(cx, made), initialized)


def as_list(cx: Context, value: Value) -> Value:
    """For an instance of a subclass of list, the list that it is. Any other value as it is."""
    is_one = isinstance(value, Record) and issubclass(value.cls, list)
    return records.entry(cx, value, _ITEMS) if is_one else value


def run_generated(cx: Context, method: Any, args: Arguments, kwargs: Keywords) -> Value:
    """Do what a generated method does, as it has no source. NotImplemented for any other."""
    first, name = args[0] if args else None, method.__name__
    if name == "__new__" and isinstance(first, type) and hasattr(first, "_fields"):
        if getattr(first, "_extra_fields", None):  # SciPy's results keep these beside the tuple
            cx.refuse(f"a {first.__name__} cannot hold a differentiated value")
        return like_tuple(first, _bound(cx, method, args, kwargs).values())
    bases = first.cls.__mro__ if isinstance(first, Record) else ()
    owner = next((base for base in bases if vars(base).get(name) is method), None)
    if owner is None or not dataclasses.is_dataclass(owner):
        return NotImplemented
    if name == "__init__":
        return _initialize(cx, owner, args[0], _bound(cx, method, args, kwargs))
    return _compare(cx, owner, name, *args) if name in _COMPARISONS else NotImplemented


def _bound(cx: Context, method: Any, args: Arguments, kwargs: Keywords) -> dict[str, Value]:
    """The arguments after the first by name, with their defaults."""
    signature = signature_of(method)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise Raised(error) from None
    return {
        name: given[name] if name in given else _constant(cx, parameter.default, name)
        for name, parameter in list(signature.parameters.items())[1:]
        if parameter.kind is not parameter.VAR_KEYWORD
    }


def _constant(cx: Context, value: Any, name: str) -> Value:
    if value is vars(dataclasses)["_HAS_DEFAULT_FACTORY"]:
        return dataclasses.MISSING
    return cx.inputs.library_value(value, cx.inputs.root(value, name))


def _initialize(cx: Context, cls: Any, instance: Record, given: dict[str, Value]) -> None:
    for field in dataclasses.fields(cls):
        value = given.pop(field.name, dataclasses.MISSING)
        if value is dataclasses.MISSING and field.default is not dataclasses.MISSING:
            value = _constant(cx, field.default, field.name)
        if value is dataclasses.MISSING and field.default_factory is not dataclasses.MISSING:
            with cx.at(field.name):
                value = cx.call(_constant(cx, field.default_factory, field.name), [], {})
        if value is not dataclasses.MISSING:
            attributes.assign(cx, instance, field.name, value, cls.__dataclass_params__.frozen)
    if hasattr(cls, "__post_init__"):  # what remains in `given` is its InitVars
        attributes.call_special(cx, instance, "__post_init__", *given.values())


def _compare(cx: Context, cls: Any, name: str, a: Value, b: Value) -> Value:
    if class_of(a) is not class_of(b):
        return False if name == "__eq__" else NotImplemented
    names = [field.name for field in dataclasses.fields(cls) if field.compare]
    first, second = (tuple(attributes.get(cx, each, n) for n in names) for each in (a, b))
    return cx.binary(getattr(operator, name), first, second)
