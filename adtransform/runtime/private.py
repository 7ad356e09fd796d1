"""Copies of a caller's objects, for code that is kept as written and may change them."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any


def private_copies(
    kept: dict[int, Any], arguments: tuple[Any, ...], shared: tuple[Any, ...] = ()
) -> tuple[Any, ...]:
    """Deep copies of their data. Files, locks, iterators and random generators stay themselves.

    So do the `shared` objects, which the function also reaches as globals. `kept` holds the copies
    made so far, by their originals' ids.
    """
    kept.update((id(each), each) for each in shared)
    pending, seen = list(arguments), set(kept)
    for each in pending:
        cls = type(each)
        if id(each) in seen or cls in (float, int, str):
            continue
        seen.add(id(each))
        homes = {base.__module__.partition(".")[0] for base in cls.__mro__}
        is_table = hasattr(cls, "__array__") or hasattr(cls, "toarray")
        is_container = isinstance(each, (list, tuple, set, dict, deque, bytearray))
        has_only_fields = cls.__name__ == "SimpleNamespace" or all(
            base.__flags__ >> 8 & 3 == 2 for base in cls.__mro__[:-1]
        )
        is_resource = hasattr(cls, "__next__") or hasattr(cls, "__enter__")
        if is_table or homes & {"array"}:
            continue
        if is_container:
            pending += [*each, *each.values()] if isinstance(each, dict) else each
        elif not has_only_fields or is_resource or homes & {"logging", "queue", "threading"}:
            kept[id(each)] = each
            continue
        pending += getattr(each, "__dict__", {}).values()
        pending += [getattr(each, name, None) for name in getattr(cls, "__slots__", ())]
    return copy.deepcopy(arguments, kept)
