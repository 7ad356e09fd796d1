"""The passes, in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from adtransform.autodiff.expand import Tools, drop_steering, expand_innermost, has_requests
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Subprogram
from adtransform.ir.switches import is_on
from adtransform.ir.verify import verify
from adtransform.optimize.copies import drop_snapshots
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.detaching import detach_finished_arrays
from adtransform.optimize.loose_views import settle_loose_views
from adtransform.optimize.simplify import simplify
from adtransform.optimize.smoothing import smooth_squares
from adtransform.primitives.base import RuleReader

Pass = Callable[[Block], Block]


def run(block: Block, *passes: Pass) -> Block:
    for each in passes:
        block = each(block)
        if os.environ.get("ADTRANSFORM_VERIFY"):
            verify(block)
    return block


def tidy(block: Block, fold: bool = True) -> Block:
    folding = [simplify, remove_dead_code] if fold else []
    return run(block, remove_dead_code, *folding, drop_snapshots, *folding)


def differentiate(
    block: Block,
    read_rule: RuleReader,
    fold: bool,
    prepare: Sequence[Pass] = (),
    preallocate: bool = False,
    hasty: bool = False,
) -> tuple[Block, bool]:
    """Turn what the front end made into code that computes every derivative that it asks for.

    Optimistic native code has passes that `prepare` for this, and gets tapes that are arrays.
    Also returns whether it made use of being `hasty`, so that a NaN in its result is inconclusive.
    """
    block = run(block, settle_loose_views)
    verify(block)  # a value that has leaked out of its branch would get a wrong derivative
    block = run(tidy(block, fold), smooth_squares)
    if any(statement.op is control.REVERSE for statement in block.walk()) and is_on("detaching"):
        block = run(block, detach_finished_arrays)
    tools = Tools(read_rule, simplify if fold else lambda same: same, preallocate, hasty)
    for each in prepare:
        block = tidy(run(block, each))
    while has_requests(block):
        block = tidy(run(block, lambda b: expand_innermost(b, tools)), fold)
    block = tidy(run(block, drop_steering), fold)
    for statement in block.walk():
        for position, arg in enumerate(statement.args):
            if isinstance(arg, Subprogram):
                own = Rewriter(Builder(arg.block.params)).run(arg.block)  # passes change theirs
                statement.args[position] = replace(
                    arg, block=differentiate(own, read_rule, fold)[0]
                )
    return block, tools.was_hasty
