"""End the life of an array as memory where its last write is behind it.

    for step in range(n):
        new = u.copy()
        new[1:-1] += ...
        u = new

Here every `u` would share an alias class with `new`, and so need a shadow that lives from the
forward sweep to the reverse one. With a snapshot in the last line, `u` is a plain value. The
snapshot is dropped again after differentiation.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases, keeps_no_reference, views_of
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Effect,
    Statement,
    Var,
    is_array,
    variables,
)
from adtransform.primitives import arithmetic, arrays, indexing


def detach_finished_arrays(function: Block) -> Block:
    blocks = function.with_inner_blocks()
    aliases = Aliases(function)
    for block in blocks:
        _rebind_whole_writes(block, aliases)
    Aliases(function)
    for block in blocks:
        for region in [s for s in block.statements if s.op is control.IF or s.op in control.LOOPS]:
            for inner in region.blocks:
                _detach_yields(inner)
    return function


def _detach_yields(block: Block) -> None:
    for position, array in enumerate(block.yields):
        if is_array(array) and array.mutable and _leaves_only_as_itself(block, array):
            out = Builder()
            out.role, out.location = array.definition.role, array.definition.location
            copy = out.add(arrays.snapshot, [array], [array.clone()], attrs={"detaches": True})
            block.statements.append(copy)
            block.yields[position] = copy.result


def _leaves_only_as_itself(block: Block, array: Var) -> bool:
    """Whether `block` makes and writes it, and afterwards only this one name can reach it."""
    made = array.definition
    if made is None or made not in block.statements or not keeps_no_reference(made):
        return False
    views = views_of(block, [array])
    users = [s for s in block.walk() if not views.isdisjoint(variables(s.args))]
    return (
        sum(var in views for var in variables(block.yields)) == 1
        and any(user.op.effect is Effect.WRITE and user.args[0] in views for user in users)
        and all(keeps_no_reference(user) or _is_followed(user) for user in users)
    )


def _is_followed(user: Statement) -> bool:
    """Whether `views_of` finds all that this statement makes of its operands."""
    return user.op.aliasing is Aliasing.VIEW or user.op in control.LOOPS


def _rebind_whole_writes(block: Block, aliases: Aliases) -> None:
    """`a *= b` becomes `a = a * b`, where `a` is new in this block and has no other name yet."""
    writes = [s for s in block.statements if isinstance(s.op, indexing.Store)]
    for array in dict.fromkeys(s.args[0] for s in writes if not s.attrs["pattern"]):
        made = array.definition
        if made not in block.statements or not keeps_no_reference(made):
            continue
        users = [s for s in block.walk() if array in variables(s.args)]
        own = [s for s in users if s.op.effect is Effect.WRITE and s.args[0] is array]
        inner = [y for s in block.walk() for b in s.blocks for y in variables(b.yields)]
        # A view that is taken after the last write sees only the last value.
        is_last = own == aliases.writes.get(aliases.root(array))
        early = users[: users.index(own[-1])] if is_last else users
        if (
            array not in inner
            and all(map(keeps_no_reference, early))
            and all(keeps_no_reference(s) or s.op.aliasing is Aliasing.VIEW for s in users)
            and all(write in writes and _replaces_whole(write) for write in own)
        ):
            _rebind(block, array, own)


def _replaces_whole(write: Statement) -> bool:
    array, value = write.args[:2]
    if write.attrs["pattern"]:
        return False
    if write.op is indexing.accumulate:
        return list(arithmetic.add.infer([array, value], {})) == [array.type]
    return is_array(value) and value.type == array.type


def _rebind(block: Block, array: Var, writes: list[Statement]) -> None:
    current = array
    for statement in block.walk():
        statement.args = [current if arg is array else arg for arg in statement.args]
        if statement not in writes:
            continue
        if statement.op is indexing.store:
            statement.op, statement.args = arrays.snapshot, statement.args[1:]
        else:
            statement.op = (
                arithmetic.subtract if statement.attrs.get("subtract") else arithmetic.add
            )
        current = array.clone()
        statement.attrs, statement.results, current.definition = {}, [current], statement
    block.yields = [current if operand is array else operand for operand in block.yields]
