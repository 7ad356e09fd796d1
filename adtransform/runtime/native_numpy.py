"""NumPy's own loops and C's pow, for results that must be Python's to the last bit."""

# mypy: allow-untyped-decorators

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def name_loops(ufunc: Any) -> None:
    """By name rather than by address, so that compiled code can be cached between processes."""
    # In the C API's PyUFuncObject, four ints follow the header, and then these two tables.
    start = id(ufunc) + object.__basicsize__ + 4 * ctypes.sizeof(ctypes.c_int)
    for code in "fd":
        if (signature := f"{code * ufunc.nin}->{code}") in ufunc.types:
            row = ufunc.types.index(signature) * ctypes.sizeof(ctypes.c_void_p)
            for part, table in zip(("loop", "data"), (ctypes.c_void_p * 2).from_address(start)):
                slot = table + row if table else start  # a loop without data ignores what it gets
                binding.add_symbol(f"adtransform_{ufunc.__name__}_{code}_{part}", slot)


def run_loop(builder: Any, name: str, arrays: Any, lengths: Any, strides: Any) -> None:
    """Call the loop of the ufunc `name` on pointers. Strides count elements."""
    pointer, word = cgutils.voidptr_t, cgutils.intp_t
    code, size = ("d", 8) if arrays[0].type.pointee == ir.DoubleType() else ("f", 4)

    def table(part: str) -> Any:
        symbol = f"adtransform_{name}_{code}_{part}"
        found = builder.module.globals.get(symbol)
        return builder.load(found or ir.GlobalVariable(builder.module, pointer, symbol))

    def stored(values: Any) -> Any:
        array = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
        return builder.bitcast(array, pointer)

    arguments = (
        [builder.bitcast(array, pointer) for array in arrays],
        lengths,
        [builder.mul(stride, word(size)) for stride in strides],
    )
    loop = builder.bitcast(
        table("loop"), ir.FunctionType(ir.VoidType(), [pointer] * 4).as_pointer()
    )
    builder.call(loop, [*map(stored, arguments), table("data")])


def place_in(context: Any, builder: Any, kind: Any, buffer: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, buffer).data, [offset])


@intrinsic(prefer_literal=True)
def numpy_function(typing: Any, name: Any, operands: Any) -> Any:
    """The ufunc `name` on a tuple of numbers of one type."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        # Far apart, since NumPy takes a slower loop, which rounds differently, if they may overlap.
        room = cgutils.alloca_once(builder, values[0].type, size=32 * (len(values) + 1))
        word = cgutils.intp_t
        places = [builder.gep(room, [word(32 * k)]) for k in range(len(values) + 1)]
        for value, place in zip(values, places):
            builder.store(value, place)
        run_loop(builder, name.literal_value, places, [word(1)], [word(1)] * len(places))
        return builder.load(places[-1])

    return (operands[0](name, operands), lower) if isinstance(name, types.Literal) else None


@intrinsic(prefer_literal=True)
def numpy_loop(typing: Any, result: Any, name: Any, count: Any, operands: Any) -> Any:
    """The ufunc `name` on `count` elements. Each operand is a buffer, an offset and a stride."""
    if not isinstance(name, types.Literal):
        return None
    kinds = [types.unliteral(kind) for kind in operands]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, given = cgutils.intp_t, cgutils.unpack_tuple(builder, args[3])
        places = [*zip(kinds[::3], given[::3], given[1::3]), (result, args[0], word(0))]
        arrays = [place_in(context, builder, *place) for place in places]
        run_loop(builder, name.literal_value, arrays, [args[2]], [*given[2::3], word(1)])
        return context.get_dummy_value()

    return types.none(result, name, types.intp, types.Tuple(kinds)), lower


@intrinsic
def add_sum(typing: Any, totals: Any, at: Any, buffer: Any, offset: Any, count: Any) -> Any:
    """totals[at] += np.sum(buffer[offset : offset + count])."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, word = place_in(context, builder, totals, *args[:2]), cgutils.intp_t
        terms = place_in(context, builder, buffer, *args[2:4])
        run_loop(builder, "add", [total, terms, total], [args[4]], [word(0), word(1), word(0)])
        return context.get_dummy_value()

    return types.none(totals, types.intp, buffer, types.intp, types.intp), lower


@intrinsic
def numpy_matmul(typing: Any, c: Any, a: Any, b: Any, numbers: Any) -> Any:
    """c = a @ b, given the offsets of a and b, three lengths, and two strides for each matrix."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, (a_at, b_at, *rest) = cgutils.intp_t, cgutils.unpack_tuple(builder, args[3])
        places = (a, args[1], a_at), (b, args[2], b_at), (c, args[0], word(0))
        arrays = [place_in(context, builder, *place) for place in places]
        run_loop(builder, "matmul", arrays, [word(1), *rest[:3]], [word(0)] * 3 + rest[3:])
        return context.get_dummy_value()

    return types.none(c, a, b, types.UniTuple(types.intp, 11)), lower


def call_pow(builder: Any, base: Any, exponent: Any) -> Any:
    """LLVM would turn x**2, x**0.5 and 2**x into what rounds differently, if it could see them."""
    bits = ir.IntType(64 if base.type == ir.DoubleType() else 32)

    def hidden(value: Any) -> Any:
        kind, given = ir.FunctionType(bits, [bits]), [builder.bitcast(value, bits)]
        return builder.bitcast(builder.asm(kind, "", "=r,0", given, side_effect=False), base.type)

    operands = [hidden(base), hidden(exponent)]
    kind = ir.FunctionType(base.type, [base.type] * 2)
    return builder.call(builder.module.declare_intrinsic("llvm.pow", [base.type], kind), operands)


@intrinsic
def python_power(typing: Any, base: Any, exponent: Any) -> Any:
    return base(base, base), lambda context, builder, signature, args: call_pow(builder, *args)


@intrinsic
def python_square(typing: Any, x: Any) -> Any:
    """pow(x, 2), which is x * x unless the exact square is nearly halfway between two doubles."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,), double = args, ir.DoubleType()
        fma = builder.module.declare_intrinsic(
            "llvm.fma", [double], ir.FunctionType(double, [double] * 3)
        )
        square = builder.fmul(x, x)
        error = builder.call(fma, [x, x, builder.fneg(square)])
        further = builder.call(fma, [error, double(1.06), square])
        result = cgutils.alloca_once_value(builder, square)
        with cgutils.if_unlikely(builder, builder.fcmp_unordered("!=", further, square)):
            builder.store(call_pow(builder, x, double(2.0)), result)
        return builder.load(result)

    return types.float64(types.float64), lower


for _ufunc in list(vars(np).values()):
    if isinstance(_ufunc, np.ufunc):
        name_loops(_ufunc)
