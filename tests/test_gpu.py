"""CuPy arrays. Each test runs on a simulation of CuPy, and again on a GPU if there is one."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
import simulated_cupy
from differences import assert_close
from scipy import special

from adtransform import (
    DifferentiationError,
    NotNativeError,
    batch,
    derivative,
    gradient,
    jacobian,
    value_and_gradient,
    vjp,
)
from adtransform.driver.gpu import kernels

rng = np.random.default_rng(0)


@pytest.fixture(params=["simulated", "real"])
def cupy(request, monkeypatch):
    if request.param == "simulated":
        return simulated_cupy.install(monkeypatch)
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("there is no GPU")
    return cupy


def moved(cupy, args):
    return [cupy.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def fetched(cupy, result):
    if isinstance(result, tuple):
        return tuple(fetched(cupy, part) for part in result)
    assert isinstance(result, cupy.ndarray | float)
    return result if isinstance(result, float) else result.get()


OFFSETS = np.array([0.1, -0.2, 0.3])


def network(w, x):
    hidden = np.tanh(x @ w + OFFSETS)
    return np.sum(special.expit(hidden) * np.linspace(0, 1, 3)) / np.linalg.norm(w)


def diffusion(u, steps):
    first = u[1]
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) * u[1:-1]
    total = first
    total += u[2]
    return total * first + np.sum(u[np.array([0, 1, 1])] ** 2)


def selected(x):
    matrix = np.array([[x[0], x[1]], [0.5, x[2]]])
    return np.sum(np.where(x > 0, x * np.log(np.abs(x)), 0.0)) * np.linalg.det(matrix) + x.max()


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (network, (rng.normal(size=(4, 3)), rng.normal(size=(5, 4)))),
        (diffusion, (rng.uniform(size=6), 3)),
        (selected, (np.array([0.5, -1.5, 2.0]),)),
    ],
)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_array_code_stays_on_the_device(cupy, function, args, mode):
    both = value_and_gradient(function, mode=mode)
    on_device = moved(cupy, args)
    assert_close(fetched(cupy, both(*on_device)), both(*args), rtol=1e-10)
    assert_close(on_device[0].get(), args[0], rtol=0)


def test_a_function_that_is_written_with_cupy(cupy):
    weights = cupy.asarray(np.array([1.0, 2.0]))

    def energy(x):
        xp = cupy.get_array_module(x)
        return cupy.sum(weights * xp.sin(x)) + cupy.linalg.norm(x + cupy.zeros(2))

    x = np.array([3.0, 4.0])
    assert_close(gradient(energy)(cupy.asarray(x)).get(), [1, 2] * np.cos(x) + x / 5)


def test_a_pullback(cupy):
    value, pullback = vjp(lambda x: np.sin(x) * OFFSETS)(cupy.zeros(3))
    assert_close([value.get(), pullback(cupy.ones(3)).get()], [np.zeros(3), OFFSETS])


def test_a_write_to_a_global_on_the_host_is_not_lost(cupy):
    calls = np.zeros(1)

    def counted(x):
        calls[0] += 1
        return np.sum(x * x)

    with pytest.raises(DifferentiationError, match="global NumPy array"):
        gradient(counted)(cupy.ones(2))


def pendulum(length, θ, steps):
    speed = 0.0
    for _ in range(steps):
        speed -= 0.01 * 9.81 / length * math.sin(θ)
        θ += 0.01 * speed
    return θ


def smoothed(u, double, steps):
    for _ in range(steps):
        u = np.tanh(u + double * np.roll(u, 1))
    return np.sum(u * u) * math.erf(double) if u[0] > -0.9 else special.logit(0.5 + 0.1 * u[1])


def square_root(a, x):
    while abs(x * x - a) > 1e-9:
        x = 0.9 * x + 0.1 * a / x
    return x * np.tanh(a)


def polar(point):
    return np.array([np.hypot(*point), np.arctan2(point[1], point[0])])


BATCHES = {
    "forward": (derivative(pendulum), (0, 0, None), (rng.uniform(1, 2, 9), rng.normal(size=9), 20)),
    "reverse": (
        gradient(pendulum, wrt=(0, 1)),
        (0, 0, None),
        (rng.uniform(1, 2, 9), rng.normal(size=9), 300),
    ),
    "arrays": (gradient(smoothed), (0, None, None), (rng.normal(size=(7, 12)), 0.4, 3)),
    "growing tapes": (gradient(square_root, wrt=(0, 1)), 0, tuple(rng.uniform(1, 2, (2, 5)))),
    "jacobians": (jacobian(polar), 0, (rng.normal(size=(6, 2)),)),
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_is_one_kernel(cupy, name, monkeypatch):
    function, axes, args = BATCHES[name]
    batched = batch(function, axes)
    left, run = [], kernels.RowKernel.run
    monkeypatch.setattr(kernels, "_MOST_SCRATCH", 4096)  # so that a thread takes several rows
    monkeypatch.setattr(kernels.RowKernel, "run", lambda *a: left.append(run(*a)) or left[-1])
    assert_close(fetched(cupy, batched(*moved(cupy, args))), batched(*args), rtol=1e-9)
    assert [len(rows) for rows in left] == [0]


def test_a_row_that_bails_out_gets_pythons_answer(cupy):
    slopes = batch(derivative(lambda x, n: math.log(x) * float(2 ** int(n))))
    found = slopes(*moved(cupy, [np.array([1.0, 2.0]), np.array([3, 70])]))
    assert found.get().tolist() == [8, 2.0**69]
    with pytest.raises(ValueError, match=r"math domain|positive"):
        slopes(*moved(cupy, [np.array([1.0, -2.0]), np.array([3, 3])]))


def halved(x, y):
    return x if x < 1 else halved(x * y, y)


def test_what_a_kernel_cannot_do_is_refused_at_its_line(cupy):
    args = moved(cupy, [np.full(3, 2.0), np.full(3, 0.1)])
    with pytest.raises(NotNativeError, match=r"cannot recurse(.|\n)*test_gpu"):
        batch(derivative(halved))(*args)
    with pytest.raises(NotNativeError, match=r"needs Python(.|\n)*special.j1"):
        batch(derivative(lambda x, y: special.j1(x * y)))(*args)


@pytest.mark.slow
@pytest.mark.parametrize("name", BATCHES)
def test_cupy_and_nvrtc_compile_the_kernel(name, monkeypatch):
    """This needs the real packages, but no GPU."""
    real = pytest.importorskip("cupy")
    from cupy.cuda import compiler
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    function, axes, args = BATCHES[name]
    batched, launches = batch(function, axes), []
    with monkeypatch.context() as simulation:
        simulated = simulated_cupy.install(simulation)
        place = kernels.RowKernel._in_heaps
        simulation.setattr(
            kernels.RowKernel, "_in_heaps", lambda *a: launches.append(place(*a)) or launches[-1]
        )
        batched(*moved(simulated, args))
    assert sys.modules["cupy"] is real
    ((_, kernel),) = batched._kernels
    del kernel.compiled
    kinds = [
        _cuda_types.CArray(arg.dtype, 1, True, True)
        if isinstance(arg, simulated.ndarray)
        else _cuda_typerules.get_ctype_from_scalar("numpy", arg)
        for arg in (9, simulated.empty(9, np.int64), *launches[-1][0])
    ]
    attributes = ['extern "C"', "__global__"]
    cuda = _compile.transpile(kernel.compiled._func, attributes, "numpy", kinds, _cuda_types.void)
    includes = [Path(real.__file__).parent / "_core/include"]
    includes += [includes[0] / "cupy/_cccl" / part for part in ("cub", "thrust", "libcudacxx")]
    includes += Path(real.__file__).parent.parent.glob("nvidia/*/include")
    options = (*cuda.options, *(f"-I{folder}" for folder in includes))
    source = (
        "".join(f"#include <{name}>\n" for name in real._core.core._cupy_header_list) + cuda.code
    )
    monkeypatch.setattr(
        compiler, "_get_arch_for_options_for_nvrtc", lambda _: ("-arch=sm_90", "cubin")
    )
    binary, _ = compiler.compile_using_nvrtc(source, options, arch="90")
    assert cuda.func_name.encode() in binary
