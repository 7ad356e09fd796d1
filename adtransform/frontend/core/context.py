"""The state of one attempt to translate a function, and the ways in which it can be cut short."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core.hints import Hints, Restart, Usage
from adtransform.frontend.core.interpreter import Interpreter
from adtransform.frontend.core.scopes import Scope
from adtransform.frontend.core.small_arrays import sharpened
from adtransform.frontend.core.source import Node, file_of
from adtransform.frontend.core.values import (
    DEAD,
    UNBOUND,
    Cell,
    FixedList,
    Function,
    Mutable,
    Record,
    Site,
    Value,
)
from adtransform.ir.builder import Builder
from adtransform.ir.builder import Scope as BlockScope
from adtransform.ir.nodes import (
    Aliasing,
    Effect,
    Op,
    Operand,
    Role,
    Statement,
    Var,
    next_serial,
    variables,
)
from adtransform.ir.types import is_inexact
from adtransform.origins import is_library, is_library_file, package
from adtransform.primitives import base
from adtransform.primitives.base import Primitive

if TYPE_CHECKING:
    from adtransform.frontend.core.inputs import Inputs

__all__ = [
    "Context",
    "Frame",
    "Hints",
    "NeedsConstant",
    "Raised",
    "Restart",
    "Unreachable",
    "Unsupported",
]

MOST_STEPS = 400_000
MOST_LIBRARY_STEPS = 40_000
_STEPS_FOR_ANY_SHAPE = 600  # of installed code, after which the shapes at hand are assumed
_TOO_LARGE: set[Hashable] = set()
REWRITE_ADVICE = "Rewrite this line, or move it to a helper and give that a rule with custom_jvp."


class Interruption(Exception):
    """Translation of the current path stops here."""


class Raised(Interruption):
    """The user's program always raises `exception` here: a real one, or an opaque variable."""

    def __init__(self, exception: Value, deliberate: bool = False) -> None:
        self.exception, self.deliberate = exception, deliberate
        self.location: Location | None = None  # noted as it leaves its frame
        self.catchers: tuple[Catcher, ...] | None = None  # if not all that it meets may catch it


class Unsupported(Interruption):
    def __init__(self, error: DifferentiationError) -> None:
        self.error = error


class Unreachable(Interruption):
    """The code that was just emitted never finishes."""


class NeedsConstant(Exception):
    """This would work if loops were unrolled, or if the `wanted` values were known."""

    def __init__(self, error: DifferentiationError, wanted: list[Var], place: Hashable) -> None:
        self.error, self.wanted = error, wanted
        self.place = place  # what to remember as hopeless if neither helps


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


def viewed(array: Operand) -> Iterator[Var]:
    """An array, and those that it is a view of."""
    while isinstance(array, Var):
        yield array
        source = array.definition
        array = source.args[0] if source and source.op.aliasing is Aliasing.VIEW else None


def _advice_on_a_package(location: Location | None) -> str | None:
    """Nobody can be asked to rewrite a line of someone else's package."""
    if not location or not is_library_file(location.file):
        return None
    return (
        "This line is in an installed package. Give the function that you call a rule with "
        "custom_jvp, or hold its arguments constant with stop_gradient."
    )


class Context(Interpreter):
    frame: Frame
    inputs: Inputs

    def __init__(self, out: Builder, hints: Hints) -> None:
        self.out, self.hints = out, hints
        self.trail: list[tuple[Cell, Value]] = []
        self.path: tuple[object, ...] = ()  # the calls and unrolled iterations that led here
        self.node: Node = None
        self.activations: list[Any] = []
        self.depth = 0  # of run-time branches and loops
        self.eager_refusal = False  # whether the caller has a fallback for unsupported code
        self.marked: list[Mutable] = []  # those that have gone stale or been frozen, in order
        self.written: list[Var | Cell] = []  # every array, list and cell that was written
        self.readers: list[list[Cell]] = []  # each is told of the cells that are read
        self.runs_ahead = False  # in a generator whose items are wanted all at once
        self.lists: dict[Var, tuple[Site, ...]] = {}  # where each run-time list was made
        self.first_made: dict[Site, int] = {}  # the serial of each site's first list
        self.heap: Site = None
        self.heap_scopes: dict[Site, BlockScope] = {}
        self.origins: dict[Var, list[Operand]] = {}  # where the parameters of regions come from
        self.promoted: dict[Var, Site] = {}
        self.sites: dict[Var, Site] = {}  # of opaque values
        self.ignored_errors: set[str] = set()  # of floating point, as np.errstate names them
        self.ignored_warnings: dict[tuple[str, type], None] = {}  # messages and categories
        self.unboxed: set[Var] = set()  # numbers that stand for arrays of rank 0
        self.catchers: tuple[Catcher, ...] = ()  # in any frame, outermost first
        self.history: list[tuple[Cell, Value, Value]] = []  # each change, while a catcher is open
        self.stamps: dict[Statement, Stamp] = {}
        self.thrown: dict[Statement, Raised] = {}
        self.defers_changes = False
        self.units: dict[Hashable, Any] = {}  # the functions that calls share
        self.usages: dict[Var, Usage] = {}  # of the calls that gave these
        self.inlined: set[Usage] = set()
        self.could_share_more = False  # another attempt would need fewer copies of some function
        self.reshaped: list[int] = []  # the serials of the objects that have gained or lost entries
        self.silencers = 0  # how many blocks of warnings.catch_warnings are open
        self.slope_of: Statement | None = None
        self.effort = 0
        self.is_under_rule = False  # in the body of a function whose rule gives its derivative
        self.has_widened = False  # whether a merge has turned an integer into a float
        self.has_unseen_site = False  # so some paths are yet to be translated
        self.outermost: Location | None = None  # the function being differentiated
        self.state_changes: list[
            tuple[Statement, list[dict[Cell, Value]]]
        ] = []  # by branch and arm
        self.given: set[Mutable] = set()  # the copies of arguments that hold the point
        self.cached: dict[tuple[Record, str], Cell] = {}  # of cached properties, for this call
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
        except Exception as error:  # the program's own exception, or a fault of the compiler's
            vars(error)["location"] = getattr(error, "location", None) or self.out.location
            raise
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
    def under_rule(self, is_under_rule: bool) -> Iterator[None]:
        saved, self.is_under_rule = self.is_under_rule, is_under_rule
        try:
            yield
        finally:
            self.is_under_rule = saved

    @contextmanager
    def differentiating(self, request: object) -> Iterator[None]:
        self.requests.append(request)
        try:
            yield
        finally:
            self.requests.pop()

    @contextmanager
    def caught_by(self, catchers: tuple[Catcher, ...]) -> Iterator[None]:
        saved, self.catchers = self.catchers, catchers
        try:
            yield
        except Raised as raised:
            if raised.catchers is None and len(catchers) < len(saved):
                raised.catchers = catchers
            raise
        finally:
            self.catchers = saved

    @contextmanager
    def deferring_changes(self, has_changes: bool) -> Iterator[None]:
        saved, self.defers_changes = self.defers_changes, self.defers_changes or has_changes
        try:
            yield
        finally:
            self.defers_changes = saved

    @contextmanager
    def noting_reads(self, cells: list[Cell]) -> Iterator[None]:
        self.readers.append(cells)
        try:
            yield
        finally:
            self.readers.pop()

    @property
    def may_swallow(self) -> bool:
        return any(catcher.may_swallow for catcher in self.catchers)

    def stamp(self, statement: Statement) -> None:
        if statement not in self.stamps:
            self.stamps[statement] = Stamp(len(self.history), self.catchers, self.defers_changes)

    def locate(self, node: Node) -> None:
        """Blame `node` for what happens next, unless it is part of a rule."""
        self.node, frame = node, self.frame
        if frame.is_rule:
            return
        file, statement = file_of(frame.home.real.__code__), frame.statement or node
        text = linecache.getline(file, statement.lineno).strip()
        text += " ..." * (statement.end_lineno != statement.lineno and not text.endswith(":"))
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        self.out.location = Location(
            file, frame.name, node.lineno, node.col_offset, end, text, frame.caller
        )

    def note_use(self, value: Value, use: str, detail: Any = None) -> None:
        """The program is about to use `value` so. Only the guessing of arguments listens."""

    def error(self, reason: str, advice: str = REWRITE_ADVICE) -> DifferentiationError:
        location = self.out.location
        return DifferentiationError(reason, location, _advice_on_a_package(location) or advice)

    def refuse(self, reason: str, advice: str = REWRITE_ADVICE) -> NoReturn:
        raise Unsupported(self.error(reason, advice))

    def need_constant(self, reason: str, *wanted: Operand) -> NoReturn:
        if self.out.location in self.hints.hopeless:
            self.refuse(reason)
        raise NeedsConstant(self.error(reason), variables(wanted), self.out.location)

    def prefer_constant(self, *wanted: Operand, place: Hashable = None) -> None:
        """Like `need_constant`, but returns once that has been tried in vain."""
        place = place or (self.out.location, "preferred")
        if place not in self.hints.hopeless:
            error = self.error("this must be known in advance")
            raise NeedsConstant(error, variables(wanted), place)

    def spend(self) -> None:
        """Count a step of translation, so that runaway unrolling or inlining ends quickly."""
        self.effort += 1
        if not self.frame.is_rule and is_library_file(self.frame.home.real.__code__.co_filename):
            self._spend_on_a_package()
        if self.effort > MOST_STEPS:
            raise self.error(
                f"inlining and unrolling this function takes more than {MOST_STEPS:,} steps",
                "Keep long sequences in NumPy arrays, so that loops over them stay loops.",
            )

    def _spend_on_a_package(self) -> None:
        """A call that has used up the limit once is not tried again."""
        call = next((each.key for each in self.activations if each.is_installed), None)
        self.hints.library_effort += 1
        may_fix_shapes = self.hints.variant.may_fix_shapes and not self.hints.exact_shapes
        if may_fix_shapes and self.hints.library_effort > _STEPS_FOR_ANY_SHAPE:
            self.hints.start_over_with_exact_shapes()
        if self.hints.library_effort > MOST_LIBRARY_STEPS or call in _TOO_LARGE:
            _TOO_LARGE.update([call] * (call is not None))
            raise self.error(
                f"reading this package's code takes more than {MOST_LIBRARY_STEPS:,} steps"
            )

    def emit(self, op: Op, *args: Operand, **attrs: Any) -> Any:
        try:
            result = self.out.emit(op, *args, **attrs)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise Raised(error) from None
        statement = self.out.current.statements[-1]
        if self.out.role is Role.PRIMAL and isinstance(op, Primitive):
            statement.checked |= self.may_swallow and op.may_overflow(args, attrs)
            statement.checked |= self.hints.trapping and any(
                is_inexact(result.type) for result in statement.results
            )
        targets = list(viewed(args[0])) if op.effect is Effect.WRITE else []
        if read_only := self.inputs.read_only and self.inputs.read_only.intersection(
            self.sources_of_copies(targets)
        ):
            self.inputs.guard_read_only(read_only.pop())
            self.out.current.statements.pop()
            raise Raised(ValueError("assignment destination is read-only"), deliberate=True)
        self.written += targets
        if any(arg.varied for arg in variables(args)):
            for var in [*statement.results, *targets]:
                var.varied = is_inexact(var.type)
        if self.hints.exact_shapes and isinstance(result, Var) and self.requests:
            return sharpened(self.out.scopes[-1], result)
        return result

    def sources_of_copies(self, arrays: list[Var]) -> list[Var]:
        """They, and the arguments that any of them is the private copy of."""
        found = list(arrays)
        for array in found:
            if array.definition and array.definition.attrs.get("argument"):
                found += self.origins.get(array.definition.args[0], ())
        return found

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

    def may_move(self, value: Value) -> bool:
        """A generous guess at whether a derivative passes through a number or an array."""
        if not isinstance(value, Var) or not is_inexact(value.type):
            return False
        # What a loop carries may only come to vary in a later pass.
        sources = self.provenance([value])
        return any(v.varied or (v in self.origins and is_inexact(v.type)) for v in sources)

    def read(self, cell: Cell) -> Value:
        if (cell.owner or cell).stale:
            self.disentangle(cell.owner or cell)
            self.need_constant("this object was changed under another name in a branch or a loop")
        for reader in self.readers:
            reader.append(cell)
        return cell.value

    def disentangle(self, *copied: Mutable) -> None:
        """Start again without copies of these objects, if there is a way that is not yet tried."""
        hints, is_news = self.hints, False
        for each in (*copied, *(twin for one in copied for twin in one.twins)):
            if each.path or each.site is None:
                continue
            if isinstance(each, Record) and each.family not in hints.heap:
                hints.heap[each.family], is_news = [], True
            is_untried = each.site not in hints.growing and each.site not in hints.fixed
            if isinstance(each, FixedList) and is_untried:
                hints.growing[each.site], is_news = None, True
        if is_news or hints.fix_lengths({site for each in copied for site in each.kept_in}):
            raise Restart

    def freeze(self, copied: Mutable, kept_in: tuple[Site, ...] = ()) -> None:
        if not copied.frozen:
            self.marked.append(copied)
        copied.frozen, copied.kept_in = True, (*copied.kept_in, *kept_in)

    def write(self, cell: Cell, value: Value) -> None:
        owner = cell.owner or cell
        self.read(cell)
        if owner.frozen:
            self.disentangle(owner)
            self.need_constant("this changes an object that is kept in a list of run-time length")
        self._spoil_twins(owner, {owner})
        self.written.append(cell)
        self.set_cells({cell: value})

    def set_cells(self, changes: Mapping[Cell, Value]) -> None:
        """Unlike `write`, this is the compiler's doing and not the program's."""
        for cell, value in changes.items():
            self.trail.append((cell, cell.value))
            self._put(cell, value)

    def _put(self, cell: Cell, value: Value) -> None:
        if self.out.observer:
            self.history.append((cell, cell.value, value))
        if cell.path or (cell.owner and (cell.value is UNBOUND or value is UNBOUND)):
            self.reshaped.append(cell.serial)
        cell.value = value

    def _spoil_twins(self, owner: Mutable, seen: set[Mutable]) -> None:
        for twin in owner.twins:
            if twin not in seen:
                seen.add(twin)
                self.marked += [twin] * (not twin.stale)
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
                self._put(cell, value)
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

    def fresh_start(self) -> Callable[[], None]:
        """A checkpoint that also forgets which objects were found to have copies."""
        roll_back, mark = self.checkpoint(), len(self.marked)

        def start_afresh() -> None:
            roll_back()
            for each in self.marked[mark:]:
                each.stale = each.frozen = False
                each.twins.clear()
            del self.marked[mark:]

        return start_afresh


def evaluate_now(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure function on constants. What it raises, the program raises."""
    try:
        return base.call_quietly(function, *args, **kwargs)
    except Exception as error:
        raise Raised(error) from None


def is_inner_use(cx: Context, helper: Any) -> bool:
    """A library uses its own helper. Inlining keeps options and shapes known, which it needs."""
    home = package(helper)
    return (
        is_library(helper)
        and not cx.frame.is_rule
        and home != "numpy"
        and home == package(cx.frame.home.real)
    )
