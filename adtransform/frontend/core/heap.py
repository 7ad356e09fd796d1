"""Objects that need an identity at run time: each is a position in one list per attribute.

    Particle(1.0, 2.0)     =>    position.append(1.0); velocity.append(2.0); p = len(position) - 1
    p.velocity += force          velocity[p] += force

Most objects dissolve into their attributes at compile time. One whose class is changed after
passing through a branch, a loop or a run-time list comes here instead, and travels as an integer.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from adtransform.frontend.core import growing, records
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.values import UNBOUND, GrowingList, Record, Value
from adtransform.ir.nodes import next_serial

_ROSTER = object()  # the column that every object has, and that so counts them


@contextmanager
def opened(cx: Context) -> Iterator[None]:
    """Objects made inside get lists that start empty each time the current block runs."""
    saved, cx.heap = cx.heap, cx.site(opened)
    cx.heap_scopes[cx.heap] = cx.out.scopes[-1]
    try:
        yield
    finally:
        cx.heap = saved


def _column(cx: Context, heap: Hashable, family: Hashable, key: Any) -> GrowingList:
    scope, site = cx.heap_scopes[heap], (family, key)
    if scope not in cx.out.scopes:
        cx.refuse("this object is used after the derivative that made it has returned")
    if (Address, site) not in scope.known:
        cx.hints.growing.setdefault(site, None)
        with cx.out.within(scope):
            made = scope.known[Address, site] = growing.new(cx, (), site)
        for column in made.columns:
            column.hint = key if isinstance(key, str) and key.isidentifier() else "objects"
    found: GrowingList = scope.known[Address, site]
    return found


@dataclass(frozen=True)
class Address:
    """Where a record's entries are."""

    heap: Hashable
    family: Hashable
    index: Value

    def keys(self, cx: Context) -> list[Any]:
        return list(cx.hints.heap[self.family])

    def read(self, cx: Context, key: Any) -> Value:
        if key not in cx.hints.heap[self.family]:
            return UNBOUND
        return growing.get(cx, _column(cx, self.heap, self.family, key), self.index)

    def write(self, cx: Context, key: Any, value: Value) -> None:
        _learn_keys(cx, self.family, [key])
        growing.put(cx, _column(cx, self.heap, self.family, key), self.index, value)


def _learn_keys(cx: Context, family: Hashable, keys: list[Any]) -> None:
    known = cx.hints.heap[family]
    if new := [key for key in keys if key not in known]:
        known += new
        raise Restart


def settle(cx: Context, record: Value) -> Value:
    """Move a record that has just been made to the heap, if its kind lives there."""
    if not isinstance(record, Record) or record.address or record.family not in cx.hints.heap:
        return record
    if record.frozen or record.twins or record.table or cx.heap is None:
        return record  # copies of it exist already
    entries = records.stored(cx, record)
    _learn_keys(cx, record.family, list(entries))
    roster = _column(cx, cx.heap, record.family, _ROSTER)
    record.address = Address(cx.heap, record.family, growing.length(cx, roster))
    record.serial, record.cells = next_serial(), {}
    growing.append(cx, roster, True)
    for key in record.address.keys(cx):
        growing.append(cx, _column(cx, cx.heap, record.family, key), entries.get(key, UNBOUND))
    return record
