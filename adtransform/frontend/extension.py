"""All that a feature which adds a construct to the front end, as `choice` does, may use of it.

It registers an `intrinsic`, and is given a `Context`. On that it may use the builder `out` and
the methods in `CONTEXT_METHODS`. The rest of the state is reached through the functions here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import gast

from adtransform.errors import Location
from adtransform.frontend.calls.inlining import call_recursive
from adtransform.frontend.calls.intrinsics import intrinsic
from adtransform.frontend.core import abstract
from adtransform.frontend.core.abstract import Abstract, Packer
from adtransform.frontend.core.context import Context, viewed
from adtransform.frontend.core.interruptions import Raised, Unreachable
from adtransform.frontend.core.kinds import Compiled
from adtransform.frontend.core.records import held_by, stored
from adtransform.frontend.core.regions import adopt, branch, dispatch, explore, flatten_all
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    Builtin,
    Cell,
    Closure,
    Record,
    Site,
    Value,
    class_of,
    is_numeric,
    is_opaque,
)
from adtransform.frontend.objects.opaque import typed_call
from adtransform.frontend.objects.operators import select
from adtransform.frontend.objects.pytrees import tree_of
from adtransform.frontend.objects.reify import Reifier
from adtransform.frontend.transforms.local_derivatives import Showable
from adtransform.frontend.transforms.replay import Traced
from adtransform.frontend.translate import Translation, definition_site
from adtransform.ir.nodes import Var

__all__ = [  # noqa: RUF022
    "intrinsic", "Compiled", "Context", "Raised", "Unreachable",
    # Values.
    "Builtin", "Cell", "Closure", "Record", "Showable", "Site", "Value",
    "class_of", "held_by", "is_numeric", "is_opaque", "stored", "viewed",
    # Taking values apart into operands, and putting them together again.
    "Abstract", "Packer", "Reifier", "Translation", "abstract", "flatten_all", "tree_of",
    # Making code.
    "adopt", "branch", "call_recursive", "dispatch", "explore", "select", "typed_call",
]  # fmt: skip
CONTEXT_METHODS = {
    *("binary", "call", "call_primal", "emit", "get_item", "set_item"),
    *("error", "prefer_constant", "refuse", "spend"),
    *("fresh_start", "set_cells", "undo", "write"),
}


class Position(NamedTuple):
    """A point in the program, and the calls that led there."""

    path: tuple[Any, ...]
    node: Node
    location: Location | None


def position(cx: Context) -> Position:
    return Position(cx.path, cx.node, cx.out.location)


@contextmanager
def back_at(cx: Context, earlier: Position) -> Iterator[None]:
    saved = position(cx)
    cx.path, cx.node, cx.out.location = earlier
    try:
        yield
    finally:
        cx.path, cx.node, cx.out.location = saved


def is_tail_call(cx: Context, since: Position) -> bool:
    """Whether each function entered `since` returns what the next gives it, down to this call."""
    entered = [
        step
        for step in cx.path[len(since.path) :]
        if isinstance(step, tuple) and isinstance(step[-1], gast.FunctionDef | gast.Lambda)
    ]
    onward = [*(site for site, _ in entered[1:]), cx.node]
    return all(site in _returned(function) for (_, function), site in zip(entered, onward))


@functools.lru_cache(maxsize=256)
def _returned(function: Node) -> list[Node]:
    """The expressions after which nothing more of the function runs."""
    is_lambda = isinstance(function, gast.Lambda)
    found: list[Node] = [function.body] if is_lambda else []
    pending = [] if is_lambda else list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, gast.Return):
            found.append(node.value)
        elif not isinstance(node, gast.Try | gast.With | gast.FunctionDef):
            pending += gast.iter_child_nodes(node)
    for node in found:
        if isinstance(node, gast.IfExp):
            found += [node.body, node.orelse]
    return found


def way_out(cx: Context) -> Callable[[], AbstractContextManager[None]]:
    """A block to use later, in which the calls made from now on do not count as open.

    The derivatives that they have begun still do.
    """
    calls_open, requests_open = len(cx.activations), len(cx.requests)

    @contextmanager
    def outside() -> Iterator[None]:
        saved = cx.activations, cx.requests
        derivatives = [each for each in cx.requests[requests_open:] if isinstance(each, Traced)]
        cx.activations = cx.activations[:calls_open]
        cx.requests = cx.requests[:requests_open] + derivatives
        try:
            yield
        finally:
            cx.activations, cx.requests = saved

    return outside


def open_transforms(cx: Context) -> int:
    """Derivatives count, and so do custom rules and the other compiled functions."""
    return len(cx.requests)


def open_derivatives(cx: Context) -> int:
    return sum(isinstance(request, Traced) for request in cx.requests)


def writes_so_far(cx: Context) -> int:
    """A mark, for `writes_since` and `Context.undo`."""
    return len(cx.trail)


def writes_since(cx: Context, mark: int) -> list[tuple[Cell, Value]]:
    """Each cell that was written, in order, with what it held before."""
    return cx.trail[mark:]


def load(cx: Context, value: object, name: str) -> Value:
    """A real object, with guards on all that the program goes on to read of it."""
    return cx.inputs.load(value, cx.inputs.root(value, name))


def is_input(cx: Context, var: Var) -> bool:
    return any(each.var is var for each in cx.inputs.inputs)


def stand_for(cx: Context, request: object, function: object) -> None:
    """If `request` is the outermost, errors that have no line of their own point at `function`."""
    if cx.requests == [request] and (place := definition_site(function)):
        cx.out.location = cx.outermost = place
