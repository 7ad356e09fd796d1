"""The densities of the gamma, beta and Student distributions, and SciPy's integrals of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy.polynomial.horner import polynomial
from adtransform.library.scipy.special.gamma import positive_rise
from adtransform.library.scipy.special.kernels import BERNOULLI
from adtransform.library.scipy.special.precision import in_double
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, is_constant
from adtransform.primitives.elementwise import Elementwise

LOG_ROOT_2_PI = 0.5 * math.log(2.0 * math.pi)
_NEAR = 1e-3  # to an end of the support
_STIRLING_FAR = 10.0
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1))
_ARCTANH = tuple(1.0 / k for k in range(3, 29, 2))


def _log_peak(a: Any) -> Any:
    """log(a**a * exp(-a) / gamma(a)), whose terms nearly cancel for a large a."""
    inverse = 1.0 / np.maximum(a, _STIRLING_FAR)
    series = 0.5 * np.log(a) - LOG_ROOT_2_PI - inverse * polynomial(inverse * inverse, _STIRLING)
    return np.where(a > _STIRLING_FAR, series, special.xlogy(a, a) - a - special.gammaln(a))


def _fall(a: Any, x: Any, excess: Any) -> Any:
    """How far log(x**a * exp(-x)) is below its peak, given the excess of x over a."""
    v = excess / np.add(a, x)
    series = v * (excess - 2.0 * a * v * v * polynomial(v * v, _ARCTANH))
    return np.where(abs(v) < 0.25, series, excess - special.xlogy(a, np.divide(x, a)))


def log_gamma_density(a: Any, x: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where(x == np.inf, -np.inf, _log_peak(a) - _fall(a, x, x - a) - np.log(x))[()]


def log_beta_density(a: Any, b: Any, x: Any) -> Any:
    with np.errstate(all="ignore"):
        total, rest = a + b, 1.0 - x
        excess = b * x - a * rest
        fall = _fall(a, total * x, excess) + _fall(b, total * rest, -excess)
        return (_log_peak(a) + _log_peak(b) - _log_peak(total) - fall - np.log(x * rest))[()]


def log_beta(a: Any, b: Any) -> Any:
    """special.betaln for positive arguments, without its loss of digits where they are large."""
    with np.errstate(all="ignore"):
        shares = a * np.log1p(np.divide(b, a)) + b * np.log1p(np.divide(a, b))
        return (_log_peak(a + b) - _log_peak(a) - _log_peak(b) - shares)[()]


def _kernel(function: Any, partials: Any, sample: tuple[float, ...]) -> Elementwise:
    op = Elementwise(function, partials=partials, singular=True, scalar="", samples=[sample])
    op.native = function
    return op


_log_beta = _kernel(
    log_beta, lambda _, a, b: (-positive_rise(0, a, b), -positive_rise(0, b, a)), (0.7, 12.3)
)
_log_gamma_density = _kernel(
    log_gamma_density, lambda _, a, x: (None, where(x == np.inf, -1.0, (a - 1.0 - x) / x)), (3, 1.4)
)
_log_beta_density = _kernel(
    log_beta_density,
    lambda _, a, b, x: (
        np.log(x) + positive_rise(0, a, b),
        np.log1p(-x) + positive_rise(0, b, a),
        (a - 1.0) / x - (b - 1.0) / (1.0 - x),
    ),
    (0.7, 12.3, 0.4),
)


def _is_near_zero(base: Num, power: Num) -> Num:
    """Where base ** power must stay a power: as exp(power * log(base)) its slopes are 0 * inf."""
    return (base == 0) | (base < _NEAR) & (power < 8.0)


def _times_power(log_rest: Num, near: Num, base: Num, power: Num) -> Num:
    # At zero a high power wins against any factor, even one that overflows.
    log_rest = where(near & (log_rest > 700.0), 0.0, log_rest)
    return np.exp(log_rest) * np.power(where(near, base, 1.0), power)


def gamma_density(a: Num, x: Num, log_density: Any = _log_gamma_density) -> Num:
    near = _is_near_zero(x, a - 1.0)
    log_rest = where(near, -x - special.gammaln(a), log_density(a, where(near, 1.0, x)))
    return _times_power(log_rest, near, x, a - 1.0)


def beta_density(a: Num, b: Num, x: Num) -> Num:
    low, high = _is_near_zero(x, a - 1.0), _is_near_zero(1.0 - x, b - 1.0)
    near, base = low | high, where(low, x, 1.0 - x)
    other = where(low, b - 1.0, a - 1.0) * np.log1p(-where(near, base, 0.0))
    log_rest = where(near, other - _log_beta(a, b), _log_beta_density(a, b, where(near, 0.5, x)))
    return _times_power(log_rest, near, base, where(low, a - 1.0, b - 1.0))


def gamma_logpdf(x: Num, a: Num) -> Num:
    """By SciPy's formula, so that the values of its distributions are matched."""
    return special.xlogy(a - 1.0, x) - x - special.gammaln(a)


# The distributions pay for the ends only when a point is close to one.
def gamma_pdf(x: Num, a: Num) -> Num:
    if np.any(x < _NEAR):
        return gamma_density(a, x, lambda a, x: gamma_logpdf(x, a))
    return np.exp(gamma_logpdf(x, a))


def beta_pdf(x: Num, a: Num, b: Num) -> Num:
    if np.any((x < _NEAR) | (x > 1.0 - _NEAR)):
        return beta_density(a, b, x)
    return np.exp(_log_beta_density(a, b, x))


def student_log_density(df: Num, t: Num) -> Num:
    normal = -0.5 * np.square(t) - LOG_ROOT_2_PI
    is_normal = df == np.inf
    if is_constant(is_normal) and is_normal:
        return normal
    df = where(is_normal, 1.0, df)
    scale = -_log_beta(0.5 * df, 0.5) - 0.5 * np.log(df)
    return where(is_normal, normal, scale - 0.5 * (df + 1.0) * np.log1p(np.square(t) / df))


# The incomplete functions have no closed-form slope in their shape parameters.
@in_double(special.gammainc, singular=True, samples=[(3, 1.4)])
def gammainc(result: Num, a: Num, x: Num) -> Num:
    return None, gamma_density(a, x)


@in_double(special.gammaincc, singular=True, samples=[(3, 1.4)])
def gammaincc(result: Num, a: Num, x: Num) -> Num:
    return None, -gamma_density(a, x)


@in_double(special.gammaincinv, singular=True, samples=[(3, 0.4)])
def gammaincinv(result: Num, a: Num, p: Num) -> Num:
    return None, 1.0 / gamma_density(a, result)


@in_double(special.gammainccinv, singular=True, samples=[(3, 0.4)])
def gammainccinv(result: Num, a: Num, p: Num) -> Num:
    return None, -1.0 / gamma_density(a, result)


@in_double(special.betainc, singular=True, samples=[(3, 2, 0.4)])
def betainc(result: Num, a: Num, b: Num, x: Num) -> Num:
    return None, None, beta_density(a, b, x)


@in_double(special.betaincc, singular=True, samples=[(3, 2, 0.4)])
def betaincc(result: Num, a: Num, b: Num, x: Num) -> Num:
    return None, None, -beta_density(a, b, x)


def _inverse_slope(a: Num, b: Num, x: Num, complement: Num) -> Num:
    # Close to 1, x has lost the digits of its complement.
    high = x > 0.5
    return 1.0 / beta_density(where(high, b, a), where(high, a, b), where(high, complement, x))


@in_double(special.betaincinv, singular=True, samples=[(3, 2, 0.4)])
def betaincinv(result: Num, a: Num, b: Num, p: Num) -> Num:
    return None, None, _inverse_slope(a, b, result, special.betainccinv(b, a, p))


@in_double(special.betainccinv, singular=True, samples=[(3, 2, 0.4)])
def betainccinv(result: Num, a: Num, b: Num, p: Num) -> Num:
    return None, None, -_inverse_slope(a, b, result, special.betaincinv(b, a, p))


@in_double(special.chdtr, singular=True, samples=[(3, 1.4)])
def chdtr(result: Num, df: Num, x: Num) -> Num:
    return None, 0.5 * gamma_density(0.5 * df, 0.5 * x)


@in_double(special.chdtrc, singular=True, samples=[(3, 1.4)])
def chdtrc(result: Num, df: Num, x: Num) -> Num:
    return None, -0.5 * gamma_density(0.5 * df, 0.5 * x)


@in_double(special.chdtri, singular=True, samples=[(3, 0.4)])
def chdtri(result: Num, df: Num, p: Num) -> Num:
    return None, -2.0 / gamma_density(0.5 * df, 0.5 * result)


@in_double(special.stdtr, singular=True, samples=[(3, -1.4)])
def stdtr(result: Num, df: Num, t: Num) -> Num:
    return None, np.exp(student_log_density(df, t))


@in_double(special.stdtrit, singular=True, samples=[(3, 0.3)])
def stdtrit(result: Num, df: Num, p: Num) -> Num:
    return None, np.exp(-student_log_density(df, result))


@in_double(special.pdtr, samples=[(3, 1.4), (2.5, 0.4)])
def pdtr(result: Num, count: Num, rate: Num) -> Num:
    return 0.0, -gamma_density(np.floor(count) + 1.0, rate)


@in_double(special.pdtrc, samples=[(3, 1.4)])
def pdtrc(result: Num, count: Num, rate: Num) -> Num:
    return 0.0, gamma_density(np.floor(count) + 1.0, rate)
