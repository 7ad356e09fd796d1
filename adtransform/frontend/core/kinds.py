"""Sorts real objects by how compiled code may depend on them: value, identity or contents."""

from __future__ import annotations

import enum
import functools
import random
import re
import sys
import types
from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np

from adtransform.ir.types import (
    Scalar,
    type_of_value,
)
from adtransform.origins import is_library, is_within, numpy_twin, package
from adtransform.primitives import base

BY_VALUE = (str, bytes, frozenset, range, np.dtype)
BY_IDENTITY = (
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    bool,
    np.bool_,
    type,
    enum.Enum,
    re.Pattern,
    types.ModuleType,
    types.GenericAlias,
    types.UnionType,
    np.ufunc,
    np.finfo,
    np.iinfo,
    type(np.sum),
    type(functools.cache(len)),
    type(np.r_),
    type(np.c_),
    type(np.s_),
    type(np._NoValue),
    property,
    functools.cached_property,
    staticmethod,
    classmethod,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
# Classes written in Python whose instances are better left whole.
_UNREAD_MODULES = (  # and whose methods are not worth reading
    *("asyncio", "concurrent", "logging", "multiprocessing", "pathlib", "queue", "socket"),
    *("subprocess", "tempfile", "threading", "pandas", "tqdm"),
)
_OPAQUE_MODULES = (*_UNREAD_MODULES, "random", "scipy.sparse")
_DICT_PROTOCOL = ("__getitem__", "__setitem__", "__contains__", "__iter__", "__len__", "__new__")
NUMPY_NUMBERS = {np.dtype(code).type for code in "?bhilBHILefdFD"}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Compiled:
    """Marks callables that the front end knows by identity, such as derivatives."""


def is_left_whole(code: object) -> bool:
    """Whether a class or a function is of those that are never worth translating."""
    return is_within(code, _UNREAD_MODULES)


def is_plain_class(cls: type, base: type = object) -> bool:
    """Whether its instances hold only attributes, besides what those of `base` hold."""
    if any(is_within(c, _OPAQUE_MODULES) for c in cls.__mro__) or issubclass(cls, BaseException):
        return False
    known = (object, base, types.SimpleNamespace, functools.partial)
    flags = _HEAP_TYPE | _IMMUTABLE_TYPE
    return all(
        c in known or c.__flags__ & flags == _HEAP_TYPE or c.__module__ == "typing"
        for c in cls.__mro__
    )


def overrides_numpy(cls: type) -> bool:
    """Whether NumPy's functions treat its instances otherwise than as their numbers."""
    hooks = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__")
    is_plain = cls in (np.ndarray, np.memmap) or issubclass(cls, np.generic)
    return not is_plain and package(cls) != "scipy" and any(hasattr(cls, hook) for hook in hooks)


def class_member(cls: type, name: Any, default: Any = None) -> Any:
    """What an instance finds on its class. Unlike getattr, this leaves out the metaclass."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), default)


def has_member(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__)


def is_cached_property(cls: type, name: object) -> bool:
    return isinstance(class_member(cls, name), functools.cached_property)


def has_identity_only(cls: type) -> bool:
    """Whether its instances are equal only to themselves."""
    return not any("__eq__" in vars(each) for each in cls.__mro__[:-1])


def is_plain_dict(cls: type) -> bool:
    """Whether it is a dict, or a subclass that stores and finds its entries as dicts do."""
    if not issubclass(cls, dict):
        return False
    subclasses = [c for c in cls.__mro__ if c not in (dict, object, OrderedDict, defaultdict)]
    return not any(name in vars(subclass) for subclass in subclasses for name in _DICT_PROTOCOL)


def slot_names(cls: type) -> list[str]:
    members = (pair for base in cls.__mro__ for pair in vars(base).items())
    slots = (name for name, member in members if isinstance(member, types.MemberDescriptorType))
    return [name for name in slots if not name.startswith("__")]


def is_immutable(value: Any) -> bool:
    is_number = isinstance(type_of_value(value), Scalar)
    return is_number or isinstance(value, (*BY_VALUE, slice)) or is_known_by_identity(value)


def is_known_by_identity(value: Any) -> bool:
    if numpy_twin(value):
        return True
    if isinstance(value, types.FunctionType):
        is_named = getattr(sys.modules.get(value.__module__), value.__name__, None) is value
        if is_named and is_library(value):  # a decorator made it, once
            return True
        return not value.__closure__ or hasattr(value, "dispatch") or base.lookup(value) is not None
    if isinstance(value, types.BuiltinFunctionType | types.MethodType):
        owner = value.__self__
        return (
            owner is None
            or isinstance(owner, types.ModuleType | np.random.RandomState | np.ufunc | type)
            or owner is getattr(random, "_inst", None)
        )
    if package(type(value)) in ("numpy", "scipy", "uarray") and base.lookup(value):
        return True
    is_jitted = package(type(value)) == "numba" and callable(value)
    return (
        is_jitted
        or type(value) is object
        or isinstance(value, (*BY_IDENTITY, Compiled, base.Primitive))
        or package(type(value)) == "typing"
    )
