"""Filters in their design parameters, and the results of statistical tests."""

import operator

import numpy as np
import pytest
from agreement import V, W, assert_agrees
from differences import assert_close, differences
from scipy import signal, stats

from adtransform import DifferentiationError, gradient, jvp

TAPS = np.cos(np.arange(1.0, 8.0) ** 2)


def assert_pushes(function, x):
    tangent = np.cos(np.arange(np.size(x))).reshape(np.shape(x))[()]
    value, slope = jvp(function, backend="numpy")(x, tangent)
    assert_close(value, function(x), rtol=1e-10)
    assert_close(slope, differences(function, (x,)) @ np.ravel(tangent))


@pytest.mark.slow
def test_sections_in_the_cutoff():
    assert_pushes(lambda cutoff: signal.butter(5, cutoff, output="sos"), 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("pairing", ["nearest", "keep_odd", "minimal"])
def test_sections_pair_their_roots_as_scipy_does(pairing):
    poles = np.roots(TAPS[:6])
    assert_pushes(lambda x: signal.zpk2sos(x[:2], x[2] * poles, x[3], pairing), V)


def test_a_regression_unpacks_and_has_its_further_field():
    def function(y):
        fit = stats.linregress(W, y, "less")
        slope, intercept, *rest = fit
        return np.array([slope, intercept, *rest, fit.intercept_stderr, (fit + (y[0],))[-1]])

    assert_pushes(function, V)


def test_a_perfect_fit_has_a_slope():
    slopes = gradient(lambda s: stats.linregress(W, s * W).slope, backend="numpy")
    assert slopes(2.0) == pytest.approx(1.0)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"alternative": "greater"}, {"equal_var": False}])
def test_a_t_test_and_its_interval(options):
    def function(x):
        found = stats.ttest_ind(x, TAPS, **options)
        return np.array([*found, found.df, found.confidence_interval(0.9).low])

    assert_pushes(function, V)


@pytest.mark.slow
def test_a_result_prints_as_scipys(capsys):
    def function(x):
        found = stats.ttest_rel(x, W)
        print(found)
        return found.pvalue

    gradient(function, backend="numpy")(V)
    assert capsys.readouterr().out == f"{stats.ttest_rel(V, W)}\n"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: stats.ttest_1samp(x, 0.0, nan_policy="omit")[0], "nan_policy"),
        (lambda x: stats.moment(x, [2, 3])[0], "one natural number"),
    ],
)
def test_options_without_a_rule_are_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        gradient(function, backend="numpy")(V)


def test_operators_in_place_as_functions():
    def function(x):
        y = x * x
        operator.itruediv(operator.isub(operator.imul(operator.iadd(y, 1.0), x), x[0]), x[1])
        return y

    assert_agrees(function, (V,))
