"""Reading and writing attributes, with Python's rules for classes and descriptors."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections import defaultdict
from typing import NoReturn

import numpy as np

from adtransform.frontend.core import records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.kinds import Compiled, class_member, has_member
from adtransform.frontend.core.reach import translate_origins
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import (
    UNBOUND,
    Builtin,
    Choice,
    Closure,
    Function,
    Method,
    Range,
    Record,
    Super,
    Symbolic,
    Value,
    class_of,
    is_numeric,
    is_opaque,
)
from adtransform.frontend.objects import memos, opaque
from adtransform.ir.nodes import Var, dtype_of, shape_of
from adtransform.ir.types import PY_BOOL, PY_INT, Opaque, Type
from adtransform.library.python import builtin, mappings, subclasses
from adtransform.origins import Origin, is_platform, origin_of
from adtransform.primitives import base, effects, verbatim

_METHOD_TYPES = (
    types.FunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    Function,
    type(functools.cache(len)),
)
_FLAGS = np.empty(0).flags
# These say nothing of an array's contents. Knowing their types saves a translation for each.
_LAYOUT: dict[str, Type] = {
    "flags": Opaque(type(_FLAGS)),
    "strides": Opaque(),
    "itemsize": PY_INT,
    "nbytes": PY_INT,
}
_BINDS_LIKE_A_FUNCTION = 1 << 17  # Py_TPFLAGS_METHOD_DESCRIPTOR, which Cython's functions have
_STORAGE = (types.MemberDescriptorType, types.GetSetDescriptorType)


def _no_attribute(value: Value, name: str) -> NoReturn:
    raise Raised(AttributeError(f"{class_of(value).__name__!r} object has no attribute {name!r}"))


def special(cx: Context, value: Value, name: str) -> Value:
    """What the class of `value` defines for `name`, or UNBOUND."""
    return cx.inputs.class_attribute(
        value.cls if isinstance(value, Record) else class_of(value), name
    )


def defines(cx: Context, value: Value, name: str) -> bool:
    """Whether the class of `value` has a method of this name that is written in Python."""
    return isinstance(special(cx, value, name), types.FunctionType | Function)


def call_special(cx: Context, value: Value, name: str, /, *args: Value, **kwargs: Value) -> Value:
    method = special(cx, value, name)
    if method is UNBOUND or method is None:
        raise Raised(TypeError(f"{class_of(value).__name__!r} object does not support {name}"))
    return cx.call(_described(cx, method, value, class_of(value)), args, kwargs)


def _is_descriptor(cx: Context, found: Value, method: str) -> bool:
    """Of a class that is written in Python, whether it is translated or real."""
    is_object = isinstance(found, Record) or is_opaque(found)
    return is_object and defines(cx, found, method)


def _described(cx: Context, found: Value, receiver: Value, cls: type) -> Value:
    """Apply the descriptor protocol. `receiver` is UNBOUND for a lookup on the class."""
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Method(found.__func__, cls)
    if receiver is UNBOUND:
        has_getter = _is_descriptor(cx, found, "__get__")
        return call_special(cx, found, "__get__", None, cls) if has_getter else found
    if getattr(found, "__objclass__", None) is np.ndarray and isinstance(found, _STORAGE):
        return cx.call_rule(subclasses.attribute, receiver, found.__name__)
    if isinstance(found, property):
        return cx.call(found.fget, [receiver], {})
    if isinstance(found, functools.cached_property):
        return cx.call(found.func, [receiver], {})
    if _is_descriptor(cx, found, "__get__"):
        return call_special(cx, found, "__get__", receiver, cls)
    if isinstance(found, (*_METHOD_TYPES, Compiled)):
        return Method(found, receiver)
    if is_opaque(found) and class_of(found).__flags__ & _BINDS_LIKE_A_FUNCTION:
        return Method(found, receiver)
    is_real = is_opaque(found) or not isinstance(found, Var | Symbolic | type)
    if is_real and has_member(class_of(found), "__get__"):
        cx.refuse(f"attributes defined by {class_of(found).__name__} are not supported")
    return found


def get(cx: Context, value: Value, name: str, default: Value = UNBOUND) -> Value:
    """An instance that lacks the attribute, on any path, gives the `default` if there is one."""
    value = opaque.observed(cx, value)
    if isinstance(value, Choice):
        return regions.dispatch(cx, value, lambda option: get(cx, option, name, default))
    if name == "__class__":
        return class_of(value)
    if default is UNBOUND:
        cx.note_use(value, "attribute", name)
    match value:
        case types.ModuleType():
            return _of_module(cx, value, name)
        case Super(cls, receiver):
            return regions.dispatch(cx, receiver, lambda option: _inherited(cx, cls, option, name))
        case frozenset() if not hasattr(value, name):
            records.give_up_on(cx, set)
        case Record():
            return _of_record(cx, value, name, default)
        case Range() | slice() if name in ("start", "stop", "step"):
            return getattr(value, name)
        case tuple() if name in getattr(value, "_fields", ()):
            return getattr(value, name)
        case tuple() if name in ("_replace", "_asdict") and hasattr(value, "_fields"):
            return Method(builtin.replace_fields if name == "_replace" else builtin.as_dict, value)
        case Method() if name in ("__self__", "__func__"):
            return value.receiver if name == "__self__" else value.function
        case Method():
            return get(cx, value.function, name)
        case Function() | types.FunctionType():
            if isinstance(value, Function) and value.path:
                cx.inputs.guard(value.path, Test.IS, value.real)
            value = value.real if isinstance(value, Function) else value
            if not is_platform(value) and not hasattr(types.FunctionType, name):
                cell = cx.inputs.attribute_cell(value, name)
                return regions.bound(cx, cx.read(cell), lambda: _no_attribute(value, name))
        case Closure() if name in ("__name__", "__qualname__"):
            return getattr(value.node, "name", "<lambda>")
        case Closure() if f".{name}" in value.cells:
            found = cx.read(value.cells[f".{name}"])
            return regions.bound(
                cx, found, lambda: _no_attribute(value, name) if default is UNBOUND else default
            )
        case Builtin() if name in value.attributes:
            return value.attributes[name]
        case Closure() | Builtin() if name == "__doc__":
            return None
        case type() if value is dict and name == "fromkeys":
            return mappings.from_keys

        case type() if issubclass(value, tuple) and name == "_make":
            return Method(builtin.from_fields, value)
        case type() if (value, name) in cx.hints.opaque:
            return opaque.typed_call(cx, verbatim.observe, getattr, [value, name], Opaque())
        case type() if not is_platform(value) and not hasattr(type(value), name):
            found = cx.inputs.class_attribute(value, name)
            if found is not UNBOUND and not issubclass(value, enum.Enum):
                return _described(cx, found, UNBOUND, value)
    if isinstance(value, Var) or is_numeric(value):
        return _of_opaque(cx, value, name) if is_opaque(value) else _of_number(cx, value, name)
    if isinstance(value, Symbolic | tuple):
        found = special(cx, value, name)
        return (
            _no_attribute(value, name)
            if found is UNBOUND
            else _described(cx, found, value, class_of(value))
        )
    return _of_constant(cx, value, name)


def _inherited(cx: Context, cls: type, receiver: Value, name: str) -> Value:
    own = receiver if isinstance(receiver, type) else class_of(receiver)
    if cls not in own.__mro__:
        raise Raised(TypeError("super(type, obj): obj must be an instance or subtype of type"))
    found = cx.inputs.class_attribute(own, name, after=cls)
    found = _no_attribute(receiver, name) if found is UNBOUND else found
    return _described(cx, found, UNBOUND if receiver is own else receiver, own)


def _of_module(cx: Context, module: types.ModuleType, name: str) -> Value:
    trusted = is_platform(module)

    def on_demand() -> Value:
        root = cx.inputs.root(module)
        if not hasattr(module, name):
            cx.inputs.guard(root, Test.LACKS_ATTRIBUTE, name)
        load = cx.inputs.library_value if trusted else cx.inputs.load
        return load(evaluate_now(getattr, module, name), cx.inputs.attribute_path(root, name))

    if name not in vars(module) and hasattr(module, name):  # a submodule may load itself
        return on_demand()
    return regions.bound(cx, cx.read(cx.inputs.global_cell(vars(module), name, trusted)), on_demand)


def _of_constant(cx: Context, value: Value, name: str) -> Value:
    found = class_member(type(value), name)
    if not isinstance(value, type) and isinstance(found, _METHOD_TYPES):
        return Method(found, value)
    path = cx.inputs.attribute_path(cx.inputs.root(value), name)
    is_users = isinstance(value, types.FunctionType) and not is_platform(value)
    load = cx.inputs.load if is_users else cx.inputs.library_value
    return load(evaluate_now(getattr, value, name), path)


def _of_record(cx: Context, record: Record, name: str, default: Value) -> Value:
    found = special(cx, record, name)
    if name == "__dict__" and not record.is_dict:
        return records.attributes_of(cx, record)
    if name == "default_factory" and issubclass(record.cls, defaultdict):
        return records.factory_of(cx, record)
    if defines(cx, record, "__getattribute__"):
        cx.refuse("classes that define __getattribute__ are not supported")

    def from_class() -> Value:
        is_stored = isinstance(found, _STORAGE) and found.__objclass__ is not np.ndarray
        if found is not UNBOUND and not is_stored:
            return _described(cx, found, record, record.cls)
        if special(cx, record, "__getattr__") is not UNBOUND:
            return call_special(cx, record, "__getattr__", name)
        if hasattr(record.stands_for, name):
            cx.refuse(f"{class_of(record).__name__}.{name} is not supported")
        return _no_attribute(record, name) if default is UNBOUND else default

    overrides = isinstance(found, property) or _is_descriptor(cx, found, "__set__")
    if record.is_dict or overrides:
        return from_class()
    if isinstance(found, functools.cached_property):
        return memos.cached_property(cx, record, found)
    return regions.bound(cx, records.entry(cx, record, name), from_class)


def _of_number(cx: Context, value: Value, name: str) -> Value:
    base.load_rules("numpy")
    cls = class_of(value)
    if not has_member(cls, name):
        _no_attribute(value, name)
    if name == "shape":
        return cx.out.shape(value)
    if name == "device":
        return "cpu"
    if name in ("ndim", "dtype"):
        return dtype_of(value) if name == "dtype" else len(shape_of(value))
    if name in base.ARRAY_PROPERTIES:
        return cx.call_rule(base.ARRAY_PROPERTIES[name], value)
    found = getattr(np.ndarray, name, None) or getattr(cls, name)
    if name in _LAYOUT:
        return opaque.typed_call(cx, verbatim.compute, getattr, [value, name], _LAYOUT[name])
    return Method(found, value) if callable(found) else opaque.attribute(cx, value, name)


def _of_opaque(cx: Context, value: Var, name: str) -> Value:
    cls = class_of(value)
    if cls is type(_FLAGS) and type(getattr(_FLAGS, name, None)) is bool:
        return opaque.attribute(cx, value, name, PY_BOOL)
    found = class_member(cls, name)
    if not effects.is_inert(cls) and isinstance(found, property | types.FunctionType):
        cx.inputs.class_attribute(cls, name)  # for its guards
        if isinstance(found, property) and not is_platform(cls):
            return cx.call(found.fget, [value], {})
        if cx.inputs.holds_itself(value, name):
            return opaque.attribute(cx, value, name)
    is_method = isinstance(found, _METHOD_TYPES) or (
        callable(found) and hasattr(type(found), "__get__")
    )
    if is_method and not isinstance(
        found, staticmethod | classmethod | types.ClassMethodDescriptorType
    ):
        return Method(found, value)
    return opaque.attribute(cx, value, name)


def assign(cx: Context, target: Value, name: str, value: Value, plain: bool = False) -> None:
    """With `plain`, as object.__setattr__ does it."""
    target = opaque.observed(cx, target)
    if isinstance(target, Choice):
        regions.dispatch(cx, target, lambda option: assign(cx, option, name, value, plain))
    elif isinstance(target, types.ModuleType):
        cx.write(cx.inputs.global_cell(vars(target), name, trusted=False), value)
    elif is_opaque(target):
        _assign_real(cx, target, name, value, plain)
    elif _is_counter(cx, target, name, value):
        learn(cx.hints.opaque, (target, name))
        opaque.call(cx, setattr, [target, name, value], {})
    elif isinstance(target, type | types.FunctionType | Function):
        owner = target.real if isinstance(target, Function) else target
        cx.write(cx.inputs.attribute_cell(owner, name), value)
    elif isinstance(target, Closure) and f".{name}" in target.cells:
        cx.write(target.cells[f".{name}"], value)
    elif isinstance(target, Closure) and name in functools.WRAPPER_ASSIGNMENTS:
        pass  # only names and documentation
    elif _is_sealed(target, name):
        _no_attribute(target, name)
    elif isinstance(target, Record) and target.is_dict and not plain and _has_setter(cx, target):
        call_special(cx, target, "__setattr__", name, value)
    elif (
        name == "default_factory"
        and class_of(target) is defaultdict
        and not (target.path or target.address or target.table)
    ):
        cx.write(target.new_factory, value)
    elif not isinstance(target, Record) or target.is_dict or _is_arrays_own(target, name):
        cx.refuse(f"cannot set the attribute {name!r} of a {class_of(target).__name__} here")
    elif not plain and getattr(getattr(target.cls, "__dataclass_params__", None), "frozen", False):
        raise Raised(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    elif not plain and defines(cx, target, "__setattr__"):
        call_special(cx, target, "__setattr__", name, value)
    elif isinstance(found := special(cx, target, name), property):
        if found.fset is None:
            raise Raised(AttributeError(f"property {name!r} has no setter"))
        cx.call(found.fset, [target, value], {})
    elif _is_descriptor(cx, found, "__set__"):
        call_special(cx, found, "__set__", target, value)
    else:
        records.set_entry(cx, target, name, value)


def _is_counter(cx: Context, target: Value, name: str, value: Value) -> bool:
    """A package's class counts its instances, some of which ordinary Python makes."""
    if not isinstance(target, type) or origin_of(target) is not Origin.INSTALLED:
        return False
    is_count = class_of(value) is int and type(vars(target).get(name)) is int
    return (target, name) in cx.hints.opaque or (is_count and cx.hints.variant.is_live)


def _is_sealed(target: Value, name: str) -> bool:
    """Numbers, arrays and the built-in containers take no new attributes."""
    cls = class_of(target)
    is_builtin = is_numeric(target) or cls in (dict, list, tuple, str, types.NoneType)
    return is_builtin and not has_member(cls, name)


def _is_arrays_own(target: Record, name: str) -> bool:
    return getattr(class_member(target.cls, name), "__objclass__", None) is np.ndarray


def _has_setter(cx: Context, target: Record) -> bool:
    """Such as `__setattr__ = dict.__setitem__`."""
    return special(cx, target, "__setattr__") is not object.__setattr__


def _assign_real(cx: Context, target: Var, name: str, value: Value, plain: bool) -> None:
    if may_vary(value):
        translate_origins(cx, target)
    cls = class_of(target)
    found = class_member(cls, name)
    has_setter = hasattr(found, "__set__") and not isinstance(found, _STORAGE)
    if plain or has_setter or isinstance(cls.__setattr__, types.FunctionType):
        setter = object.__setattr__ if plain else cls.__setattr__  # which may do anything
        opaque.call(cx, setter, [target, name, value], {})
    else:
        opaque.call(cx, setattr, [target, name, value], {})


def delete(cx: Context, target: Value, name: str) -> None:
    target = opaque.observed(cx, target)
    if isinstance(target, Choice):
        regions.dispatch(cx, target, lambda option: delete(cx, option, name))
    elif is_opaque(target):
        opaque.call(cx, delattr, [target, name], {})
    elif not isinstance(target, Record) or target.is_dict or defines(cx, target, "__delattr__"):
        cx.refuse(f"cannot delete the attribute {name!r} of a {class_of(target).__name__} here")
    else:
        regions.bound(cx, records.entry(cx, target, name), lambda: _no_attribute(target, name))
        records.set_entry(cx, target, name, UNBOUND)
