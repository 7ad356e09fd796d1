"""Rearranging and joining arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.library.creation import as_shape


def axis_number(axis: int, rank: int) -> int:
    """In a rule: an axis argument as a non-negative constant."""
    axis = constant(operator.index(axis))
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return axis % rank


@composite(np.shape)
def _shape(a: Num) -> Any:
    return () if np.isscalar(a) else np.asarray(a).shape


@composite(np.size, attribute="size")
def _size(a: Num, axis: int | None = None) -> Any:
    if axis is not None:
        return np.shape(a)[axis]
    size = 1
    for length in np.shape(a):
        size *= length
    return size


@composite(np.transpose, attribute="T")
def _transpose(a: Num, axes: Any = None) -> Num:
    if np.ndim(a) < 2:
        return a if np.isscalar(a) else np.asarray(a)
    a = np.asarray(a)
    order = range(a.ndim - 1, -1, -1) if axes is None else axes
    return arrays.transpose(a, axes=tuple([axis_number(axis, a.ndim) for axis in constant(order)]))


@composite(method="transpose")
def _transpose_method(a: Num, *axes: Any) -> Num:
    return np.transpose(a, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)


@composite(np.matrix_transpose, attribute="mT")
def _matrix_transpose(a: Num) -> Num:
    return np.transpose(a, (*range(a.ndim - 2), -1, -2))


@composite(np.reshape)
def _reshape(a: Num, shape: Any, order: str = "C") -> Num:
    if order == "F":
        return np.reshape(np.transpose(a), as_shape(shape)[::-1]).T
    if order != "C":
        raise NotImplementedError(f"order={order!r} is not supported")
    return arrays.reshape(np.asarray(a), *as_shape(shape))


@composite(method="reshape")
def _reshape_method(a: Num, *shape: Any, order: Any = "C") -> Num:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


@composite(np.ravel, method="ravel")
def _ravel(a: Num, order: str = "C") -> Num:
    if order not in ("C", "F"):
        raise NotImplementedError(f"order={order!r} is not supported")
    return arrays.reshape(np.asarray(a) if order == "C" else np.asarray(a).T, -1, ravel=True)


@composite(method="flatten")
def _flatten(a: Num, order: Any = "C") -> Num:
    return np.ravel(a, order).copy()
