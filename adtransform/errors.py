"""Places in the user's code, and the errors that point at them."""

from __future__ import annotations

import linecache
from typing import Any, NamedTuple


class Location(NamedTuple):
    """An expression in a function, and the call that led there."""

    file: str
    function: str
    line: int
    start: int  # UTF-8 offsets into the line, as Python's parser gives them
    end: int | None
    statement: str  # the first line of the enclosing statement, for comments
    caller: Location | None

    @classmethod
    def from_tuple(cls, fields: tuple[Any, ...]) -> Location:
        return cls._make((*fields[:-1], fields[-1] and cls.from_tuple(fields[-1])))

    def as_tuple(self) -> tuple[Any, ...]:
        """In plain tuples, which generated code can spell."""
        return *self[:-2], "", self.caller and self.caller.as_tuple()

    def render(self) -> str:
        """The call chain as a traceback, outermost call first, with carets."""
        lines = [self.caller.render()] if self.caller else []
        lines.append(f'  File "{self.file}", line {self.line}, in {self.function}')
        text = linecache.getline(self.file, self.line).rstrip()
        if text:
            indent = len(text) - len(text.lstrip())
            start, end = (
                len(text.encode()[:offset].decode(errors="ignore"))
                for offset in (self.start, self.end)
            )
            lines.append("    " + text[indent:])
            lines.append("    " + " " * (start - indent) + "^" * max(end - start, 1))
        return "\n".join(lines)


class DifferentiationError(Exception):
    """A function cannot be differentiated: says where, why, and what to do instead."""

    __module__ = "adtransform"

    def __init__(
        self, reason: str, location: tuple[Any, ...] | None = None, advice: str = ""
    ) -> None:
        location = Location.from_tuple(location) if location else None
        self.reason, self.location, self.advice = reason, location, advice
        parts = [reason, location.render() if location else "", advice]
        super().__init__("\n".join(part for part in parts if part))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.location, self.advice)


class NotNativeError(DifferentiationError):
    """The derivative exists, but a line keeps it from compiling to native code."""

    __module__ = "adtransform"


class TapeMemoryError(DifferentiationError, MemoryError):
    """What reverse mode has to record does not fit in memory."""

    __module__ = "adtransform"


class PatternError(DifferentiationError, ValueError):
    """A sparse derivative does not fit the pattern that was given, or has too many entries."""

    __module__ = "adtransform"


class ConvergenceError(ArithmeticError):
    """An iteration did not settle within its allowed number of steps."""

    __module__ = "adtransform"
