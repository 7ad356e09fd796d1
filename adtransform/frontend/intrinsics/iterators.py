"""Intrinsics that make and advance iterators."""

from __future__ import annotations

from adtransform.frontend import (
    arrays,
    attributes,
    calls,
    iteration,
    operators,
    regions,
)
from adtransform.frontend.context import Context, Raised
from adtransform.frontend.intrinsics.table import intrinsic
from adtransform.frontend.values import (
    UNBOUND,
    Cursor,
    Indexed,
    Range,
    Record,
    Value,
    is_opaque,
)
from adtransform.ir.nodes import Var
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.library import builtin


@intrinsic(range)
def _range(cx: Context, *bounds: Value) -> Value:
    numbers = [arrays.as_index(cx, bound) for bound in bounds]
    calls.evaluate_now(range, *(1 if isinstance(n, Var) else n for n in numbers))
    if len(numbers) == 1:
        numbers.insert(0, 0)
    start, stop, step = [*numbers, 1][:3]
    return Range(start, stop, step)


def _is_generator(cx: Context, value: Value) -> bool:
    return isinstance(value, Cursor) and not isinstance(cx.read(value.source), Indexed)


@intrinsic(zip)
def _zip(cx: Context, *iterables: Value, strict: bool = False) -> Value:
    if len({id(each) for each in iterables if isinstance(each, Cursor)}) < sum(
        isinstance(each, Cursor) for each in iterables
    ):
        cx.refuse("zip cannot read the same iterator twice")
    sources = [iteration.indexed(cx, iterable) for iterable in iterables]
    length = sources[0].length if sources else 0

    def complain() -> None:
        raise Raised(ValueError("zip() arguments have different lengths"))

    for other in (source.length for source in sources[1:]):
        if strict:
            regions.branch(
                cx, operators.apply(cx, ops.not_equal, length, other), complain, lambda: None
            )
        length = operators.select(cx, operators.apply(cx, ops.less, other, length), other, length)
    unroll = min((source.unroll for source in sources if source.unroll), default=0)
    return iteration.cursor(Indexed(length, lambda k: tuple(s.item(k) for s in sources), unroll))


@intrinsic(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = 0) -> Value:
    if _is_generator(cx, iterable):
        return calls.call_rule(cx, builtin.numbered, iterable, start)
    source = iteration.indexed(cx, iterable)
    return iteration.cursor(
        Indexed(
            source.length,
            lambda k: (operators.apply(cx, ops.add, k, start), source.item(k)),
            source.unroll,
        )
    )


@intrinsic(reversed)
def _reversed(cx: Context, sequence: Value) -> Value:
    if isinstance(sequence, Range) and not isinstance(sequence.step, Var) and sequence.step == 1:
        stop, start = (
            operators.apply(cx, ops.subtract, bound, 1) for bound in (sequence.start, sequence.stop)
        )
        return Range(start, stop, -1)
    source = iteration.indexed(cx, sequence)
    last = operators.apply(cx, ops.subtract, source.length, 1)
    return iteration.cursor(
        Indexed(
            source.length,
            lambda k: source.item(operators.apply(cx, ops.subtract, last, k)),
            source.unroll,
        )
    )


@intrinsic(iter)
def _iter(cx: Context, iterable: Value) -> Value:
    if is_opaque(iterable):
        return NotImplemented
    return (
        iterable
        if isinstance(iterable, Cursor)
        else iteration.cursor(iteration.indexed(cx, iterable))
    )


@intrinsic(next)
def _next(cx: Context, iterator: Value, default: Value = UNBOUND) -> Value:
    def exhausted() -> Value:
        if default is UNBOUND:
            raise Raised(StopIteration())
        return default

    if isinstance(iterator, Record):
        return attributes.call_special(cx, iterator, "__next__")
    return (
        iteration.advance(cx, iterator, exhausted)
        if isinstance(iterator, Cursor)
        else NotImplemented
    )
