"""Tapes as arrays, for native code, where the loops' ranges are known before they start.

Such a tape has an axis for each enclosing loop, so it needs no counter and never grows. An array
on it is assumed to keep the shape of its first iteration; if it does not, native code bails out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    variables,
)
from adtransform.ir.types import Scalar, is_inexact
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays
from adtransform.primitives.base import Primitive

_LONGEST_CHAIN = 150


class _Varies(Exception):
    pass


@dataclass
class ArrayTape:
    tape: Var
    setup: list[Statement]  # to run just before the outermost loop
    starts: list[Operand]  # of each loop's range, as of there


def _is_plain_range(loop: Statement) -> bool:
    is_whole = loop.op is control.FOR and loop.blocks[0].yields[0] is True
    return is_whole and type(loop.args[2]) is int and loop.args[2] != 0


def is_scratch(var: Var) -> bool:
    """Whether it is memory that can be made on its tape, and written there."""
    return var.mutable and defined_by(var, arrays.empty, arrays.zeros) is not None


def plan_tape(
    var: Var, regions: Sequence[Statement], inside: set[Block], home: dict[Var, Block]
) -> ArrayTape | None:
    """A tape for `var`, which is defined within `regions`, whose blocks are `inside`."""
    loops = [region for region in regions if region.op is not control.IF]
    # Under a branch most of a large tape might never be used.
    is_sparse = len(loops) < len(regions) and (len(loops) > 1 or is_array(var))
    can_store = isinstance(var.type, Scalar) or (is_array(var) and not var.mutable)
    if not (can_store or is_scratch(var)) or is_sparse or not all(map(_is_plain_range, loops)):
        return None
    out = Builder()
    out.role, out.location = Role.PARTIAL, loops[0].location
    firsts = {param: first for loop in loops for first, param, _, _ in control.carried(loop)}
    copies: dict[Var, Operand] = {}

    def before(operand: Operand) -> Operand:
        """The same integer, or an array of the same shape, ahead of the loops."""
        if not isinstance(operand, Var) or home.get(operand) not in inside:
            return operand
        if operand not in copies:
            copies[operand] = copied(operand)
        return copies[operand]

    def copied(value: Var) -> Operand:
        statement = value.definition
        if len(copies) > _LONGEST_CHAIN:
            raise _Varies
        if dtype_of(value).kind in "fc" and not is_array(value):
            return dtype_of(value).type(1)
        if statement and statement.op is DIM and home.get(statement.args[0]) not in inside:
            return out.emit(DIM, *statement.args, **statement.attrs)
        if statement is None and is_array(value) and value in firsts:
            return before(firsts[value])
        if statement and statement.op in control.LOOPS and is_array(value):
            return before(
                next(first for first, _, _, last in control.carried(statement) if last is value)
            )
        if (
            not statement
            or not isinstance(statement.op, Primitive)
            or statement.op.effect is not Effect.NONE
        ):
            raise _Varies
        op, args = statement.op, statement.args
        if op.name == "load" and set(statement.attrs["pattern"]) == {"i"} and is_array(value):
            dims = out.shape(before(args[0]))[len(args) - 1 :]
            return out.emit(arrays.empty, *dims, dtype=dtype_of(value))
        reads_data = not is_array(value) and any(
            is_array(var) or (is_inexact(var.type) and home.get(var) in inside)
            for var in variables(args)
        )
        is_shaped_by_data = (
            op.name in ("get", "length")
            or "m" in statement.attrs.get("pattern", "")
            or hasattr(op, "raises")
        )
        if reads_data or is_shaped_by_data or len(statement.results) > 1:
            raise _Varies
        return out.emit(op, *map(before, args), **statement.attrs)

    try:
        starts = [before(loop.args[0]) for loop in loops]
        counts = []
        for loop, start in zip(loops, starts):
            count = _steps_between(out, loop, start, before(loop.args[1]))
            counts.append(out.emit(ops.maximum, count, 0))
        dims = out.shape(before(var)) if is_array(var) else ()
    except (_Varies, TypeError):
        return None
    return ArrayTape(
        out.emit(arrays.empty, *counts, *dims, dtype=dtype_of(var)), out.current.statements, starts
    )


def positions(
    out: Builder, loops: Sequence[Statement], indices: Sequence[Operand], starts: Sequence[Operand]
) -> list[Operand]:
    """How many iterations of each loop come before the current one."""
    return [_steps_between(out, *each) for each in zip(loops, starts, indices)]


def _steps_between(out: Builder, loop: Statement, start: Operand, stop: Operand) -> Operand:
    step = loop.args[2]
    distance = out.emit(ops.subtract, *((stop, start) if step > 0 else (start, stop)))
    if abs(step) == 1:
        return distance
    return out.emit(ops.floor_divide, out.emit(ops.add, distance, abs(step) - 1), abs(step))
