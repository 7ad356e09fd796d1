"""The IR: single-assignment values, statements with effects, and nested blocks."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from adtransform.errors import Location
from adtransform.ir import sizes
from adtransform.ir.sizes import Size
from adtransform.ir.types import INT64, Array, DType, Numeric, Scalar, Type, type_of_value

# An operand is a Var or a Python constant.
Operand: TypeAlias = Any
Attrs: TypeAlias = Mapping[str, Any]
Spelling: TypeAlias = tuple[str, Sequence[Operand]]

next_serial = itertools.count(1).__next__


class Var:
    """A value that is assigned once. Arrays and lists are references to memory."""

    __slots__ = ("definition", "hint", "mutable", "name", "serial", "type", "varied")

    def __init__(self, type_: Type, name: str | None = None, hint: str | None = None) -> None:
        if isinstance(type_, Scalar) and type_.size is None and type_.dtype == INT64:
            type_ = replace(type_, size=sizes.unknown())
        self.type = type_
        self.name = name  # the user's name: the value gets a line of its own
        self.hint = hint  # a name to use only if it needs one
        self.serial = next_serial()
        self.definition: Statement | None = None
        self.mutable = False  # set by alias analysis: something writes this memory
        self.varied = False  # the front end's guess that it depends on a wrt argument

    def clone(self) -> Var:
        twin = Var.__new__(Var)
        twin.type, twin.name, twin.hint = self.type, self.name, self.hint
        twin.serial, twin.definition = next_serial(), None
        twin.mutable, twin.varied = self.mutable, False
        return twin

    def __repr__(self) -> str:
        return f"%{self.name or self.hint or ''}{self.serial}"


class Undefined:
    """What a branch yields for a value that is only read when the other branch ran."""

    def __repr__(self) -> str:
        return "undefined"


UNDEFINED = Undefined()


@dataclass(frozen=True, eq=False)
class Symbol:
    """Another function of the same generated module."""

    name: str


@dataclass(frozen=True, eq=False)
class Subprogram(Symbol):
    """A function that generated code hands to other code. It reads nothing but its parameters."""

    block: Block


class Effect(enum.Enum):
    NONE = "reads at most its operands"
    WRITE = "writes its first operand"
    WORLD = "may do anything, and so runs exactly once"
    EXIT = "raises an exception, or may"


class Aliasing(enum.Enum):
    FRESH = "the result is new memory"
    VIEW = "the result is a view of the first operand, and the same view of its derivative"
    LOOSE = "the result may share memory with any operand"


class Role(enum.Enum):
    PRIMAL = "the user's computation"
    PARTIAL = "a slope, or a value recomputed for one"
    TANGENT = "forward-mode propagation"
    ADJOINT = "reverse-mode propagation"


class Op:
    """What a statement does. Primitives override these; control flow needs only a name."""

    effect = Effect.NONE
    aliasing = Aliasing.FRESH
    cheap = False  # recomputing it costs less than recording it

    def __init__(self, name: str) -> None:
        self.name = name

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        """The types of the results. Raises what Python would for operands of these types."""
        raise NotImplementedError(self.name)

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return False

    def spell(self, statement: Statement) -> Spelling:
        """Python source with holes {0}, {1}, ..., and the operands that fill them."""
        raise NotImplementedError(self.name)

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, slots=True)
class Block:
    params: list[Var] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    yields: list[Operand] = field(default_factory=list)

    def walk(self) -> Iterator[Statement]:
        """Every statement at any depth, in program order."""
        pending = self.statements[::-1]
        while pending:
            statement = pending.pop()
            yield statement
            if statement.blocks:
                for block in reversed(statement.blocks):
                    pending += reversed(block.statements)

    def with_inner_blocks(self) -> list[Block]:
        return [self, *(block for statement in self.walk() for block in statement.blocks)]

    def subprograms(self) -> list[Subprogram]:
        """Those that the block hands on, and those that they do."""
        found: dict[Subprogram, None] = {}
        blocks = [self]
        for block in blocks:
            for arg in (x for s in block.walk() for x in s.args if isinstance(x, Subprogram)):
                blocks += [arg.block] * (arg not in found)
                found[arg] = None
        return list(found)

    def walk_with_subprograms(self) -> Iterator[Statement]:
        blocks = [self, *(each.block for each in self.subprograms())]
        return (statement for block in blocks for statement in block.walk())

    def free_variables(self) -> list[Var]:
        """The values that the block reads but does not define, in order of first use."""
        defined, used = set(self.params), []
        for statement in self.walk():
            defined.update(statement.results)
            used += statement.args
            for block in statement.blocks:
                defined.update(block.params)
                used += block.yields
        return [v for v in dict.fromkeys(variables(used + self.yields)) if v not in defined]


@dataclass(eq=False, slots=True)
class Statement:
    op: Op
    args: list[Operand]
    attrs: Attrs
    results: list[Var]
    blocks: Sequence[Block]
    location: Location | None
    role: Role
    checked: bool  # the user's function may raise here, so it stays even if its result is unused

    @property
    def result(self) -> Var:
        (result,) = self.results
        return result

    def walk(self) -> Iterator[Statement]:
        return Block([], [self], []).walk() if self.blocks else iter((self,))

    def reads(self, values: Container[Var]) -> bool:
        """Whether it, or anything inside it, takes one of `values` from outside."""
        return any(var in values for var in Block(statements=[self]).free_variables())


def variables(operands: Sequence[Operand]) -> list[Var]:
    return [operand for operand in operands if isinstance(operand, Var)]


def type_of(operand: Operand) -> Type:
    return operand.type if isinstance(operand, Var) else type_of_value(operand)


def numeric_type(operand: Operand) -> Numeric:
    type_ = type_of(operand)
    if not isinstance(type_, (Scalar, Array)):
        raise TypeError(f"expected a number or an array, not {type_}")
    return type_


def shape_of(operand: Operand) -> tuple[Size, ...]:
    return numeric_type(operand).shape


def dtype_of(operand: Operand) -> DType:
    return numeric_type(operand).dtype


def size_of(operand: Operand) -> Size:
    """The symbolic value of an integer operand."""
    type_ = type_of(operand)
    return type_.size if isinstance(type_, Scalar) and type_.size is not None else sizes.unknown()


def is_array(operand: object) -> bool:
    return isinstance(operand, Var) and isinstance(operand.type, Array)


def defined_by(operand: Operand, *ops: Op) -> Statement | None:
    """The statement that defines `operand`, if it is one of `ops`."""
    statement = operand.definition if isinstance(operand, Var) else None
    return statement if statement and statement.op in ops else None


def identity(operand: Operand) -> object:
    """A key under which 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if isinstance(operand, Var):
        return operand
    if type(operand) is int:
        return int, operand
    if isinstance(operand, (int, float, complex, str, np.generic)):
        return type(operand), repr(operand)
    return id(operand)
