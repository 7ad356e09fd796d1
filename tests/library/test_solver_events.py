"""The events and the dense output of `solve_ivp`."""

import functools
import math

import numpy as np
import pytest
from scipy import integrate, optimize

import adtransform as ad
from adtransform import DifferentiationError

derivative, gradient, hessian, jacobian = (
    functools.partial(transform, backend="numpy")
    for transform in (ad.derivative, ad.gradient, ad.hessian, ad.jacobian)
)
near = functools.partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-8)
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
DROP = np.array([10.0, 9.81, 2.0])  # height, gravity, floor


def fall(p, terminal=True):
    def floor(t, y):
        return y[0] - p[2]

    floor.terminal = terminal
    return integrate.solve_ivp(lambda t, y: [y[1], -p[1]], (0, 3), [p[0], 0], events=floor, **TIGHT)


def landing(p):
    time = np.sqrt(2 * (p[0] - p[2]) / p[1])
    return np.array([time, p[2], -p[1] * time])


def at_the_event(p, terminal):
    found = fall(p, terminal)
    return np.array([found.t_events[0][0], *found.y_events[0][0]])


def at_the_end(p):
    found = fall(p)
    return np.array([found.t[-1], *found.y[:, -1]])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_the_time_and_the_state_of_an_event(mode):
    slopes = jacobian(at_the_event, mode=mode)
    near([slopes(DROP, True), slopes(DROP, False)], [jacobian(landing)(DROP)] * 2)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_a_terminal_event_moves_the_last_column(backend):
    slopes = ad.jacobian(at_the_end, backend=backend)
    near(slopes(DROP), jacobian(landing)(DROP))
    near(slopes(DROP * [9, 1, 1]), [[0, 0, 0], [1, -4.5, 0], [0, -3, 0]])  # it never lands


@pytest.mark.slow
def test_second_derivatives_of_an_event():
    near(hessian(at_the_end)(DROP), hessian(landing)(DROP))


def rising(t, y, k):
    return y[0]


rising.direction, rising.terminal = 1, 2


@pytest.mark.slow
def test_several_events_with_args_directions_and_counts():
    def times(k, end):
        found = integrate.solve_ivp(
            lambda t, y, k: [y[1], -k * k * y[0]], (0, end), [1, 0], "DOP853", args=(k,),
            events=[lambda t, y, k: y[0], rising, lambda t, y, k: y[0] - 5], **TIGHT,
        )  # fmt: skip
        return np.concatenate([*found.t_events, found.t[-1:]])

    in_k, in_end = jacobian(times, wrt=(0, 1))(2.0, 50.0)
    near(in_k, -times(2.0, 50.0) / 2)
    near(in_end, 0)


def fills(k):
    def rate(t, y):
        return [k if y[0] < 1 else 5.0]

    found = integrate.solve_ivp(rate, (0, 4), [0.0], events=lambda t, y: y[0] - 1, **TIGHT)
    return found.t_events[0][0]


def test_an_event_at_a_jump_of_the_rate():
    rates = np.linspace(0.4, 2.0, 5)
    near([derivative(fills)(k) for k in rates], -1 / rates**2)


@pytest.mark.slow
def test_an_event_at_a_jump_has_no_second_derivative():
    with pytest.raises(DifferentiationError, match="jump whose motion is not known"):
        derivative(fills, order=2)(0.7)


def test_an_event_that_jumps_across_zero_is_refused():
    def time(k):
        events = [lambda t, y: y[0] - 0.1 if y[0] > 0.5 else -1.0]
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], events=events).t_events[0][0]

    with pytest.raises(DifferentiationError, match="jumps across zero"):
        derivative(time)(1.0)


def decay(k, span=(0, 2)):
    return integrate.solve_ivp(lambda t, y: -k * y, span, [1.0], dense_output=True, **TIGHT)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_dense_output_in_the_parameters_and_the_times(mode):
    slopes = jacobian(lambda k, t, end: decay(k, (0, end)).sol(t)[0], (0, 1), mode=mode)
    for sign in (1, -1):
        t = sign * np.array([1.5, 0.0, 0.3, 2.0, 0.3])
        in_k, in_t = slopes(0.7, t, 2.0 * sign)
        near(in_k, -t * np.exp(-0.7 * t))
        near(in_t, np.diag(-0.7 * np.exp(-0.7 * t)))


def test_dense_output_in_the_time_alone():
    near(derivative(lambda t: decay(0.7).sol(t)[0])(1.5), -0.7 * math.exp(-1.05))


def position(t, curve):
    return curve(t)[0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_the_curve_of_an_earlier_solve(method):
    for end in (1.0, -1.0):
        curve = integrate.solve_ivp(
            lambda t, y: [y[1], -y[0]], (0, end), [1e3, 1e3], method, dense_output=True, **TIGHT
        ).sol
        t = end * np.array([0.7, 0.01, 1.0, 0.2])
        near(jacobian(position)(t, curve), np.diag(curve(t)[1]), rtol=1e-5)
        near(derivative(position, order=2)(t[0], curve), -curve(t[0])[0], rtol=1e-2)


def test_attributes_reach_a_solve_that_does_not_vary():
    near(derivative(lambda x: x * fall(DROP).t[-1])(1.0), landing(DROP)[0])


@pytest.mark.slow
def test_attributes_that_are_set_on_one_path_or_on_a_lambda():
    def end(k, stops):
        half = lambda t, y: y[0] - 0.5  # noqa: E731
        if stops:
            half.terminal = True
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1], events=half, **TIGHT).t[-1]

    near([derivative(end)(1.0, True), derivative(end)(1.0, False)], [-math.log(2), 0])


@pytest.mark.slow
def test_dense_output_to_second_order_and_inside_another_solver():
    def half_life(k):
        curve = decay(k).sol
        return optimize.brentq(lambda t: curve(t)[0] - 0.5, 0, 2)

    found = hessian(lambda k, t: decay(k).sol(t)[0], (0, 1))(0.7, 1.5)
    near(found, np.exp(-1.05) * np.array([[2.25, 0.05], [0.05, 0.49]]))
    near(derivative(half_life)(0.7), -math.log(2) / 0.49)


def test_dense_output_is_not_extrapolated():
    with pytest.raises(DifferentiationError, match="outside the interval"):
        derivative(lambda k: decay(k).sol(2.5)[0])(0.7)
