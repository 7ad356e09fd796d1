"""A function of a row's number as one GPU kernel: the lowered loops, compiled by `cupyx.jit`."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import math
import re
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from adtransform.driver import native
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.driver.loading import load_source
from adtransform.driver.program import Program
from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Var, dtype_of, is_array
from adtransform.lower.heaps import Layout, Status
from adtransform.runtime import plain

_THREADS_IN_A_BLOCK = 128
_FIRST_ROOM = 256  # elements for each thread; it doubles until the rows fit
_MOST_SCRATCH = 1 << 28  # elements for all threads together
_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}
_LAUNCHER = """
def kernel(count, status, {parameters}):
    thread = np.int64(jit.grid(1))
    if thread < threads:
        for row in range(thread, count, threads):
            status[row] = {name}({arguments})


def variable(value):
    return value
"""


class RowKernel:
    """`program`'s first argument is the row. It stores its results in its arguments' arrays."""

    def __init__(self, program: Program) -> None:
        self.program, self.layout, self.room = program, Layout(), _FIRST_ROOM
        code = native.lowered(program, optimistic=True, plain=True, layout=self.layout)
        (self.kernel,) = code.kernels
        first = next(iter(program.request.signature.parameters))
        self.inputs = [p for p in self.kernel.block.params if self.kernel.sources[p][0] != first]
        self.written = set(self.kernel.block.yields)
        (function,) = ast.parse(code.module.functions).body
        assert isinstance(function, ast.FunctionDef)
        names = [arg.arg for arg in function.args.args]
        passed = ["row" if name == first else name for name in names]
        self.source = (
            code.module.functions
            + "\n"
            + _LAUNCHER.format(
                name=function.name,
                parameters=", ".join(name for name in names[1:] if name != first),
                arguments=", ".join(passed),
            )
        )

    @functools.cached_property
    def compiled(self) -> Any:
        cupy, jit = importlib.import_module("cupy"), importlib.import_module("cupyx.jit")
        special = importlib.import_module("cupyx.scipy.special")
        functions = {name: getattr(special, twin) for name, twin in _SPECIAL.items()}
        namespace = {
            "np": cupy,
            "jit": jit,
            "abs": cupy.abs,
            "math": types.SimpleNamespace(inf=math.inf, nan=math.nan, **functions),
        }
        helpers: Any = (
            plain.at,
            plain.within,
            plain.select,
            plain.add_unordered,
            plain.multiply_add,
        )
        tree = ast.parse("\n".join([*(inspect.getsource(each) for each in helpers), self.source]))
        source = ast.unparse(_ForCupy().visit(tree))
        scope = load_source(source, f"kernel of {self.program.name}", namespace)
        for name in (node.name for node in tree.body if isinstance(node, ast.FunctionDef)):
            scope[name] = jit.rawkernel(mode="numpy", device=name != "kernel")(scope[name])
        return scope["kernel"]

    def run(self, count: int, values: Mapping[str, Any]) -> Any:
        """Run every row, given the arguments and globals. Returns the rows that bailed out."""
        cupy = importlib.import_module("cupy")
        given = {param: self._read(param, values) for param in self.inputs}
        whole = [v for p, v in given.items() if not is_array(p) and dtype_of(p).kind in "iu"]
        if any(abs(int(number)) >= LARGEST_NATIVE_ARGUMENT for number in whole):
            return np.arange(count)
        status = cupy.empty(count, np.int64)
        while True:
            threads = max(
                1, min(count, _MOST_SCRATCH // self.room if self.layout.needs_room else count)
            )
            arguments, places = self._in_heaps(cupy, given, threads)
            blocks = -(-threads // _THREADS_IN_A_BLOCK)
            self.compiled((blocks,), (_THREADS_IN_A_BLOCK,), (count, status, *arguments))
            worst = int(status.max())
            if worst != Status.OUT_OF_ROOM:
                break
            if self.room >= _MOST_SCRATCH:
                raise NotNativeError(
                    "one row needs more memory than a GPU kernel is given",
                    self.program.translation.cx.outermost,
                    "Use mode='forward', or checkpointed.",
                )
            self.room *= 2
        for param in self.written.intersection(places):
            given[param][...] = places[param]
        return cupy.flatnonzero(status).get() if worst else np.arange(0)

    def _read(self, param: Var, values: Mapping[str, Any]) -> Any:
        root, (template, _) = self.kernel.sources[param]
        return eval(template.replace("{0}", "value"), {"np": np, "value": values[root]})

    def _in_heaps(
        self, cupy: Any, given: Mapping[Var, Any], threads: int
    ) -> tuple[list[Any], dict[Var, Any]]:
        """The kernel's arguments, and where in the heaps each array is."""
        arguments: list[Any] = [threads, self.room]
        starts, places = {}, {}
        for dtype in self.layout.dtypes:
            own = [param for param in given if is_array(param) and dtype_of(param) == dtype]
            front = sum(given[param].size for param in own)
            scratch = threads * self.room * (dtype in self.layout.needs_room)
            heap, start = cupy.empty(front + scratch, dtype), 0
            for param in own:
                array = given[param]
                starts[param], start = start, start + array.size
                places[param] = heap[starts[param] : start].reshape(array.shape)
                places[param][...] = cupy.asarray(array)
            arguments += [heap, front]
        for param, value in given.items():
            arguments += [starts[param], *value.shape] if is_array(param) else [value]
        return arguments, places


class _ForCupy(ast.NodeTransformer):
    """cupyx.jit copies names into C++, and cannot assign a constant or chain comparisons."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        own = {arg.arg for arg in node.args.args}
        own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        for name in names:
            if name.id in own:
                name.id = _mangled(name.id)
            elif name.id.startswith("vector_"):
                name.id = name.id.replace("vector_", "np.")
        node.args.args, node.returns = [ast.arg(_mangled(a.arg)) for a in node.args.args], None
        node.body = node.body[ast.get_docstring(node) is not None :]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node if ast.unparse(node.func) == "jit.grid" else self.generic_visit(node)

    def visit_Constant(self, node: ast.expr) -> ast.AST:
        return ast.Call(ast.Name("variable"), [node], [])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_number = node.attr in ("inf", "nan", "pi")
        return self.visit_Constant(node) if is_number else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators)
        tests: list[ast.expr] = [ast.Compare(a, [relation], [b]) for a, relation, b in links]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)


def _mangled(name: str) -> str:
    return "v_" + re.sub(r"[^\x00-\x7f]", lambda match: f"_u{ord(match[0]):x}_", name)
