"""Whatever changes between two calls, the second gives the new answer."""

import functools
import math
import sys
import types

import numpy as np
import pytest

from adtransform import DifferentiationError, custom_jvp, derivative, gradient

GAIN = 2.0
OPTIONS = {"power": 2, "weights": [1.0, 2.0]}
SETTINGS = types.ModuleType("settings")
SETTINGS.scale = 1.0


def shape(x, offset=0.0, *, stretch=1.0):
    return (stretch * x + offset) ** 2


class Base:
    rate = 1.0

    def response(self, x):
        return self.rate * x

    @staticmethod
    def bias(x):
        return x

    @property
    def weight(self):
        return 1.0


class Derived(Base):
    pass


MODEL = Derived()
PARTIAL = functools.partial(shape, offset=1.0)
LONG = [1.0] * 30


def everything(x):
    total = GAIN * shape(x) + abs(x) ** OPTIONS["power"] * OPTIONS.get("extra", 1.0)
    total += sum(w * x for w in OPTIONS["weights"]) * SETTINGS.scale + PARTIAL(x) + sum(LONG) * x
    return np.sum(total + MODEL.response(x) * MODEL.weight + MODEL.bias(x))


HERE = sys.modules[__name__]
CHANGES = {
    "global": lambda patch: patch.setattr(HERE, "GAIN", 3.0),
    "global's type": lambda patch: patch.setattr(HERE, "GAIN", np.array([1.0, 5.0])),
    "builtin": lambda patch: patch.setattr(HERE, "abs", math.exp, raising=False),
    "helper": lambda patch: patch.setattr(HERE, "shape", math.sin),
    "helper's code": lambda patch: patch.setattr(
        shape, "__code__", (lambda x, offset, *, stretch: x**5).__code__
    ),
    "default": lambda patch: patch.setattr(shape, "__defaults__", (0.5,)),
    "keyword default": lambda patch: patch.setitem(shape.__kwdefaults__, "stretch", 3.0),
    "entry": lambda patch: patch.setitem(OPTIONS, "power", 3),
    "new entry": lambda patch: patch.setitem(OPTIONS, "extra", 4.0),
    "list's length": lambda patch: patch.setitem(OPTIONS, "weights", [1.0, 2.0, 3.0]),
    "long list": lambda patch: patch.setattr(HERE, "LONG", [2] * 50),
    "module attribute": lambda patch: patch.setattr(SETTINGS, "scale", 2.0),
    "partial": lambda patch: patch.setitem(PARTIAL.keywords, "offset", 2.0),
    "class attribute": lambda patch: patch.setattr(Base, "rate", 5.0),
    "instance attribute": lambda patch: patch.setitem(vars(MODEL), "rate", 6.0),
    "new override": lambda patch: patch.setattr(Derived, "response", lambda self, x: x**3),
    "static method": lambda patch: patch.setattr(Base, "bias", staticmethod(lambda x: 7 * x)),
    "property": lambda patch: patch.setattr(Base, "weight", property(lambda self: 8.0)),
}
SLOPE = gradient(everything, backend="numpy")


@pytest.mark.parametrize("change", CHANGES)
def test_change_between_calls(change, monkeypatch):
    before = SLOPE(0.7)
    CHANGES[change](monkeypatch)
    expected = (everything(0.7 + 1e-6) - everything(0.7 - 1e-6)) / 2e-6
    assert expected != pytest.approx(before)
    assert SLOPE(0.7) == pytest.approx(expected)


def test_captured_variable():
    gain = 2.0
    slope = gradient(lambda x: gain * x, backend="numpy")
    assert slope(1.0) == 2.0
    gain = 5
    assert slope(1.0) == 5.0


def test_closures_that_share_their_code():
    slope = gradient(lambda x, f: f(x), backend="numpy")
    for k in (2.0, 3.0):
        assert slope(1.0, lambda t, power=k: k * t**power) == k * k  # noqa: B023


def test_arguments_that_become_one_object():
    def f(x, first, second):
        first["value"] = x * x
        return second["value"] * x

    slope, entry = gradient(f, backend="numpy"), {"value": 1.0}
    assert slope(2.0, {"value": 1.0}, entry) == 1.0
    assert slope(2.0, entry, entry) == 12.0
    assert entry == {"value": 1.0}


def test_cached_helper_after_its_cache_is_cleared():
    gain = 2.0

    @functools.cache
    def cached(n):
        return gain * n

    slope = gradient(lambda x: cached(3) * x, backend="numpy")
    assert slope(1.0) == 6.0
    gain = 3.0
    assert slope(1.0) == 6.0
    cached.cache_clear()
    assert slope(1.0) == 9.0


def test_long_list_as_wrt():
    slope = gradient(lambda values: sum(v * v for v in values), backend="numpy")
    for values in ([0.5] * 20, list(range(30)), (1.5,) * 15, [2.0]):
        assert slope(values) == type(values)(2.0 * v for v in values)


def test_integers_in_wrt():
    def f(p):
        return sum(p["base"] ** k for k in range(p["terms"]))

    assert gradient(f, backend="numpy")({"base": 2, "terms": 4}) == {"base": 17.0, "terms": None}


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_functions_own_defaults(backend):
    def f(x, gain=2.0, *, power=1):
        return gain * x**power

    slope, bound = gradient(f, backend=backend), functools.partial(f, power=2)
    outer, partial = gradient(lambda x: x * slope(x), backend="numpy"), gradient(bound)
    assert (slope(3.0), slope(3.0), outer(3.0), partial(3.0)) == (2, 2, 2, 12)
    f.__defaults__, bound.keywords["power"] = (5.0,), 3
    assert (slope(3.0), slope(3.0, 2.0), outer(3.0), partial(3.0)) == (5, 2, 5, 135)
    f.__kwdefaults__ = {"power": 2}
    assert (slope(3.0), outer(3.0)) == (30, 60)


def test_a_rule_that_is_given_or_replaced_later():
    def helper(x):
        return x * x

    slope = derivative(lambda x: helper(x))
    assert slope(3.0) == 6
    custom_jvp(helper)(lambda x, d_x: (helper(x), 7.0 * d_x))
    assert slope(3.0) == 7
    custom_jvp(helper)(lambda x, d_x: (helper(x), 8.0 * d_x))
    assert slope(3.0) == 8


TABLE, METHOD = np.ones(2), "plain"


def reconfigure(name, value):
    globals()[name] = value


@pytest.mark.parametrize(("name", "value"), [("TABLE", np.zeros(2)), ("METHOD", "squared")])
def test_a_global_that_is_rebound_during_the_call_by_code_that_is_not_read(
    name, value, monkeypatch
):
    def f(x):
        reconfigure(name, value)
        return np.sum(TABLE * x) if METHOD == "plain" else x * x

    monkeypatch.setattr(HERE, name, globals()[name])
    with pytest.raises(DifferentiationError, match="changes a global"):
        derivative(f)(3.0)
