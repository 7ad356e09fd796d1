"""Sparse derivatives through each way of using them."""

import math
import pickle
import re
import runpy

import numpy as np
import pytest
from commands import cli, write  # noqa: F401
from scipy import sparse

import adtransform
from adtransform import DifferentiationError, PatternError, hessian, jacobian

X, Y = np.sin(1.0 + np.arange(12)), np.array([0.3, -0.8])
BAND = np.eye(12) + np.eye(12, k=1)
CALLS, SCRATCH = [], np.zeros(12)


def chain(x, y=Y):
    return x * np.append(x[1:], y[0]) * y[1]


def energy(x, y):
    return np.sum(chain(x, y) ** 2)


def centred(x):
    mean = np.mean(x)
    return x - mean


def test_a_tuple_gives_blocks():
    for got, want in zip(jacobian(chain, (0, 1), sparse=True)(X, Y), jacobian(chain, (0, 1))(X, Y)):
        np.testing.assert_allclose(got.toarray(), want)
    got, want = hessian(energy, (0, 1), sparse=True)(X, Y), hessian(energy, (0, 1))(X, Y)
    for j, i in np.ndindex(2, 2):
        np.testing.assert_allclose(got[j][i].toarray(), want[j][i], atol=1e-14)


def test_dtypes_are_those_of_the_dense_derivative():
    assert jacobian(centred, sparse=True)(X.astype(np.float32)).dtype == np.float32
    wave = jacobian(lambda x: np.exp(1j * x), sparse=True)(X)
    np.testing.assert_allclose(wave.diagonal(), 1j * np.exp(1j * X))


def test_results_share_nothing():
    slopes = jacobian(chain, sparse=True)
    first = slopes(0 * X)
    first.eliminate_zeros()
    np.testing.assert_allclose(slopes(X).toarray(), jacobian(chain)(X))


@pytest.mark.parametrize("options", [{"sparse": True}, {}])
def test_sparsity(options):
    pattern = jacobian(chain, **options).sparsity(0 * X)
    assert (type(pattern), pattern.dtype) == (sparse.csc_array, bool)
    np.testing.assert_array_equal(pattern.nonzero(), sparse.csc_array(BAND).nonzero())


def test_a_given_pattern_is_the_one_stored():
    wider = BAND + np.eye(12, k=-3)
    got = jacobian(chain, sparse=wider)(X)
    assert got.nnz == wider.sum()
    np.testing.assert_allclose(got.toarray(), jacobian(chain)(X))
    with pytest.raises(PatternError, match=r"entry at \(0, 1\), which the given pattern lacks"):
        jacobian(chain, sparse=sparse.eye_array(12))(X)
    with pytest.raises(ValueError, match=r"shape \(3, 3\), and the derivative \(12, 12\)"):
        jacobian(chain, sparse=np.eye(3))(X)


def test_a_given_pattern_is_checked_where_the_one_found_would_be_dense():
    def mixed(x, matrix):
        return matrix @ x**2

    n = 600
    slopes, x = jacobian(mixed, sparse=sparse.eye_array(n)), np.linspace(1, 2, n)
    matrix = np.eye(n)
    np.testing.assert_allclose(slopes(x, matrix).diagonal(), 2 * x)
    matrix[7, 400] = 1e-8
    with pytest.raises(PatternError, match="row 7"):
        slopes(x, matrix)


def test_effects_happen_once(capsys):
    def noisy(x):
        CALLS.append(1)
        print("called")
        SCRATCH[:] += x * x
        return SCRATCH * x

    slopes = jacobian(noisy, sparse=True)
    for calls in (1, 2):
        np.testing.assert_allclose(slopes(X).diagonal(), (calls + 2) * X**2)
        assert (len(CALLS), capsys.readouterr().out) == (calls, "called\n")


def test_the_functions_own_error_comes_through():
    with pytest.raises(ValueError, match=r"math domain error|nonnegative"):
        jacobian(lambda x: [math.sqrt(x[3]), x[1]], sparse=True)(X)


def test_what_cannot_be_sparse_is_refused():
    with pytest.raises(ValueError, match="whole"):
        hessian(energy, sparse=True, diagonal=True)
    with pytest.raises(TypeError, match="sparse must be"):
        jacobian(chain, sparse="yes")
    inner = jacobian(chain, sparse=True)
    with pytest.raises(DifferentiationError, match="sparse derivative cannot be called"):
        adtransform.gradient(lambda x: inner(x).sum())(X)


@pytest.mark.parametrize("pattern", [True, BAND])
def test_pickles(pattern):
    again = pickle.loads(pickle.dumps(jacobian(chain, sparse=pattern)))
    np.testing.assert_allclose(again(X).toarray(), jacobian(chain)(X))


def test_explain_names_the_line_that_makes_it_dense():
    text = jacobian(centred, sparse=True).explain(X)
    assert "12 by 12, with 144 entries" in text
    assert "mean = np.mean(x)" in text


def test_native_code():
    slopes = hessian(energy, sparse=True, backend="numba")
    np.testing.assert_allclose(slopes(X, Y).toarray(), hessian(energy)(X, Y), atol=1e-14)
    assert "Back end: native" in slopes.explain()


MODEL = """
    import numpy as np

    def flux(x: np.ndarray):
        out = np.zeros(len(x))
        for i in range(len(x) - 1):
            if x[i] > 0:
                out[i] = np.sqrt(x[i]) * x[i + 1]
        return out + np.cbrt(x)
"""


@pytest.mark.slow
def test_the_command_line(cli):  # noqa: F811
    write("model.py", MODEL)
    assert "def _flux_dx_entries(" in cli("show", "model.py:flux", "--sparse").out
    assert "7 entries" in cli("explain", "model.py:flux", "--sparse", "--at", "[1.0, 2, 3, 4]").out
    assert "--at" in cli("explain", "model.py:flux", "--sparse").out
    assert "only be NumPy's" in cli("show", "model.py:flux", "--sparse", "--backend", "numba").err
    assert cli("build", "model.py:flux", "--sparse", "-o", "built.py").status == 0
    with open("built.py", encoding="utf-8") as file:
        assert not re.search("(import|from) adtransform", file.read())
    built, flux = runpy.run_path("built.py")["flux_dx"], runpy.run_path("model.py")["flux"]
    with np.errstate(all="ignore"):
        for x in (X, -X, np.append(X, 0.0)):  # the last has an infinite slope, so it uses colours
            np.testing.assert_allclose(built(x).toarray(), jacobian(flux)(x))
