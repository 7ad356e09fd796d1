"""The matrix product."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, dtype_of, shape_of
from adtransform.ir.types import Type
from adtransform.primitives.base import Linearity, Num, Primitive
from adtransform.primitives.elementwise import may_mismatch


def _left_cotangent(d: Num, a: Num, b: Num) -> Num:
    if b.ndim == 1:
        return d * b if a.ndim == 1 else d[..., None] * b
    if a.ndim == 1:
        return b @ d if b.ndim == 2 else (b @ d[..., None])[..., 0]
    return d @ b.mT


def _right_cotangent(d: Num, a: Num, b: Num) -> Num:
    if a.ndim == 1:
        return d * a if b.ndim == 1 else a[:, None] * d[..., None, :]
    if b.ndim == 1:
        return d @ a if a.ndim == 2 else (d[..., None, :] @ a)[..., 0, :]
    return a.mT @ d


class Matmul(Primitive):
    linearity = Linearity.EACH
    transpose = (_left_cotangent, _right_cotangent)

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
