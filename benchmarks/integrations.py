"""Each way into or out of adtransform, beside the direct call that it builds on.

A pair is two calls without arguments, or two functions that time something paid once.
"""

import contextlib
import importlib.util
import inspect
import math
import pathlib
import pickle
import tempfile

import numpy as np
from scipy import LowLevelCallable, integrate, optimize

from adtransform import batch, derivative, finish_compiling, gradient
from benchmarks import crop
from benchmarks.measuring import seconds_per_call, timed, warm_up

rng = np.random.default_rng(0)


def warm(*calls):
    for each in calls:
        each()
        warm_up(each)
    return [seconds_per_call(each, quick=False)[0] for each in calls]


def rosenbrock(x: "float64[:]"):  # noqa: F821
    total = 0.0
    for i in range(len(x) - 1):
        total += 100.0 * (x[i + 1] - x[i] ** 2) ** 2 + (1.0 - x[i]) ** 2
    return total


def pendulum(length, angle, steps):
    speed = 0.0
    for _ in range(steps):
        speed -= 0.01 * 9.81 / length * math.sin(angle)
        angle += 0.01 * speed
    return angle


def as_jac():
    def solve(jac):
        return lambda: optimize.minimize(optimize.rosen, np.zeros(20), jac=jac, method="L-BFGS-B")

    return warm(solve(gradient(rosenbrock)), solve(optimize.rosen_der))


def decay_misfit(p, t, y):
    return ((p[0] * np.exp(-p[1] * t) - y) ** 2).sum()


def series():
    import pandas as pd

    slope, p, (t, y) = gradient(decay_misfit), np.ones(2), rng.random((2, 10_000))
    columns = pd.Series(t), pd.Series(y)
    return warm(lambda: slope(p, *columns), lambda: slope(p, t, y))


def notebook():
    from IPython.core.interactiveshell import InteractiveShell

    x, shell = np.zeros(5), InteractiveShell.instance()
    gradient(pendulum)(1.0, 1.0, 3)  # loads the rules
    shell.run_cell(inspect.getsource(rosenbrock), store_history=True)
    return [timed(lambda f=f: gradient(f)(x))[0] for f in (shell.user_ns["rosenbrock"], rosenbrock)]


def explaining():
    gradient(pendulum).explain(1.0, 1.0, 3)  # loads the rules
    slope = gradient(rosenbrock)
    return warm(lambda: slope.explain(np.zeros(5)), lambda: slope.source(np.zeros(5)))


def jitted():
    import numba

    slope = derivative(pendulum)

    def repeat():
        total = 0.0
        for k in range(1000):
            total += slope(1.0 + k, 1.0, 10)
        return total

    return warm(numba.njit(repeat), repeat)


def c_pointer():
    slope = derivative(lambda length: pendulum(length, 1.0, 10))
    pointer = LowLevelCallable(slope.cfunc(1.0).ctypes)
    return warm(lambda: integrate.quad(pointer, 1, 2), lambda: integrate.quad(slope, 1, 2))


def batched():
    slope, (lengths, angles) = derivative(pendulum), 1 + rng.random((2, 10_000))
    every, pairs = batch(slope, (0, 0, None)), list(zip(lengths.tolist(), angles.tolist()))
    return warm(lambda: every(lengths, angles, 200), lambda: [slope(*p, 200) for p in pairs])


def pickled():
    import cloudpickle

    x = np.zeros(5)

    def fresh():
        return gradient(lambda x: rosenbrock(x))

    return warm(lambda: pickle.loads(cloudpickle.dumps(fresh()))(x), lambda: fresh()(x))


def call(function, *args):
    return function(*args)


def on_dask():
    from dask.distributed import Client, LocalCluster

    slope, lengths = batch(derivative(pendulum), (0, None, None)), 1 + rng.random(200_000)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        parts, (sent,) = (
            client.scatter(np.split(lengths, 2)),
            client.scatter([slope], broadcast=True),
        )

        def spread():
            return client.gather(
                [client.submit(call, sent, p, 1.0, 200, pure=False) for p in parts]
            )

        spread()
        warm_up(spread)
        client.run(finish_compiling)
        return warm(spread, lambda: slope(lengths, 1.0, 200))


def shared(function, name, make_arguments):
    def pair():
        from adtransform.cli import main

        target = f"{inspect.getfile(function)}:{function.__name__}"
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            assert not main(["build", target, "--shared", "-o", "built.py"]), "the build failed"
            spec = importlib.util.spec_from_file_location("built", pathlib.Path(folder, "built.py"))
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            built, live, args = getattr(module, name), gradient(function), make_arguments()
            np.testing.assert_allclose(built(*args), live(*args), atol=1e-10)
            return warm(lambda: built(*args), lambda: live(*args))

    return "The live derivative", "llvmlite", pair


def shared_rosenbrock(size):
    return shared(rosenbrock, "rosenbrock_dx", lambda: [rng.random(size)])


# What is timed, what it is beside, the package that it needs, and the function that times both.
PAIRS = {
    "`minimize`, 20 inputs, with a derivative as `jac`": (
        "With SciPy's `rosen_der`",
        "scipy",
        as_jac,
    ),
    "Gradient with two Series of 10,000 as data": ("With arrays", "pandas", series),
    "First result for a function in a cell": ("In a file", "IPython", notebook),
    "`explain`, before any call": ("`source`", "numba", explaining),
    "1,000 short calls from `@njit`": ("From Python", "numba", jitted),
    "`quad` on a C pointer": ("On the derivative", "numba", c_pointer),
    "`batch` of 10,000 pendulums, 200 steps": ("A Python loop of calls", "numba", batched),
    "Pickle, unpickle and first result": ("First result", "cloudpickle", pickled),
    "`batch` of 200,000 on two Dask workers": ("In one process", "distributed", on_dask),
    "`--shared` library, 10 inputs": shared_rosenbrock(10),
    "`--shared` library, a million inputs": shared_rosenbrock(10**6),
    "`--shared` library, a crop model of 60 lines": shared(crop.misfit, "misfit_dp", crop.inputs),
}
