"""Which functions are intrinsics, and how one is called."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence

from adtransform.frontend.calls.intrinsics import matrices
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Value
from adtransform.frontend.objects import opaque

Intrinsic = Callable[..., Value]
_TABLE: dict[int, Intrinsic] = {}
_LAZY: set[Intrinsic] = set()  # those that pass their arguments on without looking at them


def intrinsic(*functions: object, lazy: bool = False) -> Callable[[Intrinsic], Intrinsic]:
    def decorate(implementation: Intrinsic) -> Intrinsic:
        _TABLE.update((id(function), implementation) for function in functions)
        _LAZY.update([implementation] * lazy)
        return implementation

    return decorate


def lookup(function: object) -> Intrinsic | None:
    return _TABLE.get(id(function)) or matrices.lookup(function)


@functools.lru_cache(maxsize=1024)
def _accepts(implementation: Intrinsic, count: int, *keywords: str) -> bool:
    try:
        inspect.signature(implementation).bind(*[None] * (1 + count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def run(
    cx: Context, implementation: Intrinsic, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if not _accepts(implementation, len(args), *kwargs):
        return NotImplemented
    if implementation in _LAZY:
        return implementation(cx, *args, **kwargs)

    def chosen(*values: Value) -> Value:
        result = implementation(cx, *values, **kwargs)
        if result is NotImplemented and any(a is not b for a, b in zip(values, seen)):
            cx.refuse("this call is not supported on a value whose type varies")
        return result

    seen = [opaque.observed(cx, arg) for arg in args]
    return regions.dispatch_all(cx, seen, chosen)
