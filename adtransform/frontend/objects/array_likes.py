"""Where a subclass of ndarray, or an object that overrides NumPy's functions, meets a derivative.

An instance of a subclass is a record that holds a plain array beside its attributes.
`library/python/subclasses.py` then does what NumPy does: it calls the class's own hooks.
"""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from adtransform.frontend.core import records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import evaluate_now
from adtransform.frontend.core.kinds import class_member, is_left_whole, is_plain_class
from adtransform.frontend.core.reach import OBJECT_ARRAYS
from adtransform.frontend.core.values import (
    Arguments,
    Choice,
    FixedList,
    Function,
    Keywords,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.frontend.objects import attributes, matrices, opaque
from adtransform.ir.types import Flavor, Opaque
from adtransform.library.python import object_arrays, subclasses
from adtransform.origins import is_platform
from adtransform.primitives import verbatim

NUMBERS = "array numbers"  # no attribute can have this name
_CONVERTERS = (np.array, np.asarray, np.asanyarray)


def can_be_followed(cls: type) -> bool:
    """NumPy's own subclasses, such as masked arrays, are partly known to its compiled code."""
    bases = (base for base in cls.__mro__ if base is not np.ndarray)
    is_numpys = any(issubclass(base, np.ndarray) and is_platform(base) for base in bases)
    return cls is not np.ndarray and not is_numpys and is_plain_class(cls, np.ndarray)


def is_subclass(value: Value) -> bool:
    cls = class_of(value)
    is_object = isinstance(value, Record) or is_opaque(value)
    return is_object and issubclass(cls, np.ndarray) and can_be_followed(cls)


def _overrides(value: Value, hook: str) -> bool:
    if not (isinstance(value, Record) or is_opaque(value)):
        return False
    cls = class_of(value)
    is_own = isinstance(class_member(cls, hook), types.FunctionType)
    return is_subclass(value) or (is_own and not (is_platform(cls) or is_left_whole(cls)))


def takes_over(cx: Context, left: Value, other: Value, reflected: str) -> bool:
    """Whether the operator of a number or an array calls a ufunc, and not `other`'s method."""
    if not _overrides(other, "__array_ufunc__"):
        return False
    if class_of(left) is np.ndarray:
        return not is_subclass(other)  # Python asks a subclass first
    is_either = getattr(getattr(left, "type", None), "flavor", None) is Flavor.EITHER
    if is_either and attributes.defines(cx, other, reflected):
        if cx.hints.flavors_apart:
            cx.refuse("this operator depends on whether the number is NumPy's", "Use float on it.")
        cx.hints.flavors_apart = True
        raise Restart
    return issubclass(class_of(left), np.generic)


def numbers_of(cx: Context, value: Value) -> Value:
    """The plain array that shares its memory. Any other value as it is."""
    if not is_subclass(value):
        return value
    if isinstance(value, Record):
        return records.entry(cx, value, NUMBERS)
    return opaque.observed(
        cx, opaque.typed_call(cx, verbatim.observe, np.asarray, [value], Opaque())
    )


def new_view(cx: Context, array: Value, cls: Value) -> Value:
    if not isinstance(cls, type) or not can_be_followed(cls):
        cx.refuse("an array that varies cannot be viewed as this class")
    return records.new_record(cls, {NUMBERS: array}, cx.site(cls))


def holds(cx: Context, value: Value, array: Value) -> bool:
    if not isinstance(value, Record):
        cx.refuse("this conversion of a subclass of ndarray is not supported")
    return numbers_of(cx, value) is array


def own_method(cx: Context, value: Value, name: str) -> Value:
    if not (isinstance(value, Record) or is_opaque(value)):
        return None
    found = attributes.special(cx, value, name)
    return found if isinstance(found, types.FunctionType | Function) else None


def _parts(cx: Context, values: Arguments) -> list[Value]:
    """The values, and what is in those that are lists."""
    found = list(values)
    for value in values:
        if isinstance(value, tuple | FixedList):
            found += records.items_of(cx, value)
    return found


def _imitates_objects(cx: Context) -> bool:
    """Once a package's objects are made in order to meet a derivative, so are their parts."""
    return OBJECT_ARRAYS in cx.hints.translated or (
        bool(cx.hints.translated) and cx.is_in_a_package
    )


def _is_of_objects(shape: Value = None, dtype: Value = None, *_: Value, **__: Value) -> bool:
    return isinstance(dtype, type | str | np.dtype) and evaluate_now(np.dtype, dtype).kind == "O"


def call(cx: Context, function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """NotImplemented unless this is a call to NumPy that such an object has a say in."""
    if function is np.empty and _imitates_objects(cx) and _is_of_objects(*args, **kwargs):
        return cx.call_rule(object_arrays.empty, *args, **kwargs)
    if (
        function is np.nditer
        and args
        and getattr(args[0], "cls", None) is object_arrays.ObjectArray
    ):
        return cx.call_rule(object_arrays.entries, *args, **kwargs)
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    if (
        getattr(function, "__objclass__", None) is np.ufunc
        and args
        and isinstance(args[0], np.ufunc)
    ):
        function, args = getattr(args[0], function.__name__), args[1:]
    ufunc = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
    is_dispatched = isinstance(function, type(np.sum)) or any(function is f for f in _CONVERTERS)
    if not args or not (is_method or is_dispatched or isinstance(ufunc, np.ufunc)):
        return NotImplemented
    if function is np.ndarray.view:  # the class may come from a real object
        args = [opaque.observed(cx, arg) for arg in args]
    values = _parts(cx, [*args, *kwargs.values()])
    options = [o for v in values for o in (v.options if isinstance(v, Choice) else [v])]
    hook = "__array_function__" if is_dispatched else "__array_ufunc__"
    is_view = function is np.ndarray.view and any(
        isinstance(v, type) and issubclass(v, np.ndarray) for v in options
    )
    if not is_view and not any(_overrides(option, hook) for option in options):
        return NotImplemented
    is_wanted = any(isinstance(v, Record) and not v.path for v in options)
    is_wanted = is_wanted or (matrices.needs_slopes(cx) and any(map(cx.may_move, options)))
    if not is_wanted and not (cx.frame.is_rule and is_method):
        return NotImplemented
    if any(isinstance(arg, Choice) for arg in args):
        return regions.dispatch_all(cx, args, lambda *each: cx.call(function, each, kwargs))
    if is_method:
        return cx.call_rule(subclasses.call_method, function.__name__, *args, **kwargs)
    if any(function is f for f in _CONVERTERS):
        if not is_subclass(args[0]):
            return NotImplemented
        return cx.call_rule(subclasses.convert, function, *args, **kwargs)
    if is_dispatched:
        relevant = tuple(v for v in values if _overrides(v, hook) or class_of(v) is np.ndarray)
        return cx.call_rule(subclasses.call_function, function, relevant, *args, **kwargs)
    method = "__call__" if ufunc is function else function.__name__
    return cx.call_rule(subclasses.call_ufunc, ufunc, method, *args, **kwargs)
