"""Making sparse matrices of values that vary, and the methods by which real ones meet them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from adtransform.library.scipy.sparse import layouts
from adtransform.library.scipy.sparse.matrices import (
    CLASSES,
    SPARSE,
    class_after,
    class_named,
    dense,
    entrywise,
    is_lifted,
    lifted,
    made,
    rearranged,
)
from adtransform.library.scipy.sparse.products import constant_product
from adtransform.primitives import arrays
from adtransform.primitives.base import Num, Rule, composite, constant

_CONSTANT = sparse.csr_array(np.array([[2.0, 0.0, 1.0], [0.0, 3.0, 0.0], [-1.0, 0.5, 4.0]]))


def _as_class(matrix: Any, cls: Any) -> Any:
    """The same entries, in the class of that format for arrays or for matrices."""
    return made(matrix._values, (cls, *matrix._layout[1:]), matrix._is_exact, matrix._is_simple)


def _from_parts(cls: Any, parts: Any, shape: Any, dtype: Any, copy: bool) -> Any:
    form, data = cls.__name__[:3], np.asarray(dense(parts[0]), dtype)
    is_triplets = len(parts) == 2 and form != "dia"
    if form in ("dok", "lil") or (is_triplets and len(parts[1]) != 2):
        raise NotImplementedError(
            "only two axes, in COO, CSR, CSC or DIA format, are made of parts"
        )
    if shape is not None and len(shape) != 2:
        raise NotImplementedError("a sparse array that varies must have two axes")
    first = class_named("coo", cls) if is_triplets else cls
    matrix = rearranged(
        first, layouts.from_parts, data, first, *parts[1:], keeps_zeros=True, shape=shape
    )
    values = matrix._values
    if first is cls and not copy:  # SciPy would keep the arrays that it is given
        for part in (data, *(parts[1] if isinstance(parts[1], tuple) else parts[1:])):
            values = arrays.loose_view(values, part) if isinstance(part, np.ndarray) else values
    return made(values, matrix._layout, matrix._is_exact, False).asformat(form)


@composite(
    *CLASSES,
    samples=[
        lambda u: sparse.csr_array((u, ([1, 0, 1], [2, 0, 2]))) @ u,
        lambda m: sparse.coo_matrix(m).toarray(),
        lambda m: sparse.dia_array((m, [0, -1]), shape=(3, 3)).toarray(),
    ],
)
def _construct(
    cls: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    source, form = arg1, cls.__name__[:3]
    if isinstance(source, tuple) and isinstance(source[0], int | np.integer):
        if len(source) != 2:
            raise NotImplementedError("a sparse array that varies must have two axes")
        parts = np.zeros(0, dtype), (np.zeros(0, int), np.zeros(0, int))
        return _from_parts(class_named("coo", cls), parts, source, None, True).asformat(form)
    if isinstance(source, tuple):
        return _from_parts(cls, source, shape, dtype, copy)
    if isinstance(source, SPARSE):
        if form in ("dok", "lil") and isinstance(source, class_named(form, type(source))):
            raise NotImplementedError("these two matrices would share their entries; use copy()")
        matrix = _as_class(lifted(source).asformat(form, copy), cls)
        matrix = matrix if dtype is None else matrix.astype(dtype, copy=False)
    else:
        array = np.asarray(source, dtype)
        if array.ndim != 2 and (array.ndim > 2 or issubclass(cls, sparse.sparray)):
            raise NotImplementedError("a sparse array that varies must have two axes")
        matrix = rearranged(cls, cls, array, keeps_zeros=False)
    if shape is not None and tuple(shape) != matrix.shape:
        raise NotImplementedError("this shape is not that of the matrix")
    return matrix


def _in_format(matrix: Any, form: str | None, dtype: Any) -> Any:
    return (matrix if dtype is None else matrix.astype(dtype, copy=False)).asformat(form)


def _diagonals(cls: Any, diagonals: Any, offsets: Any, shape: Any) -> Any:
    is_one = np.ndim(offsets) == 0 or isinstance(diagonals, np.ndarray)
    given = dense(diagonals) if is_one else [dense(each) for each in diagonals]
    function = sparse.diags if cls is sparse.dia_matrix else sparse.diags_array
    return rearranged(cls, function, given, keeps_zeros=True, offsets=offsets, shape=shape)


@composite(sparse.diags, samples=[lambda u, s: sparse.diags([u, s], [0, -1], format="csr") @ u])
def _diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _in_format(_diagonals(sparse.dia_matrix, diagonals, offsets, shape), format, dtype)


@composite(sparse.diags_array, samples=[lambda u: sparse.diags_array(u, offsets=1).toarray()])
def _diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _in_format(_diagonals(sparse.dia_array, diagonals, offsets, shape), format, dtype)


@composite(sparse.spdiags, samples=[lambda m: sparse.spdiags(m, [-1, 1], 3, 3).toarray()])
def _spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    cls, given = sparse.dia_matrix, dense(data)
    return rearranged(cls, sparse.spdiags, given, diags, m, n, keeps_zeros=True).asformat(format)


def _block(block: Any) -> Any:
    """A dense block that is constant loses its zeros here, as it would in SciPy."""
    return block if block is None or isinstance(block, SPARSE) else sparse.coo_matrix(block)


def _sparse_block(block: Any) -> Any:
    """What SciPy makes of dense blocks depends on where they stand, and on its version."""
    if block is not None and not isinstance(block, SPARSE):
        raise NotImplementedError("convert the dense blocks to sparse matrices first")
    return block


@composite(sparse.kron, samples=[lambda m: sparse.kron(sparse.csr_array(m), _CONSTANT).toarray()])
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = _block(A), _block(B)
    # Unless it is told a format, SciPy chooses one by how full `b` is.
    cls = None if format is None else class_after(sparse.kron, type(a), type(b), format=format)
    return entrywise(operator.mul, layouts.crossed, cls, sparse.kron, a, b, format)


def _classes(blocks: Any) -> Any:
    if isinstance(blocks, list):
        return constant([_classes(each) for each in blocks])
    return None if blocks is None else type(blocks)


def _joined(function: Any, blocks: Any, form: Any, dtype: Any) -> Any:
    cls = class_after(function, _classes(blocks), format=form)
    joined = rearranged(cls, function, blocks, keeps_zeros=False, format=form)
    # The order of COO blocks' entries is SciPy's own only if they are stored as SciPy's are.
    is_exact = joined.format in ("csc", "csr") and joined._is_exact
    return _in_format(made(joined._values, joined._layout, is_exact), None, dtype)


def _define_stack(function: Any) -> None:
    def rule(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
        return _joined(function, [_sparse_block(each) for each in blocks], format, dtype)

    rule.__name__ = function.__name__
    composite(function, samples=[lambda a: function([sparse.csr_array(a), _CONSTANT]).sum(0)])(rule)


def _define_grid(function: Any) -> None:
    def rule(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
        grid = [[_sparse_block(each) for each in row] for row in blocks]
        return _joined(function, grid, format, dtype)

    def sample(m: Num) -> Num:
        return function([[sparse.csr_array(m), None], [_CONSTANT, _CONSTANT]]).toarray()

    rule.__name__ = function.__name__
    composite(function, samples=[sample])(rule)


def _define_triangle(function: Any) -> None:
    def rule(A: Any, k: int = 0, format: Any = None) -> Any:
        triplets = lifted(_block(A)).tocoo()
        return rearranged(type(triplets), function, triplets, k, keeps_zeros=True).asformat(format)

    rule.__name__ = function.__name__
    composite(function, samples=[lambda a: function(sparse.csr_array(a), 1).toarray()])(rule)


for _function in (sparse.hstack, sparse.vstack, sparse.block_diag):
    _define_stack(_function)
for _function in (sparse.bmat, sparse.block_array):
    _define_grid(_function)
for _function in (sparse.tril, sparse.triu):
    _define_triangle(_function)


def _methods(name: str) -> list[Rule]:
    return [getattr(cls, name) for cls in CLASSES]


@composite(*_methods("dot"), samples=[lambda m: _CONSTANT.dot(m.T)])
def _dot(self: Any, other: Any) -> Any:
    is_constant = not is_lifted(self) and isinstance(other, np.ndarray) and other.ndim > 0
    return constant_product(self, other) if is_constant else lifted(self).dot(other)


@composite(*_methods("multiply"), samples=[lambda u: _CONSTANT.multiply(u).toarray()])
def _multiply(self: Any, other: Any) -> Any:
    return lifted(self).multiply(other)


def _overwritten(matrix: Any, s: Num) -> Num:
    matrix[0, 1] += s
    matrix[1, :] = s * s
    return matrix.toarray()


@composite(*_methods("tolil"), samples=[lambda s: _overwritten(_CONSTANT.tolil(), s)])
def _tolil(self: Any, copy: bool = False) -> Any:
    return _writable(self, "lil", copy)


@composite(*_methods("todok"), samples=[lambda s: _overwritten(_CONSTANT.todok(), s)])
def _todok(self: Any, copy: bool = False) -> Any:
    return _writable(self, "dok", copy)


def _writable(matrix: Any, form: str, copy: bool) -> Any:
    if not copy and isinstance(matrix, class_named(form, type(matrix))):
        return matrix
    return lifted(matrix).asformat(form, copy)
