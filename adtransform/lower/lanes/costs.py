"""Guess the time of a loop with and without lanes, in cheap operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container

from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import Block, Operand, Statement, Var, dtype_of, variables
from adtransform.lower import helpers, machine, vector_forms
from adtransform.lower.lanes.divergence import Divergence
from adtransform.lower.machine import Machine
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists
from adtransform.primitives.elementwise import Elementwise

_SHORT, _LONG, _LONGEST = 3, 32, 1000  # trips of a loop
_CALL, _FORM, _GATHER, _SCATTER, _TOTAL = 40, 25, 12, 24, 6
_START = 12  # of a vectorised loop, with its tests and its remainder
_IN_NUMPY = (helpers.numpy_function, helpers.python_power)


def _has_helper(statement: Statement, among: Container[helpers.Helper]) -> bool:
    return any(isinstance(x, helpers.Helper) and x in among for x in statement.args)


def _is_call(statement: Statement) -> bool:
    op = statement.op
    return (isinstance(op, Elementwise) and not op.cheap) or _has_helper(statement, _IN_NUMPY)


def _alone(statement: Statement) -> int:
    is_form = _has_helper(statement, helpers.VECTOR_FORMS.values())
    return _CALL if _is_call(statement) else _FORM if is_form else 1


def _is_argument(count: Operand) -> bool:
    """Whether it comes from integers that the caller gives. An unknown axis is not a short one."""
    if not isinstance(count, Var) or not count.definition:
        return True
    made = count.definition
    return made.op is not DIM and not made.blocks and all(map(_is_argument, variables(made.args)))


class Costs:
    """Compares the two versions of a loop. What each has hoisted is at hand in neither."""

    def __init__(self, out: Machine, wide: Block, plain: Block, varying: Divergence) -> None:
        self.out, self.plain, self.varying = out, plain, varying
        self.loop = wide.statements[-1]
        self.lanes: int = self.loop.attrs["lanes"]
        self.inside = control.defined_in(wide) | control.defined_in(plain)

    def lanes_pay(self) -> Operand:
        """A constant, unless it depends on how long the caller asks the inner loops to be."""
        guesses = {self.compare(lambda _: each) for each in (_SHORT, _LONG)}  # noqa: B023
        if len(guesses) == 1:
            return guesses.pop()
        return self.compare(lambda n: self.out.smaller(self.out.larger(n, 0), _LONGEST))

    def compare(self, guess: Callable[[Operand], Operand]) -> Operand:
        out, self.guess = self.out, guess
        group = out.product(self.wide(self.loop.blocks[0]), self.trips(self.loop, is_outer=True))
        alone = self.narrow(self.plain, is_outer=True)
        return out.do(ops.less, out.product(group, 3), out.product(alone, 2 * self.lanes))

    def trips(self, region: Statement, is_outer: bool = False) -> Operand:
        if region.op is not control.FOR or is_outer:
            return 1 if region.op is control.IF else _LONG
        start, stop = region.args[:2]
        if not variables([start, stop]):
            return max(stop - start, 0)
        is_given = isinstance(stop, Var) and stop not in self.inside and _is_argument(stop)
        return self.guess(stop) if is_given and not isinstance(start, Var) else _LONG

    def narrow(self, block: Block, is_outer: bool = False) -> Operand:
        out, terms = self.out, []
        for statement in block.statements:
            is_branch, trips = statement.op is control.IF, self.trips(statement, is_outer)
            arms = [self.narrow(inner, is_outer and is_branch) for inner in statement.blocks]
            if "is_vectorised" in statement.attrs:
                trips = out.do(ops.floor_divide, out.sum(trips, self.lanes - 1), self.lanes)
                terms.append(_START)
            each = functools.reduce(out.larger, arms) if arms else 0
            terms.append(out.product(trips, each) if arms else _alone(statement))
        return self.total(terms)

    def wide(self, block: Block) -> Operand:
        out, terms = self.out, []
        for statement in block.statements:
            if not (arms := [*map(self.wide, statement.blocks)]):
                terms.append(self.in_lanes(statement))
                continue
            is_apart = self.varying.diverges(statement)
            each = out.sum(*arms) if is_apart else functools.reduce(out.larger, arms)
            terms.append(out.product(self.trips(statement), each))
            if is_apart and statement.op in control.LOOPS:  # lanes wait for the slowest
                terms.append(out.do(ops.floor_divide, terms[-1], 2))
        return self.total(terms)

    def total(self, terms: list[Operand]) -> Operand:
        return self.out.sum(sum(x for x in terms if not isinstance(x, Var)), *variables(terms))

    def in_lanes(self, statement: Statement) -> int:
        op, args, varying = statement.op, statement.args, self.varying
        if isinstance(op, lists.ListOp):
            is_apart = any(x in varying.ragged for x in variables(args[:1])) or (
                op in (lists.get, lists.put) and args[-1] in varying
            )
            return _SCATTER if is_apart else 2
        if vector_forms.exists(self.out, statement):
            return _FORM
        if op not in (machine.read, machine.write, machine.add_to):
            is_repeated = _is_call(statement) and any(arg in varying for arg in args)
            return _alone(statement) * (self.lanes if is_repeated else 1)
        is_own, parts = varying.is_private(args[0]), 1 + (dtype_of(args[0]).kind == "c")
        if args[-1] not in varying and (parts == 1 or not is_own):
            return 1 if is_own or op is machine.read else _TOTAL
        if not is_own and parts == 1 and varying.is_consecutive(args[-1]):
            return 1
        return parts * (_GATHER if op is machine.read else _SCATTER)
