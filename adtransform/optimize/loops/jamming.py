"""Reorder the iterations of loops that are independent, once derivatives have been taken.

A reverse sweep counts down, but forwards is faster wherever the order does not matter. And an inner
recurrence waits for its own last step, so several iterations of the loop around it go through it
side by side:

    for i in range(0, n, 4):
        for j in range(m):
            p0, p1, p2, p3 = p0 * t0, p1 * t1, p2 * t2, p3 * t3
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.dependence import Dependence, dependences, is_open_sum
from adtransform.analysis.extents import cost, hot_statements
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Operand, Role, Statement, Var, dtype_of, is_array
from adtransform.ir.types import PY_INT, Scalar
from adtransform.ir.units import Duplicator
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.journals import has_effects

_LANES = 4
_LONGEST_RECURRENCE = 12  # in cheap operations: a longer one keeps the processor busy alone
_LARGEST_BODY = 80  # statements


def _is_independent(loop: Statement, aliases: Aliases) -> bool:
    (body,) = loop.blocks
    found = dependences(loop, aliases).values()
    return body.yields[0] is True and Dependence.CARRIED not in found and not has_effects(body)


def run_forwards(function: Block) -> Block:
    aliases = Aliases(function)
    for loop in function.walk():
        if loop.op is control.FOR and loop.attrs.get("backwards"):
            (body,) = loop.blocks
            if all(is_open_sum(body, p) for p in body.params[1:]) and _is_independent(
                loop, aliases
            ):
                loop.attrs = {**loop.attrs, "backwards": False}
    return function


def jam_recurrences(function: Block) -> Block:
    """Requires `expand_forms`, after which every loop counts in ones."""
    return _Jammer(function).run(function)


def _is_short_recurrence(loop: Statement) -> bool:
    (body,) = loop.blocks
    is_scalar = not any(s.blocks or any(map(is_array, s.results)) for s in body.statements)
    return (
        is_scalar
        and sum(map(cost, body.statements)) <= _LONGEST_RECURRENCE
        and any(
            isinstance(p.type, Scalar) and dtype_of(p).kind in "fc" and not is_open_sum(body, p)
            for p in body.params[1:]
        )
    )


class _Jammer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.aliases, self.hot = Aliases(function), hot_statements(function)

    def visit(self, loop: Statement) -> None:
        is_candidate = loop.op is control.FOR and loop in self.hot and "parallel" not in loop.attrs
        if is_candidate and (plan := self.plan(loop)):
            self.jam(loop, *plan)
        else:
            self.keep(loop)

    def plan(self, loop: Statement) -> tuple[set[Statement], list[Statement]] | None:
        """The inner loops to share, and the statements that need the iteration before."""
        (body,) = loop.blocks
        inner = [
            s for s in body.statements if s.op is control.FOR and s.blocks[0].yields[0] is True
        ]
        if not any(map(_is_short_recurrence, inner)) or len([*body.walk()]) > _LARGEST_BODY:
            return None
        if any(statement.op is control.ROUTINE for statement in body.walk()):
            return None
        moving, waiting, late = set(body.params), set(body.params[1:]), []
        for statement in body.statements:
            if statement.reads(moving) or any(is_array(r) and r.mutable for r in statement.results):
                moving.update(statement.results)
            if statement.reads(waiting):
                waiting.update(statement.results)
                late.append(statement)
        shared = {s for s in inner if s not in late and not any(x in moving for x in s.args[:2])}
        is_pure = all(
            not s.blocks and s.op.effect is Effect.NONE and not any(map(is_array, s.args))
            for s in late
        )
        if (
            is_pure
            and any(map(_is_short_recurrence, shared))
            and _is_independent(loop, self.aliases)
        ):
            return shared, late
        return None

    def jam(self, loop: Statement, shared: set[Statement], late: list[Statement]) -> None:
        out, (body,), (start, stop, _, *firsts) = self.out, loop.blocks, self.values(loop.args)
        lanes = [Duplicator(self, body) for _ in range(_LANES)]
        with out.acting(Role.PARTIAL):
            trips = out.emit(ops.maximum, out.emit(ops.subtract, stop, start), 0)
            groups = out.emit(ops.floor_divide, trips, _LANES)
            rest = out.emit(ops.add, start, out.emit(ops.multiply, groups, _LANES))
        with out.block([Var(PY_INT, hint="group"), *(p.clone() for p in body.params[1:])]) as new:
            with out.acting(Role.PARTIAL):
                first = out.emit(ops.add, start, out.emit(ops.multiply, new.params[0], _LANES))
                for number, lane in enumerate(lanes):
                    out.add(ops.add, [first, number], lane.cloned(body.params[:1]))
            for statement in body.statements:
                if statement in shared:
                    self.side_by_side(statement, lanes)
                elif statement not in late:
                    for lane in lanes:
                        lane.inline(Block(statements=[statement]))
            carried: list[Operand] = [*new.params[1:]]
            for lane in lanes:
                lane.env.update(zip(body.params[1:], carried))
                carried = lane.inline(Block([], late, body.yields[1:]))
            new.yields = [True, *carried]
        jammed = self.restate(
            loop, [0, groups, 1, *firsts], Duplicator(self, body).cloned(loop.results), [new]
        )
        self.restate(
            loop, [rest, stop, 1, *jammed.results], self.cloned(loop.results), [self.nested(body)]
        )

    def side_by_side(self, loop: Statement, lanes: list[Duplicator]) -> None:
        (body,), counter = loop.blocks, loop.blocks[0].params[0].clone()
        firsts = [first for lane in lanes for first in lane.values(loop.args[3:])]
        params = [param for lane in lanes for param in lane.cloned(body.params[1:])]
        with self.out.block([counter, *params]) as new:
            new.yields = [True]
            for lane in lanes:
                lane.env[body.params[0]] = counter
                new.yields += lane.inline(body)[1:]
        results = [result for lane in lanes for result in lane.cloned(loop.results)]
        self.restate(loop, lanes[0].values(loop.args[:3]) + firsts, results, [new])
