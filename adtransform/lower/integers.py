"""NumPy's integers at their edges, where the machine or Numba would give something else."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from adtransform.ir.nodes import Operand, Var, dtype_of
from adtransform.ir.types import BOOL, INT64, DType
from adtransform.lower import machine
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise

UINT64 = np.dtype("uint64")
COMPARISONS = ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal
Apply = Callable[[Machine, Elementwise, Sequence[Operand], DType], Operand]


def wrapped(out: Machine, value: Operand, dtype: DType) -> Operand:
    """An integer as another type, keeping its low bits."""
    if dtype_of(value) == dtype:
        return value
    if not isinstance(value, Var):
        found = np.array(int(value) % 2**64, UINT64).astype(dtype)[()]
        return found.item() if dtype == INT64 else found
    return out.emit(machine.convert, value, dtype.type, type=number(dtype))


def as_index(out: Machine, value: Operand) -> Operand:
    index = wrapped(out, value, INT64)
    if dtype_of(value) == UINT64:
        out.require(out.do(ops.greater_equal, index, 0))
    return index


def compared(out: Machine, op: Elementwise, args: Sequence[Operand], apply: Apply) -> Operand:
    """Integers compare by value, whatever their types."""
    unsigned = [dtype_of(arg) == UINT64 for arg in args]
    common = UINT64 if any(unsigned) else INT64
    result = apply(out, op, [wrapped(out, arg, common) for arg in args], BOOL)
    if all(unsigned) or not any(unsigned):
        return result
    is_negative = out.do(ops.less, wrapped(out, args[unsigned.index(False)], INT64), 0)
    return out.choose(is_negative, bool(op.ufunc(*unsigned)), result)


def corrected(out: Machine, op: Elementwise, args: Sequence[Operand], apply: Apply) -> Operand:
    """`op` on integers of the result's type; None if the usual form is right."""
    first, last, dtype = args[0], args[-1], dtype_of(args[0])
    zero, bits = wrapped(out, 0, dtype), 8 * dtype.itemsize

    def do(op: Elementwise, *operands: Operand) -> Operand:
        return apply(out, op, operands, BOOL if op in COMPARISONS else dtype)

    if op in (ops.left_shift, ops.right_shift):
        fits = out.is_within(wrapped(out, last, INT64), bits)
        longest = wrapped(out, bits - 1, dtype)
        shifted = do(op, first, out.choose(fits, last, longest))
        keeps_sign = op is ops.right_shift and dtype.kind == "i"
        return shifted if keeps_sign else out.choose(fits, shifted, zero)
    if op.ufunc is np.sign and dtype.kind == "u":
        return wrapped(out, do(ops.not_equal, first, zero), dtype)
    if op.ufunc is np.fmod and dtype.kind == "i":
        rest = do(ops.remainder, first, last)
        differs = do(ops.less, do(ops.bitwise_xor, first, last), zero)
        is_past = out.do(ops.bitwise_and, differs, do(ops.not_equal, rest, zero))
        return out.choose(is_past, do(ops.subtract, rest, last), rest)
    if op is ops.floor_divide and dtype == INT64 and (isinstance(last, Var) or last == -1):
        return out.choose(do(ops.equal, last, -1), do(ops.negative, first), do(op, first, last))
    return None
