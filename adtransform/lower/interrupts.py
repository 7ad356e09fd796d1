"""Have long loops look for signals, where that does not keep them from being vectorised.

A loop that sweeps along an array is as short as the array, so it is counted whole, by the loop
around it. Any other loop counts each of its steps, or each stretch of them.

Requires: the last pass, `spell_checks`, has run.
"""

from __future__ import annotations

from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    defined_by,
    variables,
)
from adtransform.ir.types import PY_BOOL, PY_INT
from adtransform.lower import machine
from adtransform.lower.hoisting import linear_form
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import verbatim
from adtransform.runtime.native_signals import is_interrupted, raise_interrupt, start_watch

_STRETCH = 1 << 16  # steps between looks at the clock
_SHORT_LOOP = 64
_LEAVE = "return {0}()", [raise_interrupt]
_LEAVE_ROUTINE = "{0}()", [raise_interrupt]  # whose declared result cannot be None
_LEAVE_TASK: Spelling = "return False", []


def poll_signals(function: Block) -> Block:
    _watch(function, 0, _LEAVE)
    return function


def _watch(block: Block, first: Operand, leave: Spelling) -> None:
    out = Builder()
    out.role = Role.PARTIAL
    watch = out.emit(machine.perform, start_watch, first, template="{0}({1})", type=PY_INT)
    watch.name = "watch"
    poller = _Poller(watch, leave)
    poller.visit(block, repeats=False)
    if poller.is_used:
        block.statements[:0] = out.current.statements


def _is_innermost(loop: Statement) -> bool:
    return not any(s.op in (*control.REPEATING, control.RECURSE) for s in loop.blocks[0].walk())


def _is_bounded(loop: Statement) -> bool:
    """Whether an innermost loop cannot run for long."""
    if loop.op is not control.FOR or any(_calls_out(s) for s in loop.walk()):
        return False
    (body,), (start, stop) = loop.blocks, loop.args[:2]
    if not variables([start, stop]) and stop - start <= _SHORT_LOOP:
        return True
    accesses = (s for s in body.walk() if s.op in (machine.read, machine.write, machine.add_to))
    return any(_moves_with(body.params[0], access.args[-1]) for access in accesses)


def _moves_with(counter: Var, address: Operand) -> bool:
    terms = variables(list(linear_form(address)))
    products = filter(None, (defined_by(term, ops.multiply) for term in terms))
    return counter in terms or any(_moves_with(counter, x) for each in products for x in each.args)


def _calls_out(statement: Statement) -> bool:
    return statement.op is machine.fill or "launcher" in statement.attrs


class _Poller:
    def __init__(self, watch: Var, leave: Spelling) -> None:
        self.watch, self.leave, self.is_used = watch, leave, False

    def count(self, out: Builder, steps: Operand) -> None:
        self.is_used = True
        test = out.emit(
            machine.formula,
            is_interrupted,
            self.watch,
            steps,
            template="{0}({1}, {2})",
            type=PY_BOOL,
        )
        with out.block() as leaving:
            verbatim.throw.emit(out, self.leave)
        out.add(control.IF, [test], [], [leaving, Block()])

    def visit(self, block: Block, repeats: bool, steps: int = 0) -> None:
        """`steps` is what one run of the block counts for, besides the loops inside it."""
        out = Builder()
        out.role = Role.PARTIAL
        if steps:
            self.count(out, steps)
        for statement in block.statements:
            if statement.op in control.LOOPS:
                self.loop(out, statement, repeats)
                continue
            out.append(statement)
            if "launcher" in statement.attrs:
                _watch(statement.blocks[0], self.watch, _LEAVE_TASK)
                self.count(out, _STRETCH)  # a task that was interrupted only reports a failure
            elif statement.op is control.ROUTINE:
                leave, self.leave = self.leave, _LEAVE_ROUTINE
                self.visit(statement.blocks[0], repeats=True, steps=1)
                self.leave = leave
            elif statement.op is control.IF:
                for arm in statement.blocks:
                    self.visit(arm, repeats)
            elif repeats and _calls_out(statement):
                self.count(out, _STRETCH // 16)
        block.statements = out.current.statements

    def loop(self, out: Builder, loop: Statement, repeats: bool) -> None:
        is_innermost = _is_innermost(loop)
        if is_innermost and _is_bounded(loop):
            if repeats and variables(loop.args[:2]):
                start, stop = loop.args[:2]
                is_from_zero = not isinstance(start, Var) and start == 0
                self.count(out, stop if is_from_zero else out.emit(ops.subtract, stop, start))
        elif is_innermost and "is_vectorised" in loop.attrs:
            self.in_stretches(out, loop)
            return
        else:
            self.visit(loop.blocks[0], repeats=True, steps=1)
        out.append(loop)

    def in_stretches(self, out: Builder, loop: Statement) -> None:
        (start, stop, _, *firsts), results = loop.args, loop.results
        begin, carried = Var(PY_INT, "stretch"), [result.clone() for result in results]
        with out.block([begin, *carried]) as outer:
            further = out.emit(ops.add, begin, _STRETCH)
            end = out.emit(machine.formula, further, stop, template="min({0}, {1})", type=PY_INT)
            self.count(out, out.emit(ops.subtract, end, begin))
            loop.args, loop.results = [begin, end, 1, *carried], [r.clone() for r in results]
            out.append(loop)
            outer.yields = [True, *loop.results]
        out.add(control.FOR, [start, stop, _STRETCH, *firsts], results, [outer])
