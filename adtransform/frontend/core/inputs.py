"""Everything that existed before the call: arguments, globals and captured variables.

Each is reached by a path and read only when the program uses it. Numbers and arrays become
parameters of the IR, so their current values are used on every call. Whatever else the code
relies on becomes a guard, and a call that fails a guard is compiled afresh.
"""

from __future__ import annotations

import re
import types
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adtransform.frontend.core import growing, records
from adtransform.frontend.core.abstract import Abstract, Either, Leaf, Struct
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.kinds import (
    BY_IDENTITY,
    BY_VALUE,
    Compiled,
    Mixed,
    is_cached_property,
    is_immutable,
    is_known_by_identity,
    is_plain_class,
    is_plain_dict,
    row_kind,
)
from adtransform.frontend.core.values import (
    UNBOUND,
    Cell,
    Function,
    GrowingList,
    Items,
    Method,
    Mutable,
    Record,
    Value,
    class_of,
    like_tuple,
)
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder
from adtransform.ir.identifiers import is_plain_name
from adtransform.ir.nodes import Var, is_array
from adtransform.ir.types import (
    INT64,
    PYTHON_DTYPES,
    Array,
    Flavor,
    Opaque,
    Scalar,
    Type,
    refreshed,
    type_of_value,
)
from adtransform.origins import Origin, is_on_gpu, is_platform, origin_of
from adtransform.primitives import arrays, indexing, lists

CLASS_NAMESPACE = "{}.__dict__"
_STEADY_PACKAGES = ("adtransform", "builtins", "cmath", "math", "numpy", "scipy")
_LONGEST_UNROLLED_DATA = 12
_SHORT_VECTOR, _SHORT_AXIS = 8, 4


__all__ = ["Compiled", "Input", "Inputs", "Path"]


@dataclass(frozen=True, eq=False)
class Path:
    """How to reach a value: `step` is source text, with {} for the parent's value."""

    parent: Path | None
    step: str
    name: str
    argument: int | None = None  # its root's position, if it can be read from the arguments alone
    private: bool = False  # it is the caller's, so the derivative must not change it
    steady: bool = False  # it is the namespace of a library whose tables never change
    home: Origin = Origin.USER  # whose namespace it is, if it is a root

    def lineage(self) -> list[Path]:
        """It and the paths to what holds it, from the root down."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    @property
    def origin(self) -> Origin:
        return self.lineage()[0].home

    @property
    def is_steady(self) -> bool:
        return self.parent.is_steady if self.parent else self.steady

    @property
    def text(self) -> str:
        return self.step.replace("{}", self.parent.text) if self.parent else self.step

    def relative(self) -> str:
        """The same, with {0} for the argument at its root."""
        return self.step.replace("{}", self.parent.relative()) if self.parent else "{0}"


@dataclass
class Input:
    var: Var
    path: Path
    conversion: str = "{}"


def _instance_dict(instance: object) -> dict[str, Any]:
    has_dict = type(instance).__dictoffset__
    return object.__getattribute__(instance, "__dict__") if has_dict else {}


class Inputs:
    def __init__(self, cx: Context, function: Builder, arguments: Mapping[str, Any]) -> None:
        self.cx, self.function, self.arguments = cx, function, dict(arguments)
        self.prologue = Builder()
        self.inputs: list[Input] = []
        self.guards: list[tuple[Path, str]] = []  # a condition, with {} for the path's value
        self.constants: dict[str, Any] = {}  # the objects that paths and guards mention
        self.variables: dict[object, Cell] = {}  # globals and captured variables
        self.initial: dict[Cell, Value] = {}  # what those held before the call
        self.objects: dict[int, tuple[Value, Path]] = {}  # by the id of the real one
        self.exposed: set[Record] = set()  # handed to code that may change them
        self.is_for_gpu = False  # whether any is a CuPy array
        self.remembered: list[Value] = []  # what cached properties held before the call
        self.read_only: set[Var] = set()
        self.integers: dict[Var, int] = {}  # what the integer inputs are in this call
        self._loaded: dict[str, Value] = {}
        self._absent: dict[type, set[str]] = {}  # the names that each class must not define

    def constant(self, value: object) -> str:
        name = f"_{id(value):x}"
        self.constants[name] = value
        return name

    def root(self, value: object, name: str = "") -> Path:
        is_namespace = isinstance(value, dict | type | types.FunctionType | types.ModuleType)
        home = origin_of(value) if is_namespace else Origin.USER
        return Path(None, self.constant(value), name, home=home)

    def value_at(self, path: Path) -> Any:
        """The real object, while the call is being translated."""
        return eval(path.text, {**self.constants, **self.arguments})

    def attribute_path(self, parent: Path, name: str) -> Path:
        step = f"{{}}.{name}" if is_plain_name(name) else f"getattr({{}}, {self.constant(name)})"
        is_data = is_plain_name(name) and not name.startswith("__")
        return Path(parent, step, name, parent.argument if is_data else None, parent.private)

    def item_path(self, parent: Path, key: Any) -> Path:
        is_literal = type(key) in (int, str)
        text = repr(key) if is_literal else self.constant(key)
        # Steps are filled in and renamed as text, which must not happen inside a key.
        text = re.sub(r"[{}(,]|(?<=np)\.", lambda match: f"\\x{ord(match[0]):x}", text)
        name = key if isinstance(key, str) and key.isidentifier() else f"{parent.name}_{key}"
        argument = parent.argument if is_literal else None
        return Path(parent, f"{{}}[{text}]", name, argument, parent.private)

    def guard(self, path: Path, condition: str, *objects: object) -> None:
        self.guards.append((path, condition.format("{}", *map(self.constant, objects))))

    def guards_on_globals(self, is_wanted: Callable[[Path], bool]) -> list[str]:
        """The conditions that can be tested without the arguments."""
        chosen = (
            (path, test) for path, test in self.guards if not path.private and is_wanted(path)
        )
        hidden = (test.replace("{}", path.text) for path, test in chosen)
        return [
            text
            for text in dict.fromkeys(hidden)
            if not re.search(r" is (not )?(?!_[0-9a-f]+\b|not )", text)
            and ".version ==" not in text
        ]

    def load(self, value: Any, path: Path) -> Value:
        if path.text not in self._loaded:
            self._loaded[path.text] = self._symbolic(value, path)
        return self._loaded[path.text]

    def _symbolic(self, value: Any, path: Path) -> Value:
        cls, type_ = type(value), type_of_value(value)
        if path.is_steady and is_immutable(value):
            return value
        if isinstance(value, BY_VALUE):
            self.guard(path, "type({0}) is {1} and {0} == {2}", cls, value)
            return value
        if is_known_by_identity(value):
            self.guard(path, "{0} is {1}", value)
            return value
        self.guard(path, "type({0}) is {1}", cls)
        if isinstance(value, np.memmap):
            return self._number_or_array(np.asarray(value), path, "np.asarray({})")
        if is_on_gpu(value):
            self.is_for_gpu = True
            return self._number_or_array(np.broadcast_to(value.dtype.type(0), value.shape), path)
        if not isinstance(type_, Opaque):
            return self._number_or_array(value, path)
        if isinstance(value, types.FunctionType):
            self.guard(
                path,
                "{0}.__code__ is {1} and {0}.__globals__ is {2}",
                value.__code__,
                value.__globals__,
            )
            return Function(value, path, serial=0)
        if isinstance(value, types.MethodType):
            parts = [self.attribute_path(path, name) for name in ("__func__", "__self__")]
            receiver = Path(path, parts[1].step, "self", None, path.private)
            return Method(
                self.load(value.__func__, parts[0]), self.load(value.__self__, receiver), serial=0
            )
        if isinstance(value, slice):
            names = ("start", "stop", "step")
            return slice(
                *(self.load(getattr(value, n), self.attribute_path(path, n)) for n in names)
            )
        if path.text in self.cx.hints.opaque:
            return self.whole(path, cls)
        if isinstance(value, tuple) or cls is list:
            return self._once(value, path, self._sequence)
        is_dict = is_plain_dict(cls) and not getattr(value, "__dict__", None)
        is_dict = is_dict or cls is types.MappingProxyType
        if is_dict or is_plain_class(cls):
            return self._once(value, path, self._record)
        return self.whole(path, cls)

    def _once(self, value: Any, path: Path, make: Callable[[Any, Path], Value]) -> Value:
        """One symbolic object for each real one, however many paths lead to it."""
        if id(value) in self.objects:
            known, first_path = self.objects[id(value)]
            self.guards.append((path, "{} is " + first_path.text))
            is_copied = first_path.text in self.cx.hints.copied  # for the arguments alone
            if is_copied and (first_path.parent is None) != (path.parent is None):
                self.cx.refuse(
                    f"the function changes the list {first_path.name}, which is also {path.name}",
                    "Pass a copy of the list.",
                )
            return known
        made = make(value, path)
        if isinstance(made, Mutable):
            made.path, made.site = path, path.text
        if not isinstance(value, tuple):
            self.objects[id(value)] = made, path
            self.constant(value)  # keeps its id from being reused
        return made

    def guard_distinct(self, changed: Value) -> None:
        """An object that the program changes must stay apart from the others of its class."""
        own = next((path for known, path in self.objects.values() if known is changed), None)
        for other, path in self.objects.values():
            if own and other is not changed and class_of(other) is class_of(changed):
                self.guards.append((path, "{} is not " + own.text))

    def _record(self, value: Any, path: Path) -> Record:
        is_view = isinstance(value, types.MappingProxyType)
        record = Record(dict if is_view else type(value), original=value, serial=0)
        if isinstance(value, defaultdict):
            holder = self.attribute_path(path, "default_factory")
            record.factory = self.load(value.default_factory, holder)
        return record

    def parameter(self, type_: Type, path: Path, conversion: str = "{}") -> Var:
        name = path.name if path.name.isidentifier() else "value"
        if path.argument is not None and path.parent and path.parent.parent and "." in path.step:
            name = f"{path.parent.name}_{name}"  # each layer of a model has its `weights`
        var = Var(type_, name)
        var.serial = 0
        self.inputs.append(Input(var, path, conversion))
        self.function.scopes[0].block.params.append(var)
        self.function.offer_sizes(var, self.function.scopes[0])
        return var

    def whole(self, path: Path, cls: type) -> Var:
        """The real object, for code that is kept as written."""
        key = f"whole {path.text}"
        if key not in self._loaded:
            self._loaded[key] = self.parameter(Opaque(cls), path)
            self.cx.sites[self._loaded[key]] = path.text
        whole: Var = self._loaded[key]
        return whole

    def _number_or_array(self, value: Any, path: Path, conversion: str = "{}") -> Value:
        type_, pinned = type_of_value(value), path.text in self.cx.hints.pinned
        if isinstance(type_, Scalar):
            if pinned:
                self.guard(path, "{0} == {1}", value)
                return value
            var = self.parameter(refreshed(type_), path)
            if type_.dtype == INT64:
                self.integers[var] = int(value)
            return var
        self.guard(path, "{0}.dtype == {1}", value.dtype)
        if pinned:
            self.guard(path, f"{{0}}.shape == {value.shape}")
        else:
            self.guard(path, f"{{0}}.ndim == {value.ndim}")
        if not pinned:
            type_ = self._with_unknown_lengths(value, path)
        array = self.parameter(type_, path, conversion)
        if not value.flags.writeable and not self.is_for_gpu:
            self.read_only.add(array)
        return array

    def _with_unknown_lengths(self, array: Any, path: Path) -> Array:
        longest = (_SHORT_VECTOR if array.ndim == 1 else _SHORT_AXIS) * self.cx.hints.short_axes
        shape: list[sizes.Size] = []
        for axis, length in enumerate(array.shape):
            if 0 < length <= longest:
                self.guard(path, f"{{0}}.shape[{axis}] == {length}")
            size = self.cx.hints.lengths.get((path.text, axis)) or sizes.unknown_length()
            shape.append(length if 0 < length <= longest else size)
        return Array(array.dtype, tuple(shape))

    def _sequence(self, value: Any, path: Path) -> Value:
        hints = self.cx.hints
        is_data = len(value) > _LONGEST_UNROLLED_DATA or path.text in hints.growing
        kind = row_kind(value) if is_data and type(value) in (list, tuple) else None
        if kind and path.text not in hints.pinned and not hints.fixed.get(path.text):
            return self._columns(value, path, kind)
        self.guard(path, f"len({{0}}) == {len(value)}")
        items = tuple(self.load(item, self.item_path(path, k)) for k, item in enumerate(value))
        if isinstance(value, tuple):
            return like_tuple(type(value), items)
        if path.text in hints.growing:
            with self.cx.building(self.prologue):
                made = growing.new(self.cx, items, path.text)
            made.serial, made.shared = 0, not path.private
            return made
        fixed = records.fixed_list(Items(items, path.text))
        fixed.serial = fixed.cell.serial = 0
        return fixed

    def _columns(self, value: Any, path: Path, kind: Any) -> GrowingList:
        """A long list of numbers, or of rows of numbers, whose length is not compiled in."""
        self.guard(path, "{1}({0}) == {2}", row_kind, kind)
        columns: list[Var] = []
        leaves: list[Abstract] = []
        for k, cls in enumerate(kind if isinstance(kind, tuple) else [kind]):
            source = f"[row[{k}] for row in {{}}]" if isinstance(kind, tuple) else "{}"
            parts = [(source, float if cls is Mixed else cls)]
            self.cx.has_widened |= cls is Mixed
            if cls is Mixed and self.cx.hints.numbers_apart:
                tags, whole = "type(v) is int", "v if type(v) is int else 0"
                parts = [(f"[{tags} for v in {source}]", bool), *parts]
                parts.append((f"[{whole} for v in {source}]", int))
            made = [self._column(path, *part) for part in parts]
            options = tuple(Leaf(element) for _, element in made)
            columns += [column for column, _ in made]
            leaves.append(Either(options[1:]) if options[1:] else options[0])
        template: Abstract = leaves[0]
        if isinstance(kind, tuple):
            template = Struct((tuple, len(kind)), tuple(leaves), tuple)
        return GrowingList(
            tuple(columns), template, (path.text,), type(value), not path.private, serial=0
        )

    def _column(self, path: Path, source: str, cls: type) -> tuple[Var, Scalar]:
        out, dtype, python = self.prologue, np.dtype(cls), cls in PYTHON_DTYPES
        type_ = Array(dtype, (sizes.unknown_length(),))
        array = self.parameter(type_, path, f"np.array({source}, np.{dtype.name})")
        element = Scalar(dtype, Flavor.PYTHON if python else Flavor.NUMPY)
        column = out.emit(lists.new_list, element=element)
        index = Var(Scalar(INT64, size=sizes.unknown(0, sizes.add(type_.shape[0], -1))), "k")
        length = out.dim(array, 0)
        with out.block([index]) as body:
            item = out.emit(indexing.load, array, index, pattern="i")
            out.emit(lists.append, column, out.emit(arrays.cast, item, dtype=dtype, python=python))
            body.yields = [True]
        out.add(control.FOR, [0, length, 1], [], [body])
        column.serial, column.name = 0, array.name
        self.cx.lists[column] = (path.text,)
        return column, element

    def keys(self, record: Record) -> list[Any]:
        assert record.path
        if record.is_dict:
            self.guard(record.path, "list({0}) == {1}", list(record.original))
            return list(record.original)
        names = list(_instance_dict(record.original))
        if names:
            self.guard(record.path, "list({0}.__dict__) == {1}", names)
        slots = (
            n
            for c in record.cls.__mro__
            for n, v in vars(c).items()
            if isinstance(v, types.MemberDescriptorType)
        )
        return [*names, *(name for name in slots if not name.startswith("__"))]

    def entry(self, record: Record, key: Any) -> Value:
        """A key of a real dict, or an attribute that a real instance holds itself."""
        path, real = record.path, record.original
        assert path
        if record.is_dict:
            if key in real:
                return self.load(real[key], self.item_path(path, key))
            self.guard(path, "{1} not in {0}", key)
            return UNBOUND
        in_slot = isinstance(getattr(record.cls, key, None), types.MemberDescriptorType)
        if key in _instance_dict(real) or (in_slot and hasattr(real, key)):
            value = self.load(object.__getattribute__(real, key), self.attribute_path(path, key))
            self.remembered += [value] * is_cached_property(record.cls, key)
            return value
        if type(real).__dictoffset__:
            self.guard(path, "{1} not in {0}.__dict__", key)
        return UNBOUND

    def holds_itself(self, instance: Var, name: str) -> bool:
        """Whether a real object from before the call has its own attribute, hiding its class's."""
        path = next((each.path for each in self.inputs if each.var is instance), None)
        if path is None or not class_of(instance).__dictoffset__:
            return False
        if name in _instance_dict(self.value_at(path)):
            return True
        self.guard(path, "{1} not in {0}.__dict__", name)
        return False

    def library_value(self, value: Any, path: Path) -> Value:
        """A constant of the platform, which is not expected to change."""
        if isinstance(value, tuple) and len(value) < 100:
            items = (self.library_value(v, self.item_path(path, k)) for k, v in enumerate(value))
            return like_tuple(type(value), items)
        return value if is_immutable(value) else self.load(value, path)

    def global_cell(self, namespace: dict[str, Any], name: str, trusted: bool) -> Cell:
        key = id(namespace), name
        if key not in self.variables:
            home = str(namespace.get("__name__")).partition(".")[0]
            root = replace(self.root(namespace), steady=trusted and home in _STEADY_PACKAGES)
            path, value = self.item_path(root, name), UNBOUND
            if name in namespace:
                value = (self.library_value if trusted else self.load)(namespace[name], path)
                is_setting = isinstance(value, str | int | float | types.NoneType)
                if trusted and is_setting and not root.steady:
                    self.guard(path, "{0} is {1}", value)
            elif not trusted:
                self.guard(root, "{1} not in {0}", name)
            self._add_variable(key, value, name, path)
        return self.variables[key]

    def _add_variable(self, key: object, value: Value, name: str, path: Path) -> Cell:
        cell = self.variables[key] = Cell(value, name, path=path, serial=0)
        self.initial[cell] = value
        return cell

    def changed_variables(self) -> list[Cell]:
        return [cell for cell, value in self.initial.items() if cell.value is not value]

    def captured_cell(self, function: Function, name: str) -> Cell | None:
        real = function.real
        if name not in real.__code__.co_freevars or not real.__closure__:
            return None
        if function.captured is not None:
            return Cell(function.captured[name], name, frozen=True)
        position = real.__code__.co_freevars.index(name)
        cell = real.__closure__[position]
        owner = function.path or self.root(real)
        holder = Path(owner, f"{{}}.__closure__[{position}]", name)
        path = Path(holder, "{}.cell_contents", name)
        known = self.variables.get(id(cell))
        if known is None:
            self.constant(cell)
            try:
                contents = cell.cell_contents
            except ValueError:
                return Cell(UNBOUND, name, serial=0)
            known = self._add_variable(id(cell), self.load(contents, path), name, path)
        elif known.path and known.path.parent and known.path.text != path.text:
            self.guards.append((holder, "{} is " + known.path.parent.text))
        return known

    def attribute_cell(self, owner: Any, name: str) -> Cell:
        """An attribute that the program sets on a class or a function."""
        key = id(owner), name
        if key not in self.variables:
            path = self._own_attribute_path(owner, name)
            value = self.load(vars(owner)[name], path) if name in vars(owner) else UNBOUND
            if value is UNBOUND:
                self.guard(self.root(owner), "{1} not in {0}.__dict__", name)
            self._add_variable(key, value, name, path)
        return self.variables[key]

    def _own_attribute_path(self, owner: Any, name: str) -> Path:
        return self.item_path(Path(self.root(owner), CLASS_NAMESPACE, ""), name)

    def class_attribute(self, cls: type, name: str, after: type | None = None) -> Value:
        """What a class or its bases define, before any descriptor is applied."""
        bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
        for owner in bases:
            if (cell := self.variables.get((id(owner), name))) and cell.value is not UNBOUND:
                return self.cx.read(cell)
            if name not in vars(owner):
                self._guard_absent(owner, name)
                continue
            value = vars(owner)[name]
            is_translated = isinstance(value, (types.FunctionType, *BY_IDENTITY))
            if hasattr(type(value), "__get__") and is_platform(type(value)) and not is_translated:
                return value
            load = self.library_value if is_platform(owner) else self.load
            return load(value, self._own_attribute_path(owner, name))
        return UNBOUND

    def guard_read_only(self, array: Var) -> None:
        path = next(each.path for each in self.inputs if each.var is array)
        self.guard(path, "not {0}.flags.writeable")

    def _guard_absent(self, cls: type, name: str) -> None:
        """One test for each class, on a live view of its names, since there are many of these."""
        if cls not in self._absent:
            self._absent[cls] = set()
            if not is_platform(cls):
                view = replace(self.root(vars(cls).keys()), home=origin_of(cls))
                self.guard(view, "{0}.isdisjoint({1})", self._absent[cls])
        self._absent[cls].add(name)

    def sources(self, found: set[Var]) -> set[str]:
        """The inputs among `found` whose sizes, or integer values, could be constants."""
        return {
            each.path.text
            for each in self.inputs
            if each.var in found
            and (is_array(each.var) or getattr(each.var.type, "dtype", None) == INT64)
        }
