"""Logistic and entropy functions, softmax, and SciPy's variants of the elementary functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy import ufuncs
from adtransform.library.numpy.polynomial.horner import polynomial
from adtransform.library.numpy.ufunc_options import operand
from adtransform.library.numpy.ufuncs import ANY, POSITIVE, UNIT
from adtransform.library.scipy.special.precision import in_double
from adtransform.primitives import arrays
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, composite
from adtransform.primitives.elementwise import Elementwise, elementwise, flat

DEGREE = math.pi / 180.0


@elementwise(special.expit, total=True, scalar="1.0 / (1.0 + np.exp(-{0}))", samples=ANY)
def expit(result: Num, x: Num) -> Num:
    # 1 - result would cancel for large x.
    return (result * special.expit(-x),)


@elementwise(
    special.log_expit,
    total=True,
    scalar="({0} if {0} < 0 else 0.0) - np.log1p(np.exp(-abs({0})))",
    samples=ANY,
)
def log_expit(result: Num, x: Num) -> Num:
    return (special.expit(-x),)


@elementwise(
    special.logit,
    singular=True,
    scalar="2.0 * np.arctanh(2.0 * {0} - 1.0) if 0.3 < {0} < 0.7 else np.log({0} / (1.0 - {0}))",
    samples=[(0.2,), (0.6,)],
)
def logit(result: Num, p: Num) -> Num:
    return (1.0 / (p * (1.0 - p)),)


if hasattr(special, "softplus"):  # new in SciPy 1.15

    @composite(special.softplus, samples=[lambda v: special.softplus(v)])
    def _softplus(x: Num, **options: Any) -> Num:
        return np.logaddexp(0, x, **options)


def _divisor(weight: Num, y: Num) -> Num:
    """y, or 1 where it and its weight are both 0. Such a term stays 0 as y moves."""
    return where((weight == 0) & (y == 0), 1.0, y)


@elementwise(
    special.xlogy,
    singular=True,
    scalar="0.0 if {0} == 0 and {1} == {1} else {0} * np.log({1})",
    samples=[(1.5, 0.4), (0.0, 0.4)],
)
def xlogy(result: Num, x: Num, y: Num) -> Num:
    return np.log(y + 0j if np.iscomplexobj(result) else y), x / _divisor(x, y)


@elementwise(
    special.xlog1py,
    singular=True,
    scalar="0.0 if {0} == 0 and {1} == {1} else {0} * np.log1p({1})",
    samples=[(1.5, -0.4)],
)
def xlog1py(result: Num, x: Num, y: Num) -> Num:
    return np.log1p(y + 0j if np.iscomplexobj(result) else y), x / _divisor(x, 1.0 + y)


@elementwise(
    special.entr,
    singular=True,
    scalar="0.0 if {0} == 0 else -np.inf if {0} < 0 else -{0} * np.log({0})",
    samples=POSITIVE,
)
def entr(result: Num, x: Num) -> Num:
    return (-1.0 - np.log(x),)


@in_double(special.rel_entr, singular=True, samples=[(1.5, 0.4)])
def rel_entr(result: Num, x: Num, y: Num) -> Num:
    return np.log(x) - np.log(y) + 1.0, -x / _divisor(x, y)


@in_double(special.kl_div, singular=True, samples=[(1.5, 0.4)])
def kl_div(result: Num, x: Num, y: Num) -> Num:
    return np.log(x) - np.log(y), 1.0 - x / _divisor(x, y)


@elementwise(
    special.huber,
    total=True,
    scalar="np.inf if {0} < 0 else 0.5 * {1} * {1} if abs({1}) <= {0} else "
    "{0} * (abs({1}) - 0.5 * {0})",
    samples=[(1.5, 0.4), (0.5, -1.4)],
)
def huber(result: Num, delta: Num, r: Num) -> Num:
    inside = abs(r) <= delta
    return where(inside, 0.0, abs(r) - delta), where(inside, r, delta * np.sign(r))


@in_double(special.pseudo_huber, total=True, samples=[(1.5, 0.4), (0.5, -1.4)])
def pseudo_huber(result: Num, delta: Num, r: Num) -> Num:
    length = np.hypot(delta, r)
    length = where(length == 0, 1.0, length)
    excess = r * (r / (length + delta))  # length - delta, without cancelling
    return excess * (excess / length), delta * (r / length)


_EXPREL_SLOPE = tuple(k / math.factorial(k + 1) for k in range(1, 13))


def _exprel_slope(x: Num) -> Num:
    near = abs(x) < 0.25
    small, large = where(near, x, 0.0), where(near, 1.0, x)
    quotient = (np.exp(large) - special.exprel(large)) / large
    return where(near, polynomial(small, _EXPREL_SLOPE), quotient)


@elementwise(
    special.exprel, scalar="1.0 if {0} == 0 else np.expm1({0}) / {0}", samples=[*ANY, (0.0,)]
)
def exprel(result: Num, x: Num) -> Num:
    return (_exprel_slope(x),)


def _boxcox_slopes(result: Num, x: Num, log_x: Num, power: Num) -> tuple[Num, Num]:
    log_x = where(x == 0, 0.0, log_x)
    in_power = log_x * log_x * _exprel_slope(power * log_x)
    return np.power(x, power - 1.0), where(x == 0, -result / where(x == 0, power, 1.0), in_power)


@in_double(special.boxcox, singular=True, samples=[(1.7, 0.8), (0.4, 0.0)])
def boxcox(result: Num, x: Num, power: Num) -> Num:
    return _boxcox_slopes(result, x, np.log(x), power)


@in_double(special.boxcox1p, singular=True, samples=[(1.7, 0.8), (-0.4, 0.0)])
def boxcox1p(result: Num, x: Num, power: Num) -> Num:
    return _boxcox_slopes(result, 1.0 + x, np.log1p(x), power)


def _inv_boxcox_slopes(x: Num, y: Num, power: Num) -> tuple[Num, Num]:
    # The logarithm of x comes from y, since x may have underflowed.
    at_end = power * y == -1.0
    shift = where(at_end, 0.0, power * y)
    log_x = y / special.exprel(np.log1p(shift))
    in_y = where(at_end, np.power(where(at_end, x, 1.0), 1.0 - power), x / (1.0 + shift))
    in_log = where(at_end, y * y, log_x * log_x * _exprel_slope(np.log1p(shift)))
    return in_y, -in_y * in_log


@in_double(special.inv_boxcox, singular=True, samples=[(1.7, 0.8), (0.4, 0.0)])
def inv_boxcox(result: Num, y: Num, power: Num) -> Num:
    return _inv_boxcox_slopes(result, y, power)


@in_double(special.inv_boxcox1p, singular=True, samples=[(1.7, 0.8), (0.4, 0.0)])
def inv_boxcox1p(result: Num, y: Num, power: Num) -> Num:
    return _inv_boxcox_slopes(special.inv_boxcox(y, power), y, power)


def _finite_peak(a: Num, axis: Any) -> Num:
    """A shift that keeps exp from overflowing. It cancels, so it needs no derivative."""
    held = arrays.hold(np.real(a))
    peak = np.max(held, axis, keepdims=True) if a.size else np.sum(held, axis, keepdims=True)
    return where(np.isfinite(peak), peak, 0.0)


@composite(
    special.logsumexp,
    samples=[
        lambda v: special.logsumexp(v),
        lambda s: special.logsumexp([s, 2.0 * s, -np.inf]),
        lambda t: special.logsumexp(t, axis=(0, 2), keepdims=True),
        lambda m, u: special.logsumexp(m, 1, b=u, return_sign=True),
    ],
)
def _logsumexp(
    a: Num, axis: Any = None, b: Num = None, keepdims: bool = False, return_sign: bool = False
) -> Num:
    a = np.asarray(a)
    a = np.asarray(a if a.ndim else a[None], np.result_type(a, 1.0))
    if b is None and not return_sign and not np.iscomplexobj(a):
        peak = _finite_peak(a, axis)
        # Leaving the largest term to log1p keeps a result near zero accurate.
        top = a == peak
        ties = np.sum(top, axis, a.dtype, keepdims=keepdims) - 1.0
        rest = np.sum(np.exp(a - peak) - top, axis, keepdims=keepdims)
        return np.log1p(rest + ties) + np.sum(peak, axis, keepdims=keepdims)
    b = 1.0 if b is None else operand(b)
    # A term of weight zero adds nothing, however large it is.
    peak = _finite_peak(np.where(b == 0, -np.inf, a), axis)
    powers = np.exp(a - peak)
    total = np.sum(b * where((b == 0) & ~np.isfinite(powers), 0.0, powers), axis, keepdims=keepdims)
    shift = np.sum(peak, axis, keepdims=keepdims)
    return (np.log(np.abs(total)) + shift, np.sign(total)) if return_sign else np.log(total) + shift


@composite(special.softmax, samples=[lambda v: special.softmax(v), lambda m: special.softmax(m, 0)])
def _softmax(x: Num, axis: Any = None) -> Num:
    x = np.asarray(x)
    powers = np.exp(x - np.max(arrays.hold(x), axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


@composite(special.log_softmax, samples=[lambda m: special.log_softmax(m, axis=-1)])
def _log_softmax(x: Num, axis: Any = None) -> Num:
    x = np.asarray(x, np.result_type(np.asarray(x), 1.0))
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _twin(function: Any, of: Elementwise) -> Elementwise:
    """A function that SciPy has as well as NumPy."""
    return Elementwise(
        function,
        partials=of.partials,
        singular=of.singular,
        scalar=f"np.{of.name}({{0}})",
        samples=of.samples,
    )


cbrt, exp2 = _twin(special.cbrt, ufuncs.cbrt), _twin(special.exp2, ufuncs.exp2)
expm1, log1p = _twin(special.expm1, ufuncs.expm1), _twin(special.log1p, ufuncs.log1p)
nearest = flat(special.round, scalar="np.rint({0})")


@elementwise(special.exp10, scalar="10.0 ** {0}", samples=ANY)
def exp10(result: Num, x: Num) -> Num:
    return (ufuncs.LOG_10 * result,)


@elementwise(special.cosm1, total=True, scalar="-2.0 * np.sin(0.5 * {0}) ** 2", samples=ANY)
def cosm1(result: Num, x: Num) -> Num:
    return (-np.sin(x),)


@in_double(special.powm1, singular=True, samples=[(1.7, 0.8)])
def powm1(result: Num, x: Num, p: Num) -> Num:
    in_base = p * np.power(x, where((p == 0) & (x == 0), 1.0, p - 1.0))
    return in_base, special.xlogy(np.power(x, p * 1.0), x)


@elementwise(special.sindg, total=True, scalar="", samples=UNIT)
def sindg(result: Num, x: Num) -> Num:
    return (DEGREE * special.cosdg(x),)


@elementwise(special.cosdg, total=True, scalar="", samples=UNIT)
def cosdg(result: Num, x: Num) -> Num:
    return (-DEGREE * special.sindg(x),)


@elementwise(special.tandg, scalar="", samples=UNIT)
def tandg(result: Num, x: Num) -> Num:
    return (DEGREE * (1.0 + result * result),)


@elementwise(special.cotdg, scalar="", samples=UNIT)
def cotdg(result: Num, x: Num) -> Num:
    return (-DEGREE * (1.0 + result * result),)
