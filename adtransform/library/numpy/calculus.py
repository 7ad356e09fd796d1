"""Differences, integrals and interpolation of sampled values."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import as_inexact, number, with_dtype
from adtransform.library.numpy.searching import shape_of_operand
from adtransform.library.numpy.shapes import (
    along_axis,
    axis_number,
    axis_sequence,
    on_axis,
    with_length,
)
from adtransform.primitives.base import Function, Num, composite, constant


def neighbours(a: Num, axis: int) -> tuple[Num, Num]:
    """In a rule: all but the last along an axis, and all but the first."""
    return a[on_axis(axis, slice(None, -1))], a[on_axis(axis, slice(1, None))]


def _as_slab(value: Any, a: Num, axis: int) -> Num:
    return np.asarray(value) if np.ndim(value) else np.full(with_length(a.shape, axis, 1), value)


@composite(
    np.diff,
    samples=[
        lambda v, n: np.diff(v * v, n),
        lambda m, s: np.diff(m, axis=0, prepend=s, append=m * m) ** 2,
        lambda t: np.diff(t, 2, 1) ** 2,
    ],
)
def _diff(a: Num, n: int = 1, axis: int = -1, prepend: Num = None, append: Num = None) -> Num:
    if constant(n) == 0:
        return a
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff requires a non-negative order, and input with at least one axis")
    axis = axis_number(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate(
            [_as_slab(b, a, axis) for b in (prepend, a, append) if b is not None], axis
        )
    for _ in tuple(range(n)):
        earlier, later = neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@composite(np.ediff1d, samples=[lambda m, s, u: np.ediff1d(m, to_begin=s, to_end=u) ** 2])
def _ediff1d(ary: Num, to_end: Num = None, to_begin: Num = None) -> Num:
    values = np.ravel(ary)
    steps = values[1:] - values[:-1]
    if to_begin is None and to_end is None:
        return steps
    parts = [np.ravel(part) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, dtype=values.dtype)


def _slopes(f: Num, spacing: Num, edge_order: int) -> Num:
    """np.gradient along the first axis. `spacing` is a number or the coordinates."""
    if len(f) < edge_order + 1:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    slopes = np.empty_like(f)
    if np.ndim(spacing) == 0:
        slopes[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
        first = second = last = penultimate = spacing
    else:
        if spacing.ndim != 1 or len(spacing) != len(f):
            raise ValueError("distances must be scalars, or 1d with the length of their dimension")
        steps = along_axis(np.diff(as_inexact(spacing)), 0, f.ndim)
        before, after = neighbours(steps, 0)
        rise_before, rise_after = neighbours(np.diff(f, axis=0) / steps, 0)
        slopes[1:-1] = (after * rise_before + before * rise_after) / (before + after)
        first, last = steps[0], steps[-1]
        second, penultimate = (steps[1], steps[-2]) if edge_order == 2 else (first, last)
    start, end = (f[1] - f[0]) / first, (f[-1] - f[-2]) / last
    if edge_order == 2:
        start = start - first * ((f[2] - f[1]) / second - start) / (first + second)
        end = end + last * (end - (f[-2] - f[-3]) / penultimate) / (last + penultimate)
    slopes[0], slopes[-1] = start, end
    return slopes


@composite(
    np.gradient,
    samples=[
        lambda v, s: np.gradient(v * v, s) * np.gradient(v, edge_order=2),
        lambda v, p: np.gradient(v, np.cumsum(p)) * np.gradient(v, np.cumsum(p), edge_order=2),
        lambda m, s, u: np.gradient(m * m, s, u),
        lambda t: np.gradient(t, axis=1) ** 2,
    ],
)
def _gradient(f: Num, *varargs: Num, axis: Any = None, edge_order: int = 1) -> Any:
    if np.asarray(f).dtype == bool:
        raise TypeError("booleans cannot be subtracted")
    f = as_inexact(f)
    axes = tuple(range(f.ndim)) if axis is None else axis_sequence(axis, f.ndim)
    spacings = tuple([number(spacing) for spacing in varargs]) or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if constant(edge_order) > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(f, each, 0), spacing, edge_order), 0, each)
        for each, spacing in zip(axes, spacings)
    ]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def interval_widths(x: Num, dx: Num, axis: int, rank: int) -> Num:
    """In a rule: the spacing of samples along an axis, shaped to broadcast against them."""
    if x is None:
        return dx
    if np.ndim(x) == 1:
        return along_axis(np.diff(x), axis_number(axis, rank), rank)
    return np.diff(x, axis=axis)


def trapezoid_areas(y: Num, x: Num, dx: Num, axis: int) -> Num:
    """In a rule: the trapezoid rule's estimate for each interval."""
    y = np.asarray(y)
    earlier, later = neighbours(y, axis_number(axis, y.ndim))
    return interval_widths(x, dx, axis, y.ndim) * (later + earlier) / 2.0


@composite(
    np.trapezoid,
    samples=[
        lambda v, p, s: np.trapezoid(v, p) * np.trapezoid(v, dx=s),
        lambda t, u: np.trapezoid(t, u, axis=1) * np.trapezoid(t, t * t, axis=1),
    ],
)
def trapezoid(y: Num, x: Num = None, dx: Num = 1.0, axis: int = -1) -> Num:
    return np.sum(trapezoid_areas(y, x, dx, axis), axis)


def _segment(x: Num, xp: Num, fp: Num) -> tuple[Num, Num, Num, Num]:
    """The knots on either side of x, how far x is from one to the other, and the slope there."""
    last = len(xp) - 1
    low = np.maximum(np.minimum(np.searchsorted(xp, x, "right"), last) - 1, 0)
    high = np.minimum(low + 1, last)
    is_flat = (x < xp[0]) | (x > xp[-1]) | (xp[low] == xp[high])
    width = np.where(is_flat, 1.0, xp[high] - xp[low])
    fraction = np.where(is_flat, x >= xp[-1], (x - xp[low]) / width)
    return low, high, fraction[()], np.where(is_flat, 0.0, (fp[high] - fp[low]) / width)[()]


def _interp_jvp(position: int, d: Num, result: Num, x: Num, xp: Num, fp: Num) -> Num:
    low, high, fraction, slope = _segment(x, xp, fp)
    if position == 0:
        return d * slope
    blend = d[low] * (1.0 - fraction) + d[high] * fraction
    return blend * -slope if position == 1 else blend


def _interp_by_search(x: Num, xp: Num, fp: Num) -> Num:
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError
    low, high, fraction, slope = _segment(x, xp, fp)
    line = np.where(fraction == 0, fp[low], slope * (x - xp[low]) + fp[low])
    values = np.where(fraction == 1, fp[high], line)[()]
    if np.any(np.isnan(values)) or np.any(np.isnan(x)):
        raise FloatingPointError("NumPy has special cases for values that are not finite")
    return values


interp = Function(
    np.interp,
    shape=lambda x, xp, fp: shape_of_operand(x),
    jvp=_interp_jvp,
    native=_interp_by_search,
    raises=True,
)


@composite(
    np.interp,
    samples=[
        lambda v, p: np.interp(3 * v, np.cumsum(p), p * v),
        lambda s, u: np.interp(s, [0, 1, 2], u) ** 2,
        lambda m, s, u: np.interp(m, [-1, 0, 1], u, left=s, right=s * s),
        lambda v, u: np.interp(v, [0.95, 0.25, 1.6], u, period=1.5),
    ],
)
def _interp(
    x: Num, xp: Num, fp: Num, left: Num = None, right: Num = None, period: Num = None
) -> Num:
    if np.iscomplexobj(x) or np.iscomplexobj(xp):
        raise NotImplementedError("complex coordinates are not supported")
    x, xp = with_dtype(number(x), float), np.asarray(xp, float)
    fp = np.asarray(fp, complex if np.iscomplexobj(fp) else float)
    if period is not None:
        if period == 0 or xp.shape != fp.shape:
            raise ValueError("period must be non-zero, and fp and xp of the same length")
        order = np.argsort(xp % abs(period))
        knots, heights = xp[order] % abs(period), fp[order]
        knots = np.concatenate([knots[-1:] - abs(period), knots, knots[:1] + abs(period)])
        return interp(x % abs(period), knots, np.concatenate([heights[-1:], heights, heights[:1]]))
    values = interp(x, xp, fp)
    if left is not None:
        values = np.where(x < xp[0], left, values)[()]
    if right is not None:
        values = np.where(x > xp[-1], right, values)[()]
    return values
