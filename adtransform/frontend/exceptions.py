"""`raise`, `try` and `with`.

Inside `try`, a statement that could raise is first run dry, without its writes. If the dry run
raises, a flag skips to the handler; if not, the statement runs for real. The derivative thus
sees only branches, and everything assigned before the failure keeps its derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from adtransform.errors import DifferentiationError
from adtransform.frontend import attributes, calls, expressions, operators, regions, statements
from adtransform.frontend.context import Context, Raised
from adtransform.frontend.source import Node
from adtransform.frontend.values import Cell, Value, class_of, is_static
from adtransform.ir import control
from adtransform.ir.nodes import Aliasing, Block, Effect, Var
from adtransform.ir.types import PY_INT
from adtransform.primitives import arithmetic as ops


@dataclass
class Handler:
    node: Node
    classes: Value
    flag: Cell


def run_raise(cx: Context, node: Node) -> None:
    if node.exc is None and not cx.frame.handling:
        raise Raised(RuntimeError("No active exception to reraise"))
    exception = expressions.evaluate(cx, node.exc) if node.exc else cx.frame.handling[-1]
    if isinstance(exception, type):
        exception = calls.call(cx, exception, [], {})
    if cx.frame.is_rule and isinstance(exception, NotImplementedError):
        cx.refuse(str(exception) or "these arguments are not supported")
    raise Raised(exception, deliberate=True)


def protected(
    cx: Context, action: Callable[[], Value], then: Callable[[Value], None] = lambda _: None
) -> None:
    """`then(action())`, unless `action` raises something that an open `try` catches."""
    handlers: list[Handler] = [h for group in reversed(cx.frame.handlers) for h in group]

    def run() -> None:
        try:
            value = action()
        except Raised as raised:
            cls = class_of(raised.exception)
            handler = next((h for h in handlers if issubclass(cls, h.classes)), None)
            if handler is None:
                raise
            return cx.write(handler.flag, True)
        then(value)

    dry_run = _dry_run(cx, action) if handlers else None
    if dry_run is None:
        return run()
    # A refusal must not be mistaken for the user's own exception, so it is raised for real.
    outcome = Var(PY_INT, "outcome")
    classes = [DifferentiationError, *(handler.classes for handler in handlers)]
    cx.out.add(control.ATTEMPT, classes, [outcome], [dry_run])

    def catch() -> None:
        for position, handler in enumerate(handlers, 2):
            cx.write(
                handler.flag,
                len(handlers) == 1 or operators.apply(cx, ops.equal, outcome, position),
            )

    regions.branch(cx, operators.apply(cx, ops.less, outcome, 2), run, catch)


def _dry_run(cx: Context, action: Callable[[], Value]) -> Block | None:
    roll_back = cx.checkpoint()
    path = regions.explore(cx, action)
    roll_back()
    block = path.scope.block
    inner = list(block.walk())
    risky = [s for s in inner if s.checked or s.op.effect in (Effect.EXIT, Effect.WORLD)]
    if not risky or (not path.finishes and len(risky) == 1):
        return None
    outside = set(block.free_variables())
    for statement in inner:
        if statement.op.aliasing is Aliasing.VIEW and statement.args[0] in outside:
            outside.update(statement.results)
    writes = [s for s in inner if s.op.effect is Effect.WRITE and s.args[0] in outside]
    after_risks = (
        block.statements[block.statements.index(risky[-1]) :]
        if risky[-1] in block.statements
        else []
    )
    if any(s.op.effect is Effect.WORLD for s in inner) or not set(writes) <= set(after_risks):
        return None  # it cannot run twice, so what it raises is not caught
    block.statements = [statement for statement in block.statements if statement not in writes]
    return block


def run_try(cx: Context, node: Node) -> None:
    frame = cx.frame
    frame.protected += 1
    try:
        _run_handled(cx, node)
    except Raised:
        statements.run_block(cx, node.finalbody)
        raise
    finally:
        frame.protected -= 1
    if node.finalbody:
        _regardless(cx, lambda: statements.run_block(cx, node.finalbody))


def _regardless(cx: Context, run: Callable[[], object]) -> None:
    """Run clean-up code even on the paths that are jumping out."""
    frame = cx.frame
    pending = {flag: flag.value for flag in frame.exits}
    regions.set_cells(cx, dict.fromkeys(pending, False))
    frame.protected += 1
    try:
        run()
    finally:
        frame.protected -= 1
    regions.branch(
        cx, statements.has_exited(cx), lambda: None, lambda: regions.set_cells(cx, pending)
    )


def _run_handled(cx: Context, node: Node) -> None:
    frame = cx.frame
    handlers = [
        Handler(
            each,
            expressions.evaluate(cx, each.type) if each.type else Exception,
            Cell(False, "failed"),
        )
        for each in node.handlers
    ]
    if not all(is_static(handler.classes) for handler in handlers):
        cx.refuse("the classes that this catches must be known in advance")
    frame.exits.update({handler.flag: frozenset() for handler in handlers})
    frame.handlers.append(handlers)
    try:
        statements.run_block(cx, node.body)
        frame.handlers[-1] = []
        statements.unless_exited(cx, lambda: statements.run_block(cx, node.orelse), node)
    finally:
        frame.handlers.pop()
        for handler in handlers:
            del frame.exits[handler.flag]
    for handler in handlers:
        regions.branch(cx, handler.flag.value, lambda: _handle(cx, handler), lambda: None)  # noqa: B023


def _handle(cx: Context, handler: Handler) -> None:
    cls = handler.classes[0] if isinstance(handler.classes, tuple) else handler.classes
    stand_in = cls.__new__(cls)
    regions.set_cells(cx, dict.fromkeys(cx.frame.exits, False))
    if handler.node.name:
        statements.assign(cx, handler.node.name, stand_in)
    cx.frame.handling.append(stand_in)
    try:
        statements.run_block(cx, handler.node.body)
    finally:
        cx.frame.handling.pop()


def run_with(cx: Context, node: Node, items: Sequence[Node]) -> None:
    if not items:
        return statements.run_block(cx, node.body)
    item = items[0]
    manager = expressions.evaluate(cx, item.context_expr)
    if manager is np.errstate:  # the intrinsic has noted what it silences
        return run_with(cx, node, items[1:])
    entered = calls.call(cx, attributes.get(cx, manager, "__enter__"), [], {})
    if item.optional_vars:
        statements.assign(cx, item.optional_vars, entered)
    run_with(cx, node, items[1:])
    _regardless(cx, lambda: calls.call(cx, attributes.get(cx, manager, "__exit__"), [None] * 3, {}))
