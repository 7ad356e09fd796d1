"""Unroll loops of a few constant steps, such as `for k in range(3)`, before differentiation.

Their indices become constants, so short arrays can live in scalars and need no tape.
"""

from __future__ import annotations

from adtransform.ir import control, sizes, types
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Operand, Statement, Var, size_of
from adtransform.ir.types import Array, Type
from adtransform.primitives.base import Primitive

_MOST_TRIPS = 8
_MOST_STATEMENTS = 160
_MOST_IN_A_FLAT_LOOP = 480  # a long loop with no loop left inside it can be vectorised


def unroll_short_loops(function: Block) -> Block:
    return _Unroller(Builder(function.params)).run(function)


def _unrolled_size(statement: Statement, counters: frozenset[sizes.Unknown] = frozenset()) -> float:
    if statement.op is control.IF:
        return 1 + sum(
            _unrolled_size(s, counters) for arm in statement.blocks for s in arm.statements
        )
    if statement.op is not control.FOR:
        return (
            1
            if isinstance(statement.op, Primitive) or statement.op.name == "throw"
            else float("inf")
        )
    (body,), (start, stop, step) = statement.blocks, statement.args[:3]
    unknowns = {atom for bound in (start, stop) for atom in sizes.atoms(size_of(bound))}
    if body.yields[0] is not True or isinstance(step, Var) or not unknowns <= counters:
        return float("inf")
    ends = (size_of(start), size_of(stop))[:: 1 if step > 0 else -1]
    if isinstance(span := sizes.subtract(ends[1], ends[0]), int):
        trips = len(range(0, span, abs(step)))
    else:  # as in a triangle, whose rows are constant once the loop around them is unrolled
        fits = (n for n in range(_MOST_TRIPS + 1) if sizes.is_nonnegative(sizes.subtract(n, span)))
        trips = next(fits, _MOST_TRIPS + 1)
    if trips > _MOST_TRIPS:
        return float("inf")
    counters = counters.union(sizes.atoms(size_of(body.params[0])))
    return max(trips, 1) * sum(_unrolled_size(s, counters) for s in body.statements)


def _can_be_flat(body: Block) -> bool:
    return sum(map(_unrolled_size, body.statements)) <= _MOST_IN_A_FLAT_LOOP


class _Unroller(Rewriter):
    copies = 0  # how many unrolled loops are open
    most = _MOST_STATEMENTS

    def visit(self, statement: Statement) -> None:
        bounds = self.values(statement.args[:3]) if statement.op is control.FOR else []
        fixed = [n for n in map(size_of, bounds) if isinstance(n, int)]
        # Inside an unrolled loop, the size of the whole has been checked.
        if len(fixed) == 3 and (self.copies or _unrolled_size(statement) <= self.most):
            (body,) = statement.blocks
            carried: list[Operand] = self.values(statement.args[3:])
            self.copies += 1
            for index in range(*fixed):
                self.env.update(zip(body.params, [index, *carried]))
                carried = self.inline(body)[1:]
            self.copies -= 1
            self.env.update(zip(statement.results, carried))
        elif self.copies:
            self.copy(statement)
        elif bounds and len(fixed) < 3 and _can_be_flat(statement.blocks[0]):
            self.most = _MOST_IN_A_FLAT_LOOP
            self.keep(statement)
            self.most = _MOST_STATEMENTS
        else:
            self.keep(statement)

    def copy(self, statement: Statement) -> None:
        """Symbolic sizes describe one iteration, so each copy needs its own."""
        args, blocks = self.values(statement.args), [self.nested(b) for b in statement.blocks]
        results = self.cloned(statement.results)
        if isinstance(statement.op, Primitive):
            found = statement.op.infer(args, statement.attrs)
        else:
            found = [_forgotten(result.type) for result in results]
        for result, type_ in zip(results, found):
            result.type = Var(type_).type
        self.restate(statement, args, results, blocks)


def _forgotten(type_: Type) -> Type:
    if not isinstance(type_, Array):
        return types.refreshed(type_)
    shape = (n if isinstance(n, int) else sizes.unknown_length() for n in type_.shape)
    return Array(type_.dtype, tuple(shape))
