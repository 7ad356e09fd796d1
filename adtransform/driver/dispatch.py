"""The cache in memory: finds, or makes, the program for each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adtransform.driver.program import Program, compiling
from adtransform.driver.runner import Runner
from adtransform.frontend.context import Lessons
from adtransform.frontend.transforms import Request
from adtransform.runtime.helpers import Journal
from adtransform.runtime.sites import NewKind

MOST_PROGRAMS = 64  # for one derivative; the least recently used goes first


class Dispatcher(Request):
    """Calling it goes straight to the entry function of the program that was used last."""

    name: str
    description: str
    backend: str
    fold: bool

    def __init__(self) -> None:
        self._runners: list[Runner] = []
        self._enter: Callable[..., Any] = self._enter_slowly

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _enter_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._dispatch(self.bind(args, kwargs))

    def program(
        self, arguments: Sequence[Any], lessons: Lessons | None = None, name: str = ""
    ) -> Program:
        """A new program for arguments like these, which are given in the signature's order."""
        named = dict(zip(self.signature.parameters, arguments))
        return Program(self, named, name or self.name, self.description, self.fold, lessons)

    def known_runner(self, arguments: Sequence[Any]) -> tuple[Runner, dict[str, Any]] | None:
        for runner in self._runners:
            if (hidden := runner.guard(*arguments)) is not None:
                return runner, hidden
        return None

    def _new_runner(
        self, arguments: Sequence[Any], lessons: Lessons | None
    ) -> tuple[Runner, dict[str, Any]]:
        with compiling():
            runner = Runner(self.program(arguments, lessons), self.backend, self._dispatch)
        hidden = runner.guard(*arguments)
        assert hidden is not None, "a program must accept the arguments that it was made for"
        return runner, hidden

    def _dispatch(self, arguments: Sequence[Any]) -> Any:
        runner, hidden = self.known_runner(arguments) or self._new_runner(arguments, None)
        journal = Journal()
        while True:
            if self._runners[:1] != [runner]:
                self._runners = [runner, *(r for r in self._runners if r is not runner)][
                    :MOST_PROGRAMS
                ]
            written = [
                n for n, each in runner.program.hidden.items() if each in runner.program.written
            ]
            before = [(hidden[name], hidden[name].copy()) for name in written if runner.has_sites]
            try:
                return runner.run(arguments, hidden, journal)
            except NewKind as found:
                runner.program.lessons.examples[found.site.key].append(found.value)
            finally:
                self._enter = runner.enter or self._enter_slowly
            # A dynamic site met a new kind of value. The journal keeps effects from repeating.
            for array, content in before:
                array[...] = content
            journal.rewind()
            self._runners = [each for each in self._runners if each is not runner]
            runner, hidden = self._new_runner(arguments, runner.program.lessons)
