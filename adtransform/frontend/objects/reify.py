"""Spell a symbolic value as the Python expression that would make the real one."""

from __future__ import annotations

import ast
import functools
import types
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

import gast

from adtransform.frontend.core import columns, records
from adtransform.frontend.core.abstract import Abstract, Either, Leaf, Same, Struct
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    DEAD,
    UNBOUND,
    Choice,
    Closure,
    Cursor,
    FixedList,
    Function,
    GrowingList,
    Indexed,
    Method,
    Mutable,
    Range,
    Record,
    Value,
    class_of,
    is_static,
)
from adtransform.ir.identifiers import is_plain_name
from adtransform.ir.nodes import Operand, Var
from adtransform.runtime import helpers

_PARTIAL_FIELDS = ("func", "args", "keywords")


class Reifier:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.operands: list[Operand] = []
        self.containers: list[Mutable | GrowingList] = []  # those that were spelled
        self._open: list[Value] = []

    def hole(self, operand: Operand) -> str:
        self.operands.append(operand)
        return f"{{{len(self.operands) - 1}}}"

    def arguments(self, args: Sequence[Value], kwargs: Mapping[str, Value]) -> str:
        named = (
            f"{name}={self.text(value)}"
            if is_plain_name(name)
            else f"**{{{self.hole(name)}: {self.text(value)} }}"
            for name, value in kwargs.items()
        )
        return ", ".join([*map(self.text, args), *named])

    def text(self, value: Value) -> str:
        is_named_tuple = isinstance(value, tuple) and type(value) is not tuple
        if isinstance(value, Var) or (is_static(value) and not is_named_tuple):
            return self.hole(None if value is UNBOUND or value is DEAD else value)
        if any(value is outer for outer in self._open):
            self.cx.refuse("an object that contains itself cannot be handed on")
        self._open.append(value)
        text = self._compound(value)
        self._open.pop()
        return text

    def _compound(self, value: Value) -> str:
        cx = self.cx
        if isinstance(value, Mutable | GrowingList):
            self.containers.append(value)
        if (found := columns.behind(cx, value)) and (text := self._data(value, *found)):
            return text
        match value:
            case tuple():
                items = "".join(f"{self.text(item)}, " for item in value)
                return (
                    f"({items})" if type(value) is tuple else f"{self.hole(type(value))}({items})"
                )
            case slice() | Range():
                bounds = self.arguments([value.start, value.stop, value.step], {})
                return f"{class_of(value).__name__}({bounds})"
            case Choice(tag, options):
                text = self.text(options[0])
                for position, option in enumerate(options[1:], 1):
                    text = f"({self.text(option)} if {self.hole(tag)} == {position} else {text})"
                return text
            case FixedList():
                return f"[{self.arguments(items_of(cx, value), {})}]"
            case GrowingList():
                rows = cx.collect(value) if value.source else value
                if rows is not value:
                    return f"{value.cls.__name__}({self.text(rows)})"
                return f"{value.cls.__name__}({self._rows(value.element, iter(value.columns))})"
            case Record(path=path) if path and not value.is_dict and not self._is_changed(value):
                return self.hole(cx.inputs.whole(path, value.cls))
            case Record() if value.is_dict:
                return self._dict(value)
            case Record() if value.cls is functools.partial:
                function, args, named = (records.entry(cx, value, n) for n in _PARTIAL_FIELDS)
                arguments = self.arguments([function, *args], records.stored(cx, named))
                return f"{self.hole(functools.partial)}({arguments})"
            case Record() if issubclass(value.cls, list):
                pass
            case Record() if value.stands_for and hasattr(value.cls, "made_from"):
                parts = [cx.call(getattr, [value, name], {}) for name in value.cls.made_from]
                maker = getattr(value.cls, "made_by", value.stands_for)
                return f"{self.hole(maker)}({self.arguments(parts, {})})"
            case Record() if value.stands_for:
                items = self.text(cx.collect(value))
                if value.stands_for is not deque:
                    return items
                return (
                    f"{self.hole(deque)}({items}, {self.text(records.entry(cx, value, 'maxlen'))})"
                )
            case Record():
                arguments = self.arguments([value.cls], records.stored(cx, value))
                return f"{self.hole(helpers.with_fields)}({arguments})"
            case Function() if value.whole:
                return self.hole(value.whole)
            case Function(real, path):
                return self.hole(cx.inputs.whole(path, types.FunctionType) if path else real)
            case Method(function, Record(cls) as receiver) if hasattr(cls, "made_by"):
                name = next(name for name in dir(cls) if getattr(cls, name) is function)
                return f"{self.text(receiver)}.{name}"
            case Method(function, receiver):
                return f"{self.hole(functools.partial)}({self.arguments([function, receiver], {})})"
            case Cursor() | Indexed():
                return f"iter({self.text(cx.collect(value))})"
            case Closure() if not value.defaults and not value.keyword_defaults:
                if not any(isinstance(node, gast.Nonlocal) for node in gast.walk(value.node)):
                    captured = {
                        n: cx.read(c) for n, c in value.cells.items() if c.value is not value
                    }
                    factory = _closure_factory(value.node, tuple(captured), value.home.real)
                    return f"{self.hole(factory)}({self.arguments(list(captured.values()), {})})"
        cx.refuse(
            f"this {class_of(value).__name__} cannot be handed to code that is not differentiated"
        )

    def _data(self, value: Value, column: columns.Column, view: columns.View) -> str | None:
        """What is read from columns, where that is not spelled item by item."""
        if not (lists := columns.lists_of(value)):
            if value.is_dict or view.arrays or view.is_gradient:
                return None
            return f"{self.hole(column.whole)}[{self.hole(value.address.index[0])}]"
        data = self.cx.inputs.data[column.root.text]
        if not view.is_gradient or column is not data.items:
            return None
        text = column.gradients(view, self.hole, self.hole(lists[0].columns[1]))
        if data.keys:
            return f"dict(zip({self.hole(data.keys.whole)}, {text}))"
        return f"{value.cls.__name__}({text})"

    def _dict(self, record: Record) -> str:
        cx = self.cx
        if record.table:
            with cx.at("values"):
                values = cx.collect(cx.call(dict.values, [record], {}))
            text = f"dict(zip({self.arguments([cx.collect(record), values], {})}))"
        else:
            entries = records.stored(cx, record)
            pairs = [f"{self.text(key)}: {self.text(value)}" for key, value in entries.items()]
            text = "{" + ", ".join(pairs) + " }"
            if any(map(records.may_be_absent, entries.values())):
                cx.need_constant("which keys this dict has is only known at run time")
        if issubclass(record.cls, defaultdict):
            text = f"{self.text(record.factory)}, {text}"
        return text if record.cls is dict else f"{self.hole(record.cls)}({text})"

    def _is_changed(self, record: Record) -> bool:
        return any(cell.owner is record for cell, _ in self.cx.trail)

    def _rows(self, element: Abstract, columns: Any) -> str:
        match element:
            case Leaf():
                return self.hole(next(columns))
            case None:
                return "()"
            case Either(options) if all(
                isinstance(o, Same) and is_static(o.value) for o in options
            ):
                constants = self.hole(tuple(o.value for o in options if isinstance(o, Same)))
                return f"map({constants}.__getitem__, map(int, {self.hole(next(columns))}))"
            case Struct((cls, _), parts) if cls is tuple and not any(
                isinstance(p, Same) for p in parts
            ):
                return f"zip({', '.join(self._rows(part, columns) for part in parts)})"
            case Struct((cls, Leaf(), _), _) if cls is GrowingList:
                return f"map(list, {self.hole(next(columns))})"
        reason = "a list of such items can only be handed on if its length is known"
        self.cx.need_constant(reason, *self._open[-1].columns)


@functools.lru_cache(maxsize=256)
def _closure_factory(node: Node, captured: tuple[str, ...], home: types.FunctionType) -> Any:
    """A real function that makes the inner function `node` from the values that it captures."""
    inner = gast.gast_to_ast(node)
    factory: Any = ast.parse(
        f"def make_function({', '.join(captured)}): return {getattr(node, 'name', 0)}"
    )
    if isinstance(inner, ast.Lambda):
        factory.body[0].body[0].value = inner
    else:
        inner.decorator_list = []
        factory.body[0].body.insert(0, inner)
    made: dict[str, Any] = {}
    exec(
        compile(ast.fix_missing_locations(factory), home.__code__.co_filename, "exec"),
        home.__globals__,
        made,
    )
    return made["make_function"]
