"""Reads and writes by the lanes that a mask leaves on.

Private memory is interleaved, so lanes that use one index have their elements side by side.
Elements that lie apart go one by one, which is faster than a gather or a scatter instruction.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from adtransform.ir.types import BOOL, DType
from adtransform.llvm import memory, numbers, ufuncs
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.text import listed
from adtransform.llvm.vectors import VectorBody


@dataclass
class Place:
    """An element for each lane."""

    body: VectorBody
    mask: str
    data: str
    dtype: DType
    index: str
    tag: str
    is_private: bool
    is_consecutive: bool = False  # for memory that the lanes share

    def __post_init__(self) -> None:
        self.stored = np.dtype("uint8") if self.dtype == BOOL else self.dtype
        self.kind, self.is_uniform = (
            numbers.part_type(self.stored),
            self.index not in self.body.vectors,
        )
        is_in_a_row = self.is_uniform if self.is_private else self.is_consecutive
        self.is_dense = is_in_a_row and self.dtype.kind != "c"

    def read(self) -> Number:
        body, wide = self.body, self.body.wide(self.kind)
        if self.is_dense:
            parts = [self._vector()]
        else:
            parts = ["poison"] * len(numbers.leaf_types(self.dtype))
            for k, pointer in enumerate(self._pointers()):
                item = numbers.load(body, self.stored, pointer, "0", self.tag)
                parts = [
                    body.vector(f"insertelement {wide} {vector}, {self.kind} {part}, i64 {k}")
                    for vector, part in zip(parts, item.parts)
                ]
        return converted(body, Number(self.stored, parts), self.dtype)

    def write(self, value: Any) -> None:
        body, kind = self.body, self.kind
        value = converted(body, converted(body, value, self.dtype), self.stored)
        if not self.is_dense:
            for k, pointer in enumerate(self._pointers()):
                numbers.store(body, self._in_lane(value, k), pointer, "0", self.tag)
        elif self.is_private:  # a later load gets a plain store's value sooner
            new = body.let(
                f"select i1 {self.mask}, {kind} {value.parts[0]}, {kind} {self._vector()}"
            )
            body.lines.append(
                f"store {body.wide(kind)} {new}, ptr {self._first()}, align 1{self.tag}"
            )
        else:
            given = [body.spread(*value.leaves[0]), ("ptr", self._first()), ("i32", "1")]
            name = f"llvm.masked.store.{body.suffix(kind)}.p0"
            body.intrinsic("void", name, [*given, body.spread("i1", self.mask)], self.tag)

    def add(self, value: Any) -> None:
        """In shared memory, two lanes may add to one element."""
        body = self.body
        if self.is_private or self.is_dense:
            self.write(ufuncs.apply(body, "add", self.read(), value))
        elif self.is_uniform and self.dtype.kind in "fc":
            terms = ufuncs.choose(body, Number(BOOL, [self.mask]), value, 0.0, self.dtype)
            total = Number(self.dtype, [body.reduced("fadd", *leaf) for leaf in terms.leaves])
            self._add_one(memory.address(body, self.data, self.dtype, self.index), total)
        else:
            for k, pointer in enumerate(self._pointers()):
                self._add_one(pointer, self._in_lane(value, k))

    def _add_one(self, pointer: str, value: Any) -> None:
        body, old = self.body, numbers.load(self.body, self.dtype, pointer, "0", self.tag)
        total = converted(body, ufuncs.apply(body, "add", old, value), self.dtype)
        numbers.store(body, total, pointer, "0", self.tag)

    def _in_lane(self, value: Any, k: int) -> Any:
        return self.body.in_lane(value, k) if isinstance(value, Number) else value

    def _start(self) -> str:
        scale = self.body.lanes if self.is_private else 1
        return self.body.let(f"mul i64 {self.index}, {scale}")

    def _first(self) -> str:
        return memory.address(
            self.body, self.data, self.dtype, self.body.lane("i64", self._start(), 0)
        )

    def _vector(self) -> str:
        body, wide = self.body, self.body.wide(self.kind)
        if self.is_private:
            return body.vector(f"load {wide}, ptr {self._first()}, align 1{self.tag}")
        given = [("ptr", self._first()), ("i32", "1"), body.spread("i1", self.mask)]
        name = f"llvm.masked.load.{body.suffix(self.kind)}.p0"
        return body.intrinsic(wide, name, [*given, (wide, "zeroinitializer")], self.tag)

    def _pointers(self) -> list[str]:
        """Lanes that are off get a spare element."""
        body, at, spare = self.body, self._start(), self.body.on_stack(16)
        body.slots.append(f"store i128 0, ptr {spare}, align 8")
        at = body.let(f"add i64 {at}, {body.numbers()}") if self.is_private else at
        start = f"getelementptr {numbers.memory_type(self.dtype)}, ptr {self.data}"
        own = body.vector(f"{start}, {' '.join(body.spread('i64', at))}")
        given = body.spread("i1", self.mask), body.spread("ptr", own), body.spread("ptr", spare)
        places = body.vector(f"select {listed(given)}")
        return [body.lane("ptr", places, k) for k in range(body.lanes)]
