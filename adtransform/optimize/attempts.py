"""Take the values that a dry run has computed, so that what is inside `try` runs once.

    outcome = attempt: cholesky(a)          outcome, low = attempt: cholesky(a)
    if outcome > 0: ...               =>    if outcome > 0: ...
    else: low = cholesky(a)

Requires: nothing follows but the emitter. No other pass knows that an ATTEMPT can yield.
"""

from __future__ import annotations

from collections.abc import Iterator

from adtransform.ir import control
from adtransform.ir.nodes import (
    Block,
    Effect,
    Role,
    Statement,
    Var,
    defined_by,
    identity,
    variables,
)
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists


def reuse_attempts(function: Block) -> Block:
    blocks = function.with_inner_blocks()
    twins: dict[Var, Var] = {}  # the dry run's value for each real one
    for block in blocks:
        for position, attempt in enumerate(block.statements):
            if attempt.op is control.ATTEMPT:
                _reuse(attempt, block.statements[position + 1 :], twins)
    if twins:
        used = {v for b in blocks for s in b.statements for v in variables(s.args)}
        used.update(v for b in blocks for v in variables(b.yields))
        for real, dry in twins.items():
            if real in used and real.definition:
                real.definition.results.append(real)
                real.definition.blocks[0].yields.append(dry)
                dry.mutable = real.mutable
    return function


def _is_pure(statement: Statement) -> bool:
    return statement.op.effect is Effect.NONE and not control.is_control(statement)


def _after_success(
    outcome: Var, following: list[Statement]
) -> Iterator[tuple[Statement, Block | None]]:
    """The statements that come next, each with its arm if that runs only after a success."""
    for statement in following:
        test = defined_by(statement.args[0], ops.greater) if statement.op is control.IF else None
        if test and test.args[0] is outcome:
            arm = statement.blocks[1]
            if test.args[1]:  # an outer handler's test comes first
                yield from _after_success(outcome, arm.statements)
            else:
                yield from ((inner, arm) for inner in list(arm.statements))
        yield statement, None


def _reuse(attempt: Statement, following: list[Statement], twins: dict[Var, Var]) -> None:
    def key(statement: Statement) -> object:
        operands = (twins.get(x, x) if isinstance(x, Var) else x for x in statement.args)
        return statement.op, repr(statement.attrs), *map(identity, operands)

    computed: dict[object, list[Statement]] = {}
    same: dict[Var, Var] = {}  # a dry run repeats what the real one shares
    for dry in filter(_is_pure, attempt.blocks[0].statements):
        operands = (same.get(x, x) if isinstance(x, Var) else x for x in dry.args)
        alike = computed.setdefault((dry.op, repr(dry.attrs), *map(identity, operands)), [])
        alike.append(dry)
        same.update(zip(dry.results, alike[0].results))
    has_changed = False
    for real, arm in _after_success(attempt.results[0], following):
        is_taping = real.op is lists.append and real.role is Role.PARTIAL
        has_changed |= not (_is_pure(real) or is_taping)
        is_stable = not has_changed or not any(v.mutable for v in variables(real.args))
        if arm and is_stable and _is_pure(real) and (alike := computed.pop(key(real), [])):
            twins.update(zip(real.results, alike[0].results))
            arm.statements.remove(real)
            for result in real.results:
                result.definition = attempt
