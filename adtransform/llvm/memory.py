"""Buffers and lists. A value that holds a block has a reference to it; see library.ll."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from adtransform.ir.nodes import UNDEFINED
from adtransform.ir.types import DType, ListOf, Scalar, Type
from adtransform.llvm import numbers
from adtransform.llvm.library import BLOCK_HEADER
from adtransform.llvm.numbers import Number
from adtransform.llvm.text import Body, Leaf

_LIST_SIZE = 24


class Reference(NamedTuple):
    data: str
    block: str = "null"  # none is needed for an argument, or for memory on the stack
    dims: Sequence[str] = ()  # for an array that Python gave, or will get

    @property
    def leaves(self) -> list[Leaf]:
        return [("ptr", self.data), ("ptr", self.block), *(("i64", dim) for dim in self.dims)]


Value = Number | Reference


def leaf_types(type_: Type, rank: int = 0) -> list[str]:
    return (
        numbers.leaf_types(type_.dtype)
        if isinstance(type_, Scalar)
        else ["ptr", "ptr", *["i64"] * rank]
    )


def from_leaves(type_: Type, leaves: Sequence[str]) -> Value:
    return (
        Number(type_.dtype, leaves)
        if isinstance(type_, Scalar)
        else Reference(leaves[0], leaves[1], leaves[2:])
    )


def as_type(body: Body, value: Any, type_: Type) -> Value:
    if isinstance(type_, Scalar):
        return numbers.converted(body, 0 if value is UNDEFINED else value, type_.dtype)
    return Reference("null") if value is UNDEFINED else value


def retain(body: Body, value: Value) -> None:
    if isinstance(value, Reference) and value.block != "null":
        body.call("void", "adtransform_retain", [("ptr", value.block)], "memory(argmem: readwrite)")
        body.lines[-1] += body.module.tag("counts")


def release(body: Body, value: Value) -> None:
    if isinstance(value, Reference) and value.block != "null":
        body.call("void", "adtransform_release", [("ptr", value.block)])


def _new_block(body: Body, count: str, itemsize: int, kind: int) -> str:
    given = [("ptr", "%call"), ("i64", count), ("i64", str(itemsize)), ("i64", str(kind))]
    block = body.call("ptr", "adtransform_allocate", given)
    body.require(body.let(f"icmp ne ptr {block}, null"))
    return block


def allocate(body: Body, count: str, dtype: DType) -> Reference:
    block = _new_block(body, count, dtype.itemsize, 0)
    beyond = body.let(f"getelementptr inbounds i8, ptr {block}, i64 {BLOCK_HEADER + 63}")
    return Reference(
        body.call("ptr", "llvm.ptrmask.p0.i64", [("ptr", beyond), ("i64", "-64")]), block
    )


def nothing(body: Body) -> Reference:
    """An empty buffer. A read that has left a loop which never runs may still look at it."""
    body.module.include(
        {"nothing": "@nothing = internal global [64 x i8] zeroinitializer, align 64"}
    )
    return Reference("@nothing")


def address(body: Body, data: str, dtype: DType, index: str) -> str:
    return body.let(f"getelementptr {numbers.memory_type(dtype)}, ptr {data}, i64 {index}")


def clear(body: Body, buffer: Reference, dtype: DType, start: str, stop: str, tag: str) -> None:
    size = body.let(f"mul i64 {body.let(f'sub i64 {stop}, {start}')}, {dtype.itemsize}")
    given = [
        ("ptr", address(body, buffer.data, dtype, start)),
        ("i8", "0"),
        ("i64", size),
        ("i1", "false"),
    ]
    body.call("void", "llvm.memset.p0.i64", given)
    body.lines[-1] += tag


class List:
    """Operations on one list. `key` is the same for all lists that it may be."""

    def __init__(self, body: Body, at: Reference, type_: ListOf, key: object) -> None:
        self.body, self.at, self.element = body, at, type_.element
        self.own_tag, self.tag = body.module.tag((key, "header")), body.module.tag(key)

    @staticmethod
    def memory_for(body: Body, type_: ListOf, is_local: bool) -> Reference:
        """One that `is_local` has its header on the stack, and so in registers."""
        if is_local:
            return Reference(body.on_stack(_LIST_SIZE))
        block = _new_block(body, "1", _LIST_SIZE, 1 if isinstance(type_.element, Scalar) else 2)
        return Reference(body.word_at(block, BLOCK_HEADER // 8), block)

    def _read(self, field: int) -> str:
        place = self.body.word_at(self.at.data, field)
        return self.body.let(f"load {'i64' if field else 'ptr'}, ptr {place}{self.own_tag}")

    def _write(self, field: int, value: str) -> None:
        place = self.body.word_at(self.at.data, field)
        self.body.do(f"store {'i64' if field else 'ptr'} {value}, ptr {place}{self.own_tag}")

    def start(self) -> None:
        for field, value in enumerate(("null", "0", "0")):
            self._write(field, value)

    def drop_items(self) -> None:
        count = "0" if isinstance(self.element, Scalar) else self.length()
        self.body.call("void", "adtransform_drop_items", [("ptr", self._read(0)), ("i64", count)])

    def length(self) -> str:
        return self._read(1)

    def _places(self, index: str) -> list[str]:
        place = f"getelementptr inbounds {{ptr, ptr}}, ptr {self._read(0)}, i64 {index}"
        return [self.body.let(f"{place}, i32 {k}") for k in (0, 1)]

    def item(self, index: str) -> Value:
        """The list still holds it."""
        if isinstance(self.element, Scalar):
            return numbers.load(self.body, self.element.dtype, self._read(0), index, self.tag)
        data, block = (self.body.let(f"load ptr, ptr {at}{self.tag}") for at in self._places(index))
        return Reference(data, block)

    def _store(self, index: str, value: Any) -> None:
        held = as_type(self.body, value, self.element)
        if isinstance(held, Number):
            numbers.store(self.body, held, self._read(0), index, self.tag)
            return
        retain(self.body, held)
        for part, at in zip((held.data, held.block), self._places(index)):
            self.body.do(f"store ptr {part}, ptr {at}{self.tag}")

    def put(self, index: str, value: Any) -> None:
        old = self.item(index)
        self._store(index, value)
        release(self.body, old)

    def pop(self) -> Value:
        last = self.body.let(f"add nsw i64 {self.length()}, -1")
        self._write(1, last)
        return self.item(last)

    def data(self) -> str:
        return self._read(0)

    def reserve(self, length: str) -> None:
        body = self.body
        with body.unless(body.let(f"icmp sle i64 {length}, {self._read(2)}")):
            half = body.let(f"lshr i64 {length}, 1")
            room = body.let(f"add i64 {body.let(f'add i64 {length}, {half}')}, 64")
            itemsize = self.element.dtype.itemsize if isinstance(self.element, Scalar) else 16
            size = body.let(f"mul i64 {room}, {itemsize}")
            given = [("ptr", "%call"), ("ptr", self.data()), ("i64", size)]
            items = body.call("ptr", "adtransform_grow", given, "cold")
            body.require(body.let(f"icmp ne ptr {items}, null"))
            self._write(0, items)
            self._write(2, room)

    def append(self, value: Any) -> None:
        length = self.length()
        longer = self.body.let(f"add nsw i64 {length}, 1")
        self.reserve(longer)
        self._store(length, value)
        self._write(1, longer)
