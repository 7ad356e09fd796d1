"""Carlson's symmetric elliptic integrals. At a negative argument their slopes are NaN."""

from __future__ import annotations

import math
from typing import Any

from scipy import special

from adtransform.library.scipy.special import shape_kernels as shape_kernels
from adtransform.library.scipy.special.precision import in_double
from adtransform.primitives.base import Num
from adtransform.primitives.elementwise import Elementwise

HALVES = (0.5, 0.5, 0.5)


def _raised(power: int, exponents: Any, points: Any) -> list[Num]:
    """The integral with each exponent in turn raised by one."""
    places = tuple(range(len(points)))
    return [_integral(power, *[exponents[n] + (n == k) for n in places], *points) for k in places]


def _slopes(factor: float, power: int, exponents: Any, points: Any) -> Num:
    raised = _raised(power, exponents, points)
    return tuple([-factor * exponent * each for exponent, each in zip(exponents, raised)])


def _integral_slopes(result: Num, power: int, *args: Num) -> Num:
    count = len(args) // 2
    return *[None] * (count + 1), *_slopes(1.0, power, args[:count], args[count:])


_integral = Elementwise(
    shape_kernels.carlson_integral,
    partials=_integral_slopes,
    singular=True,
    scalar="",
    samples=[(0, 2, 0.7)],
)


def _partials(factor: float, power: int, exponents: Any, result: Num, *points: Num) -> Num:
    return _slopes(factor, power, exponents, points)


def _define(function: Any, factor: float, power: int, exponents: Any, sample: Any) -> None:
    in_double(function, factor, power, exponents, singular=True, samples=[sample])(_partials)


_define(special.elliprc, 0.5, 0, (0.5, 1.0), (0, 1.3))
_define(special.elliprf, 0.5, 0, HALVES, (0, 1.3, 2))
_define(special.elliprd, 1.5, 0, (0.5, 0.5, 1.5), (1, 2, 0.6))
_define(special.elliprj, 1.5, 0, (*HALVES, 1.0), (0, 1, 2, 0.6))
# This integral diverges, but its derivatives are those of elliprg.
_define(special.elliprg, -0.25, 1, HALVES, (0, 1.3, 2))


@in_double(special.agm, singular=True, samples=[(0.7, 2)])
def agm(result: Num, a: Num, b: Num) -> Num:
    u, w, factor = a / result, b / result, 2.0 / (3.0 * math.pi)
    return (
        factor * u * special.elliprd(0.0, w * w, u * u),
        factor * w * special.elliprd(0.0, u * u, w * w),
    )
