"""Recognise loops whose iterations only add to their results.

Every iteration of such a loop gets the same cotangent, so each can be reversed as soon as it
has run, in any order and with no tape.
"""

from __future__ import annotations

from collections.abc import Callable

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control
from adtransform.ir.nodes import Block, Effect, Operand, Statement
from adtransform.ir.types import Scalar
from adtransform.primitives.journals import has_effects


def is_summing(loop: Statement, is_linear: Callable[[Operand], bool], aliases: Aliases) -> bool:
    (body,) = loop.blocks
    if any(statement.op is control.RECURSE for statement in body.walk()):
        return False
    entering = filter(is_reference, body.free_variables() + body.params)
    outside = {root for var in entering for root in aliases.reachable(var)}
    for statement in body.walk():
        if statement.op.effect is Effect.WRITE and aliases.root(statement.args[0]) in outside:
            return False
    return all(
        isinstance(param.type, Scalar) and is_only_added_to(body, param, position + 1)
        for position, (_, param, _, _) in enumerate(control.carried(loop))
        if is_linear(param)
    )


def can_run_again(loop: Statement, is_linear: Callable[[Operand], bool], aliases: Aliases) -> bool:
    """Whether the loop would do the same if it were run later, in the reverse sweep."""
    read = Block(statements=[loop]).free_variables()
    return not has_effects(Block(statements=[loop])) and not any(
        aliases.overwritten_after(loop, root)
        for var in read
        if not is_linear(var)
        for root in aliases.reachable(var)
    )
