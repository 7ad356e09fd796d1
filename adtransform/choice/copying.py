"""Copy IR several times into one function.

Equal symbolic sizes are taken to be equal at run time, but two copies of a continuation may make
arrays of different lengths. So each copy gets unknowns of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from adtransform.ir import sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import UNDEFINED, Operand, Var, type_of
from adtransform.ir.sizes import Atom, Derived, Linear, Size
from adtransform.ir.types import Array, Scalar, Type


def _sizes_in(type_: Type) -> Sequence[Size]:
    if isinstance(type_, Array):
        return type_.shape
    return [type_.size] if isinstance(type_, Scalar) and type_.size is not None else []


def _atoms(size: Size) -> Iterator[Atom]:
    for atom, _ in () if isinstance(size, int) else size.terms:
        yield atom
        for part in atom.of if isinstance(atom, Derived) else ():
            yield from _atoms(part)


def atoms_of(values: Iterable[Var]) -> set[Atom]:
    return {atom for var in values for size in _sizes_in(var.type) for atom in _atoms(size)}


class Copier(Rewriter):
    """outside: the unknowns that mean the same in every copy."""

    def __init__(self, out: Builder, outside: set[Atom]) -> None:
        super().__init__(out)
        self.outside = outside
        self.sizes: dict[Size, Size] = {}

    def bind(self, old: Sequence[Var], new: Sequence[Operand]) -> None:
        super().bind(old, new)
        for was, now in zip(old, new):
            for size, actual in zip(_sizes_in(was.type), _sizes_in(type_of(now))):
                if now is not UNDEFINED and not self.outside.issuperset(_atoms(size)):
                    self.sizes[size] = actual

    def cloned(self, old: Sequence[Var]) -> list[Var]:
        new = super().cloned(old)
        for was, now in zip(old, new):
            type_, now.varied = was.type, was.varied
            if isinstance(type_, Array):
                now.type = Array(type_.dtype, tuple(map(self.renamed, type_.shape)))
            elif isinstance(type_, Scalar) and type_.size is not None:
                now.type = replace(type_, size=self.renamed(type_.size))
        return new

    def renamed(self, size: Size) -> Size:
        if isinstance(size, int) or size in self.sizes:
            return self.sizes.get(size, size)
        total: Size = size.constant
        for atom, weight in size.terms:
            alone = Linear(frozenset({(atom, 1)}), 0)
            if alone not in self.sizes:
                self.sizes[alone] = alone if atom in self.outside else self._renamed_atom(atom)
            total = sizes.add(total, self.sizes[alone], weight)
        return total

    def _renamed_atom(self, atom: Atom) -> Size:
        if not isinstance(atom, Derived):
            bounds = (b if b is None else self.renamed(b) for b in (atom.low, atom.high))
            return sizes.unknown(*bounds)
        parts = [self.renamed(part) for part in atom.of]
        if atom.function == "broadcast":
            return functools.reduce(sizes.broadcast, parts)
        if atom.function == "clipped":
            return sizes.clipped(parts[0])
        return sizes.multiply(parts[0], parts[-1])
