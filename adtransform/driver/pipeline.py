"""The passes, in order."""

from __future__ import annotations

import enum
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from adtransform.autodiff.expand import Tools, drop_steering, expand_innermost, has_requests
from adtransform.autodiff.residuals import Taping
from adtransform.care.kinks import choose_sides
from adtransform.care.limits import has_limits, hold_limits
from adtransform.care.shortcuts import follow_shortcuts, inline_trials
from adtransform.driver.turns import give_way
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Subprogram
from adtransform.ir.switches import is_on
from adtransform.ir.units import Unit, has_calls
from adtransform.ir.verify import verify
from adtransform.optimize.attempts import reuse_attempts
from adtransform.optimize.branches import join_branches
from adtransform.optimize.caveats import settle_caveats
from adtransform.optimize.copies import drop_snapshots
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.detaching import detach_finished_arrays
from adtransform.optimize.inlining import settle_calls
from adtransform.optimize.loops.index_checks import hoist_index_checks
from adtransform.optimize.loose_views import settle_loose_views
from adtransform.optimize.products import trim_products
from adtransform.optimize.shifts import hold_shifts
from adtransform.optimize.simplify import simplify
from adtransform.optimize.smoothing import smooth_squares
from adtransform.primitives.base import RuleReader

Pass = Callable[[Block], Block]


def run(block: Block, *passes: Pass) -> Block:
    for each in passes:
        give_way()
        block = each(block)
        if os.environ.get("ADTRANSFORM_VERIFY"):
            verify(block)
    return block


def tidy(block: Block, fold: bool = True) -> Block:
    folding = [simplify, remove_dead_code] if fold else []
    joining = [join_branches] * fold
    return run(block, remove_dead_code, *folding, *joining, drop_snapshots, *folding)


class Haste(enum.Flag):
    """How hasty code shows that a call needs the careful code."""

    NONE = 0
    BY_NAN = enum.auto()  # in its result
    BY_GIVING_UP = enum.auto()  # it raises NeedsCare, or bails out if it is native


class Care(enum.Enum):
    HASTY = "leaves out what is seldom needed, for the careful code to do"
    CAREFUL = "backs up hasty code"
    ALONE = "cannot be run again, so it leaves out only what turns a NaN into a number"


def expand(
    block: Block,
    read_rule: RuleReader,
    fold: bool,
    prepare: Sequence[Pass] = (),
    taping: Taping = Taping.LISTS,
    care: Care = Care.ALONE,
    is_unit: bool = False,
) -> tuple[Block, Haste]:
    """Turn what the front end made into code that computes every derivative that it asks for.

    Native code has passes that `prepare` for this, and may get tapes that are arrays.
    """
    hasty, haste = care is Care.HASTY, Haste.NONE
    if not is_unit:
        block = settle_calls(block, may_keep=hasty and not prepare)
    if hasty and has_calls(block):
        haste |= Haste.BY_NAN
    block = run(block, settle_caveats, settle_loose_views)
    verify(block)  # a value that has leaked out of its branch would get a wrong derivative
    block, has_shortcuts = follow_shortcuts(run(block, remove_dead_code), hasty and bool(prepare))
    block = run(tidy(block, fold), smooth_squares, *[hold_shifts] * is_on("shifts"))
    if hasty and has_shortcuts and prepare:
        haste |= Haste.BY_GIVING_UP
    if hasty and has_limits(block):
        haste |= Haste.BY_NAN
    elif care is Care.CAREFUL:
        block = run(block, hold_limits)
    if any(statement.op is control.REVERSE for statement in block.walk()) and is_on("detaching"):
        block = run(block, detach_finished_arrays)

    finish = functools.partial(_finished_unit, read_rule=read_rule, fold=fold)
    tools = Tools(
        read_rule, simplify if fold else lambda same: same, finish, taping, hasty, not prepare
    )
    for each in prepare:
        before = [statement.op for statement in block.walk()]
        block = run(block, each)
        if before != [statement.op for statement in block.walk()]:
            block = tidy(block)
    while has_requests(block):
        block, has_kinks = choose_sides(block, read_rule, hasty)
        if has_kinks:
            block, haste = tidy(block, fold), haste | Haste.BY_GIVING_UP if hasty else haste
        block = tidy(run(block, lambda b: expand_innermost(b, tools)), fold)
    block = tidy(run(block, drop_steering), fold)
    return block, haste | Haste.BY_NAN if tools.was_hasty else haste


def _finished_unit(unit: Block, read_rule: RuleReader, fold: bool) -> Block:
    own = Rewriter(Builder(unit.params)).run(unit)  # passes change theirs
    return differentiate(own, read_rule, fold, is_unit=True)[0]


def differentiate(
    block: Block,
    read_rule: RuleReader,
    fold: bool,
    prepare: Sequence[Pass] = (),
    taping: Taping = Taping.LISTS,
    care: Care = Care.ALONE,
    is_unit: bool = False,
    may_trap: bool = True,
) -> tuple[Block, Haste]:
    """`expand` the block and the functions that it calls, and make them ready to be emitted."""
    block, haste = expand(block, read_rule, fold, prepare, taping, care, is_unit)
    for statement in block.walk():
        for position, arg in enumerate(statement.args):
            if isinstance(arg, Unit):
                if not arg.is_finished and fold not in arg.derived:
                    finished = _finished_unit(arg.block, read_rule, fold)
                    arg.derived[fold] = Unit(arg.name, finished, arg.sources, is_finished=True)
                statement.args[position] = arg.derived.get(fold, arg)
            elif isinstance(arg, Subprogram):
                own = Rewriter(Builder(arg.block.params)).run(arg.block)  # passes change theirs
                if care is Care.HASTY and has_requests(own):
                    haste |= Haste.BY_NAN
                # A solver cannot give up its call, so nothing else is left out of its function.
                its_care = Care.ALONE if care is Care.HASTY else care
                finished = differentiate(own, read_rule, fold, care=its_care)[0]
                statement.args[position] = replace(arg, block=finished)
    block = run(block, trim_products) if fold and not may_trap else block
    block = run(block, hoist_index_checks) if fold and not prepare else block
    return run(block, inline_trials if prepare else reuse_attempts), haste
