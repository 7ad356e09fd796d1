"""Find a matrix's entries from its products with a few seeds.

Columns that share no row get one colour, and go through forward mode together; rows likewise go
through reverse mode. Dense rows and dense columns each take the mode that suits them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

_WIDEST = 32  # colours in one run
_SECOND_MODE = 3  # what running the function once more costs, in colours


class Batch:
    """One run: the seeds' ones, and where in its result each of some entries is."""

    def __init__(self, is_forward: bool, entries: Any, seeded: Any, read: Any, colours: Any):
        self.is_forward, self.entries, self.width = is_forward, entries, int(colours.max()) + 1
        self.ones = np.unique(seeded * self.width + colours)
        self.places = read * self.width + colours

    def seeds(self, count: int) -> Any:
        seeds = np.zeros(count * self.width)
        seeds[self.ones] = 1.0
        return seeds.reshape(count, self.width)


def coloured(
    pattern: Any, mode: str, is_symmetric: bool, native: Callable[..., Any]
) -> list[Batch]:
    """The runs that give every entry of a CSC pattern."""
    height, width = pattern.shape
    rows = pattern.indices.astype(np.int64)
    columns = np.repeat(np.arange(width), np.diff(pattern.indptr))
    if is_symmetric:
        # An entry is read in the column, of its two, that was coloured first.
        colours = _colours(rows, columns, (height, width), True, native)
        flips = (colours[rows] * width + rows) < (colours[columns] * width + columns)
        read, seeded = np.where(flips, columns, rows), np.where(flips, rows, columns)
        return _batches(True, np.arange(len(rows)), seeded, read, colours)
    is_forward = np.full(len(rows), mode != "reverse")
    if mode == "auto" and len(rows):
        by_rows, in_dense_rows = _split(rows, columns)
        by_columns, in_dense_columns = _split(columns, rows)
        is_forward = ~in_dense_rows if by_rows <= by_columns else in_dense_columns
    batches = []
    for forward, seeded, read, shape in (
        (True, columns, rows, (height, width)),
        (False, rows, columns, (width, height)),
    ):
        entries = np.flatnonzero(is_forward == forward)
        is_read, is_seeded = np.zeros(shape[0], bool), np.zeros(shape[1], bool)
        is_read[read[entries]] = is_seeded[seeded[entries]] = True
        meets = is_read[read] & is_seeded[seeded]
        colours = _colours(read[meets], seeded[meets], shape, False, native)
        batches += _batches(forward, entries, seeded[entries], read[entries], colours)
    return batches


def _split(rows: Any, columns: Any) -> tuple[int, Any]:
    """The entries in rows that are better left to the other mode, after a bound on the colours."""
    lengths = np.bincount(rows)[rows]
    best = int(lengths.max()), lengths < 0
    for longest in (0, *2 ** np.arange(int(np.log2(lengths.max())))):
        is_dense = lengths > longest
        rest = lengths[~is_dense].max(initial=0)
        bound = rest + np.bincount(columns[is_dense]).max() + (_SECOND_MODE if rest else 1)
        best = (bound, is_dense) if bound < best[0] else best
    return best


def _colours(
    rows: Any, columns: Any, shape: tuple[int, int], is_symmetric: bool, native: Callable[..., Any]
) -> Any:
    """For each column. The longest go first, or they go in order if that takes fewer colours."""
    pattern = sparse.csc_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
    starts, indices = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
    lengths = np.diff(starts)
    in_order = np.flatnonzero(lengths)
    best, most = np.zeros(shape[1], np.int64), len(in_order)
    for order in (in_order[np.argsort(-lengths[in_order], kind="stable")], in_order):
        if most > 0:
            colours = native(greedy_colours)(starts, indices, order, shape[0], is_symmetric, most)
            if (colours[order] >= 0).all():
                best, most = colours, int(colours.max())
    return best


def greedy_colours(
    starts: Any, rows: Any, order: Any, height: int, is_symmetric: bool, most: int
) -> Any:
    """Give each of `most` colours in turn to every column that fits. The others get -1.

    In a symmetric matrix, a row whose own column has an earlier colour is already known.
    """
    colours, taken_by = np.full(len(starts) - 1, -1), np.full(height, -1)
    waiting, count, colour = order.copy(), len(order), 0
    while count > 0 and colour < most:
        left = 0
        for k in range(count):
            column, fits = waiting[k], True
            for entry in range(starts[column], starts[column + 1]):
                if taken_by[rows[entry]] == colour:
                    fits = False
                    break
            if fits:
                colours[column] = colour
                for entry in range(starts[column], starts[column + 1]):
                    if not (is_symmetric and 0 <= colours[rows[entry]] < colour):
                        taken_by[rows[entry]] = colour
            else:
                waiting[left] = column
                left += 1
        count, colour = left, colour + 1
    return colours


def _batches(is_forward: bool, entries: Any, seeded: Any, read: Any, colours: Any) -> list[Batch]:
    _, own = np.unique(colours[seeded], return_inverse=True)
    order = np.argsort(own // _WIDEST, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(own[order] // _WIDEST)) + 1)
    return [
        Batch(is_forward, entries[part], seeded[part], read[part], own[part] % _WIDEST)
        for part in parts
        if len(part)
    ]
