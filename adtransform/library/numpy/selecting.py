"""Reading and writing the elements that indices or conditions choose."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import into, number, with_dtype
from adtransform.library.numpy.shapes import along_axis, array_and_axis, axis_number, on_axis
from adtransform.primitives.base import Num, composite


def _as_positions(indices: Any, length: int, mode: str) -> Num:
    positions = number(indices)
    if isinstance(indices, np.ndarray) and indices.dtype.kind not in "biu":
        raise TypeError("Cannot cast array data to integers according to the rule 'safe'")
    positions = with_dtype(positions, np.intp)  # a narrow dtype could not hold the length
    if mode == "wrap":
        return positions % max(length, 1)
    if mode == "clip":
        return np.minimum(np.maximum(positions, 0), length - 1)
    if mode != "raise":
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    return positions


@composite(
    np.take,
    method="take",
    samples=[
        lambda m, index: np.take(m, index) * m.take(4),
        lambda t, index: np.take(t, index, axis=1, mode="wrap") * np.take(t, index, 1, mode="clip"),
        lambda m: np.take(m, -1, axis=1) ** 2,
    ],
)
def _take(
    a: Num, indices: Any, axis: int | None = None, out: Num = None, mode: str = "raise"
) -> Num:
    a, axis = array_and_axis(a, axis)
    positions = _as_positions(indices, a.shape[axis], mode)
    taken = a[on_axis(axis, positions)]
    return into(out, taken if np.ndim(positions) else taken.copy())


def _index_along(a: Num, indices: Num, axis: int) -> tuple[Num, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        [
            indices if each == axis else along_axis(np.arange(length), each, a.ndim)
            for each, length in enumerate(a.shape)
        ]
    )


@composite(np.take_along_axis, samples=[lambda t: np.take_along_axis(t, np.argsort(-t, 1), 1) * t])
def _take_along_axis(arr: Num, indices: Num, axis: int | None = -1) -> Num:
    a, axis = array_and_axis(arr, axis)
    return a[_index_along(a, indices, axis)]


def _after(write: Any, a: Num, *args: Any, **kwargs: Any) -> Num:
    """For samples: what a function that writes to its first argument leaves there."""
    target = a * a
    write(target, *args, **kwargs)
    return target


@composite(
    np.put_along_axis,
    samples=[lambda m, s: _after(np.put_along_axis, m, np.argmax(m, 1, keepdims=True), s, 1)],
)
def _put_along_axis(arr: Num, indices: Num, values: Num, axis: int | None) -> None:
    if axis is None:
        arr.flat[indices] = np.broadcast_to(values, indices.shape)
    else:
        arr[_index_along(arr, indices, axis_number(axis, arr.ndim))] = values


@composite(np.put, method="put", samples=[lambda m, index, u: _after(np.put, m, index, u)])
def _put(a: Num, ind: Any, v: Num, mode: str = "raise") -> None:
    a.flat[_as_positions(ind, a.size, mode)] = v


def _flat_mask(a: Num, mask: Any) -> Num:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.asarray(mask, bool).reshape(a.shape)


@composite(np.putmask, samples=[lambda m, v: _after(np.putmask, m, m > 0, v)])
def _putmask(a: Num, /, mask: Num, values: Num) -> None:
    chosen = _flat_mask(a, mask)
    if np.size(values):
        a[chosen] = np.resize(values, a.shape)[chosen] if np.ndim(values) else values


@composite(np.place, samples=[lambda m, u: _after(np.place, m, m > 0, u)])
def _place(arr: Num, mask: Num, vals: Num) -> None:
    chosen = _flat_mask(arr, mask)
    count = np.count_nonzero(chosen)
    if count and not np.size(vals):
        raise ValueError("Cannot insert from an empty array!")
    arr[chosen] = np.resize(vals, count)


@composite(
    np.copyto,
    samples=[
        lambda m, u: _after(np.copyto, m, u),
        lambda m, s: _after(np.copyto, m, s, where=m > 0),
    ],
)
def _copyto(dst: Num, src: Num, casting: Any = "same_kind", where: Num = True) -> None:
    src = number(src)
    is_weak = np.isscalar(src) and not isinstance(src, np.generic)
    if not np.can_cast(np.result_type(src, dst) if is_weak else src.dtype, dst.dtype, casting):
        raise TypeError("Cannot cast array data according to the casting rule")
    dst[...] = src if where is True else np.where(where, with_dtype(src, dst.dtype), dst)


@composite(np.ix_, samples=[lambda a: a[np.ix_([0, 2], [True, False, True])] ** 2])
def _ix(*sequences: Any) -> tuple[Num, ...]:
    return tuple([along_axis(_cross_index(s), k, len(sequences)) for k, s in enumerate(sequences)])


def _cross_index(sequence: Any) -> Num:
    index = np.asarray(sequence)
    if index.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    if isinstance(sequence, tuple | list) and index.dtype.kind == "f" and len(sequence) == 0:
        return index.astype(np.intp)
    return np.flatnonzero(index) if index.dtype == bool else index


@composite(np.compress, samples=[lambda m: np.compress([False, True, True], m, axis=1) ** 2])
def _compress(condition: Any, a: Num, axis: int | None = None) -> Num:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@composite(method="compress", samples=[lambda v: v.compress(v > 0) ** 2])
def _compress_method(a: Num, condition: Any, axis: int | None = None) -> Num:
    return np.compress(condition, a, axis)


@composite(np.extract, samples=[lambda m: np.extract(m > 0, m) ** 2])
def _extract(condition: Any, arr: Num) -> Num:
    return np.take(arr, np.flatnonzero(condition))


@composite(np.trim_zeros, samples=[lambda v: np.trim_zeros(v * np.array([0, 1, 0, 1, 0])) ** 2])
def _trim_zeros(filt: Num, trim: str = "fb") -> Num:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("fb", "bf", "f", "b"):
        raise NotImplementedError("only vectors can be trimmed")
    kept = np.flatnonzero(filt)
    if len(kept) == 0:
        return filt[:0]
    return filt[kept[0] if "f" in trim else None : kept[-1] + 1 if "b" in trim else None]


@composite(np.select, samples=[lambda v, s: np.select([v < -1, v < 1], [-v, v**3], s)])
def _select(condlist: Any, choicelist: Any, default: Num = 0) -> Num:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    chosen = number(default)
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        if np.asarray(condition).dtype != bool:
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        chosen = np.where(condition, choice, chosen)
    return np.asarray(chosen)


@composite(
    np.piecewise,
    samples=[
        lambda v, s: np.piecewise(v, [v < 0, v > 1], [s, np.log, lambda x: x * x]),
        lambda s: np.piecewise(s, [s < 0, s >= 0], [0.0, np.sqrt]),
    ],
)
def _piecewise(x: Num, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Num:
    x = np.asarray(x)
    is_single = np.isscalar(condlist) or (np.ndim(condlist[0]) == 0 and x.ndim > 0)
    conditions = [np.asarray(each, bool) for each in ((condlist,) if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions = [*conditions, ~np.any(conditions, axis=0)]
    elif len(funclist) != len(conditions):
        raise ValueError("there must be a function for each condition, and at most one more")
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist):
        if not callable(piece):
            y[condition] = piece
        elif np.any(condition):
            y[condition] = piece(x[condition], *args, **kw)
    return y


@composite(
    np.choose,
    method="choose",
    samples=[
        lambda u, s: np.choose([2, 0, 1], [u, s, u * u]),
        lambda m: np.choose([1, 4, 0], m, mode="clip"),
    ],
)
def _choose(a: Num, choices: Any, out: Num = None, mode: str = "raise") -> Num:
    positions = _as_positions(a, len(choices), mode)
    if np.any((positions < 0) | (positions >= len(choices))):
        raise ValueError("invalid entry in choice array")
    chosen = np.where(True, choices[0], np.zeros(np.shape(positions), bool))
    for k, choice in enumerate(choices):
        chosen = np.where(positions == k, choice, chosen)
    return into(out, chosen[()])
