"""Subclasses of ndarray, and objects that override NumPy's functions."""

import numpy as np
import pytest
from agreement import V, W, assert_agrees

from adtransform import DifferentiationError, derivative, jacobian, stop_gradient


class Tagged(np.ndarray):
    def __new__(cls, values, gain=1.0):
        made = np.asarray(values).view(cls)
        made.gain = gain
        return made

    def __array_finalize__(self, original):
        self.gain = getattr(original, "gain", 1.0)


class Urgent(Tagged):
    __array_priority__ = 5.0


class Field(Tagged):
    def __array_wrap__(self, result, context=None, return_scalar=False):
        return np.array(result) * self.gain


class Length(Tagged):
    """Its gain is its unit, in metres."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        metres = [np.asarray(x) * x.gain if isinstance(x, Length) else x for x in inputs]
        return Length(super().__array_ufunc__(ufunc, method, *metres, **options))

    def __array_function__(self, function, types, args, kwargs):
        if function is np.mean:
            return np.mean(np.asarray(args[0])) * self.gain
        return super().__array_function__(function, types, args, kwargs)

    def __float__(self):
        return float(np.asarray(self)) * self.gain


class Doubled:
    def __init__(self, half):
        self.half = half

    def __array_ufunc__(self, ufunc, method, *inputs):
        return ufunc(*[2 * x.half if isinstance(x, Doubled) else x for x in inputs])


class Adding(np.ndarray):
    def __rmul__(self, other):
        return np.asarray(self) + other


ADDING = W.view(Adding)
FIELD, FEET = Field(W, 3.0), Length(W, 0.3)


def weighed(tagged):
    return np.asarray(tagged) * tagged.gain


def written_through_a_view(x):
    y = x * x
    tagged = Tagged(y, 2.0)
    tagged[0] = x[1]
    tagged *= x
    return y


def copied_first(x):
    tagged = Tagged(x * x)
    np.array(tagged)[0] = 0.0
    return np.asarray(tagged)


def converted_to_itself(x):
    tagged = Tagged(x * x)
    np.asanyarray(tagged, float).astype(float, copy=False).gain = x[0]
    return weighed(tagged)


CASES = {
    "attribute that varies": lambda x: weighed(np.sin(Tagged(x, x[0]))[1:] * 2),
    "first operand's attributes": lambda x: weighed(x * Tagged(x, 2.0) + Tagged(W, 5.0)),
    "priority": lambda x: weighed(Tagged(x, 2.0) * Urgent(x, 5.0)),
    "reduction": lambda x: weighed(np.sum(Tagged(x * x, 2.0))),
    "real instance that wraps": lambda x: x * FIELD + x[0] * FIELD,
    "real instance that overrides": lambda x: weighed(x + FEET),
    "ufunc override": lambda x: weighed((Length(x, 1e3) * FEET).sum()),
    "function override": lambda x: np.mean(Length(x * x, 2.0)),
    "object that is no array": lambda x: np.sin(Doubled(x)) + W * Doubled(x),
    "held constant": lambda x: weighed(stop_gradient(Tagged(W + 0 * x, 2.0))) * x,
    "written through a view": written_through_a_view,
    "copied first": copied_first,
    "converted to itself": converted_to_itself,
    "class from a branch": lambda x: weighed((x * x).view(Tagged if x[0] > 0 else Urgent)),
    "who is asked": lambda x: np.asarray(x[0] * ADDING) + float(x[1]) * ADDING + x * ADDING,
    "mask": lambda x: x[Tagged(x) > 0],
}


@pytest.mark.parametrize("name", CASES)
def test_subclass(name):
    assert_agrees(CASES[name], (V,))


def test_derivative_of_an_instance_is_a_plain_array():
    found = jacobian(lambda x: Tagged(x * x, 2.0), backend="numpy")(V)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, np.diag(2 * V))


def test_attribute_of_a_real_instance_is_read_afresh(monkeypatch):
    slope = derivative(lambda s: np.sum(s * FIELD), backend="numpy")
    assert slope(1.0) == pytest.approx(3.0 * W.sum())
    monkeypatch.setattr(FIELD, "gain", 5.0)
    assert slope(1.0) == pytest.approx(5.0 * W.sum())


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.array([Length(x[0], 2.0), 1.0]), "NumPy may convert this with float"),
        (lambda x: Tagged(x).cumsum(), "cumsum is not supported on a subclass"),
        (lambda x: Tagged(x, x[0]), "this Tagged cannot be handed on whole"),
    ],
)
def test_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        jacobian(function, backend="numpy")(V)
