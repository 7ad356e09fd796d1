"""Turn a sum over the rows of large arrays into a loop over blocks of rows, before differentiation.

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
from adtransform.ir.flatten import when
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.types import FLOAT64, INT64, Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.base import Function
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

_BLOCK_ELEMENTS = 1 << 15
_FEWEST_ROWS = 8
_LARGEST_SHARED_MATRIX = 1 << 13  # beyond it, BLAS does better with the whole product
_WHOLE = [None] * 3
Rows = tuple[Var, int]  # an array, and the axis along which it is cut


def block_sums(function: Block, decisions: Decisions) -> Block:
    return _Blocker(decisions.note(function), decisions).run(function)


def _operand_axes(statement: Statement, axis: int) -> dict[int, int] | None:
    """Which operands to cut, and along what, to get a block of the result's `axis`."""
    op, args, attrs = statement.op, statement.args, statement.attrs
    rank = len(shape_of(statement.result))

    def aligned(positions: Sequence[int]) -> dict[int, int]:
        own = {k: axis - rank + len(shape_of(args[k])) for k in positions if is_array(args[k])}
        return {k: a for k, a in own.items() if a >= 0 and shape_of(args[k])[a] != 1}

    if isinstance(op, Elementwise) or op in (
        arrays.cast,
        arrays.copy,
        arrays.snapshot,
        arrays.hold,
    ):
        return aligned(range(len(args))) or None
    if isinstance(op, Function) and op.by_rows and axis == 0:
        return {0: 0}
    if op is arrays.transpose:
        return {0: attrs["axes"][axis]}
    if isinstance(op, arrays.Reduction):
        kept = [
            k
            for k in range(len(shape_of(args[0])))
            if attrs.get("keepdims") or k not in attrs["axes"]
        ]
        return None if kept[axis] in attrs["axes"] else {0: kept[axis]}
    if op is arrays.concatenate:
        return None if attrs["axis"] == axis else dict.fromkeys(range(len(args)), axis)
    if op is indexing.load:
        source = 0
        for letter, given in indexing.items(attrs["pattern"], args[1:]):
            if letter != "i" and axis == 0:
                return (
                    {0: source} if letter == "s" and not any(b is not None for b in given) else None
                )
            axis, source = axis - (letter != "i"), source + (letter != "n")
        return {0: source + axis}
    if op is indexing.gather and attrs["pattern"] == "a" and axis < len(shape_of(args[1])):
        return {1: axis}
    if op is matmul:  # BLAS has its own blocks for two matrices, but not for a stack of them
        left, right = (len(shape_of(arg)) for arg in args)
        if right == 1:
            return {0: axis}
        if min(left, right) > 2 and axis >= rank - 2:
            return {0: left - 2} if axis == rank - 2 else {1: right - 1}
    return None


class _Blocker(Rewriter):
    def __init__(self, function: Block, decisions: Decisions) -> None:
        super().__init__(Builder(function.params))
        self.decisions = decisions
        self.aliases = Aliases(function)
        self.users: dict[Var, list[Statement | None]] = defaultdict(list)
        self.home: dict[Statement, Block] = {}
        blocks = function.with_inner_blocks()
        for block in blocks:
            self.home.update(dict.fromkeys(block.statements, block))
            for var in variables(block.yields):
                self.users[var].append(None)
            for statement in block.statements:
                for var in variables(statement.args) if statement.op is not DIM else ():
                    self.users[var].append(statement)
        # Inside a loop the arrays are seldom large, and the loop over blocks would need a tape.
        self.eligible = {s.blocks[0] for s in function.walk() if s.op is control.REVERSE}

    def visit(self, statement: Statement) -> None:
        is_sum = statement.op is arrays.total and not is_array(statement.result)
        if (
            is_sum
            and statement not in self.decisions
            and self.home[statement] in self.eligible
            and dtype_of(statement.result) == FLOAT64
            and shape_of(statement.args[0])
        ):
            cuts = self.plan(statement)
            if self.pays(cuts):
                with self.out.acting(Role.PRIMAL):
                    self.bind(statement.results, [self.blocked(statement, cuts)])
                return
        self.keep(statement)

    def plan(self, total: Statement) -> dict[Var, int]:
        """The arrays that only this sum needs, and only by blocks, with the axis to cut."""
        statements = self.home[total].statements
        cuts: dict[Var, int] = {}
        wanted: dict[tuple[Statement, Var], set[int | None]] = defaultdict(set)
        wanted[total, total.args[0]].add(0)
        for statement in reversed(statements[: statements.index(total)]):
            if len(statement.results) != 1 or not is_array(var := statement.result):
                continue
            axes = set().union(*(wanted.get((user, var)) or {None} for user in self.users[var]))  # type: ignore[arg-type]
            if (
                len(axes) != 1
                or (axis := axes.pop()) is None
                or var.mutable
                or not self.aliases.reads_stable_memory(statement)
            ):
                continue
            if (operands := _operand_axes(statement, axis)) is not None:
                cuts[var] = axis
                for position, arg in enumerate(statement.args):
                    if is_array(arg):
                        wanted[statement, arg].add(operands.get(position))
        return cuts

    def pays(self, cuts: dict[Var, int]) -> bool:
        """Plain arithmetic is one pass over memory once it is fused, so blocks would not help."""
        made = [
            var.definition
            for var in cuts
            if var.definition and not isinstance(shape_of(var)[cuts[var]], int)
        ]
        return any(
            is_costly(s) or s.op is matmul or isinstance(s.op, arrays.Reduction) for s in made
        )

    def blocked(self, total: Statement, cuts: dict[Var, int]) -> Var:
        out, summed = self.out, total.args[0]
        inner = [var.definition for var in reversed(cuts) if var.definition]
        sources = [
            (s.args[k], axis)
            for s in inner
            for k, axis in (_operand_axes(s, cuts[s.result]) or {}).items()
            if s.args[k] not in cuts
        ]
        count, *others = (out.dim(self.value(var), axis) for var, axis in sources)
        for other in others:
            when(
                out,
                out.emit(ops.not_equal, other, count),
                [],
                lambda: verbatim.raise_error(out, ValueError),
            )
        rows = self.rows_per_block(count, cuts, sources)

        start, running = (
            Var(Scalar(INT64, size=sizes.unknown(0)), "start"),
            Var(total.result.type, hint="total"),
        )
        with out.block([start, running]) as body:
            with out.acting(Role.PARTIAL):
                stop = out.emit(ops.add, start, rows)
            length, parts = sizes.unknown_length(), {}
            for var, axis in dict.fromkeys(sources):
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
            for statement in inner:
                axes = _operand_axes(statement, cuts[statement.result]) or {}
                args = [
                    parts[a, axes[k]] if k in axes else self.value(a)
                    for k, a in enumerate(statement.args)
                ]
                out.location = statement.location
                part = parts[statement.result, cuts[statement.result]] = out.emit(
                    statement.op, *args, **statement.attrs
                )
                part.name, part.hint = statement.result.name, statement.result.hint
            term = out.emit(arrays.total, parts[summed, 0], **total.attrs)
            with out.acting(Role.PARTIAL):  # NumPy leaves the order of this sum open
                body.yields = [True, out.emit(ops.add, running, term)]
        return out.add(control.FOR, [0, count, rows, 0.0], [Var(total.result.type)], [body]).result

    def rows_per_block(
        self, count: Operand, cuts: dict[Var, int], sources: Sequence[Rows]
    ) -> Operand:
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
