"""Copy a recorded program with its handlers inlined, and the rest of it as their continuations.

    w = ask(proposal)            slope = gradient(lambda w: (w * x - y) ** 2)(proposal)
    total += (w * x - y) ** 2    =>    w = proposal - rate * slope
                                 total += (w * x - y) ** 2

Each call of `future_loss` or `resume` becomes a copy of what follows the choice.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

from adtransform.choice import scopes, undoing
from adtransform.choice.outcomes import (
    check_places,
    loss_block,
    no_result,
    only_loss,
    refuse_borrowed,
)
from adtransform.choice.outline import Outline
from adtransform.choice.recording import Question, continuation
from adtransform.choice.showing import source_of
from adtransform.choice.walking import LOCAL_ADVICE, Goal, Walk
from adtransform.frontend import extension
from adtransform.frontend.extension import Builtin, Packer, Showable, Value
from adtransform.ir import control
from adtransform.ir.nodes import Block, Op, Operand, Statement, Var
from adtransform.ir.types import PY_BOOL, PY_FLOAT, refreshed
from adtransform.primitives import arrays

DEEPEST_DERIVATIVES = 6  # each one multiplies the size of the code
_FEW = 2  # later choices, whose copies are quicker to run than a routine


class Run(Walk):
    routine: control.Label | None = None  # the future of the choice being answered, if shared

    def enter_handler(self, statement: Statement) -> tuple[Operand, Value, Showable]:
        """Set the shared state as the program left it, and make the handler's first arguments."""
        question = self.outline.questions[statement]
        incurred, nested, *rest = self.values(statement.args)
        held = len(self.state.new_leaves())
        self.state.unpack(self.goal.packer, rest[question.totals :][:held])
        proposal = question.proposed(self.cx, rest[question.totals + held :])
        live = self.captured(self.outline.live_after(statement))

        def future_loss(value: Value) -> Operand:
            owed = self.cx.binary(operator.sub, 0.0, nested)
            totals = [0.0 if k else owed for k in range(question.totals)]
            shared = self.state.pack(Packer(self.cx))
            results = [*totals, *shared, *question.answer_leaves(self.cx, value)]
            amount = self.look_ahead(statement, {**live, **dict(zip(statement.results, results))})
            # The future of an inner handler ends with that one's total, which has not been zeroed.
            is_inner_total = self.goal.is_borrowed and not question.local
            return scopes.add(self.cx, amount, owed) if is_inner_total else amount

        show = functools.partial(source_of, self.cx, proposal)
        return incurred, proposal, Showable(continuation(self.cx, future_loss), show)

    def look_ahead(self, statement: Statement, values: Mapping[Var, Operand]) -> Operand:
        """The loss of the rest of the program, from a run that leaves no trace."""
        cx, question = self.cx, self.outline.questions[statement]
        if extension.open_derivatives(cx) > DEEPEST_DERIVATIVES:
            cx.out.location = question.location
            raise cx.error(
                f"this choice is inside the derivatives of {DEEPEST_DERIVATIVES} earlier ones",
                f"Choose all the values at once, as a tuple. Or: {LOCAL_ADVICE}",
            )

        imagine = functools.partial(self.imagine, statement)
        if self.routine:
            results = [values[var] for var in statement.results]
            return self.call(control.RECURSE, self.routine, [True, *results])
        loops = self.outline.loops_around(statement, question.local)
        if all(map(self.outline.is_unrolled, loops)):
            return imagine(values)
        return self.recursively(statement, loops, values, imagine)

    def imagine(self, statement: Statement, values: Mapping[Var, Operand]) -> Operand:
        cx, question = self.cx, self.outline.questions[statement]
        goal = replace(self.goal, packer=Packer(cx), local=question.local, is_imagined=True)
        run = self.fork(values, goal)
        block = loss_block(cx, lambda: run.finish_after(statement, run.values(statement.results)))
        return undoing.without_trace(cx, self.answer_outer_choices(block, question))

    def must_split(self, statement: Statement) -> bool:
        return super().must_split(statement) or self.can_share(statement)

    def can_share(self, statement: Statement) -> bool:
        """Whether what follows a choice can be the same code as its own `future_loss`."""
        outline, question = self.outline, self.outline.questions.get(statement)
        if not question or not self.goal.is_imagined or outline.split or outline.handling.outer:
            return False
        return (
            not question.is_differentiated
            and question.local is self.goal.local
            and not outline.loops_around(statement, question.local)
            and sum(later in outline.questions for later in outline.after(statement)) > _FEW
        )

    def answer_with_shared_future(self, statement: Statement) -> Operand:
        """One routine serves as both, or else each choice in a row would double the code."""
        live, label = self.captured(self.outline.live_after(statement)), control.Label("future")
        asking, run = self.fork(self.env), self.fork(live)
        asking.routine = label
        is_answered = Var(PY_BOOL, "is_answered")
        given = [Var(refreshed(var.type), var.name, var.hint) for var in statement.results]
        with self.out.block([is_answered, *given]) as body:
            with self.out.block() as asked:
                asking.answer_in_place(statement)
                asked.yields = asking.values(statement.results)
            results = run.cloned(statement.results)
            self.out.add(control.IF, [is_answered], results, [Block(yields=[*given]), asked])
            values = {**live, **dict(zip(statement.results, results))}
            future = extension.explore(self.cx, lambda: self.imagine(statement, values))
            extension.adopt(self.cx, future)
            body.yields = [future.value if future.finishes else 0.0]
        blank = [arrays.stand_in(self.cx.out, var.type) for var in given]
        return self.call(control.ROUTINE, label, [False, *blank], body)

    def call(self, op: Op, label: control.Label, args: Sequence[Operand], *body: Block) -> Var:
        amount = Var(PY_FLOAT, hint="future_loss")
        amount.varied = True
        self.out.add(op, args, [amount], body, {"label": label})
        return amount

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
                run = Run(
                    cx,
                    outline,
                    Goal(functools.partial(only_loss, cx), Packer(cx), is_borrowed=True),
                )
                block = loss_block(cx, lambda: run.finish(outline.block))  # noqa: B023
        return block

    def answer_in_place(self, statement: Statement) -> None:
        """For a handler that ends by resuming: what it resumes with is the answer."""
        cx, question = self.cx, self.outline.questions[statement]

        def run() -> list[Operand]:
            mark = extension.writes_so_far(cx)
            value = question.call_handler(
                cx, *self.enter_handler(statement), Builtin(continuation(cx, lambda answer: answer))
            )
            leaves = [*self.state.pack(self.goal.packer), *question.answer_leaves(cx, value)]
            cx.undo(mark, older_than=self.state.horizon)
            return [*self.values(statement.args[2:][: question.totals]), *leaves]

        path = extension.explore(cx, run)
        results = extension.adopt(cx, path)
        if not path.finishes:
            results = [arrays.stand_in(cx.out, var.type) for var in statement.results]
        self.bind(statement.results, results)

    def answer_and_finish(self, statement: Statement) -> Value:
        cx, question = self.cx, self.outline.questions[statement]
        if self.can_share(statement):
            return no_result(cx), self.answer_with_shared_future(statement)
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

        return question.call_handler(cx, *arguments, Builtin(continuation(cx, resume)))
