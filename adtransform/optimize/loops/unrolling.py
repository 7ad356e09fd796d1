"""Unroll loops of a few constant steps, such as `for k in range(3)`, before differentiation.

Their indices become constants, so short arrays can live in scalars and need no tape.
"""

from __future__ import annotations

from adtransform.ir import control, sizes, types
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Operand, Statement, Var, variables
from adtransform.ir.types import Array, Type
from adtransform.primitives.base import Primitive

_MOST_TRIPS = 8
_MOST_STATEMENTS = 160


def unroll_short_loops(function: Block) -> Block:
    return _Unroller(Builder(function.params)).run(function)


def _unrolled_size(statement: Statement) -> float:
    if statement.op is control.IF:
        return 1 + sum(_unrolled_size(s) for arm in statement.blocks for s in arm.statements)
    if statement.op is not control.FOR:
        return (
            1
            if isinstance(statement.op, Primitive) or statement.op.name == "throw"
            else float("inf")
        )
    (body,), bounds = statement.blocks, statement.args[:3]
    if variables(bounds) or body.yields[0] is not True or len(range(*bounds)) > _MOST_TRIPS:
        return float("inf")
    return max(len(range(*bounds)), 1) * sum(map(_unrolled_size, body.statements))


class _Unroller(Rewriter):
    copies = 0  # how many unrolled loops are open

    def visit(self, statement: Statement) -> None:
        if statement.op is control.FOR and _unrolled_size(statement) <= _MOST_STATEMENTS:
            (body,) = statement.blocks
            carried: list[Operand] = self.values(statement.args[3:])
            self.copies += 1
            for index in range(*statement.args[:3]):
                self.env.update(zip(body.params, [index, *carried]))
                carried = self.inline(body)[1:]
            self.copies -= 1
            self.env.update(zip(statement.results, carried))
        elif self.copies:
            self.copy(statement)
        else:
            self.keep(statement)

    def copy(self, statement: Statement) -> None:
        """Symbolic sizes describe one iteration, so each copy needs its own."""
        args, blocks = self.values(statement.args), [self.nested(b) for b in statement.blocks]
        results = self.cloned(statement.results)
        if isinstance(statement.op, Primitive):
            found = statement.op.infer(args, statement.attrs)
        else:
            found = [_forgotten(result.type) for result in results]
        for result, type_ in zip(results, found):
            result.type = Var(type_).type
        self.restate(statement, args, results, blocks)


def _forgotten(type_: Type) -> Type:
    if not isinstance(type_, Array):
        return types.refreshed(type_)
    shape = (n if isinstance(n, int) else sizes.unknown_length() for n in type_.shape)
    return Array(type_.dtype, tuple(shape))
