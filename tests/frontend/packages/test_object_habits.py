"""What packages do with numbers, arrays, dicts and instances."""

import collections
import copy
import functools
import inspect
import sys

import numpy as np
import pytest
from agreement import M, V, assert_agrees, at
from scipy import optimize, stats

from adtransform import DifferentiationError, derivative, jacobian, stop_gradient


@at(V)
def test_shape_is_assigned(x):
    y = x * x
    y[0] = x[1]
    y.shape = 2, -1
    return y @ y.T


def by_name(x):
    y = alias = x * x
    y.shape = 4, 1
    return alias.ndim * x


def in_a_list(x):
    y = x * x
    held = [y]
    y.shape = 4, 1
    return np.array(held) * x


def in_one_branch(x):
    y = x * x
    if x[0] > 0:
        y.shape = 4, 1
    return np.sum(y * x)


@pytest.mark.parametrize("function", [by_name, in_a_list, in_one_branch])
def test_shape_of_an_array_with_another_name_is_refused(function):
    with pytest.raises(DifferentiationError, match="shape"):
        jacobian(function, backend="numpy")(V)


@at(V)
def test_attribute_is_rejected(x):
    total = 0.0
    for value in (x, x[0], [x]):
        try:
            value.name = "flux"
        except AttributeError:
            total += x[1]
    return total


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_list_of_run_time_length_has_a_row_for_each_item(mode):
    rows = jacobian(lambda x: [v * v for v in x if v > 0], mode=mode, backend="numpy")(V)
    assert type(rows) is list
    np.testing.assert_allclose(rows, np.diag(2 * V)[V > 0])


@at(1.3)
def test_fields_and_methods_of_built_in_classes(x):
    return float.__rpow__(float(x), 2) * float.__mul__(float(x), sys.float_info.radix)


@at(np.array([1.3]))
def test_array_with_no_axes_is_scaled(x):
    return np.float64(np.squeeze(x[:, None] ** 2)) / 4.0


@at(np.array([0.3, -0.5]))
@at(np.array([1.7, -0.5]))
def test_functions_that_turn_complex(x):
    z = np.emath.arcsin(x) + np.emath.sqrt(x[0]) * np.emath.log(x) + np.emath.arccos(-x) ** 2
    return z.real + 2 * z.imag


def test_covariance_that_is_allowed_to_be_singular():
    def density(s):
        return stats.multivariate_normal.logpdf(V[:2], None, [[1.0, s], [s, 1.0]], True)

    assert_agrees(density, (0.3,))
    with pytest.raises(DifferentiationError, match="singular covariance"):
        derivative(density, backend="numpy")(1.0)


def test_search_is_not_differentiated_step_by_step():
    elementwise = pytest.importorskip("scipy.optimize.elementwise")

    def lowest(a):
        return elementwise.find_minimum(lambda x, a: (x - a) ** 2, (-5, 0, 5), args=(a,)).x

    with pytest.raises(DifferentiationError, match="do not have the derivative of its result"):
        derivative(lowest, backend="numpy")(0.3)


def test_golden_section_is_not_differentiated_step_by_step():
    def lowest(a):
        return optimize.golden(lambda x: (x - a) ** 2)

    with pytest.raises(DifferentiationError, match="do not have the derivative of its result"):
        derivative(lowest, backend="numpy")(0.3)


class Bunch(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class OfTheClass:
    def __get__(self, instance, owner):
        return owner.size


class Base:
    size, twice = 2.0, OfTheClass()

    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return self.value if self.value > 0 else NotImplemented


class Other:
    def __radd__(self, other):
        return 7 * other.value


class Derived(Base):
    def __radd__(self, other):
        return 3 * self.value


@at(1.3)
@at(-1.3)
def test_operators_and_descriptors(x):
    bunch = Bunch()
    bunch.first = Base(x) + Derived(x)
    return bunch.first * bunch["first"] * Base.twice + (Base(x) + Other())


class Node:
    def __init__(self, weight):
        self.weight, self.parent = weight, self
        self.scale = lambda x: self.weight * x

    def __hash__(self):
        return id(self)

    def __eq__(self, other):
        return self.weight == other.weight

    def __copy__(self):
        return Node(2 * self.weight)


@at(1.3)
@at(-1.3)
def test_cycle_leaves_a_branch(x):
    node = Node(x * x) if x > 0 else Node(np.sin(x))
    node.parent.weight *= x
    return node.scale(x) + copy.copy(node).weight


@at(1.3)
def test_equal_keys_that_are_hashed_by_id(x):
    totals = collections.defaultdict(float)
    for node in (Node(x), Node(x)):
        totals[node] += node.weight
    totals.default_factory = lambda: x
    return sum([value**2 for value in totals.values()]) + totals["missing"]


signature = functools.lru_cache(inspect.signature)


class Model:
    def __init__(self, gain):
        self.gain = gain

    def term_square(self):
        return self.gain**2


def total_of_terms(x):
    names = list(signature(Model.__init__).parameters)[1:]
    model = Model(**dict.fromkeys(names, x))
    assert inspect.getattr_static(x, "columns", None) is None
    return sum([getattr(model, name)() for name in dir(model) if name.startswith("term_")])


def test_dir_follows_the_class(monkeypatch):
    slope = derivative(total_of_terms, backend="numpy")
    assert slope(3.0) == 6.0
    monkeypatch.setattr(Model, "term_line", lambda self: self.gain, raising=False)
    assert slope(3.0) == 7.0


@at(M)
def test_array_of_objects(m):
    table = np.empty((2, 2), dtype=object)
    table[0, 1], table[1][0] = m[0] ** 2, m[1, :2]
    row = table[1]
    row[1] = np.sum(row[0])
    return table[0][1] * table[-1, -1] * table.size


ORDERS = collections.deque([2])


@at(3.0)
@at(-3.0)
def test_unknown_value_is_looked_at_after_a_branch(x):
    order = None if x < 0 else max(ORDERS)
    return x**order if isinstance(order, int) else x


@at(1.3)
def test_real_object_is_inserted_into_a_list(x):
    found = []
    found.insert(0, ORDERS)
    found.extend(ORDERS)
    return x * len(found)


def test_none_is_held_constant_beside_a_path_that_has_never_run():
    def square(x):
        scale = max(ORDERS) * x if x < 0 else x
        return scale * x if stop_gradient(None) is None else x

    assert derivative(square, backend="numpy")(3.0) == 6.0
