"""What ndimage's functions share: their arguments, boundary modes and outputs."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.ir.sizes import Size
from adtransform.library.numpy.shapes import axis_sequence, on_axis, with_length
from adtransform.primitives.base import Num, constant

_MODES = ("constant", "mirror", "nearest", "reflect", "wrap")
_GRID_MODES = ("grid-constant", "grid-mirror", "grid-wrap")


def doubles(given: Num) -> Num:
    """In a rule: an argument in the precision that ndimage computes in."""
    if np.iscomplexobj(given):
        raise NotImplementedError("complex numbers are not supported here")
    return np.asarray(given, np.float64)


def image_of(given: Num) -> Num:
    if np.ndim(given) == 0 or np.size(given) == 0:
        raise NotImplementedError("the image must have an axis, and not be empty")
    return doubles(given)


def delivered(result: Num, image: Num, output: Any) -> Num:
    """In a rule: a new array as `output` asks for it. By default it has the image's dtype."""
    is_buffer = isinstance(output, np.ndarray)
    dtype = np.asarray(image).dtype if output is None else output.dtype if is_buffer else output
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise NotImplementedError("the result must be float32 or float64; convert the image first")
    if not is_buffer:
        return np.asarray(result, dtype)
    if output.shape != result.shape:
        raise RuntimeError("output shape not correct")
    output[...] = result
    return output


def per_axis(given: Any, count: int) -> tuple[Any, ...]:
    if not isinstance(given, tuple | list | range | np.ndarray):
        return (given,) * count
    if len(given) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return tuple([given[k] for k in tuple(range(count))])


def chosen_axes(axes: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axes is None else axis_sequence(axes, rank)


def ordered_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """For a filter with a footprint, whose axes SciPy does not reorder."""
    chosen = chosen_axes(axes, rank)
    if not chosen or chosen != tuple(sorted(chosen)):
        raise NotImplementedError("give one axis or more, in increasing order")
    return chosen


def across(footprint: Num, axes: tuple[int, ...], rank: int) -> Num:
    """A footprint for some axes, with length 1 along the others."""
    if footprint.ndim != len(axes) or footprint.size == 0:
        raise RuntimeError("the filter's shape does not suit the image")
    return footprint[tuple([slice(None) if axis in axes else None for axis in tuple(range(rank))])]


def checked_mode(mode: Any) -> str:
    if not isinstance(mode, str) or constant(mode) not in (*_MODES, *_GRID_MODES):
        raise RuntimeError("boundary mode not supported")
    return "reflect" if mode == "grid-mirror" else mode


def folded(positions: Num, length: int, mode: str) -> Num:
    """The elements that stand at `positions`, which may lie beyond the ends of an axis."""
    if mode in ("wrap", "grid-wrap"):
        return positions % length
    if mode not in ("mirror", "reflect"):
        return np.minimum(np.maximum(positions, 0), length - 1)
    last = length - 1 if mode == "mirror" else length
    phase = positions % max(2 * last, 1)
    return np.minimum(phase, last + length - 1 - phase)


def extended(image: Num, axis: int, before: int, after: int, mode: Any, cval: Num) -> Num:
    length, mode = image.shape[axis], checked_mode(mode)
    if mode in ("constant", "grid-constant"):
        start = np.full(with_length(image.shape, axis, before), cval, image.dtype)
        end = np.full(with_length(image.shape, axis, after), cval, image.dtype)
    else:
        start = image[on_axis(axis, folded(np.arange(-before, 0), length, mode))]
        end = image[on_axis(axis, folded(np.arange(length, length + after), length, mode))]
    return np.concatenate([start, image, end], axis)


def with_margins(image: Num, axes: Any, window: Any, origins: Any, mode: Any, cval: Num) -> Num:
    """The image, extended so that a window of that shape fits once for each of its elements."""
    modes = per_axis(mode, len(axes))
    for k, axis in enumerate(axes):
        before = window[k] // 2 + operator.index(origins[k])
        if before < 0 or before >= window[k]:
            raise ValueError("invalid origin")
        image = extended(image, axis, before, window[k] - 1 - before, modes[k], cval)
    return image


def inner_shape(shape: Any, window: Any) -> tuple[Size, ...]:
    """The shape of the places at which a window lies wholly within an array."""
    return tuple(sizes.add(sizes.subtract(n, size), 1) for n, size in zip(shape, window))


def flipped(a: Num) -> Num:
    return a[(slice(None, None, -1),) * a.ndim]


def mirrored_origins(origin: Any, window: Any) -> tuple[Any, ...]:
    """The origins of a footprint once it is flipped."""
    origins = per_axis(origin, len(window))
    return tuple([size % 2 - 1 - operator.index(shift) for shift, size in zip(origins, window)])
