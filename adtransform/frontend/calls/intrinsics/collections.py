"""Intrinsics that make and change lists, tuples, dicts and sets."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import OrderedDict, defaultdict

from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core import growing, records, regions
from adtransform.frontend.core.abstract import ListsDiffer
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import evaluate_now
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    Choice,
    Cursor,
    FixedList,
    GrowingList,
    Indexed,
    Record,
    Symbolic,
    Value,
    class_of,
    cursor,
    is_static,
)
from adtransform.frontend.objects import containers, dicts, iteration, opaque
from adtransform.ir.nodes import Var
from adtransform.ir.types import PY_INT, is_inexact
from adtransform.library.python import builtin, mappings, tables
from adtransform.primitives import verbatim

intrinsic(len, list.__len__)(lambda cx, value: cx.length(value))
intrinsic(operator.getitem, list.__getitem__)(lambda cx, value, index: cx.get_item(value, index))
intrinsic(operator.setitem, list.__setitem__)(lambda cx, *args: cx.set_item(*args))
intrinsic(operator.delitem, list.__delitem__)(lambda cx, *args: containers.delete_item(cx, *args))
intrinsic(operator.contains)(lambda cx, value, item: containers.contains(cx, value, item))
intrinsic(slice)(lambda cx, *bounds: slice(*bounds))


@intrinsic(list)
def _list(cx: Context, iterable: Value = ()) -> Value:
    return cx.collect(iterable)


@intrinsic(tuple)
def _tuple(cx: Context, iterable: Value = ()) -> Value:
    if not isinstance(iterable, Cursor):
        source = cx.indexed(iterable)
        if not isinstance(source.length, Var) and source.length <= iteration.SHORT_LOOP:
            return tuple(iteration.all_items(cx, source))
    items = cx.collect(iterable)
    if isinstance(items, GrowingList):
        return dataclasses.replace(items, cls=tuple)
    return tuple(iteration.all_items(cx, items))


def _dict(cls: type, cx: Context, source: Value = (), /, **entries: Value) -> Value:
    made = dicts.new(cx, [], cls)
    cx.call_rule(mappings.update, made, source, **entries)
    return made


intrinsic(dict, lazy=True)(functools.partial(_dict, dict))
intrinsic(OrderedDict, lazy=True)(functools.partial(_dict, OrderedDict))


@intrinsic(defaultdict)
def _defaultdict(
    cx: Context, factory: Value = None, source: Value = (), /, **entries: Value
) -> Value:
    made = dicts.new(cx, [], defaultdict, factory)
    cx.call_rule(mappings.update, made, source, **entries)
    return made


@intrinsic(mappings.looked_up)
def _looked_up(cx: Context, mapping: Value, with_keys: bool) -> Value:
    keys = cx.indexed(mapping)

    def item(position: Value) -> Value:
        key = keys.item(position)
        value = cx.get_item(mapping, key)
        return (key, value) if with_keys else value

    return cursor(Indexed(keys.length, item, keys.unroll))


@intrinsic(tables.new_slots)
def _new_slots(cx: Context) -> Value:
    return opaque.real_object(cx, (), cx.site(), dict)


@intrinsic(tables.ask_slots)
def _ask_slots(cx: Context, method: Value, slots: Value, key: Value, default: Value) -> Value:
    def check(part: Value) -> None:
        if isinstance(part, tuple | Choice):
            for inner in records.held_by(part):
                check(inner)
        elif isinstance(part, Symbolic):
            cx.refuse(f"a {class_of(part).__name__} cannot be the key of this dict")
        elif isinstance(part, Var) and is_inexact(part.type):
            inexact.append(part)

    inexact: list[Var] = []
    check(key)
    # Two keys may be equal and yet have different derivatives, so those that have any are refused.
    op = verbatim.invoke if inexact else verbatim.observe
    refusal = cx.error(
        "a differentiated value cannot be the key of a dict",
        "Use stop_gradient(value) as the key.",
    )
    args = [slots, key, default]
    return opaque.typed_call(cx, op, method, args, PY_INT, is_harmless=True, refusal=refusal)


def _set(cls: type, cx: Context, iterable: Value = ()) -> Value:
    """A set of constants is one too, until something tries to change a set."""
    members = cx.collect(iterable)
    may_change = cls is set and set in cx.hints.opaque
    if isinstance(members, FixedList) and not may_change:
        items = items_of(cx, members)
        if is_static(items):
            return evaluate_now(frozenset, items)
    if any(isinstance(item, Record) for item in iteration.examples(cx, members)):
        cx.refuse("a set of objects is not supported", "Use a list, or a set of their indices.")
    return opaque.real_object(cx, members, cx.site(set), cls)


intrinsic(set)(functools.partial(_set, set))
intrinsic(frozenset)(functools.partial(_set, frozenset))


@intrinsic(dict.keys, OrderedDict.keys)
def _keys(cx: Context, record: Value) -> Value:
    if not isinstance(record, Record):
        return NotImplemented
    return cx.call(mappings.Keys, [record], {}) if record.table else dicts.keys(cx, record)


@intrinsic(dict.__getitem__)
def _dict_item(cx: Context, record: Value, key: Value) -> Value:
    return dicts.get_item(cx, record, key) if isinstance(record, Record) else NotImplemented


@intrinsic(dict.__setitem__, OrderedDict.__setitem__, lazy=True)
def _set_dict_item(cx: Context, record: Value, key: Value, value: Value) -> Value:
    return cx.set_item(record, key, value) if isinstance(record, Record) else NotImplemented


@intrinsic(list.append, lazy=True)
def _append(cx: Context, target: Value, item: Value) -> None:
    regions.dispatch(
        cx, opaque.observed(cx, target), lambda option: containers.append(cx, option, item)
    )


@intrinsic(list.pop)
def _pop(cx: Context, target: Value, index: Value = -1) -> Value:
    if isinstance(target, GrowingList):
        is_last = is_static(index) and index == -1
        return growing.pop(cx, target) if is_last else cx.call_rule(builtin.pop_at, target, index)
    if not isinstance(target, FixedList):
        return NotImplemented
    if isinstance(index, Var):
        raise ListsDiffer([target.site], growing.element_template(cx, items_of(cx, target)))
    item = cx.get_item(target, index)
    containers.delete_item(cx, target, index)
    return item
