"""Rules that build a whole Jacobian from products with batches of seeds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adtransform.primitives.base import Function, Linearity, Num, is_constant
from adtransform.runtime import helpers

Values = tuple[Num, ...]
Product = Callable[[Values], Values]
_SHORT_BATCH = 16
WIDEST = 512
WIDEST_ON_A_TAPE = 64  # where each direction is recorded, so that the tape stays in cache
_batch_width = Function(helpers.batch_width, linearity=Linearity.FLAT, native=helpers.batch_width)


def count(values: Values) -> Any:
    total = 0
    for value in values:
        total += np.size(value)
    return total


def split(flat: Num, values: Values) -> Values:
    """Cut the first axis of `flat` into a piece for each value, and give it that value's shape."""
    pieces, start = [], 0
    for value in values:
        if np.ndim(value) == 0:
            pieces.append(flat[start])
        else:
            piece = flat if len(values) == 1 else flat[start : start + value.size]
            pieces.append(piece if value.ndim == 1 else piece.reshape(value.shape + flat.shape[1:]))
        start += np.size(value)
    return tuple(pieces)


def _widths(size: int, produced: Values, most: int) -> Any:
    """Where each batch of directions starts, and how many it has."""
    if is_constant(size) and 0 < size <= _SHORT_BATCH:
        return ((0, size),)
    width = _batch_width(size, count(produced), most)
    return ((start, min(width, size - start)) for start in range(0, size, width))


def _seeds(seeded: Values, start: int, width: int) -> Values:
    seeds = np.zeros((count(seeded), width))
    for k in range(width):
        seeds[start + k, k] = 1.0
    return split(seeds, seeded)


def _sweep(seeded: Values, produced: Values, product: Product, most: int) -> list[Num]:
    """For each produced value, its derivative in every direction, along a last axis."""
    size = count(seeded)
    whole = [np.empty((*np.shape(value), size), np.result_type(value)) for value in produced]
    for start, width in _widths(size, produced, most):
        for jacobian, batch in zip(whole, product(_seeds(seeded, start, width))):
            jacobian[..., start : start + width] = batch
    return whole


def _directions_first(batch: Num) -> Num:
    return batch.transpose((batch.ndim - 1, *range(batch.ndim - 1)))


def by_rows(point: Values, values: Values, pull: Product) -> tuple[Values, ...]:
    """For each input and each output, an array of shape output.shape + input.shape."""
    found = [
        split(_directions_first(rows).copy(), values)
        for rows in _sweep(values, point, pull, WIDEST)
    ]
    return tuple(found)


def by_columns(point: Values, values: Values, push: Product, most: int) -> tuple[Values, ...]:
    """The same, from forward mode."""
    whole, blocks, start = _sweep(point, values, push, most), [], 0
    for x in point:
        stop = start + np.size(x)
        parts = whole if len(point) == 1 else [columns[..., start:stop].copy() for columns in whole]
        if np.ndim(x) != 1:
            parts = [part.reshape(part.shape[:-1] + np.shape(x))[()] for part in parts]
        blocks.append(tuple(parts))
        start = stop
    return tuple(blocks)


def stacked(point: Values, values: Values, blocks: tuple[Values, ...]) -> Num:
    """One matrix, with a row for each number of the result and a column for each of the point."""
    columns = [
        np.concatenate([np.reshape(b, (np.size(y), np.size(x))) for b, y in zip(parts, values)])
        for x, parts in zip(point, blocks)
    ]
    return np.concatenate(columns, axis=1)


def diagonal(point: Values, push: Product) -> Values:
    """The diagonal of the Jacobian of a function whose results are shaped like its arguments."""
    entries = np.empty(count(point))
    for start, width in _widths(count(point), point, WIDEST_ON_A_TAPE):
        batches = push(_seeds(point, start, width))
        rows = np.concatenate(
            [batch.reshape(np.size(x), width) for batch, x in zip(batches, point)]
        )
        for k in range(width):
            entries[start + k] = rows[start + k, k]
    return split(entries, point)


def checked_seed(seed: Num, like: Num) -> Num:
    """A tangent or cotangent that the caller supplied, in the type of the value that it is for."""
    if seed is None:
        return np.zeros_like(like) if isinstance(like, np.ndarray) else 0.0
    differs = np.ndim(seed) != np.ndim(like)
    for length, wanted in zip(np.shape(seed), np.shape(like)):
        differs |= length != wanted
    if differs:
        raise ValueError(f"expected a tangent of shape {np.shape(like)}, not {np.shape(seed)}")
    if np.iscomplexobj(seed) and not np.iscomplexobj(like):
        raise TypeError("expected a real tangent for a real value, not a complex one")
    if isinstance(like, np.ndarray):
        return np.asarray(seed, like.dtype)
    number = seed[()] if isinstance(seed, np.ndarray) else seed
    return number if np.result_type(number).kind in "fc" else float(number)
