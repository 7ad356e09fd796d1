"""What these passes share."""

from __future__ import annotations

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Operand, Statement, is_array, shape_of
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, verbatim
from adtransform.primitives.elementwise import NUMPY
from adtransform.runtime.helpers import NeedsCare

SEALED = (control.CUSTOM, control.LINEAR, control.ATTEMPT)  # these are not differentiated


def variation(function: Block, aliases: Aliases) -> Activity:
    """What depends on the point of any derivative that `function` asks for."""
    requests = [statement for statement in function.walk() if statement.op in control.REQUESTS]
    points = [var for s in requests for var in (*s.blocks[0].params, *s.results)]
    return Activity(function, aliases, points)


def differentiated(block: Block, is_inside: bool = False) -> list[Statement]:
    """The statements that some request will differentiate."""
    found = []
    for statement in block.statements:
        found += [statement] * is_inside
        for inner in statement.blocks if statement.op not in SEALED else ():
            found += differentiated(inner, is_inside or statement.op in control.REQUESTS)
    return found


def anywhere(out: Builder, truth: Operand) -> Operand:
    rank = len(shape_of(truth))
    return out.emit(arrays.any_true, truth, axes=tuple(range(rank))) if is_array(truth) else truth


def negated(out: Builder, truth: Operand) -> Operand:
    return out.emit(ops.logical_not, truth, **({"style": NUMPY} if is_array(truth) else {}))


def give_up_if(out: Builder, truth: Operand) -> None:
    """In hasty code: leave the call to the careful code."""
    with out.block() as giving_up:
        verbatim.raise_error(out, NeedsCare)
    out.add(control.IF, [truth], [], [giving_up, Block()])
