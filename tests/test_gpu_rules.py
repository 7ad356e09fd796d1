"""Every rule, against what the real CuPy takes. This needs its packages, but no GPU."""

import re
import shutil
import sys

import cuda_compilers
import numpy as np
import pytest
import simulated_cupy
from differences import assert_close, copied
from test_gpu import BATCHES, moved
from test_rules import CASES, inexact

from adtransform import DifferentiationError, NotNativeError, batch, derivative, jacobian
from adtransform.driver.gpu.arrays import to_host
from adtransform.origins import package
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not simulated_cupy.REAL, reason="CuPy is not installed"),
]
# adtransform's own functions are reached through the rules that use them.
ELEMENTWISE = [
    (function, rule)
    for function, rule in base.registered()
    if isinstance(rule, Elementwise) and package(function) != "adtransform"
]
POINTS = [(1.0, 0.1, 0.7), (-2.6, 2.0, 1.0), (0.0, 3.0, 2.0), (0.4, 0.4, -1.0)]
WHOLE = [(7, 2, 1), (100, 100, 3), (-7, 3, 0), (0, 5, 1)]


def fetched(nest):
    return to_host(list(nest.values()) if isinstance(nest, dict) else nest)


@pytest.mark.parametrize(("sample", "args"), [case for case in CASES if inexact(case.values[1])])
def test_array_code(sample, args, monkeypatch):
    slopes = jacobian(sample, wrt=inexact(args)[0], mode="reverse", backend="numpy")
    want = slopes(*copied(args))
    cupy = simulated_cupy.install(monkeypatch)
    assert_close(fetched(slopes(*moved(cupy, args))), want, rtol=1e-9)


def check_kernels(folder):
    """NVRTC takes them all, and as C++ they give what the simulation did."""
    cupy, launches = simulated_cupy.REAL["cupy"], simulated_cupy.STATE.launches
    assert cuda_compilers.compile_with_nvrtc(cupy, launches)
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    for launch, found in zip(launches, cuda_compilers.run_on_the_cpu(cupy, launches, folder)):
        for k, (got, want) in enumerate(zip(found, launch.after)):
            if got.ndim:
                end = found[k + 1] if k > 1 else None  # behind the arguments is scratch
                rtol = 1e-4 if "fF".count(got.dtype.char) else 1e-10
                got, want = (np.where(np.isfinite(a), a, np.nan)[:end] for a in (got, want))
                np.testing.assert_allclose(got, want, rtol, rtol / 100, err_msg=launch.name)


def run_as_kernel(name, function, axes, args, rtol):
    batched, launches = batch(function, axes), simulated_cupy.STATE.launches
    want, known = batched(*args), len(launches)
    found = fetched(batched(*moved(sys.modules["cupy"], args)))
    assert_close(found, want, rtol)
    for launch in launches[known:]:
        launch.name = name


def test_whole_programs(monkeypatch, tmp_path):
    with monkeypatch.context() as simulation:
        simulated_cupy.install(simulation)
        for name, (function, axes, args) in BATCHES.items():
            run_as_kernel(name, function, axes, args, 1e-9)
    check_kernels(tmp_path)


def applied(function, turn):
    """`turn` makes the arguments complex."""
    return lambda *args: function(*[x * turn if turn else x for x in args])


def with_slopes(function, wrt):
    slopes = derivative(function, wrt=wrt, mode="reverse")
    return lambda *args: (function(*args), slopes(*args))


def program(function, rule, kind):
    """A function of numbers and its columns of arguments; None if the rule is not for this kind."""
    arity = len(rule.samples[0]) if rule.samples else getattr(rule.ufunc, "nin", 1)
    is_inexact = kind in ("float64", "float32", "complex128")
    if kind == "complex128" and function is rule.math_function:
        return None  # it would drop the imaginary part
    call = applied(function, 0.8 + 0.6j if kind == "complex128" else None)
    rows = []
    for point in [*rule.samples, *POINTS] if is_inexact else WHOLE:
        dtype = "float64" if kind == "complex128" else kind
        like = rule.samples[0] if rule.samples and is_inexact else [0.0] * arity
        row = [
            np.array(x).astype(int if type(y) is int else dtype)[()] for x, y in zip(point, like)
        ]
        try:
            with np.errstate(all="raise"):
                if np.isfinite(value := call(*row)) and np.asarray(value).dtype != np.float16:
                    rows.append(row)
        except Exception:  # the point is outside the function's domain
            continue
    if not rows:
        return None
    columns = [np.array(column) for column in zip(*rows)]
    if is_inexact and rule.samples:
        call = with_slopes(call, tuple(k for k in inexact(columns) if has_slope(call, columns, k)))
    return call, columns


def has_slope(function, columns, wrt):
    try:
        derivative(function, wrt=wrt)(*(column[0] for column in columns))
    except DifferentiationError:
        return False
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["float64", "float32", "complex128", "int64", "int8", "bool"])
def test_every_elementwise_rule_as_a_kernel(kind, monkeypatch, tmp_path):
    with monkeypatch.context() as simulation:
        simulated_cupy.install(simulation)
        for function, rule in ELEMENTWISE:
            is_native = rule.scalar != ""
            if (is_native or kind == "float64") and (found := program(function, rule, kind)):
                try:
                    rtol = 1e-4 if kind in ("float32", "int8") else 1e-9
                    run_as_kernel(rule.name, found[0], 0, found[1], rtol)
                except NotNativeError as error:
                    assert re.search("needs Python|of complex numbers", error.reason), rule.name
                    assert error.location.file == __file__
    assert len(simulated_cupy.STATE.launches) > 20
    check_kernels(tmp_path)
