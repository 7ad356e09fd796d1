"""Norms of vectors and matrices. Each has slope 0 at the origin, like abs."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from adtransform.library.numpy import ufuncs
from adtransform.library.numpy.linalg.determinants import try_to_invert
from adtransform.library.numpy.linalg.matrices import as_matrices, inexact
from adtransform.library.numpy.shapes import axis_number
from adtransform.primitives import arrays
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Function, Linearity, Num, composite, constant
from adtransform.primitives.elementwise import Elementwise


def reciprocal_or_zero(x: Any) -> Any:
    """1 / x, or 0 where x is 0."""
    return (x != 0) / (x + (x == 0))


# Unlike `*`, this product keeps 0 * NaN even where the 0 looks like an entry that is not used.
_strict_product: Function = Function(
    np.multiply,
    shape=lambda d, factor: factor or (),
    linearity=Linearity.EACH,
    transpose=(lambda d, a, b: _strict_product(d, b), lambda d, a, b: _strict_product(d, a)),
    native=lambda a, b: a * b,
)
_reciprocal_or_zero = Elementwise(
    reciprocal_or_zero,
    cheap=True,
    total=True,
    scalar="1.0 / {0} if {0} != 0 else 0.0",
    samples=[(1.5,)],
)
# NaN at 0, because 0 would be wrong there for the second derivative of a squared norm.
_reciprocal_or_zero.jvp = (lambda d, result, x: _strict_product(d, -result / x),)

# The square root of a sum of squares: np.sqrt in all but its slope at 0.
root = copy.copy(ufuncs.sqrt)
root.name, root.singular, root.invalid = "root", False, None
root.partials = lambda result, x: (0.5 * _reciprocal_or_zero(result),)


def euclidean(x: Num, axis: Any, keepdims: bool = False) -> Num:
    """In a rule: the square root of the sum of squares."""
    squares = np.real(x) ** 2 + np.imag(x) ** 2 if np.iscomplexobj(x) else x**2
    return root(np.sum(squares, axis, keepdims=keepdims))


def _unit(sizes: Num, order: Num, axis: Any) -> Num:
    """The entry that dominates a norm. Dividing by it keeps the powers in range."""
    held = arrays.hold(sizes)
    if held.size == 0:
        return np.sum(held, axis, keepdims=True) + 1
    unit = np.max(held, axis, keepdims=True) if order > 0 else np.min(held, axis, keepdims=True)
    return where((unit > 0) & (unit < np.inf), unit, 1.0)


def unbounded_length(v: Num) -> Num:
    """In a rule: the length of a vector as BLAS finds it, even where the squares do not fit."""
    length, limits = euclidean(v, None), np.finfo(v.dtype)
    if np.sqrt(limits.tiny / limits.eps) < length < np.inf:
        return length
    unit = _unit(np.abs(v), 2, None)
    return unit[0] * euclidean(v / unit, None)


def _power_norm(sizes: Num, order: Num, axis: Any) -> Num:
    total = np.sum(sizes**order, axis, keepdims=True)
    at_origin = (total == 0) & (order > 0)  # where the power has an infinite slope
    return (total + at_origin) ** (1 / order) * ~at_origin


def _vector_norm(x: Num, order: Any, axis: Any, keepdims: bool) -> Num:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return euclidean(x, axis, keepdims)
    if order == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims)
    if order == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if order == 0:
        return np.sum((x != 0).astype(np.real(x).dtype), axis, keepdims=keepdims)
    if order == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    # NumPy's value, with the slopes of a rescaled sum: its own overflow long before it does.
    sizes = np.abs(x)
    unit = _unit(sizes, order, axis)
    scaled = _power_norm(sizes / unit, order, axis)
    change = where(np.isfinite(scaled), scaled - arrays.hold(scaled), 0.0)
    value = arrays.hold(_power_norm(sizes, order, axis)) + unit * change
    return np.sum(value, axis, keepdims=keepdims)


def _matrix_norm(x: Num, order: Any, rows: int, columns: int) -> Num:
    """The norm, keeping both axes."""
    if order in (1, -1, np.inf, -np.inf):
        summed, compared = (rows, columns) if order in (1, -1) else (columns, rows)
        sums = np.sum(np.abs(x), summed, keepdims=True)
        return (np.max if order > 0 else np.min)(sums, compared, keepdims=True)
    if order not in (2, -2, "nuc"):
        raise ValueError("Invalid norm order for matrices.")
    s = np.linalg.svdvals(np.moveaxis(x, (rows, columns), (-2, -1)))
    value = np.sum(s, axis=-1) if order == "nuc" else s[..., 0 if order == 2 else -1]
    return np.expand_dims(value, (rows, columns))


@composite(
    np.linalg.norm,
    samples=[
        lambda t: np.linalg.norm(t),
        lambda m: np.linalg.norm(m, axis=1, keepdims=True),
        lambda v: [np.linalg.norm(v, order) for order in (0, 1, 1.5, 2, 3, -2, np.inf, -np.inf)],
        lambda v, r: np.linalg.norm(v, r),
        lambda a: [np.linalg.norm(a, order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)],
        lambda t: np.linalg.norm(t, 2, axis=(2, 0)) + np.linalg.norm(t, 1, axis=(2, 0)),
        lambda v, p: np.linalg.norm(v + 1j * p),
    ],
)
def _norm(x: Num, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Num:
    x = inexact(x)
    if axis is None and ord is None:
        return euclidean(x, None, keepdims)
    given = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    axes = tuple([axis_number(each, x.ndim) for each in given])
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2 or axes[0] == axes[1]:
        raise ValueError("Improper number of dimensions to norm.")
    if constant(ord) in (None, "fro", "f"):
        return euclidean(x, axes, keepdims)
    value = _matrix_norm(x, constant(ord), axes[0], axes[1])
    return (
        value
        if keepdims
        else value[tuple([0 if k in axes else slice(None) for k in range(x.ndim)])]
    )


@composite(
    np.linalg.vector_norm,
    samples=[
        lambda t: np.linalg.vector_norm(t),
        lambda t: np.linalg.vector_norm(t, axis=(0, 2), ord=1),
    ],
)
def _norm_of_vectors(x: Num, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Num:
    return _vector_norm(inexact(x), ord, axis, keepdims)


@composite(
    np.linalg.matrix_norm, samples=[lambda t: np.linalg.matrix_norm(t, ord="nuc", keepdims=True)]
)
def _norm_of_matrices(x: Num, /, *, keepdims: bool = False, ord: Any = "fro") -> Num:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@composite(np.linalg.cond, samples=[lambda t: np.linalg.cond(t), lambda a: np.linalg.cond(a, 1)])
def _cond(x: Num, p: Any = None) -> Num:
    if constant(p) in (None, 2, -2):
        s = np.linalg.svdvals(x)
        ratio: Num = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(
            try_to_invert(as_matrices(x)), ord=p
        )
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x), axis=(-2, -1)), np.inf, ratio)
