"""Recognise loops whose iterations only add to their results.

Every iteration of such a loop gets the same cotangent, so each can be reversed as soon as it
has run, in any order and with no tape.
"""

from __future__ import annotations

from collections.abc import Callable

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.dependence import is_read_only
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement
from adtransform.ir.types import Scalar
from adtransform.primitives.journals import has_effects


def is_summing(loop: Statement, is_linear: Callable[[Operand], bool], aliases: Aliases) -> bool:
    (body,) = loop.blocks
    if any(s.op is control.RECURSE for s in body.walk()) or not is_read_only(loop, aliases):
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
