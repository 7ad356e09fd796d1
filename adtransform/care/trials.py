"""The code that runs both arms of a shortcut, changes nothing, and says whether they agree.

Writes are not made. One that both arms make must store the same in the same place, and any other
must leave its place as it is.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.care.common import anywhere, negated
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Attrs,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
    type_of,
    variables,
)
from adtransform.ir.types import FLOAT64, INT64, Array, Flavor, Scalar, is_inexact
from adtransform.ir.units import Duplicator
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists, verbatim

_MOST_STEPS = 10_000  # of `while` loops, which might not end where Python never runs them
_ROUNDINGS = 8  # by which two values may differ
_PROBE, _FAULTS, _STEPS = range(3)


class Untriable(Exception):
    """The arms cannot be compared, so the one that Python runs decides."""


@dataclass(eq=False)
class Shortcut:
    test: Statement
    generic: bool  # its outcome away from the equality
    statements: list[Statement]  # all that the outcome steers, from the one that holds the test
    results: list[Var]  # those that the function's value depends on
    tallies: list[Var]  # numbers that are only reported, which keep the values that Python gives
    live: set[Var]  # what is read after the statements
    aliases: Aliases
    activity: Activity

    @functools.cached_property
    def block(self) -> Block:
        return Block([], self.statements, [])

    @functools.cached_property
    def is_in_a_loop(self) -> bool:
        return any(
            s.op in control.LOOPS and self.test in s.walk() for s in self.statements[0].walk()
        )

    @functools.cached_property
    def reports(self) -> list[Statement]:
        return [statement for statement in self.block.walk() if statement.op.effect is Effect.WORLD]

    @functools.cached_property
    def outside(self) -> set[Var]:
        return {self.aliases.root(var) for var in self.block.free_variables()}

    @functools.cached_property
    def copied(self) -> list[Var]:
        """The arrays that each arm of a mask writes a copy of, since their places differ."""
        if not is_array(self.test.result):
            return []
        root, free = self.aliases.root, self.block.free_variables()
        written = {root(s.args[0]) for s in self.block.walk() if self.writes_outside(s)}
        arrays_ = [var for var in free if is_array(var) and root(var) in written]
        roots, rank = list(map(root, arrays_)), len(shape_of(self.test.result))
        return [v for v in arrays_ if roots.count(root(v)) == 1 and len(shape_of(v)) <= rank + 1]

    def writes_a_copy(self, write: Statement) -> bool:
        return self.aliases.root(write.args[0]) in map(self.aliases.root, self.copied)

    def writes_outside(self, statement: Statement) -> bool:
        is_write = statement.op.effect is Effect.WRITE
        return is_write and not self.outside.isdisjoint(self._holders(statement.args[0]))

    def _holders(self, target: Var) -> set[Var]:
        root = self.aliases.root(target)
        return {root, *(var for var in self.outside if root in self.aliases.reachable(var))}


@dataclass
class _Write:
    place: list[tuple[str, list[Operand]]]  # the steps from the array, which is the first's operand
    before: Operand  # None if it appends to a list
    after: Operand


class _Arm(Duplicator):
    """Copies the region as it runs for one outcome of the test."""

    def __init__(self, shortcut: Shortcut, outer: Rewriter, outcome: bool, tally: Var | None):
        super().__init__(outer, shortcut.block)
        self.shortcut, self.outcome, self.tally = shortcut, outcome, tally
        self.top = self.out.current
        self.writes: list[_Write] = []  # those that are not in a branch or a loop
        self.pending: set[Var] = set()  # the classes that they write
        self.rereads = False  # whether one of those is then read
        for array in shortcut.copied:
            self.env[array] = self.out.emit(arrays.copy, self.env[array])

    def visit(self, statement: Statement) -> None:
        op, shortcut, args = statement.op, self.shortcut, self.values(statement.args)
        roots = map(shortcut.aliases.root, variables(statement.args))
        is_as_run = shortcut.is_in_a_loop and self.outcome != shortcut.generic
        if statement is shortcut.test and is_array(statement.result):
            kept = self.keep(statement)
            kept.attrs, mask = _unmarked(kept), kept.result
            if self.outcome == shortcut.generic:
                fill = ops.bitwise_or if self.outcome else ops.bitwise_and
                self.env[statement.result] = self.out.emit(fill, mask, self.outcome)
        elif statement is shortcut.test and not is_as_run:
            self.env[statement.result] = self.outcome
        elif op is control.IF and not isinstance(args[0], Var):
            self.env.update(zip(statement.results, self.inline(statement.blocks[not args[0]])))
        elif op is ops.logical_not and not isinstance(args[0], Var):
            self.env[statement.result] = not args[0]
        elif op is verbatim.throw and self.out.current is self.top:
            raise Untriable
        elif op.effect is Effect.WORLD:
            if self.tally is None:
                self.keep(statement)
        elif shortcut.writes_outside(statement) and not shortcut.writes_a_copy(statement):
            self.note(statement, args)
        else:
            self.rereads |= not self.pending.isdisjoint(roots)
            kept = self.keep(statement)
            kept.attrs = _unmarked(kept)
            if op is control.WHILE and self.tally:
                self.bound(kept.blocks[0])

    def bound(self, body: Block) -> None:
        out = self.out
        with out.block() as counting, out.acting(Role.PARTIAL):
            out.emit(indexing.accumulate, self.tally, 1.0, _STEPS, pattern="i")
            steps = out.emit(indexing.load, self.tally, _STEPS, pattern="i")
            has_time = out.emit(ops.less, out.emit(arrays.hold, steps), _MOST_STEPS)
            body.yields[0] = out.emit(ops.bitwise_and, body.yields[0], has_time)
        body.statements += counting.statements

    def note(self, write: Statement, args: list[Operand]) -> None:
        out, is_appended = self.out, write.op is lists.append and self.out.current is self.top
        if not isinstance(write.op, indexing.Store) and not is_appended:
            raise Untriable
        if self.tally is None:
            return
        array, value, *index = args
        if is_appended:
            if not isinstance(type_of(value), Scalar | Array):
                raise Untriable
            _probe(out, self.tally, value)
            self.writes.append(_Write([("append", [array])], None, value))
            self.pending.add(self.shortcut.aliases.root(write.args[0]))
            return
        pattern = write.attrs["pattern"]
        before = out.emit(indexing.reader(pattern), array, *index, pattern=pattern)
        if write.op is indexing.accumulate:
            value = out.emit(
                ops.subtract if write.attrs.get("subtract") else ops.add, before, value
            )
        _probe(out, self.tally, value)
        if out.current is not self.top:
            _require_close(out, self.tally, before, value)
            return
        place = [(pattern, index)]
        while (view := defined_by(array, indexing.load)) and view in self.top.statements:
            place, array = [(view.attrs["pattern"], view.args[1:]), *place], view.args[0]
        self.writes.append(_Write([("", [array]), *place], before, value))
        self.pending.add(self.shortcut.aliases.root(write.args[0]))


def _unmarked(statement: Statement) -> Attrs:
    """A trial has no trials of its own."""
    return {key: value for key, value in statement.attrs.items() if key != "is_users"}


def _probe(out: Builder, tally: Var, value: Operand) -> None:
    """Add it to a sum whose tangent is finite only if every slope is."""
    if isinstance(value, Var) and is_inexact(value.type):
        parts = [ops.real, ops.imag] if dtype_of(value).kind == "c" else [ops.positive]
        for part in (out.emit(each, value) for each in parts):
            axes = tuple(range(len(shape_of(part))))
            part = out.emit(arrays.total, part, axes=axes) if is_array(part) else part
            out.emit(indexing.accumulate, tally, part, _PROBE, pattern="i")


def _require(out: Builder, tally: Var, is_wrong: Operand) -> None:
    fault = out.emit(ops.where, anywhere(out, is_wrong), 1.0, 0.0)
    out.emit(indexing.accumulate, tally, fault, _FAULTS, pattern="i")


def _require_close(out: Builder, tally: Var, a: Operand, b: Operand) -> None:
    dtype = np.result_type(dtype_of(a), dtype_of(b))
    is_wrong = out.emit(ops.not_equal, a, b)
    if dtype.kind in "fc":
        gap = out.emit(ops.absolute, out.emit(ops.subtract, a, b))
        slack = out.emit(
            ops.multiply, float(_ROUNDINGS * np.finfo(dtype).eps), out.emit(ops.absolute, a)
        )
        is_wrong = out.emit(ops.bitwise_and, is_wrong, negated(out, out.emit(ops.less, gap, slack)))
        if is_array(a):  # a NaN in another entry has no bearing on those that meet the equality
            has_value = out.emit(
                ops.bitwise_or, out.emit(ops.equal, a, a), out.emit(ops.equal, b, b)
            )
            is_wrong = out.emit(ops.bitwise_and, is_wrong, has_value)
    _require(out, tally, is_wrong)


def _are_alike(a: _Write, b: _Write) -> bool:
    """Whether comparing their indices at run time tells if they write the same place."""
    if [pattern for pattern, _ in a.place] != [pattern for pattern, _ in b.place]:
        return False
    pairs = [pair for (_, x), (_, y) in zip(a.place, b.place) for pair in zip(x, y)]
    return all(x is y or (_is_integer(x) and _is_integer(y)) for x, y in pairs)


def _is_integer(operand: Operand) -> bool:
    kind = type_of(operand)
    return isinstance(kind, Scalar) and kind.dtype == INT64


def _compare_writes(out: Builder, tally: Var, special: _Arm, general: _Arm) -> None:
    is_paired = len(special.writes) == len(general.writes) and all(
        map(_are_alike, special.writes, general.writes)
    )
    if not is_paired or special.rereads or general.rereads:
        for write in (*special.writes, *general.writes):
            if write.before is None:
                raise Untriable
            _require_close(out, tally, write.before, write.after)
        return
    for a, b in zip(special.writes, general.writes):
        for (_, first), (_, second) in zip(a.place, b.place):
            for x, y in zip(first, second):
                if x is not y:
                    _require_close(out, tally, x, y)
        _require_close(out, tally, a.after, b.after)


def _compare_results(
    out: Builder, tally: Var, shortcut: Shortcut, special: _Arm, general: _Arm
) -> None:
    for result in (*shortcut.results, *shortcut.copied):
        a, b = special.value(result), general.value(result)
        if a is b:
            continue
        if not isinstance(result.type, Scalar | Array):
            raise Untriable
        root, others = shortcut.aliases.root(result), shortcut.live - {result}
        is_shared = root in shortcut.outside and any(
            root in shortcut.aliases.reachable(var) for var in others
        )
        is_shared &= result not in shortcut.copied
        if is_shared and shortcut.aliases.overwritten_after(shortcut.statements[-1], result):
            raise Untriable  # a later write would reach the caller's array from one arm only
        for lengths in zip(out.shape(a), out.shape(b)):
            _require_close(out, tally, *lengths)
        _require_close(out, tally, a, b)
        _probe(out, tally, b)


def _check_triable(shortcut: Shortcut) -> None:
    statements = list(shortcut.block.walk())
    # The trial starts the region again, so what has run of it must have changed nothing.
    has_run = statements if shortcut.is_in_a_loop else statements[: statements.index(shortcut.test)]
    if any(shortcut.writes_outside(s) or s.op.effect is Effect.WORLD for s in has_run):
        raise Untriable
    if any("holder" not in report.attrs for report in shortcut.reports):
        raise Untriable
    if control.recurses_outwards(shortcut.block):
        raise Untriable


def trial_of(shortcut: Shortcut, outer: Rewriter) -> Block:
    """A block that yields whether the general arm has the same values, and a finite slope."""
    _check_triable(shortcut)
    out, free = outer.out, shortcut.block.free_variables()
    moving = [v for v in free if shortcut.activity.is_varied(v) and _is_real(v)]
    inner = Rewriter(out)
    inner.env = {var: outer.value(var) for var in free}
    with out.block() as trial, out.acting(Role.PARTIAL):
        point = inner.values(moving)
        with out.block(inner.cloned(moving)) as body:
            tally = out.emit(arrays.zeros, 3, dtype=FLOAT64)
            tally.name = "tally"
            arms = [_Arm(shortcut, inner, each, tally) for each in (False, True)]
            special, general = arms if shortcut.generic else arms[::-1]
            for arm in (special, general):
                arm.inline(shortcut.block)
            _compare_writes(out, tally, special, general)
            _compare_results(out, tally, shortcut, special, general)
            body.yields = [out.emit(indexing.load, tally, k, pattern="i") for k in range(3)]
        _, faults, steps, slope = results = [Var(Scalar(FLOAT64, Flavor.NUMPY)) for _ in range(4)]
        attrs = {"outputs": 1, "sparse": False}
        out.add(control.FORWARD, [*point, *_ones(out, point)], results, [body], attrs)
        is_sound = out.emit(
            ops.bitwise_and, out.emit(ops.equal, faults, 0), out.emit(ops.isfinite, slope)
        )
        trial.yields = [out.emit(ops.bitwise_and, is_sound, out.emit(ops.less, steps, _MOST_STEPS))]
    return trial


def _is_real(var: Var) -> bool:
    return isinstance(var.type, Scalar | Array) and var.type.dtype.kind == "f"


def _ones(out: Builder, point: Sequence[Operand]) -> list[Operand]:
    return [
        out.emit(arrays.broadcast, dtype_of(each).type(1), *out.shape(each))
        if is_array(each)
        else 1.0
        for each in point
    ]


def reports_of(shortcut: Shortcut, outer: Rewriter) -> Block:
    """What the arm that Python runs prints or stores outside. It yields that arm's tallies."""
    with outer.out.block() as block:
        special = _Arm(shortcut, outer, not shortcut.generic, None)
        special.inline(shortcut.block)
        block.yields = special.values(shortcut.tallies)
    return block
