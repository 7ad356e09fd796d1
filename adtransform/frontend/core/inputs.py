"""Everything that existed before the call: arguments, globals and captured variables.

Each is reached by a path and read only when the program uses it. Numbers and arrays become
parameters of the IR, so their current values are used on every call. Whatever else the code
relies on becomes a guard, and a call that fails a guard is compiled afresh.
"""

from __future__ import annotations

import types
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adtransform.frontend.core import data, growing, records
from adtransform.frontend.core.columns import Column
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Guard, Test
from adtransform.frontend.core.kinds import (
    BY_IDENTITY,
    BY_VALUE,
    is_cached_property,
    is_immutable,
    is_known_by_identity,
    is_plain_class,
    is_plain_dict,
    slot_names,
)
from adtransform.frontend.core.paths import CLASS_NAMESPACE, Input, Path, Paths
from adtransform.frontend.core.values import (
    UNBOUND,
    Cell,
    Function,
    Items,
    Method,
    Mutable,
    Record,
    Value,
    class_of,
    like_tuple,
)
from adtransform.ir import sizes
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Var, is_array
from adtransform.ir.types import (
    INT64,
    Array,
    Opaque,
    Scalar,
    Type,
    refreshed,
    type_of_value,
)
from adtransform.origins import is_of_sparse, is_on_gpu, is_platform, origin_of

_STEADY_PACKAGES = ("adtransform", "builtins", "cmath", "math", "numpy", "scipy")
_RULES = ("adtransform.library.", "adtransform.primitives.")
_SHORT_VECTOR, _SHORT_AXIS = 8, 4
_SHORT_ROW, _TALL = 7, 4  # the fields of a table, which has so many times more rows


def _instance_dict(instance: object) -> dict[str, Any]:
    has_dict = type(instance).__dictoffset__
    return object.__getattribute__(instance, "__dict__") if has_dict else {}


class Inputs(Paths):
    def __init__(self, cx: Context, function: Builder, arguments: Mapping[str, Any]) -> None:
        super().__init__(arguments)
        self.cx, self.function = cx, function
        self.prologue = Builder()
        self.inputs: list[Input] = []
        self.guards: list[Guard] = []
        self.variables: dict[object, Cell] = {}  # globals and captured variables
        self.initial: dict[Cell, Value] = {}  # what those held before the call
        self.objects: dict[int, tuple[Value, Path]] = {}  # by the id of the real one
        self.data: dict[str, data.Data] = {}  # the containers that are read as columns
        self.columns: dict[str, Column] = {}
        self.real: list[Path] = []  # the containers that ordinary Python handles
        self.exposed: set[Record] = set()  # handed to code that may change them
        self.rank_with_short_axes = 0  # the highest of an array that has one
        self.is_for_gpu = False  # whether any is a CuPy array
        self.remembered: list[Value] = []  # what cached properties held before the call
        self.read_only: set[Var] = set()
        self.integers: dict[Var, int] = {}  # what the integer inputs are in this call
        self._loaded: dict[str, Value] = {}
        self._absent: dict[type, set[str]] = {}  # the names that each class must not define

    def guard(self, path: Path, test: Test, *expected: object) -> None:
        self.guards.append(Guard(path, test, expected))

    def load(self, value: Any, path: Path) -> Value:
        if path.text not in self._loaded:
            self._loaded[path.text] = self._symbolic(value, path)
        return self._loaded[path.text]

    def _symbolic(self, value: Any, path: Path) -> Value:
        cls, type_ = type(value), type_of_value(value)
        if path.is_steady and is_immutable(value):
            return value
        if isinstance(value, BY_VALUE):
            self.guard(path, Test.CLASS, cls)
            self.guard(path, Test.EQUALS, value)
            return value
        if is_known_by_identity(value):
            self.guard(path, Test.IS, value)
            return value
        self.guard(path, Test.CLASS, cls)
        if isinstance(value, np.memmap):
            return self._number_or_array(np.asarray(value), path, "np.asarray({})")
        if is_on_gpu(value):
            self.is_for_gpu = True
            return self._number_or_array(np.broadcast_to(value.dtype.type(0), value.shape), path)
        if not isinstance(type_, Opaque):
            return self._number_or_array(value, path)
        if isinstance(value, types.FunctionType):
            self.guard(path, Test.CODE, value.__code__)
            self.guard(path, Test.GLOBALS, value.__globals__)
            return Function(value, path, serial=0)
        if isinstance(value, types.MethodType):
            parts = [self.attribute_path(path, name) for name in ("__func__", "__self__")]
            receiver = Path(path, parts[1].step, "self", None, path.private)
            return Method(
                self.load(value.__func__, parts[0]), self.load(value.__self__, receiver), serial=0
            )
        if isinstance(value, types.BuiltinMethodType) and is_of_sparse(type(value.__self__)):
            name = self.load(value.__name__, self.attribute_path(path, "__name__"))
            owner = self.load(value.__self__, self.attribute_path(path, "__self__"))
            return Method(getattr(type(value.__self__), name), owner, serial=0)
        if isinstance(value, slice):
            names = ("start", "stop", "step")
            return slice(
                *(self.load(getattr(value, n), self.attribute_path(path, n)) for n in names)
            )
        if path.text in self.cx.hints.opaque:
            self.real.append(path)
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
            self.guard(path, Test.IS, first_path)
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
                self.guard(path, Test.IS_NOT, own)
        if own:
            self._guard_outside_columns(own)

    def _guard_outside_columns(self, path: Path) -> None:
        value = self.value_at(path)
        for column in self.columns.values():
            if type(value) in column.classes:
                if id(value) in map(id, column.items):
                    column.unroll()
                self.guard(column.path, Test.LACKS_ITEM, path)

    def guard_real_objects(self) -> None:
        """One that is changed for real must not also be read, under another name, as it was."""
        for path in self.real:
            self._guard_outside_columns(path)
            value = self.value_at(path)
            for key, (known, other) in self.objects.items():
                if other.private == path.private and class_of(known) is type(value):
                    if key == id(value):
                        records.give_up_on(self.cx, other.text)
                    self.guard(other, Test.IS_NOT, path)

    def _record(self, value: Any, path: Path) -> Record:
        if columns := data.mapping(self.cx, value, path):
            return columns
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
            self.cx.facts.sites[self._loaded[key]] = path.text
        whole: Var = self._loaded[key]
        return whole

    def _number_or_array(self, value: Any, path: Path, conversion: str = "{}") -> Value:
        type_, pinned = type_of_value(value), path.text in self.cx.hints.pinned
        if isinstance(type_, Scalar):
            if pinned or self._is_option(value, path):
                self.guard(path, Test.EQUALS, value)
                return value
            var = self.parameter(refreshed(type_), path)
            if type_.dtype == INT64:
                self.integers[var] = int(value)
            return var
        self.guard(path, Test.DTYPE, value.dtype)
        pinned |= self.cx.hints.exact_shapes
        if pinned:
            self.guard(path, Test.SHAPE, value.shape)
        else:
            self.guard(path, Test.RANK, value.ndim)
        if not pinned:
            type_ = self._with_unknown_lengths(value, path)
        array = self.parameter(type_, path, conversion)
        if not value.flags.writeable and not self.is_for_gpu:
            self.read_only.add(array)
        return array

    def _is_option(self, value: Any, path: Path) -> bool:
        """An integer that a package reads from an object, until it has had a second value."""
        cx = self.cx
        if (
            type(value) is not int
            or not cx.hints.variant.is_live
            or not path.step.startswith("{}.")
        ):
            return False
        if not cx.is_in_a_package or path.step == "{}.cell_contents":
            return False
        seen = cx.hints.seen[path.text, int]
        seen.update([value][: 2 - len(seen)])
        return len(seen) == 1

    def _with_unknown_lengths(self, array: Any, path: Path) -> Array:
        longest = _SHORT_VECTOR if array.ndim == 1 else _SHORT_AXIS
        limits = [longest] * array.ndim
        if array.ndim > 1 and len(array) >= _TALL * array.shape[-1]:
            limits[-1] = _SHORT_ROW
        if any(0 < length <= limit for length, limit in zip(array.shape, limits)):
            self.rank_with_short_axes = max(self.rank_with_short_axes, array.ndim)
        variant = self.cx.hints.variant
        shape: list[sizes.Size] = []
        for axis, length in enumerate(array.shape):
            size: sizes.Size = sizes.unknown_length()
            if variant.short_axes and 0 < length <= limits[axis]:
                self.guard(path, Test.AXIS, axis, length)
                shape.append(length)
                continue
            # Then x[1:] is known to be one shorter than x, and a stencil keeps its shapes.
            if variant.short_axes and variant.is_live and length:
                self.guard(path, Test.LONG_AXIS, axis, longest)
                size = sizes.unknown(low=longest + 1)
            shape.append(self.cx.hints.lengths.get((path.text, axis)) or size)
        return Array(array.dtype, tuple(shape))

    def _sequence(self, value: Any, path: Path) -> Value:
        hints = self.cx.hints
        if columns := data.sequence(self.cx, value, path):
            return columns
        self.guard(path, Test.LENGTH, len(value))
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

    def keys(self, record: Record) -> list[Any]:
        assert record.path
        if record.is_dict:
            data.notice_keys(self.cx, record.original, record.path)
            self.guard(record.path, Test.KEYS, list(record.original))
            return list(record.original)
        names = list(_instance_dict(record.original))
        if record.cls.__dictoffset__:
            self.guard(record.path, Test.OWN_ATTRIBUTES, names)
        return [*names, *slot_names(record.cls)]

    def entry(self, record: Record, key: Any) -> Value:
        """A key of a real dict, or an attribute that a real instance holds itself."""
        path, real = record.path, record.original
        assert path
        if record.is_dict:
            if key in real:
                return self.load(real[key], self.item_path(path, key))
            self.guard(path, Test.LACKS_KEY, key)
            return UNBOUND
        in_slot = isinstance(getattr(record.cls, key, None), types.MemberDescriptorType)
        if key in _instance_dict(real) or (in_slot and hasattr(real, key)):
            value = self.load(object.__getattribute__(real, key), self.attribute_path(path, key))
            self.remembered += [value] * is_cached_property(record.cls, key)
            return value
        if type(real).__dictoffset__:
            self.guard(path, Test.LACKS_OWN_ATTRIBUTE, key)
        return UNBOUND

    def holds_itself(self, instance: Var, name: str) -> bool:
        """Whether a real object from before the call has its own attribute, hiding its class's."""
        path = next((each.path for each in self.inputs if each.var is instance), None)
        if path is None or not class_of(instance).__dictoffset__:
            return False
        if name in _instance_dict(self.value_at(path)):
            return True
        self.guard(path, Test.LACKS_OWN_ATTRIBUTE, name)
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
                    self.guard(path, Test.IS, value)
            elif not trusted:
                self.guard(root, Test.LACKS_KEY, name)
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
            if str(real.__globals__.get("__name__")).startswith(_RULES) and not function.path:
                contents = self.library_value(contents, path)  # read too late for a guard
            elif type(contents) is int and is_platform(real) and not function.path:
                self.guard(path, Test.IS, contents)  # a decorator's option
            else:
                contents = self.load(contents, path)
            known = self._add_variable(id(cell), contents, name, path)
        elif known.path and known.path.parent and known.path.text != path.text:
            self.guard(holder, Test.IS, known.path.parent)
        return known

    def attribute_cell(self, owner: Any, name: str) -> Cell:
        """An attribute that the program sets on a class or a function."""
        key = id(owner), name
        if key not in self.variables:
            path = self._own_attribute_path(owner, name)
            value = self.load(vars(owner)[name], path) if name in vars(owner) else UNBOUND
            if value is UNBOUND:
                self.guard(self.root(owner), Test.LACKS_OWN_ATTRIBUTE, name)
            self._add_variable(key, value, name, path)
        return self.variables[key]

    def _own_attribute_path(self, owner: Any, name: str) -> Path:
        return self.item_path(Path(self.root(owner), CLASS_NAMESPACE, ""), name)

    def class_attribute(self, cls: type, name: str, after: type | None = None) -> Value:
        """What a class or its bases define, before any descriptor is applied."""
        bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
        for owner in bases:
            if (owner, name) in self.cx.hints.opaque:
                self.cx.refuse(f"this counter can only be read as {owner.__name__}.{name}")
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
        self.guard(path, Test.WRITEABLE, False)

    def _guard_absent(self, cls: type, name: str) -> None:
        """One test for each class, on a live view of its names, since there are many of these."""
        if cls not in self._absent:
            self._absent[cls] = set()
            if not is_platform(cls):
                view = replace(self.root(vars(cls).keys()), home=origin_of(cls))
                self.guard(view, Test.LACKS_KEYS, self._absent[cls])
        self._absent[cls].add(name)

    def sources(self, found: set[Var]) -> set[str]:
        """The inputs among `found` whose sizes, or integer values, could be constants."""
        return {
            each.path.text
            for each in self.inputs
            if each.var in found
            and (is_array(each.var) or getattr(each.var.type, "dtype", None) == INT64)
        }
