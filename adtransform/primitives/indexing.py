"""Reading and writing parts of arrays.

An index is a pattern with a letter for each item, and the operands that the items take:

    i  an integer      s  a slice (start, stop, step)      n  None
    a  an array of integers                                m  a boolean mask

Axes that the pattern does not reach are taken whole, so the empty pattern is the whole array.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.nodes import (
    Aliasing,
    Attrs,
    Effect,
    Operand,
    Spelling,
    Statement,
    Var,
    dtype_of,
    shape_of,
    size_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import BOOL, Array, Type
from adtransform.primitives.arrays import fits, may_drift
from adtransform.primitives.base import Linearity, Primitive
from adtransform.runtime import helpers, sums

_OPERAND_COUNTS = {"i": 1, "s": 3, "n": 0, "a": 1, "m": 1}


def items(pattern: str, operands: Sequence[Operand]) -> Iterator[tuple[str, list[Operand]]]:
    position = 0
    for letter in pattern:
        count = _OPERAND_COUNTS[letter]
        yield letter, list(operands[position : position + count])
        position += count


def is_basic(pattern: str) -> bool:
    """Whether the index gives a view, and so reaches no element twice."""
    return "a" not in pattern and "m" not in pattern


def slice_length(length: Size, start: Operand, stop: Operand, step: Operand) -> Size:
    bounds = (start, stop, step)
    if isinstance(length, int) and not any(isinstance(bound, Var) for bound in bounds):
        return len(range(*slice(*bounds).indices(length)))
    if step is not None and (isinstance(step, Var) or step != 1):
        whole = start is None and stop is None and not isinstance(step, Var) and step == -1
        return length if whole else sizes.unknown_length()
    first, last = 0 if start is None else size_of(start), length if stop is None else size_of(stop)
    if isinstance(last, int) and last < 0:
        last = sizes.add(length, last)
    elif not (sizes.is_nonnegative(last) and sizes.is_nonnegative(sizes.subtract(length, last))):
        return sizes.unknown_length()
    if not sizes.is_nonnegative(first):
        return sizes.unknown_length()
    return sizes.clipped(sizes.subtract(last, first))


def advanced_position(pattern: str) -> int | None:
    """The item at which NumPy puts the axes that index arrays make; 0 if they are not adjacent."""
    if is_basic(pattern):
        return None
    advanced = [k for k, letter in enumerate(pattern) if letter in "iam"]
    return advanced[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0


def indexed_shape(
    shape: tuple[Size, ...], pattern: str, operands: Sequence[Operand]
) -> tuple[Size, ...]:
    parts: list[tuple[Size, ...]] = []
    advanced: list[tuple[Size, ...]] = []
    axis = 0
    for letter, given in items(pattern, operands):
        reached = len(shape_of(given[0])) if letter == "m" else int(letter != "n")
        if axis + reached > len(shape):
            raise IndexError(f"too many indices for array: array is {len(shape)}-dimensional")
        if letter in "am":
            advanced.append(shape_of(given[0]) if letter == "a" else (sizes.unknown_length(),))
        if letter == "s":
            parts.append((slice_length(shape[axis], *given),))
        else:
            parts.append((1,) if letter == "n" else ())
        axis += reached
    if (position := advanced_position(pattern)) is not None:
        parts.insert(position, sizes.broadcast_shapes(*advanced))
    return (*(size for part in parts for size in part), *shape[axis:])


def is_within(index: Operand, length: Size) -> bool:
    """Whether 0 <= index < length is proven."""
    size = size_of(index)
    room = sizes.subtract(sizes.add(length, -1), size)
    return sizes.is_nonnegative(size) and sizes.is_nonnegative(room)


def _may_be_outside(array: Operand, pattern: str, operands: Sequence[Operand]) -> bool:
    if not is_basic(pattern):
        return True
    lengths = iter(shape_of(array))
    for letter, given in items(pattern, operands):
        if letter == "n":
            continue
        length = next(lengths)
        if letter == "i" and not is_within(given[0], length):
            wrapped = isinstance(given[0], int) and given[0] < 0
            if not (wrapped and is_within(-1 - given[0], length)):
                return True
    return False


def spell_index(pattern: str, operands: Sequence[Operand], first: int) -> Spelling:
    kept: list[Operand] = []

    def hole(operand: Operand) -> str:
        if operand is None:
            return ""
        kept.append(operand)
        return f"{{{first + len(kept) - 1}}}"

    parts = []
    for letter, given in items(pattern, operands):
        if letter == "s":
            start, stop, step = map(hole, given)
            parts.append(f"{start}:{stop}:{step}" if step else f"{start}:{stop}")
        else:
            parts.append("None" if letter == "n" else hole(given[0]))
    return ", ".join(parts), kept


class Load(Primitive):
    """load(array, *index, pattern=). Basic indices give views; `gather` takes the others."""

    linearity = Linearity.JOINT

    def __init__(self, name: str, aliasing: Aliasing) -> None:
        super().__init__(name)
        self.aliasing, self.cheap = aliasing, aliasing is Aliasing.VIEW

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        shape = indexed_shape(shape_of(args[0]), attrs["pattern"], args[1:])
        return [types.numeric(dtype_of(args[0]), shape)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return _may_be_outside(args[0], attrs["pattern"], args[1:])

    def spell(self, statement: Statement) -> Spelling:
        index, operands = spell_index(statement.attrs["pattern"], statement.args[1:], 1)
        return f"{{0}}[{index or '()'}]", [statement.args[0], *operands]


class Store(Primitive):
    """store(array, value, *index, pattern=).

    `accumulate` adds instead, or subtracts if attrs["subtract"], once for each time that the
    index names an element.
    """

    effect = Effect.WRITE
    linearity = Linearity.JOINT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        indexed_shape(shape_of(args[0]), attrs["pattern"], args[2:])
        return []

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        array, value, *index = args
        target = indexed_shape(shape_of(array), attrs["pattern"], index)
        return _may_be_outside(array, attrs["pattern"], index) or not fits(shape_of(value), target)

    def spell(self, statement: Statement) -> Spelling:
        pattern, subtract = statement.attrs["pattern"], statement.attrs.get("subtract")
        index, operands = spell_index(pattern, statement.args[2:], 2)
        operands = [*statement.args[:2], *operands]
        if self is store:
            return f"{{0}}[{index or '...'}] = {{1}}", operands
        if "a" in pattern:
            where = index if pattern == "a" else f"np.s_[{index}]"
            at, arguments = f"np.{'subtract' if subtract else 'add'}.at", f"{{0}}, {where}, {{1}}"
            if may_drift(statement):
                operands.append(sums.scatter_in_doubles)
                return f"{{{len(operands) - 1}}}({at}, {arguments})", operands
            return f"{at}({arguments})", operands
        target = f"{{0}}[{index}]" if index else "{0}"
        return f"{target} {'-' if subtract else '+'}= {{1}}", operands


class LastWrites(Primitive):
    """last_writes(*dims, *index, rank=, pattern=): see the helper of that name."""

    linearity = Linearity.FLAT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        rank = attrs["rank"]
        shape = indexed_shape(tuple(map(size_of, args[:rank])), attrs["pattern"], args[rank:])
        return [Array(BOOL, shape)]

    def spell(self, statement: Statement) -> Spelling:
        rank = statement.attrs["rank"]
        index, operands = spell_index(statement.attrs["pattern"], statement.args[rank:], 1 + rank)
        dims = "".join(f"{{{1 + axis}}}, " for axis in range(rank))
        operands = [helpers.last_writes, *statement.args[:rank], *operands]
        return f"{{0}}(({dims}), np.s_[{index}])", operands


load, gather = Load("load", Aliasing.VIEW), Load("gather", Aliasing.FRESH)
store, accumulate = Store("store"), Store("accumulate")
last_writes = LastWrites("last_writes")


def reader(pattern: str) -> Load:
    return load if is_basic(pattern) else gather


def _last_writes_by_stores(*operands: Any, rank: int, pattern: str) -> Any:
    owner = np.empty(operands[:rank], np.int64)
    shape = gather(owner, *operands[rank:], pattern=pattern).shape
    order = np.arange(math.prod(shape)).reshape(shape)
    store(owner, order, *operands[rank:], pattern=pattern)
    return gather(owner, *operands[rank:], pattern=pattern) == order


last_writes.native = _last_writes_by_stores
