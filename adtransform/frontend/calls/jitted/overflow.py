"""Where an overflow has no settled meaning.

Numba lets LLVM assume that signed integers do not overflow. The low bits of a result are right
regardless, but `a * k < 0` may become `a < 0`, and a product of two numbers that are known not to
be negative may be shifted, divided or converted as if it had no sign. A run that gets there with
an overflow is refused.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from adtransform.frontend.calls.jitted.conversions import converted
from adtransform.frontend.calls.jitted.magnitudes import COUNT, LIMIT, Magnitudes
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import Operand, Statement, Var, defined_by, dtype_of, identity, is_array
from adtransform.ir.types import FLOAT64, INT64
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, verbatim, wrapping
from adtransform.primitives.elementwise import NUMPY

_EXACT = {
    wrapping.add: ops.add,
    wrapping.subtract: ops.subtract,
    wrapping.multiply: ops.multiply,
    wrapping.power: ops.power,
}
_KEEP_SIGN = (
    *(wrapping.add, wrapping.multiply, ops.add, ops.multiply, ops.bitwise_or, ops.bitwise_xor),
    *(ops.right_shift, ops.floor_divide, ops.remainder, arrays.cast),
)
_DEEPEST = 8


def _sources(value: Operand, *through: object, depth: int = 0) -> list[Statement]:
    """The operations that may have overflowed on the way to `value`."""
    statement = value.definition if isinstance(value, Var) and dtype_of(value) == INT64 else None
    if statement is None or depth > _DEEPEST or statement.op not in (*_EXACT, *through):
        return []
    earlier = [s for arg in statement.args for s in _sources(arg, *through, depth=depth + 1)]
    return [statement] * (statement.op in _EXACT) + earlier


def _estimate(cx: Context, value: Operand, depth: int = 0) -> Operand:
    """What it would be without wrapping, as a float."""
    if depth <= _DEEPEST and (statement := defined_by(value, *_EXACT)):
        operands = [_estimate(cx, arg, depth + 1) for arg in statement.args]
        return cx.apply(_EXACT[statement.op], *operands, style=NUMPY)  # type: ignore[index]
    return converted(cx, value, FLOAT64)


def _looks_unsigned(cx: Context, value: Operand, is_given: Callable[[Var], bool]) -> bool:
    """Whether LLVM may conclude that `value` is not negative."""

    def holds(part: Operand, depth: int) -> bool:
        if not isinstance(part, Var):
            return not isinstance(part, int | np.integer) or bool(part >= 0)
        if dtype_of(part) != INT64:
            return dtype_of(part).kind in "bu" and dtype_of(part).itemsize < 8
        if is_given(part) or depth > _DEEPEST:
            return not is_given(part)
        if (statement := part.definition) is None:
            origins = cx.facts.origins.get(part, [])  # a loop may keep the sign that it starts with
            return bool(origins) and holds(origins[0], depth + 1)
        if statement.op in (wrapping.multiply, ops.multiply) and len({*statement.args}) == 1:
            return True
        known = (holds(arg, depth + 1) for arg in statement.args)
        if statement.op in control.REPEATING:
            carried = statement.blocks[0].params[-len(statement.results) :]
            return holds(carried[statement.results.index(part)], depth)
        if statement.op is control.IF:
            position = statement.results.index(part)
            return all(holds(block.yields[position], depth + 1) for block in statement.blocks)
        if statement.op in (wrapping.power, ops.power):
            return identity(statement.args[1]) == identity(2) or next(known)
        if statement.op is ops.bitwise_and:
            return any(known)
        if statement.op is arrays.cast:
            return holds(statement.args[0], depth)
        return statement.op in (DIM, ops.absolute) or (statement.op in _KEEP_SIGN and all(known))

    return holds(value, 0)


def _is_constant(value: Operand) -> bool:
    """Whether LLVM either computes it with wrapping, or knows nothing of it."""
    statement = defined_by(value, *_EXACT)
    if statement and (statement.op is wrapping.power or len({*statement.args}) == 1):
        return False
    return all(map(_is_constant, statement.args)) if statement else not isinstance(value, Var)


def _is_nudge(cx: Context, statement: Statement) -> bool:
    """Whether it adds a small number to one that there is no reason to think large."""
    known = (cx.inputs.integers.get(a, 0) if isinstance(a, Var) else a for a in statement.args)
    return (
        statement.op in (wrapping.add, wrapping.subtract)
        and all(abs(int(each)) < LIMIT // 2 for each in known)
        and min(map(Magnitudes(cx).of, statement.args)) <= COUNT
    )


def check(cx: Context, value: Operand, is_compared: bool, is_given: Callable[[Var], bool]) -> None:
    """Before a use of `value` that depends on its sign."""
    if is_array(value):
        return
    sources = _sources(value, arrays.cast, ops.bitwise_xor, ops.bitwise_or)
    if all(_is_nudge(cx, source) for source in sources):
        return
    if is_compared and defined_by(value, *_EXACT):
        size = cx.apply(ops.absolute, _estimate(cx, value))
        is_unsettled = cx.apply(ops.greater_equal, size, float(LIMIT))
    elif not _is_constant(value) and _looks_unsigned(cx, value, is_given):
        is_unsettled = cx.apply(ops.less, value, 0)
    else:
        return
    constants = (a for s in sources for a in s.args if isinstance(a, int | np.integer))
    is_expected = any(abs(int(constant)) > COUNT for constant in constants)

    def refuse() -> None:
        reason = "a signed integer overflows here, and Numba's result depends on its optimiser"
        advice = "Compute it in np.uint64, which always wraps, or mask it with & first."
        if is_expected:  # so that a helper that needs no derivative runs as it is compiled
            cx.refuse(reason, advice)
        verbatim.refuse(cx.out, cx.error(reason, advice))
        raise Unreachable

    regions.branch(cx, is_unsettled, refuse, lambda: None)
