"""Iterating: as a run-time loop where one body serves every item, otherwise unrolled."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

from adtransform.frontend.core import growing, regions
from adtransform.frontend.core.abstract import ListsDiffer, Packer, new_leaves
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import NeedsConstant, Raised, evaluate_now
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    DEAD,
    Bookmark,
    Cell,
    Choice,
    Consumer,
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
from adtransform.frontend.objects import (
    attributes,
    dicts,
    generators,
    instances,
    opaque,
    operators,
)
from adtransform.ir.nodes import Operand, Var, is_array, shape_of
from adtransform.ir.types import Opaque
from adtransform.library.python import protocols
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import effects, indexing, lists, verbatim
from adtransform.runtime import sites

SHORT_LOOP = 16  # unrolled rather than given a list of run-time length
LONGEST_UNROLLED = 2000
_LONGEST_UNROLLED_TEXT = 32
_ENDLESS = 2**62  # the length of itertools.count() and its relatives


def is_endless(length: Operand) -> bool:
    return not isinstance(length, Var) and bool(length >= _ENDLESS)


def resolved(cx: Context, value: Value) -> Value:
    """An object that iterates by its own code, as the iterator that stands for it."""
    value = opaque.observed(cx, value)
    if is_opaque(value) and not effects.can_be_listed(class_of(value)):
        return generators.new(cx, lambda consume: _pull(cx, value, consume))
    if isinstance(value, str) and len(value) > _LONGEST_UNROLLED_TEXT:
        return Indexed(len(value), lambda k: cx.get_item(value, k))
    if not isinstance(value, Record) or not attributes.defines(cx, value, "__iter__"):
        return instances.as_list(cx, value)
    iterator = attributes.call_special(cx, value, "__iter__")
    if isinstance(iterator, Record) and attributes.defines(cx, iterator, "__next__"):
        return cx.call_rule(protocols.stepped, iterator)
    return resolved(cx, iterator)


def _pull(cx: Context, iterable: Var, consume: Consumer) -> None:
    """Read a real iterator, one item at a time."""
    iterator = opaque.typed_call(cx, verbatim.observe, iter, [iterable], Opaque(Iterator))
    batch = Cell(DEAD, "batch")

    def fetch() -> Operand:
        cx.write(
            batch,
            opaque.typed_call(cx, verbatim.observe, sites.take_one, [iterator], Opaque(tuple)),
        )
        return operators.truth(cx, batch.value)

    repeat_while(cx, fetch, lambda: consume(opaque.item_of(cx, batch.value, 0)), ())


def examples(cx: Context, items: FixedList | GrowingList | tuple[Value, ...]) -> Sequence[Value]:
    """Values of the kinds that a list holds, to be inspected and not used."""
    if not isinstance(items, GrowingList):
        return items_of(cx, items)
    example = Packer(cx).rebuild(items.element, iter(new_leaves(items.element)))
    return example.options if isinstance(example, Choice) else [example]


def range_length(cx: Context, bounds: Range) -> Operand:
    start, stop, step = bounds.start, bounds.stop, bounds.step
    if not any(isinstance(bound, Var) for bound in (start, stop, step)):
        return len(range(start, stop, step))
    if isinstance(step, Var) or step != 1:
        count = cx.apply(ops.floor_divide, cx.apply(ops.subtract, start, stop), step)
        count = cx.apply(ops.negative, count)
    else:
        count = stop if start == 0 else cx.apply(ops.subtract, stop, start)
    return operators.select(cx, cx.apply(ops.less, count, 0), 0, count)


def indexed(cx: Context, value: Value) -> Indexed:
    """`value` as a length and a way to get each item. This uses up an iterator."""
    value = resolved(cx, value)
    if generators.is_pushing(cx, value):
        value = cx.collect(value)
    match value:
        case Indexed():
            return value
        case Range(start, _, step):

            def number(k: Operand) -> Operand:
                return cx.apply(ops.add, start, cx.apply(ops.multiply, k, step))

            return Indexed(range_length(cx, value), number)
        case tuple() | FixedList():
            count = len(items_of(cx, value))
            return Indexed(count, lambda k: cx.get_item(value, k), count, (value,))
        case GrowingList():
            length = growing.length(cx, value)
            return Indexed(length, lambda k: growing.get(cx, value, k), lists=(value,))
        case Record() if value.is_dict:
            return indexed(cx, dicts.keys(cx, value))
        case Record():
            if attributes.defines(cx, value, "__getitem__") and not hasattr(value.cls, "__len__"):
                cx.refuse("iterating over this object needs __iter__ or __len__")
            length = attributes.call_special(cx, value, "__len__")
            return Indexed(length, lambda k: cx.get_item(value, k))
        case Cursor():
            source: Indexed = cx.read(value.source)
            start = cx.read(value.position)
            cx.write(value.position, source.length)
            if not isinstance(start, Var) and start == 0:
                return source
            rest = cx.apply(ops.subtract, source.length, start)

            def later_item(k: Operand) -> Value:
                return source.item(cx.apply(ops.add, k, start))

            return Indexed(rest, later_item, source.unroll, source.lists)
        case Choice() if any(isinstance(v, Cursor | Record) or is_opaque(v) for v in value.options):
            return indexed(cx, cx.collect(value))  # these can only be read once
        case Choice():
            length = regions.dispatch(cx, value, lambda option: indexed(cx, option).length)
            return Indexed(
                length, lambda k: regions.dispatch(cx, value, lambda o: indexed(cx, o).item(k))
            )
    cx.note_use(value, "indexed")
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
    return indexed(cx, evaluate_now(tuple, value))


def has_next(cx: Context, iterator: Cursor) -> Operand:
    if generators.is_pushing(cx, iterator):
        generators.make_resumable(cx, iterator)
    length = cx.read(iterator.source).length
    return is_endless(length) or cx.apply(ops.less, cx.read(iterator.position), length)


def advance(cx: Context, iterator: Cursor, exhausted: Callable[[], Value]) -> Value:
    def take() -> Value:
        position = cx.read(iterator.position)
        item = cx.read(iterator.source).item(position)
        cx.write(iterator.position, cx.apply(ops.add, position, 1))
        return item

    return regions.branch(cx, has_next(cx, iterator), take, exhausted)


def for_each(cx: Context, iterable: Value, body: Consumer, assigned: Sequence[Cell] = ()) -> None:
    iterable = resolved(cx, iterable)
    if isinstance(iterable, Choice):
        regions.dispatch(cx, iterable, lambda option: for_each(cx, option, body, assigned))
    elif generators.is_pushing(cx, iterable):
        generators.push(cx, iterable, body)
    elif isinstance(iterable, Cursor) and iterable.numbers and not iterable.is_shared:
        counted(cx, iterable.numbers, body, assigned)
    elif isinstance(iterable, Cursor):
        _drain(cx, iterable, body, assigned)
    elif isinstance(iterable, FixedList):
        _unroll(
            cx,
            lambda: len(items_of(cx, iterable)),
            lambda k: body(cx.get_item(iterable, k)),
        )
    elif isinstance(iterable, GrowingList):
        _walk(cx, iterable, body, assigned)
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


class _Disturbed(Exception):
    """A loop's body moves the end of what it iterates over, so it cannot be counted in advance."""

    def __init__(self, iterable: Value) -> None:
        self.iterable = iterable


def _counted_or_stepwise(
    cx: Context, iterable: Value, count: Callable[[], None], step: Callable[[], None]
) -> None:
    roll_back = cx.checkpoint()
    try:
        return count()
    except _Disturbed as disturbed:
        if disturbed.iterable is not iterable:
            raise
    roll_back()
    step()


def _watch_length(cx: Context, items: Value) -> Callable[[], bool]:
    """A function that says whether the length of a list has changed since now."""
    if not isinstance(items, GrowingList):
        count = len(items_of(cx, items))
        return lambda: len(items_of(cx, items)) != count
    block, column = cx.out.current, items.columns[0]
    mark = len(block.statements)

    def has_changed() -> bool:
        added = (s for new in block.statements[mark:] for s in new.walk())
        return any(s.op in (lists.append, lists.pop) and s.args[0] is column for s in added)

    return has_changed


def _walk(cx: Context, items: GrowingList, body: Consumer, assigned: Sequence[Cell]) -> None:
    position = Bookmark(0, "position")

    def visit(k: Operand) -> Operand:
        has_changed = _watch_length(cx, items)
        go_on = body(growing.get(cx, items, k))
        if has_changed():
            raise _Disturbed(items)
        return go_on

    def step() -> Operand:
        item = growing.get(cx, items, position.value)
        cx.write(position, cx.apply(ops.add, position.value, 1))
        return body(item)

    def has_more() -> Operand:
        return cx.apply(ops.less, position.value, growing.length(cx, items))

    _counted_or_stepwise(
        cx,
        items,
        lambda: counted(cx, Range(0, growing.length(cx, items), 1), visit, assigned),
        lambda: repeat_while(cx, has_more, step, assigned),
    )


def _hinted(index: Operand) -> Operand:
    if isinstance(index, Var):
        index.hint = index.hint or "i"
    return index


def _drain(cx: Context, iterator: Cursor, body: Consumer, assigned: Sequence[Cell]) -> None:
    source, start = cx.read(iterator.source), cx.read(iterator.position)
    if is_endless(source.length):
        generators.forbid_running_ahead(cx)

    def watched(item: Value) -> Operand:
        watches = [_watch_length(cx, items) for items in source.lists]
        go_on = body(item)
        if any(has_changed() for has_changed in watches):
            cx.refuse(
                "this loop changes the length of a list that it reads through an iterator",
                "Loop over the list itself, or over a copy.",
            )
        return go_on

    def visit(k: Operand) -> Operand:
        following = cx.apply(ops.add, k, 1)
        cx.write(iterator.position, following)
        go_on = watched(source.item(_hinted(k)))
        if cx.read(iterator.position) is not following:
            raise _Disturbed(iterator)
        return go_on

    def step() -> Operand:
        return watched(advance(cx, iterator, lambda: DEAD))

    bounds, assigned = Range(start, source.length, 1), [*assigned, iterator.position]
    if iterator.site in cx.hints.resumed:  # two passes, so that its items see the body's changes
        assigned = ()
    _counted_or_stepwise(
        cx,
        iterator,
        lambda: counted(cx, bounds, visit, assigned, source.unroll),
        lambda: repeat_while(cx, lambda: has_next(cx, iterator), step, assigned),
    )


def counted(
    cx: Context, bounds: Range, body: Consumer, assigned: Sequence[Cell] = (), unroll: int = 0
) -> None:
    head = [bounds.start, bounds.stop, bounds.step]
    numbers = None if any(isinstance(bound, Var) for bound in head) else range(*head)
    if numbers is None and unroll and not isinstance(bounds.start, Var):

        def if_reached(k: int) -> Operand:
            is_reached = cx.apply(ops.less, bounds.start + k, bounds.stop)
            return regions.branch(cx, is_reached, lambda: body(bounds.start + k), lambda: False)

        try:
            return _unroll(cx, lambda: unroll - bounds.start, if_reached)
        except ListsDiffer as differ:
            _grow_or_unroll(cx, differ, head, None)
    if numbers is None or not (unroll or len(numbers) <= 1):
        roll_back = cx.fresh_start()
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
        roll_back = cx.fresh_start()
        try:
            with cx.at(passes):
                return regions.loop(cx, [go_on], step, assigned)
        except ListsDiffer:
            roll_back()
            if _ends_soon(cx, go_on, step, passes):
                return
            roll_back()
            raise
        except NeedsConstant as need:
            if isinstance(go_on, Var):
                need.wanted.append(go_on)
                raise
            roll_back()
            with cx.at(passes):
                go_on = step()
    cx.refuse(f"this loop would have to be unrolled more than {LONGEST_UNROLLED} times")


def _ends_soon(cx: Context, go_on: Operand, step: Callable[[], Operand], first: int) -> bool:
    """Unroll a `while` loop, as long as it is short and its test is known."""
    with contextlib.suppress(ListsDiffer, NeedsConstant):
        for passes in range(first, first + SHORT_LOOP):
            if isinstance(go_on, Var) or not go_on:
                break
            with cx.at(passes):
                go_on = step()
    return not isinstance(go_on, Var) and not go_on


def all_items(cx: Context, value: Value) -> list[Value]:
    """The items of something whose length must be known at compile time."""
    if isinstance(value, tuple | FixedList):
        return list(items_of(cx, value))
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
    cx.note_use(value, "unpacked", count - (starred is not None))
    source = indexed(cx, value)
    length = source.length

    def complain() -> None:
        raise Raised(ValueError(f"wrong number of values to unpack (expected {count})"))

    wrong = (ops.not_equal, length, count) if starred is None else (ops.less, length, count - 1)
    regions.branch(cx, cx.apply(*wrong), complain, lambda: None)
    if starred is None:
        return [source.item(k) for k in range(count)]
    end = cx.apply(ops.subtract, length, count - starred - 1)
    middle = Indexed(
        cx.apply(ops.subtract, end, starred),
        lambda k: source.item(cx.apply(ops.add, k, starred)),
        source.unroll,
    )
    before = [source.item(k) for k in range(starred)]
    after = [source.item(cx.apply(ops.add, end, k)) for k in range(count - starred - 1)]
    return [*before, cx.collect(middle), *after]
