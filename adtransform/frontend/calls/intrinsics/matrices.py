"""Decide whether a function of scipy.sparse runs as it is written, or by its rule."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from adtransform.frontend.calls import caveats
from adtransform.frontend.calls.fallbacks import first_that_works
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Value, is_opaque
from adtransform.frontend.objects import matrices, opaque
from adtransform.origins import is_of_sparse
from adtransform.primitives import base

# Real factors would count as unknown code, which may change any matrix that it is given.
_FACTORING = ("factorized", "solve", "splu")
_WRITABLE = ("dok_array", "dok_matrix", "lil_array", "lil_matrix", "todok", "tolil")


def lookup(function: Any) -> Callable[..., Value] | None:
    if is_of_sparse(getattr(function, "__objclass__", function)):
        base.load_rules("scipy.sparse")
        return _intrinsic_for(function) if base.lookup(function) else None
    return None


@functools.cache
def _intrinsic_for(function: Any) -> Callable[..., Value]:
    return lambda cx, /, *args, **kwargs: _call(cx, function, args, kwargs)


def _call(cx: Context, function: Any, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    values = (*args, *kwargs.values())
    is_wanted = function.__name__ in _FACTORING or matrices.may_move(cx, values)
    is_wanted |= function.__name__ in _WRITABLE and matrices.ASSEMBLY in cx.hints.translated
    if not (is_wanted and matrices.needs_slopes(cx)):
        return opaque.call(cx, function, args, kwargs)

    def by_rule() -> Value:
        rule = base.lookup(function)
        assert rule
        given = (function, *args) if isinstance(function, type) else args  # classes share a rule
        return caveats.noted(cx, function, args, kwargs, cx.call_rule(rule, *given, **kwargs))

    # What the rule refuses still runs, as long as no derivative passes through it.
    if any(matrices.is_matrix(value) and not is_opaque(value) for value in values):
        return by_rule()
    return first_that_works(
        cx, by_rule, lambda failed: opaque.call(cx, function, args, kwargs, failed.error)
    )
