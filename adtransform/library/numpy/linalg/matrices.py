"""What the rules of linear algebra share. Every function here is for use in a rule."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from adtransform.ir import sizes
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.primitives.base import Num

Shape: TypeAlias = tuple[sizes.Size, ...]


def same_shape(a: Shape, *others: Any, **options: Any) -> Shape:
    return a


def down_columns(rank: int, **options: object) -> tuple[int]:
    """The axis along which a solve mixes the entries of its right-hand side."""
    return (max(rank - 2, 0),)


def solution_shape(a: Shape, b: Shape, **options: Any) -> Shape:
    return (*sizes.broadcast_shapes(a[:-2], b[:-2]), a[-1], *b[1:][-1:])


def shorter_side(a: Shape) -> sizes.Size:
    rows, columns = a[-2:]
    if isinstance(rows, int) and isinstance(columns, int):
        return min(rows, columns)
    return rows if rows == columns else sizes.unknown_length()


def inexact(a: Num) -> Num:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def as_matrices(a: Num) -> Num:
    if np.ndim(a) < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    return inexact(a)


def adjoint(a: Num) -> Num:
    return conjugate(a.mT)


def diagonal(a: Num) -> Num:
    return np.diagonal(a, 0, -2, -1)


def identity_like(a: Num) -> Num:
    return np.eye(a.shape[-1], dtype=a.dtype)


def as_row(values: Num) -> Num:
    """A value for each column of a stack of matrices, shaped to broadcast against them."""
    return values if values.ndim == 1 else values[..., None, :]


def per_matrix(values: Num) -> Num:
    """A value for each of a stack of matrices, shaped to broadcast against them."""
    return values if np.ndim(values) == 0 else values[..., None, None]


def lower_half(a: Num) -> Num:
    """The lower triangle with its diagonal halved."""
    return np.tril(a) * (1.0 - 0.5 * identity_like(a))


def hermitian_from(a: Num, lower: bool) -> Num:
    """The matrix that LAPACK sees when it reads one triangle of `a`."""
    half = lower_half(a if lower else adjoint(a))
    return half + adjoint(half)


def rounding_level(values: Num, order: int) -> Num:
    """The size below which differences between eigenvalues or singular values are noise."""
    scale = np.max(np.abs(values), axis=-1, keepdims=True)
    return 8.0 * np.finfo(values.dtype).eps * math.sqrt(order) * scale


def nan_where(undefined: Num) -> Num:
    """A factor that turns tangents which do not exist into NaN.

    Applied last, it spoils only the results that use those entries.
    """
    return np.where(undefined, np.float32(np.nan), np.float32(1.0))
