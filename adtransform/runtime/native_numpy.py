"""The calls to NumPy's loops of `assembly/ufuncs.py`, as Numba intrinsics."""

# mypy: allow-untyped-decorators

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.addresses import loop_slot
from adtransform.runtime.assembly.ufuncs import build_element, build_map, build_product, build_sum


def linked(name: str, kind: Any, count: int) -> str:
    """The name of a ufunc's loop for `count` operands of one type, which LLVM now knows."""
    loop = f"{name}_{np.dtype(kind.name).char * count}"
    for part in ("loop", "data"):
        binding.add_symbol(f"adtransform_{part}_{loop}", loop_slot(part, loop))
    return loop


def place_in(context: Any, builder: Any, kind: Any, buffer: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, buffer).data, [offset])


@intrinsic(prefer_literal=True)
def numpy_function(typing: Any, name: Any, operands: Any) -> Any:
    """The ufunc `name` on a tuple of numbers of one type."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        loop = linked(name.literal_value, operands[0], len(values))
        return build_element(builder, loop, values[0].type, values)

    return (operands[0](name, operands), lower) if isinstance(name, types.Literal) else None


@intrinsic(prefer_literal=True)
def numpy_loop(typing: Any, result: Any, name: Any, count: Any, operands: Any) -> Any:
    """The ufunc `name` on `count` elements. Each operand is a buffer, an offset and a stride."""
    if not isinstance(name, types.Literal):
        return None
    kinds = [types.unliteral(kind) for kind in operands]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given, strided = cgutils.unpack_tuple(builder, args[3]), list[Any]()
        for k in range(0, len(given), 3):
            strided += place_in(context, builder, kinds[k], *given[k : k + 2]), given[k + 2]
        made = context.make_array(result)(context, builder, args[0]).data
        loop = linked(name.literal_value, result.dtype, len(given) // 3)
        build_map(builder, loop, made, args[2], *strided)
        return context.get_dummy_value()

    return types.none(result, name, types.intp, types.Tuple(kinds)), lower


@intrinsic
def add_sum(typing: Any, totals: Any, at: Any, buffer: Any, offset: Any, count: Any) -> Any:
    """totals[at] += np.sum(buffer[offset : offset + count])."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = place_in(context, builder, totals, *args[:2])
        terms = place_in(context, builder, buffer, *args[2:4])
        build_sum(builder, linked("add", totals.dtype, 2), total, terms, args[4])
        return context.get_dummy_value()

    return types.none(totals, types.intp, buffer, types.intp, types.intp), lower


@intrinsic
def numpy_matmul(typing: Any, c: Any, a: Any, b: Any, numbers: Any) -> Any:
    """c = a @ b, given their offsets, three lengths, and two strides for each of a, b and c."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = cgutils.unpack_tuple(builder, args[3])
        arrays = [place_in(context, builder, *place) for place in zip((c, a, b), args, given)]
        build_product(builder, linked("matmul", c.dtype, 2), *arrays, *given[3:])
        return context.get_dummy_value()

    return types.none(c, a, b, types.UniTuple(types.intp, 12)), lower
