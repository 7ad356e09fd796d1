"""Make the containers of a gradient from its columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from adtransform.runtime.helpers import with_fields


def as_records(cls: type, count: int, keys: tuple[Any, ...], *columns: Iterable[Any]) -> list[Any]:
    """Dicts or instances, with a value from each column."""
    rows: list[Any] = [{} for _ in range(count)]
    for key, column in zip(keys, columns):
        for row, value in zip(rows, column):
            row[key] = value
    return rows if cls is dict else [with_fields(cls, **row) for row in rows]


def as_sequences(cls: type, items: Iterable[Any], bounds: Any) -> list[Any]:
    """`items`, cut at each of the `bounds`."""
    remaining = iter(items)
    return [cls(itertools.islice(remaining, length)) for length in np.diff(bounds).tolist()]


def as_arrays(flat: Any, lengths: Any, rank: int) -> list[Any]:
    """Consecutive parts of `flat`, whose shapes are given end to end."""
    shapes = lengths.reshape(-1, rank)
    ends = np.cumsum(shapes.prod(axis=1)).tolist()
    return [flat[a:b].reshape(shape) for a, b, shape in zip([0, *ends], ends, shapes.tolist())]


def interleaved(count: int, *options: tuple[Any, Iterable[Any]]) -> list[Any]:
    """Each option's items go where its running count goes up."""
    merged = [None] * count
    for counts, items in options:
        for position, item in zip(np.flatnonzero(np.diff(counts)).tolist(), items):
            merged[position] = item
    return merged
