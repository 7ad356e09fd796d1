"""A function's IR, translated once, to be run or differentiated any number of times.

Only the first run has side effects. Later runs start from the arrays as the first found them,
and get its random draws and other unrepeatable results from a journal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core import records, regions
from adtransform.frontend.core.abstract import Packer, describe
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.frontend.core.values import Cell, Items, Symbolic, Value
from adtransform.frontend.objects import memos
from adtransform.frontend.objects.pytrees import Tree, tree_of
from adtransform.ir import control
from adtransform.ir.builder import DIM, Rewriter, closed_over
from adtransform.ir.nodes import (
    Block,
    Op,
    Operand,
    Var,
    dtype_of,
    is_array,
    next_serial,
    numeric_type,
    size_of,
)
from adtransform.ir.types import FLOAT64, Array, Flavor, ListOf, Opaque, Scalar, Type, refreshed
from adtransform.primitives import arrays, lists, verbatim
from adtransform.primitives.journals import give_journal, has_effects


def reachable(value: Value, found: dict[int, Value]) -> dict[int, Value]:
    if isinstance(value, Var | Symbolic | tuple | Items) and id(value) not in found:
        found[id(value)] = value
        if not hasattr(value, "node"):  # what a function captured is not an argument
            for part in records.held_by(value):
                reachable(part, found)
    return found


def as_real(cx: Context, value: Operand) -> Operand:
    is_real = dtype_of(value).kind in "fc"
    return (
        value if is_real else cx.emit(arrays.cast, value, dtype=FLOAT64, python=not is_array(value))
    )


class Traced:
    """`function(*point)`, where the point's arrays and the `arguments` are the caller's own."""

    def __init__(
        self,
        cx: Context,
        function: Callable[..., Value],
        point: Sequence[Operand],
        arguments: Sequence[Value],
        keeps_calls: bool = False,
        is_differentiated: bool = True,
    ) -> None:
        self.cx, self.point, self.keeps_calls = cx, list(point), keeps_calls
        self.journal: Var | None = None
        self.cells: list[Cell] = []
        self.saved: dict[Var, Var] = {}
        self.has_run = False
        horizon = next_serial()
        params = [
            Var(
                numeric_type(v) if isinstance(v, Var) else refreshed(numeric_type(v)),
                getattr(v, "name", None),
                getattr(v, "hint", None),
            )
            for v in point
        ]
        for param, value in zip(params, point):
            param.varied, cx.facts.origins[param] = True, [value]

        def run() -> list[Operand]:
            self.result: Tree = tree_of(cx, function(*map(self._private_copy, params)))
            return [as_real(cx, v) if is_differentiated else v for v in self.result.values()]

        with cx.differentiating(self) if is_differentiated else nullcontext():
            path = regions.explore(cx, run, params, horizon)
        self.block = path.scope.block
        if path.refusal:
            raise path.refusal
        owned = reachable(tuple(arguments), {})
        self.owned = [v for v in self.block.free_variables() if id(v) in owned]
        if not path.finishes:
            self.outputs = []
            self.differentiate(control.FORWARD, self.point)
            raise Unreachable
        self.outputs = path.value
        memos.refuse_hits(cx, self.block, self.outputs, horizon)
        self.cells = [cell for cell in path.changes if id(cell) not in owned]
        with regions.resumed(cx, path):
            held = [cell.value for cell in self.cells]
            self.templates = [describe(cx, value, horizon) for value in held]
            self.block.yields = self.outputs + regions.flatten_all(Packer(cx), held, self.templates)
        self.owned = [v for v in self.block.free_variables() if id(v) in owned]

    def _private_copy(self, value: Var) -> Operand:
        if not is_array(value):
            return value
        copy: Var = self.cx.emit(arrays.snapshot, value, argument=True)
        copy.name = value.name
        return copy

    def run_first(self) -> list[Operand]:
        """Run the function itself, with its effects, so that it can be replayed."""
        cx, block = self.cx, self.block
        written = {s.args[0] for s in block.walk() if s.op in (lists.append, lists.put, lists.pop)}
        free, aliases = block.free_variables(), Aliases(block)
        held = (aliases.contents(var) for var in free if isinstance(var.type, ListOf))
        if written.intersection(free) or any(map(aliases.is_written, held)):
            cx.refuse(
                "this function changes a list from outside, and has to run more than once",
                "Copy the list at the start of the function.",
            )
        self.journal = give_journal(cx.out, block)
        self.point = [cx.emit(arrays.snapshot, v) if is_array(v) else v for v in self.point]
        self.saved = {v: cx.emit(arrays.snapshot, v) for v in block.free_variables() if is_array(v)}
        return self.run_once()

    def run_once(self) -> list[Operand]:
        """Run the function itself, on copies of its arguments."""
        copier = self._copier()
        copier.bind(self.block.params, self.point)
        with self.cx.deferring_changes(bool(self.cells)):
            yields = copier.inline(self.block)
        return self._publish(yields)

    def leaves_no_trace(self) -> bool:
        """Whether every run is like the first, so that none has to be made for its effects."""
        if self.cells or self.cx.catchers or has_effects(self.block):
            return False
        aliases, copied = Aliases(self.block), set(filter(is_array, self.owned))
        outer = (var for var in self.block.free_variables() if var not in copied)
        return not any(root in aliases.writes for var in outer for root in aliases.reachable(var))

    def skip_first(self) -> None:
        """Instead of `run_first`, for a function that leaves no trace."""
        self.saved, self.has_run = {var: var for var in self.owned if is_array(var)}, True

    def closed(self) -> tuple[Block, list[Var]]:
        """For other code to run: a replay that takes what it captures and then the point."""
        out = self.cx.out
        if self.leaves_no_trace():
            self.skip_first()
            with out.block() as unrun:  # the front end's checks must still see what it does
                copier = self._copier()
                copier.bind(self.block.params, self.point)
                copier.inline(self.block)
            out.add(control.IF, [False], [], [unrun, Block()])
        else:
            self.run_first()
        body = self._replay()
        body.yields = body.yields[: len(self.outputs)]
        own = dict(zip(self.point, body.params))
        for length in (s for s in body.walk() if s.op is DIM):
            length.args = [own.get(length.args[0], length.args[0])]
        return closed_over(body)

    def _replay(self) -> Block:
        with self.cx.out.block() as wrapper:
            copier = self._copier()
        body = copier.nested(self.block)
        body.statements[:0] = wrapper.statements
        return body

    def _copier(self) -> Rewriter:
        cx, copier = self.cx, Rewriter(self.cx.out)
        sources = self.saved if self.has_run else {v: v for v in self.owned if is_array(v)}
        for var, source in sources.items():
            copier.env[var] = cx.emit(arrays.snapshot, source, argument=True)
            copier.env[var].name = var.name
        if self.has_run and self.journal:
            verbatim.perform.emit(cx.out, ("{0}.rewind()", [self.journal]))
        return copier

    def _publish(self, yields: Sequence[Operand]) -> list[Operand]:
        """Apply the first run's changes to the state, and return its outputs."""
        if not self.has_run and self.cells:
            packer, rest = Packer(self.cx), iter(yields[len(self.outputs) :])
            held = [packer.rebuild(template, rest) for template in self.templates]
            self.cx.set_cells(dict(zip(self.cells, held)))
        self.has_run = True
        return list(yields[: len(self.outputs)])

    def differentiate(
        self, mode: Op, seeds: Sequence[Operand], sparse: bool = True, width: Operand = None
    ) -> tuple[list[Operand], list[Operand]]:
        """The outputs, and their tangents (FORWARD) or the point's cotangents (REVERSE).

        With a `width`, seeds and derivatives have a last axis of that many directions.
        """
        cx, body = self.cx, self._replay()
        shaped_like = self.outputs if mode is control.FORWARD else self.point
        values = [Var(_outside(y)) for y in body.yields]
        derivatives = [Var(_derivative_type(value, width)) for value in shaped_like]
        for result in values + derivatives:
            result.varied = True
        attrs = {"outputs": len(self.outputs), "sparse": sparse, "batched": width is not None}
        # No code of the user's is open, so none will see these derivatives.
        attrs["is_returned"] = all(
            isinstance(each, Traced) or getattr(each, "only_collects", False)
            for each in cx.requests
        )
        with cx.deferring_changes(bool(self.cells) and not self.has_run):
            cx.out.add(mode, [*self.point, *seeds], values + derivatives, [body], attrs)
        return self._publish(values), list(derivatives)


def _outside(value: Operand) -> Type:
    return (
        value.type
        if isinstance(value, Var)
        else refreshed(numeric_type(value))
        if value is not None
        else Opaque()
    )


def _derivative_type(value: Operand, width: Operand) -> Type:
    type_ = numeric_type(value)
    if width is not None:
        return Array(type_.dtype, (*type_.shape, size_of(width)))
    return Scalar(type_.dtype, Flavor.EITHER) if isinstance(type_, Scalar) else type_
