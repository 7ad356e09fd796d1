"""Filters and measurements that pick an element by its rank. Of equal ones, one gets the slope.

SciPy's openings, top-hats and the like are read from their source, which calls these.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import ndimage

from adtransform.library.numpy.shapes import axis_number
from adtransform.library.scipy.ndimage.images import (
    across,
    delivered,
    doubles,
    flipped,
    image_of,
    inner_shape,
    mirrored_origins,
    ordered_axes,
    per_axis,
    with_margins,
)
from adtransform.primitives import arrays
from adtransform.primitives.base import Function, Linearity, Num, standby


def positions_in_windows(image: Any, footprint: Any, rank: int) -> Any:
    """Where in the flattened image each whole window has its element of this rank."""
    from scipy import ndimage

    order = np.argsort(image, axis=None, kind="stable")
    ranks = np.empty(image.size, np.intp)
    ranks[order] = np.arange(image.size)
    # With one axis, some versions of SciPy ignore the holes in a footprint.
    picked = ndimage.rank_filter(ranks.reshape(1, *image.shape), rank, footprint=footprint[None])
    sizes = zip(image.shape, footprint.shape)
    return order[picked[0][tuple(slice(size // 2, n - (size - 1) // 2) for n, size in sizes)]]


_positions = Function(
    positions_in_windows,
    shape=lambda image, footprint, rank: inner_shape(image, footprint),
    dtype=lambda image, footprint, rank: np.intp,
    linearity=Linearity.FLAT,
)


def _require_order(values: Num) -> None:
    if np.any(np.isnan(values)):
        raise NotImplementedError("SciPy does not define the rank of NaN")


def _footprint(size: Any, footprint: Num, count: int) -> Num:
    if footprint is not None:
        return np.asarray(footprint, bool)
    if size is None:
        raise RuntimeError("no footprint or filter size provided")
    return np.ones(tuple([operator.index(n) for n in per_axis(size, count)]), bool)


def _surrounded(image: Num, footprint: Num, mode: Any, cval: Num, origin: Any, axes: Any) -> Any:
    """The image with its margins, and the footprint with all of the image's axes."""
    whole = across(footprint, axes, image.ndim)
    if not isinstance(mode, str) and not np.all(footprint):
        raise RuntimeError("a sequence of modes needs a footprint without holes")
    padded = with_margins(image, axes, footprint.shape, per_axis(origin, len(axes)), mode, cval)
    _require_order(padded)
    return padded, whole


def ranked(
    image: Num, rank: int, footprint: Num, mode: Any, cval: Num, origin: Any, axes: Any
) -> Num:
    padded, whole = _surrounded(image, footprint, mode, cval, origin, axes)
    count = int(np.count_nonzero(footprint))
    if count == 0:
        raise NotImplementedError("the footprint is empty")
    if rank < -count or rank >= count:
        raise RuntimeError("rank not within filter footprint size")
    return padded.ravel()[_positions(padded, whole, rank)]


def _define_filter(function: Any, rank_among: Any, sample: Any) -> None:
    """`rank_among(count, which)` is the rank that it picks from a footprint of `count` elements."""

    def with_choice(
        input: Num,
        which: Any,
        size: Any = None,
        footprint: Num = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Num = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Num:
        image = image_of(input)
        axes = ordered_axes(axes, image.ndim)
        footprint = _footprint(size, footprint, len(axes))
        rank = rank_among(int(np.count_nonzero(footprint)), which)
        return delivered(ranked(image, rank, footprint, mode, cval, origin, axes), input, output)

    def fixed(input: Num, *args: Any, **options: Any) -> Num:
        return with_choice(input, None, *args, **options)

    def by_rank(input: Num, rank: int, *args: Any, **options: Any) -> Num:
        return with_choice(input, rank, *args, **options)

    def by_percentile(input: Num, percentile: Num, *args: Any, **options: Any) -> Num:
        return with_choice(input, percentile, *args, **options)

    rules: dict[Any, Any] = {ndimage.rank_filter: by_rank, ndimage.percentile_filter: by_percentile}
    rule = rules.get(function, fixed)
    rule.__name__ = function.__name__
    standby(function, samples=[sample])(rule)


def _rank_of_percentile(count: int, percentile: Num) -> int:
    if percentile < -100 or percentile > 100:
        raise RuntimeError("invalid percentile")
    share = percentile + 100.0 if percentile < 0 else percentile
    return min(int(count * share / 100.0), count - 1)


_define_filter(ndimage.minimum_filter, lambda count, _: 0, lambda v: ndimage.minimum_filter(v, 2))
_define_filter(ndimage.maximum_filter, lambda count, _: -1, lambda m: ndimage.maximum_filter(m, 2))
_define_filter(
    ndimage.median_filter, lambda count, _: count // 2, lambda v: ndimage.median_filter(v, 3)
)
_define_filter(
    ndimage.rank_filter,
    lambda count, rank: operator.index(rank),
    lambda v: ndimage.rank_filter(v, -2, 4, mode="wrap"),
)
_define_filter(
    ndimage.percentile_filter, _rank_of_percentile, lambda v: ndimage.percentile_filter(v, 30, 4)
)


def _define_along_an_axis(function: Any, rank: int) -> None:
    def rule(
        input: Num,
        size: int,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Num = 0.0,
        origin: int = 0,
    ) -> Num:
        image = image_of(input)
        if size < 1:
            raise RuntimeError("incorrect filter size")
        axes, footprint = (axis_number(axis, image.ndim),), np.ones(size, bool)
        return delivered(ranked(image, rank, footprint, mode, cval, origin, axes), input, output)

    rule.__name__ = function.__name__
    standby(function, samples=[lambda v: function(v, 2, mode="nearest")])(rule)


_define_along_an_axis(ndimage.minimum_filter1d, 0)
_define_along_an_axis(ndimage.maximum_filter1d, -1)


def _windows(padded: Num, footprint: Num) -> Num:
    """What lies under the footprint at each place, along a new last axis."""
    positions = np.arange(padded.size).reshape(padded.shape)
    sizes = tuple(zip(padded.shape, footprint.shape))
    corners = positions[tuple([slice(n - size + 1) for n, size in sizes])]
    offsets = positions[tuple([slice(size) for size in footprint.shape])][footprint]
    return padded.ravel()[corners[..., None] + offsets]


def _define_morphology(function: Any, sample: Any) -> None:
    dilates = function is ndimage.grey_dilation

    def rule(
        input: Num,
        size: Any = None,
        footprint: Num = None,
        structure: Num = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Num = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Num:
        if size is None and footprint is None and structure is None:
            raise ValueError("size, footprint, or structure must be specified")
        image = image_of(input)
        axes = ordered_axes(axes, image.ndim)
        footprint = _footprint(
            size if structure is None else np.shape(structure), footprint, len(axes)
        )
        if dilates:
            footprint, origin = flipped(footprint), mirrored_origins(origin, footprint.shape)
        if structure is None:
            result = ranked(image, -1 if dilates else 0, footprint, mode, cval, origin, axes)
            return delivered(result, input, output)
        if np.shape(structure) != footprint.shape:
            raise NotImplementedError("the structure and the footprint must have one shape")
        windows = _windows(*_surrounded(image, footprint, mode, cval, origin, axes))
        if dilates:
            result = np.max(windows + flipped(doubles(structure))[footprint], axis=-1)
        else:
            result = np.min(windows - doubles(structure)[footprint], axis=-1)
        return delivered(result, input, output)

    rule.__name__ = function.__name__
    standby(function, samples=[sample])(rule)


_define_morphology(ndimage.grey_erosion, lambda v: ndimage.grey_erosion(v, footprint=[1, 0, 1]))
_define_morphology(ndimage.grey_dilation, lambda v: ndimage.grey_dilation(v, structure=v[:2] / 9))


def _define_measurement(function: Any, of_all: Any) -> None:
    def rule(input: Num, labels: Num = None, index: Num = None) -> Num:
        if labels is None:
            return of_all(np.asarray(input))
        values, labels = np.broadcast_arrays(np.asarray(input), np.asarray(labels))
        if index is None or np.isscalar(index):
            return of_all(values[labels > 0 if index is None else labels == index])
        if values.dtype.kind != "f" or np.ndim(index) == 0 or values.size == 0:
            raise NotImplementedError("give a floating-point image, and a sequence of labels")
        _require_order(values)
        order = np.lexsort((arrays.hold(values).ravel(), labels.ravel()))
        groups, ordered = labels.ravel()[order], values.ravel()[order]
        first = np.searchsorted(groups, np.asarray(index))
        last = np.searchsorted(groups, np.asarray(index), "right") - 1
        is_found = first <= last
        first, last = first * is_found, last * is_found
        if of_all is np.median:
            return (ordered[(first + last) // 2] + ordered[(first + last + 1) // 2]) / 2.0
        return np.where(is_found, ordered[first if of_all is np.min else last], 0.0)

    rule.__name__ = function.__name__
    standby(function, samples=[lambda v: function(v, [1, 2, 1, 2, 1], [2, 1, 4])])(rule)


_define_measurement(ndimage.minimum, np.min)
_define_measurement(ndimage.maximum, np.max)
_define_measurement(ndimage.median, np.median)


def offsets_to_background(image: Any, sampling: Any) -> Any:
    """For each axis, the steps from every element to the nearest zero."""
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(image, sampling, False, True)
    return nearest - np.indices(image.shape, np.intp)


_offsets = Function(
    offsets_to_background,
    shape=lambda image, sampling: (len(image), *image),
    dtype=lambda image, sampling: np.intp,
    linearity=Linearity.FLAT,
)


@standby(
    ndimage.distance_transform_edt,
    samples=[lambda u: ndimage.distance_transform_edt([[0, 1, 1], [1, 1, 1]], u[::2])],
)
def _distance_transform_edt(input: Num, sampling: Any = None) -> Num:
    image = np.atleast_1d(np.asarray(input) != 0)
    steps = doubles(per_axis(1.0 if sampling is None else sampling, image.ndim))
    squares = np.sum((np.moveaxis(_offsets(image, steps), 0, -1) * steps) ** 2, axis=-1)
    return np.where(image, np.sqrt(np.where(image, squares, 1.0)), 0.0)
