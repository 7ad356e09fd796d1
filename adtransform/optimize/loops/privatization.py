"""Give a scratch array a new life wherever its old contents are dead, before differentiation.

    work = np.empty(d)                      for i in range(n):
    for i in range(n):              =>          work = np.empty(d)
        fill(work, i)                           fill(work, i)
        total += f(work)                        total += f(work)

The iterations are then independent, and the reverse sweep finds values where they were written.
Lowering moves the allocation out of the loop again.
"""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.analysis.aliases import Aliases, keeps_no_reference
from adtransform.analysis.sections import Accesses, Escapes
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    variables,
)
from adtransform.primitives import arrays

_MOST_USERS = 200  # in one block: the search is quadratic in them


def privatize(function: Block) -> Block:
    Aliases(function)  # marks the arrays that are written
    for block in function.with_inner_blocks():
        for statement in list(block.statements):
            if _makes_scratch(statement):
                _renew(block, statement)
    return function


def _makes_scratch(statement: Statement) -> bool:
    results = statement.results
    is_new = keeps_no_reference(statement) and len(results) == 1
    return is_new and is_array(results[0]) and results[0].mutable


def _renew(block: Block, made: Statement) -> None:
    try:
        accesses = Accesses(block, made.result)
    except Escapes:
        return
    is_plain = not any(user.op is arrays.reshape for user in accesses.users)  # it tells the order
    if is_plain and any(user.op is control.FOR for user in accesses.users):
        out = Builder()
        out.role, out.location = Role.PARTIAL, made.location
        dims = made.args if isinstance(made.op, arrays.Allocate) else out.shape(made.result)
        lives = _Lives(accesses, made, dims)
        lives.split(block, made.result, is_dead=False)
        after = block.statements.index(made) + 1
        block.statements[after:after] = out.current.statements


class _Lives:
    def __init__(self, accesses: Accesses, made: Statement, dims: Sequence[Operand]) -> None:
        self.accesses, self.made, self.dims = accesses, made, dims

    def split(self, block: Block, array: Var, is_dead: bool) -> None:
        """`is_dead`: `array` is from outside the block, which must have one of its own."""
        users = [s for s in block.statements if s in self.accesses.users and s.op is not DIM]
        starts = [0] if len(users) > _MOST_USERS else self.starts(block, users)
        for start, stop in zip(starts, [*starts[1:], len(users)]):
            life, is_last = users[start:stop], stop == len(users)
            if len(life) == 1 and not (is_last and self.leaves(block)) and self.can_enter(life[0]):
                for inner in life[0].blocks:
                    self.split(inner, array, is_dead=True)
            elif life and (start or is_dead):
                self.rename(block, life, array, is_last)

    def leaves(self, block: Block) -> bool:
        return any(var in self.accesses.views for var in variables(block.yields))

    def starts(self, block: Block, users: list[Statement]) -> list[int]:
        """Where nothing that was written before is read after, nor is any view taken before."""
        accesses, found, reach = self.accesses, [0], 0
        last_use = {
            var: position
            for position, user in enumerate([*users, None])
            for var in (Block(statements=[user]).free_variables() if user else block.yields)
            if isinstance(var, Var)
        }
        for position, user in enumerate(users):
            if reach < position and not accesses.sees_old_values(
                users[position:], self.leaves(block)
            ):
                found.append(position)
            views = [var for var in user.results if var in accesses.views]
            reach = max([reach, *(last_use.get(view, 0) for view in views)])
        return found

    def can_enter(self, region: Statement) -> bool:
        return region.op in (control.IF, *control.LOOPS) and not any(
            self.accesses.sees_old_values(inner.statements) for inner in region.blocks
        )

    def rename(self, block: Block, life: list[Statement], array: Var, is_last: bool) -> None:
        out, own = Builder(), array.clone()
        out.role, out.location = self.made.role, self.made.location
        out.add(arrays.empty, self.dims, [own], attrs={"dtype": dtype_of(array)})
        position = block.statements.index(life[0])
        block.statements[position:position] = out.current.statements
        for statement in (inner for user in life for inner in user.walk()):
            statement.args = [own if arg is array else arg for arg in statement.args]
        if is_last:
            block.yields = [own if value is array else value for value in block.yields]
