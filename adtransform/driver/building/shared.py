"""The compiled library of a built module: its lowered loops, as Pythran's subset of Python."""

from __future__ import annotations

import ast
import hashlib
import importlib.machinery
import importlib.util
import inspect
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from adtransform.driver.building.namespace import Namespace, fitted
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Var, dtype_of, is_array, shape_of
from adtransform.ir.types import PYTHON_CLASSES
from adtransform.runtime import libraries, plain

if TYPE_CHECKING:
    from adtransform.driver.native import Lowered

SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]
# The user's arithmetic must round as Python's does.
_COMPILER_OPTIONS = "-O3", "-ffp-contract=off", "-fwrapv"


@dataclass
class Library:
    source: str
    module: str  # the name of the one that loads it

    @property
    def name(self) -> str:
        """It changes with the code, so that a module cannot load another build's library."""
        digest = hashlib.sha256(f"{self.module}\n{self.source}".encode()).hexdigest()
        return f"_derivatives_{digest[:12]}"

    def compile(self) -> bytes:
        if importlib.util.find_spec("pythran") is None:
            raise ModuleNotFoundError("--shared needs Pythran: pip install 'adtransform[shared]'")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, f"{self.name}.py").write_text(self.source, "utf-8")
            # Its default configuration links BLAS, which these loops do not use.
            options = "--config", "compiler.blas=none", *_COMPILER_OPTIONS
            command = [sys.executable, "-m", "pythran.run", *options, f"{self.name}.py"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                complaints = [line for line in done.stderr.splitlines() if "error" in line.lower()]
                raise NotNativeError(
                    "Pythran could not compile these derivatives; it needs a C++ compiler",
                    advice="\n".join(line[:300] for line in complaints[:5]) or done.stderr[-1000:],
                )
            return Path(folder, self.name + SUFFIX).read_bytes()


def libraries_named_in(module: str) -> list[str]:
    return re.findall(r"\b_derivatives_[0-9a-f]{12}\b", module)


def library_of(versions: Sequence[Lowered], module: str) -> Library:
    helpers = [each for each in vars(plain).values() if inspect.isfunction(each)]
    parts = [*map(inspect.getsource, helpers), *(version.module.functions for version in versions)]
    exports = [
        f"#pythran export {_ascii(kernel.name)}"
        f"({', '.join(map(_pythran_type, kernel.block.params))})"
        for version in versions
        for kernel in version.kernels
    ]
    code = ast.unparse(_ForPythran().visit(ast.parse("\n".join(parts))))
    return Library("\n".join([*exports, "import math", "import numpy as np", code, ""]), module)


def binding_source(library: Library, versions: Sequence[Lowered], namespace: Namespace) -> str:
    loaded = namespace.new_name("_library")
    lines = [f"{loaded} = {namespace.constant(libraries.load_library)}({library.name!r}, __file__)"]
    for version in versions:
        for kernel in version.kernels:
            kinds = tuple(
                None if is_array(p) else PYTHON_CLASSES.get(dtype_of(p), dtype_of(p).type)
                for p in kernel.block.params
            )
            args = [f"{loaded}.{_ascii(kernel.name)}", namespace.constant(kinds)]
            args += [
                f"same_layout={version.same_layout}",
                f"largest_integer={LARGEST_NATIVE_ARGUMENT}",
            ]
            opening = f"{kernel.name} = {namespace.constant(libraries.compiled_ahead)}("
            lines.append(fitted(opening, args, ", ", ")", 0))
    return "\n".join(lines)


def _pythran_type(param: Var) -> str:
    dtype = dtype_of(param)
    if not is_array(param):
        return PYTHON_CLASSES[dtype].__name__ if dtype in PYTHON_CLASSES else dtype.name
    if not shape_of(param):
        raise NotNativeError(f"a compiled library cannot take {param.name}, an array of rank 0")
    return f"{dtype.name}[{','.join(':' * len(shape_of(param)))}] order(C)".removesuffix(
        " order(C)" * (len(shape_of(param)) == 1)
    )


def _ascii(name: str) -> str:
    return re.sub(r"[^\x00-\x7f]", lambda match: f"_u{ord(match[0]):x}_", name)


class _ForPythran(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name, node.returns, node.decorator_list = _ascii(node.name), None, []
        node.args.args = [ast.arg(_ascii(arg.arg)) for arg in node.args.args]
        node.body = node.body[ast.get_docstring(node) is not None :]
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_constant = node.attr in ("inf", "nan")
        return ast.Attribute(ast.Name("np"), node.attr) if is_constant else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(
            _ascii(re.sub(r"^vector_(?=(exp|log|log1p|tanh|sin|cos)$)", "np.", node.id))
        )
