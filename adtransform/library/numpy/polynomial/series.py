"""np.polynomial: series in a basis of polynomials, with the lowest degree first."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adtransform.library.numpy.linalg.matrices import inexact
from adtransform.library.numpy.polynomial.polynomials import fit_cutoff, fitted, roots_of
from adtransform.library.numpy.ufuncs import operand
from adtransform.primitives.base import Num, composite, constant


def _aligned(x: Any, c: Any, tensor: bool) -> tuple[Num, Num]:
    """The points, and coefficients whose entries broadcast against them."""
    if not (np.isscalar(x) or isinstance(x, np.ndarray | tuple | list)):
        raise NotImplementedError("a series can only be evaluated at numbers")
    x, c = operand(x), inexact(np.array(c, copy=None, ndmin=1))
    return x, c[(..., *(None,) * np.ndim(x))] if tensor and c.ndim > 1 else c


@composite(
    polynomial.polyval,
    samples=[
        lambda s, v: polynomial.polyval(s, v),
        lambda v, m: polynomial.polyval(v, m),
        lambda u, m: polynomial.polyval(u, m, tensor=False),
    ],
)
def _polyval(x: Num, c: Num, tensor: bool = True) -> Num:
    x, c = _aligned(x, c, tensor)
    value = c[-1] + x * 0
    for k in range(len(c) - 2, -1, -1):
        value = c[k] + value * x
    return value


def _clenshaw(x: Num, c: Num, tensor: bool, recurrence: Any) -> Num:
    """Sum a series whose basis obeys p[k + 1] = a * p[k] - b * p[k - 1], for recurrence(k, x)."""
    x, c = _aligned(x, c, tensor)
    value = c[-1] + x * 0
    previous = value * 0
    for k in range(len(c) - 2, -1, -1):
        a, b = recurrence(k, x)[0], recurrence(k + 1, x)[1]
        value, previous = c[k] + a * value - b * previous, value
    return value


@composite(chebyshev.chebval, samples=[lambda u, v: chebyshev.chebval(u, v)])
def _chebval(x: Num, c: Num, tensor: bool = True) -> Num:
    return _clenshaw(x, c, tensor, lambda k, x: ((2 if k else 1) * x, 1))


@composite(legendre.legval, samples=[lambda u, v: legendre.legval(u, v)])
def _legval(x: Num, c: Num, tensor: bool = True) -> Num:
    return _clenshaw(x, c, tensor, lambda k, x: ((2 * k + 1) / (k + 1) * x, k / (k + 1)))


@composite(hermite.hermval, samples=[lambda s, v: hermite.hermval(s, v)])
def _hermval(x: Num, c: Num, tensor: bool = True) -> Num:
    return _clenshaw(x, c, tensor, lambda k, x: (2 * x, 2 * k))


@composite(hermite_e.hermeval, samples=[lambda u, v: hermite_e.hermeval(u, v)])
def _hermeval(x: Num, c: Num, tensor: bool = True) -> Num:
    return _clenshaw(x, c, tensor, lambda k, x: (x, k))


@composite(laguerre.lagval, samples=[lambda v, m: laguerre.lagval(v, m.T)])
def _lagval(x: Num, c: Num, tensor: bool = True) -> Num:
    return _clenshaw(x, c, tensor, lambda k, x: ((2 * k + 1 - x) / (k + 1), k / (k + 1)))


@composite(polynomial.polyder, samples=[lambda v, s: polynomial.polyder(v, 2, s)])
def _polyder(c: Num, m: int = 1, scl: Num = 1) -> Num:
    if np.ndim(c) != 1:
        raise NotImplementedError("polyder is only supported on a single polynomial")
    if m < 0:
        raise ValueError("The order of derivation must be non-negative")
    c = inexact(c).copy()
    for _ in range(m):
        c = c[1:] * scl * np.arange(1, len(c), dtype=c.dtype) if len(c) > 1 else c * 0
    return c


@composite(polynomial.polyfit, samples=[lambda v, p: polynomial.polyfit(v, p, 2, w=p)])
def _polyfit(x: Num, y: Num, deg: int, rcond: Num = None, full: bool = False, w: Num = None) -> Any:
    if np.ndim(deg) or np.ndim(x) != 1 or np.iscomplexobj(x):
        raise NotImplementedError("polyfit is only supported on a real vector, up to one degree")
    if deg < 0:
        raise ValueError("expected deg >= 0")
    x = inexact(x)
    basis = np.asarray(np.vander(x, int(deg) + 1, increasing=True), x.dtype)
    coefficients, *report = fitted(basis, inexact(y), w, fit_cutoff(x, rcond), True)
    return (coefficients, report) if constant(full) else coefficients


@composite(polynomial.polyroots, samples=[lambda u: polynomial.polyroots(u * np.array([1, 3, 1]))])
def _polyroots(c: Num) -> Num:
    if np.ndim(c) != 1 or np.result_type(np.asarray(c)).kind == "b":
        raise NotImplementedError("the coefficients must be a vector of numbers")
    return roots_of(np.asarray(c)[::-1], True)


@composite(polynomial.polygrid2d, samples=[lambda m: polynomial.polygrid2d(m[0], m[1], m)])
def _polygrid2d(x: Num, y: Num, c: Num) -> Num:
    return _polyval(y, _polyval(x, c))
