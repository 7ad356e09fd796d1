"""Forms of arithmetic that round as Python and NumPy do, for what `decisions.py` finds."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.analysis.decisions import FEWEST_PAIRWISE_TERMS
from adtransform.ir.nodes import Operand, Statement, Var, dtype_of, is_array, numeric_type, shape_of
from adtransform.ir.types import FLOAT64
from adtransform.lower import helpers, machine
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays
from adtransform.primitives.base import Primitive, holes
from adtransform.primitives.elementwise import MATH, OPERATOR, Elementwise
from adtransform.primitives.matmul import Matmul, matmul

_SHORTCUT_POWERS = (2, 1, 0.5, -1)  # of arrays, for which NumPy does not call pow either


class WholeArray(Primitive):
    """One call of NumPy's loop for `ufunc`, which is not fused with anything."""

    def __init__(self, ufunc: Any) -> None:
        super().__init__(f"whole_{ufunc.__name__}")
        self.ufunc = ufunc


class _OrderedSum(Primitive):
    """Not a Reduction, so that it is not fused."""


ordered_sum, ordered_product = _OrderedSum("ordered_sum"), Matmul("ordered_product")
_whole_array = functools.cache(WholeArray)


def replacement(statement: Statement) -> Primitive | None:
    """The operation that has NumPy's own loop do this one, if there is any."""
    op = statement.op
    if isinstance(op, Elementwise) and _differs(op) and not _is_shortcut(op, statement.args):
        result = numeric_type(statement.result)
        is_plain = all(a.type == result for a in statement.args if is_array(a))
        if result.shape and is_plain and _has_loop(op.ufunc, result.dtype.char):
            return _whole_array(op.ufunc)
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
        return not isinstance(count, int) or count >= FEWEST_PAIRWISE_TERMS
    return statement.op is matmul and replacement(statement) is not None


def _has_loop(ufunc: Any, code: str) -> bool:
    """Whether it is NumPy's, with a loop whose operands and result all have this type code."""
    is_numpys = vars(np).get(ufunc.__name__) is ufunc and code in "fd"
    return is_numpys and f"{code * getattr(ufunc, 'nin', 0)}->{code}" in getattr(ufunc, "types", ())


def _differs(op: Elementwise) -> bool:
    """Whether two right implementations can round differently."""
    return not op.cheap and op.name != "sqrt"


def _is_shortcut(op: Elementwise, args: Sequence[Operand]) -> bool:
    return op is ops.power and not isinstance(args[-1], Var) and args[-1] in _SHORTCUT_POWERS


def elementwise(out: Machine, statement: Statement, args: Sequence[Operand]) -> Operand | None:
    """One element, or None if the usual form is right. `args` have the type of the result."""
    op, dtype = statement.op, dtype_of(statement.result)
    assert isinstance(op, Elementwise)
    if not _differs(op) or dtype.char not in "fd":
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
            return call("{0}({1})", helpers.python_square)
        return call("{0}(...)", helpers.python_power)
    if is_pythons or _is_shortcut(op, args):
        return None
    if not _has_loop(op.ufunc, dtype.char):
        return None
    return call(f"{{0}}({op.ufunc.__name__!r}, (...))", helpers.numpy_function)
