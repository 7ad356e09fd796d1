"""Which lists and dicts from before the call are read as columns, and which item by item."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from adtransform.frontend.core import columns, growing, regions
from adtransform.frontend.core.columns import Column, Numbers, Tuples, Unlike, View
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.kinds import is_immutable
from adtransform.frontend.core.paths import Path
from adtransform.frontend.core.values import GrowingList, Record, Value, is_number
from adtransform.ir import sizes
from adtransform.ir.types import INT64, Scalar

_LONGEST_UNROLLED = 12
_MOST_UNROLLED_NAMES = 32  # the keys of a dict, or a list of options, are worth more as constants
_MOST_PROGRAMS_BY_LENGTH = 3
_AFFORDABLE = 2000  # this many items take seconds to unroll


@dataclass
class Data:
    """A container that is read as columns."""

    path: Path
    items: Column
    keys: Column | None = None  # if it is a dict
    is_copied: bool = False  # into a list that can be changed
    lookups: set[bool] = field(default_factory=set)  # for each, whether its key is a constant

    @property
    def is_plain(self) -> bool:
        """Whether it is a sequence of numbers, or of tuples of them."""
        parts = self.items.parts().values() if isinstance(self.items, Tuples) else [self.items]
        return not self.keys and all(type(part) is Numbers for part in parts)

    @property
    def is_optional(self) -> bool:
        """Whether to unroll it where that might give a better program."""
        count = len(self.items.items)
        return count <= (_LONGEST_UNROLLED if self.is_plain else _AFFORDABLE)


def has_varied(cx: Context, path: Path) -> bool:
    return len(cx.hints.seen[path.text]) > _MOST_PROGRAMS_BY_LENGTH


def _is_worth_it(cx: Context, path: Path, outline: Any, count: int, longest: int) -> bool:
    if not has_varied(cx, path):
        cx.hints.seen[path.text].add(outline)
    return path.text not in cx.hints.unrolled and (count > longest or has_varied(cx, path))


def _read(cx: Context, path: Path, value: Any, steps: list[str]) -> list[GrowingList]:
    """A list for each step, or none if the items are not alike."""
    inputs, mark = cx.inputs, len(cx.inputs.guards)
    known = dict(inputs.columns)
    if (
        cx.hints.variant.is_live
    ):  # an empty one gets its own program, which a built module cannot make
        inputs.guard(path, Test.NOT_EMPTY)
    outer = Column(cx, path, path, value)
    try:
        found = [outer.inner(step) for step in steps] or [columns.column(cx, path, path, value)]
    except Unlike:
        inputs.guards[mark:], inputs.columns = [], known
        return []
    inputs.data[path.text] = Data(path, found[-1], found[0] if steps else None)
    count = Scalar(INT64, size=sizes.unknown(low=int(cx.hints.variant.is_live)))
    if path.argument is None:  # a built module keeps the number, and not the items
        length = outer.parameter(path.derived("{}.__len__()"), "{}", count)
    else:
        length = outer.parameter(path, "len({})", count)
    length.name = f"{path.name}_count" if path.name.isidentifier() else "count"
    cls = list if steps else type(value)
    with cx.building(inputs.prologue):
        made = [columns.window(each, View(), 0, length, cls, path.text) for each in found]
    for each in made:
        each.serial, each.shared = 0, not path.private
    return made


def sequence(cx: Context, value: Any, path: Path) -> GrowingList | None:
    """None if it is to be read item by item."""
    if type(value) not in (list, tuple) or not value or path.is_steady:
        return None
    is_option = is_immutable(value[0]) and not is_number(value[0])
    longest = _MOST_UNROLLED_NAMES if is_option else _LONGEST_UNROLLED
    is_worth_it = _is_worth_it(cx, path, len(value), len(value), longest)
    grows = path.text in cx.hints.growing
    if not is_worth_it and not (grows and _are_plain(value)):
        return None
    for items in _read(cx, path, value, []):
        return _copied(cx, items, path) if grows else items
    return None


def _are_plain(items: Any) -> bool:
    rows = (item if type(item) is tuple else (item,) for item in items)
    return all(isinstance(number, int | float) for row in rows for number in row)


def _copied(cx: Context, items: GrowingList, path: Path) -> GrowingList:
    data = cx.inputs.data[path.text]
    data.is_copied = True

    def add(index: Value) -> bool:
        growing.append(cx, made, data.items.item(index, View()))
        return True

    with cx.building(cx.inputs.prologue):
        made = growing.new(cx, (), path.text)
        regions.loop(cx, [0, growing.length(cx, items), 1], add)
    for column in made.columns:
        column.serial, column.name = 0, path.name if path.name.isidentifier() else None
    made.serial, made.shared, made.cls = 0, items.shared, items.cls
    return made


def notice_keys(cx: Context, value: Any, path: Path) -> None:
    """A dict is data only if the program runs over its keys, and does not just look some up."""
    is_open = type(value) is dict and value and path.text not in cx.hints.tables
    if is_open and _is_worth_it(cx, path, tuple(value), len(value), _MOST_UNROLLED_NAMES):
        cx.hints.tables[path.text] = True
        raise Restart


def mapping(cx: Context, value: Any, path: Path) -> Record | None:
    if type(value) is not dict or not value or not cx.hints.tables.get(path.text):
        return None
    table = _read(cx, path, value, [columns.AS_TUPLE, "[*{}.values()]"])
    return Record(dict, table=tuple(table), serial=0) if table else None
