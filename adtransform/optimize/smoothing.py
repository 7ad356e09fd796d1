"""Give a derivative a smooth route past a kink, and leave the value as the user computes it.

    r = hypot(x, y)        r = hypot(x, y)
    s = r ** 2        =>   s = twin(x * x + y * y, r ** 2)

Requires: nothing has been differentiated yet.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Operand, Role, Statement, Var, dtype_of
from adtransform.optimize.algebra import is_literal, source
from adtransform.primitives import arithmetic as ops

_ROOTS = ("root", "sqrt")


def smooth_squares(function: Block) -> Block:
    if not any(_squared_length(statement) for statement in function.walk()):
        return function
    Aliases(function)  # marks the values that are written
    return _Smoother(Builder(function.params)).run(function)


def _squared_length(statement: Statement) -> Statement | None:
    """The length that it squares. That is smooth at zero, where the length itself has a kink."""
    op, args = statement.op, statement.args
    is_square = (op is ops.power and is_literal(args[1], 2)) or op.name == "square"
    if not (is_square or (op is ops.multiply and args[0] is args[1])):
        return None
    length = args[0].definition if isinstance(args[0], Var) else None
    is_length = length and length.op.name in (*_ROOTS, "absolute", "hypot")
    return length if is_length and dtype_of(statement.result).kind == "f" else None


class _Smoother(Rewriter):
    def visit(self, statement: Statement) -> None:
        kept, length = self.keep(statement), _squared_length(statement)
        if not length or not source(length.result, length.op):
            return
        parts = self.values(length.args)
        if any(dtype_of(part).kind not in "fc" for part in parts if isinstance(part, Var)):
            return
        with self.out.acting(Role.PARTIAL):
            smooth = parts[0] if length.op.name in _ROOTS else self.sum_of_squares(parts)
        twin = self.out.emit(ops.twin, smooth, kept.result)
        twin.name, kept.result.name, twin.mutable = kept.result.name, None, kept.result.mutable
        self.env[statement.result] = twin

    def sum_of_squares(self, parts: list[Operand]) -> Operand:
        emit = self.out.emit
        if dtype_of(parts[0]).kind == "c":
            parts = [emit(ops.real, parts[0]), emit(ops.imag, parts[0])]
        squares = [emit(ops.multiply, part, part) for part in parts]
        return squares[0] if len(squares) == 1 else emit(ops.add, *squares)
