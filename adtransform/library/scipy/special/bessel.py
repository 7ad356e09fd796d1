"""Bessel functions. Their derivatives in the order are known at real points only."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy.ufunc_options import operand
from adtransform.library.numpy.ufuncs import ANY, POSITIVE
from adtransform.library.scipy.special import kernels as kernels
from adtransform.library.scipy.special import shape_kernels as shape_kernels
from adtransform.library.scipy.special.precision import at_full_width, in_double
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, Rule, composite
from adtransform.primitives.elementwise import Elementwise

ORDERS = [(0, 0.7), (2, 3.1)]


def _modified(function: Any, scaled: Any, in_v_kernel: Rule, in_x_kernel: Rule, grows: bool) -> Any:
    """Define iv and ive, or kv and kve. Gives the scaled one's slopes in x."""

    def half() -> float:
        return 0.5 if grows else -0.5

    def in_both(order: int, is_scaled: bool, v: Num, x: Num) -> Num:
        """The slope in x of a derivative in v."""
        around = in_order(order, is_scaled, v - 1.0, x) + in_order(order, is_scaled, v + 1.0, x)
        return half() * (around - 2.0 * in_order(order, True, v, x) if is_scaled else around)

    def slopes(_: Num, v: Num, x: Num) -> Num:
        in_v = None if np.iscomplexobj(x) else in_order(1, False, v, x)
        return in_v, half() * (function(v - 1.0, x) + function(v + 1.0, x))

    def scaled_slopes(order: int, v: Num, x: Num) -> Num:
        if np.iscomplexobj(x):  # there the scale of ive has no complex derivative
            return None, None if grows else in_point(order + 1, v, x)
        # Each derivative in x is a second difference in v.
        in_v = in_order(1, True, v - order, x)
        for k in range(1, 2 * order + 1):
            in_v = in_v + (-1) ** k * math.comb(2 * order, k) * in_order(1, True, v - order + k, x)
        return half() ** order * in_v, in_point(order + 1, v, x)

    in_order: Elementwise = Elementwise(
        in_v_kernel,
        partials=lambda _, order, is_scaled, v, x: (
            None,
            None,
            in_order(order + 1, is_scaled, v, x),
            in_both(order, is_scaled, v, x),
        ),
        singular=True,
        scalar="",
        samples=[(1, 1, 0.3, 2.2)],
    )
    in_point: Elementwise = Elementwise(
        in_x_kernel,
        partials=lambda _, order, v, x: (None, *scaled_slopes(order, v, x)),
        singular=True,
        scalar="",
        samples=[(1, 2, -3.1 if grows else 3.1), (2, 0.3, 40.0)],
    )
    in_double(function, singular=True, samples=[(0, 0.7), (2.3, 3.1)])(slopes)
    in_double(scaled, singular=True, samples=ORDERS)(lambda _, v, x: scaled_slopes(0, v, x))
    return in_point


ive_derivative = _modified(
    special.iv, special.ive, shape_kernels.iv_in_order, kernels.ive_derivative, True
)
kve_derivative = _modified(
    special.kv, special.kve, shape_kernels.kv_in_order, kernels.kve_derivative, False
)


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


def _kv_slope(v: Num, x: Num) -> Num:
    return -0.5 * (special.kv(v - 1.0, x) + special.kv(v + 1.0, x))


_in_order: Elementwise = Elementwise(
    shape_kernels.bessel_in_order,
    partials=lambda _, order, kind, v, x: (
        None,
        None,
        _in_order(order + 1, kind, v, x),
        0.5 * (_in_order(order, kind, v - 1.0, x) - _in_order(order, kind, v + 1.0, x)),
    ),
    singular=True,
    scalar="",
    samples=[(1, 0, 0.3, 2)],
)


def _cylinder(function: Any, in_order: Rule, is_scaled: bool = False) -> None:
    in_x = _oscillating(function)

    def slopes(result: Num, v: Num, x: Num) -> Num:
        if np.iscomplexobj(x):  # the scale of jve and yve has no complex derivative there
            return None, None if is_scaled else in_x(v, x)
        return in_order(v, x), in_x(v, x)

    in_double(function, singular=True, samples=ORDERS)(slopes)


def _first_kind(v: Num, x: Num) -> Num:
    return _in_order(1, 0, v, x)


def _second_kind(v: Num, x: Num) -> Num:
    return _in_order(1, 1, v, x)


_cylinder(special.jv, _first_kind)
_cylinder(special.yv, _second_kind)
_cylinder(special.jve, _first_kind, is_scaled=True)
_cylinder(special.yve, _second_kind, is_scaled=True)
_cylinder(special.hankel1, lambda v, x: _first_kind(v, x) + 1j * _second_kind(v, x))
_cylinder(special.hankel2, lambda v, x: _first_kind(v, x) - 1j * _second_kind(v, x))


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


def _kelvin(own: Any, slope: Any, other: Any, at_zero: Rule | None = None) -> None:
    """A solution of f'' + f' / x = other(x), and its slope."""

    def curvature(result: Num, x: Num) -> Num:
        if at_zero is None:
            return other(x) - result / x
        return where(x == 0, at_zero(x), other(x) - result / where(x == 0, 1.0, x))

    _of_fixed_order(own, lambda _, x: slope(x), [(1.7,)])
    _of_fixed_order(slope, curvature, [(1.7,)])


def _regular_curvature(x: Num) -> Num:
    z = x * np.sqrt(1j)
    return 0.5j * (special.iv(0, z) + special.iv(2, z))


_kelvin(special.ber, special.berp, lambda x: -special.bei(x), lambda x: _regular_curvature(x).real)
_kelvin(special.bei, special.beip, special.ber, lambda x: _regular_curvature(x).imag)
_kelvin(special.ker, special.kerp, lambda x: -special.kei(x))
_kelvin(special.kei, special.keip, special.ker)
