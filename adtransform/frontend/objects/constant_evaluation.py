"""Call a harmless function at compile time, to learn its result or the type of its result."""

from __future__ import annotations

import itertools
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core import small_arrays
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import evaluate_now
from adtransform.frontend.core.kinds import is_immutable
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    Arguments,
    FixedList,
    Keywords,
    Value,
    class_of,
    cursor,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.ir import types as ir_types
from adtransform.ir.nodes import Effect, Var, is_array, numeric_type, variables
from adtransform.origins import is_library
from adtransform.primitives import arrays as array_ops
from adtransform.primitives import base, effects

_MOST_FOLDED = 8  # statements


def _constant(cx: Context, value: Value) -> Any:
    """The real object that `value` stands for. Raises LookupError if that is not known."""
    if isinstance(value, FixedList):
        return [_constant(cx, item) for item in items_of(cx, value)]
    if isinstance(value, tuple):
        return like_tuple(type(value), [_constant(cx, item) for item in value])
    if class_of(value) is range and is_static((value.start, value.stop, value.step)):
        return range(value.start, value.stop, value.step)
    if not is_static(value):
        raise LookupError
    return value


def evaluated(
    cx: Context, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> tuple[Value] | None:
    """The result of a pure call on constants, unless it is something to make at run time."""
    if not args and not kwargs and isinstance(function, types.FunctionType):
        return None  # it can only be reading a setting, or acting
    try:
        real_args = _constant(cx, tuple(args))
        real_kwargs = {name: _constant(cx, value) for name, value in kwargs.items()}
    except LookupError:
        return None
    result = evaluate_now(function, *real_args, **real_kwargs)

    def adopted(value: Any) -> Value:
        if isinstance(value, tuple):
            return like_tuple(type(value), [adopted(item) for item in value])
        if type(value) is list:
            with cx.at(next(counter)):
                return cx.new_list([adopted(item) for item in value])
        if isinstance(value, effects.FINITE_ITERATORS):
            return cursor(cx.indexed(adopted(tuple(value))))
        if isinstance(value, BaseException) or is_immutable(value):
            return value
        raise LookupError

    counter = itertools.count()
    try:
        known = adopted(result)
    except LookupError:
        return None
    if hasattr(function, "cache_info") and not is_library(function):  # its cache may be cleared
        cx.inputs.guard(cx.inputs.root(function), Test.RETURNS, real_args, real_kwargs, result)
    return (known,)


def on_samples(
    cx: Context, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> tuple[Any, bool]:
    """What the call returns on harmless arguments, and whether that shares their memory."""
    made: list[Any] = []

    def sample(value: Value) -> Any:
        if is_opaque(value):
            return effects.stand_in(class_of(value))
        if isinstance(value, Var):
            made.append(ir_types.sample(numeric_type(value)))
            return made[-1]
        if isinstance(value, tuple | FixedList):
            items = [sample(item) for item in items_of(cx, value)]
            return like_tuple(type(value), items) if isinstance(value, tuple) else items
        return _constant(cx, value)

    try:
        harmless = effects.harmless_twin(function)
        result = base.call_quietly(
            harmless, *map(sample, args), **{k: sample(v) for k, v in kwargs.items()}
        )
    except Exception:
        return None, True
    parts = result if isinstance(result, tuple) else (result,)
    if any(isinstance(part, list | tuple | types.NoneType) for part in parts):
        return None, True
    arrays_made = [part for part in parts if isinstance(part, np.ndarray)]
    return result, any(np.may_share_memory(a, b) for a in arrays_made for b in made)


def settled_truth(cx: Context, condition: Var) -> bool | None:
    """A test on a small array of constants that the last few statements made, like its ranks."""
    recent = cx.out.current.statements[-_MOST_FOLDED:]
    needed, pending = set(), [condition]
    for var in pending:
        if var.definition not in recent or not isinstance(var.definition.op, base.Primitive):
            return None
        needed.add(var.definition)
        pending += [arg for arg in variables(var.definition.args) if arg not in pending]
    steps = recent[min(map(recent.index, needed)) :]
    has_effects = any(s.blocks or s.op.effect is not Effect.NONE for s in steps)
    makers = [s.op for s in needed if not variables(s.args)]
    if has_effects or any(op is not array_ops.pack for op in makers):
        return None
    values: dict[Var, Any] = {}
    for statement in (step for step in steps if step in needed):
        template, operands = statement.op.spell(statement)
        given = {f"_{k}": values[v] if isinstance(v, Var) else v for k, v in enumerate(operands)}
        source = template.format(*given)
        try:
            values[statement.result] = base.call_quietly(eval, source, {"np": np, **given})
        except Exception:
            return None  # the program will raise it
    return bool(values[condition])


def on_small_arrays(cx: Context, function: Any, args: Arguments, kwargs: Keywords) -> Value:
    """A pure function's new integer array, if its arguments are known. Otherwise None."""
    arrays = [arg for arg in args if is_array(arg)]
    known = {var: small_arrays.value_of(cx.out.scopes[-1], var) for var in arrays}
    rest = (*(arg for arg in args if not is_array(arg)), *kwargs.values())
    if not arrays or not is_static(rest) or any(value is None for value in known.values()):
        return None
    if effects.behaviour(function, [*map(class_of, args)], {}) is not effects.Behaviour.PURE:
        return None
    given = [np.copy(known[arg]) if is_array(arg) else arg for arg in args]
    try:
        result = base.call_quietly(function, *given, **kwargs)
    except Exception:  # its rule says how
        return None
    copies = [(copy, known[arg]) for copy, arg in zip(given, args) if is_array(arg)]
    is_new = type(result) is np.ndarray and result.ndim == 1 and small_arrays.is_small(result)
    if not is_new or any(np.shares_memory(result, c) or (c != v).any() for c, v in copies):
        return None
    return cx.as_array(tuple(result.tolist()), result.dtype)
