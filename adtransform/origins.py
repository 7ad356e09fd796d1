"""Whether code is the user's own, which may change between calls, or an installed library's."""

from __future__ import annotations

import functools
import importlib
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path

import numpy as np


@functools.cache
def is_library_file(file: str) -> bool:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parent)]
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return (
        file.startswith("<frozen") or is_installed or any(map(Path(file).is_relative_to, folders))
    )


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
