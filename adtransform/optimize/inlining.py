"""Decide which calls stay calls."""

from __future__ import annotations

from collections import Counter

from adtransform.analysis.aliases import Aliases
from adtransform.errors import DifferentiationError
from adtransform.ir import control, units
from adtransform.ir.nodes import Block
from adtransform.primitives import arrays

MOST_INLINED = 20_000  # statements


def is_too_large(function: Block) -> bool:
    return units.inlined_size(function) - sum(1 for _ in function.walk()) > MOST_INLINED


def settle_calls(function: Block, may_keep: bool) -> Block:
    """Inline them, unless the code `may_keep` those that are shared, or would be too large."""
    if not units.has_calls(function):
        return function
    requests = [s for s in function.walk() if s.op in (control.FORWARD, control.REVERSE)]
    aliases = Aliases(function)
    # Units would hide whether a reshape copies, a NaN that gets lost, and the curvature at a kink.
    must_see = any(s.op is arrays.reshape and aliases.is_written(s.result) for s in function.walk())
    must_see |= not all(request.attrs.get("is_returned") for request in requests)
    must_see |= any(s in requests for request in requests for s in request.blocks[0].walk())
    if is_too_large(function):
        if must_see:
            raise DifferentiationError(
                f"this needs its helpers inlined, which takes over {MOST_INLINED:,} statements",
                requests[0].location,
                "Give one of the helpers a rule with custom_jvp.",
            )
        return function
    if must_see or not may_keep or any(request.attrs.get("batched") for request in requests):
        return units.inline_calls(function)
    counts = Counter(s.args[0] for s in function.walk() if s.op is units.CALL)
    inner = (s for unit in function.subprograms() for s in unit.block.walk())
    counts.update(s.args[0] for s in inner if s.op is units.CALL)
    return units.inline_calls(function, [unit for unit, count in counts.items() if count > 1])
