"""Native code that stops early: what it frees, what it raises, and what it leaves to Python."""

import contextlib
import functools
import gc
import math
import signal
import subprocess
import sys
import textwrap
import warnings

import numba
import numpy as np
import pytest
import targets
from numba.core.runtime import _nrt_python as counters

from adtransform import NotNativeError, derivative, gradient
from adtransform.lower import splitting

SLOW = pytest.mark.slow
X = np.linspace(0.1, 0.9, 30)
needs_alarms = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")


@pytest.fixture(params=["llvm", pytest.param("numba", marks=SLOW)])
def nothing_leaks(request, monkeypatch):
    if request.param == "llvm":
        targets.count_blocks(monkeypatch)
    else:
        targets.through_numba(monkeypatch)

    def counts():
        gc.collect()
        made, freed = counters.memsys_get_stats_mi_alloc(), counters.memsys_get_stats_mi_free()
        return np.array([made, freed]) + targets.blocks

    @contextlib.contextmanager
    def watching():
        counters.memsys_enable_stats()
        before = counts()
        try:
            yield
            made, freed = counts() - before
            assert made == freed > 0
        finally:
            counters.memsys_disable_stats()

    return watching


def in_a_process(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    return subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=200)


def nested(x, depth, place, size):
    y = np.sin(x)
    if depth == 0:
        return y[place] + np.sum(np.full(size, y[0]) * np.cumsum(np.ones(size)))
    return nested(y, depth - 1, place, size) * np.sum(y)


def factorised(x, steps, place, size):
    total = 0.0
    for _ in range(steps):
        x = np.sin(x)
        total += np.linalg.cholesky(np.diag(x) * (50 - place))[0, 0]
    return total + np.sum(np.cumsum(np.full(size, x[0]))) + np.sum(x)


@pytest.mark.parametrize(
    ("function", "error", "in_parts"),
    [
        (nested, IndexError, False),
        pytest.param(factorised, np.linalg.LinAlgError, False, marks=SLOW),
        pytest.param(factorised, np.linalg.LinAlgError, True, marks=SLOW),
    ],
)
def test_a_failure_at_any_depth_leaks_nothing(
    function, error, in_parts, monkeypatch, nothing_leaks
):
    if in_parts:
        monkeypatch.setattr(splitting, "LONGEST_WHOLE", 30)
        monkeypatch.setattr(splitting, "LONGEST_PART", 24)
    slope = gradient(lambda *a: function(*a), mode="reverse", backend="numba")
    want = gradient(function, backend="numpy")(X, 3, 0, 2)
    np.testing.assert_allclose(slope(X, 3, 0, 2), want)
    with nothing_leaks(), pytest.raises(MemoryError):
        slope(X, 3, 0, 2**39)
    with nothing_leaks(), pytest.raises(error):
        slope(X, 3, 99, 2)


@SLOW
def test_threads_that_run_out_of_memory_leak_nothing(monkeypatch, nothing_leaks):
    def rows(x, size):
        total = 0.0
        for i in range(len(x)):
            total += np.cumsum(np.exp(np.full(size, x[i])))[-1] ** 2
        return total

    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    slope = gradient(rows, mode="reverse", backend="numba")
    np.testing.assert_allclose(slope(X, 2), 8 * np.exp(2 * X))
    with nothing_leaks(), pytest.raises(MemoryError):
        slope(X, 2**39)


@SLOW
@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_a_tape_of_numbers_that_cannot_grow_is_freed(tmp_path):
    script = """
        import math, resource
        from adtransform import TapeMemoryError, gradient

        def spin(x, end):
            t = 0.0
            while t < end:
                x, t = x - 1e-9 * x * x, t + 1.0
            return x

        slope = gradient(spin, mode="reverse", backend="numba")
        slope(0.0, 3.0)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20, -1))
        for _ in range(3):
            try:
                slope(0.0, 1e12)
            except TapeMemoryError:
                print(slope(0.0, 1e7))
    """
    assert in_a_process(tmp_path, script).split() == ["1.0"] * 3


@SLOW
def test_a_complex_division_by_zero_is_numpys(nothing_leaks):
    slope = gradient(lambda x, z: np.sum(np.real(np.sin(x) / z)[1:]), backend="numba")
    with nothing_leaks():
        np.testing.assert_allclose(
            slope(X, np.arange(30) + 0j)[1:], np.cos(X[1:]) / np.arange(1, 30)
        )
    assert slope._runners[0].seconds_in_python == 0


def spinning(x, steps):
    u = np.full(500, x)
    for _ in range(steps):
        u = np.sin(u + x)
    return np.sum(u)


def calling_python(x, steps):
    total = 0.0
    for k in range(steps):
        total += np.linalg.eigvalsh(np.eye(20) * (x + k))[0]
    return total


def forgetful(error, number, frame):
    del number, frame
    raise error


class Leaving:
    def __init__(self, error):
        self.error = error

    def __call__(self, *given):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        raise self.error


@contextlib.contextmanager
def alarm(handler, seconds):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.sampled(3)
@needs_alarms
@pytest.mark.parametrize("function", [spinning, pytest.param(calling_python, marks=SLOW)])
@pytest.mark.parametrize("kind", [ValueError, RecursionError, MemoryError, KeyboardInterrupt])
def test_whatever_a_signal_handler_raises_arrives(function, kind, nothing_leaks):
    slope, error = derivative(lambda *a: function(*a), mode="forward", backend="numba"), kind()
    slope(0.3, 2)
    for handler in (functools.partial(forgetful, error), Leaving(error)):
        with nothing_leaks(), np.errstate():  # the handler may leave one of NumPy's open
            with pytest.raises(kind) as caught, alarm(handler, 0.08):
                slope(0.3, 10**11)
            assert caught.value is error
            error.__traceback__ = caught = None  # its frames hold a callback's arguments


@needs_alarms
def test_a_signal_during_a_short_call_is_not_lost():
    slope = derivative(lambda x: np.sin(x * X), mode="forward", backend="numba")
    slope(0.3)
    for _ in range(50):
        with pytest.raises(ValueError, match="late"), alarm(Leaving(ValueError("late")), 2e-4):
            for _ in range(10**6):
                slope(0.3)


@SLOW
@pytest.mark.parametrize("kilobytes", [64, 256])
def test_recursion_on_a_small_stack(tmp_path, kilobytes):
    script = f"""
        import threading, numpy as np
        from adtransform import gradient

        def f(x, n):
            if n == 0:
                return np.sum(x)
            a, b, c = np.sin(x), np.cos(x), np.tanh(x)
            return f(x, n - 1) + 0.0 * np.sum(a * b) * np.sum(b * c) + x[0]

        slope, x = gradient(f, backend="numba", mode="reverse"), np.ones(30)
        slope(x, 10)
        threading.stack_size({kilobytes} * 1024)
        thread = threading.Thread(target=lambda: print(slope(x, 900)[0], slope(x, 2)[0]))
        thread.start()
        thread.join()
    """
    assert in_a_process(tmp_path, script) == "901.0 3.0\n"


def logarithms(x):
    return np.sum(np.log(x) ** 2)


def test_the_callers_errstate_and_filters_apply():
    slope, x, seen = gradient(logarithms, backend="numba"), np.array([1.0, -1.0]), []
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(slope(x)[1])
        with np.errstate(invalid="raise"):
            assert slope(np.ones(2)).tolist() == [0, 0]
            with pytest.raises(FloatingPointError):
                slope(x)
        with np.errstate(invalid="call", call=lambda kind, _: seen.append(kind)):
            slope(x)
        assert "invalid value" in seen
        warnings.filterwarnings("error", "invalid", RuntimeWarning)
        with pytest.raises(RuntimeWarning):
            slope(x)
        before = slope._runners[0].seconds_in_python
        with np.errstate(all="ignore"):
            assert np.isnan(slope(x)[1])
        assert slope._runners[0].seconds_in_python == before


@pytest.mark.filterwarnings("error")
def test_code_without_numpy_stays_native_under_strict_filters():
    slope = gradient(lambda x: math.sin(x) * x, backend="numba")
    assert (slope(0.0), slope._runners[0].seconds_in_python) == (0, 0)


@SLOW
def test_a_filter_that_the_function_sets_itself_applies():
    def strict(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return np.sum(np.exp(x))

    slope = gradient(strict, backend="numba")
    before = list(warnings.filters)
    assert slope(np.zeros(2)).tolist() == [1, 1]
    assert warnings.filters == before
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning):
        slope(np.full(2, 800.0))


@SLOW
def test_a_built_module_keeps_the_same_promises(tmp_path):
    model = """
        import numpy as np
        def f(x: "float64[:]"):
            return np.sum(np.log(x)) * (2.0 if np.sum(np.exp(x)) ** 2 > x @ x else 3.0)
    """
    (tmp_path / "model.py").write_text(textwrap.dedent(model))
    command = ["-m", "adtransform", "build", "model.py:f", "--backend", "numba", "-o", "built.py"]
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    script = """
        import sys, numpy as np
        sys.modules["adtransform"] = None
        from built import f_dx
        print(f_dx(np.ones(30))[0])
        with np.errstate(all="raise"):
            try:
                f_dx(np.zeros(30))
            except FloatingPointError:
                print("raised")
    """
    assert in_a_process(tmp_path, script).split() == ["2.0", "raised"]


def test_without_numbas_compiler(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    with pytest.raises(NotNativeError, match="NUMBA_DISABLE_JIT"):
        gradient(lambda x: x * x, backend="numba")(1.0)
