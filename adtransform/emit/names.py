"""Give variables the user's names, sharing one name wherever two are never needed at once."""

from __future__ import annotations

import itertools
import keyword
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from adtransform.emit.lines import Attempt, Branch, Break, Line, Loop, Moves, Node, Return, reads
from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import Var
from adtransform.ir.types import Array, Scalar


def unused_name(base: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    candidates = itertools.chain([base], (f"{base}_{k}" for k in itertools.count(2)))
    return next(name for name in candidates if name not in taken and not keyword.iskeyword(name))


def assign_names(
    nodes: list[Node], params: Mapping[Var, str], reserved: set[str], typed: bool
) -> dict[Var, str]:
    """With `typed`, variables of different types never share a name, as Numba requires."""
    graph = _Interference()
    graph.live_before(nodes, set(), set())
    for param in params:
        graph.define(param, params)

    groups: dict[Var, list[Var]] = {var: [var] for var in [*params, *reversed(graph.defined)]}
    for target, source in graph.moves:
        a, b = groups[target], groups.get(source)
        if b is None or a is b or any(graph.conflicts[var].intersection(b) for var in a):
            continue
        given = {params.get(var) or var.name for var in a + b} - {None}
        if len(given) <= 1 and not (typed and _kind(target) != _kind(source)):
            a += b
            groups.update((var, a) for var in b)

    names: dict[Var, str] = {}
    kinds: dict[str, object] = {}
    temporaries = (f"t{k}" for k in itertools.count(1))
    for var, group in groups.items():
        if var in names:
            continue
        name = next((params[member] for member in group if member in params), None)
        if name is None:
            base = next(
                filter(None, [v.name for v in group] + [suggested_name(v) for v in group]), None
            )
            taken = {names.get(other, "") for v in group for other in graph.conflicts[v]}
            taken |= {name for name, kind in kinds.items() if typed and kind != _kind(var)}
            base = base if base and base.isidentifier() else next(temporaries)
            name = unused_name(base, taken | reserved)
        kinds[name] = _kind(var)
        names.update((member, name) for member in group)
    return names


def _kind(var: Var) -> object:
    type_ = var.type
    if isinstance(type_, Array):
        return type_.dtype, len(type_.shape)
    return type_.dtype if isinstance(type_, Scalar) else str(type_)


class _Interference:
    """Which variables hold different values at the same time."""

    def __init__(self) -> None:
        self.conflicts: dict[Var, set[Var]] = defaultdict(set)
        self.moves: list[tuple[Var, Var]] = []
        self.defined: list[Var] = []  # last first

    def define(self, var: Var, live: Iterable[Var]) -> None:
        self.defined.append(var)
        own = self.conflicts[var]
        for other in live:
            if other is not var:
                own.add(other)
                self.conflicts[other].add(var)

    def live_before(self, nodes: Sequence[Node], live: set[Var], at_break: set[Var]) -> set[Var]:
        live = set(live)
        for node in reversed(nodes):
            match node:
                case Line(targets, value):
                    for target in targets:
                        self.define(target, live.union(targets))
                    live = live.difference(targets).union(reads(value))
                case Moves(pairs):
                    live = self.before_moves(pairs, live)
                case Branch(test, arms):
                    live = set(reads(test)).union(
                        *(self.live_before(arm, live, at_break) for arm in arms)
                    )
                case Loop():
                    live = self.before_loop(node, live)
                case Attempt(targets, _, body):
                    for target in targets:
                        self.define(target, live.union(targets))
                    live = self.live_before(body, live.difference(targets), at_break)
                case Break():
                    live = set(at_break)
                case Return(value):
                    live = set(reads(value))
        return live

    def before_moves(self, pairs: list[Line], live: set[Var]) -> set[Var]:
        targets = {pair.targets[0] for pair in pairs}
        for pair in pairs:
            (target,), source = pair.targets, pair.value
            is_copy = isinstance(source, Var)
            same = {source} if is_copy and source not in targets else set()
            self.define(target, (live | targets) - same)
            if is_copy:
                self.moves.append((target, source))
        return (live - targets).union(*(reads(pair.value) for pair in pairs))

    def before_loop(self, loop: Loop, after: set[Var]) -> set[Var]:
        index = {loop.index} if loop.index else set()
        tested = set() if loop.index else set(reads(loop.head))
        at_head = after | tested | (_exposed(loop.body) - index)
        at_start = self.live_before(loop.body, at_head, after)
        if loop.index:
            self.define(loop.index, at_head | at_start)
        return (at_head | at_start).difference(index).union(reads(loop.head))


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
