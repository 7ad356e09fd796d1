"""How the iterations of a loop depend on each other, through an array or a variable."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.analysis.sections import Access, Accesses, Escapes
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control, sizes
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    identity,
    is_array,
    size_of,
)
from adtransform.ir.types import Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing


class Dependence(enum.Enum):
    READ_ONLY = "nothing in the loop writes it"
    DISJOINT = "each iteration has elements of its own"
    REDUCTION = "generated code adds to it, in an order that is open, and nothing reads it"
    CARRIED = "an iteration may see what another wrote"


def dependences(loop: Statement, aliases: Aliases) -> dict[Var, Dependence]:
    """For each array and list that enters the loop."""
    (body,) = loop.blocks
    if any(statement.op is control.RECURSE for statement in body.walk()):
        written = set(aliases.writes)
    else:
        written = aliases.written_in(body)
    entering = [var for var in body.free_variables() + body.params if is_reference(var)]
    changed = [var for var in entering if aliases.reachable(var) & written]
    found = dict.fromkeys(entering, Dependence.READ_ONLY)
    for var in changed:
        family = [other for other in changed if aliases.root(var) in aliases.reachable(other)]
        found[var] = _through(loop, var, family)
    return found


def is_read_only(loop: Statement, aliases: Aliases) -> bool:
    """Whether the loop changes no memory but its own."""
    (body,) = loop.blocks
    entering = filter(is_reference, body.free_variables() + body.params)
    outside = {root for var in entering for root in aliases.reachable(var)}
    return outside.isdisjoint(aliases.written_in(body)) and not control.recurses_outwards(body)


def is_open_sum(body: Block, param: Var) -> bool:
    """Whether a loop's variable is a sum whose terms may be added in any order."""
    is_real = isinstance(param.type, Scalar) and param.type.dtype.kind == "f"
    position = body.params.index(param)
    return is_real and is_only_added_to(body, param, position, lambda s: s.role is not Role.PRIMAL)


def _through(loop: Statement, array: Var, family: Sequence[Var]) -> Dependence:
    """`family` is all that may share memory with `array`."""
    (body,) = loop.blocks
    if not all(is_array(var) and var not in body.params for var in family):
        return Dependence.CARRIED
    try:
        accesses = [access for var in family for access in Accesses(body, var)]
    except Escapes:
        return Dependence.CARRIED
    if len(family) == 1 and loop.op is control.FOR and are_disjoint(loop, accesses):
        return Dependence.DISJOINT
    is_sum = all(
        each.writes
        and each.statement.op is indexing.accumulate
        and each.statement.role is not Role.PRIMAL
        for each in accesses
    )
    return Dependence.REDUCTION if is_sum else Dependence.CARRIED


def are_disjoint(loop: Statement, accesses: Sequence[Access]) -> bool:
    """Whether all take one index of some axis, or one slice, that no other iteration has."""
    inside = control.defined_in(loop.blocks[0])
    for cuts in zip(*(access.section.cuts for access in accesses)):
        if len({tuple(map(identity, cut.by)) for cut in cuts}) > 1 or not cuts[0].by:
            continue
        start, *stop = cuts[0].by
        if (step := _step(start, loop, inside)) is None:
            continue
        if not stop and _is_nonnegative(start, loop):
            return True
        end = defined_by(stop[0], ops.add) if stop else None
        if end and end.args[0] is start and identity(end.args[1]) == identity(step):
            # Blocks that count down from 0 are empty after the first.
            scaled = defined_by(start, ops.multiply)
            trips = [x for x in scaled.args if x is not step] if scaled else [start]
            if all(_is_nonnegative(each, loop) for each in trips):
                return True
    return False


def _step(index: Operand, loop: Statement, inside: set[Var]) -> Operand:
    """How far an index moves in each iteration, up to its sign, if that is known and is not 0."""
    if index is loop.blocks[0].params[0]:
        return loop.args[2]
    made = defined_by(index, ops.add, ops.subtract, ops.multiply)
    moving = [x for x in made.args if isinstance(x, Var) and x in inside] if made else []
    if not made or len(moving) != 1 or (step := _step(moving[0], loop, inside)) is None:
        return None
    if made.op is not ops.multiply:
        return step
    factor = made.args[made.args[0] is moving[0]]
    is_step_of_range = loop.attrs.get("by_blocks") and moving[0] is loop.blocks[0].params[0]
    is_nonzero = is_step_of_range or (type(factor) is int and factor != 0)
    return factor if is_nonzero and identity(step) == identity(1) else None


def _is_nonnegative(index: Operand, loop: Statement) -> bool:
    if index is loop.blocks[0].params[0] and identity(loop.args[2]) == identity(1):
        index = loop.args[0]
    return sizes.is_nonnegative(size_of(index))
