"""A constant sparse matrix applied to a dense array, or solved against one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from adtransform.ir import sizes
from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, dtype_of, shape_of
from adtransform.ir.types import Array, DType, Type
from adtransform.primitives.base import Num, Primitive, composite, constant
from adtransform.primitives.solvers import outside


def sparse_solution(matrix: Any, b: Any) -> Any:
    """spsolve, with a result that is always shaped like `b`."""
    from scipy.sparse.linalg import spsolve

    return spsolve(matrix, b).reshape(b.shape)


class _LinearMap(Primitive):
    """linear_map(matrix, x, dtype=, transposed=), where dtype is the matrix's."""

    def __init__(self, name: str, solves: bool) -> None:
        super().__init__(name)
        self.solves = solves

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        rows, *columns = shape_of(args[1])
        shape = (rows if self.solves else sizes.unknown_length(), *columns)
        return [Array(np.result_type(attrs["dtype"], dtype_of(args[1])), shape)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return True

    def spell(self, statement: Statement) -> Spelling:
        matrix = "{0}.T" if statement.attrs["transposed"] else "{0}"
        if self.solves:
            return f"{{2}}({matrix}, {{1}})", [*statement.args, sparse_solution]
        return f"{matrix} @ {{1}}", statement.args


def _linear_map(name: str, solves: bool) -> _LinearMap:
    op = _LinearMap(name, solves)

    def transpose(d: Num, matrix: Any, x: Num, dtype: DType, transposed: bool) -> Num:
        return op(matrix, d, dtype=dtype, transposed=not transposed)

    op.jvp = (None, lambda d, result, matrix, x, **attrs: op(matrix, d, **attrs))
    op.transpose = (None, transpose)
    return op


_product, _solution = _linear_map("sparse_product", False), _linear_map("sparse_solution", True)


def keeps_ranks(matrix: Any, rank: int) -> tuple[bool]:
    """Whether products with it and its transpose have the rank of the dense operand.

    A COO array of one row gives a number for a vector.
    """
    is_thin = type(matrix).__name__ == "coo_array" and 1 in matrix.shape
    return (matrix.ndim == 2 and not (is_thin and rank == 1),)


def _applied(op: Primitive, matrix: Any, x: Num, transposed: bool = False) -> Num:
    if not isinstance(x, np.ndarray) or x.ndim not in (1, 2):
        raise NotImplementedError("a sparse matrix can only be applied to a dense vector or matrix")
    if not outside(keeps_ranks, matrix, x.ndim, like=(True,))[0]:
        raise NotImplementedError(
            "a product with this sparse array has another rank; use a CSR array with two axes"
        )
    return op(matrix, x, dtype=constant(matrix.dtype), transposed=transposed)


_ARRAY = sparse.csr_array(np.array([[2.0, 0.0, 1.0], [0.0, 3.0, 0.0], [-1.0, 0.5, 4.0]]))
_MATRIX = sparse.coo_matrix(_ARRAY[:2])


@composite(
    sparse.csr_array.__matmul__,
    sparse.csr_array.dot,
    sparse.coo_array.dot,
    samples=[lambda u: _ARRAY @ u, lambda m: _MATRIX.dot(m.T)],
)
def _matmul(matrix: Any, x: Num) -> Num:
    return _applied(_product, matrix, x)


@composite(sparse.csr_array.__rmatmul__, samples=[lambda u: u @ _ARRAY, lambda m: m.T @ _MATRIX])
def _rmatmul(matrix: Any, x: Num) -> Num:
    return _applied(_product, matrix, np.transpose(x), transposed=True).T


@composite(sparse.spmatrix.__mul__, samples=[lambda u: _MATRIX * 2.0 * u])
def _multiply_as_matrix(matrix: Any, x: Num) -> Num:
    return x * matrix if np.ndim(x) == 0 else _matmul(matrix, x)


@composite(spsolve, samples=[lambda u: spsolve(_ARRAY, u), lambda m: spsolve(_ARRAY, m.T)])
def _spsolve(A: Any, b: Num) -> Num:
    if isinstance(A, np.ndarray):
        raise NotImplementedError("spsolve needs a sparse matrix; use np.linalg.solve")
    x = _applied(_solution, A, b)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x
