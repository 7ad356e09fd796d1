"""Distributions in their shapes, matrix equations, and the points at which they have no slope."""

import numpy as np
import pytest
from agreement import M, assert_agrees
from differences import assert_close
from scipy import linalg, special, stats

from adtransform import DifferentiationError, jacobian

slow = pytest.mark.slow
P = np.array([0.3, 1.4])
POINTS = np.array([-np.inf, -3.0, 0.2, 0.9, 5.0, np.inf])
COUNTS = np.array([-1, 0, 2.5, 4, 9])
PLANT, INPUT = np.array([[0.9, 0.2], [0.0, 1.1]]), np.array([[0.0], [1.0]])


def slopes(function, x):
    return jacobian(function, backend="numpy")(x)


def riccati_cost(a):
    return np.trace(linalg.solve_discrete_are(a, INPUT, np.eye(2), np.eye(1)))


def matmul_into_a_buffer(m):
    out = np.empty((2, 2))
    np.matmul(m, m.T, out=out)
    return np.sum(out**2)


def truncated(method, x, low, high):
    return lambda p: method(x, (low - p[0]) / p[1], (high - p[0]) / p[1], p[0], p[1])


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda p: special.betainc(p[0], p[1], 0.35), np.array([1.5, 2.5])),
        (lambda p: stats.gamma.logsf(3.0, p[0], scale=p[1]), np.array([2.3, 1.4])),
        (truncated(stats.truncnorm.cdf, POINTS, 0.0, 2.0), P),
        (riccati_cost, PLANT),
        (matmul_into_a_buffer, M),
    ],
)
def test_what_models_lean_on(function, point):
    assert_agrees(function, (point,))


@slow
@pytest.mark.parametrize(
    "function",
    [
        truncated(stats.truncnorm.logpdf, POINTS[2:5], 0.0, np.inf),
        truncated(stats.truncnorm.logsf, np.array([60.001, 60.1, 70.0]), 60.0, np.inf),
        truncated(stats.truncnorm.isf, np.array([0.01, 0.8]), -np.inf, np.array([[1.0], [-60.0]])),
        lambda p: [stats.beta.cdf(POINTS, p[0], p[1]), stats.t.cdf(np.append(POINTS, 0), p[1])],
        lambda p: [stats.binom.sf(COUNTS, 4, p[0]), stats.nbinom(p[1], p[0]).cdf(COUNTS)],
        lambda p: stats.multivariate_normal.cdf(
            M.T, p, np.diag(p) + p[0], lower_limit=np.array([-np.inf, -1.0])
        ),
        lambda p: linalg.solve_continuous_are(PLANT + 1j * p, INPUT * p[1], np.diag(p), p[0]).imag,
        lambda p: linalg.solve_continuous_are(
            PLANT, INPUT, np.eye(2), 1, PLANT.T + p, INPUT * p[0] / 9, False
        ),
        lambda p: linalg.solve_discrete_are(
            PLANT, INPUT * p[1], np.diag(p), p[0], PLANT.T + p, INPUT * p[0] / 9, False
        ),
        lambda p: linalg.solveh_banded(np.array([p + 2, 1j * p]), p, lower=True).imag,
    ],
)
def test_tails_infinite_ends_and_complex_matrices(function):
    assert_agrees(function, (P,))


def test_a_very_large_shape_keeps_its_digits():
    # At its mean, gammainc falls with the shape as the normal density does, to within 1 / (12 a).
    got = slopes(lambda a: special.gammainc(a, 1e12), 1e12)
    np.testing.assert_allclose(got, -1.0 / np.sqrt(2e12 * np.pi), rtol=1e-9)


def test_a_root_at_zero_moves():
    assert_close(slopes(lambda c: np.roots([1.0, -2.0, c]), 0.0), [-0.5, 0.5])


@slow
@pytest.mark.parametrize(
    "function",
    [
        lambda s: np.roots([1.0, -0.2, 0.01 * s]).real,  # a repeated root
        lambda s: linalg.signm(np.diag([s, s - 1.0]))[1, 1],
        lambda s: special.pdtrik(0.01, s),  # even a count of zero is more likely
    ],
)
def test_a_slope_that_does_not_exist_is_nan(function):
    assert np.all(np.isnan(slopes(function, 1.0)))


def test_a_leading_coefficient_that_numpy_would_drop_is_refused():
    with pytest.raises(DifferentiationError, match="leading coefficient is zero"):
        slopes(lambda c: np.polyval(np.polymul([c, 1.0], [1.0, 2.0]), 3.0), 0.0)
