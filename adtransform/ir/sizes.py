"""Symbolic integers: array lengths and indices as linear forms over unknowns.

Two equal sizes are equal at run time, which is how broadcasts and bounds checks are proven
unnecessary. Unequal sizes prove nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True, eq=False)
class Unknown:
    """An integer known only at run time, with inclusive bounds where there are any."""

    low: Size | None = None
    high: Size | None = None


class Derived(NamedTuple):
    """A non-linear function of sizes: "clipped" at zero, "broadcast" or "product"."""

    function: str
    of: frozenset[Size]


Atom: TypeAlias = Unknown | Derived


class Linear(NamedTuple):
    terms: frozenset[tuple[Atom, int]]
    constant: int


Size: TypeAlias = int | Linear


def _of(atom: Atom) -> Linear:
    return Linear(frozenset({(atom, 1)}), 0)


def unknown(low: Size | None = None, high: Size | None = None) -> Linear:
    return _of(Unknown(low, high))


def unknown_length() -> Linear:
    return unknown(low=0)


def sole_atom(size: Size) -> Atom | None:
    """The atom that `size` consists of, give or take a constant."""
    if isinstance(size, Linear) and len(size.terms) == 1:
        ((atom, weight),) = size.terms
        return atom if weight == 1 else None
    return None


def atoms(size: Size) -> Iterator[Unknown]:
    """The unknowns that `size` is a function of."""
    for atom, _ in () if isinstance(size, int) else size.terms:
        if isinstance(atom, Unknown):
            yield atom
        else:
            yield from (inner for part in atom.of for inner in atoms(part))


def add(a: Size, b: Size, weight: int = 1) -> Size:
    """a + weight * b."""
    if isinstance(b, int):
        return a + weight * b if isinstance(a, int) else Linear(a.terms, a.constant + weight * b)
    terms, constant = ({}, a) if isinstance(a, int) else (dict(a.terms), a.constant)
    for atom, factor in b.terms:
        terms[atom] = terms.get(atom, 0) + weight * factor
    constant += weight * b.constant
    kept = frozenset(term for term in terms.items() if term[1])
    return Linear(kept, constant) if kept else constant


def subtract(a: Size, b: Size) -> Size:
    return add(a, b, -1)


def multiply(a: Size, b: Size) -> Size:
    if isinstance(a, int):
        return add(0, b, a)
    if isinstance(b, int):
        return add(0, a, b)
    if is_nonnegative(a) and is_nonnegative(b):
        return _of(Derived("product", frozenset({a, b})))
    return unknown()


def clipped(size: Size) -> Size:
    """max(size, 0)."""
    if isinstance(size, int):
        return max(size, 0)
    if is_nonnegative(size):
        return size
    atom = sole_atom(size)
    if isinstance(atom, Derived) and atom.function == "clipped" and size.constant < 0:
        (inner,) = atom.of
        return clipped(add(inner, size.constant))
    return _of(Derived("clipped", frozenset({size})))


def broadcast_parts(size: Size) -> frozenset[Size]:
    """The lengths that were broadcast together to give `size`."""
    atom = sole_atom(size)
    if isinstance(atom, Derived) and atom.function == "broadcast" and size == _of(atom):
        return atom.of
    return frozenset({size})


def broadcast(a: Size, b: Size) -> Size:
    """The length of an axis along which lengths `a` and `b` were broadcast without error."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    return _of(Derived("broadcast", broadcast_parts(a) | broadcast_parts(b)))


def broadcast_shapes(*shapes: tuple[Size, ...]) -> tuple[Size, ...]:
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = broadcast(result[axis], shape[axis])
    return tuple(result)


def is_nonnegative(size: Size, depth: int = 6) -> bool:
    """Whether `size` >= 0 follows from the bounds of its unknowns."""
    if isinstance(size, int):
        return size >= 0
    if depth == 0 or len(size.terms) > 4:
        return False
    for atom, weight in size.terms:
        bounds: list[Size | None]
        if isinstance(atom, Unknown):
            bounds = [atom.low if weight > 0 else atom.high]
        elif weight > 0:
            bounds = [0, *atom.of] if atom.function == "clipped" else [0]
        else:
            bounds = []
        rest = add(size, _of(atom), -weight)
        for bound in bounds:
            if bound is not None and is_nonnegative(add(rest, bound, weight), depth - 1):
                return True
    return False


def estimate(size: Size, known: Mapping[Atom, float], default: float) -> float:
    """A typical value of `size`, given the values of some unknowns."""
    if isinstance(size, int):
        return size

    def value(atom: Atom) -> float:
        if atom in known:
            return known[atom]
        if isinstance(atom, Derived):
            parts = [estimate(part, known, default) for part in atom.of]
            if atom.function == "product":
                return math.prod(parts * 2 if len(parts) == 1 else parts)
            return max(0, *parts)
        if atom.low is None or atom.high is None:
            return default
        return (estimate(atom.low, known, default) + estimate(atom.high, known, default)) / 2

    return size.constant + sum(weight * value(atom) for atom, weight in size.terms)
