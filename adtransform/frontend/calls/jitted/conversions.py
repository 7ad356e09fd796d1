"""Convert numbers as Numba does: between its own types, and on the way in and out of Python."""

from __future__ import annotations

import numpy as np

from adtransform.frontend.calls.jitted import inference
from adtransform.frontend.calls.jitted.inference import UINT64, NumbaType, dtype_in_numba
from adtransform.frontend.calls.jitted.magnitudes import LIMIT, Magnitudes
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.frontend.core.values import Value, class_of, is_number, like_tuple
from adtransform.ir.nodes import Operand, Var, dtype_of, is_array, numeric_type
from adtransform.ir.types import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    PYTHON_CLASSES,
    DType,
    Flavor,
    Scalar,
)
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, verbatim, wrapping

_BOXED = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64, "c": COMPLEX128}


def as_python(cx: Context, value: Operand) -> Operand:
    """For a number whose dtype one of Python's classes has."""
    if not isinstance(value, Var):
        return value.item() if isinstance(value, np.generic) else value
    kind = numeric_type(value)
    if isinstance(kind, Scalar) and kind.flavor is Flavor.PYTHON:
        return value
    return cx.emit(arrays.cast, value, dtype=kind.dtype, python=True)


def converted(cx: Context, value: Operand, dtype: DType) -> Operand:
    """An integer that does not fit loses its high bits, where NumPy would raise."""
    have = dtype_in_numba(value)
    if have == dtype and (isinstance(value, Var) or dtype != UINT64):
        return value
    if not isinstance(value, Var):
        with np.errstate(all="ignore"):
            result = np.array(value, have).astype(dtype)[()]
        return result.item() if dtype in PYTHON_CLASSES else result
    if dtype.kind in "iu" and not is_array(value):
        steps = [INT64] * (class_of(value) is int or (have.kind == "f" and dtype.itemsize < 8))
        for step in [*steps, *[UINT64] * (dtype != INT64), dtype]:
            if class_of(value) is not step.type:
                value = cx.emit(arrays.cast, value, dtype=step)
        return as_python(cx, value) if dtype == INT64 else value
    is_python = dtype in PYTHON_CLASSES and not is_array(value)
    return cx.emit(arrays.cast, value, dtype=dtype, python=is_python)


def to_type(cx: Context, value: Value, type_: NumbaType) -> Value:
    """Only numbers are ever converted, alone or in tuples."""

    def convert(option: Value) -> Value:
        if isinstance(option, tuple) and len(getattr(type_, "types", ())) == len(option):
            items = [to_type(cx, item, kind) for item, kind in zip(option, type_)]
            return like_tuple(type(option), items)
        dtype = inference.dtype_for(getattr(type_, "type", type_))  # it may be optional
        return converted(cx, option, dtype) if dtype is not None and is_number(option) else option

    return value if type_ is None else regions.dispatch(cx, value, convert)


def boxed(cx: Context, value: Value) -> Value:
    """A result as Python gets it: a number has one of Python's own classes."""

    def box(option: Value) -> Value:
        if isinstance(option, tuple):
            return like_tuple(type(option), [boxed(cx, item) for item in option])
        if not is_number(option):
            return option
        if not isinstance(option, Var):
            return as_python(cx, option)
        if dtype_of(option) != UINT64:
            return as_python(cx, converted(cx, option, _BOXED[dtype_of(option).kind]))
        # By halves, so that native code sees when it outgrows 63 bits.
        high = cx.apply(ops.right_shift, option, np.uint64(32))
        low = cx.apply(ops.bitwise_and, option, np.uint64(2**32 - 1))
        shifted = cx.apply(ops.multiply, converted(cx, high, INT64), 2**32)
        return cx.apply(ops.add, shifted, converted(cx, low, INT64))

    return regions.dispatch(cx, value, box)


def unboxed(cx: Context, value: Value, is_declared: bool) -> Value:
    """An argument from Python. Numba takes an int of 64 bits to be unsigned."""
    if isinstance(value, tuple):
        return like_tuple(type(value), [unboxed(cx, item, is_declared) for item in value])
    if not isinstance(value, Var) or class_of(value) is not int:
        return value
    if value in cx.inputs.integers:
        path = next(each.path for each in cx.inputs.inputs if each.var is value)
        is_signed = cx.inputs.integers[value] < LIMIT
        cx.inputs.guard(path, Test.BELOW, LIMIT, is_signed)
        return value if is_signed else converted(cx, cx.emit(wrapping.add, value, 0), UINT64)
    magnitudes = Magnitudes(cx)
    if magnitudes.of(value) < LIMIT:
        magnitudes.rely()
        return value
    if is_declared:
        return cx.emit(wrapping.add, value, 0)

    def refuse() -> None:
        error = cx.error(
            "this integer is 2**63 or more, so Numba compiles the helper anew for unsigned ones",
            "Pass np.uint64(value), or give the helper a signature.",
        )
        verbatim.refuse(cx.out, error)
        raise Unreachable

    top = cx.apply(ops.right_shift, value, 62)
    regions.branch(cx, cx.apply(ops.greater, top, 1), refuse, lambda: None)
    return value
