"""Numbers in registers and in memory, and NumPy's conversions between them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adtransform.ir.types import BOOL, PYTHON_DTYPES, DType
from adtransform.llvm.text import Body, Leaf


class Number(NamedTuple):
    dtype: DType
    parts: Sequence[str]  # two for a complex number

    @property
    def leaves(self) -> list[Leaf]:
        kind = part_type(self.dtype)
        return [(kind, part) for part in self.parts]


@functools.cache
def part_type(dtype: DType) -> str:
    if dtype.kind in "fc":
        return "float" if dtype.char in "fF" else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def leaf_types(dtype: DType) -> list[str]:
    return [part_type(dtype)] * (1 + (dtype.kind == "c"))


@functools.cache
def memory_type(dtype: DType) -> str:
    part = "i8" if dtype.kind == "b" else part_type(dtype)
    return f"{{{part}, {part}}}" if dtype.kind == "c" else part


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def _bits(value: float, dtype: DType) -> str:
    """LLVM writes a float as the double that has its value."""
    if dtype.char in "fF":
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    return "0x" + struct.pack(">d", value).hex()


def constant(value: Any, dtype: DType) -> Number:
    if dtype.kind == "c":
        return Number(
            dtype, [_bits(part, dtype) for part in (complex(value).real, complex(value).imag)]
        )
    if dtype.kind == "f":
        return Number(dtype, [_bits(float(value.real), dtype)])
    if dtype.kind == "b":
        return Number(dtype, ["true" if value else "false"])
    half = 1 << 8 * dtype.itemsize - 1
    return Number(dtype, [str((int(value) + half) % (2 * half) - half)])


def dtype_of(value: Any) -> DType:
    return PYTHON_DTYPES.get(type(value)) or value.dtype


def converted(body: Body, value: Any, dtype: DType) -> Number:
    """`value` is a Number or a constant."""
    if type(value) is not Number:
        if dtype.kind not in "iu" or dtype_of(value).kind not in "fc":
            return constant(value, dtype)
        value = constant(value, dtype_of(value))  # it may be out of range, in code that never runs
    have = value.dtype
    if have is dtype or have == dtype:
        return Number(dtype, value.parts)
    if dtype.kind == "c" or have.kind == "c":
        parts = [
            converted(body, Number(real_dtype(have), [x]), real_dtype(dtype)).parts[0]
            for x in value.parts
        ]
        if dtype.kind == "b":
            return Number(dtype, [body.let(f"or i1 {parts[0]}, {parts[1]}")])
        return Number(dtype, [*parts, "0.0"][: 1 + (dtype.kind == "c")])
    source, target, (x,) = part_type(have), part_type(dtype), value.parts
    if dtype.kind == "b":
        test = f"fcmp une {source} {x}, 0.0" if have.kind == "f" else f"icmp ne {source} {x}, 0"
        return Number(dtype, [body.let(test)])
    if source == target:
        return Number(dtype, value.parts)
    is_wider = have.kind == "b" or dtype.itemsize > have.itemsize
    if have.kind == "f":
        how = {"f": "fpext" if is_wider else "fptrunc", "i": "fptosi", "u": "fptoui"}[dtype.kind]
    elif dtype.kind == "f":
        how = "sitofp" if have.kind == "i" else "uitofp"
    else:
        how = "trunc" if not is_wider else "sext" if have.kind == "i" else "zext"
    result = body.let(f"{how} {source} {x} to {target}")
    # The test of its range may come later, and must not be made on poison.
    return Number(
        dtype,
        [
            body.let(f"freeze {target} {result}")
            if how.startswith("fpto") and dtype.kind != "f"
            else result
        ],
    )


def _places(body: Body, dtype: DType, data: str, index: str) -> list[str]:
    address = f"getelementptr inbounds {memory_type(dtype)}, ptr {data}, i64 {index}"
    return [
        body.let(address + part)
        for part in ((", i32 0", ", i32 1") if dtype.kind == "c" else ("",))
    ]


def load(body: Body, dtype: DType, data: str, index: str, tag: str = "") -> Number:
    kind = "i8" if dtype.kind == "b" else part_type(dtype)
    parts = [body.let(f"load {kind}, ptr {at}{tag}") for at in _places(body, dtype, data, index)]
    return Number(dtype, [body.let(f"icmp ne i8 {parts[0]}, 0")] if dtype.kind == "b" else parts)


def store(body: Body, value: Number, data: str, index: str, tag: str = "") -> None:
    value = converted(body, value, np.dtype("uint8")) if value.dtype == BOOL else value
    for (kind, part), at in zip(value.leaves, _places(body, value.dtype, data, index)):
        body.do(f"store {kind} {part}, ptr {at}{tag}")
