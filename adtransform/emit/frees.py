"""Delete the arrays that nothing reads any more, in code that would otherwise pile them up.

Short code is left as it is, since a `del` there is more clutter than saving.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from adtransform.emit.lines import (
    Attempt,
    Branch,
    Expression,
    Line,
    Loop,
    Moves,
    Node,
    Return,
    expressions,
    reads,
)
from adtransform.ir.nodes import Aliasing, Var, is_array, shape_of
from adtransform.primitives.arrays import element_count
from adtransform.primitives.base import holes

_PILE = 14  # dead arrays at once, from which on a run of statements deletes them
_BATCH = 3  # and then, how many it waits for
_FEWEST_ELEMENTS = 10_000


def with_early_frees(
    nodes: list[Node], names: Mapping[Var, str], undefined: Collection[Var]
) -> list[Node]:
    """Variables that are `undefined` on some path are copied there anyway, so their names stay."""
    everywhere, kept = _reads(nodes), {names.get(var) for var in undefined}

    def suite(nodes: list[Node]) -> list[Node]:
        for inner in (inner for node in nodes for inner in _suites(node)):
            inner[:] = suite(inner)
        made = (var for node in nodes if isinstance(node, Line) for var in node.targets)
        unread = {var: everywhere[var] for var in made if is_array(var) and names[var] not in kept}
        is_worth_it = len(unread) >= _PILE and len(_freed(nodes, names, unread, _PILE)) > len(nodes)
        return _freed(nodes, names, unread, _BATCH) if is_worth_it else nodes

    return suite(nodes)


def _freed(
    nodes: list[Node], names: Mapping[Var, str], unread: Mapping[Var, int], batch: int
) -> list[Node]:
    """`unread` has the arrays that may be deleted, with how often the function reads each."""
    result: list[Node] = []
    left, live, dead = Counter(unread), dict[str, Var](), dict[str, Var]()
    for node in nodes:
        if sum(map(_takes_room, dead.values())) >= batch and not isinstance(node, Return):
            result.append(Line([], Expression(f"del {holes(len(dead))}", [*dead.values()])))
            dead.clear()
        result.append(node)
        left.subtract(read := _reads([node]))
        for name in (names[var] for var in _assigned([node])):
            live.pop(name, None)
            dead.pop(name, None)
        made = [var for var in node.targets if var in unread] if isinstance(node, Line) else []
        live.update((names[var], var) for var in made)
        for var in (*read, *made):
            if not left[var] and live.get(names[var]) is var:
                dead[names[var]] = live.pop(names[var])
    return result


def _takes_room(array: Var) -> bool:
    is_view = array.definition and array.definition.op.aliasing is Aliasing.VIEW
    count = element_count(shape_of(array))
    return not is_view and (not isinstance(count, int) or count >= _FEWEST_ELEMENTS)


def _reads(nodes: Sequence[Node]) -> Counter[Var]:
    return Counter(var for part in expressions(nodes) for var in reads(part))


def _suites(node: Node) -> Sequence[list[Node]]:
    if isinstance(node, Branch):
        return node.arms
    return [node.body] if isinstance(node, Loop | Attempt) else []


def _assigned(nodes: Sequence[Node]) -> Iterator[Var]:
    for node in nodes:
        match node:
            case Line(targets) | Attempt(targets):
                yield from targets
            case Moves(pairs):
                yield from _assigned(pairs)
            case Loop(Var() as index):
                yield index
        for inner in _suites(node):
            yield from _assigned(inner)
