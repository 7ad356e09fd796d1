"""Which names a function binds, which its inner functions see, and where each is still needed."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import gast

from adtransform.frontend.core.source import Node

FUNCTIONS = (gast.FunctionDef, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
Names = frozenset[str]


def parameters(arguments: Node) -> list[Node]:
    starred = [arguments.vararg, arguments.kwarg]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *filter(None, starred)]


def _own_nodes(node: Node) -> Iterator[Node]:
    """`node` and what is below it, stopping at inner functions."""
    yield node
    if not isinstance(node, (*FUNCTIONS, gast.ClassDef)):
        for child in gast.iter_child_nodes(node):
            yield from _own_nodes(child)


@functools.lru_cache(maxsize=4096)  # a loop asks on each pass over each loop round it
def bound_names(node: Node) -> Names:
    """The names that `node` may assign in the scope that holds it."""
    return frozenset(_bound_names(node))


def _bound_names(node: Node) -> set[str]:
    if isinstance(node, COMPREHENSIONS):
        return {n.target.id for n in _own_nodes(node) if isinstance(n, gast.NamedExpr)}
    if isinstance(node, gast.Name):
        return set() if isinstance(node.ctx, gast.Load) else {node.id}
    if isinstance(node, gast.FunctionDef | gast.ClassDef):
        return {node.name}
    if isinstance(node, gast.alias):
        return {node.asname or node.name.partition(".")[0]}
    names = set()
    if isinstance(node, gast.MatchAs | gast.MatchStar | gast.MatchMapping):
        names = {getattr(node, "name", None) or getattr(node, "rest", None) or "_"}
    for child in () if isinstance(node, gast.Lambda) else gast.iter_child_nodes(node):
        names |= _bound_names(child)
    return names


def mentioned_names(node: Node) -> set[str]:
    return {name.id for name in _names_in(node)}


def _names_in(node: Node) -> list[Node]:
    """As `gast.walk` would find them, without a generator for each node."""
    pending, names = [node], []
    for each in pending:
        if isinstance(each, gast.Name):
            names.append(each)
            pending.append(each.annotation)
        elif isinstance(each, list):
            pending += each
        elif isinstance(each, gast.AST):
            pending += [getattr(each, field, None) for field in each._fields]
    return names


@functools.lru_cache(maxsize=4096)  # liveness goes over a loop until nothing changes
def _read_names(node: Node) -> Names:
    return frozenset(name.id for name in _names_in(node) if not isinstance(name.ctx, gast.Store))


def _surely_bound(target: Node) -> Names:
    is_pattern = isinstance(target, gast.Name | gast.Tuple | gast.List | gast.Starred)
    return bound_names(target) if is_pattern else frozenset()


def _set_attributes(nodes: Sequence[Node]) -> set[tuple[str, str]]:
    """The names and the attributes in `name.attribute = ...`."""
    stores = (n for n in nodes if isinstance(n, gast.Attribute) and isinstance(n.ctx, gast.Store))
    return {(n.value.id, n.attr) for n in stores if isinstance(n.value, gast.Name)}


def _function_attributes(own: Sequence[Node]) -> dict[Node, list[str]]:
    """What a scope sets on the functions that it defines, unless inner code may set it too."""
    if not (found := _set_attributes(own)):
        return {}
    inner = [below for n in own if isinstance(n, FUNCTIONS) for below in gast.walk(n)]
    shared = {attribute for _, attribute in _set_attributes(inner)}
    kept = sorted((name, a) for name, a in found if a not in shared and not a.startswith("__"))
    named = {n: n for n in own if isinstance(n, gast.FunctionDef)}
    named |= {n.value: n for n in own if isinstance(n, gast.Assign)}
    return {f: [a for name, a in kept if name in bound_names(n)] for f, n in named.items()}


class Scope:
    """The facts about one function's names."""

    def __init__(self, node: Node) -> None:
        self.body: list[Node] = node.body
        if isinstance(node, gast.Lambda):
            self.body = [gast.copy_location(gast.Return(node.body), node.body)]
        own = [inner for statement in self.body for inner in _own_nodes(statement)]
        self.globals = {name for n in own if isinstance(n, gast.Global) for name in n.names}
        nonlocals = {name for n in own if isinstance(n, gast.Nonlocal) for name in n.names}
        bound = {p.id for p in parameters(node.args)}.union(*map(bound_names, self.body))
        self.locals = bound - self.globals - nonlocals
        self.outer = mentioned_names(node) - self.locals - self.globals
        inner = (n for n in own if isinstance(n, (*FUNCTIONS, gast.GeneratorExp)))
        self.captured = set().union(*map(_free_in, inner))
        self.function_attributes = _function_attributes(own)
        self.is_generator = any(isinstance(n, gast.Yield | gast.YieldFrom) for n in own)
        self.live_after: dict[Node, Names] = {}
        self.live_before: dict[Node, Names] = {}
        self.live_at_head: dict[Node, Names] = {}
        self._always: Names = frozenset()
        self._live(self.body, frozenset(), frozenset(), frozenset())

    def _live(
        self, block: Sequence[Node], live: Names, at_break: Names, at_continue: Names
    ) -> Names:
        for node in reversed(block):
            self.live_after[node] = live | self._always
            live = self._before(node, live, at_break, at_continue) | self._always
            self.live_before[node] = live
        return live

    def _before(self, node: Node, after: Names, at_break: Names, at_continue: Names) -> Names:
        def through(block: Sequence[Node], live: Names = after) -> Names:
            return self._live(block, live, at_break, at_continue)

        match node:
            case gast.Break():
                return at_break
            case gast.Continue():
                return at_continue
            case gast.Return() | gast.Raise():
                return _read_names(node)
            case gast.Assign(targets=targets):
                return after.difference(*map(_surely_bound, targets)) | _read_names(node)
            case gast.AnnAssign(target=target, value=value) if value:
                return after.difference(_surely_bound(target)) | _read_names(node)
            case gast.AugAssign():
                return after | mentioned_names(node)
            case gast.FunctionDef(name=name):
                return (after - {name}) | _read_names(node)
            case gast.If():
                return _read_names(node.test) | through(node.body) | through(node.orelse)
            case gast.For() | gast.While():
                is_for = isinstance(node, gast.For)
                head = through(node.orelse) | _read_names(node.target if is_for else node.test)
                previous = None
                while head != previous:
                    inside = self._live(node.body, head, after, head)
                    previous, head = (
                        head,
                        head | (inside - _surely_bound(node.target) if is_for else inside),
                    )
                self.live_at_head[node] = head
                return head | _read_names(node.iter) if is_for else head
            case gast.With():
                # A manager may swallow an exception, and so skip the rest of the body.
                always, self._always = self._always, self._always | after
                live = through(node.body)
                self._always = always
                return live.union(*map(_read_names, node.items))
            case gast.Match():
                heads = [node.subject, *(p for c in node.cases for p in (c.pattern, c.guard) if p)]
                return after.union(*map(_read_names, heads), *(through(c.body) for c in node.cases))
            case gast.Try():
                ending = through(node.finalbody)
                always = self._always
                self._always |= frozenset().union(*map(_read_names, node.finalbody))
                handlers = [through(h.body, ending) | _read_names(h) for h in node.handlers]
                normal = through(node.orelse, ending)
                self._always = self._always.union(*handlers)
                live = through(node.body, normal)
                self._always = always
                return live
        return after | _read_names(node)


def _free_in(node: Node) -> set[str]:
    if isinstance(node, gast.GeneratorExp):
        return mentioned_names(node).difference(*(bound_names(g.target) for g in node.generators))
    return scope_of(node).outer


@functools.lru_cache(maxsize=4096)
def scope_of(node: Node) -> Scope:
    return Scope(node)


def is_endless(node: Node) -> bool:
    """Whether `node` is a `while True` loop with no break of its own."""

    def breaks(inner: Node) -> bool:
        children = (
            inner.orelse
            if isinstance(inner, gast.For | gast.While)
            else gast.iter_child_nodes(inner)
        )
        return isinstance(inner, gast.Break) or any(map(breaks, children))

    is_constant = isinstance(node, gast.While) and isinstance(node.test, gast.Constant)
    return is_constant and bool(node.test.value) and not any(map(breaks, node.body))
