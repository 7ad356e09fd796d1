"""The error function and its relatives."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num
from adtransform.primitives.elementwise import elementwise
from adtransform.primitives.library.math_module import ERF_SCALE, erf_slope
from adtransform.primitives.library.ufuncs import ANY, UNIT, polynomial

ROOT_2, ROOT_2_PI = math.sqrt(2.0), math.sqrt(2.0 * math.pi)
FAR = 50.0  # beyond this, a slope that is a small difference comes from its asymptotic series


def normal_density(x: Num) -> Num:
    return np.exp(-0.5 * x * x) / ROOT_2_PI


@elementwise(special.erf, total=True, scalar="math.erf({0})", samples=ANY)
def erf(result: Num, x: Num) -> Num:
    return (erf_slope(result, x),)


@elementwise(special.erfc, total=True, scalar="math.erfc({0})", samples=ANY)
def erfc(result: Num, x: Num) -> Num:
    return (-erf_slope(result, x),)


@elementwise(special.erfi, scalar="", samples=ANY)
def erfi(result: Num, x: Num) -> Num:
    return (ERF_SCALE * np.exp(x * x),)


@elementwise(special.erfinv, scalar="", samples=UNIT)
def erfinv(result: Num, x: Num) -> Num:
    return (np.exp(result * result) / ERF_SCALE,)


@elementwise(special.erfcinv, scalar="", samples=[(0.3,), (1.6,)])
def erfcinv(result: Num, x: Num) -> Num:
    return (-np.exp(result * result) / ERF_SCALE,)


def _tail(far: Num, x: Num, sign: float) -> Num:
    """t + 3 t**2 + 15 t**3 + ..., for t = sign / (2 x**2)."""
    inverse = 1.0 / where(far, x, FAR)
    t = 0.5 * sign * inverse * inverse
    return t * polynomial(t, (1.0, 3.0, 15.0, 105.0, 945.0))


@elementwise(special.erfcx, scalar="", samples=[*ANY, (70.0,)])
def erfcx(result: Num, x: Num) -> Num:
    far = np.real(x) > FAR
    return (where(far, ERF_SCALE * _tail(far, x, -1.0), 2.0 * x * result - ERF_SCALE),)


@elementwise(special.dawsn, total=True, scalar="", samples=[*ANY, (-70.0,)])
def dawsn(result: Num, x: Num) -> Num:
    far = abs(np.real(x)) > FAR + abs(np.imag(x))
    return (where(far, -_tail(far, x, 1.0), 1.0 - 2.0 * x * result),)


def _faddeeva_slope(w: Num, z: Num) -> Num:
    far = (abs(z) > FAR) & (np.imag(z) >= 0)
    return where(far, -1j * ERF_SCALE * _tail(far, z, 1.0), 1j * ERF_SCALE - 2.0 * z * w)


@elementwise(special.wofz, scalar="", samples=[*ANY, (70.0,)])
def wofz(result: Num, z: Num) -> Num:
    return (_faddeeva_slope(result, z),)


@elementwise(special.voigt_profile, singular=True, scalar="", samples=[(0.4, 0.9, 0.3)])
def voigt_profile(result: Num, x: Num, sigma: Num, gamma: Num) -> Num:
    z = (x + 1j * gamma) / (ROOT_2 * sigma)
    slope = _faddeeva_slope(special.wofz(z), z) / (ROOT_2_PI * sigma)
    return (
        slope.real / (ROOT_2 * sigma),
        -((slope * z).real + result) / sigma,
        -slope.imag / (ROOT_2 * sigma),
    )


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


@elementwise(special.log_ndtr, total=True, scalar="", samples=[*ANY, (-60.0,)])
def log_ndtr(result: Num, x: Num) -> Num:
    return (_log_ndtr_slope(result, x),)


@elementwise(special.ndtri, scalar="", samples=[(0.2,), (0.9,)])
def ndtri(result: Num, p: Num) -> Num:
    return (ROOT_2_PI * np.exp(0.5 * result * result),)


@elementwise(special.ndtri_exp, scalar="", samples=[(-0.2,), (-900.0,)])
def ndtri_exp(result: Num, log_p: Num) -> Num:
    return (1.0 / _log_ndtr_slope(log_p, result),)


@elementwise(special.owens_t, total=True, scalar="", samples=[(0.7, -1.4)])
def owens_t(result: Num, h: Num, a: Num) -> Num:
    spread = 1.0 + a * a
    return (
        -0.5 * normal_density(h) * special.erf(a * h / ROOT_2),
        np.exp(-0.5 * h * h * spread) / (2.0 * math.pi * spread),
    )
