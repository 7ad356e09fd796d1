"""Leave the order of a plain sum open, as NumPy's is, where no decision depends on it.

The sum can then use vector instructions and threads.
"""

from __future__ import annotations

from adtransform.analysis.decisions import Decisions
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control
from adtransform.ir.nodes import Block, Role, Statement
from adtransform.ir.types import FLOAT64, Scalar


def open_sums(function: Block, decisions: Decisions) -> Block:
    decisions.note(function)
    requests = (s for s in function.walk() if s.op in (control.FORWARD, control.REVERSE))
    for loop in {inner: None for request in requests for inner in request.walk()}:
        if loop.op is not control.FOR or loop.blocks[0].yields[0] is not True:
            continue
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
