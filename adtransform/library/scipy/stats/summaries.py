"""Summary statistics. Most, such as `skew`, are read from SciPy's source instead."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from adtransform.primitives.base import Num, constant, standby


def _observations(given: Num, nan_policy: str) -> Num:
    values = np.atleast_1d(given)
    if values.dtype.kind != "f" or values.size == 0:
        raise NotImplementedError("the sample must hold real floats, and not be empty")
    if constant(nan_policy) not in ("propagate", "omit", "raise"):
        raise ValueError("nan_policy must be one of 'propagate', 'omit' and 'raise'")
    if not np.all(np.isfinite(values)):
        raise NotImplementedError("the sample must be finite")
    return values


@standby(stats.moment, samples=[lambda m: stats.moment(m, 3, axis=1)])
def _moment(
    a: Num,
    order: Any = 1,
    axis: Any = 0,
    nan_policy: str = "propagate",
    *,
    center: Num = None,
    keepdims: bool = False,
) -> Num:
    a = _observations(a, nan_policy)
    if np.ndim(order) or np.result_type(order).kind not in "iu" or order < 0 or np.ndim(center):
        raise NotImplementedError("the order must be one natural number, and the center a number")
    middle = np.mean(a, axis, keepdims=True) if center is None else np.asarray(center, a.dtype)
    is_zero = center is None and order == 1
    return np.mean(np.where(is_zero, 0, (a - middle) ** int(order)), axis, keepdims=keepdims)


@standby(stats.iqr, samples=[lambda v: stats.iqr(v, rng=(20, 70), scale="normal")])
def _iqr(
    x: Num,
    axis: Any = None,
    rng: Any = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    interpolation: Any = "linear",
    keepdims: bool = False,
) -> Num:
    x = _observations(x, nan_policy)
    if len(rng) != 2:
        raise TypeError("`rng` must be a two element sequence.")
    if isinstance(scale, str):
        if constant(scale).lower() != "normal":
            raise ValueError(f"{scale} not a valid scale for `iqr`")
        scale = 2.0 * special.ndtri(0.75)
    if np.ndim(scale) or constant(interpolation) != "linear":
        raise NotImplementedError("the scale must be a number, and the interpolation linear")
    low, high = [np.percentile(x, end, axis, keepdims=keepdims) for end in (min(rng), max(rng))]
    return np.asarray((high - low) / scale, x.dtype)[()]
