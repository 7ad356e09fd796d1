"""Sorting, and finding the distinct values."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import number
from adtransform.library.numpy.shapes import array_and_axis, each_lane
from adtransform.primitives.base import Function, Linearity, Num, composite, typed_by_sample

typed_by_sample(np.lexsort, np.isin, np.array_equiv)
typed_by_sample(np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d)

_RUN = 16  # elements that are sorted before any merging


def sorts_before(x: Num, y: Num) -> Num:
    """In a native rule: NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def _sort_runs(keys: Num, order: Num, count: int) -> None:
    """Put each element at its rank in its run. Counting needs no branches."""
    for start in range(0, count, _RUN):
        stop = min(start + _RUN, count)
        for k in range(start, stop):
            key, place = keys[count + k], np.intp(start)
            for other in range(start, k):
                place += keys[count + other] <= key
            for other in range(k + 1, stop):
                place += keys[count + other] < key
            keys[place] = key
            if order is not None:
                order[place] = order[count + k]


def _merge(keys: Num, order: Num, start: int, middle: int, stop: int, target: int) -> None:
    left, right, place = np.intp(start), np.intp(middle), np.intp(target)
    while left < middle and right < stop:
        # Arithmetic, since the processor could not predict a branch.
        takes_right = np.intp(keys[right] < keys[left])
        taken = left + takes_right * (right - left)
        keys[place] = keys[taken]
        if order is not None:
            order[place] = order[taken]
        left, right, place = left + 1 - takes_right, right + takes_right, place + 1
    first, last = (left, middle) if left < middle else (right, stop)
    for k in range(last - first):
        keys[place + k] = keys[first + k]
        if order is not None:
            order[place + k] = order[first + k]


def _merge_sort(values: Num, result: Num, gives_order: bool = True) -> None:
    """A stable sort. Each pass merges from one half of its buffers into the other."""
    length = len(values)
    keys = np.empty(2 * length, values.dtype)
    order = np.empty(2 * length, np.intp) if gives_order else None
    count, missing = int(np.count_nonzero(values == values)), 0
    for k in range(length):
        if values[k] == values[k]:
            keys[count + k - missing] = values[k]
            if order is not None:
                order[count + k - missing] = k
        else:
            result[count + missing] = k if gives_order else values[k]
            missing += 1
    _sort_runs(keys, order, count)
    width, source = _RUN, 0
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            place = count - source + start
            _merge(keys, order, source + start, source + middle, source + stop, place)
        width, source = 2 * width, count - source
    result[:count] = (keys if order is None else order)[source : source + count]


def _merge_sort_without_ties(values: Num, order: Num) -> None:
    _merge_sort(values, order)
    for k in range(1, len(values)):
        if not sorts_before(values[order[k - 1]], values[order[k]]):
            raise ValueError("only NumPy knows how its unstable sort orders equal values")


def _argsort_by_merging(a: Num, axis: int, kind: str | None = None) -> Num:
    if a.dtype.kind == "c":
        return argsort(a, axis=axis, kind=kind)
    order = np.empty(a.shape, np.intp)
    each_lane(_merge_sort if kind == "stable" else _merge_sort_without_ties, axis, a, order)
    return order


argsort = Function(
    np.argsort,
    shape=lambda shape, **options: shape,
    linearity=Linearity.FLAT,
    native=_argsort_by_merging,
    bails_on_ties=lambda axis, kind=None: kind != "stable",
)


def _in_order_of(values: Num, keys: Num, axis: int) -> Num:
    return np.take_along_axis(values, argsort(keys, axis=axis, kind="stable"), axis)


def _sort_by_merging(a: Num, axis: int) -> Num:
    if a.dtype.kind == "c":
        return sort(a, axis=axis)
    ordered = np.empty(a.shape, a.dtype)
    each_lane(lambda lane, result: _merge_sort(lane, result, False), axis, a, ordered)
    return ordered


sort: Function = Function(
    np.sort,
    shape=lambda shape, axis: shape,
    jvp=(lambda d, result, a, axis: _in_order_of(d, a, axis),),
    native=_sort_by_merging,
)


def positions_of_ranks(a: Any, ranks: Any, axis: int) -> Any:
    """Where a stable sort along `axis` takes the given ranks from."""
    distinct = np.unique(ranks)
    if 0 < len(distinct) <= np.log2(a.shape[axis]) - 3:
        positions = np.take_along_axis(np.argpartition(a, distinct, axis), ranks, axis)
        values = np.take_along_axis(a, positions, axis)
        if np.all(values == values):
            for k in range(ranks.shape[axis]):
                one = (np.s_[:],) * axis + (np.s_[k : k + 1],)
                equal = a == values[one]
                if np.count_nonzero(equal) > values[one].size:
                    earlier = ranks[one] - np.sum(a < values[one], axis, keepdims=True)
                    is_past = np.cumsum(equal, axis) > earlier
                    positions[one] = np.argmax(is_past, axis, keepdims=True)
            return positions
    return np.take_along_axis(np.argsort(a, axis, kind="stable"), ranks, axis)


def _select(values: Num, rank: int) -> int:
    """The position of a rank in a vector without NaN, in linear time on average."""
    keys, count, draw, pivot = values.copy(), len(values), 1, values[0]
    while count > 0:
        draw = draw * 48271 % 2147483647  # pivots that follow no pattern in the data
        pivot = keys[draw % count]
        below = int(np.count_nonzero(keys[:count] < pivot))
        above = int(np.count_nonzero(keys[:count] > pivot))
        is_below, is_above, kept = rank < below, rank >= count - above, np.intp(0)
        if is_below or is_above:
            for k in range(count):
                key = keys[k]
                keys[kept] = key
                kept += key < pivot if is_below else key > pivot
        rank -= 0 if is_below else count - above if is_above else below
        count = int(kept)
    for position in range(len(values)):
        if values[position] == pivot:
            if rank == 0:
                return position
            rank -= 1
    raise IndexError


def _find_ranks(values: Num, ranks: Num, positions: Num) -> None:
    if 8 << min(len(ranks), 32) <= len(values) and np.all(values == values):
        for k in range(len(ranks)):
            positions[k] = _select(values, int(ranks[k]))
    else:
        order = np.empty(len(values), np.intp)
        _merge_sort(values, order)
        positions[:] = order[ranks]


def _positions_of_ranks_by_loops(a: Num, ranks: Num, axis: int) -> Num:
    if a.dtype.kind == "c":
        return ranked_positions(a, ranks, axis=axis)
    positions = np.empty(ranks.shape, np.intp)
    each_lane(_find_ranks, axis, a, ranks, positions)
    return positions


ranked_positions: Function = Function(
    positions_of_ranks,
    shape=lambda a, ranks, axis: ranks,
    dtype=lambda a, ranks, axis: np.intp,
    linearity=Linearity.FLAT,
    native=_positions_of_ranks_by_loops,
)
ranked_positions.name = "partition"  # by which solvers know it for a kink


def _lanes(a: Num, axis: int | None) -> tuple[Num, int]:
    if np.ndim(a) == 0 and axis is not None:
        raise np.exceptions.AxisError(axis, 0)
    return array_and_axis(a, axis)


def _is_stable(kind: str | None, stable: bool | None) -> Any:
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        raise NotImplementedError(f"kind={kind!r} is not supported")
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time")
    return stable or kind in ("stable", "mergesort")


@composite(
    np.argsort,
    method="argsort",
    samples=[
        lambda v: v[np.argsort(v)] * v,
        lambda t, index: t * t.argsort(axis=1) * np.argsort(index, kind="stable")[2:],
    ],
)
def _argsort(
    a: Num, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Num:
    a, axis = array_and_axis(a, axis)
    if _is_stable(kind, stable):
        return argsort(a, axis=axis, kind="stable")
    return argsort(a, axis=axis) if kind is None else argsort(a, axis=axis, kind=kind)


@composite(np.sort, samples=[lambda t: np.sort(t, axis=1) * t, lambda m: np.sort(m, None) ** 2])
def _sort(
    a: Num, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Num:
    _is_stable(kind, stable)
    a, axis = _lanes(a, axis)
    return sort(a, axis=axis)


@composite(np.sort_complex, samples=[lambda v: np.sort_complex(v).real ** 2])
def _sort_complex(a: Num) -> Num:
    if np.ndim(a) == 0 or np.asarray(a).dtype not in (np.float32, np.float64):
        raise NotImplementedError("sort_complex is only supported on real floating-point arrays")
    return np.sort(a).astype(np.complex128)


def _sorted_in_place(a: Num) -> Num:
    a.sort()
    return a


@composite(method="sort", samples=[lambda m: _sorted_in_place(m * m) * m])
def _sort_method(a: Num, axis: int = -1, kind: Any = None, *, stable: bool | None = None) -> None:
    a[...] = np.sort(a, axis, kind, stable=stable)


def _partition_jvp(d: Num, result: Num, a: Num, kth: Num, axis: int) -> Num:
    # np.argpartition may leave each side in another order, so elements are matched by rank.
    sources = np.empty(a.shape, np.intp)
    places = argsort(result, axis=axis, kind="stable")
    np.put_along_axis(sources, places, argsort(a, axis=axis, kind="stable"), axis)
    return np.take_along_axis(d, sources, axis)


partition = Function(
    np.partition,
    shape=lambda shape, kth, axis: shape,
    dtype=lambda dtype, kth, axis: dtype,
    jvp=(_partition_jvp,),
    raises=True,
)
argpartition = Function(
    np.argpartition,
    shape=lambda shape, kth, axis: shape,
    dtype=lambda dtype, kth, axis: np.intp,
    linearity=Linearity.FLAT,
    raises=True,
)


@composite(
    np.partition, samples=[lambda v, n: np.partition(v, n) * v, lambda m: np.partition(m, [0, 1])]
)
def _partition(a: Num, kth: Any, axis: int | None = -1) -> Num:
    a, axis = _lanes(a, axis)
    return partition(a, number(kth), axis=axis)


def _partitioned_in_place(a: Num) -> Num:
    a.partition(1)
    return a


@composite(method="partition", samples=[lambda v: _partitioned_in_place(v * v) * v])
def _partition_method(a: Num, kth: Any, axis: int = -1) -> None:
    a[...] = np.partition(a, kth, axis)


@composite(np.argpartition, method="argpartition", samples=[lambda v: v[v.argpartition(2)] * v])
def _argpartition(a: Num, kth: Any, axis: int | None = -1) -> Num:
    a, axis = array_and_axis(a, axis)
    return argpartition(a, number(kth), axis=axis)


@composite(
    np.unique,
    samples=[
        lambda v, index: np.unique(v[index]) ** 2,
        lambda m: np.unique(np.vstack([m, m[0]]), True, True, True),
    ],
)
def _unique(
    ar: Num,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    a = np.asarray(ar)
    if axis is not None or a.dtype.kind == "c":
        raise NotImplementedError("only the distinct real numbers of a whole array are supported")
    values = a.reshape(-1)
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    if equal_nan and a.dtype.kind == "f":
        is_first[1:] &= ~np.isnan(ordered[:-1])
    extras: tuple[Num, ...] = (order[is_first],) if return_index else ()
    if return_inverse:
        inverse = np.empty(len(order), np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        extras = (*extras, inverse.reshape(a.shape))
    if return_counts:
        extras = (*extras, np.diff(np.flatnonzero(is_first), append=len(ordered)))
    return (ordered[is_first], *extras) if extras else ordered[is_first]


# Sets of real numbers. Of equal entries, the first one gives its derivative.
def _floats(*arrays: Num) -> Num:
    """All their entries in one vector."""
    joined = np.concatenate([np.ravel(a) for a in arrays])
    if joined.dtype.kind != "f":
        raise NotImplementedError("only sets of real floating-point numbers have derivatives")
    return joined


def first_places(values: Any, *operands: Any, of: str, **options: Any) -> Any:
    """Where each entry of numpy.<of>(*operands) first occurs in `values`."""
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted(values[order], getattr(np, of)(*operands, **options))]


_first_places = Function(first_places, linearity=Linearity.FLAT)


def _chosen(of: str, *arrays: Num, **options: Any) -> Num:
    values = _floats(*arrays)
    return values[_first_places(values, *[np.asarray(a) for a in arrays], of=of, **options)]


@composite(np.unique_values, samples=[lambda v: np.unique_values(v) ** 2])
def _unique_values(x: Num) -> Num:
    return _chosen("unique_values", x)


@composite(np.union1d, samples=[lambda v: np.union1d(v, v * v)])
def _union1d(ar1: Num, ar2: Num) -> Num:
    return _chosen("union1d", ar1, ar2)


@composite(np.setxor1d, samples=[lambda v: np.setxor1d(v, v[:2]) ** 2])
def _setxor1d(ar1: Num, ar2: Num, assume_unique: bool = False) -> Num:
    return _chosen("setxor1d", ar1, ar2, assume_unique=bool(assume_unique))


@composite(np.setdiff1d, samples=[lambda v: np.setdiff1d(v, v[:2]) ** 2])
def _setdiff1d(ar1: Num, ar2: Num, assume_unique: bool = False) -> Num:
    values = _floats(ar1) if assume_unique else np.unique(_floats(ar1))
    return values[np.isin(values, ar2, invert=True)]


def _with_report(function: Any, *wanted: Any) -> None:
    result = type(function(np.zeros(1)))

    def rule(x: Num) -> Any:
        return result(*_unique(x, *wanted, equal_nan=False))

    rule.__name__ = function.__name__
    composite(function, samples=[lambda m: function(m).values ** 2])(rule)


_with_report(np.unique_all, True, True, True)
_with_report(np.unique_inverse, False, True, False)
_with_report(np.unique_counts, False, False, True)
