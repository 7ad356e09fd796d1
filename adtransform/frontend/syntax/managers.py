"""The `with` statement."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gast
import numpy as np

from adtransform.frontend.core import regions, source
from adtransform.frontend.core.catching import Handler, assume_success
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.scopes import mentioned_names, parameters
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    SILENCER,
    Cursor,
    Function,
    Record,
    Symbolic,
    Value,
    is_opaque,
)
from adtransform.frontend.objects import attributes, generators, opaque, operators
from adtransform.frontend.syntax import cleanups, exceptions
from adtransform.ir.types import PY_BOOL
from adtransform.primitives import verbatim
from adtransform.runtime.helpers import swallows

Body = Callable[[Value], None]  # takes what the manager gives to `as`


@dataclass(eq=False, repr=False)
class GeneratorManager(Symbolic):
    """What a function under contextlib.contextmanager returns."""

    generator: Cursor


def _example() -> Iterator[None]:
    yield


_WRAPPER_CODE = contextlib.contextmanager(_example).__code__


def wraps_generator(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__ is _WRAPPER_CODE


def run_with(cx: Context, node: Node, items: Sequence[Node]) -> None:
    if not items:
        return cx.run_block(node.body)

    def body(entered: Value) -> None:
        if items[0].optional_vars:
            cx.assign(items[0].optional_vars, entered)
        run_with(cx, node, items[1:])

    manager = opaque.observed(cx, cx.evaluate(items[0].context_expr))
    regions.dispatch(cx, manager, lambda each: _manage(cx, each, body, items[0]))


def _manage(cx: Context, manager: Value, body: Body, item: Node) -> None:
    if manager is np.errstate:  # the intrinsic has noted what it silences
        return body(None)
    if manager is SILENCER:
        cx.silenced.depth += 1
        try:
            return body(None)
        finally:
            cx.silenced.depth -= 1
    if isinstance(manager, Record) and manager.cls is contextlib.suppress:
        handler = Handler(attributes.get(cx, manager, "_exceptions"))
        return exceptions.catch(cx, lambda: body(None), [handler])
    if isinstance(manager, GeneratorManager):
        return _at_the_yield(cx, manager.generator, body)
    _until_exit(cx, manager, cx.call(attributes.get(cx, manager, "__enter__"), [], {}), body, item)


def _at_the_yield(cx: Context, generator: Cursor, body: Body) -> None:
    frame = cx.frame

    def consume(entered: Value) -> bool:
        with cx.running(frame):
            body(entered)
        return True

    with exceptions.keeping_variables(frame):
        generators.push(cx, generator, consume, is_thrown_in=True)


def _until_exit(cx: Context, manager: Value, entered: Value, body: Body, item: Node) -> None:
    def leave(exception: Value = None) -> Value:
        if is_opaque(manager) and exception is not None:
            return opaque.typed_call(cx, verbatim.perform, swallows, [manager, exception], PY_BOOL)
        kind = None if exception is None else cx.call(type, [exception], {})
        return cx.call(attributes.get(cx, manager, "__exit__"), [kind, exception, None], {})

    may_swallow = _looks_at_exceptions(cx, manager)
    handlers = exceptions.passing_through(cx, may_swallow or item in cx.hints.cleanups)
    cleanup = cleanups.Cleanup(item, leave, frozenset())

    def finish(exception: Value = None) -> Value:
        cleanups.begin(cx, cleanup)
        return leave(exception)

    def handle() -> None:
        caught = handlers[0].caught
        is_swallowed = operators.truth(cx, finish(caught))
        regions.branch(cx, is_swallowed, lambda: None, lambda: exceptions.throw(cx, caught))

    try:
        with cleanups.deferred(cx, cleanup):
            exceptions.catch(cx, lambda: body(entered), handlers, may_swallow)
    except Raised:
        finish()
        raise

    def carry_on() -> None:
        assume_success(cx, handlers)
        exceptions.clean_up(cx, item, finish)

    regions.branch(cx, exceptions.has_failed(cx, handlers), handle, carry_on)


def _looks_at_exceptions(cx: Context, manager: Value) -> bool:
    """Whether its __exit__ may swallow an exception, or act differently on one."""
    if not isinstance(manager, Record) or not attributes.defines(cx, manager, "__exit__"):
        return False
    method = attributes.special(cx, manager, "__exit__")
    try:
        tree = source.function_tree(method.real if isinstance(method, Function) else method)
    except source.NoSource:
        return False
    given = {parameter.id for parameter in parameters(tree.args)[1:]}
    inner = (node for statement in tree.body for node in gast.walk(statement))
    results = [node.value for node in inner if isinstance(node, gast.Return) and node.value]
    may_swallow = any(not isinstance(r, gast.Constant) or r.value for r in results)
    return may_swallow or any(given & mentioned_names(statement) for statement in tree.body)
