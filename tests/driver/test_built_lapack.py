"""Built modules carry the blocked routines, and their own way to NumPy's LAPACK."""

import pytest
from commands import cli  # noqa: F401
from test_build import assert_holds, build  # noqa: F401

SOURCE = """
    def f(a: "float64[:, :]", y: "float64[:]"):
        lower = np.linalg.cholesky(a)
        return np.sum(np.linalg.solve(lower, y) ** 2) + np.linalg.slogdet(a)[1]
"""
SCRIPT = """
    import out
    a, y = np.eye(70) + 0.1, np.cos(np.arange(70.0))
    assert_raises(np.linalg.LinAlgError, f_da, -a, y)
    out._f_da_python = None
    x = np.linalg.solve(a, y)
    through_factor = np.tril(2 * np.outer(x, x)) - np.diag(x * x)
    assert_allclose(f_da(a, y), np.linalg.inv(a) - through_factor, atol=1e-12)
"""


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_factorisations_beyond_one_block(build, backend):  # noqa: F811
    assert_holds(build(SOURCE, "f", "--backend", backend), SCRIPT)
