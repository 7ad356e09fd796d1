"""What derivatives are called."""

from __future__ import annotations

from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import Operand, Var, variables
from adtransform.ir.types import Flavor, Scalar


def name_derivative(derivative: Operand, of: Var, since: int = 0) -> None:
    """Call it d_x, if it was made after serial number `since` and has no name yet."""
    if not isinstance(derivative, Var) or derivative.name:
        return
    if derivative.serial > since:
        derivative.name = of.name and f"d_{of.name}"
        derivative.hint = _hint_for(of) or derivative.hint
    elif of.name and of.definition:  # x = term + constant has the term's, and a better name
        terms = (arg for arg in variables(of.definition.args) if not arg.name)
        if any(derivative.hint == _hint_for(term) for term in terms):
            derivative.hint = f"d_{of.name}"


def _hint_for(var: Var) -> str | None:
    name = suggested_name(var, as_formula=False)  # d_a_times_b would be read as d_a * b
    return name and f"d_{name}"


def pass_name(tangent: Var, cotangent: Var) -> None:
    """A sum hands one cotangent to all of its terms, and the sum's name suits it best."""
    if cotangent.definition and cotangent.name is None:
        cotangent.name = tangent.name
        if not (cotangent.hint or "").startswith("d_"):
            cotangent.hint = tangent.hint or cotangent.hint


def derivative_variable(var: Var) -> Var:
    """A fresh variable for a tangent or cotangent of `var`."""
    type_ = var.type
    derivative = Var(Scalar(type_.dtype, Flavor.EITHER) if isinstance(type_, Scalar) else type_)
    name_derivative(derivative, var)
    return derivative
