"""Sorting, and finding the distinct values."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import number
from adtransform.library.numpy.shapes import array_and_axis, each_lane
from adtransform.primitives.base import Function, Linearity, Num, composite, typed_by_sample

typed_by_sample(np.lexsort, np.isin, np.array_equiv)
typed_by_sample(np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d)


def sorts_before(x: Num, y: Num) -> Num:
    """In a native rule: NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def _merge_sort(values: Num, order: Num) -> None:
    count = len(values)
    merged = np.empty(count, np.intp)
    for k in range(count):
        order[k] = k
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for k in range(start, stop):
                if left == middle or (
                    right < stop and sorts_before(values[order[right]], values[order[left]])
                ):
                    merged[k] = order[right]
                    right += 1
                else:
                    merged[k] = order[left]
                    left += 1
        order[:] = merged
        width *= 2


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
)


def _in_order_of(values: Num, keys: Num, axis: int) -> Num:
    return np.take_along_axis(values, argsort(keys, axis=axis, kind="stable"), axis)


sort = Function(
    np.sort,
    shape=lambda shape, axis: shape,
    jvp=(lambda d, result, a, axis: _in_order_of(d, a, axis),),
    native=lambda a, axis: _in_order_of(a, a, axis),
)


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


def _sorted_in_place(a: Num) -> Num:
    a.sort()
    return a


@composite(method="sort", samples=[lambda m: _sorted_in_place(m * m) * m])
def _sort_method(a: Num, axis: int = -1, kind: Any = None, *, stable: bool | None = None) -> None:
    a[...] = np.sort(a, axis, kind, stable=stable)


def _partition_jvp(d: Num, result: Num, a: Num, kth: Num, axis: int) -> Num:
    # np.argpartition may leave each side in another order, so elements are matched by rank.
    ranks = argsort(argsort(result, axis=axis, kind="stable"), axis=axis)
    return np.take_along_axis(_in_order_of(d, a, axis), ranks, axis)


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
