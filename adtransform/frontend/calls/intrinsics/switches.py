"""Find the switches in a solver's function, and make versions of it that report on them.

Each version is a new translation, in which the switches are numbered in program order.
"""

from __future__ import annotations

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Builtin, Value
from adtransform.frontend.transforms.replay import Traced
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Statement,
    Subprogram,
    Var,
    defined_by,
    variables,
)
from adtransform.ir.types import Opaque
from adtransform.primitives import arithmetic, arrays, solvers, switches, verbatim
from adtransform.primitives.switches import Switch, deciding_operands, switch_of

_DERIVATIVES = (control.FORWARD, control.REVERSE)
_UNENTERED = (control.CUSTOM, control.LINEAR, control.ATTEMPT)  # a rule answers for its function
_ORDERINGS = (arithmetic.less, arithmetic.less_equal, arithmetic.greater, arithmetic.greater_equal)
_note = verbatim.Verbatim("note", Effect.EXIT)  # so that it stays where it is


@dataclass(frozen=True, eq=False)
class Callback(Subprogram):
    """Its first parameters are `captured`, and their values follow it among the operands."""

    captured: int


@dataclass(frozen=True)
class _Found:
    number: int
    moves: bool
    may_jump: bool = False
    is_derived: bool = False  # whether the solver sees its slope, in which a kink is a jump
    is_inner: bool = False  # in the function of another solver, which this one calls
    is_smoothed: bool = False  # by that solver, as it depends on that solver's variable
    is_divisor: bool = False


_Switches = dict[Statement, _Found]


def _reached(block: Block, is_derived: bool) -> Iterator[tuple[Statement, bool]]:
    """Each statement that may hold a switch, and whether a derivative is taken of it."""
    for statement in block.statements:
        for inner in () if statement.op in _UNENTERED else statement.blocks:
            yield from _reached(inner, is_derived or statement.op in _DERIVATIVES)
        yield statement, is_derived


def _callbacks(statement: Statement) -> Iterator[tuple[Callback, dict[Var, Operand]]]:
    """The functions that it gives to a solver, and what they capture, before that was held."""
    for position, arg in enumerate(statement.args):
        if isinstance(arg, Callback):
            given = statement.args[position + 1 :][: arg.captured]
            values = (h.args[0] if (h := defined_by(x, arrays.hold)) else x for x in given)
            yield arg, dict(zip(arg.block.params, values))


def _extremes(block: Block) -> dict[Statement, Statement]:
    """The comparisons that only choose one of their own operands, as max does, and that choice."""
    uses = Counter(x for s in block.walk() for x in variables(s.args))
    uses.update(x for s in block.walk() for inner in s.blocks for x in variables(inner.yields))
    found = {}
    for choice in block.walk():
        if choice.op is arithmetic.where:
            options = choice.args[1:]
        elif choice.op is control.IF and not any(arm.statements for arm in choice.blocks):
            options = [value for arm in choice.blocks for value in arm.yields]
        else:
            continue
        test = defined_by(choice.args[0], *_ORDERINGS)
        if test and uses[test.result] == 1 and options in (test.args, test.args[::-1]):
            # An array could have been written between the two.
            found.update({} if any(x.mutable for x in variables(options)) else {test: choice})
    return found


class _Search:
    """The switches whose operands change `along` the solver's path. Some depend on `moving`.

    `fronts` are the smooth functions that move, and that a steep operand makes look like a jump.
    """

    def __init__(
        self, block: Block, along: Sequence[int], moving: Sequence[int], kinks: bool
    ) -> None:
        self.found: _Switches = {}
        self.fronts: _Switches = {}
        changing, varied = ([block.params[k] for k in each] for each in (along, moving))
        self._search(block, changing, varied, kinks)

    def _search(
        self,
        block: Block,
        along: list[Var],
        moving: list[Var],
        kinks: bool,
        own: Sequence[Var] | None = None,
    ) -> None:
        activity = Activity(block, Aliases(block), along)
        changes, moves = activity.is_varied, activity.starting_at(moving).is_varied
        is_own = activity.starting_at(own or ()).is_varied
        extremes = _extremes(block)
        met: list[tuple[Statement, Switch, bool]] = []
        for statement, is_derived in _reached(block, kinks):
            for callback, captured in _callbacks(statement):
                changing, varied = (
                    [p for p in captured if f(captured[p])] for f in (changes, moves)
                )
                params = callback.block.params[callback.captured :]
                self._search(callback.block, changing, varied, is_derived, params)
            operands = deciding_operands(statement)
            is_relevant = is_derived if any(map(is_own, operands)) else any(map(changes, operands))
            if is_relevant and (switch := switch_of(statement)):
                kind = Switch.KINK if statement in extremes else switch[0]
                met.append((statement, kind, is_derived))

        def feeds(statement: Statement, *kinds: Switch) -> bool:
            targets = [x for s, kind, _ in met if kind in kinds for x in deciding_operands(s)]
            results = extremes.get(statement, statement).results
            return any(map(activity.starting_at(results).is_varied, targets))

        # A quotient of smooth functions has no jump. With a kink in either, 0 / 0 can be one.
        has_corner = any(s in extremes or switches.has_cusp(s) for s, _, _ in met)
        has_corner |= any(k is Switch.ONE_SIDED and feeds(s, Switch.POLE) for s, k, _ in met) and (
            any(k is Switch.POLE and feeds(s, Switch.ONE_SIDED) for s, k, _ in met)
        )
        for statement, kind, is_derived in met:
            is_front = kind in (Switch.BOUNDED, Switch.ONE_SIDED) and own is None
            if is_front and any(map(moves, statement.args)):
                self.fronts[statement] = _Found(len(self.fronts), moves=True)
            if kind in (Switch.EQUALITY, Switch.BOUNDED, Switch.ONE_SIDED, Switch.CUSP):
                continue
            if kind is Switch.POLE and not (has_corner or feeds(statement, Switch.BOUNDED)):
                continue
            is_smoothed = any(map(is_own, deciding_operands(statement)))
            is_moving = is_smoothed or any(map(moves, deciding_operands(statement)))
            may_jump = (
                kind is not Switch.KINK
                or is_derived
                or feeds(statement, Switch.POLE, Switch.EQUALITY)
            )
            self.found[statement] = _Found(
                len(self.found),
                is_moving,
                may_jump,
                is_derived,
                own is not None,
                is_smoothed,
                is_divisor=kind is Switch.POLE,
            )


class _Reporter(Rewriter):
    """Copies a function, and after each switch has `report` emit code for its outcome and level."""

    def __init__(
        self, cx: Context, found: _Switches, report: Callable[[_Found, Value, Value], None]
    ) -> None:
        super().__init__(cx.out)
        self.cx, self.found, self.report = cx, found, report

    def visit(self, statement: Statement) -> None:
        if statement.op in _DERIVATIVES:  # nothing can be reported from inside one
            (body,) = statement.blocks
            self.bind(body.params, self.values(statement.args[: len(body.params)]))
            self.inline(body)
        if statement.op in (*_DERIVATIVES, *_UNENTERED):
            self.keep_whole(statement)
        else:
            self.handed_on(self.keep(statement))
        if (found := self.found.get(statement)) and (switch := switch_of(statement)):
            given = {**statement.attrs, "kinks": found.is_derived and found.moves}
            names = inspect.signature(switch[1]).parameters
            options = {name: value for name, value in given.items() if name in names}
            with self.cx.at(found.number):
                outcome, level = self.cx.call_rule(
                    switch[1],
                    *self.values([statement.results[0], *statement.args]),
                    **options,
                )
                self.report(found, outcome, level)

    def handed_on(self, statement: Statement) -> None:
        """A chance to change the functions that `statement` gives to another solver."""


class _Recorder(_Reporter):
    """Tells `log` of each decision."""

    def __init__(self, cx: Context, switches: _Switches, log: Var) -> None:
        def report(found: _Found, outcome: Value, level: Value) -> None:
            # No derivative can be taken of a level inside another solver.
            level = None if found.is_inner and found.moves else level
            operands = [log, found.number, found.moves, outcome, level]
            _note.emit(cx.out, ("{0}({1}, {2}, {3}, {4})", operands))
            if found.is_divisor and found.moves:
                _note.emit(cx.out, ("{0}.divisors.add({1})", operands[:2]))
            if found.is_smoothed:
                _note.emit(cx.out, ("{0}.require_steady({1})", operands[:2]))

        super().__init__(cx, switches, report)
        self.log = log

    def handed_on(self, statement: Statement) -> None:
        for position, arg in enumerate(list(statement.args)):
            if not isinstance(arg, Callback):
                continue
            if self.found.keys().isdisjoint(arg.block.walk_with_subprograms()):
                continue
            log, params = Var(Opaque()), [param.clone() for param in arg.block.params]
            with self.cx.building(Builder([log, *params])):
                recorder = _Recorder(self.cx, self.found, log)
                recorder.bind(arg.block.params, params)
                block = recorder.run(arg.block)
            hole, extra = f"{{{position}}}", f"{{{len(statement.args)}}}"
            template = statement.attrs["template"].replace(hole, f"{hole}, {extra}")
            statement.attrs = {**statement.attrs, "template": template}
            statement.args[position] = replace(arg, block=block, captured=arg.captured + 1)
            statement.args.append(self.log)


def _searched(
    cx: Context,
    function: Value,
    along: Sequence[int],
    moving: Sequence[int],
    kinks: bool,
    args: Sequence[Operand],
) -> tuple[Block, _Search]:
    def call(*point: Var) -> Value:
        for position, value in enumerate(point):  # a library may see the others as they are
            value.varied = position in moving
        return cx.call(function, point, {})

    block = Traced(cx, call, args, []).block
    return block, _Search(block, along, moving, kinks)


@intrinsic(solvers.fronts_of, lazy=True)
def _fronts_of(
    cx: Context, function: Value, *examples: Operand, along: Sequence[int], moving: Sequence[int]
) -> Value:
    translated = functools.partial(_searched, cx, function, along, moving, False)

    def record(log: Var, *args: Operand) -> Value:
        def report(found: _Found, outcome: Value, level: Value) -> None:
            _note.emit(cx.out, ("{0}({1}, {2})", [log, found.number, level]))

        block, search = translated(args)
        reporter = _Reporter(cx, search.fronts, report)
        reporter.bind(block.params, args)
        reporter.inline(block)
        return 0.0

    return Builtin(record) if translated(examples)[1].fronts else None


@intrinsic(solvers.switches_of, lazy=True)
def _switches_of(
    cx: Context,
    function: Value,
    *examples: Operand,
    along: Sequence[int],
    moving: Sequence[int],
    kinks: bool = False,
) -> Value:
    translated = functools.partial(_searched, cx, function, along, moving, kinks)
    search = translated(examples)[1]
    if not any(each.moves and each.may_jump for each in search.found.values()):
        return None

    def record(log: Var, *args: Operand) -> Value:
        block, search = translated(args)
        recorder = _Recorder(cx, search.found, log)
        recorder.bind(block.params, args)
        return recorder.inline(block)[0]

    def level(key: Var, *args: Operand) -> Value:
        runs, picked = (cx.call(np.zeros, [1, dtype], {}) for dtype in (int, float))

        def report(found: _Found, outcome: Value, level: Value) -> None:
            if found.moves and level is not None:
                cx.call_rule(switches.pick_level, level, found.number, key, runs, picked)

        block, search = translated(args)
        reporter = _Reporter(cx, search.found, report)
        reporter.bind(block.params, args)
        reporter.inline(block)
        return cx.get_item(picked, 0)

    return Builtin(record), Builtin(level)
