"""SciPy's BLAS for native code, on flat buffers that hold matrices by rows or by columns."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic


def call_blas(builder: Any, name: str, arguments: Any) -> None:
    """Call a Fortran routine, which takes everything by address and its integers in 32 bits."""
    pointers = []
    for argument in arguments:
        if isinstance(argument, float):
            argument = ir.DoubleType()(argument)
        elif isinstance(argument.type, ir.IntType) and argument.type.width == 64:
            argument = builder.trunc(argument, ir.IntType(32))
        if not isinstance(argument.type, ir.PointerType):
            argument = cgutils.alloca_once_value(builder, argument)
        pointers.append(builder.bitcast(argument, cgutils.voidptr_t))
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"adtransform_{name}"), pointers
    )


def blas_arguments(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Each buffer and the offset after it as one pointer, and each flag as "T" or "N"."""
    values: list[Any] = []
    letter = ir.IntType(8)
    for kind, value in zip(signature.args, args):
        if values and isinstance(values[-1], tuple):
            values[-1] = builder.gep(values[-1][0], [value])
        elif isinstance(kind, types.Array):
            values.append((context.make_array(kind)(context, builder, value).data,))
        elif kind == types.boolean:
            values.append(builder.select(value, letter(ord("T")), letter(ord("N"))))
        else:
            values.append(value)
    return values


@intrinsic
def gemm(
    typing: Any, c: Any, c_at: Any, rows: Any, columns: Any, inner: Any,
    a: Any, a_at: Any, a_by_columns: Any, a_step: Any,
    b: Any, b_at: Any, b_by_columns: Any, b_step: Any,
) -> Any:  # fmt: skip
    """c = a @ b. To BLAS, which stores by columns, that is the transpose of b.T @ a.T."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        c, m, n, k, a, a_flag, lda, b, b_flag, ldb = blas_arguments(
            context, builder, signature, args
        )
        call_blas(builder, "dgemm", [b_flag, a_flag, n, m, k, 1.0, b, ldb, a, lda, 0.0, c, n])
        return context.get_dummy_value()

    whole, flag = types.int64, types.boolean
    return types.none(
        c, whole, whole, whole, whole, a, whole, flag, whole, b, whole, flag, whole
    ), lower


@intrinsic
def gemv(
    typing: Any, y: Any, y_at: Any, rows: Any, columns: Any,
    a: Any, a_at: Any, a_by_columns: Any, a_step: Any, x: Any, x_at: Any, x_step: Any,
) -> Any:  # fmt: skip
    """y = a @ x."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        y, m, n, a, _, lda, x, step = blas_arguments(context, builder, signature, args)
        by_columns, letter = args[6], ir.IntType(8)
        flag = builder.select(by_columns, letter(ord("N")), letter(ord("T")))
        height, width = builder.select(by_columns, m, n), builder.select(by_columns, n, m)
        call_blas(builder, "dgemv", [flag, height, width, 1.0, a, lda, x, step, 0.0, y, m.type(1)])
        return context.get_dummy_value()

    whole = types.int64
    return types.none(
        y, whole, whole, whole, a, whole, types.boolean, whole, x, whole, whole
    ), lower


# By name rather than by address, so that compiled code can be cached between processes.
for _name in ("dgemm", "dgemv"):
    binding.add_symbol(
        f"adtransform_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name)
    )
