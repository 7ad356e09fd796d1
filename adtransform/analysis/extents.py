"""Guesses at sizes and costs, for decisions that only affect speed."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import Operand, Statement, Var
from adtransform.ir.sizes import Atom, Derived, Linear, Size
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise

_UNKNOWN = 8


def is_costly(statement: Statement) -> bool:
    """Whether each element takes a call to the maths library, or as long as one."""
    op = statement.op
    is_small_power = op is ops.power and not isinstance(statement.args[1], Var)
    return isinstance(op, Elementwise) and not op.cheap and not is_small_power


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
