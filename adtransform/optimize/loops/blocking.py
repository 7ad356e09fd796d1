"""Turn sums over the rows of large arrays into a loop over blocks of rows, before differentiation.

    total = np.sum(f(x @ w))     =>     for start in range(0, len(x), rows):
                                            total += np.sum(f(x[start : start + rows] @ w))

The loop only adds to its result, so reverse mode handles each block at once, while it is in the
cache. No temporary is larger than a block, and the blocks can go to different threads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.analysis.extents import guessed_count, is_costly
from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    shape_of,
    variables,
)
from adtransform.ir.types import FLOAT64, INT64, Scalar
from adtransform.optimize.loops.cuts import (
    Cuts,
    Plan,
    Rows,
    bail_out_if,
    common_length,
    in_phases,
    is_total,
    operand_axes,
    plans_for,
)
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.matmul import matmul

_BLOCK_ELEMENTS = 1 << 15
_FEWEST_ROWS = 8
_LARGEST_SHARED_MATRIX = 1 << 13  # beyond it, BLAS does better with the whole product
_WHOLE = [None] * 3


def block_sums(function: Block, decisions: Decisions) -> Block:
    return _Blocker(function, decisions).run(function)


def _pays(plan: Plan) -> bool:
    """Plain arithmetic is one pass over memory once it is fused, so blocks would not help."""
    made = [
        var.definition
        for var, axis in plan.cuts.items()
        if var.definition and not isinstance(shape_of(var)[axis], int)
    ]
    return any(is_costly(s) or s.op is matmul or isinstance(s.op, arrays.Reduction) for s in made)


class _Blocker(Rewriter):
    def __init__(self, function: Block, decisions: Decisions) -> None:
        super().__init__(Builder(function.params))
        self.decisions, self.aliases = decisions, Aliases(decisions.note(function))
        self.users: dict[Var, list[Statement | None]] = defaultdict(list)
        for block in function.with_inner_blocks():
            for var in variables(block.yields):
                self.users[var].append(None)
            for statement in block.statements:
                for var in variables(statement.args) if statement.op is not DIM else ():
                    self.users[var].append(statement)
        # Inside a loop the arrays are seldom large, and the loop over parts would need a tape.
        self.eligible = {s.blocks[0] for s in function.walk() if s.op is control.REVERSE}

    def inline(self, block: Block) -> list[Operand]:
        if block not in self.eligible:
            return super().inline(block)
        own = set(block.statements)

        def can_cut(statement: Statement) -> bool:
            is_value = len(statement.results) == 1 and not statement.result.mutable
            return statement in own and is_value and self.aliases.reads_stable_memory(statement)

        phases = []
        for phase in in_phases(block):
            totals = [s for s in phase if is_total(s) and self.can_reorder(s)]
            phases.append((phase, [*filter(_pays, plans_for(totals, self.users, can_cut))]))
        if not any(plans for _, plans in phases):
            return super().inline(block)
        for phase, plans in phases:
            replaced = {total for plan in plans for total in plan.totals}
            super().inline(Block(statements=[s for s in phase if s not in replaced]))
            for plan in plans:
                with self.out.acting(Role.PRIMAL, plan.totals[0].location):
                    self.replace(plan)
        return self.values(block.yields)

    def can_reorder(self, total: Statement) -> bool:
        is_free = total not in self.decisions and self.aliases.reads_stable_memory(total)
        return is_free and dtype_of(total.result) == FLOAT64

    def replace(self, plan: Plan) -> None:
        """A loop that runs raises what the whole arrays would, so they are not made for that."""
        count = common_length(self.out, [(self.value(var), k) for var, k in plan.sources])
        self.bind([total.result for total in plan.totals], self.looped(plan, count))
        made = [self.value(var).definition for var in plan.cuts]
        if checked := [statement for statement in made if statement and statement.checked]:
            bail_out_if(self.out, self.out.emit(ops.equal, count, 0))
        for statement in checked:
            statement.checked = False

    def looped(self, plan: Plan, count: Operand) -> list[Var]:
        out, sources = self.out, plan.sources
        rows = self.rows_per_block(count, plan.cuts, sources)
        start = Var(Scalar(INT64, size=sizes.unknown(0)), "start")
        running = [Var(total.result.type, hint="total") for total in plan.totals]
        with out.block([start, *running]) as body:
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
            self.make_parts(plan.cuts, parts)
            body.yields = [True, *(self.added(*pair, parts) for pair in zip(plan.totals, running))]
        totals = [Var(each.type) for each in running]
        return out.add(control.FOR, [0, count, rows, *[0.0] * len(totals)], totals, [body]).results

    def make_parts(self, cuts: Cuts, parts: dict[Rows, Var]) -> None:
        for statement in (var.definition for var in reversed(cuts) if var.definition):
            axes = operand_axes(statement, cuts[statement.result]) or {}
            args = [
                parts[a, axes[k]] if k in axes else self.value(a)
                for k, a in enumerate(statement.args)
            ]
            self.out.location = statement.location
            part = self.out.emit(statement.op, *args, **statement.attrs)
            part.name, part.hint = statement.result.name, statement.result.hint
            parts[statement.result, cuts[statement.result]] = part

    def added(self, total: Statement, running: Var, parts: dict[Rows, Var]) -> Operand:
        out, terms = self.out, [parts[arg, 0] for arg in total.args]
        summed = out.emit(ops.multiply, *terms) if total.op is matmul else terms[0]
        term = out.emit(arrays.total, summed, axes=tuple(range(len(shape_of(summed)))))
        with out.acting(Role.PARTIAL):  # NumPy leaves the order of this sum open
            return out.emit(ops.add, running, term)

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
