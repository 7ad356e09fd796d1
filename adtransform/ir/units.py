"""Functions that are translated and differentiated once, however many places call them.

A unit reads only its parameters, changes nothing, and returns new numbers and arrays. So a pass
that does not know CALL can treat it as any other operation.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from adtransform.ir import sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Attrs,
    Block,
    Effect,
    Op,
    Operand,
    Spelling,
    Statement,
    Subprogram,
    Var,
    type_of,
)
from adtransform.ir.sizes import Atom, Derived, Size
from adtransform.ir.types import Array, Scalar, Type


@dataclass(frozen=True, eq=False)
class Unit(Subprogram):
    sources: Sequence[Sequence[int]]  # for each result, the parameters that can move it
    is_finished: bool = False  # it has been through all passes
    derived: dict[Hashable, Unit] = field(default_factory=dict)  # what passes have made of it

    @functools.cached_property
    def size(self) -> int:
        """How many statements it has once every call in it is inlined."""
        return inlined_size(self.block)

    @functools.cached_property
    def may_raise(self) -> bool:
        return any(s.checked or s.op.effect is Effect.EXIT for s in self.block.walk())


def inlined_size(block: Block) -> int:
    return sum(s.args[0].size if s.op is CALL else 1 for s in block.walk())


def sizes_in(type_: Type) -> tuple[Size, ...]:
    if isinstance(type_, Array):
        return type_.shape
    return (type_.size,) if isinstance(type_, Scalar) and type_.size is not None else ()


def with_sizes(type_: Type, new: Sequence[Size]) -> Type:
    if isinstance(type_, Array):
        return Array(type_.dtype, tuple(new))
    return replace(type_, size=new[0]) if isinstance(type_, Scalar) and new else type_


class Renaming:
    """The types of a copy of some code: new unknowns replace all but those of the `kept` types."""

    def __init__(self, kept: Iterable[Type] = ()) -> None:
        self.known: dict[Atom, Size] = {}
        pending = [size for type_ in kept for size in sizes_in(type_)]
        for size in pending:
            for atom, _ in () if isinstance(size, int) else size.terms:
                self.known[atom] = sizes.Linear(frozenset({(atom, 1)}), 0)
                pending += atom.of if isinstance(atom, Derived) else ()

    def type(self, type_: Type) -> Type:
        return with_sizes(type_, [self.size(each) for each in sizes_in(type_)])

    def size(self, size: Size) -> Size:
        if isinstance(size, int):
            return size
        total: Size = size.constant
        for atom, weight in size.terms:
            if atom not in self.known:
                self.known[atom] = self.atom(atom)
            total = sizes.add(total, self.known[atom], weight)
        return total

    def atom(self, atom: Atom) -> Size:
        if not isinstance(atom, Derived):
            bounds = (atom.low, atom.high)
            return sizes.unknown(*(None if each is None else self.size(each) for each in bounds))
        parts = [self.size(part) for part in atom.of]
        if atom.function == "product":
            return sizes.multiply(parts[0], parts[-1])
        if atom.function == "broadcast":
            return functools.reduce(sizes.broadcast, parts)
        return sizes.clipped(parts[0]) if atom.function == "clipped" else sizes.unknown_length()


class Duplicator(Rewriter):
    """Copies code that runs again with other values, which its symbolic sizes must not tell."""

    def __init__(self, outer: Rewriter, code: Block) -> None:
        super().__init__(outer.out)
        self.env = {var: outer.value(var) for var in code.free_variables()}
        self.sizes = Renaming(var.type for var in self.env)

    def cloned(self, old: Sequence[Var]) -> list[Var]:
        new = super().cloned(old)
        for var in new:
            var.type = self.sizes.type(var.type)
        return new


class _Instance(Renaming):
    """A unit's types at one call: its parameters have the arguments' sizes, and all else is new."""

    def __init__(self, unit: Unit, args: Sequence[Operand]) -> None:
        super().__init__()
        for param, arg in zip(unit.block.params, args):
            self.match(param.type, type_of(arg))

    def match(self, own: Type, given: Type) -> None:
        for size, value in zip(sizes_in(own), sizes_in(given)):
            if isinstance(size, sizes.Linear) and (atom := sizes.sole_atom(size)):
                self.known.setdefault(atom, sizes.subtract(value, size.constant))


class _Call(Op):
    """call(unit, *arguments)."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        instance = _Instance(args[0], args[1:])
        return [instance.type(type_of(value)) for value in args[0].block.yields]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return bool(args[0].may_raise)

    def spell(self, statement: Statement) -> Spelling:
        holes = ", ".join(f"{{{k}}}" for k in range(1, len(statement.args)))
        return f"{{0}}({holes})", statement.args


CALL = _Call("call")


def call(out: Builder, unit: Unit, args: Sequence[Operand]) -> list[Var]:
    out.emit(CALL, unit, *args)
    return list(out.current.statements[-1].results)


def has_calls(block: Block) -> bool:
    return any(statement.op is CALL for statement in block.walk())


def inline_calls(function: Block, kept: Sequence[Unit] = ()) -> Block:
    if all(statement.args[0] in kept for statement in function.walk() if statement.op is CALL):
        return function
    return _Inliner(Builder(function.params), kept, None).run(function)


class _Inliner(Rewriter):
    def __init__(self, out: Builder, kept: Sequence[Unit], instance: _Instance | None) -> None:
        super().__init__(out)
        self.kept, self.instance = kept, instance

    def cloned(self, old: Sequence[Var]) -> list[Var]:
        new = super().cloned(old)
        for var in new:
            var.type = self.instance.type(var.type) if self.instance else var.type
        return new

    def visit(self, statement: Statement) -> None:
        if statement.op is not CALL or statement.args[0] in self.kept:
            self.keep(statement)
            return
        unit, *args = self.values(statement.args)
        instance = _Instance(unit, args)
        # The caller's later lines speak of the results' sizes by their own unknowns.
        for value, result in zip(unit.block.yields, self.cloned(statement.results)):
            instance.match(type_of(value), result.type)
        inner = _Inliner(self.out, self.kept, instance)
        inner.env.update(zip(unit.block.params, args))
        self.bind(statement.results, inner.inline(unit.block))
