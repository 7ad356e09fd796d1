"""NumPy's elementwise functions and their relatives in `math`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.primitives import arithmetic
from adtransform.primitives.base import Num, composite
from adtransform.primitives.elementwise import elementwise, flat

UNIT = [(0.3,), (-0.8,)]
POSITIVE = [(0.3,), (2.5,)]
ANY = [(-1.7,), (0.4,)]


@elementwise(
    np.sqrt, math.sqrt, singular=True, cheap=True, invalid=lambda x: x < 0, samples=POSITIVE
)
def sqrt(result: Num, x: Num) -> Num:
    return (0.5 / result,)


@elementwise(np.square, total=True, cheap=True, scalar="{0} * {0}", samples=ANY)
def square(result: Num, x: Num) -> Num:
    return (2.0 * x,)


@elementwise(np.exp, math.exp, samples=ANY)
def exp(result: Num, x: Num) -> Num:
    return (result,)


@elementwise(np.log, invalid=lambda x: x <= 0, samples=POSITIVE)
def log(result: Num, x: Num) -> Num:
    return (1.0 / x,)


log.math_function = math.log


@composite(math.log)
def _log(x: Num, base: Num = None) -> Num:
    natural = log(float(x), style="math")
    return natural if base is None else natural / math.log(base)


@elementwise(np.log1p, math.log1p, invalid=lambda x: x <= -1, samples=UNIT)
def log1p(result: Num, x: Num) -> Num:
    return (1.0 / (1.0 + x),)


@elementwise(np.sin, math.sin, total=True, invalid=lambda x: abs(x) == np.inf, samples=ANY)
def sin(result: Num, x: Num) -> Num:
    return (np.cos(x),)


@elementwise(np.cos, math.cos, total=True, invalid=lambda x: abs(x) == np.inf, samples=ANY)
def cos(result: Num, x: Num) -> Num:
    return (-np.sin(x),)


@elementwise(np.tanh, math.tanh, total=True, samples=ANY)
def tanh(result: Num, x: Num) -> Num:
    return (1.0 - result * result,)


@elementwise(np.arctan2, math.atan2, total=True, singular=True, samples=[(0.7, -1.2), (3e-9, 4e-9)])
def arctan2(result: Num, y: Num, x: Num) -> Num:
    # Dividing twice avoids squaring, which could underflow.
    radius = np.hypot(x, y)
    return x / radius / radius, -(y / radius / radius)


@elementwise(np.hypot, math.hypot, total=True, samples=[(3.0, -4.0), (1e200, 1e200)])
def hypot(result: Num, x: Num, y: Num) -> Num:
    # Dividing by the result avoids squaring x and y, which could overflow.
    length = arithmetic.where(result == 0, 1.0, result)
    return x / length, y / length


sign = flat(np.sign)
rint = flat(np.rint)
floor = flat(np.floor)
ceil = flat(np.ceil)
isnan = flat(np.isnan, math.isnan)
isinf = flat(np.isinf, math.isinf)


@composite(np.where)
def _where(condition: Num, x: Num = None, y: Num = None) -> Num:
    if x is None and y is None:
        return np.nonzero(condition)
    return arithmetic.where(operand(condition), operand(x), operand(y), style="numpy")


def operand(value: Any) -> Num:
    """In a rule: an array for a list, while a number stays one and so promotes as in NumPy."""
    return value if np.isscalar(value) else np.asarray(value)


def call_with_options(
    ufunc: Any, *args: Num, out: Num = None, where: Num = True, dtype: Any = None
) -> Num:
    """A call to a ufunc with more than its inputs."""
    if len(args) > ufunc.nin:
        args, out = args[: ufunc.nin], args[ufunc.nin]
    if isinstance(out, tuple):
        out = out[0]
    result = ufunc(*args) if dtype is None else ufunc(*[np.asarray(arg, dtype) for arg in args])
    if out is None:
        return result if where is True else np.where(where, result, 0)
    if not np.can_cast(np.result_type(result), out.dtype, "same_kind"):
        raise TypeError("cannot cast the ufunc's result to the dtype of out")
    out[...] = result if where is True else np.where(where, result, out)
    return out
