"""The builtins and library functions that the front end answers itself.

Each returns NotImplemented for arguments that it leaves to a rule, or to ordinary Python.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend import (
    arrays,
    attributes,
    calls,
    containers,
    growing,
    iteration,
    opaque,
    operators,
    records,
    regions,
)
from adtransform.frontend.context import Context, Raised
from adtransform.frontend.templates import ListsDiffer
from adtransform.frontend.values import (
    UNBOUND,
    Builtin,
    Cursor,
    FixedList,
    GrowingList,
    Indexed,
    Range,
    Record,
    Super,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.ir import types
from adtransform.ir.nodes import Var, is_array, numeric_type, shape_of
from adtransform.ir.types import Flavor, Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays as array_ops
from adtransform.primitives import base
from adtransform.primitives.elementwise import BY_OPERATOR
from adtransform.primitives.library import builtin

Intrinsic = Callable[..., Value]
_TABLE: dict[int, Intrinsic] = {}
_LAZY: set[Intrinsic] = set()  # those that pass their arguments on without looking at them


def intrinsic(*functions: object, lazy: bool = False) -> Callable[[Intrinsic], Intrinsic]:
    def decorate(implementation: Intrinsic) -> Intrinsic:
        _TABLE.update((id(function), implementation) for function in functions)
        _LAZY.update([implementation] * lazy)
        return implementation

    return decorate


def lookup(function: object) -> Intrinsic | None:
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return functools.partial(_numpy_scalar, function)
    return _TABLE.get(id(function))


_signature = functools.lru_cache(maxsize=512)(inspect.signature)


def run(
    cx: Context, implementation: Intrinsic, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    try:
        _signature(implementation).bind(cx, *args, **kwargs)
    except TypeError:
        return NotImplemented
    if implementation in _LAZY:
        return implementation(cx, *args, **kwargs)

    def chosen(*values: Value) -> Value:
        result = implementation(cx, *values, **kwargs)
        if result is NotImplemented and any(a is not b for a, b in zip(values, seen)):
            cx.refuse("this call is not supported on a value whose type varies")
        return result

    seen = [opaque.observed(cx, arg) for arg in args]
    return regions.dispatch_all(cx, seen, chosen)


for _function in (*BY_OPERATOR, operator.matmul):
    _handler = (
        operators.unary
        if _function.__name__ in ("neg", "pos", "invert", "abs")
        else operators.binary
    )
    intrinsic(_function)(
        functools.partial(lambda h, f, cx, *args: h(cx, f, *args), _handler, _function)
    )

intrinsic(abs)(lambda cx, value: operators.unary(cx, operator.abs, value))
intrinsic(operator.not_)(lambda cx, value: operators.negation(cx, value))
intrinsic(bool)(lambda cx, value=False: operators.truth(cx, value))
intrinsic(len)(lambda cx, value: containers.length(cx, value))
intrinsic(operator.getitem)(lambda cx, value, index: containers.get_item(cx, value, index))
intrinsic(operator.index)(lambda cx, value: arrays.as_index(cx, value))
intrinsic(type)(lambda cx, value: class_of(value))
intrinsic(slice)(lambda cx, *bounds: slice(*bounds))
intrinsic(super)(lambda cx, cls, receiver: Super(cls, receiver))
intrinsic(base.is_constant, lazy=True)(lambda cx, value: is_static(value))
intrinsic(typing.cast, lazy=True)(lambda cx, _, value: value)
intrinsic(object.__init__)(lambda cx, instance: None)
intrinsic(functools.wraps)(lambda cx, wrapped: Builtin(lambda wrapper: wrapper))
intrinsic(setattr, lazy=True)(
    lambda cx, target, name, value: attributes.assign(cx, target, name, value)
)
intrinsic(object.__setattr__, lazy=True)(lambda cx, *args: attributes.assign(cx, *args, plain=True))
intrinsic(builtin.add_at)(
    lambda cx, array, index, value: arrays.set_item(cx, array, index, value, adding=True)
)


@intrinsic(base.constant)
def _constant(cx: Context, value: Value) -> Value:
    if isinstance(value, tuple | FixedList | Range):
        return tuple(_constant(cx, item) for item in iteration.all_items(cx, value))
    if not is_static(value):
        cx.need_constant("this argument must be known in advance", value)
    return value


@intrinsic(callable)
def _callable(cx: Context, value: Value) -> bool:
    return callable(value) if is_static(value) else "__call__" in dir(class_of(value))


@intrinsic(isinstance)
def _isinstance(cx: Context, value: Value, classes: Value) -> Value:
    if is_static(value):
        return calls.evaluate_now(isinstance, value, classes)
    answer = calls.evaluate_now(issubclass, class_of(value), classes)
    kind = getattr(value, "type", None)
    if isinstance(kind, Scalar) and kind.flavor is Flavor.EITHER:
        # It is a Python number on some paths and NumPy's on others; both count as the first.
        return answer or issubclass(types.PYTHON_CLASSES[kind.dtype], classes)
    return answer


@intrinsic(getattr, lazy=True)
def _getattr(cx: Context, value: Value, name: Value, default: Value = UNBOUND) -> Value:
    if not isinstance(name, str):
        return NotImplemented

    def get(option: Value) -> Value:
        if is_opaque(option) and default is not UNBOUND and not hasattr(class_of(option), name):
            return opaque.call(cx, getattr, [option, name, default], {})
        try:
            return attributes.get(cx, option, name)
        except Raised as raised:
            if default is UNBOUND or not isinstance(raised.exception, AttributeError):
                raise
            return default

    return regions.dispatch(cx, opaque.observed(cx, value), get)


@intrinsic(hasattr)
def _hasattr(cx: Context, value: Value, name: str) -> Value:
    if isinstance(value, Var) and (hasattr(class_of(value), name) or not is_opaque(value)):
        return hasattr(class_of(value), name)
    if is_opaque(value):
        return opaque.convert(cx, hasattr, value, name)
    return operators.negation(
        cx, operators.is_same(cx, _getattr(cx, value, name, _hasattr), _hasattr)
    )


def to_number(cx: Context, value: Value) -> Value:
    """What `math` functions and float() take an argument for."""

    def convert(option: Value) -> Value:
        if is_array(option):
            return arrays.only_element(
                cx, option, "only one-element arrays can be converted to numbers", TypeError
            )
        if isinstance(option, Record):
            return attributes.call_special(cx, option, "__float__")
        return option if is_number(option) else opaque.convert(cx, float, option)

    return regions.dispatch(cx, opaque.observed(cx, value), convert)


def _python_number(cls: type, cx: Context, value: Value = 0) -> Value:
    if is_static(value):
        return calls.evaluate_now(cls, value)
    if is_opaque(value):
        return opaque.convert(cx, cls, value) if cls is not complex else NotImplemented
    value = to_number(cx, value)
    if class_of(value) is cls:
        return value
    return cx.emit(array_ops.cast, value, dtype=types.PYTHON_DTYPES[cls], python=True)


for _class in (float, int, complex):
    intrinsic(_class)(functools.partial(_python_number, _class))


def _numpy_scalar(cls: type, cx: Context, value: Value = 0) -> Value:
    if is_static(value) and not isinstance(value, tuple):
        return calls.evaluate_now(cls, value)
    if is_number(value):
        return cx.emit(array_ops.cast, value, dtype=np.dtype(cls))
    return arrays.as_array(cx, value, np.dtype(cls))


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    cx: Context,
    a: Value,
    dtype: Value = None,
    order: Value = None,
    *,
    copy: Value = None,
    device: Value = None,
) -> Value:
    if order not in (None, "K", "A") or (
        is_opaque(a) and class_of(a) is not list and not hasattr(class_of(a), "__array__")
    ):
        return NotImplemented
    if is_opaque(a) and issubclass(class_of(a), np.ndarray):
        return NotImplemented  # a subclass, which asanyarray would keep
    array = arrays.as_array(cx, a, None if dtype is None else calls.evaluate_now(np.dtype, dtype))
    return cx.emit(array_ops.copy, array) if copy and array is a else array


def _on_types(function: Callable[..., Any], cx: Context, *args: Value) -> Value:
    """A function that looks only at its arguments' types."""
    values = [
        arrays.as_array(cx, arg)
        if isinstance(arg, FixedList | GrowingList | tuple) and function is not np.isscalar
        else arg
        for arg in args
    ]
    if not all(is_numeric(value) or is_static(value) for value in values):
        return False if function is np.isscalar and not is_opaque(values[0]) else NotImplemented
    samples = [types.sample(numeric_type(v)) if isinstance(v, Var) else v for v in values]
    return calls.evaluate_now(function, *samples)


for _function in (
    np.result_type,
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
    np.ndim,
    np.can_cast,
    np.common_type,
):
    intrinsic(_function)(functools.partial(_on_types, _function))


@intrinsic(np.iterable)
def _iterable(cx: Context, value: Value) -> bool:
    return bool(shape_of(value)) if is_numeric(value) else hasattr(class_of(value), "__iter__")


@intrinsic(np.errstate)
def _errstate(cx: Context, **settings: Value) -> Value:
    if not all(setting in ("ignore", "warn") for setting in settings.values()):
        cx.refuse(
            "np.errstate is only supported with 'ignore' and 'warn'", "Test the values instead."
        )
    cx.ignored_warnings.update(name for name, setting in settings.items() if setting == "ignore")
    return np.errstate


@intrinsic(range)
def _range(cx: Context, *bounds: Value) -> Value:
    numbers = [arrays.as_index(cx, bound) for bound in bounds]
    calls.evaluate_now(range, *(1 if isinstance(n, Var) else n for n in numbers))
    return Range(
        *(
            numbers + [1]
            if len(numbers) == 2
            else [0, *numbers, 1]
            if len(numbers) == 1
            else numbers
        )
    )


def _is_generator(cx: Context, value: Value) -> bool:
    return isinstance(value, Cursor) and not isinstance(cx.read(value.source), Indexed)


@intrinsic(zip)
def _zip(cx: Context, *iterables: Value, strict: bool = False) -> Value:
    if len({id(each) for each in iterables if isinstance(each, Cursor)}) < sum(
        isinstance(each, Cursor) for each in iterables
    ):
        cx.refuse("zip cannot read the same iterator twice")
    sources = [iteration.indexed(cx, iterable) for iterable in iterables]
    length = sources[0].length if sources else 0

    def complain() -> None:
        raise Raised(ValueError("zip() arguments have different lengths"))

    for other in (source.length for source in sources[1:]):
        if strict:
            regions.branch(
                cx, operators.apply(cx, ops.not_equal, length, other), complain, lambda: None
            )
        length = operators.select(cx, operators.apply(cx, ops.less, other, length), other, length)
    unroll = min((source.unroll for source in sources if source.unroll), default=0)
    return iteration.cursor(Indexed(length, lambda k: tuple(s.item(k) for s in sources), unroll))


@intrinsic(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = 0) -> Value:
    if _is_generator(cx, iterable):
        return calls.call_rule(cx, builtin.numbered, iterable, start)
    source = iteration.indexed(cx, iterable)
    return iteration.cursor(
        Indexed(
            source.length,
            lambda k: (operators.apply(cx, ops.add, k, start), source.item(k)),
            source.unroll,
        )
    )


@intrinsic(reversed)
def _reversed(cx: Context, sequence: Value) -> Value:
    if isinstance(sequence, Range) and not isinstance(sequence.step, Var) and sequence.step == 1:
        stop, start = (
            operators.apply(cx, ops.subtract, bound, 1) for bound in (sequence.start, sequence.stop)
        )
        return Range(start, stop, -1)
    source = iteration.indexed(cx, sequence)
    last = operators.apply(cx, ops.subtract, source.length, 1)
    return iteration.cursor(
        Indexed(
            source.length,
            lambda k: source.item(operators.apply(cx, ops.subtract, last, k)),
            source.unroll,
        )
    )


@intrinsic(iter)
def _iter(cx: Context, iterable: Value) -> Value:
    if is_opaque(iterable):
        return NotImplemented
    return (
        iterable
        if isinstance(iterable, Cursor)
        else iteration.cursor(iteration.indexed(cx, iterable))
    )


@intrinsic(next)
def _next(cx: Context, iterator: Value, default: Value = UNBOUND) -> Value:
    def exhausted() -> Value:
        if default is UNBOUND:
            raise Raised(StopIteration())
        return default

    if isinstance(iterator, Record):
        return attributes.call_special(cx, iterator, "__next__")
    return (
        iteration.advance(cx, iterator, exhausted)
        if isinstance(iterator, Cursor)
        else NotImplemented
    )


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


@intrinsic(functools.partial, lazy=True)
def _partial(cx: Context, function: Value, /, *args: Value, **keywords: Value) -> Value:
    return Builtin(
        lambda *more, **named: calls.call(cx, function, [*args, *more], keywords | named)
    )


def call_partial(partial: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return partial.func(*partial.args, *args, **{**partial.keywords, **keywords})


@intrinsic(dataclasses.replace)
def _replace(cx: Context, instance: Value, /, **changes: Value) -> Value:
    if not isinstance(instance, Record):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(instance.cls) if field.init]
    fields = {name: attributes.get(cx, instance, name) for name in names}
    return calls.call(cx, instance.cls, [], fields | changes)


def _copy(deep: bool, cx: Context, value: Value) -> Value:
    def inner(item: Value, step: object) -> Value:
        with cx.at(step):
            return regions.dispatch(cx, item, lambda v: _copy(deep, cx, v)) if deep else item

    if is_array(value):
        return cx.emit(array_ops.copy, value)
    if isinstance(value, tuple):
        return like_tuple(type(value), [inner(item, k) for k, item in enumerate(value)])
    if isinstance(value, FixedList | GrowingList):
        return calls.call_rule(cx, builtin.copied, value, copy.deepcopy if deep else None)
    if isinstance(value, Record) and not any(
        attributes.defines(cx, value, n) for n in ("__copy__", "__deepcopy__")
    ):
        entries = {key: inner(item, key) for key, item in records.stored(cx, value).items()}
        return records.new_record(value.cls, entries, cx.site(value.cls))
    return (
        opaque.call(cx, copy.deepcopy if deep else copy.copy, [value], {})
        if is_opaque(value) or isinstance(value, Record)
        else value
    )


intrinsic(copy.copy)(functools.partial(_copy, False))
intrinsic(copy.deepcopy)(functools.partial(_copy, True))
