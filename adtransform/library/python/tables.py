"""Dicts whose keys are only known at run time.

A real dict maps each key to a slot. The values are in a list, where derivatives can follow them.
"""

from __future__ import annotations

from typing import Any, TypeAlias

# The slots by key; then by slot: the keys, the values, and whether the entry still exists.
Table: TypeAlias = tuple[dict[Any, int], list[Any], list[Any], list[bool]]


def new_slots() -> dict[Any, int]:
    """In a rule: a real dict."""
    raise TypeError("new_slots is compiled, not called")


def ask_slots(method: Any, slots: dict[Any, int], key: Any, default: int) -> int:
    """In a rule: call dict.get, dict.setdefault or dict.pop on what new_slots returned."""
    raise TypeError("ask_slots is compiled, not called")


def new_table() -> Table:
    return new_slots(), [], [], []


def find(table: Table, key: Any) -> int:
    return ask_slots(dict.get, table[0], key, -1)


def is_found(slot: int) -> bool:
    return slot >= 0


def store(table: Table, key: Any, value: Any) -> None:
    slots, keys, values, exists = table
    slot = ask_slots(dict.setdefault, slots, key, len(values))
    if slot < len(values):
        values[slot] = value
    else:
        keys.append(key)
        values.append(value)
        exists.append(True)


def remove(table: Table, key: Any) -> None:
    slot = ask_slots(dict.pop, table[0], key, -1)
    if slot < 0:
        raise KeyError(key)
    table[3][slot] = False


def count(table: Table) -> int:
    return len(table[0])


def keys(table: Table) -> list[Any]:
    return [key for key, exists in zip(table[1], table[3]) if exists]


def position_in(length: int, index: int) -> int:
    if index < 0:
        index += length
    if index < 0 or index >= length:
        raise IndexError("list index out of range")
    return index
