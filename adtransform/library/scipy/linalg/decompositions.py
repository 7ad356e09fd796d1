"""SciPy's spectral decompositions, and what is computed from them.

Vectors come from SciPy's own routines, since their signs can differ from NumPy's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from adtransform.ir.nodes import Attrs, Operand, dtype_of, shape_of
from adtransform.ir.types import Array, Type
from adtransform.library.numpy.linalg import eigen, svd
from adtransform.library.numpy.linalg.least_squares import default_cutoff
from adtransform.library.numpy.linalg.matrices import (
    adjoint,
    as_row,
    diagonal,
    hermitian_from,
    identity_like,
    inexact,
    nan_where,
)
from adtransform.library.numpy.linalg.norms import unbounded_length
from adtransform.library.numpy.linalg.products import real_part
from adtransform.library.numpy.spectra import gaps_between, over_gaps, shared_among_equals, ties_of
from adtransform.library.scipy.linalg.solving import checked, one_matrix, right_side
from adtransform.primitives.base import Function, Linearity, Num, composite, constant
from adtransform.primitives.solvers import solved


def _generalised_tangents(position: int, d: Num, values: Num, vectors: Num, lower: bool) -> Any:
    rotated = adjoint(vectors) @ hermitian_from(d, lower) @ vectors
    change = rotated * -values if position else rotated
    ties = ties_of(values, len(values))
    mixing = over_gaps(change, gaps_between(values), ties)
    if position:  # the vectors keep unit length in the metric b
        mixing = mixing - 0.5 * identity_like(rotated) * rotated
    d_vectors = (vectors @ mixing) * nan_where(np.sum(ties, axis=-1) > 1)
    return shared_among_equals(values, real_part(diagonal(change))), d_vectors


def _eigh_tangents(
    position: int,
    d: Num,
    result: Any,
    *matrices: Num,
    lower: bool,
    subset_by_index: Any,
    driver: Any,
) -> Any:
    values, vectors = result
    if subset_by_index is not None:  # each vector's slope involves all the others
        values, vectors = _eigh(*matrices, lower=lower, subset_by_index=None, driver=None)
    if len(matrices) == 1:
        d_values, d_vectors = eigen.hermitian_tangents(d, values, vectors, lower)
    else:
        d_values, d_vectors = _generalised_tangents(position, d, values, vectors, lower)
    if subset_by_index is None:
        return d_values, d_vectors
    chosen = slice(subset_by_index[0], subset_by_index[1] + 1)
    signs = np.sign(real_part(np.sum(np.conj(vectors[:, chosen]) * result[1], axis=0)))
    return d_values[chosen], d_vectors[:, chosen] * as_row(signs)


class _Eigh(Function):
    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        (rows, columns), subset = shape_of(args[0]), attrs["subset_by_index"]
        count = columns if subset is None else subset[1] - subset[0] + 1
        dtype = np.result_type(*map(dtype_of, args))
        return [Array(np.finfo(dtype).dtype, (count,)), Array(dtype, (rows, count))]


_eigh = _Eigh(linalg.eigh, jvp=_eigh_tangents, raises=True)


@composite(
    linalg.eigh,
    samples=[
        lambda a: linalg.eigh(a, lower=False)[1] ** 2,
        lambda a, m: linalg.eigh(m.T @ m, a, lower=False),
        lambda a: linalg.eigh(a, subset_by_index=[1, 2]),
        lambda a: (linalg.eigh(a + 1j * a.T)[1] ** 2).imag,
    ],
)
def _eigh_of(
    a: Num,
    b: Num = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    driver: str | None = None,
) -> Any:
    matrices = [one_matrix(each, check_finite) for each in ((a,) if b is None else (a, b))]
    if b is not None and not eigvals_only and np.result_type(*matrices).kind == "c":
        raise NotImplementedError("the phases of complex generalised eigenvectors are arbitrary")
    subset = constant(subset_by_index)
    result = _eigh(*matrices, lower=bool(constant(lower)), subset_by_index=subset, driver=driver)
    return result[0] if eigvals_only else result


@composite(
    linalg.eigvalsh,
    samples=[lambda a: linalg.eigvalsh(a), lambda a, m: linalg.eigvalsh(m.T @ m, a)],
)
def _eigvalsh(
    a: Num, b: Num = None, *, lower: bool = True, check_finite: bool = True, **options: Any
) -> Num:
    if b is None and not options:
        return np.linalg.eigvalsh(checked(a, check_finite), "L" if lower else "U")
    return linalg.eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite, **options)


def general_eigenvalues(a: Any, *b: Any) -> Any:
    """scipy.linalg.eigvals, with a result that is complex whatever its values."""
    from scipy import linalg

    return linalg.eigvals(a, *b, check_finite=False).astype(np.result_type(a, *b, 1j))


def _eigenvalues_tangent(position: int, d: Num, values: Num, a: Num, *b: Num) -> Num:
    if not b:
        return eigen.eigvals_tangent(d, values, a)
    ratio = solved(b[0], a)
    is_singular = not np.all(np.isfinite(ratio))
    ratio = np.where(is_singular, 0, ratio)
    return eigen.eigvals_tangent(solved(b[0], d @ -ratio if position else d), values, ratio)


_general_eigenvalues = Function(
    general_eigenvalues, shape=lambda a, *b: a[:-1], jvp=_eigenvalues_tangent, raises=True
)


@composite(
    linalg.eigvals,
    samples=[
        lambda a: abs(linalg.eigvals(a - 2 * np.eye(3, k=1))),
        lambda a: linalg.eigvals(a, a.T + np.eye(3)).real,
    ],
)
def _eigvals(a: Num, b: Num = None, overwrite_a: bool = False, check_finite: bool = True) -> Num:
    return _general_eigenvalues(*[one_matrix(m, check_finite) for m in (a, b) if m is not None])


def two_sided_eig(a: Any) -> tuple[Any, ...]:
    """The eigenvalues, and the left and right eigenvectors, complex whatever their values."""
    from scipy import linalg

    parts = linalg.eig(a, left=True, check_finite=False)
    return tuple(part.astype(np.result_type(a, 1j)) for part in parts)


def _two_sided_tangents(d: Num, result: Any, a: Num) -> tuple[Num, Num, Num]:
    values, left, right = result
    d_values, d_right = eigen._eig_tangents(d, (values, right), a)
    return d_values, eigen._eig_tangents(adjoint(d), (np.conj(values), left), a)[1], d_right


_two_sided = Function(
    two_sided_eig, shape=lambda a: [a[:-1], a, a], jvp=(_two_sided_tangents,), raises=True
)


@composite(
    linalg.eig, samples=[lambda a: np.real(linalg.eig(a - 2 * np.eye(3, k=1), left=True)[1])]
)
def _eig(
    a: Num,
    b: Num = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    if not (constant(left) or constant(right)):
        return _eigvals(a, b, check_finite=check_finite)
    if b is not None:
        raise NotImplementedError("generalised eigenvectors are only supported by eigh")
    values, *vectors = _two_sided(one_matrix(a, check_finite))
    wanted = tuple([each for each, is_wanted in zip(vectors, (left, right)) if is_wanted])
    if np.isrealobj(a) and np.all(np.imag(values) == 0):
        return values, *[np.real(each) for each in wanted]
    return values, *wanted


def balancing(a: Any, permute: bool, scale: bool) -> Any:
    from scipy import linalg

    return linalg.matrix_balance(a, permute, scale, separate=True)[1]


_balancing = Function(
    balancing, shape=lambda a, **options: [a[:1], a[:1]], linearity=Linearity.FLAT, raises=True
)


@composite(
    linalg.matrix_balance, samples=[lambda a: linalg.matrix_balance(a * np.array([1, 90, 0.1]))]
)
def _matrix_balance(
    A: Num,
    permute: bool = True,
    scale: bool = True,
    separate: bool = False,
    overwrite_a: bool = False,
) -> Any:
    a = one_matrix(A, True)
    scales, order = _balancing(a, permute=constant(permute), scale=constant(scale))
    balanced = (a[order][:, order] * scales / scales[:, None]).astype(a.dtype)
    return balanced, (scales, order) if separate else np.diag(scales)[np.argsort(order)]


_svd = Function(linalg.svd, shape=svd.svd_shapes, jvp=(svd.svd_tangents,), raises=True)


@composite(
    linalg.svd,
    samples=[lambda m: linalg.svd(m), lambda m: linalg.svd(m.T, False, lapack_driver="gesvd")],
)
def _svd_of(
    a: Num,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if constant(lapack_driver) not in ("gesdd", "gesvd"):
        raise ValueError('lapack_driver must be "gesdd" or "gesvd"')
    if not compute_uv:
        return linalg.svdvals(a, check_finite=check_finite)
    a = svd.real_matrices(one_matrix(a, check_finite))
    return _svd(a, full_matrices=bool(constant(full_matrices)), lapack_driver=lapack_driver)


@composite(linalg.svdvals, samples=[lambda m: linalg.svdvals(m)])
def _svdvals(a: Num, overwrite_a: bool = False, check_finite: bool = True) -> Num:
    return np.linalg.svdvals(checked(a, check_finite))


def pivot_order(a: Any) -> Any:
    from scipy import linalg

    return linalg.qr(a, mode="r", pivoting=True, check_finite=False)[1]


_pivot_order = Function(
    pivot_order, shape=lambda a: a[1:], dtype=lambda a: np.int32, linearity=Linearity.FLAT
)


@composite(
    linalg.qr,
    samples=[
        lambda m: linalg.qr(m.T),
        lambda m: linalg.qr(m.T, mode="economic"),
        lambda m: linalg.qr(m.T, mode="r"),
        lambda m: linalg.qr(m[:, ::-1], pivoting=True)[1],
    ],
)
def _qr(
    a: Num,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    if constant(mode) not in ("full", "economic", "r"):
        raise NotImplementedError("qr is not supported in raw mode")
    if constant(pivoting):
        a = one_matrix(a, check_finite)
        order = _pivot_order(a)
        return *_qr(a[:, order], mode=mode, check_finite=False), order
    q, r = np.linalg.qr(checked(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@composite(linalg.rq, samples=[lambda m: linalg.rq(m)])
def _rq(
    a: Num,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    check_finite: bool = True,
) -> Any:
    if constant(mode) not in ("full", "economic", "r"):
        raise ValueError("Mode argument should be one of ['full', 'r', 'economic']")
    if np.size(a) == 0:
        raise NotImplementedError("an empty matrix has no derivative")
    # LAPACK makes the reflections of QR, starting from the opposite corner.
    turned = adjoint(one_matrix(a, check_finite)[::-1, ::-1])
    q, r = np.linalg.qr(turned, "reduced" if mode == "economic" else "complete")
    q, r = adjoint(q[::-1, ::-1]), adjoint(r[::-1, ::-1])
    return r if mode == "r" else (r, q)


@composite(linalg.pinv, samples=[lambda m: linalg.pinv(m), lambda m: linalg.pinv(m.T, rtol=1e-9)])
def _pinv(a: Num, *, rtol: Num = None, check_finite: bool = True) -> Num:
    a = checked(a, check_finite)
    return np.linalg.pinv(a, default_cutoff(a) if rtol is None else rtol)


@composite(
    linalg.lstsq,
    samples=[lambda m, u: linalg.lstsq(m.T, u)[0], lambda m, a: linalg.lstsq(m.T, a, 1e-9)[1::2]],
)
def _lstsq(
    a: Num,
    b: Num,
    cond: Num = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = one_matrix(a, check_finite), right_side(b, check_finite)
    if len(a) != len(b):
        raise ValueError("Shape mismatch: a and b should have the same number of rows")
    cutoff = np.finfo(np.result_type(a, b)).eps if cond is None else cond
    x, squares, rank, s = np.linalg.lstsq(a, b, cutoff)
    return x, squares[0] if b.ndim == 1 and len(squares) else squares, int(rank), s


@composite(linalg.norm, samples=[lambda v: linalg.norm(v), lambda m: linalg.norm(m, 1, axis=0)])
def _norm(
    a: Num, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Num:
    a = checked(inexact(a), check_finite)
    if a.ndim == 1 and axis is None and not keepdims and ord in (None, 2):
        return float(unbounded_length(a))  # SciPy hands this case to BLAS
    return np.linalg.norm(a, ord, axis, keepdims)
