"""Drop what reads a value that only another path defines.

Once a branch is decided at compile time, the reverse of its other arm may be left behind a test
that is not. It never runs, but its operands have no types to lower.
"""

from __future__ import annotations

from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import UNDEFINED, Block, Statement
from adtransform.primitives import lists


def drop_unreachable(function: Block) -> Block:
    if not any(arg is UNDEFINED for statement in function.walk() for arg in statement.args):
        return function
    return _Dropper(Builder(function.params)).run(function)


class _Dropper(Rewriter):
    def visit(self, statement: Statement) -> None:
        read = statement.args
        if control.is_control(statement):  # the others are only passed on
            read = read[: control.fixed_counts(statement.op)[0]]
        elif statement.op is lists.append:
            read = read[:1]
        if any(value is UNDEFINED for value in self.values(read)):
            self.env.update(dict.fromkeys(statement.results, UNDEFINED))
        else:
            self.keep(statement)
