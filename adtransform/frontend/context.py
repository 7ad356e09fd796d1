"""The state of one attempt to translate a function, and the ways in which it can be cut short."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.scopes import Scope
from adtransform.frontend.source import Node
from adtransform.frontend.values import DEAD, UNBOUND, Cell, Function, Mutable, Site, Value
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Aliasing,
    Effect,
    Op,
    Operand,
    Statement,
    Var,
    next_serial,
    variables,
)
from adtransform.ir.types import is_inexact

if TYPE_CHECKING:
    from adtransform.frontend.inputs import Inputs
    from adtransform.frontend.templates import Template

MOST_STEPS = 400_000
REWRITE_ADVICE = "Rewrite this line, or move it to a helper and give that a rule with custom_jvp."


class Interruption(Exception):
    """Translation of the current path stops here."""


class Raised(Interruption):
    """The user's program always raises `exception` here: a real one, or an opaque variable."""

    def __init__(self, exception: Value, deliberate: bool = False) -> None:
        self.exception, self.deliberate = exception, deliberate


class Unsupported(Interruption):
    def __init__(self, error: DifferentiationError) -> None:
        self.error = error


class Unreachable(Interruption):
    """The code that was just emitted never finishes."""


class NeedsConstant(Exception):
    """This would work if loops were unrolled, or if the `wanted` values were known."""

    def __init__(self, error: DifferentiationError, wanted: list[Var]) -> None:
        self.error, self.wanted = error, wanted


class Restart(Exception):
    """`Lessons` has grown, and the translation starts again."""


@dataclass
class Lessons:
    """What earlier attempts found out. It only grows, so the attempts end."""

    growing: dict[Site, Template] = field(default_factory=dict)  # lists, and their elements
    opaque: set[Site] = field(default_factory=set)  # objects that unknown code may change
    pinned: set[str] = field(default_factory=set)  # inputs whose sizes or values are constants
    counts: set[Site] = field(default_factory=set)  # integers in wrt that must stay integers
    hopeless: set[Location | None] = field(default_factory=set)  # no constant would help here
    examples: dict[Site, list[Any]] = field(default_factory=lambda: defaultdict(list))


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
    protected: int = 0  # how many try statements are open
    loops: list[tuple[Cell, Cell]] = field(default_factory=list)  # (broke, continued)
    handlers: list[Any] = field(default_factory=list)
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


class Context:
    frame: Frame
    inputs: Inputs

    def __init__(self, out: Builder, lessons: Lessons) -> None:
        self.out, self.lessons = out, lessons
        self.trail: list[tuple[Cell, Value]] = []
        self.path: tuple[object, ...] = ()  # the calls and unrolled iterations that led here
        self.node: Node = None
        self.activations: list[Any] = []
        self.depth = 0  # of run-time branches and loops
        self.eager_refusal = False  # whether the caller has a fallback for unsupported code
        self.spoiled = 0  # how many objects have gone stale
        self.origins: dict[Var, list[Operand]] = {}  # where the parameters of regions come from
        self.promoted: dict[Var, Site] = {}
        self.sites: dict[Var, Site] = {}  # of opaque values
        self.ignored_warnings: set[str] = set()
        self.slope_of: Statement | None = None
        self.effort = 0
        self.outermost: Location | None = None  # the function being differentiated
        self.requests: list[Any] = []  # the derivatives whose functions are being translated

    def site(self, *detail: object) -> Site:
        return self.path, self.node, *detail

    @contextmanager
    def at(self, step: object) -> Iterator[None]:
        saved, self.path = self.path, (*self.path, step)
        try:
            yield
        finally:
            self.path = saved

    @contextmanager
    def running(self, frame: Frame) -> Iterator[None]:
        saved = getattr(self, "frame", None), self.node, self.out.location
        self.frame = frame
        try:
            yield
        finally:
            self.frame, self.node, self.out.location = saved  # type: ignore[assignment]

    @contextmanager
    def building(self, out: Builder) -> Iterator[None]:
        saved, self.out = self.out, out
        try:
            yield
        finally:
            self.out = saved

    @contextmanager
    def differentiating(self, request: object) -> Iterator[None]:
        self.requests.append(request)
        try:
            yield
        finally:
            self.requests.pop()

    def locate(self, node: Node) -> None:
        """Blame `node` for what happens next, unless it is part of a rule."""
        self.node, frame = node, self.frame
        if frame.is_rule:
            return
        file, statement = frame.home.real.__code__.co_filename, frame.statement or node
        text = linecache.getline(file, statement.lineno).strip()
        text += " ..." * (statement.end_lineno != statement.lineno and not text.endswith(":"))
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        self.out.location = Location(
            file, frame.name, node.lineno, node.col_offset, end, text, frame.caller
        )

    def error(self, reason: str, advice: str = REWRITE_ADVICE) -> DifferentiationError:
        return DifferentiationError(reason, self.out.location, advice)

    def refuse(self, reason: str, advice: str = REWRITE_ADVICE) -> NoReturn:
        raise Unsupported(self.error(reason, advice))

    def need_constant(self, reason: str, *wanted: Operand) -> NoReturn:
        if self.out.location in self.lessons.hopeless:
            self.refuse(reason)
        raise NeedsConstant(self.error(reason), variables(wanted))

    def spend(self) -> None:
        """Count a step of translation, so that runaway unrolling or inlining ends quickly."""
        self.effort += 1
        if self.effort > MOST_STEPS:
            raise self.error(
                f"this function inlines and unrolls to more than {MOST_STEPS:,} steps",
                "Keep long sequences in NumPy arrays, so that loops over them stay loops.",
            )

    def emit(self, op: Op, *args: Operand, **attrs: Any) -> Any:
        try:
            result = self.out.emit(op, *args, **attrs)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise Raised(error) from None
        if any(arg.varied for arg in variables(args)):
            for var in self.out.current.statements[-1].results:
                var.varied = is_inexact(var.type)
            target = args[0] if op.effect is Effect.WRITE else None
            while isinstance(target, Var):
                target.varied = True
                source = target.definition
                target = source.args[0] if source and source.op.aliasing is Aliasing.VIEW else None
        return result

    def provenance(self, values: list[Var]) -> set[Var]:
        """Everything that `values` were computed from."""
        pending, seen = list(values), set(values)
        while pending:
            var = pending.pop()
            sources = list(self.origins.get(var, ()))
            if statement := var.definition:
                sources += statement.args + [y for b in statement.blocks for y in b.yields]
            pending += [source for source in variables(sources) if source not in seen]
            seen.update(pending)
        return seen

    def read(self, cell: Cell) -> Value:
        if (cell.owner or cell).stale:
            self.need_constant("this object was changed under another name in a branch or a loop")
        return cell.value

    def write(self, cell: Cell, value: Value) -> None:
        owner = cell.owner or cell
        self.read(cell)
        if owner.frozen:
            self.need_constant("this changes an object that is kept in a list of run-time length")
        self._spoil_twins(owner, {owner})
        self.trail.append((cell, cell.value))
        cell.value = value

    def _spoil_twins(self, owner: Mutable, seen: set[Mutable]) -> None:
        for twin in owner.twins:
            if twin not in seen:
                seen.add(twin)
                self.spoiled += not twin.stale and twin.serial < owner.serial
                twin.stale = True
                self._spoil_twins(twin, seen)

    def undo(self, mark: int, older_than: float = float("inf")) -> dict[Cell, Value]:
        """Restore the cells written since `mark`, and return what they held."""
        changed: dict[Cell, Value] = {}
        for cell, _ in self.trail[mark:]:
            if cell.serial < older_than:
                changed[cell] = cell.value
        for cell, value in reversed(self.trail[mark:]):
            if cell in changed:
                cell.value = value
        del self.trail[mark:]
        return {cell: value for cell, value in changed.items() if value is not cell.value}

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back everything emitted and written from now on."""
        scope, mark = self.out.scopes[-1], len(self.trail)
        node, location = self.node, self.out.location
        emitted = len(scope.block.statements)
        tables: list[dict[Any, Any]] = [scope.providers, scope.known]
        lengths = [len(table) for table in tables]

        def roll_back() -> None:
            self.undo(mark)
            self.node, self.out.location = node, location
            del scope.block.statements[emitted:]
            for table, length in zip(tables, lengths):
                while len(table) > length:
                    table.popitem()

        return roll_back
