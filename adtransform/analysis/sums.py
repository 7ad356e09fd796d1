"""Which of a loop's variables are plain sums."""

from __future__ import annotations

from collections.abc import Callable

from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement, Var
from adtransform.ir.types import Scalar
from adtransform.primitives import arithmetic

Allows = Callable[[Statement], bool]


def is_only_added_to(
    body: Block, param: Var, position: int, allows: Allows = lambda _: True
) -> bool:
    """Whether `param` reaches the yield at `position` through allowed additions only."""
    return _sink(body, param, allows) == position


def _uses(block: Block, var: Var) -> bool:
    return any(operand is var for operand in block.yields) or any(
        _statement_uses(statement, var) for statement in block.statements
    )


def _statement_uses(statement: Statement, var: Var) -> bool:
    return any(arg is var for arg in statement.args) or any(_uses(b, var) for b in statement.blocks)


def _sink(block: Block, var: Var, allows: Allows) -> int | None:
    """The one yield that `var` reaches, if it only ever has things added to it on the way."""
    for statement in block.statements:
        if var.definition is statement or not _statement_uses(statement, var):
            continue
        following = _passed_on(statement, var, allows)
        rest = Block([], block.statements[block.statements.index(statement) + 1 :], block.yields)
        if following is None or _uses(rest, var):
            return None
        var = following
    positions = [k for k, operand in enumerate(block.yields) if operand is var]
    return positions[0] if len(positions) == 1 else None


def _passed_on(statement: Statement, var: Var, allows: Allows) -> Var | None:
    op, count = statement.op, sum(arg is var for arg in statement.args)
    if op is control.IF:
        first, second = (_sink(arm, var, allows) for arm in statement.blocks)
        return statement.results[first] if first is not None and first == second else None
    if count != 1:
        return None
    if op is arithmetic.add or (op is arithmetic.subtract and statement.args[0] is var):
        is_sum = isinstance(statement.result.type, Scalar) and allows(statement)
        return statement.result if is_sum else None
    if op in control.LOOPS and not _uses(statement.blocks[0], var):
        for position, (first, param, _, last) in enumerate(control.carried(statement)):
            if first is var and _sink(statement.blocks[0], param, allows) == position + 1:
                return last
    return None
