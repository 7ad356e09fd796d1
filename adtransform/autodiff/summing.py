"""Recognise loops whose iterations only add to their results.

Every iteration of such a loop gets the same cotangent, so each can be reversed as soon as it
has run, in any order and with no tape.
"""

from __future__ import annotations

from collections.abc import Callable

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.nodes import Block, Effect, Operand, Statement, Var
from adtransform.ir.types import Scalar
from adtransform.primitives import arithmetic


def is_summing(loop: Statement, is_linear: Callable[[Operand], bool], aliases: Aliases) -> bool:
    (body,) = loop.blocks
    if any(statement.op is control.RECURSE for statement in body.walk()):
        return False
    outside = {aliases.root(v) for v in body.free_variables() + body.params if is_reference(v)}
    for statement in body.walk():
        if statement.op.effect is Effect.WRITE and aliases.root(statement.args[0]) in outside:
            return False
    return all(
        isinstance(param.type, Scalar) and _sink(body, param) == position + 1
        for position, (_, param, _, _) in enumerate(control.carried(loop))
        if is_linear(param)
    )


def can_run_again(loop: Statement, is_linear: Callable[[Operand], bool], aliases: Aliases) -> bool:
    """Whether the loop would do the same if it were run later, in the reverse sweep."""
    read = Block(statements=[loop]).free_variables()
    return not any(s.op.effect is Effect.WORLD for s in loop.walk()) and not any(
        aliases.overwritten_after(loop, var) for var in read if not is_linear(var)
    )


def _uses(block: Block, var: Var) -> bool:
    return any(operand is var for operand in block.yields) or any(
        _statement_uses(statement, var) for statement in block.statements
    )


def _statement_uses(statement: Statement, var: Var) -> bool:
    return any(arg is var for arg in statement.args) or any(_uses(b, var) for b in statement.blocks)


def _sink(block: Block, var: Var) -> int | None:
    """The one yield that `var` reaches, if it only ever has things added to it on the way."""
    for statement in block.statements:
        if var.definition is statement or not _statement_uses(statement, var):
            continue
        following = _passed_on(statement, var)
        rest = Block([], block.statements[block.statements.index(statement) + 1 :], block.yields)
        if following is None or _uses(rest, var):
            return None
        var = following
    positions = [k for k, operand in enumerate(block.yields) if operand is var]
    return positions[0] if len(positions) == 1 else None


def _passed_on(statement: Statement, var: Var) -> Var | None:
    op, count = statement.op, sum(arg is var for arg in statement.args)
    if op is control.IF:
        first, second = (_sink(arm, var) for arm in statement.blocks)
        return statement.results[first] if first is not None and first == second else None
    if count != 1:
        return None
    if op is arithmetic.add or (op is arithmetic.subtract and statement.args[0] is var):
        return statement.result if isinstance(statement.result.type, Scalar) else None
    if op in control.LOOPS and not _uses(statement.blocks[0], var):
        for position, (first, param, _, last) in enumerate(control.carried(statement)):
            if first is var and _sink(statement.blocks[0], param) == position + 1:
                return last
    return None
