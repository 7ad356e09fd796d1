"""Joining arrays and splitting them."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import into, with_dtype
from adtransform.library.numpy.ranges import values_of_slice
from adtransform.library.numpy.shapes import (
    array_and_axis,
    axis_number,
    on_axis,
    with_length,
    with_rank,
)
from adtransform.primitives import arrays, caveats
from adtransform.primitives.base import Num, composite, is_constant


def _require_items(items: Any) -> None:
    if not isinstance(items, tuple | list | np.ndarray):
        raise TypeError("arrays to join must be passed as a sequence such as a list or a tuple")
    if len(items) == 0:
        raise ValueError("need at least one array to concatenate")


def _join(items: Any, prepare: Any, axis: int, dtype: Any = None) -> Num:
    """Concatenate `prepare(item)` for each item."""
    _require_items(items)
    first = prepare(np.asarray(items[0]))
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = axis_number(axis, first.ndim)
    if isinstance(items, np.ndarray) or not is_constant(len(items)):
        joined = _join_by_stores(items, prepare, axis)
        if joined.ndim > 1:
            caveats.unknown_order(joined, whose="the result of concatenate")
    else:
        rest = [prepare(np.asarray(item)) for item in items[1:]]
        joined = arrays.concatenate(first, *rest, axis=axis)
    if dtype is not None and not np.can_cast(joined.dtype, dtype, "same_kind"):
        raise TypeError("cannot cast the arrays according to the rule 'same_kind'")
    return with_dtype(joined, dtype)


def _join_by_stores(items: Any, prepare: Any, axis: int) -> Num:
    """For items of one type, whose number is known only at run time."""
    first = prepare(items[0])
    length = 0
    for item in items:
        length += prepare(item).shape[axis]
    joined = np.empty(with_length(first.shape, axis, length), first.dtype)
    start = 0
    for item in items:
        part = prepare(item)
        if part.dtype != first.dtype:
            raise NotImplementedError("a list of arrays of several dtypes must have a fixed length")
        if with_length(part.shape, axis, 0) != with_length(first.shape, axis, 0):
            raise ValueError("all the input array dimensions except for the axis must match")
        joined[on_axis(axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return joined


@composite(
    np.concatenate,
    samples=[
        lambda u, v, s: np.concatenate([u, [s, 1], v]) ** 2,
        lambda m, a: np.concatenate((m.T, a), axis=-1) ** 2,
        lambda m, u: np.concatenate([m, u], axis=None) ** 2,
        lambda v, n: np.concatenate([v[k:] * v[k] for k in range(n)]),
        lambda t: np.concatenate(t, axis=1) ** 2,
    ],
)
def _concatenate(items: Any, /, axis: int | None = 0, out: Num = None, *, dtype: Any = None) -> Num:
    if axis is None:
        return into(out, _join(items, np.ravel, 0, dtype))
    return into(out, _join(items, np.asarray, axis, dtype))


@composite(
    np.stack,
    samples=[
        lambda m: np.stack([m, m * m], axis=-1),
        lambda s, r: np.stack((s, s * r)),
        lambda u, n: np.stack([u**k for k in range(n)], axis=1),
    ],
)
def _stack(arrays: Any, axis: int = 0, out: Num = None, *, dtype: Any = None) -> Num:
    return into(out, _join(arrays, lambda item: np.expand_dims(item, axis), axis, dtype))


@composite(np.vstack, samples=[lambda u, m: np.vstack([u, m]) ** 2])
def _vstack(tup: Any, *, dtype: Any = None) -> Num:
    return _join(tup, np.atleast_2d, 0, dtype)


@composite(
    np.hstack, samples=[lambda s, u: np.hstack([s, u]) ** 2, lambda m: np.hstack([m, m * m])]
)
def _hstack(tup: Any, *, dtype: Any = None) -> Num:
    _require_items(tup)
    return _join(tup, np.atleast_1d, 1 if np.ndim(tup[0]) > 1 else 0, dtype)


@composite(np.dstack, samples=[lambda m: np.dstack([m, m * m])])
def _dstack(tup: Any) -> Num:
    return _join(tup, np.atleast_3d, 2)


def _as_column(item: Any) -> Num:
    return with_rank(item, 1)[:, None] if np.ndim(item) < 2 else np.asarray(item)


@composite(np.column_stack, samples=[lambda u, m: np.column_stack([u, m.T]) ** 2])
def _column_stack(tup: Any) -> Num:
    return _join(tup, _as_column, 1)


@composite(np.append, samples=[lambda m, s: np.append(m, s) ** 2, lambda m, a: np.append(m, a, 0)])
def _append(arr: Num, values: Num, axis: int | None = None) -> Num:
    if axis is None:
        return np.concatenate([array_and_axis(arr, None)[0], array_and_axis(values, None)[0]])
    return np.concatenate([arr, values], axis)


def _depth_and_rank(blocks: Any) -> tuple[int, int]:
    if isinstance(blocks, tuple):
        raise TypeError("only lists can be used to arrange blocks")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    _require_items(blocks)
    depth, rank = _depth_and_rank(blocks[0])
    if is_constant(len(blocks)):
        for other_depth, other_rank in [_depth_and_rank(block) for block in blocks]:
            if other_depth != depth:
                raise ValueError("List depths are mismatched.")
            rank = max(rank, other_rank)
    return depth + 1, rank


def _assembled(blocks: Any, depth: int, rank: int) -> Num:
    if depth == 0:
        return with_rank(blocks, rank)
    return np.concatenate([_assembled(block, depth - 1, rank) for block in blocks], -depth)


@composite(
    np.block,
    samples=[
        lambda a, u, s: np.block([[a, u[:, None]], [u, s]]) ** 2,
        lambda s, u: np.block([s, u]),
    ],
)
def _block(arrays: Any) -> Num:
    depth, rank = _depth_and_rank(arrays)
    return _assembled(arrays, depth, max(depth, rank)) if depth else np.array(arrays)


def _index_pieces(key: Any) -> list[Num]:
    """The arrays that np.r_ joins. Python numbers among them take the others' dtype."""
    given = key if isinstance(key, tuple) else (key,)
    if isinstance(given[0], str):
        raise NotImplementedError("directives in strings are not supported")
    pieces = [values_of_slice(item) if isinstance(item, slice) else item for item in given]
    dtype = np.result_type(
        *[piece if np.isscalar(piece) else np.asarray(piece) for piece in pieces]
    )
    return [np.asarray(piece, dtype) for piece in pieces]


@composite(
    np.r_, samples=[lambda s, u: np.r_[0.0, u, s, 1:3, s:2:3j] ** 2, lambda m, a: np.r_[m, a]]
)
def _r(key: Any) -> Num:
    return _join(_index_pieces(key), np.atleast_1d, 0)


@composite(np.c_, samples=[lambda u, m: np.c_[u, m.T, 0:3] ** 2])
def _c(key: Any) -> Num:
    return _join(_index_pieces(key), _as_column, -1)


@composite(
    np.array_split,
    samples=[lambda v, n: np.array_split(v * v, n)[1], lambda v: np.array_split(v * v, 2)],
)
def _array_split(ary: Num, indices_or_sections: Any, axis: int = 0) -> list[Num]:
    a = np.asarray(ary)
    axis = axis_number(axis, a.ndim)
    length = a.shape[axis]
    if isinstance(indices_or_sections, tuple | list | range) or np.ndim(indices_or_sections):
        cuts = [0, *[operator.index(cut) for cut in indices_or_sections], length]
    else:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        cuts = [k * (length // count) + min(k, length % count) for k in range(count + 1)]
    return [a[on_axis(axis, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


@composite(
    np.split,
    samples=[
        lambda m: np.split(m * m, 3, axis=1),
        lambda v: np.split(v * v, [1, 3]),
        lambda v, index: np.concatenate(np.split(v * v, index)),
    ],
)
def _split(ary: Num, indices_or_sections: Any, axis: int = 0) -> list[Num]:
    if np.isscalar(indices_or_sections) and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


def _split_with_rank(ary: Num, sections: Any, axis: int, rank: int) -> list[Num]:
    if np.ndim(ary) < rank:
        raise ValueError(f"this split only works on arrays of {rank} or more dimensions")
    return np.split(ary, sections, axis)


@composite(np.hsplit, samples=[lambda m: np.hsplit(m * m, [1])])
def _hsplit(ary: Num, indices_or_sections: Any) -> list[Num]:
    return _split_with_rank(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0, 1)


@composite(np.vsplit, samples=[lambda m: np.vsplit(m * m, 2)])
def _vsplit(ary: Num, indices_or_sections: Any) -> list[Num]:
    return _split_with_rank(ary, indices_or_sections, 0, 2)


@composite(np.dsplit, samples=[lambda t: np.dsplit(t * t, 2)])
def _dsplit(ary: Num, indices_or_sections: Any) -> list[Num]:
    return _split_with_rank(ary, indices_or_sections, 2, 3)


@composite(np.unstack, samples=[lambda m: np.unstack(m * m, axis=1)[1]])
def _unstack(x: Num, /, *, axis: int = 0) -> tuple[Num, ...]:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(np.moveaxis(x, axis, 0))


@composite(
    np.delete,
    samples=[
        lambda v, n: np.delete(v, n) * np.delete(v, -1),
        lambda v, index: np.delete(v, index) * np.delete(v, slice(None, None, 2)),
        lambda m: np.delete(m, [True, False, True], axis=1) ** 2,
    ],
)
def _delete(arr: Num, obj: Any, axis: int | None = None) -> Num:
    a, axis = array_and_axis(arr, axis)
    is_mask = not isinstance(obj, slice) and np.asarray(obj).dtype == bool
    if is_mask and np.shape(obj) != (a.shape[axis],):
        raise ValueError("boolean array argument obj to delete must match the axis length")
    kept = np.ones(a.shape[axis], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return a[on_axis(axis, kept)]


def _insertion_points(obj: Any, length: int) -> Num:
    points = np.arange(length)[obj] if isinstance(obj, slice) else np.asarray(obj)[()]
    if points.dtype.kind not in "iu" or points.ndim > 1:
        raise NotImplementedError("the places to insert at must be integers or a vector of them")
    points = with_dtype(points, np.intp)
    if np.any((points < -length) | (points > length)):
        raise IndexError("index is out of bounds")
    return np.where(points < 0, points + length, points)


@composite(
    np.insert,
    samples=[
        lambda v, s, n: np.insert(v, n, s) ** 2,
        lambda m, u: np.insert(m, -1, u, axis=0) ** 2,
        lambda m, u: np.insert(m, [1], u[:2], axis=1) ** 2,
        lambda v, u: np.insert(v, [4, 0, 4], u) ** 2,
    ],
)
def _insert(arr: Num, obj: Any, values: Num, axis: int | None = None) -> Num:
    if np.ndim(arr) == 0 and axis is not None:
        raise np.exceptions.AxisError(axis, 0)
    a, axis = array_and_axis(arr, axis)
    points = _insertion_points(obj, a.shape[axis])
    values = with_rank(np.asarray(values, a.dtype), a.ndim)
    if points.size == 1:
        point = points.item()
        values = np.moveaxis(values, 0, axis) if points.ndim == 0 else values
        added = np.full(with_length(a.shape, axis, values.shape[axis]), values)
        before, after = a[on_axis(axis, slice(None, point))], a[on_axis(axis, slice(point, None))]
        return np.concatenate([before, added, after], axis)
    # Each new element goes just before the old one whose position it names.
    order = np.argsort(points, kind="stable")
    places = points[order] + np.arange(len(points))
    is_old = np.ones(len(points) + a.shape[axis], bool)
    is_old[places] = False
    sources = np.cumsum(is_old) + (len(points) - 1)
    sources[places] = order
    joined = np.concatenate([np.full(with_length(a.shape, axis, len(points)), values), a], axis)
    return joined[on_axis(axis, sources)]
