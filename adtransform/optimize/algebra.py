"""Identities on single statements.

The user's arithmetic is only folded where the result is the same to the last bit. Generated
arithmetic is also regrouped, and its literal zeros are structural, so they absorb anything.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    UNDEFINED,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    numeric_type,
    shape_of,
    variables,
)
from adtransform.ir.types import Flavor, Scalar
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.elementwise import NATIVE, NUMPY, Elementwise, decided


def is_literal(operand: Operand, *values: float) -> bool:
    is_number = not isinstance(operand, Var) and isinstance(types.type_of_value(operand), Scalar)
    return is_number and (not values or operand in values)


def source(operand: Operand, *of: Any) -> Statement | None:
    """The statement that defines `operand`, if what it read is still there to be read again."""
    statement = defined_by(operand, *of)
    changes = statement and (operand.mutable or any(v.mutable for v in variables(statement.args)))
    return None if changes else statement


def _is_zero(operand: Operand) -> bool:
    return is_literal(operand, 0) or bool(source(operand, arrays.zeros))


def simplified(out: Builder, statement: Statement, args: Sequence[Operand]) -> Operand:
    """Something simpler that can stand for the statement's result, or None."""
    op, result = statement.op, statement.result
    if any(arg is UNDEFINED for arg in args):
        return None
    if op is DIM:
        found = out.measurer(args[0], statement.attrs["axis"]) if is_array(args[0]) else None
        is_best = found is None or (found[0] is args[0] and found[1] == statement.attrs["axis"])
        constant = isinstance(shape_of(args[0])[statement.attrs["axis"]], int)
        return None if is_best and not constant else out.dim(args[0], statement.attrs["axis"])
    if isinstance(op, Elementwise):
        known = decided(op, args, statement.attrs, result.type)
        if known is not None and not is_array(result):
            return known
        rewrite = _exact if statement.role is Role.PRIMAL else _regrouped
        found = rewrite(out, statement, args)
        return _without_broadcasts(out, statement, args) if found is None else found
    if op is arrays.total and statement.role is not Role.PRIMAL and _negated(args[0]) is not None:
        return out.emit(ops.negative, out.emit(op, _negated(args[0]), **statement.attrs))
    if (
        op is indexing.load
        and not statement.attrs["pattern"]
        and (boxed := source(args[0], arrays.copy))
    ):
        return _same(statement, boxed.args[0])
    if op is arrays.transpose and statement.role is not Role.PRIMAL:
        inner, axes = source(args[0], op), statement.attrs["axes"]
        if inner and [inner.attrs["axes"][axis] for axis in axes] == sorted(axes):
            return _same(statement, inner.args[0])
    if op is arrays.cast:
        return _cast(out, statement, args[0])
    same_shape = op in (arrays.broadcast, arrays.unbroadcast) and is_array(args[0])
    if same_shape and shape_of(args[0]) == shape_of(result):
        return out.emit(arrays.snapshot, args[0])
    return None


def as_whole(
    out: Builder, array: Var, value: Operand, pattern: str, index: Sequence[Operand]
) -> Operand:
    """`value` in the shape of `array`, if the index only adds or drops axes of length 1."""
    shape, inverse, operands = shape_of(array), "", list[Operand]()
    for letter, given in indexing.items(pattern, index):
        axis = len(inverse.replace("i", ""))
        if letter == "n":
            inverse, operands = inverse + "i", [*operands, 0]
        elif letter == "i" and is_literal(given[0], 0, -1) and shape[axis] == 1:
            inverse += "n"
        elif letter == "s" and all(bound is None for bound in given):
            inverse, operands = inverse + "s", [*operands, *given]
        else:
            return None
    if not shape or not shape_of(value) == indexing.indexed_shape(shape, pattern, index) != ():
        return None
    return out.emit(indexing.load, value, *operands, pattern=inverse) if inverse else value


def _cast(out: Builder, statement: Statement, value: Operand) -> Operand:
    have, want = numeric_type(value), numeric_type(statement.result)
    if not isinstance(want, Scalar):
        return out.emit(arrays.snapshot, value) if have.dtype == want.dtype else None
    if is_literal(value) and (have.dtype.kind in "bi" or have.dtype.kind == want.dtype.kind):
        return type(types.sample(want))(value)
    if isinstance(have, Scalar) and have.dtype == want.dtype:
        is_generated = statement.role is not Role.PRIMAL and want.flavor is Flavor.PYTHON
        return value if have.flavor is want.flavor or is_generated else None
    return None


def _same(statement: Statement, value: Operand) -> Operand:
    """`value`, if it has the result's type and nothing depends on their being separate."""
    result = statement.result
    if is_array(result) != is_array(value) or shape_of(result) != shape_of(value):
        return None
    if is_array(result) and (result.mutable or value.mutable):
        return None
    if statement.role is Role.PRIMAL and not is_array(result):
        have, want = numeric_type(value), numeric_type(result)
        if isinstance(have, Scalar) and isinstance(want, Scalar) and have.flavor != want.flavor:
            return None
    return value if dtype_of(result) == dtype_of(value) else None


def _exact(out: Builder, statement: Statement, args: Sequence[Operand]) -> Operand:
    op, first, last = statement.op, args[0], args[-1]
    is_integer = dtype_of(statement.result).kind == "i"
    if op in (ops.multiply, ops.divide, ops.power) and is_literal(last, 1):
        return _same(statement, first)
    if op is ops.multiply and is_literal(first, 1):
        return _same(statement, last)
    if is_literal(last, 0) and (op is ops.subtract or (op is ops.add and is_integer)):
        return _same(statement, first)
    if op is ops.add and is_integer and is_literal(first, 0):
        return _same(statement, last)
    if op is ops.bitwise_or and (first is False or last is False):
        return _same(statement, last if first is False else first)
    if op is ops.bitwise_and and (first is False or last is False):
        return _same(statement, False)
    if op is ops.where and is_literal(first):
        return _same(statement, args[1] if first else last)
    if op in (ops.negative, ops.logical_not) and (inner := source(first, op)):
        return _same(statement, inner.args[0])
    if op is ops.positive or (op in (ops.real, ops.conjugate) and dtype_of(first).kind != "c"):
        return _same(statement, first)
    return None


def _cannot_wrap(operand: Operand) -> bool:
    kind = numeric_type(operand)
    return types.is_inexact(kind) or (isinstance(kind, Scalar) and kind.flavor is Flavor.PYTHON)


def _may_regroup(operand: Var) -> bool:
    return operand.name is None and _cannot_wrap(operand)  # a value with a name keeps its line


def _negated(operand: Operand) -> Operand:
    inner = source(operand, ops.negative)
    return inner.args[0] if inner and _may_regroup(operand) else None


def _factored(operand: Operand) -> tuple[Any, Operand]:
    """A literal coefficient and the rest, which is None for a literal."""
    if is_literal(operand):
        return operand, None
    if (inner := _negated(operand)) is not None:
        coefficient, rest = _factored(inner)
        return -coefficient, rest
    product = source(operand, ops.multiply) if _may_regroup(operand) else None
    for k in (0, 1) if product else ():
        if product and type(product.args[k]) in (int, float) and _cannot_wrap(product.args[1 - k]):
            return product.args[k], product.args[1 - k]
    return 1, operand


def _regrouped(out: Builder, statement: Statement, args: Sequence[Operand]) -> Operand:
    op, first, last, result = statement.op, args[0], args[-1], statement.result
    attrs = {"style": NATIVE} if statement.attrs.get("style") == NATIVE else {}

    def emit(op: Elementwise, *operands: Operand) -> Operand:
        return out.emit(op, *operands, **attrs)

    if (found := _exact(out, statement, args)) is not None or dtype_of(result).kind not in "fc":
        return found
    if op is ops.discard_nan:
        is_safe = is_literal(first) or (is_literal(last) and last != 0)
        return _same(statement, first) if is_safe else None
    vanishes = op in (ops.multiply, ops.divide, ops.negative) and _is_zero(first)
    if vanishes or (op is ops.multiply and _is_zero(last)):
        if not is_array(result):
            return types.zero(Scalar(dtype_of(result)))
        like = next((arg for arg in args if shape_of(arg) == shape_of(result)), None)
        if is_array(like):
            return out.emit(arrays.zeros, *out.shape(like), dtype=dtype_of(result))
    if op in (ops.add, ops.subtract):
        opposite = ops.subtract if op is ops.add else ops.add
        if _is_zero(last):
            return _same(statement, first)
        if _is_zero(first) and _same(statement, last) is not None:
            return last if op is ops.add else emit(ops.negative, last)
        if _negated(last) is not None:
            return emit(opposite, first, _negated(last))
        if op is ops.add and _negated(first) is not None:
            return emit(ops.subtract, last, _negated(first))
    if op is ops.divide and _negated(first) is not None:
        return emit(ops.negative, out.emit(op, _negated(first), last, **statement.attrs))
    if op is not ops.multiply:
        return None
    for factor, other in () if attrs else (args, args[::-1]):  # native code prefers to multiply
        quotient = source(factor, ops.divide)
        if quotient and quotient.role is not Role.PRIMAL and is_literal(quotient.args[0]):
            scaled = other if quotient.args[0] == 1 else emit(ops.multiply, quotient.args[0], other)
            return out.emit(ops.divide, scaled, quotient.args[1], **quotient.attrs)
    (a, x), (b, y) = _factored(first), _factored(last)
    coefficient, rest = a * b, [part for part in (x, y) if part is not None]
    gathers = (a != 1 and b != 1) or any(_negated(arg) is not None for arg in args)
    if not rest or np.iscomplexobj(coefficient) or not (gathers or coefficient < 0):
        return None
    if abs(coefficient) != 1 or all(dtype_of(part).kind not in "fc" for part in rest):
        rest.insert(0, abs(float(coefficient)))
    product = rest[0]
    for part in rest[1:]:
        product = emit(ops.multiply, product, part)
    product = emit(ops.negative, product) if coefficient < 0 else product
    return _same(statement, product)


def _without_broadcasts(out: Builder, statement: Statement, args: Sequence[Operand]) -> Operand:
    """Work on what was broadcast, and broadcast the result only if it is still too small."""
    spreads = [source(arg, arrays.broadcast) for arg in args]
    if statement.role is Role.PRIMAL or not any(spreads):
        return None
    op, result, attrs = statement.op, statement.result, statement.attrs
    assert isinstance(op, Elementwise)
    narrow = [spread.args[0] if spread else arg for spread, arg in zip(spreads, args)]
    if not any(map(is_array, narrow)) and op in (ops.divide, ops.power):
        attrs = {"style": NUMPY}
    (type_,) = op.infer(narrow, attrs)
    shape = sizes.broadcast_shapes(*map(shape_of, narrow[: 1 if op is ops.discard_nan else None]))
    whole = next((s for s in spreads if s and shape_of(s.result) == shape_of(result)), None)
    if getattr(type_, "dtype", None) != dtype_of(result) or not shape_of(result):
        return None
    if shape == shape_of(result):
        return out.emit(op, *narrow, **attrs)
    if whole is None or (op is ops.discard_nan and is_array(narrow[1])):
        return None
    return out.emit(arrays.broadcast, out.emit(op, *narrow, **attrs), *whole.args[1:])
