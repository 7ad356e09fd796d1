"""From a vector of entries to the matrices that the caller gets."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse


def as_pattern(matrix: Any) -> Any:
    """The stored entries of a sparse matrix, or the nonzero ones of an array, as sorted CSC."""
    entries = sparse.coo_array(matrix)
    parts = np.ones(entries.nnz, bool), entries.coords
    pattern = sparse.csc_array(parts, shape=entries.shape)
    pattern.indices, pattern.indptr = _narrowed(pattern)
    return pattern


def _narrowed(matrix: Any) -> tuple[Any, Any]:
    """SuperLU takes only 32-bit indices."""
    dtype = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    return matrix.indices.astype(dtype), matrix.indptr.astype(dtype)


def _keys(pattern: Any) -> Any:
    columns = np.repeat(np.arange(pattern.shape[1]), np.diff(pattern.indptr))
    return columns * pattern.shape[0] + pattern.indices


class Layout:
    """Entries come in the order of the `computed` pattern, and go out in that of the `stored`.

    `heights` and `widths` cut it into blocks, which are listed column by column.
    """

    def __init__(
        self, computed: Any, stored: Any, heights: Sequence[int], widths: Sequence[int]
    ) -> None:
        self.height, self.is_same = stored.shape[0], stored is computed
        self.lacking = self.lacking_keys = np.zeros(0, np.int64)
        numbers = np.arange(stored.nnz)
        if not self.is_same:
            own, wanted = _keys(computed), _keys(stored)
            numbers = np.where(np.isin(wanted, own), np.searchsorted(own, wanted), len(own))
            self.lacking = np.flatnonzero(~np.isin(own, wanted))
            self.lacking_keys = own[self.lacking]
        whole = sparse.csc_array((numbers + 1, stored.indices, stored.indptr), shape=stored.shape)
        tops, lefts = np.cumsum([0, *heights]), np.cumsum([0, *widths])
        self.is_whole = self.is_same and len(heights) == len(widths) == 1
        self.blocks = [
            _Block(whole if self.is_whole else whole[top:bottom, left:right])
            for left, right in itertools.pairwise(lefts)
            for top, bottom in itertools.pairwise(tops)
        ]

    def lacked(self, data: Any) -> tuple[int, int] | None:
        """The row and column of an entry that is not zero, and has no place."""
        for key in self.lacking_keys[data[self.lacking] != 0][:1] if len(self.lacking) else ():
            return int(key % self.height), int(key // self.height)
        return None

    def matrices(self, data: Any, dtypes: Sequence[Any]) -> list[Any]:
        if self.is_whole:
            return [self.blocks[0].holding(data, dtypes[0])]
        data = data if self.is_same else np.append(data, 0.0)
        return [b.holding(data[b.numbers], dtype) for b, dtype in zip(self.blocks, dtypes)]


class _Block:
    def __init__(self, numbered: Any) -> None:
        numbered.sum_duplicates()  # which notes that the indices are sorted
        self.numbers = numbered.data - 1
        self.indices, self.indptr = _narrowed(numbered)
        self.fields = {**vars(numbered), "data": None}

    def holding(self, data: Any, dtype: Any) -> Any:
        """The constructor's checks would take longer than the derivative."""
        matrix = sparse.csc_array.__new__(sparse.csc_array)
        vars(matrix).update(self.fields)
        matrix.data = (data if np.dtype(dtype).kind == "c" else data.real).astype(dtype, copy=False)
        # Methods such as eliminate_zeros write to these.
        matrix.indices, matrix.indptr = self.indices.copy(), self.indptr.copy()
        return matrix
