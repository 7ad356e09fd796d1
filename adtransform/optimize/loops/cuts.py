"""Find the arrays that sums need only a part of at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from adtransform.ir.builder import Builder
from adtransform.ir.flatten import when
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    is_array,
    shape_of,
)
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
    if isinstance(op, Function) and op.native and op.mixes:
        is_alike = all(len(shape_of(arg)) == rank for arg in args if is_array(arg))
        is_mixed = axis in (each % rank for each in op.mixes(rank, **attrs))
        return None if is_mixed or not is_alike else aligned(range(len(args))) or None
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
    if op is indexing.gather and attrs["pattern"] == "sa" and axis == 0:
        return {0: 0} if all(bound is None for bound in args[1:4]) else None
    if op is matmul:  # BLAS has its own blocks for two matrices, but not for a stack of them
        left, right = (len(shape_of(arg)) for arg in args)
        if right == 1:
            return {0: axis}
        if left > 1 and axis < rank - 2:
            return aligned([0, 1]) or None
        if min(left, right) > 2 and axis >= rank - 2:
            return {0: left - 2} if axis == rank - 2 else {1: right - 1}
    return None


def bail_out_if(out: Builder, condition: Operand) -> None:
    when(out, condition, [], lambda: verbatim.raise_error(out, ValueError))


def common_length(out: Builder, sources: Sequence[Rows]) -> Operand:
    """The length that is cut. Native code bails out unless all have it."""
    count, *others = (out.dim(var, axis) for var, axis in sources)
    for other in others:
        bail_out_if(out, out.emit(ops.not_equal, other, count))
    return count


def is_total(statement: Statement) -> bool:
    """Whether it is a sum of a whole array, or a product of two vectors."""
    is_sum = statement.op in (arrays.total, matmul) and not is_array(statement.result)
    return is_sum and bool(shape_of(statement.args[0]))


def in_phases(block: Block) -> list[list[Statement]]:
    """Its statements, each as early as it can be once the totals that it needs are complete."""
    phases: dict[int, list[Statement]] = defaultdict(list)
    ready: dict[Var, int] = {}
    floor = last_in_order = 0
    for statement in block.statements:
        used = Block(statements=[statement]).free_variables()
        phase = max([floor, *(ready.get(var, 0) for var in used)])
        if any(inner.op.effect is Effect.WORLD for inner in statement.walk()):
            phase = floor = max(phases, default=0) + 1
        if any(var.mutable for var in used):
            phase = last_in_order = max(phase, last_in_order)
        phases[phase].append(statement)
        ready.update(dict.fromkeys(statement.results, phase + is_total(statement)))
    return [phases[phase] for phase in sorted(phases)]


@dataclass
class Plan:
    """Totals, and the arrays that only they need, and only by parts. The last made comes first."""

    totals: list[Statement]
    cuts: Cuts

    @property
    def sources(self) -> list[Rows]:
        """What these read parts of, but is made whole."""
        made = [(var.definition, axis) for var, axis in reversed(self.cuts.items())]
        read = [
            (s.args[k], own)
            for s, axis in made
            if s
            for k, own in (operand_axes(s, axis) or {}).items()
        ]
        read += [(arg, 0) for total in self.totals for arg in total.args]
        return [rows for rows in dict.fromkeys(read) if rows[0] not in self.cuts]


def plans_for(
    totals: list[Statement],
    users: Mapping[Var, list[Statement | None]],
    can_cut: Callable[[Statement], bool],
) -> list[Plan]:
    """One for each set of the totals that share an array which can be cut."""
    wanted: dict[tuple[Statement | None, Var], set[int | None]] = defaultdict(set)
    owners = {total: Plan([total], {}) for total in totals}
    found: Cuts = {}
    pending = [arg for total in totals for arg in total.args]
    for total in totals:
        for summed in total.args:
            wanted[total, summed].add(0)
    while pending:  # an array is cut when the last of its users has been
        var = pending.pop()
        made = var.definition
        if var in found or not made or not can_cut(made):
            continue
        axes = set[int | None]().union(*(wanted.get((user, var)) or {None} for user in users[var]))
        if len(axes) != 1 or (axis := axes.pop()) is None:
            continue
        if (operands := operand_axes(made, axis)) is None:
            continue
        found[var] = axis
        plan, *others = {id(owners[u]): owners[u] for u in users[var] if u}.values()
        for other in others:
            plan.totals += other.totals
            plan.cuts |= other.cuts
            owners |= {member: plan for member, its in owners.items() if its is other}
        plan.cuts[var], owners[made] = axis, plan
        for position, arg in enumerate(made.args):
            if is_array(arg):
                wanted[made, arg].add(operands.get(position))
                pending.append(arg)
    return [*{id(owners[total]): owners[total] for total in totals}.values()]
