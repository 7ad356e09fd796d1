"""Replace calls to the maths library by forms that have no branches, and so can be vectorised."""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.ir.nodes import Operand, Statement, dtype_of
from adtransform.ir.types import FLOAT64
from adtransform.lower import helpers
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.base import holes

_LARGEST_ANGLE = 1e6
_PERIODIC = ("sin", "cos")


def exists(out: Machine, statement: Statement) -> bool:
    name = statement.op.name
    if name not in helpers.VECTOR_FORMS or statement in out.decisive:
        return False
    is_double = all(dtype_of(value) == FLOAT64 for value in statement.args + statement.results)
    return is_double and (out.optimistic or name not in _PERIODIC)


def emit(out: Machine, statement: Statement, args: Sequence[Operand]) -> tuple[Operand, Operand]:
    """The value, and whether the operand is out of the form's range."""
    name, is_huge = statement.op.name, False
    if name in _PERIODIC:
        is_huge = out.do(ops.greater, out.do(ops.absolute, args[0]), _LARGEST_ANGLE)
    template = f"{{{len(args)}}}({holes(len(args))})"
    return out.formula(template, number(FLOAT64), *args, helpers.VECTOR_FORMS[name]), is_huge
