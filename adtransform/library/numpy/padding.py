"""np.pad."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.library.numpy.creation import with_dtype
from adtransform.library.numpy.shapes import on_axis, with_length
from adtransform.primitives.base import Num, composite

_STATISTICS = ("maximum", "minimum", "mean", "median")


def _as_pairs(given: Any, rank: int) -> tuple[Any, ...]:
    """A value for before and for after each axis, from any of the short forms."""
    if isinstance(given, np.ndarray):
        table = np.full((rank, 2), given)
        return tuple([(table[axis, 0], table[axis, 1]) for axis in tuple(range(rank))])
    if not isinstance(given, tuple | list):
        return ((given, given),) * rank
    rows = given if isinstance(given[0], tuple | list) else (given,)
    if len(rows) not in (1, rank) or len(rows[0]) not in (1, 2):
        raise ValueError("operands could not be broadcast together")
    pairs = tuple([(row[0], row[-1]) for row in rows])
    return pairs * rank if len(rows) == 1 else pairs


def _pad_with_constants(a: Num, widths: Any, values: Any) -> Num:
    shape = [before + length + after for length, (before, after) in zip(a.shape, widths)]
    padded = np.zeros(shape, a.dtype)
    padded[tuple([slice(w[0], w[0] + length) for length, w in zip(a.shape, widths)])] = a
    if values is not None:
        for axis, (low, high) in enumerate(_as_pairs(values, a.ndim)):
            before = widths[axis][0]
            padded[on_axis(axis, slice(None, before))] = low
            padded[on_axis(axis, slice(before + a.shape[axis], None))] = high
    return padded


def _repeated_positions(positions: Num, length: int, mode: str) -> Num:
    """The elements that stand at `positions` outside an axis."""
    if mode == "wrap":
        return positions % max(length, 1)
    last = length - 1 if mode == "reflect" else length
    phase = positions % max(2 * last, 1)
    return np.minimum(phase, last + length - 1 - phase)


def _statistic(values: Num, axis: int, mode: str) -> Num:
    if mode == "maximum":
        return np.max(values, axis, keepdims=True)
    if mode == "minimum":
        return np.min(values, axis, keepdims=True)
    middle = (np.mean if mode == "mean" else np.median)(values, axis, keepdims=True)
    return middle if values.dtype.kind in "fc" else np.rint(middle)


def _margin(inward: Num, axis: int, width: int, mode: str, option: Any) -> Num:
    """What goes before the start of `inward`, in the modes that do not repeat elements."""
    if mode == "linear_ramp":
        edge = inward[on_axis(axis, 0)]
        end = 0 if option is None else option
        return np.linspace(end, edge, width, endpoint=False, dtype=inward.dtype, axis=axis)
    if mode == "edge":
        value = inward[on_axis(axis, slice(None, 1))]
    else:
        value = _statistic(inward[on_axis(axis, slice(None, option))], axis, mode)
    return np.full(with_length(inward.shape, axis, width), with_dtype(value, inward.dtype))


@composite(
    np.pad,
    samples=[
        lambda v, n: np.pad(v, n) ** 2,
        lambda m, s: np.pad(m, ((1, 0), (2, 1)), constant_values=(s, 2.0)) ** 2,
        lambda m: np.pad(m, (1, 2), "edge") * np.pad(m, (2, 1), "wrap"),
        lambda u: np.pad(u, 7, "reflect") * np.pad(u, (5, 9), "symmetric"),
        lambda m: np.pad(m, 1, "mean") * np.pad(m, 1, "maximum", stat_length=2),
        lambda m, s: np.pad(m, 2, "linear_ramp", end_values=s) ** 2,
    ],
)
def _pad(
    array: Num,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = None,
    stat_length: Any = None,
    end_values: Any = None,
    reflect_type: str = "even",
) -> Num:
    a = np.asarray(array)
    if isinstance(pad_width, dict) or reflect_type != "even" or a.ndim == 0:
        raise NotImplementedError("this form of np.pad is not supported")
    if (
        (constant_values is not None and mode != "constant")
        or (end_values is not None and mode != "linear_ramp")
        or (stat_length is not None and mode not in _STATISTICS)
    ):
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}")
    if mode in ("mean", "median", "linear_ramp") and a.dtype == bool:
        raise NotImplementedError(f"mode={mode!r} is not supported on booleans")
    pairs = _as_pairs(pad_width, a.ndim)
    if np.result_type(*[np.result_type(n) for pair in pairs for n in pair]).kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    widths = [(operator.index(m), operator.index(n)) for m, n in pairs]
    for before, after in widths:
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
    if mode in ("constant", "empty"):
        return _pad_with_constants(a, widths, constant_values)
    options = _as_pairs(end_values if mode == "linear_ramp" else stat_length, a.ndim)
    for axis, (before, after) in enumerate(widths):
        length = a.shape[axis]
        if length == 0 and before + after > 0:
            raise ValueError("can't extend an empty axis using modes other than 'constant'")
        if mode in ("wrap", "reflect", "symmetric"):
            # Only the margins are gathered, since a gather's transpose is slow.
            start, end = [
                a[on_axis(axis, _repeated_positions(outside, length, mode))]
                for outside in (np.arange(-before, 0), np.arange(length, length + after))
            ]
            a = np.concatenate([start, a, end], axis)
        elif mode in ("edge", "linear_ramp", *_STATISTICS):
            start = _margin(a, axis, before, mode, options[axis][0])
            end = _margin(np.flip(a, axis), axis, after, mode, options[axis][1])
            a = np.concatenate([start, a, np.flip(end, axis)], axis)
        else:
            raise NotImplementedError(f"mode={mode!r} is not supported")
    return a
