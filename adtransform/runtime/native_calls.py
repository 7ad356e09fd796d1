"""How a built module calls its native code."""

from __future__ import annotations

import sys
from typing import Any

import numba
import numpy as np

from adtransform.runtime.callers import Leniency, is_interruption


def compile_on_demand(
    function: Any, signature: Any, same_layout: bool, largest_integer: int, **options: Any
) -> Any:
    """`function` as native code, which returns None wherever Python has to run instead."""
    compiled: list[Any] = []
    leniency = Leniency()

    def call(*args: Any, objects: list[Any] | None = None) -> Any:
        if numba.config.DISABLE_JIT or not leniency.is_lenient():
            return None
        ready = list(args)
        if objects is not None:
            # Code that calls back into Python finds this module by its name.
            module = sys.modules.get(function.__module__)
            if getattr(module, "__dict__", None) is not function.__globals__:
                return None
            ready.append(id(objects))
        for position, arg in enumerate(args):
            if isinstance(arg, np.ndarray) and not arg.flags.c_contiguous:
                if same_layout:
                    return None
                ready[position] = np.ascontiguousarray(arg)
            elif isinstance(arg, (int, np.integer)) and abs(int(arg)) >= largest_integer:
                return None
        if not compiled:
            compiled.append(numba.njit(signature, **options)(function))
        try:
            return compiled[0](*ready)
        except Exception as error:
            if isinstance(error, MemoryError) or is_interruption(error):
                raise
            return None

    return call
