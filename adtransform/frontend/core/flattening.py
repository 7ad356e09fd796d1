"""How each kind of value is taken apart, and made again from other parts."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from adtransform.frontend.core import records
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import (
    Cell,
    Closure,
    FixedList,
    Function,
    GrowingList,
    Items,
    Method,
    Range,
    Record,
    Symbolic,
    Value,
    is_static,
    like_tuple,
)
from adtransform.ir.nodes import identity


def token(value: Value) -> object:
    if isinstance(value, tuple):
        return type(value), tuple(map(token, value))
    if isinstance(value, Function) and value.path:  # the same in every attempt
        return Function, value.path.text
    return identity(value)


def take_apart(cx: Context, value: Value) -> tuple[Hashable, Sequence[Value], Any] | None:
    """A kind, the parts, and a function that makes such a value from other parts."""
    match value:
        case tuple():
            return (type(value), len(value)), value, lambda parts: like_tuple(type(value), parts)
        case slice():
            return slice, (value.start, value.stop, value.step), lambda parts: slice(*parts)
        case Range():
            return range, (value.start, value.stop, value.step), lambda parts: Range(*parts)
        case Method():
            # Each override keeps to the receivers that it was looked up on.
            method = Method, token(value.function) if is_code(value.function) else None
            return method, (value.function, value.receiver), lambda parts: Method(*parts)
        case Items():
            return Items, value.values, lambda parts: Items(tuple(parts), value.site)
        case Cell():
            return Cell, [cx.read(value)], lambda parts: Cell(parts[0], value.name)
        case FixedList():
            return list, [cx.read(value.cell)], lambda parts: records.fixed_list(*parts)
        case GrowingList():
            kind = GrowingList, value.element, value.cls, *filter(None, [value.source])
            return (
                kind,
                value.columns,
                lambda parts: replace(value, columns=tuple(parts), serial=Symbolic().serial),
            )
        case Record():
            return _take_record_apart(cx, value)
        case Function(captured=dict(captured)):

            def function(parts: Sequence[Value]) -> Function:
                return Function(value.real, None, dict(zip(captured, parts[2:])), *parts[:2])

            return value.real.__code__, [value.defaults, value.whole, *captured.values()], function
        case Closure():
            names, keywords = tuple(value.cells), tuple(value.keyword_defaults)

            def closure(parts: Sequence[Value]) -> Closure:
                cells, named = dict(zip(names, parts[2:])), dict(zip(keywords, parts[1]))
                return Closure(value.node, cells, parts[0], named, value.home)

            parts = [value.defaults, tuple(value.keyword_defaults.values()), *value.cells.values()]
            return value.node, parts, closure
    return None


def substitute(holder: Value, old: object, new: Value) -> None:
    """Close a cycle in a cell, a record or a method that has just been made."""
    if isinstance(holder, Method):
        holder.function, holder.receiver = (
            new if part is old else part for part in (holder.function, holder.receiver)
        )
        return
    for cell in holder.cells.values() if isinstance(holder, Record) else [holder]:
        if cell.value is old:
            cell.value = new


def is_code(value: Value) -> bool:
    return is_static(value) or (isinstance(value, Function) and value.captured is None)


def _take_record_apart(cx: Context, record: Record) -> tuple[Hashable, Sequence[Value], Any]:
    address = record.address
    entries = {} if address or record.table else records.stored(cx, record)

    def make(parts: Sequence[Value]) -> Record:
        index, table, factory, *values = parts
        made = records.new_record(record.cls, dict(zip(entries, values)), record.site)
        made.address = address and replace(address, index=index)
        made.table, made.factory = table, factory
        return made

    factory = records.factory_of(cx, record)
    kind = record.cls, address and (address.heap, address.family), len(record.table or ()), *entries
    return kind, [address and address.index, record.table, factory, *entries.values()], make


def is_reference(value: Value) -> bool:
    """Whether a copy of this object is the object: all that can change is in run-time lists."""
    return isinstance(value, Record) and bool(value.address or value.table)
