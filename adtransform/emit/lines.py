"""Python statements and expressions whose variables have no names yet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from adtransform.errors import Location
from adtransform.ir.nodes import Operand, Role, Var, variables


class Expression:
    """A template whose holes hold expressions, variables or constants."""

    def __init__(self, template: str, parts: Sequence[Operand] = ()) -> None:
        self.template, self.parts = template, parts
        self.reads: list[Var] = [var for part in parts for var in reads(part)]
        self.size: int = 1 + sum(p.size if isinstance(p, Expression) else 1 for p in parts)


def reads(part: Operand) -> list[Var]:
    return part.reads if isinstance(part, Expression) else variables([part])


@dataclass
class Line:
    """`targets = value`, or a statement of its own if there are no targets."""

    targets: list[Var]
    value: Operand
    location: Location | None = None
    role: Role = Role.PRIMAL
    only_raises: bool = False  # nothing needs the value, but the function may fail here


@dataclass
class Moves:
    """Assignments that happen at the same time."""

    pairs: list[Line]


@dataclass
class Branch:
    test: Operand
    arms: tuple[list[Node], list[Node]]


@dataclass
class Loop:
    index: Var | None  # None in a while loop
    head: Operand
    body: list[Node]


@dataclass
class Attempt:
    """Sets the position of the class that `body` raises, then the exception. The first passes."""

    targets: list[Var]
    classes: list[Operand]
    body: list[Node]

    @property
    def covers_first(self) -> bool:
        return issubclass(self.classes[0], tuple(self.classes[1:]))


@dataclass
class Break:
    pass


@dataclass
class Return:
    value: Operand


Node: TypeAlias = Line | Moves | Branch | Loop | Attempt | Break | Return


def expressions(nodes: Sequence[Node]) -> Iterator[Operand]:
    """Every expression in `nodes`."""
    for node in nodes:
        match node:
            case Line(value=value) | Return(value):
                yield value
            case Moves(pairs):
                yield from expressions(pairs)
            case Branch(test, arms):
                yield from (test, *expressions(arms[0] + arms[1]))
            case Loop(_, head, body):
                yield from (head, *expressions(body))
            case Attempt(_, classes, body):
                yield from (*classes[not node.covers_first :], *expressions(body))
