"""The `finally` clauses and `__exit__` calls that a running derivative still owes.

Generated code does them itself, unless it is cut short by a refusal or by Ctrl-C.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from adtransform.runtime.sites import NewKind

Cleanup = Callable[[BaseException], object]


class _Owed(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[int, Cleanup | None]] = []


_OWED = _Owed()


def defer_cleanup(line: int, cleanup: Cleanup | None) -> None:
    _OWED.stack.append((line, cleanup))


def _innermost(line: int) -> int:
    return max(position for position, (key, _) in enumerate(_OWED.stack) if key == line)


def renew_cleanup(line: int, cleanup: Cleanup | None) -> None:
    _OWED.stack[_innermost(line)] = line, cleanup


def begin_cleanup(line: int) -> None:
    del _OWED.stack[_innermost(line)]


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    stack, depth = _OWED.stack, len(_OWED.stack)
    try:
        yield
    except BaseException as error:
        while len(stack) > depth:
            if cleanup := stack.pop()[1]:
                with contextlib.suppress(Exception, NewKind):  # the first error is the one to give
                    cleanup(error)
        raise
    finally:
        del stack[depth:]
