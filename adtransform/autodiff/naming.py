"""What derivatives are called."""

from __future__ import annotations

from adtransform.ir.nodes import Operand, Var
from adtransform.ir.types import Flavor, Scalar


def name_derivative(derivative: Operand, of: Var, since: int = 0) -> None:
    """Call it d_x, if it was made after serial number `since` and has no name yet."""
    if isinstance(derivative, Var) and derivative.name is None and derivative.serial > since:
        derivative.name = of.name and f"d_{of.name}"
        derivative.hint = (of.hint and f"d_{of.hint}") or derivative.hint


def derivative_variable(var: Var) -> Var:
    """A fresh variable for a tangent or cotangent of `var`."""
    type_ = var.type
    derivative = Var(Scalar(type_.dtype, Flavor.EITHER) if isinstance(type_, Scalar) else type_)
    name_derivative(derivative, var)
    return derivative
