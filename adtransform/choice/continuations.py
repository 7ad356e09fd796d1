"""Copy a recorded program with its handlers inlined, and the rest of it as their continuations.

    w = ask(proposal)            slope = gradient(lambda w: (w * x - y) ** 2)(proposal)
    total += (w * x - y) ** 2    =>    w = proposal - rate * slope
                                 total += (w * x - y) ** 2

Each call of `future_loss` or `resume` becomes a copy of what follows the choice: the rest of its
block, of the loops and branches around it, and of the program. A continuation that comes round a
loop to its own start becomes a routine. Derivatives cannot nest without limit, so there the loop
is unrolled instead.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from adtransform.choice import scopes, undoing
from adtransform.choice.copying import Copier
from adtransform.choice.outline import Outline, ends
from adtransform.choice.recording import ASK, Question, copied, one_argument
from adtransform.choice.scopes import END, Scope
from adtransform.choice.showing import source_of
from adtransform.choice.state import Retry
from adtransform.frontend import containers, inlining, operators, regions
from adtransform.frontend.context import Context, Unreachable
from adtransform.frontend.local_derivatives import Showable
from adtransform.frontend.replay import Traced
from adtransform.frontend.templates import Packer
from adtransform.frontend.values import Builtin, Value
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement, Var
from adtransform.ir.types import Opaque
from adtransform.primitives import verbatim

DEEPEST_DERIVATIVES = 6  # each one multiplies the size of the code
LOCAL_ADVICE = "Wrap each step in local(), so that its choice sees only that step's losses."


@dataclass(frozen=True, eq=False)
class Goal:
    """Where a run stops, and what it gives. Outcomes are pairs of a result and a loss."""

    outcome: Callable[[Sequence[Operand], Packer], Value]  # from what the whole program yields
    packer: Packer  # knows which copies of shared objects stand for which
    local: Scope | None = None  # it stops early, where this ends
    is_borrowed: bool = False  # the program is really the future of an inner handler's choice
    # How many derivatives were open when each of the continuations being copied began.
    active: dict[Hashable, int] = field(default_factory=dict)


class Run(Copier):
    """One copy of part of a recorded program."""

    def __init__(self, cx: Context, outline: Outline, goal: Goal) -> None:
        super().__init__(cx.out, outline.outside)
        self.cx, self.outline, self.goal = cx, outline, goal
        self.state = outline.handling.state

    def fork(self, values: Mapping[Var, Operand], goal: Goal | None = None) -> Run:
        run = Run(self.cx, self.outline, goal or self.goal)
        run.bind(list(values), list(values.values()))
        return run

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

    def finish(self, block: Block, parent: Statement | None = None) -> Value:
        """The outcome of running `block`, and then whatever follows its `parent`."""
        for statement in block.statements:
            with self.out.acting(statement.role, statement.location):
                if statement in self.outline.split or ends(statement, self.goal.local):
                    return self.split(statement)
                self.visit(statement)
            if statement.op is verbatim.throw or statement.attrs.get("unseen"):
                raise Unreachable
        yields = self.values(block.yields)
        if parent is None:
            return self.goal.outcome(yields, self.goal.packer)
        if parent.op is control.IF:
            return self.finish_after(parent, yields)
        if parent.op is control.FOR:
            index, step = self.values([parent.blocks[0].params[0], parent.args[2]])
            yields.insert(1, operators.binary(self.cx, operator.add, index, step))
        return self.iterate(parent, yields)

    def finish_after(self, statement: Statement, results: Sequence[Operand]) -> Value:
        self.bind(statement.results, results)
        place = self.outline.places[statement]
        return self.finish(place.rest, place.parent)

    def split(self, statement: Statement) -> Value:
        args = self.values(statement.args)
        if statement.op is END:
            return None, args[0]
        if statement.op is ASK:
            return self.answer_with_continuation(statement)
        if statement.op is control.FOR:
            return self.iterate(statement, [True, args[0], *args[3:]])
        if statement.op is control.WHILE:
            return self.iterate(statement, args)
        if statement.op is not control.IF:
            refuse_inside(self.cx, statement)
        known = dict(self.env)
        return regions.branch(
            self.cx,
            args[0],
            lambda: self.fork(known).finish(statement.blocks[0], statement),
            lambda: self.fork(known).finish(statement.blocks[1], statement),
        )

    def iterate(self, loop: Statement, entry: Sequence[Operand]) -> Value:
        """Finish from the head of a loop. `entry`: whether to go on, then the body's arguments."""
        live = self.captured(self.outline.live_in(loop))
        if loop not in self.outline.split and not ends(loop, self.goal.local):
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
            "each choice in this loop is made by differentiating through the later ones, "
            "so the number of iterations must be known in advance",
            f"Loop over a range of fixed length. Or: {LOCAL_ADVICE}",
        )

    def iteration(self, loop: Statement, go_on: Operand) -> Value:
        cx, (body,), known = self.cx, loop.blocks, dict(self.env)
        carried = self.values(body.params)

        def within_bounds() -> Operand:
            if loop.op is control.WHILE:
                return True
            stop, step = self.values(loop.args[1:3])
            left = operators.binary(cx, operator.sub, stop, carried[0])
            return operators.binary(
                cx, operator.gt, operators.binary(cx, operator.mul, left, step), 0
            )

        return regions.branch(
            cx,
            regions.branch(cx, go_on, within_bounds, lambda: False),
            lambda: self.fork(known).finish(body, loop),
            lambda: self.fork(known).finish_after(loop, carried[loop.op is control.FOR :]),
        )

    def remaining_iterations(self, loop: Statement, entry: Sequence[Operand]) -> Value:
        args = list(entry)
        if loop.op is control.FOR:
            go_on, start, *carried = entry
            stop, step = self.values(loop.args[1:3])
            args = [start, operators.select(self.cx, go_on, stop, start), step, *carried]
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
        cx, active, depth = self.cx, self.goal.active, self.open_derivatives()
        if all(map(self.outline.is_unrolled, loops)):
            return run(values, *extra)
        if active.get(key, depth) < depth:
            self.outline.handling.unrolled.update(loop.location for loop in loops)
            raise Retry(self.state)
        passed = [self.as_argument(var, value) for var, value in values.items()]
        names = [f"{v.name or v.hint or 'value'}_{k}" for k, v in enumerate(values)]
        names += [f"go_on_{k}" for k in range(len(extra))]

        def body(given: Mapping[str, Value]) -> Value:
            received = list(given.values())
            return run(dict(zip(values, received)), *received[len(values) :])

        is_first, active[key] = key not in active, depth
        try:
            bound = dict(zip(names, [*passed, *extra]))
            return inlining.call_recursive(cx, key, "carry_on", bound, body)
        finally:
            if is_first:
                del active[key]

    def as_argument(self, var: Var, value: Operand) -> Operand:
        """To the front end a constant object and a variable are different kinds of value."""
        if isinstance(value, Var) or not isinstance(var.type, Opaque):
            return value
        return verbatim.extract.emit(self.out, ("{0}", [value]), [var.type])[0]

    def open_derivatives(self) -> int:
        return sum(isinstance(request, Traced) for request in self.cx.requests)

    def enter_handler(self, statement: Statement) -> tuple[Operand, Value, Showable]:
        """Set the shared state as the program left it, and make the handler's first arguments."""
        question = self.outline.questions[statement]
        incurred, nested, *rest = self.values(statement.args)
        held = len(self.state.new_leaves())
        self.state.unpack(self.goal.packer, rest[question.totals :][:held])
        proposal = question.proposed(self.cx, rest[question.totals + held :])
        live = self.captured(self.outline.live_after(statement))

        def future_loss(value: Value) -> Operand:
            owed = operators.binary(self.cx, operator.sub, 0.0, nested)
            totals = [0.0 if k else owed for k in range(question.totals)]
            shared = self.state.pack(Packer(self.cx))
            results = [*totals, *shared, *question.answer_leaves(self.cx, value)]
            amount = self.look_ahead(statement, {**live, **dict(zip(statement.results, results))})
            # The future of an inner handler ends with that one's total, which has not been zeroed.
            is_inner_total = self.goal.is_borrowed and not question.local
            return scopes.add(self.cx, amount, owed) if is_inner_total else amount

        show = functools.partial(source_of, self.cx, proposal)
        return incurred, proposal, Showable(one_argument(self.cx, future_loss), show)

    def look_ahead(self, statement: Statement, values: Mapping[Var, Operand]) -> Operand:
        """The loss of the rest of the program, from a run that leaves no trace."""
        cx, question = self.cx, self.outline.questions[statement]
        if self.open_derivatives() > DEEPEST_DERIVATIVES:
            cx.out.location = question.location
            raise cx.error(
                f"this choice is inside the derivatives of {DEEPEST_DERIVATIVES} earlier ones",
                f"Choose all the values at once, as a tuple. Or: {LOCAL_ADVICE}",
            )

        def imagine(given: Mapping[Var, Operand]) -> Operand:
            goal = replace(self.goal, outcome=_only_loss, packer=Packer(cx), local=question.local)
            run = self.fork(given, goal)
            block = _loss_block(
                cx, lambda: run.finish_after(statement, run.values(statement.results))
            )
            return undoing.without_trace(cx, self.answer_outer_choices(block, question))

        loops = self.outline.loops_around(statement, question.local)
        return self.recursively(statement, loops, values, imagine)

    def answer_outer_choices(self, block: Block, question: Question) -> Block:
        """An outer handler cannot take the rest of its own program from inside a `future_loss`.

        It is given the rest of that future instead, where that has the same losses.
        """
        cx, handling = self.cx, self.outline.handling
        for outer in reversed(handling.enclosing):
            outline = Outline(block, outer)
            for each in outline.questions.values():
                if each.local and each.local not in handling.outer:
                    continue
                if question.local or handling.outer[-1].handling is not outer:
                    refuse_borrowed(cx, each)
                handling.borrowed = each
            if outline.questions:
                check_places(cx, outline)
                run = Run(cx, outline, Goal(_only_loss, Packer(cx), is_borrowed=True))
                block = _loss_block(cx, lambda: run.finish(outline.block))  # noqa: B023
        return block

    def answer_in_place(self, statement: Statement) -> None:
        """For a handler that ends by resuming: what it resumes with is the answer."""
        cx, question = self.cx, self.outline.questions[statement]

        def run() -> list[Operand]:
            mark = len(cx.trail)
            value = question.call_handler(
                cx, *self.enter_handler(statement), Builtin(one_argument(cx, lambda answer: answer))
            )
            leaves = [*self.state.pack(self.goal.packer), *question.answer_leaves(cx, value)]
            cx.undo(mark, older_than=self.state.horizon)
            return [*self.values(statement.args[2:][: question.totals]), *leaves]

        path = regions.explore(cx, run)
        results = regions.adopt(cx, path)
        if not path.finishes:
            results = [Packer(cx).stand_in(var.type) for var in statement.results]
        self.bind(statement.results, results)

    def answer_with_continuation(self, statement: Statement) -> Value:
        cx, question = self.cx, self.outline.questions[statement]
        if question.is_tail:
            self.answer_in_place(statement)
            return self.finish_after(statement, self.values(statement.results))
        arguments = self.enter_handler(statement)
        live = self.captured(self.outline.live_after(statement))
        fork = undoing.Fork(cx, self.outline, statement, live)
        totals = self.values(statement.args[2:][: question.totals])

        def resume(value: Value) -> Value:
            answer = question.answer_leaves(cx, value)
            run = self.fork(fork.own_copy())
            results = [*totals, *self.state.pack(self.goal.packer), *answer]
            return run.finish_after(statement, results)

        return question.call_handler(cx, *arguments, Builtin(one_argument(cx, resume)))


def _only_loss(yields: Sequence[Operand], packer: Packer) -> Value:
    if not yields:
        raise Unreachable
    return None, yields[0]


def loss_in(cx: Context, outcome: Value) -> Operand:
    """The loss in what a handler returns, which is passed on when it is not the outermost."""

    def second(pair: Value) -> Operand:
        if not isinstance(pair, tuple) or len(pair) != 2:
            cx.refuse(
                "a handler of this choice does not return a pair of a result and a loss",
                "Return what resume returns.",
            )
        return regions.dispatch(
            cx, containers.get_item(cx, pair, 1), lambda amount: scopes.as_loss(cx, amount)
        )

    return regions.dispatch(cx, outcome, second)


def _loss_block(cx: Context, run: Callable[[], Value]) -> Block:
    """A block that yields the loss of an outcome, or nothing if it never finishes."""
    path = regions.explore(cx, lambda: loss_in(cx, run()))
    if path.refusal:
        raise path.refusal
    path.scope.block.yields = [path.value] * path.finishes
    return path.scope.block


def check_places(cx: Context, outline: Outline) -> None:
    for statement in outline.questions:
        for region in list(outline.chain(statement))[1:]:
            if region.op not in (control.IF, *control.LOOPS):
                cx.out.location = statement.location
                refuse_inside(cx, region)


def refuse_inside(cx: Context, region: Statement) -> NoReturn:
    if region.op is control.ROUTINE and not region.attrs.get("checkpoint"):
        cx.prefer_constant(*region.args)
        what, advice = "a recursion whose depth is only known at run time", "Write it as a loop."
    elif region.op is control.ATTEMPT:
        what, advice = "this try statement", "Make the choice before it."
    else:
        what = "a derivative, a checkpoint or a function with a custom rule"
        advice = "Make the choice before it and pass in the answer, or put the handle inside."
    cx.refuse(f"a choice cannot be resumed from inside {what}", advice)


def refuse_borrowed(cx: Context, question: Question) -> NoReturn:
    cx.out.location = question.location
    cx.refuse(
        "this choice is made inside the future_loss of an inner handler, "
        "from where it cannot see the rest of its own handler's program",
        "Give both operations to one handle(program, {...}), or wrap the choice in local().",
    )


def result_leaves(cx: Context, outline: Outline, leaves: Sequence[Operand]) -> Sequence[Operand]:
    """A later resumption may put the program's arrays back as they were."""
    return copied(cx, leaves) if outline.split else leaves
