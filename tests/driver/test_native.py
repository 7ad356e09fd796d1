"""The native back end: its passes, its way out to Python, its threads and its cache."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from differences import assert_close
from loop_programs import chamfer, gram, nearest, powers, scratch
from targets import loops_of

from adtransform import gradient, value_and_gradient
from adtransform.ir import switches

rng = np.random.default_rng(0)


def pair_energy(points):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i):
            square = 0.0
            for k in range(3):
                square += (points[i, k] - points[j, k]) ** 2
            energy += math.exp(-square)
    return energy


def rotate(p, steps):
    state = np.array([1.0, 0.0])
    for _ in range(steps):
        state = state + p * np.array([state[1], -state[0]])
    return state[0]


def likelihood(p, data):
    return np.sum(np.log(1.0 + np.exp(p[0] * data + p[1])) * data)


def chain(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += math.sin(x[i + 1] * x[i])
    return total


def upwind(start, steps):
    u = start
    for _ in range(steps):
        new = u.copy()
        for i in range(1, len(u) - 1):
            new[i] -= 0.1 * u[i] * (u[i] - u[i - 1] if u[i] > 0 else u[i + 1] - u[i])
        new /= np.sum(new * new)
        u = new
    return u[3]


def reacting(start, steps):
    u, v = start.copy(), np.cos(start)
    for _ in range(steps):
        u[1:-1] += 0.1 * u[1:-1] * (u[2:] - u[:-2]) * (1.0 - v[1:-1] ** 2)
        v *= 1.0 - 0.01 * u * u * v
    return np.sum(u * v)


def packed_triangle(entries, n):
    row, entry = np.sin(entries[:n]), 0
    result = np.zeros(n)
    for j in range(n):
        row[j] *= entries[entry]
        for i in range(j + 2, n):
            result[i] += entries[entry] * row[j]
            entry += 2
    return np.sum(result**2) * entry


def compound(p, shocks):
    total = 0.0
    for path in shocks:
        price = 1.0
        for shock in path:
            price = 0.5 * price * math.exp(p * shock) + 0.1
        total += price
    return total**2


def leapfrog(speed, steps):
    before, now, after = np.zeros(len(speed)), np.sin(speed), np.zeros(len(speed))
    for _ in range(steps):
        for i in range(1, len(speed) - 1):
            curvature = now[i - 1] - 2.0 * now[i] + now[i + 1]
            after[i] = 2.0 * now[i] - before[i] + 0.1 * speed[i] ** 2 * curvature
        before, now, after = now, after, before
    return now @ now


def separable(x):
    total = 0.0
    for i in range(len(x)):
        total += math.sin(x[i])
    return total


SQUARE = rng.normal(size=(11, 11))
POINTS, DATA = rng.normal(size=(400, 3)), rng.normal(size=50_000)
WIDE = rng.normal(size=(30, 11))
SHOWN_BY = {
    "summing": (chain, DATA),
    "detaching": (upwind, DATA[:20], 5),
    "counters": (packed_triangle, DATA[:90], 9),
    "selecting": (upwind, DATA[:20], 5),
    "unrolling": (pair_energy, POINTS),
    "short_arrays": (rotate, np.array([0.1, 0.2]), 30),
    "blocking": (likelihood, np.array([0.3, 0.1]), DATA),
    "preallocation": (rotate, np.array([0.1, 0.2]), 30),
    "states": (reacting, DATA[:20], 5),
    "threads": (compound, 0.2, rng.normal(size=(2000, 100))),
    "fusion": (likelihood, np.array([0.3, 0.1]), DATA),
    "hoisting": (chain, DATA),
    "vectorising": (chain, DATA),
    "regrouping": (rotate, np.array([0.1, 0.2]), 30),
    "shifts": (lambda x: np.max(x) + np.log(np.sum(np.exp(x - np.max(x)))), DATA),
    "contractions": (gram, SQUARE),
    "privatization": (scratch, SQUARE),
    "searches": (nearest, SQUARE),
    "open_sums": (lambda x: chain(x) ** 2, DATA),
    "extremes": (chamfer, SQUARE),
    "first_writes": (scratch, SQUARE),
    "forwards": (upwind, DATA[:20], 5),
    "overlaps": (leapfrog, DATA[:40], 7),
    "clearing": (separable, DATA),
    "rows": (lambda a: np.sum((a @ a) ** 2), rng.normal(size=(50, 3, 3))),
    "jamming": (powers, SQUARE),
    "remainders": (lambda a: np.sum(np.sqrt(np.abs(a / (1 + a * a)) + a[0] ** 2) * a[1]), WIDE),
    "short_sums": (lambda a: np.sum(np.sin(POINTS @ a) ** 2), rng.normal(size=(3, 20))),
    "haste": (lambda x: np.sum(np.cbrt(x)[1:] ** 4), DATA),
}


def natively(function, *args):
    """The gradient, which must not have come from Python, and the native source."""
    derivative = gradient(lambda *a: function(*a), mode="reverse", backend="numba")
    result, runner = derivative(*args), derivative._runners[0]
    assert runner.seconds_in_python == 0
    return result, loops_of(runner.program, runner.is_optimistic)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*switches.NAMES} - {"sharing", "lanes"}))
def test_each_optimisation_changes_the_code_and_not_the_result(name, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    function, *args = SHOWN_BY[name]
    on, source_on = natively(function, *args)
    monkeypatch.setenv("ADTRANSFORM_OFF", name)
    off, source_off = natively(function, *args)
    assert source_on != source_off
    assert_close(on, off, rtol=1e-10)
    assert_close(on, gradient(function, backend="numpy")(*args), rtol=1e-10)


def test_an_unknown_switch_is_refused(monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_OFF", "fussion")
    with pytest.raises(ValueError, match="not 'fussion'"):
        gradient(chain)(np.ones(3))


def risky(x, k, n):
    return math.log(x[k]) / (n - 1) * float(2**n)


def test_what_native_code_cannot_do_is_left_to_python():
    derivative, x = gradient(risky, backend="numba"), np.array([2.0, -1.0])
    assert derivative(x, 0, 3).tolist() == [2.0, 0.0]
    assert derivative(x, -2, 70)[0] == pytest.approx(2**69 / 69)
    for args, error in [((2, 3), IndexError), ((1, 3), ValueError), ((0, 1), ZeroDivisionError)]:
        with pytest.raises(error):
            derivative(x, *args)


def product(a, b):
    return np.sum(np.sin(a * b))


def test_lengths_of_one_are_broadcast_by_the_general_variant():
    derivative, b = gradient(product, backend="numba"), np.arange(12.0)
    assert_close(derivative(b, b), b * np.cos(b * b))
    assert_close(derivative(np.array([2.0]), b), np.sum(b * np.cos(2 * b)))
    assert_close(derivative(b, b * 1e7), b * 1e7 * np.cos(b * (b * 1e7)))
    assert derivative._runners[0].seconds_in_python == 0


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("lengths", [(4, 3), (3, 4), (20, 3)])
def test_short_lengths_that_clash_raise(mode, lengths):
    def looped(a, b):
        return sum(product(a, b * k) for k in range(len(a)))

    with pytest.raises(ValueError, match="broadcast"):
        gradient(looped, mode=mode, backend="numba")(*map(np.ones, lengths))


def test_buffers_that_take_turns_are_not_reused_while_they_are_read():
    def nested(x, rounds, steps):
        u = x * x
        for _ in range(rounds):
            for _ in range(steps):
                u = 0.5 * np.sin(u[::-1]) + x
        return np.sum(u * u)

    want = gradient(nested, backend="numpy")(DATA[:20], 3, 3)
    assert_close(natively(nested, DATA[:20], 3, 3)[0], want, rtol=1e-10)


def with_eigenvalues(m, steps):
    total = 0.0
    for k in range(steps):
        total += np.linalg.eigvalsh(m * k)[-1]
    return total


def test_native_code_calls_python_for_what_it_lacks():
    m = np.diag(np.arange(5.0))
    assert_close(natively(with_eigenvalues, m, 4)[0], np.diag([0, 0, 0, 0, 6.0]))


def test_threads_give_the_same_bits_each_time_and_from_any_thread(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    derivative = value_and_gradient(lambda points: pair_energy(points), backend="numba")
    points = rng.normal(size=(700, 3))
    value, first = derivative(points)
    with ThreadPoolExecutor(4) as pool:
        for again in pool.map(derivative, [points] * 8):
            assert again[0] == value
            assert np.array_equal(again[1], first)


def settle(rate):
    level = 1.0
    while level > 0.5:
        level *= 1.0 - rate
    return level


def test_a_long_while_loop_is_compiled_during_its_first_call():
    derivative = gradient(settle)
    assert derivative(0.25) == -3 * 0.75**2
    assert derivative._runners[0].native is None
    assert derivative(1e-8) == pytest.approx(-0.5 * math.log(2) * 1e8, rel=1e-6)
    assert derivative._runners[0].native


def test_equal_derivatives_of_a_modules_function_share_their_programs():
    first, again, other = gradient(product), gradient(product), gradient(product, wrt=1)
    assert (first(2.0, 0.0), again(2.0, 0.0), other(2.0, 0.0)) == (0.0, 0.0, 2.0)
    assert again._runners is first._runners
    assert other._runners is not first._runners
