"""Diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.ir.sizes import Size
from adtransform.library.numpy.creation import into, with_dtype
from adtransform.primitives import arrays
from adtransform.primitives.base import Function, Linearity, Num, composite, is_constant


def _eye_by_loop(rows: int, columns: int | None = None, k: int = 0, dtype: Any = float) -> Num:
    matrix = np.zeros((rows, rows if columns is None else columns), dtype)
    for row in range(max(-k, 0), min(rows, matrix.shape[1] - k)):
        matrix[row, row + k] = 1
    return matrix


eye = Function(
    np.eye,
    shape=lambda rows, *rest, **options: (rows, rest[0] if rest else rows),
    dtype=lambda *lengths, dtype=float: dtype,
    linearity=Linearity.FLAT,
    native=_eye_by_loop,
)


@composite(np.eye, samples=[lambda s, n: s * np.eye(n) + np.eye(3, n, -1, dtype=int) * s * s])
def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Num:
    is_plain = M is None and is_constant(k) and k == 0
    given = [operator.index(n) for n in ((N,) if is_plain else (N, N if M is None else M, k))]
    return eye(*given) if np.dtype(dtype) == np.float64 else eye(*given, dtype=np.dtype(dtype))


@composite(np.identity, samples=[lambda a: a * np.identity(len(a)) * a])
def _identity(n: int, dtype: Any = None) -> Num:
    return np.eye(n, dtype=dtype)


def _diagonal_copy(a: Num, offset: int, axis1: int = 0, axis2: int = 1) -> Num:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1))
    offset = operator.index(offset)
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(matrices.shape[-2] - row, matrices.shape[-1] - column))
    rows = steps if is_constant(row) and row == 0 else steps + row
    columns = steps if is_constant(column) and column == 0 else steps + column
    return matrices[..., rows, columns]


@composite(
    np.diagonal,
    method="diagonal",
    samples=[lambda m: m.diagonal() * np.diagonal(m, 1), lambda t: np.diagonal(t, -1, 1, 2) ** 2],
)
def _diagonal(a: Num, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Num:
    a = np.asarray(a)
    return arrays.loose_view(_diagonal_copy(a, offset, axis1, axis2), a)


@composite(
    np.trace, method="trace", samples=[lambda a: np.trace(a) ** 2, lambda t: t.trace(1, 2, 1)]
)
def _trace(
    a: Num, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Num = None
) -> Num:
    return into(out, np.sum(_diagonal_copy(np.asarray(a), offset, axis1, axis2), -1, dtype))


@composite(np.linalg.diagonal, samples=[lambda t: np.linalg.diagonal(t, offset=-1) ** 2])
def _last_diagonal(x: Num, /, *, offset: int = 0) -> Num:
    return np.diagonal(x, offset, -2, -1)


@composite(np.linalg.trace, samples=[lambda t: np.linalg.trace(t) ** 2])
def _last_trace(x: Num, /, *, offset: int = 0, dtype: Any = None) -> Num:
    return np.trace(x, offset, -2, -1, dtype)


def _diagonal_matrix_shape(shape: tuple[Size], k: Size = 0) -> tuple[Size, Size]:
    side = sizes.add(shape[0], abs(k)) if isinstance(k, int) else sizes.unknown_length()
    return side, side


def _diagonal_matrix_by_loop(v: Num, k: int = 0) -> Num:
    matrix = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for step in range(len(v)):
        matrix[step + max(-k, 0), step + max(k, 0)] = v[step]
    return matrix


def _diagonal_entries(d: Num, v: Num, k: int = 0) -> Num:
    steps = np.arange(len(v))
    return d[steps + max(-k, 0), steps + max(k, 0)]


diagonal_matrix = Function(
    np.diag,
    shape=_diagonal_matrix_shape,
    linearity=Linearity.JOINT,
    transpose=(_diagonal_entries,),
    native=_diagonal_matrix_by_loop,
)


def _offset(k: int) -> tuple[int, ...]:
    """The operand for a diagonal's number, which is left out for the main one."""
    return () if is_constant(k) and k == 0 else (operator.index(k),)


@composite(
    np.diag, samples=[lambda u, a: np.diag(u) * np.diag(a), lambda u, n: np.diag(u, 2 - n) ** 2]
)
def _diag(v: Num, k: int = 0) -> Num:
    v = np.asarray(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal_matrix(v, *_offset(k)) if v.ndim == 1 else np.diagonal(v, k)


@composite(np.diagflat, samples=[lambda m: np.diagflat(m, 1) ** 2])
def _diagflat(v: Num, k: int = 0) -> Num:
    return np.diag(np.ravel(v), k)


def _with_diagonal(a: Num, values: Num) -> Num:
    filled = a * a
    np.fill_diagonal(filled, values)
    return filled


@composite(
    np.fill_diagonal,
    samples=[lambda m, s: _with_diagonal(m, s), lambda a, u: _with_diagonal(a, u[:2])],
)
def _fill_diagonal(a: Num, val: Num, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if wrap or (a.ndim > 2 and a.shape != (len(a),) * a.ndim):
        raise NotImplementedError("only the main diagonal of a matrix or a cube can be filled")
    count = min(a.shape[0], a.shape[1])
    if np.size(val):
        a[(np.arange(count),) * a.ndim] = np.resize(val, count) if np.ndim(val) else val


@composite(np.diag_indices, samples=[lambda a, n: a[np.diag_indices(n)] ** 2])
def _diag_indices(n: int, ndim: int = 2) -> tuple[Num, ...]:
    return (np.arange(n),) * ndim


@composite(np.diag_indices_from, samples=[lambda a: a[np.diag_indices_from(a)] ** 2])
def _diag_indices_from(arr: Num) -> tuple[Num, ...]:
    if arr.ndim < 2 or arr.shape != (len(arr),) * arr.ndim:
        raise ValueError("input array must be at least 2-d, with dimensions of equal length")
    return np.diag_indices(len(arr), arr.ndim)


@composite(np.tri, samples=[lambda m: m * np.tri(2, 3) + m * m * np.tri(3, k=-1, dtype=bool)[1:]])
def _tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Num:
    return with_dtype(
        np.arange(N)[:, None] + operator.index(k) >= np.arange(N if M is None else M), dtype
    )


def _lower_by_mask(m: Num, k: int = 0) -> Num:
    return np.where(np.tri(m.shape[-2], m.shape[-1], k, bool), m, m.dtype.type(0))


def _upper_by_mask(m: Num, k: int = 0) -> Num:
    return np.where(np.tri(m.shape[-2], m.shape[-1], k - 1, bool), m.dtype.type(0), m)


lower_triangle: Function = Function(
    np.tril,
    shape=lambda shape, k=0: shape,
    linearity=Linearity.JOINT,
    transpose=(lambda d, m, *k: lower_triangle(d, *k),),
    native=_lower_by_mask,
)
upper_triangle: Function = Function(
    np.triu,
    shape=lambda shape, k=0: shape,
    linearity=Linearity.JOINT,
    transpose=(lambda d, m, *k: upper_triangle(d, *k),),
    native=_upper_by_mask,
)


def _as_matrices(m: Num) -> Num:
    m = np.asarray(m)
    return np.full((len(m), len(m)), m) if m.ndim < 2 else m


@composite(np.tril, samples=[lambda t: np.tril(t) * np.tril(t, -1), lambda u: np.tril(u) ** 2])
def _tril(m: Num, k: int = 0) -> Num:
    return lower_triangle(_as_matrices(m), *_offset(k))


@composite(np.triu, samples=[lambda m, n: np.triu(m) * np.triu(m, n - 2)])
def _triu(m: Num, k: int = 0) -> Num:
    return upper_triangle(_as_matrices(m), *_offset(k))


@composite(np.tril_indices, samples=[lambda a, n: a[np.tril_indices(n, -1)] ** 2])
def _tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Num, ...]:
    return np.nonzero(np.tri(n, m, k, bool))


@composite(np.triu_indices, samples=[lambda m: m[np.triu_indices(2, 1, 3)] ** 2])
def _triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Num, ...]:
    return np.nonzero(~np.tri(n, m, operator.index(k) - 1, bool))


def _rows_and_columns(arr: Num) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@composite(np.tril_indices_from, samples=[lambda m: m[np.tril_indices_from(m)] ** 2])
def _tril_indices_from(arr: Num, k: int = 0) -> tuple[Num, ...]:
    rows, columns = _rows_and_columns(arr)
    return np.tril_indices(rows, k, columns)


@composite(np.triu_indices_from, samples=[lambda m: m[np.triu_indices_from(m, 1)] ** 2])
def _triu_indices_from(arr: Num, k: int = 0) -> tuple[Num, ...]:
    rows, columns = _rows_and_columns(arr)
    return np.triu_indices(rows, k, columns)
