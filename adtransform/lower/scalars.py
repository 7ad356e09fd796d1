"""Operations on numbers, with NumPy's types and a check wherever Python would raise."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from adtransform.analysis import decisions
from adtransform.ir import control, sizes, types
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    identity,
    is_array,
    numeric_type,
    shape_of,
    size_of,
)
from adtransform.ir.types import BOOL, FLOAT64, INT64, PY_BOOL, DType, Flavor, Scalar
from adtransform.lower import faithful, helpers, integers, machine
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import MATH, NATIVE, OPERATOR, Elementwise

ARGUMENT_BITS = 40  # the entry function checks integer arguments against this
_COUNTER_BITS = 46
_LARGEST_INTEGER = 4.6e18
_LARGEST_EXPANDED_POWER = 24
_SUPPORTED = {np.dtype(code) for code in "?bhiqBHIQfdFD"}
EXTREMES = {ops.maximum: helpers.larger, ops.minimum: helpers.smaller}


def check_dtype(out: Machine, dtype: DType) -> None:
    if dtype not in _SUPPORTED:
        raise out.not_native(f"it has no {'' if dtype.isnative else 'byte-swapped '}{dtype.name}")


def is_native(statement: Statement) -> bool:
    """Whether native code has a form of this elementwise function for numbers of these types."""
    op = statement.op
    assert isinstance(op, Elementwise)
    is_complex = any(dtype_of(arg).kind == "c" for arg in statement.args)
    return op.scalar != "" and not (is_complex and "math." in (op.scalar or ""))


def converted(out: Machine, value: Operand, dtype: DType) -> Operand:
    have = dtype_of(value)
    if type(value) is int and abs(value) > _LARGEST_INTEGER and dtype.kind in "iu":
        out.require(False)
        value = 0
    if have == dtype:
        # As a Python integer, an end of int64 would pass for one that has outgrown native code.
        is_extreme = isinstance(value, np.integer) and abs(int(value)) > _LARGEST_INTEGER
        is_plain = isinstance(value, np.generic) and dtype in types.PYTHON_CLASSES
        return value.item() if is_plain and not is_extreme else value
    check_dtype(out, dtype)
    if have.kind == "c" != dtype.kind and dtype != BOOL:
        return converted(out, apply(out, ops.real, [value], np.finfo(have).dtype), dtype)
    if dtype == BOOL:
        return out.do(ops.not_equal, value, 0)
    if dtype.kind in "iu" and (have.kind == "f" or (have == INT64 and dtype.itemsize < 8)):
        limits, wide = np.iinfo(dtype), converted(out, value, FLOAT64)
        above = out.do(ops.greater, wide, max(limits.min - 1.0, -_LARGEST_INTEGER))
        fits = out.do(
            ops.bitwise_and, above, out.do(ops.less, wide, min(limits.max + 1.0, _LARGEST_INTEGER))
        )
        out.require(fits)
        value = value if fits is not False else 0
    if not isinstance(value, Var):
        return types.PYTHON_CLASSES.get(dtype, dtype.type)(value)
    return out.emit(machine.convert, value, dtype.type, type=number(dtype))


def cast(out: Machine, statement: Statement, value: Operand) -> Operand:
    """One element of a cast. NumPy's integers wrap, and Python's must be small enough to check."""
    source, result = numeric_type(statement.args[0]), numeric_type(statement.result)
    if source.dtype.kind not in "iu" or result.dtype.kind not in "iu":
        return converted(out, value, result.dtype)
    if isinstance(source, Scalar) and source.flavor is Flavor.PYTHON:
        return converted(out, value, result.dtype)
    if not statement.attrs.get("python"):
        is_numpys = not isinstance(source, Scalar) or source.flavor is Flavor.NUMPY
        return (integers.wrapped if is_numpys else converted)(out, value, result.dtype)
    whole = integers.as_index(out, value)
    if source.dtype.itemsize == 8 and statement.role is Role.PRIMAL:
        out.fail_if(out.do(ops.logical_not, out.is_within(out.sum(whole, 2**61), 2**62)))
    return whole


def check_counter(out: Machine, start: Operand, value: Operand) -> None:
    """`_bits` takes a loop's counter to be small, which it is if it starts so."""
    if _bits(start) > _COUNTER_BITS + 4:  # more than another counter, plus one
        out.emit(machine.require_within, out.sum(value, 2**_COUNTER_BITS), 2 << _COUNTER_BITS)


def _raw(out: Machine, op: Elementwise, args: Sequence[Operand], dtype: DType) -> Operand:
    if op is ops.divide and dtype.kind == "c" and not out.is_plain:  # Numba's / raises on zero
        template = "np.divide({0}, {1})"
        return out.emit(machine.formula, *args, template=template, type=number(dtype), safe=True)
    result = Var(number(dtype))
    out.add(op, args, [result], attrs={"style": NATIVE})
    return result


def apply(out: Machine, op: Elementwise, args: Sequence[Operand], dtype: DType) -> Operand:
    """`op` on numbers that already have the types in which NumPy would compute it."""
    first, last = args[0], args[-1]
    if op is ops.where:
        return out.choose(
            converted(out, first, BOOL), *(converted(out, arg, dtype) for arg in args[1:])
        )
    if op is ops.discard_nan:
        first = converted(out, first, dtype)
        unused = out.do(ops.logical_not, converted(out, last, BOOL))
        is_nan = _raw(out, ops.not_equal, [first, first], BOOL)
        return out.choose(out.do(ops.bitwise_and, is_nan, unused), converted(out, 0, dtype), first)
    if op in (ops.maximum, ops.minimum) and dtype.kind != "c":
        wins = _raw(out, ops.greater if op is ops.maximum else ops.less, args, BOOL)
        if dtype.kind == "f":
            wins = out.do(ops.bitwise_or, wins, _raw(out, ops.not_equal, [first, first], BOOL))
        return out.choose(wins, first, last)
    if op in (ops.logical_and, ops.logical_or):
        both = ops.bitwise_and if op is ops.logical_and else ops.bitwise_or
        return out.do(both, *(converted(out, arg, BOOL) for arg in args))
    if op is ops.power:
        return _power(out, first, last, dtype)
    if (
        dtype in (INT64, BOOL)
        and op.written
        and all(dtype_of(arg) == dtype == INT64 for arg in args)
    ):
        return (
            out.do(op, *args)
            if any(isinstance(a, Var) for a in args)
            else _raw(out, op, args, dtype)
        )
    result = _raw(out, op, args, dtype)
    # Numba widens small integers, and sums of booleans, where NumPy does not.
    is_widened = (dtype.kind in "iu" and dtype != INT64) or (
        dtype == BOOL and op in (ops.add, ops.multiply)
    )
    return (
        out.emit(machine.convert, result, dtype.type, type=number(dtype)) if is_widened else result
    )


def _power(out: Machine, base: Operand, exponent: Operand, dtype: DType) -> Operand:
    is_literal = not isinstance(exponent, Var) and np.isreal(exponent)
    n = float(np.real(exponent)) if is_literal else np.nan
    if n.is_integer() and 0 < abs(n) <= _LARGEST_EXPANDED_POWER and (n > 0 or dtype.kind in "fc"):
        result = base
        for bit in f"{int(abs(n)):b}"[1:]:
            result = apply(out, ops.multiply, [result, result], dtype)
            result = apply(out, ops.multiply, [result, base], dtype) if bit == "1" else result
        return result if n > 0 else _raw(out, ops.divide, [converted(out, 1, dtype), result], dtype)
    if n in (0.5, -0.5, 1.5, -1.5) and dtype.kind == "f":
        root = out.emit(
            machine.formula, base, template="np.sqrt({0})", type=number(dtype), safe=True
        )
        root = apply(out, ops.multiply, [root, base], dtype) if abs(n) > 1 else root
        return root if n > 0 else _raw(out, ops.divide, [converted(out, 1, dtype), root], dtype)
    if dtype.kind in "iu":
        out.require(out.do(ops.greater_equal, exponent, 0))
        return integers.wrapped(out, _raw(out, ops.power, [base, exponent], INT64), dtype)
    return converted(
        out, _raw(out, ops.power, [base, exponent], INT64 if dtype == BOOL else dtype), dtype
    )


@functools.cache
def _working_dtype(op: Elementwise, result: DType, *kinds: Scalar) -> DType | None:
    """The type that the operands are converted to first; None if they are left as they are."""
    if op in (ops.where, ops.discard_nan, ops.logical_not, ops.logical_and, ops.logical_or):
        return None
    if op.name in ("ldexp", "polygamma"):
        return None
    common = np.result_type(*map(types.sample, kinds))
    if result == BOOL:
        return FLOAT64 if common.kind in "bi" and op.written is None else common
    return common if common.kind == "c" != result.kind else result


def extreme(out: Machine, op: Elementwise, a: Operand, b: Operand) -> Operand:
    """The maximum or minimum of two doubles, in a form that lets a running one be vectorised."""
    if out.is_plain:
        return apply(out, op, [a, b], FLOAT64)
    kind = number(FLOAT64)
    return out.emit(
        machine.formula, a, b, EXTREMES[op], template="{2}({0}, {1})", type=kind, safe=True
    )


def elementwise(out: Machine, statement: Statement, args: Sequence[Operand]) -> Operand:
    """One element of an elementwise statement, given the same element of each operand."""
    op, result = statement.op, numeric_type(statement.result)
    assert isinstance(op, Elementwise)
    kinds = [
        Scalar(kind.dtype, kind.flavor if isinstance(kind, Scalar) else Flavor.NUMPY)
        for kind in map(numeric_type, statement.args)
    ]
    style = statement.attrs.get("style", OPERATOR)
    is_python = style == MATH or (style == OPERATOR and op.on_python_numbers(statement.args))
    is_whole = [kind.dtype.kind in "iu" for kind in kinds]
    if op in integers.COMPARISONS and all(is_whole) and kinds[0].dtype != kinds[1].dtype:
        return integers.compared(out, op, args, apply)
    working = _working_dtype(op, result.dtype, *kinds)
    operands = [arg if working is None else converted(out, arg, working) for arg in args]
    if statement in out.by_reciprocal and isinstance(operands[1], Var):
        op, operands[1] = ops.multiply, _reciprocal(out, operands[1])
    value = _faithfully(out, statement, operands) if statement in out.decisive else None
    is_plain_python = is_python and all(kind.flavor is Flavor.PYTHON for kind in kinds)
    if result.dtype.kind in "iu" and working and not is_plain_python:
        value = integers.corrected(out, op, operands, apply)
    is_generated = statement.role is Role.PARTIAL and not is_array(statement.result)
    if op in EXTREMES and is_generated and result.dtype == FLOAT64:
        value = extreme(out, op, *operands)
    if value is None:
        value = apply(out, op, operands, result.dtype)
    if is_python and statement.role is Role.PRIMAL:
        if result.dtype == INT64:
            _check_overflow(out, statement, operands)
        elif op in integers.COMPARISONS and working == FLOAT64:
            _check_exactness(out, statement, operands)
        _check_domain(out, statement, operands, value)
    return value


def _faithfully(out: Machine, statement: Statement, args: Sequence[Operand]) -> Operand | None:
    if not out.is_plain:
        return faithful.elementwise(out, statement, args)
    dtype = dtype_of(statement.result)
    is_power = statement.op is ops.power and dtype.kind == "f" and args[1] != 2
    return _raw(out, ops.power, args, dtype) if is_power else None


def shared_divisions(function: Block) -> set[Statement]:
    """The generated divisions whose divisor serves again, so that its reciprocal should."""
    divisions: dict[Operand, list[tuple[Statement, Block]]] = defaultdict(list)
    blocks = function.with_inner_blocks()
    home = {var: block for block in blocks for s in block.statements for var in s.results}
    home |= {param: block for block in blocks for param in block.params}
    for block in blocks:
        for s in block.statements:
            if s.op is ops.divide and isinstance(s.args[1], Var) and dtype_of(s.result) == FLOAT64:
                divisions[s.args[1]].append((s, block))
    # What the reverse sweep recomputes in order to compare it must round as it did the first time.
    tested = (decisions.decided_by(s) for s in function.walk() if s.role is Role.PARTIAL)
    compared = set(decisions.leading_to([var for each in tested for var in each], function))
    return {
        s
        for divisor, users in divisions.items()
        for s, block in users
        if s.role is not Role.PRIMAL
        and not (s.role is Role.PARTIAL and s in compared)
        and (block is not function or is_array(s.result))
        and (
            sum(
                other.role is not Role.PRIMAL or identity(other.args[0]) == identity(1.0)
                for other, _ in users
            )
            > 1
            or home.get(divisor) is not block
            or len(shape_of(divisor)) < len(shape_of(s.result))
        )
    }


def _reciprocal(out: Machine, divisor: Var) -> Operand:
    """Multiplying by it is as good as dividing, unless it overflows."""
    if (inverse := out.recall((_reciprocal, divisor))) is None:
        inverse = _raw(out, ops.divide, [1.0, divisor], FLOAT64)
        out.remember((_reciprocal, divisor), inverse)
        out.fail_if(out.do(ops.greater, out.do(ops.absolute, inverse), 1e305))
    return inverse


def _check_domain(
    out: Machine, statement: Statement, args: Sequence[Operand], value: Operand
) -> None:
    op = statement.op
    assert isinstance(op, Elementwise)
    if op.invalid:
        with out.acting(Role.PARTIAL):
            out.fail_if(out.read_rule(out, op.invalid, args, {}))
    elif dtype_of(value).kind in "fc" and (
        op is ops.power
        or op.may_raise(statement.args, statement.attrs)
        or (statement.checked and op.may_overflow(statement.args, statement.attrs))
    ):
        finite = out.emit(
            machine.formula, value, template="abs({0}) < math.inf", type=PY_BOOL, safe=True
        )
        out.fail_if(out.do(ops.logical_not, finite))


def _bits(operand: Operand, depth: int = 12) -> int:
    """An upper bound on the bits in an integer's magnitude."""
    if not isinstance(operand, Var):
        return int(abs(operand)).bit_length()
    statement = operand.definition
    if dtype_of(operand) == BOOL:
        return 1
    if statement is None:
        is_index = getattr(sizes.sole_atom(size_of(operand)), "high", None) is not None
        return _COUNTER_BITS + 3 if is_index or operand.serial == 0 else 62
    if statement.op is DIM or statement.op.name == "length":
        return ARGUMENT_BITS
    if depth == 0 or control.is_control(statement) or not isinstance(statement.op, Elementwise):
        return 62
    bits = [_bits(arg, depth - 1) for arg in statement.args if dtype_of(arg).kind in "bi"] or [62]
    if statement.op in (ops.power, ops.left_shift):
        return 64
    return sum(bits) if statement.op is ops.multiply else max(bits) + 1


def _check_exactness(out: Machine, comparison: Statement, args: Sequence[Operand]) -> None:
    """Python compares an integer with a float without rounding it."""
    for was, rounded in zip(comparison.args, args):
        if dtype_of(was) == INT64 and _bits(was) > 53:
            out.fail_if(out.do(ops.greater_equal, out.do(ops.absolute, rounded), 2.0**53))


def _check_overflow(out: Machine, statement: Statement, args: Sequence[Operand]) -> None:
    """Python's integers keep growing, where the machine's would wrap."""
    op = statement.op
    assert isinstance(op, Elementwise)
    if op in (ops.left_shift, ops.right_shift):
        out.fail_if(
            out.do(ops.bitwise_or, out.do(ops.less, args[1], 0), out.do(ops.greater, args[1], 62))
        )
    if op not in (ops.add, ops.subtract, ops.multiply, ops.power, ops.left_shift):
        return
    # Counting up in small steps would take years to overflow.
    is_count = op in (ops.add, ops.subtract) and min(map(_bits, statement.args)) <= 16
    if is_count or _bits(statement.result) < 62:
        return
    a, b = (converted(out, arg, FLOAT64) for arg in args)
    if op is ops.left_shift:
        op, b = ops.multiply, _raw(out, ops.power, [2.0, b], FLOAT64)
    size = _raw(out, ops.absolute, [apply(out, op, [a, b], FLOAT64)], FLOAT64)
    out.fail_if(out.do(ops.greater, size, _LARGEST_INTEGER))
