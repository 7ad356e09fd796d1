"""`np.emath`: functions that turn to complex numbers where a real argument is out of range."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.primitives.base import Num, composite


def _evaluated(function: Any, x: Num, is_outside: Any) -> Num:
    x = np.asarray(x)
    if np.iscomplexobj(x) or not np.any(is_outside(x)):
        return function(x)
    if x.dtype != np.float64:
        raise NotImplementedError("this is only supported on float64")
    return function(x.astype(np.complex128))


def _define(name: str, is_outside: Any) -> None:
    function, extended = getattr(np, name), getattr(np.emath, name)

    @composite(extended, samples=[lambda v: extended(v + 0.5j).imag])
    def rule(x: Num) -> Num:
        return _evaluated(function, x, is_outside)


for _name in ("sqrt", "log", "log2", "log10"):
    _define(_name, lambda x: x < 0)
for _name in ("arcsin", "arccos", "arctanh"):
    _define(_name, lambda x: np.abs(x) > 1)
