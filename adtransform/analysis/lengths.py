"""Which axes of the inputs a program combines element by element, in a call that stretches none.

Code that may take them to be equal needs no `unbroadcast`, and its loops keep their shapes.
Nothing rests on this analysis being right: `requirements` reads the conditions off the types.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from adtransform.ir import control, sizes
from adtransform.ir.nodes import Block, Var, is_array, shape_of
from adtransform.ir.sizes import Atom, Derived, Size
from adtransform.primitives import indexing
from adtransform.primitives.elementwise import Elementwise


def _meetings(block: Block) -> Iterator[tuple[Size, Size]]:
    """The pairs of lengths that are broadcast together."""
    for statement in block.walk():
        op, args = statement.op, statement.args
        if isinstance(op, indexing.Store):
            target = indexing.indexed_shape(shape_of(args[0]), statement.attrs["pattern"], args[2:])
            yield from zip(target[::-1], shape_of(args[1])[::-1])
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


def requirements(axes: Sequence[tuple[Var, int]]) -> Iterator[tuple[str, list[Var]]]:
    """What must hold for tied axes to have the sizes that their types say, as Python source."""

    def length(hole: int, axis: int) -> str:
        return f"{{{hole}}}.shape[{axis}]" if axis else f"len({{{hole}}})"

    shortest: dict[Atom | None, tuple[Var, int, int]] = {}
    for array, axis in sorted(axes, key=lambda each: _offset(*each)):
        atom, offset = sizes.sole_atom(shape_of(array)[axis]), _offset(array, axis)
        first, its_axis, least = shortest.setdefault(atom, (array, axis, offset))
        if atom is None or ((first, its_axis) == (array, axis) and offset):
            yield f"{length(0, axis)} {'>=' if atom else '=='} {offset}", [array]
        elif first is not array and shape_of(first) == shape_of(array) and len(shape_of(array)) > 1:
            yield "{0}.shape == {1}.shape", [array, first]
        elif (first, its_axis) != (array, axis):
            more = f" + {offset - least}" * (offset > least)
            yield f"{length(0, axis)} == {length(1, its_axis)}{more}", [array, first]


def _offset(array: Var, axis: int) -> int:
    size = shape_of(array)[axis]
    return size if isinstance(size, int) else size.constant
