"""SciPy's linear solvers, and the factorisations that they take."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.ir.nodes import Spelling, Statement
from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.matrices import (
    adjoint,
    hermitian_from,
    identity_like,
    lower_half,
    same_shape,
    solution_shape,
)
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.library.numpy.linalg.triangular import cholesky_tangent, solve_triangle_natively
from adtransform.primitives.base import Function, Linearity, Num, composite, constant


def checked(a: Num, check_finite: bool) -> Num:
    """In a rule: an argument as SciPy validates it, in the narrowest of LAPACK's dtypes."""
    a = np.asarray(a)
    a = np.asarray(a, np.result_type(a, np.float32))
    if check_finite:
        loops.require_finite(a)
    return a


def one_matrix(a: Num, check_finite: bool) -> Num:
    if np.ndim(a) != 2:
        raise NotImplementedError("only a single matrix is supported")
    return checked(a, check_finite)


def right_side(b: Num, check_finite: bool) -> Num:
    if np.ndim(b) not in (1, 2):
        raise NotImplementedError("the right-hand side must be a vector or a matrix")
    return checked(b, check_finite)


def _triangle(a: Num, lower: bool, unit_diagonal: bool) -> Num:
    return np.tril(a, -int(unit_diagonal)) if lower else np.triu(a, int(unit_diagonal))


def substitute(a: Num, b: Num, lower: bool, unit_diagonal: bool = False) -> Num:
    """In a rule: the solution of a triangular system."""
    if unit_diagonal:
        return _substitution(a, b, lower=lower, unit_diagonal=True, check_finite=False)
    return _substitution(a, b, lower=lower, check_finite=False)


def _substitution_tangent(
    position: int,
    d: Num,
    x: Num,
    a: Num,
    b: Num,
    lower: bool,
    check_finite: bool,
    unit_diagonal: bool = False,
) -> Num:
    change = d if position else _triangle(d, lower, unit_diagonal) @ -x
    return substitute(a, change, lower, unit_diagonal)


def _substitution_transposed(
    d: Num, a: Num, b: Num, lower: bool, check_finite: bool, unit_diagonal: bool = False
) -> Num:
    return substitute(a.T, d, not lower, unit_diagonal)


_substitution = Function(
    linalg.solve_triangular,
    shape=solution_shape,
    jvp=_substitution_tangent,
    transpose=(None, _substitution_transposed),
    native=lambda a, b, check_finite, **options: solve_triangle_natively(a, b, **options),
    raises=True,
)


@composite(
    linalg.solve_triangular,
    samples=[
        lambda a, u: linalg.solve_triangular(a, u, lower=True),
        lambda a, m: linalg.solve_triangular(a, m.T, trans="T", unit_diagonal=True),
        lambda a, u: linalg.solve_triangular(a + 1j * a.T, u, 2).imag,
    ],
)
def _solve_triangular(
    a: Num,
    b: Num,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Num:
    a, b = one_matrix(a, check_finite), right_side(b, check_finite)
    lower, unit_diagonal = bool(constant(lower)), bool(constant(unit_diagonal))
    if constant(trans) in (0, "N"):
        return substitute(a, b, lower, unit_diagonal)
    if trans not in (1, "T", 2, "C"):
        raise NotImplementedError(f"trans={trans!r} is not supported")
    return substitute(a.T if trans in (1, "T") else adjoint(a), b, not lower, unit_diagonal)


cholesky: Function = Function(
    linalg.cholesky,
    shape=same_shape,
    jvp=(lambda d, factor, a, lower, check_finite: cholesky_tangent(d, factor, lower),),
    native=lambda a, lower, check_finite: np.linalg.cholesky(a, upper=not lower),
    raises=True,
)


@composite(
    linalg.cholesky,
    samples=[lambda a: linalg.cholesky(a), lambda a: linalg.cholesky(a, lower=True)],
)
def _cholesky(
    a: Num, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Num:
    if np.ndim(a) > 2:
        return np.linalg.cholesky(checked(a, check_finite), upper=not lower)
    return cholesky(one_matrix(a, check_finite), lower=bool(constant(lower)), check_finite=False)


_KEEPS_OTHER_TRIANGLE = bool(linalg.cho_factor(np.ones((2, 2)) + np.eye(2))[0][1, 0])


@composite(
    linalg.cho_factor,
    samples=[
        lambda a: np.triu(linalg.cho_factor(a)[0]),
        lambda a: np.tril(linalg.cho_factor(a, True)[0]),
    ],
)
def _cho_factor(
    a: Num, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    a = one_matrix(a, check_finite)
    factor = linalg.cholesky(a, lower, check_finite=False)
    if _KEEPS_OTHER_TRIANGLE:
        factor = factor + (np.triu(a, 1) if lower else np.tril(a, -1))
    return factor, lower


@composite(
    linalg.cho_solve,
    samples=[
        lambda a, u: linalg.cho_solve((a, True), u),
        lambda a, m: linalg.cho_solve(linalg.cho_factor(a), m.T),
    ],
)
def _cho_solve(
    c_and_lower: Any, b: Num, overwrite_b: bool = False, check_finite: bool = True
) -> Num:
    factor, b = one_matrix(c_and_lower[0], check_finite), right_side(b, check_finite)
    left = factor if c_and_lower[1] else adjoint(factor)
    return substitute(adjoint(left), substitute(left, b, lower=True), lower=False)


def row_order(pivots: Any) -> Any:
    """The permutation that LAPACK's successive row exchanges amount to."""
    order = list(range(len(pivots)))
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other] = order[other], order[row]
    return np.array(order, np.intp)


def _row_order_by_loops(pivots: Num) -> Num:
    order = np.arange(len(pivots))
    for row in range(len(pivots)):
        other = pivots[row]
        order[row], order[other] = order[other], order[row]
    return order


_row_order = Function(
    row_order,
    shape=same_shape,
    dtype=lambda pivots: np.intp,
    linearity=Linearity.FLAT,
    native=_row_order_by_loops,
)


def _lu_tangent(d: Num, result: tuple[Num, Num], a: Num, check_finite: bool) -> tuple[Num, None]:
    lu, pivots = result
    half = substitute(lu, d[_row_order(pivots)], lower=True, unit_diagonal=True)
    inner = substitute(lu.T, half.T, lower=True).T
    return (np.tril(lu, -1) + identity_like(lu)) @ np.tril(inner, -1) + np.triu(inner) @ np.triu(
        lu
    ), None


_lu = Function(
    linalg.lu_factor,
    shape=lambda a, **options: [a, a[:1]],
    jvp=(_lu_tangent,),
    raises=True,
)


@composite(linalg.lu_factor, samples=[lambda a: linalg.lu_factor(a[::-1])[0]])
def _lu_factor(a: Num, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = one_matrix(a, check_finite)
    if a.shape[0] != a.shape[1]:
        raise NotImplementedError("lu_factor is only supported on square matrices")
    return _lu(a, check_finite=False)


@composite(linalg.lu, samples=[lambda a: linalg.lu(a[[1, 2, 0]])])
def _lu_parts(
    a: Num,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> Any:
    a = one_matrix(a, check_finite)
    if a.shape[0] != a.shape[1]:
        raise NotImplementedError("lu is only supported on square matrices")
    both, pivots = _lu(a, check_finite=False)
    lower, upper = np.tril(both, -1) + identity_like(both), np.triu(both)
    rows = np.argsort(_row_order(pivots))
    if permute_l:
        return lower[rows], upper
    return rows.astype(np.int32) if p_indices else identity_like(np.real(a))[rows], lower, upper


@composite(
    linalg.lu_solve,
    samples=[
        lambda a, u: linalg.lu_solve(linalg.lu_factor(a[[1, 2, 0]]), u),
        lambda a, m: linalg.lu_solve(linalg.lu_factor(a[[1, 2, 0]]), m.T, trans=1),
    ],
)
def _lu_solve(
    lu_and_piv: Any, b: Num, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Num:
    lu, b = one_matrix(lu_and_piv[0], False), right_side(b, check_finite)
    if len(lu) != len(b):
        raise ValueError("Shapes of lu and b are incompatible")
    order = _row_order(np.asarray(lu_and_piv[1]))
    if constant(trans) == 0:
        return substitute(lu, substitute(lu, b[order], True, unit_diagonal=True), False)
    if trans not in (1, 2):
        raise NotImplementedError(f"trans={trans!r} is not supported")
    flipped = lu.T if trans == 1 else adjoint(lu)
    x = substitute(flipped, substitute(flipped, b, True), False, unit_diagonal=True)
    return x[np.argsort(order)]


def _as_assumed(a: Num, structure: str | None, lower: bool) -> Num:
    """The matrix that SciPy sees, given that it reads only the entries that it needs."""
    if constant(structure) in (None, "gen", "general"):
        return a
    if structure in ("pos", "positive definite"):
        np.linalg.cholesky(a, upper=not lower)  # raises, as SciPy does, if the matrix is not
    if structure in ("pos", "positive definite", "her", "hermitian"):
        return hermitian_from(a, lower)
    if structure in ("sym", "symmetric"):
        half = lower_half(a if lower else a.mT)
        return half + half.mT
    if structure in ("lower triangular", "upper triangular"):
        return _triangle(a, structure == "lower triangular", unit_diagonal=False)
    raise NotImplementedError(f"assume_a={structure!r} is not supported")


def _square(a: Num, check_finite: bool, structure: str | None = None, lower: bool = False) -> Num:
    if np.ndim(a) < 2:
        raise NotImplementedError("the argument must be a matrix")
    a = checked(a, check_finite)
    if a.shape[-2] != a.shape[-1]:
        raise ValueError("expected a square matrix")
    return _as_assumed(a, structure, lower)


class _FactoredSolve(Function):
    """(a, b, factor, lower=): a Cholesky factor solves the system, and the slope is in `a`."""

    def spell(self, statement: Statement) -> Spelling:
        _, b, factor = statement.args
        operands = [self.function, factor, statement.attrs["lower"], b]
        return "{0}(({1}, {2}), {3}, check_finite=False)", operands


def _factored_tangent(
    position: int, d: Num, x: Num, a: Num, b: Num, factor: Num, lower: bool
) -> Num:
    if position == 2:
        return None
    return _factored(a, d if position else hermitian_from(d, lower) @ -x, factor, lower=lower)


_factored: Function = _FactoredSolve(
    linalg.cho_solve,
    shape=lambda a, b, factor, lower: solution_shape(a, b),
    dtype=lambda a, b, factor, lower: np.result_type(a, b),
    jvp=_factored_tangent,
    transpose=(
        None,
        lambda d, a, b, factor, lower: conjugate(_factored(a, conjugate(d), factor, lower=lower)),
    ),
    native=lambda a, b, factor, lower: linalg.cho_solve((factor, lower), b, check_finite=False),
    raises=True,
)


def _solve_positive(a: Num, b: Num, lower: bool) -> Num:
    # Differentiating the factor would take cubic time, and the solution takes quadratic.
    lower = bool(constant(lower))
    return _factored(a, b, linalg.cholesky(a, lower, check_finite=False), lower=lower)


@composite(
    linalg.solve,
    samples=[
        lambda a, u: linalg.solve(a, u, transposed=True),
        lambda a, u: linalg.solve(a, u, assume_a="pos"),
        lambda a, m: linalg.solve(a, m.T, lower=True, assume_a="sym"),
        lambda a, m: linalg.solve(a + 0.5j * np.tril(a, -1), m.T, True, assume_a="pos").imag,
    ],
)
def _solve(
    a: Num,
    b: Num,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Num:
    if np.ndim(b) == 0 or (transposed and np.iscomplexobj(a)):
        raise NotImplementedError("this form of solve is not supported")
    dtype = np.result_type(np.asarray(a), np.asarray(b), 1.0)
    a, b = np.asarray(a, dtype), checked(np.asarray(b, dtype), check_finite)
    if constant(assume_a) in ("pos", "positive definite") and np.ndim(a) == 2 and b.ndim <= 2:
        return _solve_positive(_square(a, check_finite), b, lower)
    a = _square(a, check_finite, assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, b)


@composite(linalg.inv, samples=[lambda a: linalg.inv(a)])
def _inv(
    a: Num,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Num:
    return np.linalg.inv(_square(a, check_finite, assume_a, lower))


@composite(linalg.det, samples=[lambda a: linalg.det(a)])
def _det(a: Num, overwrite_a: bool = False, check_finite: bool = True) -> Num:
    a = _square(a, check_finite)
    return np.linalg.det(np.asarray(a, np.result_type(a, np.float64)))
