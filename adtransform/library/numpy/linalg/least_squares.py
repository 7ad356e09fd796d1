"""Pseudo-inverses and least squares, differentiated at constant rank."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.library.numpy.linalg.matrices import (
    Shape,
    adjoint,
    as_matrices,
    inexact,
    nan_where,
    per_matrix,
    rounding_level,
    shorter_side,
)
from adtransform.library.numpy.linalg.products import conjugate, real_part
from adtransform.library.numpy.linalg.svd import singular_values, singular_values_tangent
from adtransform.primitives.base import Function, Num, composite, typed_by_sample

typed_by_sample(np.linalg.matrix_rank)


def _unless_truncated(a: Num, rcond: Num) -> Num:
    """1, or NaN if `rcond` drops more than noise: the formulas here take what it drops for zero."""
    s = singular_values(a)
    dropped = s <= rcond * s[..., :1]
    return nan_where(np.any(dropped & (s > rounding_level(s, max(a.shape[-2:]))), axis=-1))


def _pinv_tangent(d: Num, inverse: Num, a: Num, rcond: Num = None) -> Num:
    beyond_range = adjoint(d) - (adjoint(d) @ a) @ inverse
    into_kernel = (adjoint(d) @ adjoint(inverse)) @ inverse
    change = (
        (inverse @ adjoint(inverse)) @ beyond_range
        - (inverse @ d) @ inverse
        + (into_kernel - (inverse @ a) @ into_kernel)
    )
    return change if rcond is None else change * per_matrix(_unless_truncated(a, rcond))


pseudo_inverse = Function(
    np.linalg.pinv,
    shape=lambda a, rcond=None: (*a[:-2], a[-1], a[-2]),
    jvp=(_pinv_tangent, lambda d, inverse, a, rcond: None),
    raises=True,
)


def default_cutoff(a: Num) -> Num:
    return np.finfo(a.dtype).eps * max(a.shape[-2:])


@composite(
    np.linalg.pinv,
    samples=[
        lambda m: np.linalg.pinv(m),
        lambda t: np.linalg.pinv(t, rcond=1e-8),
        lambda u, v: np.linalg.pinv(np.outer(u, v), rtol=1e-12),
        lambda m: np.linalg.pinv(m + 1j * m**2).imag,
    ],
)
def _pinv(a: Num, rcond: Num = None, hermitian: bool = False, **options: Num) -> Num:
    if hermitian or any([name != "rtol" for name in options]) or (options and rcond is not None):
        raise NotImplementedError("only one of rcond and rtol is supported")
    a = as_matrices(a)
    if options:
        rcond = default_cutoff(a) if options["rtol"] is None else options["rtol"]
    if rcond is not None and np.ndim(rcond):
        raise NotImplementedError("a cutoff for each matrix is not supported")
    return pseudo_inverse(a) if rcond is None else pseudo_inverse(a, rcond)


def _lstsq_tangents(position: int, d: Num, result: Any, a: Num, b: Num, rcond: Num = None) -> Any:
    if position == 2:
        return None, None, None, None
    x, squares, _, s = result
    if rcond is None:
        cutoff = np.finfo(np.float64).eps * max(a.shape)
    else:  # LAPACK takes a cutoff outside (0, 1) for the unit roundoff
        cutoff = np.where((rcond > 0) & (rcond < 1), rcond, np.finfo(np.float64).eps / 2)
    inverse, residual = pseudo_inverse(a, cutoff), b - a @ x
    d_residual = d if position else d @ -x
    d_x = inverse @ d_residual
    if position == 0:
        into_kernel = adjoint(d) @ (adjoint(inverse) @ x)
        d_x = (
            d_x
            + inverse @ (adjoint(inverse) @ (adjoint(d) @ residual) - a @ into_kernel)
            + into_kernel
        )
        d_x = d_x if rcond is None else d_x * _unless_truncated(a, cutoff)
    d_squares = 2.0 * real_part(
        np.sum(conjugate(residual) * d_residual, axis=0, keepdims=b.ndim == 1)
    )
    return (
        d_x,
        d_squares[: len(squares)],
        None,
        None if position else singular_values_tangent(d, s, a),
    )


def _lstsq_shapes(a: Shape, b: Shape, rcond: Any = None) -> list[Shape]:
    return [(a[-1], *b[1:]), (sizes.unknown_length(),), (), (shorter_side(a),)]


least_squares = Function(np.linalg.lstsq, shape=_lstsq_shapes, jvp=_lstsq_tangents, raises=True)


@composite(
    np.linalg.lstsq,
    samples=[
        lambda m, u: np.linalg.lstsq(m.T, u)[:2],
        lambda m, t: np.linalg.lstsq(m, t[:, 0], rcond=-1)[:2],
        lambda m, a: np.linalg.lstsq(m.T, a, rcond=1e-9)[1::2],
    ],
)
def _lstsq(a: Num, b: Num, rcond: Num = None) -> Any:
    a, b = as_matrices(a), inexact(b)
    return least_squares(a, b) if rcond is None else least_squares(a, b, rcond)
