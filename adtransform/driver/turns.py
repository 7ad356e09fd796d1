"""One thread at a time runs the compiler's passes, and one in the background gives way."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
_RECURSION_ROOM = 20_000
_TURN = threading.Condition(threading.RLock())
_waiting: list[None] = []  # one for each thread that a caller is waiting on


class _Thread(threading.local):
    is_background = False


this_thread = _Thread()


class Setting:
    """One of the interpreter's, which is changed for as long as any thread needs that."""

    def __init__(
        self, read: Callable[[], Any], write: Callable[[Any], None], wanted: Callable[[Any], Any]
    ) -> None:
        self.read, self.write, self.wanted = read, write, wanted
        self.users: list[int] = []
        self.before = self.during = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_other_threads)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self.users.append(threading.get_ident())
        try:
            if self.read() != self.during or self.before is None:
                self.before = self.read()
                self.write(self.wanted(self.before))
                self.during = self.read()
            yield
        finally:
            self.users.remove(threading.get_ident())
            self._restore()

    def _restore(self) -> None:
        if not self.users:
            before, self.before = self.before, None
            if before is not None and self.read() == self.during:  # else the program has set it
                self.write(before)

    def _forget_other_threads(self) -> None:
        self.users = [user for user in self.users if user == threading.get_ident()]
        self._restore()


# The passes recurse once for each nested call and block.
room_to_recurse = Setting(
    sys.getrecursionlimit, sys.setrecursionlimit, lambda limit: max(limit, _RECURSION_ROOM)
)
# The IR is many small objects that all stay alive.
no_collections = Setting(
    gc.isenabled, lambda is_on: gc.enable() if is_on else gc.disable(), lambda _: False
)


def _take_turn() -> None:
    _waiting.append(None)
    try:
        _TURN.acquire()
    finally:
        _waiting.pop()


@contextmanager
def compiling() -> Iterator[None]:
    """In the background it changes no setting, since the user's own code is running."""
    is_background = this_thread.is_background
    _TURN.acquire() if is_background else _take_turn()
    try:
        with (
            nullcontext() if is_background else room_to_recurse(),
            nullcontext() if is_background else no_collections(),
        ):
            yield
    finally:
        _TURN.release()


def give_way() -> None:
    """Called between passes."""
    while _waiting and this_thread.is_background:
        with _TURN:
            _TURN.wait(0.001)


def wait_for(event: threading.Event) -> None:
    """The caller may itself be compiling, and must then let the work that it waits for go on."""
    with room_to_recurse(), no_collections():
        while not event.wait(0.02):
            if _TURN.acquire(blocking=False):
                try:
                    _TURN.wait(0.001)
                finally:
                    _TURN.release()


class Lazy(Generic[Value]):
    """`cached_property` without the lock that it has in Python 3.11, which could deadlock ours."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type) -> Value:
        value: Value = vars(instance).setdefault(self.compute.__name__, self.compute(instance))
        return value


def _in_child() -> None:
    _waiting.clear()
    _TURN.release()


if hasattr(os, "register_at_fork"):  # or a child could inherit a lock that nobody will release
    os.register_at_fork(before=_take_turn, after_in_parent=_TURN.release, after_in_child=_in_child)
