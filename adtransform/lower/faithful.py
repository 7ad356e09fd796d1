"""Forms of arithmetic that round as Python and NumPy do, for what `decisions.py` finds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adtransform.ir.nodes import Operand, Statement, Var, dtype_of, is_array, shape_of
from adtransform.ir.types import FLOAT64
from adtransform.lower import machine
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays
from adtransform.primitives.base import Primitive, holes
from adtransform.primitives.elementwise import MATH, OPERATOR, Elementwise
from adtransform.primitives.matmul import Matmul, matmul
from adtransform.runtime import native_numpy

_SHORTCUT_POWERS = (2, 1, 0.5, -1)  # of arrays, for which NumPy does not call pow either
_FEWEST_PAIRWISE_TERMS = 8


class _OrderedSum(Primitive):
    """Not a Reduction, so that it is not fused."""


ordered_sum, ordered_product = _OrderedSum("ordered_sum"), Matmul("ordered_product")


def replacement(statement: Statement) -> Primitive | None:
    """The operation that adds in NumPy's order, if this is a sum or a product that has one."""
    if statement.op not in (arrays.total, matmul) or dtype_of(statement.result).char not in "fd":
        return None
    args = statement.args
    if not all(dtype_of(a) == dtype_of(statement.result) and shape_of(a) for a in args):
        return None
    if statement.op is arrays.total:
        return ordered_sum
    return ordered_product if all(len(shape_of(arg)) <= 2 for arg in args) else None


def needs_arrays(statement: Statement) -> bool:
    """Whether it would round differently if it were done on numbers, one after another."""
    if statement.op is arrays.total and replacement(statement):
        count = arrays.element_count(shape_of(statement.args[0]))
        return not isinstance(count, int) or count >= _FEWEST_PAIRWISE_TERMS
    return statement.op is matmul and replacement(statement) is not None


def _has_loop(ufunc: object, code: str) -> bool:
    """Whether it is NumPy's, with a loop whose operands and result all have this type code."""
    if not isinstance(ufunc, np.ufunc) or vars(np).get(ufunc.__name__) is not ufunc:
        return False
    return f"{code * ufunc.nin}->{code}" in ufunc.types


def elementwise(out: Machine, statement: Statement, args: Sequence[Operand]) -> Operand | None:
    """One element, or None if the usual form is right. `args` have the type of the result."""
    op, dtype = statement.op, dtype_of(statement.result)
    assert isinstance(op, Elementwise)
    if op.cheap or op.name == "sqrt" or dtype.char not in "fd":
        return None
    if any(dtype_of(arg) != dtype for arg in args):
        return None

    def call(template: str, helper: object) -> Operand:
        template = template.replace("...", f"{holes(len(args), 1)},")
        return out.emit(
            machine.formula, helper, *args, template=template, type=number(dtype), safe=True
        )

    style = statement.attrs.get("style", OPERATOR)
    is_pythons = style == MATH or (
        style == OPERATOR and op.written and not any(map(is_array, statement.args))
    )
    exponent = None if isinstance(args[-1], Var) else args[-1]
    if op is ops.power and is_pythons:
        if exponent == 2 and dtype == FLOAT64:
            return call("{0}({1})", native_numpy.python_square)
        return call("{0}(...)", native_numpy.python_power)
    if is_pythons or (op is ops.power and exponent in _SHORTCUT_POWERS):
        return None
    if not _has_loop(op.ufunc, dtype.char):
        return None
    return call(f"{{0}}({op.ufunc.__name__!r}, (...))", native_numpy.numpy_function)
