"""Lists whose length is known only at run time: the user's, and the tapes of reverse mode."""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.ir import sizes, types
from adtransform.ir.nodes import Attrs, Effect, Operand, Spelling, Statement
from adtransform.ir.types import INT64, ListOf, Scalar, Type
from adtransform.primitives.base import Primitive


class ListOp(Primitive):
    def __init__(self, name: str, template: str, effect: Effect = Effect.NONE) -> None:
        super().__init__(name)
        self.template, self.effect = template, effect

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        if self is new_list:
            return [ListOf(attrs["element"])]
        if self is length:
            return [Scalar(INT64, size=sizes.unknown_length())]
        return [types.refreshed(args[0].type.element)] if self in (pop, get) else []

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return self in (pop, get, put)

    def spell(self, statement: Statement) -> Spelling:
        if self is new_list and statement.args:  # Numba needs an example to learn the type from
            return "[{0}] * 0", statement.args
        return self.template, statement.args


new_list = ListOp("new_list", "[]")
length = ListOp("length", "len({0})")
get = ListOp("get", "{0}[{1}]")
put = ListOp("put", "{0}[{2}] = {1}", Effect.WRITE)
append = ListOp("append", "{0}.append({1})", Effect.WRITE)
pop = ListOp("pop", "{0}.pop()", Effect.WRITE)
get.cheap = length.cheap = True
