"""Replace calls to the maths library by forms that have no branches, and so can be vectorised."""

from __future__ import annotations

import re
from collections.abc import Sequence

from adtransform.ir.nodes import Operand, Statement, dtype_of
from adtransform.ir.types import FLOAT64
from adtransform.lower import helpers, scalars
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.base import holes
from adtransform.primitives.elementwise import Elementwise

_LARGEST_ANGLE = 1e6
_PERIODIC = {"sin", "cos", "tan"}
_CALL = re.compile(r"\b(?:np|math)\.(\w+)(?=\()")


def _template(statement: Statement) -> str:
    op = statement.op
    if not isinstance(op, Elementwise) or op.cheap:
        return ""
    return op.scalar or f"np.{op.name}({holes(len(statement.args))})"


def exists(out: Machine, statement: Statement) -> bool:
    names = set(_CALL.findall(_template(statement)))
    if not names or not names <= helpers.VECTOR_FORMS.keys() or statement in out.decisive:
        return False
    is_real = all(dtype_of(value).kind == "f" for value in statement.args + statement.results)
    can_check_range = out.optimistic and statement.op.name in _PERIODIC
    return is_real and (can_check_range or names.isdisjoint(_PERIODIC))


def emit(out: Machine, statement: Statement, args: Sequence[Operand]) -> tuple[Operand, Operand]:
    """The value, and whether the operand is out of the form's range."""
    given: list[Operand] = [scalars.converted(out, arg, FLOAT64) for arg in args]
    is_huge = statement.op.name in _PERIODIC and out.do(
        ops.greater, out.do(ops.absolute, given[0]), _LARGEST_ANGLE
    )

    def hole(call: re.Match[str]) -> str:
        given.append(helpers.VECTOR_FORMS[call[1]])
        return f"{{{len(given) - 1}}}"

    value = out.formula(_CALL.sub(hole, _template(statement)), number(FLOAT64), *given)
    return scalars.converted(out, value, dtype_of(statement.result)), is_huge
