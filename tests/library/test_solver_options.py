"""SciPy's solvers inside a function: in any units, and with each of their options."""

import functools
import math
import warnings

import numpy as np
import pytest
from scipy import integrate, optimize, sparse

import adtransform as ad
from adtransform import DifferentiationError

# The solvers and their functions run as Python on either back end.
derivative, gradient, hessian, jacobian, jvp = (
    functools.partial(transform, backend="numpy")
    for transform in (ad.derivative, ad.gradient, ad.hessian, ad.jacobian, ad.jvp)
)
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]


def assert_near(got, want, rtol=1e-6):
    """Each entry to its own size, since they differ in their units."""
    np.testing.assert_allclose(got, want, rtol=rtol, atol=0)


def final_state(method, rate, end, y0, **options):
    if method == "odeint":
        return integrate.odeint(rate, y0, [0, end], tfirst=True, **options)[-1]
    return integrate.solve_ivp(rate, (0, end), y0, method, **options).y[:, -1]


def at_rest(p, units, method):
    """It stays at its equilibrium, so its own steps are far too long for its slopes."""

    def rate(t, y):
        return [y[1], p[0] / units[0] + p[1] / units[1] * t + p[2] / units[2] * y[0] - 2 * y[0]]

    return final_state(method, rate, 5.0, [1.0, 0.0], rtol=1e-6, atol=1e-6)[0]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", [*METHODS, "odeint"])
def test_parameters_in_any_units(method):
    slopes = gradient(at_rest)
    exact = np.array([1 - math.cos(5), 5 - math.sin(5), 1 - math.cos(5)])
    for units in np.array([[1, 1, 1], [2e11, 1e15, 1e-12], [1e-40, 1e-30, 1e40]]):
        assert_near(slopes(units * [1, 0, 1], units, method) * units, exact, 5e-4)


@pytest.mark.parametrize("method", ["RK45", "BDF", "odeint"])
def test_an_offset_that_is_tiny_beside_its_unit(method):
    def final(p):
        return final_state(method, lambda t, y: 50 * (1 + p - y), 3.0, [1.0], rtol=1e-5)[0]

    assert_near([derivative(final)(p) for p in (1e-300, 1e-17, 0.0)], [1, 1, 1], 1e-3)


@pytest.mark.parametrize("method", ["RK45", "Radau", "odeint"])
@pytest.mark.slow
def test_curvature_in_any_units_of_the_state_and_time(method):
    def final(p, size, duration):
        def rate(t, y):
            return (p[0] - y * y / p[1]) / duration

        return final_state(method, rate, duration, [size], rtol=1e-7, atol=1e-7)[0]

    def exact(p):
        level, decay = np.sqrt(p[0] * p[1]), np.tanh(np.sqrt(p[0] / p[1]))
        return level * (1 + level * decay) / (level + decay)

    curvature, want = hessian(final), hessian(exact)(np.ones(2))
    for size, duration in [(1e12, 1e-9), (1e-12, 1e9)]:
        assert_near(curvature(np.full(2, size), size, duration) * size, want, 1e-4)


@pytest.mark.parametrize("method", [*METHODS, "odeint"])
def test_no_absolute_tolerance(method):
    def final(p):
        return final_state(method, lambda t, y: -p[0] * y, 8.0, [p[1]], rtol=1e-6, atol=0)[0]

    assert_near(gradient(final)(np.array([4.0, 2.0])), np.array([-16, 1]) * math.exp(-32), 2e-3)


@pytest.mark.parametrize("method", ["RK45", "BDF", "odeint"])
def test_a_parameter_that_cancels(method):
    def final(k):
        return final_state(method, lambda t, y: -(k * y) / (k * 1.1), 2.0, [1.0], **TIGHT)[0]

    def area(k):
        return integrate.quad(lambda t: (k * math.sin(t)) / (k * 1.1), 0, 2)[0]

    assert abs(derivative(final)(0.7)) < 1e-13
    assert abs(derivative(area, order=2)(0.7)) < 1e-13


def test_a_state_far_below_the_others_and_below_atol():
    def trace(p):
        def rate(y, t):
            return [1e6 * p, y[2], 1e-9 * p - y[1]]

        return integrate.odeint(rate, [1e9, 1e-9, 0], [0, 20])[-1, 1]

    assert_near(derivative(trace)(1.0), 1e-9 * (1 - math.cos(20)), 1e-5)


def test_states_that_are_rounding_error_beside_the_others():
    def crest(k):
        def rate(t, y):
            return 100 * k * (np.roll(y, 1) + np.roll(y, -1) - 2 * y)

        wave = np.sin(np.arange(40) * np.pi / 20)
        return final_state("BDF", rate, 1.0, wave, rtol=1e-10, atol=1e-12)[10]

    decay = 200 * (math.cos(math.pi / 20) - 1)
    assert_near(derivative(crest)(0.7), decay * math.exp(0.7 * decay))


def test_a_start_at_which_the_rate_has_an_infinite_slope():
    def final(k):  # the integral of the root of k t
        return integrate.odeint(lambda y, t: [k, np.sqrt(y[0])], [0, 0], [0, 1], **TIGHT)[-1, 1]

    with np.errstate(all="ignore"):
        assert_near(derivative(final)(4.0), 1 / 6)


def test_integrals_in_any_units():
    def area(p, units):
        def integrand(t):
            return units[2] * (np.cos(p[0] / units[0] * t) + p[1] / units[1] * t * np.sin(t))

        return integrate.quad(integrand, 0, 90)[0]

    def exact(p):
        return np.sin(90 * p[0]) / p[0] + p[1] * (math.sin(90) - 90 * math.cos(90))

    def volume(k):
        return integrate.dblquad(lambda y, x: np.sin(k / 1e12 * y), 0, 1, 0, 60)[0]

    slopes, curvature, p = gradient(area), hessian(area), np.array([1.0, 0.0])
    for units in np.array([[1e15, 1e15, 1], [1e-9, 1e9, 1e-20]]):
        assert_near(slopes(p * units[:2], units) * units[:2] / units[2], gradient(exact)(p))
        found = curvature(p * units[:2], units)[0, 0] * units[0] ** 2 / units[2]
        assert_near(found, hessian(exact)(p)[0, 0])
    assert_near(derivative(volume)(1e12) * 1e12, 60 * math.sin(60) + math.cos(60) - 1)


def test_a_slope_that_integrates_to_zero():
    slope = derivative(lambda p: integrate.quad(lambda t: math.sin(t + p) ** 2, 0, 9 * np.pi)[0])
    assert abs(slope(0.3)) < 1e-12


@pytest.mark.parametrize(
    "solve",
    [
        lambda f: optimize.brentq(f, 0, 1, maxiter=500),
        lambda f: optimize.bisect(f, 0, 1),
        lambda f: optimize.newton(f, 2e-15, x1=3e-15),
        lambda f: optimize.root_scalar(f, bracket=(0, 1), method="ridder").root,
        lambda f: optimize.fsolve(f, 2e-15)[0],
    ],
)
def test_a_root_that_is_smaller_than_the_tolerance(solve):
    def root(c):
        return solve(lambda x: x * x - c)

    assert jvp(root)(1e-30, 1.0)[0] == root(1e-30)
    assert_near([derivative(root)(1e-30), derivative(root, order=2)(1e-30)], [0.5e15, -0.25e45])


SLOPES = np.array([[-1.3, 0.0], [1.3, -1.0]])
SPARSE_SLOPES = sparse.csc_array(SLOPES)


def chain(t, y, k):
    return np.array([-k * y[0], k * y[0] - y[1]])


def exact_chain(k, t):
    return np.array([np.exp(-k * t), k * (np.exp(-t) - np.exp(-k * t)) / (k - 1)])


def assert_as_scipy(function, exact, k=1.3, rtol=1e-5):
    value, slope = jvp(function)(k, 1.0)
    np.testing.assert_array_equal(value, function(k))
    want = derivative(exact)(k)
    np.testing.assert_allclose([slope, derivative(function, mode="reverse")(k)], [want, want], rtol)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "options",
    [
        lambda k: {"atol": [1e-12, 1e-9]},
        lambda k: {"atol": k * 1e-11, "max_step": 0.1 / k, "first_step": k / 100},
        lambda k: {"dense_output": True},
        lambda k: {"method": "BDF", "vectorized": True},
        lambda k: {"method": integrate.DOP853},
        lambda k: {"method": "Radau", "jac": SLOPES},
        lambda k: {"method": "Radau", "jac": [[-k, 0], [k, -1]]},
        lambda k: {"method": "Radau", "jac": SPARSE_SLOPES},
        lambda k: {"method": "Radau", "jac": None},
        lambda k: {"method": "BDF", "jac": lambda t, y, k: SPARSE_SLOPES},
        lambda k: {"method": "BDF", "jac": lambda t, y, k: sparse.csc_array(k / 1.3 * SLOPES)},
        lambda k: {"method": "BDF", "jac": ad.jacobian(chain, wrt=1)},
        lambda k: {"method": "BDF", "jac_sparsity": SLOPES != 0},
        lambda k: {"method": "LSODA", "lband": 1, "uband": 0, "min_step": 1e-12},
    ],
)
def test_the_options_of_solve_ivp(options):
    def final(k):
        given = {**TIGHT, **options(k)}
        return integrate.solve_ivp(chain, (0, 2), [1, 0], args=(k,), **given).y[:, -1]

    assert_as_scipy(final, lambda k: exact_chain(k, 2.0))


@pytest.mark.parametrize(
    ("span", "times"),
    [((0, -1), [0, -0.5]), ((0, 2), [0.0]), ((0, 2), []), ((0, 2), [1e-300, 2])],
)
def test_the_times_of_solve_ivp(span, times):
    times = np.array(times, float)

    def states(k):
        return np.sum(integrate.solve_ivp(chain, span, [1, 0], t_eval=times, args=[k], **TIGHT).y)

    assert_as_scipy(states, lambda k: np.sum(exact_chain(k, times)))


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "options",
    [
        lambda k: {"rtol": [1e-9, 1e-10], "atol": [1e-10, 1e-12]},
        lambda k: {"rtol": 0, "atol": 1e-10},
        lambda k: {"Dfun": lambda t, y, k: [[-k, 0], [k, -1]]},
        lambda k: {"Dfun": lambda t, y, k: SLOPES.T, "col_deriv": True},
        lambda k: {"Dfun": lambda t, y, k: np.array([[-k, -1], [k, 0]]), "ml": 1, "mu": 0},
        lambda k: {"tcrit": np.array([0.5, 2.0]), "h0": k * 1e-6, "hmax": 0.1, "mxstep": 900},
        lambda k: {"mxordn": 5, "mxords": 3, "hmin": 1e-14},
    ],
)
def test_the_options_of_odeint(options):
    times = np.array([0, 0, 0.5, 0.5, 2])

    def states(k):
        return integrate.odeint(chain, (1, 0), times, (k,), tfirst=True, **options(k)).T

    assert_as_scipy(states, lambda k: exact_chain(k, times))


def test_odeint_backwards_with_its_report_and_options_by_position():
    def states(k):
        found, _ = integrate.odeint(
            lambda y, t: -k * y, 1, [0, -1], (), None, 0, True, None, None, 1e-10, 1e-10
        )
        return found[-1, 0]

    assert_as_scipy(states, np.exp)


def test_a_pulse_that_only_the_first_step_of_odeint_finds():
    times = np.array([0, 1e-3, 1e6])

    def final(k):
        return integrate.odeint(lambda y, t: k * (0 < t < 1e-2), 0.0, times)[-1, 0]

    assert_near(derivative(final)(2.0), 0.01, 1e-4)


def test_a_solution_that_fails_has_no_slope():
    def gives_up(k):
        return integrate.odeint(lambda y, t: np.cos(k * t), 0.0, [0, 500], mxstep=20)[-1, 0]

    def has_no_slope(k):
        return integrate.solve_ivp(lambda t, y: np.sqrt(k) - y, (0, 1), [1.0]).y[0, -1]

    def blows_up(k):
        return integrate.solve_ivp(lambda t, y: k * y * y, (0, 2), [1], t_eval=[0.5, 2], **TIGHT).y

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert np.isnan([derivative(gives_up)(1.0), derivative(has_no_slope)(0.0)]).all()
    assert_near(derivative(blows_up)(1.0), [[2]])


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda k: integrate.quad(lambda t: t**k, 0, 1, (), 0, 1e-12, 0)[0], lambda k: 1 / (k + 1)),
        (
            lambda k: integrate.quad(lambda t: abs(t - k), 2, 0, points=[k], epsabs=k * 1e-9)[0],
            lambda k: -(k * k + (2 - k) ** 2) / 2,
        ),
        (lambda k: integrate.quad(np.exp, k, k)[0], lambda k: 0 * k),
        (lambda k: integrate.quad(np.exp, -np.inf * k, k)[0], np.exp),
        (lambda k: integrate.quad(lambda t, c: c / t**2, np.inf, 1, k, limit=9)[0], lambda k: -k),
        (lambda k: optimize.brentq(lambda x: x - k, 1.3, 2, (), 1e-13, 1e-13, 50), lambda k: k),
        (lambda k: optimize.toms748(lambda x, c: x * x - c, 0, k, k, 2), np.sqrt),
        (lambda k: optimize.brenth(lambda x: x * x - k, 2, 0, full_output=True)[1].root, np.sqrt),
        (lambda k: optimize.newton(lambda x: x * x - k, 1, None, (), 1e-12, x1=k), np.sqrt),
        (
            lambda k: optimize.newton(lambda x: x * x - k, k, lambda x: 2 * x, fprime2=lambda x: 2),
            np.sqrt,
        ),
        (lambda k: optimize.root_scalar(lambda x: x * x - k, x0=1, x1=k).root, np.sqrt),
        (lambda k: optimize.root_scalar(lambda x: x * x - k, x0=1, fprime=False).root, np.sqrt),
        (lambda k: optimize.root_scalar(lambda x: x * x - k, (), "bisect", [0, k]).root, np.sqrt),
        (
            lambda k: optimize.fsolve(lambda x: x * x - k, k, (), lambda x: [2 * x], 1, 0, 1e-9)[0][
                0
            ],
            np.sqrt,
        ),
        (lambda k: optimize.fsolve(lambda x: x * x - k, [[1, 2]], band=(0, 0))[1], np.sqrt),
        (
            lambda k: optimize.root(lambda x: [x[0] - 1, k * x[0] - 3], [1], method="lm").x[0],
            lambda k: (1 + 3 * k) / (1 + k * k),
        ),
        (lambda k: optimize.root(lambda x: (x - k) ** 2 + 1, [0], method="lm").x[0], lambda k: k),
    ],
)
def test_the_options_of_integrals_and_roots(function, exact):
    assert_as_scipy(function, exact)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", ["lm", "broyden1", "anderson", "krylov", "df-sane"])
def test_the_methods_of_root(method):
    def root(k):
        return optimize.root(lambda x: x**3 + x - k, [0.5], method=method, tol=k * 1e-10).x[0]

    assert_near([derivative(root)(2.0), derivative(root, order=2)(2.0)], [1 / 4, -6 / 64])


def test_a_root_that_is_not_found_or_not_alone_has_no_slope():
    def unfinished(k):
        return optimize.bisect(lambda x: x - k, 0, 9, maxiter=2, disp=False)

    def on_a_line(k):
        return optimize.fsolve(lambda x: [x[0] + x[1] - k, 0.0], [1.3, 0.0])[0]

    assert np.isnan([derivative(unfinished)(1.3), derivative(on_a_line)(1.3)]).all()


def decay(k, y0=(1.0,), **options):
    return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), y0, **options)


@pytest.mark.parametrize(
    "function",
    [
        lambda k: decay(k, dense_output=True).sol.interpolants[0](0.0)[0],
        lambda k: decay(k, [1j]).y[0, -1].imag,
        lambda k: integrate.quad(lambda t: k * t, 0, 1, weight="cos", wvar=2)[0],
        lambda k: integrate.quad(np.exp, 0, 1, weight="cos", wvar=k)[0],
        lambda k: integrate.quad(lambda t: np.exp(1j * k * t), 0, 1, complex_func=True)[0].real,
        lambda k: integrate.quad(lambda t: k * t, 0, 1, full_output=1)[0],
        lambda k: integrate.quad(lambda t: 1 / math.sqrt(k - t), 0, k)[0],
        lambda k: optimize.root(lambda x: (x - k, np.eye(1)), [0.0], jac=True).x[0],
        lambda k: optimize.root_scalar(lambda x: (x - k, 1.0), x0=0.0, fprime=True).root,
    ],
)
def test_an_option_without_a_rule_is_refused(function):
    with pytest.raises(DifferentiationError, match="test_solver_options"):
        derivative(function)(1.3)


def as_if_scaled(x, by):
    return x


@ad.custom_jvp(as_if_scaled)
def _as_if_scaled(x, d_x, by, d_by):
    return as_if_scaled(x, by), d_x + x * d_by


def in_an_event(k):
    found = integrate.solve_ivp(
        lambda t, y: [1.0], (0, 9), [0.0], events=lambda t, y: as_if_scaled(y[0], k) - 3
    )
    return found.t_events[0][0]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda k: integrate.quad(as_if_scaled, 0, 1, args=(k,))[0], 0.5),
        (lambda k: optimize.brentq(lambda x: as_if_scaled(x, by=k) - 3, 0, 9), -3.0),
        (lambda k: integrate.odeint(lambda y, t: as_if_scaled(2.0, k), 0.0, [0, 1])[1, 0], 2.0),
        pytest.param(in_an_event, -3.0, marks=pytest.mark.slow),
        pytest.param(
            lambda k: integrate.dblquad(lambda y, x: as_if_scaled(x * y, k), 0, 1, 0, 1)[0],
            0.25,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_rule_gets_the_tangent_of_an_argument_that_its_function_ignores(function, slope):
    assert_near(derivative(function)(2.0), slope)
