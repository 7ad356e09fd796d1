"""Try the last index ahead of a loop, where an element is read only to see that it is there.

That is for loops in which nothing but an index can fail, so the exception is still the same.
"""

from __future__ import annotations

from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Role, Statement, Var, size_of, variables
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.simplify import simplify
from adtransform.primitives import arithmetic, indexing


def hoist_index_checks(function: Block) -> Block:
    blocks = function.with_inner_blocks()
    read = [*(each.args for each in function.walk()), *(block.yields for block in blocks)]
    used = {var for operands in read for var in variables(operands)}
    idle = {s for s in function.walk() if s.op is indexing.load and s.result not in used}
    if not idle:
        return function
    return remove_dead_code(simplify(remove_dead_code(_Hoister(function, idle).run(function))))


def _is_quiet(statement: Statement) -> bool:
    op = statement.op
    if control.is_control(statement):
        return op in (control.IF, control.FOR)
    is_unseen = op.effect is Effect.WRITE and statement.role is not Role.PRIMAL
    return op is indexing.load or (
        not statement.checked and (op.effect is Effect.NONE or is_unseen)
    )


class _Hoister(Rewriter):
    def __init__(self, function: Block, idle: set[Statement]) -> None:
        super().__init__(Builder(function.params))
        self.idle = idle

    def visit(self, statement: Statement) -> None:
        if statement.op is control.FOR and all(map(_is_quiet, statement.walk())):
            inside = control.defined_in(statement.blocks[0])
            for each in statement.walk():
                if each.op is DIM and each.args[0] not in inside:
                    self.keep(each)
                    inside.remove(each.result)
            self.check_ahead(statement, inside, inside)
        self.keep(statement)

    def check_ahead(self, loop: Statement, inside: set[Var], changing: set[Var]) -> None:
        """`changing` is all that is defined `inside` the nest, less the indices around `loop`."""
        out, (body,), (start, stop, step) = self.out, loop.blocks, loop.args[:3]
        is_whole = body.yields[0] is True and size_of(step) == 1
        is_steady = inside.isdisjoint(variables([start, stop]))
        if not (is_whole and is_steady and sizes.is_nonnegative(size_of(start))):
            return
        changing = changing - {body.params[0]}
        is_repeat = out.recall(trips := sizes.subtract(size_of(stop), size_of(start)))
        with out.acting(Role.PARTIAL), out.block() as checks:
            out.remember(trips, True)
            last = out.emit(arithmetic.subtract, self.value(stop), 1)
            with self.replacing({body.params[0]: last}):
                for statement in body.statements:
                    if statement.op is control.FOR:
                        self.check_ahead(statement, inside, changing)
                    elif statement in self.idle and changing.isdisjoint(variables(statement.args)):
                        self.keep(statement)
                        statement.checked = False
        runs = is_repeat or out.emit(arithmetic.greater, self.value(stop), self.value(start))
        out.add(control.IF, [runs], [], [checks, Block()])
