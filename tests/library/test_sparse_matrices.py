"""Sparse matrices whose entries vary, and solves with them."""

import tracemalloc

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import sparse
from scipy.sparse import linalg

from adtransform import (
    ConvergenceError,
    DifferentiationError,
    check_derivative,
    derivative,
    gradient,
    hvp,
    jacobian,
    jvp,
    stop_gradient,
)

ROWS, COLUMNS = [0, 1, 2, 0, 2, 0], [0, 1, 2, 1, 0, 0]  # the last is a duplicate
X = np.array([2.0, 3.0, 4.0, -1.0, 0.0, 0.5])  # one entry is zero, and has a slope
B = np.array([1.0, 2.0, -0.5])
DENSE = np.array([[2.0, 0.0, 1.0], [0.0, 3.0, 0.0], [-1.0, 0.5, 4.0]])
MATRIX, ARRAY = sparse.csr_matrix(DENSE), sparse.csc_array(DENSE)
SOLVE = linalg.factorized(ARRAY)
ELEMENT = np.array([[1.0, -1.0], [-1.0, 1.0]])
DOFS = np.array([[0, 1], [1, 2], [2, 3], [3, 4]])
FREE, FORCE = np.arange(1, 5), np.array([0.0, 0.2, 0.0, 0.1, 1.0])
FLOAT_PLACES = np.kron(DOFS, np.ones((2, 1))).flatten(), np.kron(DOFS, np.ones((1, 2))).flatten()


def made(x, cls=sparse.csr_array):
    return cls((x, (ROWS, COLUMNS)), shape=(3, 3))


def solve_in_its_entries(x):
    return np.sum(linalg.spsolve(made(x, sparse.coo_matrix).tocsc(), B) ** 2)


def compliance(x):
    values = (ELEMENT.flatten()[np.newaxis].T * (1e-9 + x[:4] ** 4)).flatten(order="F")
    stiffness = sparse.coo_matrix((values, FLOAT_PLACES), shape=(5, 5)).tocsc()
    u = np.zeros(5)
    u[FREE] = linalg.spsolve(stiffness[FREE, :][:, FREE], FORCE[FREE])
    return FORCE @ u


def factorised_solve(x):
    return linalg.splu(sparse.csc_matrix(np.eye(6) * 3 + np.eye(6, k=1))).solve(x)


def conjugate_gradients(x):
    return linalg.cg(sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(6, 6)), x, rtol=1e-13)[0]


def entries_that_cancel(x):
    return (made(x) - made(X)) @ B + sparse.csr_matrix(x.reshape(2, 3)).T @ B[:2]


def sums(x):
    return (ARRAY - made(x * x, sparse.coo_array).T * x[0] + sparse.eye_array(3) / x[1]).toarray()


def products(x):
    return (MATRIX.T * made(x, sparse.csc_matrix) @ made(x, sparse.coo_matrix)).toarray()


def entrywise_products(x):
    return (ARRAY * made(x) * x[:3, None]).toarray()


def dense_products(x):
    return x.reshape(2, 3) @ made(x) + made(x).dot(x[3:])


def reductions(x):
    by_rows = np.asarray(made(x, sparse.csr_matrix).sum(axis=1)).ravel()
    return by_rows + made(x).sum(0) + made(x, sparse.coo_array).sum() + made(x).diagonal()


def storage(x):
    a, b = made(x), made(x, sparse.coo_array).T
    return a.data * a.indices + a.nnz + a.indptr.sum(), b.data * b.row + b.col


def selections(x):
    a = sparse.csc_array((x, [2, 0, 0, 1, 1, 1], [0, 2, 3, 6]))
    return a[-1, 0], a[[0, 2], [1, 0]], a[np.ix_([0, 2], [0, 0, 1])].toarray(), a[::2].toarray()


def assembled_from_lists(x):
    rows, columns, values = [], [], []
    for k in range(len(x)):
        rows.append(k // 2)
        columns.append(k % 3)
        values.append(np.sin(x[k]))
    return sparse.coo_matrix((values, (rows, columns))).tocsr() @ B


def assembled_by_entries(x):
    a = sparse.lil_matrix((4, 4))
    for k in range(3):
        a[k, k] += x[k]
        a[k + 1, k] = x[k + 3]
    return a.tocsr() @ x[:4]


def assembled_by_blocks(x):
    a = sparse.lil_array((5, 5))
    for k in range(len(DOFS)):
        a[np.ix_(DOFS[k], DOFS[k])] += x[k] * ELEMENT
    a[0, :] = 0
    a[0, 0] = 1
    return linalg.spsolve(a.tocsr(), FORCE)


def stepped(x):
    a, u = made(x), B
    for _ in range(len(x)):
        a += sparse.diags_array(u * u)
        u = linalg.spsolve(a, u) + SOLVE(u)
    return u


def preconditioned(x):
    a = made(x)
    return linalg.gmres(a, x[:3], x[3:], rtol=1e-12, M=sparse.diags(1 / a.diagonal()))[0]


def complex_factors(x):
    return linalg.splu(made(x * (1 + 1j * x)).tocsc()).solve(B + 1j, "H").real


QUICK = [solve_in_its_entries, compliance, factorised_solve, conjugate_gradients]
QUICK += [entries_that_cancel, storage]
OTHERS = [
    assembled_by_entries,
    sums,
    products,
    entrywise_products,
    dense_products,
    reductions,
    selections,
]
OTHERS += [assembled_from_lists, assembled_by_blocks, stepped, preconditioned, complex_factors]


@pytest.mark.parametrize(
    "function", [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)]
)
def test_value_and_both_modes(function):
    slopes, tangent = differences(function, [X]), np.cos(np.arange(6.0))
    value, change = jvp(function, backend="numpy")(X, tangent)
    assert_close(value, function(X), rtol=1e-11)
    assert_close(change, slopes @ tangent)
    assert_close(derivative(function, mode="reverse", backend="numpy")(X), slopes)


@pytest.mark.slow
@pytest.mark.parametrize("function", [compliance, products, preconditioned])
def test_second_order(function):
    first = derivative(function, mode="reverse", backend="numpy")
    for mode in ("forward", "reverse"):
        second = derivative(first, mode=mode, backend="numpy")
        assert_close(second(X), differences(first, [X]), rtol=1e-5)


def energy(a, b):
    return b @ linalg.spsolve(a.tocsc(), b)


@pytest.mark.parametrize("cls", [sparse.csc_array, sparse.coo_matrix])
def test_the_gradient_of_a_matrix_has_its_structure(cls):
    a = cls(made(X))
    slope, inverse = gradient(energy, backend="numpy")(a, B), np.linalg.inv(a.toarray())
    assert type(slope) is cls
    assert np.array_equal(slope.tocoo().coords, a.tocoo().coords)
    assert_close(slope.data, -np.outer(B @ inverse, inverse @ B)[a.tocoo().coords])


@pytest.mark.slow
def test_the_tangent_of_a_matrix_is_a_matrix():
    a, tangent, slope = made(X), sparse.eye_array(3), gradient(energy, backend="numpy")
    curved = hvp(energy, backend="numpy")
    moved = made(X + 1e-6 * np.array([1, 1, 1, 0, 0, 0]))
    want = (slope(moved, B) - slope(a, B)) / 1e-6
    assert_close(curved(a, tangent, B).toarray(), want.toarray(), rtol=1e-4)
    with pytest.raises(ValueError, match="does not store"):
        curved(a, sparse.eye_array(3, k=2), B)


def test_a_jacobian_has_an_axis_along_the_data():
    slopes = jacobian(lambda a: a @ B, backend="numpy")(MATRIX)
    assert_close(slopes, (np.arange(3)[:, None] == MATRIX.tocoo().row) * B[MATRIX.indices])


@pytest.mark.slow
def test_the_checker_moves_the_entries_of_a_matrix():
    check_derivative(lambda a: linalg.spsolve(a, B), ARRAY)
    with pytest.raises(AssertionError, match=r"a\.data"):
        check_derivative(lambda a: a.sum() * stop_gradient(a.trace()), ARRAY)


def test_a_matrix_with_duplicates_cannot_be_wrt():
    with pytest.raises(DifferentiationError, match="sum_duplicates"):
        gradient(energy)(made(X, sparse.coo_array), B)


def repeated_solves(x):
    a, u = made(x).tocsc(), B
    for _ in range(len(x)):
        u = linalg.spsolve(a, u)
    return u @ u


@pytest.mark.parametrize("function", [compliance, repeated_solves])
def test_a_gradient_factorises_once(function, monkeypatch):
    slope, calls, splu = gradient(function, backend="numpy"), [], linalg.splu
    slope(X)
    monkeypatch.setattr(linalg, "splu", lambda *args: calls.append(args) or splu(*args))
    slope(X + 1)
    assert len(calls) == 1


def test_nothing_is_dense():
    def function(k):
        a = sparse.diags_array([k[1:], k + 3], offsets=[1, 0], format="csr")
        return np.sum(linalg.spsolve((a.T @ a)[1:, 1:], k[1:]))

    slope, k = gradient(function, backend="numpy"), np.ones(20_000)
    slope(k[:20])
    tracemalloc.start()
    slope(k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * k.nbytes


def test_storage_is_shown_only_where_scipy_drops_nothing():
    slope = gradient(lambda x: np.sum(sparse.csr_array(x.reshape(2, 3)).data ** 2), backend="numpy")
    assert_close(slope(X + 5), 2 * (X + 5))
    with pytest.raises(DifferentiationError, match="how a sparse matrix is stored"):
        slope(X)


def test_an_iterative_solver_must_converge():
    def stopped(x):
        return linalg.gmres(made(x), B, restart=1, maxiter=1)[0]

    with pytest.raises(DifferentiationError, match="no solution to differentiate"):
        jacobian(stopped, backend="numpy")(X)


def test_an_iterative_solver_must_converge_for_the_slope_too():
    singular = sparse.diags_array([1.0, 2.0, 0.0])
    slope = gradient(lambda b: np.sum(linalg.gmres(singular, b)[0]), backend="numpy")
    with pytest.raises(ConvergenceError, match="did not converge for the derivative"):
        slope(np.array([1.0, 1.0, 0.0]))


def test_a_singular_matrix_warns_and_gives_nan():
    with pytest.warns(linalg.MatrixRankWarning):
        assert np.isnan(gradient(solve_in_its_entries, backend="numpy")(0 * X)).all()


def writes_an_entry(x):
    a = made(x)
    a[0, 0] = 1.0
    return a @ B


def writes_to_a_constant(x):
    a = MATRIX.copy()
    a[0, 0] = x[0]
    return a @ B


def writes_its_data(x):
    a = made(x)
    a.data[0] = 1.0
    return a @ B


def writes_what_it_was_made_from(x):
    values = 2 * x
    a = made(values, sparse.coo_array)
    values[0] = 1.0
    return a @ B


def scales_in_place(x):
    a = made(x)
    transposed = a.T
    a *= 2
    return transposed @ B


def reads_data_after_scipy_sorts_it(x):
    a = made(x, sparse.coo_array)
    return a.sum() * a.data


def reads_the_factors(x):
    return linalg.splu(made(x).tocsc()).U.diagonal()


def returns_a_matrix(x):
    return made(x)


@pytest.mark.parametrize(
    "function",
    [
        *(writes_an_entry, writes_to_a_constant, writes_its_data, writes_what_it_was_made_from),
        *(scales_in_place, reads_data_after_scipy_sorts_it, reads_the_factors, returns_a_matrix),
    ],
)
def test_what_would_differ_from_scipy_is_refused(function):
    with pytest.raises(DifferentiationError, match="test_sparse_matrices"):
        jvp(function, backend="numpy")(X, X)


@pytest.mark.slow
def test_constants_stay_with_scipy():
    def function(x):
        factors = linalg.splu(ARRAY)
        guide = linalg.LinearOperator((3, 3), factors.solve)
        return x * made(X).max() * linalg.bicgstab(ARRAY, B, M=guide)[0] * factors.U.diagonal()

    assert_close(jvp(function, backend="numpy")(2 * B, 3 * B)[1], function(3 * B))
