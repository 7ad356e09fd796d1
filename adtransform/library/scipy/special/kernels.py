"""Derivatives of special functions, for where their textbook formulas cancel.

Generated code calls these as they are. Each takes the order of the derivative, because
differentiating a formula that is accurate would bring the cancellation back.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

ROOT_PI = math.sqrt(math.pi)
# An asymptotic series is exact to rounding beyond its threshold, with this many terms.
ERROR_FAR, ERROR_TERMS = 6.2, 38
BESSEL_FAR, BESSEL_TERMS = 22.0, 24
RISE_FAR, RISE_TERMS = 24.0, 5
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _by_recurrence(order: int, x: Any, y: Any, sign: float, constant: complex) -> Any:
    """A derivative of the solution y of y' = 2 sign x y + constant."""
    below, current = y, 2.0 * sign * x * y + constant
    for k in range(1, order + 1):
        if k == order:
            return current
        below, current = current, 2.0 * sign * (x * current + k * below)
    return y


def _error_series(order: int, inverse: Any, t: Any) -> Any:
    """A derivative in x of (1 + t + 3 t**2 + 15 t**3 + ...) / x, where t goes as 1 / x**2."""
    series = 0.0
    for k in range(ERROR_TERMS, -1, -1):
        series = float(math.perm(2 * k + order, order)) + (2 * k + 1) * t * series
    return series * inverse * (-inverse) ** order


def _gaussian_derivative(order: int, x: Any, sign: float, weight: Any) -> Any:
    """Of weight * exp(sign * x**2)."""
    real, imag = abs(np.real(x)), abs(np.imag(x))
    counts = (weight != 0) & (sign * (real - imag) * (real + imag) > -750.0)
    x = np.where(counts, x, 0.0)
    return _by_recurrence(order, x, counts * weight * np.exp(sign * x * x), sign, 0.0)


def _side(distance: Any) -> Any:
    """Which side of a Stokes line a point is on: -1 or 1, and 0 on the line or close to it."""
    return np.sign(distance) * (abs(distance) >= 1.0)


def _error_derivative(order: int, x: Any, y: Any, sign: float, constant: Any, weight: Any) -> Any:
    """Far out, y is a series plus weight * exp(sign * x**2)."""
    far, near = abs(x) > ERROR_FAR, _by_recurrence(order, x, y, sign, constant)
    if not np.count_nonzero(far):
        return near
    inverse = 1.0 / np.where(far, x, ERROR_FAR)
    series = -0.5 * sign * constant * _error_series(order, inverse, -0.5 * sign * inverse * inverse)
    return np.where(far, series + _gaussian_derivative(order, x, sign, weight), near)[()]


def erfcx_derivative(order: int, x: Any) -> Any:
    with np.errstate(all="ignore"):
        weight = 1.0 - _side(np.real(x))
        return _error_derivative(order, x, special.erfcx(x), 1.0, -2.0 / ROOT_PI, weight)


def dawsn_derivative(order: int, x: Any) -> Any:
    with np.errstate(all="ignore"):
        weight = 0.5j * ROOT_PI * _side(np.imag(x)) if np.iscomplexobj(x) else 0.0
        return _error_derivative(order, x, special.dawsn(x), -1.0, 1.0, weight)


def wofz_derivative(order: int, z: Any) -> Any:
    with np.errstate(all="ignore"):
        weight = 1.0 - _side(np.imag(z))
        return _error_derivative(order, z, special.wofz(z), -1.0, 2j / ROOT_PI, weight)


def voigt_derivative(order: int, z: Any, sigma: Any) -> Any:
    """In z = x + i gamma, of the analytic function whose real part is the Voigt profile."""
    with np.errstate(all="ignore"):
        width = np.multiply(math.sqrt(2.0), sigma)
        scaled = wofz_derivative(order, z / width) / (ROOT_PI * width)
        for _ in range(order):
            scaled = scaled / width
        # This far out only the series is left, and it holds down to sigma = 0.
        inverse = np.divide(1.0, z)
        series = 1j / math.pi * _error_series(order, inverse, (sigma * inverse) ** 2)
        return np.where(abs(z) > 30.0 * width, series, scaled)[()]


def _scaled_bessel(v: Any, x: Any, is_growing: bool) -> Any:
    """ive or kve, from the faster functions of orders 0 and 1 where those will do."""
    if isinstance(v, float) and v in (-1, 0, 1) and not np.iscomplexobj(x):
        if is_growing:
            return special.i1e(x) if v else special.i0e(x)
        return special.k1e(x) if v else special.k0e(x)
    return special.ive(v, x) if is_growing else special.kve(v, x)


def _bessel_derivative(order: int, v: Any, x: Any, is_growing: bool) -> Any:
    side, sign = (np.sign(x), 1.0) if is_growing else (1.0, -1.0)
    terms = [_scaled_bessel(v + float(k), x, is_growing) for k in range(-order, order + 1)]
    while len(terms) > 1:
        triples = zip(terms, terms[1:], terms[2:])
        terms = [sign * (0.5 * (below + above) - side * own) for below, own, above in triples]
    far = np.real(side * x) > BESSEL_FAR + 0.25 * v * v
    if not np.count_nonzero(far):
        return terms[0]
    # Hankel's expansion, differentiated term by term.
    inverse = 1.0 / np.where(far, side * x, BESSEL_FAR)
    series: Any = 0.0
    for k in range(BESSEL_TERMS, -1, -1):
        ratio = sign * ((2 * k + 1) ** 2 - 4.0 * v * v) / (8 * k + 8)
        series = math.prod([k + 0.5 + j for j in range(order)]) + ratio * inverse * series
    scale = side**v / (math.sqrt(2.0) * ROOT_PI) if is_growing else ROOT_PI / math.sqrt(2.0)
    series = scale * series * np.sqrt(inverse) * (-side * inverse) ** order
    return np.where(far, series, terms[0])[()]


def ive_derivative(order: int, v: Any, x: Any) -> Any:
    with np.errstate(all="ignore"):
        return _bessel_derivative(order, v, x, True)


def kve_derivative(order: int, v: Any, x: Any) -> Any:
    with np.errstate(all="ignore"):
        return _bessel_derivative(order, v, x, False)


def _polygamma(order: int, x: Any) -> Any:
    if order == 0:
        return special.digamma(x)
    return (-1.0) ** (order + 1) * math.factorial(order) * special.zeta(order + 1.0, x)


def digamma_of_sum(order: int, x: Any, y: Any) -> Any:
    """A derivative of digamma at x + y, whose distance from a pole is not lost to rounding."""
    # Left of zero, SciPy loses digits at the poles, and its zeta takes one step for each of them.
    total = x + y
    left = total < -0.5
    if not np.count_nonzero(left):
        return _polygamma(order, total)
    with np.errstate(all="ignore"):
        right = _polygamma(order, np.where(left, 1.0 - total, total))
        offset = (x - np.rint(x)) + (y - np.rint(y))
        offset = offset - np.rint(offset)
        beyond = right - _polygamma(order, 1.0 - offset)
        return np.where(left, _polygamma(order, offset) + (-1.0) ** order * beyond, right)[()]


def digamma_derivative(order: int, x: Any) -> Any:
    return digamma_of_sum(order, x, 0.0) if np.count_nonzero(x < -0.5) else _polygamma(order, x)


def positive_digamma_rise(order: int, start: Any, step: Any) -> Any:
    """digamma_rise right of the poles: Stirling's series at both ends, subtracted term by term."""
    plain = digamma_of_sum(order, start, step) - digamma_derivative(order, start)
    stop = start + step
    low = np.minimum(start, stop)
    far = (low > RISE_FAR + 2.0 * order) & (abs(step) < np.inf)
    if not np.count_nonzero(far):
        return plain
    u, w = 1.0 / low, 1.0 / np.maximum(start, stop)
    # falls[s] is u**s - w**s, built up from terms of one sign.
    falls, power = [np.log1p(abs(step) * u), abs(step) * w * u], abs(step) * w * u
    for _ in range(order + 2 * RISE_TERMS - 1):
        power = power * u
        falls.append(w * falls[-1] + power)
    series = math.factorial(max(order - 1, 0)) * falls[order]
    series = series + 0.5 * math.factorial(order) * falls[order + 1]
    for k, bernoulli in enumerate(BERNOULLI[:RISE_TERMS], 1):
        weight = bernoulli * math.perm(2 * k + order - 1, order) / (2 * k)
        series = series + weight * falls[2 * k + order]
    return np.where(far, (-1.0) ** order * np.sign(step) * series, plain)[()]


def _rise_of_poles(order: int, x: Any, step: Any) -> Any:
    """The same for -pi cot(pi x), which is what reflecting digamma leaves."""
    x, step = math.pi * (x - np.rint(x)), math.pi * (step - np.rint(step))
    # Each derivative is a polynomial in the cotangent, whose own difference can be factored out.
    cotangent = np.polynomial.Polynomial([0.0, 1.0])
    derivative = -math.pi * cotangent
    for _ in range(order):
        derivative = -math.pi * (1.0 + cotangent**2) * derivative.deriv()
    first, last, at_first, quotient = 1.0 / np.tan(x), 1.0 / np.tan(x + step), 0.0, 0.0
    for coefficient in derivative.coef[::-1]:
        at_first, quotient = at_first * first + coefficient, quotient * last + at_first
    return np.where(step == 0, 0.0, -quotient * np.sin(step) / np.sin(x) / np.sin(x + step))


def digamma_rise(order: int, x: Any, step: Any) -> Any:
    """A derivative in x of digamma(x + step) - digamma(x)."""
    with np.errstate(all="ignore"):
        left = (np.minimum(x, x + step) <= 0.0) & (np.maximum(x, x + step) < 0.5)
        if not np.count_nonzero(left):
            return positive_digamma_rise(order, x, step)
        rise = positive_digamma_rise(order, np.where(left, 1.0 - x, x), np.where(left, -step, step))
        reflected = _rise_of_poles(order, x, step) + (-1.0) ** order * rise
        return np.where(left, reflected, rise)[()]


def _quarter_arc(order: int, power: float, sine: Any, cosine_2: Any, delta_2: Any) -> Any:
    """A derivative in m of the integral of (1 - m sin(t)**2) ** power, up to at most pi / 2."""
    weight = math.prod([k - power for k in range(order)]) * sine ** (2 * order + 1)
    if order == 1:
        last_two = (1.0, delta_2) if power < 0 else (delta_2, 1.0)
        return weight * special.elliprd(cosine_2, *last_two) / 3.0
    # Carlson's integral over t > 0, where the trapezoidal rule in log(t) converges geometrically.
    sizes = np.log(np.where((delta_2 > 0) & (delta_2 < np.inf), delta_2, 1.0))
    lowest = max(float(np.min(sizes, initial=0.0)) - 75.0, -740.0)
    highest = min(float(np.max(sizes, initial=0.0)) + 26.0, 709.0)
    total = 0.0
    for k in range(int(lowest / 0.375), int(highest / 0.375)):
        t = math.exp(0.375 * k)
        shifted = t + delta_2
        roots = np.sqrt(t / (t + cosine_2) * (t / shifted)) * (t + 1.0) ** (-power - 1.0)
        total = total + roots * shifted ** (power + 0.5 - order)
    return weight * np.where(delta_2 == 0, np.inf, 0.1875 * total)


def _elliptic_derivative(order: int, power: float, phi: Any, m: Any) -> Any:
    with np.errstate(all="ignore"):
        turns, cosine_2, complement = np.rint(phi / math.pi), np.cos(phi) ** 2, 1.0 - m
        sine = np.sin(phi) * (1.0 - 2.0 * (turns % 2.0))
        arc = _quarter_arc(order, power, sine, cosine_2, cosine_2 + complement * sine * sine)
        if np.count_nonzero(turns):
            whole = 2.0 * turns * _quarter_arc(order, power, 1.0, 0.0, complement)
            arc = arc + np.where(turns == 0, 0.0, whole)
        return arc[()]


def ellipkinc_derivative(order: int, phi: Any, m: Any) -> Any:
    return _elliptic_derivative(order, -0.5, phi, m)


def ellipeinc_derivative(order: int, phi: Any, m: Any) -> Any:
    return _elliptic_derivative(order, 0.5, phi, m)


def ellipkm1_derivative(order: int, p: Any) -> Any:
    with np.errstate(all="ignore"):
        return ((-1.0) ** order * _quarter_arc(order, -0.5, 1.0, 0.0, np.multiply(p, 1.0)))[()]
