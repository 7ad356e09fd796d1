"""Finding and counting elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.ir.sizes import Size
from adtransform.library.numpy.creation import as_shape, into, memory_order, number, with_dtype
from adtransform.library.numpy.reductions import with_kept_axes
from adtransform.library.numpy.shapes import array_and_axis
from adtransform.library.python.builtin import add_at
from adtransform.primitives.arithmetic import not_equal
from adtransform.primitives.base import Function, Linearity, Num, composite

_BATCH = 256


def _best_position(holds: Any, values: Num) -> int:
    """The first of the best values, or the first NaN."""
    best, record = 0, values[0]
    for k in range(len(values)):
        if not holds(record, values[k]):
            best, record = k, values[k]
            if record != record:
                break
    return best


def _best_positions(holds: Any, a: Num, axis: int) -> Num:
    if a.shape[axis] == 0:
        raise ValueError
    if a.ndim == 1:
        return np.intp(_best_position(holds, a))
    lanes = np.moveaxis(a, axis, -1)
    positions = np.empty(lanes.shape[:-1], np.intp)
    for index in np.ndindex(positions.shape):
        positions[index] = _best_position(holds, lanes[index])
    return positions


def _without_axis(shape: tuple[Size, ...], axis: int) -> tuple[Size, ...]:
    return shape[:axis] + shape[axis + 1 :]


argmax = Function(
    np.argmax,
    shape=_without_axis,
    linearity=Linearity.FLAT,
    native=lambda a, axis: _best_positions(operator.ge, a, axis),
)
argmin = Function(
    np.argmin,
    shape=_without_axis,
    linearity=Linearity.FLAT,
    native=lambda a, axis: _best_positions(operator.le, a, axis),
)


def _position_of(find: Function, a: Num, axis: int | None, keepdims: bool) -> Num:
    values, along = array_and_axis(a, axis)
    return with_kept_axes(find(values, axis=along), np.ndim(a), axis, keepdims)


@composite(np.argmax, method="argmax", samples=[lambda v, t: v[v.argmax()] * v[np.argmax(t, 1)]])
def _argmax(a: Num, axis: int | None = None, out: Num = None, *, keepdims: bool = False) -> Num:
    return into(out, _position_of(argmax, a, axis, keepdims))


@composite(
    np.argmin, method="argmin", samples=[lambda v, m: v[m.argmin()] * v[m.argmin(1, keepdims=True)]]
)
def _argmin(a: Num, axis: int | None = None, out: Num = None, *, keepdims: bool = False) -> Num:
    return into(out, _position_of(argmin, a, axis, keepdims))


def _is_nonzero(a: Any) -> Num:
    a = np.asarray(a)
    if a.ndim and a.dtype.kind in "fc":
        return not_equal(a, 0, is_users=True)  # to skip zeros is to take a shortcut
    return a if a.dtype == bool else a != 0


@composite(np.count_nonzero, samples=[lambda m: m * np.count_nonzero(m > 0, axis=0)])
def _count_nonzero(a: Num, axis: Any = None, *, keepdims: bool = False) -> Num:
    return np.sum(_is_nonzero(a), axis, keepdims=keepdims)


def _flatnonzero_by_loop(a: Num) -> Num:
    values = a.reshape(-1)
    positions = np.empty(np.count_nonzero(values), np.intp)
    found = 0
    for k in range(len(values)):
        if values[k] != 0:
            positions[found] = k
            found += 1
    return positions


flatnonzero = Function(
    np.flatnonzero,
    shape=lambda shape: (sizes.unknown_length(),),
    linearity=Linearity.FLAT,
    native=_flatnonzero_by_loop,
)
nonzero = Function(
    np.nonzero,
    shape=lambda shape: [(sizes.unknown_length(),)] * len(shape),
    linearity=Linearity.FLAT,
    native=lambda a: coordinates(flatnonzero(a), a.shape),
)


@composite(np.flatnonzero, samples=[lambda v, m: v[np.flatnonzero(m > 0)] ** 2])
def _flatnonzero(a: Num) -> Num:
    return flatnonzero(np.asarray(_is_nonzero(a)))


@composite(
    np.nonzero,
    method="nonzero",
    samples=[lambda v: v[np.nonzero(v > 0)] ** 2, lambda t: t[(t > 0).nonzero()] ** 2],
)
def _nonzero(a: Num) -> Any:
    a = np.asarray(_is_nonzero(a))
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return (flatnonzero(a),) if a.ndim == 1 else nonzero(a)


@composite(np.argwhere, samples=[lambda m, s: np.argwhere(m > 0) * s])
def _argwhere(a: Num) -> Num:
    if np.ndim(a) == 0:
        return np.argwhere(np.atleast_1d(a))[:, :0]
    return np.stack(np.nonzero(a), axis=1)


def coordinates(positions: Num, shape: tuple[int, ...]) -> tuple[Num, ...]:
    """In a rule: np.unravel_index, for positions that are known to be in range."""
    later: tuple[Num, ...] = ()
    for length in shape[:0:-1]:
        positions, later = positions // length, (positions % length, *later)
    return (positions, *later)


@composite(
    np.unravel_index,
    samples=[
        lambda t: t[np.unravel_index(np.argmax(t), t.shape)] ** 2,
        lambda m, index: m[np.unravel_index(index, (2, 3), order="F")] ** 2,
    ],
)
def _unravel_index(indices: Num, shape: Any, order: str = "C") -> tuple[Num, ...]:
    positions, lengths = np.array(indices)[()], as_shape(shape)
    if positions.dtype.kind not in "iu":
        raise TypeError("only int indices permitted")
    size = 1
    for length in lengths:
        size *= length
    if np.any((positions < 0) | (positions >= size)):
        raise ValueError("index is out of bounds for the array")
    positions = positions.astype(np.intp, copy=False)
    if memory_order(order) == "F":
        return coordinates(positions, lengths[::-1])[::-1]
    return coordinates(positions, lengths) if lengths else ()


@composite(
    np.ravel_multi_index,
    samples=[lambda v, index: v[np.ravel_multi_index((index // 2, index % 2), (2, 2))] ** 2],
)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Num:
    lengths = as_shape(dims)
    if len(multi_index) != len(lengths):
        raise ValueError("parameter multi_index must have an entry for each dimension")
    if mode != "raise":
        raise NotImplementedError("only mode='raise' is supported")
    positions: Num = np.intp(0)
    for axis, length in tuple(enumerate(lengths))[:: -1 if memory_order(order) == "F" else 1]:
        index = number(multi_index[axis])
        if np.result_type(index).kind not in "biu":
            raise TypeError("only int indices permitted")
        if np.any((index < 0) | (index >= length)):
            raise ValueError("invalid entry in coordinates array")
        positions = positions * length + with_dtype(index, np.intp)
    return positions


def _goes_after(element: Num, value: Num, side: str) -> Num:
    """In NumPy's order, in which NaN comes last."""
    if side == "left":
        return (element < value) | ((value != value) & (element == element))
    return (element <= value) | (value != value)


def _with_next_bit(a: Num, value: Num, bits: Num, level: int, side: str) -> Num:
    """A step of a binary search, as arithmetic: the processor could not predict a branch."""
    probe = np.minimum(((2 * bits + 1) << level) - 1, len(a) - 1)
    return 2 * bits + _goes_after(a[probe], value, side)


def _searchsorted_by_loop(a: Num, v: Num, side: str) -> Num:
    levels = 0
    while len(a) >> levels:
        levels += 1
    if np.ndim(v) == 0:
        bits = np.intp(0)
        for level in range(levels - 1, -1, -1):
            bits = _with_next_bit(a, v, bits, level, side)
        return np.minimum(bits, len(a))
    values = v.reshape(-1)
    positions = np.zeros(len(values), np.intp)
    # A batch of searches takes each step together, so that none waits for its own last load.
    for start in range(0, len(values), _BATCH):
        sought, found = values[start : start + _BATCH], positions[start : start + _BATCH]
        for level in range(levels - 1, -1, -1):
            for k in range(len(found)):
                found[k] = _with_next_bit(a, sought[k], found[k], level, side)
    return np.minimum(positions, len(a)).reshape(v.shape)


def shape_of_operand(given: Any) -> tuple[Size, ...]:
    """In a shape rule: the shape of an operand, which is () if its symbolic value was given."""
    return given if type(given) is tuple else ()


searchsorted = Function(
    np.searchsorted,
    shape=lambda a, v, side: shape_of_operand(v),
    linearity=Linearity.FLAT,
    native=_searchsorted_by_loop,
)


@composite(
    np.searchsorted,
    method="searchsorted",
    samples=[
        lambda v, s: v[np.searchsorted([0.0, 0.5, 1.0], s)] * s,
        lambda v, m: v[np.arange(3).searchsorted(m, side="right")] * m,
    ],
)
def _searchsorted(a: Num, v: Num, side: str = "left", sorter: Num = None) -> Num:
    a = np.asarray(a)
    return searchsorted(a if sorter is None else a[sorter], number(v), side=side)


@composite(
    np.digitize,
    samples=[lambda v: v * np.digitize(v, [-1, 0, 1]) * np.digitize(v, [1, 0], right=True)],
)
def _digitize(x: Num, bins: Num, right: bool = False) -> Num:
    bins = np.asarray(bins)
    if np.iscomplexobj(x):
        raise TypeError("x may not be complex")
    if not np.any(bins[1:] < bins[:-1]):
        return np.searchsorted(bins, x, "left") if right else np.searchsorted(bins, x, "right")
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - np.searchsorted(bins[::-1], x, "left" if right else "right")


def _bin_totals(x: Num, weights: Num, minlength: int, dtype: Any) -> Num:
    if minlength < 0 or np.any(x < 0) or (np.ndim(weights) and len(weights) != len(x)):
        raise ValueError
    totals = np.zeros(max(int(np.max(x)) + 1 if len(x) else 0, minlength), dtype)
    add_at(totals, x, weights)
    return totals


bin_counts = Function(
    np.bincount,
    linearity=Linearity.FLAT,
    native=lambda x, weights, minlength: _bin_totals(x, 1, minlength, np.intp),
    raises=True,
)
bin_weights = Function(
    np.bincount,
    linearity=Linearity.JOINT,
    transpose=(None, lambda d, x, weights, minlength: d[x]),
    native=lambda x, weights, minlength: _bin_totals(x, weights, minlength, np.float64),
    raises=True,
)


@composite(
    np.bincount,
    samples=[lambda v, index: np.bincount(index, v[1:], 5) ** 2 * np.bincount(index, minlength=5)],
)
def _bincount(x: Num, /, weights: Num = None, minlength: int = 0) -> Num:
    x = np.asarray(x)
    x = x.astype(np.intp) if x.dtype == bool else x
    if weights is None:
        return bin_counts(x, None, operator.index(minlength))
    return bin_weights(x, np.asarray(weights), operator.index(minlength))
