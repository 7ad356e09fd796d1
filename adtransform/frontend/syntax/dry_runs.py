"""A copy of a piece of code that raises what the code would raise, and changes nothing."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import STATE_CHANGE, Context, Raised
from adtransform.frontend.core.values import Value, class_of
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Statement, Var, next_serial, variables
from adtransform.ir.types import Array, ListOf, is_inexact
from adtransform.origins import package
from adtransform.primitives import arrays, indexing, lists, verbatim
from adtransform.primitives.base import Primitive
from adtransform.primitives.journals import has_effects

Classes = tuple[type, ...]
_NUMERIC_ERRORS = (
    *(ZeroDivisionError, OverflowError, FloatingPointError, RuntimeWarning),
    *(IndexError, TypeError, np.linalg.LinAlgError),
)


@dataclass
class DryRun:
    block: Block
    has_effects: bool  # a journal must keep the real run from repeating them
    can_stop_halfway: bool  # it may raise after changing something, and the change would be lost
    recurses: bool  # into a routine that it is part of, which has no dry copy

    def payload_sources(self) -> list[Var]:
        """The numbers from outside that an exception made here may carry away."""
        raised = (v for s in self.block.walk() if s.op is verbatim.throw for v in variables(s.args))
        given = (arg for v in raised if v.definition for arg in variables(v.definition.args))
        if not any(is_inexact(arg.type) for arg in given):
            return []
        return [var for var in self.block.free_variables() if is_inexact(var.type)]


def _may_raise(statement: Statement, caught: Classes) -> bool:
    """Whether it may raise one of the classes that are caught."""
    op, attrs = statement.op, statement.attrs
    if op is verbatim.throw:
        raised = statement.args[0]
        cls = raised if isinstance(raised, type) else class_of(raised)
        return "refusal" not in attrs and (cls is object or issubclass(cls, caught))
    if op.effect is Effect.WORLD:
        if not statement.results:  # it only reports, but a filter may make a warning an error
            return any(arg is warnings.warn for arg in statement.args)
        return not attrs.get("is_harmless")
    is_numeric_library = bool(statement.args) and package(statement.args[0]) in ("numpy", "math")
    if isinstance(op, Primitive) or is_numeric_library:
        is_related = (issubclass(a, b) or issubclass(b, a) for a in _NUMERIC_ERRORS for b in caught)
        return statement.checked and any(is_related)
    return statement.checked or op is control.RECURSE


def of(cx: Context, action: Callable[[], Value], caught: Classes) -> DryRun | None:
    """None if `action` cannot raise, or raises only what is known at compile time."""

    def attempt() -> None:
        try:
            action()
        except Raised as raised:
            if not issubclass(class_of(raised.exception), BaseException):
                raise

    roll_back = cx.checkpoint()
    cx.dry_runs.append(next_serial())
    try:
        block = regions.explore(cx, attempt).scope.block
    finally:
        cx.dry_runs.pop()
    roll_back()
    if not any(_may_raise(statement, caught) for statement in block.walk()):
        return None
    copier = _Defuser(cx.out, block, caught)
    is_effectful = has_effects(block)
    recurses = control.recurses_outwards(block)
    return DryRun(copier.defused(), is_effectful, copier.can_stop_halfway, recurses)


class _Defuser(Rewriter):
    def __init__(self, out: Builder, block: Block, caught: Classes) -> None:
        super().__init__(out)
        self.caught = caught
        self.block, self.aliases = block, Aliases(block)
        self.memory = [v for v in block.free_variables() if isinstance(v.type, Array | ListOf)]
        self.outside = {self.aliases.root(var) for var in self.memory}
        self.can_stop_halfway = False
        self._follow(block, has_changed=False)

    def _is_change(self, statement: Statement) -> bool:
        if statement.op.effect is not Effect.WRITE:
            return statement.op is STATE_CHANGE
        target = statement.args[0]
        return self.aliases.root(target) in self.outside or self.aliases.is_indirect(target)

    def _follow(self, block: Block, has_changed: bool) -> bool:
        """Whether something may have been changed by the end of `block`."""
        previous = None
        for statement in block.statements:
            # The columns of one list are changed together, and fail together.
            is_next_column = isinstance(statement.op, lists.ListOp) and statement.op is previous
            if has_changed and _may_raise(statement, self.caught) and not is_next_column:
                self.can_stop_halfway = True
            for _ in range(2 if statement.op in control.REPEATING else 1):
                after = [self._follow(inner, has_changed) for inner in statement.blocks]
                has_changed = has_changed or any(after)
            has_changed, previous = has_changed or self._is_change(statement), statement.op
        return has_changed

    def defused(self) -> Block:
        with self.out.block() as block:
            changes = [s for s in self.block.walk() if s.args and self._is_change(s)]
            if self.can_stop_halfway and changes:
                holes = "".join(f"{{{k + 1}}}, " for k in range(len(self.memory)))
                template = f"{{0}}(({holes}))" + "[0]" * (len(self.memory) == 1)
                spelling = template, [copy.deepcopy, *self.memory]
                types = [var.type for var in self.memory]
                if types:
                    self.env.update(
                        zip(self.memory, verbatim.compute.emit(self.out, spelling, types))
                    )
            self.inline(self.block)
        return block

    def visit(self, statement: Statement) -> None:
        if statement.op is STATE_CHANGE:
            return
        if self.can_stop_halfway or not self._is_change(statement):
            self.keep(statement)
        else:
            self._probe(statement)

    def _probe(self, write: Statement) -> None:
        """Read the place that would be written, which fails in the same cases."""
        out, op = self.out, write.op
        target, *rest = self.values(write.args)
        if op is lists.pop:
            self.bind(write.results, [out.emit(lists.get, target, -1)])
        elif op is lists.put:
            out.emit(lists.get, target, rest[1])
        elif isinstance(op, indexing.Store):
            pattern = write.attrs["pattern"]
            place = out.emit(indexing.reader(pattern), target, *rest[1:], pattern=pattern)
            if isinstance(place.type, Array):
                out.emit(indexing.store, out.emit(arrays.copy, place), rest[0], pattern="")
