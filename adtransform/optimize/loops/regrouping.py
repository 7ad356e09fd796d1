"""Leave the order of a plain sum open, as NumPy's is, where no decision depends on it.

The sum can then use vector instructions and threads. So can a running maximum that cancels.
"""

from __future__ import annotations

from adtransform.analysis.decisions import Decisions
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Operand, Role, Statement, defined_by
from adtransform.ir.types import FLOAT64, Scalar
from adtransform.optimize.shifts import held_maxima
from adtransform.primitives import arithmetic as ops


def open_sums(function: Block, decisions: Decisions) -> Block:
    decisions.note(function)
    held = held_maxima(function)
    for loop in control.in_requests(function):
        if loop.op is not control.FOR or loop.blocks[0].yields[0] is not True:
            continue
        if len(loop.results) == 1 and loop.results[0] in held:
            _open_maximum(loop.blocks[0], loop.args[3])
        for position, param in enumerate(loop.blocks[0].params[1:], 1):
            additions: list[Statement] = []

            def is_open(addition: Statement, found: list[Statement] = additions) -> bool:
                found.append(addition)
                return addition not in decisions

            is_double = isinstance(param.type, Scalar) and param.type.dtype == FLOAT64
            if is_double and is_only_added_to(loop.blocks[0], param, position, is_open):
                for addition in additions:
                    addition.role = Role.PARTIAL
    return function


def _open_maximum(body: Block, first: Operand) -> None:
    """`if x > top: top = x` passes over NaN, where np.maximum would keep it."""
    top, branch = body.params[1], defined_by(body.yields[1], control.IF)
    test = defined_by(branch.args[0], ops.greater) if branch else None
    if not branch or not test or any(arm.statements for arm in branch.blocks):
        return
    new = test.args[0]
    if test.args[1] is top and [arm.yields for arm in branch.blocks] == [[new], [top]]:
        out = Builder()
        out.role, out.location = Role.PARTIAL, branch.location
        number = out.emit(ops.where, out.emit(ops.not_equal, new, new), first, new)
        body.yields[1] = out.add(ops.maximum, [top, number], [branch.result.clone()]).result
        body.statements += out.current.statements
