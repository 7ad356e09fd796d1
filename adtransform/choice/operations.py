"""What a program calls: `choose` and `loss`, and `reset` and `local` to limit what is seen."""

from __future__ import annotations

import contextvars
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from adtransform.choice import recording, scopes
from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.extension import Compiled, Context, Value, intrinsic

F = TypeVar("F", bound=Callable[..., Any])
_discarding = contextvars.ContextVar("discarding", default=False)


class Choice(Compiled):
    """An operation like `choose`, which `handle` can give a handler of its own."""

    def __init__(self, name: str) -> None:
        self.name = self.__name__ = name
        self.__module__ = sys._getframe(1).f_globals.get("__name__", __name__)

        def ask(cx: Context, proposal: Value = None) -> Value:
            return recording.ask(cx, self, proposal)

        intrinsic(self, lazy=True)(ask)

    def __call__(self, proposal: Any = None) -> Any:
        """The answer that the handler gives to `proposal`."""
        raise _not_handled(self.name)

    def __reduce__(self) -> str:
        """It is known by identity, so it pickles as a reference to the global that holds it."""
        namespace = vars(sys.modules[self.__module__])
        return next((key for key, value in namespace.items() if value is self), self.name)

    def __repr__(self) -> str:
        return f"Choice({self.name!r})"


choose = Choice("choose")


def loss(amount: Any) -> None:
    """Add a number to the total loss."""
    if not _discarding.get():
        raise _not_handled("loss")


def reset(function: F) -> F:
    """`function`, with its losses discarded."""

    @functools.wraps(function)
    def without_losses(*args: Any, **kwargs: Any) -> Any:
        return _call_reset(function, *args, **kwargs)

    return without_losses  # type: ignore[return-value]


def local(function: F) -> F:
    """`function`, whose choices see only its own losses. Those still count towards the total."""

    @functools.wraps(function)
    def with_own_losses(*args: Any, **kwargs: Any) -> Any:
        return _call_local(function, *args, **kwargs)

    return with_own_losses  # type: ignore[return-value]


def _call_reset(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _discarding.set(True)
    try:
        return function(*args, **kwargs)
    finally:
        _discarding.reset(token)


def _call_local(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _not_handled(name: str) -> DifferentiationError:
    caller = sys._getframe(2)
    code = caller.f_code
    first, last, start, end = list(code.co_positions())[caller.f_lasti // 2]
    end = end if first == last else None
    return DifferentiationError(
        f"{name} has no handler here",
        Location(code.co_filename, code.co_name, caller.f_lineno, start or 0, end, "", None),
        "Run the program through handle(program, handler). If it is run that way, then this "
        "function could not be compiled and ran as plain Python, where no handler can reach it.",
    )


intrinsic(Choice)(lambda cx, name: Choice(name))
intrinsic(loss)(scopes.incur)
intrinsic(_call_reset, lazy=True)(scopes.call_reset)
intrinsic(_call_local, lazy=True)(scopes.call_local)
