"""Turn a generated function of one row into the Python that `cupyx.jit` reads correctly."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import math
import types
from typing import Any

import numpy as np

from adtransform.driver.loading import load_source
from adtransform.emit.python import Module
from adtransform.lower.gpu import device
from adtransform.runtime import plain

# Its names end in "_" to keep clear of the generated module's. p1 is the number of threads.
_LAUNCHER = """
def kernel_(count, status, {parameters}):
    thread = np_.int64(jit_.grid(1))
    if thread < p1:
        for row in range_(thread, count, p1):
            status[row] = {name}(thread, {arguments})
"""
_VARIABLE = """
def variable_(value):
    return value
"""
_NUMBERS = ("inf", "nan", "pi", "e")


def jit_kernel(module: Module, row: str, title: str) -> Any:
    """The kernel takes how many rows there are, an array for their statuses, and the function's
    own parameters but for the thread and the `row`.
    """
    jit, library = importlib.import_module("cupyx.jit"), _library()
    (function,) = ast.parse(module.functions).body
    assert isinstance(function, ast.FunctionDef)
    passed = ["row" if arg.arg == row else f"p{k}" for k, arg in enumerate(function.args.args)][1:]
    launcher = _LAUNCHER.format(
        name=function.name,
        parameters=", ".join(name for name in passed if name != "row"),
        arguments=", ".join(passed),
    )

    def load(source: str, names: dict[str, Any]) -> dict[str, Any]:
        tree = _ForCupy().visit(ast.parse(source + _VARIABLE))
        namespace = {"np_": library, "jit_": jit, "range_": range, "abs": library.absolute, **names}
        scope = load_source(ast.unparse(tree), title, namespace)
        for name in (node.name for node in tree.body):
            scope[name] = jit.rawkernel(mode="numpy", device=name != "kernel_")(scope[name])
        return scope

    imported: dict[str, Any] = {}
    exec("\n".join(module.imports.values()), imported)
    helpers = load(_helpers(), {"np": library})
    names = {name: _on_device(imported[name], library, helpers) for name in module.imports}
    return load(module.functions + launcher, names)["kernel_"]


@functools.cache
def _helpers() -> str:
    functions = (value for value in vars(plain).values() if inspect.isfunction(value))
    return "\n".join(map(inspect.getsource, functions)) + "\n"


def _library() -> types.SimpleNamespace:
    """What stands for both `np` and `math`."""
    cupy = importlib.import_module("cupy")
    found = {name: getattr(cupy, name) for name in device.FROM_CUPY}
    for name, forms in device.IN_C.items():
        loops = tuple(
            (loop, f"out0 = out0_type({code})")
            for signatures, code in forms.items()
            for loop in signatures.split()
        )
        found[name] = cupy._core.create_ufunc(f"adtransform_{name}", loops)
    classes = {name: cls for name, cls in vars(np).items() if isinstance(cls, type)}
    numbers = {name: getattr(math, name) for name in _NUMBERS}
    return types.SimpleNamespace(**found, **classes, **numbers)


def _on_device(value: Any, library: Any, helpers: dict[str, Any]) -> Any:
    """What a kernel has in place of one of the generated module's imports."""
    if value is np or value is math:
        return library
    if value is abs:
        return library.absolute
    name = value.__name__
    return helpers.get(name) or getattr(library, name.removeprefix("vector_"), value)


class _ForCupy(ast.NodeTransformer):
    """cupyx.jit cannot assign a constant or chain comparisons, and it pastes text into C++."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        own = [arg.arg for arg in node.args.args]
        own += [name.id for name in names if isinstance(name.ctx, ast.Store)]
        # It would take a name such as `double` for a keyword, and `bin1` for its own `in1`.
        renamed = {name: f"v{k}_" for k, name in enumerate(dict.fromkeys(own))}
        for name in names:
            name.id = renamed.get(name.id, name.id)
        node.args.args, node.returns = [ast.arg(renamed[a.arg]) for a in node.args.args], None
        node.body = node.body[ast.get_docstring(node) is not None :]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = getattr(node.func, "attr", "")
        if callee == "grid":
            return node
        if getattr(node.func, "id", "").startswith("complex") and len(node.args) == 2:
            return _variable(node)  # a constant
        self.generic_visit(node)
        # C++ widens small integers, and the transpiler drops a cast that it thinks is idle.
        return _variable(node) if callee.startswith(("int", "uint", "bool")) else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return _variable(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return _variable(node) if node.attr in _NUMBERS else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        """An arm that stays a constant takes the type of the other."""
        node.test = self.visit(node.test)
        node.body, node.orelse = (
            arm if isinstance(arm, ast.Constant) else self.visit(arm)
            for arm in (node.body, node.orelse)
        )
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators)
        tests: list[ast.expr] = [ast.Compare(a, [relation], [b]) for a, relation, b in links]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)


def _variable(value: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("variable_"), [value], [])
