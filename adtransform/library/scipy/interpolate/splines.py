"""B-splines of one variable, as objects and as FITPACK's tuples."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import interpolate, linalg

from adtransform.library.numpy.shapes import along_axis, axis_number
from adtransform.library.scipy.interpolate.pieces import (
    interval_of,
    is_periodic,
    nan_unless,
    placed,
    reals,
    wrapped,
)
from adtransform.library.scipy.stencils import resampled
from adtransform.primitives.base import Num, constant, standby

_SITES = np.array([-2.0, -0.9, 0.1, 1.0, 2.5])
_FITTED = interpolate.InterpolatedUnivariateSpline(_SITES, np.sin(_SITES), k=2)
_TCK = interpolate.splrep(_SITES, np.sin(_SITES))
_SPLINE = interpolate.BSpline(*_TCK)
_BEYOND = ("extrapolate", "zeros", "raise", "const")  # FITPACK's `ext`, by number
_END_CONDITIONS = {"clamped": 1, "natural": 2}


def basis(t: Num, k: int, x: Num, nu: int = 0) -> tuple[Num, Num]:
    """The stencil of the `nu`th derivative at a vector of points, by de Boor's recurrence."""
    positions = interval_of(t, x, k, len(t) - k - 2) + np.arange(-k, 1)[:, None]
    left, weights = t[positions], 1.0 * ((positions == positions[-1]) & (nu <= k))
    for degree in range(1, k + 1):
        right = t[positions + degree]
        shares = weights / np.where(right > left, right - left, np.inf)
        if degree <= k - nu:
            weights, falling = shares * (x - left), shares * (right - x)
        else:
            weights, falling = degree * shares, -degree * shares
        weights = weights + np.concatenate([falling[1:], np.zeros((1, len(x)))])
    return positions, weights


def _values(t: Num, c: Num, k: int, x: Num, nu: int) -> Num:
    return resampled(c, 0, basis(t, k, x.ravel(), nu)).reshape((*x.shape, *c.shape[1:]))


@standby(interpolate.BSpline.__call__, samples=[lambda v: _SPLINE(v, 1)])
def _evaluate(self: Any, x: Num, nu: int = 0, extrapolate: Any = None) -> Num:
    if nu < 0:
        raise NotImplementedError("nu must not be negative")
    t, k, x = self.t, self.k, reals(x)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    low, high = t[k], t[len(t) - k - 1]
    if is_periodic(extrapolate):
        x = np.asarray(wrapped(x, low, high))
    elif extrapolate:
        low, high = np.float64(-np.inf), np.float64(np.inf)
    values = nan_unless((x >= low) & (x <= high), _values(t, self.c, k, x, nu))
    return placed(values, x.ndim, self.axis)


def _areas(t: Num, c: Num, k: int, ends: Num) -> Num:
    """An antiderivative at these points."""
    count = len(t) - k - 1
    widths = along_axis((t[k + 1 :] - t[:count]) / (k + 1), 0, c.ndim)
    sums = np.zeros((count + 1, *c.shape[1:]), c.dtype)
    sums[1:] = np.cumsum(c[:count] * widths, axis=0)
    return _values(np.concatenate([t[:1], t, t[-1:]]), sums, k + 1, ends, 0)


def _area_within(t: Num, c: Num, k: int, a: Num, b: Num) -> Num:
    areas = _areas(t, c, k, _clamped(reals([a, b]), t, k))
    return areas[1] - areas[0]


@standby(interpolate.BSpline.integrate, samples=[lambda s: _SPLINE.integrate(0.0, s)])
def _integrate(self: Any, a: Num, b: Num, extrapolate: Any = None) -> Num:
    t, c, k = self.t, self.c, self.k
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    low, high, ends, turns = t[k], t[len(t) - k - 1], reals([a, b]), np.zeros(2)
    if is_periodic(extrapolate):
        turns = (ends - low) // (high - low)
        ends = ends - turns * (high - low)
    elif not extrapolate:
        if max(a, b) < low or min(a, b) > high:
            raise NotImplementedError("the interval lies outside the spline")
        ends = _clamped(ends, t, k)
    areas = _areas(t, c, k, np.array([ends[0], ends[1], low, high]))
    return np.asarray(areas[1] - areas[0] + (turns[1] - turns[0]) * (areas[3] - areas[2]))


def _clamped(x: Num, t: Num, k: int) -> Num:
    """At an end the slope is that from inside, where np.clip would give half of it."""
    low, high = t[k], t[len(t) - k - 1]
    return np.where(x < low, low, np.where(x > high, high, x))


def clamped_basis(t: Num, k: int, x: Num, nu: int) -> tuple[Num, Num]:
    return basis(t, k, _clamped(x, t, k), nu)


def _fitpack(x: Num, t: Num, c: Num, k: int, nu: int, beyond: int) -> Num:
    if nu < 0 or nu > k or beyond < 0 or beyond > 3:
        raise ValueError("the order of the derivative, or ext, is out of range")
    if np.size(x) == 0:
        raise NotImplementedError("there must be a point")
    t, x, k = reals(t), reals(x), operator.index(k)
    if len(t) < 2 * k + 2 or not np.all(t[1:] >= t[:-1]):
        raise NotImplementedError("the knots must increase, and be enough for the degree")
    is_outside = (x < t[k]) | (x > t[len(t) - k - 1])
    if beyond == 2 and np.any(is_outside):
        raise ValueError("Found x value not in the domain")
    points = np.asarray(_clamped(x, t, k)) if beyond == 3 and nu == 0 else x
    return np.where(is_outside & (beyond == 1), 0.0, _values(t, reals(c), k, points, nu))


def _is_curve(c: Any) -> bool:
    """Whether it has coefficients for each of several coordinates."""
    return bool(np.ndim(c[0]))


@standby(interpolate.splev, samples=[lambda v: interpolate.splev(2 * v, _TCK, ext=3)])
def _splev(x: Num, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        if tck.c.ndim > 1 or ext != 0:
            raise ValueError("splev takes a BSpline only with ext=0 and a vector of coefficients")
        return _evaluate(tck, x, der, True)
    t, c, k = tck
    if _is_curve(c):
        return [_fitpack(x, t, each, k, der, ext) for each in c]
    return _fitpack(x, t, c, k, der, ext)


@standby(interpolate.splint, samples=[lambda u: interpolate.splint(u[0], 4 * u[1], _TCK)])
def _splint(a: Num, b: Num, tck: Any) -> Num:
    if isinstance(tck, interpolate.BSpline) or _is_curve(tck[1]):
        raise NotImplementedError("give the tuple of one function, or use BSpline.integrate")
    return float(_area_within(reals(tck[0]), reals(tck[1]), tck[2], a, b))


@standby(interpolate.spalde, samples=[lambda s: interpolate.spalde(s, _TCK)])
def _spalde(x: Num, tck: Any) -> Any:
    if isinstance(tck, interpolate.BSpline) or _is_curve(tck[1]) or np.ndim(x) > 1:
        raise NotImplementedError("give the tuple of one function, and a point or a vector")
    t, c, k, points = reals(tck[0]), reals(tck[1]), tck[2], np.atleast_1d(reals(x))
    if np.any((points < t[k]) | (points > t[len(t) - k - 1])):
        raise TypeError("Invalid input data. t(k)<=x<=t(n-k+1) must hold.")
    table = np.empty((len(points), k + 1))
    for nu in range(k + 1):
        table[:, nu] = _values(t, c, k, points, nu)
    return table[0] if constant(len(points)) == 1 else list(table)


def knots_through(x: Num, k: int) -> Num:
    """Those of the spline that interpolates at `x` with no conditions at its ends."""
    half = (k + 1) // 2 if k % 2 else k // 2
    candidates = x if k % 2 else (x[1:] + x[:-1]) / 2
    return _with_ends(candidates[half : len(candidates) - half], x, k + 1)


def _with_ends(inner: Num, x: Num, count: int) -> Num:
    return np.concatenate([np.full(count, x[0]), inner, np.full(count, x[-1])])


def _solution(stencil: tuple[Num, Num], values: Num, k: int) -> Num:
    """The coefficients at which a stencil gives `values`."""
    (positions, weights), count = stencil, len(values)
    diagonals = k + np.arange(count) - positions
    if np.any((diagonals < 0) | (diagonals > 2 * k)):
        raise NotImplementedError("the knots must interlace with the points")
    bands = np.zeros((2 * k + 1, count))
    bands[diagonals, positions] = weights
    columns = values if values.ndim <= 2 else values.reshape(count, -1)
    return linalg.solve_banded((k, k), bands, columns, check_finite=False).reshape(values.shape)


def require_sites(x: Num, count: int, k: int) -> None:
    if x.ndim != 1 or len(x) != count or not np.all(x[1:] > x[:-1]):
        raise ValueError("x must be strictly increasing, and as long as the values")
    if count <= k:
        raise NotImplementedError("there must be more points than the degree")


def through(x: Num, values: Num, k: int) -> tuple[Num, Num]:
    """The knots and coefficients of the spline through values along a first axis."""
    require_sites(x, len(values), k)
    t = knots_through(x, k)
    return t, values.copy() if k == 1 else _solution(basis(t, k, x), values, k)


def _conditions(given: Any, shape: Any) -> Any:
    """Pairs of the order of a derivative, and its value at one end."""
    if not isinstance(given, str):
        return [] if given is None else [(nu, np.reshape(value, shape)) for nu, value in given]
    if constant(given) not in _END_CONDITIONS:
        raise ValueError(f"Unknown boundary condition : {given}")
    return [(_END_CONDITIONS[given], np.zeros(shape))]


def _with_conditions(x: Num, y: Num, t: Num, k: int, left: Any, right: Any) -> Num:
    if len(t) - k - 1 != len(x) + len(left) + len(right):
        raise ValueError("the number of conditions does not match the number of knots")
    if any([nu < 0 or nu > k for nu, _ in (*left, *right)]):
        raise ValueError("Bad boundary conditions")
    if np.any(t[1:] < t[:-1]) or x[0] < t[k] or x[-1] > t[len(t) - k]:
        raise ValueError("the knots must be sorted, and cover the points")
    if any([np.iscomplexobj(value) for _, value in (*left, *right)]) and y.dtype.kind != "c":
        raise NotImplementedError("the conditions must be real, as the values are")
    rows = [(basis(t, k, x[:1], nu), value[None]) for nu, value in left]
    rows += [(basis(t, k, x), y)] + [(basis(t, k, x[-1:], nu), value[None]) for nu, value in right]
    positions = np.concatenate([stencil[0] for stencil, _ in rows], axis=1)
    weights = np.concatenate([stencil[1] for stencil, _ in rows], axis=1)
    return _solution((positions, weights), np.concatenate([value for _, value in rows]), k)


def _data(x: Num, y: Num, axis: int, check_finite: bool) -> tuple[Num, Num, int]:
    x, y = reals(x), np.asarray(y, np.complex128 if np.iscomplexobj(y) else np.float64)
    if check_finite and not (np.all(np.isfinite(x)) and np.all(np.isfinite(y))):
        raise ValueError("Array must not contain infs or nans.")
    axis = axis_number(axis, y.ndim)
    return x, np.moveaxis(y, axis, 0), axis


@standby(
    interpolate.make_interp_spline,
    samples=[lambda v: interpolate.make_interp_spline(_SITES, v, 2).c],
)
def _make_interp_spline(
    x: Num,
    y: Num,
    k: int = 3,
    t: Num = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    k, (x, y, axis) = constant(operator.index(k)), _data(x, y, axis, check_finite)
    if is_periodic(bc_type):
        raise NotImplementedError("periodic splines are supported only as a CubicSpline")
    is_free = bc_type is None or (isinstance(bc_type, str) and bc_type == "not-a-knot")
    sides = (None, None) if is_free else (bc_type,) * 2 if isinstance(bc_type, str) else bc_type
    left, right = [_conditions(side, y.shape[1:]) for side in sides]
    require_sites(x, len(y), 0 if left or right else k)
    if k < 0 or (k < 2 and (left or right or t is not None)):
        raise NotImplementedError("knots and conditions are supported from degree 2")
    if k < 2:  # SciPy keeps the array of values itself if it can
        t, c = np.concatenate([x[:k], x, x[-1:]]), np.ascontiguousarray(y)
    else:
        if t is None:
            t = _with_ends(x, x, k) if left or right else knots_through(x, k)
        t = reals(t)
        c = _with_conditions(x, y, t, k, left, right)
    return interpolate.BSpline.construct_fast(t, c, k, axis=axis)


def _interpolating_tuple(x: Num, y: Num, k: int, s: Any, others: Any) -> tuple[Num, Num, int]:
    if s is None or s != 0 or any([option is not None for option in others]):
        raise NotImplementedError(
            "of FITPACK's fits only interpolation is supported: s=0, with no weights or bounds"
        )
    k = constant(operator.index(k))
    if not 1 <= k <= 5 or np.ndim(y) != 1:
        raise NotImplementedError("the degree must be from 1 to 5, and the values a vector")
    t, c = through(reals(x), reals(y), k)
    return t, np.concatenate([c, np.zeros(k + 1)]), k


@standby(interpolate.splrep, samples=[lambda v: interpolate.splrep(_SITES, v)[1]])
def _splrep(
    x: Num,
    y: Num,
    w: Num = None,
    xb: Num = None,
    xe: Num = None,
    k: int = 3,
    *,
    s: Num = None,
) -> Any:
    return _interpolating_tuple(x, y, k, 0 if s is None else s, (w, xb, xe))


def _beyond(ext: Any) -> int:
    if isinstance(ext, str) and constant(ext) not in _BEYOND:
        raise ValueError(f"Unknown extrapolation mode {ext}.")
    return _BEYOND.index(ext) if isinstance(ext, str) else operator.index(ext)


@standby(
    interpolate.UnivariateSpline.__init__,
    samples=[lambda v: interpolate.UnivariateSpline(_SITES, v, k=1, s=0).get_coeffs()],
)
def _fit(
    self: Any,
    x: Num,
    y: Num,
    w: Num = None,
    bbox: Any = (None, None),
    k: int = 3,
    s: Num = None,
    ext: Any = 0,
    check_finite: bool = False,
) -> None:
    x, y, _ = _data(x, y, 0, check_finite)
    t, c, k = _interpolating_tuple(x, y, k, s, (w, *bbox))
    if not 0 <= _beyond(ext) <= 3:
        raise ValueError(f"Unknown extrapolation mode {ext}.")
    # SciPy's other methods read these. The second is what FITPACK's routine returns.
    self._eval_args, self.ext = (t, c, k), _beyond(ext)
    self._data = (x, y, None, x[0], x[-1], k, 0.0, len(t), t, c, 0.0, None, None, -1)


@standby(
    interpolate.InterpolatedUnivariateSpline.__init__,
    samples=[lambda v: interpolate.InterpolatedUnivariateSpline(_SITES, v, k=1).get_coeffs()],
)
def _interpolate(
    self: Any,
    x: Num,
    y: Num,
    w: Num = None,
    bbox: Any = (None, None),
    k: int = 3,
    ext: Any = 0,
    check_finite: bool = False,
) -> None:
    _fit(self, x, y, w, bbox, k, 0, ext, check_finite)


@standby(interpolate.UnivariateSpline.__call__, samples=[lambda s: _FITTED(s)])
def _evaluate_fitted(self: Any, x: Num, nu: int = 0, ext: Any = None) -> Num:
    t, c, k = self._eval_args
    return _fitpack(x, t, c, k, nu, self.ext if ext is None else _beyond(ext))


@standby(interpolate.UnivariateSpline.integral, samples=[lambda s: _FITTED.integral(-3, s)])
def _integral(self: Any, a: Num, b: Num) -> Num:
    return _splint(a, b, self._eval_args)
