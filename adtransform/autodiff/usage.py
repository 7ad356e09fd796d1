"""Tell a derivative that is zero because it is unused from one that was computed to be zero.

    d_y[0] += 3 * y[0] ** 2          d_y[0] += 3 * y[0] ** 2;  used_y[0] += 1
    d_x = discard_nan(      =>       d_x = discard_nan(
        d_y * slope, d_y)                d_y * slope, abs(d_y) + used_y)

The linear code runs a second time without its factors, so that nothing in it can vanish. That
takes the same shadows as a tangent does, and `Linearizer` makes them.

Requires: a block from `guard_zeros`, whose doubtful guards are marked.
"""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.analysis.activity import data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.autodiff.linearize import Linearizer
from adtransform.autodiff.zeros import where_open
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    next_serial,
    shape_of,
    variables,
)
from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import Linearity, Primitive, RuleReader
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul


def track_usage(block: Block, seeds: Sequence[Var], outer: Aliases, read: RuleReader) -> Block:
    gates = [statement.args[1] for statement in block.walk() if "doubtful" in statement.attrs]
    if not gates:
        return block
    out, since = Builder(block.params), next_serial()
    linear = Block(list(seeds), block.statements, gates)
    tracker = _Tracker(out, linear, Aliases(block, outer), read)
    with out.acting(Role.TANGENT):
        tracker.start(linear, [out.emit(arithmetic.magnitude, seed) for seed in seeds])
    tracked = tracker.run(block)
    for var, usage in tracker.tangent.items():
        if isinstance(usage, Var) and usage.serial > since:
            name = (var.name or var.hint or "value").removeprefix("d_")
            usage.name, usage.hint = usage.name and f"used_{name}", f"used_{name}"
    return tracked


class _Tracker(Linearizer):
    def visit(self, statement: Statement) -> None:
        out, op = self.out, statement.op
        if "doubtful" in statement.attrs:
            self.settle(statement)
        elif statement.blocks and op is not control.IF and op not in control.REPEATING:
            self.keep_whole(statement)
            with out.acting(Role.TANGENT):
                for result in statement.results:
                    self.define(result, 1.0)
        else:
            super().visit(statement)

    def settle(self, guard: Statement) -> None:
        out, (value, gate) = self.out, self.values(guard.args)
        with out.acting(Role.TANGENT):
            size = out.emit(arithmetic.magnitude, gate)
            gate = out.emit(arithmetic.add, size, self.dense(guard.args[1:])[0])
        self.restate(guard, [value, gate], self.cloned(guard.results)).attrs = {}
        with out.acting(Role.TANGENT):
            self.define(guard.result, self.tangent_of(guard.args[0]), next_serial())

    def define(self, var: Var, tangent: Operand, since: int = 0) -> None:
        if tangent is not None and dtype_of(tangent).kind == "c" != dtype_of(var).kind:
            tangent = self.out.emit(arithmetic.real, tangent)
        super().define(var, tangent, since)

    def mirror(self, statement: Statement, primal: Statement) -> None:
        mark = len(self.out.current.statements)
        super().mirror(statement, primal)
        for mirrored in self.out.current.statements[mark:]:
            if mirrored.attrs.get("subtract"):
                mirrored.attrs = {**mirrored.attrs, "subtract": False}

    def differentiate(self, statement: Statement, primal: Statement) -> Sequence[Operand]:
        out, op = self.out, statement.op
        assert isinstance(op, Primitive)
        usages = [self.tangent_of(arg) for arg in data_operands(statement)]
        given = [usage for usage in usages if usage is not None]
        is_arithmetic = op is arrays.cast or (
            isinstance(op, Elementwise) and op is not arithmetic.where
        )
        if not given or (op.linearity is Linearity.JOINT and not is_arithmetic):
            return super().differentiate(statement, primal)
        if op is arithmetic.discard_nan and self.tangent_of(statement.args[1]) is None:
            # The gate is an inner derivative's, and what that does not use is not used here.
            return [where_open(out, primal.args[1], given[0])]
        if is_arithmetic:
            return [self.summed(given)]
        if op is matmul and len(given) == 1:
            operands = [
                out.emit(arrays.broadcast, 1.0, *out.shape(arg)) if usage is None else usage
                for arg, usage in zip(primal.args, usages)
            ]
            return [out.emit(op, *operands)]
        # Any entry may reach any other.
        totals = [
            out.emit(arrays.total, usage, axes=tuple(range(len(shape_of(usage)))))
            if is_array(usage)
            else usage
            for usage in given
        ]
        everywhere = self.summed(totals)
        return [everywhere if dtype_of(r).kind in "fc" else None for r in variables(primal.results)]
