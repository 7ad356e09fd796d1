"""The logarithms of the gamma and beta densities, with their digits kept at large shapes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy.polynomial.horner import polynomial
from adtransform.library.scipy.special.kernels import BERNOULLI

LOG_ROOT_2_PI = 0.5 * math.log(2.0 * math.pi)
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
