"""Shapes, and the views that change them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import as_shape, memory_order
from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite, constant


def axis_number(axis: int, rank: int) -> int:
    """In a rule: an axis argument as a non-negative constant."""
    known: int = constant(operator.index(axis))
    if not -rank <= known < rank:
        raise np.exceptions.AxisError(known, rank)
    return known % rank


def axis_sequence(axis: Any, rank: int) -> tuple[int, ...]:
    """In a rule: one axis or several, as distinct non-negative constants in the order given."""
    given = constant(axis if isinstance(axis, tuple | list | range) else (axis,))
    axes = tuple([axis_number(each, rank) for each in given])
    if len(set(axes)) < len(axes):
        raise ValueError("repeated axis")
    return axes


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """In a rule: an index that applies to one non-negative axis."""
    return (slice(None),) * axis + (index,)


def along_axis(vector: Num, axis: int, rank: int) -> Num:
    """In a rule: a view of `vector` that lies along one of `rank` axes."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


def with_length(shape: tuple[Any, ...], axis: int, length: Any) -> tuple[Any, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def array_and_axis(a: Any, axis: int | None) -> tuple[Num, int]:
    """In a rule: the array to work on and the axis, where None stands for the flattened array."""
    a = np.asarray(a)
    if a.ndim == 0 or (axis is None and a.ndim > 1):
        a = a.reshape(-1)
    return a, 0 if axis is None else axis_number(axis, a.ndim)


def each_lane(action: Any, axis: int, *operands: Num) -> None:
    """In a native rule: call `action` on the matching vectors along an axis of several arrays."""
    lanes = [np.moveaxis(operand, axis, -1) for operand in operands]
    for index in np.ndindex(lanes[0].shape[:-1]):
        action(*[lane[index] for lane in lanes])


def each_slab(action: Any, axis: int, *operands: Num) -> None:
    """In a native rule: call `action` on the matching parts that have `axis` as their first."""
    for index in np.ndindex(operands[0].shape[:axis]):
        action(*[operand[index] if axis else operand for operand in operands])


def its_axis(rank: int, axis: int, **options: Any) -> tuple[int]:
    """For `mixes`."""
    return (axis,)


@composite(np.shape, samples=[lambda m: m * np.shape(m)[1]])
def _shape(a: Num) -> Any:
    return () if np.isscalar(a) else np.asarray(a).shape


@composite(np.size, attribute="size", samples=[lambda m: m * m.size + np.size(m, 1)])
def _size(a: Num, axis: int | None = None) -> Any:
    if axis is not None:
        return np.shape(a)[axis_number(axis, np.ndim(a))]
    size = 1
    for length in np.shape(a):
        size *= length
    return size


@composite(attribute="itemsize", samples=[lambda m: m * m.itemsize])
def _itemsize(a: Num) -> Any:
    return a.dtype.itemsize


@composite(attribute="nbytes", samples=[lambda m: m * m.nbytes])
def _nbytes(a: Num) -> Any:
    return a.size * a.dtype.itemsize


@composite(method="view", samples=[lambda m: m.view() * m.view(float)])
def _view(a: Num, dtype: Any = None) -> Num:
    if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != a.dtype:
        raise NotImplementedError("an array cannot be viewed as another type")
    return a


@composite(
    np.transpose, attribute="T", samples=[lambda t: t.T**2, lambda t: np.transpose(t, (1, -1, 0))]
)
def _transpose(a: Num, axes: Any = None) -> Num:
    if np.ndim(a) < 2:
        if axes is not None and len(axis_sequence(axes, np.ndim(a))) != np.ndim(a):
            raise ValueError("axes don't match array")
        return a if np.isscalar(a) else np.asarray(a)
    a = np.asarray(a)
    order = range(a.ndim - 1, -1, -1) if axes is None else axes
    return arrays.transpose(a, axes=tuple([axis_number(axis, a.ndim) for axis in constant(order)]))


@composite(method="transpose", samples=[lambda t: t.transpose(2, 0, 1) * t.transpose((0, 2, 1))])
def _transpose_method(a: Num, *axes: Any) -> Num:
    return np.transpose(a, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)


@composite(np.matrix_transpose, attribute="mT", samples=[lambda t: t.mT**2])
def _matrix_transpose(a: Num) -> Num:
    if np.ndim(a) < 2:
        raise ValueError("Input array must be at least 2-dimensional")
    return np.swapaxes(a, -1, -2)


@composite(np.swapaxes, method="swapaxes", samples=[lambda t: np.swapaxes(t, 0, -2) ** 2])
def _swapaxes(a: Num, axis1: int, axis2: int) -> Num:
    rank = np.ndim(a)
    first, second = axis_number(axis1, rank), axis_number(axis2, rank)
    order = list(range(rank))
    order[first], order[second] = second, first
    return _permuted(np.asarray(a), tuple(order))


def _permuted(a: Num, order: tuple[int, ...]) -> Num:
    return a if order == tuple(range(a.ndim)) else arrays.transpose(a, axes=order)


@composite(
    np.moveaxis,
    samples=[lambda t: np.moveaxis(t, 0, -1) ** 2, lambda t: np.moveaxis(t, [0, 1], [2, 0])],
)
def _moveaxis(a: Num, source: Any, destination: Any) -> Num:
    a = np.asarray(a)
    sources, targets = axis_sequence(source, a.ndim), axis_sequence(destination, a.ndim)
    if len(sources) != len(targets):
        raise ValueError("`source` and `destination` must have the same number of elements")
    order = tuple([axis for axis in tuple(range(a.ndim)) if axis not in sources])
    for target, axis in sorted(tuple(zip(targets, sources))):
        order = (*order[:target], axis, *order[target:])
    return _permuted(a, order)


@composite(np.rollaxis, samples=[lambda t: np.rollaxis(t, 2) * np.rollaxis(t, 1, 3)])
def _rollaxis(a: Num, axis: int, start: int = 0) -> Num:
    axis = axis_number(axis, a.ndim)
    start = a.ndim if constant(start) == a.ndim else axis_number(start, a.ndim)
    return np.moveaxis(a, axis, start - 1 if axis < start else start)


@composite(
    np.reshape, samples=[lambda t: np.reshape(t, (4, -1)) * np.reshape(t, [4, 3], order="F")]
)
def _reshape(a: Num, shape: Any, order: str = "C") -> Num:
    if memory_order(order) == "F":
        return np.reshape(np.transpose(a), as_shape(shape)[::-1]).T
    return arrays.reshape(np.asarray(a), *as_shape(shape))


@composite(method="reshape", samples=[lambda m, n: m.reshape(n, 2) * m.reshape((-1, 2))])
def _reshape_method(a: Num, *shape: Any, order: Any = "C") -> Num:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


@composite(np.ravel, method="ravel", samples=[lambda m: m.ravel() * np.ravel(m, "F")])
def _ravel(a: Num, order: str = "C") -> Num:
    a = np.asarray(a)
    return arrays.reshape(a if memory_order(order) == "C" else a.T, -1, ravel=True)


@composite(method="flatten", samples=[lambda m: m.flatten() * m.T.flatten()])
def _flatten(a: Num, order: Any = "C") -> Num:
    return np.ravel(a, order).copy()


@composite(np.expand_dims, samples=[lambda m: np.expand_dims(m, 1) * np.expand_dims(m, (0, -2))])
def _expand_dims(a: Num, axis: Any) -> Num:
    a = np.asarray(a)
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    added = axis_sequence(axis, rank)
    return a[tuple([None if k in added else slice(None) for k in tuple(range(rank))])]


@composite(
    np.squeeze,
    method="squeeze",
    samples=[lambda m: np.squeeze(m[None, :, None]) ** 2, lambda m: m[:1].squeeze(0) ** 2],
)
def _squeeze(a: Num, axis: Any = None) -> Num:
    if isinstance(a, np.generic):
        return a
    a = np.asarray(a)
    if axis is None:
        for each, length in tuple(enumerate(a.shape))[::-1]:
            if constant(length) == 1:  # the rank of the result depends on it
                a = _without_axis(a, each)
        return a
    for each in sorted(axis_sequence(axis, a.ndim), reverse=True):
        if a.shape[each] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
        a = _without_axis(a, each)
    return a


def _without_axis(a: Num, axis: int) -> Num:
    return a[on_axis(axis, 0)] if a.ndim > 1 else a.reshape(())


def with_rank(a: Any, rank: int) -> Num:
    """In a rule: a view with leading axes added until it has at least `rank`."""
    a = np.asarray(a)
    return a[(None,) * (rank - a.ndim)] if a.ndim < rank else a


def _one_or_all(results: list[Num]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


@composite(np.atleast_1d, samples=[lambda s, m: np.atleast_1d(s, m)])
def _atleast_1d(*items: Num) -> Any:
    return _one_or_all([with_rank(item, 1) for item in items])


@composite(np.atleast_2d, samples=[lambda s, u: np.atleast_2d(s) * np.atleast_2d(u)])
def _atleast_2d(*items: Num) -> Any:
    return _one_or_all([with_rank(item, 2) for item in items])


@composite(np.atleast_3d, samples=[lambda u, m: np.atleast_3d(u) * np.atleast_3d(m)])
def _atleast_3d(*items: Num) -> Any:
    matrices = [with_rank(item, 2) for item in items]
    return _one_or_all([a[:, :, None] if a.ndim == 2 else a for a in matrices])


@composite(np.broadcast_to, samples=[lambda u, m: np.broadcast_to(u, (2, 3)) * m])
def _broadcast_to(array: Num, shape: Any) -> Num:
    array = np.asarray(array)
    return arrays.loose_view(arrays.broadcast(array, *as_shape(shape)), array)


@composite(np.broadcast_shapes, samples=[lambda u, m: np.full(np.broadcast_shapes(3, m.shape), u)])
def _broadcast_shapes(*given: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = ()
    for other in [as_shape(each) for each in given]:
        extra = len(other) - len(shape)
        pairs = zip((1,) * extra + shape, (1,) * -extra + other)
        shape = tuple([_broadcast_length(first, second) for first, second in pairs])
    return shape


def _broadcast_length(first: int, second: int) -> int:
    if first == 1:
        return second
    if second != 1 and second != first:
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    return first


@composite(np.broadcast_arrays, samples=[lambda s, u, m: np.broadcast_arrays(s, u, m[:, :1])])
def _broadcast_arrays(*items: Num) -> tuple[Num, ...]:
    shape = np.broadcast_shapes(*[np.shape(item) for item in items])
    return tuple([np.broadcast_to(item, shape) for item in items])


@composite(
    np.lib.stride_tricks.sliding_window_view,
    samples=[
        lambda v, n: np.lib.stride_tricks.sliding_window_view(v, n) ** 2,
        lambda a: np.lib.stride_tricks.sliding_window_view(a, (2, 2)) ** 2,
        lambda t: np.lib.stride_tricks.sliding_window_view(t, 2, axis=1) ** 2,
    ],
)
def _sliding_window_view(x: Num, window_shape: Any, axis: Any = None) -> Num:
    base, widths = np.asarray(x), as_shape(window_shape)
    axes = tuple(range(base.ndim)) if axis is None else as_shape(axis)
    if len(axes) != len(widths):
        raise ValueError("window_shape and axis must have the same length")
    windows = base
    for each, width in zip([axis_number(each, base.ndim) for each in axes], widths):
        if width < 0 or width > windows.shape[each]:
            raise ValueError("window shape cannot be negative or larger than input array shape")
        positions = np.arange(windows.shape[each] - width + 1)[:, None] + np.arange(width)
        windows = np.moveaxis(windows[on_axis(each, positions)], each + 1, -1)
    return arrays.loose_view(windows, base)
