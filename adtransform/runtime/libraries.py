"""How a module that was built with --shared calls its compiled library."""

from __future__ import annotations

import ctypes
import importlib.machinery
import os
import platform
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.runtime.addresses import as_builtin
from adtransform.runtime.callers import Leniency, is_interruption


def processors() -> dict[str, str]:
    """Those that a library has code for, the fastest first, with the features that each needs."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return {"generic": ""}
    return {
        "x86-64-v4": "AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL",
        "x86-64-v3": "AVX2 FMA3 F16C",
        "x86-64": "",
    }


def load_library(name: str, beside: str) -> Callable[[int, Sequence[Any]], Any]:
    """A function from a kernel's number and its callbacks to its code for this processor."""
    folder = os.path.dirname(os.path.abspath(beside))
    file = os.path.join(folder, name + importlib.machinery.EXTENSION_SUFFIXES[0])
    if not os.path.exists(file):
        raise ImportError(f"{file} is missing; copy it with the module, or build for this Python")
    library, has = ctypes.CDLL(file), np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    level = [all(map(has.get, needs.split())) for needs in processors().values()].index(True)

    def kernel(number: int, callbacks: Sequence[Any]) -> Any:
        table = ctypes.c_char.in_dll(library, f"kernel{number}_{level}")
        return as_builtin(ctypes.addressof(table), tuple(callbacks))

    return kernel


def compiled_ahead(function: Any, same_layout: bool, largest_integer: int) -> Any:
    """`function`, made to return None wherever Python has to run instead."""
    leniency = Leniency()

    def call(*args: Any, objects: list[Any] | None = None) -> Any:
        if not leniency.is_lenient():
            return None
        for arg in args:
            if type(arg) is np.ndarray:
                if same_layout and not arg.flags.c_contiguous:
                    return None
            elif isinstance(arg, (int, np.integer)) and abs(int(arg)) >= largest_integer:
                return None
        try:
            return function(*args) if objects is None else function(*args, id(objects))
        except Exception as error:
            if isinstance(error, MemoryError) or is_interruption(error):
                raise
            return None

    return call
