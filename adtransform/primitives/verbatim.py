"""Python that is kept as written, because no derivative passes through it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adtransform.errors import DifferentiationError
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Aliasing, Effect, Op, Operand, Spelling, Statement, Var
from adtransform.ir.types import Type


class Verbatim(Op):
    """Runs attrs["template"] on its operands.

    attrs["refusal"] is the error to give if a derivative does have to pass through it.
    With attrs["is_strict"], that is whenever an operand varies, whatever becomes of the results.
    """

    def __init__(self, name: str, effect: Effect, aliasing: Aliasing = Aliasing.FRESH) -> None:
        super().__init__(name)
        self.effect, self.aliasing = effect, aliasing

    def spell(self, statement: Statement) -> Spelling:
        return statement.attrs["template"], statement.args

    def emit(
        self,
        out: Builder,
        spelling: Spelling,
        types: Sequence[Type] = (),
        checked: bool = False,
        **attrs: Any,
    ) -> list[Var]:
        template, operands = spelling
        results = [Var(type_) for type_ in types]
        out.add(self, operands, results, attrs={"template": template, **attrs}, checked=checked)
        return results


compute = Verbatim("compute", Effect.NONE)
extract = Verbatim("extract", Effect.NONE, Aliasing.LOOSE)
# A value whose kind a dynamic site has just confirmed.
assume = Verbatim("assume", Effect.NONE, Aliasing.LOOSE)
# An effect that neither writes nor keeps its operands: printing, or drawing random numbers.
perform = Verbatim("perform", Effect.WORLD)
# Reads from an object that other code may change, so it keeps its place among the effects.
observe = Verbatim("observe", Effect.WORLD, Aliasing.LOOSE)
# Stores a value where nothing in this call will read it again.
publish = Verbatim("publish", Effect.WORLD)
# A call that may write its array operands and keep any of them.
invoke = Verbatim("invoke", Effect.WORLD, Aliasing.LOOSE)
classify = Verbatim("classify", Effect.EXIT)
throw = Verbatim("throw", Effect.EXIT)


def raise_error(out: Builder, cls: type, *args: Operand) -> None:
    arguments = ", ".join(f"{{{k + 1}}}" for k in range(len(args)))
    throw.emit(out, (f"raise {{0}}({arguments})", [cls, *args]))


def refuse(out: Builder, error: DifferentiationError) -> None:
    """Give `error` only if this point is reached: unsupported code may never run."""
    parts = error.reason, error.location and error.location.as_tuple(), error.advice
    throw.emit(out, ("raise {0}({1}, {2}, {3})", [DifferentiationError, *parts]), refusal=error)
