"""Recover `while test:` from a loop that computes its test before it starts and after each pass."""

from __future__ import annotations

from adtransform.emit.lines import Expression
from adtransform.ir import control
from adtransform.ir.nodes import Block, Effect, Operand, Statement, Var, identity


class _Differs(Exception):
    pass


def loop_condition(block: Block, loop: Statement) -> Expression | None:
    """The test in terms of the loop's variables, if both computations are that same test."""
    (body,) = loop.blocks
    before = _since_last_effect(block.statements[: block.statements.index(loop)])
    after = _since_last_effect(body.statements)
    carried = {(identity(a), identity(b)): param for a, param, b, _ in control.carried(loop)}
    matched: list[Statement] = []

    def match(first: Operand, later: Operand) -> Operand:
        if (identity(first), identity(later)) in carried:
            return carried[identity(first), identity(later)]
        if identity(first) == identity(later):
            return first
        if not (isinstance(first, Var) and isinstance(later, Var)):
            raise _Differs
        a, b = first.definition, later.definition
        if not (a and b and a in before and b in after and a.op is b.op and a.attrs == b.attrs):
            raise _Differs
        (template, these), (other, those) = a.op.spell(a), b.op.spell(b)
        if template != other:
            raise _Differs
        matched.extend((a, b))
        return Expression(template, list(map(match, these, those)))

    try:
        condition = match(loop.args[0], body.yields[0])
    except _Differs:
        return None
    if not isinstance(condition, Expression):
        return None
    for statement in matched:
        statement.checked = False  # the test now raises whatever these would
    return condition


def _since_last_effect(statements: list[Statement]) -> set[Statement]:
    found = set()
    for statement in reversed(statements):
        if control.is_control(statement) or statement.op.effect is not Effect.NONE:
            break
        found.add(statement)
    return found
