"""Patterns are as sparse as the function, and never stale."""

import numpy as np
import pytest
import random_sparse
from scipy import signal, sparse

import adtransform
from adtransform import PatternError, hessian, jacobian

N = 12
X = np.sin(1.0 + np.arange(N))
TABLE = np.linspace(-2, 2, 9)
LAPLACIAN = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(N, N), format="csr")


def both(f, *args, transform=jacobian, **options):
    got = transform(f, sparse=True, backend="numpy", **options)(*args)
    want = transform(f, backend="numpy", **options)(*args)
    assert type(got) is sparse.csc_array
    assert got.has_sorted_indices
    np.testing.assert_allclose(got.toarray(), np.reshape(want, got.shape), 1e-12, 1e-13)
    return got


def upwind(x):
    flux = np.zeros_like(x)
    for i in range(1, len(x) - 1):
        if x[i] > 0:
            flux[i] = x[i] * (x[i] - x[i - 1])
        else:
            flux[i] = x[i] * (x[i + 1] - x[i])
    return flux


def appended(x):
    found = []
    for i in range(len(x) - 1):
        if x[i] > 0.5:
            found.append(x[i] * x[i + 1])
        elif x[i] > 0:
            found.append(1.0)
        else:
            found.append(x[i - 1] ** 2)
    return np.array(found)


def stepped(x):
    for _ in range(3):
        x = x + 0.1 * np.sin(np.roll(x, 1))
    return x


def newton_in_each_cell(x):
    roots = np.ones_like(x)
    for i in range(len(x)):
        while abs(roots[i] ** 3 + roots[i] - x[i]) > 1e-13:
            roots[i] -= (roots[i] ** 3 + roots[i] - x[i]) / (3 * roots[i] ** 2 + 1)
    return roots


def solved_in_blocks(x):
    blocks = np.eye(3) * 4 + x.reshape(4, 3, 1) * x.reshape(4, 1, 3)
    return np.linalg.solve(blocks, x.reshape(4, 3, 1))


@pytest.mark.parametrize(
    ("f", "entries"),
    [
        (upwind, 3 * (N - 2)),
        (appended, 3 * (N - 1)),
        (stepped, 4 * N),
        (newton_in_each_cell, N),
        (solved_in_blocks, 3 * N),
        (lambda x: [x[0] * x[1], 2.0, x[5]], 3),
        (lambda x: np.cumsum(x**2), N * (N + 1) // 2),
        (lambda x: np.interp(x, TABLE, TABLE**3), N),
        (lambda x: LAPLACIAN @ x**2, 3 * N - 2),
        (lambda x: sparse.diags_array(x) @ np.roll(x, 1), 2 * N),
        (lambda x: np.fft.fft(x.reshape(3, 4)).real, 4 * N),
        (lambda x: np.tril(np.outer(x[:3], x[3:6])), 12),
        (lambda x: np.gradient(x**2), 2 * N),
        (lambda x: signal.convolve2d(x.reshape(3, 4), np.ones((2, 2)), "valid"), 24),
        (lambda x: np.zeros(2), 0),
    ],
)
def test_entries(f, entries):
    assert both(f, X).nnz == entries


def test_both_arms_of_a_branch_are_stored():
    slopes = jacobian(upwind, sparse=True)
    a, b = slopes(X), slopes(-X)
    np.testing.assert_array_equal(a.indices, b.indices)
    np.testing.assert_allclose(b.toarray(), jacobian(upwind)(-X))
    assert (a.data == 0).sum() == N - 2


def test_an_arm_that_could_not_run_is_left_out():
    def ahead(x):
        out = x * x
        for i in range(len(x)):
            if x[i] > 0:
                out[i] += x[i + 1]
        return out

    slopes = jacobian(ahead, sparse=True)
    for x in (X, np.append(-X[:-1], -1.0)):
        np.testing.assert_allclose(slopes(x).toarray(), jacobian(ahead)(x))
    with pytest.raises(IndexError):
        slopes(np.ones(N))


def test_it_follows_sizes_and_index_arrays_even_when_they_are_changed_in_place():
    slopes, index = jacobian(lambda x, index: x[index] ** 2, sparse=True), np.arange(N)
    for x in (X, X, np.append(X, 1.0)):
        index[:] = np.roll(index, 1)
        want = np.zeros((N, len(x)))
        want[np.arange(N), index] = 2 * x[index]
        assert slopes(x, index).nnz == N
        np.testing.assert_allclose(slopes(x, index).toarray(), want)


def test_it_follows_a_table_of_links():
    def network(x, links):
        rate = np.zeros(len(x))
        for i in range(len(x)):
            for j in range(len(x)):
                if links[i, j] != 0:
                    rate[i] += links[i, j] * np.sin(x[j])
        return rate

    slopes = jacobian(network, sparse=True)
    assert slopes(X, np.eye(N)).nnz == N
    np.testing.assert_allclose(slopes(X, np.eye(N, k=1)).toarray(), np.eye(N, k=1) * np.cos(X))


def test_it_grows_where_a_varying_value_chooses_an_index():
    slopes, counts = jacobian(lambda x: np.sort(x) ** 2, sparse=True), []
    for x in (X, X[::-1].copy(), X):
        want = np.zeros((N, N))
        want[np.arange(N), np.argsort(x)] = 2 * np.sort(x)
        np.testing.assert_allclose(slopes(x).toarray(), want)
        counts.append(slopes(x).nnz)
    assert counts == [N, 2 * N, 2 * N]


def test_an_infinite_slope_stays_in_its_entry():
    def guarded(x):
        return np.where(x > 0, np.sqrt(x), 0.0) + np.sqrt(np.roll(x, 1) ** 2 + 1) + np.cbrt(x)

    with np.errstate(all="ignore"):
        got = both(guarded, np.append(X, 0.0))
    assert np.isinf(got.data).sum() == 1


def test_an_iteration_on_tangents_counts_as_dense():
    both(lambda x: adtransform.fixed_point(lambda a, p: np.cos(a * p) / 2, 0 * x, x), X[:3])


def test_a_rule_that_is_no_gradient_gives_a_hessian_that_is_not_symmetric():
    def curl(x):
        return 0.0 * x[0]

    @adtransform.custom_jvp(curl)
    def _(x, d_x):
        return curl(x), x[1] * d_x[0]

    np.testing.assert_array_equal(both(curl, X[:2], transform=hessian).toarray(), [[0, 1], [0, 0]])


def test_too_many_entries_are_refused_at_their_line():
    def centred(x):
        mean = np.mean(x)
        return x - mean

    with pytest.raises(PatternError, match="20,000 outputs each depend on 20,000") as caught:
        jacobian(centred, sparse=True, backend="numpy")(np.ones(20_000))
    assert "mean" in caught.value.location.statement


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    random_sparse.check_seed(seed, "numpy")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6, 46))
def test_more_random_programs(seed):
    random_sparse.check_seed(seed, "numba" if seed % 7 == 0 else "numpy")
