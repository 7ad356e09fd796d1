"""Move an append that both arms of a branch make to after the branch.

The list then has the same length whichever is taken, so the pattern can cover both.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement, Var, type_of, variables
from adtransform.ir.types import Scalar
from adtransform.primitives import lists


def sink_appends(function: Block) -> Block:
    aliases = Aliases(function)
    for block in reversed(function.with_inner_blocks()):  # an inner branch's go to its arm
        for branch in [s for s in block.statements if s.op is control.IF]:
            while pair := _matching(branch, aliases):
                first, item = pair[0], Var(pair[0].args[0].type.element)
                for arm, append in zip(branch.blocks, pair):
                    arm.statements.remove(append)
                    arm.yields.append(append.args[1])
                item.definition, first.args[1] = branch, item
                branch.results.append(item)
                block.statements.insert(block.statements.index(branch) + 1, first)
    return function


def _matching(branch: Statement, aliases: Aliases) -> tuple[Statement, Statement] | None:
    """Appends of numbers that are each their arm's last use of one list."""
    lasts = [
        {aliases.root(var): s for s in arm.walk() for var in variables(s.args)}
        for arm in branch.blocks
    ]
    for root, append in lasts[0].items():
        pair = append, lasts[1].get(root, append)
        if all(
            each.op is lists.append
            and each in arm.statements
            and each.args[0] is append.args[0]
            and aliases.root(each.args[0]) is root
            and isinstance(type_of(each.args[1]), Scalar)
            for arm, each in zip(branch.blocks, pair)
        ):
            return pair
    return None
