"""CuPy arrays. Each test runs on a simulation of CuPy, and again on a GPU if there is one."""

import math

import numpy as np
import pytest
import simulated_cupy
from differences import assert_close, differences
from scipy import integrate, ndimage, special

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
    simulated_cupy.STATE.fetched = 0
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
    found = both(*on_device)
    assert function is selected or not simulated_cupy.STATE.fetched  # det's rule is NumPy code
    assert_close(fetched(cupy, found), both(*args), rtol=1e-10)
    assert_close(on_device[0].get(), args[0], rtol=0)


def upper_factor(a):
    return np.sum(np.linalg.cholesky(a @ a.T + np.eye(2), upper=True) * a)


def gathered_waves(a):
    return np.sum(np.abs(np.exp(1j * a[0])[np.array([0, 1, 1])] + a[1, 0]))


def gathered_and_subtracted(a):
    return np.sum(np.sin(a[0, 0] - a[1][np.array([1, 1, 0])]) - a[0][np.array([0, 0, 1])])


def chosen_number(a):
    return np.sum(np.where(a[0, 0] > 0, a[0, 1], 2.0) * a) + np.sum(np.linalg.qr(a)[1])


HALF = np.array(0.5)


def with_numpy_constants(a):
    window = (
        ndimage.uniform_filter(2 * OFFSETS, 2) + np.unwrap(OFFSETS) + special.struve(0, OFFSETS)
    )
    return np.sum(a * HALF * np.asarray(a[0, 0])) * np.sum(window * np.array(a[1, 1]))


def by_scipy(a):
    return np.sum(a) * integrate.quad(lambda t: np.sum(np.sin(a * t)), 0, 1)[0]


@pytest.mark.parametrize(
    "function",
    [
        upper_factor,
        gathered_waves,
        gathered_and_subtracted,
        chosen_number,
        with_numpy_constants,
        by_scipy,
    ],
)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_what_cupy_lacks_is_done_another_way(cupy, function, mode):
    a = np.array([[0.5, -1.5], [2.0, 0.3]])
    assert_close(gradient(function, mode=mode)(cupy.asarray(a)).get(), differences(function, [a]))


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

    with pytest.raises(DifferentiationError, match=r"global NumPy array(.|\n)*calls\[0\]"):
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


status = 2.0


def confusing(bin1, count, at, range, np_):
    min1 = bin1 * count
    abs = min1 * at
    return (min1 + abs) * math.sin(abs) * range * np_ * status


def uneven(x):
    wave = np.exp(1j * x)
    smooth = wave.real * wave.imag + np.logaddexp(x, 1.0) * math.lgamma(2.0 + round(x) ** 2)
    return abs(x) * smooth * (x % 0.1) * (+x if ~np.less(x, 0.5) else 1.0)


BATCHES = {
    "forward": (derivative(pendulum), (0, 0, None), (rng.uniform(1, 2, 9), rng.normal(size=9), 20)),
    "reverse": (
        gradient(pendulum, wrt=(0, 1)),
        (0, 0, None),
        (rng.uniform(1, 2, 9), rng.normal(size=9), 300),
    ),
    "arrays": (gradient(smoothed), (0, None, None), (rng.normal(size=(7, 12)), 0.4, 3)),
    "growing tapes": (gradient(square_root, wrt=(0, 1)), 0, tuple(rng.uniform(1, 2, (2, 5)))),
    "names that mean something else": (
        gradient(confusing),
        0,
        tuple(rng.uniform(1, 2, (5, 4))),
    ),
    "what the transpiler lacks": (gradient(uneven), 0, (np.array([-1.5, 0.4, 1.0, 2.3]),)),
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
    with pytest.raises(NotNativeError, match=r"of complex numbers(.|\n)*np.maximum"):
        batch(derivative(lambda x, y: np.maximum(1j * x, y).real))(*args)


def test_a_kernel_that_cupy_rejects_is_refused_in_its_function(monkeypatch):
    def reject(*args):
        raise NotImplementedError("ufunc `cupy_sin` is not supported.")

    cupy = simulated_cupy.install(monkeypatch)
    monkeypatch.setattr(simulated_cupy._Kernel, "launch", reject)
    with pytest.raises(NotNativeError, match="cupy_sin") as caught:
        batch(jacobian(polar))(cupy.ones((2, 2)))
    assert caught.value.location.function == "polar"
