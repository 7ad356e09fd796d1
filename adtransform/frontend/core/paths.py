"""How to reach a value that existed before the call, on this call and on every later one."""

from __future__ import annotations

import re
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adtransform.ir.identifiers import is_plain_name
from adtransform.ir.nodes import Var
from adtransform.origins import Origin, origin_of

CLASS_NAMESPACE = "{}.__dict__"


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

    def derived(self, step: str, name: str = "") -> Path:
        """For a `step` that mentions no object and no builtin, and so means the same anywhere."""
        return Path(self, step, name or self.name, self.argument, self.private)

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


def literal(value: str | int) -> str:
    """Steps are filled in and renamed as text, which must not happen inside a string."""
    return re.sub(r"[{}(,]|(?<=np)\.", lambda match: f"\\x{ord(match[0]):x}", repr(value))


class Paths:
    """Makes paths, and keeps the objects that they start from."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.arguments = dict(arguments)
        self.constants: dict[str, Any] = {}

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
        text = literal(key) if is_literal else self.constant(key)
        name = key if isinstance(key, str) and key.isidentifier() else f"{parent.name}_{key}"
        argument = parent.argument if is_literal else None
        return Path(parent, f"{{}}[{text}]", name, argument, parent.private)
