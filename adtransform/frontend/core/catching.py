"""Blocks whose exceptions the program catches.

The block is translated once, as if nothing could fail. Each place that can then becomes an exit,
which leaves with the cells as they were at that point. `primitives/exits.py` turns exits into
branches, so the derivative sees only those, and what was assigned before a failure keeps its
derivative.

    y = a[i]              outcome = attempt(IndexError): a[i]
    z = y * b       =>    if outcome > 0: leave(failed=True, y=old_y)
                          y = a[i]

The second `a[i]` is there to be differentiated. `optimize/attempts.py` removes it afterwards.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

from adtransform.analysis.activity import can_vary
from adtransform.errors import DifferentiationError
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.dry_runs import dry_run, may_raise
from adtransform.frontend.core.frames import Catcher, Stamp
from adtransform.frontend.core.interruptions import Interruption, Raised, Unsupported
from adtransform.frontend.core.values import DEAD, Cell, Items, Symbolic, Value, class_of
from adtransform.ir import control
from adtransform.ir.builder import Scope
from adtransform.ir.nodes import Block, Effect, Operand, Statement, Var
from adtransform.ir.types import PY_INT, Opaque
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import exits, verbatim

State = dict[Cell, Value]


@dataclass(eq=False)
class Handler:
    classes: Value  # a class, or a tuple of them
    exception: Cell | None = None  # where to put it, if the handler looks at it
    flag: Cell = field(default_factory=lambda: Cell(False, "failed"))
    otherwise: dict[Var, bool] = field(default_factory=dict)  # flags, if nothing was raised

    @property
    def caught(self) -> Value:
        return self.exception.value if self.exception else None

    def signal(self, flag: Operand, exception: Value) -> State:
        return {self.flag: flag} | ({self.exception: exception} if self.exception else {})


def _flat(classes: Value) -> list[type]:
    is_tuple = isinstance(classes, tuple)
    return [cls for each in classes for cls in _flat(each)] if is_tuple else [classes]


def catch(
    cx: Context,
    body: Callable[[], object],
    handlers: Sequence[Handler],
    may_swallow: bool = True,
    live: Container[str] | None = None,
) -> None:
    """Run `body`, and set the flag of the first handler for what it raises.

    live: the variables of the current frame that may be read after a failure, if that is known.
    """
    if not handlers:
        body()
        return
    catcher = Catcher(tuple(_flat(tuple(each.classes for each in handlers))), may_swallow)
    region = _Region(cx, catcher, handlers, live)
    mark, location = len(cx.trail), cx.out.location
    ending: Interruption | None = None
    with _recording(cx), cx.out.block() as block, cx.caught_by((*cx.catchers, catcher)):
        path = regions.Path(cx.out.scopes[-1], None)
        try:
            body()
        except Interruption as interruption:
            if isinstance(interruption, Unsupported) and cx.eager_refusal:
                raise
            ending = interruption
        failures = list(region.failures(block))
        if isinstance(ending, Raised) and (failures or class_of(ending.exception) is object):
            regions.emit_raise(cx, ending)
            failures += filter(region.fails, block.statements[-1:])
            del block.statements[len(block.statements) - (not failures) :]
        elif failures and isinstance(ending, Unsupported):
            verbatim.refuse(cx.out, ending.error)
        states = region.states_at(failures)
    if failures:
        path.changes, path.finishes = cx.undo(mark, older_than=catcher.horizon), not ending
        cx.out.location = location
        region.merge(path, states)
        return
    regions.adopt(cx, path)
    if isinstance(ending, Raised) and (handler := region.handler_for(ending)):
        cx.set_cells(handler.signal(True, ending.exception))
    elif ending:
        raise ending


def assume_success(cx: Context, handlers: Sequence[Handler]) -> None:
    """On a path where no handler's flag is set, so that `return` inside `try` stays certain."""
    for flag, truth in handlers[0].otherwise.items() if handlers else ():
        cx.out.remember(("truth", flag), truth)


@contextlib.contextmanager
def _recording(cx: Context) -> Iterator[None]:
    out, saved = cx.out, cx.out.observer
    out.observer = cx.stamp
    try:
        yield
    finally:
        out.observer = saved


class _Region:
    def __init__(
        self,
        cx: Context,
        catcher: Catcher,
        handlers: Sequence[Handler],
        live: Container[str] | None,
    ) -> None:
        self.cx, self.catcher, self.handlers, self.live = cx, catcher, handlers, live
        self.start = len(cx.history)
        self.exits: list[tuple[regions.Path, Block]] = []  # and the block that each one ends

    def handler_for(self, raised: Raised) -> Handler | None:
        cls = class_of(raised.exception)
        is_meant = raised.catchers is None or self.catcher in raised.catchers
        return next((h for h in self.handlers if is_meant and issubclass(cls, h.classes)), None)

    def fails(self, statement: Statement) -> bool:
        stamp, raised = self.cx.stamps.get(statement), self.cx.thrown.get(statement)
        catchers = raised.catchers if raised and raised.catchers is not None else None
        catchers = stamp.catchers if stamp and catchers is None else catchers
        if self.catcher not in (catchers or ()):
            return False
        taken = tuple(_flat(tuple(statement.args[1:]))) if statement.op is control.ATTEMPT else ()
        return may_raise(
            statement, tuple(c for c in self.catcher.classes if not issubclass(c, taken))
        )

    def failures(self, block: Block) -> Iterator[Statement]:
        for statement in block.statements:
            if _is_open(statement):
                for inner in statement.blocks:
                    yield from self.failures(inner)
            elif self.fails(statement):
                yield statement

    def states_at(self, failures: list[Statement]) -> dict[Statement, State]:
        """The cells at each, as one and the same dict for as long as no handler could tell."""
        cx, frame, horizon = self.cx, self.cx.frame, self.catcher.horizon
        history = cx.history[self.start :] if failures else []
        kept = frame.scope.captured if frame.scope else frame.cells
        names = () if self.live is None else [n for n in frame.cells if n not in self.live]
        dead = {frame.cells[name] for name in names if name not in kept}
        state = {cell: old for cell, old, _ in reversed(history)}
        unread = {cell: DEAD for cell in state if cell in dead}
        found, current, position, holds_objects = {}, None, 0, False
        for failure in sorted(failures, key=lambda each: cx.stamps[each].time):
            time = cx.stamps[failure].time - self.start
            for cell, _, value in history[position:time]:
                state[cell] = value
                if cell not in dead and (cell.serial < horizon or holds_objects):
                    current = None
                    holds_objects |= isinstance(value, Symbolic | Items | tuple)
            if current is None:
                current = {c: v for c, v in state.items() if c.serial < horizon or holds_objects}
                current |= unread
            found[failure], position = current, time
        return found

    def merge(self, normal: regions.Path, states: dict[Statement, State]) -> None:
        cx, block, horizon = self.cx, normal.scope.block, self.catcher.horizon
        self.add_exits(block, states)
        end = regions.Path(Scope(Block()), None, normal.changes)
        paths = [*[end] * normal.finishes, *(path for path, _ in self.exits)]
        changes = (pair for path in paths for pair in path.changes.items())
        cells = [c for c, value in changes if c.serial < horizon and value is not c.value]
        merge = regions.Merge(cx, paths, list(dict.fromkeys(cells)), horizon)
        for path, arm in self.exits:
            arm.statements += exits.leaving(cx.out, path.scope.block)
        block.statements += end.scope.block.statements
        results = merge.new_leaves()
        for position, result in enumerate(results):
            result.varied = any(getattr(p.scope.block.yields[position], "varied", 0) for p in paths)
        last = end.scope.block.yields if normal.finishes else None
        regions.check_depth(cx, cx.depth + exits.depth(block))
        leaves = exits.into_branches(cx.out, block, last, results, horizon)
        merge.finish(leaves)
        for leaf, value in zip(leaves, last or ()):
            if isinstance(leaf, Var) and isinstance(value, bool):
                self.handlers[0].otherwise[leaf] = value

    def add_exits(self, block: Block, states: dict[Statement, State]) -> None:
        cx, pending = self.cx, block.statements[::-1]
        with cx.out.block() as new:
            while pending:
                statement = pending.pop()
                raised = cx.thrown.get(statement)
                if statement not in states:
                    for inner in statement.blocks if _is_open(statement) else ():
                        self.add_exits(inner, states)
                    new.statements.append(statement)
                elif raised and (handler := self.handler_for(raised)):
                    signal = handler.signal(True, raised.exception)
                    self.add_exit(Scope(Block()), states[statement] | signal, block)
                    break
                else:
                    with cx.out.acting(statement.role, statement.location):
                        self.try_out(_group(statement, pending, states), states[statement])
        block.statements = new.statements

    def add_exit(self, scope: Scope, state: State, arm: Block) -> None:
        self.exits.append((regions.Path(scope, None, state), arm))

    def try_out(self, group: list[Statement], state: State) -> None:
        """Emit a dry run of the group, an exit for if that fails, and the group itself."""
        cx, out, attempt = self.cx, self.cx.out, group[0]
        stamp, is_own = cx.stamps[attempt], attempt.op is not control.ATTEMPT
        if is_own:
            block, rewinding, has_writes = dry_run(out, group)
            attrs = {"loses_changes": has_writes or stamp.loses_changes}
            attempt = out.add(
                control.ATTEMPT, [DifferentiationError], [Var(PY_INT, "outcome")], [block], attrs
            )
            cx.stamps[attempt] = stamp
            cx.stamps.update(dict.fromkeys(group, Stamp(stamp.time, (), False)))
            group[:0] = rewinding
        else:  # an inner block has made the dry run, which now catches for this one too
            out.append(group.pop())
        outcome, taken = attempt.results[0], len(attempt.args) - 1
        attempt.args += [handler.classes for handler in self.handlers]
        has_failed = out.emit(ops.greater, outcome, taken)
        with out.block() as arm:
            if attempt.attrs["loses_changes"]:
                reason = "this line raises an exception after it has changed a variable or an array"
                verbatim.refuse(out, cx.error(reason, "Make the change outside this call."))
            with out.block():
                exception, state = self.exception_of(attempt), dict(state)
                for position, handler in enumerate(self.handlers, taken + 1):
                    is_this = len(self.handlers) == 1 or out.emit(ops.equal, outcome, position)
                    state |= handler.signal(is_this, exception)
                self.add_exit(out.scopes[-1], state, arm)
        out.add(control.IF, [has_failed], [], [arm, Block()])
        out.current.statements += group

    def exception_of(self, attempt: Statement) -> Value:
        cx, (block,) = self.cx, attempt.blocks
        if not any(handler.exception for handler in self.handlers):
            return None
        if len(attempt.results) == 1:
            attempt.results.append(Var(Opaque(), hint="error"))
            attempt.results[1].definition = attempt
        thrown = [s.args[0] for s in block.walk() if s.op is verbatim.throw]
        if not any(isinstance(each, Var) for each in thrown):
            return attempt.results[1]
        sources = [v for v in block.free_variables() if can_vary(v)]
        refusal = cx.error(
            "a derivative cannot travel inside an exception", "Return the value instead."
        )
        spelling = "{0}", [attempt.results[1], *sources]
        return verbatim.compute.emit(cx.out, spelling, [Opaque()], refusal=refusal)[0]


def _is_open(statement: Statement) -> bool:
    """Whether an exit can leave it from inside."""
    return statement.op is control.IF or statement.op in control.LOOPS


def _group(
    first: Statement, pending: list[Statement], states: dict[Statement, State]
) -> list[Statement]:
    """`first`, and as many of the statements after it as can share its dry run."""
    count, previous = 0, first
    for position, statement in enumerate(reversed(pending), 1):
        is_plain = not (previous.blocks or statement.blocks) and previous.op.effect is Effect.NONE
        if not is_plain or statement.op.effect not in (Effect.NONE, Effect.WRITE):
            break
        if statement in states:
            if states[statement] is not states[first]:
                break
            count = position
        previous = statement
    return [first, *(pending.pop() for _ in range(count))]
