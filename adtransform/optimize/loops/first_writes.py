"""Mark each store that is the first to write its elements, before differentiation.

The reverse of a store zeroes the cotangent, to keep it from what was there before. After a first
write nothing reads that cotangent, so the zeroing is left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adtransform.analysis.dependence import are_disjoint
from adtransform.analysis.sections import Access, Accesses, Escapes
from adtransform.ir import control, sizes
from adtransform.ir.nodes import Block, Statement
from adtransform.primitives import arrays, indexing

_MOST_WRITES = 50  # each is compared with all the others


def mark_first_writes(function: Block) -> Block:
    for block in function.with_inner_blocks():
        for made in block.statements:
            if isinstance(made.op, arrays.Allocate | arrays.AllocateLike):
                try:
                    accesses = Accesses(block, made.result)
                except Escapes:
                    continue
                writes = list(_writes(block, accesses, ()))
                for position in range(len(writes) if len(writes) <= _MOST_WRITES else 0):
                    if _is_first(position, writes):
                        store = writes[position][0].statement
                        store.attrs = {**store.attrs, "is_first": True}
    return function


_Write = tuple[Access, tuple[Statement, ...]]  # with the regions that repeat it


def _writes(block: Block, accesses: Accesses, around: tuple[Statement, ...]) -> Iterator[_Write]:
    for statement in block.statements:
        yield from ((each, around) for each in accesses.of.get(statement, ()) if each.writes)
        for inner in statement.blocks if statement in accesses.users else ():
            yield from _writes(
                inner, accesses, around + (statement,) * (statement.op is not control.IF)
            )


def _is_first(position: int, writes: Sequence[_Write]) -> bool:
    own, loops = writes[position]
    return (
        own.statement.op is indexing.store
        and all(
            loop.op is control.FOR and are_disjoint(loop, [w for w, its in writes if loop in its])
            for loop in loops
        )
        and all(_are_apart(own, earlier) for earlier, _ in writes[:position])
    )


def _are_apart(a: Access, b: Access) -> bool:
    return any(
        sizes.is_nonnegative(low[0])
        and sizes.is_nonnegative(sizes.subtract(high[0], low[1]))
        and sizes.is_nonnegative(high[0])
        for pair in zip(a.section.box, b.section.box)
        for low, high in (pair, pair[::-1])
    )
