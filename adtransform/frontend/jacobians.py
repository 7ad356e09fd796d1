"""Rules that build a whole Jacobian from one product with a seed at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adtransform.primitives.base import Num

Values = tuple[Num, ...]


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


def sweep(
    seeded: Values, produced: Values, product: Callable[[Values], Values]
) -> tuple[Values, ...]:
    """For each produced value and each seeded one, an array of shape seeded + produced."""
    size = count(seeded)
    rows = [np.empty((size, *np.shape(value)), np.result_type(value)) for value in produced]
    for k in range(size):
        seed = np.zeros(size)
        seed[k] = 1.0
        for jacobian, row in zip(rows, product(split(seed, seeded))):
            jacobian[k] = row
    return tuple([split(jacobian, seeded) for jacobian in rows])


def diagonal(point: Values, product: Callable[[Values], Values]) -> Values:
    """The diagonal of the Jacobian of a function whose results are shaped like its arguments."""
    entries = np.empty(count(point))
    for k in range(len(entries)):
        seed = np.zeros(len(entries))
        seed[k] = 1.0
        start = 0
        for row in product(split(seed, point)):
            if start <= k < start + np.size(row):
                entries[k] = np.ravel(row)[k - start]
            start += np.size(row)
    return split(entries, point)


def seed_axes_last(block: Num, seed_rank: int) -> Num:
    if seed_rank in (0, np.ndim(block)):
        return block
    return block.transpose((*range(seed_rank, block.ndim), *range(seed_rank))).copy()


def checked_seed(seed: Num, like: Num) -> Num:
    """A tangent or cotangent that the caller supplied, in the type of the value that it is for."""
    if seed is None:
        return np.zeros_like(like) if isinstance(like, np.ndarray) else 0.0
    if np.ndim(seed) != np.ndim(like) or np.shape(seed) != np.shape(like):
        raise ValueError(f"expected a tangent of shape {np.shape(like)}, not {np.shape(seed)}")
    if isinstance(like, np.ndarray):
        return np.asarray(seed, like.dtype)
    number = seed[()] if isinstance(seed, np.ndarray) else seed
    return number if np.result_type(number).kind in "fc" else float(number)
