"""Side effects happen once for each call, in order, and values are learnt at dynamic sites."""

import collections
import contextlib
import fractions
import logging
import math
import random
import threading

import numpy as np
import pytest
import scipy.sparse
from agreement import V, W, at
from differences import assert_close

from adtransform import DifferentiationError, gradient, jacobian, stop_gradient

MODES = ("forward", "reverse")
CALLS = 0
HISTORY = []
STATS = {"calls": 0}


@pytest.mark.parametrize("mode", MODES)
def test_prints_once_and_in_order(mode, capsys):
    def f(x):
        print("start")
        for k, value in enumerate(x):
            if value < 0:
                print(f"{k}: {value:.1f}", end="; ")
        return np.sin(x) * x

    jacobian(f, mode=mode, backend="numpy")(V)
    assert capsys.readouterr().out == "start\n1: -1.3; "


def test_logs_once(caplog):
    log = logging.getLogger("model")

    def f(x):
        loss = np.sum(x**2)
        log.warning("loss %.2f", loss)
        return loss

    assert_close(gradient(f, backend="numpy")(V), 2 * V)
    assert caplog.messages == ["loss 6.75"]


@pytest.mark.parametrize("mode", MODES)
def test_draws_once_and_in_order(mode):
    def f(x, rng, other):
        order = np.arange(len(x))
        rng.shuffle(order)
        return x[order] * rng.normal(size=len(x)) * other.choice([1.0, 2.0]) * other.random()

    ours, theirs = ((np.random.default_rng(1), random.Random(2)) for _ in range(2))
    found = jacobian(f, mode=mode, backend="numpy")(V, *ours)
    assert_close(found @ V, f(V, *theirs))
    assert [each.random() for each in ours] == [each.random() for each in theirs]


def counted(x):
    global CALLS
    CALLS += 1
    STATS["calls"] += 1
    counted.calls += 1
    Model.made += 1
    HISTORY.append(np.sum(x**2))
    return x * CALLS * len({int(value) for value in W})


class Model:
    made = 0

    def __init__(self):
        self.evaluations, self.losses, self.best = 0, collections.deque(maxlen=5), None

    def loss(self, x):
        self.evaluations += 1
        loss = np.sum(x**2)
        self.losses.append(loss)
        if loss < 1:
            self.converged = True
        return loss


@pytest.mark.parametrize("mode", MODES)
def test_counters_and_logs_in_globals(mode):
    global CALLS
    CALLS = STATS["calls"] = counted.calls = Model.made = 0
    HISTORY.clear()
    derivative = jacobian(counted, mode=mode, backend="numpy")
    for call in (1, 2, 3):
        assert_close(derivative(V), 2 * call * np.eye(4))
        assert (CALLS, STATS["calls"], counted.calls, Model.made) == (call,) * 4
    assert pytest.approx([6.75] * 3) == HISTORY


def test_counters_and_logs_on_self():
    model = Model()
    derivative = gradient(model.loss, backend="numpy")
    assert_close(derivative(V), 2 * V)
    assert not hasattr(model, "converged")
    assert_close(derivative(0.1 * V), 0.2 * V)
    assert (model.evaluations, model.converged) == (2, True)
    assert list(model.losses) == pytest.approx([6.75, 0.0675])


def test_lazily_filled_cache():
    cache = {}

    def f(x):
        if "weights" not in cache:
            cache["weights"] = np.cos(np.arange(len(x)))
        cache["last"] = stop_gradient(x[0])
        return cache["weights"] @ x

    derivative = gradient(f, backend="numpy")
    for _ in range(2):
        assert_close(derivative(V), np.cos(np.arange(4)))
    assert cache["last"] == V[0]


def untranslatable(build):
    """What `build` makes, through code that has to be kept as written."""
    return eval("build()")


def test_new_kinds_at_a_site_do_not_repeat_effects(capsys):
    values = iter([2, 0.5, W, (1.0, 3), None])

    def f(x):
        print("before")
        value = next(values)
        if value is None:
            return x[0]
        return np.sum(x * (value[1] if isinstance(value, tuple) else value))

    derivative = gradient(f, backend="numpy")
    for expected in (np.full(4, 2), np.full(4, 0.5), W, np.full(4, 3), np.eye(4)[0]):
        assert_close(derivative(V), expected)
    assert capsys.readouterr().out == "before\n" * 5


def test_function_made_at_run_time_is_never_the_previous_one():
    gains = iter(range(1, 40))

    def build():
        gain = next(gains)
        return lambda t, power=gain + 1: gain * t**power

    derivative = gradient(lambda x: untranslatable(build)(x), backend="numpy")
    for gain in range(1, 20):
        assert derivative(1.0) == gain * (gain + 1)


def test_real_iterator_is_read_no_further_than_the_function_reads_it():
    def f(x, stream):
        for weight in stream:
            if weight > 2:
                return weight * x

    stream = iter([1.0, 3.0, 5.0])
    assert gradient(f, backend="numpy")(1.0, stream) == 3.0
    assert list(stream) == [5.0]


@at(0.7)
def test_fraction_as_a_constant(x):
    return x ** float(fractions.Fraction(1, 3) + 1)


@at(V)
def test_sparse_matrix_filled_before_it_is_used(x):
    matrix = scipy.sparse.lil_array((4, 4))
    for k in range(4):
        matrix[k, k - 1] = k + 1.0
    return matrix.tocsr() @ x**2


def changes_its_matrix(x):
    matrix = scipy.sparse.eye_array(4).tolil()
    for _ in range(2):
        x = matrix @ x
        matrix[0, 0] = 7.0
    return x.sum()


def stores_in_a_matrix(x):
    matrix = scipy.sparse.eye_array(2).tocsr()
    matrix[0, 0] = x[0]
    return matrix.sum() + x[1]


WORKSPACE = np.zeros(4)
STEP = 0


def read_workspace():
    return eval("WORKSPACE.sum()")


def passes_through_a_global_array(x):
    WORKSPACE[:] = x
    return read_workspace() + x[0]


def advance():
    exec("global STEP; STEP += 1")


def reads_what_unknown_code_changes(x):
    advance()
    return STEP * x[0]


class Found(Exception):
    pass


def passes_through_an_exception(x):
    try:
        for value in x:
            if value < 0:
                raise Found(value**2)
    except Found as found:
        return found.args[0] + x[0]


def interleaves_two_drawing_generators(x):
    rng = np.random.default_rng(0)
    return sum(a * b for a, b in zip((v * rng.normal() for v in x), (rng.normal() for _ in x)))


def changes_what_a_generator_has_read_ahead(x):
    work = x.copy()
    doubled = (2 * value for value in work)
    first = next(doubled)
    work[1] = first
    return next(doubled)


def grows_an_enumerated_list(x):
    work = [x[0], x[1]]
    for k, value in enumerate(work):
        if k < 2:
            work.append(value * x[2])
    return work[-1]


@pytest.mark.parametrize(
    "function",
    [
        changes_its_matrix,
        stores_in_a_matrix,
        passes_through_a_global_array,
        reads_what_unknown_code_changes,
        passes_through_an_exception,
        interleaves_two_drawing_generators,
        changes_what_a_generator_has_read_ahead,
        grows_an_enumerated_list,
    ],
)
def test_what_would_be_lost_is_refused(function):
    with pytest.raises(DifferentiationError) as caught:
        gradient(function, backend="numpy")(V)
    assert f"in {function.__name__}" in str(caught.value)


def test_prints_run_time_lists(capsys):
    def f(x):
        print(["up" if value > 0 else "down" for value in x], [{"k": k} for k in range(len(x))])
        return x @ x

    assert_close(gradient(f, backend="numpy")(V[:2]), 2 * V[:2])
    assert capsys.readouterr().out == "['up', 'down'] [{'k': 0}, {'k': 1}]\n"


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_clean_up_runs_when_an_exception_leaves_the_function(mode, capsys):
    lock = threading.Lock()

    def f(x, k):
        try:
            with lock:
                return math.log(x[k])
        finally:
            print("done")

    slope = gradient(f, mode=mode, backend="numpy")
    for k, error in [(1, ValueError), (2, IndexError)]:
        with pytest.raises(error):
            slope(np.array([2.0, -1.0]), k)
        assert not lock.locked()
    assert slope(np.array([2.0, -1.0]), 0).tolist() == [0.5, 0]
    assert capsys.readouterr().out == "done\n" * 3


def test_a_librarys_manager_can_swallow_an_exception():
    stack = contextlib.ExitStack()

    def f(x):
        y = x
        with stack:
            y = math.log(x)
        return y * x

    stack.push(lambda *_: True)
    assert gradient(f, backend="numpy")(-2.0) == -4
