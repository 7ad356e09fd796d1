"""`raise` and `try`. `core/catching.py` finds where a block can fail."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import gast

from adtransform.frontend.core import catching, regions
from adtransform.frontend.core.catching import Handler
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.frames import Frame
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.scopes import mentioned_names
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import DEAD, Cell, Value
from adtransform.frontend.objects import opaque
from adtransform.frontend.syntax import cleanups
from adtransform.frontend.syntax.jumps import any_flag, clear_exits, has_exited, unless_exited
from adtransform.ir.nodes import Block, Operand
from adtransform.ir.types import Opaque
from adtransform.origins import Origin
from adtransform.primitives import verbatim
from adtransform.primitives.journals import has_effects
from adtransform.runtime.callers import Leniency

_LENIENCY = Leniency()


def catch(
    cx: Context,
    body: Callable[[], object],
    handlers: Sequence[Handler],
    may_swallow: bool = True,
    live: Container[str] | None = None,
) -> None:
    """`catching.catch`, for handlers that may be meant for NumPy's floating-point errors."""
    traps = (FloatingPointError, RuntimeWarning) if may_swallow else ()
    if any(issubclass(trap, handler.classes) for handler in handlers for trap in traps):
        settings, is_lenient = cx.inputs.root(_LENIENCY), _LENIENCY.is_lenient()
        cx.inputs.guard(replace(settings, home=Origin.PLATFORM), Test.LENIENT, is_lenient)
        if not is_lenient:
            cx.hints.need_traps()
    with keeping_variables(cx.frame):
        catching.catch(cx, body, handlers, may_swallow, live)


def passing_through(cx: Context, is_noticed: bool) -> list[Handler]:
    """For clean-up code. An exception may skip it, unless that could be noticed."""
    classes = Exception if is_noticed else tuple(c for each in cx.catchers for c in each.classes)
    return [Handler(classes, Cell(DEAD, "error"))] if classes else []


@contextmanager
def keeping_variables(frame: Frame) -> Iterator[None]:
    """Handlers and clean-up code may read any variable, on any path."""
    frame.protected += 1
    try:
        yield
    finally:
        frame.protected -= 1


def run_raise(cx: Context, node: Node) -> None:
    if node.exc is None and not cx.frame.handling:
        raise Raised(RuntimeError("No active exception to reraise"))
    exception = cx.evaluate(node.exc) if node.exc else cx.frame.handling[-1]
    if isinstance(exception, type):
        exception = cx.call(exception, [], {})
    if cx.frame.is_rule and isinstance(exception, NotImplementedError):
        cx.refuse(str(exception) or "these arguments are not supported")
    throw(cx, exception)


def throw(cx: Context, exception: Value) -> None:
    def throw_one(option: Value) -> None:
        raise Raised(option, deliberate=True)

    regions.dispatch(cx, exception, throw_one)


def clean_up(cx: Context, node: Node, run: Callable[[], object]) -> None:
    """Run clean-up code even on the paths that are jumping out.

    An exception that leaves the function may skip it, unless that could be noticed outside.
    """
    block, mark = cx.out.current, len(cx.out.current.statements)
    pending = {flag: flag.value for flag in cx.frame.exits}
    cx.set_cells(dict.fromkeys(pending, False))
    with keeping_variables(cx.frame):
        run()
    if has_effects(Block(statements=block.statements[mark:])):
        learn(cx.hints.cleanups, node)
    regions.branch(cx, has_exited(cx), lambda: None, lambda: cx.set_cells(pending))


def _handler(cx: Context, clause: Node) -> Handler:
    classes = cx.evaluate(clause.type) if clause.type else Exception
    named = classes if isinstance(classes, tuple) else [classes]
    if not all(isinstance(cls, type) for cls in named):
        cx.refuse("the classes that this catches must be known in advance")
    if any(isinstance(cls, type) and issubclass(cls, Warning) for cls in named):
        cx.hints.need_filters()
    inner = (node for statement in clause.body for node in gast.walk(statement))
    is_used = any(
        (isinstance(node, gast.Raise) and node.exc is None)
        or (isinstance(node, gast.Name) and clause.name and node.id == clause.name.id)
        for node in inner
    )
    return Handler(classes, Cell(DEAD, "error") if is_used else None)


def wrap(cx: Context, run: Callable[[], Value]) -> Value:
    """The result of a call, whether it failed, and with what."""
    caught, result = Cell(DEAD, "error"), Cell(DEAD, "result")
    handler = Handler(Exception, caught)

    def as_variable(exception: Value) -> Value:
        """A constant would be a different one in each translation."""
        if not isinstance(exception, BaseException):
            return exception
        cls, args = regions.recipe_for(exception)
        return opaque.typed_call(cx, verbatim.compute, cls, args, Opaque(cls))

    catching.catch(cx, lambda: cx.set_cells({result: run()}), [handler], may_swallow=False)
    return result.value, handler.flag.value, regions.dispatch(cx, caught.value, as_variable)


def unwrap(cx: Context, outcome: Value) -> Value:
    """Give the result that `wrap` packed, or raise its exception."""
    result, failed, exception = outcome
    if exception is DEAD:
        return result
    failed = result is DEAD or failed
    return regions.branch(cx, failed, lambda: throw(cx, exception), lambda: result)


def has_failed(cx: Context, handlers: Sequence[Handler]) -> Operand:
    return any_flag(cx, [handler.flag for handler in handlers])


def run_try(cx: Context, node: Node) -> None:
    if not node.finalbody:
        return _run_handled(cx, node)
    # Clean-up that jumps away discards the exception, so there it has to be caught.
    inner = (each for statement in node.finalbody for each in gast.walk(statement))
    may_jump = any(isinstance(each, gast.Return | gast.Break | gast.Continue) for each in inner)
    handlers = passing_through(cx, may_jump or node in cx.hints.cleanups)
    reads = frozenset().union(*map(mentioned_names, node.finalbody))
    cleanup = cleanups.Cleanup(node, lambda _: cx.run_block(node.finalbody), reads)

    def finish() -> None:
        cleanups.begin(cx, cleanup)
        cx.run_block(node.finalbody)

    try:
        with cleanups.deferred(cx, cleanup):
            catch(cx, lambda: _run_handled(cx, node), handlers, may_jump)
    except Raised:
        finish()
        raise
    clean_up(cx, node, finish)

    def pass_on() -> None:
        unless_exited(cx, lambda: throw(cx, handlers[0].caught), node)

    regions.branch(
        cx, has_failed(cx, handlers), pass_on, lambda: catching.assume_success(cx, handlers)
    )


def _run_handled(cx: Context, node: Node) -> None:
    frame = cx.frame
    assert frame.scope
    handlers = [_handler(cx, clause) for clause in node.handlers]
    live = frozenset().union(*(frame.scope.live_before[each.body[0]] for each in node.handlers))

    def handle(handler: Handler, clause: Node) -> None:
        clear_exits(cx)
        if clause.name and handler.exception:
            cx.assign(clause.name, handler.caught)
        frame.handling.append(handler.caught)
        try:
            cx.run_block(clause.body)
        finally:
            frame.handling.pop()

    def choose(position: int) -> None:
        if position == len(handlers):
            catching.assume_success(cx, handlers)
            return unless_exited(cx, lambda: cx.run_block(node.orelse), node)
        pair = handlers[position], node.handlers[position]
        regions.branch(cx, pair[0].flag.value, lambda: handle(*pair), lambda: choose(position + 1))

    catch(cx, lambda: cx.run_block(node.body), handlers, live=None if frame.protected else live)
    with keeping_variables(frame):
        choose(0)
