"""The state of one attempt to translate a function, and the ways in which it can be cut short."""

from __future__ import annotations

import linecache
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core.frames import Frame
from adtransform.frontend.core.hints import Hints, Usage, learn
from adtransform.frontend.core.interpreter import Interpreter
from adtransform.frontend.core.interruptions import NeedsConstant, Raised, Unsupported
from adtransform.frontend.core.small_arrays import sharpened
from adtransform.frontend.core.source import Node, file_of
from adtransform.frontend.core.store import Store
from adtransform.frontend.core.values import (
    Cell,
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
    variables,
)
from adtransform.ir.types import is_inexact
from adtransform.origins import Origin, is_library, is_library_file, origin_of, package
from adtransform.primitives.base import Primitive

if TYPE_CHECKING:
    from adtransform.frontend.core.inputs import Inputs


MOST_STEPS = 400_000
MOST_LIBRARY_STEPS = 40_000
_STEPS_FOR_ANY_SHAPE = 600  # of installed code, after which the shapes at hand are assumed
_STEPS_FOR_CONSTANTS = 1000  # for a call inside a package that no derivative passes through
_STOPS_FOR_CONSTANTS = 3  # and how many dynamic sites it may have
_TOO_LARGE: set[Hashable] = set()
REWRITE_ADVICE = "Rewrite this line, or move it to a helper and give that a rule with custom_jvp."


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


@dataclass
class Facts:
    """What is known of IR values, beyond their types."""

    origins: dict[Var, list[Operand]] = field(default_factory=dict)  # of regions' parameters
    lists: dict[Var, tuple[Site, ...]] = field(default_factory=dict)  # where each was made
    sites: dict[Var, Site] = field(default_factory=dict)  # of opaque values
    promoted: dict[Var, Site] = field(default_factory=dict)  # integers in wrt, as floats
    specimens: dict[Var, Any] = field(default_factory=dict)  # what opaque values were in some run
    has_retired: bool = False  # whether any array has been given another shape in place
    unboxed: set[Var] = field(default_factory=set)  # numbers that stand for arrays of rank 0


@dataclass
class Sharing:
    """The functions that are translated once. See `calls/sharing.py`."""

    units: dict[Hashable, Any] = field(default_factory=dict)
    usages: dict[Var, Usage] = field(default_factory=dict)  # of the calls that gave these
    inlined: set[Usage] = field(default_factory=set)
    could_be_more: bool = False  # another attempt would need fewer copies of some function


@dataclass
class Silenced:
    errors: set[str] = field(default_factory=set)  # of floating point, as np.errstate names them
    warnings: dict[tuple[str, type], None] = field(default_factory=dict)  # messages and categories
    depth: int = 0  # how many blocks of warnings.catch_warnings are open


@dataclass
class Memos:
    """For finding remembered results. See `objects/memos.py`."""

    forks: list[tuple[Statement, list[dict[Cell, Value]]]] = field(default_factory=list)
    given: set[Mutable] = field(default_factory=set)  # the copies of arguments that hold the point
    cached: dict[tuple[Record, str], Cell] = field(default_factory=dict)  # properties


class Context(Store, Interpreter):
    frame: Frame
    inputs: Inputs

    def __init__(self, out: Builder, hints: Hints) -> None:
        super().__init__(out, hints)
        self.facts, self.sharing = Facts(), Sharing()
        self.silenced, self.memos = Silenced(), Memos()
        # Where the translation is.
        self.path: tuple[object, ...] = ()  # the calls and unrolled iterations that led here
        self.activations: list[Any] = []
        self.requests: list[Any] = []  # the derivatives whose functions are being translated
        self.seeks_captures = False  # translating a solver's function only to see what it reads
        self.depth = 0  # of run-time branches and loops
        self.heap: Site = None
        self.heap_scopes: dict[Site, BlockScope] = {}
        self.slope_of: Statement | None = None
        self.outermost: Location | None = None  # the function being differentiated
        self.eager_refusal = False  # whether the caller has a fallback for unsupported code
        self.runs_ahead = False  # in a generator whose items are wanted all at once
        self.allowance: tuple[int, Site] | None = None  # the effort at which a call is left unread
        self.is_under_rule = False  # in the body of a function whose rule gives its derivative
        # What it has met.
        self.effort = 0
        self.has_widened = False  # whether a merge has turned an integer into a float
        self.has_unseen_site = False  # so some paths are yet to be translated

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
    def reading_briefly(self, site: Site) -> Iterator[None]:
        """If this takes long, translation starts again with the call at `site` left unread."""
        saved = self.allowance
        self.allowance = saved or (self.effort + _STEPS_FOR_CONSTANTS, site)
        try:
            yield
        finally:
            self.allowance = saved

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
        file, statement = file_of(frame.home.real.__code__), frame.statement or node
        text = linecache.getline(file, statement.lineno).strip()
        text += " ..." * (statement.end_lineno != statement.lineno and not text.endswith(":"))
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        self.out.location = Location(
            file, frame.name, node.lineno, node.col_offset, end, text, frame.caller
        )

    @property
    def is_in_a_package(self) -> bool:
        return not self.frame.is_rule and origin_of(self.frame.home.real) is Origin.INSTALLED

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
        if self.allowance and self.effort > self.allowance[0]:
            learn(self.hints.unread, self.allowance[1])
        if not self.frame.is_rule and is_library_file(self.frame.home.real.__code__.co_filename):
            self._spend_on_a_package()
        if self.effort > MOST_STEPS:
            raise self.error(
                f"inlining and unrolling this function takes more than {MOST_STEPS:,} steps",
                "Keep long sequences in NumPy arrays, so that loops over them stay loops.",
            )

    def note_stop(self, site: Site) -> None:
        """A dynamic site that has met nothing yet. Each costs a compilation."""
        self.has_unseen_site = True
        if self.allowance and self.is_in_a_package:
            stops = self.hints.stops.setdefault(self.allowance[1], set())
            stops.add(site)
            if len(stops) > _STOPS_FOR_CONSTANTS:
                learn(self.hints.unread, self.allowance[1])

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

    def check_shapes(self, *values: Value) -> None:
        """An array whose shape was set in place lives on only under the name that did it."""
        for var in variables(values) if self.facts.has_retired else ():
            if self.out.recall(("retired", var)):
                raise self.error("this array's shape was set under another name", "Use reshape.")

    def emit(self, op: Op, *args: Operand, **attrs: Any) -> Any:
        self.check_shapes(*args)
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
                found += self.facts.origins.get(array.definition.args[0], ())
        return found

    def provenance(self, values: list[Var]) -> set[Var]:
        """Everything that `values` were computed from."""
        pending, seen = list(values), set(values)
        while pending:
            var = pending.pop()
            sources = list(self.facts.origins.get(var, ()))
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
        return any(v.varied or (v in self.facts.origins and is_inexact(v.type)) for v in sources)


def is_inner_use(cx: Context, helper: Any) -> bool:
    """A library uses its own helper. Inlining keeps options and shapes known, which it needs."""
    home = package(helper)
    return (
        is_library(helper)
        and not cx.frame.is_rule
        and home != "numpy"
        and home == package(cx.frame.home.real)
    )
