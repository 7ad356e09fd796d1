"""A sparse matrix applied to a dense array: a real one that is constant, or triplets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from adtransform.ir import sizes
from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, dtype_of, shape_of
from adtransform.ir.types import Array, DType, Type
from adtransform.primitives.base import Function, Linearity, Num, Primitive, composite, constant
from adtransform.primitives.solvers import outside


def apply_triplets(values: Any, rows: Any, columns: Any, x: Any, height: int, width: int) -> Any:
    matrix = sparse.coo_array((values, (rows, columns)), shape=(height, width))
    return np.reshape(matrix @ x, (height, *x.shape[1:]))


def _in_loops(values: Num, rows: Num, columns: Num, x: Num, height: int, width: int) -> Num:
    if len(x) != width:
        return triplet_product(values, rows, columns, x, height, width)
    product = np.zeros((height, *x.shape[1:]), np.result_type(values, x))
    for k in range(len(values)):
        product[rows[k]] += values[k] * x[columns[k]]
    return product


def _to_values(d: Num, values: Num, rows: Num, columns: Num, x: Num, *shape: int) -> Num:
    terms = d[rows] * x[columns]
    return terms if x.ndim == 1 else np.sum(terms, axis=1)


def _to_operand(d: Num, values: Num, rows: Num, columns: Num, x: Num, *shape: int) -> Num:
    return triplet_product(values, columns, rows, d, len(x), len(d))


triplet_product: Function = Function(
    apply_triplets,
    shape=lambda values, rows, columns, x, height, width: (height, *x[1:]),
    dtype=lambda values, rows, columns, x, height, width: np.result_type(values, x),
    linearity=Linearity.EACH,
    transpose=(_to_values, None, None, _to_operand),
    native=_in_loops,
    raises=True,
)


class _ConstantProduct(Primitive):
    """sparse_product(matrix, x, dtype=, transposed=), where dtype is the matrix's."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        shape = (sizes.unknown_length(), *shape_of(args[1])[1:])
        return [Array(np.result_type(attrs["dtype"], dtype_of(args[1])), shape)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return True

    def spell(self, statement: Statement) -> Spelling:
        return "{0}.T @ {1}" if statement.attrs["transposed"] else "{0} @ {1}", statement.args


def _transpose(d: Num, matrix: Any, x: Num, dtype: DType, transposed: bool) -> Num:
    return _product(matrix, d, dtype=dtype, transposed=not transposed)


_product = _ConstantProduct("sparse_product")
_product.jvp = (None, lambda d, result, matrix, x, **attrs: _product(matrix, d, **attrs))
_product.transpose = (None, _transpose)


def keeps_ranks(matrix: Any, rank: int) -> tuple[bool]:
    """Whether products with it and its transpose have the rank of the dense operand.

    A COO array of one row gives a number for a vector.
    """
    is_thin = type(matrix).__name__ == "coo_array" and 1 in matrix.shape
    return (matrix.ndim == 2 and not (is_thin and rank == 1),)


def constant_product(matrix: Any, x: Num, transposed: bool = False) -> Num:
    if not isinstance(x, np.ndarray) or x.ndim not in (1, 2):
        raise NotImplementedError("a sparse matrix can only be applied to a dense vector or matrix")
    if not outside(keeps_ranks, matrix, x.ndim, like=(True,))[0]:
        raise NotImplementedError(
            "a product with this sparse array has another rank; use a CSR array with two axes"
        )
    return _product(matrix, x, dtype=constant(matrix.dtype), transposed=transposed)


_ARRAY = sparse.csr_array(np.array([[2.0, 0.0, 1.0], [0.0, 3.0, 0.0], [-1.0, 0.5, 4.0]]))
_MATRIX = sparse.coo_matrix(_ARRAY[:2])


@composite(sparse.csr_array.__matmul__, samples=[lambda u: _ARRAY @ u, lambda m: _MATRIX @ m.T])
def _matmul(matrix: Any, x: Num) -> Num:
    return constant_product(matrix, x)


@composite(sparse.csr_array.__rmatmul__, samples=[lambda u: u @ _ARRAY, lambda m: m.T @ _MATRIX])
def _rmatmul(matrix: Any, x: Num) -> Num:
    return constant_product(matrix, np.transpose(x), transposed=True).T


@composite(sparse.spmatrix.__mul__, samples=[lambda u: _MATRIX * 2.0 * u])
def _multiply_as_matrix(matrix: Any, x: Num) -> Num:
    return x * matrix if np.ndim(x) == 0 else _matmul(matrix, x)
