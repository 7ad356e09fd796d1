"""What the way in which a value is computed says of its sign."""

from __future__ import annotations

from adtransform.ir import sizes
from adtransform.ir.nodes import Operand, Var, dtype_of, size_of, variables

_NEVER_NEGATIVE = ("absolute", "cosh", "exp", "exp2", "hypot", "root", "sqrt", "square")
_KEEPING_SIGNS = ("add", "cast", "copy", "divide", "minimum", "multiply", "snapshot", "total")


def is_never_negative(operand: Operand, depth: int = 12) -> bool:
    if not isinstance(operand, Var):
        return bool(operand >= 0)
    if dtype_of(operand).kind != "f":
        return dtype_of(operand).kind in "bu" or sizes.is_nonnegative(size_of(operand))
    step = operand.definition
    if step is None or step.blocks or not depth or operand.mutable:
        return False
    name, args = step.op.name, step.args
    if name in _NEVER_NEGATIVE or (name == "multiply" and args[0] is args[1]):
        return True
    if name == "power":
        return (not variables(args[1:]) and args[1] % 2 == 0) or is_never_negative(
            args[0], depth - 1
        )
    test = any if name == "maximum" else all
    is_known = name == "maximum" or name in _KEEPING_SIGNS
    return is_known and test(is_never_negative(arg, depth - 1) for arg in args)
