"""Spell out //, % and integer powers for Pythran, whose own differ from Python's or trap on 0."""

from __future__ import annotations

from adtransform.ir.nodes import Block, dtype_of
from adtransform.lower import machine
from adtransform.primitives import arithmetic as ops
from adtransform.runtime import plain

_HELPERS = {
    (ops.floor_divide, True): plain.whole_quotient,
    (ops.remainder, True): plain.whole_remainder,
    (ops.power, True): plain.whole_power,
    (ops.floor_divide, False): plain.real_quotient,
    (ops.remainder, False): plain.real_remainder,
}


def spell_out_divisions(function: Block) -> Block:
    for statement in function.walk():
        for (op, is_whole), helper in _HELPERS.items():
            if statement.op is op and (dtype_of(statement.result).kind in "iu") == is_whole:
                statement.op, statement.args = machine.formula, [*statement.args, helper]
                statement.attrs = {"template": "{2}({0}, {1})", "safe": True}
    return function
