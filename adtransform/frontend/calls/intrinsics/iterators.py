"""Intrinsics that make and advance iterators."""

from __future__ import annotations

from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.values import (
    UNBOUND,
    Builtin,
    Cursor,
    Indexed,
    Range,
    Record,
    Value,
    cursor,
    is_opaque,
)
from adtransform.frontend.objects import arrays, attributes, generators, iteration, operators
from adtransform.ir.nodes import Operand, Var
from adtransform.library.python import protocols
from adtransform.primitives import arithmetic as ops


@intrinsic(range)
def _range(cx: Context, *bounds: Value) -> Value:
    numbers = [arrays.as_index(cx, bound) for bound in bounds]
    evaluate_now(range, *(1 if isinstance(n, Var) else n for n in numbers))
    if len(numbers) == 1:
        numbers.insert(0, 0)
    start, stop, step = [*numbers, 1][:3]
    return Range(start, stop, step)


def _iterator(cx: Context, iterable: Value) -> Cursor:
    iterable = iteration.resolved(cx, iterable)
    is_one = isinstance(iterable, Cursor)
    return iterable if is_one else cursor(cx.indexed(iterable))


def _needs_single_steps(cx: Context, value: Value) -> bool:
    """Whether it could be noticed if all its items were taken at once."""
    return generators.is_pushing(cx, value) or (isinstance(value, Cursor) and value.is_shared)


@intrinsic(zip, lazy=True)
def _zip(cx: Context, *iterables: Value, strict: bool = False) -> Value:
    given = [iteration.resolved(cx, iterable) for iterable in iterables]
    leads = [k for k, each in enumerate(given) if generators.is_pushing(cx, each)]
    leads += [k for k, each in enumerate(given) if _needs_single_steps(cx, each)]
    if leads:
        cursors, lead = tuple(_iterator(cx, iterable) for iterable in given), leads[0]
        before, after = cursors[:lead], cursors[lead + 1 :]
        return cx.call_rule(protocols.zipped, before, cursors[lead], after, strict)
    sources = [cx.indexed(iterable) for iterable in given]
    length = sources[0].length if sources else 0

    def complain() -> None:
        raise Raised(ValueError("zip() arguments have different lengths"))

    for other in (source.length for source in sources[1:]):
        if strict:
            regions.branch(cx, cx.apply(ops.not_equal, length, other), complain, lambda: None)
        length = _smaller(cx, length, other)

    unroll = min((source.unroll for source in sources if source.unroll), default=0)
    watched = tuple(items for source in sources for items in source.lists)
    together = Indexed(length, lambda k: tuple(s.item(k) for s in sources), unroll, watched)
    return cursor(together)


def _smaller(cx: Context, a: Operand, b: Operand) -> Operand:
    if iteration.is_endless(a) or iteration.is_endless(b):
        return b if iteration.is_endless(a) else a
    return operators.select(cx, cx.apply(ops.less, b, a), b, a)


@intrinsic(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = 0) -> Value:
    iterable = iteration.resolved(cx, iterable)
    if _needs_single_steps(cx, iterable):
        return cx.call_rule(protocols.numbered, iterable, start)
    source = cx.indexed(iterable)

    def item(position: Operand) -> Value:
        return cx.apply(ops.add, position, start), source.item(position)

    return cursor(Indexed(source.length, item, source.unroll, source.lists))


@intrinsic(reversed)
def _reversed(cx: Context, sequence: Value) -> Value:
    if isinstance(sequence, Range) and not isinstance(sequence.step, Var) and sequence.step == 1:
        stop, start = (
            cx.apply(ops.subtract, bound, 1) for bound in (sequence.start, sequence.stop)
        )
        backwards = _iterator(cx, Range(start, stop, -1))
        backwards.numbers = Range(start, stop, -1)
        return backwards
    if isinstance(sequence, Record) and attributes.defines(cx, sequence, "__reversed__"):
        return attributes.call_special(cx, sequence, "__reversed__")
    source = cx.indexed(sequence)
    last = cx.apply(ops.subtract, source.length, 1)
    return cursor(
        Indexed(
            source.length,
            lambda k: source.item(cx.apply(ops.subtract, last, k)),
            source.unroll,
        )
    )


@intrinsic(iter)
def _iter(cx: Context, iterable: Value) -> Value:
    if isinstance(iterable, Record) and attributes.defines(cx, iterable, "__iter__"):
        return attributes.call_special(cx, iterable, "__iter__")
    return NotImplemented if is_opaque(iterable) else _iterator(cx, iterable)


@intrinsic(next)
def _next(cx: Context, iterator: Value, default: Value = UNBOUND) -> Value:
    def exhausted() -> Value:
        if default is UNBOUND:
            raise Raised(StopIteration(), deliberate=True)
        return default

    if isinstance(iterator, Record):
        if default is not UNBOUND:
            iterator = cx.call_rule(protocols.stepped, iterator)
            return cx.call_rule(protocols.first_of, iterator, Builtin(exhausted))
        return attributes.call_special(cx, iterator, "__next__")
    if generators.is_pushing(cx, iterator):
        return cx.call_rule(protocols.first_of, iterator, Builtin(exhausted))
    if isinstance(iterator, Cursor):
        return iteration.advance(cx, iterator, exhausted)
    return NotImplemented


intrinsic(protocols.has_next)(lambda cx, iterator: iteration.has_next(cx, iterator))
