"""Translate a choice to a statement, for `continuations` to replace.

    *totals, *state, *answer = ask(incurred, nested, *totals, *state, *proposal)

`totals` are those that the choice can see, which `future_loss` starts again from zero. `incurred`
is all the loss so far, and `nested` is the part that inner handled programs have yet to pass on.

The code after a choice needs the kind of its answer, which only the handler knows. So the handler
is first translated on its own, to see what it passes to `future_loss` and `resume`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from adtransform.choice import scopes
from adtransform.choice.scopes import Marker, Scope
from adtransform.choice.state import Retry, SharedState
from adtransform.errors import Location
from adtransform.frontend import extension
from adtransform.frontend.extension import (
    Abstract,
    Builtin,
    Cell,
    Context,
    Packer,
    Showable,
    Site,
    Unreachable,
    Value,
    abstract,
)
from adtransform.ir.nodes import Operand, Var, is_array
from adtransform.ir.types import PY_FLOAT
from adtransform.primitives import arrays, verbatim

if TYPE_CHECKING:
    from adtransform.choice.operations import Choice

ASK = Marker("ask")  # attrs["question"] describes it
_RESUMED = object()


@dataclass(eq=False)
class Handling:
    """One call of a handled program, and what the attempts to translate it have found out."""

    handlers: Mapping[Choice, Value]
    arguments: Sequence[Value]
    outer: tuple[Scope, ...]
    state: SharedState
    answers: dict[Site, Abstract] = field(default_factory=dict)  # that a trial did not foresee
    unrolled: set[Location | None] = field(default_factory=set)
    # A choice of an outer handler that was answered inside a future_loss of this one.
    borrowed: Question | None = None
    # The same from the outer handler's side, with its total once this one has returned.
    lent: tuple[Question, Operand] | None = None

    @property
    def enclosing(self) -> list[Handling]:
        return [s.handling for s in self.outer if s.kind == "handle" and s.handling]


@dataclass(eq=False)
class Question:
    """A place where a program makes a choice."""

    operation: Choice
    handling: Handling
    local: Scope | None  # the innermost one, at whose end its future stops
    totals: int
    proposal: Abstract
    position: extension.Position
    answer: Abstract = None
    # Whether the handler only ever ends in `return resume(...)`. The program can then carry on
    # where it is, and needs no continuation but for `future_loss`.
    is_tail: bool = True
    is_differentiated: bool = False  # whether the handler takes a derivative of `future_loss`

    @property
    def site(self) -> Site:
        return self.position.path, self.position.node

    @property
    def location(self) -> Location | None:
        return self.position.location

    def proposed(self, cx: Context, leaves: Sequence[Operand]) -> Value:
        return Packer(cx).rebuild(self.proposal, iter(leaves))

    def answer_leaves(self, cx: Context, value: Value) -> list[Operand]:
        state = self.handling.state
        wider = abstract.loosened(abstract.join(cx, self.answer, state.describe(value)))
        if wider != abstract.loosened(self.answer):
            self.handling.answers[self.site] = wider
            raise Retry(state)
        return copied(cx, Packer(cx).flatten(value, self.answer))

    def call_handler(self, cx: Context, incurred: Operand, *args: Value) -> Value:
        """Handlers run outside the program, so their own choices and losses go further out."""
        standing_in = Scope("handler", self.handling, Cell(incurred))
        with (
            scopes.inside(cx, [*self.handling.outer, standing_in]),
            extension.back_at(cx, self.position),
        ):
            return cx.call(self.handling.handlers[self.operation], args, {})


def copied(cx: Context, leaves: Sequence[Operand]) -> list[Operand]:
    """Copies that nothing writes cost nothing, since the optimiser drops them."""
    return [cx.emit(arrays.snapshot, leaf) if is_array(leaf) else leaf for leaf in leaves]


def ask(cx: Context, operation: Choice, proposal: Value) -> Value:
    handling, within = _find_handler(cx, operation)
    local = next((scope for scope in reversed(within) if scope.kind == "local"), None)
    seen = scopes.until_reset(within[within.index(local) :] if local else within)
    count = next((k for k, scope in enumerate(seen) if k and scope.handling), len(seen))
    incurred, nested = scopes.total_of(cx, within), scopes.total_of(cx, seen[count:])
    totals = [scope.total for scope in seen[:count]]
    if all(map(scopes.is_zero, [nested, *(cell.value for cell in totals)])):
        totals = []
    if local:
        local.seen_by.add(handling)

    state, packer = handling.state, Packer(cx)
    template = state.describe(proposal)
    question = Question(operation, handling, local, len(totals), template, extension.position(cx))
    offered = copied(cx, Packer(cx).flatten(proposal, template))
    args = [incurred, nested, *(cell.value for cell in totals), *state.pack(packer), *offered]
    _try_handler(cx, question, incurred, offered)

    sums = [Var(PY_FLOAT, cell.name) for cell in totals]
    held, answer = state.new_leaves(), abstract.new_leaves(question.answer)
    for total in sums:
        total.varied = True
    cx.out.add(ASK, args, [*sums, *held, *answer], attrs={"question": question})
    if question.answer is None:
        raise Unreachable
    cx.set_cells(dict(zip(totals, sums)))
    state.unpack(packer, held)
    return Packer(cx).rebuild(question.answer, iter(answer))


def _find_handler(cx: Context, operation: Choice) -> tuple[Handling, Sequence[Scope]]:
    """The innermost handling of `operation`, and the scopes from there on."""
    stack = scopes.open_scopes(cx)
    for position in reversed(range(len(stack))):
        scope = stack[position]
        if scope.kind == "handle" and scope.handling and operation in scope.handling.handlers:
            return scope.handling, stack[position:]
    cx.refuse(
        f"{operation.name} has no handler here",
        f"Run the program through handle(program, {{{operation.name}: handler}}).",
    )


def _try_handler(
    cx: Context, question: Question, incurred: Operand, offered: Sequence[Operand]
) -> None:
    """Find the template of the answer, and whether the handler resumes only as its last act."""
    state, transforms = question.handling.state, extension.open_transforms(cx)

    def note(value: Value) -> None:
        state.pack(Packer(cx))
        found = state.describe(value)
        question.answer = abstract.join(cx, question.answer, found) if question.answer else found

    def future_loss(value: Value) -> Var:
        note(value)
        question.is_differentiated |= extension.open_transforms(cx) > transforms
        (amount,) = verbatim.compute.emit(cx.out, ("0.0", []), [PY_FLOAT])
        amount.varied = True
        return amount

    def resume(value: Value) -> object:
        note(value)
        if extension.is_tail_call(cx, question.position):
            return _RESUMED
        give_up()

    def give_up(*_: Value) -> NoReturn:
        """What comes next in the handler needs the real continuation."""
        question.is_tail = False
        raise Unreachable

    def run() -> Value:
        proposal = question.proposed(cx, offered)
        future = Showable(continuation(cx, future_loss), give_up)
        return question.call_handler(
            cx, incurred, proposal, future, Builtin(continuation(cx, resume))
        )

    path = extension.explore(cx, run)
    question.is_tail &= not path.finishes or path.value is _RESUMED
    if known := question.handling.answers.get(question.site):
        question.answer = abstract.join(cx, question.answer, known)
    if known or not question.is_tail:  # the trial saw only some of the answers
        question.answer = abstract.loosened(question.answer)


def continuation(cx: Context, run: Callable[[Value], Value]) -> Callable[..., Value]:
    """`run`, for the handler that is about to start.

    The program carries on outside that handler: meeting the handler again is not recursion.
    """
    outside_the_handler = extension.way_out(cx)

    def carry_on(*args: Value, **kwargs: Value) -> Value:
        if len(args) != 1 or kwargs:
            cx.refuse(
                "future_loss and resume take one positional argument, which is the answer",
                "Put several values in a tuple.",
            )
        with outside_the_handler():
            return run(*args)

    return carry_on
