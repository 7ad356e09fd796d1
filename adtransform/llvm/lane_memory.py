"""Reads and writes by the lanes that a mask leaves on.

Private memory is interleaved, so lanes that use one index have their elements side by side.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adtransform.ir.types import BOOL, DType
from adtransform.llvm import numbers
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.vectors import VectorBody

_BYTE = np.dtype("uint8")


class Place(NamedTuple):
    """An element for each lane."""

    body: VectorBody
    mask: str
    data: str
    dtype: DType
    index: str
    tag: str
    is_private: bool
    is_consecutive: bool = False  # for memory that the lanes share

    @property
    def stored(self) -> DType:
        return _BYTE if self.dtype == BOOL else self.dtype

    @property
    def kind(self) -> str:
        return numbers.part_type(self.stored)

    @property
    def is_dense(self) -> bool:
        if self.is_private:
            return self.index not in self.body.vectors
        return self.is_consecutive and self.dtype.kind != "c"

    def pointers(self) -> list[str]:
        """For each part of the number: the first lane's if they are dense, and otherwise all."""
        body, count, found = self.body, len(numbers.leaf_types(self.dtype)), []
        for part in range(count):
            at = body.let(f"add i64 {body.let(f'mul i64 {self.index}, {count}')}, {part}")
            at = body.let(f"mul i64 {at}, {body.lanes}") if self.is_private else at
            start = f"getelementptr {self.kind}, ptr {self.data}"
            if self.is_dense or at not in body.vectors:
                found.append(body.plain(f"{start}, i64 {body.lane('i64', at, 0)}"))
            else:
                at = body.let(f"add i64 {at}, {body.numbers()}") if self.is_private else at
                found.append(body.vector(f"{start}, {body.wide('i64')} {at}"))
        return found

    def _load(self, pointer: str) -> str:
        body, wide, mask = self.body, self.body.wide(self.kind), self.body.spread("i1", self.mask)
        if self.is_dense and self.is_private:
            return body.vector(f"load {wide}, ptr {pointer}, align 1{self.tag}")
        if self.is_dense:
            given = [("ptr", pointer), ("i32", "1"), mask, (wide, "zeroinitializer")]
            return body.intrinsic(
                wide, f"llvm.masked.load.{body.suffix(self.kind)}.p0", given, self.tag
            )
        found = "poison"
        for k, place in enumerate(self._of_each_lane(pointer)):
            item = body.let(f"load {self.kind}, ptr {place}{self.tag}")
            found = body.vector(f"insertelement {wide} {found}, {self.kind} {item}, i64 {k}")
        return found

    def _of_each_lane(self, pointers: str) -> list[str]:
        """Lanes that are off get a spare element."""
        body, spare = self.body, self.body.on_stack(8)
        body.slots.append(f"store i64 0, ptr {spare}")
        given = (
            body.spread("i1", self.mask),
            body.spread("ptr", pointers),
            body.spread("ptr", spare),
        )
        places = body.vector(f"select {', '.join(map(' '.join, given))}")
        return [body.lane("ptr", places, k) for k in range(body.lanes)]

    def read(self) -> Number:
        parts = [*map(self._load, self.pointers())]
        return converted(self.body, Number(self.stored, parts), self.dtype)

    def write(self, value: Number, adds: bool = False) -> None:
        """It `adds` only floating-point numbers."""
        body, kind = self.body, self.kind
        for pointer, part in zip(self.pointers(), converted(body, value, self.stored).parts):
            if self.is_dense:
                self._write_vector(pointer, part, adds)
            elif pointer in body.vectors or not adds:
                self._write_in_turn(pointer, part, adds)
            else:
                terms = body.let(f"select i1 {self.mask}, {kind} {part}, {kind} -0.0")
                self._write_one(pointer, body.reduced("fadd", kind, terms), adds)

    def _write_vector(self, pointer: str, value: str, adds: bool) -> None:
        body, kind = self.body, self.kind
        old = self._load(pointer)
        value = body.let(f"fadd {kind} {old}, {value}") if adds else value
        if self.is_private:  # a later load gets a plain store's value sooner
            new = body.let(f"select i1 {self.mask}, {kind} {value}, {kind} {old}")
            body.lines.append(f"store {body.wide(kind)} {new}, ptr {pointer}, align 1{self.tag}")
        else:
            given = [body.spread(kind, value), ("ptr", pointer), ("i32", "1")]
            name = f"llvm.masked.store.{body.suffix(kind)}.p0"
            body.intrinsic("void", name, [*given, body.spread("i1", self.mask)], self.tag)

    def _write_in_turn(self, pointers: str, value: str, adds: bool) -> None:
        """Two lanes may add to one element. Those that are off write to a spare one."""
        body = self.body
        for k, place in enumerate(self._of_each_lane(pointers)):
            self._write_one(place, body.lane(self.kind, value, k), adds)

    def _write_one(self, pointer: str, value: str, adds: bool) -> None:
        body, kind = self.body, self.kind
        if adds:
            old = body.let(f"load {kind}, ptr {pointer}{self.tag}")
            value = body.let(f"fadd {kind} {old}, {value}")
        body.do(f"store {kind} {value}, ptr {pointer}{self.tag}")
