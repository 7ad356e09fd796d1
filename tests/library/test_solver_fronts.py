"""Smoothed jumps that move, in the rate of an ODE. Each is compared with the jump itself."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import adtransform as ad
from adtransform.runtime import adjoints

slow = pytest.mark.slow
END = 0.3137
STEPS = {
    "tanh": lambda x: (1 + math.tanh(x)) / 2,
    "expit": special.expit,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erfc": lambda x: special.erfc(-x) / 2,
    "normal": lambda x: stats.norm.cdf(x),
    "gompertz": lambda x: np.exp(-np.exp(-x)),
    "arctan": lambda x: 0.5 + np.arctan(x) / np.pi,
}


def amount(end, step, steepness, method="RK45", rtol=1e-3):
    def rate(t, y):
        return step(steepness * (end - t)) - y

    return integrate.solve_ivp(rate, (0, 1), [0.0], method, rtol=rtol, atol=rtol / 1e3).y[0, -1]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", ["tanh", *(pytest.param(n, marks=slow) for n in [*STEPS][1:])])
def test_a_dose_that_stops(name):
    slope = ad.derivative(amount, backend="numpy")
    for steepness in (1e4, 1e7, 1e10):
        assert slope(END, STEPS[name], steepness) == pytest.approx(math.exp(END - 1), rel=5e-3)


@slow
def test_a_spike_with_long_tails():
    found = ad.derivative(amount)(END, lambda x: (1 + x / np.sqrt(1 + x * x)) / 2, 1e5)
    assert found == pytest.approx(math.exp(END - 1), rel=5e-3)


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_overflow_in_an_integrand_has_no_slope():
    def filled(end):
        return integrate.quad(lambda t: 1 / (1 + np.exp(1e4 * (t - end))), 0, 1)[0]

    assert ad.derivative(filled, backend="numpy")(END) == pytest.approx(1)


@slow
@pytest.mark.parametrize("method", ["RK23", "DOP853", "Radau", "BDF", "LSODA"])
def test_every_method(method):
    found = ad.derivative(amount)(END, STEPS["tanh"], 1e9, method, 1e-6)
    assert found == pytest.approx(math.exp(END - 1), rel=1e-4)


def test_one_too_narrow_to_integrate_gives_nan():
    assert np.isnan(ad.derivative(amount, backend="numpy")(END, STEPS["tanh"], 1e15))


@slow
def test_a_threshold_on_the_state():
    def height(speed):
        def rate(y, t):
            return speed + 2 * special.expit(1e9 * (y - 1))

        return integrate.odeint(rate, [0.0], [0, 1])[-1, 0]

    assert ad.derivative(height)(2.0) == pytest.approx(1.5, rel=1e-5)  # speed + 2 - 2 / speed


@slow
def test_a_level_that_wraps_around_and_time_that_runs_backwards():
    def total(end, last):
        def rate(t, y):
            return [special.expit(1e8 * (end - t % 1.0))]

        return integrate.solve_ivp(rate, (0.1, last), [0.0], rtol=1e-7, max_step=0.2).y[0, -1]

    assert ad.derivative(total)(END, 2.9) == pytest.approx(3, rel=1e-4)
    assert ad.derivative(total)(END, -1.9) == pytest.approx(-2, rel=1e-4)


@slow
def test_the_curvature_of_a_smoothed_ramp():
    def area(start):
        def rate(t, y):
            return [np.logaddexp(0.0, 1e7 * (t - start)) / 1e7]

        return integrate.solve_ivp(rate, (0, 1), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]

    assert ad.derivative(area, order=2)(END) == pytest.approx(1, rel=1e-3)


@slow
def test_the_adjoint_stops_on_them_too(monkeypatch):
    def amounts(ends):
        def rate(t, y):
            return special.expit(1e7 * (ends - t)) - y

        return np.sum(integrate.solve_ivp(rate, (0, 1), np.zeros(len(ends))).y[:, -1])

    monkeypatch.setattr(adjoints.Slopes, "spend", lambda self, evaluations: None)
    monkeypatch.delattr(adjoints.Slopes, "matrix")
    ends = np.linspace(0.2, 0.8, 14)
    np.testing.assert_allclose(ad.gradient(amounts)(ends), np.exp(ends - 1), rtol=1e-2)
