"""Polynomials with their highest power first, as np.polyval takes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.matrices import inexact
from adtransform.primitives.base import Num, composite, constant


def _coefficients(p: Any, least_rank: int = 1) -> Num:
    if isinstance(p, np.poly1d):
        raise NotImplementedError("np.poly1d is not supported; pass its coefficients")
    if not least_rank <= np.ndim(p) <= 1:
        raise NotImplementedError("the coefficients must be a vector")
    return np.array(p, copy=None, ndmin=1)


@composite(
    np.polyval,
    samples=[
        lambda u, s: np.polyval(u, s),
        lambda u, m: np.polyval(u, m),
        lambda s, v: np.polyval([2, s, 1], v),
    ],
)
def _polyval(p: Any, x: Num) -> Num:
    p, x = np.asarray(p.coeffs if isinstance(p, np.poly1d) else p), np.asarray(x)
    value = np.zeros_like(x) if x.ndim else x.dtype.type(0)
    for k in range(len(p)):
        value = value * x + p[k]
    return value


@composite(np.polyder, samples=[lambda v: np.polyder(v), lambda v: np.polyder(v, 2)])
def _polyder(p: Any, m: int = 1) -> Num:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = _coefficients(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@composite(np.polyint, samples=[lambda v: np.polyint(v), lambda v, s: np.polyint(v, 2, s)])
def _polyint(p: Any, m: int = 1, k: Num = None) -> Num:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p, constants = _coefficients(p), np.array(0.0 if k is None else k, ndmin=1)
    if len(constants) != 1 and len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in range(m):
        first = step % len(constants)
        p = np.concatenate([p / np.arange(len(p), 0, -1), constants[first : first + 1]])
    return p


def _padded(p: Any, other: Any) -> Num:
    p = _coefficients(p, 0)
    return np.concatenate([np.zeros(max(len(_coefficients(other, 0)) - len(p), 0), p.dtype), p])


@composite(np.polyadd, samples=[lambda u, v: np.polyadd(u, v)])
def _polyadd(a1: Any, a2: Any) -> Num:
    return _padded(a1, a2) + _padded(a2, a1)


@composite(np.polysub, samples=[lambda u, v: np.polysub(v, u)])
def _polysub(a1: Any, a2: Any) -> Num:
    return _padded(a1, a2) - _padded(a2, a1)


def fit_cutoff(x: Num, rcond: Num) -> Num:
    return len(x) * np.finfo(x.dtype).eps if rcond is None else rcond


def fitted(basis: Num, y: Num, w: Num, rcond: Num, skips_zeros: bool) -> Num:
    """In a rule: least-squares coefficients, with columns scaled as NumPy scales them."""
    if len(basis) == 0 or y.ndim not in (1, 2) or len(y) != len(basis):
        raise TypeError("expected x and y to be non-empty and to have the same length")
    if w is not None:
        w = np.asarray(w)
        if w.ndim != 1 or len(w) != len(y):
            raise TypeError("expected w and y to have the same length")
        basis, y = basis * w[:, None], y * (w if y.ndim == 1 else w[:, None])
    scale = np.linalg.norm(basis, axis=0)
    if not skips_zeros and np.any(scale == 0):
        raise np.linalg.LinAlgError("SVD did not converge in Linear Least Squares")
    scale = scale + (scale == 0)
    coefficients = np.linalg.lstsq(basis / scale, y, rcond)[0]
    return coefficients / (scale if y.ndim == 1 else scale[:, None])


@composite(
    np.polyfit,
    samples=[lambda v, p: np.polyfit(v, p, 2), lambda u, m, p: np.polyfit(u, m.T, 1, w=p[:3])],
)
def _polyfit(
    x: Num, y: Num, deg: int, rcond: Num = None, full: bool = False, w: Num = None, cov: Any = False
) -> Num:
    if constant(full) or constant(cov) or np.ndim(x) != 1 or np.iscomplexobj(x):
        raise NotImplementedError("polyfit is only supported on a real vector, without full or cov")
    if deg < 0:
        raise ValueError("expected deg >= 0")
    x = inexact(x)
    return fitted(np.vander(x, int(deg) + 1), inexact(y), w, fit_cutoff(x, rcond), False)
