"""Find the shortcuts whose test is an array: `np.where(x == 0, 1, f(x))`, `y[x != 0] = ...`.

The general arm is the same code with a mask that meets no equality.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.ir import sizes
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Var,
    defined_by,
    identity,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.types import is_inexact
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import call_quietly
from adtransform.primitives.elementwise import Elementwise

_COMPARISONS = (ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal)
_SELECTIONS = (indexing.load, indexing.gather, arrays.copy, arrays.snapshot)


def steered_by(test: Statement, block: Block) -> tuple[list[Statement], int]:
    """The statements up to the last that a mask steers, and the position after that one.

    They begin with the formulas that an arm was computed by beforehand, whose slopes count too.
    """
    first = last = block.statements.index(test)
    steered, lengths = {test.result}, set[sizes.Unknown]()
    for position, statement in enumerate(block.statements[first + 1 :], first + 1):
        if statement.reads(steered):
            last = position
            if statement.op is indexing.gather:
                lengths |= _lengths(statement.result) - _lengths(statement.args[0])
            steered.update(
                var
                for var in statement.results
                if not is_inexact(var.type) or _lengths(var) & lengths
            )
    statements = block.statements[first : last + 1]
    wanted = set(Block([], statements, []).free_variables()) - {*variables(test.args)}
    for earlier in reversed(block.statements[:first]):
        operands = variables(earlier.args)
        is_formula = isinstance(earlier.op, Elementwise) and is_inexact(earlier.result.type)
        is_intact = not any(var.mutable for var in (*earlier.results, *operands))
        if is_formula and is_intact and earlier.result in wanted:
            statements.insert(0, earlier)
            wanted.update({*operands} - {*variables(test.args)})
    return statements, last + 1


def _lengths(var: Var) -> set[sizes.Unknown]:
    return (
        {atom for size in shape_of(var) for atom in sizes.atoms(size)} if is_array(var) else set()
    )


def is_a_guard(
    test: Statement, statements: Sequence[Statement], function: Block, activity: Activity
) -> bool:
    """Whether it plainly keeps the general arm from a pole, so that no trial is needed."""
    return _meets_a_pole(test, statements) or _is_guarded_twice(
        test, statements, function, activity
    )


def _meets_a_pole(test: Statement, statements: Sequence[Statement]) -> bool:
    """Follows the entries that meet the equality, or finds them simply replaced."""
    constants = [arg for arg in test.args if not isinstance(arg, Var)]
    known = {var: np.float64(np.real(c)) for c in constants for var in variables(test.args)}
    is_generic = {test.result: test.op is ops.not_equal}
    for statement in statements:
        op, args = statement.op, statement.args
        values = [known.get(arg) if isinstance(arg, Var) else arg for arg in args]
        is_masked = [isinstance(arg, Var) and arg in is_generic for arg in args]
        if op in (ops.invert, ops.logical_not) and is_masked[0]:
            is_generic[statement.result] = not is_generic[args[0]]
        elif op is ops.where and is_masked[0]:
            general, special = values[1:] if is_generic[args[0]] else values[:0:-1]
            if general is not None and special is not None and general != special:
                return True
        elif op is indexing.store and any(is_masked[2:]):
            is_special = not is_generic[args[is_masked.index(True, 2)]]
            if is_special and None not in values[:2] and values[0] != values[1]:
                return True
        elif op in _SELECTIONS and values[0] is not None:
            known[statement.result] = values[0]
        elif op is ops.divide and values[1] == 0:
            return True
        elif op is ops.multiply and 0 in values:
            known[statement.result] = np.float64(0)
        elif (
            isinstance(op, Elementwise) and is_inexact(statement.result.type) and None not in values
        ):
            known[statement.result] = value = call_quietly(op.ufunc, *values)
            if not np.isfinite(value) or (op.name == "sqrt" and value == 0):
                return True
    return False


def _is_guarded_twice(
    test: Statement, statements: Sequence[Statement], function: Block, activity: Activity
) -> bool:
    """As in `where(d == 0, 0, x / where(d > 0, d, 1))`, whose arm has its own guard."""
    twins = [
        other.result
        for other in function.walk()
        if other.op in _COMPARISONS and other is not test and _are_same(other.args, test.args)
    ]
    reached = set(twins)
    for statement in function.walk() if twins else ():
        if not statement.blocks and not reached.isdisjoint(variables(statement.args)):
            reached.update(statement.results or variables(statement.args[:1]))
    guarded = activity.starting_at([var for var in reached if is_inexact(var.type)])
    return any(guarded.is_varied(arg) for each in statements for arg in _singular_operands(each))


def _singular_operands(statement: Statement) -> Sequence[Operand]:
    """Those that a guard may keep from a pole."""
    if statement.op is ops.divide:
        return statement.args[1:]
    is_singular = isinstance(statement.op, Elementwise) and statement.op.partials is not None
    return statement.args if is_singular else ()


def _are_same(first: Sequence[Operand], second: Sequence[Operand], depth: int = 8) -> bool:
    """Whether the operands are computed alike. Repeated expressions are not yet merged."""

    def is_same(a: Operand, b: Operand) -> bool:
        if identity(a) == identity(b) or not (isinstance(a, Var) or isinstance(b, Var)):
            return bool(a == b)
        own = a.definition if isinstance(a, Var) else None
        other = defined_by(b, own.op) if own and depth else None
        return bool(own and other and not own.blocks and _are_same(own.args, other.args, depth - 1))

    return len(first) == len(second) and all(map(is_same, first, second))
