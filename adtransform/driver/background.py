"""Compilations that go on while the NumPy code answers."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from adtransform.driver import turns
from adtransform.driver.status import announcing

Result = TypeVar("Result")
# NumPy lets go of the GIL in many operations, and must wait this long each time to get it back.
_quick_switches = turns.Setting(
    sys.getswitchinterval, sys.setswitchinterval, lambda seconds: min(seconds, 2e-4)
)


class Job(Generic[Result]):
    """Work on a thread of its own. Jobs take turns, which bounds their memory.

    One that a caller waits for starts at once.
    """

    under_way: list[Job[object]] = []  # noqa: RUF012
    _queue = threading.Condition()

    def __init__(self, title: str, work: Callable[[], Result]) -> None:
        self.title, self._work, self._process = title, work, os.getpid()
        self._done, self._is_awaited = threading.Event(), False
        self._outcome: Result | BaseException
        self.under_way.append(self)  # type: ignore[arg-type]
        run = contextvars.copy_context().run  # np.errstate is a context variable
        try:
            threading.Thread(
                target=run, args=[self._in_background], name="adtransform", daemon=True
            ).start()
        except RuntimeError:  # Python is shutting down, or has no more threads
            self._run()

    def _in_background(self) -> None:
        turns.this_thread.is_background = True
        with self._queue:
            self._queue.wait_for(lambda: self._is_awaited or self.under_way[0] is self)
        self._run()

    def _run(self) -> None:
        try:
            with _quick_switches():
                self._outcome = self._attempt()
        except BaseException as error:
            self._outcome = error
        finally:
            del self._work  # it holds a call's arguments
            with self._queue:
                self.under_way.remove(self)  # type: ignore[arg-type]
                self._queue.notify_all()
            self._done.set()

    def _attempt(self) -> Result:
        try:
            return self._work()
        except Exception as error:
            if not isinstance(error.__cause__ or error, RecursionError):
                raise
        with turns.room_to_recurse():
            return self._work()

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    @property
    def is_lost(self) -> bool:
        """Whether a fork has left its thread behind."""
        return self._process != os.getpid() and not self.is_done

    def wait(self) -> None:
        if not self.is_done:
            with self._queue:
                self._is_awaited = True
                self._queue.notify_all()
            with announcing(self.title):
                turns.wait_for(self._done)

    def result(self) -> Result:
        self.wait()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


def finish_compiling() -> None:
    """Return when every compilation under way is finished, so that the next call runs its code."""
    while jobs := list(Job.under_way):
        jobs[0].wait()


def _in_child() -> None:
    Job.under_way.clear()
    Job._queue = threading.Condition()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
