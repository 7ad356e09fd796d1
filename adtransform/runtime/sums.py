"""Generated sums over narrow floats, which would drift if each term were rounded to their dtype."""

from __future__ import annotations

from typing import Any

import numpy as np


def scatter_in_doubles(at: Any, array: Any, index: Any, values: Any) -> None:
    """`at(array, index, values)`, for np.add.at or np.subtract.at."""
    # A few terms cannot drift far, and would not pay for a pass over the whole array.
    if getattr(values, "size", 1) <= max(256, array.size // 16):
        at(array, index, values)
        return
    sums = array.astype(np.result_type(array.dtype, np.float64))
    at(sums, index, values.astype(sums.dtype))
    array[...] = sums
