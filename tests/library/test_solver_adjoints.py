"""Gradients through solvers with many parameters: their values, and how little they evaluate."""

import functools
import runpy

import numpy as np
import pytest
from scipy import integrate, linalg, special

import adtransform as ad
from adtransform import cli
from adtransform.driver import callbacks
from adtransform.runtime import adjoints, quadratures

gradient = functools.partial(ad.gradient, backend="numpy")
near = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=0)
TIGHT = {"rtol": 1e-7, "atol": 1e-10}
RATES = np.linspace(0.5, 1.5, 16)


@pytest.fixture
def by_adjoint(monkeypatch):
    def sensitivities_at(*_):
        pytest.fail("it fell back on sensitivities")

    monkeypatch.setattr(adjoints, "sensitivities_at", sensitivities_at)


def decays(p, units, times, method):
    def rate(t, y):
        return -p[:16] / units * y

    if method == "odeint":
        return np.sum(integrate.odeint(rate, p[16:], times, tfirst=True, **TIGHT) ** 2)
    span = times[0], times[-1]
    return np.sum(integrate.solve_ivp(rate, span, p[16:], method, times, **TIGHT).y ** 2)


@pytest.mark.parametrize(
    "method", ["RK45", "odeint", pytest.param("Radau", marks=pytest.mark.slow)]
)
def test_rates_in_any_units_and_a_start(method, by_adjoint):
    units, start = 10.0 ** np.linspace(-30, 30, 16), np.linspace(1, 2, 16)
    for times in np.array([[0, 0.3, 1, 2], [1, 0.5, 0, -1]]):
        squares = (start * np.exp(-np.outer(times - times[0], RATES))) ** 2
        exact = np.concatenate([-2 * (times - times[0]) @ squares, 2 * squares.sum(0) / start])
        found = gradient(decays)(np.concatenate([RATES * units, start]), units, times, method)
        near(found * np.append(units, np.ones(16)), exact)


@pytest.mark.slow
def test_a_slope_far_below_the_others(by_adjoint, monkeypatch):
    monkeypatch.setattr(adjoints, "PULL_COST", 0.5)  # here the sensitivities are cheaper

    def last(feeds):
        def rate(t, y):
            return np.concatenate([[0.0], y[:-1]]) - y + feeds

        return integrate.solve_ivp(rate, (0, 1), np.ones(16), **TIGHT).y[-1, -1]

    near(gradient(last)(np.zeros(16)), special.gammainc(np.arange(16, 0, -1), 1))


@pytest.mark.slow
def test_a_fast_equilibrium():
    """The slope of the rate is the small difference of the state and its target."""

    def lag(k):
        found = integrate.solve_ivp(
            lambda t, y: k * (np.cos(t) - y), (0, 2), np.ones(16), "LSODA", rtol=1e-6, atol=1e-9
        )
        return np.sum(found.y[:, -1])

    k = 1e4 * RATES
    near(gradient(lag)(k), (2 * k * np.cos(2) + (1 - k * k) * np.sin(2)) / (1 + k * k) ** 2)


@pytest.mark.slow
def test_a_table_of_controls(by_adjoint):
    knots = np.linspace(0, 2, 16)

    def total(controls):
        def rate(t, y):
            return np.interp(t, knots, controls) * RATES

        return np.sum(integrate.solve_ivp(rate, (0, 2), np.zeros(16), **TIGHT).y[:, -1])

    near(gradient(total)(RATES**2), np.trapezoid(np.eye(16), knots) * RATES.sum(), rtol=1e-4)


def test_a_pulse_that_the_adjoint_does_not_feel(by_adjoint):
    def dosed(doses):
        def rate(t, y):
            return doses * np.exp(-(((t - 0.3) / 0.01) ** 2)) + 1e3 * np.cos(40 * t) * np.exp(
                -9 * t
            )

        return np.sum(integrate.solve_ivp(rate, (0, 50), np.zeros(16), **TIGHT).y[:, -1])

    near(gradient(dosed)(RATES), 0.01 * np.sqrt(np.pi))


def in_stages(k):
    def rate(t, y):
        return -k * scale * y

    y, scale = np.ones(16), np.ones(16)
    for _ in range(3):
        y = integrate.solve_ivp(rate, (0, 0.2), y, **TIGHT).y[:, -1]
        scale *= 2
    return np.sum(y)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_solves_in_a_loop_that_changes_what_they_read(backend, by_adjoint):
    near(gradient(in_stages, backend=backend)(RATES), -1.4 * np.exp(-1.4 * RATES))


def mixing(matrix, end):
    return integrate.solve_ivp(lambda t, y: matrix @ y, (0, end), np.ones(6), **TIGHT).y[:, -1]


@pytest.mark.slow
def test_rows_of_a_jacobian_and_an_end_that_moves():
    matrix = np.sin(np.arange(36.0) ** 2).reshape(6, 6)
    found = ad.jacobian(mixing, (0, 1), stacked=True, backend="numpy")(matrix, 1.0)
    basis = np.eye(36).reshape(36, 6, 6)
    exact = [linalg.expm_frechet(matrix, each)[1].sum(1) for each in basis]
    near(found, np.transpose([*exact, matrix @ linalg.expm(matrix).sum(1)]), atol=1e-6)


@pytest.mark.slow
def test_the_time_of_an_event(by_adjoint):
    def half_life(k):
        found = integrate.solve_ivp(
            lambda t, y: -k * y,
            (0, 9),
            np.ones(16),
            events=lambda t, y: y[:2].prod() - 0.5,
            **TIGHT,
        )
        return found.t_events[0][0]

    near(gradient(half_life)(RATES), -np.log(2) / RATES[:2].sum() ** 2 * (np.arange(16) < 2))


def total_left(k):
    return np.sum(
        integrate.solve_ivp(lambda t, y: -k * y, (0, 1), np.ones(len(k)), **TIGHT).y[:, -1]
    )


@pytest.mark.slow
def test_second_order():
    slopes = gradient(total_left)
    near(ad.hvp(total_left, backend="numpy")(RATES, RATES), RATES * np.exp(-RATES))
    near(gradient(lambda k: slopes(k) @ k)(RATES), (RATES - 1) * np.exp(-RATES))


def test_the_work_does_not_grow_with_the_parameters(monkeypatch, by_adjoint):
    calls, rate = [], adjoints.Sweep.rate
    monkeypatch.setattr(adjoints.Sweep, "rate", lambda *args: calls.append(0) or rate(*args))
    k = np.linspace(0.5, 1.5, 300)
    near(gradient(total_left)(k[:2]), -np.exp(-k[:2]))  # whose program must not take the next call
    near(gradient(total_left)(k), -np.exp(-k))
    solve = integrate.solve_ivp(lambda t, y: -k * y, (0, 1), np.ones(300), **TIGHT)
    assert 0 < len(calls) < 3 * solve.nfev


@pytest.mark.slow
def test_a_built_module(tmp_path):
    built = tmp_path / "built.py"
    options = ["--kind", "gradient", "--types", "k: float64[:]", "-o", str(built)]
    assert cli.main(["build", f"{__file__}:total_left", *options]) == 0
    near(runpy.run_path(str(built))["total_left_dk"](RATES), -np.exp(-RATES))


def moments(c):
    return integrate.quad(lambda t: np.exp(t) * np.polyval(c, t), 0, 1)[0]


def test_smooth_slopes_are_integrated_together(monkeypatch):
    monkeypatch.setattr(quadratures, "integrate_entries", lambda *_: pytest.fail("one by one"))
    near(gradient(moments)(np.ones(3)), [np.e - 2, 1, np.e - 1], rtol=1e-13)


def test_rough_slopes_beside_smooth_ones():
    def area(p):
        return integrate.quad(lambda t: p[0] * t + p[1] / np.sqrt(t) + p[2] * np.sin(t - 1), 2, 0)[
            0
        ]

    near(gradient(area)(np.array([1.0, 0.0, 1.0])), [-2, -np.sqrt(8), 0], rtol=1e-8, atol=1e-14)


@pytest.mark.slow
def test_a_callback_becomes_native_with_use(monkeypatch):
    made = []

    def compiled(function, backend):
        made.append(ad.compiled(function, "numba"))
        return made[-1]

    monkeypatch.setattr(callbacks, "SECONDS_BEFORE_READING", 0.0)
    monkeypatch.setattr("adtransform.api.compiled", compiled)
    slopes = ad.gradient(lambda c: moments(c))
    for _ in range(2):
        near(slopes(np.ones(3)), [np.e - 2, 1, np.e - 1], rtol=1e-13)
    assert "Back end: native" in made[0].explain()
