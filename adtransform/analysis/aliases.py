"""Which arrays and lists may share memory, and where that memory is written.

Values that may overlap fall into one class. Only classes that something writes need care: the
rest are plain values, which may be shared, reordered and recomputed freely.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from adtransform.ir import control
from adtransform.ir.nodes import Aliasing, Block, Effect, Operand, Statement, Var, variables
from adtransform.ir.types import ListOf, Opaque, Scalar
from adtransform.primitives import lists, verbatim
from adtransform.primitives.journals import is_journal


def is_reference(operand: Operand) -> bool:
    if type(operand) is not Var:
        return False
    kind = type(operand.type)
    return kind is not Scalar and (kind is not Opaque or not is_journal(operand))


def keeps_no_reference(statement: Statement) -> bool:
    op = statement.op
    is_opaque = control.is_control(statement) or isinstance(op, lists.ListOp | verbatim.Verbatim)
    return op.aliasing is Aliasing.FRESH and not is_opaque


def views_of(block: Block, arrays: Sequence[Var]) -> set[Var]:
    """`arrays`, and what `block` makes of them by taking views and passing them on."""
    found = set(arrays)
    steps = [(source, target) for source, target in control.flows(block) if is_reference(source)]
    for statement in block.walk():
        if statement.op.aliasing is Aliasing.VIEW and is_reference(statement.result):
            steps.append((statement.args[0], statement.result))
    while new := {target for source, target in steps if source in found} - found:
        found |= new
    return found


class Aliases:
    """Also sets `mutable` on every value of the block.

    outer: the analysis of an enclosing block, which knows how the free variables overlap.
    """

    def __init__(self, block: Block, outer: Aliases | None = None) -> None:
        self._parent: dict[Var, Var] = {}
        self._contents: dict[Var, Var] = {}  # a list's class -> its elements' class
        self.position: dict[Statement, int] = {}
        self._end: dict[Statement, int] = {}
        self._loops: dict[Statement, tuple[Statement, ...]] = {}
        self._born: dict[Var, int] = {}
        self._held: list[Var] = []
        self._merged: list[Var] = []
        self._writes: list[tuple[Operand, Statement]] = []
        self._scan(block, ())
        if outer:
            seen: dict[Var, Var] = {}
            for var in filter(is_reference, block.free_variables()):
                self._unite(seen.setdefault(outer.root(var), var), var)
        for source, target in control.flows(block):
            if is_reference(source):
                self._unite(source, target)
                self._merged.append(target)

        self.writes: dict[Var, list[Statement]] = defaultdict(list)
        for target, statement in self._writes:
            self.writes[self.root(target)].append(statement)
        self.writes = dict(self.writes)
        self._in_lists = {self.root(var) for var in self._held}
        self._indirect = self._in_lists | {self.root(var) for var in self._merged}
        self._first_birth: dict[Var, int] = {}
        for var in dict.fromkeys([*self._born, *self._parent, *(t for t, _ in self._writes)]):
            root, born = self.root(var), self._born.get(var, -1)
            var.mutable = root in self.writes or (born < 0 and var.mutable)
            self._first_birth[root] = min(born, self._first_birth.get(root, born))

    def _scan(self, block: Block, loops: tuple[Statement, ...]) -> None:
        self._born.update((p, len(self.position) - 1) for p in block.params if is_reference(p))
        for statement in block.statements:
            here = self.position[statement] = len(self.position)
            self._loops[statement] = loops
            for nested in statement.blocks:
                self._scan(
                    nested, (*loops, statement) if statement.op in control.REPEATING else loops
                )
            self._end[statement] = len(self.position)
            references = [result for result in statement.results if is_reference(result)]
            for result in references:
                self._born[result] = here
            if references or statement.op.effect is not Effect.NONE:
                self._relate(statement, references)

    def _relate(self, statement: Statement, results: list[Var]) -> None:
        op, args = statement.op, statement.args
        if op.effect is Effect.WRITE:
            self._writes.append((args[0], statement))
        elif op is verbatim.invoke:
            self._writes += [(arg, statement) for arg in args if is_reference(arg)]
        if isinstance(op, lists.ListOp):
            stored = args[1:2] if op in (lists.append, lists.put) else []
            results = [] if op is lists.new_list else results
            for element in filter(is_reference, stored + results):
                self._held.append(element)
                self._unite(self._contents.setdefault(self.root(args[0]), element), element)
        elif op.aliasing is not Aliasing.FRESH:
            sources = args[:1] if op.aliasing is Aliasing.VIEW else args
            for source in filter(is_reference, sources):
                for result in results:
                    self._unite(source, result)

    def root(self, var: Var) -> Var:
        """The value that stands for the class of `var`."""
        parents = self._parent
        while (parent := parents.get(var, var)) is not var:
            parents[var] = parents[parent]  # halves the path
            var = parent
        return var

    def _unite(self, a: Var, b: Var) -> None:
        a, b = self.root(a), self.root(b)
        if a is not b:
            self._parent[b] = self._parent[a] = a
            if b in self._contents:
                inner = self._contents.pop(b)
                self._unite(self._contents.setdefault(a, inner), inner)

    def contents(self, container: Var) -> Var | None:
        """One of the arrays or lists that a list may hold."""
        return self._contents.get(self.root(container))

    def reachable(self, var: Var) -> set[Var]:
        """The class of `var`, and those of all that it holds if it is a list."""
        found: set[Var] = set()
        held: Var | None = var
        while held is not None and self.root(held) not in found:
            found.add(self.root(held))
            held = self.contents(held)
        return found

    def written_in(self, block: Block) -> set[Var]:
        """The classes that the array and list operations of `block` write."""
        return {self.root(s.args[0]) for s in block.walk() if s.op.effect is Effect.WRITE}

    def is_written(self, operand: Operand) -> bool:
        return isinstance(operand, Var) and self.root(operand) in self.writes

    def is_memory(self, operand: Operand) -> bool:
        """Whether its derivative must live in a shadow that mirrors its writes and its lists."""
        if not is_reference(operand):
            return False
        root = self.root(operand)
        return root in self.writes or root in self._in_lists or isinstance(operand.type, ListOf)

    def is_indirect(self, var: Var) -> bool:
        """Whether its memory passes through a list, a branch's result or a loop's variable."""
        return self.root(var) in self._indirect

    def overwritten_after(self, statement: Statement, operand: Operand) -> bool:
        """Whether the memory that `statement` sees in `operand` can change once it has run."""
        if not self.is_written(operand):
            return False
        root, horizon = self.root(operand), self.position[statement]
        for loop in self._loops[statement]:
            # Memory that outlives an iteration meets the earlier writes of the next one.
            if self._first_birth[root] <= self.position[loop] or root in self._indirect:
                horizon = self.position[loop]
                break
        return self.position[self.writes[root][-1]] > horizon

    def written_during(self, operand: Operand, first: Statement, last: Statement) -> bool:
        """Whether it is written between the end of `first` and the end of `last`."""
        if not self.is_written(operand):
            return False
        start, end = self.position[first], self._end[last]
        for loop in self._loops[last]:
            if self.position[loop] > start:
                end = self._end[loop]
                break
        return any(start < self.position[w] < end for w in self.writes[self.root(operand)])

    def horizon(self, statement: Statement) -> int:
        """The position of the last write that could come before some run of `statement`."""
        loops = self._loops[statement]
        return self._end[loops[0]] if loops else self.position[statement]

    def reads_stable_memory(self, statement: Statement) -> bool:
        """Whether running a statement again, later, would see the same operands."""
        return not any(self.overwritten_after(statement, a) for a in variables(statement.args))
