"""Turn a sum over a stack of tiny matrices into a loop over them, before differentiation.

    total = np.sum(f(a @ b))     =>     for i in range(len(a)):
                                            total += np.sum(f(a[i, None] @ b[i, None]))

Every array in the loop then has a short, constant shape, and `short_arrays` keeps it in scalars.
"""

from __future__ import annotations

import math
from typing import Any

from adtransform.analysis.decisions import Decisions
from adtransform.ir import control, sizes
from adtransform.ir.nodes import Block, Operand, Statement, Var, shape_of
from adtransform.ir.types import INT64, Scalar
from adtransform.optimize.loops.cuts import Cuts, Cutter, sources_of
from adtransform.primitives import indexing

_MOST_ELEMENTS = 16  # in one row of an array


def loop_over_rows(function: Block, decisions: Decisions) -> Block:
    return _RowCutter(function, decisions).run(function)


def _has_short_rows(var: Var, axis: int) -> bool:
    count, *row = shape_of(var)
    lengths: Any = row
    is_constant = all(isinstance(length, int) for length in row)
    return (
        axis == 0
        and not isinstance(count, int)
        and is_constant
        and 0 < math.prod(lengths) <= _MOST_ELEMENTS
    )


class _RowCutter(Cutter):
    def pays(self, total: Statement, cuts: Cuts) -> bool:
        """Rows that are vectors fuse well as they are, and their loops use vector instructions."""
        parts = [*cuts.items(), *sources_of(total, cuts)]
        has_matrices = any(len(shape_of(var)) > 2 for var in cuts)
        return has_matrices and all(_has_short_rows(*rows) for rows in parts)

    def looped(self, total: Statement, cuts: Cuts, count: Operand) -> Var:
        out, row = self.out, Var(Scalar(INT64, size=sizes.unknown(0)), "row")
        running = Var(total.result.type, hint="total")
        with out.block([row, running]) as body:
            parts = {}
            for var, axis in sources_of(total, cuts):
                parts[var, axis] = out.emit(indexing.load, self.value(var), row, pattern="in")
                parts[var, axis].definition.checked = False
            body.yields = [True, self.sum_of_parts(total, cuts, parts, running)]
        return out.add(control.FOR, [0, count, 1, 0.0], [Var(total.result.type)], [body]).result
