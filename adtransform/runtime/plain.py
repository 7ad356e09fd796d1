"""The intrinsics of `native.py` and `native_math.py` as plain Python, for `cupyx.jit`."""

from __future__ import annotations

from typing import Any

import numpy as np


def at(index: Any) -> Any:
    return np.uint64(index)


def within(index: Any, length: Any) -> Any:
    return (index >= 0) & (index < length)


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def add_unordered(total: Any, term: Any) -> Any:
    return total + term


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def real_remainder(a: Any, b: Any) -> Any:
    left = np.fmod(a, b)
    return left + b if left != 0 and (left < 0) != (b < 0) else left


def real_quotient(a: Any, b: Any) -> Any:
    return np.floor((a - real_remainder(a, b)) / b + 0.5) if b != 0 else a / b
