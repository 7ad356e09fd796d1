"""In rules: the gaps between eigenvalues or singular values, and what to do where they close."""

from __future__ import annotations

import numpy as np

from adtransform.library.numpy.linalg.matrices import as_row, rounding_level
from adtransform.primitives.base import Num


def gaps_between(values: Num) -> Num:
    return as_row(values) - values[..., None]


def ties_of(values: Num, order: int) -> Num:
    """Which pairs of values are equal to within rounding. Each value ties with itself."""
    return np.abs(gaps_between(values)) <= rounding_level(values, order)[..., None]


def over_gaps(change: Num, gaps: Num, ties: Num) -> Num:
    """change / gaps, or 0 at ties."""
    return change * (~ties / np.where(ties, 1.0, gaps))


def shared_among_equals(values: Num, slopes: Num) -> Num:
    """Average the slopes of equal values.

    Equality is relative to their own size, since tiny values can be distinct and exact.
    """
    ties = np.abs(gaps_between(values)) <= 8.0 * np.finfo(values.dtype).eps * np.abs(as_row(values))
    weights = ties.astype(slopes.dtype)
    return np.sum(weights * as_row(slopes), axis=-1) / np.sum(weights, axis=-1)
