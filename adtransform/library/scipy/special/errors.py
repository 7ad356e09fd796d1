"""The error function and its relatives."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from adtransform.library.numpy.ufuncs import ANY, UNIT
from adtransform.library.python.math_module import ERF_SCALE, erf_slope
from adtransform.library.scipy.special import kernels as kernels
from adtransform.library.scipy.special.precision import in_double, of_any_order
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num
from adtransform.primitives.elementwise import Elementwise, elementwise

ROOT_2, ROOT_2_PI = math.sqrt(2.0), math.sqrt(2.0 * math.pi)


def normal_density(x: Num) -> Num:
    return np.exp(-0.5 * x * x) / ROOT_2_PI


@elementwise(special.erf, total=True, scalar="math.erf({0})", samples=ANY)
def erf(result: Num, x: Num) -> Num:
    return (erf_slope(result, x),)


@elementwise(special.erfc, total=True, scalar="math.erfc({0})", samples=ANY)
def erfc(result: Num, x: Num) -> Num:
    return (-erf_slope(result, x),)


@in_double(special.erfi, samples=ANY)
def erfi(result: Num, x: Num) -> Num:
    return (ERF_SCALE * np.exp(x * x),)


@in_double(special.erfinv, samples=UNIT)
def erfinv(result: Num, x: Num) -> Num:
    return (np.exp(result * result) / ERF_SCALE,)


@in_double(special.erfcinv, samples=[(0.3,), (1.6,)])
def erfcinv(result: Num, x: Num) -> Num:
    return (-np.exp(result * result) / ERF_SCALE,)


_NEAR_AND_FAR = [(1, 0.4), (2, -1.7), (1, 70.0)]
erfcx_derivative = of_any_order(kernels.erfcx_derivative, _NEAR_AND_FAR)
dawsn_derivative = of_any_order(kernels.dawsn_derivative, _NEAR_AND_FAR, total=True)
wofz_derivative = of_any_order(kernels.wofz_derivative, _NEAR_AND_FAR)
# The profile spreads with sigma**2 / 2 as heat does with time.
voigt_derivative: Elementwise = Elementwise(
    kernels.voigt_derivative,
    partials=lambda _, order, z, sigma: (
        None,
        voigt_derivative(order + 1, z, sigma),
        sigma * voigt_derivative(order + 2, z, sigma),
    ),
    singular=True,
    scalar="",
    samples=[(1, 0.4, 0.9)],
)


@in_double(special.erfcx, samples=[*ANY, (70.0,)])
def erfcx(result: Num, x: Num) -> Num:
    return (erfcx_derivative(1, x),)


@in_double(special.dawsn, total=True, samples=[*ANY, (-70.0,)])
def dawsn(result: Num, x: Num) -> Num:
    return (dawsn_derivative(1, x),)


@in_double(special.wofz, samples=[*ANY, (70.0,)])
def wofz(result: Num, z: Num) -> Num:
    return (wofz_derivative(1, z),)


@in_double(special.voigt_profile, singular=True, samples=[(0.4, 0.9, 0.3)])
def voigt_profile(result: Num, x: Num, sigma: Num, gamma: Num) -> Num:
    z = x + 1j * gamma
    slope = voigt_derivative(1, z, sigma)
    return slope.real, sigma * voigt_derivative(2, z, sigma).real, -slope.imag


@elementwise(
    special.ndtr, total=True, scalar=f"0.5 * math.erfc({-1 / ROOT_2} * {{0}})", samples=ANY
)
def ndtr(result: Num, x: Num) -> Num:
    return (normal_density(x),)


def _log_ndtr_slope(log_probability: Num, x: Num) -> Num:
    # In the left tail the density and the probability both underflow.
    left = np.real(x) < 0
    scaled = 2.0 / ROOT_2_PI / special.erfcx(where(left, x, 0.0) / -ROOT_2)
    return where(left, scaled, normal_density(x) * np.exp(-where(left, 0.0, log_probability)))


@in_double(special.log_ndtr, total=True, samples=[*ANY, (-60.0,)])
def log_ndtr(result: Num, x: Num) -> Num:
    return (_log_ndtr_slope(result, x),)


@in_double(special.ndtri, samples=[(0.2,), (0.9,)])
def ndtri(result: Num, p: Num) -> Num:
    return (ROOT_2_PI * np.exp(0.5 * result * result),)


@in_double(special.ndtri_exp, samples=[(-0.2,), (-900.0,)])
def ndtri_exp(result: Num, log_p: Num) -> Num:
    return (1.0 / _log_ndtr_slope(log_p, result),)


@in_double(special.owens_t, total=True, samples=[(0.7, -1.4)])
def owens_t(result: Num, h: Num, a: Num) -> Num:
    spread = 1.0 + a * a
    return (
        -0.5 * normal_density(h) * special.erf(a * h / ROOT_2),
        np.exp(-0.5 * h * h * spread) / (2.0 * math.pi * spread),
    )


@in_double(special.nrdtrimn, singular=True, samples=[(0.3, 2, 1)])
def nrdtrimn(result: Num, p: Num, deviation: Num, x: Num) -> Num:
    z = special.ndtri(p)
    return -deviation / normal_density(z), -z, 1.0


@in_double(special.nrdtrisd, singular=True, samples=[(1, 0.8, 2)])
def nrdtrisd(result: Num, mean: Num, p: Num, x: Num) -> Num:
    z = special.ndtri(p)
    return -1.0 / z, -result / (z * normal_density(z)), 1.0 / z


def _kolmogorov_density(x: Num) -> Num:
    """By whichever of the theta function's two series is short. Below 0.04 it underflows."""
    is_far = x > 1.0
    near, far = where(is_far | (x < 0.03), 0.03, x), where(is_far & (x < 30.0), x, 30.0)
    rates = [(math.pi * k) ** 2 / 8.0 / (near * near) for k in (1, 3, 5)]
    rising = sum([(2.0 * rate - 1.0) * np.exp(-rate) for rate in rates]) * ROOT_2_PI / (near * near)
    terms = [(-1.0) ** k * k * k * np.exp(-2.0 * k * k * far * far) for k in (1, 2, 3, 4)]
    return where(is_far, -8.0 * far * sum(terms), rising)


@in_double(special.kolmogorov, samples=[(0.8,)])
def kolmogorov(result: Num, x: Num) -> Num:
    return (-_kolmogorov_density(x),)


@in_double(special.kolmogi, singular=True, samples=[(0.1,)])
def kolmogi(result: Num, p: Num) -> Num:
    return (-1.0 / _kolmogorov_density(result),)
