"""Translate one call of a derivative, for arguments of given kinds, to IR."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core import growing, unrolling
from adtransform.frontend.core.abstract import ListsDiffer
from adtransform.frontend.core.context import REWRITE_ADVICE, Context
from adtransform.frontend.core.frames import Frame
from adtransform.frontend.core.hints import Hints, Restart
from adtransform.frontend.core.interruptions import NeedsConstant, Raised, Unreachable, Unsupported
from adtransform.frontend.core.paths import Input
from adtransform.frontend.core.reach import is_changeable
from adtransform.frontend.core.regions import emit_raise
from adtransform.frontend.core.values import Function, class_of
from adtransform.frontend.interpreter import Translator
from adtransform.frontend.objects import global_state, opaque
from adtransform.frontend.objects.reify import Reifier
from adtransform.frontend.transforms import requests
from adtransform.frontend.transforms.outcomes import Outcome, acts
from adtransform.ir.builder import DIM, Builder, Rewriter, closed_over
from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import (
    Attrs,
    Block,
    Operand,
    Spelling,
    Statement,
    Symbol,
    Var,
    dtype_of,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import FLOAT64, Array, Opaque, Scalar, refreshed
from adtransform.primitives import arrays, effects, verbatim
from adtransform.primitives.base import Rule, RuleReader
from adtransform.primitives.journals import has_effects, route_through
from adtransform.runtime.helpers import Journal


@dataclass
class Pullback:
    """The function that vjp returns. It takes what it `captured`, then a cotangent's leaves."""

    block: Block
    result: Spelling
    captured: int
    seeds: list[str]  # how to get each leaf from the cotangent, {0}


PULLBACK = Symbol("pullback")
_MOST_ATTEMPTS = 2000
_MOST_TIDYINGS = 2  # attempts that only make the code shorter


@dataclass
class Translation:
    """`block` takes the values of `inputs`, and `result` spells the answer from its yields."""

    block: Block
    result: Spelling
    cx: Context
    pullback: Pullback | None = None
    journal: Var | None = None  # a parameter, if a dynamic site may rerun code that has effects
    misfits: Sequence[Spelling] = ()  # tests for inputs whose lengths it is not for
    lost_change: Location | None = None  # in `compiled`, one that is not made if the call raises

    @property
    def inputs(self) -> list[Input]:
        return self.cx.inputs.inputs

    @property
    def has_sites(self) -> bool:
        return any(s.op is verbatim.classify for s in self.block.walk_with_subprograms())

    def keep_journal(self) -> None:
        """Send the effects through a journal, so that a call can be run again."""
        if not self.journal and has_effects(self.block):
            self.journal = Var(Opaque(Journal), "journal")
            route_through(self.journal, self.block)

    @property
    def read_rule(self) -> RuleReader:
        return rule_reader(self.cx)


def rule_reader(cx: Context) -> RuleReader:
    def read(
        out: Builder,
        rule: Rule,
        args: Sequence[Any],
        attrs: Attrs,
        slope_of: Statement | None = None,
    ) -> Any:
        cx.slope_of = slope_of
        with cx.building(out):
            try:
                return cx.call_rule(rule, *args, **attrs)
            except (Unsupported, NeedsConstant) as failure:
                raise failure.error from None
            finally:
                cx.slope_of = None

    return read


def translate(
    request: requests.Request,
    arguments: Mapping[str, Any],
    hints: Hints,
    translator: Callable[[Hints, Mapping[str, Any]], Context] = Translator,
) -> Translation:
    cx, tidyings = translator(hints, arguments), 0
    for _ in range(_MOST_ATTEMPTS):
        effort, cx = cx.effort, translator(hints, arguments)
        cx.effort = effort  # the limit is on all attempts together
        try:
            with contextlib.suppress(Restart):
                if translation := _attempt_or_learn(cx, request, arguments):
                    tidyings += 1
                    if not cx.sharing.could_be_more or tidyings > _MOST_TIDYINGS:
                        return translation
            with contextlib.suppress(Restart):
                unrolling.follow_hints(cx)
        except DifferentiationError as error:
            if not (request.is_plain and hints.variant.is_live):
                raise
            return _refusing(cx, error)
        except RecursionError:
            raise DifferentiationError(
                "the calls or the objects in this function nest too deeply",
                cx.outermost,
                "Rewrite the recursion as a loop.",
            ) from None
    raise DifferentiationError(
        "the kinds of the values in this function never settle", cx.outermost, REWRITE_ADVICE
    )


def _refusing(cx: Context, error: DifferentiationError) -> Translation:
    """A program that only refuses, so that later calls need not translate to find that out."""
    out = Builder([each.var for each in cx.inputs.inputs])
    out.location = error.location
    verbatim.refuse(out, error)
    return Translation(out.finish([]), ("None", []), cx)


def _attempt_or_learn(
    cx: Context, request: requests.Request, arguments: Mapping[str, Any]
) -> Translation | None:
    try:
        try:
            try:
                return _attempt(cx, request, arguments)
            except ListsDiffer as differ:
                growing.learn(cx, differ)
        except NeedsConstant as need:
            _make_constant(cx, need)
    except (Unsupported, DifferentiationError) as failure:
        unrolling.retry(cx)
        if isinstance(failure, Unsupported):
            raise failure.error from None
        raise
    return None


def _make_constant(cx: Context, need: NeedsConstant) -> None:
    """Pin the inputs and the lists that the wanted values come from, or note that none is left."""
    hints, origins = cx.hints, cx.provenance(need.wanted)
    if shared := [cx.sharing.usages[var] for var in origins if var in cx.sharing.usages]:
        for usage in shared:  # inlined, it may show the constant
            usage.is_impure = True
        return
    inputs = cx.inputs.sources(origins) - hints.pinned
    lists = {site for var in origins for site in cx.facts.lists.get(var, ())}
    hints.pinned |= inputs
    if not hints.fix_lengths(lists) and not inputs:
        if need.place in hints.hopeless:
            raise need.error from None
        hints.hopeless.add(need.place)


def definition_site(function: Any) -> Location | None:
    while isinstance(function, requests.Request):
        function = function.primal
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code and Location(code.co_filename, code.co_name, code.co_firstlineno, 0, None, "", None)


def _attempt(cx: Context, request: requests.Request, arguments: Mapping[str, Any]) -> Translation:
    cx.frame = Frame("", Function(_attempt), None, set(), lambda _: None, None, is_rule=True)  # type: ignore[arg-type]
    cx.out.location = cx.outermost = definition_site(request)
    outcome = Outcome(cx) if request.is_plain else None
    reifier, template, pullback = outcome or Reifier(cx), "", None
    try:
        result = request.result(cx, arguments)
        if not outcome:
            global_state.publish_changes(cx)
        if outcome:
            template = outcome.spell(result)
        elif request.kind == "vjp":
            pullback, captured = _split_off(cx, result[1])
            held = reifier.arguments([PULLBACK, *captured], {})
            template = f"({reifier.text(result[0])}, {reifier.hole(functools.partial)}({held}))"
        else:
            template = reifier.text(result)
    except Raised as raised:
        emit_raise(cx, raised)
    except Unreachable:
        pass
    if outcome and not template:
        outcome.stop_short()
    block = cx.out.finish(variables(reifier.operands))
    block.statements[:0] = cx.inputs.prologue.current.statements
    global_state.reconcile(cx, block, protects_arguments=not outcome)
    unrolling.check(cx, block)
    translation = Translation(block, (template or "None", reifier.operands), cx, pullback)
    if outcome:
        outcome.check_copies(block)
        translation.lost_change = outcome.first_change
        cx.hints.has_acted |= translation.has_sites and any(map(acts, block.walk()))
    if translation.has_sites or cx.hints.variant.journaled or cx.hints.defers_cleanup:
        translation.keep_journal()
    return translation


def _kept_for_later(cx: Context, var: Var) -> Operand:
    """The caller may change an array, or a sparse matrix, before calling the pullback."""
    if is_changeable(var) and effects.is_inert(class_of(var)):
        return opaque.typed_call(cx, verbatim.compute, copy.deepcopy, [var], var.type)
    return cx.emit(arrays.snapshot, var) if is_array(var) else var


class _MeasuredOutside(Rewriter):
    """Hands a pullback lengths, so that no array is copied and kept only to be measured."""

    def __init__(self, pullback: Block, outer: Builder) -> None:
        super().__init__(Builder(pullback.params))
        self.outer, self.outside = outer, set(pullback.free_variables())
        self.lengths: dict[Size, Var] = {}

    def visit(self, statement: Statement) -> None:
        if statement.op is not DIM or statement.args[0] not in self.outside:
            self.keep(statement)
            return
        if (size := size_of(statement.result)) not in self.lengths:
            self.lengths[size] = length = self.outer.emit(DIM, *statement.args, **statement.attrs)
            length.hint = suggested_name(length)
        self.env[statement.result] = self.lengths[size]


def _split_off(cx: Context, pullback: requests.PullbackFunction) -> tuple[Pullback, list[Operand]]:
    like, seeds, spellings = pullback.outputs.leaves(), [], pullback.outputs.spellings("{0}")
    for position, leaf in enumerate(like):
        dtype = dtype_of(leaf.value) if dtype_of(leaf.value).kind in "fc" else FLOAT64
        if is_array(leaf.value):
            seeds.append(Var(Array(dtype, refreshed(leaf.value.type).shape), "d_value"))  # type: ignore[union-attr]
            spellings[position] = (
                f"{{1}}({spellings[position]}, {len(shape_of(leaf.value))}, np.{dtype.name})"
            )
        else:
            seeds.append(Var(Scalar(np.result_type(dtype, FLOAT64)), "d_value"))
            spellings[position] = f"{seeds[-1].type}({spellings[position]})"
    reifier = Reifier(cx)
    with cx.out.block(seeds) as block:
        template = reifier.text(pullback.on_leaves(seeds))
        block.yields = list(variables(reifier.operands))
    # With parameters of its own, the optimiser cannot look through them at the outer block.
    block, captured = closed_over(_MeasuredOutside(block, cx.out).run(block))
    kept = [_kept_for_later(cx, var) for var in captured]
    return Pullback(block, (template, reifier.operands), len(captured), spellings), kept
