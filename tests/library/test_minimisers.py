"""A minimiser's derivative is that of the exact minimum, and is refused where there is none."""

import numpy as np
import pytest
from differences import assert_close
from scipy import optimize

from adtransform import DifferentiationError, derivative, hessian, jacobian

slow = pytest.mark.slow
P = np.array([0.7, 1.3])
TIMES = np.linspace(0.0, 2.0, 5)
DATA = np.array([2.1, 1.3, 1.0, 0.5, 0.45])


def slopes(function, x):
    return jacobian(function, backend="numpy")(x)


def bowl(w, p):
    """Least at (p[0], p[0] * p[1])."""
    return np.cosh(w[0] - p[0]) + (w[1] - w[0] * p[1]) ** 2


def test_a_penalty_moves_the_minimum():
    def best(penalty):
        return optimize.minimize(
            lambda w: (w[0] - 1) ** 2 + penalty * w[0] ** 2, [0.0], tol=1e-12
        ).x

    assert_close(slopes(best, 0.7), -1.0 / 1.7**2, rtol=1e-12)


@slow
def test_a_rough_solver_gives_an_exact_slope():
    got = slopes(lambda p: optimize.minimize(bowl, [1, 1], (p,), "Nelder-Mead").x, P)
    assert_close(got, [[1, 0], [P[1], P[0]]], rtol=1e-10)


@slow
def test_a_bound_holds_its_entry_even_if_the_solver_stays_inside():
    def best(p):
        bounds = [(None, p[1] / 4), (0, None)]
        return optimize.minimize(bowl, [0, 1], (p,), "trust-constr", bounds=bounds, tol=1e-10).x

    assert_close(slopes(best, P), [[0, 1 / 4], [0, P[1] / 2]], rtol=1e-10)


@slow
def test_the_curvature_of_the_least_value():
    def least(s):
        return optimize.minimize_scalar(lambda x: np.exp(x) - s * x).fun  # s - s log(s)

    assert_close(hessian(least, backend="numpy")(1.7), -1 / 1.7, rtol=1e-7)


@slow
def test_the_curvature_of_a_minimum_on_a_bound():
    def best(s):
        return optimize.minimize(bowl, [0, 0], ((1, s),), bounds=[(0, s * s), (0, 9)]).x[
            1
        ]  # s ** 3

    assert_close(hessian(best, backend="numpy")(0.7), 6 * 0.7, rtol=1e-10)


@pytest.mark.parametrize(
    "solve",
    [
        pytest.param(
            lambda s: optimize.minimize(lambda w: np.cosh(w[0] - s), [3], options={"maxiter": 1}),
            id="cut short",
        ),
        pytest.param(
            lambda s: optimize.minimize(lambda w: 1e-9 * (w[0] - s) ** 2, [3.0]),
            id="satisfied at the start",
            marks=slow,
        ),
        pytest.param(
            lambda s: optimize.minimize(lambda w: -((w[0] - s) ** 2), [0.5], jac="3-point"),
            id="maximum",
            marks=slow,
        ),
        pytest.param(
            lambda s: optimize.minimize_scalar(lambda x: (x - s) ** 2 + 2 * abs(x)),
            id="kink",
            marks=slow,
        ),
        pytest.param(
            lambda s: optimize.least_squares(lambda w: w[0] + w[1] - s, [1.0, 2.0]),
            id="valley",
            marks=slow,
        ),
    ],
)
def test_a_point_that_is_no_strict_minimum_is_refused(solve):
    with pytest.raises(DifferentiationError, match=r"smooth and isolated minimum(.|\n)*optimize\."):
        slopes(lambda s: solve(s).x, 0.5)


def test_constraints_are_refused():
    def best(p):
        constraint = {"type": "eq", "fun": lambda w: w[0] - w[1]}
        return optimize.minimize(bowl, [1, 1], (p,), constraints=constraint).x

    with pytest.raises(DifferentiationError, match="without constraints"):
        slopes(best, P)


def line(t, slope, level):
    return slope * t + level


@slow
def test_a_weighted_fit_is_linear_in_its_data():
    sigma = 1.0 + TIMES
    got = slopes(lambda y: optimize.curve_fit(line, TIMES, y, sigma=sigma)[0], DATA)
    assert_close(got, np.linalg.pinv(np.vander(TIMES, 2) / sigma[:, None]) / sigma, rtol=1e-10)


@slow
def test_an_outlier_does_not_move_a_huber_fit():
    def fit(y):
        return optimize.least_squares(lambda w: line(TIMES, *w) - y, [1, 1], loss="huber").x

    got = slopes(fit, DATA + np.array([0, 0, 9, 0, 0]))
    inliers = np.vander(TIMES, 2) * np.array([1, 1, 0, 1, 1])[:, None]
    assert_close(got, np.linalg.pinv(inliers), rtol=1e-10)


@slow
def test_the_covariance_of_a_fit_is_refused():
    def variance(s):
        return optimize.curve_fit(line, TIMES, s * DATA)[1][0, 0]

    with pytest.raises(DifferentiationError, match="this part of what the solver returns"):
        derivative(variance, backend="numpy")(1.0)
