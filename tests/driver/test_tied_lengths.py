"""Code that takes lengths to be equal, or leaves out a guard, is still right for every call."""

import math

import numpy as np
import pytest
from golden_models import MODELS, heat, numbers
from numpy.testing import assert_allclose, assert_equal

from adtransform import gradient, jvp, vjp

BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


def copied(derivative, *args):
    scope = {}
    exec(derivative.source(*args), scope)
    return scope[derivative.name]


def by_differences(function, x, *rest):
    steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [(function(x + h, *rest) - function(x - h, *rest)) / 2e-6 for h in steps]
    return np.reshape(slopes, x.shape)


def misfit(x, y):
    return np.sum((x * y - y) ** 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_lengths_may_stop_being_equal(backend):
    derivative = gradient(misfit, backend=backend)
    for m, n in [(3, 3), (0, 0), (1, 1), (1, 4), (4, 1), (1, 0), (0, 1), (5, 5)]:
        x, y = numbers(m), numbers(n) + 1
        assert_allclose(derivative(x, y), by_differences(misfit, x, y), atol=1e-7)
    with pytest.raises(ValueError, match="broadcast"):
        derivative(numbers(2), numbers(3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_stencil_of_every_size_has_one_program(backend):
    derivative = gradient(heat, backend=backend)
    for n in (20, 0, 1, 2, 3, 9):
        args = numbers(n), numbers(n) ** 2, numbers(n) + 1, 3
        assert_allclose(derivative(*args), by_differences(heat, *args), atol=1e-7)
    assert len(derivative._runners) == 1
    args = numbers(2), numbers(5), numbers(1), 3
    assert_allclose(derivative(*args), by_differences(heat, *args), atol=1e-7)


def test_copied_source_checks_its_shapes():
    code = copied(gradient(misfit), numbers(3), numbers(3))
    assert_allclose(code(numbers(7), numbers(7)), by_differences(misfit, numbers(7), numbers(7)))
    with pytest.raises(ValueError, match="generated for other shapes"):
        code(numbers(1), numbers(3))


WEIGHTS = np.arange(3.0)


def staggered(x, y):
    return np.sum(np.diff(x) ** 2 * y)


def against_a_pair(x, y):
    return np.sum((x * np.array([y[0], 2.0])) ** 2)


def against_a_global(x, y):
    return np.sum(x * x * WEIGHTS) + y[0]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (staggered, [(4, 3), (1, 0), (0, 0), (2, 5), (6, 1), (7, 6)]),
        (against_a_pair, [(2, 2), (1, 2)]),
        (against_a_global, [(3, 1), (1, 1)]),
        (misfit, [((3, 3), (3, 3)), ((2, 4), (2, 4)), ((1, 3), (3, 3)), ((3, 1), (3, 2))]),
        (misfit, [((2, 3), 3), ((2, 1), 3), ((2, 3), 1)]),
    ],
)
def test_each_kind_of_tie_is_guarded(function, shapes):
    derivative, forward = gradient(function, backend="numpy"), jvp(function, backend="numpy")
    pull = vjp(function, backend="numpy")
    for pair in shapes:
        x, y = (numbers(*np.atleast_1d(shape)) for shape in pair)
        expected = by_differences(function, x, y)
        assert_allclose(derivative(x, y), expected, atol=1e-7)
        assert_allclose(pull(x, y)[1](1.0), expected, atol=1e-7)
        assert_allclose(forward(x, np.ones_like(x), y)[1], expected.sum(), atol=1e-7)


def through_a_reshape(other, x):
    y = x * x
    y.reshape(-1)[1:] *= 3.0
    return np.sum(y * y * other)


def test_a_shadow_does_not_take_the_order_of_another_argument():
    other, x = np.asfortranarray(numbers(2, 3)), numbers(2, 3) + 1
    expected = by_differences(lambda x: through_a_reshape(other, x), x)
    assert_allclose(gradient(through_a_reshape, wrt="x")(other, x), expected, rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["wave_misfit", "runge_kutta", "kalman", "lennard_jones"])
def test_golden_models_are_right(name, backend):
    made, args = MODELS[name]
    expected = by_differences(made.primal, *args)
    assert_allclose(gradient(made.primal, backend=backend)(*args), expected, rtol=1e-5, atol=1e-7)


def widening(u, steps):
    for _ in range(steps):
        padded = np.concatenate([[0.0], u, [0.0]])
        inner = np.sin(padded)[3:]
        u = u + np.diff(padded)[1:] ** 2 + np.sum(inner[::2] ** 2)
    return np.sum(u**2)


def test_lengths_in_loops_are_worked_out_and_not_taped():
    derivative = gradient(widening, backend="numpy")
    assert "padded_length" not in derivative.source(numbers(4), 2)
    for n in (4, 0, 1, 2):
        expected = by_differences(widening, numbers(n), 2)
        assert_allclose(derivative(numbers(n), 2), expected, rtol=1e-6)


def test_nan_in_unused_data_is_left_to_careful_code():
    derivative = gradient(lambda x, y: np.sum((x * y)[1:]), backend="numpy")
    assert "discard_nan" not in derivative.source(np.ones(2), np.ones(2))
    for unused in (1.0, np.nan, 1.0):
        assert_equal(derivative(np.ones(2), np.array([unused, 2.0])), [0.0, 2.0])


def offsets(x, y):
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            total += x[i] * x[j] + y[j]
    return total


def logs(x, y):
    total = 0.0
    for i in range(len(x)):
        total += math.log(x[i]) + y[i]
    return total


def test_an_index_is_checked_once_ahead_of_its_loop():
    derivative = gradient(offsets, backend="numpy")
    assert "raises" not in derivative.source(np.ones(2), np.ones(2)).partition(" for i ")[2]
    assert_equal(derivative(np.ones(2), np.ones(3)), [4.0, 4.0])
    assert_equal(derivative(np.ones(0), np.ones(0)), [])
    with pytest.raises(IndexError):
        derivative(np.ones(3), np.ones(2))
    with pytest.raises(ValueError, match=r"domain|positive"):  # it comes before the IndexError
        gradient(logs, backend="numpy")(-np.ones(3), np.ones(2))


def test_a_parameter_that_is_not_read_is_not_assigned():
    def shadowing(x, y):
        y = 2 * x
        return math.sin(y) * y

    assert "    y = " not in gradient(shadowing).source(1.0, 2.0)


def test_a_pullback_keeps_no_array_only_for_its_length():
    source = vjp(lambda x, y: x * y).source(np.ones(2), np.ones(2))
    assert "len(x), x.copy(), y.copy())" in source
