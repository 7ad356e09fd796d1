"""What the caller has asked of Python, and native code must not override."""

from __future__ import annotations

import contextlib
import functools
import inspect
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_interruption(error: BaseException | None) -> bool:
    """Whether a signal handler raised `error`, or one that led to it. That must not be caught."""
    for _ in range(20):  # causes can form a cycle
        if error is None:
            break
        entry = error.__traceback__
        while entry and (entry := entry.tb_next):
            if is_handler(entry.tb_frame):
                return True
        error = error.__cause__
    return False


@contextlib.contextmanager
def keeping_interruptions() -> Iterator[None]:
    """Raise at the end what a handler raised in a finaliser or a call from C, where it is lost."""
    lost: list[BaseException] = []
    hook, thread = sys.unraisablehook, threading.current_thread()

    def keep(event: Any) -> None:
        is_signal = isinstance(event.exc_value, KeyboardInterrupt) or is_interruption(
            event.exc_value
        )
        if is_signal and threading.current_thread() is thread:
            lost.append(event.exc_value)
        else:
            hook(event)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = hook
        if lost:
            raise lost[0] from None


class _ThisThread(threading.local):
    """Stands for the pattern in a warning filter. It matches only in a thread that asks it to."""

    match: Any = ().__contains__


_QUIET = ("ignore", _ThisThread(), Warning, None, 0)


def _filters() -> list[Any]:
    filters: list[Any] = vars(warnings).get("_get_filters", lambda: warnings.filters)()
    return filters


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """Unlike `catch_warnings`, it is safe while other threads run."""
    filters, pattern = _filters(), _QUIET[1]
    outer, pattern.match = pattern.match, "".__le__
    filters.insert(0, _QUIET)
    try:
        yield
    finally:
        pattern.match = outer
        with contextlib.suppress(ValueError):  # the filters have been reset
            filters.remove(_QUIET)


def is_handler(frame: Any) -> bool:
    """One that has removed itself is known by its argument: the frame that it interrupted."""
    code, caller = frame.f_code, frame.f_back
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    given = [frame.f_locals.get(name) for name in code.co_varnames[:count]]
    given += [each[-1] for each in given if type(each) is tuple and each]
    if caller and any(each is caller for each in given):
        return True
    return any(code is code_of(signal.getsignal(number)) for number in signal.valid_signals())


def code_of(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else type(handler).__call__
    return getattr(function, "__code__", None)


class Leniency:
    """Whether a floating-point error would at most give a warning. Native code notices none.

    `is_lenient()` is always right. Where `known == (errstate(), warnings.filters)`, it is true.
    """

    def __init__(self) -> None:
        variable = getattr(np._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]
        self.errstate = variable.get if variable else np.geterr
        self.known: tuple[Any, list[Any]] | None = None

    def is_lenient(self) -> bool:
        is_per_context = getattr(sys.flags, "context_aware_warnings", False)
        filters = vars(warnings)["_get_filters"]() if is_per_context else warnings.filters
        if self.known == (self.errstate(), filters):
            return True
        modes = set(np.geterr().values())
        if modes - {"ignore", "warn"} or ("warn" in modes and self.may_raise(filters)):
            return False
        self.known = None if is_per_context else (self.errstate(), list(filters))
        return True

    @staticmethod
    def may_raise(filters: Any) -> bool:
        for action, message, category, module, line in filters:
            is_decisive = action == "error" or not (message or module or line)
            if is_decisive and issubclass(RuntimeWarning, category):
                return bool(action == "error")
        return False
