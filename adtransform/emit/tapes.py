"""Let tapes of one name be one tape, if their values come off in the reverse of their order."""

from __future__ import annotations

import itertools
from collections import defaultdict

from adtransform.ir import control
from adtransform.ir.nodes import Block, Role, Statement, Var, variables
from adtransform.primitives import lists


def join_tapes(function: Block) -> None:
    if any(statement.op is control.ROUTINE for statement in function.walk()):
        return
    uses: dict[Var, list[tuple[Block, int, Statement]]] = defaultdict(list)
    blocks = function.with_inner_blocks()
    for block in blocks:
        for position, statement in enumerate(block.statements):
            for var in variables(statement.args):
                uses[var].append((block, position, statement))
    alike: dict[object, list[tuple[int, int, Var]]] = defaultdict(list)
    for made in function.statements:
        own = uses[made.result] if made.op is lists.new_list and made.role is Role.PARTIAL else []
        if [statement.op for *_, statement in own] == [lists.append, lists.pop]:
            (forward, on, _), (reverse, off, _) = own
            alike[made.result.name, forward, reverse].append((on, off, made.result))
    yielded = {var for block in blocks for var in variables(block.yields)}
    for tapes in map(sorted, alike.values()):
        is_nested = all(a[1] > b[1] for a, b in itertools.pairwise(tapes))
        if is_nested and yielded.isdisjoint(tape for *_, tape in tapes):
            for *_, tape in tapes[1:]:
                for *_, statement in uses[tape]:
                    statement.args[0] = tapes[0][2]
