"""Python's operators, and the other elementwise primitives that passes emit themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, numeric_type
from adtransform.ir.types import Type
from adtransform.primitives.base import Linearity, Num, is_constant
from adtransform.primitives.elementwise import Elementwise, Where, elementwise, flat
from adtransform.runtime import helpers

JOINT, EACH = Linearity.JOINT, Linearity.EACH

add = Elementwise(np.add, written="{0} + {1}", linearity=JOINT, samples=[(1.5, -0.4)])
subtract = Elementwise(np.subtract, written="{0} - {1}", linearity=JOINT, samples=[(1.5, -0.4)])
multiply = Elementwise(np.multiply, written="{0} * {1}", linearity=EACH, samples=[(1.5, -0.4)])
negative = Elementwise(np.negative, written="-{0}", linearity=JOINT, samples=[(1.5,)])
positive = Elementwise(np.positive, written="+{0}", linearity=JOINT, samples=[(1.5,)])
conjugate = Elementwise(np.conjugate, linearity=JOINT, cheap=True, samples=[(1.5,)])
real = Elementwise(np.real, linearity=JOINT, cheap=True, scalar="{0}.real", samples=[(1.5,)])
imag = Elementwise(np.imag, linearity=JOINT, cheap=True, scalar="{0}.imag", samples=[(1.5,)])
where = Where(np.where, linearity=JOINT, cheap=True)


def _divides_by_zero(x: Num, y: Num) -> Num:
    return y == 0


@elementwise(np.divide, written="{0} / {1}", invalid=_divides_by_zero, samples=[(1.5, -0.4)])
def divide(result: Num, x: Num, y: Num) -> Num:
    # Dividing the result avoids squaring y, which could underflow.
    return 1.0 / y, -(result / y)


@elementwise(np.remainder, written="{0} % {1}", invalid=_divides_by_zero, samples=[(-7.3, 2.1)])
def remainder(result: Num, x: Num, y: Num) -> Num:
    return 1.0, -(x // y)


@elementwise(
    np.power, math.pow, written="{0} ** {1}", singular=True, samples=[(1.5, -0.4), (0.7, 3.0)]
)
def power(result: Num, x: Num, p: Num) -> Num:
    # 0**p is constant in p, though log(0) is not finite.
    in_exponent = result * np.log(where(x == 0, 1.0, x) if np.isrealobj(result) else x + 0j)
    if not is_constant(p) or np.iscomplexobj(p):
        return p * x ** where((p == 0) & (x == 0), 1, p - 1.0), in_exponent
    if p == 0:
        return 0.0, in_exponent
    return p * (x if p == 2 else x ** (p - 1)), in_exponent


@elementwise(np.absolute, math.fabs, written="abs({0})", total=True, samples=[(-1.5,), (0.4,)])
def absolute(result: Num, x: Num) -> Num:
    if np.iscomplexobj(x):
        return (np.conj(x) / where(result == 0, 1.0, result),)
    return (np.sign(x),)


floor_divide = flat(np.floor_divide, written="{0} // {1}", invalid=_divides_by_zero)
less = flat(np.less, written="{0} < {1}")
less_equal = flat(np.less_equal, written="{0} <= {1}")
greater = flat(np.greater, written="{0} > {1}")
greater_equal = flat(np.greater_equal, written="{0} >= {1}")
equal = flat(np.equal, written="{0} == {1}")
not_equal = flat(np.not_equal, written="{0} != {1}")
bitwise_and = flat(np.bitwise_and, written="{0} & {1}")
bitwise_or = flat(np.bitwise_or, written="{0} | {1}")
bitwise_xor = flat(np.bitwise_xor, written="{0} ^ {1}")
left_shift = flat(np.left_shift, written="{0} << {1}")
right_shift = flat(np.right_shift, written="{0} >> {1}")
invert = flat(np.invert, written="~{0}")
logical_not = flat(np.logical_not, written="not {0}")
logical_and = flat(np.logical_and)
logical_or = flat(np.logical_or)
isfinite = flat(np.isfinite, math.isfinite)


# Selecting, rather than scaling by 0, keeps the losing operand's slope out even if it is infinite.
def _select_larger(position: int, d: Num, result: Num, x: Num, y: Num) -> Num:
    own, other = (x, y) if position == 0 else (y, x)
    return where(own < other, 0.0, d) * where(own == other, 0.5, 1.0)


def _select_smaller(position: int, d: Num, result: Num, x: Num, y: Num) -> Num:
    own, other = (x, y) if position == 0 else (y, x)
    return where(own > other, 0.0, d) * where(own == other, 0.5, 1.0)


maximum = Elementwise(np.maximum, cheap=True, samples=[(1.5, -0.4), (0.2, 0.9)])
minimum = Elementwise(np.minimum, cheap=True, samples=[(1.5, -0.4), (0.2, 0.9)])
maximum.jvp, minimum.jvp = _select_larger, _select_smaller


class DiscardNan(Elementwise):
    """Linear in its first operand; the second only says where that is known to be unused."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [numeric_type(args[0])]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return False


class Magnitude(Elementwise):
    """How far a derivative is from zero. It only ever feeds that second operand."""

    def spell(self, statement: Statement) -> Spelling:
        return "abs({0})", statement.args


class Twin(Elementwise):
    """Has the derivative of its first operand, and the value of its second."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [numeric_type(args[1])]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return False


def second(smooth: Num, exact: Num) -> Num:
    return exact


def size(x: Num) -> Num:
    return abs(x)


magnitude = Magnitude(size, linearity=JOINT, cheap=True)
twin = Twin(second, linearity=JOINT, cheap=True)
discard_nan = DiscardNan(helpers.discard_nan, linearity=JOINT, cheap=True)
real.may_share = imag.may_share = discard_nan.may_share = True
