"""What derivatives are called."""

from __future__ import annotations

from adtransform.ir.nodes import Operand, Var


def name_derivative(derivative: Operand, of: Var, since: int = 0) -> None:
    """Call it d_x, if it was made after serial number `since` and has no name yet."""
    if isinstance(derivative, Var) and derivative.name is None and derivative.serial > since:
        derivative.name = of.name and f"d_{of.name}"
        derivative.hint = (of.hint and f"d_{of.hint}") or derivative.hint
