"""Which axes of the inputs a program combines element by element, in a call that stretches none.

Code that may take them to be equal needs no `unbroadcast`, and its loops keep their shapes.
Nothing rests on this analysis being right: `ties` reads the conditions off the types.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from adtransform.ir import control, sizes
from adtransform.ir.nodes import Block, Spelling, Var, is_array, shape_of
from adtransform.ir.sizes import Atom, Derived, Size
from adtransform.primitives import indexing
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul


def _meetings(block: Block) -> Iterator[tuple[Size, Size]]:
    """The pairs of lengths that are broadcast together."""
    for statement in block.walk():
        op, args = statement.op, statement.args
        if isinstance(op, indexing.Store):
            target = indexing.indexed_shape(shape_of(args[0]), statement.attrs["pattern"], args[2:])
            yield from zip(target[::-1], shape_of(args[1])[::-1])
        elif op is matmul:
            yield from zip(*(shape_of(arg)[-3::-1] for arg in args))
        elif isinstance(op, Elementwise):
            for a, b in itertools.combinations(filter(is_array, args), 2):
                yield from zip(shape_of(a)[::-1], shape_of(b)[::-1])


def tied_lengths(block: Block, actual: Mapping[Size, int]) -> dict[Size, Size]:
    """A new size for each of the inputs' lengths that meets another, given their `actual` values.

    Lengths that are tied share an unknown, and differ by constants: `x[1:] * y` ties two.
    """
    starts: dict[Atom | None, Size] = {}  # the lengths that arrays bring into loops and branches
    for source, target in control.flows(block):
        for was, now in zip(shape_of(source), shape_of(target)) if is_array(source) else ():
            if now not in actual and sizes.sole_atom(was) != sizes.sole_atom(now):
                starts.setdefault(sizes.sole_atom(now), was)

    def forms(size: Size, depth: int = 12) -> Iterator[tuple[Size, int]]:
        """Each input's length, or 0, that `size` may be a constant away from, and its value."""
        if isinstance(size, int):
            yield 0, size
        elif depth and (atom := sizes.sole_atom(size)):
            if (own := sizes.add(size, -size.constant)) in actual:
                yield own, actual[own] + size.constant
            elif isinstance(atom, Derived) or atom in starts:
                parts = atom.of if isinstance(atom, Derived) else [starts[atom]]
                for part in () if getattr(atom, "function", "") == "product" else parts:
                    yield from forms(sizes.add(part, size.constant), depth - 1)

    groups: dict[Size, set[Size]] = {length: {length} for length in (0, *actual)}
    for pair in set(_meetings(block)):
        for (a, m), (b, n) in itertools.product(*map(set, map(forms, pair))):
            if m == n > 1:  # a length of 1 is likely to be stretched in the next call
                groups.update(dict.fromkeys(joined := groups[a] | groups[b], joined))
    tied: dict[Size, Size] = {}
    by_value = [0, *sorted(actual, key=actual.__getitem__)]
    for length in (length for length in actual if len(groups[length]) > 1):
        shortest = next(n for n in by_value if n in groups[length])
        tied[length] = sizes.add(shortest, actual[length] - actual.get(shortest, 0))
    return tied


class Tie(NamedTuple):
    """array.shape[axis] == other.shape[its_axis] + offset, or just `offset` with no other."""

    array: Var
    axis: int
    other: Var | None
    its_axis: int
    offset: int

    def as_failure(self) -> Spelling:
        """Source that is true where it does not hold."""
        own, others = (
            f"{{{hole}}}.shape[{axis}]" if axis else f"len({{{hole}}})"
            for hole, axis in enumerate((self.axis, self.its_axis))
        )
        array, other = self.array, self.other
        if other is None:
            return f"{own} != {self.offset}", [array]
        if other is not array and shape_of(other) == shape_of(array) and shape_of(array)[1:]:
            return "{0}.shape != {1}.shape", [array, other]
        return f"{own} != {others}" + f" + {self.offset}" * bool(self.offset), [array, other]


def ties(axes: Sequence[tuple[Var, int]]) -> list[Tie] | None:
    """What must hold for axes to have the sizes in their types. None if one's base is missing."""
    bases = {shape_of(array)[axis]: (array, axis) for array, axis in reversed(axes)}
    found = []
    for array, axis in axes:
        if isinstance(size := shape_of(array)[axis], int):
            found.append(Tie(array, axis, None, 0, size))
        elif (base := bases.get(sizes.add(size, -size.constant))) is None:
            return None
        elif base != (array, axis):
            found.append(Tie(array, axis, *base, size.constant))
    return found
