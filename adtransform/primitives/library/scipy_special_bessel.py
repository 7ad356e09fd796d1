"""Bessel functions. None of them has a derivative with respect to its order."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, Rule, composite
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.library.ufunc_options import operand
from adtransform.primitives.library.ufuncs import ANY, POSITIVE

ORDERS = [(0, 0.7), (2, 3.1)]


def _of_fixed_order(function: Any, slope: Rule, samples: Any = POSITIVE) -> Elementwise:
    return Elementwise(
        function,
        partials=lambda result, x: (slope(result, x),),
        singular=True,
        scalar="",
        samples=samples,
    )


def _i1e_slope(result: Num, x: Num) -> Num:
    # The quotient is 0 / 0 at zero, and ive gives up on huge arguments.
    near = abs(x) < 1.0
    series = 0.5 * (special.i0e(x) + special.ive(2, where(near, x, 0.0)))
    return where(near, series, special.i0e(x) - result / where(near, 1.0, x)) - np.sign(x) * result


j0 = _of_fixed_order(special.j0, lambda _, x: -special.j1(x), ANY)
j1 = _of_fixed_order(special.j1, lambda _, x: 0.5 * (special.j0(x) - special.jv(2, x)), ANY)
y0 = _of_fixed_order(special.y0, lambda _, x: -special.y1(x))
y1 = _of_fixed_order(special.y1, lambda result, x: special.y0(x) - result / x)
i0 = _of_fixed_order(special.i0, lambda _, x: special.i1(x), ANY)
i1 = _of_fixed_order(special.i1, lambda _, x: 0.5 * (special.i0(x) + special.iv(2, x)), ANY)
k0 = _of_fixed_order(special.k0, lambda _, x: -special.k1(x))
k1 = _of_fixed_order(special.k1, lambda result, x: -special.k0(x) - result / x)
i0e = _of_fixed_order(special.i0e, lambda result, x: special.i1e(x) - np.sign(x) * result, ANY)
i1e = _of_fixed_order(special.i1e, _i1e_slope, ANY)
k0e = _of_fixed_order(special.k0e, lambda result, x: result - special.k1e(x))
k1e = _of_fixed_order(special.k1e, lambda result, x: result - special.k0e(x) - result / x)


def _of_any_order(function: Any, slope: Rule, samples: Any = ORDERS) -> Elementwise:
    """slope: (result, x, the function of the order below, that of the order above)."""

    def partials(result: Num, order: Num, x: Num) -> Num:
        # Subtracting a float cannot wrap an unsigned order around.
        return None, slope(result, x, function(order - 1.0, x), function(order + 1.0, x))

    return Elementwise(function, partials=partials, singular=True, scalar="", samples=samples)


def _oscillating(result: Num, x: Num, below: Num, above: Num) -> Num:
    return 0.5 * (below - above)


def _scaled_oscillating(result: Num, x: Num, below: Num, above: Num) -> Num:
    # Off the real axis the scale, exp(-abs(x.imag)), has no complex derivative.
    return None if np.iscomplexobj(x) else 0.5 * (below - above)


def _scaled_growing(result: Num, x: Num, below: Num, above: Num) -> Num:
    return None if np.iscomplexobj(x) else 0.5 * (below + above) - np.sign(x) * result


jv, yv = _of_any_order(special.jv, _oscillating), _of_any_order(special.yv, _oscillating)
jve = _of_any_order(special.jve, _scaled_oscillating)
yve = _of_any_order(special.yve, _scaled_oscillating)
hankel1 = _of_any_order(special.hankel1, _oscillating)
hankel2 = _of_any_order(special.hankel2, _oscillating)
iv = _of_any_order(special.iv, lambda _, x, below, above: 0.5 * (below + above))
ive = _of_any_order(special.ive, _scaled_growing)
kv = _of_any_order(special.kv, lambda _, x, below, above: -0.5 * (below + above))
kve = _of_any_order(special.kve, lambda result, x, below, above: result - 0.5 * (below + above))


def _of_whole_order(function: Any, slope: Rule) -> Elementwise:
    """A function that truncates its order."""
    return Elementwise(
        function,
        partials=lambda result, n, x: (None, slope(np.trunc(n), x)),
        scalar="",
        samples=ORDERS,
    )


yn = _of_whole_order(special.yn, lambda n, x: 0.5 * (yv(n - 1.0, x) - yv(n + 1.0, x)))
kn = _of_whole_order(special.kn, lambda n, x: -0.5 * (kv(n - 1.0, x) + kv(n + 1.0, x)))


def _spherical(function: Any, combine: Rule) -> None:
    """combine: how the terms of the orders below and above make up the slope."""

    def slope(n: Num, z: Num) -> Num:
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
