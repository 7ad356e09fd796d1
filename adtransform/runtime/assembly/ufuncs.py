"""Calls to NumPy's own loops: for its BLAS, and for results that must be its own to the last bit.

A loop is named by its ufunc and the type codes of its operands, as in "add_dd". Code finds it in a
global of that name, so compiled code holds no address and can be kept between processes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from adtransform.runtime.addresses import ufunc_of
from adtransform.runtime.assembly.basics import null, on_stack, word


def run_loop(builder: Any, loop: str, arrays: Any, lengths: Any, steps: Any) -> None:
    """`arrays` are pointers to the operands and the result. `steps` are in bytes."""
    pointer = null().type

    def imported(part: str) -> Any:
        symbol = f"adtransform_{part}_{loop}"
        found = builder.module.globals.get(symbol)
        return builder.load(found or ir.GlobalVariable(builder.module, pointer, symbol))

    tables = [builder.bitcast(array, pointer) for array in arrays], lengths, steps
    given = [builder.bitcast(on_stack(builder, table)[0], pointer) for table in tables]
    kind = ir.FunctionType(ir.VoidType(), [pointer] * 4).as_pointer()
    builder.call(builder.bitcast(imported("loop"), kind), [*given, imported("data")])


def run_strided(builder: Any, loop: str, arrays: Any, lengths: Any, strides: Any) -> None:
    """For arrays that are all of one type, with strides that count elements."""
    size = word(np.dtype(loop[-1]).itemsize)
    run_loop(builder, loop, arrays, lengths, [builder.mul(stride, size) for stride in strides])


def build_element(builder: Any, loop: str, result: Any, operands: Sequence[Any]) -> Any:
    """The loop on one number for each operand. `result` is the type of its value."""
    # Far apart, since NumPy takes a slower loop, which rounds differently, if they may overlap.
    places = [on_stack(builder, [value], gap=32)[0] for value in [*operands, result(None)]]
    codes = loop.rpartition("_")[2]
    run_loop(builder, loop, places, [word(1)], [word(np.dtype(c).itemsize) for c in codes * 2])
    return builder.load(places[-1])


def build_map(builder: Any, loop: str, result: Any, count: Any, *operands: Any) -> None:
    """The loop on `count` elements. Each operand is a pointer and a stride."""
    run_strided(builder, loop, [*operands[::2], result], [count], [*operands[1::2], word(1)])


def build_sum(builder: Any, loop: str, total: Any, terms: Any, count: Any) -> None:
    """total[0] += np.sum(terms[:count])."""
    run_strided(builder, loop, [total, terms, total], [count], [word(0), word(1), word(0)])


def build_gufunc(builder: Any, loop: str, *given: Any) -> None:
    """The loop once, given a pointer to each operand and result, its lengths, and their strides.

    There is a stride for each axis in the signature, and a length for each name in it.
    """
    arrays = [x for x in given if isinstance(x.type, ir.PointerType)]
    first = len(arrays) + len(set(re.findall(r"\w", ufunc_of(loop).signature)))
    lengths, strides = given[len(arrays) : first], given[first:]
    run_strided(builder, loop, arrays, [word(1), *lengths], [*[word(0)] * len(arrays), *strides])
