"""Elliptic, exponential and trigonometric integrals, Airy functions and Lambert's W."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.ir import sizes
from adtransform.library.numpy.polynomial.horner import polynomial
from adtransform.library.numpy.ufunc_options import composite_ufunc, operand
from adtransform.library.numpy.ufuncs import ANY, POSITIVE, sin_cos_pi
from adtransform.library.scipy.special import kernels as kernels
from adtransform.library.scipy.special.precision import in_double, of_any_order
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Function, Num, Rule, composite, is_constant
from adtransform.primitives.elementwise import Elementwise, elementwise

PARAMETERS = [(0.0,), (0.6,), (-2.5,)]
AMPLITUDES = [(0.9, 0.6), (4.0, -1.5), (0.9, 0.0)]

ellipkm1_derivative = of_any_order(kernels.ellipkm1_derivative, [(1, 0.2)], singular=True)


@in_double(special.ellipk, singular=True, samples=PARAMETERS)
def ellipk(result: Num, m: Num) -> Num:
    # The closed form cancels near m = 0.
    near = abs(m) < 0.1
    series = math.pi / 8.0 * special.hyp2f1(1.5, 1.5, 2.0, where(near, m, 0.0))
    closed = (special.ellipe(m) / (1.0 - m) - result) / (2.0 * where(near, 1.0, m))
    return (where(near, series, closed),)


@in_double(special.ellipkm1, singular=True, samples=[(1.0,), (0.2,)])
def ellipkm1(result: Num, p: Num) -> Num:
    return (ellipkm1_derivative(1, p),)


@in_double(special.ellipe, singular=True, samples=PARAMETERS)
def ellipe(result: Num, m: Num) -> Num:
    near = abs(m) < 0.1
    series = -math.pi / 8.0 * special.hyp2f1(0.5, 1.5, 2.0, where(near, m, 0.0))
    return (where(near, series, (result - special.ellipk(m)) / (2.0 * where(near, 1.0, m))),)


def _integrand(power: float, order: int, phi: Num, m: Num) -> Num:
    """A derivative in m of (1 - m sin(phi)**2) ** power."""
    sine_2 = np.sin(phi) ** 2
    if order:
        return -power * sine_2 * _integrand(power - 1.0, order - 1, phi, m)
    return np.power(np.cos(phi) ** 2 + (1.0 - m) * sine_2, power)


def _incomplete(function: Any, kernel: Rule, integrand: Rule) -> Elementwise:
    """An integral up to phi. `kernel` gives its derivatives in m."""

    def slopes(order: int, phi: Num, m: Num) -> tuple[Num, Num]:
        return integrand(order, phi, m), in_m(order + 1, phi, m)

    in_m = Elementwise(
        kernel,
        partials=lambda _, order, phi, m: (None, *slopes(order, phi, m)),
        singular=True,
        scalar="",
        samples=[(1, 0.9, 0.6)],
    )
    define = in_double(function, singular=True, samples=AMPLITUDES)
    return define(lambda _, phi, m: slopes(0, phi, m))


ellipkinc = _incomplete(
    special.ellipkinc, kernels.ellipkinc_derivative, lambda *args: _integrand(-0.5, *args)
)
ellipeinc = _incomplete(
    special.ellipeinc, kernels.ellipeinc_derivative, lambda *args: _integrand(0.5, *args)
)


@in_double(special.expi, singular=True, samples=ANY)
def expi(result: Num, x: Num) -> Num:
    return (np.exp(x) / x,)


@in_double(special.exp1, singular=True, samples=POSITIVE)
def exp1(result: Num, x: Num) -> Num:
    return (-np.exp(-x) / x,)


@elementwise(special.expn, singular=True, scalar="", samples=[(0, 0.7), (2, 1.4)])
def expn(result: Num, n: Num, x: Num) -> Num:
    lowest = n < 1
    below = special.expn(where(lowest, n, n - 1), x)
    return None, -below * where(lowest, 1.0 + 1.0 / where(lowest, x, 1.0), 1.0)


@in_double(special.spence, singular=True, samples=[*POSITIVE, (1.0,)])
def spence(result: Num, x: Num) -> Num:
    if np.iscomplexobj(x):
        return (np.log(x) / (1.0 - x),)
    return (-1.0 / special.exprel(np.log(x)),)  # the same, without 0 / 0 at 1


@in_double(special.wrightomega, samples=ANY)
def wrightomega(result: Num, x: Num) -> Num:
    return (result / (1.0 + result),)


@elementwise(special.lambertw, singular=True, scalar="")
def lambertw(result: Num, z: Num, branch: Num, tolerance: Num) -> Num:
    return np.exp(-result) / (1.0 + result), None, None


@composite(
    special.lambertw,
    samples=[lambda p: special.lambertw(p).real, lambda s: special.lambertw(-s / 4, -1).real],
)
def _lambertw(z: Num, k: Num = 0, tol: Num = 1e-8) -> Num:
    if not is_constant(tol):
        raise NotImplementedError("the tolerance must be a constant")
    return lambertw(operand(z), operand(k), tol)


def _with_several_results(function: Any, slopes: Rule, *samples: Rule) -> None:
    """slopes: (results, *arguments) -> each result's slope in the first argument."""

    def shape(*shapes: Any) -> list[Any]:
        broadcast = sizes.broadcast_shapes(*(each for each in shapes if type(each) is tuple))
        return [broadcast] * int(function.nout)

    def jvp(d: Num, results: Num, *args: Num) -> Num:
        return tuple([d * slope for slope in slopes(results, *args)])

    def rule(*args: Num) -> Num:
        return op(*args)

    op = Function(function, shape=shape, jvp=(jvp,), raises=function.nin > 1)
    rule.__name__ = function.__name__
    composite_ufunc(function, samples)(rule)


def _airy_slopes(results: Num, x: Num) -> Num:
    ai, ai_slope, bi, bi_slope = results
    return ai_slope, x * ai, bi_slope, x * bi


def _jacobi_slopes(results: Num, u: Num, m: Num) -> Num:
    sn, cn, dn, _ = results
    return cn * dn, -sn * dn, -sn * cn * m, dn


def _fresnel_slopes(results: Num, x: Num) -> Num:
    # Half of x**2, less whole turns. The product of these two parts of x is exact.
    whole = np.rint(np.real(x))
    part = x - whole
    cross = whole * part
    phase = 0.5 * (whole % 2.0 + part * part) + (cross - 2.0 * np.rint(0.5 * np.real(cross)))
    return sin_cos_pi(phase)


def _shichi_slopes(results: Num, x: Num) -> Num:
    if np.iscomplexobj(x):
        return special.spherical_in(0, x), np.cosh(x) / x
    return 0.5 * (special.exprel(x) + special.exprel(-x)), np.cosh(x) / x


_with_several_results(special.airy, _airy_slopes, lambda v: special.airy(v))
_with_several_results(special.ellipj, _jacobi_slopes, lambda v: special.ellipj(v, 0.6))
_with_several_results(special.fresnel, _fresnel_slopes, lambda v: special.fresnel(v))
_with_several_results(
    special.sici,
    lambda _, x: (special.spherical_jn(0, x), np.cos(x) / x),
    lambda s: special.sici(s),
)
_with_several_results(special.shichi, _shichi_slopes, lambda p: special.shichi(p))


_FROM_ONE = tuple(0.25 / math.factorial(k + 1) ** 2 for k in range(9))


def _excess_over(bessel: Any, sign: float, x: Num) -> Num:
    """(i0(x) - 1) / x, or with the sign -1, (1 - j0(x)) / x."""
    near = abs(x) < 1.0
    small = where(near, x, 0.0)
    series = small * polynomial(0.25 * sign * small * small, _FROM_ONE)
    return where(near, series, sign * (bessel(x) - 1.0) / where(near, 1.0, x))


def _at_a_number(function: Any) -> Rule:
    return lambda s: function(s)


for _function, _slopes in {
    special.itj0y0: lambda _, x: (special.j0(x), special.y0(x)),
    special.iti0k0: lambda _, x: (special.i0(x), special.k0(x)),
    special.it2j0y0: lambda _, x: (_excess_over(special.j0, -1.0, x), -special.y0(x) / x),
    special.it2i0k0: lambda _, x: (_excess_over(special.i0, 1.0, x), -special.k0(x) / x),
    special.itairy: lambda _, x: (*special.airy(x)[::2], *special.airy(-x)[::2]),
}.items():
    _with_several_results(_function, _slopes, _at_a_number(_function))
