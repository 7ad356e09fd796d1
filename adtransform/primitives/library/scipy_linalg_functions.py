"""Functions of a matrix. The slope of f at a along d is the corner of f([[a, d], [0, a]])."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.primitives.base import Function, Num, composite
from adtransform.primitives.library.matrices import inexact, same_shape


def frechet_derivative(a: Any, d: Any, of: str) -> Any:
    """The change in the matrix function scipy.linalg.<of> at `a`, along `d`."""
    from scipy import linalg

    n, dtype = a.shape[-1], np.result_type(a, d)
    if not (np.all(np.isfinite(a)) and np.all(np.isfinite(d))):
        return np.full(a.shape, np.nan, dtype)
    # A corner far larger or smaller than `a` would cost accuracy.
    sizes = [np.max(np.abs(x), axis=(-2, -1), keepdims=True, initial=0) for x in (a, d)]
    scale = np.where(sizes[1] > 0, sizes[1], 1) / np.where(sizes[0] > 0, sizes[0], 1)
    corner = getattr(linalg, of)(np.block([[a, d / scale], [np.zeros_like(a), a]]))[..., :n, n:]
    return (scale * (corner if dtype.kind == "c" else corner.real)).astype(dtype)


def _block_triangle(diagonal: Num, corner: Num) -> Num:
    top = np.concatenate([diagonal, corner], axis=-1)
    bottom = np.concatenate([np.zeros_like(diagonal), diagonal], axis=-1)
    return np.concatenate([top, bottom], axis=-2)


def _curvature(d: Num, result: Num, a: Num, along: Num, of: str) -> Num:
    n = a.shape[-1]
    change = _slope(_block_triangle(a, along), _block_triangle(d, np.zeros_like(a)), of=of)
    return change[..., :n, n:]


_slope: Function = Function(
    frechet_derivative,
    shape=same_shape,
    dtype=lambda a, d, of: np.result_type(a, d),
    jvp=(_curvature, lambda d, result, a, along, of: _slope(a, d, of=of)),
    transpose=(None, lambda d, a, along, of: _slope(a.mT, d, of=of)),
)
_exponential = Function(
    linalg.expm, shape=same_shape, jvp=(lambda d, result, a: _slope(a, d, of="expm"),), raises=True
)


def _square(a: Num) -> Num:
    if np.ndim(a) < 2:
        raise NotImplementedError("the argument must be a matrix")
    return inexact(a)


@composite(
    linalg.expm,
    samples=[
        lambda a: linalg.expm(a),
        lambda t: linalg.expm(t[:, 1:]),
        lambda a: linalg.expm(1j * a).real,
    ],
)
def _expm(A: Num) -> Num:
    return _exponential(_square(A))
