"""The QR decomposition."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.matrices import (
    Shape,
    adjoint,
    as_matrices,
    diagonal,
    identity_like,
    lower_half,
    nan_where,
    per_matrix,
    rounding_level,
    shorter_side,
)
from adtransform.library.numpy.linalg.solving import invert
from adtransform.library.numpy.linalg.triangular import substitution
from adtransform.primitives.base import Function, Num, composite, constant

QRResult = type(np.linalg.qr(np.eye(1)))


def _completing_tangent(d_q: Num, q: Num, rest: Num) -> Num:
    """The tangent of the columns with which LAPACK's reflections complete `q` to a basis.

    With w = I - q, cut after its first square into top and bottom, they are the remaining columns
    of I less w @ inv(top).H @ bottom.H.
    """
    count = q.shape[-1]
    w = np.eye(q.shape[-2], count, dtype=q.dtype) - q
    # Each reflection adds a factor of at least 1. LAPACK skips one where its choice would jump.
    is_skipped = per_matrix(np.linalg.slogdet(w[..., :count, :]).logabsdet < -0.5)
    inverse = adjoint(invert(np.where(is_skipped, identity_like(w), w[..., :count, :])))
    weights = inverse @ adjoint(w[..., count:, :])
    d_weights = inverse @ (adjoint(d_q[..., :count, :]) @ weights - adjoint(d_q[..., count:, :]))
    spin = adjoint(rest) @ (d_q @ weights - w @ d_weights)
    # A single real column has no room to turn in.
    can_turn = rest.shape[-1] > 1 or np.iscomplexobj(q)
    change = can_turn * (rest @ spin) - q @ (adjoint(d_q) @ rest)
    return change * nan_where(is_skipped & can_turn)


def _qr_tangents(d: Num, result: tuple[Num, Num], a: Num, mode: str) -> tuple[Num, Num]:
    count = min(a.shape[-2], a.shape[-1]) if mode == "complete" else result[0].shape[-1]
    q, r = (result[0][..., :count], result[1][..., :count, :]) if mode == "complete" else result
    pivots = np.abs(diagonal(r))
    deficient = np.any(pivots <= rounding_level(pivots, max(a.shape[-2:])), axis=-1)
    square = r[..., :count] * per_matrix(nan_where(deficient))
    image = substitution(square.mT, d[..., :count].mT, lower=True).mT
    rotated = adjoint(q) @ image
    spin = lower_half(rotated) - adjoint(lower_half(rotated))
    d_q, d_r = image - q @ (rotated - spin), np.triu(adjoint(q) @ d - spin @ r)
    if mode != "complete":
        return d_q, d_r
    d_rest = _completing_tangent(d_q, q, result[0][..., count:])
    zero_rows = np.zeros_like(result[1][..., count:, :])
    return np.concatenate([d_q, d_rest], axis=-1), np.concatenate([d_r, zero_rows], axis=-2)


def _qr_shapes(a: Shape, mode: str) -> list[Shape]:
    *stack, m, n = a
    k = m if mode == "complete" else shorter_side(a)
    return [(*stack, m, k), (*stack, k, n)]


qr = Function(np.linalg.qr, shape=_qr_shapes, jvp=(_qr_tangents,))


@composite(
    np.linalg.qr,
    samples=[
        lambda t: np.linalg.qr(t),
        lambda m: np.linalg.qr(m),
        lambda m: np.linalg.qr(m.T, "complete"),
        lambda v, p: np.linalg.qr(np.array([v, p]).T, "complete"),
        lambda t: np.linalg.qr(t[..., :1] + 1j * t[..., 1:], "complete").Q.imag,
        lambda a: np.linalg.qr(a, "complete"),
        lambda a: np.linalg.qr(a, mode="r"),
        lambda m: np.linalg.qr(m.T + 1j * m.T**2).Q.imag,
    ],
)
def _qr(a: Num, mode: str = "reduced") -> Any:
    if constant(mode) not in ("reduced", "complete", "r"):
        raise NotImplementedError(f"mode={mode!r} is not supported")
    q, r = qr(as_matrices(a), mode="reduced" if mode == "r" else mode)
    return r if mode == "r" else QRResult(q, r)
