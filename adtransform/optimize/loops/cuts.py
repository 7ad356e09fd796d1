"""Find the arrays that a sum needs only a part of at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.ir import control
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
from adtransform.ir.types import FLOAT64
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.base import Function
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

Rows = tuple[Var, int]  # an array, and the axis along which it is cut
Cuts = dict[Var, int]


def operand_axes(statement: Statement, axis: int) -> dict[int, int] | None:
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
    if isinstance(op, Function) and op.on_stacks:
        ranks = {len(shape_of(arg)) for arg in args}
        is_stacked = len(ranks) == 1 and axis < min(ranks) - 2
        own = [k for k, arg in enumerate(args) if is_stacked and shape_of(arg)[axis] != 1]
        return dict.fromkeys(own, axis) or None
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
        if left > 1 and axis < rank - 2:
            return aligned([0, 1]) or None
        if min(left, right) > 2 and axis >= rank - 2:
            return {0: left - 2} if axis == rank - 2 else {1: right - 1}
    return None


def sources_of(total: Statement, cuts: Cuts) -> list[Rows]:
    """What the sum and the cut arrays read parts of, but is made whole."""
    steps = [(var.definition, axis) for var, axis in reversed(cuts.items()) if var.definition]
    read = [
        (s.args[k], own) for s, axis in steps for k, own in (operand_axes(s, axis) or {}).items()
    ]
    return [
        rows
        for rows in dict.fromkeys([*read, *((arg, 0) for arg in total.args)])
        if rows[0] not in cuts
    ]


def bail_out_if(out: Builder, condition: Operand) -> None:
    when(out, condition, [], lambda: verbatim.raise_error(out, ValueError))


def common_length(out: Builder, sources: Sequence[Rows]) -> Operand:
    """The length that is cut. Native code bails out unless all have it."""
    count, *others = (out.dim(var, axis) for var, axis in sources)
    for other in others:
        bail_out_if(out, out.emit(ops.not_equal, other, count))
    return count


class Cutter(Rewriter):
    """Turns sums, and products of two vectors, into loops over parts of their arrays."""

    def __init__(self, function: Block, decisions: Decisions) -> None:
        super().__init__(Builder(function.params))
        self.decisions = decisions
        self.aliases = Aliases(decisions.note(function))
        self.users: dict[Var, list[Statement | None]] = defaultdict(list)
        self.home: dict[Statement, Block] = {}
        for block in function.with_inner_blocks():
            self.home.update(dict.fromkeys(block.statements, block))
            for var in variables(block.yields):
                self.users[var].append(None)
            for statement in block.statements:
                for var in variables(statement.args) if statement.op is not DIM else ():
                    self.users[var].append(statement)
        # Inside a loop the arrays are seldom large, and the loop over parts would need a tape.
        self.eligible = {s.blocks[0] for s in function.walk() if s.op is control.REVERSE}

    def pays(self, total: Statement, cuts: Cuts) -> bool:
        raise NotImplementedError

    def looped(self, total: Statement, cuts: Cuts, count: Operand) -> Var:
        raise NotImplementedError

    def visit(self, statement: Statement) -> None:
        if (
            statement.op in (arrays.total, matmul)
            and not is_array(statement.result)
            and statement not in self.decisions
            and self.home[statement] in self.eligible
            and dtype_of(statement.result) == FLOAT64
            and shape_of(statement.args[0])
            and (cuts := self.plan(statement))
            and self.pays(statement, cuts)
        ):
            with self.out.acting(Role.PRIMAL):
                sources = sources_of(statement, cuts)
                count = common_length(self.out, [(self.value(var), k) for var, k in sources])
                self.bind(statement.results, [self.looped(statement, cuts, count)])
            self.unchecked(cuts, count)
        else:
            self.keep(statement)

    def unchecked(self, cuts: Cuts, count: Operand) -> None:
        """A loop that runs raises what the whole arrays would, so they are not made for that."""
        made = [self.value(var).definition for var in cuts]
        if checked := [statement for statement in made if statement and statement.checked]:
            bail_out_if(self.out, self.out.emit(ops.equal, count, 0))
        for statement in checked:
            statement.checked = False

    def plan(self, total: Statement) -> Cuts:
        """The arrays that only this sum needs, and only by parts, with the axis to cut."""
        statements = self.home[total].statements
        cuts: Cuts = {}
        wanted: dict[tuple[Statement, Var], set[int | None]] = defaultdict(set)
        for summed in total.args:
            wanted[total, summed].add(0)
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
            if (operands := operand_axes(statement, axis)) is not None:
                cuts[var] = axis
                for position, arg in enumerate(statement.args):
                    if is_array(arg):
                        wanted[statement, arg].add(operands.get(position))
        return cuts

    def sum_of_parts(
        self, total: Statement, cuts: Cuts, parts: dict[Rows, Var], running: Var
    ) -> Operand:
        """`running`, plus the share of the sum that comes from these parts of its sources."""
        out = self.out
        for statement in (var.definition for var in reversed(cuts) if var.definition):
            axes = operand_axes(statement, cuts[statement.result]) or {}
            args = [
                parts[a, axes[k]] if k in axes else self.value(a)
                for k, a in enumerate(statement.args)
            ]
            out.location = statement.location
            part = out.emit(statement.op, *args, **statement.attrs)
            part.name, part.hint = statement.result.name, statement.result.hint
            parts[statement.result, cuts[statement.result]] = part
        terms = [parts[arg, 0] for arg in total.args]
        summed = out.emit(ops.multiply, *terms) if total.op is matmul else terms[0]
        term = out.emit(arrays.total, summed, axes=tuple(range(len(shape_of(summed)))))
        with out.acting(Role.PARTIAL):  # NumPy leaves the order of this sum open
            return out.emit(ops.add, running, term)
