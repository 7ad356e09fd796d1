"""Generators.

A generator normally pushes its items into the loop that reads it, so the two interleave as they
do in Python. One that is read in several goes is instead run ahead into a list, which is only
allowed where that cannot change what the program computes.
"""

from __future__ import annotations

from typing import NoReturn

from adtransform.frontend.core.context import Context, viewed
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.values import (
    Bookmark,
    Cell,
    Consumer,
    Cursor,
    Indexed,
    Producer,
    Value,
    cursor,
)
from adtransform.ir.nodes import Block, Effect, Operand, Var, is_array, next_serial
from adtransform.primitives import verbatim

_ADVICE = "Read the generator with a single for loop, or make a list of it first."


def new(cx: Context, produce: Producer) -> Cursor:
    site = cx.site(Cursor)
    made = cursor(_run_ahead(cx, produce) if site in cx.hints.resumed else produce)
    made.site = site
    return made


def is_pushing(cx: Context, value: Value) -> bool:
    return isinstance(value, Cursor) and not isinstance(cx.read(value.source), Indexed)


def make_resumable(cx: Context, generator: Cursor) -> NoReturn:
    learn(cx.hints.resumed, generator.site)
    cx.refuse("this generator cannot be resumed", _ADVICE)


def push(cx: Context, generator: Cursor, consume: Consumer, is_thrown_in: bool = False) -> None:
    """What the consumer raises passes the generator's own handlers, unless it `is_thrown_in`."""
    produce, has_stopped, catchers = cx.read(generator.source), False, cx.catchers
    if not callable(produce):
        make_resumable(cx, generator)
    cx.write(generator.source, None)

    def watched(item: Value) -> Operand:
        nonlocal has_stopped
        with cx.caught_by(cx.catchers if is_thrown_in else catchers):
            go_on = consume(item)
        has_stopped |= go_on is not True
        return go_on

    produce(watched)
    if not has_stopped:
        cx.write(generator.source, cx.indexed(()))


def forbid_running_ahead(cx: Context) -> None:
    """Called where a loop that never ends by itself is about to produce items."""
    if cx.runs_ahead:
        cx.refuse("a generator without an end cannot be read in several goes", _ADVICE)


def _arrays_in(value: Value) -> list[Var]:
    if is_array(value):
        return list(viewed(value))
    parts = value if isinstance(value, tuple) else ()
    return [array for part in parts for array in _arrays_in(part)]


def _run_ahead(cx: Context, produce: Producer) -> Indexed:
    horizon, location = next_serial(), cx.out.location
    emitted, earlier_writes = len(cx.out.current.statements), len(cx.written)
    yielded: set[Var] = set()

    def noting_arrays(consume: Consumer) -> None:
        def note(item: Value) -> Operand:
            yielded.update(array for array in _arrays_in(item) if array.name)
            return consume(item)

        produce(note)

    def refuse(reason: str) -> NoReturn:
        cx.out.location = location
        cx.refuse(f"this generator is read in several goes, and {reason}", _ADVICE)

    outer, cx.runs_ahead, consulted = cx.runs_ahead, True, list[Cell]()
    try:
        with cx.noting_reads(consulted):
            items = cx.indexed(cx.collect(cursor(noting_arrays)))
    finally:
        cx.runs_ahead = outer

    def is_outside(place: Cell | Var) -> bool:
        return place.serial < horizon and not isinstance(place, Bookmark)

    block = Block(statements=cx.out.current.statements[emitted:])
    effects = (s for s in block.walk() if s.op.effect is Effect.WORLD)
    if any(s.op is not verbatim.observe for s in effects):
        refuse("has side effects")
    if cx.may_swallow and any(s.checked or s.op is verbatim.throw for s in block.walk()):
        refuse("could raise early, inside `try`")
    if any(is_outside(place) or place in yielded for place in cx.written[earlier_writes:]):
        refuse("changes something that its reader can see")
    seen = {cell: cell.value for cell in consulted if is_outside(cell)}
    memory = {root for var in block.free_variables() for root in viewed(var)}
    own_writes = len(cx.written)

    def item(position: Operand) -> Value:
        is_changed = any(cell.value is not value for cell, value in seen.items())
        if is_changed or memory.intersection(cx.written[own_writes:]):
            refuse("what it reads changes in between")
        return items.item(position)

    return Indexed(items.length, item, items.unroll)
