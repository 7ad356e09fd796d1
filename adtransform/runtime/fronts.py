"""Find the steep fronts in a solver's step, as in tanh(1e4 * (t - end)).

The slope of a front is a spike with no tails, so a step that has none of its points on the spike
loses all of it. A *level* is the operand of such a function, and a front is where that is near 0.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adtransform.runtime.crossings import attempt

ON_THE_SPIKE = 1.0
RESOLVED = 8.0  # over a smaller rise, the step's inner points see the spike


class Levels(NamedTuple):
    time: float
    by_switch: dict[int, Any]

    def rise_to(self, other: Levels, margin: float = ON_THE_SPIKE) -> float:
        """The largest change of a level that passes 0 and is beyond `margin` at both ends."""
        largest = 0.0
        for switch, a in self.by_switch.items():
            b = other.by_switch.get(switch, ())
            if len(a) == len(b) and (passes := a * b <= 0).any():
                passes &= np.minimum(np.abs(a), np.abs(b)) >= margin
                largest = max(largest, np.max(np.abs(b - a), where=passes, initial=0.0))
        return largest


def levels_at(record: Callable[..., Any], time: float, state: Any) -> Levels:
    """It has none where the rate fails."""
    noted: dict[int, list[Any]] = defaultdict(list)

    def log(switch: int, level: Any) -> None:
        noted[switch].append(np.array(level))

    if attempt(record, log, time, state.copy()) is None:
        noted.clear()
    return Levels(time, {k: np.concatenate(runs, axis=None) for k, runs in noted.items()})


def first_front(
    levels: Callable[[float], Levels], start: Levels, end: Levels, narrowest: float
) -> float | None:
    """A time on the first front between the two. Raises if it is too narrow to integrate."""
    if (rise := start.rise_to(end)) <= RESOLVED:
        return None
    middle = levels((start.time + end.time) / 2)
    half = max(start.rise_to(middle), middle.rise_to(end))
    if half <= RESOLVED:
        return middle.time if middle.by_switch else None  # a level can pass through a pole
    if abs(end.time - start.time) > narrowest:
        early = first_front(levels, start, middle, narrowest)
        return first_front(levels, middle, end, narrowest) if early is None else early
    if half < 0.9 * rise:
        raise FloatingPointError
    return None  # the level itself jumps, as t % period does
