"""Join a branch to the one before it, if both are on the same condition.

    y = f(x) if ok else 0.0
    z = g(y) if ok else 1.0      =>     z = g(f(x)) if ok else 1.0

`try` and early exits make such pairs. Joined, they need no stand-ins, and are reversed as one.
"""

from __future__ import annotations

from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Statement, Var


def join_branches(function: Block) -> Block:
    for block in function.with_inner_blocks():
        joined: list[Statement] = []
        for statement in block.statements:
            if joined and _is_same_branch(joined[-1], statement):
                _absorb(joined[-1], statement)
            else:
                joined.append(statement)
        block.statements = joined
    return function


def _is_same_branch(first: Statement, second: Statement) -> bool:
    is_pair = first.op is second.op is control.IF and first.args[0] is second.args[0]
    is_total = "always_defined" not in {*first.attrs, *second.attrs}
    return is_pair and is_total and isinstance(first.args[0], Var)


def _absorb(first: Statement, second: Statement) -> None:
    for arm, following in zip(first.blocks, second.blocks):
        copier = Rewriter(Builder())
        copier.env.update(zip(first.results, arm.yields))
        arm.yields += copier.inline(following)
        arm.statements += copier.out.current.statements
    for result in second.results:
        result.definition = first
    first.results += second.results
