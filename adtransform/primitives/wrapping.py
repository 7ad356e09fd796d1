"""Arithmetic on 64-bit integers that wrap, as Numba's do. The results are Python ints."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement
from adtransform.ir.types import PY_INT, Type
from adtransform.primitives.base import Linearity
from adtransform.primitives.elementwise import NATIVE, Elementwise


def wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


class Wrapping(Elementwise):
    """Unlike the operator that it stands for, it gives its result no symbolic value."""

    def __init__(
        self, name: str, exact: Callable[[int, int], int], python: str, native: str
    ) -> None:
        def function(a: int, b: int) -> int:
            return wrapped(exact(int(a), int(b)))

        function.__name__ = f"wrapping_{name}"
        super().__init__(function, linearity=Linearity.FLAT, total=True, cheap=True, scalar=native)
        self.python = f"({python} + 2 ** 63) % 2 ** 64 - 2 ** 63"

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [PY_INT]

    def spell(self, statement: Statement) -> Spelling:
        if statement.attrs.get("style") == NATIVE:
            return super().spell(statement)
        return self.python, [int(x) if isinstance(x, np.integer) else x for x in statement.args]


def _operator(name: str, sign: str, exact: Callable[[int, int], int]) -> Wrapping:
    # Compilers may assume that signed integers do not overflow.
    native = f"np.int64(np.uint64({{0}}) {sign} np.uint64({{1}}))"
    return Wrapping(name, exact, f"({{0}} {sign} {{1}})", native)


add = _operator("add", "+", int.__add__)
subtract = _operator("subtract", "-", int.__sub__)
multiply = _operator("multiply", "*", int.__mul__)
left_shift = _operator("left_shift", "<<", int.__lshift__)
power = Wrapping("power", lambda a, b: pow(a, b, 2**64), "pow({0}, {1}, 2 ** 64)", "{0} ** {1}")
