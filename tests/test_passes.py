"""Small programs on which one pass has to be careful."""

import numpy as np
import pytest
from differences import assert_close, differences

from adtransform import DifferentiationError, checkpointed, derivative, gradient, jvp, vjp
from adtransform.frontend.core import abstract, regions
from adtransform.frontend.core.abstract import Packer, Same
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Var
from adtransform.ir.types import PY_FLOAT
from adtransform.optimize.simplify import _passes_through

X, M = np.array([1.0, 2.0, 3.0]), np.array([[0.6, -1.2, 0.3], [1.4, 0.8, -0.5]])
MODES = ["forward", "reverse"]


def shifted_copy_of_a_written_array(x):
    a = x * x
    b = a + 1
    a[0] = 0.0
    return np.sum(a * b) + b[0]


def rows_that_are_one_list(x):
    grid = [[1.0] * len(x)] * len(x)
    for i in range(len(x)):
        grid[i][0] *= x[i]
    return grid[-1][0] + grid[0][1]


def two_conversions_are_two_arrays(x):
    a, b = x.astype(float), x.astype(float)
    a[0] *= x[1]
    return np.sum(a * b)


def conjugate(x):
    return np.sum(np.conj(x * (1 + 2j)).imag)


def column_recurrence(m):
    r = m.copy()
    for k in range(1, m.shape[1]):
        r[:, k] = r[:, k - 1] * r[:, k]
    return r[0, 2]


def power_by_squaring(x):
    a, p, n = x.copy(), np.ones_like(x), len(x) + 2
    while n > 0:
        if n % 2:
            p = p * a
        n //= 2
        if n > 0:
            a = a * a
    return np.sum(p)


def nested_sum(x, depth):
    return x[0] if depth == 0 else x[depth] * np.sin(nested_sum(x, depth - 1))


def recursion_called_twice(x):
    return nested_sum(x, len(x) - 1) * nested_sum(x * x, len(x) - 2)


CASES = [
    (shifted_copy_of_a_written_array, X),
    (rows_that_are_one_list, X),
    (two_conversions_are_two_arrays, X),
    (conjugate, X),
    (column_recurrence, M),
    (power_by_squaring, X),
    (recursion_called_twice, X),
]


@pytest.mark.parametrize("inner", MODES)
@pytest.mark.parametrize(("function", "point"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_first_and_second_derivatives(function, point, inner):
    first = gradient(function, mode=inner, backend="numpy")
    assert_close(first(point), differences(function, [point]))
    for outer in MODES:
        second = derivative(first, mode=outer, backend="numpy")
        assert_close(second(point), differences(first, [point]))


def test_a_diagonal_whose_matrix_is_written_is_refused_even_if_constant():
    def f(x):
        a = np.eye(3)
        diagonal = np.diag(a)
        a[0, 0] = 5.0
        return np.sum(diagonal * x)

    with pytest.raises(DifferentiationError):
        gradient(f)(X)


def test_a_checkpointed_loop_may_not_write_through_a_list_from_outside():
    def f(x, n):
        rows = [np.ones(2) for _ in range(n)]
        for i in checkpointed(range(n), snapshots=2):
            rows[0][0] *= x[i]
        return rows[0][0]

    with pytest.raises(DifferentiationError, match="list"):
        gradient(f, mode="reverse")(X, 3)


COUNTS = np.ones(2)


def test_a_global_array_is_read_before_a_later_call_writes_it():
    def bump():
        COUNTS[0] += 1
        return 0.0

    assert gradient(lambda x: x * (COUNTS.sum() + bump()))(1.0) == 2.0


def test_a_cotangent_that_starts_a_loop_is_not_taken_for_a_written_global():
    second = vjp(lambda v: np.polynomial.polynomial.polyder(v, 2), backend="numba")
    assert second(np.ones(5))[1](np.ones(3)).tolist() == [0, 0, 2, 6, 12]


def test_a_long_chain_of_branches_that_pass_a_value_on_is_simplified_quickly():
    kept = start = Var(PY_FLOAT)
    out = Builder([start])
    for _ in range(60):
        arms = [Block(yields=[kept]), Block(yields=[kept])]
        kept = out.add(control.IF, [True], [Var(PY_FLOAT)], arms).result
    assert _passes_through(kept, start)
    assert not _passes_through(kept, Var(PY_FLOAT))


def raised_to(x, n):
    return 1.0 if n == 0 else x * raised_to(x, n - 1)


def series(x, n):
    return 0.0 if n == 0 else raised_to(x, n) + series(x, n - 1)


def test_a_recursive_function_may_call_another_natively():
    assert derivative(series, backend="numba")(2.0, 3) == 1 + 2 * 2 + 3 * 4


def test_no_tangent_is_computed_only_for_its_shape():
    def f(t, m, ridge):
        return np.sum(np.linalg.cholesky(np.exp(t[0] * m) + t[1] * ridge))

    factor, args = gradient(f), [X, np.eye(3), np.eye(3)]
    assert_close(factor(*args), differences(f, args))
    forward_sweep = factor.source().split("#")[0]
    assert "np.tril" not in forward_sweep


def test_the_slope_of_a_numpy_function_does_not_raise():
    with np.errstate(all="ignore"):
        assert derivative(lambda x: np.log(x))(0.0) == np.inf


def test_float32_scalars_have_tangents():
    assert jvp(lambda x: np.maximum(x, 0))(np.float32(0.5), np.float32(2)) == (0.5, 2.0)


@pytest.mark.parametrize("mode", MODES)
def test_recomputed_arithmetic_rounds_as_the_user_wrote_it(mode):
    def f(x, big):
        total = 0.0
        for value in x:
            total = total * 0.5 + value * ((big + value) - big - value * 1.0000001)
        return total

    x = np.linspace(0.1, 0.9, 20)
    by_backend = [gradient(f, mode=mode, backend=each)(x, 1e12) for each in ("numpy", "numba")]
    np.testing.assert_allclose(*by_backend, rtol=1e-7)


def test_an_exponent_that_cannot_be_zero_is_not_tested():
    def f(x, n):
        return sum(x ** (k + 1) for k in range(n))

    assert gradient(f)(0.0, 3) == 1.0
    assert "== 0" not in gradient(f).source(0.0, 3)


def test_a_value_that_leaks_from_its_branch_is_an_error_even_outside_tests(monkeypatch):
    def f(x):
        y = 2 * x
        if x > 0:
            y = x**3
        return y * x

    monkeypatch.delenv("ADTRANSFORM_VERIFY")
    monkeypatch.setattr(regions, "describe", lambda cx, value, horizon: Same(value))
    monkeypatch.setattr(abstract, "joined", lambda cx, forms: forms[0])
    monkeypatch.setattr(Packer, "flatten", lambda *_: [])
    with pytest.raises(DifferentiationError, match=r"(?s)a fault in adtransform.*return y \* x"):
        gradient(f, backend="numpy")(2.0)
