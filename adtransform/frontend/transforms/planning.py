"""What the sizes of the call at hand say about a Jacobian: its mode, and its outputs' shapes.

A program then holds one mode. Its guard lets sizes move well past the point where the modes cost
the same, so two programs serve every size and neither is made for a near tie.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.paths import Path
from adtransform.ir import sizes
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import Operand, Var, dtype_of, is_array, shape_of, size_of
from adtransform.ir.sizes import Atom, Derived, Linear, Size
from adtransform.ir.types import INT64, Scalar
from adtransform.primitives import arithmetic, arrays

_FEW = 8  # directions that go through one run, at about the cost of any fewer
_TOLERATED = 2  # times as many directions as the other mode would have


class Count(NamedTuple):
    """A number that the inputs decide: source for it, and what it is in this call."""

    text: str
    value: int
    is_exact: bool = True  # or it is one of several lengths that are broadcast together


def _joined(operator: str, parts: Sequence[Count | None]) -> Count | None:
    if len(known := [part for part in parts if part]) < len(parts):
        return None
    value = (sum if operator == "+" else math.prod)(part.value for part in known)
    text = f" {operator} ".join(part.text for part in known)
    is_constant = all(part.text == str(part.value) for part in known)
    text = str(value) if is_constant else f"({text})" if len(known) > 1 else text
    return Count(text, value, all(part.is_exact for part in known))


def _constant(number: int) -> Count:
    return Count(str(number), number)


class Plan:
    """For one Jacobian. Code that is not live has no guards, and so learns nothing."""

    def __init__(self, cx: Context, point: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        self.cx, self.outputs = cx, outputs
        self._atoms = dict[Atom | None, Count | None]()
        if is_live := cx.hints.variant.is_live:
            self._read_inputs()
        self.counts = {
            mode: self._entries(values) if is_live else None
            for mode, values in (("forward", point), ("reverse", outputs))
        }

    def _read_inputs(self) -> None:
        inputs = self.cx.inputs
        for each in inputs.inputs:
            text, found = each.path.text, []
            if is_array(each.var) and each.conversion == "{}":
                lengths = enumerate(zip(shape_of(each.var), inputs.value_at(each.path).shape))
                found = [(size, Count(f"{text}.shape[{k}]", n)) for k, (size, n) in lengths]
            elif each.conversion == "len({})":
                length = Count(f"{text}.__len__()", len(inputs.value_at(each.path)))
                found = [(size_of(each.var), length)]
            elif each.var in inputs.integers:
                found = [(size_of(each.var), Count(text, inputs.integers[each.var]))]
            for size, count in found:
                if isinstance(size, Linear) and not size.constant:
                    self._atoms.setdefault(sizes.sole_atom(size), count)

    def _entries(self, values: Sequence[Operand]) -> Count | None:
        shapes = (map(self._count, shape_of(value)) for value in values)
        return _joined("+", [_joined("*", list(shape)) for shape in shapes])

    def _count(self, size: Size) -> Count | None:
        if isinstance(size, int):
            return _constant(size)
        terms = [
            self._atom(atom) if weight == 1 else _joined("*", [_constant(weight), self._atom(atom)])
            for atom, weight in size.terms
        ]
        return _joined("+", terms + [_constant(size.constant)] * bool(size.constant))

    def _atom(self, atom: Atom) -> Count | None:
        if not isinstance(atom, Derived):
            return self._atoms.get(atom)
        parts = [self._count(part) for part in atom.of]
        if atom.function == "product":
            return _joined("*", parts * 2 if len(parts) == 1 else parts)
        longest = max(filter(None, parts), key=lambda part: (part.value, part.text), default=None)
        if longest and atom.function == "clipped":
            text = f"({longest.text} if {longest.text} > 0 else 0)"
            return longest._replace(text=text, value=max(longest.value, 0))
        # A length of 1 says nothing about those that stretch it.
        is_telling = longest and (longest.value != 1 or all(parts))
        return longest._replace(is_exact=False) if longest and is_telling else None

    def _require(self, test: str) -> None:
        self.cx.inputs.guard(Path(None, f"({test})", "sizes", private=True), Test.HOLDS)

    def cheaper_mode(self) -> str:
        """The one with fewer directions, or "auto" if only running the function can tell."""
        inputs, outputs = self.counts["forward"], self.counts["reverse"]
        if inputs and outputs:
            mode = "forward" if inputs.value <= outputs.value else "reverse"
        else:
            few = (mode for mode, count in self.counts.items() if count and count.value <= _FEW)
            mode = next(few, "auto")
        own, other = (inputs, outputs) if mode == "forward" else (outputs, inputs)
        if own and mode != "auto":
            is_cheap = f" or {own.text} <= {_TOLERATED} * {other.text}" if other else ""
            self._require(f"{own.text} <= {_FEW * (1 if other else _TOLERATED)}{is_cheap}")
        return mode

    def has_at_most(self, most: int) -> bool:
        """Whether the point has so few entries, in every call that this program takes."""
        count = self.counts["forward"]
        if not count or not count.is_exact or count.value > most:
            return False
        self._require(f"{count.text} <= {most}")
        return True

    def stand_ins(self, mode: str) -> list[Operand] | None:
        """Values shaped like the outputs, if the function need not run by itself to find those.

        It must then run for some direction, or it would not raise where it should.
        """
        out, directions = self.cx.out, self.counts.get(mode)
        if not directions or not directions.is_exact or directions.value <= 0:
            return None
        if not all(_is_at_hand(out, size) for value in self.outputs for size in shape_of(value)):
            return None
        self._require(f"{directions.text} > 0")
        return [self._stand_in(value) for value in self.outputs]

    def _stand_in(self, value: Operand) -> Operand:
        if not is_array(value):
            return dtype_of(value).type(0)
        out = self.cx.out
        lengths = [_computed(out, size) for size in shape_of(value)]
        return out.emit(arrays.empty, *lengths, dtype=dtype_of(value))


def _alone(atom: Atom) -> Linear:
    return Linear(frozenset({(atom, 1)}), 0)


def _is_at_hand(out: Builder, size: Size) -> bool:
    """Whether it follows from the values that exist here, and cannot be negative."""

    def follows(size: Size) -> bool:
        if isinstance(size, int) or out.provider(size):
            return True
        return all(
            out.provider(_alone(atom))
            or (
                isinstance(atom, Derived)
                and atom.function != "broadcast"
                and all(map(follows, atom.of))
            )
            for atom, _ in size.terms
        )

    return follows(size) and sizes.is_nonnegative(size)


def _computed(out: Builder, size: Size) -> Operand:
    if isinstance(size, int):
        return size
    if found := out.provider(size):
        source, axis = found
        return source if axis is None else out.emit(DIM, source, axis=axis)
    atom = sizes.sole_atom(size)
    if isinstance(atom, Derived) and size == _alone(atom):
        parts = [_computed(out, part) for part in atom.of]
        if atom.function == "product":
            length = out.emit(arithmetic.multiply, parts[0], parts[-1])
        else:
            length = out.emit(
                arithmetic.multiply, parts[0], out.emit(arithmetic.greater, parts[0], 0)
            )
    else:
        terms = (out.emit(arithmetic.multiply, w, _computed(out, _alone(a))) for a, w in size.terms)
        length = functools.reduce(functools.partial(out.emit, arithmetic.add), terms, size.constant)
    assert isinstance(length, Var)
    length.type = Scalar(INT64, size=size)
    out.offer_sizes(length)
    return length
