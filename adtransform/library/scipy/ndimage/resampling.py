"""Images as cardinal splines, sampled at other coordinates.

Where the spline has a kink, as a linear one has at each pixel, the slope is that on its right.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from scipy import ndimage, special

from adtransform.library.numpy.shapes import along_axis, axis_number
from adtransform.library.scipy.ndimage.images import (
    checked_mode,
    delivered,
    doubles,
    extended,
    folded,
    image_of,
    per_axis,
)
from adtransform.library.scipy.stencils import combined, resampled
from adtransform.primitives import arrays
from adtransform.primitives.base import Function, Linearity, Num, constant, standby

_MARGIN = 12  # what SciPy adds to an image in the modes for which it has no prefilter


def spline_coefficients(image: Any, order: int, axis: int, mode: str, transposed: bool) -> Any:
    """The prefilter along an axis, or its transpose."""
    from scipy import ndimage

    if not transposed:
        return ndimage.spline_filter1d(image, order, axis, mode=mode)
    length = image.shape[axis]
    if length < 32:  # SciPy's ends are symmetric only once they are too far apart to interact
        matrix = ndimage.spline_filter1d(np.eye(length), order, 0, mode=mode)
        return np.moveaxis(np.tensordot(matrix, image, (0, axis)), 0, axis)
    counts = np.ones((length,) + (1,) * (image.ndim - axis - 1))
    counts[[0, -1]] = 1.0 if mode in ("reflect", "nearest", "grid-wrap") else 2.0
    return ndimage.spline_filter1d(image * counts, order, axis, mode=mode) / counts


def _prefilter_transposed(d: Num, image: Num, transposed: bool, **options: Any) -> Num:
    return _prefilter(d, transposed=not transposed, **options)


_prefilter: Function = Function(
    spline_coefficients,
    shape=lambda image, **options: image,
    dtype=lambda image, **options: np.float64,
    linearity=Linearity.JOINT,
    transpose=(_prefilter_transposed,),
)


def _checked_order(order: int, least: int = 0) -> int:
    known: int = constant(operator.index(order))
    if not least <= known <= 5:
        raise RuntimeError("spline order not supported")
    return known


def _prefiltered(image: Num, axes: Any, order: int, mode: str) -> Num:
    for axis in axes:
        image = _prefilter(image, order=order, axis=axis, mode=checked_mode(mode), transposed=False)
    return image


@standby(ndimage.spline_filter1d, samples=[lambda v: ndimage.spline_filter1d(v, mode="reflect")])
def _spline_filter1d(
    input: Num, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Num:
    image, order = image_of(input), _checked_order(order)
    if order < 2:
        return delivered(image.copy(), input, output)
    result = _prefiltered(image, (axis_number(axis, image.ndim),), order, mode)
    return delivered(result, input, output)


@standby(ndimage.spline_filter, samples=[lambda m: ndimage.spline_filter(m, 4)])
def _spline_filter(
    input: Num, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Num:
    image = image_of(input)
    result = _prefiltered(image, tuple(range(image.ndim)), _checked_order(order, 2), mode)
    return delivered(result, input, output)


@functools.cache
def _weight_table(order: int) -> tuple[tuple[float, ...], ...]:
    """The neighbours' weights as polynomials in the fraction: a row a power, highest first."""
    fraction = np.poly1d([1.0, 0.0])
    pieces = [fraction**0]
    for n in range(1, order + 1):
        pairs = enumerate(zip([0 * fraction, *pieces], [*pieces, 0 * fraction]))
        pieces = [((fraction + n - i) * a + (i + 1 - fraction) * b) / n for i, (a, b) in pairs]
    return tuple(tuple(float(piece[n]) for piece in pieces) for n in range(order, -1, -1))


def _brought_inside(x: Num, length: int, order: int, mode: str) -> Num:
    """Coordinates as SciPy maps them, where folding the neighbours would not do the same."""
    if mode == "wrap":
        period = max(length - 1, 1)
        turns = np.where(x < 0, np.ceil(x / period) - 1, np.floor(x / period))
        return x - period * np.where((x < 0) | (x > length - 1), turns, 0.0)
    if order > 0 or mode not in ("mirror", "reflect"):
        return x
    # A point halfway between two pixels takes the later one, after it is reflected.
    period = 2 * length if mode == "reflect" else max(2 * length - 2, 1)
    phase = arrays.hold(x) % period
    if mode == "reflect":
        return np.where(phase >= length, period - 1 - phase, phase)
    return np.where(np.where(x < 0, phase > length - 1, phase >= length), period - phase, phase)


def _stencil(x: Num, length: int, order: int, mode: str) -> tuple[Num, Num]:
    """In the mode "grid-constant", the position `length` stands for what lies outside."""
    x = _brought_inside(x, length, order, mode)
    shifted = x if order % 2 else x + 0.5
    whole = np.floor(shifted)
    positions = whole.astype(np.intp) + np.arange(-(order // 2), order - order // 2 + 1)[:, None]
    if mode == "grid-constant":
        positions = np.where((positions < 0) | (positions >= length), length, positions)
    else:
        positions = folded(positions, length, "mirror" if mode in ("constant", "wrap") else mode)
    if order == 0:
        return positions, np.ones((1, len(x)))
    table, fraction = _weight_table(order), shifted - whole
    weights = np.array(table[0])[:, None]
    for row in table[1:]:
        weights = weights * fraction + np.array(row)[:, None]
    return positions, weights


class _Spline:
    """An image that is ready to be sampled along its first `count` axes."""

    def __init__(
        self, image: Num, count: int, order: int, mode: str, cval: Num, prefilter: bool
    ) -> None:
        self.order, self.mode, self.cval = _checked_order(order), checked_mode(mode), cval
        self.margin, axes = 0, tuple(range(count))
        if constant(prefilter) and self.order > 1:
            if self.mode in ("nearest", "grid-constant"):
                self.margin = _MARGIN
                for axis in axes:
                    image = extended(image, axis, _MARGIN, _MARGIN, mode, cval)
            image = _prefiltered(image, axes, self.order, mode)
        self.lengths = image.shape[:count]
        if self.mode == "grid-constant":
            for axis in axes:
                image = extended(image, axis, 0, 1, mode, cval)
        self.coefficients = image

    def _located(self, x: Num, axis: int) -> tuple[Any, Num]:
        """A stencil, and which points are outside and so take `cval`."""
        length = self.lengths[axis]
        if self.mode == "constant":
            is_outside = ~((x >= 0) & (x <= length - 1))
            return _stencil(np.where(is_outside, 0.0, x), length, self.order, self.mode), is_outside
        if not np.all(np.abs(x) < 2.0**62):
            raise NotImplementedError('coordinates must be finite, except in the mode "constant"')
        return _stencil(x + self.margin if self.margin else x, length, self.order, self.mode), False

    def at_points(self, coordinates: Any, shape: Any) -> Num:
        located = [self._located(x.ravel(), axis) for axis, x in enumerate(coordinates)]
        values = combined(self.coefficients, [stencil for stencil, _ in located])
        if self.mode == "constant":
            is_outside = functools.reduce(operator.or_, [mask for _, mask in located])
            values = np.where(along_axis(is_outside, 0, values.ndim), self.cval, values)
        return values.reshape((*shape, *values.shape[1:]))

    def on_grid(self, coordinates: Any) -> Num:
        values, is_outside = self.coefficients, False
        for axis, x in enumerate(coordinates):
            stencil, mask = self._located(x, axis)
            values = resampled(values, axis, stencil)
            if self.mode == "constant":
                is_outside = is_outside | along_axis(mask, axis, values.ndim)
        return np.where(is_outside, self.cval, values) if self.mode == "constant" else values

    def transformed(self, matrix: Num, offset: Any, shape: Any) -> Num:
        steps = [along_axis(np.arange(n), axis, len(shape)) for axis, n in enumerate(shape)]
        coordinates = []
        for row, x in enumerate(offset):
            for column, step in enumerate(steps):
                x = x + step * matrix[row, column]
            coordinates.append(x)
        return self.at_points(coordinates, shape)


@standby(
    ndimage.map_coordinates,
    samples=[lambda v: ndimage.map_coordinates(v, [v], order=2, cval=0.5)],
)
def _map_coordinates(
    input: Num,
    coordinates: Num,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
) -> Num:
    image, coordinates = image_of(input), doubles(coordinates)
    if coordinates.ndim < 2 or len(coordinates) != image.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    spline = _Spline(image, image.ndim, order, mode, cval, prefilter)
    result = spline.at_points(per_axis(coordinates, image.ndim), coordinates.shape[1:])
    return delivered(result, input, output)


@standby(ndimage.shift, samples=[lambda v: ndimage.shift(v, v[0], mode="grid-wrap")])
def _shift(
    input: Num,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
) -> Num:
    image = image_of(input)
    pairs = zip(image.shape, per_axis(shift, image.ndim))
    grid = [np.arange(n) - np.float64(distance) for n, distance in pairs]
    spline = _Spline(image, image.ndim, order, mode, cval, prefilter)
    return delivered(spline.on_grid(grid), input, output)


@standby(ndimage.zoom, samples=[lambda v: ndimage.zoom(v, 1.6, order=1, mode="nearest")])
def _zoom(
    input: Num,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Num:
    image, grid, is_copy = image_of(input), [], prefilter
    spline = _Spline(image, image.ndim, order, mode, cval, prefilter)
    for length, factor in zip(image.shape, per_axis(zoom, image.ndim)):
        count, is_copy = round(length * factor), is_copy and factor == 1
        if count < 0:
            raise ValueError("negative dimensions are not allowed")
        if constant(grid_mode):
            grid.append((np.arange(count) + 0.5) * (length / max(count, 1)) - 0.5)
        else:
            grid.append(np.arange(count) * ((length - 1) / max(count - 1, 1)))
    return delivered(image.copy() if is_copy else spline.on_grid(grid), input, output)


def _shape_of_output(shape: Any, output: Any, image: Num) -> tuple[int, ...]:
    if shape is None:
        shape = output.shape if isinstance(output, np.ndarray) else image.shape
    return tuple([operator.index(n) for n in shape])


@standby(
    ndimage.affine_transform,
    samples=[lambda v: ndimage.affine_transform(v, [[0.7]], 0.2, order=1, mode="reflect")],
)
def _affine_transform(
    input: Num,
    matrix: Num,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
) -> Num:
    image, matrix = image_of(input), doubles(matrix)
    rank, shape = image.ndim, _shape_of_output(output_shape, output, image)
    spline = _Spline(image, rank, order, mode, cval, prefilter)
    if matrix.ndim == 1 and len(matrix) == rank == len(shape):
        offsets = per_axis(offset, rank)
        grid = [(np.arange(n) + offsets[k] / matrix[k]) * matrix[k] for k, n in enumerate(shape)]
        return delivered(spline.on_grid(grid), input, output)
    if matrix.ndim != 2 or not shape:
        raise RuntimeError("no proper affine matrix provided")
    rows, columns = matrix.shape
    if columns == rank + 1 and rank <= rows <= columns:
        if rows > rank and (np.any(matrix[rank, :rank] != 0) or matrix[rank, rank] != 1):
            raise ValueError("the bottom row of a homogeneous matrix must be 0, ..., 0, 1")
        offsets, rows, columns = matrix[:rank, rank].copy(), rank, rank
    else:
        offsets = doubles(per_axis(offset, rank))
    if rows != rank or columns != len(shape):
        raise RuntimeError("the affine matrix has the wrong shape")
    return delivered(spline.transformed(matrix, per_axis(offsets, rank), shape), input, output)


@standby(
    ndimage.rotate,
    samples=[lambda m: ndimage.rotate(m, 24.0, order=0, mode="nearest")],
)
def _rotate(
    input: Num,
    angle: Num,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
) -> Num:
    image = image_of(input)
    if image.ndim < 2 or len(axes) != 2:
        raise ValueError("a rotation needs an image with two axes, and exactly two of them")
    plane = tuple(sorted([axis_number(axis, image.ndim) for axis in axes]))
    if plane[0] == plane[1]:
        raise NotImplementedError("the two axes must differ")
    image = np.moveaxis(image, plane, (0, 1))
    cosine, sine = special.cosdg(np.float64(angle)), special.sindg(np.float64(angle))
    matrix, (height, width) = np.array([[cosine, sine], [-sine, cosine]]), image.shape[:2]
    center = (np.array([height, width]) - 1) / 2
    if reshape:
        height, width = (
            int(abs(cosine) * height + abs(sine) * width + 0.5),
            int(abs(sine) * height + abs(cosine) * width + 0.5),
        )
    offset = center - matrix @ ((np.array([height, width]) - 1) / 2)
    spline = _Spline(image, 2, order, mode, cval, prefilter)
    turned = spline.transformed(matrix, per_axis(offset, 2), (height, width))
    return delivered(np.moveaxis(turned, (0, 1), plane), input, output)


@standby(
    ndimage.geometric_transform,
    samples=[
        lambda v: ndimage.geometric_transform(v, lambda at: (at[0] * v[0] + 0.1,), order=1),
    ],
)
def _geometric_transform(
    input: Num,
    mapping: Any,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Num = 0.0,
    prefilter: bool = True,
    extra_arguments: Any = (),
    extra_keywords: Any = None,
) -> Num:
    image = image_of(input)
    shape, keywords = _shape_of_output(output_shape, None, image), extra_keywords or {}
    coordinates = np.empty((*shape, image.ndim))
    for place in np.ndindex(shape):
        source = mapping(place, *extra_arguments, **keywords)
        if not isinstance(source, tuple) or len(source) != image.ndim:
            raise NotImplementedError(
                "the mapping must return a tuple, with a number for each axis"
            )
        coordinates[place] = source
    coordinates = np.moveaxis(coordinates, -1, 0)
    return _map_coordinates(input, coordinates, output, order, mode, cval, prefilter)
