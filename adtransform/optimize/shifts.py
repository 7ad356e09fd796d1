"""Hold constant a maximum that cancels, as in a softmax or a log-sum-exp.

    top = np.max(x)
    y = top + np.log(np.sum(np.exp(x - top)))

`y` is the same for any `top`, so the slope through it is zero: computing it costs time and digits.
The proof follows what becomes of each value when `top` moves by some amount `t`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
    variables,
)
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul


@dataclass(frozen=True)
class _Change:
    """A value gains `weight * t`, or is multiplied by `exp(weight * t)` if it `scales`."""

    scales: bool
    weight: int
    axes: tuple[int, ...]  # where each axis of `t` is in the value, counted from the end


class _Matters(Exception):
    pass


def hold_shifts(function: Block) -> Block:
    if not any(getattr(s.op, "ufunc", None) is np.exp for s in function.walk()):
        return function
    Aliases(function)  # marks the arrays that are written
    for block in (block for s in control.in_requests(function) for block in s.blocks):
        for statement in [s for s in block.statements if _may_be_a_maximum(s)]:
            rest = Block(
                [], block.statements[block.statements.index(statement) + 1 :], block.yields
            )
            if _cancels(statement.result, rest):
                _hold(statement, block)
    return function


def held_maxima(function: Block) -> set[Var]:
    """Those that `hold_shifts` has held."""
    return {s.args[0] for s in function.walk() if "cancels" in s.attrs}


def _may_be_a_maximum(statement: Statement) -> bool:
    if len(statement.results) != 1 or statement.result.mutable:
        return False
    if statement.op is control.FOR:
        picked = defined_by(statement.blocks[0].yields[1], control.IF, ops.maximum, ops.where)
        return picked is not None and not is_array(statement.result)
    return statement.op in (arrays.largest, arrays.smallest, ops.maximum)


def _hold(statement: Statement, block: Block) -> None:
    out, top = Builder(), statement.result
    out.role, out.location = statement.role, statement.location
    statement.results = [found := top.clone()]
    found.definition, found.name, found.hint = statement, None, top.name or top.hint
    out.add(arrays.hold, [found], [top], attrs={"cancels": True})
    after = block.statements.index(statement) + 1
    block.statements[after:after] = out.current.statements


def _cancels(top: Var, rest: Block) -> bool:
    shape = shape_of(top)
    axes = tuple(axis for axis in range(-len(shape), 0) if shape[axis] != 1)
    changes = {top: _Change(False, 1, axes)}
    try:
        _follow(rest, changes)
    except _Matters:
        return False
    is_left = any(var in changes for var in variables(rest.yields))
    return dtype_of(top).kind == "f" and not is_left and any(c.scales for c in changes.values())


def _follow(block: Block, changes: dict[Var, _Change]) -> None:
    for statement in block.statements:
        given = [changes.get(x) if isinstance(x, Var) else None for x in statement.args]
        if statement.op is control.FOR and not any(given):
            _follow_sums(statement, changes)
        elif statement.blocks:
            if statement.reads(changes):
                raise _Matters
        elif any(given) and statement.op is not DIM:
            change = _change(statement, given)
            if statement.result.mutable and change.weight:
                raise _Matters
            changes.update({statement.result: change} if change.weight else {})


def _follow_sums(loop: Statement, changes: dict[Var, _Change]) -> None:
    """A sum from zero of terms that are scaled alike is scaled like them."""
    (body,) = loop.blocks
    sums = {
        addition: (param, last)
        for first, param, following, last in control.carried(loop)
        if (addition := defined_by(following, ops.add)) in body.statements
        and addition
        and addition.args[0] is param
        and not isinstance(first, Var)
        and first == 0
    }
    rest = Block([], [s for s in body.statements if s not in sums], body.yields)
    _follow(rest, changes)
    if any(var in changes for var in variables(body.yields)):
        raise _Matters
    read = Block([], rest.statements, [addition.args[1] for addition in sums]).free_variables()
    for addition, (param, last) in sums.items():
        if isinstance(term := addition.args[1], Var) and term in changes:
            is_alone = sum(x is addition.result or x is param for x in read + body.yields) == 1
            if not changes[term].scales or not is_alone:
                raise _Matters
            changes[last] = changes[term]


def _change(statement: Statement, given: Sequence[_Change | None]) -> _Change:
    op, first = statement.op, next(filter(None, given))
    if isinstance(op, Elementwise):
        return _elementwise(op.ufunc, first, given)
    if not given[0] or any(given[1:]) or len(statement.results) != 1:
        raise _Matters
    rank = len(shape_of(statement.args[0]))
    moved: Sequence[int | None]  # for each axis of the result, the operand's
    if op is arrays.total and first.scales:
        summed, keeps = statement.attrs["axes"], statement.attrs.get("keepdims")
        moved = [None if k in summed else k for k in range(rank) if keeps or k not in summed]
    elif op is matmul and first.scales and rank >= len(shape_of(statement.args[1])) >= 2:
        moved = [*range(rank - 1), None]
    elif op is arrays.transpose:
        moved = statement.attrs["axes"]
    elif op is indexing.load:
        moved = _whole_axes(statement.attrs["pattern"], statement.args[1:], rank)
    elif op is arrays.snapshot or (op is arrays.cast and dtype_of(statement.result).kind == "f"):
        return first
    else:
        raise _Matters
    if not all(axis + rank in moved for axis in first.axes):
        raise _Matters
    return replace(first, axes=tuple(moved.index(k + rank) - len(moved) for k in first.axes))


def _whole_axes(pattern: str, index: Sequence[Operand], rank: int) -> list[int | None]:
    found: list[int | None] = []
    axis = 0
    for letter, given in indexing.items(pattern, index):
        is_whole = letter == "s" and all(bound is None for bound in given)
        found += [axis if is_whole else None] * (letter != "i")
        axis += letter != "n"
    return [*found, *range(axis, rank)]


def _elementwise(ufunc: object, first: _Change, given: Sequence[_Change | None]) -> _Change:
    if any((each.scales, each.axes) != (first.scales, first.axes) for each in given if each):
        raise _Matters
    weights = [each.weight if each else 0 for each in given]
    if ufunc is (np.log if first.scales else np.exp):
        return replace(first, scales=not first.scales)
    if ufunc is np.negative:
        return first if first.scales else replace(first, weight=-first.weight)
    if ufunc is (np.multiply if first.scales else np.add):
        return replace(first, weight=weights[0] + weights[1])
    if ufunc is (np.divide if first.scales else np.subtract):
        return replace(first, weight=weights[0] - weights[1])
    if first.scales and ufunc in (np.add, np.subtract) and weights[0] == weights[1]:
        return first
    raise _Matters
