"""Find out whether native code is faster than the NumPy code that it would replace."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

_CLEAR_WIN = 3.0
_MARGIN = 1.1  # in a tie, native code has less overhead on smaller inputs
_MOST_CALLS = 12
Workload = tuple[object, ...]


def workload_of(values: Iterable[Any]) -> Workload:
    """Calls for which this is equal are taken to do equal work."""
    return tuple(
        x.shape if type(x) is np.ndarray else x if type(x) is int else None for x in values
    )


class Contest:
    """Times the calls that the user makes anyway, so that none runs twice."""

    def __init__(self) -> None:
        self.workload: Workload | None = None
        self.best = {False: math.inf, True: math.inf}  # by whether it was native
        # These run natively first. The NumPy code's earlier times may be from a busy machine.
        self.order = [True, True, False, False, True]
        self.calls_left = _MOST_CALLS

    def note_python(self, workload: Workload, seconds: float) -> None:
        """Before there is native code."""
        earlier = self.best[False] if workload == self.workload else math.inf
        self.workload, self.best[False] = workload, min(earlier, seconds)

    def is_natives_turn(self, workload: Workload) -> bool:
        return workload != self.workload or self.is_over or self.order[0]

    def note(self, workload: Workload, is_native: bool, seconds: float) -> None:
        self.calls_left -= 1
        if workload == self.workload and self.order[:1] == [is_native]:
            self.best[is_native] = min(self.best[is_native], seconds)
            del self.order[:1]

    @property
    def is_over(self) -> bool:
        is_clear = self.best[True] * _CLEAR_WIN < self.best[False]
        return self.workload is None or is_clear or not self.order or self.calls_left <= 0

    @property
    def python_wins(self) -> bool:
        return not self.order and self.best[False] * _MARGIN < self.best[True]
