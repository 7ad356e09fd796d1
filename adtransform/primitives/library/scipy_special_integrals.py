"""Elliptic, exponential and trigonometric integrals, Airy functions and Lambert's W."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.ir import sizes
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Function, Num, Rule, composite, is_constant
from adtransform.primitives.elementwise import elementwise
from adtransform.primitives.library.ufunc_options import composite_ufunc, operand
from adtransform.primitives.library.ufuncs import ANY, POSITIVE

PARAMETERS = [(0.0,), (0.6,), (-2.5,)]
AMPLITUDES = [(0.9, 0.6), (4.0, -1.5), (0.9, 0.0)]


def _first_kind_slope(integral: Num, m: Num, complement: Num) -> Num:
    # The closed form cancels near m = 0.
    near = abs(m) < 0.1
    series = math.pi / 8.0 * special.hyp2f1(1.5, 1.5, 2.0, where(near, m, 0.0))
    closed = (special.ellipe(m) / complement - integral) / (2.0 * where(near, 1.0, m))
    return where(near, series, closed)


@elementwise(special.ellipk, singular=True, scalar="", samples=PARAMETERS)
def ellipk(result: Num, m: Num) -> Num:
    return (_first_kind_slope(result, m, 1.0 - m),)


@elementwise(special.ellipkm1, singular=True, scalar="", samples=[(1.0,), (0.2,)])
def ellipkm1(result: Num, p: Num) -> Num:
    return (-_first_kind_slope(result, 1.0 - p, p),)


@elementwise(special.ellipe, singular=True, scalar="", samples=PARAMETERS)
def ellipe(result: Num, m: Num) -> Num:
    near = abs(m) < 0.1
    series = -math.pi / 8.0 * special.hyp2f1(0.5, 1.5, 2.0, where(near, m, 0.0))
    return (where(near, series, (result - special.ellipk(m)) / (2.0 * where(near, 1.0, m))),)


def _series_in_m(phi: Num, m: Num, power: float) -> Num:
    """The slope in m, near m = 0, of the integral of (1 - m sin(t)**2) ** power up to phi."""
    sine = np.sin(phi)
    moment, boundary, weight, slope = phi, sine * np.cos(phi), -power, 0.0
    for k in (1, 2, 3, 4, 5, 6):
        moment = ((2 * k - 1) * moment - boundary) / (2 * k)  # the integral of sin(t) ** (2 k)
        slope = slope + weight * moment
        boundary, weight = boundary * sine * sine, weight * m * (k - power) / k
    return slope


@elementwise(special.ellipkinc, singular=True, scalar="", samples=AMPLITUDES)
def ellipkinc(result: Num, phi: Num, m: Num) -> Num:
    root, near = np.sqrt(1.0 - m * np.sin(phi) ** 2), abs(m) < 0.005
    closed = (special.ellipeinc(phi, m) - 0.5 * m * np.sin(2.0 * phi) / root) / (1.0 - m) - result
    in_m = where(near, _series_in_m(phi, m, -0.5), closed / (2.0 * where(near, 1.0, m)))
    return 1.0 / root, in_m


@elementwise(special.ellipeinc, singular=True, scalar="", samples=AMPLITUDES)
def ellipeinc(result: Num, phi: Num, m: Num) -> Num:
    near = abs(m) < 0.005
    closed = (result - special.ellipkinc(phi, m)) / (2.0 * where(near, 1.0, m))
    return np.sqrt(1.0 - m * np.sin(phi) ** 2), where(near, _series_in_m(phi, m, 0.5), closed)


@elementwise(special.expi, singular=True, scalar="", samples=ANY)
def expi(result: Num, x: Num) -> Num:
    return (np.exp(x) / x,)


@elementwise(special.exp1, singular=True, scalar="", samples=POSITIVE)
def exp1(result: Num, x: Num) -> Num:
    return (-np.exp(-x) / x,)


@elementwise(special.expn, singular=True, scalar="", samples=[(0, 0.7), (2, 1.4)])
def expn(result: Num, n: Num, x: Num) -> Num:
    lowest = n < 1
    below = special.expn(where(lowest, n, n - 1), x)
    return None, -below * where(lowest, 1.0 + 1.0 / where(lowest, x, 1.0), 1.0)


@elementwise(special.spence, singular=True, scalar="", samples=[*POSITIVE, (1.0,)])
def spence(result: Num, x: Num) -> Num:
    if np.iscomplexobj(x):
        return (np.log(x) / (1.0 - x),)
    return (-1.0 / special.exprel(np.log(x)),)  # the same, without 0 / 0 at 1


@elementwise(special.wrightomega, scalar="", samples=ANY)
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
    return cn * dn, -sn * dn, -m * sn * cn, dn


_with_several_results(special.airy, _airy_slopes, lambda v: special.airy(v))
_with_several_results(special.ellipj, _jacobi_slopes, lambda v: special.ellipj(v, 0.6))
_with_several_results(
    special.fresnel,
    lambda _, x: (np.sin(0.5 * math.pi * x * x), np.cos(0.5 * math.pi * x * x)),
    lambda v: special.fresnel(v),
)
_with_several_results(
    special.sici, lambda _, x: (np.sinc(x / math.pi), np.cos(x) / x), lambda s: special.sici(s)
)
_with_several_results(
    special.shichi,
    lambda _, x: (special.spherical_in(0, x), np.cosh(x) / x),
    lambda p: special.shichi(p),
)
