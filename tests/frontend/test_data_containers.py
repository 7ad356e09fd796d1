"""Lists and dicts of like items: read as columns at any length, or else item by item."""

import copy
import enum
import functools
import itertools
import math
import subprocess
import sys
from dataclasses import dataclass, is_dataclass
from typing import NamedTuple

import numpy as np
import pytest
from commands import cli, write  # noqa: F401

from adtransform import DifferentiationError, gradient, hvp, jacobian, jvp


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2


@dataclass
class Body:
    mass: float
    place: np.ndarray
    phase: Phase
    charge: float | None
    is_active: bool

    def energy(self, k):
        return self.mass * np.sum(np.sin(k * self.place)) * (self.charge or 2.0)


class Bond(NamedTuple):
    length: float
    kind: str
    modes: list


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


def rows(count=14):
    return [
        {"x": 0.1 * k, "group": "ab"[k % 2], "name": f"row {k}", "seen": [0.3 + k] * (k % 3)}
        for k in range(count)
    ]


def bodies(count=14):
    return [
        Body(1.0 + k, np.arange(k % 3 + 1.0), Phase(k % 2 + 1), 0.5 * k if k % 3 else None, k != 4)
        for k in range(count)
    ]


def table(count=34):
    return {f"key {k}": 0.1 * k for k in range(count)}


def fit(items, a):
    weights, total = {"a": a, "b": a * a}, 0.0
    for row in items:
        if row["name"] != "row 3":
            total += math.sin(weights[row["group"]] * row["x"]) + sum(a * s**2 for s in row["seen"])
    return total + items[-1]["x"] ** 2 * items[0].get("scale", 2.0)


def energy(items, a):
    return sum(b.energy(a) * (2 if b.phase is Phase.SOLID else 3) for b in items if b.is_active)


def stretch(items, a):
    return sum(a * r * u * v * (kind == "single") for r, kind, modes in items for u, v in modes)


def neighbours(items, a):
    return sum(a * p.size * q.size for p, q in itertools.pairwise(items))


def layers(items, a):
    return sum(np.sum(np.tanh(m @ np.array([a, 1.0]))) * len(m) for m in items)


def stacked(items, a):
    return np.sum(np.sin(a * np.concatenate(items)))


def triangle(items, a):
    return sum(a * i * items[i][j] ** 2 for i in range(len(items)) for j in range(len(items[i])))


def as_matrix(items, a):
    return np.sum(np.sin(a * np.array(items)))


def best(items, a):
    top = items[0]
    for row in items:
        if math.sin(9 * row["x"] * a) > math.sin(9 * top["x"] * a):
            top = row
    return a * top["x"] * sorted(items, key=lambda row: -row["x"])[2]["x"]


def appended(items, a):
    items.append({"x": a})
    return sum(a * row["x"] for row in items)


def entries(items, a):
    looked_up = sum(items[f"key {k}"] for k in (1, 3)) * a
    return sum(a * len(k) * v**2 for k, v in items.items()) + looked_up


def values(items, a):
    return sum(a * e["w"] ** 2 * items.get((j, j + 1), e)["w"] for (_, j), e in items.items())


MATRICES = [np.full((k % 3 + 1, 2), 0.1 * k) for k in range(14)]
AS_DATA = [
    (fit, rows()),
    (energy, bodies()),
    (stretch, [Bond(0.1 * k, "single", [(1.0, 0.2 * k)] * (k % 3)) for k in range(14)]),
    (neighbours, tuple(Slotted(0.1 * k) for k in range(14))),
    (layers, MATRICES),
    (stacked, MATRICES),
    (triangle, [[0.1 * k] * (k % 4) for k in range(14)]),
    (as_matrix, [[0.1 * k, 0.2] for k in range(14)]),
    (best, rows()),
    (values, {(k, k + 1): {"w": 0.1 * k} for k in range(34)}),
]


def rescaled(items, a):
    for row in items:
        row["x"] *= a
    return sum(row["x"] ** 2 for row in items)


def extended(items, a):
    for row in items:
        row["seen"].append(a)
    return sum(sum(row["seen"]) ** 2 for row in items)


def overwritten(items, a):
    items[1][0, 0] = a
    return sum(np.sum(m**2) for m in items)


def others(items, a):
    return sum(a * a * p.size for p in items if p is not items[0])


def stored(items, a):
    items["key 3"] = a * sum(items.values())
    return sum(v * v for v in items.values())


ITEM_BY_ITEM = [
    (rescaled, rows(7) * 2),
    (extended, rows(7) * 2),
    (overwritten, MATRICES),
    (others, [Slotted(0.1 * k) for k in range(7)] * 2),
    (stored, table()),
]


def parts(value):
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Slotted):
        return {"size": value.size}
    return vars(value) if is_dataclass(value) else value if isinstance(value, dict) else None


def moved(value, direction, step):
    """Also checks that `direction` has the structure of `value`."""
    if isinstance(value, float | np.ndarray):
        assert np.shape(direction) == np.shape(value)
        return value + step * direction
    if parts(value) is None:
        assert direction is None
        return value
    assert type(direction) is type(value) and list(parts(direction)) == list(parts(value))
    new = {k: moved(v, parts(direction)[k], step) for k, v in parts(value).items()}
    if type(value) in (list, tuple, dict):
        return new if type(value) is dict else type(value)(new.values())
    return type(value)(*new.values())


def numbers(value):
    if parts(value) is not None:
        return [number for part in parts(value).values() for number in numbers(part)]
    return list(np.ravel(value)) if isinstance(value, float | np.ndarray) else []


def slope(function):
    return (function(1e-6) - function(-1e-6)) / 2e-6


def is_data(derivative):
    return bool(derivative._runners[0].program.translation.cx.inputs.data)


def fresh(function):
    """Derivatives of one module-level function would share their programs."""
    return lambda items, a: function(items, a)


def assert_right(derivative, function, items, a=0.7):
    expected = slope(lambda h: function(copy.deepcopy(items), a + h))
    assert derivative(items, a) == pytest.approx(expected, rel=1e-6)


BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("function", "items"), [*AS_DATA, (appended, rows())])
def test_constant_data(function, items, backend):
    derivative = gradient(fresh(function), wrt="a", backend=backend)
    assert_right(derivative, function, items)
    assert is_data(derivative)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("function", "items"), AS_DATA)
def test_the_gradient_has_the_containers_structure(function, items, backend):
    derivative = gradient(fresh(function), wrt="items", backend=backend)
    found = derivative(items, 0.7)
    expected = slope(lambda h: function(moved(items, found, 1e-2 * h), 0.7))
    assert 1e-2 * np.sum(np.square(numbers(found))) == pytest.approx(expected, rel=1e-5)
    assert expected and is_data(derivative)


@pytest.mark.parametrize(("function", "items"), ITEM_BY_ITEM)
def test_what_columns_cannot_express_is_read_item_by_item(function, items):
    derivative = gradient(fresh(function), wrt="a", backend="numpy")
    assert_right(derivative, function, items)
    assert not is_data(derivative)


@pytest.mark.parametrize(("function", "make"), [(fit, rows), (energy, bodies), (entries, table)])
def test_seventy_lengths_need_few_programs(function, make):
    derivative = gradient(fresh(function), wrt="a", backend="numpy")
    for count in range(4, 74):
        assert_right(derivative, function, make(count))
    assert len(derivative._runners) <= 5


def test_changed_data_is_never_stale():
    items, derivative = rows(), gradient(fresh(fit), wrt="a", backend="numpy")
    changes = [("x", 5.0), ("x", 3), ("group", "a"), ("name", "row 3"), ("seen", (1.0, 2.0))]
    for key, value in [*changes, ("scale", 4.0), ("unused", object())]:
        items[5][key] = items[0][key] = value
        assert_right(derivative, fit, items)
    items[6]["group"] = "c"
    with pytest.raises(KeyError):
        derivative(items, 0.7)


def test_only_the_fields_that_are_used_are_read():
    derivative = gradient(fresh(best), wrt="a", backend="numpy")
    derivative(rows(20_000), 0.7)
    assert "seen" not in derivative._runners[0].program.module.source


def test_a_row_that_is_changed_under_another_name():
    def function(a, items, one):
        one["x"] = a * a
        return sum(a * row["x"] for row in items)

    items, derivative = rows(), gradient(function, wrt="a", backend="numpy")
    for one in ({"x": 1.0}, items[2]):
        expected = slope(lambda h: function(0.7 + h, *copy.deepcopy((items, one))))  # noqa: B023
        assert derivative(0.7, items, one) == pytest.approx(expected)


@pytest.mark.parametrize("count", [3, 14])
def test_a_captured_list_that_is_changed_under_another_name(count):
    grid = [[1.0] for _ in range(count)]
    first = grid[0]

    def function(a):
        first[0] = 3.0
        return sum(a * row[0] for row in grid)

    assert gradient(function, backend="numpy")(1.0) == count + 2


def test_cached_properties_of_items_are_computed_again():
    class Square:
        def __init__(self, side):
            self.side = side

        @functools.cached_property
        def area(self):
            return self.side**2

    squares = [Square(1.0 + k) for k in range(14)]
    assert sum(square.area for square in squares)
    found = gradient(lambda items: sum(s.area for s in items), backend="numpy")(squares)
    assert [each.side for each in found] == [2 * square.side for square in squares]


def test_tangents_line_up_or_are_rejected():
    tangent = [np.cos(m) for m in MATRICES]
    slopes = gradient(layers, wrt="items", backend="numpy")
    pushed = jvp(fresh(layers), wrt="items", backend="numpy")
    expected = np.dot(numbers(slopes(MATRICES, 0.7)), numbers(tangent))
    assert pushed(MATRICES, tangent, 0.7)[1] == pytest.approx(expected) and is_data(pushed)
    curved = hvp(layers, wrt="items", backend="numpy")(MATRICES, tangent, 0.7)
    expected = slope(lambda h: np.array(numbers(slopes(moved(MATRICES, tangent, h), 0.7))))
    assert numbers(curved) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="expected a tangent of shape"):
        pushed(MATRICES, tangent[::-1], 0.7)


def test_a_jacobian_has_a_container_for_each_item_of_a_long_list():
    found = jacobian(lambda x: (x[0] * x[1], sum(x)), backend="numpy")([2.0] * 14)
    assert found == [(2.0, 1.0)] * 2 + [(0.0, 1.0)] * 12


def test_many_starred_arguments():
    assert gradient(lambda a, *rest: a * sum(rest), wrt="a")(1.0, *[2.0] * 14) == 28.0


def test_a_refusal_still_points_at_its_line():
    with pytest.raises(DifferentiationError, match="eval"):
        gradient(lambda a, items: sum(eval("a") for _ in items), wrt="a")(1.0, rows())


@pytest.mark.parametrize("backend", BACKENDS)
def test_parameters_may_have_the_names_that_conversions_use(backend):
    def function(v, row, len, np, list, dict, int, zip, range, map, set, type):
        return sum(s * row[r["name"]] for r in v for s in r["seen"])

    weights = {f"row {k}": 2.0 for k in range(40)}
    derivative = gradient(function, wrt=("v", "row"), backend=backend)
    for _ in range(2):
        by_row, by_name = derivative(rows(), weights, *[None] * 10)
        assert by_row[2]["seen"] == [2.0, 2.0] and by_name["row 2"] == 4.6


def test_a_built_module_takes_an_empty_list(cli):  # noqa: F811
    write("model.py", "def f(a: float, xs: list[float]): return sum(a * x for x in xs) + a")
    assert cli("build", "model.py:f", "--wrt", "a", "-o", "alone/out.py").status == 0
    use = "from out import f_da; assert (f_da(1.0, []), f_da(1.0, [2, 3.0])) == (1, 6)"
    assert not subprocess.run([sys.executable, "-c", use], cwd="alone").returncode


MODEL = """
from dataclasses import dataclass

@dataclass
class Point:
    x: float
    extra: list[float]
    tag: str = "a"

POINTS = [Point(1.0 + k, [0.5] * (k % 3), "ab"[k % 2]) for k in range(14)]

def loss(points: list[Point], a: float):
    own = sum(a * p.x**2 + sum(p.extra) for p in points if p.tag == "a")
    return own + sum(a * p.x for p in POINTS)
"""
USE = """
import sys
sys.modules["adtransform"] = sys.modules["model"] = None
from dataclasses import make_dataclass
from out import slopes
Point = make_dataclass("Point", ["x", "extra", "tag"])
for count in (1, 50):
    points, a = slopes([Point(3.0, [1.0, 2.0], "a")] * count, 2.0)
    assert points == [Point(12.0, [1.0, 1.0], None)] * count and a == 9.0 * count + 105.0
for bad in ([Point(3.0, [1.0], None)], [{"x": 1.0}], [Point("3", [1.0], "a")]):
    try:
        slopes(bad, 2.0)
    except TypeError:
        continue
    raise AssertionError(bad)
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_built_module_takes_any_length(cli, backend):  # noqa: F811
    write("model.py", MODEL)
    options = "--wrt", "points,a", "--name", "slopes", "--backend", backend
    outcome = cli("build", "model.py:loss", "-o", "alone/out.py", *options)
    assert outcome.status == 0, outcome.err
    done = subprocess.run([sys.executable, "-c", USE], cwd="alone", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
