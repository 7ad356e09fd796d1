"""Guesses at sizes and costs, for decisions that only affect speed."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.sizes import Atom, Derived, Linear, Size
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise

_UNKNOWN, _LONG = 8, 100.0
_HOT = 0.01
WORK_FOR_A_THREAD = 1.5e6  # in cheap operations: several times what it costs to start one


def is_costly(statement: Statement) -> bool:
    """Whether each element takes a call to the maths library, or as long as one."""
    op = statement.op
    is_small_power = op is ops.power and not isinstance(statement.args[1], Var)
    return isinstance(op, Elementwise) and not op.cheap and not is_small_power


def cost(statement: Statement) -> int:
    """For each element, in cheap operations."""
    op = statement.op
    is_free = op is DIM or (op.aliasing is Aliasing.VIEW and is_array(statement.result))
    return 20 if is_costly(statement) else 0 if is_free else 1


def hot_loops(function: Block) -> set[Statement]:
    """Those that take a fair part of its time, if all unknown lengths are alike and not short."""
    times: dict[Statement, float] = {}

    def measure(block: Block, runs: float) -> float:
        total = 0.0
        for statement in block.statements:
            if statement.op in control.LOOPS:
                time = times[statement] = measure(statement.blocks[0], runs * _trips(statement))
            elif statement.blocks:
                time = sum(measure(inner, runs) for inner in statement.blocks)
            else:
                is_part = (
                    statement.op.effect is Effect.WRITE or statement.op.aliasing is Aliasing.VIEW
                )
                touched = statement.args[is_part:] + statement.results
                size = max((_typical(shape_of(x)) for x in touched if is_array(x)), default=1)
                time = runs * cost(statement) * size
            total += time
        return total

    whole = measure(function, 1.0)
    return {loop for loop, time in times.items() if time >= _HOT * whole}


def _typical(lengths: Iterable[Size]) -> float:
    return math.prod(n if isinstance(n, int) else _LONG for n in lengths)


def _trips(loop: Statement) -> float:
    is_fixed = loop.op is control.FOR and not variables(loop.args[:3]) and loop.args[2]
    return len(range(*loop.args[:3])) if is_fixed else _LONG


def guessed(out: Builder, size: Size) -> Operand:
    if isinstance(size, int):
        return size
    if (about := out.recall(("about", size))) is not None:
        return about
    if found := out.provider(size):
        source, axis = found
        return source if axis is None else out.emit(DIM, source, axis=axis)
    total: Operand = size.constant
    for atom, weight in size.terms:
        total = out.emit(ops.add, total, out.emit(ops.multiply, weight, _guessed_atom(out, atom)))
    return total


def _guessed_atom(out: Builder, atom: Atom) -> Operand:
    alone = Linear(frozenset({(atom, 1)}), 0)
    if out.provider(alone):
        return guessed(out, alone)
    if not isinstance(atom, Derived):
        return _UNKNOWN if atom.high is None else guessed(out, atom.high)
    parts = [guessed(out, part) for part in atom.of]
    return functools.reduce(
        functools.partial(out.emit, ops.multiply if atom.function == "product" else ops.maximum),
        parts,
    )


def guessed_count(out: Builder, lengths: Iterable[Size]) -> Operand:
    """As a float, which cannot overflow."""
    count: Operand = 1.0
    for length in lengths:
        count = out.emit(ops.multiply, count, guessed(out, length))
    return count
