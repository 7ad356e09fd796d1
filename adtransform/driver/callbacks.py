"""Native code for a generated function that a solver calls many times.

Such a function is plain NumPy source, so it goes through `compiled` like any other.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from adtransform.errors import DifferentiationError

Call = Callable[..., Any]
SECONDS_BEFORE_READING = 0.1  # of use, which is about what reading it again takes


def hastened(function: Call, backend: str, compiled: Callable[[Call, Any], Call]) -> Call:
    """`function` as it is while it has had little use, unless the back end is named."""
    if "hastened" in vars(function):
        return vars(function)["hastened"]  # type: ignore[no-any-return]
    spent, current = 0.0, None if backend == "auto" else compiled(function, backend)

    def call(*args: Any) -> Any:
        nonlocal spent, current
        if current is None:
            start, result = time.perf_counter(), function(*args)
            spent += time.perf_counter() - start
            current = compiled(function, backend) if spent > SECONDS_BEFORE_READING else None
            return result
        try:
            return current(*args)
        except DifferentiationError:  # if it is the function's own, it comes again
            current = function
        return function(*args)

    vars(function)["hastened"] = call
    return call
