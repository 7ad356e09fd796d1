"""Derivatives as arguments of SciPy's solvers, and those solvers inside the functions."""

import math

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close
from scipy import integrate, interpolate, optimize

import adtransform as ad
from adtransform import DifferentiationError, derivative, gradient, hessian, hvp, jacobian

TIGHT = {"rtol": 1e-11, "atol": 1e-12}


def rosenbrock(x, stiffness):
    total = 0.0
    for i in range(len(x) - 1):
        total += stiffness * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("BFGS", {"jac": gradient(rosenbrock)}),
        ("trust-exact", {"jac": gradient(rosenbrock), "hess": hessian(rosenbrock)}),
        ("trust-krylov", {"jac": gradient(rosenbrock), "hessp": hvp(rosenbrock)}),
        ("trust-constr", {"jac": gradient(rosenbrock), "hessp": hvp(rosenbrock)}),
    ],
)
def test_minimize(method, options):
    found = optimize.minimize(rosenbrock, np.zeros(4), (10.0,), method, tol=1e-9, **options)
    assert_close(found.x, np.ones(4), rtol=1e-5)


def test_minimize_with_the_value_and_gradient_together():
    both = ad.value_and_gradient(rosenbrock)
    found = optimize.minimize(both, [0, 0, 0], (10.0,), "L-BFGS-B", jac=True, tol=1e-14)
    assert_close(found.x, np.ones(3), rtol=1e-5)


def test_least_squares_and_root():
    def residuals(x, target, *, power):
        return [x[0] ** power + x[1] - target, x[0] - x[1] ** power]

    slopes = jacobian(lambda x, target, power=3: np.array(residuals(x, target, power=power)))
    fit = optimize.least_squares(residuals, [2, 2], slopes, args=(2.0,), kwargs={"power": 3})
    root = optimize.root(lambda x, c: residuals(x, c, power=3), [2, 2], (2.0,), jac=slopes)
    assert_close([fit.x, root.x], np.ones((2, 2)))


def robertson(t, y, fast):
    return [
        -0.04 * y[0] + 1e4 * y[1] * y[2],
        0.04 * y[0] - 1e4 * y[1] * y[2] - fast * y[1] ** 2,
        fast * y[1] ** 2,
    ]


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_the_jacobian_of_a_stiff_system_that_returns_a_list(method):
    slopes = jacobian(robertson, wrt="y")
    assert_close(slopes(0.0, np.array([1.0, 2.0, 3.0]), 5.0)[2], [0, 20, 0])
    found = integrate.solve_ivp(
        robertson, (0, 40), [1, 0, 0], method, jac=slopes, args=(3e7,), rtol=1e-7, atol=1e-10
    )
    assert found.njev > 0
    assert_close(found.y[:, -1], [0.7158271, 9.185535e-6, 0.2841637], rtol=1e-4)


def test_an_integral_whose_own_quadrature_is_too_coarse_for_its_slope():
    def area(k):
        return integrate.quad(lambda t: k * math.cos(200 * t), 0, 1, limit=200)[0]

    assert_close(derivative(area)(0.0), math.sin(200) / 200)


def test_an_integrand_that_is_singular_at_a_fixed_end():
    def area(p):
        return integrate.quad(lambda t: p[0] / math.sqrt(t), 0, p[1])[0]

    assert_close(gradient(area)(np.array([3.0, 4.0])), [4, 1.5])


@pytest.mark.slow
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_second_derivatives_through_solvers(inner):
    def gaussian(k):
        return integrate.quad(lambda t: math.exp(-k * t * t), -np.inf, np.inf)[0]

    def cube_root(c):
        return optimize.brentq(lambda x: x**3 - c, 0, 9, xtol=1e-14)

    def decayed(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [3.0], **TIGHT).y[0, -1]

    def curvature(function):
        return derivative(derivative(function, mode=inner), mode="reverse")

    assert_close(curvature(gaussian)(1.0), 0.75 * math.sqrt(math.pi))
    assert_close(curvature(cube_root)(8.0), -2 / 9 / 32)
    assert_close(curvature(decayed)(0.5), 12 / math.e)


class Oscillator:
    def __init__(self, damping, forcing):
        self.damping, self.forcing = damping, forcing

    def rate(self, t, y):
        push = self.forcing * math.cos(t) if y[0] > -9 else 0.0
        return np.array([y[1], push - self.damping * y[1] - np.sin(y[0])])


@pytest.mark.slow
def test_a_method_as_the_rate_with_moving_start_and_times():
    def trajectory(p):
        times = p[3] + np.array([0.0, 0.5, 1.5]) * p[0]
        model = Oscillator(p[0], p[1])
        solution = integrate.solve_ivp(model.rate, [p[3], 4], [p[2], 0], t_eval=times, **TIGHT)
        assert solution.success
        return solution.y * solution.t

    assert_agrees(trajectory, (np.array([0.4, 1.1, 0.3, 0.2]),))


def test_a_stiff_solver_with_its_own_jacobian():
    def final(k):
        def slopes(t, y):
            return [[-k, 0], [k, -1.0]]

        def rate(t, y):
            return [-k * y[0], k * y[0] - y[1]]

        return integrate.solve_ivp(rate, (0, 1), [1, 0], "LSODA", jac=slopes, **TIGHT)["y"][1, -1]

    assert_close(derivative(final)(50.0), -(math.exp(-1) - math.exp(-50)) / 49**2)


def test_solvers_in_a_loop_and_inside_each_other():
    def quantiles(width):
        def share(x):
            return integrate.quad(lambda t: math.exp(-t / width) / width, 0, x)[0]

        total = 0.0
        for level in np.array([0.25, 0.5]):
            total += optimize.brentq(lambda x: share(x) - level, 0, 50)  # noqa: B023
        return total

    assert_close(derivative(quantiles)(2.0), math.log(8 / 3))


def test_a_callback_that_uses_a_library_object():
    spline = interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 8, 27])
    area = derivative(lambda k: integrate.quad(lambda t: k * k * spline(t), 0, 2)[0])
    assert_close(area(1.5), 12)


def test_a_library_object_in_one_arm_of_a_callback():
    spline = interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 8, 27])
    area = derivative(lambda k: integrate.quad(lambda t: k * spline(t) if t < 2 else 0.0, 0, 4)[0])
    assert_close(area(1.5), 4)


def test_a_root_that_is_not_found_has_no_slope():
    def root(c):
        return optimize.root(lambda x: x**2 + c, [1.0]).x[0]

    assert np.isnan(derivative(root)(1.0))
    assert_close(derivative(root)(-4.0), -0.25)


def test_the_solver_reports_and_raises_as_it_does_alone():
    def root(c):
        found = optimize.root_scalar(lambda x: x * x - c, bracket=(0, 3), method="bisect")
        return found.root * found.iterations

    assert_close(derivative(root)(4.0), root(4.0) / 8)
    with pytest.raises(ValueError, match="different signs"):
        derivative(root)(16.0)


def with_a_complex_state(k):
    return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1 + 0j]).y[0, -1].real


def with_printing(k):
    def rate(t, y):
        print(t)
        return -k * y

    return integrate.solve_ivp(rate, (0, 1), [1.0]).y[0, -1]


def with_the_final_jacobian(k):
    return optimize.root(lambda x: k * x**2 - 1, [1.0]).r[0]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (with_a_complex_state, "must be real"),
        (with_printing, "side effects"),
        (with_the_final_jacobian, "this part of what the solver returns"),
    ],
)
def test_what_has_no_rule_is_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        derivative(function)(2.0)


def test_what_has_no_rule_runs_as_written_if_it_needs_none():
    def wrapped(k):
        return with_a_complex_state(k)

    @ad.custom_jvp(wrapped)
    def rule(k, d_k):
        return wrapped(k), -wrapped(k) * d_k

    assert derivative(lambda k: k * with_a_complex_state(2.0))(3.0) == with_a_complex_state(2.0)
    assert derivative(lambda k: wrapped(k))(2.0) == -with_a_complex_state(2.0)
