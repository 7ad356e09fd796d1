"""What the rules for solvers are written with. A solver is given a function, and calls it back.

The solver runs as it is, on values that are held constant. Its answer then goes through a function
that does nothing, but whose rule gives the derivative. The front end implements all of these.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from adtransform.primitives.base import F, Num
from adtransform.primitives.steering import CUSTOM_RULES, CustomRule, stop_gradient

Callback: TypeAlias = Callable[..., Any]
UNKNOWN_JUMP = (
    "the function that this solver calls has a jump whose motion is not known here",
    "Two switches may coincide, the solution may slide along one, or it may lie in an inner "
    "solver. Split the interval at the jump, or make it smooth.",
)


def may_move(value: Any) -> bool:
    """Whether a derivative may pass through `value`. If not, but one does, that is an error."""
    raise TypeError("may_move is compiled, not called")


def is_last_order() -> bool:
    """In a tangent rule: whether no derivative will be taken of what it computes."""
    raise TypeError("is_last_order is compiled, not called")


def is_short(vector: Num, most: int) -> bool:
    """Whether it is known in advance to have at most so many entries."""
    raise TypeError("is_short is compiled, not called")


def closed(*calls: tuple[Any, ...]) -> tuple[tuple[Callback, ...], Num]:
    """Given (function, *examples), each function with one more argument, and the vector for that.

    The vector holds whatever the functions capture that may move. Given None in its place, a
    function reads what it captures.
    """
    raise TypeError("closed is compiled, not called")


def lent(function: Callback, *examples: Any, native: bool = False) -> Callback:
    """For `outside`: `function`, compiled for arguments like these.

    None is any object, and ... a vector of any length. What it captures is held constant.
    If it may become `native` code, its last bits may change.
    """
    raise TypeError("lent is compiled, not called")


def outside(solver: Callback, *args: Any, like: Any, **kwargs: Any) -> Any:
    """`solver(*args, **kwargs)`, whose results are of the kinds in the tuple `like`."""
    raise TypeError("outside is compiled, not called")


def jacobian_of(function: Callback, wrt: int | tuple[int, ...] = 0) -> Callback:
    raise TypeError("jacobian_of is compiled, not called")


def switches_of(
    function: Callback, *examples: Num, along: Any, moving: Any, kinks: bool = False
) -> Any:
    """None unless `function` may have a jump that moves; with `kinks`, a kink counts too.

    The solver changes the arguments at the positions `along`, and those at `moving` have
    derivatives. Gives two functions, for `runtime/crossings.py`: record(decisions, *arguments)
    notes what the switches decide, and level(key, *arguments) is the level of one decision.
    """
    raise TypeError("switches_of is compiled, not called")


def fronts_of(function: Callback, *examples: Num, along: Any, moving: Any) -> Any:
    """None unless `function` may have a smooth front that moves. The rest is as for `switches_of`.

    Gives record(log, *arguments), which calls log(switch, level) for `runtime/fronts.py`.
    """
    raise TypeError("fronts_of is compiled, not called")


def refuse_if(condition: bool, message: tuple[str, str]) -> None:
    """An error at the user's line, with this reason and advice."""
    raise TypeError("refuse_if is compiled, not called")


def tangent_rule(function: Callback) -> Callable[[F], F]:
    """custom_jvp, for a function that no program can have been compiled without."""

    def register(rule: F) -> F:
        CUSTOM_RULES.rules[id(function)] = [CustomRule("jvp", rule, function)]
        return rule

    return register


def root_of(f: Callback, p: Num, x: Num) -> Num:
    """`x`, which is a root of f(x, p)."""
    return x


def root_slopes(f: Callback, p: Num, x: Num) -> Num:
    """By the implicit function theorem: at f(x, p) = 0, f_x dx + f_p dp = 0."""
    in_x, in_p = jacobian_of(f, (0, 1))(root_of(f, p, x), p)
    return -solved(in_x, in_p) if np.ndim(x) else -in_p / in_x


def solved(matrix: Num, right: Num) -> Num:
    """np.linalg.solve, with NaN for a singular matrix."""
    is_singular = np.linalg.slogdet(stop_gradient(matrix))[0] == 0
    return np.linalg.solve(np.where(is_singular, np.nan, 1.0) * matrix, right)


@tangent_rule(root_of)
def _implicit(f: Callback, p: Num, d_p: Num, x: Num) -> tuple[Num, Num]:
    return root_of(f, p, x), root_slopes(f, p, x) @ d_p


def crossing_slopes(level: Callback, key: Num, p: Num, place: Num) -> Num:
    """How the place moves at which one decision of a function of (place, p) changes."""
    return root_slopes(lambda x, q: level(key, x, q), p, place)


def guide(function: Any, extra: Any, *examples: Num) -> Any:
    """For `outside`: a derivative that the user gave the solver. It only guides the steps."""
    if not callable(function):
        return stop_gradient(function)
    (slope,), _ = closed((lambda *point: tied(function(*point, *extra)), *examples))
    return lent(lambda *point: slope(*point, None), *examples)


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
