"""Interpolation as weighted sums of neighbours, along one axis or several.

A stencil is a pair of arrays with a row for each neighbour and a column for each point: the
neighbours' positions along an axis, and their weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.shapes import on_axis
from adtransform.primitives.base import Num


def combined(values: Num, stencils: Any) -> Num:
    """With a stencil for each leading axis of `values`: a value for each point, on a first axis."""
    count, flat = len(stencils), stencils[0][0]
    for axis in tuple(range(1, count)):
        flat = flat[..., None, :] * values.shape[axis] + stencils[axis][0]
    rows = values.shape[0]
    for length in values.shape[1:count]:
        rows = rows * length
    # One array of positions makes for a faster gather, and a much faster scatter.
    terms = values.reshape((rows, *values.shape[count:]))[flat]
    for _, weights in stencils[::-1]:
        count -= 1
        terms = np.sum(terms * weights[(...,) + (None,) * (values.ndim - len(stencils))], count)
    return terms


def resampled(values: Num, axis: int, stencil: Any) -> Num:
    """`values`, with the stencil's points in place of one axis."""
    positions, weights = stencil
    aligned = weights[(...,) + (None,) * (values.ndim - axis - 1)]
    return np.sum(values[on_axis(axis, positions)] * aligned, axis)
