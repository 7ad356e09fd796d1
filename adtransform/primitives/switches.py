"""The operations at which a function can jump or kink, and what settles each one's outcome.

A rule here takes the result and the operands, and gives an outcome and a level of one shape. The
level is smooth where the outcome changes; None if there is no such thing. See
`runtime/crossings.py` for their use.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from adtransform.ir.control import ATTEMPT
from adtransform.ir.nodes import Operand, Statement, Var, dtype_of
from adtransform.ir.types import Array, Scalar
from adtransform.primitives.base import Linearity, Num, Rule


class Switch(enum.Enum):
    JUMP = "its result jumps"
    KINK = "its slope jumps"
    TABLE = "a kink at each knot, and a jump at a repeated one"
    POLE = "it changes sign through infinity, and makes a jump of a kink, as in x / abs(x)"
    CUSP = "it has a kink where its operand touches an end of its range, as sqrt(x * x) has"
    EQUALITY = "it makes a jump of a kink, as in maximum(x, 0) == 0"
    BOUNDED = "it makes a jump of a pole, as in arctan(y / x)"
    ONE_SIDED = "it makes a jump of a pole if it is in a divisor, as in 1 / (1 + exp(1 / x))"


def _compared(result: Num, a: Num, b: Num) -> tuple[Num, Num]:
    return result, np.subtract(a, b, dtype=float)


def _rounded(result: Num, x: Num, *digits: Num) -> tuple[Num, Num]:
    return result, x


def _side(result: Num, x: Num, *others: Num) -> tuple[Num, Num]:
    return np.sign(x), x


def _signs(result: Num, x: Num, y: Num) -> tuple[Num, Num]:
    return np.sign(x) * np.copysign(1.0, y), np.multiply(x, y)


def _quotient(result: Num, x: Num, y: Num) -> tuple[Num, Num]:
    return np.floor_divide(x, y), np.divide(x, y)


def _truncated_quotient(result: Num, x: Num, y: Num) -> tuple[Num, Num]:
    return np.rint(np.divide(x - result, y)), np.divide(x, y)


def _larger(result: Num, x: Num, y: Num) -> tuple[Num, Num]:
    return np.sign(np.subtract(x, y)), np.subtract(x, y)


def _searched(result: Num, knots: Num, x: Num, side: str) -> tuple[Num, Num]:
    gaps = np.asarray(x)[..., None] - knots
    return np.arange(len(knots)) < np.asarray(result)[..., None], gaps


def _interpolated(result: Num, x: Num, knots: Num, values: Num, kinks: bool) -> tuple[Num, Num]:
    gaps = np.asarray(x)[..., None] - knots
    matters = np.full(len(knots), kinks)
    matters[1:] |= knots[1:] == knots[:-1]
    return np.sign(gaps) * matters, gaps


def _highest(result: Num, a: Num, axis: Any = None, axes: Any = None) -> tuple[Num, Num]:
    reduced = (axis % a.ndim,) if axes is None else axes
    kept = [k for k in range(a.ndim) if k not in reduced]
    lanes = a.transpose(*kept, *reduced).reshape(*[a.shape[k] for k in kept], -1)
    winners = np.argmax(lanes, -1, keepdims=True)
    gaps = lanes - np.take_along_axis(lanes, winners, -1)
    return np.sign(gaps) + (np.arange(lanes.shape[-1]) == winners), gaps


def _lowest(result: Num, a: Num, axis: Any = None, axes: Any = None) -> tuple[Num, Num]:
    return _highest(result, -a, axis, axes)


def _ordered(result: Num, a: Num, *others: Num, axis: int = -1) -> tuple[Num, None]:
    return np.argsort(a, axis), None


def _counted(result: Num, *bounds: Num) -> tuple[Num, None]:
    return len(result), None


def _divisor(result: Num, *operands: Num) -> tuple[Num, Num]:
    return _base(result, operands[-1])


def _base(result: Num, x: Num, *exponent: Num) -> tuple[Num, Num]:
    return _side(result, np.real(x))


def _cosine(result: Num, x: Num) -> tuple[Num, Num]:
    return _side(result, np.cos(x))


def _cut_on_real_axis(result: Num, z: Num, *others: Num) -> tuple[Num, Num]:
    return _side(result, np.imag(z))


def _cut_on_imaginary_axis(result: Num, z: Num) -> tuple[Num, Num]:
    return _side(result, np.real(z))


def _itself(result: Num, *operands: Num) -> tuple[Num, None]:
    return result, None


def _by_name(*rows: tuple[Switch, Rule, str]) -> dict[str, tuple[Switch, Rule]]:
    return {name: (kind, rule) for kind, rule, names in rows for name in names.split()}


_OF_REALS = _by_name(
    (Switch.JUMP, _compared, "less less_equal greater greater_equal"),
    (Switch.JUMP, _rounded, "floor ceil trunc rint round sign signbit"),
    (Switch.JUMP, _side, "heaviside arctan2"),
    (Switch.JUMP, _signs, "copysign"),
    (Switch.JUMP, _quotient, "floor_divide remainder"),
    (Switch.JUMP, _truncated_quotient, "fmod"),
    (Switch.JUMP, _searched, "searchsorted"),
    (Switch.JUMP, _highest, "argmax"),
    (Switch.JUMP, _lowest, "argmin"),
    (Switch.TABLE, _interpolated, "interp"),
    (Switch.KINK, _side, "absolute fabs"),
    (Switch.KINK, _larger, "maximum minimum fmax fmin"),
    (Switch.KINK, _highest, "max"),
    (Switch.KINK, _lowest, "min"),
    (Switch.KINK, _ordered, "sort partition"),
    (Switch.JUMP, _counted, "arange"),
    (Switch.POLE, _divisor, "divide reciprocal"),
    (Switch.POLE, _cosine, "tan"),
    (Switch.CUSP, _itself, "sqrt root cbrt hypot norm arcsin arccos arccosh"),
    (Switch.BOUNDED, _side, "arctan tanh expit erf erfc ndtr"),
    (Switch.ONE_SIDED, _side, "exp exp2 expm1"),
    (Switch.ONE_SIDED, _larger, "logaddexp logaddexp2"),
    # A test for equality has its other outcome only at a point, or beyond another switch.
    (Switch.EQUALITY, _itself, "equal not_equal logical_not logical_and logical_or"),
    (Switch.EQUALITY, _itself, "logical_xor any all nonzero flatnonzero"),
)
_OF_COMPLEX_NUMBERS = _by_name(
    (Switch.JUMP, _cut_on_real_axis, "sqrt power log log2 log10 log1p arctanh atanh"),
    (Switch.JUMP, _cut_on_real_axis, "arcsin asin arccos acos arccosh acosh"),
    (Switch.JUMP, _cut_on_imaginary_axis, "arctan atan arcsinh asinh"),
)
_IGNORE_VALUES = ("dim", "length", "hold", "zeros_like", "empty_like", "shares_memory", "classify")


def _of_power(exponent: Operand) -> tuple[Switch, Rule] | None:
    if isinstance(exponent, Var) or exponent < 0:
        return Switch.POLE, _base
    return (Switch.CUSP, _itself) if exponent % 1 else None


def has_cusp(statement: Statement) -> bool:
    """A power with a negative exponent may have one as well as its pole."""
    kind, rule = switch_of(statement) or (None, None)
    is_root = rule is _base and type(statement.args[1]) is not int
    return is_root or kind in (Switch.KINK, Switch.TABLE, Switch.CUSP)


def switch_of(statement: Statement) -> tuple[Switch, Rule] | None:
    """What kind of switch a statement is where its operands vary, and its rule."""
    name, results = statement.op.name, statement.results
    if name in _IGNORE_VALUES or not results or not isinstance(results[0].type, Scalar | Array):
        return None
    kind = dtype_of(results[0]).kind
    if name == "power" and (kind != "c" or type(statement.args[1]) is int):
        return _of_power(statement.args[1])
    if name in _OF_REALS or name in _OF_COMPLEX_NUMBERS:
        is_complex = any(dtype_of(arg).kind == "c" for arg in statement.args[:2])
        return (_OF_COMPLEX_NUMBERS if is_complex else _OF_REALS).get(name)
    if name == "cast" and kind in "biu":
        return (Switch.EQUALITY, _itself) if kind == "b" else (Switch.JUMP, _rounded)
    is_flat = getattr(statement.op, "linearity", None) is Linearity.FLAT
    is_unseen = "template" in statement.attrs and kind in "biu"  # Python that is kept as written
    return (Switch.JUMP, _itself) if is_flat or is_unseen or statement.op is ATTEMPT else None


def deciding_operands(statement: Statement) -> list[Operand]:
    """Those on which a switch's outcome depends."""
    if statement.op is ATTEMPT:
        return statement.blocks[0].free_variables()
    if statement.op.name == "power" and dtype_of(statement.result).kind != "c":
        return statement.args[:1]
    if statement.op.name == "interp":  # it is linear in the table's values
        return statement.args[:2]
    return statement.args[1:] if statement.op.name == "divide" else statement.args


def pick_level(level: Num, switch: int, key: Num, runs: Num, picked: Num) -> None:
    """Keep the level of the decision that `key` names."""
    if key[0] == switch:
        if runs[0] == key[1]:
            picked[0] = np.ravel(level)[key[2]]
        runs[0] += 1
