"""The globals of a built module: its imports, its frozen constants and its embedded helpers."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import sys
import textwrap
import types
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from adtransform.emit.python import Module
from adtransform.emit.references import References, importable
from adtransform.origins import is_library, package

LINE_LENGTH = 100


class NotPortable(Exception):
    """`value` cannot be written as source that works without the user's files."""

    def __init__(self, value: object) -> None:
        self.value = value


class Namespace(References):
    """Spells values exactly, or raises NotPortable. It never imports the `private` packages."""

    def __init__(self, taken: Iterable[str], private: Collection[str]) -> None:
        super().__init__(taken)
        self.private = private
        self.frozen: dict[str, str] = {}  # the statement that defines each name
        self.definitions: dict[str, str] = {}
        self._known: dict[object, str] = {}
        self._embedded: set[str] = set()

    def adopt(self, modules: Sequence[Module], exported: Collection[str]) -> None:
        """Provide every global that the functions of `modules` read."""
        helpers: dict[str, Any] = {}
        for module in modules:
            for value in module.objects.values():
                raise NotPortable(value)
            for name, statement in module.imports.items():
                if name in exported or self.imports.setdefault(name, statement) != statement:
                    raise ValueError(f"the module would need the name {name} for two things")
                if (source := statement.split()[1]).partition(".")[0] in self.private:
                    raise NotPortable(sys.modules[source])
            helpers |= module.helpers
            self.taken |= {definition.name for definition in module.tree.body}
        self.taken |= self.imports.keys() - {"np", "math", "numba"}
        self._known.update({id(value): name for name, value in helpers.items()})
        for name, value in helpers.items():
            del self.imports[name]
            self._embed(value)
            if name != self._known[id(value)]:
                self.definitions[name] = f"{name} = {self._known[id(value)]}"

    def fill(self, template: str, texts: Sequence[str]) -> str:
        """A template of the IR as source, given source for its holes."""
        tree = ast.parse(re.sub(r"\{(\d*)\}", r"__hole0\1", template), mode="eval")
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Name)):
            if node.id.startswith("__hole"):
                node.id = texts[int(node.id.removeprefix("__hole"))]
            elif node.id in ("np", "math", "numba") or hasattr(builtins, node.id):
                node.id = self.word(node.id)
        return ast.unparse(tree)

    def new_name(self, wanted: str) -> str:
        """It must not hide a builtin, which code that is already printed may call."""
        return self.reserve(f"{wanted}_" if hasattr(builtins, wanted) else wanted)

    def freeze(self, key: object, wanted: str, text: str) -> str:
        """The name of a constant that is defined as `text`."""
        if key not in self._known:
            name = self._known[key] = self.new_name(wanted)
            line = f"{name} = {text}"
            if len(line) > LINE_LENGTH and "'" not in text and '"' not in text:
                lines = textwrap.wrap(text, LINE_LENGTH - 4, break_on_hyphens=False)
                line = "\n    ".join([f"{name} = (", *lines]) + "\n)"
            self.frozen[name] = line
        return self._known[key]

    def constant(self, value: Any) -> str:
        if type(value) is list:
            return f"[{', '.join(map(self.constant, value))}]"
        if type(value) is tuple:
            return f"({', '.join(map(self.constant, value))}{',' * (len(value) == 1)})"
        if type(value) is dict:
            pairs = (f"{self.constant(key)}: {self.constant(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if type(value) is frozenset:
            items = ", ".join(sorted(map(self.constant, value)))
            return f"{self.word('frozenset')}([{items}])"
        if type(value) in (np.ndarray, np.memmap):
            return self._array(value)
        return super().constant(value)

    def _array(self, array: Any) -> str:
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            raise NotPortable(array)
        numpy, dtype = self.word("np"), self.constant(array.dtype.type)
        if not array.size:
            return f"{numpy}.empty({array.shape}, {dtype})"
        if np.isfortran(array):
            return f"{self._array(array.T)}.T"
        return f"{numpy}.array({self.constant(array.tolist())}, {dtype})"

    def _reference(self, value: Any) -> str:
        found = importable(value)
        home = found[0].partition(".")[0] if found else package(value)
        if home == "adtransform" and not isinstance(value, types.ModuleType):
            if not hasattr(value, "__name__"):
                raise NotPortable(value)
            if id(value) not in self._known:
                self._known[id(value)] = self.new_name(value.__name__)
            self._embed(value)
            return self._known[id(value)]
        if not found or home in (*self.private, "adtransform"):
            raise NotPortable(value)
        if not is_library(sys.modules[found[0]]):
            raise NotPortable(value)
        return super()._reference(value)

    def _embed(self, value: Any) -> None:
        """Define one of adtransform's own functions or classes from its source."""
        name, home = self._known[id(value)], sys.modules[value.__module__]
        if name in self._embedded:
            return
        self._embedded.add(name)
        statements = ast.parse(inspect.getsource(home)).body
        found: Any = [s for s in statements if getattr(s, "name", None) == value.__name__]
        if not found:
            raise NotPortable(value)
        found[-1].name = name
        self.definitions[name] = self._respelled(found[-1], home)
        # What its module does when imported, such as telling LLVM where BLAS is.
        for statement in statements[1:]:
            if isinstance(statement, ast.For | ast.Expr):
                key = f"{home.__name__}:{statement.lineno}"
                self.definitions.setdefault(key, self._respelled(statement, home))

    def _respelled(self, statement: ast.stmt, home: types.ModuleType) -> str:
        statement = _WithoutAnnotations().visit(statement)
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        own = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
        own |= {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
        own |= {
            n.name
            for n in ast.walk(statement)
            if isinstance(n, ast.FunctionDef) and n is not statement
        }
        for node in (node for node in names if node.id not in own):
            if node.id in vars(home):
                node.id = self.constant(vars(home)[node.id])
            elif hasattr(builtins, node.id):
                node.id = self.word(node.id)
        return ast.unparse(statement)

    def import_lines(self) -> list[str]:
        return sorted(self.imports.values(), key=lambda line: (line.startswith("from"), line))


class _WithoutAnnotations(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=0)


def fitted(opening: str, items: Sequence[str], joint: str, closing: str, depth: int) -> str:
    """On one line if that fits, else with an item on each."""
    indent = "    " * depth
    line = f"{indent}{opening}{joint.join(items)}{closing}"
    if len(line) <= LINE_LENGTH:
        return line
    if joint == ", ":
        return "\n".join(
            [indent + opening, *(f"{indent}    {x}," for x in items), indent + closing]
        )
    inner = f"\n{indent}    {joint.lstrip()}".join(items)
    return f"{indent}{opening}(\n{indent}    {inner}\n{indent}){closing}"
