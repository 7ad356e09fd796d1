"""Bessel functions. None of them has a derivative with respect to its order."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy.ufunc_options import operand
from adtransform.library.numpy.ufuncs import ANY, POSITIVE
from adtransform.library.scipy.special import kernels as kernels
from adtransform.library.scipy.special.precision import at_full_width, in_double, of_any_order
from adtransform.primitives.base import Num, Rule, composite
from adtransform.primitives.elementwise import Elementwise

ORDERS = [(0, 0.7), (2, 3.1)]

ive_derivative = of_any_order(kernels.ive_derivative, [(1, 2, -3.1), (2, 0, 40.0)], singular=True)
kve_derivative = of_any_order(kernels.kve_derivative, [(1, 2, 3.1), (2, 0, 40.0)], singular=True)


def _of_fixed_order(function: Any, slope: Rule, samples: Any = POSITIVE) -> Elementwise:
    return in_double(function, singular=True, samples=samples)(lambda y, x: (slope(y, x),))


j0 = _of_fixed_order(special.j0, lambda _, x: -special.j1(x), ANY)
j1 = _of_fixed_order(special.j1, lambda _, x: 0.5 * (special.j0(x) - special.jv(2, x)), ANY)
y0 = _of_fixed_order(special.y0, lambda _, x: -special.y1(x))
y1 = _of_fixed_order(special.y1, lambda result, x: special.y0(x) - result / x)
i0 = _of_fixed_order(special.i0, lambda _, x: special.i1(x), ANY)
i1 = _of_fixed_order(special.i1, lambda _, x: 0.5 * (special.i0(x) + special.iv(2, x)), ANY)
k0 = _of_fixed_order(special.k0, lambda _, x: -special.k1(x))
k1 = _of_fixed_order(special.k1, lambda result, x: -special.k0(x) - result / x)
i0e = _of_fixed_order(special.i0e, lambda _, x: ive_derivative(1, 0, x), ANY)
i1e = _of_fixed_order(special.i1e, lambda _, x: ive_derivative(1, 1, x), ANY)
k0e = _of_fixed_order(special.k0e, lambda _, x: kve_derivative(1, 0, x))
k1e = _of_fixed_order(special.k1e, lambda _, x: kve_derivative(1, 1, x))


def _of_given_order(function: Any, slope: Rule) -> Elementwise:
    define = in_double(function, singular=True, samples=ORDERS)
    return define(lambda _, order, x: (None, slope(order, x)))


def _oscillating(function: Any) -> Rule:
    return lambda v, x: 0.5 * (function(v - 1.0, x) - function(v + 1.0, x))


def _if_real(slope: Rule) -> Rule:
    """Off the real axis the scale of jve, yve and ive has no complex derivative."""
    return lambda v, x: None if np.iscomplexobj(x) else slope(v, x)


def _iv_slope(v: Num, x: Num) -> Num:
    return 0.5 * (special.iv(v - 1.0, x) + special.iv(v + 1.0, x))


def _kv_slope(v: Num, x: Num) -> Num:
    return -0.5 * (special.kv(v - 1.0, x) + special.kv(v + 1.0, x))


for _function in (special.jv, special.yv, special.hankel1, special.hankel2):
    _of_given_order(_function, _oscillating(_function))
for _function in (special.jve, special.yve):
    _of_given_order(_function, _if_real(_oscillating(_function)))
iv, kv = _of_given_order(special.iv, _iv_slope), _of_given_order(special.kv, _kv_slope)
ive = _of_given_order(special.ive, _if_real(lambda v, x: ive_derivative(1, v, x)))
kve = _of_given_order(special.kve, lambda v, x: kve_derivative(1, v, x))


def _of_whole_order(function: Any, slope: Rule) -> Elementwise:
    """A function that truncates its order."""
    return _of_given_order(function, lambda n, x: slope(np.trunc(n), x))


yn = _of_whole_order(special.yn, _oscillating(special.yv))
kn = _of_whole_order(special.kn, _kv_slope)


def _spherical(function: Any, combine: Rule) -> None:
    """combine: how the terms of the orders below and above make up the slope."""

    def slope(n: Num, z: Num) -> Num:
        n = at_full_width(n)
        below, above = op(np.maximum(n - 1, 0), z), op(n + 1, z)
        return combine(n * below, (n + 1) * above) / (2 * n + 1)

    def rule(n: Num, z: Num, derivative: bool = False) -> Num:
        return slope(operand(n), operand(z)) if derivative else op(operand(n), operand(z))

    op = Elementwise(function, partials=lambda result, n, z: (None, slope(n, z)), scalar="")
    rule.__name__ = function.__name__
    samples = [lambda p: function(0, p) + function(2, p), lambda p: function(1, p, True)]
    composite(function, samples=samples)(rule)


_spherical(special.spherical_jn, lambda below, above: below - above)
_spherical(special.spherical_yn, lambda below, above: below - above)
_spherical(special.spherical_in, lambda below, above: below + above)
_spherical(special.spherical_kn, lambda below, above: -below - above)
