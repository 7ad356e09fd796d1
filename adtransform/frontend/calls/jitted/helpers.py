"""Calls of Numba's objects, and calls made inside them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import operator
import random
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numba
import numba.typed
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError
from numba.np.ufunc.dufunc import DUFunc

from adtransform.frontend.calls import fallbacks, inlining
from adtransform.frontend.calls.jitted import dialect, freezing, inference
from adtransform.frontend.calls.jitted.conversions import boxed, converted, to_type, unboxed
from adtransform.frontend.calls.jitted.inference import NumbaType, Typing, dtype_in_numba
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import (
    Arguments,
    Builtin,
    Choice,
    Function,
    Keywords,
    Method,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
    is_static,
)
from adtransform.frontend.objects import opaque
from adtransform.frontend.transforms import directives
from adtransform.ir.nodes import dtype_of
from adtransform.ir.types import FLOAT64, INT64
from adtransform.origins import is_library, is_within, package
from adtransform.primitives import base
from adtransform.primitives.elementwise import BY_OPERATOR, NUMPY, Elementwise

_TYPES: Any = numba.types
_NUMPY_FORMS: dict[tuple[Any, int], Any] = {(round, 2): np.round, (math.log, 1): np.log}
_UNTRANSLATED = {
    "GUFunc": "@guvectorize",
    "CFunc": "@cfunc",
    "StencilFunc": "@stencil",
    "JitClassType": "@jitclass",
    "_Intrinsic": "@intrinsic",
}


def call(cx: Context, real: Any, args: Arguments, kwargs: Keywords, varies: bool) -> Value:
    """Call one of Numba's objects. NotImplemented if it is only Python to keep."""
    if kind := _untranslated_kind(real, args):
        refusal = cx.error(
            f"code compiled with {kind} cannot be differentiated",
            "Write it as an @njit function of numbers and arrays, "
            "or call it from a function that has a rule from custom_jvp.",
        )
        # Called from Python, a cfunc runs as Python and an intrinsic not at all.
        is_inside = cx.frame.home.dialect and not kwargs
        return opaque.call(cx, _compiled_call(real) if is_inside else real, args, kwargs, refusal)
    if isinstance(real, Dispatcher) and real.targetoptions.get("forceobj"):
        return cx.call(real.py_func, args, kwargs)
    if isinstance(real, Dispatcher) or (isinstance(real, DUFunc) and varies):
        return _translated_or_run(cx, [real], args, kwargs, varies)
    return NotImplemented


def _untranslated_kind(real: Any, args: Arguments) -> str | None:
    # The methods of a jitclass go through dispatchers that Numba generates.
    is_generated = isinstance(real, Dispatcher) and real.py_func.__code__.co_filename == "<string>"
    if is_generated and args and hasattr(class_of(args[0]), "_numba_type_"):
        return "@jitclass"
    return _UNTRANSLATED.get(type(real).__name__)


def _translated_or_run(
    cx: Context, helpers: Sequence[Any], args: Arguments, kwargs: Keywords, varies: bool
) -> Value:
    """All of `helpers` are compiled from one function."""

    def translate(*chosen: Value) -> Value:
        positional, named = chosen[: len(args)], dict(zip(kwargs, chosen[len(args) :]))
        if isinstance(helpers[0], DUFunc):
            return _vectorized(cx, helpers[0], positional, named)
        return _dispatched(cx, helpers, positional, named)

    def attempt() -> Value:
        values = [opaque.observed(cx, value) for value in (*args, *kwargs.values())]
        return regions.dispatch_all(cx, values, translate)

    return fallbacks.or_as_written(cx, helpers[0], args, kwargs, attempt, varies)


def _dispatched(cx: Context, helpers: Sequence[Any], args: Arguments, kwargs: Keywords) -> Value:
    dispatcher, is_outermost = helpers[0], cx.frame.home.dialect is None
    try:
        bound = inspect.signature(dispatcher.py_func).bind(*args, **kwargs)
    except TypeError as error:
        raise Raised(error) from None
    given, is_declared = bound.arguments, not dispatcher._can_compile
    if is_outermost:
        given.update({name: unboxed(cx, value, is_declared) for name, value in given.items()})

    def kinds_in(layout: str) -> tuple[NumbaType, ...]:
        return tuple(
            inference.type_of(given[name], layout)
            if name in given
            else (
                _TYPES.Tuple(())
                if each.kind is each.VAR_POSITIONAL
                else _TYPES.Omitted(each.default)
            )
            for name, each in bound.signature.parameters.items()
        )

    kinds, result = kinds_in("C"), None
    if is_declared:
        signature = _declared_signature(cx, dispatcher, kinds, kinds_in("F"))
        kinds, result = signature.args, signature.return_type
    for name, kind in zip(bound.signature.parameters, kinds):
        if name in given:
            given[name] = to_type(cx, to_type(cx, given[name], kind), dispatcher.locals.get(name))
    options = dispatcher.targetoptions
    # Parallel loops are compiled with NumPy's error model, whatever the function's is.
    raises = options.get("error_model", "python") == "python" and not options.get("parallel")
    function = _as_compiled(cx, helpers, kinds, dispatcher.compile)
    value = _inlined(cx, dispatcher, function, kinds, result, raises, bound.args, bound.kwargs)
    return boxed(cx, value) if is_outermost else value


def _declared_signature(cx: Context, dispatcher: Any, *guesses: tuple[NumbaType, ...]) -> Any:
    signatures = dispatcher.nopython_signatures
    if len(signatures) == 1 and None in guesses[0]:
        return signatures[0]
    for kinds in guesses if None not in guesses[0] else ():
        try:
            found = inference.context().resolve_overload(
                dispatcher.py_func, signatures, kinds, {}, allow_ambiguous=False
            )
        except TypeError:
            break
        if found:
            return found
    cx.refuse(
        f"no one signature of {dispatcher.__name__} fits ({', '.join(map(str, guesses[0]))})",
        "Convert the arguments to the types of one of its signatures.",
    )


def _vectorized(cx: Context, ufunc: Any, args: Arguments, kwargs: Keywords) -> Value:
    dispatcher = ufunc._dispatcher
    if kwargs or len(args) != ufunc.nin:
        cx.refuse(
            "a function compiled with @vectorize is differentiated only without options or `out`",
            "Pass its inputs alone, and assign the result.",
        )
    args = [arg if is_numeric(arg) else cx.call(np.asarray, [arg], {}) for arg in args]
    dtypes, result = list(map(dtype_of, args)), None
    is_weak = cx.frame.home.dialect is None
    weak = [class_of(a) if is_weak and class_of(a) in (int, float) else dtype_of(a) for a in args]
    try:
        # Even without signatures, a loop that is already there is preferred to a new one.
        *dtypes, result = ufunc.ufunc.resolve_dtypes((*weak, None))
    except TypeError as error:
        if ufunc._frozen:
            raise Raised(TypeError(str(error))) from None
    kinds = tuple(numba.from_dtype(dtype) for dtype in dtypes)
    function = _as_compiled(cx, [dispatcher], kinds, ufunc._compile_for_argtys, always_watch=True)

    def element(*items: Value) -> Value:
        items = tuple(converted(cx, item, dtype) for item, dtype in zip(items, dtypes))
        declared = None if result is None else numba.from_dtype(result)
        return _inlined(cx, dispatcher, function, kinds, declared, False, items, {})

    if all(map(is_number, args)):
        value = element(*args)
        return cx.call(dtype_of(value).type, [value], {}) if is_number(value) else value
    return cx.call_rule(_on_elements, Builtin(element), tuple(args))


def _on_elements(function: Callable[..., Any], args: Any) -> Any:
    operands = np.broadcast_arrays(*args)
    columns = [operand.ravel() for operand in operands]
    results = [function(*[column[k] for column in columns]) for k in range(operands[0].size)]
    return np.array(results).reshape(operands[0].shape)


def _as_compiled(
    cx: Context,
    dispatchers: Sequence[Any],
    kinds: tuple[NumbaType, ...],
    compile_for: Callable[..., Any],
    always_watch: bool = False,
) -> types.FunctionType:
    """The function, with the globals that its machine code for these types has."""

    def compiled() -> list[tuple[Any, Any]]:
        return [
            (dispatcher, overload)
            for dispatcher in dispatchers
            for overload in dispatcher.overloads.values()
            if None in kinds
            or inference.outline(overload.signature.args) == inference.outline(kinds)
        ]

    function: types.FunctionType = dispatchers[0].py_func
    names = freezing.changeable(function)
    if names and not compiled() and None not in kinds:
        # This call would have compiled it, and so have settled what those names mean.
        with contextlib.suppress(NumbaError):
            compile_for(kinds)
        for dispatcher, overload in compiled():
            freezing.note_compiled(dispatcher, overload)
            raise Restart  # earlier guards may list the overloads
    for dispatcher in dispatchers if names or always_watch else ():
        overloads = [*dispatcher.overloads.values()]
        cx.inputs.guard(cx.inputs.root(dispatcher), Test.OVERLOADS, overloads)
    if not compiled():
        return function
    return freezing.frozen(compiled()) or _refuse_changed(cx, function, names)


def _refuse_changed(cx: Context, function: types.FunctionType, names: list[str]) -> NoReturn:
    cx.refuse(
        f"Numba compiled {function.__name__} with other values of what it reads from outside "
        f"({', '.join(names)}), and goes on using those",
        "Pass them as arguments, or recompile() it and its callers after changing them. "
        "With cache=True, the old values may come from the files in __pycache__.",
    )


def _inlined(
    cx: Context,
    dispatcher: Any,
    function: types.FunctionType,
    kinds: tuple[NumbaType, ...],
    result: NumbaType,
    raises: bool,
    args: Arguments,
    kwargs: Keywords,
) -> Value:
    misses = inference.infer.cache_info().misses
    typing = Typing() if None in kinds else inference.infer(dispatcher, function, kinds)
    is_watching = any(guard.test is Test.OVERLOADS for guard in cx.inputs.guards)
    if is_watching and inference.infer.cache_info().misses > misses:
        raise Restart  # inference compiles what the function calls
    caller = cx.frame.home.dialect
    rules = dialect.Dialect(function, typing, dispatcher.locals, raises, caller, call_from_helper)
    value = inlining.inline(cx, Function(function, dialect=rules), args, kwargs)
    return to_type(cx, value, result or typing.result)


def call_from_helper(
    cx: Context, rules: dialect.Dialect, callee: Value, args: Arguments, kwargs: Keywords
) -> Value:
    real = callee.real if isinstance(callee, Function) else callee
    if class_of(real) is type(np.random.seed) and is_opaque(real):
        real = _held_by_input(cx, real)
    owner = real.receiver if isinstance(real, Method) else getattr(real, "__self__", None)
    if owner is numba.typed.Dict or owner is numba.typed.List:
        # Dict.empty or List.empty_list. Only a real one converts what is put in it.
        maker = owner.empty if owner is numba.typed.Dict else owner.empty_list
        return opaque.call(cx, maker, args, kwargs)
    if package(real) == "numpy" or is_numeric(owner):
        args, kwargs = list(map(_as_dtype, args)), {k: _as_dtype(v) for k, v in kwargs.items()}
    if not is_static(real) or not callable(real) or directives.has_rule(real):
        return cx.call(callee, args, kwargs)
    if any(isinstance(arg, Choice) for arg in args):
        return regions.dispatch_all(
            cx, args, lambda *chosen: call_from_helper(cx, rules, callee, chosen, kwargs)
        )
    varies = may_vary((*args, *kwargs.values()))
    if (real is numba.typed.List or real is numba.typed.Dict) and not kwargs:
        return cx.call(list if real is numba.typed.List else dict, args, {})
    if real is numba.objmode:
        cx.refuse(
            "a block in object mode cannot be differentiated",
            "Move it to an @njit function that gets no differentiated value.",
        )
    if real is numba.literal_unroll or real is numba.literally:
        return args[0]
    if isinstance(
        getattr(real, "__self__", None), np.random.RandomState | random.Random
    ) or is_within(real, ["numpy.random"]):
        return _drawn(cx, real, args, kwargs)
    if implementations := _implementations(real, args, kwargs):
        return _translated_or_run(cx, implementations, args, kwargs, varies)
    if isinstance(real, types.FunctionType) and not is_library(real):
        cx.refuse(
            f"cannot tell what Numba compiles for this call of {real.__name__}",
            "Make it an @njit function, or give the helper that calls it a rule with custom_jvp.",
        )
    real = _as_dtype(real)
    if kwargs or not args or not all(map(is_numeric, args)) or package(type(real)) == "numba":
        return cx.call(callee, args, kwargs)
    return _on_numbers(cx, rules, real, args)


def _held_by_input(cx: Context, value: Value) -> Value:
    """What a global holds that the front end has left whole."""
    for each in cx.inputs.inputs:
        if each.var is value and not each.path.private:
            real = eval(each.path.text, dict(cx.inputs.constants))
            cx.inputs.guard(each.path, Test.IS, real)
            return real
    return value


def _as_dtype(value: Value) -> Value:
    """numba.float32 and the like serve as NumPy's classes do."""
    is_type = isinstance(value, _TYPES.Number | _TYPES.Boolean)
    return np.dtype(inference.dtype_for(value)).type if is_type else value


def _on_numbers(cx: Context, rules: dialect.Dialect, real: Any, args: Arguments) -> Value:
    """A library's function, which has Numba's types and gives NaN where Python's would raise."""
    is_scalar, rule = all(map(is_number, args)), base.lookup(real)
    if real is pow or real is divmod:
        parts = [operator.pow] if real is pow else [operator.floordiv, operator.mod]
        results = tuple(cx.binary(part, *args) for part in parts)
        return results[0] if real is pow else results
    real = _NUMPY_FORMS.get((real, len(args)), real)
    if not (isinstance(real, type) and issubclass(real, np.integer | int)):
        rules.check_overflow(cx, args, real in (abs, min, max, np.abs, np.sign))
    dtypes = set(map(dtype_in_numba, args))
    is_usual = dtypes <= {INT64, FLOAT64} and (len(dtypes) == 1 or real not in (min, max))
    is_conversion = isinstance(real, type) and issubclass(real, np.number | int | float)
    dtype = None
    if is_conversion and issubclass(real, np.number):
        dtype = np.dtype(real)
    elif not is_usual and real not in BY_OPERATOR and (found := inference.signature(real, args)):
        dtype = inference.dtype_for(found.return_type)
    if dtype is not None and is_scalar and (is_conversion or real in (min, max)):
        args = [converted(cx, arg, dtype) for arg in args]
        return args[0] if is_conversion else cx.call(real, args, {})
    if isinstance(real, np.ufunc) and len(args) == real.nin == 2:
        args = rules.promoted(cx, real, *args)
    if isinstance(rule, Elementwise) and real is rule.math_function and not rule.total:
        args = [converted(cx, arg, FLOAT64) if dtype_of(arg).kind != "f" else arg for arg in args]
        if len(args) == getattr(rule.ufunc, "nin", None):
            return cx.apply(rule, *args, style=NUMPY)
    value = cx.call(real, args, {})
    return converted(cx, value, dtype) if dtype is not None and is_numeric(value) else value


def _implementations(function: Any, args: Arguments, kwargs: Keywords) -> list[Any]:
    """The dispatchers that a user's @overload or register_jitable has made for this call."""
    if package(type(function)) == "numba":
        return []
    try:
        templates = inference.context().resolve_value_type(function).templates
    except (NumbaError, ValueError, AttributeError):
        return []
    wanted = inference.outline(tuple(map(inference.type_of, args)))
    named = {name: inference.outline(inference.type_of(value)) for name, value in kwargs.items()}
    return [
        dispatcher
        for template in templates
        if hasattr(template, "_overload_func")
        and not (is_library(function) and is_library(template._overload_func))
        for (_, kinds, keywords, _), (dispatcher, _) in template._impl_cache.items()
        if dispatcher is not None
        and inference.outline(kinds) == wanted
        and {name: inference.outline(kind) for name, kind in keywords} == named
    ]


@functools.cache
def _compiled_call(function: Any) -> Any:
    def run(*args: Any) -> Any:
        return function(*args)

    run.__name__ = run.__qualname__ = f"jitted_{getattr(function, '__name__', 'call')}"
    return numba.njit(run)


def _drawn(cx: Context, function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """Compiled code has a generator of its own, which only compiled code can reach."""
    refusal = cx.error(
        "a random draw from Numba's generator cannot depend on what is being differentiated",
        "Draw with constant parameters, then shift and scale the result.",
    )
    if kwargs:
        cx.refuse("a draw from Numba's generator takes no keywords here", "Pass them by position.")
    if function.__name__ in ("normal", "gauss", "normalvariate") and may_vary(tuple(args)):
        centre, spread, *size = args if len(args) > 1 else (*args, 1.0)
        standard = _drawn(cx, function, [0.0, 1.0, *size], {})
        offset = cx.binary(operator.mul, spread, standard)
        return cx.binary(operator.add, centre, offset)
    return opaque.call(cx, _compiled_call(function), args, {}, refusal)
