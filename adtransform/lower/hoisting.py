"""Move out of each loop what does not change in it: arithmetic, reads, buffers and checks.

A check on an index that is linear in the loop's counter is made once, at both ends of the range.
Failing a check early is always safe, since it only hands the call back to Python.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases, is_reference, views_of
from adtransform.ir import control
from adtransform.ir.control import defined_in
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Var,
    defined_by,
    dtype_of,
    variables,
)
from adtransform.ir.types import INT64
from adtransform.lower import machine
from adtransform.lower.machine import Machine
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists
from adtransform.primitives.elementwise import Elementwise

# An integer as a sum of multiples of variables; the key None holds the constant.
LinearForm = dict[Var | None, int]
_ACCESSES = (machine.read, machine.write, machine.add_to, machine.clear, machine.fill)


def linear_form(operand: Operand) -> LinearForm:
    if not isinstance(operand, Var):
        return {None: int(operand)}
    statement = operand.definition
    op, args = (statement.op, statement.args) if statement else (None, [])
    weighted: list[tuple[Operand, int]] = []
    if op in (ops.add, ops.subtract):
        weighted = [(args[0], 1), (args[1], 1 if op is ops.add else -1)]
    elif op is ops.negative:
        weighted = [(args[0], -1)]
    elif op is ops.multiply and len(variables(args)) == 1:
        weighted = [(args[0], args[1]) if isinstance(args[0], Var) else (args[1], args[0])]
    if not weighted or dtype_of(operand) != INT64:
        return {operand: 1}
    form: LinearForm = {}
    for part, weight in weighted:
        for term, factor in linear_form(part).items():
            form[term] = form.get(term, 0) + weight * factor
    return {term: factor for term, factor in form.items() if factor}


def is_entered(out: Machine, loop: Statement) -> Operand:
    return out.do(ops.less, *loop.args[:2]) if loop.op is control.FOR else loop.args[0]


def hoist(out: Machine, loop: Statement, aliases: Aliases) -> None:
    """Emit what can leave `loop` into `out`, and remove it from the loop."""
    (body,) = loop.blocks
    inside, kept = defined_in(body), []
    written = aliases.written_in(body)
    skipped = out.do(ops.logical_not, is_entered(out, loop))
    keeps_buffers = any(map(is_reference, loop.results)) or any(
        isinstance(s.op, lists.ListOp) or s.op is control.RECURSE for s in body.walk()
    )
    for statement in body.statements:
        op, args = statement.op, statement.args
        is_invariant = inside.isdisjoint(variables(args)) and not statement.blocks
        if is_invariant and op in (machine.require, machine.require_within):
            out.require(out.do(ops.bitwise_or, skipped, _holds(out, statement, args)))
        elif (
            op is machine.require_within
            and _is_monotonic(loop, args[0], inside)
            and args[1] not in inside
        ):
            ends = (loop.args[0], out.sum(loop.args[1], -1))
            tests = [
                _holds(out, statement, [at_iteration(out, args[0], body, inside, end), args[1]])
                for end in ends
            ]
            out.require(out.do(ops.bitwise_or, skipped, out.do(ops.bitwise_and, *tests)))
        elif is_invariant and _can_leave(statement, aliases, written, keeps_buffers):
            if op is machine.read:  # a loop that never runs may not have a valid address
                args[1] = out.choose(skipped, 0, args[1])
            out.append(statement)
            inside.difference_update(statement.results)
        else:
            kept.append(statement)
    body.statements = kept


def _holds(out: Machine, check: Statement, args: list[Operand]) -> Operand:
    return args[0] if check.op is machine.require else out.is_within(*args)


def _can_leave(
    statement: Statement, aliases: Aliases, written: set[Var], keeps_buffers: bool
) -> bool:
    """`keeps_buffers`: one iteration may hand a buffer to a later one."""
    if statement.op is machine.read:
        return aliases.root(statement.args[0]) not in written
    if statement.op is machine.allocate:
        is_passed_on = aliases.is_indirect(statement.result) or "takes_turns" in statement.attrs
        return not (is_passed_on and keeps_buffers)
    return machine.is_arithmetic(statement)


def _is_monotonic(loop: Statement, index: Operand, inside: set[Var]) -> bool:
    (body,) = loop.blocks
    if loop.op is not control.FOR or body.yields[0] is not True:
        return False

    def is_affine(operand: Operand) -> bool:
        varying = [
            term for term in linear_form(operand) if term in inside and term is not body.params[0]
        ]
        return all(is_scaled(term) for term in varying if term)

    def is_scaled(term: Var) -> bool:
        product = term.definition
        if not product or product.op is not ops.multiply:
            return False
        factors = [arg for arg in variables(product.args) if arg in inside]
        return len(factors) == 1 and is_affine(factors[0])

    return is_affine(index)


def at_iteration(
    out: Machine, index: Operand, body: Block, inside: set[Var], counter: Operand
) -> Operand:
    """`index`, in the iteration whose counter is `counter`."""
    if index is body.params[0]:
        return counter
    if not isinstance(index, Var) or index not in inside:
        return index
    assert index.definition and isinstance(index.definition.op, Elementwise)
    return out.do(
        index.definition.op,
        *(at_iteration(out, arg, body, inside, counter) for arg in index.definition.args),
    )


def alternate_buffers(out: Machine, loop: Statement) -> None:
    """Give `u = f(u)` two buffers that take turns, in place of a new one for each iteration."""
    (body,), inside = loop.blocks, defined_in(loop.blocks[0])
    for _, param, following, _ in list(control.carried(loop)):
        made = defined_by(following, machine.allocate)
        if not made or made not in body.statements or not inside.isdisjoint(variables(made.args)):
            continue
        held = views_of(body, [param, following])
        users = (s for s in body.walk() if not held.isdisjoint(variables(s.args)))
        if sum(var in held for var in variables(body.yields)) > 1 or not all(
            user.op in _ACCESSES or user.op in control.LOOPS for user in users
        ):
            continue
        body.statements.remove(made)
        spare, following.definition = following.clone(), None
        spare.name, spare.hint = None, "spare"
        attrs = {**made.attrs, "takes_turns": True}
        for _ in range(2):
            loop.args.append(out.add(made.op, made.args, [spare.clone()], attrs=attrs).result)
        body.params += [following, spare]
        body.yields += [spare, following]
        loop.results += [spare.clone(), spare.clone()]
