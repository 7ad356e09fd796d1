"""Turn work on tall arrays with short rows into a loop over the rows, before differentiation.

    edges = x[b] - x[a]                              for i in range(len(a)):
    np.add.at(force, a, edges / norm(edges))    =>       edge = x[b[i, None]] - x[a[i, None]]
                                                         force[a[i]] += (edge / norm(edge))[0]

Every array in the loop then has a short, constant shape, and `short_arrays` keeps it in scalars.
Only what is needed after the loop is stored.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import FEWEST_PAIRWISE_TERMS, Decisions
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import FLOAT64, INT64, Scalar
from adtransform.optimize.loops.cuts import bail_out_if, common_length, operand_axes
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

_MOST_ELEMENTS = 16  # in one row of an array
_MOST_OPERATIONS = 500  # on one row of all of them
_FEWEST_BREAKS = 3
_LONGEST_BLOCK = 1000  # statements; the search is quadratic in them


def loop_over_rows(function: Block, decisions: Decisions) -> Block:
    return _RowCutter(function, decisions).run(function)


def _row_size(operand: Operand) -> int:
    """0 unless it is a tall array with short rows."""
    count, *row = (is_array(operand) and shape_of(operand)) or (0,)
    lengths: Any = row
    if isinstance(count, int) or not all(isinstance(length, int) for length in row):
        return 0
    return math.prod(lengths) if math.prod(lengths) <= _MOST_ELEMENTS else 0


def _is_sum(statement: Statement) -> bool:
    """Whether it adds up all the rows."""
    if statement.op is matmul:
        return not is_array(statement.result)
    return statement.op is arrays.total and 0 in statement.attrs["axes"]


def _cut_operands(statement: Statement) -> list[int]:
    """The positions of those that it takes a row at a time, if it can."""
    op, args = statement.op, statement.args
    if op is indexing.accumulate and statement.attrs["pattern"] == "a":
        shape = indexing.indexed_shape(shape_of(args[0]), "a", args[2:])
        return [1, 2] * (shape_of(args[1]) == shape and dtype_of(args[0]) == FLOAT64)
    if _is_sum(statement):
        return [*range(len(args))] * (dtype_of(statement.result) == FLOAT64)
    if len(statement.results) != 1 or not _row_size(statement.result) or statement.result.mutable:
        return []
    if op is matmul and [len(shape_of(arg)) for arg in args] == [2, 2]:
        return [0]
    axes = operand_axes(statement, 0) or {}
    return [*axes] * (not any(axes.values()))


@dataclass(eq=False)
class _Group:
    """Statements that can go through their rows together."""

    cut: dict[Statement, list[int]] = field(default_factory=dict)
    written: set[Var] = field(default_factory=set)  # alias classes

    @property
    def rows(self) -> list[Var]:
        return [var for s in self.cut if not _is_sum(s) for var in s.results]

    def pays(self, stored: list[Var]) -> bool:
        """Maps alone are one pass over memory once they are fused, with whole vectors."""
        work = [s for s in self.cut if s.op not in (indexing.load, arrays.transpose)]
        sizes_ = {s: max(map(_row_size, s.args + s.results)) for s in work}
        breaks = [
            s
            for s in work
            if not isinstance(s.op, Elementwise) and s.op is not arrays.cast and sizes_[s] > 1
        ]
        has_matrices = any(len(shape_of(var)) > 2 for var in self.rows)
        operations = sum(size * (3 if s.op is matmul else 1) for s, size in sizes_.items())
        return (
            len(breaks) >= (1 if has_matrices else _FEWEST_BREAKS)
            and 2 * sum(map(_row_size, stored)) < operations <= _MOST_OPERATIONS
        )


class _RowCutter(Rewriter):
    def __init__(self, function: Block, decisions: Decisions) -> None:
        super().__init__(Builder(function.params))
        self.decisions, self.aliases = decisions, Aliases(decisions.note(function))
        # Inside a loop the arrays are seldom tall.
        self.eligible = {s.blocks[0] for s in function.walk() if s.op is control.REVERSE}

    def inline(self, block: Block) -> list[Operand]:
        if block not in self.eligible or len(block.statements) > _LONGEST_BLOCK:
            return super().inline(block)
        found = {s: _cut_operands(s) for s in block.statements}
        self.cuts = cuts = {s: cut * self.can_move(s, cut) for s, cut in found.items()}
        if not any(_row_size(s.args[k]) > 1 for s in cuts for k in cuts[s]) and not any(
            _row_size(var) > 1 for s in cuts if cuts[s] for var in s.results
        ):
            return super().inline(block)
        users: dict[Var, set[Statement | None]] = defaultdict(set)
        for statement in block.statements:
            for var in Block(statements=[statement]).free_variables():
                users[var].add(statement)
        for var in variables(block.yields):
            users[var].add(None)
        plans: list[Any] = []
        for step in self.steps(block.statements):
            if isinstance(step, Statement):
                plans.append([step])
                continue
            stored = [var for var in step.rows if not users[var] <= step.cut.keys()]
            plans.append((step, stored) if step.pays(stored) else [*step.cut])
        if all(isinstance(plan, list) for plan in plans):
            return super().inline(block)
        for plan in plans:
            if isinstance(plan, list):
                super().inline(Block(statements=plan))
            else:
                with self.out.acting(Role.PRIMAL):
                    self.loop(*plan)
        return self.values(block.yields)

    def can_move(self, statement: Statement, cut: list[int]) -> bool:
        """Rounding that decides something must stay NumPy's, which goes by whole arrays."""
        op, args = statement.op, statement.args
        is_short_sum = op is arrays.total and _row_size(args[0]) < FEWEST_PAIRWISE_TERMS
        rounds_alike = op not in (arrays.total, matmul) or (is_short_sum and not _is_sum(statement))
        if statement in self.decisions and not (rounds_alike and statement.results):
            return False
        read = variables(args[op is indexing.accumulate :])
        return all(_row_size(args[k]) for k in cut) and not any(
            self.aliases.overwritten_after(statement, var) for var in read
        )

    def steps(self, statements: list[Statement]) -> Iterator[Statement | _Group]:
        """What can run before any group, then the groups, and then the rest in the same way."""
        while statements:
            groups: dict[Size, _Group] = {}
            late: list[Statement] = []
            awaited: set[Var] = set()  # the results of those, and the memory that they use
            for position, statement in enumerate(statements):
                if any(s.op.effect is Effect.WORLD for s in statement.walk()) and (groups or late):
                    late += statements[position:]
                    break
                used = Block(statements=[statement]).free_variables()
                memory = {root for v in used if v.mutable for root in self.aliases.reachable(v)}
                cut = self.cuts[statement]
                count = self.length_of(statement, groups) if cut else None
                if not awaited.isdisjoint([*used, *memory]) or any(
                    self.must_follow(statement, group, cut * (its_count == count))
                    for its_count, group in groups.items()
                ):
                    late.append(statement)
                    awaited.update(statement.results, memory)
                elif count is None:
                    yield statement
                else:
                    group = groups.setdefault(count, _Group())
                    group.cut[statement] = cut
                    group.written.update(
                        [self.aliases.root(statement.args[0])] * (not statement.results)
                    )
            yield from groups.values()
            statements = late

    def length_of(self, statement: Statement, groups: dict[Size, _Group]) -> Size:
        """That of the group which makes its rows, since theirs may be known by another name."""
        rows = [statement.args[k] for k in self.cuts[statement]]
        makers = (n for n, group in groups.items() if any(x.definition in group.cut for x in rows))
        return next(makers, shape_of(rows[0])[0])

    def must_follow(self, statement: Statement, group: _Group, cut: list[int]) -> bool:
        """`cut` is empty unless it could otherwise join the group."""
        adds = bool(cut) and not statement.results
        by_rows = {statement.args[k] for k in cut}
        whole = [arg for k, arg in enumerate(statement.args) if k not in cut][adds:]
        whole += [var for inner in statement.blocks for var in inner.free_variables()]
        made = {var for member in group.cut for var in member.results}
        touched = map(self.aliases.reachable, [*variables(whole), *by_rows])
        return (
            not made.isdisjoint(variables(whole))
            or not (made - set(group.rows)).isdisjoint(by_rows)
            or any(group.written & each for each in touched)
        )

    def loop(self, group: _Group, stored: list[Var]) -> None:
        out, own = self.out, set(group.rows)
        taken = [s.args[k] for s, cut in group.cut.items() for k in cut]
        sources = [var for var in dict.fromkeys(taken) if var not in own]
        count = common_length(out, [(self.value(var), 0) for var in sources])
        if any(statement.checked for statement in group.cut):  # it raises even with no rows
            bail_out_if(out, out.emit(ops.equal, count, 0))
        wholes = [
            out.emit(arrays.empty, count, *shape_of(var)[1:], dtype=dtype_of(var)) for var in stored
        ]
        sums = [statement for statement in group.cut if _is_sum(statement)]
        firsts = [
            out.emit(arrays.zeros, *shape_of(s.result), dtype=FLOAT64)
            if is_array(s.result)
            else 0.0
            for s in sums
        ]
        row = Var(Scalar(INT64, size=sizes.unknown(0)), "row")
        running = {statement: Var(statement.result.type, hint="total") for statement in sums}
        with out.block([row, *running.values()]) as body:
            parts, body.yields = {}, [True]
            for var in sources:
                parts[var] = out.emit(indexing.load, self.value(var), row, pattern="in")
                parts[var].definition.checked = False
            for statement, cut in group.cut.items():
                out.location = statement.location
                args = [
                    parts[x] if k in cut else self.value(x) for k, x in enumerate(statement.args)
                ]
                if not statement.results:
                    self.scatter(statement, *args)
                    continue
                part = out.emit(statement.op, *args, **statement.attrs)
                if statement in running:
                    with out.acting(Role.PARTIAL):  # NumPy leaves the order of this sum open
                        body.yields.append(out.emit(ops.add, running[statement], part))
                else:
                    part.name, part.hint = statement.result.name, statement.result.hint
                    parts[statement.result] = part
            with out.acting(Role.PARTIAL):
                for var, whole in zip(stored, wholes):
                    item = out.emit(indexing.load, parts[var], 0, pattern="i")
                    out.emit(indexing.store, whole, item, row, pattern="i")
        totals = self.cloned([statement.result for statement in sums])
        out.add(control.FOR, [0, count, 1, *firsts], totals, [body])
        self.bind(stored, wholes)

    def scatter(self, statement: Statement, target: Var, values: Var, places: Var) -> None:
        out, shape = self.out, shape_of(places)
        lengths: Any = shape
        with out.acting(Role.PARTIAL):
            for at in np.ndindex(*lengths):
                value, place = (
                    out.emit(indexing.load, x, *at, pattern="i" * len(at)) for x in (values, places)
                )
                attrs = {**statement.attrs, "pattern": "i"}
                out.add(
                    statement.op, [target, value, place], [], attrs=attrs, checked=statement.checked
                )
