"""A package's own state: options, settings, counters, real objects and generated functions."""

import importlib.util
import sys

import pytest

from adtransform import DifferentiationError, derivative
from adtransform.driver.dispatch import Dispatcher

SOURCE = """
import collections.abc
import threading

MODE = "plain"


class Registry(threading.local):
    def factor(self):
        exec("")
        return 5.0 if MODE == "scaled" else 1.0

    def reset(self):
        exec("globals().update(MODE='other')")


REGISTRY = Registry()


def scaled(x, resets=False):
    global MODE
    MODE = "scaled"
    if resets:
        REGISTRY.reset()
    result = x * REGISTRY.factor()
    MODE = "plain"
    return result


class Vector:
    made = 0

    def __init__(self, value):
        Vector.made += 1
        self.value = value

    def __sub__(self, other):
        return Vector(self.value - other.value)

    def __mul__(self, other):
        return self.value * other.value

    def __rmul__(self, number):
        return number * self.value


class Solver:
    def __init__(self):
        self.order, self.threads, self.calls = 2, 0, 0

    def run(self, x):
        self.calls += 1
        held = {"x": x}
        if self.threads > 0:
            threading.Thread(target=print, args=(held,))
        return held["x"] ** self.order


class Table(collections.abc.Mapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


class Chain(Exception):
    def __init__(self):
        self.a, self.b, self.c = 2.0, 3.0, 4.0


SAFE = {abs}


def applied(function, x):
    return function(x) if function in SAFE else 2 * function(x)


def cube(x, *, gain=1.0):
    return gain * x**3


def renamed(body):
    made = {"wrapped": cube}
    text = "\\n" * (cube.__code__.co_firstlineno - 1) + f"def cube(x, gain=2.0): {body}"
    exec(compile(text, __file__, "exec"), made)
    return made["cube"]


forwarding = renamed("return wrapped(x, gain=gain)")
branching = renamed("return wrapped(x) if x > 0 else x")
formula = eval("lambda x, y: -x / y**2")
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    file = tmp_path / "site-packages" / "habits.py"
    file.parent.mkdir()
    file.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("habits", file)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "habits", module)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def programs(monkeypatch):
    made, make = [], Dispatcher.program

    def counted(self, *args, **kwargs):
        made.append(self)
        return make(self, *args, **kwargs)

    monkeypatch.setattr(Dispatcher, "program", counted)
    return made


def slope_of(function):
    return derivative(function, backend="numpy")


def test_unknown_code_sees_a_changed_setting(package):
    assert slope_of(lambda x: package.scaled(x))(1.0) == 5.0
    assert package.MODE == "plain"


def test_unknown_code_may_not_change_that_setting(package):
    with pytest.raises(DifferentiationError, match="this call changes a global"):
        slope_of(lambda x: package.scaled(x, True))(1.0)
    assert package.MODE == "plain"


def test_constant_objects_meet_varying_ones(package):
    def product(x):
        difference = package.Vector(5.0) - package.Vector(2.0)
        return difference * package.Vector(x * x) + x * difference

    assert slope_of(product)(2.0) == 15.0


def test_counter_of_a_class_goes_on_counting(package):
    def value(x):
        package.Vector(1.0)
        return package.Vector(x).value * package.Vector.made

    slope = slope_of(value)
    assert [slope(1.0), slope(1.0), package.Vector.made] == [2.0, 4.0, 4]


def test_options_are_constants_until_they_change(package, programs):
    solver = package.Solver()
    slope = slope_of(lambda x: solver.run(x))
    for solver.order in (2, 2, 3, 4, 5):
        assert slope(2.0) == solver.order * 2.0 ** (solver.order - 1)
    assert solver.calls == 5
    assert len(programs) == 2


def test_mixins_of_the_standard_library_are_read(package):
    assert slope_of(lambda x: package.Table(a=x * x).get("a"))(3.0) == 6.0


def test_attributes_of_a_real_object_are_foreseen(package, programs):
    chain = package.Chain()
    slope = slope_of(lambda x: x * chain.a * chain.b * chain.c)
    assert slope(1.0) == 24.0
    assert len(programs) == 1
    chain.b = 5
    assert slope(1.0) == 40.0
    chain.b = 0.5
    assert slope(1.0) == 4.0


def test_generated_functions_are_not_taken_for_their_namesakes(package):
    forwarding, branching, formula = package.forwarding, package.branching, package.formula
    assert slope_of(lambda x: forwarding(x) + formula(x, 2.0))(1.0) == 5.75
    with pytest.raises(DifferentiationError, match="it was generated"):
        slope_of(lambda x: branching(x))(-1.0)


def test_registry_of_functions_is_read_afresh(package):
    slope = slope_of(lambda x: package.applied(abs, x))
    assert slope(3.0) == 1.0
    package.SAFE.clear()
    assert slope(3.0) == 2.0
