"""SciPy's interpolants: in the point, the values and the knots, wherever they were built."""

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close
from scipy import interpolate

from adtransform import DifferentiationError, derivative, gradient, hessian

KNOTS = np.linspace(0.0, 3.0, 7)
HEIGHTS = np.sin(KNOTS)
TABLE = np.sin(KNOTS[:, None]) * np.cos(0.5 * KNOTS)
POINTS = np.array([-0.2, 0.7, 2.2, 3.3])
CURVE = interpolate.CubicSpline(KNOTS, HEIGHTS)
SMOOTH = interpolate.UnivariateSpline(KNOTS, HEIGHTS, s=1e-4)


def test_a_cubic_spline_in_its_values():
    def loss(y):
        return np.sum(interpolate.CubicSpline(KNOTS, y)(POINTS) ** 2)

    weights = interpolate.CubicSpline(KNOTS, np.eye(7))(POINTS)
    assert_close(gradient(loss, backend="numpy")(HEIGHTS), 2 * CURVE(POINTS) @ weights, rtol=1e-12)


def test_an_interpolant_that_is_an_argument_is_read_on_each_call():
    slope = derivative(lambda x, curve: curve(x) * x, backend="numpy")
    for curve in (CURVE, interpolate.CubicSpline(KNOTS, KNOTS**3), SMOOTH):
        assert_close(slope(1.3, curve), curve(1.3, 1) * 1.3 + curve(1.3), rtol=1e-12)


def test_knots_that_are_out_of_order_are_refused():
    t, c, k = interpolate.splrep(np.arange(8.0), np.arange(8.0) ** 2)
    t[4], t[6] = t[6], t[4]
    with pytest.raises(DifferentiationError, match="knots must increase"):
        gradient(lambda x: interpolate.splev(x, (t, c, k))[()], backend="numpy")(2.5)


def test_a_smoothing_fit_to_values_that_vary_is_refused():
    with pytest.raises(DifferentiationError, match=r"only interpolation(.|\n)*test_interpolation"):
        gradient(lambda y: interpolate.UnivariateSpline(KNOTS, y, s=0.1)(1.0))(HEIGHTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        interpolate.PchipInterpolator,
        lambda x, y: interpolate.make_interp_spline(x, y, bc_type="natural"),
        lambda x, y: interpolate.interp1d(x, y, bounds_error=False, fill_value=(0.0, 1.0)),
    ],
)
def test_knots_values_and_points_together(make):
    assert_agrees(lambda p: make(KNOTS + p / 9, p * p)(POINTS + p[1] / 9), (np.cos(KNOTS),))


@pytest.mark.slow
def test_a_grid_with_a_descending_axis_at_moving_points():
    def sampled(p):
        grid = (KNOTS + p / 9, -KNOTS)
        points = np.stack([POINTS, -POINTS[::-1]], axis=-1) + p[:2] / 9
        return interpolate.interpn(grid, TABLE * p, points, bounds_error=False, fill_value=p[2])

    assert_agrees(sampled, (np.cos(KNOTS),))


@pytest.mark.slow
def test_curvature_and_no_slope_where_there_is_no_value():
    assert_close(hessian(lambda x: CURVE(x), backend="numpy")(1.3), CURVE(1.3, 2), rtol=1e-12)
    assert np.isnan(derivative(lambda x: CURVE(x, extrapolate=False), backend="numpy")(3.5))
