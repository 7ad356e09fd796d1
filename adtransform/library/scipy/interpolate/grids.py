"""Interpolation in several variables: on rectilinear grids, and between scattered points."""

from __future__ import annotations

import operator
import types
from typing import Any

import numpy as np
from scipy import interpolate

from adtransform.ir import sizes
from adtransform.library.numpy.shapes import along_axis, on_axis
from adtransform.library.scipy.interpolate.pieces import interval_of, nan_unless, reals
from adtransform.library.scipy.interpolate.splines import basis, clamped_basis, through
from adtransform.library.scipy.stencils import combined, resampled
from adtransform.primitives.base import Function, Linearity, Num, constant, standby

_Grid = interpolate.RegularGridInterpolator
_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}
_METHODS = ("linear", "nearest", *_DEGREES)
# In later versions of SciPy, `grid` and `values` are properties without setters.
_PREFIX = "_" if hasattr(_Grid, "grid") else ""

_AXIS = np.array([-1.5, 0.2, 2.5])
_TABLE = np.sin(np.outer(_AXIS, _AXIS + 1))
_GRID = _Grid((_AXIS, _AXIS), _TABLE)
_SURFACE = interpolate.RectBivariateSpline(_AXIS, _AXIS, _TABLE, kx=2, ky=1)


def _tensor_spline(grid: Any, values: Num, degrees: Any) -> Any:
    """Like an NdBSpline, the interpolating one has `t`, `c` and `k`."""
    knots = []
    for axis, sites in enumerate(grid):
        t, c = through(sites, np.moveaxis(values, axis, 0), degrees[axis])
        values = np.moveaxis(c, 0, axis)
        knots.append(t)
    return types.SimpleNamespace(t=tuple(knots), c=values, k=degrees)


def _coordinates(given: Any, count: int) -> Num:
    """Points along a last axis, from an array of them or a tuple with each coordinate."""
    if isinstance(given, tuple) and len(given) > 1:
        points = np.stack(np.broadcast_arrays(*[reals(x) for x in given]), axis=-1)
    else:
        points = reals(given[0] if isinstance(given, tuple) else given)
        points = points.reshape(-1, count) if points.ndim == 1 else points
    if points.ndim == 0 or points.shape[-1] != count:
        raise ValueError("the points do not have the dimension of the grid")
    return points


def _known_method(method: Any) -> str:
    """The method of an object that was made during the call is known only as that runs."""
    for name in _METHODS:
        if method == name:
            return name
    raise NotImplementedError("the method must be linear, nearest, slinear, cubic or quintic")


@standby(_Grid.__init__, samples=[lambda a: _Grid((-_AXIS, _AXIS), a, "nearest")([1.0, 2.0])])
def _make_grid(
    self: Any,
    points: Any,
    values: Num,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Num = np.nan,
) -> None:
    values, method, grid = np.asarray(values), _known_method(method), []
    values = values if values.dtype.kind in "fc" else values.astype(np.float64)
    if constant(len(points)) > values.ndim:
        raise ValueError("there are more axes of points than the values have")
    for axis in tuple(range(len(points))):
        sites = reals(points[axis])
        if sites.ndim != 1 or len(sites) != values.shape[axis]:
            raise ValueError("the points do not match the values")
        if len(sites) <= _DEGREES.get(method, 0):
            raise ValueError("there are too few points for this method")
        step = 1 if sites[-1] >= sites[0] else -1
        sites, values = sites[::step], values[on_axis(axis, slice(None, None, step))]
        if not np.all(sites[1:] > sites[:-1]):
            raise ValueError("the points must be strictly ascending or descending")
        grid.append(sites)
    if fill_value is not None and np.iscomplexobj(fill_value) and values.dtype.kind != "c":
        raise ValueError("fill_value must be None or of a type compatible with values")
    setattr(self, _PREFIX + "grid", tuple(grid))
    setattr(self, _PREFIX + "values", values)
    self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
    self._asarray, self._spline = np.asarray, None
    if method in _DEGREES:
        self._spline = _tensor_spline(grid, values * np.float64(1), (_DEGREES[method],) * len(grid))


def _cell(sites: Num, x: Num) -> tuple[Num, Num]:
    """The interval of each point, and how far along that it lies."""
    if len(sites) < 2:
        raise NotImplementedError("each axis must have two points or more")
    first = interval_of(sites, x, 0, len(sites) - 2)
    return first, (x - sites[first]) / (sites[first + 1] - sites[first])


def _interpolated(self: Any, grid: Any, points: Num, method: Any, nu: Any) -> Num:
    values = self.values
    if method == "linear" or method == "nearest":
        if nu is not None:
            raise ValueError("only the spline methods can compute derivatives")
        cells = [_cell(sites, points[:, axis]) for axis, sites in enumerate(grid)]
        if method == "nearest":
            return values[tuple([first + (share > 0.5) for first, share in cells])]
        pair = np.arange(2)[:, None]
        return combined(values, [(first + pair, np.stack([1 - w, w])) for first, w in cells])
    spline = self._spline
    if spline is None or method != self.method:
        raise NotImplementedError(
            "the method must be linear or nearest, or else the spline that was built"
        )
    return _tensor_values(spline, points, len(grid), nu)


def _tensor_values(spline: Any, points: Num, count: int, nu: Any) -> Num:
    t, k, orders = spline.t, spline.k, (0,) * count if nu is None else nu
    if len(orders) != count or np.any(np.asarray(orders) < 0):
        raise ValueError("nu must hold an order for each axis, and none may be negative")
    axes = tuple(range(count))
    return combined(spline.c, [basis(t[d], k[d], points[:, d], orders[d]) for d in axes])


@standby(_Grid.__call__, samples=[lambda m: _GRID(m.T)])
def _evaluate_grid(self: Any, xi: Any, method: Any = None, *, nu: Any = None) -> Num:
    grid = self.grid
    given = _coordinates(xi, len(grid))
    points = given.reshape(-1, len(grid))
    lows, highs = np.array([sites[0] for sites in grid]), np.array([sites[-1] for sites in grid])
    must_be_inside, fill_value = bool(self.bounds_error), self.fill_value
    if must_be_inside and not np.all((points >= lows) & (points <= highs)):
        raise ValueError("One of the requested xi is out of bounds")
    result = _interpolated(self, grid, points, self.method if method is None else method, nu)
    dtype = result.dtype
    if not must_be_inside:
        if fill_value is not None:
            is_outside = np.any((points < lows) | (points > highs), axis=1)
            result = np.where(along_axis(is_outside, 0, result.ndim), fill_value, result)
        result = np.asarray(nan_unless(np.all(points == points, axis=1), result), dtype)
    return result.reshape((*given.shape[:-1], *result.shape[1:]))


@standby(
    interpolate.interpn,
    samples=[lambda u: interpolate.interpn((_AXIS,), u, u * 2, "linear", False, None)],
)
def _interpn(
    points: Any,
    values: Num,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Num = np.nan,
) -> Num:
    interpolator = types.SimpleNamespace()
    _make_grid(interpolator, points, values, method, bounds_error, fill_value)
    interpolator.grid = getattr(interpolator, _PREFIX + "grid")
    interpolator.values = getattr(interpolator, _PREFIX + "values")
    return _evaluate_grid(interpolator, xi)


@standby(
    interpolate.RectBivariateSpline.__init__,
    samples=[lambda a: interpolate.RectBivariateSpline(_AXIS, _AXIS, a, kx=1, ky=1).get_coeffs()],
)
def _make_surface(
    self: Any, x: Num, y: Num, z: Num, *, kx: int = 3, ky: int = 3, s: Num = 0
) -> None:
    degrees = constant((operator.index(kx), operator.index(ky)))
    if s is None or s != 0 or np.ndim(z) != 2 or min(degrees) < 1 or max(degrees) > 5:
        raise NotImplementedError("only interpolation of a table is supported: s=0, degrees 1 to 5")
    spline = _tensor_spline((reals(x).ravel(), reals(y).ravel()), reals(z), degrees)
    self.fp, self.tck, self.degrees = 0.0, (*spline.t, spline.c.ravel()), degrees


@standby(
    interpolate.RectBivariateSpline.__call__,
    samples=[lambda u: _SURFACE.ev(u, 3.0)],
)
def _evaluate_surface(
    self: Any, x: Num, y: Num, dx: int = 0, dy: int = 0, grid: bool = True
) -> Num:
    (tx, ty, c), (kx, ky), x, y = self.tck[:3], self.degrees, reals(x), reals(y)
    if (dx != 0 or dy != 0) and not (0 <= dx < kx and 0 <= dy < ky):
        raise NotImplementedError("the order of a derivative must be less than the degree")
    rows, columns = len(tx) - kx - 1, len(ty) - ky - 1
    table = c[: rows * columns].reshape(rows, columns)
    if not constant(grid):
        x, y = np.broadcast_arrays(x, y)
    elif x.ndim > 1 or y.ndim > 1:
        raise NotImplementedError("the axes of a grid must be vectors")
    elif np.any(np.diff(x.ravel()) < 0) or np.any(np.diff(y.ravel()) < 0):
        raise ValueError("x and y must be increasing when `grid` is True")
    down, along = clamped_basis(tx, kx, x.ravel(), dx), clamped_basis(ty, ky, y.ravel(), dy)
    if grid:
        return resampled(resampled(table, 0, down), 1, along)
    return combined(table, [down, along]).reshape(x.shape)


def enclosing_points(points: Any, targets: Any, nearest: bool) -> Any:
    """For each target, its nearest point, or the corners of its simplex. Outside those are -1."""
    from scipy import spatial

    if nearest:
        return spatial.KDTree(points).query(targets)[1][:, None].astype(np.intp)
    mesh = spatial.Delaunay(points)
    simplices = mesh.find_simplex(targets)
    corners = mesh.simplices[simplices].astype(np.intp)
    corners[simplices < 0] = -1
    return corners


_enclosing = Function(
    enclosing_points,
    shape=lambda points, targets, nearest: (targets[0], 1 if nearest else sizes.add(points[1], 1)),
    dtype=lambda points, targets, nearest: np.intp,
    linearity=Linearity.FLAT,
    raises=True,
)


@standby(
    interpolate.griddata,
    samples=[lambda m: interpolate.griddata(m.T, m[0], [[0.1, 0.6], [3.0, 0.0]], fill_value=0.0)],
)
def _griddata(
    points: Any, values: Num, xi: Any, method: str = "linear", fill_value: Num = np.nan
) -> Num:
    if isinstance(points, tuple):
        points = np.stack([reals(x).ravel() for x in points], axis=-1)
    points, values = reals(points), reals(values)
    if constant(method) not in ("linear", "nearest") or points.ndim != 2 or points.shape[1] < 2:
        raise NotImplementedError(
            "only linear and nearest are supported, in two dimensions or more"
        )
    if len(values) != len(points):
        raise ValueError("different number of values and points")
    count = points.shape[1]
    given = _coordinates(xi, count)
    targets, shape = given.reshape(-1, count), (*given.shape[:-1], *values.shape[1:])
    corners = _enclosing(points, targets, nearest=method == "nearest")
    if method == "nearest":
        return values[corners[:, 0]].reshape(shape)
    is_outside, last = corners[:, 0] < 0, points[corners[:, -1]]
    edges = np.swapaxes(points[corners[:, :-1]] - last[:, None], 1, 2)
    edges = np.where(is_outside[:, None, None], np.eye(count), edges)
    shares = np.linalg.solve(edges, (targets - last)[..., None])[..., 0].T
    weights = np.concatenate([shares, 1.0 - np.sum(shares, axis=0, keepdims=True)])
    inside = resampled(values, 0, (corners.T, weights))
    result: Num = np.where(along_axis(is_outside, 0, inside.ndim), fill_value, inside)
    return result.reshape(shape)
