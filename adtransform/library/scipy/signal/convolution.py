"""Convolution in any number of dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from adtransform.library.numpy import convolution
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.primitives.base import Function, Linearity, Num, composite, constant


def convolution_region(a: Any, v: Any, *bounds: int, method: str) -> Any:
    """Part of the full convolution, extended with zeros.

    `bounds` holds each axis's start, then each axis's length.
    """
    from scipy import signal

    values, kernel = (a, v) if a.size >= v.size else (v, a)
    extents = [
        (first - n + 1, first + length)
        for first, length, n in zip(bounds, bounds[a.ndim :], kernel.shape)
    ]
    margins = [(max(-low, 0), max(high - n, 0)) for (low, high), n in zip(extents, values.shape)]
    index = (
        slice(low + before, high + before) for (low, high), (before, _) in zip(extents, margins)
    )
    needed = np.pad(values, margins)[tuple(index)]
    if method == "direct" and a.ndim == 2:
        return signal.convolve2d(needed, kernel, "valid")
    return signal.convolve(needed, kernel, "valid", method).astype(np.result_type(a, v), copy=False)


def _flipped(a: Num) -> Num:
    return a[(slice(None, None, -1),) * a.ndim]


def _region_transposed(position: int, d: Num, a: Num, v: Num, *bounds: int, method: str) -> Num:
    own, other = (v, a) if position else (a, v)
    starts = [n - 1 - start for n, start in zip(other.shape, bounds)]
    return region(d, _flipped(other), *starts, *own.shape, method=method)


def _region_by_loops(a: Num, v: Num, *bounds: int, method: str) -> Num:
    if a.ndim == 1 and method != "fft" and min(len(a), len(v), bounds[1]) <= convolution.MOST_TAPS:
        return convolution.window(a, v, *bounds)
    return region(a, v, *bounds, method=method)


def _region_by_slices(a: Num, v: Num, *bounds: int, method: str) -> Num:
    result = np.zeros(bounds[a.ndim :], np.result_type(a, v))
    if v.size <= a.size:
        convolution.add_shifted_copies(result, a, v, bounds[: a.ndim])
    else:
        convolution.add_shifted_copies(result, v, a, bounds[: a.ndim])
    return result


region: Function = Function(
    convolution_region,
    shape=lambda a, v, *bounds, method: bounds[len(a) :],
    dtype=lambda a, v, *bounds, method: np.result_type(a, v),
    linearity=Linearity.EACH,
    transpose=_region_transposed,
    native=_region_by_loops,
    entrywise=_region_by_slices,
    raises=True,
)


def _convolved(a: Num, v: Num, mode: str, method: str, leans_right: bool = False) -> Num:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != v.ndim or a.ndim == 0 or np.result_type(a, v).kind not in "fc":
        raise NotImplementedError("the inputs must be floating-point arrays of the same rank")
    if a.size == 0 or v.size == 0:
        raise NotImplementedError("the inputs must not be empty")
    pairs = tuple(zip(a.shape, v.shape))
    if constant(mode) == "full":
        starts, lengths = [0] * a.ndim, [m + n - 1 for m, n in pairs]
    elif mode == "same":
        starts, lengths = [(n - 1 + leans_right) // 2 for n in v.shape], list(a.shape)
    elif mode == "valid":
        if any([m > n > 1 for m, n in pairs]) and any([n > m > 1 for m, n in pairs]):
            raise ValueError("For 'valid' mode, one must be at least as large as the other")
        starts, lengths = [min(m, n) - 1 for m, n in pairs], [abs(m - n) + 1 for m, n in pairs]
    else:
        raise NotImplementedError(f"mode={mode!r} is not supported")
    return region(a, v, *starts, *lengths, method=method)


@composite(
    signal.convolve,
    samples=[
        lambda v, p: [signal.convolve(v, p[:2], "same"), signal.convolve(p[:2], v[:4], "same")],
        lambda t: signal.convolve(t, t[:, 1:] ** 2, method="direct"),
    ],
)
def _convolve(in1: Num, in2: Num, mode: str = "full", method: str = "auto") -> Num:
    return _convolved(in1, in2, mode, method)


@composite(
    signal.fftconvolve, signal.oaconvolve, samples=[lambda m, a: signal.fftconvolve(m, a, "valid")]
)
def _fftconvolve(in1: Num, in2: Num, mode: str = "full") -> Num:
    return _convolved(in1, in2, mode, "fft")


@composite(
    signal.correlate,
    samples=[
        lambda v, p: [signal.correlate(v, p[:2], "same"), signal.correlate(p[:2], v[:4], "same")],
        lambda m, a: signal.correlate(m, a, "valid"),
    ],
)
def _correlate(in1: Num, in2: Num, mode: str = "full", method: str = "auto") -> Num:
    return _convolved(in1, conjugate(_flipped(np.asarray(in2))), mode, method)


def _in_the_plane(a: Num, v: Num, mode: str, boundary: str, leans_right: bool) -> Num:
    if np.ndim(a) != 2 or np.ndim(v) != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    if constant(boundary) not in ("fill", "wrap", "symm"):
        raise NotImplementedError(f"boundary={boundary!r} is not supported")
    if boundary == "fill" or constant(mode) == "valid":
        return _convolved(a, v, mode, "direct", leans_right)
    if mode not in ("full", "same"):
        raise NotImplementedError(f"mode={mode!r} is not supported")
    before = [n - 1 if mode == "full" else (n - leans_right) // 2 for n in np.shape(v)]
    after = [n - 1 if mode == "full" else (n - 1 + leans_right) // 2 for n in np.shape(v)]
    padded = np.pad(a, tuple(zip(before, after)), "wrap" if boundary == "wrap" else "symmetric")
    return _convolved(padded, v, "valid", "direct")


@composite(
    signal.convolve2d,
    samples=[
        lambda a, m: [signal.convolve2d(a, m, mode) for mode in ("full", "same", "valid")],
        lambda a, m: [
            signal.convolve2d(a, m, "same", "wrap"),
            signal.convolve2d(a, m, "full", "symm"),
        ],
    ],
)
def _convolve2d(in1: Num, in2: Num, mode: str = "full", boundary: str = "fill") -> Num:
    return _in_the_plane(in1, in2, mode, boundary, leans_right=False)


@composite(
    signal.correlate2d,
    samples=[
        lambda a, m: [signal.correlate2d(a, m, "same"), signal.correlate2d(m, a, "valid")],
        lambda a, m: signal.correlate2d(a, m, "same", boundary="symm"),
    ],
)
def _correlate2d(in1: Num, in2: Num, mode: str = "full", boundary: str = "fill") -> Num:
    is_complex = np.iscomplexobj(in1) or np.iscomplexobj(in2)
    if is_complex and mode == "valid" and np.size(in1) < np.size(in2):
        raise NotImplementedError("SciPy would swap these inputs; give the larger one first")
    return _in_the_plane(
        in1, conjugate(_flipped(np.asarray(in2))), mode, boundary, leans_right=True
    )
