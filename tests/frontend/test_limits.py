"""The stated limits: code below them works, and code past them is refused at its line."""

import math
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
from differences import assert_close, differences
from random_programs import load
from targets import loops_of

from adtransform import DifferentiationError, TapeMemoryError, derivative, gradient
from adtransform.frontend.core import context
from adtransform.lower import splitting


def function(*lines):
    return load("def f(x):\n" + textwrap.indent("\n".join(lines), "    ") + "\n")


def early_exits(count):
    steps = (f"if x > {count - k}:\n    return x * x\nx = x * 1.001" for k in range(count))
    return function(*steps, "return x")


def table(count):
    rows = (f"elif x < {k}:\n    y = {k} * x * x" for k in range(count))
    return function("if x < -1:\n    y = x", *rows, "return y")


@pytest.mark.sampled(3)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("make", [early_exits, table])
def test_more_branches_than_python_can_indent(make, mode):
    f = make(130)
    slope = derivative(f, mode=mode, backend="numpy")
    for x in (-3.5, 0.25, 20.5, 110.5):
        assert_close(slope(x), differences(f, (x,)))


@pytest.mark.slow
def test_the_deepest_nesting_works_on_a_thread_too():
    found = []
    thread = threading.Thread(
        target=lambda: found.append(gradient(table(290), mode="reverse")(200.5))
    )
    thread.start()
    thread.join()
    assert found == [2 * 201 * 200.5]


def test_branches_past_the_limit():
    with pytest.raises(DifferentiationError, match=r"more than 300 deep(.|\n)*elif x < 29\d"):
        derivative(table(2000))(1.0)


def nested_loops(count):
    helpers = [
        f"def g{k}(x, n):\n    for _ in range(n):\n        x = g{k + 1}(x, n)\n    return x"
        for k in range(count)
    ]
    return function(
        *helpers, f"def g{count}(x, n):\n    return math.sin(x)", "return g0(x, int(x))"
    )


def test_loops_at_the_limit():
    assert_close(gradient(nested_loops(20), mode="reverse", backend="numpy")(1.5), math.cos(1.5))
    with pytest.raises(DifferentiationError, match="loops nest more than 20 deep"):
        derivative(nested_loops(21), backend="numpy")(1.5)
    assert_close(derivative(nested_loops(21))(1.5), math.cos(1.5))  # machine code has no limit


def chain_of_calls(count):
    helpers = [f"def g{k}(x):\n    return g{k + 1}(x) * 1.01" for k in range(count)]
    return function(*helpers, f"g{count} = math.sin", "return g0(x)")


def test_calls_below_and_past_the_limit():
    assert_close(derivative(chain_of_calls(90))(0.0), 1.01**90)
    with pytest.raises(DifferentiationError, match=r"calls nest more than 100 deep(.|\n)*g99"):
        derivative(chain_of_calls(120))(0.0)


def test_inlining_that_would_never_end(monkeypatch):
    monkeypatch.setattr(context, "MOST_STEPS", 2000)
    body = "def g{0}(x):\n    print(end='')\n    return g{1}(x) + g{1}(-x)"
    helpers = [body.format(k, k + 1) for k in range(40)]
    with pytest.raises(DifferentiationError, match=r"more than 2,000 steps(.|\n)*g39"):
        derivative(function(*helpers, "g40 = math.cos", "return g0(x)"))(1.0)


def countdown(x, n):
    return x if n == 0 else math.sin(countdown(x, n - 1))


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_recursion_goes_as_deep_as_pythons_own(backend):
    slope = gradient(countdown, mode="reverse", backend=backend)
    assert slope(0.0, 700) == 1
    with pytest.raises(RecursionError):
        slope(0.0, 10**6)


@pytest.mark.slow
def test_five_thousand_statements():
    steps = ["a = math.sin(a) * b + 0.1", "b = 0.5 * a + math.cos(b)"] * 2500
    f = function("a, b = x", *steps, "return a * b + x[0] * x[1]")
    assert_close(
        gradient(f, backend="numpy")(np.array([0.3, 0.5])), differences(f, (np.array([0.3, 0.5]),))
    )


def chain(x, steps):
    u, total = x.copy(), 0.0
    for step in range(steps):
        u = np.sin(u) * x
        u[1:] += 0.1 * u[:-1]
        while total < step:
            total += 1.5 + u[step]
    return total * (u @ u)


@pytest.mark.slow
def test_native_code_that_is_cut_into_parts(monkeypatch):
    monkeypatch.setattr(splitting, "LONGEST_WHOLE", 30)
    monkeypatch.setattr(splitting, "LONGEST_PART", 24)
    x, slope = np.linspace(0.3, 0.7, 9), gradient(chain, backend="numba")
    assert "_part_2(" in loops_of(slope.program([x, 4]))
    assert_close(slope(x, 4), differences(chain, (x, 4)))
    with pytest.raises(IndexError):
        slope(x, 12)


def decay(x, steps):
    for _ in range(steps):
        x = math.sin(x)
    return x


def test_a_native_tape_that_does_not_fit():
    slope = gradient(decay, mode="reverse", backend="numba")
    with pytest.raises(TapeMemoryError, match=r"in range\(steps\)(.|\n)*checkpointed") as caught:
        slope(0.5, 2**39)
    assert isinstance(caught.value, MemoryError)
    assert slope(0.0, 3) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_a_python_tape_that_does_not_fit(tmp_path):
    script = """
        import resource
        import numpy as np
        from adtransform import checkpointed, gradient

        def decay(u, steps, loop):
            for _ in loop(range(steps)):
                u = np.sin(u)
            return np.sum(u)

        slope, u = gradient(decay, backend="numpy"), np.zeros(250_000)
        slope(u, 2, iter), slope(u, 2, checkpointed)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 120 * 2**20, -1))
        try:
            slope(u, 100, iter)
        except MemoryError as error:
            print(error)
        print(slope(u, 100, checkpointed).sum())
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    lines = subprocess.check_output(
        [sys.executable, tmp_path / "script.py"], text=True
    ).splitlines()
    assert "checkpointed" in lines[-2]
    assert lines[-1] == "250000.0"
