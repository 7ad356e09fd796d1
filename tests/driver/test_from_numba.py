"""Derivatives that the user's own Numba code calls, and that C calls."""

import ctypes
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
from differences import assert_close
from scipy import LowLevelCallable, integrate

from adtransform import DifferentiationError, derivative, gradient, value_and_gradient

REST = np.array([1.0, 2.0])


def energy(x, k=2.0):
    total = 0.0
    for i in range(len(x) - 1):
        total += 0.5 * k * (x[i + 1] - x[i] - REST[i]) ** 2
    return total


forces = gradient(energy)


def test_a_derivative_in_a_jitted_loop():
    @numba.njit
    def relax(x):
        for _ in range(200):
            x = x - 0.1 * forces(x) - 0.05 * forces(x[::-1][::-1], k=1.0)
        return x

    assert_close(relax(np.zeros(3)), [-4 / 3, -1 / 3, 5 / 3])
    with pytest.raises(ValueError, match="energy_dx: the function raises"):
        relax(np.zeros(4))


class Point(NamedTuple):
    x: float
    y: float


@numba.njit
def call(function, *args):
    return function(*args)


@pytest.mark.slow
def test_a_derivative_as_an_argument_with_containers_and_flags():
    both = value_and_gradient(lambda p, squared: p.x * p.y**2 if squared else p.x * p.y)
    assert call(both, Point(2.0, 3.0), True) == (18, Point(9, 12))
    assert call(both, Point(2.0, 3.0), False) == (6, Point(3, 2))


@pytest.mark.slow
def test_the_general_variant_and_library_calls_are_there_too():
    slope = gradient(lambda a, b: np.sum(a * b) * np.linalg.det(np.diag(b)))
    assert call(slope, np.ones(1), np.array([2.0, 3.0])).tolist() == pytest.approx([30])


@pytest.mark.slow
def test_arrays_that_overlap_are_refused():
    def shifted(a, b):
        a[0] = 2 * b[1]
        return np.sum(a * b)

    x = np.array([1.0, 2.0])
    assert call(gradient(shifted, wrt=1), x, x.copy()).tolist() == [4, 4]
    with pytest.raises(ValueError, match="share memory"):
        call(gradient(shifted, wrt=1), x, x[::-1])


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda x: math.hypot(*x), "one size or value of x"), (lambda x: print(x) or x[0], "effects")],
)
def test_what_needs_python_is_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        call(gradient(function), np.ones(2))


def test_a_c_function_of_numbers_is_a_low_level_callable():
    slope = derivative(lambda x: math.sqrt(x) * math.sin(x)).cfunc(1.0)
    area, _ = integrate.quad(LowLevelCallable(slope.ctypes), 1, 4)
    assert_close(area, 2 * math.sin(4) - math.sin(1))
    assert math.isnan(slope.ctypes(-1.0))


@pytest.mark.slow
def test_a_c_function_of_arrays():
    compiled = value_and_gradient(energy).cfunc(np.zeros(3), 1.0)
    pointer, whole = ctypes.c_void_p, ctypes.c_int64
    function = ctypes.CFUNCTYPE(whole, pointer, whole, ctypes.c_double, pointer, whole)(
        compiled.address
    )
    x, out = np.array([0.0, 2.0, 3.0, 9.0]), np.full(5, 7.0)
    assert function(x.ctypes.data, 3, 2.0, out.ctypes.data, 2) == 4
    assert out.tolist() == [2, -2, 7, 7, 7]
    assert function(x.ctypes.data, 3, 2.0, out.ctypes.data, 5) == 4
    assert out.tolist() == [2, -2, 4, -2, 7]
    assert function(x.ctypes.data, 4, 2.0, out.ctypes.data, 5) == -1


def test_each_caller_reads_the_globals_when_it_is_compiled(monkeypatch):
    monkeypatch.setitem(globals(), "REST", np.array([1.0, 2.0]))
    slope, x = gradient(energy), np.zeros(2)
    early = numba.njit(lambda x: slope(x))
    assert early(x).tolist() == [2, -2]
    REST[0] = 3.0
    assert numba.njit(lambda x: slope(x))(x).tolist() == [6, -6]
    assert early(x).tolist() == [2, -2]
