"""Bounds on integers, which show where arithmetic cannot wrap and so can stay as it is written.

Lengths, and whatever counts up in small steps, are taken to stay below `COUNT`. A product of two
of them wraps only once both have passed three thousand million.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.paths import Input
from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import Operand, Statement, Var, dtype_of
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, wrapping

COUNT, STEP, LIMIT = 2**31, 64, 2**63
_LARGEST_FROM_FLOAT = LIMIT // 2  # so that a cell's number may be added to, but not multiplied
_DEEPEST = 24

Bound = int | float


class Magnitudes:
    """A bound may rest on guesses, which `rely` turns into guards."""

    def __init__(self, cx: Context, is_counter: Callable[[Var], bool] = lambda _: False) -> None:
        self.cx, self.is_counter = cx, is_counter
        self.inputs: list[Input] = []
        self.counters: set[str] = set()
        self.known: dict[Var, Bound] = {}

    def rely(self) -> None:
        for each in self.inputs:
            self.cx.inputs.guard(each.path, Test.WITHIN, -COUNT, COUNT)

    def of(self, value: Operand, depth: int = 0) -> Bound:
        if not isinstance(value, Var):
            return abs(int(value)) if isinstance(value, int | np.integer | np.bool_) else math.inf
        dtype = dtype_of(value)
        if dtype.kind not in "iu" or dtype.itemsize < 8:
            return {"b": 1, "f": _LARGEST_FROM_FLOAT}.get(dtype.kind, 2 ** (8 * dtype.itemsize))
        if value not in self.known:
            self.known[value] = math.inf
            if depth < _DEEPEST and value.definition:
                self.known[value] = self._of_result(value, value.definition, depth + 1)
            elif depth < _DEEPEST:
                self.known[value] = self._of_parameter(value, depth + 1)
        return self.known[value]

    def _of_parameter(self, value: Var, depth: int) -> Bound:
        inputs, origins = self.cx.inputs, self.cx.facts.origins.get(value, [])
        if abs(inputs.integers.get(value, math.inf)) <= COUNT:
            self.inputs += [each for each in inputs.inputs if each.var is value]
            return COUNT
        if len(origins) == 3:  # the index of a loop
            start, stop, step = origins
            if not isinstance(step, Var) and abs(step) <= STEP:
                return max(self.of(start, depth), COUNT)
            return max(self.of(start, depth), self.of(stop, depth))
        if value.name and len(origins) == 1 and self.is_counter(value):
            self.counters.add(value.name)
            return max(self.of(origins[0], depth), COUNT)
        return math.inf

    def _of_result(self, value: Var, statement: Statement, depth: int) -> Bound:
        op, position = statement.op, statement.results.index(value)
        if op is DIM or op.name == "length":
            return COUNT
        if op is control.IF:
            return max(self.of(block.yields[position], depth) for block in statement.blocks)
        if op in control.REPEATING:
            carried = statement.blocks[0].params[-len(statement.results) :]
            return self.of(carried[position], depth)
        if isinstance(op, wrapping.Wrapping):
            return LIMIT
        return self.after(op, statement.args, depth)

    def after(self, op: object, args: Sequence[Operand], depth: int = 0) -> Bound:
        """The bound on the exact result of an operation."""

        def of(position: int) -> Bound:
            return self.of(args[position], depth)

        last = args[-1] if args and isinstance(args[-1], int | np.integer) else None
        if op in (arrays.cast, ops.negative, ops.positive, ops.absolute):
            return of(0)
        if op in (ops.add, ops.subtract):
            return of(0) + of(1)
        if op is ops.multiply:
            return of(0) * of(1) if of(0) and of(1) else 0
        if op in (ops.where, ops.maximum, ops.minimum):
            return max(of(-2), of(-1))
        if op is ops.remainder or (op is ops.bitwise_and and last is not None and last >= 0):
            return of(1)
        if op in (ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor):
            return 2 * max(of(0), of(1))
        if op in (ops.floor_divide, ops.right_shift):
            divisor = 1 if last is None else abs(int(last))
            divisor = 2**divisor if op is ops.right_shift and last is not None else divisor
            return of(0) if of(0) == math.inf else of(0) // max(divisor, 1) + 1
        if op in (ops.power, ops.left_shift) and last is not None and 0 <= last < 64:
            return of(0) ** int(last) if op is ops.power else of(0) * 2 ** int(last)
        return math.inf
