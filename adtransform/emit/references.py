"""How generated code names the modules, functions and constants that it uses."""

from __future__ import annotations

import builtins
import functools
import math
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from adtransform.emit.names import unused_name
from adtransform.ir.nodes import UNDEFINED, Symbol
from adtransform.origins import is_library

_MODULE_ALIASES = {"np": "numpy", "math": "math", "numba": "numba"}
_AS_PYTHON_NUMBERS = np.typecodes["AllInteger"] + "?efdFD"  # `item` loses nothing of these
_MOST_DECIMAL_BITS = 2000  # Python may refuse to read or write more than 640 digits


@functools.cache
def _public_homes(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def importable(value: Any) -> tuple[str, str] | None:
    """The shortest module path under which `value` can be imported, and its name there."""
    if isinstance(value, types.ModuleType):
        return (value.__name__, "") if sys.modules.get(value.__name__) is value else None
    name = getattr(value, "__name__", None)
    module = getattr(value, "__module__", None)
    homes = _public_homes(module) if isinstance(module, str) else []
    if isinstance(value, np.ufunc):
        homes = ["numpy", "scipy.special", *homes]
    elif isinstance(getattr(value, "__self__", None), np.random.RandomState):
        homes = ["numpy.random"]
    elif module == "_operator":
        homes = ["operator"]
    for home in homes if isinstance(name, str) else ():
        if home != "__main__" and getattr(sys.modules.get(home), "__dict__", {}).get(name) is value:
            return home, str(name)
    return None


class References:
    """The global names of one generated module."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self.imports: dict[str, str] = {}  # name -> import statement
        self.helpers: dict[str, Any] = {}  # name -> adtransform's own function or class
        self.objects: dict[str, Any] = {}  # name -> something that cannot be imported
        self.symbols: dict[Symbol, str] = {}
        self._names: dict[object, str] = {}

    @property
    def names(self) -> set[str]:
        return {*self._names.values(), *self.symbols.values()}

    def _name(self, key: object, wanted: str) -> str:
        if key not in self._names:
            self._names[key] = unused_name(wanted, self.taken | self.names)
        return self._names[key]

    def reserve(self, wanted: str) -> str:
        """A new name, for a function of the module itself."""
        name = self._name(object(), wanted)
        self._names[name] = name
        return name

    def word(self, word: str) -> str:
        """The name to use for `np`, `math` or a builtin in a template."""
        if word in _MODULE_ALIASES:
            return self.module(_MODULE_ALIASES[word])
        name = self._name(word, word)
        if not hasattr(builtins, word):
            return word  # the variable of a comprehension
        if name != word:
            self.imports[name] = f"from builtins import {word} as {name}"
        return name

    def module(self, path: str) -> str:
        parent, _, last = path.rpartition(".")
        if parent == "numpy":
            return f"{self.module(parent)}.{last}"
        name = self._name(("module", path), "np" if path == "numpy" else last)
        statement = f"from {parent} import {last}" if parent else f"import {last}"
        self.imports[name] = statement if name == last else f"{statement} as {name}"
        return name

    def constant(self, value: Any) -> str:
        """Source for a constant."""
        if type(value) is int and value.bit_length() > _MOST_DECIMAL_BITS:
            return hex(value)
        if value is UNDEFINED or value is None or type(value) in (bool, int, str, bytes):
            return "None" if value is UNDEFINED else repr(value)
        if isinstance(value, Symbol):
            return self.symbols[value]
        if value is Ellipsis:
            return "..."
        if type(value) is float:
            text = repr(value)
            return (
                text
                if math.isfinite(value)
                else text.replace(text[-3:], f"{self.word('math')}.{text[-3:]}")
            )
        if type(value) is complex:
            is_literal = value.real == 0 and math.isfinite(value.imag)
            if is_literal and math.copysign(1, value.real) == math.copysign(1, value.imag):
                return f"{value.imag!r}j"
            return (
                f"{self.word('complex')}({self.constant(value.real)}, {self.constant(value.imag)})"
            )
        if isinstance(value, np.generic) and value.dtype.char in _AS_PYTHON_NUMBERS:
            name = "bool_" if value.dtype.kind == "b" else value.dtype.name
            return f"{self.word('np')}.{name}({self.constant(value.item())})"
        if isinstance(value, np.dtype) and value.kind in "biufc" and value.isnative:
            return f"{self.word('np')}.dtype({value.name!r})"
        if type(value) is tuple:
            return f"({''.join(self.constant(item) + ', ' for item in value)})"
        if type(value) in (slice, range):
            bounds = self.constant((value.start, value.stop, value.step))
            return f"{self.word(type(value).__name__)}{bounds}"
        return self._reference(value)

    def _reference(self, value: Any) -> str:
        found = importable(value)
        if found is None:
            wanted = getattr(value, "__name__", None)
            wanted = wanted if isinstance(wanted, str) else type(value).__name__.lower()
            name = self._name(id(value), wanted if wanted.isidentifier() else "function")
            self.objects[name] = value
            return name
        module, attribute = found
        if module == builtins.__name__ and attribute:
            return self.word(attribute)
        if module.partition(".")[0] == "adtransform":
            name = self._name(id(value), attribute)
            alias = "" if name == attribute else f" as {name}"
            self.imports[name] = f"from {module} import {attribute}{alias}"
            self.helpers[name] = value
            return name
        if not is_library(sys.modules[module]):
            # The user's own module may be reloaded or absent, so the object itself is bound.
            name = self._name(id(value), attribute or module.rpartition(".")[2])
            self.objects[name] = value
            return name
        return f"{self.module(module)}.{attribute}" if attribute else self.module(module)
