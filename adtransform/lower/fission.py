"""Take exp, log and the like out of a recurrence, into a loop of their own that is vectorised.

for i in range(n):                        for i in range(n):
    price *= exp(rate * shock[i])    =>       growth[i] = exp(rate * shock[i])
                                          for i in range(n):
                                              price *= growth[i]
"""

from __future__ import annotations

from collections.abc import Callable

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Effect, Role, Statement, Var, dtype_of, variables
from adtransform.lower import machine
from adtransform.lower.machine import Machine
from adtransform.primitives import arithmetic as ops


def split_off_calls(
    out: Machine, loop: Statement, aliases: Aliases, is_call: Callable[[Statement], bool]
) -> Statement | None:
    """The loop to run first, if there is one. `loop` then reads what that one wrote."""
    (body,), (start, stop) = loop.blocks, loop.args[:2]
    ahead = _independent(loop, aliases)
    calls = [statement for statement in ahead if is_call(statement)]
    if not calls:
        return None
    needed = {call.result for call in calls}
    for statement in reversed(ahead):
        if not needed.isdisjoint(statement.results):
            needed.update(variables(statement.args))
    ahead = [statement for statement in ahead if not needed.isdisjoint(statement.results)]
    count = out.larger(out.do(ops.subtract, stop, start), 0)
    buffers = {call: out.buffer(count, dtype_of(call.result), call.result.hint) for call in calls}
    copier = Rewriter(out)
    with out.block(copier.cloned(body.params[:1])) as first:
        place = out.do(ops.subtract, first.params[0], start)
        for statement in ahead:
            copy = copier.keep(statement)
            if statement in buffers:
                out.emit(machine.write, buffers[statement], copy.result, place)
        first.yields = [True]
    with out.block() as prologue:
        place = out.do(ops.subtract, body.params[0], start)
    body.statements[:0] = prologue.statements
    for call, buffer in buffers.items():
        call.op, call.args, call.attrs = machine.read, [buffer, place], {"type": call.result.type}
        call.checked = False
    return Statement(
        control.FOR, [start, stop, 1], loop.attrs, [], [first], loop.location, Role.PARTIAL, False
    )


def _independent(loop: Statement, aliases: Aliases) -> list[Statement]:
    """What each iteration computes from its counter and from memory that the loop leaves alone."""
    (body,) = loop.blocks
    written = aliases.written_in(body)
    dependent: set[Var] = control.defined_in(body) - {body.params[0]}
    found, is_guarded = [], False
    for statement in body.statements:
        is_guarded |= any(s.op.effect in (Effect.EXIT, Effect.WORLD) for s in statement.walk())
        is_steady_read = (
            statement.op is machine.read
            and not is_guarded
            and aliases.root(statement.args[0]) not in written
        )
        if dependent.isdisjoint(variables(statement.args)) and (
            is_steady_read or machine.is_arithmetic(statement)
        ):
            found.append(statement)
            dependent.difference_update(statement.results)
    return found
