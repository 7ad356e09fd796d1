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
from adtransform.runtime.assembly.ufuncs import build_element, build_gufunc, build_map, build_sum


def link(loop: str) -> str:
    for part in ("loop", "data"):
        binding.add_symbol(f"adtransform_{part}_{loop}", loop_slot(part, loop))
    return loop


def linked(name: str, kind: Any, count: int) -> str:
    """The name of a ufunc's loop for `count` operands of one type, which LLVM now knows."""
    return link(f"{name}_{np.dtype(kind.name).char * count}")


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
        given = cgutils.unpack_tuple(builder, args[3])
        strided: list[Any] = []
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


@intrinsic(prefer_literal=True)
def numpy_gufunc(typing: Any, loop: Any, buffers: Any, numbers: Any) -> Any:
    """See `build_gufunc`. The numbers start with an offset into each of the buffers."""
    if not isinstance(loop, types.Literal):
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given, counts = (cgutils.unpack_tuple(builder, arg) for arg in args[1:])
        arrays = [place_in(context, builder, *place) for place in zip(buffers, given, counts)]
        build_gufunc(builder, link(loop.literal_value), *arrays, *counts[len(arrays) :])
        return context.get_dummy_value()

    return types.none(loop, buffers, types.UniTuple(types.intp, len(numbers))), lower
