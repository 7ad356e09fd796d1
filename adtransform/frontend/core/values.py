"""What the front end computes with.

A value is an IR variable, a Python object known at compile time, a tuple or slice of values, or
one of the classes here. All mutable state sits in cells, so that branches can be tried and undone.
"""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from adtransform.frontend.core.source import Node
from adtransform.ir.nodes import Operand, Var, next_serial
from adtransform.ir.types import (
    PYTHON_CLASSES,
    Array,
    Flavor,
    Opaque,
    Scalar,
    type_of_value,
)

if TYPE_CHECKING:
    from adtransform.frontend.calls.jitted.dialect import Dialect
    from adtransform.frontend.core.abstract import Abstract
    from adtransform.frontend.core.columns import Source
    from adtransform.frontend.core.heap import Address
    from adtransform.frontend.core.paths import Path

Value: TypeAlias = Any
Site: TypeAlias = Hashable  # a place in the program that is the same in each attempt to compile it
Arguments: TypeAlias = Sequence[Value]
Keywords: TypeAlias = Mapping[str, Value]
Consumer: TypeAlias = Callable[[Value], Operand]  # takes an item, and says whether to go on
Producer: TypeAlias = Callable[[Consumer], None]

_RULES = "adtransform.library."


@dataclass(frozen=True, eq=False)
class Marker:
    meaning: str


UNBOUND = Marker("a variable, attribute or key that has no value")
DEAD = Marker("a value that is never read")
SILENCER = Marker("a warnings.catch_warnings whose block only ignores warnings")


@dataclass(eq=False, kw_only=True, repr=False)
class Symbolic:
    serial: int = field(default_factory=next_serial)


@dataclass(eq=False, kw_only=True, repr=False)
class Mutable(Symbolic):
    """Where control flow merges objects it makes copies; writing one makes its twins stale."""

    site: Site = None
    path: Path | None = None  # how to reach it, if it existed before the call
    twins: list[Mutable] = field(default_factory=list)
    stale: bool = False
    frozen: bool = False  # it is a copy, or has been copied, so a change would be lost
    kept_in: tuple[Site, ...] = ()  # the run-time lists that froze it


@dataclass(eq=False, repr=False)
class Cell(Mutable):
    value: Value = UNBOUND
    name: str | None = None
    owner: Mutable | None = None


class Bookmark(Cell):
    """Where an iterator has got to."""


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """The contents of a list whose length is known at compile time."""

    values: tuple[Value, ...]
    site: Site


@dataclass(eq=False, repr=False)
class FixedList(Mutable):
    cell: Cell


@dataclass(eq=False, repr=False)
class GrowingList(Symbolic):
    """A list of any length: one run-time list for each leaf of its elements."""

    columns: tuple[Var, ...]
    element: Abstract
    sites: tuple[Site, ...]
    cls: type = list
    shared: bool = False  # it stands for a global, so writes would have to be published
    # If it is read from an input's columns. `columns` is then its start, its length and a view.
    source: Source | None = None


@dataclass(eq=False, repr=False)
class Record(Mutable):
    """A dict with keys known at compile time, or an instance with its attributes."""

    cls: type
    cells: dict[Any, Cell] = field(default_factory=dict)
    original: Any = None  # the real object, whose entries are read on demand
    address: Address | None = None  # instead of cells, for an object that is on the heap
    table: Value = None  # instead of cells, for a dict whose keys are not constants
    factory: Value = None  # of a defaultdict
    inserted: set[Any] = field(default_factory=set)  # the keys that any path has added
    order_varies: bool = False  # paths add its keys in different orders
    attributes_of: Record | None = None  # the instance whose __dict__ it is

    @functools.cached_property
    def new_factory(self) -> Cell:
        """What the program has put in the place of `factory`, if anything."""
        return Cell(UNBOUND, owner=self, serial=self.serial)

    @property
    def family(self) -> Hashable:
        """The objects that share a heap: a class's instances, or what one line makes."""
        is_generic = self.is_dict or self.cls is types.SimpleNamespace or self.stands_for
        if is_generic and isinstance(self.site, tuple):
            return self.cls, self.site[0] if self.stands_for else self.site[1]
        return self.cls

    @property
    def stands_for(self) -> type | None:
        """The class that the program has here, if this is an instance of a rule's imitation."""
        return vars(self.cls).get("stands_for") if self.cls.__module__.startswith(_RULES) else None

    @property
    def is_dict(self) -> bool:
        return issubclass(self.cls, dict)


@dataclass(eq=False, repr=False)
class Closure(Symbolic):
    """A function defined inside the code being differentiated."""

    node: Node
    cells: dict[str, Cell]  # what it captures, and after a dot its attributes
    defaults: tuple[Value, ...]
    keyword_defaults: dict[str, Value]
    home: Function  # where its globals are


@dataclass(eq=False, repr=False)
class Function(Symbolic):
    """A real Python function. What it captured is read through `path` on each call."""

    real: types.FunctionType
    path: Path | None = None
    # Instead, if code that is kept as written made it during the call:
    captured: dict[str, Value] | None = None
    defaults: tuple[Value, ...] = ()
    whole: Var | None = None
    dialect: Dialect | None = None  # if Numba compiles it


@dataclass(eq=False, repr=False)
class Method(Symbolic):
    function: Value
    receiver: Value


@dataclass(eq=False, repr=False)
class Super(Symbolic):
    cls: type
    receiver: Value


@dataclass(eq=False, repr=False)
class Builtin(Symbolic):
    """A callable that the front end itself implements, to hand to a rule."""

    run: Callable[..., Value]
    attributes: dict[str, Value] = field(default_factory=dict, kw_only=True)


@dataclass(eq=False, repr=False)
class Choice(Symbolic):
    """One of several values of different kinds. A boolean tag is true for the second."""

    tag: Var
    options: tuple[Value, ...]


@dataclass(eq=False, repr=False)
class Range(Symbolic):
    start: Operand
    stop: Operand
    step: Operand


@dataclass(eq=False, repr=False)
class Indexed(Symbolic):
    """Anything iterable whose length is known before it is iterated: zip, enumerate, reversed."""

    length: Operand
    item: Callable[[Operand], Value]
    unroll: int = 0  # if its items may differ in kind and so need code of their own: how many
    lists: tuple[Value, ...] = ()  # those whose present length it counts on


@dataclass(eq=False, repr=False)
class Cursor(Symbolic):
    """An iterator."""

    source: Cell  # an Indexed, a generator's function that takes a consumer, or None once left
    position: Cell
    site: Site = None
    is_shared: bool = False  # the program can reach it again, and so see how far it has been read
    numbers: Range | None = None  # what it gives, if that is a range


def is_number(value: Value) -> bool:
    type_ = value.type if isinstance(value, Var) else type_of_value(value)
    return isinstance(type_, Scalar)


def is_numeric(value: Value) -> bool:
    return is_number(value) or (isinstance(value, Var) and isinstance(value.type, Array))


def is_opaque(value: Value) -> bool:
    return isinstance(value, Var) and isinstance(value.type, Opaque)


def is_static(value: Value) -> bool:
    """Whether `value` is exactly the object that the running program would have."""
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, slice):
        return is_static((value.start, value.stop, value.step))
    return not isinstance(value, Var | Symbolic)


def like_tuple(cls: type, items: Any) -> Value:
    if hasattr(cls, "n_sequence_fields"):  # written in C, like sys.float_info
        if cls.n_unnamed_fields:  # type: ignore[attr-defined]
            return tuple(items)
        cls = _with_same_fields(cls)
    return tuple.__new__(cls, items)


@functools.cache
def _with_same_fields(cls: type) -> Any:
    return collections.namedtuple(cls.__name__, vars(cls)["__match_args__"], rename=True)


def class_of(value: Value) -> type:
    """The class that the running program would see."""
    if isinstance(value, Var):
        type_ = value.type
        if isinstance(type_, Scalar):
            return (
                PYTHON_CLASSES[type_.dtype] if type_.flavor is Flavor.PYTHON else type_.dtype.type
            )
        return np.ndarray if isinstance(type_, Array) else getattr(type_, "cls", None) or object
    if isinstance(value, Record):
        return value.stands_for or value.cls
    if isinstance(value, GrowingList):
        return value.cls
    return (
        types.FunctionType if isinstance(value, Builtin) else _CLASSES.get(type(value), type(value))
    )


_CLASSES: dict[type, type] = {
    FixedList: list,
    Closure: types.FunctionType,
    Function: types.FunctionType,
    Method: types.MethodType,
    Range: range,
    Indexed: types.GeneratorType,
    Cursor: types.GeneratorType,
}


def cursor(source: Indexed | Producer) -> Cursor:
    return Cursor(Bookmark(source), Bookmark(0, "position"))
