"""Keep NaN and infinite slopes of unused values out of the derivative.

An entry that is not selected, not used or not seeded has a derivative of exactly zero, and zero
times an infinite slope is NaN. This pass follows such structural zeros through each chain of
products, and discards NaN at the chain's end wherever the chain's start was zero:

    d_y = where(x > 0, d, 0)
    d_x = d_y / x            =>     d_x = discard_nan(d_y / x, x > 0)

A zero that is computed along the chain absorbs nothing, so cbrt(x)**3 at 0 stays NaN.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    UNDEFINED,
    Block,
    Operand,
    Statement,
    Var,
    is_array,
    shape_of,
    type_of,
)
from adtransform.ir.types import Flavor, Scalar
from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import Linearity, Primitive
from adtransform.primitives.elementwise import MATH, OPERATOR, Elementwise

_SUMS = (arithmetic.add, arithmetic.subtract)
_PRODUCTS = (arithmetic.multiply, arithmetic.divide)


class Zeros(enum.IntEnum):
    NONE = 0
    UNUSED = 1  # guarded against slopes that come from a singular function
    DISCARDED = 2  # the function dropped these entries, perhaps for being NaN: always guarded


def guard_zeros(
    block: Block, seeds: Sequence[Var], sparse: bool, reverse: bool, outer: Aliases
) -> Block:
    aliases = Aliases(block, outer)
    guard = _Guard(block, Activity(block, aliases, seeds), aliases, reverse)
    guard.find_zeros(block, seeds if sparse else [])
    return guard.run(block)


def _may_be_singular(operand: Operand, depth: int = 8) -> bool:
    """Whether a factor can be infinite or NaN though the function's inputs are finite."""
    statement = operand.definition if isinstance(operand, Var) else None
    if not statement or not depth or not isinstance(statement.op, Elementwise):
        return False
    op = statement.op
    if op.linearity is Linearity.FLAT:
        return False
    if _raises_instead(statement) or op.total or op.linearity is not Linearity.NONE:
        return any(_may_be_singular(arg, depth - 1) for arg in statement.args)
    last = statement.args[-1]
    if not isinstance(last, Var) and (op is arithmetic.divide or last in range(100)):
        return _may_be_singular(statement.args[0], depth - 1)
    return True


def _raises_instead(statement: Statement) -> bool:
    style = statement.attrs.get("style", OPERATOR)
    kinds = map(type_of, statement.args[-1:])
    python = all(isinstance(kind, Scalar) and kind.flavor is Flavor.PYTHON for kind in kinds)
    return style == MATH or (style == OPERATOR and python and statement.op is arithmetic.divide)


class _Guard(Rewriter):
    def __init__(self, block: Block, activity: Activity, aliases: Aliases, reverse: bool) -> None:
        super().__init__(Builder(block.params))
        self.is_linear, self.aliases, self.reverse = activity.is_varied, aliases, reverse
        self.zeros: dict[Var, Zeros] = defaultdict(lambda: Zeros.NONE)
        # For each link of a chain: its value before cleaning, its gate, and whether it needs it.
        self.chains: dict[Var, tuple[Operand, Operand, bool]] = {}

    def level(self, operand: Operand) -> Zeros:
        if not self.is_linear(operand) or self.aliases.is_memory(operand):
            return Zeros.UNUSED
        return self.zeros[operand]

    def find_zeros(self, block: Block, sparse: Sequence[Var]) -> None:
        self.zeros.update((var, Zeros.UNUSED) for var in sparse)
        flows = [
            (s, t) for s, t in control.flows(block) if self.is_linear(t) and s is not UNDEFINED
        ]
        statements = [
            s
            for s in block.walk()
            if not control.is_control(s) and s.results and self.is_linear(s.results[0])
        ]
        previous = None
        while previous != (previous := sum(self.zeros.values())):
            for statement in statements:
                self.zeros[statement.results[0]] = self.level_after(statement)
            for source, target in flows:
                from_branch = target.definition and target.definition.op is control.IF
                dropped = self.reverse and from_branch and not self.is_linear(source)
                level = Zeros.DISCARDED if dropped else self.level(source)
                self.zeros[target] = max(self.zeros[target], level)

    def level_after(self, statement: Statement) -> Zeros:
        op, data = statement.op, data_operands(statement)
        levels = [self.level(arg) for arg in data if self.is_linear(arg)] or [Zeros.NONE]
        if op is arithmetic.discard_nan or (op is arithmetic.where and len(levels) == 1):
            return Zeros.DISCARDED if self.reverse else Zeros.UNUSED
        if op in _SUMS:
            return max(levels) if min(levels) else Zeros.NONE
        if op in (arrays.pack, arrays.concatenate):
            return max(map(self.level, data))
        dense = isinstance(op, Primitive) and op.linearity is Linearity.EACH and op not in _PRODUCTS
        return Zeros.NONE if dense else max(levels)

    def visit(self, statement: Statement) -> None:
        op, out = statement.op, self.out
        linear = [arg for arg in data_operands(statement) if self.is_linear(arg)]
        if not isinstance(op, Elementwise) or not linear or not self.level(statement.result):
            self.keep(statement)
            return
        result = statement.result
        if op in (arithmetic.where, arithmetic.discard_nan):
            new = self.keep(statement)
            if op is arithmetic.discard_nan:
                self.chains[result] = new.result, new.args[1], False
            elif (
                len(linear) == 1
                and self.zeros[linear[0]] is Zeros.NONE
                and linear[0] is statement.args[1]
            ):
                self.chains[result] = new.result, new.args[0], False
            return
        links = [self.link(arg) for arg in linear]
        gate = links[0][1]
        if any(other is not gate for _, other, _ in links):
            self.keep(statement)
            return
        raw = {arg: value for arg, (value, _, _) in zip(linear, links)}
        args = [raw[arg] if self.is_linear(arg) else self.value(arg) for arg in statement.args]
        spoils = op in _PRODUCTS and self.may_spoil(statement)
        dirty = spoils or any(flag for _, _, flag in links)
        value = self.restate(statement, args, self.cloned([result])).result
        self.chains[result] = value, gate, dirty
        if dirty:
            value.name = None
            if spoils:
                out.add(arithmetic.discard_nan, [value, gate], self.cloned([result]))
            else:
                self.keep(statement)

    def link(self, var: Var) -> tuple[Operand, Operand, bool]:
        if var in self.chains:
            return self.chains[var]
        value = self.value(var)
        if self.aliases.is_memory(var):
            return value, self.out.emit(arrays.snapshot, value), False
        # A number that was spread over an array is zero everywhere or nowhere.
        spread = value.definition if is_array(value) else None
        if spread and spread.op is arrays.broadcast and not shape_of(spread.args[0]):
            return value, spread.args[0], False
        return value, value, False

    def may_spoil(self, product: Statement) -> bool:
        (factor,) = [arg for arg in product.args if not self.is_linear(arg)] or [None]
        if not isinstance(factor, Var):
            return False
        result = product.result
        if self.zeros[result] is Zeros.DISCARDED or (self.reverse and is_array(factor)):
            return True
        divides = product.op is arithmetic.divide and not _raises_instead(product)
        return divides or _may_be_singular(factor)
