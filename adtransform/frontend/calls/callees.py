"""Decide what a call is: a rule, a function to inline, a constructor, or Python to keep."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.frontend.calls import caveats, inlining, intrinsics
from adtransform.frontend.calls.fallbacks import first_that_works, or_as_written
from adtransform.frontend.core import diagnostics, heap, records, regions
from adtransform.frontend.core.context import Context, is_inner_use
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.kinds import class_member, is_left_whole, overrides_numpy
from adtransform.frontend.core.reach import translate_origins
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import (
    Arguments,
    Builtin,
    Choice,
    Closure,
    Cursor,
    FixedList,
    Function,
    GrowingList,
    Keywords,
    Method,
    Record,
    Symbolic,
    Value,
    class_of,
    is_numeric,
    is_opaque,
    is_static,
)
from adtransform.frontend.objects import (
    array_likes,
    arrays,
    attributes,
    constant_evaluation,
    global_state,
    instances,
    opaque,
    series,
)
from adtransform.frontend.syntax import managers
from adtransform.frontend.transforms import directives, requests
from adtransform.ir.nodes import Var, is_array
from adtransform.library.numpy import ufuncs
from adtransform.library.python import builtin
from adtransform.origins import (
    Origin,
    is_library,
    is_within,
    names_used_by,
    numpy_twin,
    origin_of,
    package,
)
from adtransform.primitives import base, effects
from adtransform.primitives.base import Primitive, Rule
from adtransform.primitives.elementwise import MATH, NUMPY, OPERATOR, Elementwise

_BUFFER_MAKERS = (np.zeros_like, np.ones_like, np.empty_like, np.full_like)
# These move by comparing values, so their steps may have no slope where their results do.
_SEARCHES = (
    "scipy._lib._elementwise_iterative_method",
    *("scipy.optimize._elementwise", "scipy.optimize._minimize", "scipy.optimize._shgo"),
    *("scipy.optimize._basinhopping", "scipy.optimize._differentialevolution"),
    "scipy.optimize._dual_annealing",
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
        case Record() if directives.has_rule(callee):
            return directives.call_with_rule(cx, callee, args, kwargs)
        case Record():
            return attributes.call_special(cx, callee, "__call__", *args, **kwargs)
    if is_opaque(callee):
        if attributes.defines(cx, callee, "__call__") and may_vary((*args, *kwargs.values())):
            return attributes.call_special(cx, callee, "__call__", *args, **kwargs)
        return opaque.call(cx, callee, args, kwargs)
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Var | Symbolic) or not (callable(real) or base.lookup(real)):
        raise Raised(TypeError(f"{class_of(callee).__name__!r} object is not callable"))
    if directives.has_rule(real):
        return directives.call_with_rule(cx, callee, args, kwargs)
    return call_without_custom_rule(cx, callee, args, kwargs)


def call_primal(cx: Context, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    """Call the function being differentiated, which cannot be left as it is written."""
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, requests.Request) and real.is_plain and not directives.has_rule(real):
        return call_primal(cx, _primal_of(cx, real), args, kwargs)
    is_plain = isinstance(real, types.FunctionType) and not hasattr(real, "dispatch")
    has_rule = directives.has_rule(real) or base.lookup(real) or intrinsics.lookup(real)
    copies = {}
    for arg in args:
        if isinstance(arg, GrowingList) and arg.serial == 0 and arg.sites[0] in cx.hints.copied:
            with cx.at(arg.sites[0]):
                copies[id(arg)] = cx.collect(arg)
    args = [copies.get(id(arg), arg) for arg in args]
    with heap.opened(cx), cx.under_rule(False):
        return (inlining.inline if is_plain and not has_rule else call)(cx, callee, args, kwargs)


def _primal_of(cx: Context, request: requests.Request) -> Value:
    return cx.inputs.load(request.primal, cx.inputs.root(request.primal, "function"))


def call_without_custom_rule(
    cx: Context, callee: Value, args: Arguments, kwargs: Keywords
) -> Value:
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Record):
        return attributes.call_special(cx, real, "__call__", *args, **kwargs)
    if twin := numpy_twin(real):
        return call(cx, twin, args, kwargs)
    if isinstance(real, Primitive):
        return _primitive(cx, real, args, kwargs)
    if isinstance(real, requests.Request):
        if real not in cx.requests and not real.is_plain:
            return requests.apply(cx, real, args, kwargs)
        # Inside a decorated function, its own name means the primal.
        return call(cx, _primal_of(cx, real), args, kwargs)
    if getattr(real, "__objclass__", None) is list and args:
        args = [instances.as_list(cx, args[0]), *args[1:]]
    if (result := array_likes.call(cx, real, args, kwargs)) is not NotImplemented:
        return result
    if intrinsic := intrinsics.lookup(real):
        result = intrinsics.run(cx, intrinsic, args, kwargs)
        if result is not NotImplemented:
            return result
    rule = base.lookup(real)
    if rule and (rule not in base.STANDBYS or _needs_standby(cx, (*args, *kwargs.values()))):
        return caveats.noted(cx, real, args, kwargs, _by_rule(cx, real, rule, args, kwargs))
    varies = may_vary((callee, *args, *kwargs.values()))
    if (result := _through_wrapper(cx, real, args, kwargs, varies)) is not NotImplemented:
        return result
    if isinstance(real, type):
        return instances.construct(cx, real, args, kwargs)
    if not isinstance(real, types.FunctionType) or opaque.only_reports(real):
        return opaque.call(cx, callee, args, kwargs)
    if inlining.is_rule(real):
        return inlining.inline(cx, callee, args, kwargs)
    if directives.has_rule(real):
        return _body_under_rule(cx, callee, args, kwargs)
    return _python_function(cx, callee, args, kwargs, varies and not cx.is_under_rule)


def _needs_standby(cx: Context, values: tuple[Value, ...]) -> bool:
    return may_vary(values) and bool(cx.requests) and not cx.is_under_rule


def _body_under_rule(cx: Context, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    """The rule gives the derivative, so libraries that the body calls are kept as written."""
    with cx.under_rule(True):
        return opaque.observed(cx, _python_function(cx, callee, args, kwargs, varies=False))


def _through_wrapper(
    cx: Context, real: Any, args: Arguments, kwargs: Keywords, varies: bool
) -> Value:
    """Call what a well-known wrapper wraps. NotImplemented if `real` is none of those."""
    if isinstance(real, types.MethodType):
        return call(cx, real.__func__, [real.__self__, *args], kwargs)
    if package(type(real)) == "numba":
        from adtransform.frontend.calls import jitted  # which imports Numba

        return jitted.call(cx, real, args, kwargs, varies)
    if isinstance(real, type):
        is_range = package(real) == "numba" and real.__name__ == "prange"
        return call(cx, range, args, kwargs) if is_range else NotImplemented
    if managers.wraps_generator(real) and not is_library(real.__wrapped__):
        generator = call(cx, attributes.get(cx, real, "__wrapped__"), args, kwargs)
        return managers.GeneratorManager(generator) if isinstance(generator, Cursor) else generator
    if hasattr(real, "cache_info") and (
        varies or intrinsics.lookup(real.__wrapped__) or _must_recompute(cx, real)
    ):
        return call(cx, attributes.get(cx, real, "__wrapped__"), args, kwargs)
    if hasattr(real, "dispatch") and hasattr(real, "registry") and args:
        return regions.dispatch(
            cx,
            opaque.observed(cx, args[0]),
            lambda first: call(cx, _implementation(cx, real, first), [first, *args[1:]], kwargs),
        )
    return NotImplemented


def _python_function(
    cx: Context, callee: Value, args: Arguments, kwargs: Keywords, varies: bool
) -> Value:
    """The user's code is inlined if it can be; a library's, mostly where a derivative needs it."""
    real = callee.real if isinstance(callee, Function) else callee

    def inline(_: object = None) -> Value:
        return inlining.inline(cx, callee, args, kwargs)

    if real.__name__ == "array_namespace" and is_library(real) and not kwargs:
        by_types = functools.partial(intrinsics.numeric.on_types, real)
        if (namespace := intrinsics.run(cx, by_types, args, {})) is not NotImplemented:
            return namespace
    if varies and _is_search(real):
        cx.refuse(
            f"the steps of {diagnostics.describe(real)} do not have the derivative of its result",
            "Use a solver that has a rule, such as brentq, or give it one with custom_jvp.",
        )
    receiver: Value = args[0] if args else None
    if is_left_whole(real) and is_opaque(receiver):
        return opaque.call(cx, callee, args, kwargs)
    if varies and is_opaque(receiver):
        translate_origins(cx, receiver)
    for peer in _real_peers(args) if varies else ():
        translate_origins(cx, peer)
    site = cx.site(None)
    is_briefly_read = site not in cx.hints.unread and not _is_on_real_objects(real, args, kwargs)
    if not varies and is_inner_use(cx, real) and is_briefly_read:
        is_pure = effects.behaviour(real, [], {}) is effects.Behaviour.PURE
        if is_pure and (known := constant_evaluation.evaluated(cx, real, args, kwargs)) is not None:
            return known[0]
        # Private helpers work out shapes and options, which the code that follows needs to know.
        if not real.__name__.startswith("_") and _runs_better_as_written(cx, real, args):
            with cx.reading_briefly(site):
                return or_as_written(cx, callee, args, kwargs, inline, varies)
    elif not varies and _runs_better_as_written(cx, real, args):
        return first_that_works(cx, lambda: opaque.call(cx, callee, args, kwargs), inline)
    return or_as_written(cx, callee, args, kwargs, inline, varies)


def _is_search(function: Any) -> bool:
    is_minimiser = function.__name__.startswith(("_minimize", "brute"))
    return is_within(function, ["scipy.optimize"] if is_minimiser else _SEARCHES)


def _real_peers(args: Arguments) -> list[Var]:
    """A package's real objects that are combined with translated ones of their own family."""
    families = {
        cls
        for arg in filter(_is_translated_instance, args)
        for cls in arg.cls.__mro__
        if origin_of(cls) is Origin.INSTALLED and not issubclass(cls, np.ndarray)
    }
    return [arg for arg in filter(is_opaque, args) if families.intersection(class_of(arg).__mro__)]


def _is_on_real_objects(function: Any, args: Arguments, kwargs: Keywords) -> bool:
    """Reading such a call teaches nothing, and meets a dynamic site at each attribute."""
    values = (*args, *kwargs.values())
    is_getter = len(function.__code__.co_names) <= 1
    if is_getter or origin_of(function) is not Origin.INSTALLED:
        return False
    is_own = any(is_opaque(v) and origin_of(class_of(v)) is Origin.INSTALLED for v in values)
    return is_own and all(is_opaque(v) or is_static(v) for v in values)


def _runs_better_as_written(cx: Context, function: Any, args: Arguments) -> bool:
    """A library's function on constants is not worth reading, unless it must see our changes."""
    receiver = args[0] if args else None
    if not is_library(function) or _is_translated_instance(receiver):
        return False
    if cx.site(None) in cx.hints.translated:
        return False
    if origin_of(function) is Origin.INSTALLED and not is_left_whole(function):
        own = (arg for arg in args if package(class_of(arg)) == package(function))
        if any(map(_is_translated_instance, own)):
            return False
    ruled = receiver if cx.frame.is_rule and isinstance(receiver, Record) else None
    if ruled is not None and isinstance(class_member(ruled.cls, function.__name__), property):
        return False  # handing the object to its getter would make it real for good
    return is_left_whole(function) or not global_state.changes_within(cx, origin_of(function))


def _must_recompute(cx: Context, cached: Any) -> bool:
    """Whether what a function under functools.cache reads has been changed during the call."""
    if not (names := names_used_by(cached)):
        return False
    changed = {cell.name for cell in global_state.changes_within(cx, Origin.USER)}
    written = set(cx.written)
    changed |= {each.path.name for each in cx.inputs.inputs if each.var in written}
    return not changed.isdisjoint(names)


def _implementation(cx: Context, generic: Any, value: Value) -> Value:
    root, cls = cx.inputs.root(generic), class_of(value)
    chosen = generic.dispatch(cls)
    cx.inputs.guard(root, Test.DISPATCHES, cls, chosen)
    return chosen


def _is_translated_instance(value: Value) -> bool:
    """Handing such an instance to code that is kept as written would make it real for good."""
    return (
        isinstance(value, Record)
        and value.cls is not dict
        and (not value.path or value.path.is_steady)
    )


def _primitive(cx: Context, op: Primitive, args: Arguments, attrs: Keywords) -> Value:
    def emit(*operands: Value) -> Value:
        if isinstance(op, Elementwise) and "is_users" not in attrs:
            if (
                op.name == "where"
                and not isinstance(operands[0], Var)
                and not any(map(is_array, operands))
            ):
                return operands[1 if operands[0] else 2]
            return cx.apply(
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


def _special_array(cx: Context, values: Sequence[Value]) -> type | None:
    """The class of the first that only looks like an array, such as a masked one or a quantity."""
    for value in values:
        if isinstance(value, tuple | FixedList | Choice):
            parts = records.held_by(cx.read(value.cell) if isinstance(value, FixedList) else value)
            found = _special_array(cx, [opaque.observed(cx, part) for part in parts])
            if found and (isinstance(value, Choice) or package(found) != "pandas"):
                return found
        elif (is_opaque(value) or isinstance(value, Record)) and overrides_numpy(class_of(value)):
            return class_of(value)
    return None


def _by_rule(cx: Context, function: Any, rule: Rule, args: Arguments, kwargs: Keywords) -> Value:
    if package(function) == "numpy" and kwargs.get("device", 0) in (None, "cpu"):
        kwargs = {name: value for name, value in kwargs.items() if name != "device"}
    if (
        "subok" in kwargs
        and package(function) == "numpy"
        and (
            all(is_numeric(v) or is_static(v) or isinstance(v, tuple | FixedList) for v in args)
            or (function is np.array and kwargs["subok"] is False)
        )
    ):
        kwargs = {name: value for name, value in kwargs.items() if name != "subok"}
    values = (*args, *kwargs.values())
    is_numpy = isinstance(function, np.ufunc) or package(function) in ("numpy", "scipy")
    if is_numpy and any(map(opaque.is_unknown, values)):
        return opaque.with_observed(
            cx, args, kwargs, functools.partial(_by_rule, cx, function, rule)
        )
    if is_numpy and (result := array_likes.call(cx, function, args, kwargs)) is not NotImplemented:
        return result
    if is_numpy and series.is_involved(cx, values):
        return series.call_rule(cx, "call_numpy", function, *args, **kwargs)
    if any(function is f for f in _BUFFER_MAKERS) and args and series.is_table(args[0]):
        # An array from unknown code could not take derivatives later.
        return first_that_works(
            cx,
            lambda: call(cx, function, [cx.as_array(args[0]), *args[1:]], kwargs),
            lambda _: opaque.call(cx, function, args, kwargs),
        )
    if is_numpy and function is not np.array and (special := _special_array(cx, values)):
        refusal = cx.error(
            f"{diagnostics.describe(function)} has a meaning of its own for a {special.__name__}, "
            "and no derivative is known for that",
            "Take its numbers out first, with np.asarray or its own methods.",
        )
        return opaque.call(cx, function, args, kwargs, refusal)
    is_by_name = package(function) == "numpy" and cx.hints.exact_shapes and not cx.frame.is_rule
    if is_by_name and (known := constant_evaluation.on_small_arrays(cx, function, args, kwargs)):
        return known
    is_plain_python = package(function) in ("builtins", "math", "_operator")
    if is_plain_python and is_static(values) and not any(map(callable, values)):
        return opaque.call(cx, function, args, kwargs)

    def translate() -> Value:
        if not isinstance(rule, Elementwise) and package(function) in ("numpy", "scipy"):
            # These rules look at ranks and dtypes, which must not be mixed up between options.
            return regions.dispatch_all(
                cx, args, lambda *each: inlining.inline(cx, rule, each, kwargs)
            )
        if not isinstance(rule, Elementwise):
            return inlining.inline(cx, rule, args, kwargs)
        if function is rule.math_function:
            operands = [intrinsics.numeric.to_number(cx, arg) for arg in args]
            return _primitive(cx, rule, operands, {"style": MATH})
        if kwargs or len(args) != getattr(function, "nin", len(args)):
            return call_rule(cx, ufuncs.call_with_options, function, *args, **kwargs)
        return _primitive(cx, rule, [arrays.as_operand(cx, arg) for arg in args], {"style": NUMPY})

    # Under a rule, a solver with a callback runs as it is written.
    varies = may_vary(values) and not (cx.is_under_rule and not all(map(is_numeric, args[:1])))
    if function is np.where and len(args) == 3 and not cx.frame.is_rule:
        return regions.dispatch(cx, translate(), lambda chosen: arrays.of_rank_zero(cx, chosen))
    has_objects = any(is_opaque(value) and class_of(value) is not object for value in values)
    is_on_our_list = getattr(function, "__objclass__", None) is list and not any(
        map(is_opaque, args[:1])
    )
    if not varies and has_objects and not is_on_our_list:
        return first_that_works(
            cx, lambda: opaque.call(cx, function, args, kwargs), lambda _: translate()
        )
    return or_as_written(cx, function, args, kwargs, translate, varies)
