"""The densities of the gamma, beta and Student distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from adtransform.library.scipy.special import shape_kernels as shape_kernels
from adtransform.library.scipy.special.gamma import digamma_derivative, positive_rise
from adtransform.library.scipy.special.log_densities import (
    LOG_ROOT_2_PI,
    log_beta,
    log_beta_density,
    log_gamma_density,
)
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, is_constant
from adtransform.primitives.elementwise import Elementwise

_NEAR = 1e-3  # to an end of the support


def _kernel(function: Any, partials: Any, sample: tuple[float, ...]) -> Elementwise:
    op = Elementwise(function, partials=partials, singular=True, scalar="", samples=[sample])
    op.native = function
    return op


_log_beta = _kernel(
    log_beta, lambda _, a, b: (-positive_rise(0, a, b), -positive_rise(0, b, a)), (0.7, 12.3)
)
gamma_score = _kernel(
    shape_kernels.gamma_score, lambda _, a, x: (-digamma_derivative(1, a), 1.0 / x), (12.3, 11.0)
)
_log_gamma_density = _kernel(
    log_gamma_density,
    lambda _, a, x: (
        gamma_score(a, where(x == np.inf, 1.0, x)),
        where(x == np.inf, -1.0, (a - 1.0 - x) / x),
    ),
    (3.2, 1.4),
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


def two_sided_beta_density(a: Num, b: Num, x: Num, y: Num) -> Num:
    """Close to 1, x has lost the digits of its complement y."""
    high = x > y
    return beta_density(where(high, b, a), where(high, a, b), where(high, y, x))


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
