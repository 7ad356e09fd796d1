"""Guess the time of a loop with and without lanes, in cheap operations."""

from __future__ import annotations

from adtransform.analysis.extents import cost
from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement, dtype_of, variables
from adtransform.lower import helpers, machine
from adtransform.lower.lanes.divergence import Divergence
from adtransform.primitives import lists

_TRIPS = 32  # of a loop whose length is not known
_CALL, _GATHER, _SCATTER, _TOTAL = 40, 12, 24, 6
_IDLING = 1.5  # lanes wait for the one whose loop is longest
_IN_NUMPY = (helpers.numpy_function, helpers.python_power)


def trips(region: Statement) -> float:
    if region.op is control.IF:
        return 1
    is_known = region.op is control.FOR and not variables(region.args[:2])
    return max(region.args[1] - region.args[0], 0) if is_known else _TRIPS


def _is_call(statement: Statement) -> bool:
    return cost(statement) > 1 or any(arg is each for arg in statement.args for each in _IN_NUMPY)


def _alone(statement: Statement) -> float:
    if _is_call(statement):
        return _CALL
    return (
        _CALL / 2 if any(statement.args[-1:] == [f] for f in helpers.VECTOR_FORMS.values()) else 1
    )


def without_lanes(block: Block, lanes: int) -> float:
    total = 0.0
    for statement in block.statements:
        arms = [without_lanes(inner, lanes) for inner in statement.blocks]
        if not arms:
            total += _alone(statement)
        elif "is_vectorised" in statement.attrs:
            total += arms[0] * max(trips(statement) / lanes, 1)
        else:
            total += trips(statement) * max(arms)
    return total


def with_lanes(block: Block, lanes: int, varying: Divergence) -> float:
    """For a whole group."""
    total = 0.0
    for statement in block.statements:
        op, args = statement.op, statement.args
        if arms := [with_lanes(inner, lanes, varying) for inner in statement.blocks]:
            is_apart = varying.diverges(statement)
            idling = _IDLING if is_apart and op in control.LOOPS else 1
            total += idling * trips(statement) * (sum if is_apart else max)(arms)
        elif op in (machine.read, machine.write, machine.add_to):
            total += _access(statement, varying)
        elif isinstance(op, lists.ListOp):
            total += _SCATTER
        elif _is_call(statement) and any(arg in varying for arg in args):
            total += lanes * _CALL
        else:
            total += _alone(statement)
    return total


def _access(statement: Statement, varying: Divergence) -> float:
    buffer, address = statement.args[0], statement.args[-1]
    is_own, parts = varying.is_private(buffer), 1 + (dtype_of(buffer).kind == "c")
    if address not in varying:
        return 1 if is_own or statement.op is machine.read else _TOTAL
    if not is_own and parts == 1 and varying.is_consecutive(address):
        return 1
    return parts * (_GATHER if statement.op is machine.read else _SCATTER)
