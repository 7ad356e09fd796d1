"""Jumps and kinks that move, in the functions that SciPy's solvers call."""

import bisect
import functools
import math
import runpy
import subprocess
import sys

import numpy as np
import pytest
from differences import assert_close
from scipy import integrate, interpolate, optimize

import adtransform as ad
from adtransform import DifferentiationError

# The solvers and their functions run as Python on either back end.
derivative, gradient, hessian, jacobian = (
    functools.partial(transform, backend="numpy")
    for transform in (ad.derivative, ad.gradient, ad.hessian, ad.jacobian)
)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]
HEIGHTS = np.array([1.0, 0.0, 0.0, 0.0, 0.0, 0.0])
SPLINE = interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 8, 27])


def by_return(t, end):
    if t >= end:
        return 0.0
    return 1.0


def by_counting(t, end):
    count = 0
    while t > end:
        t, count = t - end, count + 1
    return HEIGHTS[count]


def by_recursion(t, end):
    return 1.0 if t < end else 0.0 * by_recursion(t - end, end)


def by_masking(t, end):
    rates = np.ones(2)
    rates[np.array([t, -1.0]) > end] = 0.0
    return rates[0]


def by_catching(t, end):
    try:
        if t > end:
            raise ValueError
    except ValueError:
        return 0.0
    return 1.0


# Each is 1 for 0 < t < end, and 0 from there to 1.
STEPS = {
    "conditional": lambda t, end: 1.0 if t < end else 0.0,
    "chain": lambda t, end: float(-1 <= t <= end),
    "twice": lambda t, end: 0.5 * (t < end) + 0.5 * (t / end < 1),
    "where": lambda t, end: np.where(t > end, 0.0, 1.0),
    "select": lambda t, end: np.select([t < end, t < 5], [1.0, 0.0]),
    "array": lambda t, end: np.sum(t < end * np.array([1.0, 9.0])) - 1.0,
    "sign": lambda t, end: (1 + np.sign(end - t)) / 2,
    "copysign": lambda t, end: 0.5 + math.copysign(0.5, end - t),
    "heaviside": lambda t, end: np.heaviside(end - t, 0.5),
    "floor": lambda t, end: -np.floor(t - end),
    "ceil": lambda t, end: math.ceil(end - t),
    "round": lambda t, end: round(end - t + 0.5),
    "remainder": lambda t, end: (t - end) % 1 - (t - end),
    "fmod": lambda t, end: math.fmod(t - end + 1, 1) - (t - end),
    "quotient": lambda t, end: HEIGHTS[int(t // end)],
    "index": lambda t, end: HEIGHTS[int(t / end)],
    "searchsorted": lambda t, end: HEIGHTS[np.searchsorted([end, 2 * end], t)],
    "bisect": lambda t, end: HEIGHTS[bisect.bisect([0.0], t - end)],
    "digitize": lambda t, end: HEIGHTS[np.digitize(t - end, [0.0, 0.3])],
    "histogram": lambda t, end: 1.0 * np.histogram(np.array([t - end]), 2, (-9, 9))[0][0],
    "argmax": lambda t, end: HEIGHTS[np.argmax(np.array([end, t, -1.0]))],
    "argmin": lambda t, end: HEIGHTS[np.argmin(np.array([t, end]))],
    "table": lambda t, end: np.interp(t, [0, end, end, 2], [1, 1, 0, 0]),
    "table's end": lambda t, end: np.interp(t, [0, end], [1, 1], right=0),
    "branch cut": lambda t, end: (
        (math.atan2(end - t, -1) + math.atan(end - t)) / (2 * math.pi) + 0.5
    ),
    "logarithm": lambda t, end: (
        (np.log(-1 + 1j * (end - t)).imag + math.atan(end - t)) / (2 * math.pi) + 0.5
    ),
    "pole": lambda t, end: (math.atan(1 / (end - t)) + math.atan(end - t)) / math.pi + 0.5,
    "ratio": lambda t, end: 0.5 + 0.5 * (end - t) / abs(end - t),
    "equality": lambda t, end: 1.0 if np.maximum(t - end, 0) == 0 else 0.0,
    "consequence": lambda t, end: 1.0 if (1 if t < end else -1) * (t + end) > 0.1 else 0.0,
    "derivative": lambda t, end: ad.derivative(lambda s: np.minimum(s, end))(t),
    "return": by_return,
    "counting": by_counting,
    "recursion": by_recursion,
    "masking": by_masking,
    "catching": by_catching,
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.slow
def test_each_way_to_write_a_jump(name):
    step = STEPS[name]

    def area(end):
        return integrate.quad(lambda t: end * math.exp(t) * step(t, end), 0, 1)[0]

    def amount(end):
        return integrate.odeint(lambda y, t: step(t, end) - y, 0.0, [0, 0.9], **TIGHT)[-1, 0]

    assert_close(derivative(area)(0.4), 1.4 * math.exp(0.4) - 1)
    assert_close(derivative(amount, mode="reverse")(0.4), math.exp(-0.5))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.slow
def test_higher_derivatives_at_a_jump(mode):
    def area(p):  # exp(p**2) - 1
        return integrate.quad(lambda t: math.exp(t) if math.sqrt(t) < p else 0.0, 0, 1)[0]

    def backwards(p):
        return integrate.quad(lambda t: math.exp(-t) * (t > p), np.inf, 0)[0]

    third = derivative(area, order=3, mode=mode)
    assert_close(third(0.5), (12 * 0.5 + 8 * 0.5**3) * math.exp(0.25))
    assert_close(derivative(backwards, order=2, mode=mode)(2.0), -math.exp(-2))


TIMES = np.array([0.0, 0.2, 1.0, 2.5, 4.0])


def infusion(p, method):
    dose, start, length, clearance = p

    def rate(t, y):
        return (dose / length if start <= t < start + length else 0.0) - clearance * y

    options = {"t_eval": TIMES, "rtol": 1e-8, "atol": 1e-10, "max_step": 0.5}
    return integrate.solve_ivp(rate, (0, 4), [0.0], method, **options).y[0]


def exact_infusion(p):
    dose, start, length, clearance = p
    since = np.maximum(TIMES - start, 0), np.maximum(TIMES - start - length, 0)
    level = dose / length / clearance
    return level * (np.exp(-clearance * since[1]) - np.exp(-clearance * since[0]))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", METHODS)
def test_an_infusion(method):
    p = np.array([3.0, 0.3, 1.4, 0.8])
    assert_close(jacobian(infusion)(p, method), jacobian(exact_infusion)(p), rtol=1e-5)


@pytest.mark.slow
def test_the_curvature_of_an_infusion():
    p = np.array([3.0, 0.3, 1.4, 0.8])
    found = hessian(lambda p: np.sum(infusion(p, "DOP853") ** 2))(p)
    assert_close(found, hessian(lambda p: np.sum(exact_infusion(p) ** 2))(p), rtol=1e-5)


def test_repeated_doses():
    def amount(p):
        def rate(y, t):
            return (t % p[0] < p[1]) - y

        return integrate.odeint(rate, 0.0, [0, 5], hmax=0.1, mxstep=9999, **TIGHT)[-1, 0]

    def exact(p):
        return np.sum(np.exp(p[0] * np.arange(4) - 5)) * (np.exp(p[1]) - 1)

    p = np.array([1.3, 0.5])
    assert_close(gradient(amount)(p), gradient(exact)(p))


@pytest.mark.parametrize(("method", "sense"), [("RK45", 1.0), ("LSODA", -1.0)])
@pytest.mark.slow
def test_a_switch_on_the_state(method, sense):
    def final(p):
        def rate(t, y):
            return sense * (p[1] * y if y[0] < p[2] else y * y / 4)

        return integrate.solve_ivp(rate, (0, sense), [p[0]], method, **TIGHT).y[0, -1]

    def exact(p):
        return 1 / (1 / p[2] - (1 - np.log(p[2] / p[0]) / p[1]) / 4)

    p = np.array([0.5, 2.0, 1.2])
    assert_close(gradient(final)(p), gradient(exact)(p))
    assert_close(hessian(final)(p), hessian(exact)(p), rtol=1e-5)


def test_a_store_that_runs_empty():
    def final(p):
        def rate(t, y):
            flow = p[1] if y[0] > 0 else 0.0
            return [-flow, flow * t]

        return integrate.solve_ivp(rate, (0, 3), [p[0], 0], **TIGHT).y[:, -1]

    assert_close(jacobian(final)(np.array([1.0, 2.0])), [[0, 0], [0.5, -0.125]])


def test_a_state_that_rests_on_a_switch_and_leaves_it():
    def at_once(p):
        return integrate.solve_ivp(lambda t, y: [t, p * (y[0] > 0)], (0, 1), [0, 0], **TIGHT).y[
            1, -1
        ]

    def later(p):
        return integrate.solve_ivp(lambda t, y: [t > p, y[0] > 0], (0, 1), [0, 0], **TIGHT).y[1, -1]

    assert_close([derivative(at_once)(0.3), derivative(later)(0.3)], [1, -1])


def test_a_jump_at_a_float32():
    slope = derivative(lambda p: integrate.quad(lambda t: float(t < p), 0, 1)[0])
    assert_close(slope(np.float32(0.4)), 1)


def test_the_time_above_a_threshold_that_is_barely_passed():
    def duration(level):
        return integrate.quad(lambda t: float(math.sin(t) > level), 0, 3)[0]

    assert_close(derivative(duration)(0.99999), -2 / math.sqrt(1 - 0.99999**2))


def test_a_jump_at_a_limit_or_an_output_that_moves_with_it():
    def strict(p):
        return integrate.quad(lambda t: 1.0 if t < p else 5.0, 0, p)[0]

    def loose(p):
        return integrate.quad(lambda t: 1.0 if t <= p else 5.0, 0, p)[0]

    def peak(p):
        return integrate.odeint(lambda y, t: (t < p) - y, 0.0, [0, p, 2], **TIGHT)[1, 0]

    assert_close([derivative(strict)(0.7), derivative(loose)(0.7)], [1, 1])
    assert_close(derivative(peak)(0.7), math.exp(-0.7))


KINKS = {
    "max": lambda t, p: max(t - p, 0.0),
    "maximum": lambda t, p: np.maximum(t, p) - p,
    "abs": lambda t, p: (abs(t - p) + t - p) / 2,
    "clip": lambda t, p: np.clip(t - p, 0, 5),
    "branch": lambda t, p: t - p if t > p else 0.0,
    "reduction": lambda t, p: np.max(np.array([t - p, 0.0, -t])),
    "interp": lambda t, p: np.interp(t - p, [0, 0.3, 2], [0, 0.3, 2]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINKS)
def test_a_kink_that_moves_has_curvature(name):
    ramp = KINKS[name]

    def area(p):  # (1 - p)**2 / 2
        return integrate.quad(ramp, 0, 1, (p,))[0]

    def final(p):
        def rate(t, y):
            return [1.0, ramp(y[0], p)]

        return integrate.solve_ivp(rate, (0, 1), [0, 0], **TIGHT).y[1, -1]

    for function in (area, final):
        assert_close(derivative(function)(0.4), -0.6)
        assert_close(derivative(function, order=2)(0.4), 1)


def test_fixed_jumps_and_guards_beside_a_library_object():
    def area(p):
        def integrand(t):
            if p * t > 100:
                raise ValueError
            return p * max(SPLINE(t), p) if t < 2 else 0.0

        return integrate.quad(integrand, 0, 3)[0]

    def stopped(p):
        return integrate.quad(lambda t: SPLINE(t) * (t < p), 0, 3)[0]

    def floored(p):
        def rate(y, t):
            return max(SPLINE(t) - p * y[1], 0.0), 1.0

        return integrate.odeint(rate, [0, 0], [0, 2], **TIGHT)[-1, 0]

    assert_close(derivative(floored)(1.0), -1.5)
    assert_close(derivative(area)(1.0), 2 + 15 / 4)
    assert_close(derivative(stopped)(1.5), 1.5**3)


def test_an_iteration_whose_count_of_steps_varies():
    def anomaly(p, mean):
        e = mean
        while abs(e - p * math.sin(e) - mean) > 1e-9:
            e -= (e - p * math.sin(e) - mean) / (1 - p * math.cos(e))
        return e

    def final(p):
        return integrate.solve_ivp(lambda t, y: anomaly(p, t), (0, np.pi), [0], **TIGHT).y[0, -1]

    assert_close(derivative(final)(0.3), 2)


def test_a_jump_that_is_held_constant_has_no_term():
    def area(p):
        return integrate.quad(lambda t: p * (t < ad.stop_gradient(p)), 0, 1)[0]

    assert_close(derivative(area)(0.4), 0.4)


def test_only_a_function_that_may_jump_is_watched():
    def smooth(p):
        return integrate.quad(lambda t: math.sin(p * t) if p > 0 and t < 0.5 else 0.0, 0, 1)[0]

    def kinked(p):
        return integrate.odeint(lambda y, t: -p * max(y[0], 0) * np.abs(y), 1.0, [0, 1])[-1, 0]

    for function in (smooth, kinked):
        slope = derivative(function)
        slope(0.4)
        assert "log" not in slope.source()


@pytest.mark.slow
def test_the_area_of_a_region_given_by_an_inequality():
    def area(p):
        return integrate.dblquad(lambda y, x: float(y < p * x), 0.5, 1, 0, 1, epsabs=1e-4)[0]

    assert_close(derivative(area)(0.7), 3 / 8)


@pytest.mark.parametrize("solver", [optimize.brentq, optimize.bisect, optimize.toms748])
def test_a_root_at_a_jump(solver):
    def moving(p):
        return solver(lambda x: x - 5 * p if x < p * p else x + p, 0, 2)

    def fixed(p):
        return solver(lambda x: x - p + math.floor(x), 0, 3)

    assert_close([derivative(moving)(1.2), derivative(moving, order=2)(1.2)], [2.4, 2])
    assert_close(derivative(lambda p: solver(lambda x: np.sign(x - p), 0, 1))(0.5), 1)
    assert_close([derivative(fixed)(1.5), derivative(fixed)(2.5)], [0, 1])


def test_a_root_at_a_kink_or_beside_a_jump():
    def root(p):
        return optimize.fsolve(lambda x: np.where(x < 1, x, x + 0 * x**2) + (x > 3) - p, 0.5)[0]

    assert_close([derivative(root)(1.0), derivative(root)(2.0)], [1, 1])


def coinciding(p):
    return integrate.quad(lambda t: float(t < p) + float(t < 1 - p), 0, 1)[0]


def sliding(p):
    def rate(t, y):
        return [-1.0 if y[0] > p else 1.0]

    return integrate.solve_ivp(rate, (0, 1), [0.0], max_step=0.05).y[0, -1]


def grazing(p):
    def rate(t, y):
        return [max(t - p, 0.0), y[0] > 0]

    return integrate.solve_ivp(rate, (0, 1), [0, 0], "Radau").y[1, -1]


def sorted_out(p):
    return integrate.quad(lambda t: HEIGHTS[np.argsort(np.array([t, p]))[0]], 0, 1)[0]


def in_the_outer_variable(p):
    return integrate.dblquad(lambda y, x: float(x < p), 0, 0.9, 0, 1)[0]


def by_a_length(p):
    return integrate.quad(lambda t: len(np.arange(0, t, p)), 0, 0.9)[0]


def by_an_error(p):
    def integrand(t):
        try:
            return 1 + math.sqrt(t - p)
        except ValueError:
            return 0.0

    return integrate.quad(integrand, 0, 1)[0]


def on_a_spline(p):
    return integrate.quad(lambda t: float(SPLINE(t) < p), 0, 1)[0]


@pytest.mark.parametrize(
    "function",
    [
        coinciding,
        sliding,
        grazing,
        sorted_out,
        in_the_outer_variable,
        by_a_length,
        by_an_error,
        on_a_spline,
    ],
)
def test_a_jump_whose_motion_is_unknown_is_refused(function):
    with pytest.raises(DifferentiationError, match=function.__name__):
        derivative(function)(0.5)


@pytest.mark.slow
def test_the_curvature_of_a_jump_two_solvers_deep_is_refused():
    def area(p):
        return integrate.dblquad(lambda y, x: float(x + y < p), 0, 1, 0, 1, epsabs=0.1)[0]

    with pytest.raises(DifferentiationError, match="inner solver"):
        derivative(area, order=2)(0.5)


SHIPPED = """
import numpy as np
from scipy import integrate, optimize

def total(p: float):
    amount = integrate.odeint(lambda y, t: (t < p) - y, 0.0, [0, 1.0])[-1, 0]
    area = integrate.quad(lambda t: 1.0 if t < p else 0.0, 0, p + 1)[0]
    edge = optimize.brentq(lambda x: x - 5 if x < p else x + 1, 0, 2)
    return amount + area + edge + optimize.fsolve(lambda x: x + (x > 3) - p, [1.0])[0]
"""


@pytest.mark.slow
def test_a_built_module_finds_jumps(tmp_path):
    source, built = tmp_path / "shipped.py", tmp_path / "built.py"
    source.write_text(SHIPPED)
    command = [sys.executable, "-m", "adtransform", "build", f"{source}:total", "-o", built]
    subprocess.run(command, check=True)
    assert "import adtransform" not in built.read_text()
    assert_close(runpy.run_path(str(built))["total_dp"](0.4), math.exp(-0.6) + 3)


@pytest.mark.slow
def test_a_jump_in_native_code():
    p = np.array([3.0, 0.3, 1.4, 0.8])
    found = ad.jacobian(infusion, backend="numba")(p, "RK45")
    assert_close(found, jacobian(exact_infusion)(p), rtol=1e-5)


def area_under(shape):
    return lambda place: integrate.quad(lambda t: shape(t - place), 0, 1)[0]


@pytest.mark.parametrize(
    "step",
    [
        lambda u: np.sqrt(u * u) / u,
        lambda u: abs(u) * u**-1,
        lambda u: np.tanh(1e6 * u),
        lambda u: u / np.sqrt(u * u + 1e-24),
    ],
)
def test_a_step_made_of_continuous_operations(step):
    assert_close(derivative(area_under(step))(0.3137), -2, rtol=1e-6)


@pytest.mark.parametrize("step", [lambda u: u / np.sqrt(u**2 + 0.0), lambda u: u * (u * u) ** -0.5])
def test_a_jump_where_a_divisor_touches_zero_is_refused(step):
    def solved(place):
        return integrate.solve_ivp(lambda t, y: [step(t - place)], (0, 1), [0.0], **TIGHT).y[0, -1]

    for function in (area_under(step), solved):
        with pytest.raises(DifferentiationError, match="jump whose motion is not known"):
            derivative(function)(0.3137)
