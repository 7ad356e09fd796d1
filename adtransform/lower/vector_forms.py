"""Replace calls to the maths library by forms that have no branches, and so can be vectorised."""

from __future__ import annotations

import re
from collections.abc import Sequence

from adtransform.ir.nodes import Operand, Statement, dtype_of
from adtransform.ir.types import COMPLEX128, FLOAT64, PY_BOOL, DType
from adtransform.lower import helpers, machine, scalars
from adtransform.lower.machine import Machine, number
from adtransform.primitives.base import holes
from adtransform.primitives.elementwise import Elementwise

_PERIODIC = {"sin", "cos", "tan"}
_CALL = re.compile(r"\b(?:np|math)\.(\w+)(?=\()")
# Each has the test of whether its operand is out of range, if it can be.
_ON_COMPLEX = {
    "absolute": ("np.hypot({0}.real, {0}.imag)", ""),
    "exp": (
        "np.exp({0}.real) * (np.cos({0}.imag) + 1j * np.sin({0}.imag))",
        "(abs({0}.imag) > 1e6) | ({0}.real > 700.0)",
    ),
}


def _templates(statement: Statement) -> tuple[str, str]:
    op, kinds = statement.op, {dtype_of(arg).kind for arg in statement.args}
    assert isinstance(op, Elementwise)
    if kinds == {"c"}:
        return _ON_COMPLEX.get(op.ufunc.__name__, ("", ""))
    if op.cheap or kinds != {"f"}:
        return "", ""
    call = op.scalar or f"np.{op.name}({holes(len(statement.args))})"
    return call, "abs({0}) > 1e6" * (op.name in _PERIODIC)


def exists(out: Machine, statement: Statement) -> bool:
    if not isinstance(statement.op, Elementwise) or statement in out.decisive:
        return False
    template, test = _templates(statement)
    names = set(_CALL.findall(template))
    is_in_range = (out.optimistic and bool(test)) or names.isdisjoint(_PERIODIC)
    return bool(names) and names <= helpers.VECTOR_FORMS.keys() and is_in_range


def emit(out: Machine, statement: Statement, args: Sequence[Operand]) -> tuple[Operand, Operand]:
    """The value, and whether the operand is out of the form's range."""
    template, test = _templates(statement)
    given: list[Operand] = [scalars.converted(out, arg, _double(arg)) for arg in args]
    is_huge = bool(test) and out.emit(
        machine.formula, *given, template=test, type=PY_BOOL, safe=True
    )

    def hole(call: re.Match[str]) -> str:
        given.append(helpers.VECTOR_FORMS[call[1]])
        return f"{{{len(given) - 1}}}"

    value = out.formula(_CALL.sub(hole, template), number(_double(statement.result)), *given)
    return scalars.converted(out, value, dtype_of(statement.result)), is_huge


def _double(operand: Operand) -> DType:
    return COMPLEX128 if dtype_of(operand).kind == "c" else FLOAT64
