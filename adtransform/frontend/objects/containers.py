"""Subscripts, length and membership, and the making and changing of lists and dicts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from adtransform.frontend.core import abstract, growing, records, regions
from adtransform.frontend.core.abstract import ListsDiffer
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import NeedsConstant, Raised, evaluate_now
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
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
from adtransform.frontend.objects import (
    arrays,
    attributes,
    dicts,
    iteration,
    matrices,
    opaque,
    operators,
)
from adtransform.ir.nodes import Operand, Var, is_array, next_serial, shape_of
from adtransform.library.python import builtin
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import base

_MOST_CASES = 4  # a run-time index into more items than this goes through a run-time list


def new_list(cx: Context, values: Sequence[Value]) -> Value:
    site = cx.site(list)
    cx.first_made.setdefault(site, next_serial())
    if site in cx.hints.opaque:
        return opaque.real_object(cx, records.fixed_list(Items(tuple(values), None)), site)
    if site in cx.hints.growing:
        return growing.new(cx, values, site)
    return records.fixed_list(Items(tuple(values), site))


def replace_items(cx: Context, target: FixedList, values: Sequence[Value]) -> None:
    if target.path and not target.path.private:
        records.give_up_on(cx, target.site)
    cx.write(target.cell, Items(tuple(values), target.site))


def append(cx: Context, target: Value, value: Value) -> None:
    if isinstance(target, FixedList):
        replace_items(cx, target, (*items_of(cx, target), value))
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


def length(cx: Context, value: Value) -> Operand:
    value = opaque.observed(cx, value)
    match value:
        case Choice():
            return regions.dispatch(cx, value, lambda option: length(cx, option))
        case tuple() | FixedList():
            return len(items_of(cx, value))
        case GrowingList() | Range() | Indexed():
            return cx.indexed(value).length
        case Record():
            if value.is_dict:
                return dicts.length(cx, value)
            return attributes.call_special(cx, value, "__len__")
    if is_array(value) and shape_of(value):
        return cx.out.dim(value, 0)
    if is_opaque(value):
        return opaque.convert(cx, len, value)
    if not is_static(value):
        raise Raised(TypeError(f"object of type {class_of(value).__name__!r} has no len()"))
    return evaluate_now(len, value)


def _missing(error: Exception) -> NoReturn:
    raise Raised(error)


def _constant_slice(cx: Context, index: slice) -> slice:
    bounds = [
        b if b is None else arrays.as_index(cx, b) for b in (index.start, index.stop, index.step)
    ]
    if not is_static(tuple(bounds)):
        cx.need_constant("the bounds of this slice must be known in advance", *bounds)
    return slice(*bounds)


def get_item(cx: Context, container: Value, index: Value) -> Value:
    container, index = opaque.observed(cx, container), opaque.observed(cx, index)
    if isinstance(container, Choice) or isinstance(index, Choice):
        return regions.dispatch_all(cx, [container, index], lambda c, i: get_item(cx, c, i))
    if is_number(container) and issubclass(class_of(container), np.generic):
        container = cx.as_array(container)
    if is_array(container):
        return arrays.get_item(cx, container, index)
    if isinstance(container, Record):
        if not container.is_dict:
            return attributes.call_special(cx, container, "__getitem__", index)
        return dicts.get_item(cx, container, index)
    if isinstance(container, tuple | FixedList):
        return _from_fixed(cx, container, index)
    if isinstance(container, GrowingList | Range | range) and not is_static((container, index)):
        if isinstance(index, slice):
            return cx.call_rule(builtin.sliced, container, index)
        if isinstance(container, GrowingList):
            return growing.get(cx, container, arrays.as_index(cx, index))
        return cx.call_rule(builtin.range_item, container, arrays.as_index(cx, index))
    if base.lookup(container):  # np.r_ and its relatives
        return cx.call(container, [index], {})
    if container is np.s_:
        return index
    if is_numeric(container):
        raise Raised(TypeError(f"{class_of(container).__name__!r} object is not subscriptable"))
    if is_static((container, index)):
        return evaluate_now(operator.getitem, container, index)
    if class_of(container) is str:
        return opaque.character(cx, container, index)
    return opaque.call(cx, operator.getitem, [container, index], {})


def _from_fixed(cx: Context, sequence: Value, index: Value) -> Value:
    values = items_of(cx, sequence)
    if isinstance(index, slice):
        if isinstance(sequence, FixedList) and not is_static(index):
            return cx.call_rule(builtin.sliced, sequence, index)
        part = tuple(values)[_constant_slice(cx, index)]
        return new_list(cx, part) if isinstance(sequence, FixedList) else part
    index = arrays.as_index(cx, index)
    if not isinstance(index, Var):
        return (
            values[index]
            if -len(values) <= index < len(values)
            else _missing(IndexError("index out of range"))
        )
    if len(values) > _MOST_CASES and all(map(_is_storable, values)):
        element = growing.element_template(cx, values)
        site = sequence.site if isinstance(sequence, FixedList) else None
        if site is not None and site not in cx.hints.fixed:
            growing.learn(cx, ListsDiffer([sequence.site], element))
        return growing.get(cx, growing.new(cx, values, None, element), index)
    position = operators.select(
        cx,
        cx.apply(ops.less, index, 0),
        cx.apply(ops.add, index, len(values)),
        index,
    )

    def from_position(k: int) -> Value:
        if k == len(values):
            raise Raised(IndexError("index out of range"))
        is_here = cx.apply(ops.equal, position, k)
        return regions.branch(cx, is_here, lambda: values[k], lambda: from_position(k + 1))

    if len(values) > abstract.MOST_OPTIONS:
        if all(isinstance(value, FixedList | Record) and not value.path for value in values):
            cx.disentangle(*values)
        cx.need_constant("this index must be known in advance", index)
    return from_position(0)


def _is_storable(value: Value) -> bool:
    """Whether a copy of it in a run-time list is as good as the value itself."""
    if isinstance(value, Record):
        return bool(value.address)
    return is_numeric(value) or isinstance(value, tuple | str | GrowingList)


def set_item(cx: Context, container: Value, index: Value, value: Value) -> None:
    container, index = opaque.observed(cx, container), opaque.observed(cx, index)
    arrays.notice_rank(cx, container)
    if isinstance(container, Choice) or isinstance(index, Choice):
        regions.dispatch_all(cx, [container, index], lambda c, i: set_item(cx, c, i, value))
    elif is_array(container):
        if dialect := cx.frame.home.dialect:
            value = dialect.stored(cx, container, value)
        arrays.set_item(cx, container, index, value)
    elif isinstance(container, Record) and container.is_dict:
        dicts.set_item(cx, container, index, value)
    elif isinstance(container, Record):
        attributes.call_special(cx, container, "__setitem__", index, value)
    elif isinstance(container, GrowingList) and container.cls is list:
        if isinstance(index, slice):
            cx.call_rule(builtin.assign_slice, container, index, value)
        else:
            growing.put(cx, container, arrays.as_index(cx, index), value)
    elif isinstance(container, FixedList):
        _set_in_fixed(cx, container, index, value)
    elif is_opaque(container):
        matrices.notice_store(cx, container, value)
        opaque.store_item(cx, container, index, value)
    else:
        raise Raised(
            TypeError(f"{class_of(container).__name__!r} object does not support item assignment")
        )


def _set_in_fixed(cx: Context, target: FixedList, index: Value, value: Value) -> None:
    values = list(items_of(cx, target))
    if isinstance(index, slice):
        if not is_static(index) or isinstance(value, GrowingList):
            return cx.call_rule(builtin.assign_slice, target, index, value)  # type: ignore[no-any-return]
        value = iteration.all_items(cx, value)
    elif isinstance(index := arrays.as_index(cx, index), Var):
        try:
            element = growing.element_template(cx, [*values, value])
        except NeedsConstant as need:
            need.wanted.append(index)
            raise
        raise ListsDiffer([target.site], element)
    evaluate_now(operator.setitem, values, index, value)
    replace_items(cx, target, values)


def delete_item(cx: Context, container: Value, index: Value) -> None:
    container, index = opaque.observed(cx, container), opaque.observed(cx, index)
    if isinstance(container, Choice) or isinstance(index, Choice):
        regions.dispatch_all(cx, [container, index], lambda c, i: delete_item(cx, c, i))
    elif isinstance(container, FixedList):
        values = list(items_of(cx, container))
        if not is_static(index):
            raise ListsDiffer([container.site], growing.element_template(cx, values))
        evaluate_now(operator.delitem, values, index)
        replace_items(cx, container, values)
    elif isinstance(container, GrowingList) and isinstance(index, slice):
        cx.call_rule(builtin.delete_slice, container, index)
    elif isinstance(container, GrowingList):
        cx.call(list.pop, [container, index], {})
    elif isinstance(container, Record) and container.is_dict:
        dicts.delete_item(cx, container, index)
    elif isinstance(container, Record):
        attributes.call_special(cx, container, "__delitem__", index)
    elif is_opaque(container):
        opaque.call(cx, operator.delitem, [container, index], {})
    else:
        name = class_of(container).__name__
        raise Raised(TypeError(f"{name!r} object does not support item deletion"))


def contains(cx: Context, container: Value, item: Value) -> Value:
    container, item = opaque.observed(cx, container), opaque.observed(cx, item)
    if isinstance(container, Choice) or isinstance(item, Choice):
        return regions.dispatch_all(cx, [container, item], lambda c, i: contains(cx, c, i))
    if is_static((container, item)):
        return evaluate_now(operator.contains, container, item)
    if isinstance(container, Record) and container.is_dict:
        return dicts.contains(cx, container, item)
    if isinstance(container, Record) and attributes.defines(cx, container, "__contains__"):
        return operators.truth(cx, attributes.call_special(cx, container, "__contains__", item))
    if is_opaque(container) or isinstance(container, str):
        return opaque.convert(cx, operator.contains, container, item)
    return cx.call_rule(builtin.has_item, container, item)
