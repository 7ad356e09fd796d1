"""Zeros, infinities, shortcuts at an exact equality, and curvature through kinks."""

import math
import warnings

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import special

from adtransform import batch, derivative, gradient, hessian, hvp, jacobian, jvp, vjp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WAYS = pytest.mark.parametrize(
    ("mode", "backend"),
    [
        ("forward", "numpy"),
        ("reverse", "numpy"),
        pytest.param("forward", "numba", marks=pytest.mark.slow),
        pytest.param("reverse", "numba", marks=pytest.mark.slow),
    ],
)
POINT = np.array([1.0, 2.0])


def rotated(angle):
    if angle == 0:
        return POINT
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ POINT


def product_that_returns_early(x):
    product = 1.0
    for factor in x:
        if factor == 0:
            return 0.0
        product *= factor
    return 3 * product


def sparse_product(x):
    out = np.zeros(2)
    for i in range(2):
        for j in range(len(x)):
            if not x[j]:
                continue
            out[i] += (i + j + 1.0) * x[j]
    return out


def both_arms_write(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        if x[i] == 0:
            out[i] = 1.0
        else:
            out[i] = np.exp(x[i])
    return out


def skips_an_unmoved_point(shift):
    if not np.any(shift):
        return POINT @ POINT
    return np.sum((POINT + shift) ** 2)


def either_is_zero(x):
    if x[0] == 0 or x[1] == 0:
        return x[0] + x[1]
    return x[0] + x[1] + x[0] * x[1] * 5


def both_are_zero(x):
    return 1.0 if x[0] == 0 and x[1] == 0 else np.exp(2 * x[0] - x[1])


def unit_power(p):
    return 3.0 if p == 1 else 3.0**p


def filtered_sum(x):
    return sum(np.sin(value) for value in x if value != 0)


def equal_arrays(x):
    return 0.0 if np.array_equal(x, POINT) else np.sum(np.sin(x - POINT))


def product_in_a_while_loop(x):
    product, k = 1.0, 0
    while k < len(x):
        product *= x[k]
        if product == 0:
            break
        k += 1
    return product


def both_arms_append(x):
    terms = []
    for value in x:
        if value == 0:
            terms.append(1.0)
        else:
            terms.append(np.exp(value))
    return np.array(terms)


SHORTCUTS = [
    (product_in_a_while_loop, np.array([2.0, 0.0, 5.0])),
    (both_arms_append, np.array([0.0, 0.5])),
    (rotated, 0.0),
    (product_that_returns_early, np.array([2.0, 0.0, 5.0])),
    (sparse_product, np.array([0.0, 1.5, 0.0])),
    (both_arms_write, np.array([0.0, 0.5, 0.0])),
    (skips_an_unmoved_point, np.zeros(2)),
    (either_is_zero, np.array([0.0, 2.0])),
    (both_are_zero, np.zeros(2)),
    (unit_power, 1.0),
    (filtered_sum, np.array([0.0, 0.3])),
    (equal_arrays, POINT.copy()),
]


@WAYS
@pytest.mark.parametrize(("function", "x"), SHORTCUTS)
def test_a_shortcut_has_the_slope_of_the_general_arm(function, x, mode, backend):
    slope = jacobian(function, mode=mode, backend=backend)
    for point in (x + 0.25, x, x + 0.5):
        assert_close(slope(point), differences(function, (point,)))


def endless_at_zero(x):
    if x == 0:
        return 0.0
    while abs(x) < 1:
        x *= 2
    return x


def mean_of_the_nonzero(x):
    total, count = 0.0, 0
    for value in (x, 2.0, 4.0):
        if value != 0:
            total, count = total + value, count + 1
    return total / count


def pinned_by_clipping(x):
    force = np.maximum(x - 5.0, 0.0)
    return 0.0 if force == 0 else x + force


def scaled_by_a_run_of_equals(x):
    nodes, last, count = np.array([0.0, 0.0, 1.0]) + x, 1, 0
    while count <= last and nodes[last - count] == nodes[last]:
        count += 1
    return count * x


GUARDS = [
    (scaled_by_a_run_of_equals, 2),
    (lambda x: 1.0 if x == 0 else math.sin(x) / x, 0),
    (lambda x: 2 * x if x == 0 else math.sqrt(x), 2),
    (lambda x: 0.0 if x == 0 else x * math.log(x), 0),
    (lambda x: 3 * x - 1 if x == 0 else x, 3),
    (endless_at_zero, 0),
    (mean_of_the_nonzero, 0),
    (pinned_by_clipping, 0),
]


@WAYS
@pytest.mark.parametrize(("function", "expected"), GUARDS)
def test_the_arm_that_runs_decides_at_a_guard_or_a_jump(function, expected, mode, backend):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning if backend == "numpy" else UserWarning)
        assert derivative(function, mode=mode, backend=backend)(0.0) == expected


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_shortcut_prints_what_python_prints(mode, capsys):
    def f(x):
        if x == 0:
            print("skipped")
            return 1.0
        print("computed")
        return np.exp(3 * x)

    slope = derivative(f, mode=mode, backend="numpy")
    assert (slope(0.0), slope(1.0)) == (3, 3 * np.exp(3))
    assert capsys.readouterr().out == "skipped\ncomputed\n"


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_shortcut_counts_what_python_counts(mode):
    counts = {"skipped": 0, "computed": 0}

    def f(x):
        total = 0.0
        for value in x:
            if value == 0:
                counts["skipped"] += 1
                continue
            counts["computed"] += 1
            total += np.sin(value)
        return total

    x = np.array([0.0, 1.0, 0.0])
    assert_close(gradient(f, mode=mode, backend="numpy")(x), np.cos(x))
    assert counts == {"skipped": 2, "computed": 1}


def test_shortcuts_through_every_transform():
    def f(x):
        return both_are_zero(x)

    zero, slopes = np.zeros(2), np.array([2.0, -1.0])
    assert_close(hessian(f)(zero), np.outer(slopes, slopes))
    assert_close(hvp(f)(zero, np.ones(2)), slopes)
    assert_close(vjp(f)(zero)[1](1.0), slopes)
    assert_close(batch(gradient(f))(np.array([[0.0, 0.0], [1.0, 2.0]])), [slopes, slopes])
    assert_close(gradient(lambda x: gradient(f)(x)[0])(zero), 2 * slopes)


def logistic_in_a_loop(x):
    total = 0.0
    for value in x:
        total += 1 / (1 + np.exp(-2 * value))
    return total


def pairwise_distances(x):
    points = x.reshape(-1, 2)
    return np.sum(np.sqrt(np.sum((points[:, None] - points[None]) ** 2, axis=-1)))


def distances_by_loops(x):
    total = 0.0
    for i in range(len(x) // 2):
        for j in range(len(x) // 2):
            squared = 0.0
            for k in range(2):
                squared += (x[2 * i + k] - x[2 * j + k]) * (x[2 * i + k] - x[2 * j + k])
            total += squared**0.5
    return total


MASK, CUTS = np.array([1.0, 0.0, 1.0]), np.array([-np.inf, 0.0, np.inf])
LIMITS = [
    (logistic_in_a_loop, np.array([-900.0, 0.3])),
    (lambda x: np.sum(x / (1 + np.exp(-x))), np.array([-900.0, 0.3])),
    (lambda x: np.sum(np.exp(-np.exp(x))), np.array([900.0, 0.3])),
    (lambda x: np.sum(np.arctan(CUTS * x[0] + x[1])), np.array([0.5, 0.3])),
    (lambda x: np.sum(np.sqrt(MASK * np.exp(x))), np.array([0.0, 0.3, 1.0])),
    (lambda x: np.sum(np.sqrt(np.exp(x))), np.array([-900.0, 0.3])),
    (lambda x: np.sum(special.entr(special.softmax(x))), np.array([-900.0, 0.3, 0.0])),
    (lambda x: np.sum(np.exp(np.log(MASK * np.cosh(x)) + x)), np.array([0.1, 0.3, 1.0])),
    (pairwise_distances, np.array([0.0, 0.0, 1.0, 0.5, -0.5, 2.0])),
    (distances_by_loops, np.array([0.0, 0.0, 1.0, 0.5, -0.5, 2.0])),
]


@WAYS
@pytest.mark.parametrize(("function", "x"), LIMITS)
def test_a_value_at_its_limit_has_no_slope(function, x, mode, backend):
    slope = gradient(function, mode=mode, backend=backend)
    for point in (x, np.cos(x + np.arange(len(x)) / 3), x):
        assert_close(slope(point), differences(function, (point,)))


@pytest.mark.parametrize(("function", "x"), LIMITS[:6])
def test_a_pullback_knows_limits_too(function, x):
    assert_close(vjp(function)(x)[1](1.0), differences(function, (x,)))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_value_minus_itself_is_constant(mode):
    def alternating(x):
        return np.sum(x * (-1) ** (3 + (x - x)))

    assert gradient(alternating, mode=mode, backend="numpy")(POINT).tolist() == [-1, -1]


POLES = [
    lambda x: 1 / (1 / (2 * x[0])),
    lambda x: np.exp(np.log(x[0] * x[1])),
    lambda x: np.arctan(1 / np.sin(x[0])),
    lambda x: np.where(x[1] > 0.5, np.arctan(np.where(x[1] > 0, 1 / np.sin(x[0]), 0.0)), 0.0),
    lambda x: np.cbrt(x[0] ** 3),
    lambda x: np.cbrt((x[1] - 1.0) ** 3),
    lambda x: np.cbrt(np.sum(np.array([x[1], -1.0])) ** 3),
]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("function", POLES)
def test_a_pole_or_a_moving_zero_still_gives_nan(function, mode):
    assert np.isnan(gradient(function, mode=mode, backend="numpy")(np.array([0.0, 1.0]))).any()


def test_one_awkward_call_does_not_slow_the_others():
    slope = gradient(lambda x: np.sum(1 / (1 + np.exp(-x))), backend="numpy")
    slope(np.ones(2))
    plain = slope.source()
    assert slope(np.array([-900.0, 0.0])).tolist() == [0, 0.25]
    slope(np.ones(2))
    assert slope.source() == plain


def huber(x):
    inner = np.minimum(np.abs(x), 1.0)
    return np.sum(0.5 * inner**2 + np.abs(x) - inner)


def matern(x):
    r = np.abs(x[0] - x[1])
    return (1 + r) * np.exp(-r)


KINKED = [
    (huber, np.eye(2)),
    (lambda x: np.sqrt(x[0] * x[0] + x[1] * x[1]) ** 2, 2 * np.eye(2)),
    (matern, np.array([[-1.0, 1.0], [1.0, -1.0]])),
    (lambda x: np.sum(np.maximum(-x, 0) + np.log1p(np.exp(-np.abs(x)))), np.eye(2) / 4),
    (lambda x: np.sum(np.maximum(x, 0) ** 2 + np.maximum(-x, 0) ** 2), 2 * np.eye(2)),
    (lambda x: abs(x[0] - x[1]) * abs(x[1] - x[0]), np.array([[2.0, -2.0], [-2.0, 2.0]])),
    (lambda x: np.sum(np.abs(np.fft.fft(x)) ** 2), 4 * np.eye(2)),
]


@WAYS
@pytest.mark.parametrize(("function", "expected"), KINKED)
def test_curvature_through_a_kink(function, expected, mode, backend):
    zero = np.zeros(2)
    assert_close(hessian(function, mode=mode, backend=backend)(zero), expected)
    if backend == "numpy":
        assert_close(jacobian(gradient(function, mode=mode), mode="reverse")(zero), expected)


def test_an_inner_first_derivative_keeps_its_convention():
    assert jvp(derivative(lambda x: abs(x) + np.maximum(x, 0.0)))(0.0, 1.0) == (0.5, 0)


@WAYS
def test_a_limit_is_held_beside_a_side_effect_that_happens_once(mode, backend, capsys):
    def f(x):
        print("called")
        return np.sum(1 / (1 + np.exp(-x)))

    assert_close(gradient(f, mode=mode, backend=backend)(np.array([-900.0, 0.0])), [0, 0.25])
    assert capsys.readouterr().out == "called\n"


def test_an_imaginary_part_in_single_precision():
    slope = gradient(lambda x: np.sum(np.exp(1j * x).imag), backend="numpy")
    np.testing.assert_allclose(slope(np.float32([0.5])), np.cos(0.5), rtol=1e-6)


@WAYS
def test_a_shortcut_that_passes_on_an_array_which_is_then_written(mode, backend):
    def f(t):
        y = POINT * 2.0
        if t != 0:
            y = y * np.exp(t)
        y[0] += 1.0
        return np.sum(y)

    assert_close(derivative(f, mode=mode, backend=backend)(0.0), 6.0)
