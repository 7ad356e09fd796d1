"""Try one way to translate a call, and take it back for another if it is refused."""

from __future__ import annotations

from collections.abc import Callable

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import NeedsConstant, Unsupported
from adtransform.frontend.core.values import Arguments, Keywords, Value, is_numeric, is_static
from adtransform.frontend.objects import opaque
from adtransform.origins import is_library


def first_that_works(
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


def or_as_written(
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

    return first_that_works(
        cx, attempt, lambda failed: opaque.call(cx, callee, args, kwargs, failed.error)
    )
