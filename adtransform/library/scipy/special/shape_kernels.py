"""Derivatives in the parameters of the incomplete gamma and beta, Bessel and Carlson functions.

Each function is an integral or a sum of positive terms, so its derivative is the same with every
term weighted by a polynomial in the slopes of its logarithm. Generated code calls these as is.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.library.scipy.special.kernels import (
    BERNOULLI,
    digamma_derivative,
    positive_digamma_rise,
)
from adtransform.library.scipy.special.log_densities import (
    log_beta,
    log_beta_density,
    log_gamma_density,
)

CHUNK = 256  # entries at a time, each of which takes a row of nodes
NEGLIGIBLE = 46.0  # a fall in the logarithm of a term
TAIL_NODES, RISE_STEPS = 64, 32


def relative_derivative(j: int, k: int, of_log: Any) -> Any:
    """The derivative of orders j and k of a function, over the function, from its logarithm's."""
    if j + k == 0:
        return 1.0
    if j == 0:
        return relative_derivative(k, 0, lambda p, q: of_log(q, p))
    terms = [
        math.comb(j - 1, p)
        * math.comb(k, q)
        * of_log(p + 1, q)
        * relative_derivative(j - 1 - p, k - q, of_log)
        for p in tuple(range(j))
        for q in tuple(range(k + 1))
    ]
    return sum(terms[1:], terms[0])


def _by_cases(args: Any, otherwise: Any, *cases: Any) -> Any:
    """Each case is a condition, and a function of columns of the arguments where that holds."""
    *columns, found = np.broadcast_arrays(*args, otherwise)
    found = np.array(found, np.result_type(np.float64, *columns), order="C")
    for condition, function in cases:
        places = np.flatnonzero(np.broadcast_to(condition, found.shape))
        for start in range(0, len(places), CHUNK):
            chunk = places[start : start + CHUNK]
            found.flat[chunk] = function(*[c.flat[chunk][:, None] * 1.0 for c in columns])
    return found[()]


def _total(terms: Any) -> Any:
    return np.sum(terms, axis=1, keepdims=True)


@functools.cache
def _tail_rule() -> Any:
    """Gauss's nodes and weights on (0, 1), crowded towards 0, where the integrands bend."""
    # From the angles, since nodes on (-1, 1) have lost the digits of their distance from an end.
    degrees = np.arange(TAIL_NODES + 1)
    sizes = special.binom(2 * degrees, degrees) / 4.0**degrees
    sizes, waves = sizes * sizes[::-1], TAIL_NODES - 2.0 * degrees
    angles = math.pi * (degrees[1:] - 0.25) / (TAIL_NODES + 0.5)
    for _ in range(6):
        slopes = np.sin(np.outer(angles, waves)) @ (sizes * waves)
        angles = angles + np.cos(np.outer(angles, waves)) @ sizes / slopes
    nodes = np.sin(0.5 * angles) ** 2
    return 0.5 * nodes * (1.0 + nodes), (0.5 + nodes) / slopes**2


def _tail(log_size: Any, rate: Any, curvature: Any) -> Any:
    """Nodes and weights for w > 0 under exp(log_size(w)), which is concave, and where they end."""
    scale = 1.0 / (np.maximum(rate, 0.0) + np.sqrt(curvature))
    ladder = np.minimum(scale * 4.0 * 1.25 ** np.arange(16), NEGLIGIBLE)
    end = np.min(np.where(log_size(ladder) > -NEGLIGIBLE, ladder[:, -1:], ladder), 1, keepdims=True)
    nodes, weights = _tail_rule()
    return end * nodes, end * weights * np.exp(log_size(end * nodes)), end


def _log_less_digamma(a: Any) -> Any:
    t = 1.0 / np.square(a)
    series = sum([b / (2 * k) * t**k for k, b in enumerate(BERNOULLI, 1)], 0.5 / a)
    return np.where(a > 10.0, series, np.log(a) - special.digamma(a))


def gamma_score(a: Any, x: Any) -> Any:
    """log(x) - digamma(a), which nearly cancels in the bulk of a narrow distribution."""
    with np.errstate(all="ignore"):
        near = np.log1p(np.divide(x - a, a)) + _log_less_digamma(np.multiply(a, 1.0))
        return np.where(abs(x - a) < 0.5 * a, near, np.log(x) - special.digamma(a))[()]


def _gamma_weight(order: int, a: Any, score: Any) -> Any:
    return relative_derivative(
        order, 0, lambda p, _: score if p == 1 else -digamma_derivative(p - 1, a)
    )


def _gamma_tail(order: int, side: float, a: Any, x: Any) -> Any:
    """Over t = x * exp(side * w), relative to the integrand at x."""
    w, weights, _ = _tail(lambda w: side * a * w - x * np.expm1(side * w), side * (x - a), x)
    return _total(weights * _gamma_weight(order, a, gamma_score(a, x) + side * w))


def _gamma_below(order: int, a: Any, x: Any) -> Any:
    # The first term of the series is taken apart, since a small shape has a very long tail.
    plain = a * np.log(x) - x - special.gammaln(a + 1.0)
    first = np.exp(np.where(a < 10.0, plain, log_gamma_density(a + 1.0, x)))
    own = _gamma_weight(order, a + 1.0, gamma_score(a + 1.0, x))
    return first * (own + x * _gamma_tail(order, -1.0, a + 1.0, x))


def _gamma_above(order: int, a: Any, x: Any) -> Any:
    size = np.exp(log_gamma_density(a, x) + np.log(x))
    return np.where(size == 0, 0.0, -size * _gamma_tail(order, 1.0, a, x))


def gammainc_in_shape(order: int, a: Any, x: Any) -> Any:
    """The whole integral is constant, so that over the smaller tail will do."""
    with np.errstate(all="ignore"):
        is_valid = (a > 0) & (x >= 0)
        is_inside = is_valid & (x > 0) & (x < np.inf) & (a < np.inf)
        return _by_cases(
            (np.float64(a), np.float64(x)),
            np.where(is_valid, 0.0, np.nan),
            (is_inside & (x < a + 1.0), functools.partial(_gamma_below, order)),
            (is_inside & (x >= a + 1.0), functools.partial(_gamma_above, order)),
        )


def _rise(order: int, a: Any, b: Any) -> Any:
    """A derivative in a of digamma(a + b) - digamma(a), which keeps its digits for a tiny b."""
    starts, power = a + np.arange(RISE_STEPS), -1.0 - order
    near = _total(starts**power * -np.expm1(power * np.log1p(b / starts)))
    far = positive_digamma_rise(order, a + RISE_STEPS, b)
    return (-1.0) ** order * math.factorial(order) * near + far


def _beta_score(a: Any, b: Any, x: Any, y: Any) -> Any:
    """log(x) - digamma(a) + digamma(a + b), where y is 1 - x."""
    plain = np.where(x < y, np.log(x), np.log1p(-y)) + _rise(0, a, b)
    excess = (b * x - a * y) / a
    near = np.log1p(excess) + _log_less_digamma(a) - _log_less_digamma(a + b)
    return np.where((abs(excess) < 0.5) & (b > 1.0), near, plain)


def _beta_logs(a: Any, b: Any, in_a: Any, in_b: Any) -> Any:
    """The derivatives of the logarithm of the density, given the first ones."""

    def of_log(p: int, q: int) -> Any:
        if p and q:
            return digamma_derivative(p + q - 1, a + b)
        if p + q == 1:
            return in_a if p else in_b
        return _rise(p + q - 1, a, b) if p else _rise(q - 1, b, a)

    return of_log


def _beta_below(j: int, k: int, a: Any, b: Any, x: Any, y: Any) -> Any:
    """Over the points t whose odds are those of x times exp(-w)."""

    def log_ratios(w: Any) -> Any:
        own = -np.log1p(y * np.expm1(w))
        return own, np.where(x < y, -np.log1p(x * np.expm1(-w)), w + own)

    def log_size(w: Any) -> Any:
        own, other = log_ratios(w)
        return shape * own + b * other

    def logs_at(own: Any, other: Any) -> Any:
        return _beta_logs(shape, b, in_a + own, in_b + other)

    def first_logs(p: int, q: int) -> Any:
        return logs_at(0.0, 0.0)(p, q) + math.factorial(p + q - 1) * (-1.0 / (a + b)) ** (p + q)

    # As for the gamma function. In b alone the two parts would cancel, and the long tail is known.
    shape = a + 1.0 if j else a
    in_a = _beta_score(shape, b, x, y) if j else 0.0
    in_b = _beta_score(b, shape, y, x) if k else 0.0
    w, weights, end = _tail(log_size, shape * y - b * x, (shape + b) * x * y)
    tail = _total(weights * relative_derivative(j, k, logs_at(*log_ratios(w))))
    log_x, log_y = np.where(x < y, [np.log(x), np.log1p(-x)], [np.log1p(-y), np.log(y)])
    plain = a * log_x + b * log_y - log_beta(shape, b)
    peaked = np.where(x < y, log_beta_density(shape, b, x), log_beta_density(b, shape, y))
    size = np.exp(np.where(np.minimum(a, b) < 10.0, plain, peaked + log_y + (0.0 if j else log_x)))
    if j:
        return size * (relative_derivative(j, k, first_logs) / (a + b) + x * tail)
    last = relative_derivative(0, k, logs_at(*log_ratios(end)))
    return size * (tail + np.exp(log_size(end)) * last / a)


def betainc_in_shapes(j: int, k: int, a: Any, b: Any, x: Any, y: Any) -> Any:
    """Of orders j in a and k in b. Of x and its complement y, the smaller has the digits."""
    with np.errstate(all="ignore"):
        x, y = np.where(x > y, 1.0 - np.float64(y), x), np.where(x > y, y, 1.0 - np.float64(x))
        is_valid = (a > 0) & (b > 0) & (x >= 0) & (y >= 0) & (a + b < np.inf)
        is_inside, is_low = is_valid & (x > 0) & (y > 0), x * (b + 1.0) < y * (a + 1.0)
        return _by_cases(
            [np.float64(each) for each in (a, b, x, y)],
            np.where(is_valid, 0.0, np.nan),
            (is_inside & is_low, functools.partial(_beta_below, j, k)),
            (is_inside & np.logical_not(is_low), lambda a, b, x, y: -_beta_below(k, j, b, a, y, x)),
        )


def _relative_kv(order: int, v: Any, x: Any) -> Any:
    """The trapezoidal rule around the peak of cosh(v t) * exp(-x cosh(t)), for t > 0."""
    sign, v = np.where(v < 0, -1.0, 1.0), abs(v)
    radius = np.hypot(v, x)
    peak, rest = np.arcsinh(v / x), x * (x / (radius + v))
    before = np.minimum(
        2.0 * np.arcsinh(np.sqrt(0.5 * NEGLIGIBLE / rest)),
        NEGLIGIBLE / v + np.sqrt(2.0 * NEGLIGIBLE / v),
    )
    before = np.minimum(before, peak)
    width = before + 2.0 * np.arcsinh(np.sqrt(0.5 * NEGLIGIBLE / radius))
    count = math.ceil(np.max(width * np.sqrt(26.0 + 3.0 * radius)))
    offsets = width * ((np.arange(count) + 0.5) / count)
    t, d = (peak - before) + offsets, offsets - before
    weights = np.exp(-2.0 * rest * np.sinh(0.5 * d) ** 2 - v * (np.expm1(d) - d))
    even, odd = 1.0 + np.exp(-2.0 * v * t), -sign * np.expm1(-2.0 * v * t)
    return _total(weights * t**order * (odd if order % 2 else even)) / _total(weights * even)


def relative_kv_in_order(order: int, v: Any, x: Any) -> Any:
    """A derivative of kv(v, x) in v, over kv(v, x)."""
    with np.errstate(all="ignore"):
        return _by_cases(
            (np.float64(v), np.float64(x)),
            np.where((x == np.inf) & np.isfinite(v), 0.0, np.nan),
            ((x > 1e-305 * (1.0 + abs(v))) & (x < 1e305), functools.partial(_relative_kv, order)),
        )


def _relative_iv(order: int, v: Any, x: Any) -> Any:
    """The largest terms of the power series. Where there are many, every few stand for them all."""
    high = 0.5 * (np.hypot(v, x) + abs(v))
    low = np.maximum(0.25 * x * (x / high), 1e-300)
    spread = np.sqrt(low / (1.0 + low / high))
    stride = np.maximum(np.floor(0.25 * spread), 1.0)
    steps = np.arange(np.nanmax((20.0 * spread + 16.0) / stride, initial=1.0))
    m = np.maximum(np.floor(low - 9.0 * spread - 4.0), 0.0) + stride * steps
    logs = log_gamma_density(m + 1.0, low) + log_gamma_density(m + v + 1.0, high)
    weights = np.exp(logs - np.max(logs, axis=1, keepdims=True))
    slopes = _gamma_weight(order, m + v + 1.0, gamma_score(m + v + 1.0, 0.5 * x))
    return _total(weights * slopes) / _total(weights)


def _iv_reflected(order: int, scaled: bool, v: Any, x: Any) -> Any:
    """iv(v, x) is iv(-v, x) - 2 / pi * sin(pi v) * kv(v, x)."""
    sine, cosine = special.sindg(180.0 * (v % 2.0)), special.cosdg(180.0 * (v % 2.0))
    product = sum(
        math.comb(order, n)
        * math.pi ** (n - 1)
        * (sine, cosine, -sine, -cosine)[n % 4]
        * relative_kv_in_order(order - n, v, x)
        for n in range(order + 1)
    )
    size = special.kve(v, x) * np.exp(-2.0 * x if scaled else -x)
    return (-1.0) ** order * iv_in_order(order, scaled, -v, x) - 2.0 * size * product


def iv_in_order(order: int, scaled: bool, v: Any, x: Any) -> Any:
    """A derivative in v of iv(v, x), or of ive(v, x). Left of x = 0 it is not real."""

    def series(v: Any, x: Any) -> Any:
        return (special.ive if scaled else special.iv)(v, x) * _relative_iv(order, v, x)

    with np.errstate(all="ignore"):
        return _by_cases(
            (np.float64(v), np.float64(x)),
            np.where((x == 0) & (v > 0), 0.0, np.nan),
            ((x > 0) & (v >= 0), series),
            ((x > 0) & (v < 0), functools.partial(_iv_reflected, order, scaled)),
        )


def kv_in_order(order: int, scaled: bool, v: Any, x: Any) -> Any:
    """A derivative in v of kv(v, x), or of kve(v, x)."""
    with np.errstate(all="ignore"):
        size = (special.kve if scaled else special.kv)(np.float64(v), np.float64(x))
        return size * relative_kv_in_order(order, v, x)


def _along(order: int, saddle: Any, fall: Any, *legs: Any) -> Any:
    """The integrals of exp(fall(d)), and of that times (-t) ** order, where t is saddle + d.

    The path starts at d = 0, and has a direction and a length for each leg.
    """
    start, plain, weighted, (nodes, weights) = 0.0, 0.0, 0.0, _tail_rule()
    for direction, length in legs:
        ladder = length * np.ones_like(saddle.real) * 1.4 ** -np.arange(80)
        counts = fall(start + direction * ladder).real > -NEGLIGIBLE
        end = np.min(np.where(counts, ladder[:, :1], ladder), axis=1, keepdims=True)
        panels = max(math.ceil(np.max(end) / 4.0), 1)
        d = start + direction * end * (np.arange(panels)[:, None] + nodes).ravel() / panels
        logs = fall(d)
        terms = np.where(logs.real > -750.0, np.exp(logs), 0.0) * np.tile(weights, panels)
        plain = plain + _total(terms) * direction * end / panels
        weighted = weighted + _total(terms * (-saddle - d) ** order) * direction * end / panels
        start = start + direction * length
    return np.array([plain, weighted])


def _hankel(order: int, v: Any, x: Any, oscillates: bool) -> Any:
    """The derivatives of jv and yv, from the integral of exp(x sinh(t) - v t) over its saddles."""

    def around(side: float, excess: Any) -> Any:
        return lambda d: (
            2.0 * excess * np.sinh(0.5 * d) ** 2 + side * v * (np.expm1(side * d) - side * d)
        )

    root, up, far = np.sqrt(abs(x - v)) * np.sqrt(x + v), np.exp(1.15j), 700.0
    if oscillates:
        angle, fall = np.arctan2(root, v), around(1.0, 1j * root - v)
        both = _along(order, 1j * angle, fall, (up, (math.pi - angle) / up.imag), (1.0, far))
        both = both - _along(order, 1j * angle, fall, (-1.0 - 1.0j, angle), (-1.0, far))
        phase = np.exp(1j * x) * np.exp(-1j * v * (v / (root + x) + angle))
        found = both[1] * phase / (1j * math.pi)
        return found.real, found.imag
    # The path runs along the real axis, over a peak and down to a pass, where it turns upwards.
    place, rest = np.arcsinh(root / x), x * (x / (root + v))
    small = _along(order, place, around(1.0, -rest), (up, math.pi / up.imag), (1.0, far))
    large = _along(order, -place, around(-1.0, rest), (1.0, 2.0 * place))
    large = large - _along(order, -place, around(-1.0, rest), (-1.0, far))
    large = large + small.real * np.exp(2.0 * (root - v * place))
    return special.jv(v, x) * small[1].imag / small[0].imag, special.yv(v, x) * large[1] / large[0]


def _bessel_reflected(order: int, kind: int, v: Any, x: Any) -> Any:
    """jv + i yv at the order v is exp(-i pi v) times that at -v."""
    total, turn = 0.0, 180.0 * (v % 2.0)
    for n in range(order + 1):
        angle = turn + 90.0 * (order - n + kind)
        pair = [bessel_in_order(n, each, -v, x) for each in (0, 1)]
        mixed = special.cosdg(angle) * pair[0] + special.sindg(angle) * pair[1]
        total = total + math.comb(order, n) * math.pi ** (order - n) * (-1.0) ** n * mixed
    return total


def bessel_in_order(order: int, kind: int, v: Any, x: Any) -> Any:
    """A derivative in v of jv(v, x), or of yv(v, x) for the kind 1. It is real only for x > 0."""
    if order == 0:
        return (special.yv if kind else special.jv)(v, x)
    with np.errstate(all="ignore"):
        is_valid = (x > 1e-300 * (1.0 + abs(v))) & (x < 1e20)
        return _by_cases(
            (np.float64(v), np.float64(x)),
            np.where((x == 0) & (v > 0) & (kind == 0), 0.0, np.nan),
            (is_valid & (v < 0), functools.partial(_bessel_reflected, order, kind)),
            (is_valid & (v >= 0) & (x >= v), lambda v, x: _hankel(order, v, x, True)[kind]),
            (is_valid & (x < v), lambda v, x: _hankel(order, v, x, False)[kind]),
        )


def _carlson(power: int, exponents: Any, *points: Any) -> Any:
    """The trapezoidal rule in log(t), which converges geometrically, but slower near the cut."""
    logs = np.log(np.hstack(points))
    centre = np.max(logs.real, axis=1, keepdims=True)
    logs, step = logs - centre, 0.375 * (1.0 - np.max(abs(logs.imag)) / math.pi)
    steps = np.arange(
        (np.min(logs.real, where=logs.real > -np.inf, initial=0) - 78.0) // step, 78.0 // step
    )
    exponent = (power + 1.0) * step * steps + (power + 1.0 - sum(exponents)) * centre
    for weight, log in zip(exponents, logs.T[:, :, None]):
        larger = np.maximum(step * steps, log.real)
        rest = np.exp(step * steps - larger) + np.exp(log - larger)
        exponent = exponent - weight * (larger + np.log(rest))
    return step * _total(np.exp(exponent))


def carlson_integral(power: int, *exponents_and_points: Any) -> Any:
    """Over t > 0, of t ** power divided by each (t + point) ** exponent. NaN at the cut."""
    count = len(exponents_and_points) // 2
    exponents = exponents_and_points[:count]
    points = [np.add(x, np.float64(0.0)) for x in exponents_and_points[count:]]
    is_valid = functools.reduce(
        np.logical_and, [np.isfinite(x) & (abs(np.angle(x)) < math.pi - 0.01) for x in points]
    )
    diverges = sum(e * (x == 0) for e, x in zip(exponents, points)) >= power + 1
    with np.errstate(all="ignore"):
        return _by_cases(
            points,
            np.where(is_valid, np.inf, np.nan),
            (is_valid & np.logical_not(diverges), functools.partial(_carlson, power, exponents)),
        )
