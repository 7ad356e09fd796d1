"""Write out a sum of products over a short axis, such as that of a thin matrix product.

    np.sum(a * b, axis=1)     =>     a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1] + a[:, 2] * b[:, 2]

A reduction has to store its result, and passes over it once for each term. The terms fuse into
whatever reads them.
"""

from __future__ import annotations

import functools
import itertools

from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Effect, Operand, Statement, Var, defined_by, dtype_of, shape_of
from adtransform.ir.switches import is_on
from adtransform.ir.types import FLOAT64
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing
from adtransform.primitives.elementwise import Elementwise

MOST_TERMS = 8


def written_out(out: Builder, total: Statement, terms: Operand) -> Operand:
    """None unless the sum is over one short axis, and the last axis is long."""
    product, shape, axes = defined_by(terms, ops.multiply), shape_of(terms), total.attrs["axes"]
    if not product or len(axes) != 1 or isinstance(shape[-1], int) or not is_on("short_sums"):
        return None
    back = axes[0] - len(shape)  # from the end, as broadcasting counts
    lengths = [shape_of(x)[back] for x in product.args if len(shape_of(x)) >= -back]
    if (
        dtype_of(terms) != FLOAT64
        or dtype_of(total.result) != FLOAT64
        or not all(isinstance(n, int) and 0 < n <= MOST_TERMS for n in lengths)
        or not set(lengths) <= {1, shape[back]}
        or not _is_fresh(out, product)
        or any(shape_of(x) == shape and _is_mapped(x) for x in product.args)
    ):
        return None
    tail = "n" if total.attrs.get("keepdims") else ""

    def factor(operand: Operand, term: int) -> Operand:
        axis = len(shape_of(operand)) + back
        if axis < 0:
            return operand
        index = 0 if shape_of(operand)[axis] == 1 else term
        return out.emit(
            indexing.load, operand, *[None] * (3 * axis), index, pattern="s" * axis + "i" + tail
        )

    products = (
        out.emit(ops.multiply, *(factor(x, term) for x in product.args))
        for term in range(max(n for n in lengths if isinstance(n, int)))
    )
    return functools.reduce(functools.partial(out.emit, ops.add), products)


def _is_mapped(factor: Operand) -> bool:
    """Such a factor fuses into a reduction, but would have to be stored to be sliced."""
    made = factor.definition if isinstance(factor, Var) else None
    return made is not None and isinstance(made.op, Elementwise)


def _is_fresh(out: Builder, product: Statement) -> bool:
    """Whether nothing has been written since it was made."""
    quiet = itertools.takewhile(
        lambda s: s.op.effect is Effect.NONE and not s.blocks, reversed(out.current.statements)
    )
    return product in quiet
