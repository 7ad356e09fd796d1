"""What any part of the front end may ask of the whole: Python's data model, on symbolic values.

Each of these can run the user's code, and so lead anywhere. Asking through this protocol lets the
parts import each other in one direction only. `frontend/interpreter.py` says who answers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Arguments, Indexed, Keywords, Value
from adtransform.ir.nodes import Operand
from adtransform.ir.types import DType
from adtransform.primitives.base import Rule
from adtransform.primitives.elementwise import Elementwise


class Interpreter(Protocol):
    def evaluate(self, node: Node, /) -> Value: ...

    def run_block(self, block: Sequence[Node], /) -> None: ...

    def assign(self, target: Node, value: Value, /) -> None: ...

    def call(self, callee: Value, args: Arguments, kwargs: Keywords, /) -> Value: ...

    def call_rule(self, rule: Rule, /, *args: Value, **kwargs: Value) -> Value:
        """Read one of our own functions."""

    def call_primal(self, callee: Value, args: Arguments, kwargs: Keywords, /) -> Value:
        """Call the function being differentiated, which cannot be left as it is written."""

    def call_without_custom_rule(
        self, callee: Value, args: Arguments, kwargs: Keywords, /
    ) -> Value: ...

    def binary(self, function: Rule, a: Value, b: Value, /) -> Value:
        """A function from `operator`, on any values."""

    def apply(self, op: Elementwise, /, *args: Operand, style: str = ...) -> Operand:
        """An operation on numbers and arrays, computed now if it can be."""

    def get_item(self, container: Value, index: Value, /) -> Value: ...

    def set_item(self, container: Value, index: Value, value: Value, /) -> None: ...

    def length(self, value: Value, /) -> Operand: ...

    def indexed(self, iterable: Value, /) -> Indexed:
        """A length and a way to get each item. This uses up an iterator."""

    def collect(self, iterable: Value, /) -> Value:
        """list(iterable)."""

    def new_list(self, values: Sequence[Value], /) -> Value: ...

    def as_array(self, value: Value, dtype: DType | None = None, /) -> Value:
        """np.asarray: the same array if it already is one."""
