"""What generated code calls to learn which entry of a sparse matrix goes where.

A *layout* is (class, rows, columns, shape), with a row and a column for each stored entry. SciPy
runs the user's operation on matrices that hold *positions* in place of values. Those count from 1,
so that none is dropped as a zero, and 0 stands for no entry.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Layout: TypeAlias = tuple[Any, Any, Any, tuple[int, int]]
# The class, rows, columns, height and width of a result, and whether its order is settled.
Outline: TypeAlias = tuple[Any, Any, Any, int, int, bool]


def built(values: Any, layout: Layout) -> Any:
    cls, rows, columns, shape = layout
    form, index = cls.__name__[:3], np.int32 if max(*shape, len(rows)) < 2**31 else np.int64
    if form in ("csr", "csc"):
        major, minor = (rows, columns) if form == "csr" else (columns, rows)
        counts = np.bincount(major + 1, minlength=shape[form == "csc"] + 1)
        return cls((values, minor.astype(index), np.cumsum(counts, dtype=index)), shape=shape)
    triplets = sparse.coo_array((values, (rows.astype(index), columns.astype(index))), shape=shape)
    return cls(triplets, blocksize=(1, 1)) if form == "bsr" else cls(triplets)


def realised(values: Any, layout: Layout, drops_zeros: bool) -> Any:
    """A real matrix, with memory of its own."""
    matrix = built(values.copy(), layout)
    if drops_zeros and hasattr(matrix, "eliminate_zeros"):
        matrix.eliminate_zeros()
    return matrix


def numbered(operands: Any, counts: list[int]) -> Any:
    """Positions for a layout, for the shape of an array, or for lists of those and None."""
    if operands is None or isinstance(operands, list):
        return operands and [numbered(operand, counts) for operand in operands]
    is_sparse = bool(operands) and isinstance(operands[0], type)
    counts.append(counts[-1] + (len(operands[1]) if is_sparse else int(np.prod(operands))))
    positions = np.arange(counts[-2], counts[-1]) + 1.0
    return built(positions, operands) if is_sparse else positions.reshape(operands)


def outline(matrix: Any, cls: Any) -> tuple[Outline, Any]:
    """Also its entries. SciPy sorts a compressed matrix in place whenever that suits it."""
    is_settled = cls is None or type(matrix) is cls
    matrix = matrix if is_settled else cls(matrix)
    if matrix.format in ("csr", "csc"):
        is_settled = is_settled and bool(matrix.has_canonical_format)
    entries, (height, width) = matrix.tocoo(copy=False), map(int, matrix.shape)
    rows, columns = entries.row.astype(np.int64), entries.col.astype(np.int64)
    return (type(matrix), rows, columns, height, width, is_settled), entries.data


def is_plain(matrix: Any) -> tuple[bool]:
    return (matrix.ndim == 2,)


def taken_apart(matrix: Any) -> tuple[Any, ...]:
    """The outline and the values of a real matrix."""
    if matrix.format != "dia":
        found, values = outline(matrix, None)
        return *found, values.copy()
    positions = numbered(matrix.data.shape, [0])  # converting it would drop its zeros
    found, kept = outline(type(matrix)((positions, matrix.offsets), shape=matrix.shape), None)
    return *found, matrix.data.ravel()[kept.astype(np.int64) - 1]


def applied(function: Any, first: Any, *args: Any, **options: Any) -> Any:
    """A string names a method."""
    if isinstance(function, str):
        return getattr(first, function)(*args, **options)
    return function(first, *args, **options)


def rearranged(
    cls: Any, function: Any, operands: Any, /, *args: Any, **options: Any
) -> tuple[Any, ...]:
    """The outline of a result whose entries are its operands', and the position of each."""
    found, positions = outline(applied(function, numbered(operands, [0]), *args, **options), cls)
    return *found, positions.astype(np.int64)


def picked(function: Any, layout: Layout, *args: Any) -> tuple[Any]:
    """The positions of a dense result's entries, in a row."""
    found = applied(function, numbered(layout, [0]), *args)
    found = found.toarray() if sparse.issparse(found) else found
    return (np.asarray(found, np.int64).ravel(),)


def from_parts(data: Any, cls: Any, *indices: Any, shape: Any) -> Any:
    return cls((data, *indices), shape=shape)


def assigned(values: Any, shape: tuple[int, int], key: Any) -> Any:
    matrix = sparse.dok_matrix(shape)
    matrix[key] = values
    return matrix


def located(layout: Layout, rows: Any, columns: Any) -> Any:
    """The positions of some entries, in a matrix with no duplicates."""
    if not len(rows):
        return np.zeros(0, np.int64)
    positions = np.arange(1, len(layout[1]) + 1)
    return sparse.csr_array((positions, layout[1:3]), shape=layout[3])[rows, columns]


def merged(layout: Layout) -> tuple[Any, Any, Any]:
    """Rows and columns with no duplicates, and the index among those of each old entry."""
    cls, rows, columns, shape = layout
    compressed = sparse.csc_array if cls.__name__.startswith("csc") else sparse.csr_array
    unique = compressed((np.ones(len(rows), bool), (rows, columns)), shape=shape)
    if unique.nnz == len(rows):
        return rows.copy(), columns.copy(), np.arange(len(rows))
    unique.data = np.arange(unique.nnz)
    return *outline(unique, None)[0][1:3], unique[rows, columns]


def aligned(cls: Any, function: Any, a: Layout, b: Layout) -> tuple[Any, ...]:
    """The outline of an entrywise result, and the positions in each operand that it combines."""
    found, _ = outline(applied(function, numbered(a, [0]), numbered(b, [0])), cls)
    return *found, *(located(x, found[1] % x[3][0], found[2] % x[3][1]) for x in (a, b))


def scaled(cls: Any, layout: Layout, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The outline of a product with an array of that shape, and the position of each entry."""
    found, positions = outline(numbered(layout, [0]).multiply(np.broadcast_to(1.0, shape)), cls)
    return *found, positions.astype(np.int64)


def paired(cls: Any, a: Layout, b: Layout) -> tuple[Any, ...]:
    """The outline of a matrix product. For each term, the indices of its factors and its sum."""
    found, _ = outline(numbered(a, [0]) @ numbered(b, [0]), cls)
    by_row, lengths = np.argsort(b[1], kind="stable"), np.bincount(b[1], minlength=b[3][0])
    counts = lengths[a[2]]
    left = np.repeat(np.arange(len(counts)), counts)
    right = by_row[(np.cumsum(lengths)[a[2]] - np.cumsum(counts))[left] + np.arange(len(left))]
    sums = located((cls, *found[1:3], found[3:5]), a[1][left], b[2][right]) - 1
    return *found, left, right, sums


def crossed(cls: Any, kron: Callable[..., Any], a: Layout, b: Layout, form: Any) -> tuple[Any, ...]:
    """The outline of a Kronecker product, and the positions in each operand that it combines."""
    found, _ = outline(kron(numbered(a, [0]), numbered(b, [0]), form), cls)
    rows, columns = np.divmod(found[1], b[3][0]), np.divmod(found[2], b[3][1])
    return *found, located(a, rows[0], columns[0]), located(b, rows[1], columns[1])


def matched(layout: Layout, other: Layout) -> tuple[Any]:
    """The position in `other` of each entry."""
    if layout[3] != other[3]:
        raise ValueError(f"expected a matrix of shape {layout[3]}, not {other[3]}")
    return (located(other, layout[1], layout[2]),)
