"""Welch's spectra, and the chirp z-transform."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import signal

from adtransform.library.numpy.shapes import axis_number
from adtransform.primitives.base import Num, constant, standby


def _window(window: Any, nperseg: Any, count: int) -> Num:
    if isinstance(window, str | tuple):
        length = 256 if nperseg is None else int(nperseg)
        if length < 1:
            raise ValueError("nperseg must be a positive integer")
        return signal.get_window(window, min(length, count))
    weights = np.asarray(window)
    if (
        weights.ndim != 1
        or len(weights) > count
        or (nperseg is not None and nperseg != len(weights))
    ):
        raise ValueError("the window must be a vector of length nperseg, within the signal's")
    if weights.dtype.kind == "c":
        raise NotImplementedError("the window must be real")
    return weights


def _detrended(segments: Num, detrend: Any) -> Num:
    if detrend is False:
        return segments
    if not isinstance(detrend, str) or constant(detrend) not in ("constant", "linear"):
        raise NotImplementedError('detrend must be "constant", "linear" or False')
    centred, length = segments - np.mean(segments, axis=-1, keepdims=True), segments.shape[-1]
    if detrend == "constant" or length < 2:
        return centred
    ramp = np.arange(length) - (length - 1) / 2
    return centred - (centred @ ramp / (ramp @ ramp))[..., None] * ramp


def _averaged(products: Num, average: str) -> Num:
    if constant(average) == "mean":
        return np.mean(products, axis=-2)
    if average != "median":
        raise NotImplementedError('average must be "mean" or "median"')
    # The median of an exponential sample falls short of its mean by this factor.
    evens = 2.0 * np.arange(1, (products.shape[-2] - 1) // 2 + 1)
    bias = 1.0 + np.sum(1.0 / (evens + 1.0) - 1.0 / evens)
    if products.dtype.kind != "c":
        return np.median(products, axis=-2) / bias
    return (np.median(products.real, axis=-2) + 1j * np.median(products.imag, axis=-2)) / bias


def _spectrum(
    signals: tuple[Num, ...],
    fs: Num = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Num, Num]:
    """The frequencies, and the power spectrum of one signal or the cross spectrum of two."""
    first, last = signals[0], signals[-1]
    axis, dtype = axis_number(axis, first.ndim), np.result_type(*signals, np.complex64)
    if first.size == 0 or first.ndim != last.ndim or first.shape[axis] != last.shape[axis]:
        raise NotImplementedError("the signals must have one rank and length, and not be empty")
    if first.dtype.kind != "c" and last.dtype.kind == "c":
        raise NotImplementedError("if the second signal is complex, the first must be too")
    weights = _window(window, nperseg, first.shape[axis])
    length = len(weights)
    nfft = length if nfft is None else int(nfft)
    step = length - (length // 2 if noverlap is None else int(noverlap))
    if nfft < length or step < 1 or constant(scaling) not in ("density", "spectrum"):
        raise ValueError("nfft or noverlap does not suit nperseg, or the scaling is unknown")
    if step > length:
        raise NotImplementedError("noverlap must not be negative")
    positions = np.arange(0, first.shape[axis] - length + 1, step)[:, None] + np.arange(length)
    is_halved = constant(return_onesided) and first.dtype.kind != "c"
    transform = np.fft.rfft if is_halved else np.fft.fft
    modes = [
        transform(_detrended(np.moveaxis(x, axis, -1)[..., positions], detrend) * weights, nfft)
        for x in signals
    ]
    products = np.conj(modes[0]) * modes[-1]
    spectrum = _averaged(products.real if len(signals) == 1 else products, average)
    spectrum = spectrum / (
        fs * np.sum(weights**2) if scaling == "density" else np.sum(weights) ** 2
    )
    bins = np.arange(spectrum.shape[-1])
    if is_halved:
        spectrum = spectrum * np.where((bins == 0) | (2 * bins == nfft), 1.0, 2.0)
    frequencies = (bins if is_halved else bins - nfft * (2 * bins >= nfft)) * (fs / nfft)
    spectrum = np.moveaxis(np.asarray(spectrum, dtype), -1, axis)
    return frequencies, spectrum.real if len(signals) == 1 else spectrum


@standby(signal.welch, samples=[lambda v: signal.welch(v, 2.0, [1.0, 2.0, 1.0], detrend=False)[1]])
def _welch(x: Num, *args: Any, **options: Any) -> tuple[Num, Num]:
    return _spectrum((np.asarray(x),), *args, **options)


@standby(signal.csd, samples=[lambda v: signal.csd(v, v * v, nperseg=3, detrend=False)[1].imag])
def _csd(x: Num, y: Num, *args: Any, **options: Any) -> tuple[Num, Num]:
    x, y = np.asarray(x), np.asarray(y)
    if x.shape == y.shape and np.all(x == y):
        # SciPy's result is real for one object given twice, and complex for two equal ones.
        raise NotImplementedError("the signals are equal; use welch")
    return _spectrum((x, y), *args, **options)


def _chirp_transform(x: Num, count: Any, log_start: Num, log_ratio: Any, axis: int) -> Num:
    """The z-transform at exp(log_start - k * log_ratio(count)), as a convolution of chirps."""
    x = np.asarray(x)
    axis = axis_number(axis, x.ndim)
    x, length = np.swapaxes(x, axis, -1), x.shape[axis]
    count = length if count is None else operator.index(count)
    if length < 1 or count < 1:
        raise ValueError("the numbers of points must be positive")
    size, lags = 2 ** (length + count - 2).bit_length(), np.arange(1 - length, count)
    chirp = np.exp(log_ratio(count) / 2 * lags**2)
    weighted = x * np.exp(-log_start * np.arange(length)) * chirp[:length][::-1]
    sums = np.fft.ifft(np.fft.fft(weighted, size) * np.fft.fft(1 / chirp, size))
    return np.swapaxes(sums[..., length - 1 : len(lags)] * chirp[length - 1 :], axis, -1)


@standby(signal.czt, samples=[lambda v: signal.czt(v, 3, 0.9 - 0.3j, 0.7).imag])
def _czt(x: Num, m: Any = None, w: Num = None, a: Num = 1 + 0j, *, axis: int = -1) -> Num:
    if w is not None and not np.iscomplexobj(w) and w <= 0:
        raise NotImplementedError("a ratio that is not positive must be given as a complex number")

    def log_ratio(count: int) -> Num:
        return -2j * np.pi / count if w is None else np.log(np.complex128(w))

    return _chirp_transform(x, m, np.log(np.complex128(a)), log_ratio, axis)


@standby(signal.zoom_fft, samples=[lambda v: signal.zoom_fft(v, 0.7, 3).imag])
def _zoom_fft(
    x: Num, fn: Any, m: Any = None, *, fs: Num = 2, endpoint: bool = False, axis: int = -1
) -> Num:
    band = np.ravel(fn)
    if len(band) not in (1, 2):
        raise ValueError("fn must be a scalar or 2-length sequence")
    low = band[0] * (len(band) - 1)

    def log_ratio(count: int) -> Num:
        return -2j * np.pi * (band[-1] - low) / (fs * (count - 1 if endpoint else count))

    return _chirp_transform(x, m, 2j * np.pi * low / fs, log_ratio, axis)
