"""Regions that the reverse sweep runs again instead of recording.

A checkpointed loop follows Griewank's binomial schedule: with s snapshots and each step run at
most r more times, C(s + r, s) steps can be reversed.
"""

from __future__ import annotations

import math

from adtransform.analysis.aliases import Aliases, views_of
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Operand, Statement, is_array, variables
from adtransform.ir.types import ListOf
from adtransform.primitives import arrays, verbatim
from adtransform.primitives.journals import give_journal
from adtransform.primitives.steering import unrecorded


def marker(statement: Statement) -> Statement | None:
    """The statement that makes a loop a checkpointed one."""
    body = statement.blocks[0].statements if statement.op is control.FOR else ()
    return next((inner for inner in body if inner.op is unrecorded), None)


def is_checkpoint(statement: Statement) -> bool:
    return "checkpoint" in statement.attrs


def snapshot_count(steps: int, asked: int) -> int:
    return asked if asked > 0 else int(math.sqrt(max(steps, 0))) + 1


def stride(steps: int, snapshots: int) -> int:
    """How far to go from a snapshot before taking the next, with `steps` left to reverse."""
    if snapshots <= 1:
        return steps - 1
    runs, reach, shorter = 0, 1.0, 0.0
    while reach < steps:
        runs += 1
        reach, shorter = reach * (runs + snapshots) / runs, reach
    # Both parts should need one run more than the least that their length allows.
    at_least = shorter * (runs - 1) / (runs - 1 + snapshots)
    rest_at_most = reach * snapshots / (runs + snapshots)
    return min(max(round(max(at_least, steps - rest_at_most)), 1), steps - 1)


def isolate(block: Block, outer: Aliases) -> Block:
    """Make each such region safe to run again.

    Its effects go through a journal, and arrays enter and leave it as copies, so that none of
    its shadows outlives it.
    """
    if not any(marker(statement) or is_checkpoint(statement) for statement in block.walk()):
        return block
    return _Isolator(block, Aliases(block, outer)).run(block)


class _Isolator(Rewriter):
    def __init__(self, block: Block, aliases: Aliases) -> None:
        super().__init__(Builder(block.params))
        self.aliases, self.block = aliases, block

    def copied(self, values: list[Operand]) -> list[Operand]:
        return [self.out.emit(arrays.snapshot, v) if is_array(v) else v for v in values]

    def visit(self, statement: Statement) -> None:
        if not marker(statement) and not is_checkpoint(statement):
            self.keep(statement)
            return
        out, (body,) = self.out, statement.blocks
        self.check(statement)
        args, params = self.copied(self.values(statement.args)), [p.clone() for p in body.params]
        with out.block(params) as new:
            self.bind(body.params, self.copied(list(params)))
            new.yields = self.copied(self.inline(body))
        if journal := give_journal(out, new):
            with out.block() as start:
                verbatim.perform.emit(out, ("{0}.seek({1})", [journal, params[0] if params else 0]))
            new.statements[:0] = start.statements
        results = [result.clone() for result in statement.results]
        self.restate(statement, args, results, [new])
        self.bind(statement.results, self.copied(list(results)))

    def check(self, region: Statement) -> None:
        """Refuse sharing that the copies, or the snapshots, would undo."""
        aliases, (body,) = self.aliases, region.blocks
        writes = [s for s in body.walk() if s.op.effect is Effect.WRITE]
        free, position = body.free_variables(), aliases.position[region]
        later = {
            v
            for s in self.block.walk()
            if aliases.position[s] > position
            for v in variables(s.args)
        }
        carried = dict(zip(body.params[1:], region.args[3:]))
        for var in [*free, *carried]:
            views = views_of(body, [var])
            held = aliases.reachable(var) - {aliases.root(var)}
            write = next(
                (s for s in writes if s.args[0] in views or aliases.root(s.args[0]) in held), None
            )
            if write is None:
                continue
            if var in carried:
                is_shared = carried[var] in later
            else:
                others = (v for v in free if v is not var and aliases.root(v) is aliases.root(var))
                is_shared = any(others) or not views.isdisjoint(variables(body.yields))
            if isinstance(var.type, ListOf):
                reason, advice = "changes a list from outside it", "Store into an array instead."
            elif is_shared:
                reason, advice = (
                    "writes to an array that also has another name",
                    "Use one name for it.",
                )
            else:
                continue
            error = DifferentiationError(f"a checkpointed region {reason}", write.location, advice)
            verbatim.refuse(self.out, error)
