"""The median filter, and the sizes of peaks. SciPy finds the samples that settle each."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import signal

from adtransform.library.scipy.ndimage.images import delivered, doubles, image_of, per_axis
from adtransform.library.scipy.ndimage.ranks import ranked
from adtransform.primitives.base import Function, Linearity, Num, standby
from adtransform.primitives.solvers import outside


def _median_filtered(given: Num, kernel_size: Any) -> Num:
    image = image_of(given)
    sizes = per_axis(3 if kernel_size is None else kernel_size, image.ndim)
    if any([size % 2 != 1 for size in sizes]):
        raise ValueError("Each element of kernel_size should be odd.")
    footprint = np.ones(tuple([operator.index(size) for size in sizes]), bool)
    axes = tuple(range(image.ndim))
    return delivered(
        ranked(image, footprint.size // 2, footprint, "constant", 0, 0, axes), given, None
    )


@standby(signal.medfilt, samples=[lambda v: signal.medfilt(v)])
def _medfilt(volume: Num, kernel_size: Any = None) -> Num:
    return _median_filtered(volume, kernel_size)


@standby(signal.medfilt2d, samples=[lambda a: signal.medfilt2d(a, (1, 3))])
def _medfilt2d(input: Num, kernel_size: Any = 3) -> Num:
    if np.ndim(input) != 2:
        raise NotImplementedError("the image must have two axes")
    return _median_filtered(input, kernel_size)


@standby(signal.find_peaks, samples=[lambda p: p[signal.find_peaks(p, height=2.0)[0]]])
def _find_peaks(x: Num, *args: Any, **options: Any) -> Any:
    """The properties are SciPy's own, so using one where a derivative is needed is an error."""
    return outside(signal.find_peaks, x, *args, like=(np.zeros(1, np.intp), None), **options)


def peak_bases(x: Any, peaks: Any, *window: Any) -> Any:
    """The lowest sample on the left of each peak, and that on its right, as two rows."""
    from scipy import signal

    return np.array(signal.peak_prominences(x, peaks, *window)[1:], np.intp)


def peak_flanks(x: Any, peaks: Any, share: Any, prominences: Any, left: Any, right: Any) -> Any:
    """On each side of each peak, the first sample that is not above the level of its width."""
    from scipy import signal

    places = signal.peak_widths(x, peaks, share, (prominences.copy(), left.copy(), right.copy()))
    return np.array([np.floor(places[2]), np.ceil(places[3])], np.intp)


_bases, _flanks = (
    Function(
        function,
        shape=lambda x, peaks, *others: (2, peaks[0]),
        dtype=lambda *dtypes: np.intp,
        linearity=Linearity.FLAT,
        raises=True,
    )
    for function in (peak_bases, peak_flanks)
)


def _signal_and_peaks(x: Num, peaks: Num) -> tuple[Num, Num]:
    if np.ndim(x) != 1 or np.ndim(peaks) != 1 or np.asarray(peaks).dtype.kind not in "iu":
        raise NotImplementedError("the signal must be a vector, and the peaks one of integers")
    return doubles(x), np.asarray(peaks)


@standby(signal.peak_prominences, samples=[lambda p: signal.peak_prominences(p, [1, 3])[0]])
def _peak_prominences(x: Num, peaks: Num, wlen: Any = None) -> tuple[Num, Num, Num]:
    x, peaks = _signal_and_peaks(x, peaks)
    bases = _bases(x, peaks, *(() if wlen is None else (wlen,)))
    return x[peaks] - np.maximum(x[bases[0]], x[bases[1]]), bases[0], bases[1]


@standby(signal.peak_widths, samples=[lambda p: signal.peak_widths(p, [1, 3], p[2])])
def _peak_widths(
    x: Num, peaks: Num, rel_height: Num = 0.5, prominence_data: Any = None, wlen: Any = None
) -> tuple[Num, Num, Num, Num]:
    x, peaks = _signal_and_peaks(x, peaks)
    known = _peak_prominences(x, peaks, wlen) if prominence_data is None else prominence_data
    prominences, left, right = known
    flanks = _flanks(x, peaks, rel_height, prominences, left, right)
    levels, inward = x[peaks] - prominences * rel_height, np.array([[1], [-1]])
    is_below = x[flanks] < levels
    rises = np.where(is_below, x[flanks + inward * is_below] - x[flanks], 1.0)
    places = flanks + inward * np.where(is_below, (levels - x[flanks]) / rises, 0.0)
    return places[1] - places[0], levels, places[0], places[1]
