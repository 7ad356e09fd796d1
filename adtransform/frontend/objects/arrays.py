"""Arrays: making them from other values, and NumPy's indexing."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from adtransform.frontend.core import regions
from adtransform.frontend.core.abstract import Either, Packer, Same, leaf_types
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    Choice,
    FixedList,
    GrowingList,
    Range,
    Record,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
)
from adtransform.frontend.objects import array_likes, attributes, opaque
from adtransform.ir import control
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Operand,
    Var,
    dtype_of,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.types import FLOAT64, INT64, DType
from adtransform.library.numpy import creation
from adtransform.library.python import subclasses
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import Primitive
from adtransform.primitives.lists import ListOp


def as_array(cx: Context, value: Value, dtype: DType | None = None) -> Value:
    """np.asarray: the same array if it already is one."""
    value = opaque.observed(cx, value)
    if isinstance(value, Choice):
        return regions.dispatch(cx, value, lambda option: as_array(cx, option, dtype))
    if dtype is not None and dtype.kind not in "biufc":
        cx.refuse(f"arrays of {dtype} are not supported")
    if isinstance(value, range):
        value = Range(value.start, value.stop, value.step)
    if is_number(value):
        value = cx.emit(arrays.copy, value)
    elif isinstance(value, Range):
        value = cx.call(np.arange, [value.start, value.stop, value.step], {})
    elif isinstance(value, GrowingList):
        value = cx.call_rule(creation.array_from_list, value, _first_stand_in(cx, value))
    elif isinstance(value, tuple | FixedList):
        return _from_nested(cx, value, dtype)
    elif isinstance(value, Record) and array_likes.is_subclass(value):
        # In a list, or stored in an array, NumPy converts one with no axes by its own method.
        is_converted = attributes.defines(cx, value, "__float__")
        value = array_likes.numbers_of(cx, value)
        if is_converted and not shape_of(value):
            cx.refuse("NumPy may convert this with float()", "Use np.asarray or float on it.")
    elif isinstance(value, Record) and attributes.defines(cx, value, "__array__"):
        value = attributes.call_special(cx, value, "__array__")
    elif (
        isinstance(value, Record) and hasattr(class_of(value), "__getitem__") and not value.is_dict
    ):
        return as_array(cx, cx.collect(value), dtype)
    elif is_opaque(value):
        made = opaque.observed(cx, opaque.call(cx, np.asarray, [value], {}, typed=False))
        return regions.dispatch(cx, made, lambda option: _numeric_array(cx, option, dtype))
    return _numeric_array(cx, value, dtype)


def _numeric_array(cx: Context, value: Value, dtype: DType | None) -> Value:
    if not is_array(value):
        cx.refuse(f"an array of {class_of(value).__name__} objects is not supported")
    is_ready = dtype is None or dtype == dtype_of(value)
    return value if is_ready else cx.emit(arrays.cast, value, dtype=dtype)


def _first_stand_in(cx: Context, source: GrowingList) -> Value:
    """A value of the kind that the list holds, which can be had even if it is empty."""
    packer, element = Packer(cx), source.element
    if isinstance(element, Either):  # a placeholder such as None is refused if it is still there
        element = next((o for o in element.options if not isinstance(o, Same)), None)
    leaves = (arrays.stand_in(cx.out, type_) for type_ in leaf_types(element))
    return packer.rebuild(element, leaves) if element else 0.0


def _from_nested(cx: Context, value: Value, dtype: DType | None) -> Value:
    def flattened(item: Value) -> tuple[tuple[int, ...], list[Value]]:
        if not isinstance(item, tuple | FixedList):
            return (), [opaque.observed(cx, item)]
        parts = [flattened(inner) for inner in items_of(cx, item)]
        if len({shape for shape, _ in parts}) > 1:
            return (len(parts),), list(items_of(cx, item))
        return (len(parts), *(parts[0][0] if parts else ())), [x for _, xs in parts for x in xs]

    def pack(*items: Value) -> Value:
        items = tuple(cx.get_item(v, ()) if is_array(v) and not shape_of(v) else v for v in items)
        if all(map(is_number, items)):
            implied = np.result_type(*map(dtype_of, items)) if items else FLOAT64
            return cx.emit(arrays.pack, *items, shape=shape, dtype=dtype or implied)
        rows = tuple(as_array(cx, row) for row in items_of(cx, value))
        return as_array(cx, cx.call_rule(creation.array_from_rows, rows), dtype)

    shape, leaves = flattened(value)
    return regions.dispatch_all(cx, leaves, pack)


def as_operand(cx: Context, value: Value) -> Value:
    """What a NumPy function makes of an argument: numbers stay numbers."""
    value = opaque.observed(cx, value)
    return regions.dispatch(cx, value, lambda v: v if is_numeric(v) else as_array(cx, v))


def only_element(
    cx: Context, array: Var, complaint: str, error: type[Exception] = ValueError
) -> Operand:
    def complain() -> NoReturn:
        raise Raised(error(complaint))

    for length in cx.out.shape(array):
        regions.branch(cx, cx.apply(ops.not_equal, length, 1), complain, lambda: None)
    rank = len(shape_of(array))
    return cx.emit(indexing.load, array, *[0] * rank, pattern="i" * rank)


def of_rank_zero(cx: Context, value: Value) -> Value:
    """What NumPy gives as an array with no axes. It is a number until the program could tell."""
    if not is_number(value):
        return value
    if cx.hints.boxed:
        return cx.emit(arrays.copy, value)
    if not isinstance(value, Var):
        value = cx.emit(arrays.cast, value, dtype=dtype_of(value))
    cx.facts.unboxed.add(value)
    return value


def reshaped_in_place(cx: Context, array: Var, shape: Value) -> Value:
    """`array.shape = shape`. The result takes its place, and it may not be used again."""
    statements, made = cx.out.current.statements, array.definition
    since = statements[statements.index(made) :] if made in statements else []
    users = [s for s in since if s is made or array in Block([], [s]).free_variables()]
    is_only_name = users and all(
        isinstance(s.op, Primitive)
        and not isinstance(s.op, ListOp)
        and s.op.aliasing is Aliasing.FRESH
        for s in users
    )
    if not is_only_name or cx.catchers:
        return cx.call_rule(subclasses.with_same_shape, array, shape)
    reshaped = cx.call_rule(subclasses.reshaped_in_place, array, shape)
    if reshaped is not array:
        cx.facts.has_retired = True
        cx.out.remember(("retired", array), True)
    return reshaped


def merged_from(cx: Context, value: Value) -> list[Var]:
    """It, and the values that branches and loops may have passed on as it."""
    found = variables([value])
    for var in found:
        step, sources = var.definition, list(cx.facts.origins.get(var, ()))
        if step and step.blocks:
            position = step.results.index(var) - len(step.results)
            sources += [inner.yields[position] for inner in step.blocks if inner.yields]
            sources += step.args[position:][:1] * (step.op in control.LOOPS)
        found += [source for source in variables(sources) if source not in found]
    return found


def notice_rank(cx: Context, value: Value) -> None:
    """The program does something that tells a number from an array of rank 0."""
    if (
        cx.facts.unboxed
        and is_number(value)
        and not cx.facts.unboxed.isdisjoint(merged_from(cx, value))
    ):
        cx.hints.boxed = True
        raise Restart


def notice_class(cx: Context, value: Value) -> None:
    """The program asks for the class of a number, which may have been widened from an int."""
    notice_rank(cx, value)
    if is_number(value) and dtype_of(value).kind == "f" and not cx.frame.is_rule:
        keep_numbers_apart(cx, merged_from(cx, value))


def keep_numbers_apart(cx: Context, sources: Collection[Var]) -> None:
    def is_merged(var: Var) -> bool:
        step = var.definition
        return var in cx.facts.origins or bool(
            step and (step.blocks or isinstance(step.op, ListOp))
        )

    if cx.has_widened and not cx.hints.numbers_apart and any(map(is_merged, sources)):
        cx.hints.numbers_apart = True
        raise Restart


def reject_float(cx: Context, value: Value, error: Exception) -> NoReturn:
    """A float is used to count or index. If it began as an integer in `wrt`, it stays one."""
    sources = cx.provenance([value]) if isinstance(value, Var) else set()
    counts = {site for var, site in cx.facts.promoted.items() if var in sources}
    if not counts <= cx.hints.counts:
        cx.hints.counts |= counts
        raise Restart
    keep_numbers_apart(cx, sources)
    cx.note_use(value, "count")
    raise Raised(error)


def as_index(cx: Context, value: Value, error: type[Exception] = TypeError) -> Operand:
    value = opaque.observed(cx, value)
    if isinstance(value, Choice):
        return regions.dispatch(cx, value, lambda option: as_index(cx, option, error))
    if is_array(value) and not shape_of(value):
        value = cx.emit(indexing.load, value, pattern="")
    if isinstance(value, Record) and attributes.defines(cx, value, "__index__"):
        return attributes.call_special(cx, value, "__index__")
    if not isinstance(value, Var) and hasattr(type(value), "__index__"):
        return value.__index__()
    if not is_number(value) or dtype_of(value).kind not in "biu":
        name = class_of(value).__name__
        reject_float(cx, value, error(f"{name!r} object cannot be interpreted as an integer"))
    return (
        value if dtype_of(value) == INT64 else cx.emit(arrays.cast, value, dtype=INT64, python=True)
    )


def _parse_index(cx: Context, array: Var, parts: Sequence[Value]) -> tuple[str, list[Operand]]:
    letters: list[str] = []
    operands: list[list[Operand]] = []
    reached = 0
    for part in parts:
        part = array_likes.numbers_of(cx, part) if isinstance(part, Record) else part
        if isinstance(part, tuple | FixedList | GrowingList | Range | range) or is_opaque(part):
            is_empty = isinstance(part, tuple | FixedList) and not items_of(cx, part)
            part = as_array(cx, part, INT64 if is_empty else None)
        if part is None or part is Ellipsis:
            letter, given = "n" if part is None else ".", []
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            letter, given = "s", [b if b is None else as_index(cx, b) for b in bounds]
        elif is_numeric(part) and dtype_of(part).kind == "b":
            letter, given = "m", [part]
            if not shape_of(part):
                return "?", [part]
        elif is_array(part) and shape_of(part):
            if dtype_of(part).kind not in "iu":
                reject_float(cx, part, IndexError("arrays used as indices must be of integer type"))
            letter, given = "a", [part]
        else:
            letter, given = "i", [as_index(cx, part, IndexError)]
        reached += len(shape_of(part)) if letter == "m" else letter in "isa"
        letters.append(letter)
        operands.append(given)
    if letters.count(".") > 1:
        raise Raised(IndexError("an index can only have a single ellipsis"))
    if "." in letters:
        at, count = letters.index("."), max(len(shape_of(array)) - reached, 0)
        letters[at : at + 1], operands[at : at + 1] = "s" * count, [[None] * 3] * count
    while (
        letters
        and letters[-1] == "s"
        and all(bound is None for bound in operands[-1])
        and reached <= len(shape_of(array))
    ):
        del letters[-1], operands[-1]
    return "".join(letters), [operand for given in operands for operand in given]


def _with_index(cx: Context, array: Var, index: Value, use: Any) -> Value:
    parts = [
        opaque.observed(cx, part) for part in (index if isinstance(index, tuple) else (index,))
    ]

    def parsed(*chosen: Value) -> Value:
        pattern, operands = _parse_index(cx, array, chosen)
        if pattern == "?":  # a 0-d mask adds an axis of length 0 or 1
            if len(chosen) > 1:
                cx.refuse("a scalar boolean index can only be used alone")
            mask = cx.emit(
                arrays.pack,
                as_operand(cx, cx.get_item(as_array(cx, operands[0]), ())),
                shape=(1,),
                dtype=np.dtype(bool),
            )
            return use(cx.emit(indexing.load, array, pattern="n"), "m", [mask])
        return use(array, pattern, operands)

    return regions.dispatch_all(cx, parts, parsed)


def get_item(cx: Context, array: Var, index: Value) -> Value:
    def read(source: Var, pattern: str, operands: list[Operand]) -> Value:
        if not pattern and (shape_of(source) or index != ()):
            return source
        return cx.emit(indexing.reader(pattern), source, *operands, pattern=pattern)

    return _with_index(cx, array, index, read)


def set_item(cx: Context, array: Var, index: Value, value: Value, adding: bool = False) -> None:
    def write(item: Operand, target: Var, pattern: str, operands: list[Operand]) -> None:
        if dtype_of(item).kind == "c" != dtype_of(target).kind:
            if class_of(item) is complex:
                raise Raised(TypeError("cannot store a complex number in a real array"))
            item = cx.apply(ops.real, item)
        op = indexing.accumulate if adding else indexing.store
        cx.emit(op, target, item, *operands, pattern=pattern)

    regions.dispatch(
        cx,
        as_operand(cx, value),
        lambda item: _with_index(cx, array, index, functools.partial(write, item)),
    )
