"""Copy what follows a point of a recorded program.

That is the rest of its block, of the loops and branches around it, and of the program. A copy that
comes round a loop to its own start becomes a routine. Derivatives cannot nest without limit, so
where one lies between, the loop is unrolled instead.
"""

from __future__ import annotations

import abc
import itertools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Self

from adtransform.choice.copying import Copier
from adtransform.choice.outcomes import no_result, refuse_inside
from adtransform.choice.outline import Outline, ends
from adtransform.choice.recording import ASK
from adtransform.choice.scopes import END, Scope
from adtransform.choice.state import Retry
from adtransform.frontend import extension
from adtransform.frontend.extension import Context, Packer, Unreachable, Value
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement, Var
from adtransform.ir.types import Opaque
from adtransform.primitives import verbatim

_MOST_PASSES = 8
LOCAL_ADVICE = "Wrap each step in local(), so that its choice sees only that step's losses."


@dataclass(frozen=True, eq=False)
class Goal:
    """Where a run stops, and what it gives. Outcomes are pairs of a result and a loss."""

    outcome: Callable[[Sequence[Operand], Packer], Value]  # from what the whole program yields
    packer: Packer  # knows which copies of shared objects stand for which
    local: Scope | None = None  # it stops early, where this ends
    is_imagined: bool = False  # it is in a future_loss
    is_borrowed: bool = False  # the program is really the future of an inner handler's choice
    # How many derivatives were open when each of the continuations being copied began.
    active: dict[Hashable, int] = field(default_factory=dict)


class Walk(Copier, abc.ABC):
    """One copy of part of a recorded program."""

    def __init__(self, cx: Context, outline: Outline, goal: Goal) -> None:
        super().__init__(cx.out, outline.outside)
        self.cx, self.outline, self.goal = cx, outline, goal
        self.state = outline.handling.state

    def fork(self, values: Mapping[Var, Operand], goal: Goal | None = None) -> Self:
        run = type(self)(self.cx, self.outline, goal or self.goal)
        run.bind(list(values), list(values.values()))
        return run

    @abc.abstractmethod
    def answer_in_place(self, statement: Statement) -> None:
        """Bind the results of a choice whose handler ends by resuming."""

    @abc.abstractmethod
    def answer_and_finish(self, statement: Statement) -> Value:
        """The outcome of a choice and all that follows it."""

    def captured(self, live: Sequence[Var]) -> dict[Var, Operand]:
        return {var: self.env[var] for var in live if var in self.env}

    def visit(self, statement: Statement) -> None:
        self.cx.spend()
        if statement in self.outline.questions:
            self.answer_in_place(statement)
        elif statement.op is not END or statement.attrs["scope"].seen_by.intersection(
            self.outline.handling.enclosing
        ):
            self.keep(statement)

    def must_split(self, statement: Statement) -> bool:
        return statement in self.outline.split or ends(statement, self.goal.local)

    def finish(self, block: Block, parent: Statement | None = None) -> Value:
        """The outcome of running `block`, and then whatever follows its `parent`."""
        for statement in block.statements:
            with self.out.acting(statement.role, statement.location):
                if self.must_split(statement):
                    return self.split(statement)
                self.visit(statement)
            if statement.op is verbatim.throw or statement.attrs.get("unseen"):
                raise Unreachable
        yields = self.values(block.yields)
        if parent is None:
            return self.goal.outcome(yields, self.goal.packer)
        if parent.op in (control.IF, control.ROUTINE):
            return self.finish_after(parent, yields)
        if parent.op is control.FOR:
            index, step = self.values([parent.blocks[0].params[0], parent.args[2]])
            yields.insert(1, self.cx.binary(operator.add, index, step))
        return self.iterate(parent, yields)

    def finish_after(self, statement: Statement, results: Sequence[Operand]) -> Value:
        self.bind(statement.results, results)
        place = self.outline.places[statement]
        return self.finish(place.rest, place.parent)

    def split(self, statement: Statement) -> Value:
        args = self.values(statement.args)
        if statement.op is END:
            return no_result(self.cx), args[0]
        if statement.op is ASK:
            return self.answer_and_finish(statement)
        if statement.op is control.FOR:
            return self.iterate(statement, [True, args[0], *args[3:]])
        if statement.op is control.WHILE:
            return self.iterate(statement, args)
        if self.outline.is_loop(routine := self.outline.routines.get(statement, statement)):
            return self.iterate(routine, [True, *args])
        if statement.op is not control.IF:
            refuse_inside(self.cx, statement)
        known = dict(self.env)
        return extension.branch(
            self.cx,
            args[0],
            lambda: self.fork(known).finish(statement.blocks[0], statement),
            lambda: self.fork(known).finish(statement.blocks[1], statement),
        )

    def iterate(self, loop: Statement, entry: Sequence[Operand]) -> Value:
        """Finish from the head of a loop. `entry`: whether to go on, then the body's arguments."""
        live = self.captured(self.outline.live_in(loop))
        if not self.must_split(loop):
            return self.fork(live).remaining_iterations(loop, entry)
        if not self.outline.is_unrolled(loop):
            return self.recursively(
                (loop, self.goal),
                [loop],
                {**live, **dict(zip(loop.blocks[0].params, entry[1:]))},
                lambda values, go_on: self.fork(values).iteration(loop, go_on),
                entry[0],
            )
        bounds = [entry[1], *self.values(loop.args[1:3])] if loop.op is control.FOR else []
        if not bounds or any(isinstance(bound, Var) for bound in bounds):
            self.cx.out.location = loop.location
            self.refuse_endless([bound for bound in bounds if isinstance(bound, Var)])
        values = {**live, **dict(zip(loop.blocks[0].params, entry[1:]))}
        return self.fork(values).iteration(loop, entry[0])

    def refuse_endless(self, bounds: Sequence[Var]) -> NoReturn:
        self.cx.prefer_constant(*bounds)
        self.cx.refuse(
            "the number of iterations here must be known in advance, because a handler "
            "differentiates through the later choices, or nests their results",
            f"Loop over a range of fixed length. Or: {LOCAL_ADVICE}",
        )

    def iteration(self, loop: Statement, go_on: Operand) -> Value:
        cx, (body,), known = self.cx, loop.blocks, dict(self.env)
        carried = self.values(body.params)

        def within_bounds() -> Operand:
            if loop.op is not control.FOR:
                return True
            stop, step = self.values(loop.args[1:3])
            left = cx.binary(operator.sub, stop, carried[0])
            return cx.binary(operator.gt, cx.binary(operator.mul, left, step), 0)

        return extension.branch(
            cx,
            extension.branch(cx, go_on, within_bounds, lambda: False),
            lambda: self.fork(known).finish(body, loop),
            lambda: self.fork(known).finish_after(loop, carried[loop.op is control.FOR :]),
        )

    def remaining_iterations(self, loop: Statement, entry: Sequence[Operand]) -> Value:
        args = list(entry)
        if loop.op is control.FOR:
            go_on, start, *carried = entry
            stop, step = self.values(loop.args[1:3])
            args = [start, extension.select(self.cx, go_on, stop, start), step, *carried]
        body = self.nested(loop.blocks[0])
        results = self.restate(loop, args, self.cloned(loop.results), [body]).results
        return self.finish_after(loop, results)

    def recursively(
        self,
        key: Hashable,
        loops: Sequence[Statement],
        values: Mapping[Var, Operand],
        run: Callable[..., Value],
        *extra: Operand,
    ) -> Value:
        """`run(values, *extra)`, as a routine if `loops` bring it back here."""
        cx, active, depth = self.cx, self.goal.active, extension.open_derivatives(self.cx)
        if active.get(key, depth) < depth:
            self.unroll(loops)
        passes = itertools.count()
        passed = [self.as_argument(var, value) for var, value in values.items()]
        names = [f"{v.name or v.hint or 'value'}_{k}" for k, v in enumerate(values)]
        names += [f"go_on_{k}" for k in range(len(extra))]

        def body(given: Mapping[str, Value]) -> Value:
            if next(passes) > _MOST_PASSES:  # a handler wraps the result anew at each depth
                self.unroll(loops)
            received = list(given.values())
            return run(dict(zip(values, received)), *received[len(values) :])

        is_first, active[key] = key not in active, depth
        try:
            bound = dict(zip(names, [*passed, *extra]))
            return extension.call_recursive(cx, key, "carry_on", bound, body)
        finally:
            if is_first:
                del active[key]

    def unroll(self, loops: Sequence[Statement]) -> NoReturn:
        self.outline.handling.unrolled.update(loop.location for loop in loops)
        raise Retry(self.state)

    def as_argument(self, var: Var, value: Operand) -> Operand:
        """To the front end a constant object and a variable are different kinds of value."""
        if isinstance(value, Var) or not isinstance(var.type, Opaque):
            return value
        return verbatim.extract.emit(self.out, ("{0}", [value]), [var.type])[0]
