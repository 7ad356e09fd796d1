"""Reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import number, require_inexact
from adtransform.library.numpy.statistics import median, quantile
from adtransform.primitives.base import Num, composite


def _with_gaps(m: Num) -> Num:
    """For samples: a matrix with some entries missing."""
    return m + np.array([[0.0, np.nan, 0.0], [0.0, 0.0, 0.0]])


def _replacing_nan(a: Any, filler: float) -> Num:
    a = np.asarray(a)
    return np.where(np.isnan(a), filler, a) if a.dtype.kind in "fc" else a


@composite(np.nansum, samples=[lambda m: np.nansum(_with_gaps(m) ** 2, axis=0)])
def _nansum(a: Num, *args: Any, **options: Any) -> Num:
    return np.sum(_replacing_nan(a, 0), *args, **options)


@composite(np.nanprod, samples=[lambda m: np.nanprod(_with_gaps(m), 1)])
def _nanprod(a: Num, *args: Any, **options: Any) -> Num:
    return np.prod(_replacing_nan(a, 1), *args, **options)


@composite(np.nancumsum, samples=[lambda m: np.nancumsum(_with_gaps(m)) ** 2])
def _nancumsum(a: Num, *args: Any, **options: Any) -> Num:
    return np.cumsum(_replacing_nan(a, 0), *args, **options)


@composite(np.nancumprod, samples=[lambda m: np.nancumprod(_with_gaps(m), axis=1)])
def _nancumprod(a: Num, *args: Any, **options: Any) -> Num:
    return np.cumprod(_replacing_nan(a, 1), *args, **options)


def _present(a: Any, where: Num) -> Num:
    is_number = ~np.isnan(a)
    return is_number if where is True else is_number & where


def _require_plain(
    axis: Any = None, dtype: Any = None, out: Num = None, *_: Any, **__: Any
) -> None:
    require_inexact(dtype)
    if out is not None:
        raise NotImplementedError("out is not supported")


@composite(np.nanmean, samples=[lambda m: np.nanmean(_with_gaps(m), axis=1) ** 2])
def _nanmean(a: Num, *args: Any, where: Num = True, **options: Any) -> Num:
    _require_plain(*args, **options)
    return np.mean(a, *args, **options, where=_present(a, where))


@composite(np.nanvar, samples=[lambda m: np.nanvar(_with_gaps(m), 1, ddof=1)])
def _nanvar(a: Num, *args: Any, where: Num = True, **options: Any) -> Num:
    _require_plain(*args, **options)
    variance = np.var(a, *args, **options, where=_present(a, where))
    # Too few values give NaN here, where np.var divides by zero.
    ddof = args[3] if len(args) > 3 else options.get("ddof", options.get("correction", 0))
    axis = args[0] if args else options.get("axis")
    count = np.sum(_present(a, where), axis).reshape(variance.shape)
    return np.where(count > ddof, variance, np.nan)[()]


@composite(np.nanstd, samples=[lambda m: np.nanstd(_with_gaps(m))])
def _nanstd(a: Num, *args: Any, **options: Any) -> Num:
    _require_plain(*args, **options)
    return np.sqrt(np.nanvar(a, *args, **options))


def _extreme(find: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Num:
    a = np.asarray(a)
    best = find(_replacing_nan(a, worst), axis, keepdims=keepdims)
    if a.dtype.kind not in "fc":
        return best
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, best)[()]


@composite(np.nanmax, samples=[lambda m: np.nanmax(_with_gaps(m), axis=0) ** 2])
def _nanmax(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return _extreme(np.max, -np.inf, a, axis, keepdims)


@composite(np.nanmin, samples=[lambda m: np.nanmin(_with_gaps(m)) ** 2])
def _nanmin(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return _extreme(np.min, np.inf, a, axis, keepdims)


def _position(find: Any, worst: float, a: Any, axis: int | None, keepdims: bool) -> Num:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_replacing_nan(a, worst), axis, keepdims=keepdims)


@composite(np.nanargmax, samples=[lambda m, u: u[np.nanargmax(_with_gaps(m), 0)] ** 2])
def _nanargmax(a: Num, axis: int | None = None, *, keepdims: bool = False) -> Num:
    return _position(np.argmax, -np.inf, a, axis, keepdims)


@composite(np.nanargmin, samples=[lambda m: m.flat[np.nanargmin(_with_gaps(m))] ** 2])
def _nanargmin(a: Num, axis: int | None = None, *, keepdims: bool = False) -> Num:
    return _position(np.argmin, np.inf, a, axis, keepdims)


@composite(np.nanmedian, samples=[lambda m: np.nanmedian(_with_gaps(m), axis=1) ** 2])
def _nanmedian(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return median(a, axis, keepdims, True)


@composite(np.nanquantile, samples=[lambda m, s: np.nanquantile(_with_gaps(m), [s, 0.2], 1) ** 2])
def _nanquantile(
    a: Num, q: Num, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Num:
    return quantile(a, number(q), axis, method, keepdims, True)


@composite(np.nanpercentile, samples=[lambda m: np.nanpercentile(_with_gaps(m), 30) ** 2])
def _nanpercentile(
    a: Num, q: Num, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Num:
    return quantile(a, number(q) / 100, axis, method, keepdims, True)
