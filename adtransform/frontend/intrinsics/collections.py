"""Intrinsics that make and change lists, tuples, dicts and sets."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import OrderedDict, defaultdict

from adtransform.frontend import (
    calls,
    containers,
    dicts,
    growing,
    iteration,
    opaque,
    records,
    regions,
)
from adtransform.frontend.context import Context
from adtransform.frontend.intrinsics.table import intrinsic
from adtransform.frontend.templates import ListsDiffer
from adtransform.frontend.values import (
    Choice,
    Cursor,
    FixedList,
    GrowingList,
    Indexed,
    Record,
    Symbolic,
    Value,
    class_of,
    is_static,
)
from adtransform.ir.nodes import Var
from adtransform.ir.types import PY_INT, is_inexact
from adtransform.primitives import verbatim
from adtransform.primitives.library import builtin, mappings, tables

intrinsic(len, list.__len__)(lambda cx, value: containers.length(cx, value))
intrinsic(operator.getitem, list.__getitem__)(
    lambda cx, value, index: containers.get_item(cx, value, index)
)
intrinsic(operator.setitem, list.__setitem__)(lambda cx, *args: containers.set_item(cx, *args))
intrinsic(operator.delitem, list.__delitem__)(lambda cx, *args: containers.delete_item(cx, *args))
intrinsic(operator.contains)(lambda cx, value, item: containers.contains(cx, value, item))
intrinsic(slice)(lambda cx, *bounds: slice(*bounds))


@intrinsic(list)
def _list(cx: Context, iterable: Value = ()) -> Value:
    return containers.collect(cx, iterable)


@intrinsic(tuple)
def _tuple(cx: Context, iterable: Value = ()) -> Value:
    if not isinstance(iterable, Cursor):
        source = iteration.indexed(cx, iterable)
        if not isinstance(source.length, Var) and source.length <= iteration.SHORT_LOOP:
            return tuple(iteration.all_items(cx, source))
    items = containers.collect(cx, iterable)
    if isinstance(items, GrowingList):
        return dataclasses.replace(items, cls=tuple)
    return tuple(iteration.all_items(cx, items))


def _dict(cls: type, cx: Context, source: Value = (), /, **entries: Value) -> Value:
    made = dicts.new(cx, [], cls)
    calls.call_rule(cx, mappings.update, made, source, **entries)
    return made


intrinsic(dict, lazy=True)(functools.partial(_dict, dict))
intrinsic(OrderedDict, lazy=True)(functools.partial(_dict, OrderedDict))


@intrinsic(defaultdict)
def _defaultdict(
    cx: Context, factory: Value = None, source: Value = (), /, **entries: Value
) -> Value:
    made = dicts.new(cx, [], defaultdict, factory)
    calls.call_rule(cx, mappings.update, made, source, **entries)
    return made


@intrinsic(mappings.looked_up)
def _looked_up(cx: Context, mapping: Value, with_keys: bool) -> Value:
    keys = iteration.indexed(cx, mapping)

    def item(position: Value) -> Value:
        key = keys.item(position)
        value = containers.get_item(cx, mapping, key)
        return (key, value) if with_keys else value

    return iteration.cursor(Indexed(keys.length, item, keys.unroll))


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
    members = containers.collect(cx, iterable)
    may_change = cls is set and set in cx.lessons.opaque
    if isinstance(members, FixedList) and not may_change:
        items = containers.items(cx, members)
        if is_static(items):
            return calls.evaluate_now(frozenset, items)
    if any(isinstance(item, Record) for item in iteration.examples(cx, members)):
        cx.refuse("a set of objects is not supported", "Use a list, or a set of their indices.")
    return opaque.real_object(cx, members, cx.site(set), cls)


intrinsic(set)(functools.partial(_set, set))
intrinsic(frozenset)(functools.partial(_set, frozenset))


@intrinsic(dict.keys, OrderedDict.keys)
def _keys(cx: Context, record: Value) -> Value:
    if not isinstance(record, Record):
        return NotImplemented
    return calls.call(cx, mappings.Keys, [record], {}) if record.table else dicts.keys(cx, record)


@intrinsic(dict.__getitem__)
def _dict_item(cx: Context, record: Value, key: Value) -> Value:
    return dicts.get_item(cx, record, key) if isinstance(record, Record) else NotImplemented


@intrinsic(list.append, lazy=True)
def _append(cx: Context, target: Value, item: Value) -> None:
    regions.dispatch(
        cx, opaque.observed(cx, target), lambda option: containers.append(cx, option, item)
    )


@intrinsic(list.pop)
def _pop(cx: Context, target: Value, index: Value = -1) -> Value:
    if isinstance(target, GrowingList):
        is_last = is_static(index) and index == -1
        return (
            growing.pop(cx, target)
            if is_last
            else calls.call_rule(cx, builtin.pop_at, target, index)
        )
    if not isinstance(target, FixedList):
        return NotImplemented
    if isinstance(index, Var):
        raise ListsDiffer([target.site], growing.element_template(cx, containers.items(cx, target)))
    item = containers.get_item(cx, target, index)
    containers.delete_item(cx, target, index)
    return item
