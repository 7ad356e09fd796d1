"""Banded systems, and matrices that are built from vectors or blocks."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.matrices import solution_shape
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.library.scipy.linalg.solving import checked, one_matrix, right_side
from adtransform.primitives.base import Function, Linearity, Num, composite, constant


def banded_solution(bands: Any, b: Any, below: int, above: int) -> Any:
    """Solve a system that has this many diagonals below and above the main one."""
    from scipy import linalg

    b = b.astype(np.result_type(bands, b), copy=False)
    return linalg.solve_banded((below, above), bands, b, check_finite=False)


def banded_product(bands: Num, x: Num, above: int) -> Num:
    terms = (bands if x.ndim == 1 else bands[..., None]) * x
    product, n = terms[above].copy(), len(x)
    for k in range(1, min(above + 1, n)):
        product[: n - k] += terms[above - k, k:]
    for k in range(1, min(len(bands) - above, n)):
        product[k:] += terms[above + k, : n - k]
    return product


def _banded_tangent(
    position: int, d: Num, x: Num, bands: Num, b: Num, below: int, above: int
) -> Num:
    return _banded(bands, d if position else banded_product(d, -x, above), below=below, above=above)


def _banded_transposed(d: Num, bands: Num, b: Num, below: int, above: int) -> Num:
    shifts = np.arange(-below, above + 1)[:, None]
    flipped = bands[above - shifts, (np.arange(bands.shape[1]) + shifts) % bands.shape[1]]
    return _banded(flipped, d, below=above, above=below)


def _tridiagonal_by_loops(bands: Num, b: Num, below: int, above: int) -> Num:
    if below != 1 or above != 1 or b.ndim > 1 or not loops.in_doubles(bands, b):
        return _banded(bands, b, below=below, above=above)
    n, pivots, x = len(b), bands[1].copy(), b.copy()
    if n == 0 or bands.shape != (3, n):
        raise ValueError("shapes of ab and b are not compatible.")
    for i in range(n - 1):
        if not abs(pivots[i]) >= abs(bands[2, i]) or pivots[i] == 0:  # LAPACK would exchange rows
            return _banded(bands, b, below=below, above=above)
        factor = bands[2, i] / pivots[i]
        pivots[i + 1] -= factor * bands[0, i + 1]
        x[i + 1] -= factor * x[i]
    if pivots[n - 1] == 0:
        raise np.linalg.LinAlgError("singular matrix")
    x[n - 1] /= pivots[n - 1]
    for i in range(n - 2, -1, -1):
        x[i] = (x[i] - bands[0, i + 1] * x[i + 1]) / pivots[i]
    return x


_banded: Function = Function(
    banded_solution,
    shape=solution_shape,
    dtype=lambda bands, b, **widths: np.result_type(bands, b),
    jvp=_banded_tangent,
    transpose=(None, _banded_transposed),
    native=_tridiagonal_by_loops,
    raises=True,
)


@composite(
    linalg.solve_banded,
    samples=[
        lambda v, p: linalg.solve_banded((1, 1), np.array([v, p + 4, v**2]), p),
        lambda v, p: linalg.solve_banded((2, 1), np.array([v, p, v**2, -p]), np.outer(v, p[:2])),
    ],
)
def _solve_banded(
    l_and_u: Any,
    ab: Num,
    b: Num,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Num:
    below, above = constant(l_and_u)
    return _banded(
        one_matrix(ab, check_finite), right_side(b, check_finite), below=below, above=above
    )


def _mirrored(half: Num, lower: bool) -> Num:
    """The bands of the adjoint of a triangular matrix."""
    offsets = np.arange(len(half))[::-1, None]
    shifts = -offsets if lower else offsets[::-1]
    return conjugate(half[offsets, (np.arange(half.shape[1]) + shifts) % half.shape[1]])


def hermitian_bands(half: Num, lower: bool) -> Num:
    """In a rule: all the bands of a Hermitian matrix, from those of one triangle."""
    above, below = (_mirrored(half, True), half) if lower else (half, _mirrored(half, False))
    return np.concatenate([above[:-1], np.real(below[:1]), below[1:]])


def require_positive_bands(half: Any, lower: bool) -> bool:
    from scipy import linalg

    linalg.cholesky_banded(half, lower=lower, check_finite=False)
    return True


_require_positive = Function(require_positive_bands, linearity=Linearity.FLAT, raises=True)


@composite(
    linalg.solveh_banded,
    samples=[lambda v: linalg.solveh_banded(np.array([v / 2, v**2 / 3, v + 4]), v)],
)
def _solveh_banded(
    ab: Num,
    b: Num,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Num:
    ab, b = one_matrix(ab, check_finite), right_side(b, check_finite)
    _require_positive(ab, lower=bool(constant(lower)))
    width = constant(len(ab)) - 1
    return _banded(hermitian_bands(ab, lower), b, below=width, above=width)


@composite(
    linalg.cho_solve_banded,
    samples=[lambda v: linalg.cho_solve_banded((np.array([v + 3, v]), True), v)],
)
def _cho_solve_banded(
    cb_and_lower: Any, b: Num, overwrite_b: bool = False, check_finite: bool = True
) -> Num:
    factor, lower = one_matrix(cb_and_lower[0], check_finite), bool(constant(cb_and_lower[1]))
    other, width = _mirrored(factor, lower), constant(len(factor)) - 1
    half = _banded(factor if lower else other, right_side(b, check_finite), below=width, above=0)
    return _banded(other if lower else factor, half, below=0, above=width)


def toeplitz_solution(c: Any, r: Any, b: Any) -> Any:
    from scipy import linalg

    return linalg.solve_toeplitz((c, r), b, check_finite=False)


def _toeplitz_tangent(position: int, d: Num, x: Num, c: Num, r: Num, b: Num) -> Num:
    if position == 2:
        return _levinson(c, r, d)
    column, row = (np.zeros_like(d), d) if position else (d, np.zeros_like(d))
    if x.ndim == 2:
        return _levinson(c, r, linalg.toeplitz(column, row) @ -x)
    return _levinson(c, r, np.convolve(np.concatenate([row[:0:-1], column]), -x, "valid"))


_levinson: Function = Function(
    toeplitz_solution,
    shape=lambda c, r, b: b,
    dtype=lambda *dtypes: np.result_type(np.float64, *dtypes),
    jvp=_toeplitz_tangent,
    transpose=(None, None, lambda d, c, r, b: _levinson(np.concatenate([c[:1], r[1:]]), c, d)),
    raises=True,
)


@composite(linalg.solve_toeplitz, samples=[lambda v: linalg.solve_toeplitz((v + 1, v), v * v)])
def _solve_toeplitz(c_or_cr: Any, b: Num, check_finite: bool = True) -> Num:
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(c_or_cr))
    c, r = checked(_vector(c), check_finite), checked(_vector(r), check_finite)
    return _levinson(c, r, right_side(b, check_finite))


def _vector(c: Any) -> Num:
    if np.ndim(c) != 1:
        raise NotImplementedError("only a single vector is supported")
    return np.asarray(c)


@composite(
    linalg.toeplitz, samples=[lambda v: linalg.toeplitz(v), lambda u, v: linalg.toeplitz(u, v)]
)
def _toeplitz(c: Num, r: Num = None) -> Num:
    c = _vector(c)
    r = conjugate(c) if r is None else _vector(r)
    offsets = np.arange(len(c))[:, None] - np.arange(len(r))
    return np.concatenate([r[:0:-1], c])[offsets + (len(r) - 1)]


@composite(linalg.hankel, samples=[lambda v: linalg.hankel(v), lambda u, v: linalg.hankel(u, v)])
def _hankel(c: Num, r: Num = None) -> Num:
    c = _vector(c)
    r = np.zeros_like(c) if r is None else _vector(r)
    return np.concatenate([c, r[1:]])[np.arange(len(c))[:, None] + np.arange(len(r))]


_STACKS_CIRCULANTS = linalg.circulant([[1.0]]).ndim == 3  # older versions flatten


@composite(linalg.circulant, samples=[lambda v: linalg.circulant(v)])
def _circulant(c: Num) -> Num:
    c = np.asarray(c) if _STACKS_CIRCULANTS and np.ndim(c) > 1 else _vector(c)
    steps = np.arange(c.shape[-1])
    return c[..., steps[:, None] - steps]


@composite(linalg.block_diag, samples=[lambda m, u, s: linalg.block_diag(m, u, s, [[1, 2]])])
def _block_diag(*arrs: Num) -> Num:
    if len(arrs) == 0 or any([np.ndim(a) > 2 for a in arrs]):
        raise NotImplementedError("block_diag is only supported on one or more single matrices")
    blocks = [np.array(a, copy=None, ndmin=2) for a in arrs]
    shape = sum([block.shape[0] for block in blocks]), sum([block.shape[1] for block in blocks])
    matrix, row, column = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in blocks:
        matrix[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return matrix
