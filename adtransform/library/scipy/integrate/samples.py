"""scipy.integrate's rules for sampled values."""

from __future__ import annotations

import numpy as np
from scipy import integrate

from adtransform.library.numpy.calculus import interval_widths, trapezoid_areas
from adtransform.library.numpy.creation import as_inexact, with_dtype
from adtransform.library.numpy.shapes import with_rank
from adtransform.primitives.base import Num, composite


@composite(
    integrate.trapezoid,
    samples=[
        lambda v, p, s: integrate.trapezoid(v, p) * integrate.trapezoid(v, dx=s),
        lambda t: integrate.trapezoid(t, t * t, axis=1),
    ],
)
def _trapezoid(y: Num, x: Num = None, dx: Num = 1.0, axis: int = -1) -> Num:
    y = np.asarray(y)
    if x is not None and np.ndim(x) > 1:
        x = np.full(y.shape, x)
    return np.sum(trapezoid_areas(y, x, dx, axis), axis, np.result_type(y, 1.0))


def _check_points(y: Num, x: Num, axis: int) -> None:
    if x is None:
        return
    if np.ndim(x) not in (1, y.ndim):
        raise ValueError("If given, shape of x must be 1-D or the same as y.")
    if np.shape(x)[axis if np.ndim(x) > 1 else 0] != y.shape[axis]:
        raise ValueError("If given, length of x along axis must be the same as y.")


@composite(
    integrate.cumulative_trapezoid,
    samples=[
        lambda v, p: integrate.cumulative_trapezoid(v, p, initial=0),
        lambda t, s: integrate.cumulative_trapezoid(t, dx=s, axis=1),
    ],
)
def _cumulative_trapezoid(
    y: Num, x: Num = None, dx: Num = 1.0, axis: int = -1, initial: Num = None
) -> Num:
    y = np.asarray(y)
    if y.shape[axis] == 0:
        raise ValueError("At least one point is required along `axis`.")
    if initial is not None and initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    _check_points(y, x, axis)
    areas = trapezoid_areas(y, x, dx, axis)
    return np.cumulative_sum(areas, axis=axis, include_initial=initial is not None)


def _ratio(numerator: Num, denominator: Num) -> Num:
    """As in SciPy, an interval of no width contributes nothing."""
    return np.where(denominator == 0, 0.0, numerator / np.where(denominator == 0, 1, denominator))


def _parabolas(y: Num, widths: Num) -> Num:
    """The areas under the parabolas through each pair of intervals along the first axis."""
    first, middle, last = y[:-2:2], y[1:-1:2], y[2::2]
    if np.ndim(widths) == 0:
        return np.sum(first + 4.0 * middle + last, axis=0) * (widths / 3.0)
    left, right = widths[:-1:2], widths[1::2]
    span = left + right
    heights = (
        first * (2.0 - _ratio(right, left))
        + middle * (span * _ratio(span, left * right))
        + last * (2.0 - _ratio(left, right))
    )
    return np.sum(span / 6.0 * heights, axis=0)


def _odd_interval(y: Num, widths: Num) -> Num:
    """The area of the last interval, from the parabola through the last three points."""
    last = widths[-1] if np.ndim(widths) else widths
    if len(y) == 2:
        return 0.5 * last * (y[-1] + y[-2])
    before = widths[-2] if np.ndim(widths) else widths
    return (
        _ratio(2 * last**2 + 3 * before * last, 6 * (before + last)) * y[-1]
        + _ratio(last**2 + 3 * before * last, 6 * before) * y[-2]
        - _ratio(last**3, 6 * before * (before + last)) * y[-3]
    )


@composite(
    integrate.simpson,
    samples=[
        lambda v, p: (
            integrate.simpson(v, x=np.cumsum(p)) * integrate.simpson(v[1:], x=np.cumsum(p[1:]))
        ),
        lambda v, s: integrate.simpson(v, dx=s) * integrate.simpson(v[1:], dx=s),
        lambda t, u: (
            integrate.simpson(t, x=u, axis=1) * integrate.simpson(t[0].T, x=t[1].T, axis=0)[1:]
        ),
    ],
)
def _simpson(y: Num, x: Num = None, *, dx: Num = 1.0, axis: int = -1) -> Num:
    if np.iscomplexobj(x) or np.iscomplexobj(dx):
        raise NotImplementedError("the points must be real")
    y = as_inexact(y)
    _check_points(y, x, axis)
    widths = interval_widths(x, dx, axis, y.ndim)
    if np.ndim(widths):
        widths = np.moveaxis(with_rank(np.asarray(widths, float), y.ndim), axis, 0)
    y = np.moveaxis(y, axis, 0)
    area = _parabolas(y, widths)
    if len(y) % 2:
        return area
    return area + with_dtype(_odd_interval(y, widths), area.dtype)
