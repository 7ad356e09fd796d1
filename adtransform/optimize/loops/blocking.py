"""Turn a sum over the rows of large arrays into a loop over blocks of rows, before differentiation.

    total = np.sum(f(x @ w))     =>     for start in range(0, len(x), rows):
                                            total += np.sum(f(x[start : start + rows] @ w))

The loop only adds to its result, so reverse mode handles each block at once, while it is in the
cache. No temporary is larger than a block, and the blocks can go to different threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adtransform.analysis.decisions import Decisions
from adtransform.analysis.extents import guessed_count, is_costly
from adtransform.ir import control, sizes
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    shape_of,
)
from adtransform.ir.types import INT64, Scalar
from adtransform.optimize.loops.cuts import Cuts, Cutter, Rows, sources_of
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.matmul import matmul

_BLOCK_ELEMENTS = 1 << 15
_FEWEST_ROWS = 8
_LARGEST_SHARED_MATRIX = 1 << 13  # beyond it, BLAS does better with the whole product
_WHOLE = [None] * 3


def block_sums(function: Block, decisions: Decisions) -> Block:
    return _Blocker(function, decisions).run(function)


class _Blocker(Cutter):
    def pays(self, total: Statement, cuts: Cuts) -> bool:
        """Plain arithmetic is one pass over memory once it is fused, so blocks would not help."""
        made = [
            var.definition
            for var in cuts
            if var.definition and not isinstance(shape_of(var)[cuts[var]], int)
        ]
        return any(
            is_costly(s) or s.op is matmul or isinstance(s.op, arrays.Reduction) for s in made
        )

    def looped(self, total: Statement, cuts: Cuts, count: Operand) -> Var:
        out, sources = self.out, sources_of(total, cuts)
        rows = self.rows_per_block(count, cuts, sources)

        start, running = (
            Var(Scalar(INT64, size=sizes.unknown(0)), "start"),
            Var(total.result.type, hint="total"),
        )
        with out.block([start, running]) as body:
            with out.acting(Role.PARTIAL):
                stop = out.emit(ops.add, start, rows)
            length, parts = sizes.unknown_length(), {}
            for var, axis in sources:
                part = out.emit(
                    indexing.load,
                    self.value(var),
                    *_WHOLE * axis,
                    start,
                    stop,
                    None,
                    pattern="s" * (axis + 1),
                )
                part.type = replace(
                    part.type, shape=(*shape_of(part)[:axis], length, *shape_of(part)[axis + 1 :])
                )
                out.offer_sizes(part)
                parts[var, axis] = part
            body.yields = [True, self.sum_of_parts(total, cuts, parts, running)]
        return out.add(control.FOR, [0, count, rows, 0.0], [Var(total.result.type)], [body]).result

    def rows_per_block(self, count: Operand, cuts: Cuts, sources: Sequence[Rows]) -> Operand:
        out = self.out
        with out.acting(Role.PARTIAL):
            widest: Operand = 8.0
            for lengths in {
                shape_of(v)[:axis] + shape_of(v)[axis + 1 :]: 0
                for v, axis in [*cuts.items(), *sources]
            }:
                widest = out.emit(ops.maximum, widest, guessed_count(out, lengths))
            rows = out.emit(
                ops.maximum, out.emit(ops.divide, _BLOCK_ELEMENTS, widest), _FEWEST_ROWS
            )
            rows = out.emit(arrays.cast, rows, dtype=INT64, python=True)
            products = (
                var.definition for var in cuts if var.definition and var.definition.op is matmul
            )
            for shared in (
                arg
                for s in products
                for arg in s.args
                if arg not in cuts and arg not in dict(sources)
            ):
                is_large = out.emit(
                    ops.greater, guessed_count(out, shape_of(shared)[-2:]), _LARGEST_SHARED_MATRIX
                )
                rows = out.emit(ops.where, is_large, out.emit(ops.add, count, 1), rows)
        return rows
