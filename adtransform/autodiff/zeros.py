"""Keep NaN and infinite slopes of unused values out of the derivative.

An entry that is not selected, not used or not seeded has a derivative of exactly zero, and zero
times an infinite slope is NaN. This pass follows such structural zeros through each chain of
products, and discards NaN at the chain's end wherever the chain's start was zero:

    d_y = where(x > 0, d, 0)
    d_x = d_y / x            =>     d_x = discard_nan(d_y / x, x > 0)

A zero that is computed along the chain absorbs nothing, so cbrt(x)**3 at 0 stays NaN.

Where a chain starts from memory, a branch or a sum, its start may itself be a computed zero. A
guard against an infinite slope is then *doubtful*, and `usage.py` has to settle it. That is costly
and seldom matters, so *hasty* code leaves such guards out, and its NaN sends the call to code
that has them. If it is *lean*, as NumPy code is, it also has none on unused entries whose factor is
finite for finite inputs: there each guard is a pass over an array, and one over the result is less.
"""

from __future__ import annotations

import enum
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    UNDEFINED,
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    is_array,
    shape_of,
    type_of,
    variables,
)
from adtransform.ir.types import Flavor, Scalar
from adtransform.primitives import arithmetic, arrays, indexing, lists
from adtransform.primitives.base import Linearity, Primitive
from adtransform.primitives.elementwise import MATH, OPERATOR, Elementwise

_SUMS = (arithmetic.add, arithmetic.subtract)
_PRODUCTS = (arithmetic.multiply, arithmetic.divide)


class Zeros(enum.IntEnum):
    NONE = 0
    UNUSED = 1  # guarded against slopes that come from a singular function
    DISCARDED = 2  # the function dropped these entries, perhaps for being NaN: always guarded


def guard_zeros(
    block: Block, count: int, sparse: bool, reverse: bool, outer: Aliases, hasty: bool, lean: bool
) -> tuple[Block, bool]:
    """The block's seeds follow `count` other parameters. Also says if a guard was doubtful."""
    guard = _Guard(block, count, Aliases(block, outer), reverse, hasty, hasty and lean)
    guard.find_zeros(block, block.params[count:] if sparse else [])
    return guard.run(block), guard.has_doubts


def where_open(out: Builder, gate: Operand, value: Operand) -> Operand:
    return out.emit(arithmetic.where, out.emit(arithmetic.not_equal, gate, 0), value, 0.0)


def _may_be_singular(
    operand: Operand, recorded: Mapping[Var, Sequence[Operand]], depth: int = 8
) -> bool:
    """Whether a factor can be infinite or NaN though the function's inputs are finite."""
    if not isinstance(operand, Var) or not depth:
        return False
    statement = operand.definition
    sources = recorded.get(operand, ())
    if statement and isinstance(op := statement.op, Elementwise):
        last = statement.args[-1]
        is_tame = not isinstance(last, Var) and (op is arithmetic.divide or last in range(100))
        if op.linearity is Linearity.FLAT:
            return False
        is_tame = is_tame or op.total or _raises_instead(statement)
        if op.linearity is Linearity.NONE and not is_tame:
            return True
        sources = statement.args
    return any(_may_be_singular(source, recorded, depth - 1) for source in sources)


def _recorded_values(block: Block) -> dict[Var, list[Operand]]:
    """What the forward sweep put in each tape, copy or result that the reverse sweep reads."""
    found: dict[Var, list[Operand]] = defaultdict(list)
    for statement in block.walk():
        op, args = statement.op, statement.args
        if op is control.IF:
            for position, result in enumerate(statement.results):
                found[result] += [arm.yields[position] for arm in statement.blocks]
        elif statement.role is Role.PARTIAL and op in (lists.append, indexing.store):
            found[args[0]].append(args[1])
        elif op in (lists.pop, indexing.load, arrays.snapshot):
            found[statement.result].append(args[0])
    return found


def _raises_instead(statement: Statement) -> bool:
    style = statement.attrs.get("style", OPERATOR)
    kinds = map(type_of, statement.args[-1:])
    python = all(isinstance(kind, Scalar) and kind.flavor is Flavor.PYTHON for kind in kinds)
    return style == MATH or (style == OPERATOR and python and statement.op is arithmetic.divide)


def _divides(product: Statement) -> bool:
    return product.op is arithmetic.divide and not _raises_instead(product)


class _Guard(Rewriter):
    def __init__(
        self, block: Block, count: int, aliases: Aliases, reverse: bool, hasty: bool, lean: bool
    ) -> None:
        super().__init__(Builder(block.params))
        self.block, self.point, self.aliases = block, block.params[:count], aliases
        self.activity = Activity(block, aliases, block.params[count:])
        self.is_linear, self.reverse, self.hasty = self.activity.is_varied, reverse, hasty
        self.lean, self.has_doubts = lean, False
        self.doubted: set[Var] = set()  # the links of chains from a doubtful guard onwards
        self.zeros: dict[Var, Zeros] = defaultdict(lambda: Zeros.NONE)
        # For each link of a chain: its value before cleaning, its gate, and whether it needs it.
        self.chains: dict[Var, tuple[Operand, Operand, bool]] = {}
        self.starts: dict[Var, Var] = {}  # the derivative that each gate stands for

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
                self.chains[result] = new.result, self.narrowed(new.args[1], linear[0]), False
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
        # A later guard would discard the NaN of a doubtful one as well.
        is_in_doubt = not self.doubted.isdisjoint(linear)
        is_doubtful = spoils and (is_in_doubt or self.is_doubtful(statement, gate))
        self.doubted.update([result] * (is_in_doubt or is_doubtful))
        self.has_doubts |= is_doubtful
        if spoils and self.lean and self.is_seldom_needed(statement):
            self.has_doubts, spoils = True, False
        spoils = spoils and not (is_doubtful and self.hasty)
        dirty = spoils or any(flag for _, _, flag in links)
        value = self.restate(statement, args, self.cloned([result])).result
        self.chains[result] = value, gate, dirty
        if dirty:
            value.name = None
            if spoils:
                attrs = {"doubtful": True} if is_doubtful else {}
                out.add(arithmetic.discard_nan, [value, gate], self.cloned([result]), attrs=attrs)
            else:
                self.keep(statement)

    def narrowed(self, gate: Operand, guarded: Var) -> Operand:
        """An inner derivative's gate, closed as well wherever this derivative was dropped."""
        if self.zeros[guarded] is not Zeros.DISCARDED:
            return gate
        own = self.link(guarded)[1]
        with self.out.acting(Role.TANGENT):
            both = where_open(self.out, gate, own)
        if own in self.starts:
            self.starts.update((each, self.starts[own]) for each in variables([both]))
        return both

    def link(self, var: Var) -> tuple[Operand, Operand, bool]:
        if var in self.chains:
            return self.chains[var]
        gate = value = self.value(var)
        spread = defined_by(value, arrays.broadcast)
        if self.aliases.is_memory(var):
            gate = self.out.emit(arrays.snapshot, value)
        elif spread and not shape_of(spread.args[0]):
            gate = spread.args[0]  # a number that was spread is zero everywhere or nowhere
        self.starts.update((each, var) for each in variables([gate]))
        return value, gate, False

    @functools.cached_property
    def may_vanish(self) -> Callable[[Operand], bool]:
        """Whether a derivative has passed a factor that can be zero at one point alone."""
        moves = self.activity.starting_at(self.point).is_varied
        scaled = [
            result
            for s in self.block.walk()
            if not control.is_control(s) and getattr(s.op, "linearity", None) is not Linearity.JOINT
            if any(map(self.is_linear, s.args))
            and any(moves(arg) and not self.is_linear(arg) for arg in s.args)
            for result in s.results
        ]
        return self.activity.starting_at(scaled).is_varied

    @functools.cached_property
    def recorded(self) -> dict[Var, list[Operand]]:
        return _recorded_values(self.block)

    def is_singular(self, product: Statement) -> bool:
        factors = [arg for arg in product.args if not self.is_linear(arg)]
        return _divides(product) or any(_may_be_singular(f, self.recorded, 12) for f in factors)

    def is_doubtful(self, product: Statement, gate: Operand) -> bool:
        is_singular = self.is_singular(product)
        return is_singular and isinstance(gate, Var) and self.may_vanish(self.starts.get(gate))

    def is_seldom_needed(self, product: Statement) -> bool:
        """Whether a guard acts only on a NaN or an infinity in data that was merely not used."""
        is_data = len(variables(product.args)) == 2 and not self.is_singular(product)
        return is_data and self.zeros[product.result] is Zeros.UNUSED

    def may_spoil(self, product: Statement) -> bool:
        (factor,) = [arg for arg in product.args if not self.is_linear(arg)] or [None]
        if not isinstance(factor, Var):
            is_zero_divisor = product.op is arithmetic.divide and factor == 0
            return is_zero_divisor or (isinstance(factor, float) and not math.isfinite(factor))
        result = product.result
        if self.zeros[result] is Zeros.DISCARDED or (self.reverse and is_array(factor)):
            return True
        return _divides(product) or _may_be_singular(factor, {})
