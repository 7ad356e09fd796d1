"""Linear filters. Each extends the image as its mode says, and slides a window over that.

SciPy's `sobel`, `laplace` and the like are read from their source, which calls these.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import ndimage

from adtransform.library.numpy.shapes import along_axis, axis_number, with_length
from adtransform.library.scipy.ndimage.images import (
    across,
    checked_mode,
    chosen_axes,
    delivered,
    doubles,
    extended,
    flipped,
    image_of,
    inner_shape,
    mirrored_origins,
    ordered_axes,
    per_axis,
    with_margins,
)
from adtransform.primitives.base import Function, Linearity, Num, constant, standby


def window_sums(image: Any, weights: Any, skips_zeros: bool) -> Any:
    """The correlation, at each place where the weights lie wholly within the image.

    Except along one axis, SciPy skips weights of zero, which so do not spread NaN.
    """
    from scipy import ndimage

    shape = [n - size + 1 for n, size in zip(image.shape, weights.shape)]
    is_dense = not skips_zeros or np.all(weights)
    if is_dense and 16 * np.prod(shape) < weights.size:
        windows = np.lib.stride_tricks.sliding_window_view(image, weights.shape)
        labels = list(range(2 * image.ndim))
        return np.einsum(windows, labels, weights, labels[image.ndim :], labels[: image.ndim])
    # SciPy takes weights below an absolute tolerance for zero, and a tangent may be that small.
    exponent = np.frexp(np.max(np.abs(weights)))[1]
    weights = np.ldexp(weights, -exponent)
    inner = tuple(slice(size // 2, size // 2 + n) for n, size in zip(shape, weights.shape))
    if is_dense and weights.size in weights.shape:
        axis = weights.shape.index(weights.size)
        sums = ndimage.correlate1d(image, weights.ravel(), axis, mode="constant")
    elif weights.size <= 400 and np.all(np.isfinite(weights)):  # its tables grow as the square
        sums = ndimage.correlate(image, weights, mode="constant")
    else:
        sums = np.zeros(image.shape)
        for corner in np.argwhere(weights):
            window = tuple(slice(start, start + n) for start, n in zip(corner, shape))
            sums[inner] += weights[tuple(corner)] * image[window]
    return sums[inner] * np.ldexp(1.0, exponent)


def _sums_transposed(position: int, d: Num, image: Num, weights: Num, skips_zeros: bool) -> Num:
    if position == 1:
        return _sums(image, d, skips_zeros=False)
    padded = np.pad(d, tuple([(n - 1, n - 1) for n in weights.shape]))
    return _sums(padded, flipped(weights), skips_zeros=skips_zeros)


_sums: Function = Function(
    window_sums,
    shape=lambda image, weights, skips_zeros: inner_shape(image, weights),
    dtype=lambda image, weights, skips_zeros: np.float64,
    linearity=Linearity.EACH,
    transpose=_sums_transposed,
)


def window_means(image: Any, size: int, axis: int) -> Any:
    """The mean of each run of `size` elements along an axis."""
    from scipy import ndimage

    means = ndimage.uniform_filter1d(image, size, axis, mode="constant", origin=-(size // 2))
    return means[(slice(None),) * axis + (slice(image.shape[axis] - size + 1),)].copy()


def _means_transposed(d: Num, image: Num, size: int, axis: int) -> Num:
    return _means(extended(d, axis, size - 1, size - 1, "constant", 0.0), size, axis=axis)


_means: Function = Function(
    window_means,
    shape=lambda image, size, axis: with_length(image, axis, inner_shape([image[axis]], [size])[0]),
    dtype=lambda image, size, axis: np.float64,
    linearity=Linearity.JOINT,
    transpose=(_means_transposed,),
)


def _along(image: Num, weights: Num, axis: int, mode: Any, cval: Num, origin: int) -> Num:
    if weights.ndim != 1 or len(weights) == 0:
        raise RuntimeError("no filter weights given")
    padded = with_margins(image, (axis,), weights.shape, (origin,), mode, cval)
    return _sums(padded, along_axis(weights, axis, image.ndim), skips_zeros=False)


@standby(
    ndimage.correlate1d,
    samples=[lambda v: ndimage.correlate1d(v, v[:4], mode="mirror", origin=-1)],
)
def _correlate1d(
    input: Num,
    weights: Num,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Num = 0.0,
    origin: int = 0,
) -> Num:
    image = image_of(input)
    result = _along(image, doubles(weights), axis_number(axis, image.ndim), mode, cval, origin)
    return delivered(result, input, output)


def _define_correlation(function: Any) -> None:
    flips = function is ndimage.convolve

    def rule(
        input: Num,
        weights: Num,
        output: Any = None,
        mode: str = "reflect",
        cval: Num = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Num:
        image, weights = image_of(input), doubles(weights)
        axes = ordered_axes(axes, image.ndim)
        kernel = across(flipped(weights) if flips else weights, axes, image.ndim)
        origins = mirrored_origins(origin, weights.shape) if flips else per_axis(origin, len(axes))
        padded = with_margins(image, axes, weights.shape, origins, checked_mode(mode), cval)
        return delivered(_sums(padded, kernel, skips_zeros=True), input, output)

    rule.__name__ = function.__name__
    standby(function, samples=[lambda v: function(v, [1.0, 0.5], mode="constant", cval=2.0)])(rule)


_define_correlation(ndimage.correlate)
_define_correlation(ndimage.convolve)


def _gaussian_weights(sigma: Num, order: int, truncate: Num, radius: Any) -> Num:
    sigma = np.float64(sigma)
    radius = int(truncate * sigma + 0.5) if radius is None else operator.index(radius)
    if radius < 0 or order < 0:
        raise ValueError("the radius and the order must not be negative")
    offsets, variance = np.arange(-radius, radius + 1), sigma * sigma
    bell = np.exp(-0.5 / variance * offsets**2)
    # Its derivatives obey the recurrence of the Hermite polynomials.
    lower, weights = np.zeros(len(bell)), bell / np.sum(bell)
    for n in tuple(range(constant(order))):
        lower, weights = weights, (offsets * weights - n * lower) / variance
    return weights


@standby(
    ndimage.gaussian_filter1d,
    samples=[lambda v: ndimage.gaussian_filter1d(v, 0.7, order=2, mode="wrap")],
)
def _gaussian_filter1d(
    input: Num,
    sigma: Num,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Num = 0.0,
    truncate: Num = 4.0,
    *,
    radius: Any = None,
) -> Num:
    if sigma == 0:
        raise NotImplementedError("sigma must not be 0")
    weights = _gaussian_weights(sigma, order, truncate, radius)
    return _correlate1d(input, weights, axis, output, mode, cval)


@standby(ndimage.gaussian_filter, samples=[lambda m: ndimage.gaussian_filter(m, (0.0, 0.6))])
def _gaussian_filter(
    input: Num,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Num = 0.0,
    truncate: Num = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Num:
    image = image_of(input).copy()
    axes = chosen_axes(axes, image.ndim)
    sigmas, orders, modes, radii = [per_axis(x, len(axes)) for x in (sigma, order, mode, radius)]
    for k, axis in enumerate(axes):
        if sigmas[k] > 1e-15:
            weights = _gaussian_weights(sigmas[k], orders[k], truncate, radii[k])
            image = _along(image, weights, axis, modes[k], cval, 0)
    return delivered(image, input, output)


def _averaged(image: Num, size: int, axis: int, mode: Any, cval: Num, origin: int) -> Num:
    return _means(with_margins(image, (axis,), (size,), (origin,), mode, cval), size, axis=axis)


@standby(ndimage.uniform_filter1d, samples=[lambda v: ndimage.uniform_filter1d(v, 4, origin=1)])
def _uniform_filter1d(
    input: Num,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Num = 0.0,
    origin: int = 0,
) -> Num:
    image, size = image_of(input), operator.index(size)
    if size < 1:
        raise RuntimeError("incorrect filter size")
    result = _averaged(image, size, axis_number(axis, image.ndim), mode, cval, origin)
    return delivered(result, input, output)


@standby(ndimage.uniform_filter, samples=[lambda m: ndimage.uniform_filter(m, (1, 2))])
def _uniform_filter(
    input: Num,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Num = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Num:
    image = image_of(input).copy()
    axes = chosen_axes(axes, image.ndim)
    sizes, origins, modes = [per_axis(each, len(axes)) for each in (size, origin, mode)]
    for k, axis in enumerate(axes):
        if sizes[k] > 1:
            image = _averaged(image, int(sizes[k]), axis, modes[k], cval, origins[k])
    return delivered(image, input, output)
