"""Containers of like items, read as data: one program serves every length.

    for row in rows:          =>    x = np.array([v["x"] for v in rows])
        total += row["x"]           for k in range(len(rows)):
                                        total += x[k]

A column is all the values at one place in the items. Its path leads to a sequence of them, which
guards test and a conversion turns into a parameter. A record's fields become columns only when they
are read. Nothing here can be changed or has an identity; `unrolling.py` steps in where that shows.
"""

from __future__ import annotations

import enum
import functools
import itertools
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from adtransform.frontend.core import flattening, growing, kinds, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.heap import Address
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.paths import Path, literal
from adtransform.frontend.core.values import UNBOUND, Choice, GrowingList, Record, Value, like_tuple
from adtransform.ir import sizes
from adtransform.ir.nodes import Operand, Var, dtype_of
from adtransform.ir.types import INT64, PY_INT, PYTHON_DTYPES, Array, DType, Opaque, Type
from adtransform.library.python import tables
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.runtime import containers

MOST_FIELDS = 12  # of a tuple, and the most strings that get code of their own
AS_TUPLE = "(*{},)"
_MOST_VARIANTS = 4
_DEEPEST = 12
_REAL = frozenset({int, float, np.float64})

Hole = Callable[[Operand], str]


class Unlike(Exception):
    """These items cannot be a column."""


@dataclass(frozen=True)
class View:
    """A derivative puts its own arrays in place of columns. In a gradient, the rest are None."""

    arrays: Mapping[str, Var] = field(default_factory=dict)
    is_gradient: bool = False


class Column:
    outline: Path | None = None  # what a tangent must share, for its numbers to line up

    def __init__(self, cx: Context, root: Path, path: Path, items: Sequence[Any]) -> None:
        self.cx, self.root, self.path, self.items = cx, root, path, items
        self.site = root.text, Column  # of every object inside the container
        self.classes: frozenset[type] = frozenset()
        self._parameters: dict[tuple[str, str], Var] = {}

    def check(self) -> None:
        """Guard what else the items have in common, or raise Unlike."""

    def item(self, position: Operand, view: View) -> Value:
        return None

    def parts(self) -> Mapping[Any, Column]:
        return {}

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        """Source for a sequence of `count` items, as a gradient has them."""
        return f"[None] * {count}"

    def walk(self) -> Iterator[Column]:
        yield self
        for part in self.parts().values():
            yield from part.walk()

    def unroll(self) -> NoReturn:
        self.cx.hints.unroll({self.root.text})

    def derived(self, step: str, name: str = "") -> tuple[Path, Any]:
        return self.path.derived(step, name), eval(step.replace("{}", "_"), {"_": self.items})

    def inner(self, step: str, name: str = "") -> Column:
        return column(self.cx, self.root, *self.derived(step, name))

    def common(self, step: str) -> Any:
        """The one value that `step` gives for every item."""
        path, values = self.derived(f"[{step} for v in {{}}]")
        if len(found := frozenset(values)) != 1:
            raise Unlike
        self.cx.inputs.guard(path, Test.ITEM_VALUES, found)
        return values[0]

    def parameter(self, path: Path, conversion: str, type_: Type | DType) -> Var:
        if (key := (path.text, conversion)) not in self._parameters:
            if isinstance(type_, np.dtype):
                type_ = Array(type_, (sizes.unknown_length(),))
            var = self._parameters[key] = self.cx.inputs.parameter(type_, path, conversion)
            self.cx.facts.lists[var] = (self.root.text,)
        return self._parameters[key]

    def load(self, array: Var, position: Operand, python: bool = True) -> Var:
        number = self.cx.emit(indexing.load, array, position, pattern="i")
        number.definition.checked = False  # positions are in range, so unused columns are not read
        cast: Var = self.cx.emit(arrays.cast, number, dtype=dtype_of(array), python=python)
        return cast

    def bounds(self, count: str) -> Var:
        """Where each item's share of an inner column starts, given how large that is."""
        path = self.path.derived(f"[{count} for v in {{}}]", f"{self.path.name}_starts")
        return self.parameter(path, "np.cumsum([0, *{}])", INT64)

    def span(self, count: str, position: Operand) -> tuple[Var, Var]:
        bounds, following = self.bounds(count), self.cx.apply(ops.add, position, 1)
        return self.load(bounds, position), self.load(bounds, following)

    def if_any(
        self, test: str, position: Operand, use: Callable[[Var], Value], other: Callable[[], Value]
    ) -> Value:
        """`use` gets the item's position among those that pass the test."""
        start, stop = self.span(test, position)
        return regions.branch(
            self.cx, self.cx.apply(ops.less, start, stop), lambda: use(start), other
        )

    @property
    def whole(self) -> Var:
        path = self.path if self.path.step == AS_TUPLE else self.path.derived(AS_TUPLE)
        return self.parameter(path, "{}", Opaque(tuple))


class Numbers(Column):
    conversion = "np.array({}, np.DTYPE)"
    dtype: DType

    def check(self) -> None:
        self.is_mixed = len(self.classes) > 1 and int in self.classes
        self.cls = float if len(self.classes) > 1 else next(iter(self.classes))
        self.dtype = np.dtype(self.cls)
        if int in self.classes:
            path, integers, limit = self.path, self.items, 2**63
            if self.is_mixed:
                (path, integers), limit = self.derived(_selected(_is_of({int}))), 2**53
            if max(map(abs, integers)) >= limit:
                raise Unlike
            self.cx.inputs.guard(path, Test.ITEM_MAGNITUDES, limit)

    def array(self, view: View) -> Var | None:
        if view.is_gradient or self.path.text in view.arrays:
            return view.arrays.get(self.path.text)
        conversion = self.conversion.replace("DTYPE", self.dtype.type.__name__)
        return self.parameter(self.path, conversion, self.dtype)

    def item(self, position: Operand, view: View) -> Value:
        if (array := self.array(view)) is None:
            return None
        number = self.load(array, position, self.cls in PYTHON_DTYPES)
        if self.is_mixed:  # as if it came from a merge
            self.cx.has_widened, self.cx.facts.origins[number] = True, [array]
        return number

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        if (array := self.array(view)) is None:
            return super().gradients(view, hole, count)
        return f"{hole(array)}.tolist()" if dtype_of(array).itemsize == 8 else hole(array)


class Arrays(Numbers):
    """Of any shapes, end to end."""

    conversion = "np.concatenate({}, axis=None)"

    def check(self) -> None:
        self.dtype, self.rank = self.common("v.dtype"), self.common("v.ndim")
        if self.dtype.kind not in "biufc" or not self.dtype.isnative or not self.rank:
            raise Unlike
        if self.rank > 1 and not self.common("v.flags.c_contiguous"):
            raise Unlike
        self.cx.inputs.guard(self.path, Test.NOT_EMPTY)
        self.outline = self.path.derived("[v.shape for v in {}]", f"{self.path.name}_shapes")

    @property
    def shapes(self) -> Var:
        assert self.outline
        return self.parameter(self.outline, "np.array({}, np.int64).ravel()", INT64)

    def item(self, position: Operand, view: View) -> Value:
        if (array := self.array(view)) is None:
            return None
        cx = self.cx
        flat = cx.get_item(array, slice(*self.span("v.size", position)))
        if self.rank == 1:
            return flat
        first = cx.apply(ops.multiply, position, self.rank)
        shape = (self.load(self.shapes, cx.apply(ops.add, first, k)) for k in range(self.rank))
        return cx.emit(arrays.reshape, flat, *shape)

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        if (array := self.array(view)) is None:
            return super().gradients(view, hole, count)
        return f"{hole(containers.as_arrays)}({hole(array)}, {hole(self.shapes)}, {self.rank})"


class Words(Column):
    """Strings, or members of an enum. Each of a few that repeat is a constant on its own path."""

    def check(self) -> None:
        (cls,), self.names = self.classes, self.path
        # A built module cannot be compiled again for the words that a later caller has.
        is_open = self.root.private and not self.cx.hints.variant.is_live
        if issubclass(cls, enum.Enum):
            self.names, names = self.derived("[v._name_ for v in {}]")
            members = cls.__members__
            known = members if is_open or len(members) <= MOST_FIELDS else self._seen(names)
            if not set(names) <= members.keys() & known:
                raise Unlike
            self.options: dict[str, Any] = {n: members[n] for n in members if n in known}
        else:
            repeats = not is_open and 2 * len(set(self.items)) <= len(self.items)
            self.options = {word: word for word in sorted(self._seen(self.items)) if repeats}
        if self.options:
            self.cx.inputs.guard(self.names, Test.ITEM_VALUES, frozenset(self.options))

    def _seen(self, words: Sequence[str]) -> set[str]:
        """Those of all programs so far, so that few are made; none once there are too many."""
        seen = self.cx.hints.seen[self.path.text, Words]
        if len(seen) <= MOST_FIELDS:
            seen.update(itertools.islice(set(words), MOST_FIELDS + 1))
        return seen if len(seen) <= MOST_FIELDS else set()

    def item(self, position: Operand, view: View) -> Value:
        if view.is_gradient:
            return None
        if not self.options:
            spelling = "{0}[{1}]", [self.whole, position]
            return verbatim.compute.emit(self.cx.out, spelling, [Opaque(str)])[0]
        options = tuple(self.options.values())
        if len(options) == 1:
            return options[0]
        conversion = f"np.array([{_listed(self.options)}.index(v) for v in {{}}], np.int64)"
        return Choice(self.load(self.parameter(self.names, conversion, INT64), position), options)


class Tuples(Column):
    def check(self) -> None:
        (self.cls,), count = self.classes, self.common("v.__len__()")
        names = getattr(self.cls, "_fields", [f"{self.path.name}_{k}" for k in range(count)])
        self.fields = {k: self.inner(f"[v[{k}] for v in {{}}]", n) for k, n in enumerate(names)}

    def parts(self) -> Mapping[Any, Column]:
        return self.fields

    def item(self, position: Operand, view: View) -> Value:
        return like_tuple(self.cls, [part.item(position, view) for part in self.fields.values()])

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        rows = f"zip({', '.join(p.gradients(view, hole, count) for p in self.fields.values())})"
        return rows if self.cls is tuple else f"map({hole(self.cls)}._make, {rows})"


class Sequences(Column):
    """Lists or tuples of any lengths, end to end."""

    def check(self) -> None:
        (self.cls,), self.outline = self.classes, self.path.derived("[v.__len__() for v in {}]")
        self.contents = self.inner("[v for row in {} for v in row]")

    def parts(self) -> Mapping[Any, Column]:
        return {0: self.contents}

    def item(self, position: Operand, view: View) -> Value:
        start, stop = self.span("v.__len__()", position)
        length = self.cx.apply(ops.subtract, stop, start)
        return window(self.contents, view, start, length, self.cls, self.site)

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        bounds = hole(self.bounds("v.__len__()"))
        contents = self.contents.gradients(view, hole, f"int({bounds}[-1])")
        return f"{hole(containers.as_sequences)}({hole(self.cls)}, {contents}, {bounds})"


class Variants(Column):
    """Items of a few classes, such as numbers and None."""

    def check(self) -> None:
        together = frozenset() if self.cx.hints.numbers_apart else self.classes & _REAL
        groups = [{cls} for cls in self.classes - together] + [set(together)] * bool(together)
        numbers = self.classes & {*PYTHON_DTYPES, *kinds.NUMPY_NUMBERS}
        would_round = len(numbers) > 1 and not numbers <= _REAL  # where the branches merge
        has_namesakes = len({cls.__name__ for cls in self.classes}) < len(self.classes)
        if len(groups) > _MOST_VARIANTS or would_round or has_namesakes:
            raise Unlike
        self.options = {test: self.inner(_selected(test)) for test in sorted(map(_is_of, groups))}
        self.outline = self.path.derived("[v.__class__.__name__ for v in {}]")

    def parts(self) -> Mapping[Any, Column]:
        return self.options

    def item(self, position: Operand, view: View, first: int = 0) -> Value:
        test, option = list(self.options.items())[first]
        use = functools.partial(option.item, view=view)
        if first == len(self.options) - 1:
            return use(self.span(test, position)[0])
        return self.if_any(test, position, use, lambda: self.item(position, view, first + 1))

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        pairs = ((hole(self.bounds(test)), option) for test, option in self.options.items())
        texts = (f"({at}, {part.gradients(view, hole, f'int({at}[-1])')})" for at, part in pairs)
        return f"{hole(containers.interleaved)}({count}, {', '.join(texts)})"


class Records(Column):
    """Dicts, or instances of one class."""

    def check(self) -> None:
        (self.cls,) = self.classes
        self.fields: dict[Any, tuple[str, Column | None]] = {}
        self.entries = "v" if self.cls is dict else "v.__dict__" * bool(self.cls.__dictoffset__)
        self.slots = kinds.slot_names(self.cls)
        hooks = ("__getattribute__", "__getattr__", "__class__")
        if self.cls is not dict and any(
            name in vars(base) for base in self.cls.__mro__ if base not in _PLAIN for name in hooks
        ):
            raise Unlike

    def keys(self) -> list[Any]:
        try:
            return [*(self.common(f"(*{self.entries},)") if self.entries else ()), *self.slots]
        except Unlike:
            self.unroll()

    def field(self, key: Any) -> tuple[str, Column | None]:
        """The test for having it, unless all do; and the values, unless none does."""
        if type(key) not in (int, str) or kinds.is_cached_property(self.cls, key):
            self.unroll()
        if key not in self.fields:
            try:
                self.fields[key] = self._field(key, key if str(key).isidentifier() else "")
            except (Unlike, AttributeError):  # the latter for a slot that is empty
                self.unroll()
        return self.fields[key]

    def _field(self, key: Any, name: str) -> tuple[str, Column | None]:
        if key in self.slots:
            return "", self.inner(f"[v.{key} for v in {{}}]", name)
        if not self.entries:
            return "", None
        test, value = f"{literal(key)} in {self.entries}", f"{self.entries}[{literal(key)}]"
        have = self.derived(f"[{test} for v in {{}}]")[1]
        if all(have):  # a later call where one does not fails the guard on the values
            return "", self.inner(f"[{value} for v in {{}}]", name)
        if any(have):
            return test, self.inner(f"[{value} for v in {{}} if {test}]", name)
        self.common(test)
        return "", None

    def parts(self) -> Mapping[Any, Column]:
        return {key: part for key in self.keys() if (part := self.field(key)[1])}

    def item(self, position: Operand, view: View) -> Value:
        row = Row(Source.of(self, view), self.path.text, (position, *view.arrays.values()))
        return Record(self.cls, address=row, site=self.site)

    def gradients(self, view: View, hole: Hole, count: str) -> str:
        parts = self.parts()
        values = "".join(f", {part.gradients(view, hole, count)}" for part in parts.values())
        return (
            f"{hole(containers.as_records)}({hole(self.cls)}, {count}, {hole((*parts,))}{values})"
        )


_PLAIN = (object, types.SimpleNamespace)


def _listed(names: Any) -> str:
    return f"[{', '.join(map(literal, names))}]"


def _is_of(classes: set[type]) -> str:
    """By name, which means the same in a built module. A guard has the classes themselves."""
    return f"v.__class__.__name__ in {_listed(sorted(cls.__name__ for cls in classes))}"


def _selected(test: str) -> str:
    return f"[v for v in {{}} if {test}]"


def _form(cx: Context, classes: frozenset[type], items: Sequence[Any]) -> type[Column]:
    if len(classes) > 1:
        is_apart = int in classes and cx.hints.numbers_apart
        return Numbers if classes <= _REAL and not is_apart else Variants
    if not items or items[0] is None:
        return Column
    (cls,) = classes
    if cls in PYTHON_DTYPES or cls in kinds.NUMPY_NUMBERS:
        return Numbers
    if cls is str or issubclass(cls, enum.Enum):
        return Words
    if cls is tuple and len(set(map(len, items))) == 1 and 0 < len(items[0]) <= MOST_FIELDS:
        return Tuples
    if cls in (list, tuple, np.ndarray):
        return Arrays if cls is np.ndarray else Sequences
    if (
        issubclass(cls, tuple)
        and getattr(cls, "_fields", None)
        and kinds.is_plain_class(cls, tuple)
    ):
        return Tuples
    is_instance = kinds.is_plain_class(cls) and not issubclass(cls, functools.partial)
    if cls is dict or (is_instance and not kinds.is_known_by_identity(items[0])):
        return Records
    raise Unlike


def column(cx: Context, root: Path, path: Path, items: Sequence[Any]) -> Column:
    classes = frozenset(map(type, items))
    if len(path.lineage()) > len(root.lineage()) + _DEEPEST:
        raise Unlike
    made = _form(cx, classes, items)(cx, root, path, items)
    made.classes = classes
    cx.inputs.guard(path, Test.ITEM_CLASSES, classes)
    made.check()
    cx.inputs.columns[path.text] = made
    return made


@dataclass(frozen=True)
class Source:
    """Names a column and a view of it, in a way that is the same in every attempt.

    The view's arrays travel with each list and row, so that they can leave a branch or a loop.
    """

    key: str
    replaced: tuple[str, ...]
    is_gradient: bool

    @staticmethod
    def of(column: Column, view: View) -> Source:
        return Source(column.path.text, tuple(view.arrays), view.is_gradient)

    def opened(self, cx: Context, arrays: Sequence[Var]) -> tuple[Any, View]:
        return cx.inputs.columns[self.key], View(dict(zip(self.replaced, arrays)), self.is_gradient)

    def get(self, cx: Context, items: GrowingList, index: Operand) -> Value:
        start, length, *held = items.columns
        position = cx.call_rule(tables.position_in, length, index)
        column, view = self.opened(cx, held)
        if not column.classes:  # a guard says that there is none
            raise Raised(IndexError("list index out of range"))
        item = column.item(cx.apply(ops.add, start, position), view)
        if column.path.parent is column.root:  # it may be a key, which then needs no looking up
            cx.out.remember((self.key, flattening.token(item)), (position, item))
        return item


@dataclass(frozen=True)
class Row(Address):
    """`index` is the position, then the arrays of the view."""

    heap: Source

    def keys(self, cx: Context) -> list[Any]:
        column: Records = self.heap.opened(cx, ())[0]
        return column.keys()

    def read(self, cx: Context, key: Any) -> Value:
        position, *held = self.index
        column, view = self.heap.opened(cx, held)
        test, part = column.field(key)
        if test:
            return column.if_any(test, position, lambda k: part.item(k, view), lambda: UNBOUND)
        return part.item(position, view) if part else UNBOUND

    def write(self, cx: Context, key: Any, value: Value) -> NoReturn:
        cx.inputs.columns[self.heap.key].unroll()


def window(
    column: Column, view: View, start: Operand, length: Operand, cls: type, site: Any
) -> GrowingList:
    """The list of some consecutive items."""
    cx = column.cx
    with cx.out.block([position := Var(PY_INT)]):
        examples = [column.item(position, view)] if column.classes else []
        element = growing.element_template(cx, examples)
    parts: Any = (start, length, *view.arrays.values())
    return GrowingList(parts, element, (site,), cls, source=Source.of(column, view))


def lists_of(value: Value) -> tuple[GrowingList, ...]:
    """A list that is read from columns, or the keys and the values of such a dict."""
    parts = value.table if isinstance(value, Record) and value.table else (value,)
    return parts if isinstance(parts[0], GrowingList) and parts[0].source else ()


def behind(cx: Context, value: Value) -> tuple[Column, View] | None:
    """Where the items of a list, the values of a dict or the fields of a record are read from."""
    if isinstance(value, Record) and isinstance(value.address, Row):
        return value.address.heap.opened(cx, value.address.index[1:])
    for items in lists_of(value)[-1:]:
        assert items.source
        return items.source.opened(cx, items.columns[2:])
    return None


def with_view(cx: Context, container: Value, view: View) -> Value:
    *keys, items = lists_of(container)
    column = cx.inputs.columns[items.source.key]  # type: ignore[union-attr]
    made = window(column, view, 0, items.columns[1], items.cls, column.site)
    return Record(dict, table=(*keys, made), site=column.site) if keys else made
