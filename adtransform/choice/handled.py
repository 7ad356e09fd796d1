"""`handle`: a program and its handlers, compiled together."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from adtransform.analysis.aliases import Aliases
from adtransform.api import Backend, Derivative
from adtransform.choice import memory, outcomes, scopes
from adtransform.choice.continuations import Run
from adtransform.choice.operations import Choice, choose
from adtransform.choice.outline import Outline
from adtransform.choice.recording import Handling
from adtransform.choice.scopes import Scope
from adtransform.choice.state import Retry, SharedState, reachable
from adtransform.choice.walking import Goal
from adtransform.frontend import extension
from adtransform.frontend.extension import (
    Abstract,
    Builtin,
    Context,
    Packer,
    Record,
    Unreachable,
    Value,
    abstract,
    intrinsic,
    is_opaque,
)
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Block, Operand, is_array
from adtransform.primitives import arrays
from adtransform.signatures import signature_of

Handler: TypeAlias = Callable[[Any, Callable[[Any], Any], Callable[[Any], Any]], Any]
_MOST_ATTEMPTS = 200


class Handled(Derivative):
    """A program with handlers for its choices. Calling it gives `(result, total_loss)`.

    It is compiled like a derivative of order zero, so it has `source`, and can be differentiated.
    """

    copies_arguments = False  # its handlers see to that

    def __init__(
        self, program: Callable[..., Any], handlers: Mapping[Choice, Handler], backend: Backend
    ) -> None:
        # A derivative insists on a parameter to differentiate by, and a program may have none.
        has_some = _has_positional(program)
        super().__init__(program if has_some else _call_handled, order=0, backend=backend)
        if not has_some:
            self.primal_signature = self.signature = self.__signature__ = signature_of(program)
        self.program_as_written, self.handlers = program, types.MappingProxyType(handlers)
        self.primal = types.MethodType(_call_handled, self)
        self.__name__ = self.__qualname__ = getattr(program, "__name__", "program")
        subject = self.__name__ if self.__name__.isidentifier() else "program"
        self.name = f"{subject}_handled"
        self.description = self.__doc__ = f"The result and the total loss of {subject}."

    def __repr__(self) -> str:
        return f"<Handled {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Handled, (self.program_as_written, dict(self.handlers), self.backend)


def handle(
    program: Callable[..., Any],
    handlers: Handler | Mapping[Choice, Handler],
    *,
    backend: Backend = "auto",
) -> Handled:
    """`program`, with its choices made by a handler for `choose`, or by one for each operation.

    A handler is called as `handler(proposal, future_loss, resume)`.
    """
    table = dict(handlers) if isinstance(handlers, Mapping) else {choose: handlers}
    if not callable(program):
        raise TypeError(f"handle needs a function, not {type(program).__name__!r}")
    for operation, handler in table.items():
        if not isinstance(operation, Choice):
            raise TypeError(f"the keys of handlers must be choose or a Choice, not {operation!r}")
        if not callable(handler):
            raise TypeError(f"the handler for {operation.name} must be callable, not {handler!r}")
    return Handled(program, table, backend)


def _has_positional(function: Callable[..., Any]) -> bool:
    parameters = signature_of(function).parameters.values()
    return any(each.kind <= inspect.Parameter.VAR_POSITIONAL for each in parameters)


def _call_handled(*args: Any, **kwargs: Any) -> Any:
    raise TypeError("a handled program is compiled, not called")


@intrinsic(handle)
def _handle_in_compiled_code(
    cx: Context, program: Value, handlers: Value, *, backend: Value = None
) -> Builtin:
    is_table = isinstance(handlers, Record) and handlers.is_dict
    table = extension.stored(cx, handlers) if is_table else {choose: handlers}
    return Builtin(functools.partial(_call, cx, program, table))


@intrinsic(_call_handled, lazy=True)
def _call_made_outside(cx: Context, handled: Handled, /, *args: Value, **kwargs: Value) -> Value:
    extension.stand_for(cx, handled, handled.program_as_written)
    handlers = {op: extension.load(cx, each, "handler") for op, each in handled.handlers.items()}
    program = extension.load(cx, handled.program_as_written, "program")
    return _call(cx, program, handlers, *args, **kwargs)


def _call(
    cx: Context,
    program: Value,
    handlers: Mapping[Choice, Value],
    /,
    *args: Value,
    **kwargs: Value,
) -> Value:
    outer, state = scopes.open_scopes(cx), SharedState(cx)
    handling = Handling(handlers, [*args, *kwargs.values()], outer, state)
    first = len(cx.out.current.statements)
    for _ in range(_MOST_ATTEMPTS):
        start_afresh = cx.fresh_start()
        try:
            outcome = _attempt(cx, handling, lambda: cx.call_primal(program, args, kwargs))
            break
        except Retry as retry:
            if retry.state is not state:
                raise
            start_afresh()
    else:
        cx.refuse("the kinds of the answers and the state in this handled program never settle")
    if outer:
        scopes.pass_on(cx, outcomes.loss_in(cx, outcome))
    if handling.borrowed:
        lender = handling.borrowed.handling
        lender.lent = lender.lent or (handling.borrowed, outer[-1].total.value)
    return _sparing_arguments(cx, handling, outcome, first)


def _sparing_arguments(cx: Context, handling: Handling, outcome: Value, first: int) -> Value:
    """As with a derivative, leave the caller's arguments as they were before statement `first`."""
    before = handling.state.initial()
    owned = reachable(handling.arguments, before)
    cells = {cell: value for cell, value in before.items() if id(cell) in owned}
    call, copier = Block([], cx.out.current.statements[first:]), Rewriter(cx.out)
    aliases = Aliases(call)
    written = [v for v in call.free_variables() if id(v) in owned and aliases.is_written(v)]
    written = [var for var in written if not is_opaque(var)]
    if not cells and not written:
        return outcome
    # It may hold an argument, with its changes.
    template = abstract.describe(cx, outcome, horizon=0)
    leaves = Packer(cx).flatten(outcome, template)
    cx.set_cells(cells)
    with cx.out.block() as copying:
        for var in written:
            copy = cx.emit(arrays.snapshot, var, argument=True) if is_array(var) else None
            copier.env[var] = copy or memory.copy(cx, var)
            copier.env[var].name = var.name
    for statement in Block([], cx.out.current.statements[first:]).walk():
        statement.args = copier.values(statement.args)
        for inner in statement.blocks:
            inner.yields = copier.values(inner.yields)
    cx.out.current.statements[first:first] = copying.statements
    return Packer(cx).rebuild(template, iter(copier.values(leaves)))


def _attempt(cx: Context, handling: Handling, program: Callable[[], Value]) -> Value:
    state, packer = handling.state, Packer(cx)
    handling.borrowed = handling.lent = None
    result: Abstract = None

    def record() -> list[Operand]:
        nonlocal result
        scope = Scope("handle", handling)
        with scopes.inside(cx, [*handling.outer, scope]):
            value = program()
        if handling.lent and handling.lent[1] is not scope.total.value:
            outcomes.refuse_borrowed(cx, handling.lent[0])
        result = state.describe(value)
        return [scope.total.value, *state.pack(packer), *packer.flatten(value, result)]

    path = extension.explore(cx, record, horizon=state.horizon)
    if path.refusal:
        raise path.refusal
    block = path.scope.block
    block.yields = path.value if path.finishes else []
    outline = Outline(block, handling)
    outcomes.check_places(cx, outline)

    def outcome(yields: Sequence[Operand], rebuilder: Packer) -> Value:
        if not yields:
            raise Unreachable
        held = 1 + len(state.new_leaves())
        rebuilder.has_shared |= packer.has_shared
        state.unpack(rebuilder, yields[1:held])
        leaves = outcomes.result_leaves(cx, outline, yields[held:])
        return rebuilder.rebuild(result, iter(leaves)), yields[0]

    return Run(cx, outline, Goal(outcome, Packer(cx))).finish(block)
