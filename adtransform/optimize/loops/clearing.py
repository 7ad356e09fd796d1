"""Zero an array a row at a time, in the loop that first touches those rows.

    d_x = np.zeros(n)                   d_x = np.empty(n)
    for i in range(n):          =>      for i in range(n):
        d_x[i] += f(i)                      d_x[i] = 0.0
                                            d_x[i] += f(i)

That saves a pass over memory, and one that the loop's threads would wait for.
"""

from __future__ import annotations

from adtransform.analysis.sections import Accesses, Escapes
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.flatten import when
from adtransform.ir.nodes import (
    Block,
    Op,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    identity,
    shape_of,
    size_of,
)
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim

_UNCLEARED: dict[Op, Op] = {arrays.zeros: arrays.empty, arrays.zeros_like: arrays.empty_like}


def clear_in_loops(function: Block) -> Block:
    for block in function.with_inner_blocks():
        waiting: dict[Var, Statement] = {}
        for statement in list(block.statements):
            if waiting and statement.op is not DIM:
                for var in Block(statements=[statement]).free_variables():
                    if (made := waiting.pop(var, None)) and _goes_through(statement, var):
                        _clear_in(block, statement, made)
            if statement.op in _UNCLEARED and shape_of(statement.result):
                waiting[statement.result] = statement
    return function


def _goes_through(loop: Statement, array: Var) -> bool:
    """Whether it counts from 0 up to the length of the array."""
    length = shape_of(array)[0]
    return (
        loop.op is control.FOR
        and loop.blocks[0].yields[0] is True
        and not any(arg is array for arg in loop.args)
        and not any(value is array for value in loop.blocks[0].yields)
        and identity(loop.args[0]) == identity(0)
        and not isinstance(length, int)
        and size_of(loop.args[1]) == length
    )


def _clear_in(block: Block, loop: Statement, made: Statement) -> None:
    (body,), array, step = loop.blocks, made.result, loop.args[2]
    try:
        cuts = [access.section.cuts[0] for access in Accesses(body, array)]
    except Escapes:
        return
    counter, out = body.params[0], Builder()
    out.role, out.location = Role.PARTIAL, made.location
    if not cuts or not all(cut.by and cut.by[0] is counter for cut in cuts):
        return
    zero, ends = dtype_of(array).type(0), [cut.by[1:] for cut in cuts]
    if not any(ends) and identity(step) == identity(1):
        out.emit(indexing.store, array, zero, counter, pattern="i")
    elif all(end and _is_next(end[0], loop) for end in ends):
        _bail_out_unless_it_counts_up(block, loop)
        stop = out.emit(ops.add, counter, step)
        out.emit(indexing.store, array, zero, counter, stop, None, pattern="s")
    else:
        return
    for statement in out.current.statements:
        statement.checked = False
    body.statements[:0] = out.current.statements
    made.op = _UNCLEARED[made.op]


def _is_next(stop: Operand, loop: Statement) -> bool:
    """Whether a block ends where the next begins."""
    end, given = defined_by(stop, ops.add), (loop.blocks[0].params[0], loop.args[2])
    return bool(end and [*map(identity, end.args)] == [*map(identity, given)])


def _bail_out_unless_it_counts_up(block: Block, loop: Statement) -> None:
    out = Builder()
    out.role, out.location = Role.PARTIAL, loop.location
    is_empty = out.emit(ops.less, loop.args[2], 1)
    when(out, is_empty, [], lambda: verbatim.raise_error(out, ValueError))
    position = block.statements.index(loop)
    block.statements[position:position] = out.current.statements
