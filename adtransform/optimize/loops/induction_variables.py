"""Before differentiation, take out of a loop what would be recorded in each iteration for nothing.

A counter such as `entry += 1` becomes a formula in the loop's index, and an element that the loop
reads but cannot change is read once.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.control import defined_in
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    identity,
    is_array,
    variables,
)
from adtransform.ir.types import INT64, Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing

_LARGEST_STEP = 1024  # so that the formula cannot overflow


def solve_counters(function: Block) -> Block:
    return _Solver(function).run(function)


def _step(param: Var, following: Operand) -> int | None:
    addition = defined_by(following, ops.add)
    if not addition or not isinstance(param.type, Scalar) or param.type.dtype != INT64:
        return None
    total, step = addition.args
    return step if total is param and type(step) is int and abs(step) <= _LARGEST_STEP else None


class _Solver(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.aliases = Aliases(function)

    def steady_reads(self, loop: Statement) -> list[Statement]:
        """Only reads of written memory, since the reverse sweep can repeat the others."""
        (body,) = loop.blocks
        inside, statements = defined_in(body), set(body.walk())
        return [
            read
            for read in body.statements
            if read.op is indexing.load
            and not read.checked
            and read.role is Role.PRIMAL
            and not is_array(read.result)
            and inside.isdisjoint(variables(read.args))
            and not read.op.may_raise(read.args, read.attrs)
            and self.aliases.is_written(read.args[0])
            and statements.isdisjoint(self.aliases.writes[self.aliases.root(read.args[0])])
            and not any(statement.op is control.RECURSE for statement in statements)
        ]

    def visit(self, loop: Statement) -> None:
        if loop.op is not control.FOR:
            self.keep(loop)
            return
        out, (body,), reads = self.out, loop.blocks, self.steady_reads(loop)
        for read in reads:
            self.keep(read)
        start, stop, stride = self.values(loop.args[:3])
        is_plain = body.yields[0] is True and identity(stride) == identity(1)
        counters, rest = [], []
        for first, param, following, last in control.carried(loop):
            step = _step(param, following) if is_plain and not loop.attrs else None
            if step is None:
                rest.append((self.value(first), param, following, last))
            else:
                counters.append((self.value(first), param, step, last))

        def advance(first: Operand, index: Operand, step: int, value: Var) -> None:
            with out.acting(Role.PARTIAL):
                trips = out.emit(ops.subtract, index, start)
                trips = out.emit(ops.maximum, trips, 0) if index is stop else trips
                moved = trips if step == 1 else out.emit(ops.multiply, trips, step)
                out.add(ops.add, [first, moved], self.cloned([value]))

        with out.block(self.cloned([body.params[0], *(each[1] for each in rest)])) as new:
            for first, param, step, _ in counters:
                advance(first, new.params[0], step, param)
            kept = [statement for statement in body.statements if statement not in reads]
            new.yields = self.inline(Block([], kept, [body.yields[0], *(each[2] for each in rest)]))
        args = [start, stop, stride, *(each[0] for each in rest)]
        self.restate(loop, args, self.cloned([each[3] for each in rest]), [new])
        for first, _, step, last in counters:
            advance(first, stop, step, last)
