"""Follow the contents of short integer arrays that are made from constants.

Packages work out shapes and axes in such arrays. Knowing them settles the branches and the loops
that follow, most of which could otherwise only be translated for every outcome.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.ir.builder import Scope
from adtransform.ir.nodes import Aliasing, Block, Effect, Operand, Statement, Var, variables
from adtransform.ir.types import Array, Scalar, type_of_value
from adtransform.primitives.base import Primitive, call_quietly

_MOST_ELEMENTS = 32


def _is_small(var: Var) -> bool:
    if not isinstance(var.type, Scalar | Array) or var.type.dtype.kind not in "biu":
        return False
    return math.prod(n for n in var.type.shape if isinstance(n, int)) <= _MOST_ELEMENTS


class _Values:
    """Those of one block, up to the last statement that has been run."""

    def __init__(self, block: Block) -> None:
        self.block, self.count = block, 0
        self.last: Statement | None = None
        self.known: dict[Var, Any] = {}

    def is_current(self, block: Block) -> bool:
        ran = block.statements[self.count - 1 : self.count]
        return block is self.block and (not self.count or ran == [self.last])

    def catch_up(self) -> None:
        for statement in self.block.statements[self.count :]:
            self.count, self.last = self.count + 1, statement
            if not self._run(statement) and self.known:
                self._forget_what_may_change(statement)

    def _run(self, statement: Statement) -> bool:
        is_plain = isinstance(statement.op, Primitive) and len(statement.results) <= 1
        if not is_plain or not all(map(_is_small, statement.results)):
            return False
        if not all(arg in self.known for arg in variables(statement.args)):
            return False
        try:
            template, operands = statement.op.spell(statement)
            values = [self.known[x] if isinstance(x, Var) else x for x in operands]
            source = template.format(*(f"_[{k}]" for k in range(len(values))))
            names = {"np": np, "math": math, "_": values}
            value = call_quietly(eval if statement.results else exec, source, names)
        except Exception:  # the statement is still there, to raise at run time
            return False
        if statement.results and np.size(value) <= _MOST_ELEMENTS:
            self.known[statement.result] = value
        return True

    def _forget_what_may_change(self, statement: Statement) -> None:
        op = statement.op
        if op.effect is Effect.NONE and op.aliasing is Aliasing.FRESH and not statement.blocks:
            return
        used = [self.known[v] for v in Block([], [statement]).free_variables() if v in self.known]
        for var, value in list(self.known.items()) if used else ():
            if isinstance(value, np.ndarray) and any(np.may_share_memory(value, u) for u in used):
                del self.known[var]


def value_of(scope: Scope, var: Var) -> Any:
    """What it holds at the end of the scope's block, or None."""
    values = scope.known.get(_Values)
    if not values or not values.is_current(scope.block):
        values = scope.known[_Values] = _Values(scope.block)
    values.catch_up()
    return values.known.get(var)


def is_small(value: object) -> bool:
    return _is_small(Var(type_of_value(value)))


def sharpened(scope: Scope, result: Var) -> Operand:
    """The result of the statement just emitted, as a constant or with its shape, if known."""
    value = value_of(scope, result)
    if isinstance(value, np.ndarray):
        result.type = type_of_value(value)
    return result if value is None or isinstance(value, np.ndarray) else value
