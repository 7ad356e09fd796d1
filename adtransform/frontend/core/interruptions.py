"""The ways in which the translation of a path can be cut short."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core.frames import Catcher
from adtransform.frontend.core.values import Value
from adtransform.ir.nodes import Var
from adtransform.primitives import base


class Interruption(Exception):
    """Translation of the current path stops here."""


class Raised(Interruption):
    """The user's program always raises `exception` here: a real one, or an opaque variable."""

    def __init__(self, exception: Value, deliberate: bool = False) -> None:
        self.exception, self.deliberate = exception, deliberate
        self.location: Location | None = None  # noted as it leaves its frame
        self.catchers: tuple[Catcher, ...] | None = None  # if not all that it meets may catch it


class Unsupported(Interruption):
    def __init__(self, error: DifferentiationError) -> None:
        self.error = error


class Unreachable(Interruption):
    """The code that was just emitted never finishes."""


class NeedsConstant(Exception):
    """This would work if loops were unrolled, or if the `wanted` values were known."""

    def __init__(self, error: DifferentiationError, wanted: list[Var], place: Hashable) -> None:
        self.error, self.wanted = error, wanted
        self.place = place  # what to remember as hopeless if neither helps


def evaluate_now(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure function on constants. What it raises, the program raises."""
    try:
        return base.call_quietly(function, *args, **kwargs)
    except Exception as error:
        raise Raised(error) from None
