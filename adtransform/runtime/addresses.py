"""Where the things that machine code uses are, in this process."""

from __future__ import annotations

import builtins
import ctypes
import os
from typing import Any

import numpy as np


def most_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(1, min(int(wanted) if wanted.isdecimal() else cores or 1, 256))


def ufunc_of(loop: str) -> Any:
    name = loop.rpartition("_")[0]
    return vars(np).get(name) or getattr(np.linalg._umath_linalg, name)


def loop_slot(part: str, loop: str) -> int:
    """The address of the pointer to a ufunc's "loop", or to its "data"."""
    ufunc, codes = ufunc_of(loop), loop.rpartition("_")[2]
    row = [signature.partition("-")[0] for signature in ufunc.types].index(codes)
    # In the C API's PyUFuncObject, four ints follow the header, and then these two tables.
    start = id(ufunc) + object.__basicsize__ + 4 * ctypes.sizeof(ctypes.c_int)
    table = (ctypes.c_void_p * 2).from_address(start)[part == "data"]
    # A loop without data ignores what it gets.
    return int(table + row * ctypes.sizeof(ctypes.c_void_p) if table else start)


def address_of(name: str) -> int | None:
    """What the global "adtransform_" + name must hold."""
    kind, _, rest = name.partition("_")
    if kind == "limit":
        return most_threads()
    if kind == "dtype":
        return id(np.dtype(rest))
    if kind == "builtin":
        return id(getattr(builtins, rest))
    if kind != "numpy":
        return ctypes.c_void_p.from_address(loop_slot(kind, rest)).value
    opener = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = opener(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    # Positions in NumPy's C API, which never change.
    position = {"ndarray": 2, "FromAny": 69, "NewFromDescr": 94, "SetBaseObject": 282}[rest]
    return ctypes.c_void_p.from_address(table + position * ctypes.sizeof(ctypes.c_void_p)).value


def as_builtin(exports: int, callbacks: tuple[Any, ...]) -> Any:
    """The Python function of a loaded kernel, given the address of its table.

    That holds the function's PyMethodDef, the names of the globals to fill in, and their addresses.
    """
    words = ctypes.cast(exports, ctypes.POINTER(ctypes.c_void_p))
    for position, name in enumerate(ctypes.string_at(words[1]).decode().split(), 2):
        ctypes.c_void_p.from_address(words[position]).value = address_of(name)
    maker = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return maker(("PyCFunction_NewEx", ctypes.pythonapi))(words[0], callbacks, None)
