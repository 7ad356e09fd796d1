"""The programs of a sparse derivative, as IR, made from the function's own."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adtransform.autodiff.residuals import Taping
from adtransform.driver import pipeline
from adtransform.driver.program import refusal_in
from adtransform.errors import Location
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Op, Operand, Role, Statement, Var, dtype_of, numeric_type
from adtransform.ir.types import FLOAT64, INT64, PY_INT, Array, DType, Flavor, Scalar, refreshed
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.loops.unrolling import unroll_short_loops
from adtransform.primitives import arrays, verbatim
from adtransform.primitives.base import RuleReader, call_spelling
from adtransform.runtime.sparse.elimination import assembled
from adtransform.sparse import forms
from adtransform.sparse.appends import sink_appends
from adtransform.sparse.recording import Recorder, Term
from adtransform.sparse.structure import Structure, Untraceable
from adtransform.sparse.tracing import Tracer


@dataclass
class Traced:
    """See `Tracing` in `runtime/sparse/matrices.py`."""

    graph: Block
    entries: Block
    scales: tuple[float, ...]
    deciding: tuple[int, ...] | None
    places: Sequence[Location | None]  # of the graph's sites
    speculates: bool


def _vector(dtype: DType | type, name: str, *more: int) -> Var:
    return Var(Array(np.dtype(dtype), (sizes.unknown_length(), *more)), name)


class Programs:
    """`function` takes what it captures and then `count` inputs, and yields its outputs."""

    def __init__(self, function: Block, count: int, read: RuleReader, is_live: bool) -> None:
        self.function, self.count, self.read, self.is_live = function, count, read, is_live
        self.point = function.params[len(function.params) - count :]

    def _request(self, mode: Op, seeds: list[Var], width: sizes.Size | None, **attrs: Any) -> Block:
        """A block that also takes `seeds`, and yields the outputs and then the derivatives."""
        function, copier = self.function, Rewriter(Builder())
        params = copier.cloned(function.params)
        out = copier.out = Builder(params + seeds)
        body = copier.nested(Block(self.point, function.statements, function.yields))
        out.location = next((s.location for s in function.statements[::-1] if s.location), None)
        values = [Var(numeric_type(value)) for value in body.yields]
        kinds = map(numeric_type, values if mode is control.FORWARD else self.point)
        derivatives = [
            Var(Array(kind.dtype, (*kind.shape, width)))
            if width is not None
            else Var(kind if isinstance(kind, Array) else Scalar(kind.dtype, Flavor.EITHER))
            for kind in kinds
        ]
        attrs |= {"outputs": len(values), "sparse": True, "is_returned": True}
        point = params[len(params) - self.count :]
        out.add(mode, point + seeds, values + derivatives, [body], attrs)
        return out.finish(values + derivatives)

    def product(self, mode: Op) -> Block:
        """With a batch of seeds, along their last axis."""
        width, outputs = sizes.unknown_length(), self.function.yields
        like = [numeric_type(v) for v in (self.point if mode is control.FORWARD else outputs)]
        if mode is control.REVERSE:  # lengths that the function works out are not known here
            like = [refreshed(kind) for kind in like]  # type: ignore[misc]
        seeds = [Var(Array(kind.dtype, (*kind.shape, width)), "seeds") for kind in like]
        block = self._request(mode, seeds, width, batched=True)
        block.yields = block.yields[len(outputs) :]
        return block

    @functools.cached_property
    def _linear(self) -> Block:
        """With no guards against NaN, since a call that gives one goes to the products."""
        seeds = [Var(var.type, f"d_{var.name or 'x'}") for var in self.point]
        block = self._request(control.FORWARD, seeds, None, values_first=True)
        for statement in block.walk():
            if statement.op in control.REQUESTS and statement.attrs.get("is_returned"):
                statement.attrs = {**statement.attrs, "is_unguarded": True}
        prepare = [unroll_short_loops, sink_appends]
        # What is taped becomes a node of the graph, which costs more than recomputing it.
        block, _ = pipeline.expand(block, self.read, True, prepare, Taping.SPARING)
        if refusal := refusal_in(block):
            raise refusal
        return block

    def _tangents_only(self) -> Block:
        block = _copied(self._linear)
        block.yields = block.yields[len(self.function.yields) :]
        seeds = block.params[-self.count :]
        return pipeline.tidy(forms.expand_forms(remove_dead_code(block), seeds, self.read))

    def _dense(self, location: Location | None) -> Block:
        """In place of the tangents, some that each depend on every seed."""
        linear, count = self._linear, self.count
        copier = Rewriter(out := Builder(linear.params))
        out.role, out.location = Role.TANGENT, location
        seeds = linear.params[-count:]
        copier.bind(
            seeds, [arrays.zero_like(out, var) for var in linear.params[-2 * count : -count]]
        )
        values = copier.inline(linear)[: len(self.function.yields)]
        parts = [forms.mixed(out, seed) for seed in seeds]
        return remove_dead_code(out.finish([forms.spread(out, parts, value) for value in values]))

    def traced(self, may_speculate: bool) -> Traced:
        def analysed(block: Block) -> tuple[Block, Structure]:
            point, seeds = block.params[-2 * self.count : -self.count], block.params[-self.count :]
            return block, Structure(block, point, seeds, may_speculate)

        try:
            linear, structure = analysed(self._tangents_only())
        except Untraceable as untraceable:
            linear, structure = analysed(self._dense(untraceable.location))
        given, seeds = linear.params[: -self.count], linear.params[-self.count :]
        capacity, size = Var(PY_INT, "capacity"), Var(PY_INT, "size")
        out = Builder([*given, capacity, size])
        out.role = Role.PARTIAL
        recorder = Recorder(out, capacity, size, self.read)
        tracer = Tracer(out, structure, recorder)
        for seed, value in zip(seeds, given[-self.count :]):
            nodes = recorder.new_nodes(out.shape(value))
            tracer.define(seed, [Term(nodes)])
        tracer.visit_block(linear)
        out.location = next((s.location for s in linear.statements[::-1] if s.location), None)
        results = [tracer.nodes(value) for value in linear.yields]
        node, edge, slot = (counter.value for counter in recorder.counters)
        graph = _copied(out.finish([recorder.edges, edge, node, slot, *results]))

        steps = [
            Var(PY_INT, "filled"),
            _vector(FLOAT64, "constants"),
            _vector(INT64, "groups", 2),
            *(_vector(np.uint32, name) for name in ("left", "right", "positions")),
        ]
        out.location = None
        for step in steps:
            out.offer_sizes(step)
        if self.is_live:  # so that it becomes native along with the rest
            data = self.read(out, assembled, [recorder.values, *steps], {})
        else:
            spelling = call_spelling(assembled, [recorder.values, *steps], {})
            (data,) = verbatim.compute.emit(out, spelling, [refreshed(recorder.values.type)])
        data.hint = "entries"
        entries = out.finish([data, out.emit(arrays.total, data, axes=(0,)), slot])
        entries.params = [*given, size, *steps]
        _check(set(tracer.idle).intersection(remove_dead_code(entries).walk()))

        # What only the function's errors keep alive is left to the other programs.
        attempts = [s for s in graph.walk() if s.op is control.ATTEMPT]
        for statement in set(graph.walk()).difference(*(s.walk() for s in attempts)):
            statement.checked = False
        del graph.params[-1]
        _check(remove_dead_code(graph).walk())
        deciding = None if structure.deciding is None else tuple(structure.deciding)
        places = [location for _, location in recorder.sites]
        return Traced(graph, entries, recorder.scales, deciding, places, bool(structure.speculated))


def _copied(block: Block) -> Block:
    copier = Rewriter(Builder())
    copier.out = Builder(copier.cloned(block.params))
    return copier.run(block)


def _check(statements: Iterable[Statement]) -> None:
    """Native code tests only what may raise in the user's function, unless it is told to."""
    for statement in statements:
        statement.checked |= statement.op.may_raise(statement.args, statement.attrs)


def seed_dtypes(values: Sequence[Operand]) -> tuple[type, ...]:
    return tuple(dtype_of(value).type for value in values)
