"""Replace each request for a derivative with the code that computes it, innermost first.

An inner derivative is ordinary code by the time the outer one is taken, so their perturbations
cannot be confused.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from adtransform.analysis.aliases import Aliases
from adtransform.autodiff import checkpoints
from adtransform.autodiff.custom import MapExpander
from adtransform.autodiff.linearize import linearize
from adtransform.autodiff.naming import derivative_variable
from adtransform.autodiff.residuals import Taping
from adtransform.autodiff.transpose import transpose
from adtransform.autodiff.usage import track_usage
from adtransform.autodiff.vector_mode import vectorize
from adtransform.autodiff.zeros import guard_zeros
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Statement, Var, is_array, type_of
from adtransform.ir.units import has_calls
from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import RuleReader
from adtransform.primitives.steering import unrecorded


@dataclass
class Tools:
    """What the driver lends to this pass from the layers beside it."""

    read_rule: RuleReader
    simplify: Callable[[Block], Block]  # so that a slope that recurs is recorded once
    finish: Callable[[Block], Block]  # all the passes, for the derivative of a unit
    taping: Taping
    hasty: bool  # whether doubtful guards may be left out; see zeros.py
    lean: bool  # and those that are seldom needed
    was_hasty: bool = False  # set once one has been


def has_requests(block: Block) -> bool:
    return any(statement.op in control.REQUESTS for statement in block.walk())


def expand_innermost(function: Block, tools: Tools) -> Block:
    return _Expander(function, tools).run(function)


class _Expander(Rewriter):
    def __init__(self, function: Block, tools: Tools) -> None:
        super().__init__(Builder(function.params))
        self.aliases, self.tools = Aliases(function), tools

    def visit(self, statement: Statement) -> None:
        if statement.op not in control.REQUESTS or has_requests(statement.blocks[0]):
            self.keep(statement)
            return
        aliases, attrs, args = self.aliases, statement.attrs, self.values(statement.args)
        tools, read_rule = self.tools, self.tools.read_rule
        body = checkpoints.isolate(statement.blocks[0], aliases)
        count, reverse = len(body.params), statement.op is control.REVERSE
        values_first = reverse or attrs.get("values_first", False)
        block = linearize(body, attrs["outputs"], aliases, read_rule, values_first, tools.finish)
        if reverse:
            seeds = [
                derivative_variable(Var(type_of(value)))
                for value in body.yields[: attrs["outputs"]]
            ]
            block = transpose(tools.simplify(block), seeds, aliases, read_rule, tools.taping)
        elif any(inner.op is control.LINEAR for inner in block.walk()):
            block = MapExpander(Builder(block.params)).run(block)
        # Any other derivative's NaN could get lost, in a comparison for one.
        hasty = tools.hasty and attrs.get("is_returned", False)
        has_doubts = False
        # A guard cannot see across a call, so there every NaN is left to the careful code.
        if not attrs.get("is_unguarded") and not has_calls(block):
            block, has_doubts = guard_zeros(
                block, count, attrs["sparse"], reverse, aliases, hasty, tools.lean
            )
        tools.was_hasty |= hasty and has_doubts
        if has_doubts and not hasty:
            block = track_usage(block, block.params[count:], aliases, read_rule)
        if attrs.get("batched"):
            derivatives = statement.results[len(body.yields) :]
            block.yields = block.yields[len(body.yields) :]
            self.bind(derivatives, vectorize(self, block, args, count, aliases))
        else:
            self.bind(block.params, args)
            self.bind(statement.results, self.inline(block))


def drop_steering(function: Block) -> Block:
    """Remove what only steered differentiation, once there is none left to do."""
    return _Unwrapper(Builder(function.params)).run(function)


class _Unwrapper(Rewriter):
    def visit(self, statement: Statement) -> None:
        args = self.values(statement.args)
        if statement.op is control.CUSTOM:
            self.bind(statement.blocks[0].params, args)
            values = self.inline(statement.blocks[0])
            copies = [self.out.emit(arrays.snapshot, v) if is_array(v) else v for v in values]
            self.bind(statement.results, copies)
        elif statement.op is arithmetic.twin:
            exact = self.out.emit(arrays.snapshot, args[1]) if is_array(args[1]) else args[1]
            self.bind(statement.results, [exact])
        elif statement.op is unrecorded:
            return
        elif statement.op is arrays.hold and is_array(args[0]):
            self.keep(statement).op = arrays.snapshot
        elif statement.op in (arrays.hold, arrays.loose_view):
            self.bind(statement.results, args[:1])
        else:
            self.keep(statement)
