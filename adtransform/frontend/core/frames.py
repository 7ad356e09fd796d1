"""What is open while a statement is translated: function frames, and blocks that catch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adtransform.errors import Location
from adtransform.frontend.core.scopes import Scope
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import DEAD, UNBOUND, Cell, Function, Value
from adtransform.ir.nodes import Operand, next_serial


@dataclass(eq=False)
class Catcher:
    """An open block whose exceptions the program catches."""

    classes: tuple[type, ...]
    may_swallow: bool  # or else it only cleans up, and raises them again
    horizon: int = field(default_factory=next_serial)


@dataclass(frozen=True)
class Stamp:
    """How things stood when a statement was emitted inside a catcher."""

    time: int  # the length of the history
    catchers: tuple[Catcher, ...]
    loses_changes: bool  # its changes to cells are only made once it has finished


@dataclass(eq=False)
class Frame:
    """One activation of a function or a comprehension."""

    name: str
    home: Function
    scope: Scope | None
    locals: set[str]
    outer: Callable[[str], Cell | None]
    caller: Location | None
    is_rule: bool
    serial: int = field(default_factory=next_serial)
    cells: dict[str, Cell] = field(default_factory=dict)
    # Flags that skip the statements that remain, and the names still needed if each is set.
    exits: dict[Cell, frozenset[str]] = field(default_factory=dict)
    cleanups: list[Any] = field(default_factory=list)  # of the open `try` and `with` statements
    protected: int = 0  # how many try statements are open
    loops: list[tuple[Cell, Cell]] = field(default_factory=list)  # (broke, continued)
    handling: list[Value] = field(default_factory=list)
    consumer: Callable[[Value], Operand] | None = None  # of a generator; says whether to go on
    first_argument: Value = None
    statement: Node = None

    def __post_init__(self) -> None:
        self.result, self.returned = Cell(DEAD, "result"), Cell(False, "returned")
        self.exits[self.returned] = frozenset()

    def cell(self, name: str) -> Cell | None:
        if name not in self.locals:
            return None if self.scope and name in self.scope.globals else self.outer(name)
        if name not in self.cells:
            self.cells[name] = Cell(UNBOUND, None if self.is_rule else name, serial=self.serial)
        return self.cells[name]
