"""Guesses at sizes and costs, for decisions that only affect speed."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable

from adtransform.ir import control, sizes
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
    size_of,
)
from adtransform.ir.sizes import Atom, Derived, Linear, Size, Unknown
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise

_UNKNOWN, _LONG = 8, 100.0
_HOT = 0.02
_Times = defaultdict[frozenset[Unknown], float]  # by the lengths that each grows with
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


def hot_statements(function: Block) -> set[Statement]:
    """Those whose time is not dwarfed by work that grows with the same lengths, and with more."""
    times: dict[Statement, _Times] = {}

    def measure(block: Block, lengths: list[Size]) -> _Times:
        total = _Times(float)
        for statement in block.statements:
            own = times[statement] = _Times(float)
            for inner in statement.blocks:
                _add(own, measure(inner, lengths + _trips(statement)))
            if not statement.blocks:
                is_part = (
                    statement.op.effect is Effect.WRITE or statement.op.aliasing is Aliasing.VIEW
                )
                shapes = map(
                    shape_of, filter(is_array, statement.args[is_part:] + statement.results)
                )
                every = [*lengths, *max(shapes, key=_typical, default=())]
                unknowns = frozenset(atom for length in every for atom in sizes.atoms(length))
                own[unknowns] = max(cost(statement), 1) * _typical(every)
            _add(total, own)
        return total

    whole = measure(function, [])

    @functools.cache
    def rivals(unknowns: frozenset[Unknown]) -> float:
        return sum(time for others, time in whole.items() if others > unknowns)

    def is_hot(statement: Statement) -> bool:
        own = times[statement] if statement.blocks else {u: whole[u] for u in times[statement]}
        return any(time >= _HOT * rivals(unknowns) for unknowns, time in own.items())

    return set(filter(is_hot, times))


def _add(total: _Times, part: _Times) -> None:
    for unknowns, time in part.items():
        total[unknowns] += time


def _typical(lengths: Iterable[Size]) -> float:
    return math.prod(max(n, 1) if isinstance(n, int) else _LONG for n in lengths)


def _trips(statement: Statement) -> list[Size]:
    if statement.op is control.FOR:
        return [sizes.subtract(size_of(statement.args[1]), size_of(statement.args[0]))]
    return [sizes.unknown_length()] * (statement.op in control.REPEATING)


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
