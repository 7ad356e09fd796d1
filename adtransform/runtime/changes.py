"""What a compiled function does to its caller's memory, put off until the call has succeeded.

Until then a call can be given up and run again, by other code or by the function itself.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class Absent:
    """Stands for the value of an attribute, a key or a global that is deleted or never set."""


Write = tuple[Any, Any, Any]  # the caller's array, what it held, and what it is to hold
Store = tuple[Callable[..., Any], Callable[..., Any], Any, Any, Any]  # set, delete, in, key, value


class Changes:
    """A function's result, and the writes and stores that are due before it is returned."""

    __slots__ = ("result", "stores", "writes")

    def __init__(self, result: Any, writes: Sequence[Write], stores: Sequence[Store]) -> None:
        self.result, self.writes, self.stores = result, writes, stores

    def apply(self) -> Any:
        for array, before, after in self.writes:
            # Other threads may be writing the entries that this call left alone.
            changed = _differing_bits(before, after)
            if np.count_nonzero(changed):
                np.copyto(array, after, where=changed)
        for store, delete, holder, key, value in self.stores:
            if value is Absent:
                with contextlib.suppress(AttributeError, KeyError):
                    delete(holder, key)
            else:
                store(holder, key, value)
        return self.result


def _differing_bits(before: Any, after: Any) -> Any:
    size = before.itemsize
    bits = f"u{size}" if size in (1, 2, 4, 8) else f"V{size}"
    return before.view(bits) != after.view(bits)


def holds_view(value: Any, array: Any) -> bool:
    """Whether what unknown code returned is a view of `array`, or a sequence with one in it."""
    if isinstance(value, tuple | list):
        return any(holds_view(item, array) for item in value)
    return isinstance(value, np.ndarray) and np.may_share_memory(value, array)
