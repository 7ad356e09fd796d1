"""Iterations in the lanes of a vector, loops over short rows, and sums that share their blocks."""

import math

import numpy as np
import pytest
from differences import assert_close
from scipy import special
from spies import calls_of

from adtransform import batch, compiled, gradient, value_and_gradient
from adtransform.llvm import compiler
from adtransform.lower.lanes import costs, groups
from adtransform.optimize.loops import blocking, rows

rng = np.random.default_rng(0)
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _lanes_on_any_processor(monkeypatch, tmp_path):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "lanes_of", lambda *host: 8)
    monkeypatch.setattr(costs.Costs, "lanes_pay", lambda self: True)


def newton(a):
    total = 0.0
    for i in range(len(a)):
        x = 1.0
        while abs(x**3 - a[i, 0] ** 2 - 1) > 1e-9:
            x -= (x**3 - a[i, 0] ** 2 - 1) / (3 * x**2)
        total += x * a[0, 1]
    return total


def queues(a):
    """Each lane indexes an array of its own, and all add to the slopes of one row."""
    total = 0.0
    for day in range(len(a)):
        free = np.zeros(a.shape[1])
        for k in range(a.shape[1]):
            desk = int(5 * abs(a[day, k])) % 3
            free[desk] = max(free[desk], a[0, desk]) + special.expit(a[day, k])
        total += np.sum(free**2)
    return total


def ragged(a):
    total = 0.0
    for i in range(len(a)):
        kept, scratch = [], np.ones(1 + i % 5)
        for k in range(a.shape[1]):
            if a[i, k] > 1.5:
                break
            if a[i, k] > 0:
                kept.append(a[i, k] * scratch[-1])
        for value in kept:
            scratch[0] = math.sin(scratch[0] * value)
        total += scratch[0]
    return total


def phases(a):
    total = 0.0
    for i in range(len(a)):
        z, single = 0.5j, np.zeros(a.shape[1], np.float32)
        for k in range(a.shape[1]):
            z = z * np.exp(1j * a[i, k]) + a[k % len(a), 0]
            single[k] = i % 4
        total += abs(z) * single[i % a.shape[1]]
    return total


def thomas(a):
    """The scratch array is filled from its end."""
    n, total = a.shape[1], 0.0
    back = np.empty(n + 1)
    for i in range(len(a)):
        back[n] = a[i, 0]
        for k in range(n - 1, -1, -1):
            back[k] = math.tanh(a[i, k] * back[k + 1]) + 0.3
        total += back[0] * back[3]
    return total


@pytest.mark.parametrize(
    "function", [newton, *(pytest.param(f, marks=slow) for f in (queues, ragged, phases, thomas))]
)
def test_lanes_agree_with_python_for_any_number_of_iterations(function, monkeypatch):
    calls = calls_of(monkeypatch, groups._Grouper, "groups")
    native, plain = (value_and_gradient(function, backend=b) for b in ("numba", "numpy"))
    for count in (21, 5, 8, 9, 16):
        a = rng.normal(size=(count, 9))
        (value, slope), expected = native(a), plain(a)[1]
        assert_close(value, function(a), rtol=1e-12)
        assert_close(slope, expected, rtol=1e-10)
    assert calls
    assert native._runners[0].seconds_in_python == 0


@slow
def test_lanes_can_be_switched_off(monkeypatch):
    calls = calls_of(monkeypatch, groups._Grouper, "groups")
    monkeypatch.setenv("ADTRANSFORM_OFF", "lanes")
    gradient(lambda a: newton(a), backend="numba")(rng.normal(size=(20, 9)))
    assert not calls


@slow
def test_only_a_lane_that_is_on_can_fail(monkeypatch):
    def guarded(x, places):
        total = 0.0
        for i in range(len(x)):
            s = x[i]
            for _ in range(len(x)):
                if s > 0:
                    s = math.log(s + 1) + x[places[i]] ** 2
            total += s
        return total

    calls = calls_of(monkeypatch, groups._Grouper, "groups")
    native, x = gradient(guarded, backend="numba"), np.tile([0.5, -3.0], 10)
    places = np.tile([0, 10**12], 10)
    assert_close(native(x, places), gradient(guarded, backend="numpy")(x, places))
    assert calls
    assert native._runners[0].seconds_in_python == 0
    with pytest.raises(IndexError):
        native(np.abs(x), places)


@slow
def test_a_batch_runs_in_lanes(monkeypatch):
    def swing(angle, steps):
        speed = 0.0
        for _ in range(steps):
            speed -= 0.1 * math.sin(angle)
            angle += 0.1 * speed
        return angle

    calls, angles = calls_of(monkeypatch, groups._Grouper, "groups"), rng.normal(size=37)
    found = batch(gradient(swing, backend="numba"), axes=(0, None))(angles, 30)
    assert_close(found, [gradient(swing, backend="numpy")(each, 30) for each in angles])
    assert calls


@slow
@pytest.mark.parametrize("exponent", [2, 3, 4, 7, 8])
def test_whole_powers_that_decide_round_as_pythons_do(exponent):
    def misses(x, exact):
        wrong = np.zeros(len(x))
        for i in range(len(x)):
            if float(x[i]) ** exponent != exact[i]:
                wrong[i] = 1.0
        return wrong

    sizes = 10.0 ** rng.uniform(-330 / exponent, 300 / exponent, 100_000)
    x = np.concatenate([sizes, -sizes, rng.normal(size=100_000), [0.0, 1.0, 2.0]])
    exact = np.array([each**exponent for each in x.tolist()])
    assert not compiled(misses, backend="numba")(x, exact).any()


def springs(x, ends):
    edges = x[ends[:, 0]] - x[ends[:, 1]]
    lengths = np.linalg.norm(edges, axis=1)
    forces = np.zeros_like(x)
    np.add.at(forces, ends[:, 0], np.cross(edges, np.roll(edges, 1, axis=1)) / lengths[:, None])
    centre = edges.mean(axis=0)
    return np.sum(forces**2) + np.sum(np.sin(edges - centre) * lengths[:, None])


@slow
def test_short_rows_run_as_one_loop(monkeypatch):
    calls = calls_of(monkeypatch, rows._RowCutter, "scatter")
    x, ends = rng.normal(size=(30, 3)), rng.integers(0, 15, (50, 2)) * 2 + [0, 1]
    native = value_and_gradient(springs, backend="numba")
    value, slope = native(x, ends)
    assert calls
    assert_close(value, springs(x, ends), rtol=1e-12)
    assert_close(slope, gradient(springs, backend="numpy")(x, ends), rtol=1e-10)
    with pytest.raises(IndexError):
        native(x, ends + 20)


def test_lists_and_arrays_without_axes_have_no_rows():
    def echoes(x, gain):
        delays = [2 * k for k in range(len(x))]
        total = np.sum(x) * np.asarray(gain)
        for t in range(len(x)):
            total = total + delays[t] * x[t]
        return total

    found = gradient(echoes, wrt=(0, 1), backend="numba")(np.ones(20), 0.5)
    assert (found[0].tolist(), found[1]) == ([2 * t + 0.5 for t in range(20)], 20.0)


@pytest.mark.parametrize("extreme", [np.max, pytest.param(np.min, marks=slow)])
def test_the_extremes_of_integer_columns_stay_native(extreme):
    counts = rng.integers(-(2**62), 2**62, (30, 9))
    native = gradient(lambda x, n: x @ extreme(n, axis=0), backend="numba")
    assert native(np.ones(9), counts).tolist() == extreme(counts, axis=0).astype(float).tolist()
    assert native._runners[0].seconds_in_python == 0


@slow
def test_sums_that_share_an_array_share_its_blocks(monkeypatch):
    def survival(a):
        rate = np.exp(a)
        first = np.sum(rate * a) / len(a)
        return first * np.sum(np.cumprod(1 / (1 + rate), axis=1)) + np.sum(np.sin(a * first))

    calls, a = calls_of(monkeypatch, blocking._Blocker, "replace"), rng.normal(size=(900, 9, 11))
    value, slope = value_and_gradient(survival, backend="numba")(a)
    assert [len(plan.totals) for _, plan in calls] == [2, 1]
    assert_close(value, survival(a), rtol=1e-11)
    assert_close(slope, gradient(survival, backend="numpy")(a), rtol=1e-9)


@pytest.mark.parametrize("write", ["before", "after"])
def test_a_view_sees_a_write_to_the_whole_array(write):
    def shifted(x):
        y = 2 * x
        if write == "before":
            y += x**2
        tail = y[1:]
        if write == "after":
            y += x**2
        return np.sum(tail)

    assert gradient(shifted)(np.array([1.0, 2.0, 3.0])).tolist() == [0.0, 6.0, 8.0]
