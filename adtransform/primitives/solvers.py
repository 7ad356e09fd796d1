"""What the rules for solvers are written with. A solver is given a function, and calls it back.

The solver runs as it is, on values that are held constant. Its answer then goes through a function
that does nothing, but whose rule gives the derivative. The front end implements all of these.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from adtransform.primitives.base import F, Num
from adtransform.primitives.steering import CUSTOM_RULES, CustomRule

Callback: TypeAlias = Callable[..., Any]


def may_move(value: Any) -> bool:
    """Whether a derivative may pass through `value`. If not, but one does, that is an error."""
    raise TypeError("may_move is compiled, not called")


def closed(*calls: tuple[Any, ...]) -> tuple[tuple[Callback, ...], Num]:
    """Given (function, *examples), each function with one more argument, and the vector for that.

    The vector holds whatever the functions capture that may move.
    """
    raise TypeError("closed is compiled, not called")


def lent(function: Callback, *examples: Any) -> Callback:
    """For `outside`: `function`, compiled for arguments like these."""
    raise TypeError("lent is compiled, not called")


def outside(solver: Callback, *args: Any, like: Any, **kwargs: Any) -> Any:
    """`solver(*args, **kwargs)`, whose results are of the kinds in the tuple `like`."""
    raise TypeError("outside is compiled, not called")


def jacobian_of(function: Callback, wrt: int | tuple[int, ...] = 0) -> Callback:
    raise TypeError("jacobian_of is compiled, not called")


def tangent_rule(function: Callback) -> Callable[[F], F]:
    """custom_jvp, for a function that no program can have been compiled without."""

    def register(rule: F) -> F:
        CUSTOM_RULES.rules[id(function)] = [CustomRule("jvp", rule, function)]
        return rule

    return register


def packed(values: tuple[Num, ...]) -> Num:
    parts = [np.ravel(value).astype(np.float64) for value in values]
    return np.concatenate(parts) if values else np.zeros(0)


def unpacked(vector: Num, shapes: tuple[Any, ...]) -> tuple[Num, ...]:
    """None is the shape of a number."""
    parts, start = [], 0
    for shape in shapes:
        stop = start + _count(shape or ())
        parts.append(vector[start] if shape is None else vector[start:stop].reshape(shape))
        start = stop
    return tuple(parts)


def _count(shape: tuple[int, ...]) -> int:
    return shape[0] * _count(shape[1:]) if shape else 1


def same_object(report: Any, *sources: Any) -> tuple[Any]:
    return (report,)


def tied(report: Any, *sources: Num) -> Any:
    """A solver's own report. Reading a number from it that a derivative needs is an error."""
    return outside(same_object, report, *sources, like=(None,))[0]


class Result:
    """A solver's result object. The fields that it is not given are read from SciPy's."""

    def __init__(self, report: Any, **fields: Any) -> None:
        self._report = report
        for name, value in fields.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._report, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
