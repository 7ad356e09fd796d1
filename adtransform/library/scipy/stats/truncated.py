"""The standard normal distribution cut to the interval from a to b, whose ends may be infinite."""

from __future__ import annotations

import numpy as np
from scipy import special

from adtransform.library.scipy.special.log_densities import LOG_ROOT_2_PI
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num


def _log_below(x: Num) -> Num:
    """log_ndtr, through which no derivative passes at an infinite end."""
    inside = special.log_ndtr(where(np.isinf(x), 0.0, x))
    return where(x == np.inf, 0.0, where(x == -np.inf, -np.inf, inside))


def _log_ends(is_mirrored: Num, a: Num, b: Num) -> tuple[Num, Num]:
    """The right tail is mirrored to the left, where probabilities keep their digits."""
    return _log_below(where(is_mirrored, -b, a)), _log_below(where(is_mirrored, -a, b))


def _log_mass(a: Num, b: Num) -> Num:
    low, high = _log_ends(a > -b, a, b)
    gap = low - high
    is_wide = gap < -1.0
    wide = np.log1p(-np.exp(where(is_wide, gap, -1.0)))
    return high + where(is_wide, wide, np.log(-np.expm1(where(is_wide, -1.0, gap))))


def _probabilities(x: Num, a: Num, b: Num) -> tuple[Num, Num]:
    """Below x and above it."""
    is_mirrored = x > 0
    (low, high), own = _log_ends(is_mirrored, a, b), _log_below(where(is_mirrored, -x, x))
    whole = np.expm1(low - high)
    outer, inner = np.exp(own - high) * np.expm1(low - own) / whole, np.expm1(own - high) / whole
    return where(is_mirrored, inner, outer), where(is_mirrored, outer, inner)


def at_point(method: str, x: Num, a: Num, b: Num) -> Num:
    """At a finite point from a to b."""
    if method in ("pdf", "logpdf"):
        log_density = -0.5 * np.square(x) - LOG_ROOT_2_PI - _log_mass(a, b)
        return np.exp(log_density) if method == "pdf" else log_density
    below, above = _probabilities(x, a, b)
    if method in ("cdf", "sf"):
        return below if method == "cdf" else above
    other, start, stop = (above, a, x) if method == "logcdf" else (below, x, b)
    is_most, is_empty = other < 0.5, start == stop
    is_plain = np.logical_not(is_most | is_empty)
    plain = _log_mass(where(is_plain, start, a), where(is_plain, stop, b)) - _log_mass(a, b)
    return where(is_empty, -np.inf, where(is_most, np.log1p(-where(is_most, other, 0.0)), plain))


def quantile(below: Num, above: Num, a: Num, b: Num) -> Num:
    """The point with these probabilities on its two sides."""
    is_mirrored = above * special.ndtr(a) + below * special.ndtr(b) > 0.5
    low, high = _log_ends(is_mirrored, a, b)
    near, far = where(is_mirrored, above, below), where(is_mirrored, below, above)
    point = special.ndtri_exp(high + np.log(near + far * np.exp(low - high)))
    return where(is_mirrored, -point, point)
