import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import numpy.typing as npt
import pytest
from scipy import special

from adtransform import DifferentiationError, checkpoint, derivative, gradient, hvp, jvp
from adtransform.driver.assumptions import assumptions
from adtransform.driver.guessing.hints import parse_types

WEIGHTS = np.array([1.0, 2.0, 3.0])


def assumed(function, types=""):
    made = function if hasattr(function, "primal") else derivative(function)
    return str(next(assumptions(made, parse_types(types, globals()))))


def loop(x, k, steps):
    total = 0.0
    for _ in range(steps - 1):
        for i in range(len(x)):
            total += k * x[i]
    return total


def unpacks_shape(a):
    rows, columns, _ = a.shape
    return np.sum(a) / rows / columns


def rows_of(a, w):
    return sum(math.exp(row[0] * w) for row in a)


def corner(m):
    return m[0, 0]


def through_helper(x, scale):
    return corner(x) * scale


def inner_function(x, n):
    def term(values, k):
        return values[k]

    return term(x, n)


class Spring:
    def __init__(self, stiffness: np.float32, rest):
        self.stiffness, self.rest = stiffness, rest

    def stretch(self, x):
        return x - self.rest[0]

    def energy(self, x):
        return self.stiffness * self.stretch(x) ** 2


class Slotted:
    __slots__ = ("rest", "unread")

    def stretch(self, x):
        return x - self.rest[0]


def scaled_later(k, x):
    return np.sum(k * x) + math.sin(k)


def pairs(points, box):
    total = 0.0
    for i in range(1, len(points)):
        gap = points[i] - points[i - 1] + box
        total += np.dot(gap, gap)
    return total


def has_its_own_error(x, y):
    if y < 0:
        return len(None)
    return x[0, 0] * y


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: math.sin(x * y), "x: float, y: float"),
        (lambda x, n: np.sin(x) ** n, "x: float, n: float"),
        (loop, "x: float64[:], k: float, steps: int"),
        (unpacks_shape, "a: float64[:, :, :]"),
        (rows_of, "a: float64[:, :], w: float"),
        (through_helper, "x: float64[:, :], scale: float"),
        (inner_function, "x: float64[:], n: int"),
        (lambda x, k: np.sum(k * x**2), "x: float64[:], k: float"),
        (lambda k: np.sum(k * WEIGHTS), "k: float"),
        (lambda k, n: np.sum(k * np.linspace(0, 1, n)), "k: float, n: int"),
        (lambda x: np.sum(x, axis=1)[0], "x: float64[:, :]"),
        (lambda x: x.sum(-3).sum(), "x: float64[:, :, :]"),
        (lambda x: np.sum(x[x > 0]), "x: float64[:]"),
        (lambda x: np.sum(x[:, None] * x), "x: float64[:]"),
        (lambda x, A: x @ A @ x, "x: float64[:], A: float64[:, :]"),
        (lambda a, b: np.linalg.solve(a, b), "a: float64[:, :], b: float64[:]"),
        (lambda a, b: np.einsum("ijk,k->", a, b), "a: float64[:, :, :], b: float64[:]"),
        (lambda *xs: xs[0] * xs[1], "xs: (float, float)"),
        (lambda x: checkpoint(lambda y: corner(y))(x), "x: float64[:, :]"),
        (lambda x, order: x[order[0]], "x: float64[:], order: int64[:]"),
        (lambda p: p["w"][0] * p["b"], "p: {'w': float64[:], 'b': float}"),
        (lambda x, n=2, w=WEIGHTS, m="a": x**n, "x: float, n: int, w: float64[:], m: 'a'"),
        (
            derivative(Spring.energy, wrt="x"),
            "self: Spring(stiffness: float32, rest: float64[:]), x: float",
        ),
        (scaled_later, "k: float, x: float64[:]"),
        (pairs, "points: float64[:, :], box: float"),
        (has_its_own_error, "x: float64[:, :], y: float"),
        (lambda x, n, m: x[n + m], "x: float64[:], n: int, m: int"),
        (lambda x, n: x[int(n)], "x: float64[:], n: float"),
        (lambda x, n: sum([x] * n), "x: float, n: int"),
        (lambda x: x.shape[1] * x.sum(), "x: float64[:, :]"),
        (lambda a: np.trace(a), "a: float64[:, :]"),
        (lambda p: sum(p[key] for key in "ab"), "p: {'a': float, 'b': float}"),
        (lambda p: p.inner.w[0] * p.b, "p: SimpleNamespace(b: float)"),
        (lambda x, w, on=False: x * w[0] if on else x, "x: float, w: float64[:], on: False"),
        (derivative(Slotted.stretch, wrt="x"), "self: Slotted, x: float"),
        (hvp(loop), "x: float64[:], d_x: float64[:], k: float, steps: int"),
        (jvp(loop, wrt="x[7]"), "x: float64[:], d_x_7: float, k: float, steps: int"),
    ],
)
def test_the_body_suggests_the_kinds(function, expected):
    assert assumed(function) == expected


@dataclass
class Layer:
    weights: npt.NDArray[np.float32]
    bias: "float" = 0.0


class Point(NamedTuple):
    x: float
    y: float


class Options(TypedDict):
    rate: float


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (float, "float"),
        (int, "int"),
        (bool, "False"),
        (np.float32, "float32"),
        (np.ndarray, "float64[:]"),
        (npt.ArrayLike, "float64[:]"),
        (npt.NDArray[np.float32], "float32[:]"),
        (npt.NDArray[np.integer], "int64[:]"),
        (np.ndarray[tuple[int, int], np.dtype[np.float64]], "float64[:, :]"),
        ("NDArray[np.float32]", "float32[:]"),
        ("float32[:, :]", "float32[:, :]"),
        ("NotDefinedAnywhere", "float"),
        (tuple[float, np.ndarray], "(float, float64[:])"),
        (list[float], "list[float]"),
        (None | int, "int"),
        (Literal["a", "b"], "'a'"),
        (Layer, "Layer(weights: float32[:], bias: float)"),
        (Point, "Point(x: float, y: float)"),
        (Options, "{'rate': float}"),
    ],
)
def test_annotations_come_before_the_body(annotation, expected):
    def function(x, other):
        return x * x

    function.__annotations__["other"] = annotation
    assert assumed(function) == f"x: float, other: {expected}"


def test_a_plain_array_annotation_takes_its_rank_from_the_body():
    def function(x: np.ndarray):
        return corner(x)

    assert assumed(function) == "x: float64[:, :]"


def test_a_declaration_states_the_kinds():
    @derivative(of=loop, wrt="k")
    def loop_dk(x: npt.NDArray[np.float32], k: float, steps: int) -> float: ...

    assert assumed(loop_dk) == "x: float32[:], k: float, steps: int"


@pytest.mark.parametrize(
    "types",
    [
        "x: float32[:, :], p: int",
        "x: float, p: (float, int64[:])",
        "x: float, p: {'a': float, 'b': [float, float]}",
        "x: float, p: 'fast'",
        "x: float, p: None",
    ],
)
def test_stated_types_come_first(types):
    def function(x: int, p: float):
        return x * x

    assert assumed(function, types) == types


def test_a_field_can_be_stated():
    def function(layer: Layer):
        return np.sum(layer.weights)

    expected = "layer: Layer(weights: float64[:, :], bias: float)"
    assert assumed(function, "layer.weights: float[:, :]") == expected


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("x float", "cannot read the types"),
        ("x: flaot", "did you mean 'float'"),
        ("x: float64[n]", "must be a colon or a length"),
        ("step: int", "did you mean 'steps'"),
        ("k: str", "cannot make up a str for k"),
    ],
)
def test_bad_types_are_explained(types, message):
    with pytest.raises(ValueError, match=message):
        assumed(loop, types)


def test_a_guess_that_fails_is_passed_over():
    def function(w, a):
        return np.sum((a @ w)[1:])

    assert assumed(gradient(function)) in (
        "w: float64[:], a: float64[:, :]",
        "w: float64[:, :], a: float64[:, :]",
    )


def test_a_failure_says_what_was_assumed():
    def function(x: float):
        return x[0]

    with pytest.raises(
        DifferentiationError, match=r"(?s)not subscriptable.*This assumed x: float\."
    ):
        derivative(function).source()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: special.erf(x), ["x: float", "x: float64[:]"]),
        (lambda x: np.exp(x) * math.sin(x), ["x: float"]),
        (lambda x: np.exp(x) if x > 0 else x, ["x: float"]),
        (lambda x: np.sum(x[1:]), ["x: float64[:]"]),
    ],
)
def test_the_likely_kinds(function, expected):
    assert [str(each) for each in assumptions(derivative(function)) if each.is_likely] == expected


def test_a_method_is_not_taken_for_a_field():
    with pytest.raises(DifferentiationError, match=r"(?s)no attribute 'draw'.*rng: float\."):
        derivative(lambda x, rng: x * rng.draw()).source()


def test_source_prefers_the_last_call_to_any_assumption():
    slope = derivative(lambda x: np.sum(x * x), backend="numpy")
    assumed_text = slope.source()
    slope(np.ones(2, np.float32))
    assert slope.source() == slope.source(np.ones(5, np.float32))
    assert assumed_text == slope.source(np.ones(5))


@derivative
def cubed(x):
    return x**3


def test_guessing_leaves_a_decorated_derivative_as_it_was():
    assert "3 * x ** 2" in cubed.source() and cubed(2.0) == 12
