"""Types, stack slots, calls and loops."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir


def word(value: int) -> Any:
    return ir.IntType(64)(value)


def null() -> Any:
    return ir.IntType(8).as_pointer()(None)


def is_zero(builder: Any, value: Any) -> Any:
    return builder.icmp_unsigned("==", value, value.type(None))


def on_stack(builder: Any, values: Sequence[Any], gap: int = 1) -> list[Any]:
    """The addresses of copies of `values`, which are of one type and lie `gap` places apart."""
    with builder.goto_entry_block():
        room = builder.alloca(values[0].type, size=gap * len(values))
    places = [builder.gep(room, [word(gap * k)]) for k in range(len(values))]
    for value, place in zip(values, places):
        builder.store(value, place)
    return places


def declared(module: Any, name: str, result: Any, params: Sequence[Any]) -> Any:
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, params), name)


def call_c(builder: Any, result: Any, name: str, *args: Any) -> Any:
    function = declared(builder.module, name, result, [arg.type for arg in args])
    kinds = function.ftype.args  # Numba may have declared it, with other types of pointer
    return builder.call(function, [builder.bitcast(*pair) for pair in zip(args, kinds)])


def out_of_line(module: Any, name: str, result: Any, params: Sequence[Any]) -> tuple[Any, Any]:
    """A function that is seldom called, and a builder for it if it has yet to be defined."""
    function = declared(module, name, result, params)
    if not function.is_declaration:
        return function, None
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("cold")
    return function, ir.IRBuilder(function.append_basic_block())


def ask_for_huge_pages(builder: Any, memory: Any, size: Any) -> None:
    if sys.platform == "linux":
        page = builder.and_(
            builder.add(builder.ptrtoint(memory, size.type), word(4095)), word(-4096)
        )
        status, rest = ir.IntType(32), builder.sub(size, word(4096))
        call_c(builder, status, "madvise", page, rest, status(14))


def count_down(builder: Any, count: Any, body: Callable[[Any], None]) -> None:
    """body(k) for k from count - 1 to 0. The count is at least 1."""
    before, loop, after = builder.block, *(builder.append_basic_block() for _ in range(2))
    builder.branch(loop)
    builder.position_at_end(loop)
    left = builder.phi(count.type)
    number = builder.sub(left, word(1))
    body(number)
    left.add_incoming(count, before)
    left.add_incoming(number, builder.block)
    builder.cbranch(is_zero(builder, number), after, loop)
    builder.position_at_end(after)
