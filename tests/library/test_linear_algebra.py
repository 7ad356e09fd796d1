"""Linear algebra where the shared rule check does not reach: singular points, errors and loops."""

import itertools

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import linalg, signal, sparse
from scipy.spatial import distance

import adtransform
from adtransform import DifferentiationError

ROTATION = np.linalg.qr(np.sin(np.arange(9.0) ** 2).reshape(3, 3))[0]
REPEATED = ROTATION @ np.diag([1.0, 1.0, 3.0]) @ ROTATION.T
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def slopes(function, *args, mode="reverse", wrt=0):
    return adtransform.derivative(function, wrt=wrt, mode=mode, backend="numpy")(*args)


def check(function, *args, mode="reverse", wrt=0):
    assert_close(slopes(function, *args, mode=mode, wrt=wrt), differences(function, args, wrt))


@pytest.mark.parametrize(
    "a", [np.zeros((2, 2)), np.ones((3, 3)), np.arange(9.0).reshape(3, 3), np.diag([1.0, 2, 3, 0])]
)
def test_the_determinant_is_smooth_at_singular_matrices(a):
    first = adtransform.gradient(lambda a: np.linalg.det(a), backend="numpy")
    assert_close(first(a), differences(np.linalg.det, [a]))
    check(first, a)


@both_modes
def test_a_singular_log_determinant_does_not_raise(mode):
    assert np.isnan(slopes(lambda a: np.linalg.slogdet(a)[1], np.ones((2, 2)), mode=mode)).all()


@both_modes
def test_what_repeated_eigenvalues_leave_smooth(mode):
    check(lambda a: np.sum(np.log(np.linalg.eigvalsh(a))), REPEATED, mode=mode)
    check(lambda a: np.sum(np.linalg.eigh(a)[0] ** 3), np.eye(3), mode=mode)
    check(lambda a: np.linalg.eigh(a)[1][:, 2] ** 2, REPEATED, mode=mode)
    check(lambda a: np.linalg.norm(a, "nuc"), REPEATED, mode=mode)


def test_tiny_eigenvalues_keep_their_own_slopes():
    a = np.diag([1e-20, 3e-20, 1.0])
    for spectrum in (np.linalg.eigvalsh, np.linalg.svdvals):
        got = slopes(lambda a, spectrum: np.sum(np.log(spectrum(a))), a, spectrum)
        assert_close(got @ a, np.eye(3))


def logarithm(a):
    values, vectors = np.linalg.eigh(a)
    return ((vectors * np.log(values)) @ vectors.T)[1, 0]


def polar_factor(a):
    u, _, vh = np.linalg.svd(a)
    return (u @ vh)[1, 0]


@both_modes
@pytest.mark.parametrize("a", [np.eye(3), REPEATED])
@pytest.mark.parametrize("function", [logarithm, polar_factor])
def test_vectors_of_repeated_values_give_no_finite_slope(function, a, mode):
    assert np.isnan(slopes(function, a, mode=mode)[1, 0])


@both_modes
def test_a_defective_eigenvalue_gives_no_finite_slope(mode):
    a = ROTATION @ np.array([[2.0, 1, 0], [0, 2, 0], [0, 0, 1]]) @ ROTATION.T
    assert np.isnan(slopes(lambda a: np.max(np.abs(np.linalg.eigvals(a))), a, mode=mode)).all()


@both_modes
def test_the_full_svd_is_smooth_in_the_columns_that_are_determined(mode):
    check(lambda a: np.linalg.svd(a)[0][:, :2], random(5, 2), mode=mode)
    check(lambda a: np.linalg.svd(a).Vh[-1] ** 2, random(6, 2) @ random(2, 3), mode=mode)
    assert np.isnan(slopes(lambda a: np.linalg.svd(a)[0][0, 4], random(5, 2), mode=mode)).all()


@both_modes
def test_a_truncated_pseudo_inverse_gives_no_wrong_slope(mode):
    a = ROTATION * [3.0, 2.0, 0.5]
    assert np.isnan(slopes(lambda a: np.linalg.pinv(a, 0.3)[0, 0], a, mode=mode)).all()


@both_modes
@pytest.mark.parametrize("order", [None, 1, 1.5, 3, np.inf])
def test_norms_have_slope_zero_at_the_origin(order, mode):
    assert not slopes(lambda x: np.linalg.norm(x, order), np.zeros(3), mode=mode).any()


@both_modes
def test_a_squared_norm_has_no_wrong_curvature_at_the_origin(mode):
    first = adtransform.gradient(lambda x: np.linalg.norm(x) ** 2, backend="numpy")
    curvature = np.diag(slopes(first, np.zeros(3), mode=mode))
    assert np.all(np.isnan(curvature) | (curvature == 2))


def test_distances_between_equal_points_have_slope_zero():
    check(lambda x: np.sum(distance.cdist(x, x)), random(4, 2))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: np.linalg.inv(a), np.linalg.LinAlgError),
        (lambda a: np.linalg.solve(a, a[0]), np.linalg.LinAlgError),
        (lambda a: np.linalg.cholesky(-a), np.linalg.LinAlgError),
        (lambda a: np.linalg.det(a[:2]), np.linalg.LinAlgError),
        (lambda a: linalg.solve_triangular(a, a[0] * np.inf), ValueError),
        (lambda a: np.einsum("ij,j->k", a, a[0]), ValueError),
        (lambda a: np.einsum("ii", a[:2]), ValueError),
        (lambda a: np.tensordot(a[:2], a[:, :2]), ValueError),
        (lambda a: np.cross(a.ravel(), a.ravel()), ValueError),
        (lambda a: np.convolve(a[0], a[0, :0]), ValueError),
    ],
)
def test_errors_are_those_of_the_function(function, error):
    with pytest.raises(error):
        function(np.ones((3, 3)))
    with pytest.raises(error):
        slopes(function, np.ones((3, 3)))


@pytest.mark.parametrize(
    "subscripts",
    [
        "ijk,jil->kl",
        "bij,bjk->kbi",
        "ij,ij",
        "ijk,k->ji",
        "iij,jk",
        "ij,kl->ljk",
        "ib,jb,kb->ijk",
        "abcd,cdbe->bea",
    ],
)
def test_einsum(subscripts):
    lengths = dict(zip("abcdeijkl", itertools.cycle([2, 3, 4, 2, 3])))
    terms = subscripts.partition("->")[0].split(",")
    operands = [random(*[lengths[label] for label in term]) for term in terms]
    for wrt in range(len(terms)):
        check(lambda *operands: np.einsum(subscripts, *operands), *operands, wrt=wrt)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate, signal.convolve, signal.correlate])
def test_convolutions_of_every_length(function, mode):
    def convolved(a, v):
        return function(a, v, mode)

    both = adtransform.derivative(convolved, wrt=(0, 1), mode="reverse", backend="numpy")
    for m, n in itertools.product([1, 2, 3, 4, 9], repeat=2):
        args = random(m), random(n) + 1
        assert_close(both(*args), [differences(convolved, args, wrt) for wrt in (0, 1)])


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.norm(a, 3, axis=0),
        lambda a: np.linalg.eigh(a)[1],
        lambda a: np.linalg.svd(a)[0],
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: np.linalg.det(a),
        lambda a: linalg.expm(a),
    ],
)
def test_single_precision_is_kept(function):
    a = (REPEATED + np.diag([0, 1, 2])).astype(np.float32)
    value, change = adtransform.jvp(function, backend="numpy")(a, a.T**2)
    assert value.dtype == change.dtype == np.float32


def tridiagonal(a):
    return linalg.solve_banded((1, 1), a[:3] + np.array([[0.0], [4.0], [0.0]]), a[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.solve(a, a[0] ** 2),
        lambda a: np.linalg.inv(np.stack([a, a.T])),
        lambda a: np.linalg.det(a / 4),
        lambda a: np.linalg.slogdet(a).logabsdet,
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: linalg.cho_solve(linalg.cho_factor(a @ a.T), a[0]),
        lambda a: np.linalg.norm(a - a[0], axis=1),
        lambda a: np.einsum("ij,kj,k->i", a, a, a[0]),
        lambda a: np.convolve(a[0], a[1, :2], "same") * np.correlate(a[0], a[1]),
        lambda a: signal.lfilter(a[0, :2], [4.0, a[1, 0]], a[2]),
        tridiagonal,
    ],
)
def test_native_code_agrees_by_loops_and_by_lapack(function):
    def loss(a):
        return np.sum(function(a) ** 2)

    native, plain = (adtransform.value_and_gradient(loss, backend=b) for b in ("numba", "numpy"))
    for order in (3, 6, 60):
        assert_close(native(random(order, order)), plain(random(order, order)), rtol=1e-7)


def test_a_sparse_matrix_may_not_change_after_it_is_used():
    def stepped(x):
        matrix = sparse.eye_array(3).tolil()
        for _ in range(2):
            x = matrix @ x
            matrix[0, 0] = 7.0
        return x

    with pytest.raises(DifferentiationError):
        slopes(stepped, np.ones(3))
