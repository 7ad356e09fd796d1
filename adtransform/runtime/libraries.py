"""How a module that was built with --shared calls its compiled library."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
from typing import Any

import numpy as np

from adtransform.runtime.callers import Leniency, is_interruption


def load_library(name: str, beside: str) -> Any:
    """By its path, so that the module may be in a package or on its own."""
    file = os.path.join(os.path.dirname(beside), name + importlib.machinery.EXTENSION_SUFFIXES[0])
    spec = importlib.util.spec_from_file_location(name, file)
    if not (spec and spec.loader and os.path.exists(file)):
        raise ImportError(f"{file} is missing; copy it with the module, or build for this Python")
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    return library


def compiled_ahead(function: Any, kinds: Any, same_layout: bool, largest_integer: int) -> Any:
    """`function`, made to return None wherever Python has to run instead."""
    leniency = Leniency()

    def call(*args: Any) -> Any:
        if not leniency.is_lenient():
            return None
        ready = []
        for arg, kind in zip(args, kinds):
            if kind is not None:
                if isinstance(arg, (int, np.integer)) and abs(int(arg)) >= largest_integer:
                    return None
                ready.append(kind(arg))
            elif same_layout and not arg.flags.c_contiguous:
                return None
            else:
                ready.append(np.ascontiguousarray(arg))
        try:
            return function(*ready)
        except ArithmeticError as error:
            if is_interruption(error):
                raise
            return None

    return call
