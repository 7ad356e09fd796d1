"""A copy of some statements that raises what they would raise, and changes nothing."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core.values import class_of
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Statement, Var
from adtransform.ir.types import Array, ListOf, Opaque
from adtransform.origins import package
from adtransform.primitives import arrays, indexing, lists, verbatim
from adtransform.primitives.base import Primitive, holes
from adtransform.primitives.journals import has_effects, route_through
from adtransform.runtime.helpers import Journal

_NUMERIC_ERRORS = (
    *(ZeroDivisionError, OverflowError, FloatingPointError, RuntimeWarning),
    *(IndexError, TypeError, np.linalg.LinAlgError),
)


def may_raise(statement: Statement, caught: tuple[type, ...]) -> bool:
    """Whether it may raise one of these classes."""
    op, attrs = statement.op, statement.attrs
    if statement.blocks:
        return any(may_raise(s, caught) for block in statement.blocks for s in block.statements)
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
    return statement.checked


def dry_run(out: Builder, statements: Sequence[Statement]) -> tuple[Block, list[Statement], bool]:
    """The copy, what must come before the real run, and whether a failure could lose a write.

    Effects happen in the copy, and the real run gets their results from a journal.
    """
    real = Block(statements=list(statements))
    copier = _Defuser(out, real)
    block = copier.defused()
    with out.block() as rewinding:
        if has_effects(real):
            journal = Var(Opaque(Journal), "journal")
            with out.within(out.scopes[-2]):
                attrs = {"template": "{0}()", "is_outermost_journal": True}
                out.add(verbatim.compute, [Journal], [journal], attrs=attrs)
            verbatim.perform.emit(out, ("{0}.rewind()", [journal]))
            route_through(journal, block)
            route_through(journal, real)
    return block, rewinding.statements, copier.writes_inside


class _Defuser(Rewriter):
    """A region with writes gets copies of the memory. A write by itself becomes a read."""

    def __init__(self, out: Builder, block: Block) -> None:
        super().__init__(out)
        self.block = block
        self.memory = [v for v in block.free_variables() if isinstance(v.type, Array | ListOf)]
        self.writes_inside = False
        if any(map(control.is_control, block.statements)):
            aliases = Aliases(block)
            outside = {held for var in self.memory for held in aliases.reachable(var)}
            self.writes_inside = not outside.isdisjoint(aliases.written_in(block))

    def defused(self) -> Block:
        with self.out.block() as block:
            if self.writes_inside:
                count = len(self.memory)
                template = f"{{0}}(({holes(count, 1)},))" + "[0]" * (count == 1)
                spelling, types = (
                    (template, [copy.deepcopy, *self.memory]),
                    [var.type for var in self.memory],
                )
                self.env.update(zip(self.memory, verbatim.compute.emit(self.out, spelling, types)))
            self.inline(self.block)
        return block

    def visit(self, statement: Statement) -> None:
        if statement.op.effect is not Effect.WRITE:
            self.keep_whole(statement)
            return
        out, op = self.out, statement.op
        target, *rest = self.values(statement.args)
        if op in (lists.pop, lists.put):
            out.emit(lists.get, target, rest[1] if rest else -1)
        elif isinstance(op, indexing.Store):
            pattern = statement.attrs["pattern"]
            place = out.emit(indexing.reader(pattern), target, *rest[1:], pattern=pattern)
            if isinstance(place.type, Array):
                out.emit(indexing.store, out.emit(arrays.copy, place), rest[0], pattern="")
