"""Which part of an array each statement touches, and whether a region reads what it held before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from adtransform.analysis.aliases import is_reference
from adtransform.ir import control, sizes
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    identity,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.sizes import Size
from adtransform.ir.units import sizes_in
from adtransform.primitives import arrays, indexing, lists, verbatim

Span = tuple[Size, Size]  # from the first up to the second
Box = tuple[Span, ...]


@dataclass(frozen=True)
class Cut:
    """What an index leaves of one axis."""

    span: Span
    by: tuple[Operand, ...] = ()  # the integer, or the slice's start and stop
    is_exact: bool = True  # otherwise the span only encloses it


@dataclass(frozen=True)
class Section:
    cuts: tuple[Cut, ...]
    axes: tuple[int | None, ...]  # for each axis of the view, the array's, if that is still whole

    @property
    def box(self) -> Box:
        return tuple(cut.span for cut in self.cuts)

    def blurred(self, rank: int) -> Section:
        return Section(tuple(replace(cut, is_exact=False) for cut in self.cuts), (None,) * rank)

    def indexed(self, pattern: str, operands: Sequence[Operand]) -> Section:
        if "m" in pattern:
            return self.blurred(0)
        cuts, left = list(self.cuts), iter(self.axes)
        axes: list[int | None] = []
        for letter, given in indexing.items(pattern, operands):
            axis = None if letter == "n" else next(left)
            if letter == "n" or (letter == "s" and all(bound is None for bound in given)):
                axes.append(axis)
                continue
            axes += [None] * (letter == "s")
            if axis is not None and (cut := _cut(cuts[axis].span[1], letter, given)):
                cuts[axis] = cut
            else:
                cuts = [replace(cut, is_exact=False) for cut in cuts]
        return Section(tuple(cuts), (*axes, *left))


def _cut(length: Size, letter: str, given: Sequence[Operand]) -> Cut | None:
    """Spans are of indices as written, so a negative one only ever matches itself."""

    def position(index: Operand) -> Size:
        return sizes.add(length, index) if type(index) is int and index < 0 else size_of(index)

    if letter == "i":
        return Cut((position(given[0]), sizes.add(position(given[0]), 1)), (given[0],))
    if letter == "a" or identity(given[2]) not in (identity(None), identity(1)):
        return None
    start, stop = (position(x) if x is not None else end for x, end in zip(given, (0, length)))
    is_plain = sizes.is_nonnegative(start) and (
        not isinstance(given[1], Var) or sizes.is_nonnegative(stop)
    )
    return Cut((start, stop) if is_plain else (0, length), (given[0], given[1]), is_plain)


@dataclass(frozen=True)
class Access:
    statement: Statement
    section: Section
    reads: bool
    writes: bool


class Escapes(Exception):
    """The array goes where its sections cannot be followed."""


class Accesses:
    """Those of one array in a block, through any views of it that the block takes."""

    def __init__(self, block: Block, array: Var) -> None:
        whole = tuple(Cut((0, length)) for length in shape_of(array))
        self.whole = Section(whole, tuple(range(len(whole))))
        self.views = {array: self.whole}
        self.of: dict[Statement, list[Access]] = {}
        self.users: set[Statement] = set()  # of the array or a view, at any depth
        self._scan(block)

    def __iter__(self) -> Iterator[Access]:
        return (access for found in self.of.values() for access in found)

    def _scan(self, block: Block) -> bool:
        for statement in block.statements:
            if any(var in self.views for var in variables(statement.args)):
                self.users.add(statement)
                self.of[statement] = list(self._accesses(statement))
            for inner in statement.blocks:
                if self._scan(inner):
                    self.users.add(statement)
                if any(var in self.views for var in variables(inner.yields)):
                    raise Escapes
        return not self.users.isdisjoint(block.statements)

    def _accesses(self, statement: Statement) -> Iterator[Access]:
        op, args = statement.op, statement.args
        own = self.views.get(args[0]) if is_array(args[0]) else None
        is_kept = op.aliasing is not Aliasing.FRESH and any(map(is_reference, statement.results))
        if own and isinstance(op, indexing.Store):
            part = own.indexed(statement.attrs["pattern"], args[2:])
            yield Access(statement, part, reads=op is indexing.accumulate, writes=True)
        elif own and op is indexing.load and is_kept:
            self.views[statement.result] = own.indexed(statement.attrs["pattern"], args[1:])
        elif own and isinstance(op, indexing.Load):
            yield Access(statement, own.indexed(statement.attrs["pattern"], args[1:]), True, False)
        elif own and op is arrays.transpose:
            axes = tuple(own.axes[axis] for axis in statement.attrs["axes"])
            self.views[statement.result] = replace(own, axes=axes)
        elif own and op is arrays.reshape:
            self.views[statement.result] = own.blurred(len(shape_of(statement.result)))
        elif (
            is_kept
            or control.is_control(statement)
            or op is arrays.shares_memory
            or isinstance(op, lists.ListOp | verbatim.Verbatim)
            or (own and op.effect is not Effect.NONE)
        ):
            raise Escapes
        elif op in arrays.READ_ONLY_SHAPES:
            return
        else:
            own = None
        for var in variables(args[bool(own) :]):
            if var in self.views:
                yield Access(statement, self.views[var], reads=True, writes=False)

    def sees_old_values(self, statements: Iterable[Statement], is_read_after: bool = False) -> bool:
        """Whether `statements` may read an element that they have not written."""
        covered: list[Box] = []
        for statement in statements:
            if self._is_covered(self.whole.box, covered):
                return False
            if not self._follow(statement, covered):
                return True
        return is_read_after and not self._is_covered(self.whole.box, covered)

    def _follow(self, statement: Statement, covered: list[Box]) -> bool:
        """Add to `covered` what is surely written, and say whether only that is read."""
        if statement not in self.users:
            return True
        reads = (each.section.box for each in self.of.get(statement, ()) if each.reads)
        if not all(self._is_covered(box, covered) for box in reads):
            return False
        for inner in statement.blocks:
            inside = list(covered)
            if _direction(statement):
                for box in self._swept(statement, size_of(inner.params[0])):
                    _cover(inside, box)
            if not all(self._follow(each, inside) for each in inner.statements):
                return False
        for box in self._written(statement):
            _cover(covered, box)
        return True

    def _written(self, statement: Statement) -> list[Box]:
        if statement not in self.users:
            return []
        if statement.op is control.IF:
            first, second = map(self._written_in, statement.blocks)
            return [box for box in first if self._is_covered(box, second)]
        if statement.op is control.FOR:
            return self._swept(statement, None)
        return [
            each.section.box
            for each in self.of.get(statement, ())
            if each.writes and all(cut.is_exact for cut in each.section.cuts)
        ]

    def _written_in(self, block: Block) -> list[Box]:
        covered: list[Box] = []
        for box in (box for statement in block.statements for box in self._written(statement)):
            _cover(covered, box)
        return covered

    def _swept(self, loop: Statement, until: Size | None) -> list[Box]:
        """What a loop writes, one index of an axis at a time, by its end or before `until`."""
        (body,), (start, stop) = loop.blocks, map(size_of, loop.args[:2])
        if body.yields[0] is not True or not _direction(loop):
            return []
        stop = stop if until is None else until
        if _direction(loop) < 0:
            start, stop = sizes.add(stop, 1), sizes.add(start, 1)
        outside = Block(statements=[loop]).free_variables()
        known = {
            atom for var in outside for size in sizes_in(var.type) for atom in sizes.atoms(size)
        }
        found = []
        for box in self._written_in(body):
            moving = [k for k, span in enumerate(box) if not _are_known(span, known)]
            if len(moving) == 1:
                (axis,), (low, high) = moving, box[moving[0]]
                shift = sizes.subtract(low, size_of(body.params[0]))
                if _are_known([shift], known) and sizes.subtract(high, low) == 1:
                    span = sizes.add(start, shift), sizes.add(stop, shift)
                    found.append((*box[:axis], span, *box[axis + 1 :]))
        return found

    def _is_covered(self, box: Box, covered: Sequence[Box]) -> bool:
        return any(
            all(
                _is_inside(span, outer) or _is_inside(whole, outer)
                for span, outer, whole in zip(box, other, self.whole.box)
            )
            for other in covered
        )


def _direction(loop: Statement) -> int:
    """1 or -1 for a loop that counts in ones, and otherwise 0."""
    is_forward = loop.op is control.FOR and not loop.attrs.get("backwards")
    return next((k for k in (1, -1) if is_forward and identity(loop.args[2]) == identity(k)), 0)


def _are_known(given: Iterable[Size], known: set[sizes.Unknown]) -> bool:
    return all(known.issuperset(sizes.atoms(size)) for size in given)


def _is_inside(span: Span, outer: Span) -> bool:
    margins = sizes.subtract(span[0], outer[0]), sizes.subtract(outer[1], span[1])
    return all(map(sizes.is_nonnegative, margins))


def _cover(covered: list[Box], box: Box) -> None:
    """Add a box, joined to those that it adjoins."""
    for other in covered:
        differing = [axis for axis, pair in enumerate(zip(box, other)) if pair[0] != pair[1]]
        if not differing:
            return
        axis, *more = differing
        for first, second in [(box[axis], other[axis]), (other[axis], box[axis])] * (not more):
            if first[1] == second[0]:
                covered.remove(other)
                return _cover(covered, (*box[:axis], (first[0], second[1]), *box[axis + 1 :]))
    covered.append(box)
