"""Cut a very long function into several, since Numba and LLVM take quadratic time over one.

Requires: checks and polls are spelled, so that each way out is `return None`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Block, Statement, Var, variables
from adtransform.lower import machine
from adtransform.primitives import verbatim

LONGEST_WHOLE = 1500  # statements; shorter functions gain little, and calls hinder optimisation
LONGEST_PART = 400
_LOOP = 40  # statements that take as long to compile as one loop does, with its vector form


def split_long_blocks(block: Block) -> Block:
    if _length(block.statements) <= LONGEST_WHOLE:
        return block
    runs = list(_runs(block.statements))
    later = set(variables(block.yields))
    block.statements = []
    for run in reversed(runs):
        needed = [result for statement in run for result in statement.results if result in later]
        later.update(Block(statements=run).free_variables())
        if _length(run) > LONGEST_WHOLE:  # one loop or branch
            for inner in run[0].blocks if _can_be_split(run[0]) else ():
                split_long_blocks(inner)
        elif _length(run) > LONGEST_PART // 4 and not _always_leaves(run):
            run = _called(run, needed)
        block.statements[:0] = run
    return block


def _can_be_split(region: Statement) -> bool:
    return region.op is not control.ROUTINE and "lanes" not in region.attrs


def _length(statements: Sequence[Statement]) -> int:
    steps = Block(statements=list(statements)).walk()
    return sum(_LOOP if step.op in control.LOOPS else 1 for step in steps)


def _always_leaves(statements: Sequence[Statement]) -> bool:
    """Such a part would only ever return None, which Numba refuses to unpack."""

    def arms(branch: Statement) -> Sequence[Block]:
        (test,) = branch.args
        return branch.blocks if isinstance(test, Var) else [branch.blocks[not test]]

    return any(
        s.op is verbatim.throw
        or (s.op is control.IF and all(_always_leaves(arm.statements) for arm in arms(s)))
        for s in statements
    )


def _runs(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    run: list[Statement] = []
    total = 0
    for statement in statements:
        length = _length([statement])
        if run and total + length > LONGEST_PART:
            yield run
            run, total = [], 0
        run.append(statement)
        total += length
    yield run


def _called(run: list[Statement], needed: list[Var]) -> list[Statement]:
    """Statements that call `run` as a function, and then define `needed` in its place."""
    out = machine.generated()
    with out.block() as body:
        body.yields = Rewriter(out).inline(Block(statements=run, yields=list(needed)))
    out.add(control.ROUTINE, [], needed, [body], {"label": control.Label("part")}, checked=True)
    return out.current.statements
