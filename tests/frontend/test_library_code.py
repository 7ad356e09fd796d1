"""Python functions inside SciPy and NumPy, which have no rules and are read like the user's."""

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close, differences
from numpy import polynomial
from scipy import constants, integrate, optimize, signal, stats
from scipy.spatial import distance

from adtransform import custom_jvp, derivative, gradient
from adtransform.driver import dispatch

X = np.array([0.7, 1.3, 2.1, 0.4])
Y = np.array([1.5, 0.6, 0.8, 1.1])
FUNCTIONS = {
    "rosen": lambda x: optimize.rosen(x),
    "rosen_hess": lambda x: optimize.rosen_hess(x),
    "newton": lambda x: optimize.newton(lambda t: t * t - x[0], 1.0, lambda t: 2 * t, tol=1e-13),
    "gumbel": lambda x: stats.gumbel_r.pdf(Y, x[0]),
    "cosine": lambda x: distance.cosine(x, Y),
    "canberra": lambda x: distance.canberra(x, Y),
    "temperature": lambda x: constants.convert_temperature(x, "C", "F"),
    "romb": lambda x: integrate.romb(np.exp(x[0] * np.arange(5.0))),
    "chirp": lambda x: signal.chirp(x, 1, 2, 3),
    "cheb2poly": lambda x: polynomial.chebyshev.cheb2poly(x**2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_library_function(name):
    assert_agrees(FUNCTIONS[name], (X,))


@pytest.mark.slow
@pytest.mark.parametrize("statistic", [stats.zscore, stats.gmean, stats.sem])
def test_statistic_behind_scipys_decorators(statistic):
    assert_agrees(lambda x: statistic(x), (X,))


@pytest.mark.parametrize(
    "solve", [lambda f: optimize.brentq(f, 0.0, 10.0), lambda f: optimize.fsolve(f, 1.0)[0]]
)
def test_solver_inside_a_function_that_has_a_rule(solve):
    def cube_root(x):
        return solve(lambda r: r**3 - x)

    @custom_jvp(cube_root)
    def rule(x, d_x):
        root = cube_root(x)
        return root, d_x / (3 * root**2)

    assert derivative(cube_root, backend="numpy")(8.0) == pytest.approx(1 / 12)


@pytest.mark.slow
def test_a_wrapped_statistic_is_read_for_the_shapes_at_hand_and_then_for_all(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_EXACT_SHAPES", 1)
    statistic = stats.kurtosis
    slope = gradient(lambda x: statistic(x), backend="numpy")
    for length in (5, 6, 7):
        x = np.cos(np.arange(length) ** 2.0)
        assert_close(slope(x), differences(statistic, (x,)))
    assert [runner.program.hints.exact_shapes for runner in slope._runners] == [False, True]
