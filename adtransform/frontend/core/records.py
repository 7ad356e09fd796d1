"""Dicts and instances, whose entries are cells, and lists whose length is a constant."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart, learn
from adtransform.frontend.core.values import (
    UNBOUND,
    Builtin,
    Cell,
    Choice,
    Closure,
    Cursor,
    FixedList,
    GrowingList,
    Indexed,
    Items,
    Method,
    Record,
    Site,
    Symbolic,
    Value,
)
from adtransform.ir.nodes import Var


def fixed_list(items: Items) -> FixedList:
    made = FixedList(Cell(items), site=items.site)
    made.cell.owner = made
    return made


def new_record(cls: type, entries: Mapping[Any, Value], site: Site = None) -> Record:
    record = Record(cls, site=site)
    record.cells = {key: Cell(value, _name(key), record) for key, value in entries.items()}
    return record


def _name(key: object) -> str | None:
    return key if isinstance(key, str) and key.isidentifier() else None


def cell_of(cx: Context, record: Record, key: Any) -> Cell:
    record = record.attributes_of or record
    if key not in record.cells:
        value = UNBOUND if record.path is None else cx.inputs.entry(record, key)
        record.cells[key] = Cell(value, _name(key), record, serial=record.serial)
    return record.cells[key]


def entry(cx: Context, record: Record, key: Any) -> Value:
    """UNBOUND if there is none, and a choice with UNBOUND if only some paths have set it."""
    if record.address:
        return record.address.read(cx, key)
    return cx.read(cell_of(cx, record, key))


def stored(cx: Context, record: Record) -> dict[Any, Value]:
    """Every entry, in order."""
    if record.table:
        if cx.hints.tables.get(record.site):
            cx.hints.tables[record.site] = False
            raise Restart
        cx.refuse("the keys of this dict must be known in advance")
    keys = [*(cx.inputs.keys(record) if record.path else ()), *record.cells]
    if record.address:
        keys = record.address.keys(cx)
    entries = {key: entry(cx, record, key) for key in keys}
    return {key: value for key, value in entries.items() if value is not UNBOUND}


def factory_of(cx: Context, record: Record) -> Value:
    if record.factory is None and "new_factory" not in vars(record):
        return None
    new = cx.read(record.new_factory)
    if isinstance(new, Choice):
        cx.need_constant("this default_factory is only known at run time")
    return record.factory if new is UNBOUND else new


def may_be_absent(value: Value) -> bool:
    return any(v is UNBOUND for v in (value.options if isinstance(value, Choice) else [value]))


def set_entry(cx: Context, record: Record, key: Any, value: Value) -> None:
    if record.address:
        return record.address.write(cx, key, value)
    cell = cell_of(cx, record, key)
    if may_be_absent(cell.value) and record.is_dict:
        if key in record.inserted and (cx.depth or cell.value is not UNBOUND):
            later = itertools.takewhile(
                lambda other: other is not cell, reversed(record.cells.values())
            )
            record.order_varies |= any(other.value is not UNBOUND for other in later)
        record.inserted.add(key)
    if cell.value is UNBOUND:
        record.cells[key] = record.cells.pop(key)  # a new key comes last
    if isinstance(value, Var) and value.hint is None:
        value.hint = cell.name
    cx.write(cell, value)


def attributes_of(cx: Context, instance: Record) -> Record:
    """An instance's __dict__: a dict that shares its cells."""
    entries = stored(cx, instance)
    if instance.address:
        return Record(dict, address=instance.address)
    view = Record(dict, instance.cells, serial=instance.serial, attributes_of=instance)
    for key in entries:  # in the order in which the real object has them
        view.cells[key] = view.cells.pop(key)
    return view


def held_by(value: Value) -> Sequence[Value]:
    """The values directly inside `value`, of those that have been read so far."""
    match value:
        case tuple():
            return value
        case Cell():
            return [value.value]
        case Items():
            return value.values
        case FixedList():
            return [value.cell]
        case GrowingList():
            return value.columns
        case Record():
            return [*value.cells.values(), value.table, value.factory]
        case Closure():
            return [*value.cells.values(), *value.defaults, *value.keyword_defaults.values()]
        case Method():
            return [value.function, value.receiver]
        case Choice():
            return value.options
    return ()


def variables_in(value: Value, seen: set[int] | None = None) -> Iterator[Var]:
    seen = set() if seen is None else seen
    if isinstance(value, Var):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for part in held_by(value):
            yield from variables_in(part, seen)


def give_up_on(cx: Context, site: Site) -> None:
    """Start again, keeping the object from `site` as a real one that ordinary Python handles."""
    learn(cx.hints.opaque, site)


def may_vary(value: Value, seen: set[int] | None = None) -> bool:
    """A guess at whether a derivative passes through `value`. It steers inlining, nothing more."""
    if isinstance(value, Var):
        return value.varied
    if isinstance(value, Record) and value.address:
        return True
    seen = set() if seen is None else seen
    if not isinstance(value, tuple | Symbolic | Items) or id(value) in seen:
        return False
    seen.add(id(value))
    return isinstance(value, GrowingList | Cursor | Indexed | Builtin) or any(
        may_vary(part, seen) for part in held_by(value)
    )


def items_of(cx: Context, sequence: Value) -> tuple[Value, ...]:
    values: tuple[Value, ...] = (
        sequence if isinstance(sequence, tuple) else cx.read(sequence.cell).values
    )
    return values
