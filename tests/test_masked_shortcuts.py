"""Shortcuts whose test is an array: `np.where`, masks and `np.nonzero`."""

import numpy as np
import pytest
from differences import assert_close, differences
from test_awkward_points import WAYS

from adtransform import gradient, hessian

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
POINT = np.array([0.0, 0.5, 0.0])
DATA = np.array([2.0, 3.0, 5.0])


def chosen(x):
    return np.sum(np.where(x == 0, 1.0, np.exp(3 * x)) * DATA)


def chosen_twice(x):
    rise = np.sin(x)
    return np.sum(np.where(x != 0, rise, 0.0) + np.where(x == 0, 1.0, np.where(x < 1, 1 + x, 2.0)))


def masked(x):
    y, moved = np.ones(3), x != 0
    if moved.any():
        y[moved] = np.exp(3 * x[moved])
    return y @ DATA


def in_two_parts(x):
    y, is_zero = np.empty(3), x == 0
    y[is_zero] = 1.0
    y[~is_zero] = np.exp(3 * x[~is_zero])
    return y @ DATA


def zeros_skipped(x):
    (kept,) = np.nonzero(x)
    return np.sum(np.sin(x[kept]) * DATA[kept])


def zeros_skipped_in_a_loop(x):
    total = 0.0
    for k in np.flatnonzero(x):
        total += np.expm1(x[k]) * DATA[k]
    return total


def in_a_time_loop(x):
    y = np.ones(3)
    for _ in range(3):
        y = np.where(x == 0, y, y * np.exp(x))
    return y @ DATA


SMOOTH = [
    chosen,
    chosen_twice,
    masked,
    in_two_parts,
    zeros_skipped,
    zeros_skipped_in_a_loop,
    in_a_time_loop,
]


@WAYS
@pytest.mark.parametrize("function", SMOOTH)
def test_the_general_arm_of_a_mask_is_followed(function, mode, backend):
    slopes = gradient(function, mode=mode, backend=backend)
    for point in (DATA / 7, POINT, np.zeros(3)):
        assert_close(slopes(point), differences(function, [point]))


def test_second_order():
    assert_close(hessian(masked, backend="numpy")(POINT), np.diag(9 * DATA * np.exp(3 * POINT)))


def root_made_first(x):
    root = np.sqrt(x)
    return np.sum(np.where(x == 0, 0.0, root))


def guarded_twice(x):
    size = np.abs(x)
    return np.sum(np.where(size == 0, 0.0, x * x[1] / np.where(size > 0, size, 1.0)))


GUARDS = [
    (lambda x: np.sum(np.where(x == 0, 1.0, np.sin(x) / x)), (np.cos(0.5) - 2 * np.sin(0.5)) * 2),
    (lambda x: np.sum(np.where(x == 0, -1.0, 3 * x)), 3),
    (lambda x: np.mean(x[x != 0]), 1),
    (lambda x: np.sum(x[(m := x != 0)]) / np.sum(m), 1),
    (root_made_first, 0.5**0.5),
    (guarded_twice, 1),
]


@pytest.mark.parametrize(("function", "slope"), GUARDS)
def test_where_the_arms_differ_the_mask_decides(function, slope):
    assert_close(gradient(function, backend="numpy")(POINT), [0, slope, 0])


def test_a_guard_against_a_pole_needs_no_trial():
    slopes = gradient(lambda r: np.sum(np.where(r == 0, 0.0, 1 / r**6)))
    assert "general_arm" not in slopes.source(POINT)
    assert "general_arm" in gradient(chosen).source(POINT)
