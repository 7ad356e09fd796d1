"""Differentiate only the entries that a minimum or maximum picks, where each entry is a sum.

    nearest = np.min(np.sum((x[:, None] - c) ** 2, axis=2), axis=1)

All distances are computed, with no derivative. Those that are least are then computed again from
their own rows, `np.sum((x[i] - c[j]) ** 2, axis=1)`, and ties share the slope as usual.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.types import FLOAT64
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import Num, RuleReader
from adtransform.primitives.elementwise import Elementwise

Places = dict[int, Operand]  # for some axes, where each picked entry is along them


def pick_extremes(function: Block, read_rule: RuleReader) -> Block:
    requests = (s for s in function.walk() if s.op is control.REVERSE)
    found = {
        s for each in requests for s in each.walk() if s.op in (arrays.largest, arrays.smallest)
    }
    return _Picker(function, found, read_rule).run(function) if found else function


def _picked(values: Num, extreme: Num, axes: tuple[int, ...], keepdims: bool = False) -> Any:
    return np.nonzero(values == arrays.restore_axes(extreme, values.ndim, axes, keepdims))


def _mean_of_ties(
    entries: Num, extreme: Num, places: Any, axes: tuple[int, ...], keepdims: bool = False
) -> Num:
    at = tuple(
        [0 * p if k in axes else p for k, p in enumerate(places) if keepdims or k not in axes]
    )
    if not at:
        return np.sum(entries) / len(entries)
    counts, totals = np.zeros(extreme.shape), np.zeros(extreme.shape)
    indexing.accumulate(counts, 1.0, *at, pattern="a" * len(at))
    indexing.accumulate(totals, entries / counts[at], *at, pattern="a" * len(at))
    return totals


class _Picker(Rewriter):
    def __init__(self, function: Block, extremes: set[Statement], read_rule: RuleReader) -> None:
        super().__init__(Builder(function.params))
        self.extremes, self.read = extremes, read_rule
        Aliases(function)  # marks the arrays that are written
        self.users: dict[Var, set[Statement]] = defaultdict(set)
        for statement in function.walk():
            yielded = [value for block in statement.blocks for value in block.yields]
            for var in variables(statement.args + yielded) if statement.op is not DIM else ():
                self.users[var].add(statement)

    def visit(self, statement: Statement) -> None:
        kept, out = self.keep(statement), self.out
        is_double = statement in self.extremes and dtype_of(statement.result) == FLOAT64
        if not is_double or statement.result.mutable or not self.is_a_sum(statement.args[0]):
            return
        extreme = out.emit(arrays.hold, kept.result)
        with out.acting(Role.PARTIAL):
            places = self.read(out, _picked, [kept.args[0], extreme], statement.attrs)
        entries = self.entries(statement.args[0], dict(enumerate(places)))
        mean = self.read(out, _mean_of_ties, [entries, extreme, tuple(places)], statement.attrs)
        self.env[statement.result] = out.emit(ops.twin, mean, extreme)

    def source(self, array: Operand) -> Statement | None:
        """The statement that makes it, if that can be run on a part instead."""
        made = array.definition if is_array(array) and len(self.users[array]) == 1 else None
        is_known = made and isinstance(made.op, Elementwise | arrays.Reduction)
        if not made or not is_known or any(v.mutable for v in variables([array, *made.args])):
            return None
        return None if made.attrs.get("keepdims") or 1 in shape_of(array) else made

    def is_a_sum(self, array: Operand) -> bool:
        made = self.source(array)
        if made and isinstance(made.op, Elementwise):
            rank = len(shape_of(array))
            return any(len(shape_of(x)) == rank and self.is_a_sum(x) for x in made.args)
        return made is not None

    def entries(self, array: Var, places: Places, rank: int | None = None) -> Operand:
        """The picked entries along a first axis, then the axes that `places` lacks."""
        out, shape = self.out, shape_of(array)
        missing = (rank or len(shape)) - len(shape)
        made = None if missing else self.source(array)
        if made and isinstance(made.op, Elementwise):
            parts = {x: self.entries(x, places, len(shape)) for x in filter(is_array, made.args)}
            args = [parts[x] if is_array(x) else self.value(x) for x in made.args]
            return out.emit(made.op, *args, **made.attrs)
        if made:
            axes, summed = range(len(shape_of(made.args[0]))), made.attrs["axes"]
            kept = [axis for axis in axes if axis not in summed]
            inner = {kept[axis]: place for axis, place in places.items()}
            rest = [axis for axis in axes if axis not in inner]
            terms = self.entries(made.args[0], inner)
            return out.emit(made.op, terms, axes=tuple(1 + rest.index(axis) for axis in summed))
        shape = (1,) * missing + shape
        whole = self.value(array)
        whole = out.emit(indexing.load, whole, pattern="n" * missing) if missing else whole
        order = (*places, *(axis for axis in range(len(shape)) if axis not in places))
        whole = out.emit(arrays.transpose, whole, axes=order)
        pattern = "".join("i" if shape[axis] == 1 else "a" for axis in places)
        index = [0 if shape[axis] == 1 else place for axis, place in places.items()]
        return out.emit(indexing.reader(pattern), whole, *index, pattern=pattern)
