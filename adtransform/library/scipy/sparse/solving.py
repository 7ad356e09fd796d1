"""Sparse linear systems. A derivative is more solves with the same factors, or the same method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adtransform.errors import ConvergenceError
from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, dtype_of, shape_of
from adtransform.ir.types import Array, Type
from adtransform.library.scipy.sparse import solvers
from adtransform.library.scipy.sparse.matrices import SPARSE, dense, is_lifted, lifted
from adtransform.library.scipy.sparse.products import triplet_product
from adtransform.primitives import arrays, caveats
from adtransform.primitives.base import Num, Primitive, composite, constant
from adtransform.primitives.solvers import outside, refuse_if

_ADVICE = "Allow it more iterations, give it a preconditioner, or use spsolve."
_NOT_CONVERGED = "this solver did not converge, so there is no solution to differentiate", _ADVICE


class _Solve(Primitive):
    """solve(solver, values, rows, columns, b, transposed=, iterates=)

    The solver holds the matrix constant. Its triplets are there for the derivative.
    """

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(dtype_of(args[1]), shape_of(args[4]))]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return True

    def spell(self, statement: Statement) -> Spelling:
        operands = [statement.args[0], statement.args[4], statement.attrs["transposed"]]
        if not statement.attrs["iterates"]:
            return "{0}.solve({1}, {2})", operands
        place = statement.location
        where = f" at line {place.line}, in {place.function}," if place else ""
        message = f"the solver{where} did not converge for the derivative. {_ADVICE}"
        return "{0}.solve({1}, {2}, {3})", [*operands, message]


class _Solved(_Solve):
    """The same with one more operand: the solution, which has been found already."""

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return False

    def spell(self, statement: Statement) -> Spelling:
        return "{0}.copy()", statement.args[5:]


def _by_matrix(
    d: Num, x: Num, solver: Any, values: Num, rows: Num, columns: Num, *_: Num, **attrs: bool
) -> Num:
    places = (columns, rows) if attrs["transposed"] else (rows, columns)
    # Negating inside leaves both cotangents with the same system to solve, so it is solved once.
    change = triplet_product(d, *places, -x, len(x), len(x))
    return _solve(solver, values, rows, columns, change, **attrs)


def _by_right_side(d: Num, x: Num, *operands: Any, **attrs: bool) -> Num:
    return _solve(*operands[:4], d, **attrs)


def _transpose(d: Num, *operands: Any, transposed: bool, iterates: bool) -> Num:
    return _solve(*operands[:4], d, transposed=not transposed, iterates=iterates)


_solve, _solved = _Solve("sparse_solve"), _Solved("sparse_solution")
_solve.jvp = _solved.jvp = (None, _by_matrix, None, None, _by_right_side)
_solve.transpose = (None, None, None, None, _transpose)


def _triplets(matrix: Any, *others: Num) -> tuple[Num, Any]:
    """Its values, in the dtype that it is solved in, and its layout."""
    if not isinstance(matrix, SPARSE) and dense(matrix).ndim != 2:
        raise NotImplementedError("the matrix must have two axes")
    matrix = lifted(matrix if isinstance(matrix, SPARSE) else sparse.coo_matrix(dense(matrix)))
    if matrix.dtype.kind not in "fc" and matrix.dtype.itemsize < 4:
        raise NotImplementedError("convert this sparse matrix to floats first")
    own = matrix.dtype if matrix.dtype.kind in "fc" else np.float64
    return np.asarray(matrix._values, np.result_type(own, *others)), matrix._layout


def _note_order(x: Num) -> None:
    if x.ndim == 2:
        caveats.unknown_order(x, whose="the solution of a sparse system")


def _right_side(b: Any) -> Num:
    if isinstance(b, SPARSE) or dense(b).ndim not in (1, 2):
        raise NotImplementedError("the right-hand side must be a dense vector or matrix")
    return dense(b)


_CONSTANT = sparse.csc_array(np.array([[2.0, 0.0, 1.0], [0.0, 3.0, 0.0], [-1.0, 0.5, 4.0]]))
_CONSTANT_FACTORS = linalg.splu(_CONSTANT)


@composite(
    linalg.spsolve,
    samples=[
        lambda u, s: linalg.spsolve(_CONSTANT * s, u),
        lambda m: linalg.spsolve(_CONSTANT, m.T),
    ],
)
def _spsolve(A: Any, b: Num, permc_spec: Any = None, use_umfpack: bool = True) -> Num:
    b = _right_side(b)
    values, layout = _triplets(A, b)
    (factors,) = outside(
        solvers.factorise_to_solve, arrays.hold(values), layout, len(b), permc_spec, like=(None,)
    )
    b = np.asarray(b, values.dtype)
    x = _solve(factors, values, layout[1], layout[2], b, transposed=False, iterates=False)
    _note_order(x)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


class _SuperLU:
    stands_for = linalg.SuperLU
    made_from = "_factors", "_values"
    made_by = staticmethod(solvers.real_factors)
    is_immutable = True

    def __init__(self, factors: Any, values: Num, rows: Num, columns: Num) -> None:
        self._factors, self._values, self._places = factors, values, (rows, columns)

    def __getattr__(self, name: str) -> Any:
        return outside(solvers.member, self._factors, self._values, name, like=(None,))[0]

    def solve(self, rhs: Num, trans: str = "N") -> Num:
        b, dtype = _right_side(rhs), self._values.dtype
        if constant(trans) not in ("N", "T", "H") or np.result_type(b, dtype) != dtype:
            raise NotImplementedError("trans must be N, T or H, and the factors as wide as the rhs")
        b = np.asarray(np.conjugate(b) if trans == "H" else b, dtype)
        x = _solve(
            self._factors, self._values, *self._places, b, transposed=trans != "N", iterates=False
        )
        _note_order(x)
        return np.conjugate(x) if trans == "H" else x


@composite(linalg.splu, samples=[lambda a, m: linalg.splu(A=sparse.csc_array(a)).solve(m.T, "T")])
def _splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Any:
    values, layout = _triplets(A)
    values = values.copy()  # the factors do not follow later changes
    settings = permc_spec, diag_pivot_thresh, relax, panel_size, options
    (factors,) = outside(solvers.factorise, arrays.hold(values), layout, *settings, like=(None,))
    return _SuperLU(factors, values, layout[1], layout[2])


@composite(linalg.factorized, samples=[lambda u, s: linalg.factorized(A=_CONSTANT * s)(u)])
def _factorized(A: Any) -> Any:
    return _splu(A).solve


@composite(linalg.SuperLU.solve, samples=[lambda u: _CONSTANT_FACTORS.solve(u)])
def _solve_with_real_factors(self: Any, rhs: Num, trans: str = "N") -> Num:
    factors, holds_doubles = outside(solvers.given_factors, self, like=(None, True))
    if not holds_doubles:
        raise NotImplementedError("factors that were made beforehand must hold float64")
    return _SuperLU(factors, np.zeros(0), np.zeros(0, int), np.zeros(0, int)).solve(rhs, trans)


def _held(value: Any) -> Any:
    """A start or a preconditioner only guides the steps."""
    if isinstance(value, SPARSE):
        return value._with(arrays.hold(value._values)) if is_lifted(value) else value
    return arrays.hold(dense(value)) if isinstance(value, np.ndarray | list) else value


def _iterated(method: Any, A: Any, b: Num, x0: Any, M: Any, **options: Any) -> tuple[Num, int]:
    if not isinstance(A, (*SPARSE, np.ndarray)):
        raise NotImplementedError("this solver needs a matrix here, not an operator")
    b = _right_side(b).ravel()
    values, layout = _triplets(A, b)
    b = np.asarray(b, values.dtype)
    held = arrays.hold(values), layout, arrays.hold(b), _held(x0)
    x, info, solver = outside(
        solvers.iterate, method, ConvergenceError, *held, like=(b, 0, None), M=_held(M), **options
    )
    refuse_if(info != 0 or options["maxiter"] == 0, _NOT_CONVERGED)
    return _solved(solver, values, *layout[1:3], b, x, transposed=False, iterates=True), info


def _iterative_sample(method: Any) -> Any:
    return lambda a, u: method(a + a.T, u, rtol=1e-13)[0]


@composite(linalg.cg, samples=[_iterative_sample(linalg.cg)])
def _cg(
    A: Any,
    b: Num,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[Num, int]:
    return _iterated(linalg.cg, A, b, x0, M, rtol=rtol, atol=atol, maxiter=maxiter)


@composite(linalg.gmres, samples=[_iterative_sample(linalg.gmres)])
def _gmres(
    A: Any,
    b: Num,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[Num, int]:
    return _iterated(
        linalg.gmres, A, b, x0, M, rtol=rtol, atol=atol, restart=restart, maxiter=maxiter
    )
