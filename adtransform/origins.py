"""Where code comes from: the user's own files, an installed package, or the platform.

The platform is the standard library, NumPy, SciPy and this package. Only its code is trusted not
to change between calls, and to know nothing of a program's state beyond what it is handed.
"""

from __future__ import annotations

import enum
import functools
import importlib
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_PLATFORM = {*sys.stdlib_module_names, "adtransform", "numpy", "scipy", ""}


@functools.cache
def _installed_into(folder: Path) -> set[str]:
    """The top-level names that an installer has recorded there, as `pip install --target` does."""
    records = (file.read_text("utf-8") for file in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


@functools.cache
def is_library_file(file: str) -> bool:
    path = Path(file)
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parent)]
    return (
        file.startswith("<frozen")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or any(map(path.is_relative_to, folders))
        or any(each.name in _installed_into(each.parent) for each in (path, *path.parents))
    )


class Origin(enum.IntEnum):
    """Code may use the globals of its own origin, and of those before it."""

    PLATFORM = 0
    INSTALLED = 1
    USER = 2


def origin_of(value: object) -> Origin:
    """Of a module or its namespace, a function or a class."""
    if isinstance(value, dict):
        module = sys.modules.get(str(value.get("__name__")))
        return origin_of(module) if module else Origin.USER
    if not is_library(value):
        return Origin.USER
    name = value.__name__ if isinstance(value, types.ModuleType) else package(value)
    if isinstance(value, types.FunctionType):  # a wrapper's __module__ is that of what it wraps
        name = str(value.__globals__.get("__name__"))
    return Origin.PLATFORM if name.partition(".")[0] in _PLATFORM else Origin.INSTALLED


def is_platform(value: object) -> bool:
    return origin_of(value) is Origin.PLATFORM


def is_library(value: object) -> bool:
    """For a module, a function or a class."""
    if isinstance(value, types.FunctionType):
        return is_library_file(value.__code__.co_filename)
    module = (
        value
        if isinstance(value, types.ModuleType)
        else sys.modules.get(package(value, whole=True))
    )
    if module is None:
        return isinstance(value, types.BuiltinFunctionType) or not hasattr(value, "__module__")
    file = getattr(module, "__file__", None)
    return is_library_file(file) if file else module.__name__ in sys.builtin_module_names


def package(value: object, whole: bool = False) -> str:
    """The name of the top-level package that defines a function or class, or of its module."""
    module = getattr(value, "__module__", None)
    name = module if isinstance(module, str) else ""
    return name if whole else name.partition(".")[0]


def is_of_sparse(value: object) -> bool:
    """Whether a function or class is from scipy.sparse. SuperLU does not say where it is from."""
    is_factors = isinstance(value, type) and value is getattr(
        sys.modules.get("scipy.sparse.linalg"), "SuperLU", None
    )
    return is_factors or package(value, whole=True).startswith("scipy.sparse.")


def is_on_gpu(value: object) -> bool:
    return type(value).__name__ == "ndarray" and package(type(value)) == "cupy"


def numpy_twin(function: object) -> object:
    """NumPy's function for one of CuPy's, or None. Generated code turns it back into CuPy's."""
    name = getattr(function, "__name__", None) if "cupy" in sys.modules else None
    for module in ("", ".linalg", ".fft") if isinstance(name, str) else ():
        if getattr(sys.modules.get(f"cupy{module}"), "__dict__", {}).get(name) is function:
            twin = getattr(importlib.import_module(f"numpy{module}"), str(name), None)
            twin = _numpy_module if name == "get_array_module" else twin
            return None if twin is function else twin
    return None


def _numpy_module(*arrays: object) -> types.ModuleType:
    return np


def is_within(value: object, modules: Iterable[str]) -> bool:
    """Whether a function or class is from one of these installed modules, or a module below."""
    home = package(value, whole=True) + "."
    return any(home.startswith(module + ".") for module in modules) and is_library(value)


def names_used_by(function: object) -> set[str]:
    """The globals and attributes that its code names, and the code that those names lead to."""
    names: set[str] = set()
    pending, seen = [function], set()
    for each in pending:
        each = getattr(each, "__wrapped__", each) if hasattr(each, "cache_info") else each
        if id(each) in seen or not callable(each) or is_platform(each):
            continue
        seen.add(id(each))
        if isinstance(each, type):
            pending += vars(each).values()
        elif isinstance(each, types.FunctionType):
            codes = [each.__code__]
            for code in codes:
                codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
            own = {name for code in codes for name in (*code.co_names, *code.co_freevars)}
            names |= own
            pending += [each.__globals__.get(name) for name in own]
            pending += [getattr(each, "__wrapped__", None)]
    return names
