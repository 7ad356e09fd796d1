"""Follow the general arm of a shortcut that is taken at an exact equality.

    if angle == 0:              if angle == 0 and not holds(trial, angle, point):
        return point      =>        return point
    return rotate(point)        return rotate(point)

The trial (`trials.py`) runs only at the equality. It says whether the general arm gives the same
values and a finite slope; if not, the arm that Python runs decides.

Requires: nothing has been simplified yet, so that the user's branches are still marked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.care import masks
from adtransform.care.common import SEALED, anywhere, give_up_if, negated, variation
from adtransform.care.trials import Shortcut, Untriable, reports_of, trial_of
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter, closed_over
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Subprogram,
    Var,
    defined_by,
    dtype_of,
    is_array,
    variables,
)
from adtransform.ir.types import BOOL, PY_BOOL, Flavor, Scalar, is_inexact
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.base import holes
from adtransform.primitives.elementwise import Elementwise
from adtransform.runtime.helpers import shortcut_holds

_EQUALITIES = (ops.equal, ops.not_equal)
_REDUCTIONS = (arrays.any_true, arrays.all_true)
Place = tuple[Block, int]  # a statement, by its position


def follow_shortcuts(function: Block, hasty: bool) -> tuple[Block, bool]:
    """Also says whether there were any. Hasty code gives up at them."""
    if not any(_generic_outcome(s, None) is not None for s in function.walk()):
        return function, False
    aliases = Aliases(function)
    activity = variation(function, aliases)
    found = list(_shortcuts(function, [], aliases, activity))
    if not found:
        return function, False
    return _Follower(function, found, hasty).run(function), True


def _generic_outcome(test: Statement, activity: Activity | None) -> bool | None:
    """What an exact test of a varying value gives at almost every point. None for anything else."""
    if test.op not in (*_EQUALITIES, *_REDUCTIONS):
        return None
    if is_array(test.result) and not test.attrs.get("is_users"):
        return None
    comparison = defined_by(test.args[0], *_EQUALITIES) if test.op in _REDUCTIONS else test
    operands = (comparison or test).args
    # Clipping holds a value at its bound over a region, where the shortcut is the general case.
    is_clipped = any(defined_by(each, ops.maximum, ops.minimum, ops.where) for each in operands)
    is_plain = all(np.isfinite(each) for each in operands if not isinstance(each, Var))
    moving = [v for v in variables(operands) if dtype_of(v).kind in "fc"]
    if is_clipped or not is_plain or len(set(variables(operands))) < len(variables(operands)):
        return None
    if not any(activity is None or activity.is_varied(var) for var in moving):
        return None
    return comparison is None or comparison.op is ops.not_equal


def _shortcuts(
    block: Block, around: list[Place], aliases: Aliases, activity: Activity
) -> Iterator[Shortcut]:
    is_differentiated = any(outer.statements[k].op in control.REQUESTS for outer, k in around)
    for position, statement in enumerate(block.statements):
        places = [*around, (block, position)]
        for inner in statement.blocks if statement.op not in SEALED else ():
            yield from _shortcuts(inner, places, aliases, activity)
        generic = _generic_outcome(statement, activity) if is_differentiated else None
        if generic is not None and (region := _region(statement, places, activity)):
            steered, results, live = region
            body = next(outer for outer, k in around if outer.statements[k].op in control.REQUESTS)
            tallies = [result for result in results if _is_only_reported(result, body)]
            results = [result for result in results if result not in tallies]
            shortcut = Shortcut(
                statement, generic, steered, results, tallies, live, aliases, activity
            )
            try:
                trial_of(shortcut, Rewriter(Builder()))
            except Untriable:
                continue
            yield shortcut


def _is_only_reported(value: Var, function: Block) -> bool:
    """Whether it is a count that neither the values nor the path of the function depend on."""
    if not isinstance(value.type, Scalar) or value.type.dtype.kind != "i":
        return False
    flows, reached = list(control.flows(function)), [value]
    for var in reached:
        following = [target for source, target in flows if source is var]
        for user in (s for s in function.walk() if any(arg is var for arg in s.args)):
            steering = user.args[: control.fixed_counts(user.op)[0]]
            is_plain = isinstance(user.op, Elementwise) or user.op is arrays.cast
            is_passed_on = control.is_control(user) and not any(arg is var for arg in steering)
            is_shown = user.op is verbatim.publish or {"holder", "formats"} & user.attrs.keys()
            if not (is_plain or is_passed_on or is_shown):
                return False
            following += user.results * bool(is_plain or is_shown)
        reached += [each for each in following if each not in reached]
    loops = (s.blocks[0].yields[0] for s in function.walk() if s.op in control.LOOPS)
    return not any(is_inexact(var.type) for var in reached) and not {*variables([*loops])} & {
        *reached
    }


def _reads(statement: Statement) -> set[Var]:
    return set(Block([], [statement], []).free_variables())


def _flags(values: Sequence[Var]) -> set[Var]:
    return {v for v in values if isinstance(v.type, Scalar) and v.type.dtype == BOOL}


def _region(
    test: Statement, places: list[Place], activity: Activity
) -> tuple[list[Statement], list[Var], set[Var]] | None:
    """The statements that the outcome steers, their results that are read later, and all that is.

    An early exit steers what it skips, so its flag is followed out of branches and loops.
    """
    if is_array(test.result):
        block = places[-1][0]
        statements, end = masks.steered_by(test, block)
        readers = (s for s in Block([], statements, []).walk() if test.result in variables(s.args))
        if all(s.op in _REDUCTIONS for s in readers) or masks.is_a_guard(
            test, statements, places[0][0], activity
        ):
            return None
        results, later = _read_later(statements, block, end, places[:-1])
        own = block.statements[block.statements.index(test) : end]
        return statements, [each for each in results if each.definition in own], later
    flags, is_users = {test.result}, False
    while True:
        block, first = places[-1]
        last = first
        for position, statement in enumerate(block.statements[first + 1 :], first + 1):
            if not flags.isdisjoint(_reads(statement)):
                is_users |= any(s.attrs.get("is_users") for s in statement.walk())
                flags, last = flags | _flags(statement.results), position
        places = places[:-1]
        parent = places[-1][0].statements[places[-1][1]]
        if flags.isdisjoint(variables(block.yields)) or parent.op not in (
            control.IF,
            *control.LOOPS,
        ):
            break
        flags = _flags(parent.results)
    statements = block.statements[first : last + 1]
    return (statements, *_read_later(statements, block, last + 1, places)) if is_users else None


def _read_later(
    statements: list[Statement], block: Block, end: int, places: list[Place]
) -> tuple[list[Var], set[Var]]:
    later = set(Block([], block.statements[end:], block.yields).free_variables())
    results = [
        result for statement in statements for result in statement.results if result in later
    ]
    for outer, position in reversed(places):
        holder = outer.statements[position]
        if holder.op is not control.IF:
            later.update(*(inner.free_variables() for inner in holder.blocks))
        if holder.op in control.REQUESTS:
            break
        rest = Block(holder.results, outer.statements[position + 1 :], outer.yields)
        later.update(rest.free_variables())
    return results, later


class _Follower(Rewriter):
    def __init__(self, function: Block, shortcuts: list[Shortcut], hasty: bool) -> None:
        super().__init__(Builder(function.params))
        self.hasty = hasty
        self.by_test = {shortcut.test: shortcut for shortcut in shortcuts}
        self.by_start: dict[Statement, list[Shortcut]] = {}
        self.by_report: dict[Statement, list[Shortcut]] = {}
        for shortcut in () if hasty else shortcuts:
            if shortcut.is_in_a_loop or shortcut.reports or shortcut.tallies:
                self.by_start.setdefault(shortcut.statements[0], []).append(shortcut)
            for report in shortcut.reports:
                self.by_report.setdefault(report, []).append(shortcut)
        self.by_end = {s.statements[-1]: s for s in shortcuts if s.tallies and not hasty}
        self.tallies: dict[Var, Var] = {}  # each holds the count of the arm that Python runs
        self.verdicts: dict[Shortcut, Var] = {}  # each holds whether the general arm was taken

    def visit(self, statement: Statement) -> None:
        out = self.out
        for shortcut in self.by_start.get(statement, ()):
            self.verdicts[shortcut] = out.emit(arrays.zeros, 1, dtype=BOOL)
            self.verdicts[shortcut].name = "is_smooth"
            for tally in shortcut.tallies:
                self.tallies[tally] = out.emit(arrays.zeros, 1, dtype=dtype_of(tally))
        if statement.op.effect is Effect.WORLD and statement in self.by_report:
            self.unless_followed(statement, self.by_report[statement])
            return
        kept = self.keep(statement)
        if statement in self.by_test:
            with out.acting(Role.PARTIAL):
                self.env[statement.result] = self.outcome(self.by_test[statement], kept.result)
        for tally in self.by_end[statement].tallies if statement in self.by_end else ():
            count = out.emit(indexing.load, self.tallies[tally], 0, pattern="i")
            is_python = isinstance(tally.type, Scalar) and tally.type.flavor is not Flavor.NUMPY
            count = out.emit(arrays.cast, count, dtype=dtype_of(tally), python=is_python)
            is_followed = self.verdict(self.by_end[statement])
            self.env[tally] = out.emit(ops.where, is_followed, count, self.value(tally))

    def verdict(self, shortcut: Shortcut) -> Operand:
        return self.out.emit(indexing.load, self.verdicts[shortcut], 0, pattern="i")

    def unless_followed(self, report: Statement, shortcuts: list[Shortcut]) -> None:
        """Python never gets to the general arm, so what that prints is left out."""
        out, is_followed = self.out, False
        for shortcut in shortcuts:
            is_followed = out.emit(ops.bitwise_or, is_followed, self.verdict(shortcut))
        with out.block() as reporting:
            self.keep(report)
        out.add(control.IF, [is_followed], [], [Block(), reporting])

    def outcome(self, shortcut: Shortcut, exact: Var) -> Operand:
        out, generic = self.out, shortcut.generic
        is_met = anywhere(out, negated(out, exact) if generic else exact)
        if is_array(exact):
            return self.mask(shortcut, exact, is_met)
        if self.hasty:
            give_up_if(out, is_met)
            return generic
        with out.block() as at_equality:
            holds = self.holds(shortcut)
            at_equality.yields = [holds if generic else negated(out, holds)]
        result = Var(PY_BOOL)
        out.add(control.IF, [is_met], [result], [at_equality, Block(yields=[generic])])
        return result

    def mask(self, shortcut: Shortcut, exact: Var, is_met: Operand) -> Operand:
        out = self.out
        if self.hasty:
            give_up_if(out, is_met)
            return exact
        with out.block() as at_equality:
            at_equality.yields = [self.holds(shortcut)]
        holds = Var(PY_BOOL)
        out.add(control.IF, [is_met], [holds], [at_equality, Block(yields=[False])])
        if shortcut.generic:
            return out.emit(ops.bitwise_or, exact, holds)
        return out.emit(ops.bitwise_and, exact, negated(out, holds))

    def holds(self, shortcut: Shortcut) -> Operand:
        out = self.out
        with out.block() as trying:
            trial, captured = closed_over(trial_of(shortcut, self))
            operands = [shortcut_holds, Subprogram("general_arm_agrees", trial), *captured]
            spelling = f"{{0}}({holes(len(captured) + 1, 1)})", operands
            (holds,) = verbatim.compute.emit(out, spelling, [PY_BOOL], refusal=None, is_trial=True)
            if shortcut in self.verdicts:
                out.emit(indexing.store, self.verdicts[shortcut], holds, 0, pattern="i")
            if shortcut.reports or shortcut.tallies:
                reports = reports_of(shortcut, self)
                with out.block() as noting:
                    for tally, count in zip(shortcut.tallies, reports.yields):
                        out.emit(indexing.store, self.tallies[tally], count, 0, pattern="i")
                as_run = Block([], reports.statements + noting.statements)
                out.add(control.IF, [holds], [], [as_run, Block()])
        if not shortcut.is_in_a_loop:
            for statement in trying.statements:
                out.append(statement)
            return holds
        # The trial covers the whole loop, so it need not be repeated in later iterations.
        out.add(control.IF, [self.verdict(shortcut)], [], [Block(), trying])
        return self.verdict(shortcut)


def inline_trials(function: Block) -> Block:
    """For native code, where arithmetic that would raise gives a NaN that fails the trial."""
    if not any(statement.attrs.get("is_trial") for statement in function.walk()):
        return function
    return _TrialInliner(Builder(function.params)).run(function)


class _TrialInliner(Rewriter):
    is_inside = False

    def visit(self, statement: Statement) -> None:
        if statement.attrs.get("is_trial"):
            _, trial, *captured = self.values(statement.args)
            self.env.update(zip(trial.block.params, captured))
            self.is_inside = True
            self.bind(statement.results, self.inline(trial.block))
            self.is_inside = False
            return
        kept = self.keep(statement)
        if self.is_inside and isinstance(kept.op, Elementwise) and not is_array(kept.result):
            kept.role, kept.checked = Role.PARTIAL, False
