"""Intrinsics that make and change lists, tuples, dicts and sets."""

from __future__ import annotations

import dataclasses
import operator

from adtransform.frontend import (
    calls,
    containers,
    growing,
    iteration,
    opaque,
    regions,
)
from adtransform.frontend.context import Context
from adtransform.frontend.intrinsics.table import intrinsic
from adtransform.frontend.templates import ListsDiffer
from adtransform.frontend.values import (
    Cursor,
    FixedList,
    GrowingList,
    Record,
    Value,
    is_static,
)
from adtransform.ir.nodes import Var
from adtransform.primitives.library import builtin

intrinsic(len)(lambda cx, value: containers.length(cx, value))
intrinsic(operator.getitem)(lambda cx, value, index: containers.get_item(cx, value, index))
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


@intrinsic(dict, lazy=True)
def _dict(cx: Context, source: Value = (), /, **entries: Value) -> Value:
    made = containers.new_dict(cx, [])
    calls.call_rule(cx, builtin.update, made, source, **entries)
    return made


@intrinsic(set, frozenset)
def _set(cx: Context, iterable: Value = ()) -> Value:
    """A set of constants is one too, until something tries to change it."""
    members = containers.collect(cx, iterable)
    if (
        isinstance(members, FixedList)
        and (items := containers.items(cx, members))
        and is_static(items)
    ):
        return calls.evaluate_now(frozenset, items)
    return opaque.real_object(cx, members, cx.site(set), set)


@intrinsic(dict.keys)
def _keys(cx: Context, record: Value) -> Value:
    return containers.keys(cx, record) if isinstance(record, Record) else NotImplemented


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
