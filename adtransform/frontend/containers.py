"""Subscripts, length and membership, and the making and changing of lists and dicts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from adtransform.frontend import (
    arrays,
    attributes,
    calls,
    growing,
    iteration,
    opaque,
    operators,
    records,
    regions,
    templates,
)
from adtransform.frontend.context import Context, NeedsConstant, Raised
from adtransform.frontend.templates import ListsDiffer
from adtransform.frontend.values import (
    UNBOUND,
    Choice,
    FixedList,
    GrowingList,
    Indexed,
    Items,
    Range,
    Record,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
    is_static,
)
from adtransform.ir.nodes import Operand, Var, is_array, shape_of
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import base
from adtransform.primitives.library import builtin

_MOST_CASES = 4  # a run-time index into more items than this goes through a run-time list


def new_list(cx: Context, values: Sequence[Value]) -> Value:
    site = cx.site(list)
    if site in cx.lessons.opaque:
        return opaque.real_object(cx, records.fixed_list(Items(tuple(values), None)), site)
    if site in cx.lessons.growing:
        return growing.new(cx, values, site)
    return records.fixed_list(Items(tuple(values), site))


def new_dict(cx: Context, entries: Sequence[tuple[Value, Value]]) -> Value:
    site = cx.site(dict)
    made: Value = records.new_record(dict, {}, site)
    if site in cx.lessons.opaque:
        made = opaque.real_object(cx, made, site)
    for key, value in entries:
        set_item(cx, made, key, value)
    return made


def items(cx: Context, sequence: Value) -> tuple[Value, ...]:
    values: tuple[Value, ...] = (
        sequence if isinstance(sequence, tuple) else cx.read(sequence.cell).values
    )
    return values


def replace_items(cx: Context, target: FixedList, values: Sequence[Value]) -> None:
    if target.path and not target.path.private:
        records.give_up_on(cx, target.site)
    cx.write(target.cell, Items(tuple(values), target.site))


def append(cx: Context, target: Value, value: Value) -> None:
    if isinstance(target, FixedList):
        replace_items(cx, target, (*items(cx, target), value))
    elif isinstance(target, GrowingList):
        growing.append(cx, target, value)
    else:
        opaque.call(cx, list.append, [target, value], {})


def collect(cx: Context, iterable: Value) -> Value:
    """list(iterable)."""
    with cx.at(collect):
        made = new_list(cx, ())

    def add(item: Value) -> bool:
        append(cx, made, item)
        return True

    iteration.for_each(cx, iterable, add)
    return made


def keys(cx: Context, record: Record) -> tuple[Value, ...]:
    entries = records.stored(cx, record)
    for value in entries.values():
        if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
            cx.need_constant("which keys this dict has is only known at run time", value.tag)
    return tuple(entries)


def length(cx: Context, value: Value) -> Operand:
    value = opaque.observed(cx, value)
    match value:
        case Choice():
            return regions.dispatch(cx, value, lambda option: length(cx, option))
        case tuple() | FixedList():
            return len(items(cx, value))
        case GrowingList() | Range() | Indexed():
            return iteration.indexed(cx, value).length
        case Record():
            return (
                len(keys(cx, value))
                if value.is_dict
                else attributes.call_special(cx, value, "__len__")
            )
    if is_array(value) and shape_of(value):
        return cx.out.dim(value, 0)
    if is_opaque(value):
        return opaque.convert(cx, len, value)
    if not is_static(value):
        raise Raised(TypeError(f"object of type {class_of(value).__name__!r} has no len()"))
    return calls.evaluate_now(len, value)


def _missing(error: Exception) -> NoReturn:
    raise Raised(error)


def _constant_slice(cx: Context, index: slice) -> slice:
    bounds = [
        b if b is None else arrays.as_index(cx, b) for b in (index.start, index.stop, index.step)
    ]
    if not is_static(tuple(bounds)):
        cx.need_constant("the bounds of this slice must be known in advance", *bounds)
    return slice(*bounds)


def _by_key(cx: Context, record: Record, key: Value, use: Any, otherwise: Any) -> Value:
    """Compare a run-time key with each key of the dict in turn."""

    def search(candidates: tuple[Value, ...]) -> Value:
        if not candidates:
            return otherwise()
        found = operators.truth(cx, operators.binary(cx, operator.eq, key, candidates[0]))
        return regions.branch(cx, found, lambda: use(candidates[0]), lambda: search(candidates[1:]))

    return search(keys(cx, record))


def get_item(cx: Context, container: Value, index: Value) -> Value:
    container, index = opaque.observed(cx, container), opaque.observed(cx, index)
    if isinstance(container, Choice) or isinstance(index, Choice):
        return regions.dispatch_all(cx, [container, index], lambda c, i: get_item(cx, c, i))
    if is_number(container) and issubclass(class_of(container), np.generic):
        container = arrays.as_array(cx, container)
    if is_array(container):
        return arrays.get_item(cx, container, index)
    if isinstance(container, Record):
        if not container.is_dict:
            return attributes.call_special(cx, container, "__getitem__", index)
        if not is_static(index):
            return _by_key(
                cx,
                container,
                index,
                lambda k: get_item(cx, container, k),
                lambda: _missing(KeyError()),
            )
        value = cx.read(records.cell_of(cx, container, index))
        return regions.bound(cx, value, lambda: _missing(KeyError(index)))
    if isinstance(container, tuple | FixedList):
        return _from_fixed(cx, container, index)
    if isinstance(container, GrowingList | Range | range) and not is_static((container, index)):
        if isinstance(index, slice):
            return calls.call_rule(cx, builtin.sliced, container, index)
        if isinstance(container, GrowingList):
            return growing.get(cx, container, arrays.as_index(cx, index))
        return calls.call_rule(cx, builtin.range_item, container, arrays.as_index(cx, index))
    if base.lookup(container):  # np.r_ and its relatives
        return calls.call(cx, container, [index], {})
    if container is np.s_:
        return index
    if is_numeric(container):
        raise Raised(TypeError(f"{class_of(container).__name__!r} object is not subscriptable"))
    if is_static((container, index)):
        return calls.evaluate_now(operator.getitem, container, index)
    return opaque.call(cx, operator.getitem, [container, index], {})


def _from_fixed(cx: Context, sequence: Value, index: Value) -> Value:
    values = items(cx, sequence)
    if isinstance(index, slice):
        if isinstance(sequence, FixedList) and not is_static(index):
            return calls.call_rule(cx, builtin.sliced, sequence, index)
        part = tuple(values)[_constant_slice(cx, index)]
        return new_list(cx, part) if isinstance(sequence, FixedList) else part
    index = arrays.as_index(cx, index)
    if not isinstance(index, Var):
        return (
            values[index]
            if -len(values) <= index < len(values)
            else _missing(IndexError("index out of range"))
        )
    if len(values) > _MOST_CASES and all(is_numeric(v) or isinstance(v, tuple) for v in values):
        element = growing.element_template(cx, values)
        if isinstance(sequence, FixedList) and sequence.site is not None:
            growing.learn(cx, ListsDiffer([sequence.site], element))
        return growing.get(cx, growing.new(cx, values, None, element), index)
    position = operators.select(
        cx,
        operators.apply(cx, ops.less, index, 0),
        operators.apply(cx, ops.add, index, len(values)),
        index,
    )

    def from_position(k: int) -> Value:
        if k == len(values):
            raise Raised(IndexError("index out of range"))
        is_here = operators.apply(cx, ops.equal, position, k)
        return regions.branch(cx, is_here, lambda: values[k], lambda: from_position(k + 1))

    if len(values) > templates.MOST_OPTIONS:
        cx.need_constant("this index must be known in advance", index)
    return from_position(0)


def set_item(cx: Context, container: Value, index: Value, value: Value) -> None:
    container, index = opaque.observed(cx, container), opaque.observed(cx, index)
    if isinstance(container, Choice) or isinstance(index, Choice):
        regions.dispatch_all(cx, [container, index], lambda c, i: set_item(cx, c, i, value))
    elif is_array(container):
        arrays.set_item(cx, container, index, value)
    elif isinstance(container, Record) and container.is_dict:
        if not is_static(index):
            _need_constant_key(cx, container, index)
        records.set_entry(cx, container, index, value)
    elif isinstance(container, Record):
        attributes.call_special(cx, container, "__setitem__", index, value)
    elif isinstance(container, GrowingList) and container.cls is list:
        if isinstance(index, slice):
            calls.call_rule(cx, builtin.assign_slice, container, index, value)
        else:
            growing.put(cx, container, arrays.as_index(cx, index), value)
    elif isinstance(container, FixedList):
        _set_in_fixed(cx, container, index, value)
    elif is_opaque(container):
        opaque.call(cx, operator.setitem, [container, index, value], {})
    else:
        raise Raised(
            TypeError(f"{class_of(container).__name__!r} object does not support item assignment")
        )


def _need_constant_key(cx: Context, record: Record, key: Value) -> NoReturn:
    if cx.out.location in cx.lessons.hopeless:
        records.give_up_on(cx, record.site)
    cx.need_constant(
        "the keys of this dict must be known in advance",
        *(key if isinstance(key, tuple) else [key]),
    )


def _set_in_fixed(cx: Context, target: FixedList, index: Value, value: Value) -> None:
    values = list(items(cx, target))
    if isinstance(index, slice):
        index, value = _constant_slice(cx, index), iteration.all_items(cx, value)
    elif isinstance(index := arrays.as_index(cx, index), Var):
        try:
            element = growing.element_template(cx, [*values, value])
        except NeedsConstant as need:
            need.wanted.append(index)
            raise
        raise ListsDiffer([target.site], element)
    calls.evaluate_now(operator.setitem, values, index, value)
    replace_items(cx, target, values)


def delete_item(cx: Context, container: Value, index: Value) -> None:
    if isinstance(container, FixedList):
        values = list(items(cx, container))
        index = (
            _constant_slice(cx, index) if isinstance(index, slice) else arrays.as_index(cx, index)
        )
        if isinstance(index, Var):
            raise ListsDiffer([container.site], growing.element_template(cx, values))
        calls.evaluate_now(operator.delitem, values, index)
        replace_items(cx, container, values)
    elif isinstance(container, GrowingList) and not isinstance(index, slice):
        calls.call(cx, list.pop, [container, index], {})
    elif isinstance(container, Record) and container.is_dict and is_static(index):
        get_item(cx, container, index)
        records.set_entry(cx, container, index, UNBOUND)
    elif is_opaque(container):
        opaque.call(cx, operator.delitem, [container, index], {})
    else:
        cx.refuse("this item cannot be deleted")


def contains(cx: Context, container: Value, item: Value) -> Value:
    container, item = opaque.observed(cx, container), opaque.observed(cx, item)
    if isinstance(container, Choice) or isinstance(item, Choice):
        return regions.dispatch_all(cx, [container, item], lambda c, i: contains(cx, c, i))
    if is_static((container, item)):
        return calls.evaluate_now(operator.contains, container, item)
    if isinstance(container, Record) and container.is_dict and is_static(item):
        value = cx.read(records.cell_of(cx, container, item))
        return regions.dispatch(cx, value, lambda option: option is not UNBOUND)
    if isinstance(container, Record) and attributes.defines(cx, container, "__contains__"):
        return operators.truth(cx, attributes.call_special(cx, container, "__contains__", item))
    if is_opaque(container) or isinstance(container, str):
        return opaque.convert(cx, operator.contains, container, item)
    return calls.call_rule(cx, builtin.has_item, container, item)
