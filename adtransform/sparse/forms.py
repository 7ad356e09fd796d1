"""Rewrite each operation on tangents into the few that `tracing.py` follows entry by entry.

One with no such form mixes all its entries: every result depends on every operand, by a factor of
NaN, which stands for one that is not known.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Op,
    Operand,
    Role,
    Statement,
    Var,
    is_array,
    shape_of,
    type_of,
)
from adtransform.ir.types import Array, Scalar, is_inexact
from adtransform.primitives import arithmetic, arrays, indexing, lists
from adtransform.primitives.base import Linearity, Primitive, Rule, RuleReader
from adtransform.primitives.elementwise import Elementwise

MOVING_ENTRIES = (
    *(indexing.load, indexing.gather, arrays.transpose, arrays.reshape, arrays.broadcast),
    *(arrays.concatenate, arrays.pack, arrays.copy, arrays.snapshot),
)
_OTHERS = (arrays.total, arrays.unbroadcast, arrays.cast, *arrays.READ_ONLY_SHAPES)


def is_traceable(op: Op) -> bool:
    return (
        op in MOVING_ENTRIES
        or op in _OTHERS
        or isinstance(op, Elementwise | indexing.Store | lists.ListOp | arrays.Allocate)
    )


def expand_forms(
    block: Block, tangents: Sequence[Var], read: RuleReader, inside: Sequence[Op] = ()
) -> Block:
    """`inside` are the operations whose forms this is part of."""
    return _Expander(block, tangents, read, inside).run(block)


def mixed(out: Builder, tangent: Operand, axes: Sequence[int] | None = None) -> Operand:
    """What depends on all of a tangent along some axes, which it keeps; or on all of it."""
    if is_array(tangent):
        every = tuple(range(len(shape_of(tangent))))
        kept = {"axes": every} if axes is None else {"axes": tuple(axes), "keepdims": True}
        tangent = out.emit(arrays.total, tangent, **kept)
    return out.emit(arithmetic.multiply, tangent, math.nan)


def spread(out: Builder, parts: Sequence[Operand], like: Operand) -> Operand:
    """The sum of `parts`, in the shape of `like`."""
    total = functools.reduce(functools.partial(out.emit, arithmetic.add), parts)
    return out.emit(arrays.broadcast, total, *out.shape(like)) if is_array(like) else total


def _form_of(op: Op) -> Rule | None:
    if not isinstance(op, Primitive):
        return None
    is_linear = op.linearity in (Linearity.JOINT, Linearity.EACH)
    return op.entrywise or (op.native if is_linear else None)


class _Expander(Rewriter):
    def __init__(
        self, block: Block, tangents: Sequence[Var], read: RuleReader, inside: Sequence[Op]
    ) -> None:
        super().__init__(Builder(block.params))
        self.is_tangent = Activity(block, Aliases(block), tangents).is_varied
        self.read, self.inside = read, inside

    def visit(self, statement: Statement) -> None:
        op, moving = statement.op, [*map(self.is_tangent, statement.args)]
        values = [*(a for a, moves in zip(statement.args, moving) if moves), *statement.results]
        kinds = [type_of(value) for value in values]
        if (
            not any(moving)
            or control.is_control(statement)
            or is_traceable(op)
            or op.effect is not Effect.NONE
            or not all(isinstance(kind, Scalar | Array) and is_inexact(kind) for kind in kinds)
        ):
            self.keep(statement)
            return
        form = None if op in self.inside else _form_of(op)
        with self.out.acting(Role.TANGENT):
            results = self.by_form(statement, form) if form else self.densely(statement, moving)
        self.bind(statement.results, results)

    def by_form(self, statement: Statement, form: Rule) -> list[Operand]:
        given = list(dict.fromkeys(arg for arg in statement.args if isinstance(arg, Var)))
        own = Rewriter(Builder())
        out = Builder(params := own.cloned(given))
        out.role, out.location = Role.TANGENT, statement.location
        block = out.finish([self.read(out, form, own.values(statement.args), statement.attrs)])
        for each in block.walk():
            each.location = statement.location
        tangents = [param for param, var in zip(params, given) if self.is_tangent(var)]
        block = expand_forms(block, tangents, self.read, (*self.inside, statement.op))
        copier = Rewriter(self.out)
        copier.bind(params, self.values(given))
        return copier.inline(block)

    def densely(self, statement: Statement, moving: Sequence[bool]) -> list[Operand]:
        out, op, args = self.out, statement.op, self.values(statement.args)
        at_rest = [arrays.zero_like(out, arg) if m else arg for arg, m in zip(args, moving)]
        run = self.restate(statement, at_rest, [result.clone() for result in statement.results])
        run.checked = False  # it only lends its shapes
        results = []
        for like in run.results:
            rank, axes = len(shape_of(like)), None
            if rank and isinstance(op, Primitive) and op.mixes:
                axes = [axis % rank for axis in op.mixes(rank, **statement.attrs)]
            parts = [
                mixed(out, arg, sorted(axes) if axes and len(shape_of(arg)) == rank else None)
                for arg, moves in zip(args, moving)
                if moves
            ]
            results.append(spread(out, parts, like))
        return results
