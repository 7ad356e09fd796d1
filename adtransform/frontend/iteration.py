"""Iterating: as a run-time loop where one body serves every item, otherwise unrolled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from adtransform.frontend import attributes, containers, growing, opaque, operators, regions
from adtransform.frontend.context import Context, NeedsConstant, Raised
from adtransform.frontend.templates import ListsDiffer
from adtransform.frontend.values import (
    UNBOUND,
    Cell,
    Choice,
    Cursor,
    FixedList,
    GrowingList,
    Indexed,
    Range,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.ir.nodes import Operand, Var, is_array, shape_of
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing

SHORT_LOOP = 16  # unrolled rather than given a list of run-time length
LONGEST_UNROLLED = 2000
Consumer = Callable[[Value], Operand]  # takes an item, and says whether to go on


def cursor(source: Indexed | Callable[[Consumer], None]) -> Cursor:
    return Cursor(Cell(source), Cell(0, "position"))


def range_length(cx: Context, bounds: Range) -> Operand:
    start, stop, step = bounds.start, bounds.stop, bounds.step
    if not any(isinstance(bound, Var) for bound in (start, stop, step)):
        return len(range(start, stop, step))
    if isinstance(step, Var) or step != 1:
        count = operators.apply(
            cx, ops.floor_divide, operators.apply(cx, ops.subtract, start, stop), step
        )
        count = operators.apply(cx, ops.negative, count)
    else:
        count = stop if start == 0 else operators.apply(cx, ops.subtract, stop, start)
    return operators.select(cx, operators.apply(cx, ops.less, count, 0), 0, count)


def indexed(cx: Context, value: Value) -> Indexed:
    """`value` as a length and a way to get each item. This uses up an iterator."""
    value = opaque.observed(cx, value)
    match value:
        case Indexed():
            return value
        case Range(start, _, step):

            def number(k: Operand) -> Operand:
                return operators.apply(
                    cx, ops.add, start, operators.apply(cx, ops.multiply, k, step)
                )

            return Indexed(range_length(cx, value), number)
        case tuple() | FixedList():
            count = len(containers.items(cx, value))
            return Indexed(count, lambda k: containers.get_item(cx, value, k), unroll=count)
        case GrowingList():
            return Indexed(growing.length(cx, value), lambda k: growing.get(cx, value, k))
        case Record() if value.is_dict:
            return indexed(cx, containers.keys(cx, value))
        case Record():
            if attributes.special(cx, value, "__iter__") is not UNBOUND:
                return indexed(cx, attributes.call_special(cx, value, "__iter__"))
            length = attributes.call_special(cx, value, "__len__")
            return Indexed(length, lambda k: containers.get_item(cx, value, k))
        case Cursor():
            source, start = stored(cx, value), cx.read(value.position)
            cx.write(value.position, source.length)
            if not isinstance(start, Var) and start == 0:
                return source
            rest = operators.apply(cx, ops.subtract, source.length, start)
            return Indexed(
                rest, lambda k: source.item(operators.apply(cx, ops.add, k, start)), source.unroll
            )
        case Choice():
            length = regions.dispatch(cx, value, lambda option: indexed(cx, option).length)
            return Indexed(
                length, lambda k: regions.dispatch(cx, value, lambda o: indexed(cx, o).item(k))
            )
    if is_array(value) and shape_of(value):
        return Indexed(
            cx.out.dim(value, 0), lambda k: cx.emit(indexing.load, value, k, pattern="i")
        )
    if is_opaque(value):
        return opaque.listed(cx, value)
    if isinstance(value, Var) or not hasattr(type(value), "__iter__"):
        raise Raised(TypeError(f"{class_of(value).__name__!r} object is not iterable"))
    if isinstance(value, range):
        return indexed(cx, Range(value.start, value.stop, value.step))
    return indexed(cx, tuple(value))


def stored(cx: Context, iterator: Cursor) -> Indexed:
    """An iterator's items. A generator is run to its end for this."""
    source = cx.read(iterator.source)
    if not isinstance(source, Indexed):
        if getattr(source, "may_be_endless", False):
            cx.refuse("a generator with a `while True` loop can only be read by a for loop")
        source = indexed(cx, containers.collect(cx, cursor(source)))
        cx.write(iterator.source, source)
    return source


def advance(cx: Context, iterator: Cursor, exhausted: Callable[[], Value]) -> Value:
    source, position = stored(cx, iterator), cx.read(iterator.position)

    def take() -> Value:
        cx.write(iterator.position, operators.apply(cx, ops.add, position, 1))
        return source.item(position)

    return regions.branch(
        cx, operators.apply(cx, ops.less, position, source.length), take, exhausted
    )


def for_each(cx: Context, iterable: Value, body: Consumer, assigned: Sequence[Cell] = ()) -> None:
    iterable = opaque.observed(cx, iterable)
    if isinstance(iterable, Choice):
        regions.dispatch(cx, iterable, lambda option: for_each(cx, option, body, assigned))
    elif (
        isinstance(iterable, Record)
        and not iterable.is_dict
        and attributes.special(cx, iterable, "__iter__") is not UNBOUND
    ):
        for_each(cx, attributes.call_special(cx, iterable, "__iter__"), body, assigned)
    elif isinstance(iterable, Cursor):
        _drain(cx, iterable, body, assigned)
    elif isinstance(iterable, FixedList):
        _unroll(
            cx,
            lambda: len(containers.items(cx, iterable)),
            lambda k: body(containers.get_item(cx, iterable, k)),
        )
    elif isinstance(iterable, GrowingList):
        length = growing.length(cx, iterable)

        def visit(k: Operand) -> Operand:
            mark = len(cx.out.current.statements)
            go_on = body(growing.get(cx, iterable, k))
            added = [s for new in cx.out.current.statements[mark:] for s in new.walk()]
            if any(
                s.op.name in ("append", "pop") and s.args[0] is iterable.columns[0] for s in added
            ):
                cx.refuse("this loop changes the length of the list that it iterates over")
            return go_on

        counted(cx, Range(0, length, 1), visit, assigned)
    elif isinstance(iterable, Range):
        counted(cx, iterable, body, assigned)
    else:
        source = indexed(cx, iterable)
        counted(
            cx,
            Range(0, source.length, 1),
            lambda k: body(source.item(_hinted(k))),
            assigned,
            source.unroll,
        )


def _hinted(index: Operand) -> Operand:
    if isinstance(index, Var):
        index.hint = index.hint or "i"
    return index


def _drain(cx: Context, iterator: Cursor, body: Consumer, assigned: Sequence[Cell]) -> None:
    source, start = cx.read(iterator.source), cx.read(iterator.position)
    if isinstance(source, Choice):
        cx.need_constant("this iterator is used up in a branch or a loop")
    if not isinstance(source, Indexed):
        cx.write(iterator.source, _PartlyRead(cx))
        stopped = Cell(False)

        def consume(item: Value) -> Operand:
            go_on = body(item)
            stopped.value |= go_on is not True
            return go_on

        source(consume)
        if not stopped.value:
            cx.write(iterator.source, indexed(cx, ()))
        return

    def visit(k: Operand) -> Operand:
        following = operators.apply(cx, ops.add, k, 1)
        cx.write(iterator.position, following)
        go_on = body(source.item(_hinted(k)))
        if cx.read(iterator.position) is not following:
            cx.refuse("this loop also advances the iterator that it iterates over")
        return go_on

    counted(
        cx, Range(start, source.length, 1), visit, [*assigned, iterator.position], source.unroll
    )


class _PartlyRead:
    def __init__(self, cx: Context) -> None:
        self.cx = cx

    def __call__(self, consumer: Consumer) -> None:
        self.cx.refuse("a generator cannot be resumed after a loop has left it")


def counted(
    cx: Context, bounds: Range, body: Consumer, assigned: Sequence[Cell] = (), unroll: int = 0
) -> None:
    head = [bounds.start, bounds.stop, bounds.step]
    numbers = None if any(isinstance(bound, Var) for bound in head) else range(*head)
    if numbers is None and unroll and not isinstance(bounds.start, Var):

        def if_reached(k: int) -> Operand:
            is_reached = operators.apply(cx, ops.less, bounds.start + k, bounds.stop)
            return regions.branch(cx, is_reached, lambda: body(bounds.start + k), lambda: False)

        return _unroll(cx, lambda: unroll - bounds.start, if_reached)
    if numbers is None or not (unroll or len(numbers) <= 1):
        roll_back = cx.checkpoint()
        try:
            return regions.loop(cx, head, body, assigned)
        except ListsDiffer as differ:
            if numbers is None or len(numbers) > SHORT_LOOP:
                _grow_or_unroll(cx, differ, head, numbers)
        except NeedsConstant as need:
            if numbers is None or len(numbers) > LONGEST_UNROLLED:
                need.wanted += [bound for bound in head if isinstance(bound, Var)]
                raise
        roll_back()
    assert numbers is not None
    _unroll(cx, lambda: len(numbers), lambda k: body(numbers[k]))


def _grow_or_unroll(
    cx: Context, differ: ListsDiffer, head: list[Operand], numbers: range | None
) -> None:
    try:
        growing.learn(cx, differ)
    except NeedsConstant as need:
        if numbers is None or len(numbers) > LONGEST_UNROLLED:
            need.wanted += [bound for bound in head if isinstance(bound, Var)]
            raise


def _unroll(cx: Context, length: Callable[[], int], body: Callable[[int], Operand]) -> None:
    going = Cell(True, "go_on")

    def step(k: int) -> None:
        regions.branch(
            cx, going.value, lambda: cx.write(going, body(k)), lambda: cx.write(going, False)
        )

    for k in itertools.count():
        if k >= length() or going.value is False:
            return
        with cx.at(k):
            step(k)
        cx.spend()


def repeat_while(
    cx: Context, test: Callable[[], Operand], body: Callable[[], Operand], assigned: Sequence[Cell]
) -> None:
    def step() -> Operand:
        return regions.branch(cx, body(), test, lambda: False)

    go_on = test()
    for passes in range(LONGEST_UNROLLED):
        if go_on is False:
            return
        roll_back = cx.checkpoint()
        try:
            with cx.at(passes):
                return regions.loop(cx, [go_on], step, assigned)
        except NeedsConstant as need:
            if isinstance(go_on, Var):
                need.wanted.append(go_on)
                raise
            roll_back()
            with cx.at(passes):
                go_on = step()
    cx.refuse(f"this loop would have to be unrolled more than {LONGEST_UNROLLED} times")


def all_items(cx: Context, value: Value) -> list[Value]:
    """The items of something whose length must be known at compile time."""
    if isinstance(value, tuple | FixedList):
        return list(containers.items(cx, value))
    source = indexed(cx, value)
    if isinstance(source.length, Var) or source.length > LONGEST_UNROLLED:
        cx.need_constant("the number of items here must be known in advance", source.length)
    return [source.item(k) for k in range(source.length)]


def unpack(cx: Context, value: Value, count: int, starred: int | None) -> Sequence[Value]:
    """The values for `count` targets, of which one may take all that the others leave."""
    if isinstance(value := opaque.observed(cx, value), Choice):
        unpacked: Sequence[Value] = regions.dispatch(
            cx, value, lambda v: tuple(unpack(cx, v, count, starred))
        )
        return unpacked
    source = indexed(cx, value)
    length = source.length

    def complain() -> None:
        raise Raised(ValueError(f"wrong number of values to unpack (expected {count})"))

    wrong = (ops.not_equal, length, count) if starred is None else (ops.less, length, count - 1)
    regions.branch(cx, operators.apply(cx, *wrong), complain, lambda: None)
    if starred is None:
        return [source.item(k) for k in range(count)]
    end = operators.apply(cx, ops.subtract, length, count - starred - 1)
    middle = Indexed(
        operators.apply(cx, ops.subtract, end, starred),
        lambda k: source.item(operators.apply(cx, ops.add, k, starred)),
        source.unroll,
    )
    before = [source.item(k) for k in range(starred)]
    after = [source.item(operators.apply(cx, ops.add, end, k)) for k in range(count - starred - 1)]
    return [*before, containers.collect(cx, middle), *after]
