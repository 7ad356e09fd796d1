"""Emit the code that writes down a graph's edges, and the factors on them.

A tangent is held as a sum of terms for as long as it can be, so a whole formula becomes one node
with an edge from each value that it reads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adtransform.errors import Location
from adtransform.ir.builder import Builder
from adtransform.ir.flatten import Slot, when
from adtransform.ir.nodes import Operand, Var, identity, is_array, shape_of, size_of
from adtransform.ir.types import FLOAT64, INT64, PY_INT, Array
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import Num, RuleReader


class Term(NamedTuple):
    """scale * factor * nodes. Its parts broadcast together, and none is an array of rank 0."""

    nodes: Operand
    factor: Operand = None  # None is 1
    scale: float = 1.0  # NaN if the product is not known, and the factor only lends its shape


Terms = Sequence[Term]


def _counting(start: int, count: int) -> Num:
    return start + np.arange(count)


class Recorder:
    """See `runtime/sparse/graphs.py` for what is recorded."""

    def __init__(self, out: Builder, capacity: Var, size: Var, read: RuleReader) -> None:
        self.out, self.capacity, self.read = out, capacity, read
        self.edges = out.emit(arrays.empty, 4, capacity, dtype=INT64)
        self.values = out.emit(arrays.empty, size, dtype=FLOAT64)
        self.edges.name, self.values.name = "edges", "values"
        self.node, self.edge = Slot(PY_INT, 1, "node"), Slot(PY_INT, 0, "edge")
        self.slot = Slot(PY_INT, 1, "slot")
        self.counters = self.node, self.edge, self.slot
        self.sites: dict[tuple[str, Location | None], int] = {("1.0", None): 0}

    @property
    def scales(self) -> tuple[float, ...]:
        return tuple(math.nan if text == "nan" else float(text) for text, _ in self.sites)

    def _advance(self, counter: Slot, dims: Sequence[Operand]) -> tuple[Operand, Operand]:
        """Take an array's worth. Gives the first, and how many."""
        out, first = self.out, counter.value
        count = functools.reduce(functools.partial(out.emit, ops.multiply), dims) if dims else 1
        counter.value = out.emit(ops.add, first, count)
        counter.value.hint = counter.name
        return first, count

    def _numbered(self, first: Operand, count: Operand, dims: Sequence[Operand]) -> Operand:
        if not dims:
            return first
        numbers = self.read(self.out, _counting, [first, count], {})
        numbers = self.out.emit(arrays.reshape, numbers, *dims) if len(dims) > 1 else numbers
        numbers.type, numbers.hint = Array(INT64, tuple(map(size_of, dims))), "numbers"
        return numbers

    def new_nodes(self, dims: Sequence[Operand]) -> Operand:
        return self._numbered(*self._advance(self.node, dims), dims)

    def shape(self, terms: Terms, *others: Operand) -> tuple[Operand, ...]:
        parts = [*(term.factor for term in terms), *(term.nodes for term in terms), *others]
        wide = list({shape_of(part): part for part in parts[::-1] if is_array(part)}.values())
        add = functools.partial(self.out.emit, ops.add)
        return self.out.shape(functools.reduce(add, wide)) if wide else ()

    def nodes(self, terms: Terms) -> Operand:
        """One for each entry of the sum."""
        if not terms or (len(terms) == 1 and terms[0][1:] == (None, 1.0)):
            return terms[0].nodes if terms else 0
        made = self.new_nodes(self.shape(terms))
        self.link(made, terms)
        return made

    def link(self, targets: Operand, terms: Terms) -> None:
        """Add the terms to the targets, with which they broadcast."""
        out, dims = self.out, self.shape(terms, targets)
        edges = []
        for term in terms:
            slots, scale = self._slots(term)
            site = self.sites.setdefault((repr(scale), out.location), len(self.sites))
            first, _ = self._advance(self.edge, dims)
            place = [first, self.edge.value, None] if dims else [first]
            edges.append((place, (targets, term.nodes, slots, site)))

        def write() -> None:
            for place, parts in edges:
                for row, part in enumerate(parts):
                    if is_array(part) and len(dims) > 1:
                        whole = out.emit(arrays.broadcast, part, *dims)
                        part = out.emit(arrays.reshape, whole, -1)
                    pattern = "is" if dims else "ii"
                    out.emit(indexing.store, self.edges, part, row, *place, pattern=pattern)

        # A run that finds too little room still counts, so that the next has enough.
        when(out, out.emit(ops.less_equal, self.edge.value, self.capacity), [], write)

    def _slots(self, term: Term) -> tuple[Operand, float]:
        """Where its factor is kept, and what that is still to be multiplied by."""
        out, factor, scale = self.out, term.factor, term.scale
        if factor is None or math.isnan(scale):
            return 0, scale
        if (slots := out.recall((Recorder, identity(factor), scale))) is not None:
            return slots, 1.0
        if is_array(factor) and (slots := out.recall((Recorder, factor, -scale))) is not None:
            return slots, -1.0
        dims = out.shape(factor)
        first, count = self._advance(self.slot, dims)
        value = factor if scale == 1 else out.emit(ops.multiply, factor, scale)
        place = [first, self.slot.value, None] if dims else [first]
        if len(dims) > 1:
            room = out.emit(indexing.load, self.values, *place, pattern="s")
            out.emit(indexing.store, out.emit(arrays.reshape, room, *dims), value, pattern="")
        else:
            out.emit(indexing.store, self.values, value, *place, pattern="s" if dims else "i")
        out.current.statements[-1].checked = True
        slots = self._numbered(first, count, dims)
        out.remember((Recorder, identity(factor), scale), slots)
        return slots, 1.0
