"""Compiling under `auto`: what goes on meanwhile, and which code is kept.

A gate holds each compilation open, so nothing here depends on how long anything takes.
"""

import gc
import math
import os
import subprocess
import sys
import textwrap
import threading
import warnings

import numpy as np
import pytest

from adtransform import finish_compiling, gradient, vjp
from adtransform.driver import contest, dispatch, fingerprints, machine_code
from adtransform.driver.background import Job
from adtransform.llvm import workers

X = np.linspace(0.1, 0.9, 30)


def waves(x):
    total = 0.0
    for value in x:
        total += math.sin(value)
    return total


def is_native(slope, *args):
    return slope.explain(*args).splitlines()[1].startswith("Back end: native")


@pytest.fixture
def eager(monkeypatch, tmp_path):
    monkeypatch.setattr(dispatch, "SECONDS_BEFORE_COMPILING", 0.0)
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    yield
    finish_compiling()


@pytest.fixture
def gate(eager, monkeypatch):
    reached, opened, receive = threading.Event(), threading.Event(), workers.Worker.receive

    def held(worker):
        reached.set()
        assert opened.wait(120)
        return receive(worker)

    monkeypatch.setattr(workers.Worker, "receive", held)
    yield reached, opened
    opened.set()


def test_calls_and_other_derivatives_go_on_while_it_compiles(gate):
    reached, opened = gate
    slope, settings = gradient(lambda x: waves(x)), (sys.getrecursionlimit(), [*warnings.filters])
    interval = sys.getswitchinterval()
    slope(X), slope(X)
    assert reached.wait(120)
    for _ in range(100):
        np.testing.assert_allclose(slope(X), np.cos(X))
    assert gradient(lambda x: x**3, backend="numpy")(2.0) == 12
    assert not is_native(slope, X)
    assert gc.isenabled() and settings == (sys.getrecursionlimit(), warnings.filters)
    opened.set()
    finish_compiling()
    assert is_native(slope, X) and sys.getswitchinterval() == interval
    np.testing.assert_allclose(slope(X), np.cos(X))


def test_a_site_that_only_the_native_program_has_met_is_learned():
    def square(x):
        with np.errstate(**np.geterr()):
            return x * x

    assert gradient(square, backend="numba")(2.0) == 4.0


def test_a_job_that_is_waited_for_does_not_queue():
    opened, order = threading.Event(), []
    first = Job("first", lambda: opened.wait(120) and order.append(1))
    queued, urgent = (Job("later", lambda k=k: order.append(k)) for k in (2, 3))
    urgent.wait()
    assert order == [3] and not first.is_done and not queued.is_done
    opened.set()
    finish_compiling()
    assert order == [3, 1, 2]


def test_a_global_that_changes_meanwhile_is_not_stale(gate):
    reached, opened = gate
    options = {"function": math.sin}
    slope, x = gradient(lambda x: sum(options["function"](v) for v in x)), X[:3]
    slope(x), slope(x)
    assert reached.wait(120)
    options["function"] = math.exp
    opened.set()
    finish_compiling()
    np.testing.assert_allclose(slope(x), np.exp(x))
    options["function"] = math.sin
    np.testing.assert_allclose(slope(X[:4]), np.cos(X[:4]))
    np.testing.assert_allclose(slope(x), np.cos(x))


def test_a_compiler_that_dies_leaves_the_numpy_code(eager, monkeypatch):
    send = workers.Worker.send
    monkeypatch.setattr(workers.Worker, "send", lambda w, *job: (w.process.kill(), send(w, *job)))
    slope = gradient(lambda x: waves(x))
    for _ in range(4):
        np.testing.assert_allclose(slope(X), np.cos(X))
        finish_compiling()
    assert "NumPy, because LLVM could not compile" in slope.explain(X)


def test_without_an_interpreter_to_start_it_compiles_in_this_process(eager, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/usr/bin/some-application")
    np.testing.assert_allclose(gradient(lambda x: waves(x), backend="numba")(X), np.cos(X))


@pytest.mark.parametrize(("native_seconds", "is_kept"), [(0.1, True), (0.9, True), (2.0, False)])
def test_the_faster_code_is_kept(eager, monkeypatch, native_seconds, is_kept):
    note, ran = contest.Contest.note, []
    monkeypatch.setattr(
        contest.Contest,
        "note",
        lambda self, work, native, _: note(self, work, native, native_seconds if native else 1.0),
    )
    note_python = contest.Contest.note_python
    monkeypatch.setattr(
        contest.Contest, "note_python", lambda s, work, _: note_python(s, work, 1.0)
    )
    load = machine_code.as_builtin

    def counted(*args):
        function = load(*args)
        return lambda *given: (ran.append(1), function(*given))[1]

    monkeypatch.setattr(machine_code, "as_builtin", counted)
    slope, large = gradient(lambda x: np.sum(np.sin(x))), np.linspace(0, 1, 1000)
    for _ in range(10):
        np.testing.assert_allclose(slope(large), np.cos(large))
        finish_compiling()
    ran.clear()
    np.testing.assert_allclose(slope(large), np.cos(large))
    assert len(ran) == is_kept == is_native(slope, large)
    np.testing.assert_allclose(slope(X), np.cos(X))
    assert len(ran) == is_kept + 1  # far smaller inputs stay native


def test_a_pullback_gets_careful_without_waiting(eager):
    def f(x):
        return np.where(x > 0, np.sqrt(x), 0.0)

    pull, x = vjp(f), np.array([-1.0, 4.0] * 10)
    with np.errstate(invalid="ignore"):
        for _ in range(6):
            np.testing.assert_allclose(pull(x)[1](np.ones(20)), [0, 0.25] * 10)
            finish_compiling()


SCRIPT = """
    import atexit, math, os, threading, time
    import numpy as np
    from adtransform import finish_compiling, gradient
    from adtransform.driver import dispatch
    from adtransform.llvm import workers

    def waves(x):
        return sum(math.sin(value) for value in x)

    dispatch.SECONDS_BEFORE_COMPILING = 0.0
    reached, receive = threading.Event(), workers.Worker.receive
    workers.Worker.receive = lambda worker: (reached.set(), time.sleep(600))
    slope, x = gradient(waves), np.zeros(30)
    slope(x), slope(x)
    reached.wait()
    workers.Worker.receive = receive
"""


def output_of(tmp_path, ending):
    (tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT) + textwrap.dedent(ending))
    environment = {**os.environ, "ADTRANSFORM_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", tmp_path / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_python_exits_in_the_middle_of_a_compilation(tmp_path):
    assert output_of(tmp_path, "print(slope(x).sum())") == ["30.0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_of_a_fork_compiles_for_itself(tmp_path):
    forking = """
        if os.fork() == 0:
            slope(x), finish_compiling()
            print(slope(x).sum(), slope.explain(x).split("Back end: ")[1][:6], flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(tmp_path, forking) == ["30.0", "native"]


VARIANTS = [
    (lambda x: np.sum(np.sin(x) * 2.0), X),
    (lambda x: np.sum(np.sin(x) * 3.0), X),
    (lambda x: np.sum(np.cos(x) * 2.0), X),
    (lambda x: np.sum(np.sin(x) * 2.0), X.astype(np.float32)),
    (lambda x: np.sum(np.sin(x)[1:] * 2.0), X),
    (lambda x: np.sum(np.sin(x)[:-1] * 2.0), X),
    (lambda x: np.sum(np.sin(x) * 2.0), X[:3]),
    (lambda x: np.sum(np.sin(x) * 2.0), X[:4]),
    (lambda x: np.sum(np.sin(x) * 2.0), X.reshape(5, 6)),
    (lambda x: np.sum(np.sum(x, axis=0) ** 2), X.reshape(5, 6)),
    (lambda x: np.sum(np.sum(x, axis=1) ** 2), X.reshape(5, 6)),
    (lambda x: np.linalg.eigvalsh(np.diag(x))[0], X),
    (lambda x: np.linalg.eigvalsh(np.diag(x))[-1], X),
]


@pytest.mark.slow
def test_the_cache_tells_programs_apart_and_spares_their_lowering(eager, monkeypatch):
    monkeypatch.setattr(fingerprints, "of_compiler", lambda: "as it is now")
    for is_warm in (False, True):
        if is_warm:
            monkeypatch.setattr(machine_code, "_compiled", None)
        for function, x in VARIANTS:
            found = gradient(function, backend="numba")(x)
            np.testing.assert_allclose(
                found, gradient(function, backend="numpy")(x), rtol=1e-6, atol=1e-12
            )


def test_a_compiler_that_was_edited_after_its_import_has_no_fingerprint(monkeypatch):
    monkeypatch.setattr(fingerprints, "_IMPORTED_AT", 0.0)
    assert fingerprints.of_compiler.__wrapped__() is None
    monkeypatch.setattr(fingerprints, "_IMPORTED_AT", math.inf)
    assert len(fingerprints.of_compiler.__wrapped__()) == 64
