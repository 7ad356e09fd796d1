"""One-dimensional convolution. Every mode, and each transpose, is a window on the full result."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.products import conjugate
from adtransform.primitives.base import Function, Linearity, Num, composite, constant

MOST_TAPS = 48  # for loops; with more, NumPy's calls to BLAS are faster
_BLOCK = 1024  # entries of the result, which stay in the cache for all the taps


def convolution_window(a: Any, v: Any, start: int, length: int) -> Any:
    """np.convolve(a, v)[start : start + length], computing little more than that."""
    signal, kernel = (a, v) if len(a) >= len(v) else (v, a)
    if len(kernel) and start >= len(kernel) - 1 and start + length <= len(signal):
        return np.convolve(signal[start - len(kernel) + 1 : start + length], kernel, "valid")
    if 2 * length >= len(signal) or not len(kernel):
        return np.convolve(signal, kernel)[start : start + length]
    padded = np.pad(signal, len(kernel) - 1)
    return np.convolve(padded[start : start + length + len(kernel) - 1], kernel, "valid")


def _window_by_loops(a: Num, v: Num, start: int, length: int) -> Num:
    if not min(len(a), len(v)) > 0 or min(len(a), len(v), length) > MOST_TAPS:
        return window(a, v, start, length)
    result = np.zeros(length, np.result_type(a, v))
    # The innermost loop runs along the longest of the three.
    if length < min(len(a), len(v)):
        for k in range(length):
            low, high = max(0, start + k - len(v) + 1), min(len(a), start + k + 1)
            shift = len(v) - 1 - start - k
            if low < high:
                result[k] = np.sum(a[low:high] * v[::-1][low + shift : high + shift])
    elif len(v) <= len(a):
        _add_shifted(result, a, v, start)
    else:
        _add_shifted(result, v, a, start)
    return result


def _window_by_slices(a: Num, v: Num, start: int, length: int) -> Num:
    result = np.zeros(length, np.result_type(a, v))
    if len(v) <= len(a):
        add_shifted_copies(result, a, v, (start,))
    else:
        add_shifted_copies(result, v, a, (start,))
    return result


def add_shifted_copies(result: Num, signal: Num, kernel: Num, starts: tuple[int, ...]) -> None:
    """Add part of the full convolution, in any number of dimensions."""
    for place in range(kernel.size):
        rest, tap, sources, targets = place, (), (), ()
        for axis in tuple(range(kernel.ndim))[::-1]:
            rest, j = divmod(rest, kernel.shape[axis])
            shift = starts[axis] - j
            low = max(0, -shift)
            high = max(low, min(result.shape[axis], signal.shape[axis] - shift))
            tap, targets = (j, *tap), (slice(low, high), *targets)  # type: ignore[assignment]
            sources = (slice(low + shift, high + shift), *sources)  # type: ignore[assignment]
        result[targets] += kernel[tap] * signal[sources]


def _add_shifted(result: Num, signal: Num, kernel: Num, start: int) -> None:
    for first in range(0, len(result), _BLOCK):
        part = result[first : first + _BLOCK]
        for j in range(len(kernel)):
            shift = start + first - j
            low, high = max(0, -shift), min(len(part), len(signal) - shift)
            if low < high:
                part[low:high] += kernel[j] * signal[low + shift : high + shift]


window: Function = Function(
    convolution_window,
    shape=lambda a, v, start, length: (length,),
    dtype=lambda a, v, start, length: np.result_type(a, v),
    linearity=Linearity.EACH,
    transpose=(
        lambda d, a, v, start, length: window(d, v[::-1], len(v) - 1 - start, len(a)),
        lambda d, a, v, start, length: window(d, a[::-1], len(a) - 1 - start, len(v)),
    ),
    native=_window_by_loops,
    entrywise=_window_by_slices,
    raises=True,
)


def _convolved(a: Num, v: Num, mode: str, leans_right: Any = False) -> Num:
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("object too deep for desired array")
    if constant(mode) == "full":
        return window(a, v, 0, len(a) + len(v) - 1)
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if mode == "same":
        return window(a, v, (shorter - 1 + leans_right) // 2, longer)
    if mode == "valid":
        return window(a, v, shorter - 1, longer - shorter + 1)
    raise NotImplementedError(f"mode={mode!r} is not supported")


@composite(
    np.convolve,
    samples=[
        lambda v, u: np.convolve(v, u),
        lambda v, p: [np.convolve(v, p[:4], "same"), np.convolve(p[:2], v, "same")],
        lambda v, u: [np.convolve(v, u, mode="valid"), np.convolve(u, v, "valid")],
    ],
)
def _convolve(a: Num, v: Num, mode: str = "full") -> Num:
    return _convolved(np.array(a, copy=None, ndmin=1), np.array(v, copy=None, ndmin=1), mode)


@composite(
    np.correlate,
    samples=[
        lambda v, u: [np.correlate(v, u), np.correlate(u, v)],
        lambda v, p: [np.correlate(v, p[:4], "same"), np.correlate(p[:2], v, "same")],
        lambda v, u: np.correlate(u, v + 1j * v**2, "full").imag,
    ],
)
def _correlate(a: Num, v: Num, mode: str = "valid") -> Num:
    a, v = np.asarray(a), np.asarray(v)
    if v.ndim == 0:
        raise ValueError("object of too small depth for desired array")
    return _convolved(a, conjugate(v[::-1]), mode, leans_right=len(v) > len(a))
