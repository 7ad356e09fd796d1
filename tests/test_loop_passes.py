"""The native passes that rest on the dependence analysis, and maxima that cancel."""

import math

import numpy as np
import pytest
import random_loops
from differences import assert_close, differences
from loop_programs import (
    A,
    B,
    X,
    chamfer,
    gram,
    nearest,
    pairs_with_no_matrix,
    powers,
    product_that_decides,
    product_with_some_columns,
    scratch,
    scratch_with_a_memory,
    two_nearest,
)
from spies import calls_of

from adtransform import gradient, hessian, value_and_gradient
from adtransform.analysis import extents
from adtransform.llvm import compiler
from adtransform.lower import threads
from adtransform.lower.lanes import costs
from adtransform.optimize.loops import contractions, extremes, jamming, privatization, searches


@pytest.fixture(autouse=True)
def _threads_for_any_work(monkeypatch, tmp_path):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(extents, "WORK_FOR_A_THREAD", 0.01)
    monkeypatch.setattr(threads, "_WORK_PER_PRIVATE_ELEMENT", 0.01)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(k, marks=pytest.mark.slow) for k in range(4, 120))]
)
def test_random_loops(seed, monkeypatch):
    if seed % 3:  # on any processor, and whatever they cost
        monkeypatch.setattr(compiler, "lanes_of", lambda *host: 8)
        monkeypatch.setattr(costs.Costs, "lanes_pay", lambda self: True)
    random_loops.check(seed)


@pytest.mark.parametrize(
    ("function", "owner", "step", "applies"),
    [
        (scratch, privatization._Lives, "rename", True),
        (scratch_with_a_memory, privatization._Lives, "rename", False),
        (gram, contractions._Raiser, "table", True),
        (product_with_some_columns, contractions._Raiser, "table", True),
        (pairs_with_no_matrix, contractions._Raiser, "table", False),
        (product_that_decides, contractions._Raiser, "table", False),
        (nearest, searches._Settler, "settle", True),
        (two_nearest, searches._Settler, "settle", False),
        (powers, jamming._Jammer, "jam", True),
        (chamfer, extremes._Picker, "entries", True),
    ],
)
def test_a_pass_applies_where_it_should(function, owner, step, applies, monkeypatch):
    calls = calls_of(monkeypatch, owner, step)
    value, slope = value_and_gradient(function, backend="numba")(A)
    assert bool(calls) == applies
    assert_close(value, function(A), rtol=1e-12)
    assert_close(slope.ravel(), differences(function, (A,)).ravel())


def test_nearest_points_that_tie_share_the_slope():
    def cost(centres, points):
        return np.sum(np.min(np.sum((points[:, None] - centres) ** 2, axis=2), axis=1))

    centres = np.outer(np.arange(10.0), np.ones(9))
    slope = gradient(cost, backend="numba")(centres, np.full((10, 9), 2.5))
    assert slope[:, 0].tolist() == [0, 0, -5, 5, 0, 0, 0, 0, 0, 0]


def test_a_search_that_nothing_wins_keeps_its_start():
    def least(x, n):
        best = x[0] * 2
        for i in range(1, n):
            if x[i - 1] * x[i] < best:
                best = x[i - 1] * x[i]
        return best

    slope = gradient(least, backend="numba")
    assert slope(np.array([-9.0, -1, -1]), 3).tolist() == [2, 0, 0]
    assert slope(np.array([9.0]), 0).tolist() == [2]


def test_a_product_as_loops_raises_past_the_end():
    def product(a, terms):
        c = np.zeros(a.shape)
        for i in range(len(a)):
            for j in range(len(a)):
                for k in range(terms):
                    c[i, j] += a[i, k] * a[k, j]
        return np.sum(c)

    slope = gradient(product, backend="numba")
    assert_close(slope(A, 11), A.sum(axis=1) + A.sum(axis=0)[:, None])
    with pytest.raises(IndexError):
        slope(A, 12)


def test_a_loop_whose_length_is_read_from_floats_gets_a_tape_that_long():
    def steps(x, counts):
        s = 1.0
        for i in range(len(counts)):
            for _ in range(int(counts[i])):
                s += 0.01 * np.sin(s * x[0])
        return s

    counts = np.array([5.0, 9, 7, 3, 8] * 3)
    assert_close(gradient(steps, backend="numba")(X, counts), differences(steps, (X, counts)))


def log_sum_exp(x):
    top = x[0]
    for value in x:
        if value > top:
            top = value
    total = 0.0
    for value in x:
        total += math.exp(value - top)
    return top + math.log(total)


def softmax_times_a_matrix(a):
    weights = np.exp(a - a.max(axis=1, keepdims=True))
    return np.sum(np.sin(weights @ B / weights.sum(axis=1)[:, None]))


def shift_along_the_wrong_axis(a):
    weights = np.exp(a - a.max(axis=1))
    return np.sum(np.sin(weights / weights.sum(axis=1)[:, None]))


def shift_that_is_half_restored(x):
    top = np.max(x)
    return 0.5 * top + np.log(np.sum(np.exp(x - top)))


def shift_beside_a_constant(x):
    top, total = np.max(x), 1.0
    for value in x:
        total += math.exp(value - top)
    return top + math.log(total)


@pytest.mark.parametrize(
    ("function", "point", "cancels"),
    [
        (log_sum_exp, X, True),
        (softmax_times_a_matrix, A, True),
        (shift_along_the_wrong_axis, A, False),
        (shift_that_is_half_restored, X, False),
        (shift_beside_a_constant, X, False),
    ],
)
def test_only_a_maximum_that_cancels_is_held(function, point, cancels, monkeypatch):
    slope = gradient(function, backend="numpy")
    assert_close(slope(point).ravel(), differences(function, (point,)).ravel())
    monkeypatch.setenv("ADTRANSFORM_OFF", "shifts")
    plain = gradient(lambda x: function(x), backend="numpy")
    plain(point)
    assert (slope.source().count("\n") < plain.source().count("\n")) == cancels


def test_the_curvature_of_a_log_sum_exp_at_a_tie():
    expected = np.eye(3) / 3 - 1 / 9
    assert_close(hessian(log_sum_exp, backend="numpy")(np.ones(3)), expected)
