"""The functions that lowered IR calls. Each target has its own form of them."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Helper:
    name: str
    module: str  # in `runtime`, where its form for Numba is, and what it means

    def for_numba(self) -> Any:
        return getattr(importlib.import_module(f"adtransform.runtime.{self.module}"), self.name)


def _in(module: str, names: str) -> list[Helper]:
    return [Helper(name, module) for name in names.split()]


at, within, select, add_unordered = _in("native", "at within select add_unordered")
flat, shaped, allocate, clear = _in("native", "flat shaped allocate clear")
multiply_add, python_square, python_power, larger, smaller = _in(
    "native_math", "multiply_add python_square python_power larger smaller"
)
numpy_function, numpy_loop, numpy_gufunc, add_sum = _in(
    "native_numpy", "numpy_function numpy_loop numpy_gufunc add_sum"
)
in_parallel, is_interrupted = (
    Helper("in_parallel", "native_threads"),
    Helper("is_interrupted", "native_exits"),
)
thread_limit = Helper("thread_limit", "native_threads")
VECTOR_FORMS = {
    name: Helper(f"vector_{name}", "native_math")
    for name in (
        *(
            "exp",
            "expm1",
            "log",
            "log1p",
            "log2",
            "log10",
            "logaddexp",
            "power",
            "hypot",
            "erf",
            "erfc",
        ),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    )
}
