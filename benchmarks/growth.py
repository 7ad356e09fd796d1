"""Jobs that can be made any size. Each function returns the seconds and the bytes that one took."""

import functools
import linecache
import math

import numpy as np

from adtransform import gradient
from benchmarks import workloads
from benchmarks.measuring import peak_bytes, peaks_of_children, seconds_per_call, timed, warm_up

STEPS = {
    "scalar": ["a = math.sin(a) * b + 0.1", "b = 0.5 * a + math.cos(b)"],
    "array": ["u = np.sin(u) * x", "u[1:] += 0.1 * u[:-1]", "a = a * u[0]"],
    "control": ["if a > b: a = math.sin(a) * b", "for i in range(len(x)): b = math.cos(b) * x[i]"],
}


def long_function(kind, count):
    steps = STEPS[kind]
    lines = ["def f(x):", "a, b, u = x[0], x[1], x.copy()"]
    lines += [steps[k % len(steps)] for k in range(count // (2 if kind == "control" else 1))]
    source, file = "\n    ".join([*lines, "return a * b\n"]), f"<{kind} {count}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": np, "math": math, "__name__": "long"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["f"]


def compiling(kind, backend, count):
    x, times = np.linspace(0.3, 0.7, 9), []
    gradient(long_function(kind, 4), backend=backend)(x)  # loads the rules, and LLVM
    slope = gradient(long_function(kind, count), backend=backend)
    with peaks_of_children() as children:
        memory = peak_bytes(lambda: times.append(timed(lambda: slope(x))[0]))
    if memory is None:
        return times[0], None
    assert children or backend == "numpy", "the processes that compile were not seen"
    return times[0], memory + sum(children)


ARGUMENTS = {
    "rosenbrock_loop": (lambda rng, n: (rng.normal(size=n),), 1_000_000),
    "ode_fit": (
        lambda rng, n: (np.array([1.1, 0.4, 0.1, 0.4]), rng.normal(size=(n, 2)), 10 / n),
        20_000,
    ),
    "heat_inverse": (
        lambda rng, n: (0.2 * rng.random((254, 254)), rng.normal(size=(256, 256)), n),
        100,
    ),
}


def workload(name, size):
    arguments = ARGUMENTS[name][0](np.random.default_rng(0), size)
    call = functools.partial(gradient(getattr(workloads, name)), *arguments)
    call()
    warm_up(call)
    return seconds_per_call(call, quick=True)[0], peak_bytes(call)


CASES = {"First result, array statements": (functools.partial(compiling, "array", "numpy"), 500)}
CASES |= {
    f"First native result, {kind} statements": (functools.partial(compiling, kind, "numba"), size)
    for kind, size in {"scalar": 500, "array": 30, "control": 500}.items()
}
CASES |= {
    f"Gradient of {name}": (functools.partial(workload, name), size)
    for name, (_, size) in ARGUMENTS.items()
}
