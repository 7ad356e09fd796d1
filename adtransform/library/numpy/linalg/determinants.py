"""Determinants, which are smooth even where the matrix has no inverse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.library.numpy.linalg import lapack as lapack
from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.lapack import in_double_precision
from adtransform.library.numpy.linalg.matrices import (
    adjoint,
    as_matrices,
    diagonal,
    per_matrix,
    same_shape,
)
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.library.numpy.linalg.solving import invert
from adtransform.library.numpy.linalg.svd import svd
from adtransform.library.numpy.scans import other_factors
from adtransform.primitives.base import Function, Num, composite

SlogdetResult = type(np.linalg.slogdet(np.eye(1)))


def cofactors(a: Any, determinant: Any) -> Any:
    """The gradient of the determinant."""
    if np.all(np.abs(determinant) >= np.finfo(a.dtype).tiny) or not np.all(np.isfinite(a)):
        return determinant[..., None, None] * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    others = np.prod(np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]), axis=-1)
    return np.linalg.det(u @ vh)[..., None, None] * np.conj((u * others[..., None, :]) @ vh)


def _cofactors_tangent(d: Num, result: Num, a: Num, value: Num) -> Num:
    # In the basis of singular vectors, each minor is a product of the remaining singular values.
    u, s, vh = svd(a, full_matrices=False)
    same = np.eye(s.shape[-1], dtype=bool)
    minors = np.where(same, 0, other_factors(np.where(same, 1, s[..., None, :]), axis=s.ndim))
    rotated = adjoint(u) @ d @ adjoint(vh)
    change = same * (minors @ diagonal(rotated)[..., None]) - minors * rotated.mT
    return per_matrix(determinant(u @ vh)) * (conjugate(u) @ change @ conjugate(vh))


def _cofactors_by_loops(a: Num, value: Num) -> Num:
    if a.ndim > 2:
        return loops.for_each_matrix(_cofactors_by_loops, a.shape, a, value)
    result = np.empty(a.shape, a.dtype)
    if loops.in_doubles(a) and a.shape == (2, 2):
        result[0, 0], result[0, 1] = a[1, 1], -a[1, 0]
        result[1, 0], result[1, 1] = -a[0, 1], a[0, 0]
    elif loops.in_doubles(a) and a.shape == (3, 3):
        for i in range(3):
            for j in range(3):
                i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                result[i, j] = a[i1, j1] * a[i2, j2] - a[i1, j2] * a[i2, j1]
    else:
        if not abs(value) >= np.finfo(a.dtype).tiny:
            return cofactor_matrix(a, value)
        result[...] = value * invert(a).T
    return result


# The determinant only saves a factorisation, so the whole derivative goes through the matrix.
cofactor_matrix: Function = Function(
    cofactors,
    shape=same_shape,
    jvp=(_cofactors_tangent, lambda d, result, a, value: None),
    native=_cofactors_by_loops,
)


def _determinant_by_loops(a: Num) -> Num:
    if not loops.in_doubles(a) or not loops.is_small_square(a):
        return lapack.determinant(a)
    if a.ndim > 2:
        return loops.for_each_matrix(_determinant_by_loops, a.shape[:-2], a)
    lu = a.copy()
    value = np.float64(loops.eliminate(lu))
    for i in range(len(a)):
        value *= lu[i, i]
    return value if 0 < abs(value) < np.inf else lapack.determinant(a)


determinant: Function = Function(
    np.linalg.det,
    shape=lambda a: a[:-2],
    jvp=(lambda d, result, a: np.sum(cofactor_matrix(a, result) * d, axis=(-2, -1)),),
    native=lambda a: in_double_precision(_determinant_by_loops, a),
    on_stacks=True,
    raises=True,
)


@composite(
    np.linalg.det,
    samples=[
        lambda a: np.linalg.det(a[::-1]),
        lambda t: np.linalg.det(t[:, 1:]),
        lambda a: np.linalg.det(a - np.array([[0, 0, 0], [0, 0, 0], [-0.1, 0.6, 3.1]])),
        lambda v: np.linalg.det(np.outer(v, v) + np.eye(5)),
        lambda a: np.linalg.det(a + 1j * a.T**2).imag,
    ],
)
def _det(a: Num) -> Num:
    return determinant(as_matrices(a))


def inverse_or_nan(a: Any) -> Any:
    """The inverse of each matrix, or NaN for one that is singular."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(a).sign == 0
        return np.linalg.inv(np.where(singular[..., None, None], np.nan, a))


# Native code that meets a singular matrix hands the call back to NumPy.
try_to_invert = Function(
    inverse_or_nan, shape=same_shape, jvp=invert.jvp, native=lambda a: invert(a)
)


def _slogdet_tangent(d: Num, result: tuple[Num, Num], a: Num) -> tuple[Num, Num]:
    change = np.sum(try_to_invert(a).mT * d, axis=(-2, -1))
    if np.iscomplexobj(a):
        return 1j * result[0] * np.imag(change), np.real(change)
    return None, change


def _slogdet_by_loops(a: Num) -> Any:
    if a.ndim > 2 or not loops.is_small_square(a):
        return lapack.log_determinant(a)
    lu = a.copy()
    sign, logarithm = np.float64(loops.eliminate(lu)), np.float64(0.0)
    if sign == 0:
        return lapack.log_determinant(a)
    for i in range(len(a)):
        sign = -sign if lu[i, i] < 0 else sign
        logarithm += math.log(abs(lu[i, i]))
    return sign, logarithm


def _slogdet_natively(a: Num) -> Any:
    if np.iscomplexobj(a):  # its two results differ in type
        return log_determinant(a)
    sign, logarithm = _slogdet_by_loops(np.asarray(a, np.float64))
    return sign.astype(a.dtype, copy=False), logarithm.astype(a.dtype, copy=False)


log_determinant: Function = Function(
    np.linalg.slogdet,
    shape=lambda a: [a[:-2], a[:-2]],
    jvp=(_slogdet_tangent,),
    native=_slogdet_natively,
    raises=True,
)


@composite(
    np.linalg.slogdet,
    samples=[
        lambda a: np.linalg.slogdet(-a),
        lambda t: np.linalg.slogdet(t[:, 1:]).logabsdet,
        lambda a: np.linalg.slogdet(a + 1j * a.T**2).sign.real,
    ],
)
def _slogdet(a: Num) -> Any:
    return SlogdetResult(*log_determinant(as_matrices(a)))
