"""What follows each statement of a recorded program, and which values that still needs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from adtransform.analysis.aliases import Aliases
from adtransform.choice.copying import atoms_of
from adtransform.choice.recording import ASK, Handling, Question
from adtransform.choice.scopes import END, Scope
from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement, Var, variables


class Place(NamedTuple):
    block: Block
    position: int
    parent: Statement | None

    @property
    def rest(self) -> Block:
        return Block([], self.block.statements[self.position + 1 :], self.block.yields)


def ends(statement: Statement, local: Scope | None) -> bool:
    """Whether the end of `local` is in `statement`."""
    return local is not None and any(
        inner.op is END and inner.attrs["scope"] is local for inner in statement.walk()
    )


class Outline:
    def __init__(self, block: Block, handling: Handling) -> None:
        self.block, self.handling = block, handling
        self.outside = atoms_of(block.free_variables())
        self.places: dict[Statement, Place] = {}
        self._live: dict[Statement, list[Var]] = {}
        self._scan(block, None)
        self.questions: dict[Statement, Question] = {
            s: s.attrs["question"]
            for s in block.walk()
            if s.op is ASK and s.attrs["question"].handling is handling
        }
        # The statements that cannot be copied in one piece, since what follows them is needed
        # as a function, or their iterations are written out.
        self.split: set[Statement] = set()
        for statement, question in self.questions.items():
            chain = list(self.chain(statement))
            for depth, each in enumerate(chain):
                if not question.is_tail or self.is_unrolled(each):
                    self.split.update(chain[depth:])
        around = {each for statement in self.questions for each in self.chain(statement)}
        self.routines = {  # by the calls that they make to themselves
            call: routine
            for call in self.places
            if call.op is control.RECURSE
            for routine in around.intersection(self.chain(call))
            if routine.op is control.ROUTINE and routine.attrs["label"] is call.attrs["label"]
        }
        self.split.update(each for call in self.routines for each in self.chain(call))

    def is_loop(self, region: Statement) -> bool:
        """A routine counts, if each call to itself is the last thing that it does."""
        calls = [call for call, routine in self.routines.items() if routine is region]
        return region.op in control.LOOPS or (bool(calls) and all(map(self._is_last, calls)))

    def _is_last(self, call: Statement) -> bool:
        origins = {result: result for result in call.results}
        for statement in self.chain(call):
            place = self.places[statement]
            given = [origins.get(y) if isinstance(y, Var) else None for y in place.block.yields]
            if any(later.op is not control.IF or later.results for later in place.rest.walk()):
                return False
            if not place.parent or place.parent.op is not control.IF:
                return place.parent is self.routines[call] and given == call.results
            origins = {new: old for new, old in zip(place.parent.results, given) if old}
        return False

    def _scan(self, block: Block, parent: Statement | None) -> None:
        for position, statement in enumerate(block.statements):
            self.places[statement] = Place(block, position, parent)
            for inner in statement.blocks:
                self._scan(inner, statement)

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.block)

    def is_unrolled(self, statement: Statement) -> bool:
        return statement.op in control.REPEATING and statement.location in self.handling.unrolled

    def chain(self, statement: Statement | None) -> Iterator[Statement]:
        """`statement` and those that enclose it, innermost first."""
        while statement:
            yield statement
            statement = self.places[statement].parent

    def loops_around(self, statement: Statement, local: Scope | None) -> list[Statement]:
        """Those that may run `statement` again before `local` ends."""
        found = []
        for each in self.chain(statement):
            found += [each] * (each.op in control.REPEATING)
            if any(ends(later, local) for later in self.places[each].rest.statements):
                break
        return found

    def after(self, statement: Statement) -> Iterator[Statement]:
        """Every statement that may run after this one."""
        for each in self.chain(statement):
            yield from self.places[each].rest.walk()
            if each.op in control.REPEATING:
                yield from each.walk()

    def live_after(self, statement: Statement) -> list[Var]:
        """The earlier values that the rest of the program reads."""
        if statement not in self._live:
            place = self.places[statement]
            needed = place.rest.free_variables()
            if parent := place.parent:
                needed += self.live_in(parent)
                needed += parent.blocks[0].params[:1] * (parent.op is control.FOR)
            self._live[statement] = [v for v in dict.fromkeys(needed) if v not in statement.results]
        return self._live[statement]

    def live_in(self, region: Statement) -> list[Var]:
        """The values from before a branch or a loop that its later iterations or the rest read."""
        needed = list(self.live_after(region))
        if region.op in control.REPEATING:
            needed += region.blocks[0].free_variables()
            needed += variables(region.args[1:3]) * (region.op is control.FOR)
        return list(dict.fromkeys(needed))
