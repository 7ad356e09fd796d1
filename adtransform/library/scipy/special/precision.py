"""Ways to define the rule of a special function so that its slope keeps its digits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, Rule
from adtransform.primitives.elementwise import Elementwise


def in_dtype(value: Num, dtype: Any) -> Num:
    if value is None or type(value) in (int, float, complex) or np.result_type(value) == dtype:
        return value
    return arrays.cast(value, dtype=dtype)


def _widened(value: Num) -> Num:
    return in_dtype(value, np.result_type(np.result_type(value), np.float64))


def at_full_width(value: Num) -> Num:
    """In a rule: `value` in 64 bits. An integer, such as a degree, stays one and cannot wrap."""
    return (
        in_dtype(value, np.dtype(np.int64))
        if np.result_type(value).kind in "biu"
        else _widened(value)
    )


def in_double(function: Any, *constants: Any, **options: Any) -> Callable[[Rule], Elementwise]:
    """Like `elementwise`, but the partials get a result and operands in double precision.

    SciPy computes in double precision whatever the dtype, so its values keep all their digits in
    float32, where a slope made from several of them would not. Any `constants` are passed first.
    """

    def define(slopes: Rule) -> Elementwise:
        def partials(result: Num, *args: Num) -> Num:
            dtype, wide = np.result_type(result), [_widened(arg) for arg in args]
            if dtype == np.result_type(dtype, np.float64):
                return slopes(*constants, result, *wide)
            found = slopes(*constants, op(*wide), *wide)
            return tuple([in_dtype(slope, dtype) for slope in found])

        op = Elementwise(function, partials=partials, **{"scalar": "", **options})
        return op

    return define


def of_any_order(kernel: Rule, samples: Any, **options: Any) -> Elementwise:
    """A kernel that takes the order of a derivative in its last argument, and then parameters."""

    def partials(result: Num, order: Num, *args: Num) -> Num:
        return *[None] * len(args), op(order + 1, *args)

    op = Elementwise(kernel, partials=partials, scalar="", samples=samples, **options)
    return op
