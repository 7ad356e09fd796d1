"""Turn a short branch in a loop into a choice between its results, before differentiation.

Its reverse would otherwise add to memory under a branch, which keeps a loop from being vectorised.
"""

from __future__ import annotations

from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import UNDEFINED, Block, Statement, dtype_of, identity, is_array, type_of
from adtransform.ir.types import FLOAT64, Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing

_MOST_STATEMENTS = 12
_TOTAL = (ops.add, ops.subtract, ops.multiply, ops.negative)


def select_in_loops(function: Block) -> Block:
    return _Selector(Builder(function.params)).run(function)


def _place(load: Statement) -> object:
    array, *index = load.args
    return array, *(getattr(type_of(each), "size", None) or identity(each) for each in index)


class _Selector(Rewriter):
    def visit(self, statement: Statement) -> None:
        if statement.op is not control.FOR:
            self.keep(statement)
            return
        (body,) = statement.blocks
        with self.out.block(self.cloned(body.params)) as new:
            always_read = {_place(s) for s in body.statements if s.op is indexing.load}
            for inner in body.statements:
                self.out.role, self.out.location = inner.role, inner.location
                if inner.op is control.IF and _can_run_both_arms(inner, always_read):
                    self.select(inner)
                else:
                    self.visit(inner)
            new.yields = self.values(body.yields)
        self.restate(statement, self.values(statement.args), self.cloned(statement.results), [new])

    def select(self, branch: Statement) -> None:
        condition, arms = self.value(branch.args[0]), [self.inline(arm) for arm in branch.blocks]
        for result, *choices in zip(self.cloned(branch.results), *arms):
            self.out.add(ops.where, [condition, *choices], [result])


def _can_run_both_arms(branch: Statement, always_read: set[object]) -> bool:
    statements = [statement for arm in branch.blocks for statement in arm.statements]
    yields = [operand for arm in branch.blocks for operand in arm.yields]

    def is_harmless(statement: Statement) -> bool:
        if statement.op is indexing.load:
            is_valid = not statement.checked or _place(statement) in always_read
            return is_valid and not is_array(statement.result)
        return statement.op in _TOTAL and not statement.checked and not is_array(statement.result)

    return (
        len(statements) <= _MOST_STATEMENTS
        and any(statement.op is indexing.load for statement in statements)
        and all(map(is_harmless, statements))
        and all(
            each is not UNDEFINED
            and isinstance(type_of(each), Scalar)
            and dtype_of(each) == FLOAT64
            for each in yields
        )
    )
