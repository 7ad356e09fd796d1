"""The functions of `math` that have no twin among NumPy's ufuncs."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from adtransform.library.numpy import piecewise, ufuncs
from adtransform.library.numpy.ufuncs import ANY, alike
from adtransform.library.python.gamma_series import scalar_digamma
from adtransform.primitives.base import Function, Linearity, Num, composite
from adtransform.primitives.elementwise import Elementwise, elementwise

ERF_SCALE = 2.0 / math.sqrt(math.pi)


def erf_slope(result: Num, x: Num) -> Num:
    return ERF_SCALE * alike(result, ufuncs.exp, -(x * x))


@elementwise(math.erf, math.erf, total=True, samples=ANY)
def erf(result: Num, x: Num) -> Num:
    return (erf_slope(result, x),)


@elementwise(math.erfc, math.erfc, total=True, samples=ANY)
def erfc(result: Num, x: Num) -> Num:
    return (-erf_slope(result, x),)


@elementwise(math.lgamma, math.lgamma, samples=ANY)
def lgamma(result: Num, x: Num) -> Num:
    return (scalar_digamma(x),)


@elementwise(math.gamma, math.gamma, samples=ANY)
def gamma(result: Num, x: Num) -> Num:
    return (result * scalar_digamma(x),)


def _to_integer(function: Any, twin: Elementwise) -> None:
    def rule(x: Num) -> Num:
        return int(x) if isinstance(x, int | np.integer) else op(float(x))

    op = Function(function, linearity=Linearity.FLAT, native=lambda x: int(twin(x)), raises=True)
    rule.__name__ = function.__name__
    composite(function, samples=[lambda r: r * function(-r)])(rule)


_to_integer(math.floor, piecewise.floor)
_to_integer(math.ceil, piecewise.ceil)
_to_integer(math.trunc, piecewise.trunc)


@composite(
    math.hypot,
    samples=[lambda s: math.hypot(-s), lambda s, r: math.hypot(s, r) * math.hypot(s, r, 2.0)],
)
def _hypot(*coordinates: Num) -> Num:
    if len(coordinates) < 2:
        return math.fabs(coordinates[0]) if coordinates else 0.0
    length = float(coordinates[0])
    for coordinate in coordinates[1:]:
        length = ufuncs.hypot(length, float(coordinate), style="math")
    return length


@composite(math.dist, samples=[lambda v, p: math.dist(v, p), lambda s: math.dist((s, 1), (2, s))])
def _dist(p: Any, q: Any) -> Num:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = math.hypot(length, float(a) - float(b))
    return length


def _sum_of_partials(values: Num) -> Num:
    """Shewchuk's exact sum, held as floats that do not overlap."""
    partials, count = np.zeros(len(values) + 1), 0
    for x in values:
        kept = 0
        for k in range(count):
            high = x + partials[k]
            share = high - x
            low = (x - (high - share)) + (partials[k] - share)
            if low != 0.0:
                partials[kept] = low
                kept += 1
            x = high
        if not math.isfinite(x):
            raise OverflowError
        partials[kept] = x
        count = kept + 1
    total, low = 0.0, 0.0
    while count > 0 and low == 0.0:
        count -= 1
        high = total + float(partials[count])
        total, low = high, float(partials[count]) - (high - total)
    # A tie is broken by the sign of what is left.
    if count > 0 and (low < 0) == (partials[count - 1] < 0) and total + 2 * low - total == 2 * low:
        total += 2 * low
    return total


exact_sum = Function(
    math.fsum, jvp=(lambda d, result, values: np.sum(d),), native=_sum_of_partials, raises=True
)


@composite(math.fsum, samples=[lambda v: math.fsum(v), lambda v: math.fsum(x * x for x in v)])
def _fsum(items: Iterable[Any]) -> Num:
    values = np.asarray(items if isinstance(items, np.ndarray) else list(items), np.float64)
    if values.ndim != 1:
        raise TypeError("must be real number")
    return exact_sum(values)


@composite(math.prod, samples=[lambda v, s: math.prod(v, start=s)])
def _prod(items: Iterable[Any], *, start: Num = 1) -> Num:
    product = start
    for item in items:
        product = product * item
    return product


@composite(math.isclose, samples=[lambda s, r: s * math.isclose(s, r, abs_tol=2.0)])
def _isclose(a: Num, b: Num, *, rel_tol: Num = 1e-9, abs_tol: Num = 0.0) -> Num:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and bool(abs(a - b) <= allowed))


@elementwise(math.remainder, math.remainder, scalar="", samples=[(-7.3, 2.1)])
def remainder(result: Num, x: Num, y: Num) -> Num:
    return 1.0, np.rint((result - x) / y)


@composite(math.modf, samples=[lambda r: math.modf(-r)])
def _modf(x: Num) -> tuple[Num, Num]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@composite(math.frexp, samples=[lambda r: math.frexp(r)])
def _frexp(x: Num) -> tuple[Num, Num]:
    mantissa, exponent = np.frexp(float(x))
    return float(mantissa), int(exponent)


def _scale_natively(x: Num, exponent: Num) -> Num:
    result = float(np.ldexp(x, exponent))
    if math.isinf(result):
        raise OverflowError
    return result


scaled = Function(
    math.ldexp,
    jvp=(lambda d, result, x, exponent: d * np.ldexp(1.0, exponent),),
    native=_scale_natively,
    raises=True,
)


@composite(math.ldexp, samples=[lambda s, n: math.ldexp(s, n)])
def _ldexp(x: Num, i: int) -> Num:
    return scaled(float(x), i)


@composite(math.ulp, samples=[lambda s: s + math.ulp(s)])
def _ulp(x: Num) -> Num:
    return last_place(float(x))


last_place = Function(math.ulp, linearity=Linearity.FLAT)


# Native code gives way to Python when an integer overflows, so these loops stay exact.
def _falling_factorial(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError
    product = 1
    for factor in range(max(n - k + 1, 0), n + 1):
        product *= factor
    return product


def _binomial(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError
    count = 1 if k <= n else 0
    for taken in range(min(k, n - k)):
        count = count * (n - taken) // (taken + 1)
    return count


def _integer_root(n: int) -> int:
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root


def _on_integers(function: Any, native: Any, sample: Any) -> None:
    def rule(*numbers: Num) -> Num:
        if len(numbers) != (1 if is_unary else 2):
            raise NotImplementedError("this number of arguments is not supported")
        return op(*[operator.index(number) for number in numbers])

    is_unary = native.__code__.co_argcount == 1
    op = Function(function, linearity=Linearity.FLAT, native=native, raises=True)
    rule.__name__ = function.__name__
    composite(function, samples=[sample])(rule)


_on_integers(math.factorial, lambda n: _falling_factorial(n, n), lambda s, n: s * math.factorial(n))
_on_integers(math.perm, _falling_factorial, lambda s, n: s * math.perm(5, n))
_on_integers(math.comb, _binomial, lambda s, n: s * math.comb(5, n))
_on_integers(math.isqrt, _integer_root, lambda s, n: s * math.isqrt(n + 2))
_on_integers(math.gcd, lambda a, b: int(np.gcd(a, b)), lambda s, n: s * math.gcd(n, 6))
_on_integers(
    math.lcm, lambda a, b: abs(a // max(math.gcd(a, b), 1) * b), lambda s, n: s * math.lcm(n, 2)
)

if sys.version_info >= (3, 12):

    @composite(math.sumprod, samples=[lambda v, p: math.sumprod(v, p)])
    def _sumprod(p: Iterable[Any], q: Iterable[Any]) -> Num:
        products = [a * b for a, b in zip(p, q, strict=True)]
        return math.fsum(products) if products and type(products[0]) is float else sum(products)


if sys.version_info >= (3, 13):

    @elementwise(math.fma, math.fma, scalar="", samples=[(1.5, -0.4, 0.3)])
    def fma(result: Num, x: Num, y: Num, z: Num) -> Num:
        return y, x, 1.0
