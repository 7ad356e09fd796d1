"""Polynomials with their highest power first, as np.polyval takes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.matrices import inexact, nan_where
from adtransform.primitives.base import Function, Num, composite, constant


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


# NumPy drops leading zeros, and their derivatives would go with them.
_LEADING_ZERO = "a polynomial whose leading coefficient is zero has no fixed length"


@composite(np.polymul, samples=[lambda u, v: np.polymul(u, v)])
def _polymul(a1: Any, a2: Any) -> Num:
    a, b = _coefficients(a1, 0), _coefficients(a2, 0)
    if len(a) == 0 or len(b) == 0 or (len(a) > 1 and a[0] == 0) or (len(b) > 1 and b[0] == 0):
        raise NotImplementedError(_LEADING_ZERO)
    return np.convolve(a, b)


@composite(np.polydiv, samples=[lambda v: np.polydiv(v, v[2:])])
def _polydiv(u: Any, v: Any) -> tuple[Num, Num]:
    u, v = _coefficients(u, 0) + 0.0, _coefficients(v, 0) + 0.0
    rest, steps = u.astype((u[0] + v[0]).dtype), max(len(u) - len(v) + 1, 0)
    quotient = np.zeros(max(steps, 1), rest.dtype)
    for k in range(steps):
        quotient[k] = 1.0 / v[0] * rest[k]
        rest[k : k + len(v)] -= quotient[k] * v
    first = min(steps, len(u) - 1)
    if not np.all(np.abs(rest[:first]) <= 1e-8):
        raise NotImplementedError("the length of this remainder depends on rounding")
    if first < len(u) - 1 and np.abs(rest[first]) <= 1e-8:
        raise NotImplementedError(_LEADING_ZERO)
    return quotient, rest[first:]


@composite(np.poly, samples=[lambda u: np.poly(u)])
def _poly(seq_of_zeros: Any) -> Num:
    given = inexact(seq_of_zeros)
    if np.iscomplexobj(given) or given.ndim not in (1, 2) or given.size == 0:
        raise NotImplementedError("poly is only supported on real roots, or a real matrix")
    zeros = np.linalg.eigvals(given) + 0j if given.ndim == 2 else given
    p = np.zeros(len(zeros) + 1, zeros.dtype)
    p[0] = 1
    for k in range(len(zeros)):
        p[1 : k + 2] = p[1 : k + 2] - zeros[k] * p[: k + 1]
    return np.real(p).copy()


def complex_roots(p: Any, in_order: bool) -> tuple[Any, bool]:
    """The roots as complex numbers, and whether NumPy returned real ones."""
    found = np.polynomial.polynomial.polyroots(p[::-1]) if in_order else np.roots(p)
    return found.astype(np.result_type(p, 1j)), np.isrealobj(found)


def _roots_tangent(d: Num, result: tuple[Num, bool], p: Num, in_order: bool) -> tuple[Num, None]:
    x = result[0]
    slope = np.polyval(np.polyder(p), x)
    # Rounding splits a repeated root, which has no derivative.
    noise = 8.0 * len(p) * np.finfo(p.dtype).eps * np.polyval(np.abs(p), np.abs(x))
    is_repeated = np.abs(slope) ** 2 <= noise * np.abs(np.polyval(np.polyder(p, 2), x))
    factor = (-1.0 / np.where(is_repeated, 1.0, slope)) * nan_where(is_repeated)
    return (np.vander(x, len(p)) @ d) * factor, None


_roots_of = Function(complex_roots, jvp=(_roots_tangent,), raises=True)


def roots_of(p: Any, in_order: bool) -> Num:
    """In a rule: np.roots, or the sorted roots that np.polynomial finds."""
    found, is_real = _roots_of(inexact(_coefficients(p)), in_order=in_order)
    return np.real(found) if is_real else found


@composite(np.roots, samples=[lambda v: np.roots(v).imag])
def _roots(p: Any) -> Num:
    return roots_of(p, False)


def fit_cutoff(x: Num, rcond: Num) -> Num:
    return len(x) * np.finfo(x.dtype).eps if rcond is None else rcond


def fitted(basis: Num, y: Num, w: Num, rcond: Num, skips_zeros: bool) -> Any:
    """In a rule: the results of lstsq, with columns scaled as NumPy scales them, and `rcond`."""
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
    coefficients, *report = np.linalg.lstsq(basis / scale, y, rcond)
    return coefficients / (scale if y.ndim == 1 else scale[:, None]), *report, rcond


@composite(
    np.polyfit,
    samples=[lambda v, p: np.polyfit(v, p, 2), lambda u, m, p: np.polyfit(u, m.T, 1, w=p[:3])],
)
def _polyfit(
    x: Num, y: Num, deg: int, rcond: Num = None, full: bool = False, w: Num = None, cov: Any = False
) -> Num:
    if constant(cov) or np.ndim(x) != 1 or np.iscomplexobj(x):
        raise NotImplementedError("polyfit is only supported on a real vector, without cov")
    if deg < 0:
        raise ValueError("expected deg >= 0")
    x = inexact(x)
    found = fitted(np.vander(x, int(deg) + 1), inexact(y), w, fit_cutoff(x, rcond), False)
    return found if constant(full) else found[0]
