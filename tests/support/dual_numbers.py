"""Dual numbers, and stand-ins for the libraries that let a random program run on them."""

import functools
import math
import types

import numpy as np
import scipy.linalg


class Dual:
    """A number with its gradient. The programs have no poles, so no infinity has a slope."""

    def __init__(self, value, slope=0.0):
        self.value, self.slope = np.float64(value), 0.0 if np.isinf(value) else slope

    def through(self, value, partial):
        return Dual(value, self.slope * partial)

    def sin(self):
        return self.through(np.sin(self.value), np.cos(self.value))

    def cos(self):
        return self.through(np.cos(self.value), -np.sin(self.value))

    def tanh(self):
        return self.through(np.tanh(self.value), 1 - np.tanh(self.value) ** 2)

    def exp(self):
        return self.through(np.exp(self.value), np.exp(self.value))

    def sqrt(self):
        if self.value == 0:  # a zero that stays zero has no slope
            return Dual(0.0, np.where(self.slope == 0, 0.0, np.nan))
        return self.through(math.sqrt(self.value), 0.5 / math.sqrt(self.value))

    def log(self):
        return self.through(math.log(self.value), 1 / self.value)

    def __pow__(self, n):
        return self.through(self.value**n, n * self.value ** (n - 1))


def _binary(function):
    def method(a, b):
        return NotImplemented if isinstance(b, np.ndarray) else function(a, dual(b))

    return method


def dual(x):
    return x if isinstance(x, Dual) else Dual(x)


for _name, _function in {
    "add": lambda a, b: Dual(a.value + b.value, a.slope + b.slope),
    "sub": lambda a, b: Dual(a.value - b.value, a.slope - b.slope),
    "mul": lambda a, b: Dual(a.value * b.value, a.slope * b.value + a.value * b.slope),
    "truediv": lambda a, b: a * b**-1,
}.items():
    setattr(Dual, f"__{_name}__", _binary(_function))
    setattr(Dual, f"__r{_name}__", _binary(lambda a, b, f=_function: f(b, a)))
Dual.__lt__ = _binary(lambda a, b: bool(a.value < b.value))
Dual.__eq__ = _binary(lambda a, b: bool(a.value == b.value))
Dual.__gt__ = _binary(lambda a, b: bool(a.value > b.value))


def _on_duals(*names):
    return {n: np.frompyfunc(lambda x, n=n: getattr(dual(x), n)(), 1, 1) for n in names}


def _giving_objects(module, *names):
    return {n: lambda *args, n=n: getattr(module, n)(*args).astype(object) for n in names}


def _converted(array, dtype):
    """Rounding to a float keeps the slope, and truncation to an integer drops it."""
    duals = [dual(x) for x in array]
    values = np.array([x.value for x in duals]).astype(dtype)
    if values.dtype.kind != "f":
        return values
    return np.array([Dual(value, x.slope) for value, x in zip(values, duals)])


# Nothing is remembered, since a remembered result must have the slope of a recomputed one.
DUAL_LIBRARIES = {
    "math": types.SimpleNamespace(**_on_duals("sin", "cos", "sqrt", "log")),
    "np": types.SimpleNamespace(
        **_on_duals("sin", "cos", "tanh", "exp", "sqrt"),
        **_giving_objects(np, "where", "hanning", "bartlett", "kaiser"),
        zeros=lambda shape, order="C": np.full(shape, 0.0, object, order),
        array=lambda items, **options: np.array(items, object, **options),
        asarray=_converted,
        array_equal=lambda a, b: False,
        **{
            name: getattr(np, name)
            for name in (
                *("sum", "arange", "concatenate", "inf", "copy", "ravel", "reshape", "zeros_like"),
                *("asfortranarray", "ascontiguousarray", "uint8", "int8", "int16", "float32"),
            )
        },
    ),
    "linalg": types.SimpleNamespace(**_giving_objects(scipy.linalg, "hilbert", "helmert")),
    "functools": types.SimpleNamespace(
        cache=lambda function: function, cached_property=functools.cached_property
    ),
}
