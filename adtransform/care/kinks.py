"""Take every kink from one side, in a derivative that is differentiated again.

    y = abs(r)      =>      y = -r if r < 0 or (r == 0 and r is falling) else r

The conventions for first derivatives average the two sides, which loses curvature: Huber's loss
would have none at 0. Any one side of a smooth function has its true derivatives, as long as all
its kinks are on the same side. So the side is that of a fixed direction from the point.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.autodiff.expand import has_requests
from adtransform.autodiff.linearize import Linearizer
from adtransform.care.common import SEALED, anywhere, differentiated, give_up_if
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Operand, Role, Statement, dtype_of, is_array
from adtransform.ir.types import ListOf, is_inexact
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays
from adtransform.primitives.base import RuleReader
from adtransform.primitives.journals import has_effects

_KINKS = (ops.absolute, ops.maximum, ops.minimum)


def choose_sides(function: Block, read_rule: RuleReader, hasty: bool) -> tuple[Block, bool]:
    """For the innermost of nested requests. Also says whether they had any kinks."""
    requests = [s for s in differentiated(function) if s.op in control.REQUESTS]
    innermost = [s for s in requests if not has_requests(s.blocks[0])]
    aliases = Aliases(function) if innermost else None
    kinks = {s: found for s in innermost if aliases and (found := _kinks_in(s.blocks[0], aliases))}
    if not kinks or not aliases:
        return function, False
    return _Sider(function, kinks, aliases, read_rule, hasty).run(function), True


class _Sider(Rewriter):
    def __init__(
        self,
        function: Block,
        kinks: dict[Statement, set[Statement]],
        aliases: Aliases,
        read_rule: RuleReader,
        hasty: bool,
    ) -> None:
        super().__init__(Builder(function.params))
        self.kinks, self.aliases, self.read, self.hasty = kinks, aliases, read_rule, hasty

    def visit(self, statement: Statement) -> None:
        if statement not in self.kinks:
            self.keep(statement)
            return
        kinks, (body,) = self.kinks[statement], statement.blocks
        if self.hasty:
            changed = _Watcher(Builder(body.params), kinks).run(body)
        else:
            changed = _from_one_side(kinks, body, self.aliases, self.read)
        args = self.values(statement.args)
        sided = self.restate(
            statement, args, self.cloned(statement.results), [self.nested(changed)]
        )
        outside = set(map(self.aliases.root, body.free_variables()))
        can_repeat = not has_effects(body) and outside.isdisjoint(self.aliases.written_in(body))
        if self.hasty or statement.attrs.get("is_returned") or not can_repeat:
            return
        # The program sees this first derivative, so its value keeps to the conventions.
        usual = self.keep(statement)
        for old, smooth, exact in zip(statement.results, sided.results, usual.results):
            if is_inexact(old.type) and not isinstance(old.type, ListOf):
                self.env[old] = self.out.emit(ops.twin, smooth, exact)


def _kinks_in(body: Block, outer: Aliases) -> set[Statement]:
    candidates = [
        statement
        for statement in differentiated(body, is_inside=True)
        if statement.op in _KINKS and all(dtype_of(arg).kind != "c" for arg in statement.args)
    ]
    activity = Activity(body, Aliases(body, outer), body.params) if candidates else None
    return {s for s in candidates if activity and activity.is_active(s.result)}


class _Watcher(Rewriter):
    def __init__(self, out: Builder, kinks: set[Statement]) -> None:
        super().__init__(out)
        self.kinks = kinks

    def visit(self, statement: Statement) -> None:
        kept = self.keep(statement)
        if statement in self.kinks:
            with self.out.acting(Role.PARTIAL):
                is_tied = self.out.emit(ops.equal, *[*kept.args, 0][:2])
                give_up_if(self.out, anywhere(self.out, is_tied))


class _Chooser(Rewriter):
    """Spells each kink as a choice, which a marked `hold` of the difference decides."""

    def __init__(self, out: Builder, kinks: set[Statement]) -> None:
        super().__init__(out)
        self.kinks = kinks

    def visit(self, statement: Statement) -> None:
        if statement.op in SEALED:
            self.keep_whole(statement)
            return
        kept, out = self.keep(statement), self.out
        if statement not in self.kinks:
            return
        with out.acting(Role.PARTIAL):
            first = kept.args[0]
            second = out.emit(ops.negative, first) if kept.op is ops.absolute else kept.args[1]
            gap = out.emit(ops.subtract, first, second)
            trend = out.emit(arrays.hold, gap, trend=True)
            is_rising = out.emit(ops.greater_equal, trend, 0)
            is_tied = out.emit(ops.bitwise_and, out.emit(ops.equal, first, second), is_rising)
            is_above = out.emit(ops.bitwise_or, out.emit(ops.greater, first, second), is_tied)
            sides = (second, first) if kept.op is ops.minimum else (first, second)
            chosen = out.emit(ops.where, is_above, *sides)
        self.env[statement.result] = out.emit(ops.twin, chosen, kept.result)


class _Follower(Linearizer):
    def primitive(self, statement: Statement) -> None:
        if "trend" not in statement.attrs:
            super().primitive(statement)
            return
        (slope,) = self.dense(statement.args)
        self.env[statement.result] = self.out.emit(arrays.hold, slope)


def _direction(x: Any, seed: int) -> Any:
    """No two entries are alike, so that their differences move too."""
    turns = (np.arange(x.size) + 1.0) * 0.6180339887498949 + 0.37 * seed
    return (1.0 + turns % 1.0).reshape(x.shape).astype(x.dtype)


def _from_one_side(kinks: set[Statement], body: Block, outer: Aliases, read: RuleReader) -> Block:
    block = _Chooser(Builder(body.params), kinks).run(body)
    gaps = [statement.args[0] for statement in block.walk() if "trend" in statement.attrs]
    out = Builder(block.params)
    with out.acting(Role.PARTIAL):
        tangents: Sequence[Operand] = [
            read(out, _direction, [param, position], {}) if is_array(param) else 2.1 + position / 7
            for position, param in enumerate(block.params)
        ]
    needed = Block(block.params, block.statements, gaps)
    follower = _Follower(out, needed, Aliases(block, outer), read)
    follower.start(block, tangents)
    return out.finish(follower.inline(block))
