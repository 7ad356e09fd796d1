"""Piecewise polynomials. At a breakpoint, the slope is that of the piece which SciPy evaluates.

The constructors of CubicSpline, PchipInterpolator and the like are read from their source.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from adtransform.library.numpy.shapes import along_axis
from adtransform.primitives.base import Num, constant, standby

_KNOTS = np.array([-2.0, -0.9, 0.1, 1.0, 2.5])
_CURVE = interpolate.CubicSpline(_KNOTS, np.sin(_KNOTS))


def reals(x: Num) -> Num:
    if np.iscomplexobj(x):
        raise NotImplementedError("the points must be real")
    return np.asarray(x, np.float64)


def interval_of(knots: Num, x: Num, first: int, last: int) -> Num:
    """The interval that starts at or before each point, but none outside `first` to `last`."""
    return np.minimum(np.maximum(np.searchsorted(knots, x, "right") - 1, first), last)


def is_periodic(extrapolate: Any) -> bool:
    return isinstance(extrapolate, str) and extrapolate == "periodic"


def wrapped(x: Num, start: Num, end: Num) -> Num:
    return start + (x - start) % (end - start)


def nan_unless(is_defined: Num, values: Num) -> Num:
    """NaN for the points, along the first axes, at which it is not defined. So is the slope."""
    factor = np.where(is_defined, 1.0, np.nan)
    return values * factor[(...,) + (None,) * (np.ndim(values) - np.ndim(is_defined))]


def placed(values: Num, count: int, axis: int) -> Num:
    """`values`, with its first `count` axes moved to `axis`, which may be known only as it runs."""
    values, leading = np.asarray(values), tuple(range(count))
    for place in tuple(range(1, values.ndim - count + 1 if count else 1)):
        if axis == place:
            return np.moveaxis(values, leading, tuple(range(place, place + count)))
    return values


def _piece_of(knots: Num, x: Num) -> Num:
    if knots[-1] >= knots[0]:
        return interval_of(knots, x, 0, len(knots) - 2)
    return interval_of(-knots, -x, 0, len(knots) - 2)


def _is_covered(knots: Num, x: Num, extrapolate: bool) -> Num:
    low, high = min(knots[0], knots[-1]), max(knots[0], knots[-1])
    return (x >= (-np.inf if extrapolate else low)) & (x <= (np.inf if extrapolate else high))


def _horner(c: Num, offset: Num, nu: int) -> Num:
    """The `nu`th derivative, for coefficients along the first axis with the highest power first."""
    offset = np.asarray(offset)[(...,) + (None,) * (c.ndim - 1 - np.ndim(offset))]
    degree = len(c) - 1
    total = c[0] * math.perm(degree, nu)
    for row in range(1, degree - nu + 1):
        total = total * offset + c[row] * math.perm(degree - row, nu)
    return total


@standby(
    interpolate.PPoly.__call__,
    samples=[lambda v: _CURVE(v)],
)
def _evaluate(self: Any, x: Num, nu: int = 0, extrapolate: Any = None) -> Num:
    if not isinstance(self, interpolate.PPoly):
        raise NotImplementedError("convert this to a PPoly, with PPoly.from_bernstein_basis")
    if nu < 0:
        raise ValueError("Order of derivative cannot be negative")
    knots, x = self.x, reals(x)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    repeats = is_periodic(extrapolate)
    points = wrapped(x, knots[0], knots[-1]) if repeats else x[()]
    piece = _piece_of(knots, points)
    values = _horner(self.c[:, piece], points - knots[piece], nu)
    is_defined = _is_covered(knots, points, not repeats and bool(extrapolate))
    return placed(nan_unless(is_defined, values), x.ndim, self.axis)


def _integrated(c: Num, knots: Num) -> Num:
    """The coefficients of the antiderivative that is 0 at the first breakpoint."""
    raised = np.zeros((len(c) + 1, *c.shape[1:]), c.dtype)
    raised[:-1] = c / along_axis(np.arange(len(c), 0, -1), 0, c.ndim)
    raised[-1, 1:] = np.cumsum(_horner(raised, np.diff(knots), 0), axis=0)[:-1]
    return raised


@standby(
    interpolate.PPoly.antiderivative,
    samples=[lambda m: interpolate.PPoly(m, _KNOTS[1:]).antiderivative().c],
)
def _antiderivative(self: Any, nu: int = 1) -> Any:
    if nu <= 0:
        raise NotImplementedError("nu must be positive; use the method derivative")
    c = self.c
    for _ in tuple(range(constant(nu))):
        c = _integrated(c, self.x)
    extrapolate = False if is_periodic(self.extrapolate) else self.extrapolate
    return self.construct_fast(c, self.x, extrapolate, self.axis)


@standby(interpolate.PPoly.integrate, samples=[lambda u: _CURVE.integrate(u[0], u[1])])
def _integrate(self: Any, a: Num, b: Num, extrapolate: Any = None) -> Num:
    knots, ends = self.x, reals([a, b])
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    c, repeats, turns = _integrated(self.c, knots), is_periodic(extrapolate), np.zeros(2)
    if repeats:
        turns = (ends - knots[0]) // (knots[-1] - knots[0])
        ends = ends - turns * (knots[-1] - knots[0])
    piece = _piece_of(knots, ends)
    areas = _horner(c[:, piece], ends - knots[piece], 0)
    whole = _horner(c[:, -1], knots[-1] - knots[-2], 0)
    areas = nan_unless(_is_covered(knots, ends, bool(extrapolate)), areas)
    return np.asarray(areas[1] - areas[0] + (turns[1] - turns[0]) * whole)
