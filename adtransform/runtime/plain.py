"""The intrinsics of `native.py` and `native_math.py` as plain Python, for other compilers."""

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


def flat(array: Any) -> Any:
    return array.reshape((array.size,))


def allocate(count: Any, dtype: Any) -> Any:
    return np.empty(max(count, 0), dtype)


def clear(buffer: Any, start: Any, stop: Any) -> None:
    for position in range(start, stop):
        buffer[at(position)] = 0


def shaped(buffer: Any, offset: Any, shape: Any) -> Any:
    result = np.empty(shape, buffer.dtype)
    elements = flat(result)
    for position in range(result.size):
        elements[at(position)] = buffer[at(offset + position)]
    return result


def whole_quotient(a: Any, b: Any) -> Any:
    size = abs(a) // max(abs(b), 1) if b != 0 else 0
    if (a < 0) == (b < 0) or b == 0:
        return size
    return -size if size * abs(b) == abs(a) else -size - 1


def whole_remainder(a: Any, b: Any) -> Any:
    return a - b * whole_quotient(a, b) if b != 0 else 0


def whole_power(base: Any, exponent: Any) -> Any:
    result, square, left = 1, base, exponent
    while left > 0:
        result = result * square if left & 1 else result
        square, left = square * square, left >> 1
    return result


def real_remainder(a: Any, b: Any) -> Any:
    left = np.fmod(a, b)
    return left + b if left != 0 and (left < 0) != (b < 0) else left


def real_quotient(a: Any, b: Any) -> Any:
    return np.floor((a - real_remainder(a, b)) / b + 0.5) if b != 0 else a / b
