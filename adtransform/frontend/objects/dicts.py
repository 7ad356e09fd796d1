"""Dicts. One whose keys are constants has a cell for each; any other becomes a run-time table."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from adtransform.frontend.core import columns, flattening, growing, heap, records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.kinds import has_identity_only, is_immutable
from adtransform.frontend.core.reach import translate_origins
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import (
    UNBOUND,
    Choice,
    Function,
    Record,
    Symbolic,
    Value,
    class_of,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.frontend.objects import attributes, opaque, operators
from adtransform.ir.nodes import Var
from adtransform.ir.types import PY_INT, Opaque
from adtransform.library.python import tables
from adtransform.primitives import verbatim

_MOST_COMPARED_KEYS = 16
_BY_ID = (lambda self: id(self)).__code__


def new(
    cx: Context, entries: Sequence[tuple[Value, Value]], cls: type = dict, factory: Value = None
) -> Value:
    site = cx.site(dict)
    made = records.new_record(cls, {}, site)
    made.factory = factory
    if site in cx.hints.opaque:
        real = opaque.real_object(cx, made, site)
        for key, value in entries:
            opaque.store_item(cx, real, key, value)
        return real
    if cx.hints.tables.get(site):
        made.table = cx.call_rule(tables.new_table)
    for key, value in entries:
        regions.dispatch(cx, opaque.observed(cx, key), _setter(cx, made, value))
    return heap.settle(cx, made)


def _setter(cx: Context, record: Record, value: Value) -> Callable[[Value], None]:
    return lambda key: set_item(cx, record, key, value)


def _constant_key(cx: Context, key: Value) -> Any:
    """What `key` is among a record's cells, or UNBOUND if that is only known at run time."""
    if isinstance(key, tuple):
        parts = [_constant_key(cx, part) for part in key]
        return UNBOUND if any(part is UNBOUND for part in parts) else like_tuple(type(key), parts)
    if isinstance(key, Record) and key.path and issubclass(key.cls, Hashable):
        cx.inputs.guard(key.path, Test.IS, key.original)
        return key.original
    if isinstance(key, Record) and (has_identity_only(key.cls) or _is_hashed_by_id(cx, key)):
        return UNBOUND if key.address or key.twins or key.frozen else key
    if isinstance(key, Function) and key.path:
        cx.inputs.guard(key.path, Test.IS, key.real)
        return key.real
    return key if is_static(key) else UNBOUND


def _is_hashed_by_id(cx: Context, key: Record) -> bool:
    """A dict then tells its instances apart, whatever their `__eq__` says."""
    method = attributes.special(cx, key, "__hash__")
    if not isinstance(method, types.FunctionType) or "id" in method.__globals__:
        return method is object.__hash__
    cx.inputs.guard(cx.inputs.root(method), Test.CODE, method.__code__)
    return (method.__code__.co_code, method.__code__.co_names) == (_BY_ID.co_code, _BY_ID.co_names)


def _as_value(cx: Context, key: Any) -> Value:
    if isinstance(key, tuple):
        return like_tuple(type(key), [_as_value(cx, part) for part in key])
    if isinstance(key, Symbolic) or is_immutable(key):
        return key
    return cx.inputs.load(key, cx.inputs.root(key, "key"))


def _leaves(key: Value) -> list[Value]:
    return [leaf for part in key for leaf in _leaves(part)] if isinstance(key, tuple) else [key]


def _make_table(cx: Context, record: Record) -> None:
    """Start again with run-time keys for this dict, unless that has been tried."""
    sites: set[Hashable] = {each.site for each in (record, *record.twins) if not each.path}
    if new_sites := sites - cx.hints.tables.keys() - {None}:
        cx.hints.tables.update(dict.fromkeys(new_sites, True))
        raise Restart


def _need_constant_key(cx: Context, record: Record, key: Value) -> NoReturn:
    if any(map(opaque.is_formatted, _leaves(key))):
        cx.prefer_constant(*_leaves(key))
    if cx.is_in_a_package and is_opaque(key) and class_of(key) is not str:
        for origin in sorted(cx.provenance([key]), key=lambda var: var.serial):
            translate_origins(cx, origin)  # so that it is known which object the key is
    _make_table(cx, record)
    if cx.out.location in cx.hints.hopeless:
        records.give_up_on(cx, record.site)
    cx.need_constant("the keys of this dict must be known in advance", *_leaves(key))


def _slot(cx: Context, record: Record, key: Value) -> Value:
    """Where a table has the key, or -1."""
    if not columns.lists_of(record):
        return cx.call_rule(tables.find, record.table, key)
    source = record.table[0].source
    if known := cx.out.recall((source.key, flattening.token(key))):
        return known[0]
    names = cx.inputs.columns[source.key]
    cx.inputs.data[names.root.text].lookups.add(is_static(key))
    is_exact = all(
        is_immutable(part)
        or (isinstance(part, Var) and issubclass(class_of(part), int | np.integer | str))
        for part in _leaves(key)
    )
    if isinstance(key, tuple) and any(isinstance(part, Choice) for part in key):
        return regions.dispatch_all(cx, key, lambda *parts: _slot(cx, record, parts))
    if not is_exact:
        names.unroll()
    slots = names.parameter(names.path, "dict(zip({}, range(len({}))))", Opaque(dict))
    return opaque.typed_call(cx, verbatim.compute, dict.get, [slots, key, -1], PY_INT)


def _own(cx: Context, record: Record) -> None:
    if found := columns.behind(cx, record):
        found[0].unroll()


def keys(cx: Context, record: Record) -> Value:
    if columns.lists_of(record):
        return record.table[0]
    if record.table:
        return cx.call_rule(tables.keys, record.table)
    entries = records.stored(cx, record)
    for value in entries.values():
        if records.may_be_absent(value):
            _make_table(cx, record)
            cx.need_constant("which keys this dict has is only known at run time", value.tag)
    if record.order_varies:
        _make_table(cx, record)
        cx.need_constant("the order of this dict's keys is only known at run time")
    return tuple(_as_value(cx, key) for key in entries)


def length(cx: Context, record: Record) -> Value:
    if columns.lists_of(record):
        return growing.length(cx, record.table[0])
    if record.table:
        return cx.call_rule(tables.count, record.table)
    return len(keys(cx, record))


def _by_comparison(
    cx: Context,
    record: Record,
    key: Value,
    found: Callable[[Value], Value],
    absent: Callable[[], Value],
) -> Value:
    """Compare a run-time key with each key of the dict in turn."""
    if any(map(opaque.is_formatted, _leaves(key))):
        cx.prefer_constant(*_leaves(key))
    candidates = keys(cx, record)
    if any(_constant_key(cx, candidate) is UNBOUND for candidate in candidates):
        records.give_up_on(cx, record.site)
    if len(candidates) > _MOST_COMPARED_KEYS:
        _make_table(cx, record)
        if record.path and not any(map(may_vary, records.held_by(record))):
            records.give_up_on(cx, record.site)

    def search(position: int) -> Value:
        if position == len(candidates):
            return absent()
        is_here = operators.truth(cx, operators.equal(cx, key, candidates[position]))
        return regions.branch(
            cx, is_here, lambda: found(candidates[position]), lambda: search(position + 1)
        )

    return search(0)


def _absent(cx: Context, record: Record, key: Value) -> Value:
    if (factory := records.factory_of(cx, record)) is not None:
        value = cx.call(factory, [], {})
        set_item(cx, record, key, value)
        return value
    if attributes.defines(cx, record, "__missing__"):
        return attributes.call_special(cx, record, "__missing__", key)
    raise Raised(cx.call(KeyError, [key] if isinstance(key, Var) or is_static(key) else [], {}))


def get_item(cx: Context, record: Record, key: Value) -> Value:
    def absent() -> Value:
        return _absent(cx, record, key)

    if record.table:
        slot, values = _slot(cx, record, key), record.table[1 if columns.lists_of(record) else 2]
        is_found = cx.call_rule(tables.is_found, slot)
        return regions.branch(cx, is_found, lambda: cx.get_item(values, slot), absent)
    if (constant := _constant_key(cx, key)) is UNBOUND:
        return _by_comparison(cx, record, key, lambda k: get_item(cx, record, k), absent)
    return regions.bound(cx, records.entry(cx, record, constant), absent)


def contains(cx: Context, record: Record, key: Value) -> Value:
    if record.table:
        return cx.call_rule(tables.is_found, _slot(cx, record, key))
    if (constant := _constant_key(cx, key)) is UNBOUND:
        return _by_comparison(cx, record, key, lambda _: True, lambda: False)
    value = records.entry(cx, record, constant)
    return regions.dispatch(cx, value, lambda option: option is not UNBOUND)


def set_item(cx: Context, record: Record, key: Value, value: Value) -> None:
    _own(cx, record)
    if record.table:
        cx.call_rule(tables.store, record.table, key, value)
    elif (constant := _constant_key(cx, key)) is UNBOUND:
        _need_constant_key(cx, record, key)
    else:
        records.set_entry(cx, record, constant, value)


def delete_item(cx: Context, record: Record, key: Value) -> None:
    _own(cx, record)
    if record.table:
        cx.call_rule(tables.remove, record.table, key)
        return
    if (constant := _constant_key(cx, key)) is UNBOUND:
        _need_constant_key(cx, record, key)

    def absent() -> NoReturn:
        raise Raised(KeyError(constant))

    regions.bound(cx, records.entry(cx, record, constant), absent)
    records.set_entry(cx, record, constant, UNBOUND)
