"""Note what a rule does not promise about memory. See `primitives/caveats.py`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Choice, Value
from adtransform.ir.nodes import Var, is_array, shape_of
from adtransform.library.numpy.memory_order import KEEP_ORDER
from adtransform.origins import package
from adtransform.primitives import base, caveats
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

_PERMISSION = "overwrite_"
_PRODUCTS = (np.matmul, np.dot, np.ndarray.dot)


def noted(
    cx: Context, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value], result: Value
) -> Value:
    """`result`, which the rule for `function` has just given."""
    rule = base.lookup(function)
    home = package(getattr(function, "__objclass__", function))
    if cx.frame.is_rule or home not in ("numpy", "scipy") or isinstance(rule, Elementwise):
        return result
    name = getattr(function, "__name__", "this function")
    for array in _arrays(tuple(_given_up(function, args, kwargs))):
        cx.emit(caveats.overwritten, array, *_arrays(result), function=name)
    if rule not in _keeping_order():
        for array in _arrays(result):
            if len(shape_of(array)) > 1 and not _is_librarys_own(array, function, args):
                cx.emit(caveats.unknown_order, array, whose=f"the result of {name}")
    return result


def _is_librarys_own(array: Var, function: Any, args: Sequence[Value]) -> bool:
    """Whether the rule was just a call to the function, on the same array."""
    made = array.definition
    if not made or not made.args or not args or made.args[0] is not args[0]:
        return False
    if made.op is matmul:
        return function in _PRODUCTS and len(shape_of(array)) == 2
    return base.lookup(getattr(made.op, "function", None)) is base.lookup(function)


@functools.cache
def _keeping_order() -> set[base.Rule | None]:
    return set(map(base.lookup, KEEP_ORDER))


def _given_up(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Iterator[Value]:
    """The arguments that the call lets the library overwrite, as `overwrite_b=True` does `b`."""
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return
    for name, permits in given.items():
        if name.startswith(_PERMISSION) and (isinstance(permits, Var) or permits):
            yield given.get(name.removeprefix(_PERMISSION), next(iter(given.values())))


def _arrays(value: Value) -> Iterator[Var]:
    if isinstance(value, tuple | Choice):
        for part in value if isinstance(value, tuple) else value.options:
            yield from _arrays(part)
    elif is_array(value):
        yield value
