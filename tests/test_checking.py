import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

from adtransform import DifferentiationError, check_derivative, gradient


@dataclass(frozen=True)
class Model:
    weights: np.ndarray
    bias: float
    layers: int
    name: str = "model"


class Line(NamedTuple):
    slope: float
    intercept: float


def predict(model, x):
    for _ in range(model.layers):
        x = np.tanh(model.weights @ x + model.bias)
    return x


def overwrites(x):
    x *= x
    return x[::-1] * x


def noisy(x, rng):
    return x * x * rng.normal()


MODEL = Model(np.array([[0.3, -0.2], [0.5, 0.1]]), 0.2, 2)
X = np.array([0.4, -1.1])


@pytest.mark.parametrize(
    ("function", "args", "wrt"),
    [
        (lambda x: math.sin(x) * x, [0.7], 0),
        (lambda x: x**3, [2], 0),
        (lambda x: x**5, [0.0], 0),
        (lambda x: 1 / x, [1e-9], 0),
        (lambda x: math.log(x), [1e-7], 0),
        (lambda x: 1e9 + x * x, [1.5], 0),
        (lambda x: math.sin(1e3 * x), [40.0], 0),
        (lambda x: np.sum(np.exp(x)), [X.astype(np.float32)], 0),
        (lambda x, y: np.outer(x, y), [X, np.arange(3)], (0, "y")),
        (lambda x, y: x[0] * x[1] * y, [X, 2.0], "x[1]"),
        (lambda p: {"a": p["u"] * p["v"][1], "b": (p["v"], 1.0)}, [{"u": 2.0, "v": X}], 0),
        (lambda line, x: line.slope * x + line.intercept**2, [Line(1.0, 2.0), X], 0),
        (lambda items: sum([v * v for v in items]), [[0.1 * k for k in range(20)]], 0),
        (predict, [MODEL, X], 0),
        (predict, [MODEL, X], "model.weights"),
        (gradient(lambda x: np.sum(x**3)), [X], 0),
        (noisy, [1.5, np.random.default_rng(0)], 0),
    ],
)
def test_right_derivatives_pass(function, args, wrt):
    assert check_derivative(function, *args, wrt=wrt) is None


def test_the_arguments_are_left_alone():
    x = X.copy()
    check_derivative(overwrites, x)
    np.testing.assert_array_equal(x, X)


def test_keyword_arguments_reach_the_function():
    with pytest.raises(ZeroDivisionError):
        check_derivative(lambda x, *, k=1.0: x / k, 1.0, k=0.0)


def staircase(x):
    """Its slope is 0, but on the scale of any difference it is 1."""
    return np.floor(x * 1e12) / 1e12


def test_a_disagreement_is_reported_worst_first():
    with pytest.raises(AssertionError) as failure:
        check_derivative(lambda p: p["a"] + staircase(p["a"]) * [0.5, 3.0], {"a": X})
    heading, columns, first, second, _ = str(failure.value).splitlines()
    assert heading.endswith("disagrees with finite differences in 2 entries")
    assert columns.split()[:5] == ["output", "input", "forward", "reverse", "differences"]
    assert first.split()[:4] == ["result[1]", "p['a'][1]", "1", "1"]
    assert float(first.split()[4]) == pytest.approx(4.0)
    assert second.split()[:2] == ["result[0]", "p['a'][0]"]


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_a_small_relative_error_is_found_at_any_scale(scale):
    with pytest.raises(AssertionError):
        check_derivative(lambda x: scale * (x + 1e-4 * staircase(x)), 0.3)


def test_a_lost_derivative_is_found():
    with pytest.raises(AssertionError):
        check_derivative(lambda x: staircase(x) ** 3, 0.3)


def test_a_refusal_is_not_a_disagreement():
    with pytest.raises(DifferentiationError):
        check_derivative(lambda x: special.struve(x, 1.0), 0.5)
