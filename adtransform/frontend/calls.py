"""Decide what a call is: a rule, a function to inline, a constructor, or Python to keep."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from adtransform.frontend import (
    arrays,
    attributes,
    inlining,
    intrinsics,
    opaque,
    operators,
    records,
    regions,
    steering,
    transforms,
)
from adtransform.frontend.context import Context, NeedsConstant, Raised, Unsupported
from adtransform.frontend.kinds import is_plain_class
from adtransform.frontend.values import (
    UNBOUND,
    Builtin,
    Choice,
    Closure,
    Cursor,
    Function,
    GrowingList,
    Indexed,
    Items,
    Method,
    Record,
    Symbolic,
    Value,
    class_of,
    is_numeric,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.ir.nodes import Var, is_array
from adtransform.origins import is_library, package
from adtransform.primitives import base
from adtransform.primitives.base import Primitive, Rule
from adtransform.primitives.elementwise import MATH, NUMPY, OPERATOR, Elementwise
from adtransform.primitives.library import builtin, ufuncs

Arguments = Sequence[Value]
Keywords = Mapping[str, Value]


def evaluate_now(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure function on constants. What it raises, the program raises."""
    try:
        return base.call_quietly(function, *args, **kwargs)
    except Exception as error:
        raise Raised(error) from None


def may_vary(value: Value, seen: set[int] | None = None) -> bool:
    """A guess at whether a derivative passes through `value`. It steers inlining, nothing more."""
    if isinstance(value, Var):
        return value.varied
    seen = set() if seen is None else seen
    if not isinstance(value, tuple | Symbolic | Items) or id(value) in seen:
        return False
    seen.add(id(value))
    return isinstance(value, GrowingList | Cursor | Indexed | Builtin) or any(
        may_vary(part, seen) for part in records.held_by(value)
    )


def call_rule(cx: Context, rule: Rule, *args: Value, **kwargs: Value) -> Value:
    return inlining.inline(cx, rule, args, kwargs)


def call(cx: Context, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    callee = opaque.observed(cx, callee)
    match callee:
        case Choice():
            return regions.dispatch(cx, callee, lambda option: call(cx, option, args, kwargs))
        case Method():
            return call(cx, callee.function, [callee.receiver, *args], kwargs)
        case Builtin():
            return callee.run(*args, **kwargs)
        case Closure():
            return inlining.inline(cx, callee, args, kwargs)
        case Record() if issubclass(callee.cls, functools.partial):
            return call_rule(
                cx, builtin.call_partial, callee, tuple(args), records.new_record(dict, kwargs)
            )
        case Record() if steering.has_rule(callee):
            return steering.call_with_rule(cx, callee, args, kwargs)
        case Record():
            return attributes.call_special(cx, callee, "__call__", *args, **kwargs)
    if is_opaque(callee):
        if attributes.defines(cx, callee, "__call__") and may_vary((*args, *kwargs.values())):
            return attributes.call_special(cx, callee, "__call__", *args, **kwargs)
        return opaque.call(cx, callee, args, kwargs)
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Var | Symbolic) or not (callable(real) or base.lookup(real)):
        raise Raised(TypeError(f"{class_of(callee).__name__!r} object is not callable"))
    if steering.has_rule(real):
        return steering.call_with_rule(cx, callee, args, kwargs)
    return call_without_custom_rule(cx, callee, args, kwargs)


def call_primal(cx: Context, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    """Call the function being differentiated, which cannot be left as it is written."""
    real = callee.real if isinstance(callee, Function) else callee
    is_plain = isinstance(real, types.FunctionType) and not hasattr(real, "dispatch")
    if is_plain and not (steering.has_rule(real) or base.lookup(real) or intrinsics.lookup(real)):
        return inlining.inline(cx, callee, args, kwargs)
    return call(cx, callee, args, kwargs)


def call_without_custom_rule(
    cx: Context, callee: Value, args: Arguments, kwargs: Keywords
) -> Value:
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Record):
        return attributes.call_special(cx, real, "__call__", *args, **kwargs)
    if isinstance(real, Primitive):
        return _primitive(cx, real, args, kwargs)
    if isinstance(real, transforms.Request):
        if real in cx.requests:  # inside a decorated function, its own name means the primal
            return call(
                cx,
                cx.inputs.load(real.primal, cx.inputs.root(real.primal, "function")),
                args,
                kwargs,
            )
        return transforms.apply(cx, real, args, kwargs)
    if intrinsic := intrinsics.lookup(real):
        result = intrinsics.run(cx, intrinsic, args, kwargs)
        if result is not NotImplemented:
            return result
    if rule := base.lookup(real):
        return _by_rule(cx, real, rule, args, kwargs)
    if isinstance(real, type):
        return _construct(cx, real, args, kwargs)
    if isinstance(real, types.MethodType):
        return call(cx, real.__func__, [real.__self__, *args], kwargs)
    varies = may_vary((callee, *args, *kwargs.values()))
    if package(type(real)) == "numba":
        return call(cx, attributes.get(cx, real, "py_func"), args, kwargs)
    if hasattr(real, "cache_info") and varies:
        return call(cx, attributes.get(cx, real, "__wrapped__"), args, kwargs)
    if hasattr(real, "dispatch") and hasattr(real, "registry") and args:
        return regions.dispatch(
            cx,
            opaque.observed(cx, args[0]),
            lambda first: call(cx, _implementation(cx, real, first), [first, *args[1:]], kwargs),
        )
    if not isinstance(real, types.FunctionType) or opaque.only_reports(real):
        return opaque.call(cx, callee, args, kwargs)
    if inlining.is_rule(real):
        return inlining.inline(cx, callee, args, kwargs)
    if is_library(real) and not varies:
        return _first_that_works(
            cx,
            lambda: opaque.call(cx, callee, args, kwargs),
            lambda _: inlining.inline(cx, callee, args, kwargs),
        )
    return _or_as_written(
        cx, callee, args, kwargs, lambda: inlining.inline(cx, callee, args, kwargs), varies
    )


def _implementation(cx: Context, generic: Any, value: Value) -> Value:
    root, cls = cx.inputs.root(generic), class_of(value)
    chosen = generic.dispatch(cls)
    cx.inputs.guard(root, "{0}.dispatch({1}) is {2}", cls, chosen)
    return chosen


def _first_that_works(
    cx: Context, first: Callable[[], Value], second: Callable[[Unsupported], Value]
) -> Value:
    roll_back = cx.checkpoint()
    try:
        return first()
    except Unsupported as unsupported:
        roll_back()
        try:
            return second(unsupported)
        except Unsupported:
            raise unsupported from None


def _or_as_written(
    cx: Context,
    callee: Value,
    args: Arguments,
    kwargs: Keywords,
    translate: Callable[[], Value],
    varies: bool,
) -> Value:
    """Code that cannot be translated still runs, as long as no derivative passes through it."""
    values = (*args, *kwargs.values())
    if varies and not all(is_numeric(value) or is_static(value) for value in values):
        return translate()

    def attempt() -> Value:
        saved, cx.eager_refusal = cx.eager_refusal, cx.eager_refusal or not varies
        try:
            return translate()
        except NeedsConstant as need:
            if varies or not is_library(getattr(callee, "real", callee)):
                raise
            raise Unsupported(need.error) from None
        finally:
            cx.eager_refusal = saved

    return _first_that_works(
        cx, attempt, lambda failed: opaque.call(cx, callee, args, kwargs, failed.error)
    )


def _primitive(cx: Context, op: Primitive, args: Arguments, attrs: Keywords) -> Value:
    def emit(*operands: Value) -> Value:
        if isinstance(op, Elementwise):
            if (
                op.name == "where"
                and not isinstance(operands[0], Var)
                and not any(map(is_array, operands))
            ):
                return operands[1 if operands[0] else 2]
            return operators.apply(
                cx,
                op,
                *operands,
                style=attrs.get("style", OPERATOR if op.written or op.name == "where" else NUMPY),
            )
        return cx.emit(op, *operands, **attrs)

    if not is_static(tuple(attrs.values())):
        cx.need_constant(
            f"the options of {op.name} must be known in advance", *_flat(tuple(attrs.values()))
        )
    return regions.dispatch_all(cx, args, emit)


def _flat(value: Value) -> list[Value]:
    return [leaf for item in value for leaf in _flat(item)] if isinstance(value, tuple) else [value]


def _by_rule(cx: Context, function: Any, rule: Rule, args: Arguments, kwargs: Keywords) -> Value:
    values = (*args, *kwargs.values())
    is_plain_python = package(function) in ("builtins", "math", "_operator")
    if is_plain_python and is_static(values) and not any(map(callable, values)):
        return opaque.call(cx, function, args, kwargs)

    def translate() -> Value:
        if not isinstance(rule, Elementwise):
            return inlining.inline(cx, rule, args, kwargs)
        if function is rule.math_function:
            operands = [intrinsics.numeric.to_number(cx, arg) for arg in args]
            return _primitive(cx, rule, operands, {"style": MATH})
        if kwargs or len(args) != getattr(function, "nin", len(args)):
            return call_rule(cx, ufuncs.call_with_options, function, *args, **kwargs)
        return _primitive(cx, rule, [arrays.as_operand(cx, arg) for arg in args], {"style": NUMPY})

    varies = may_vary(values)
    if not varies and any(is_opaque(value) and class_of(value) is not object for value in values):
        return _first_that_works(
            cx, lambda: opaque.call(cx, function, args, kwargs), lambda _: translate()
        )
    return _or_as_written(cx, function, args, kwargs, translate, varies)


def _construct(cx: Context, cls: type, args: Arguments, kwargs: Keywords) -> Value:
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        fields, defaults = cls._fields, getattr(cls, "_field_defaults", {})
        given = {**defaults, **dict(zip(fields, args)), **kwargs}
        if given.keys() != set(fields) or len(args) > len(fields):
            raise Raised(TypeError(f"wrong arguments for {cls.__name__}"))
        return like_tuple(cls, (given[name] for name in fields))
    site = cx.site(cls)
    is_ours = (
        not is_library(cls) or cls is types.SimpleNamespace or may_vary((*args, *kwargs.values()))
    )
    has_own_new = isinstance(getattr(cls.__new__, "__code__", None), types.CodeType)
    if (
        not is_plain_class(cls)
        or not is_ours
        or has_own_new
        or issubclass(cls, enum.Enum)
        or site in cx.lessons.opaque
    ):
        return opaque.call(cx, cls, args, kwargs)
    instance = records.new_record(cls, kwargs if cls is types.SimpleNamespace else {}, site)
    if attributes.defines(cx, instance, "__init__"):
        attributes.call_special(cx, instance, "__init__", *args, **kwargs)
    return instance


def initialize_dataclass(cx: Context, instance: Record, args: Arguments, kwargs: Keywords) -> None:
    """What the generated __init__ does; it has no source to read."""
    fields = dataclasses.fields(instance.cls)
    positional = [field.name for field in fields if field.init and not field.kw_only]
    given = {**dict(zip(positional, args)), **kwargs}
    if len(given) != len(args) + len(kwargs) or not given.keys() <= {f.name for f in fields}:
        cx.refuse(f"these arguments do not match the fields of {instance.cls.__name__}")
    for field in fields:
        if field.name in given:
            value = given[field.name]
        elif field.default is not dataclasses.MISSING:
            value = cx.inputs.library_value(
                field.default, cx.inputs.root(field.default, field.name)
            )
        elif field.default_factory is not dataclasses.MISSING:
            with cx.at(field.name):
                value = call(cx, field.default_factory, [], {})
        elif field.init:
            raise Raised(
                TypeError(f"{instance.cls.__name__} is missing the argument {field.name!r}")
            )
        else:
            continue
        attributes.assign(cx, instance, field.name, value, plain=True)
    if attributes.special(cx, instance, "__post_init__") is not UNBOUND:
        attributes.call_special(cx, instance, "__post_init__")
