"""Calls as programs really make them: from threads, nested, on odd arrays, often, and cut short."""

import gc
import math
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from differences import assert_close

from adtransform import DifferentiationError, derivative, gradient, stop_gradient
from adtransform.driver import status
from adtransform.driver.turns import compiling

BACKENDS = pytest.mark.parametrize("backend", ["numpy", "numba"])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def smoothed(a, b):
    a[0] = a[0] * b[0]
    return np.sum(a * a * b)


def expected(a, b):
    slopes = 2.0 * a * b
    slopes[0] *= b[0] ** 2
    return slopes


def odd_arrays():
    plain = np.arange(1.0, 13.0).reshape(3, 4)
    frozen = plain.copy()
    frozen.flags.writeable = False
    records = np.zeros((3, 4), [("flag", "u1"), ("value", "f8")])
    records["value"] = plain
    yield from (plain, frozen, np.asfortranarray(plain), plain[::-1, ::-1], records["value"])
    yield from (np.repeat(plain, 3, axis=1)[:, 1::3], np.broadcast_to(plain[0], (3, 4)))
    yield plain.astype(">f8")


@BACKENDS
def test_read_only_strided_and_misaligned_arrays(backend):
    slope = gradient(smoothed, backend=backend)
    for array in odd_arrays():
        before = array.copy()
        if backend == "numba" and not array.dtype.isnative:
            with pytest.raises(DifferentiationError, match="it has no byte-swapped float64"):
                slope(array, array[::-1].copy())
            continue
        if array.flags.writeable:
            assert_close(slope(array, before[::-1]), expected(before, before[::-1]))
        else:
            with pytest.raises(ValueError, match="read-only"):
                slope(array, before[::-1])
        assert_close(slope(before.copy(), array), expected(before, before))
        assert np.array_equal(array, before)


@BACKENDS
def test_one_array_passed_twice(backend):
    x = np.array([1.0, 2.0])
    both = gradient(lambda a, b: np.sum(a * a * b), wrt=(0, 1), backend=backend)
    assert_close(both(x, x), (2 * x * x, x * x))
    with pytest.raises(DifferentiationError, match="a and b share memory"):
        gradient(smoothed, backend=backend)(x, x)
    assert x.tolist() == [1, 2]


def test_many_threads_while_it_compiles_and_changes_back_end():
    def waves(x, count):
        total = 0.0
        for k in range(count):
            total += np.sum(np.sin(k * x))
        return total

    slope, start = gradient(waves), threading.Barrier(8)

    def work(number):
        x = [0.0, np.zeros(20), np.zeros((3, 9)), np.zeros(20, np.float32)][number % 4]
        count = 30_000 if number % 4 == 1 else 30
        start.wait()
        return all(np.all(slope(x, count) == count * (count - 1) / 2) for _ in range(3))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


@BACKENDS
def test_a_call_from_inside_the_same_call(backend):
    class Hook:
        """Python that is kept as written, and that calls the derivative again."""

        def __call__(self, x, depth):
            return eval(
                "slope(x, depth - 1) if depth else 1.0", {"slope": slope, "x": x, "depth": depth}
            )

    def f(x, depth):
        return x * x * float(Hook()(stop_gradient(x), depth))

    slope = derivative(f, backend=backend)
    assert slope(3.0, 2) == 6**3


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_compiles():
    has_started = threading.Event()

    def compile_slowly():
        with compiling():
            has_started.set()
            time.sleep(0.2)

    threading.Thread(target=compile_slowly).start()
    has_started.wait()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(int(derivative(lambda x: x**3)(2.0)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def damped(x, steps):
    for _ in range(steps):
        x = np.sin(x) * math.sqrt(x[0])
    return np.sum(x)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("backend", "calls"), [("auto", 1_000_000), ("numpy", 50_000)])
def test_memory_does_not_grow(backend, calls):
    slope, x = gradient(damped, backend=backend), np.full(20, 0.5)

    def run(count):
        for k in range(count):
            slope(x, 2)
            if k % 100 == 0:
                with pytest.raises(ValueError):
                    slope(-x, 2)

    run(30_000)
    before = resident_bytes()
    run(calls)
    assert resident_bytes() - before < 2**20


def recurrence(x, n):
    for _ in range(n):
        x = math.sin(x) + 0.1
    return x


def series(x, n):
    total = 0.0
    for k in range(n):
        total += np.sin(x * k)
    return total


def shared(x, n):
    total = 0.0
    for k in range(n // 1000):
        for i in range(len(x)):
            total += math.sin(x[i] * k)
    return total


def branching(x, n):
    return x if n < 2 else branching(x, n // 2) * branching(x, n // 2 - 1)


def products(x, n):
    power = np.eye(len(x))
    for _ in range(n):
        power = power @ power
    return np.sum(power * x)


def alarm(number, frame):
    raise TimeoutError("too slow")


@posix_only
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (recurrence, 0.5),
        pytest.param(series, 0.5, marks=pytest.mark.slow),
        pytest.param(shared, np.ones(1000), marks=pytest.mark.slow),
        pytest.param(branching, 1.0, marks=pytest.mark.slow),
        pytest.param(products, np.ones(50), marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("handler", "error"), [(signal.default_int_handler, KeyboardInterrupt), (alarm, TimeoutError)]
)
def test_a_signal_stops_a_native_call_that_would_take_hours(
    function, x, handler, error, monkeypatch
):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    slope = derivative(function, backend="numba")
    before = slope(x, 2000)
    previous = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(error):
            timer.start()
            slope(x, 10**12)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert np.array_equal(slope(x, 2000), before)


@posix_only
def test_a_long_compilation_shows_a_line_on_a_terminal_and_wipes_it(monkeypatch, capsys):
    monkeypatch.setattr(status, "SECONDS_OF_SILENCE", 0.0)
    assert derivative(lambda x: x * x)(3.0) == 6
    assert capsys.readouterr().err == ""
    reader, writer = os.openpty()
    with open(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        assert gradient(lambda x: x**3, backend="numba")(2.0) == 12
        time.sleep(0.05)
        shown = os.read(reader, 1000).decode()
    os.close(reader)
    line = "adtransform: compiling function_dx..."
    assert shown.endswith(f"{line}\r{' ' * len(line)}\r")
