"""Factorisations in native code: of every size and type, with no call back to Python."""

import numpy as np
import pytest
from scipy import linalg
from targets import loops_of, through_numba

from adtransform import gradient, jvp, value_and_gradient

SLOW = pytest.mark.slow
ORDERS = (9, 0, 1, 32, 33, 64, 150)


def positive(n, dtype=float):
    m = np.random.default_rng(n).normal(size=(n, n)) / (n + 1)
    return (m @ m.T + np.eye(n) + 0.01 * m).astype(dtype)


def turned(a):
    return a + 0.5j * (a - a.T)


def assert_native_and_right(function, dtype=float, orders=ORDERS):
    def loss(a):
        return np.sum(np.abs(function(a) + 3) ** 2)

    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    for transform in (value_and_gradient, jvp):
        native, plain = (transform(loss, backend=backend) for backend in ("numba", "numpy"))
        for a in (positive(n, dtype) for n in orders):
            args = (a, a.T**2) if transform is jvp else (a,)
            for got, expected in zip(native(*args), plain(*args)):
                assert np.ndim(got) == 0 or got.dtype == expected.dtype
                scale = np.max(np.abs(expected), initial=1)
                np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)
        assert not any(runner.seconds_in_python for runner in native._runners)
    return loops_of(native._runners[0].program)


FUNCTIONS = {
    "solve": lambda a: np.linalg.solve(a, np.sum(a**2, axis=0)),
    "solve for many": lambda a: np.linalg.solve(a[::-1], a.T[:, ::2]),
    "solve a lower triangle": lambda a: np.linalg.solve(np.tril(a), a),
    "solve an upper triangle": lambda a: np.linalg.solve(np.triu(a), np.sum(a, axis=0)),
    "solve stacks": lambda a: np.linalg.solve(np.stack([a, a.T])[:, None], np.stack([a, a, -a])),
    "solve complex": lambda a: np.linalg.solve(turned(a), a**2),
    "inv": lambda a: np.linalg.inv(np.stack([a, a.T])),
    "inv complex": lambda a: np.linalg.inv(turned(a)),
    "slogdet": lambda a: np.multiply(*np.linalg.slogdet(np.stack([a, -a]))),
    "cholesky": np.linalg.cholesky,
    "cholesky of a stack": lambda a: np.linalg.cholesky(np.stack([a, 2 * a.T]), upper=True),
    "cho_solve": lambda a: linalg.cho_solve((linalg.cholesky(a), False), a**2),
    "solve_triangular": lambda a: linalg.solve_triangular(a, a, "T", unit_diagonal=True),
    "solve_triangular complex": lambda a: linalg.solve_triangular(turned(a), a, lower=True),
}


@pytest.mark.parametrize("dtype", [float, pytest.param(np.float32, marks=SLOW)])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[SLOW] * (name != "cholesky")) for name in FUNCTIONS]
)
def test_it_needs_no_python(name, dtype):
    assert "@callback" not in assert_native_and_right(FUNCTIONS[name], dtype)


@SLOW
@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        np.linalg.det,
        lambda a: np.linalg.det(np.stack([turned(a), a])),
        lambda a: np.linalg.cholesky(turned(a)),
    ],
)
def test_what_still_has_a_part_in_python(function, dtype):
    assert "numpy_gufunc" in assert_native_and_right(function, dtype, (9, 40))


@SLOW
@pytest.mark.parametrize("name", ["solve stacks", "slogdet"])
def test_numba_calls_the_same_loops(name, monkeypatch):
    through_numba(monkeypatch)
    assert_native_and_right(FUNCTIONS[name], orders=(40,))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.inv(np.stack([np.eye(len(a)), a])),
        *(
            pytest.param(each, marks=SLOW)
            for each in [
                np.linalg.cholesky,
                lambda a: np.linalg.solve(a, a[0]),
                lambda a: np.linalg.solve(a, a[:, :0]),
                lambda a: linalg.solve_triangular(a, a[0]),
            ]
        ),
    ],
)
def test_a_failure_raises_as_in_python(function):
    def unused(a):
        function(a)
        return np.sum(a)

    derivative = gradient(unused, backend="numba")
    for n in (9, 40):
        assert np.all(derivative(positive(n)) == 1)
        for a in (np.diag(np.arange(n) != 5) * 1.0, np.ones((n, n + 1))):
            with pytest.raises((np.linalg.LinAlgError, ValueError)) as expected:
                function(a)
            with pytest.raises(expected.type):
                derivative(a)
