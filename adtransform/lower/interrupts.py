"""Have long loops look for signals, where that does not keep them from being vectorised.

Loops that sweep through an array are as short as the array, so they are counted whole, by the loop
around them. Any other loop counts each of its steps, or each stretch of them.

Requires: `spell_checks` has run.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Var,
    defined_by,
    identity,
    variables,
)
from adtransform.ir.types import PY_BOOL, PY_INT
from adtransform.lower import helpers, machine
from adtransform.lower.hoisting import linear_form
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import verbatim

_STRETCH = 1 << 16  # steps between looks at the clock
_SHORT_LOOP = 64


def _inner_loops(block: Block) -> list[Statement]:
    return [s for s in block.walk() if s.op in (*control.REPEATING, control.RECURSE)]


def _is_sweep(loop: Statement, outer: Sequence[Var] = ()) -> bool:
    """Whether a loop and those inside it are no longer than an array that they go through."""
    if loop.op is not control.FOR or any(map(_calls_out, loop.walk())):
        return False
    (body,), (start, stop) = loop.blocks, loop.args[:2]
    is_short = not variables([start, stop]) and stop - start <= _SHORT_LOOP
    counters = [*outer, *body.params[:1] * (not is_short)]
    if inner := _inner_loops(body):
        nested = {s for each in inner for block in each.blocks for s in _inner_loops(block)}
        return all(_is_sweep(each, counters) for each in inner if each not in nested)
    accesses = (s for s in body.walk() if s.op in (machine.read, machine.write, machine.add_to))
    return not counters or any(_spreads(access.args[-1], counters) for access in accesses)


def _spreads(address: Operand, counters: Sequence[Var]) -> bool:
    """Whether each counter moves it, and as an axis does: a[i + j] is in a longer loop than a."""
    terms = variables(list(linear_form(address)))
    return sum(counter in terms for counter in counters) <= 1 and all(
        _moves_with(counter, address) for counter in counters
    )


def _moves_with(counter: Var, address: Operand) -> bool:
    terms = variables(list(linear_form(address)))
    products = filter(None, (defined_by(term, ops.multiply) for term in terms))
    return counter in terms or any(_moves_with(counter, x) for each in products for x in each.args)


def _calls_out(statement: Statement) -> bool:
    return statement.op is machine.fill or "launcher" in statement.attrs


def add_polls(function: Block) -> Block:
    """For LLVM, where each function has its watch anyway."""
    for block in (function, *(s.blocks[0] for s in function.walk() if "launcher" in s.attrs)):
        Poller(None, "return None").visit(block, repeats=False)
    return function


class Poller:
    """Adds the polls to a function or a thread's task, which stops early by `way_out`."""

    def __init__(self, watch: Var | None, way_out: str) -> None:
        self.watch, self.way_out = watch, way_out

    def count(self, out: Builder, steps: Operand) -> None:
        test = out.emit(
            machine.formula,
            helpers.is_interrupted,
            self.watch,
            steps,
            template="{0}({1}, {2})",
            type=PY_BOOL,
        )
        with out.block() as leaving:
            verbatim.throw.emit(out, (self.way_out, []), reason=0)
        out.add(control.IF, [test], [], [leaving, Block()])

    def visit(self, block: Block, repeats: bool, is_body: bool = False) -> None:
        """A block that repeats ends by counting all the work that has not counted itself."""
        out = machine.generated()
        steps: list[Operand] = [1] * is_body
        for statement in block.statements:
            if statement.op in control.LOOPS and _is_sweep(statement):
                steps += self.steps_of(out, statement) if repeats else []
            elif "is_vectorised" in statement.attrs:
                self.in_stretches(out, statement)
                continue
            elif statement.op in control.LOOPS:
                self.visit(statement.blocks[0], repeats=True, is_body=True)
            elif "launcher" in statement.attrs:
                out.append(statement)
                # A task does not say why it failed, so then the watch is asked at once.
                done = statement.result, _STRETCH // 16, _STRETCH
                self.count(out, out.emit(machine.select, *done, type=PY_INT))
                continue
            elif statement.op is control.ROUTINE:
                self.visit(statement.blocks[0], repeats=True, is_body=True)
            elif statement.op is control.IF:
                for arm in statement.blocks:
                    self.visit(arm, repeats)
            elif repeats and _calls_out(statement):
                steps.append(_STRETCH // 16)
            out.append(statement)
        if steps:
            distinct = {identity(term): term for term in steps}.values()
            self.count(out, functools.reduce(lambda a, b: out.emit(ops.add, a, b), distinct))
        block.statements = out.current.statements

    @staticmethod
    def steps_of(out: Builder, sweep: Statement) -> list[Operand]:
        start, stop = sweep.args[:2]
        if not variables([start, stop]):
            return [_STRETCH // 16] if _inner_loops(sweep.blocks[0]) else []
        is_from_zero = identity(start) == identity(0)
        trips = stop if is_from_zero else out.emit(ops.subtract, stop, start)
        return [
            out.emit(ops.multiply, trips, _SHORT_LOOP) if _inner_loops(sweep.blocks[0]) else trips
        ]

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
