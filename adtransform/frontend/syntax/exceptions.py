"""`raise` and `try`.

Inside `try`, a statement that could raise is first run dry, without its writes. If the dry run
raises, a flag skips to the handler; if not, the statement runs for real. The derivative thus
sees only branches, and everything assigned before the failure keeps its derivative.

A statement that could fail halfway through its changes is taken apart, and the functions that it
calls inherit the handlers, so that their statements are treated in the same way.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import gast

from adtransform.errors import DifferentiationError
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context, Frame, Raised
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.scopes import mentioned_names
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    DEAD,
    Cell,
    Closure,
    Function,
    Method,
    Record,
    Value,
    class_of,
)
from adtransform.frontend.objects import opaque
from adtransform.frontend.syntax import cleanups, dry_runs, expressions, statements
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Var
from adtransform.ir.types import PY_INT, Opaque
from adtransform.origins import Origin
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import verbatim
from adtransform.primitives.journals import has_effects, route_through
from adtransform.runtime.callers import Leniency
from adtransform.runtime.helpers import Journal

Action = Callable[[], Value]
_LENIENCY = Leniency()
_FIRST_HANDLER = 2  # a dry run's outcome is 0 if it ends, and 1 if it meets a refusal


@dataclass(eq=False)
class Handler:
    classes: Value
    exception: Cell | None = None  # where to put it, if the handler looks at it
    flag: Cell = field(default_factory=lambda: Cell(False, "failed"))


def open_handlers(frame: Frame) -> list[Handler]:
    """Innermost first."""
    return [handler for group in reversed(frame.handlers) for handler in group]


def inherit(cx: Context) -> list[Handler]:
    """The handlers for a frame that is about to start, if its caller has left it any."""
    heir, cx.heir = cx.heir, None
    return open_handlers(cx.frame) if heir is cx.frame else []


@contextmanager
def catching(frame: Frame, handlers: list[Handler]) -> Iterator[None]:
    frame.exits.update({handler.flag: frozenset() for handler in handlers})
    frame.handlers.append(handlers)
    try:
        yield
    finally:
        frame.handlers.pop()
        for handler in handlers:
            del frame.exits[handler.flag]


@contextmanager
def watching(cx: Context, handlers: Sequence[Handler]) -> Iterator[None]:
    """Around a block whose exceptions the program catches, so that none may be left out."""
    traps = FloatingPointError, RuntimeWarning
    if any(issubclass(trap, handler.classes) for handler in handlers for trap in traps):
        settings, is_lenient = cx.inputs.root(_LENIENCY), _LENIENCY.is_lenient()
        cx.inputs.guard(replace(settings, home=Origin.PLATFORM), Test.LENIENT, is_lenient)
        if not is_lenient:
            cx.hints.need_traps()
    cx.catchers += bool(handlers)
    try:
        yield
    finally:
        cx.catchers -= bool(handlers)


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


def wrap(cx: Context, run: Callable[[list[Handler]], Value]) -> Value:
    """The result of a call that takes handlers, whether it failed, and with what."""
    caught = Cell(DEAD, "error")
    handler = Handler(Exception, caught)

    def as_variable(exception: Value) -> Value:
        """A constant would be a different one in each translation."""
        if not isinstance(exception, BaseException):
            return exception
        cls, args = regions.recipe_for(exception)
        return opaque.typed_call(cx, verbatim.compute, cls, args, Opaque(cls))

    result = run([handler])
    return result, handler.flag.value, regions.dispatch(cx, caught.value, as_variable)


def unwrap(cx: Context, outcome: Value, inherited: list[Handler]) -> Value:
    """Give the result that `wrap` packed, or raise its exception."""
    result, failed, exception = outcome

    def pass_on() -> Value:
        if inherited:
            return protected(cx, lambda: throw(cx, exception), if_caught=DEAD)
        return throw(cx, exception)

    if exception is DEAD:
        return result
    return pass_on() if result is DEAD else regions.branch(cx, failed, pass_on, lambda: result)


def protected(
    cx: Context,
    action: Action,
    then: Callable[[Value], Value] = lambda value: value,
    if_caught: Value = None,
) -> Value:
    """`then(action())`, or `if_caught` if `action` raises something that an open `try` catches."""
    cx.heir = None
    return _after_dry_run(cx, _dry_run(cx, action), action, then, if_caught)


def _dry_run(cx: Context, action: Action) -> dry_runs.DryRun | None:
    groups = (handler.classes for handler in open_handlers(cx.frame))
    caught = [cls for group in groups for cls in (group if isinstance(group, tuple) else [group])]
    return dry_runs.of(cx, action, tuple(caught)) if caught else None


def _after_dry_run(
    cx: Context,
    dry_run: dry_runs.DryRun | None,
    action: Action,
    then: Callable[[Value], Value],
    if_caught: Value = None,
) -> Value:
    handlers = open_handlers(cx.frame)

    def run() -> Value:
        try:
            value = action()
        except Raised as raised:
            cls = class_of(raised.exception)
            handler = next((h for h in handlers if issubclass(cls, h.classes)), None)
            if handler is None:
                raise
            _signal(cx, handler, True, raised.exception)
            return if_caught
        return then(value)

    if dry_run is None:
        return run()
    if dry_run.recurses:
        cx.refuse(
            "inside `try` or `with`, a recursive call cannot be part of a condition, "
            "a comprehension or the head of a loop",
            "Make the call a statement of its own.",
        )
    if dry_run.has_effects:
        action = _journaled(cx, dry_run.block, action)
    outcome, exception = _attempt(cx, dry_run, handlers)

    def catch() -> Value:
        if dry_run.can_stop_halfway:
            cx.refuse(
                "this line raises an exception after it has changed a variable or an array",
                "Make the call that raises a statement of its own.",
            )
        for position, handler in enumerate(handlers, _FIRST_HANDLER):
            is_this = len(handlers) == 1 or cx.apply(ops.equal, outcome, position)
            _signal(cx, handler, is_this, exception)
        return if_caught

    return regions.branch(cx, cx.apply(ops.less, outcome, _FIRST_HANDLER), run, catch)


def _signal(cx: Context, handler: Handler, flag: Operand, exception: Value) -> None:
    cx.write(handler.flag, flag)
    if handler.exception:
        cx.write(handler.exception, exception)


def _attempt(cx: Context, dry_run: dry_runs.DryRun, handlers: list[Handler]) -> tuple[Var, Value]:
    """Which handler the dry run's exception is for, and that exception if one looks at it."""
    results = [Var(PY_INT, "outcome")]
    results += [Var(Opaque(), hint="error")] * any(handler.exception for handler in handlers)
    # A refusal must not be mistaken for the user's own exception, so it is raised for real.
    classes = [DifferentiationError, *(handler.classes for handler in handlers)]
    cx.out.add(control.ATTEMPT, classes, results, [dry_run.block])
    exception = results[-1]
    if len(results) > 1 and (sources := dry_run.payload_sources()):
        refusal = cx.error(
            "a derivative cannot travel inside an exception", "Return the value instead."
        )
        spelling = "{0}", [exception, *sources]
        (exception,) = verbatim.compute.emit(cx.out, spelling, [Opaque()], refusal=refusal)
    return results[0], exception


def _journaled(cx: Context, dry_block: Block, action: Action) -> Action:
    """`action`, with its effects answered from what the dry run records."""
    (journal,) = verbatim.compute.emit(
        cx.out, ("{0}()", [Journal]), [Opaque(Journal)], is_outermost_journal=True
    )
    journal.name = "journal"
    route_through(journal, dry_block)

    def repeat() -> Value:
        verbatim.perform.emit(cx.out, ("{0}.rewind()", [journal]))
        block = cx.out.current
        mark = len(block.statements)
        try:
            return action()
        finally:
            route_through(journal, Block(statements=block.statements[mark:]))

    return repeat


def run_statement(cx: Context, node: Node, run: Action) -> None:
    """Run a statement that holds no others."""
    cx.heir = None
    dry_run = _dry_run(cx, run)
    if dry_run and (dry_run.can_stop_halfway or dry_run.recurses) and getattr(node, "value", None):
        read_first = [node.target] if isinstance(node, gast.AugAssign) else []
        steps = [step for part in [*read_first, node.value] for step in _steps(part)]
        _step_by_step(cx, steps, lambda: protected(cx, run))
    else:
        _after_dry_run(cx, dry_run, run, lambda _: None)


def _steps(node: Node) -> Iterator[Node]:
    """The parts of an expression that are always evaluated, in order, and then the whole."""
    parts = []
    match node:
        case gast.BinOp():
            parts = [node.left, node.right]
        case gast.UnaryOp():
            parts = [node.operand]
        case gast.Compare():
            parts = [node.left, node.comparators[0]]
        case gast.Call():
            parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        case gast.GeneratorExp():  # made by itself, it would be state that reading it changes
            yield from _steps(node.generators[0].iter)
            return
        case gast.IfExp():
            parts = [node.test]
        case gast.Attribute():
            parts = [node.value]
        case gast.Subscript():
            parts = [node.value, node.slice]
        case gast.Tuple() | gast.List():
            parts = node.elts
    for part in parts:
        yield from _steps(part.value if isinstance(part, gast.Starred) else part)
    yield node


def _step_by_step(cx: Context, steps: Sequence[Node], finish: Action) -> None:
    if not steps:
        finish()
        return
    frame, step = cx.frame, steps[0]

    def go_on(value: Value) -> None:
        frame.evaluated[step] = value
        try:
            _step_by_step(cx, steps[1:], finish)
        finally:
            del frame.evaluated[step]

    def evaluate() -> Value:
        return cx.evaluate(step)

    def take(arm: Node) -> None:
        _step_by_step(cx, list(_steps(arm)), lambda: go_on(cx.evaluate(arm)))

    def choose(truth: Operand) -> None:
        regions.branch(cx, truth, lambda: take(step.body), lambda: take(step.orelse))

    if isinstance(step, gast.IfExp):
        protected(cx, lambda: expressions.test(cx, step.test), choose)
        return
    if isinstance(step, gast.Call) and _runs_one_function(frame.evaluated[step.func]):
        roll_back, cx.heir = cx.checkpoint(), frame
        value = _after_dry_run(cx, None, evaluate, lambda result: result, DEAD)
        if cx.heir is None:
            regions.branch(cx, statements.has_exited(cx), lambda: None, lambda: go_on(value))
            return
        roll_back()
    protected(cx, evaluate, go_on)


def _runs_one_function(callee: Value) -> bool:
    if isinstance(callee, Method):
        return _runs_one_function(callee.function)
    if isinstance(callee, type):
        return isinstance(vars(callee).get("__init__"), types.FunctionType)
    return isinstance(callee, Closure | Function | Record | types.FunctionType)


def has_failed(cx: Context, handlers: Sequence[Handler]) -> Operand:
    return statements.any_flag(cx, [handler.flag for handler in handlers])


def run_try(cx: Context, node: Node) -> None:
    if not node.finalbody:
        return _run_handled(cx, node)
    cx.note_change()  # by the clean-up, which a dry run that raises would skip
    # Clean-up that jumps away discards the exception, so there it has to be caught.
    inner = (each for statement in node.finalbody for each in gast.walk(statement))
    may_jump = any(isinstance(each, gast.Return | gast.Break | gast.Continue) for each in inner)
    caught = Cell(DEAD, "error")
    handlers = [Handler(Exception, caught)] if may_jump or node in cx.hints.cleanups else []
    reads = frozenset().union(*map(mentioned_names, node.finalbody))
    cleanup = cleanups.Cleanup(node, lambda _: cx.run_block(node.finalbody), reads)

    def finish() -> None:
        cleanups.begin(cx, cleanup)
        cx.run_block(node.finalbody)

    try:
        with (
            keeping_variables(cx.frame),
            cleanups.deferred(cx, cleanup),
            catching(cx.frame, handlers),
            watching(cx, handlers * may_jump),
        ):
            _run_handled(cx, node)
    except Raised:
        finish()
        raise
    clean_up(cx, node, finish)

    def pass_on() -> None:
        statements.unless_exited(cx, lambda: protected(cx, lambda: throw(cx, caught.value)), node)

    regions.branch(cx, has_failed(cx, handlers), pass_on, lambda: None)


def clean_up(cx: Context, node: Node, run: Callable[[], object]) -> None:
    """Run clean-up code even on the paths that are jumping out.

    An exception that leaves the function may skip it, unless that could be noticed outside.
    """
    block, mark = cx.out.current, len(cx.out.current.statements)
    pending = {flag: flag.value for flag in cx.frame.exits}
    regions.set_cells(cx, dict.fromkeys(pending, False))
    with keeping_variables(cx.frame):
        run()
    if has_effects(Block(statements=block.statements[mark:])):
        learn(cx.hints.cleanups, node)
    regions.branch(
        cx, statements.has_exited(cx), lambda: None, lambda: regions.set_cells(cx, pending)
    )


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


def _run_handled(cx: Context, node: Node) -> None:
    frame = cx.frame
    handlers = [_handler(cx, clause) for clause in node.handlers]

    def handle(handler: Handler, clause: Node) -> None:
        exception = handler.exception.value if handler.exception else None
        regions.set_cells(cx, dict.fromkeys(frame.exits, False))
        if clause.name and handler.exception:
            cx.assign(clause.name, exception)
        frame.handling.append(exception)
        try:
            cx.run_block(clause.body)
        finally:
            frame.handling.pop()

    def handle_if_flagged(handler: Handler, clause: Node) -> None:
        regions.branch(cx, handler.flag.value, lambda: handle(handler, clause), lambda: None)

    with keeping_variables(frame):
        with catching(frame, handlers):
            with watching(cx, handlers):
                cx.run_block(node.body)
            frame.handlers[-1] = []
            statements.unless_exited(cx, lambda: cx.run_block(node.orelse), node)
        for handler, clause in zip(handlers, node.handlers):
            handle_if_flagged(handler, clause)
