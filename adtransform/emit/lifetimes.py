"""Which variables hold different values at the same time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from adtransform.emit.lines import Attempt, Branch, Break, Line, Loop, Moves, Node, Return, reads
from adtransform.ir.nodes import Var


@dataclass(slots=True)
class Lifetime:
    """Sets of assignments, a bit for each: those to a variable, and those that it must survive."""

    assigned: int = 0
    needed: int = 0

    def overlaps(self, other: Lifetime) -> bool:
        return bool(self.assigned & other.needed or self.needed & other.assigned)

    def absorb(self, other: Lifetime) -> None:
        self.assigned |= other.assigned
        self.needed |= other.needed


class Lifetimes:
    """Walks the code from its end, numbering the assignments."""

    def __init__(self, nodes: Sequence[Node], params: Collection[Var]) -> None:
        self.of: dict[Var, Lifetime] = defaultdict(Lifetime)
        self.moves: list[tuple[Var, Var]] = []
        self.defined: list[Var] = []  # last first
        self._live: set[Var] = set()
        self._since: dict[Var, int] = {}
        self._walk(nodes, set())
        self.unread = set(params) - self._live
        # What only a path that raises would have assigned is never read, but needs a name.
        unassigned = sorted(self._live.difference(self.defined, params), key=lambda var: var.serial)
        self._assign([*params, *unassigned])
        self._become(set())

    def _need(self, variables: Iterable[Var]) -> None:
        for var in variables:
            if var not in self._live:
                self._live.add(var)
                self._since[var] = len(self.defined)

    def _release(self, variables: Iterable[Var]) -> None:
        for var in variables:
            if var in self._live:
                self._live.remove(var)
                self.of[var].needed |= (1 << len(self.defined)) - (1 << self._since[var])

    def _become(self, live: set[Var]) -> None:
        self._release(self._live - live)
        self._need(live - self._live)

    def _define(self, var: Var) -> None:
        self.of[var].assigned |= 1 << len(self.defined)
        self.defined.append(var)

    def _assign(self, targets: Collection[Var]) -> None:
        self._need(targets)
        for target in targets:
            self._define(target)
        self._release(targets)

    def _walk(self, nodes: Sequence[Node], at_break: set[Var]) -> None:
        for node in reversed(nodes):
            match node:
                case Line(targets, value):
                    self._assign(targets)
                    self._need(reads(value))
                case Moves(pairs):
                    self._move(pairs)
                case Branch(test, (first, second)):
                    after = set(self._live)
                    self._walk(first, at_break)
                    before_first = self._live - after, after - self._live
                    self._become(after)
                    self._walk(second, at_break)
                    gained, lost = before_first
                    self._need([*gained, *(after - self._live - lost), *reads(test)])
                case Loop():
                    self._loop(node)
                case Attempt(targets, _, body):
                    self._assign(targets)
                    self._walk(body, at_break)
                case Break():
                    self._become(at_break)
                case Return(value):
                    self._become(set(reads(value)))

    def _move(self, pairs: list[Line]) -> None:
        targets = {pair.targets[0] for pair in pairs}
        self._need(targets)
        for pair in pairs:
            (target,), source = pair.targets, pair.value
            is_copy = isinstance(source, Var)
            # A copy holds the same value as its source, so the two do not clash here.
            same = [source] if is_copy and source in self._live and source not in targets else []
            self._release(same)
            self._define(target)
            self._need(same)
            if is_copy:
                self.moves.append((target, source))
        self._release(targets)
        self._need(var for pair in pairs for var in reads(pair.value))

    def _loop(self, loop: Loop) -> None:
        after, index = set(self._live), [loop.index] if loop.index else []
        tested = [] if loop.index else reads(loop.head)
        self._need([*tested, *_exposed(loop.body).difference(index)])
        at_head = set(self._live)
        self._walk(loop.body, after)
        self._need(at_head - self._live)
        self._assign(index)
        self._need(reads(loop.head))


def _exposed(nodes: Sequence[Node]) -> set[Var]:
    """The variables that `nodes` may read before assigning them."""
    needed: set[Var] = set()
    assigned: set[Var] = set()
    for node in nodes:
        read: list[Var] = []
        defined: list[Var] = []
        match node:
            case Line(targets, value):
                read, defined = reads(value), targets
            case Moves(pairs):
                read = [var for pair in pairs for var in reads(pair.value)]
                defined = [pair.targets[0] for pair in pairs]
            case Branch(test, arms):
                read = [*reads(test), *_exposed(arms[0]), *_exposed(arms[1])]
                defined = _results(node)
            case Loop(index, head, body):
                read = [*reads(head), *(_exposed(body) - {index})]
            case Attempt(targets, _, body):
                read, defined = [*_exposed(body)], targets
            case Return(value):
                read = reads(value)
        needed.update(var for var in read if var not in assigned)
        assigned.update(defined)
    return needed


def _results(node: Node) -> list[Var]:
    """What a branch assigns as it ends."""
    if isinstance(node, Branch):
        return [var for arm in node.arms for last in arm[-1:] for var in _results(last)]
    return [pair.targets[0] for pair in node.pairs] if isinstance(node, Moves) else []
