"""Guess what a dynamic site will meet, by looking into an object that an earlier one met.

Each site that is met unprepared costs a compilation. A guess runs none of the program's code, and
the site still tests it, so a wrong one costs only the compilation that it was meant to save.
"""

from __future__ import annotations

import inspect
import operator
import types
from typing import Any

import numpy as np

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Site
from adtransform.ir.nodes import Var

_CONTAINERS = (list, tuple, dict)


def examples_for(cx: Context, key: Site, value: Var) -> list[Any]:
    """What the site has met, or else a guess."""
    examples, guessed = cx.hints.examples[key], cx.hints.guessed
    if len(examples) > 1 and guessed.get(key):
        guessed[key] = False
        del examples[0]  # it comes back if it does occur
    elif not examples and key not in guessed and cx.hints.variant.is_live:
        try:
            examples.append(_specimen(cx, value))
        except (LookupError, AttributeError, TypeError, ValueError):
            return examples
        guessed[key] = True
    return examples


def _specimen(cx: Context, value: Any) -> Any:
    if not isinstance(value, Var):
        return value
    if value in cx.facts.specimens:
        return cx.facts.specimens[value]
    step = value.definition
    if step is None:
        return cx.inputs.value_at({each.var: each.path for each in cx.inputs.inputs}[value])
    operands: list[Any] = [*step.args, None, None]
    function, holder, *rest = operands
    if function is getattr and isinstance(rest[0], str):
        return _attribute(_specimen(cx, holder), rest[0])
    if function is tuple or function is operator.getitem:
        container = _specimen(cx, holder)
        if type(container) in _CONTAINERS and function is tuple:
            return tuple(container)
        if type(container) in _CONTAINERS and type(rest[0]) in (int, str):
            return container[rest[0]]
        if type(container) is tuple and isinstance(rest[0], Var):  # the items may well be alike
            return container[0]
    raise LookupError


def _attribute(holder: Any, name: str) -> Any:
    found = inspect.getattr_static(holder, name)
    is_layout = isinstance(found, types.GetSetDescriptorType) and name in ("shape", "ndim", "size")
    if isinstance(found, types.MemberDescriptorType) or (is_layout and type(holder) is np.ndarray):
        return found.__get__(holder)
    if hasattr(type(found), "__get__"):
        raise LookupError
    return found
