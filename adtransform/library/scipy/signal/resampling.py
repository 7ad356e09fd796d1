"""Polyphase resampling. SciPy's `resample_poly` is read from its source, which calls this."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from adtransform.library.numpy.shapes import axis_number
from adtransform.library.scipy.signal.convolution import region
from adtransform.primitives.base import Function, Linearity, Num, constant, standby

_PADDINGS = ("constant", "edge", "reflect", "symmetric", "wrap")


def polyphase(h: Any, x: Any, up: int, down: int, start: int, length: int) -> Any:
    """Along the last axis, y[m] is the sum of x[n] * h[start + m * down - n * up]."""
    from scipy import signal

    delay = -start % down
    full = signal.upfirdn(np.pad(h, (delay, 0)), x, up, down)
    first = (start + delay) // down
    before, after = max(-first, 0), max(first + length - full.shape[-1], 0)
    padded = np.pad(full, [(0, 0)] * (x.ndim - 1) + [(before, after)])
    return padded[..., first + before : first + before + length]


def _spread_out(x: Num, step: int) -> Num:
    spread = np.zeros((*x.shape[:-1], (x.shape[-1] - 1) * step + 1), x.dtype)
    spread[..., ::step] = x
    return spread


def _polyphase_transposed(
    position: int, d: Num, h: Num, x: Num, up: int, down: int, start: int, length: int
) -> Num:
    if position == 1:
        return _polyphase(h[::-1], d, down, up, len(h) - 1 - start, x.shape[-1])
    reversed_x = np.flip(_spread_out(x, up))
    corner = [n - 1 for n in reversed_x.shape]
    shape = (*(1,) * (x.ndim - 1), len(h))
    lags = region(
        _spread_out(d, down), reversed_x, *corner[:-1], corner[-1] - start, *shape, method="auto"
    )
    return lags.reshape(len(h))


_polyphase: Function = Function(
    polyphase,
    shape=lambda h, x, up, down, start, length: (*x[:-1], length),
    dtype=lambda h, x, *counts: np.result_type(h, x),
    linearity=Linearity.EACH,
    transpose=_polyphase_transposed,
)


@standby(signal.upfirdn, samples=[lambda v: signal.upfirdn(v[:4], v, 2, 3)])
def _upfirdn(
    h: Num,
    x: Num,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Num = 0,
) -> Num:
    h, x, up, down = np.asarray(h), np.asarray(x), int(up), int(down)
    if h.ndim != 1 or h.size == 0 or up < 1 or down < 1:
        raise ValueError("h must be a vector that is not empty, and up and down at least 1")
    if constant(mode) not in _PADDINGS or x.ndim == 0 or x.size == 0:
        raise NotImplementedError(f"the signal must not be empty, and the mode one of {_PADDINGS}")
    dtype, axis = np.result_type(h, x, np.float32), axis_number(axis, x.ndim)
    x, margin = np.swapaxes(np.asarray(x, dtype), axis, -1), len(h) // up + 1
    length = ((x.shape[-1] - 1) * up + len(h) - 1) // down + 1
    widths = ((0, 0),) * (x.ndim - 1) + ((margin, margin),)
    options: dict[str, Any] = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(x, widths, mode, **options)  # type: ignore[call-overload]
    result = _polyphase(np.asarray(h, dtype), padded, up, down, margin * up, length)
    return np.swapaxes(result, axis, -1)
