"""NumPy's smooth elementwise functions and their relatives in `math`."""

from __future__ import annotations

import math

import numpy as np

from adtransform.library.numpy.polynomial.horner import polynomial
from adtransform.library.numpy.ufunc_options import call_with_options, composite_ufunc, operand
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, composite, is_constant, register
from adtransform.primitives.elementwise import Elementwise, elementwise

__all__ = ["call_with_options", "operand"]

UNIT = [(0.3,), (-0.8,)]
POSITIVE = [(0.3,), (2.5,)]
ANY = [(-1.7,), (0.4,)]
LOG_2, LOG_10 = math.log(2.0), math.log(10.0)


def alike(result: Num, op: Elementwise, x: Num) -> Num:
    """In partials: op(x), from `math` if `result` came from there. It must not raise on x."""
    return op(x, style="math") if type(result) is float else op(x)


@elementwise(
    np.sqrt, math.sqrt, singular=True, cheap=True, invalid=lambda x: x < 0, samples=POSITIVE
)
def sqrt(result: Num, x: Num) -> Num:
    return (0.5 / result,)


@elementwise(np.cbrt, math.cbrt, total=True, singular=True, samples=ANY)
def cbrt(result: Num, x: Num) -> Num:
    return (1.0 / (3.0 * result * result),)


@elementwise(np.square, total=True, cheap=True, scalar="{0} * {0}", samples=ANY)
def square(result: Num, x: Num) -> Num:
    return (2.0 * x,)


@elementwise(np.reciprocal, cheap=True, samples=ANY)
def reciprocal(result: Num, x: Num) -> Num:
    return (-(result * result),)


@composite_ufunc(np.float_power, samples=[lambda p, s: np.float_power(p, s)])
def _float_power(x: Num, p: Num) -> Num:
    dtype = np.result_type(x, p, np.float64)
    return np.power(np.asarray(x, dtype), np.asarray(p, dtype))


@elementwise(np.exp, math.exp, samples=ANY)
def exp(result: Num, x: Num) -> Num:
    return (result,)


@elementwise(np.exp2, math.exp2, samples=ANY)
def exp2(result: Num, x: Num) -> Num:
    return (LOG_2 * result,)


@elementwise(np.expm1, math.expm1, samples=ANY)
def expm1(result: Num, x: Num) -> Num:
    # result + 1 would cancel for negative x.
    return (alike(result, exp, x),)


@elementwise(np.log, invalid=lambda x: x <= 0, samples=POSITIVE)
def log(result: Num, x: Num) -> Num:
    return (1.0 / x,)


log.math_function = math.log


@composite(math.log, samples=[lambda s: math.log(s), lambda s, r: math.log(s, r)])
def _log(x: Num, base: Num = None) -> Num:
    natural = log(float(x), style="math")
    return natural if base is None else natural / math.log(base)


@elementwise(np.log2, math.log2, invalid=lambda x: x <= 0, samples=POSITIVE)
def log2(result: Num, x: Num) -> Num:
    return (1.0 / LOG_2 / x,)


@elementwise(np.log10, math.log10, invalid=lambda x: x <= 0, samples=POSITIVE)
def log10(result: Num, x: Num) -> Num:
    return (1.0 / LOG_10 / x,)


@elementwise(np.log1p, math.log1p, invalid=lambda x: x <= -1, samples=UNIT)
def log1p(result: Num, x: Num) -> Num:
    return (1.0 / (1.0 + x),)


def _shares(x: Num, y: Num, power: Elementwise) -> tuple[Num, Num]:
    """The parts of power(x) + power(y) that are due to each. Equal infinities share equally."""
    if (is_constant(x) and math.isfinite(x)) or (is_constant(y) and math.isfinite(y)):
        lead = x - y
    else:
        undefined = (x == y) & np.isinf(x)
        lead = where(undefined, 0.0, x) - where(undefined, 0.0, y)
    ahead = lead >= 0
    ratio = power(where(ahead, -lead, lead))
    return where(ahead, 1.0, ratio) / (1.0 + ratio), where(ahead, ratio, 1.0) / (1.0 + ratio)


@elementwise(np.logaddexp, total=True, samples=[(0.3, -1.2), (0.5, 0.5), (-800.0, 2.0)])
def logaddexp(result: Num, x: Num, y: Num) -> Num:
    return _shares(x, y, exp)


@elementwise(np.logaddexp2, total=True, samples=[(0.3, -1.2), (0.5, 0.5)])
def logaddexp2(result: Num, x: Num, y: Num) -> Num:
    return _shares(x, y, exp2)


def _is_infinite(x: Num) -> Num:
    return abs(x) == np.inf


@elementwise(np.sin, math.sin, total=True, invalid=_is_infinite, samples=ANY)
def sin(result: Num, x: Num) -> Num:
    return (np.cos(x),)


@elementwise(np.cos, math.cos, total=True, invalid=_is_infinite, samples=ANY)
def cos(result: Num, x: Num) -> Num:
    return (-np.sin(x),)


@elementwise(np.tan, math.tan, total=True, invalid=_is_infinite, samples=ANY)
def tan(result: Num, x: Num) -> Num:
    return (1.0 + result * result,)


def _cosine_of_arcsin(result: Num, x: Num) -> Num:
    if np.iscomplexobj(x):  # two roots, whose cuts are those of arcsin
        return np.sqrt(-(x - 1.0)) * np.sqrt(x + 1.0)
    # 1 - x * x would cancel near 1.
    return alike(result, sqrt, (1.0 - x) * (1.0 + x))


@elementwise(np.arcsin, math.asin, singular=True, invalid=lambda x: abs(x) > 1, samples=UNIT)
def arcsin(result: Num, x: Num) -> Num:
    return (1.0 / _cosine_of_arcsin(result, x),)


@elementwise(np.arccos, math.acos, singular=True, invalid=lambda x: abs(x) > 1, samples=UNIT)
def arccos(result: Num, x: Num) -> Num:
    return (-1.0 / _cosine_of_arcsin(result, x),)


@elementwise(np.arctan, math.atan, total=True, samples=ANY)
def arctan(result: Num, x: Num) -> Num:
    return (1.0 / (1.0 + x * x),)


@elementwise(np.arctan2, math.atan2, total=True, singular=True, samples=[(0.7, -1.2), (3e-9, 4e-9)])
def arctan2(result: Num, y: Num, x: Num) -> Num:
    # Dividing twice avoids squaring, which could underflow.
    radius = hypot(x, y)
    return x / radius / radius, -(y / radius / radius)


@elementwise(np.hypot, math.hypot, total=True, samples=[(3.0, -4.0), (1e200, 1e200)])
def hypot(result: Num, x: Num, y: Num) -> Num:
    # Dividing by the result avoids squaring x and y, which could overflow.
    length = where(result == 0, 1.0, result)
    return x / length, y / length


@elementwise(np.sinh, math.sinh, samples=ANY)
def sinh(result: Num, x: Num) -> Num:
    return (alike(result, cosh, x),)


@elementwise(np.cosh, math.cosh, samples=ANY)
def cosh(result: Num, x: Num) -> Num:
    return (alike(result, sinh, x),)


@elementwise(np.tanh, math.tanh, total=True, samples=ANY)
def tanh(result: Num, x: Num) -> Num:
    return (1.0 - result * result,)


@elementwise(np.arcsinh, math.asinh, total=True, samples=[*ANY, (1e200,)])
def arcsinh(result: Num, x: Num) -> Num:
    return (1.0 / (np.cosh(result) if np.iscomplexobj(x) else hypot(1.0, x)),)


@elementwise(np.arccosh, math.acosh, singular=True, invalid=lambda x: x < 1, samples=[(1.3,)])
def arccosh(result: Num, x: Num) -> Num:
    return (1.0 / (alike(result, sqrt, x - 1.0) * alike(result, sqrt, x + 1.0)),)


@elementwise(np.arctanh, math.atanh, invalid=lambda x: abs(x) >= 1, samples=UNIT)
def arctanh(result: Num, x: Num) -> Num:
    return (1.0 / ((1.0 - x) * (1.0 + x)),)


@elementwise(np.radians, math.radians, total=True, cheap=True, samples=ANY)
def radians(result: Num, x: Num) -> Num:
    return (math.pi / 180.0,)


@elementwise(np.degrees, math.degrees, total=True, cheap=True, samples=ANY)
def degrees(result: Num, x: Num) -> Num:
    return (180.0 / math.pi,)


register(np.deg2rad, radians)
register(np.rad2deg, degrees)


@elementwise(np.i0, scalar="", samples=ANY)
def i0(result: Num, x: Num) -> Num:
    from scipy import special  # NumPy has no i1

    return (special.i1(x),)


def sin_cos_pi(x: Num) -> tuple[Num, Num]:
    """In a rule: the sine and cosine of pi * x, without the error of rounding that product."""
    quarters = np.rint(2.0 * np.real(x))
    angle = math.pi * (x - 0.5 * quarters)
    sine, cosine = np.sin(angle), np.cos(angle)
    quadrant = quarters - 4.0 * np.floor(0.25 * quarters)
    sine, cosine = where(quadrant >= 2, -sine, sine), where(quadrant >= 2, -cosine, cosine)
    is_odd = (quadrant == 1) | (quadrant == 3)
    return where(is_odd, cosine, sine), where(is_odd, -sine, cosine)


_SINC_SLOPE = tuple(2 * k * (-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(1, 9))


@elementwise(
    np.sinc,
    total=True,
    scalar="1.0 if {0} == 0 else np.sin(np.pi * {0}) / (np.pi * {0})",
    samples=[*ANY, (0.0,), (0.09,)],
)
def sinc(result: Num, x: Num) -> Num:
    # Near zero the quotient cancels, so its series takes over.
    near = abs(x) < 0.1
    small, large = where(near, x, 0.0), where(near, 1.0, x)
    series = small * polynomial(small * small, _SINC_SLOPE)
    sine, cosine = sin_cos_pi(large)
    quotient = (cosine - sine / math.pi / large) / large
    return (where(near, series, quotient),)
