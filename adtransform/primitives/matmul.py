"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, dtype_of, shape_of
from adtransform.ir.types import Type
from adtransform.primitives.base import Linearity, Num, Primitive, is_constant
from adtransform.primitives.elementwise import may_mismatch

_SHORT = 8  # terms in each entry, up to which a sparse derivative follows them one by one


def _is_one(length: int) -> bool:
    return is_constant(length) and length == 1


def _shared_axes(operand: Num, rank: int) -> tuple[int, ...]:
    """The axes of a stack of products along which one operand is known to stay the same."""
    lengths = (1,) * (rank - operand.ndim) + operand.shape[:-2]
    return tuple([k for k, length in enumerate(lengths) if _is_one(length)])


def _as_rows(a: Num, axes: tuple[int, ...]) -> Num:
    """A stack with its matrices along `axes` put one below the other."""
    kept = tuple([k for k in tuple(range(a.ndim - 2)) if k not in axes])
    order = (*kept, *axes, a.ndim - 2, a.ndim - 1)
    rows = math.prod([a.shape[k] for k in order[len(kept) : -1]])
    moved = a if order == tuple(range(a.ndim)) else a.transpose(order)
    return moved.reshape(*[a.shape[k] for k in kept], rows, a.shape[-1])


def _summed_over_stack(a: Num, b: Num, like: Num) -> Num:
    """a.mT @ b, summed inside the product along the axes of the stack that `like` lacks."""
    rank = max(a.ndim, b.ndim)
    axes = _shared_axes(like, rank)
    a, b = [x if x.ndim == rank else x[(None,) * (rank - x.ndim)] for x in (a, b)]
    return _with_unit_axes(_as_rows(a, axes).mT @ _as_rows(b, axes), like, rank)


def _with_unit_axes(total: Num, like: Num, rank: int) -> Num:
    """A sum over the shared axes of `like`, with those that it has put back."""
    if total.ndim == like.ndim:
        return total
    axes, own = _shared_axes(like, rank), tuple(range(rank - like.ndim, rank - 2))
    return total[tuple([None if k in axes else slice(None) for k in own])]


def _is_shared(operand: Num, d: Num) -> bool:
    return len(_shared_axes(operand, d.ndim)) > len(_shared_axes(d, d.ndim))


def _times_matrix(a: Num, b: Num) -> Num:
    """a @ b, as one product where a is a stack and b is not."""
    if a.ndim <= 2 or b.ndim != 2:
        return a @ b
    return (_as_rows(a, tuple(range(a.ndim - 2))) @ b).reshape(*a.shape[:-1], b.shape[1])


def _left_cotangent(d: Num, a: Num, b: Num) -> Num:
    if b.ndim == 1:
        return d * b if a.ndim == 1 else d[..., None] * b
    if a.ndim == 1:
        return b @ d if b.ndim == 2 else (b @ d[..., None])[..., 0]
    if not _is_shared(a, d):
        return _times_matrix(d, b.mT)
    # Merging wide matrices would copy more than their products take up.
    if _is_one(d.shape[-1]) or d.shape[-1] < a.shape[-1]:
        return _summed_over_stack(d.mT, b.mT, a)
    return _with_unit_axes(np.sum(d @ b.mT, _shared_axes(a, d.ndim)), a, d.ndim)


def _right_cotangent(d: Num, a: Num, b: Num) -> Num:
    if a.ndim == 1:
        return d * a if b.ndim == 1 else a[:, None] * d[..., None, :]
    if b.ndim == 1:
        return d @ a if a.ndim == 2 else d.reshape(-1) @ _as_rows(a, tuple(range(a.ndim - 2)))
    if _is_shared(b, d):
        return _summed_over_stack(a, d, b)
    are_columns = a.ndim == 2 < d.ndim and _is_one(d.shape[-1])
    return _times_matrix(d.mT, a).mT if are_columns else a.mT @ d


def _by_entries(a: Num, b: Num) -> Num:
    if a.ndim == b.ndim == 1:
        return np.sum(a * b)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    inner = left.shape[-1] if is_constant(left.shape[-1]) else right.shape[-2]
    if is_constant(inner) and inner <= _SHORT:
        product = np.sum(left[..., None] * right[..., None, :, :], axis=-2)
    else:
        product = np.sum(left, -1, keepdims=True) * np.sum(right, -2, keepdims=True) * np.nan
    return product[..., 0, :] if a.ndim == 1 else product[..., 0] if b.ndim == 1 else product


class Matmul(Primitive):
    linearity = Linearity.EACH
    transpose = (_left_cotangent, _right_cotangent)
    entrywise = staticmethod(_by_entries)

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        a, b = map(shape_of, args)
        if not a or not b:
            raise ValueError("matmul: an operand does not have enough dimensions")
        batch = sizes.broadcast_shapes(a[:-2], b[:-2])
        shape = (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
        return [types.numeric(np.result_type(*map(dtype_of, args)), shape)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        a, b = map(shape_of, args)
        return a[-1] != b[-2:][0] or may_mismatch(a[:-2], b[:-2])

    def spell(self, statement: Statement) -> Spelling:
        return "{0} @ {1}", statement.args


matmul = Matmul("matmul")
