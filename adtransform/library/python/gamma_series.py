"""The derivatives of log gamma on real numbers, which `math` lacks.

Each helper stands alone: generated Python calls it, and native code is compiled from it.
"""

from __future__ import annotations

import math

from adtransform.primitives.base import Function, Num


def digamma(x: float) -> float:
    """The slope of math.lgamma."""
    x, total = float(x), 0.0
    if x <= 0.0:
        if x == 0.0:
            return -math.copysign(math.inf, x)
        if x == -math.inf or x % 1.0 == 0.0:
            return math.nan
        offset = math.fmod(x, 1.0)
        offset = offset + 1.0 if offset < -0.5 else offset
        x, total = 1.0 - x, -math.pi / math.tan(math.pi * offset)
    while x < 10.0:
        total -= 1.0 / x
        x += 1.0
    t = 1.0 / (x * x)
    series = 1 / 240 - t * (1 / 132 - t * (691 / 32760 - t / 12))
    series = 1 / 12 - t * (1 / 120 - t * (1 / 252 - t * series))
    return total + math.log(x) - 0.5 / x - t * series


def hurwitz_zeta(s: float, q: float) -> float:
    """The sum of (q + k) ** -s over k from 0, by the Euler-Maclaurin formula."""

    def from_positive(start: float) -> float:
        total = 0.0
        while start < 15.0 + s:
            if s * math.log(start) < -709.0:
                return math.inf
            term = math.pow(start, -s)
            total += term
            if term <= 1e-18 * total and s > 10.0:
                return total
            start += 1.0
        tail, factor, k = 1.0 / (s - 1.0) + 0.5 / start, 0.5 * s / start / start, 2.0
        for bernoulli in (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510):
            tail += bernoulli * factor
            factor *= (s + k - 1.0) / start * (s + k) / start / ((k + 1.0) * (k + 2.0))
            k += 2.0
        return total + tail * math.pow(start, 1.0 - s)

    s, q = float(s), float(q)
    if not s > 1.0:
        return math.inf if s == 1.0 else math.nan
    if not q <= 0.0:
        return from_positive(q)
    fraction = -math.fmod(q, 1.0) if q > -math.inf else 0.0
    if fraction == 0.0:
        return math.inf
    if s % 1.0 != 0.0:
        return math.nan
    negative_terms = from_positive(fraction) - from_positive(1.0 - q)
    return from_positive(1.0 - fraction) + (negative_terms if s % 2.0 == 0.0 else -negative_terms)


def _zeta_in_q(d: Num, result: Num, s: Num, q: Num) -> Num:
    return d * (-s * scalar_zeta(s + 1.0, q))


scalar_zeta = Function(hurwitz_zeta, jvp=(None, _zeta_in_q), native=hurwitz_zeta)
scalar_digamma = Function(digamma, jvp=(lambda d, _, x: d * scalar_zeta(2.0, x),), native=digamma)
