"""Elementwise functions with jumps or kinks: rounding, signs, selection and tests."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.library.numpy.shapes import axis_number
from adtransform.library.numpy.ufunc_options import composite_ufunc, operand, store
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, composite, constant, is_constant
from adtransform.primitives.elementwise import Elementwise, elementwise, flat

rint = flat(np.rint)
floor = flat(np.floor)
ceil = flat(np.ceil)
trunc = flat(np.trunc)
sign = flat(np.sign)
signbit = flat(np.signbit)
spacing = flat(np.spacing)
isnan = flat(np.isnan, math.isnan)
isinf = flat(np.isinf, math.isinf)
logical_xor = flat(np.logical_xor)
gcd = flat(np.gcd)
lcm = flat(np.lcm)
bitwise_count = flat(np.bitwise_count, scalar="")
rounded = flat(np.round, scalar="")


def _round_natively(a: Num, decimals: Num, **style: str) -> Num:
    if np.result_type(a).kind != "f":
        return rounded(a, decimals)
    scale = 10.0 ** abs(decimals)
    return rint(a * scale) / scale if decimals >= 0 else rint(a / scale) * scale


rounded.native = _round_natively


@composite(
    np.round,
    np.around,
    method="round",
    samples=[lambda v: v * np.round(v), lambda p: p * (p / 7).round(2)],
)
def _round(a: Num, decimals: int = 0, out: Num = None) -> Num:
    a = operand(a)
    is_whole = is_constant(decimals) and decimals == 0 and np.result_type(a).kind == "f"
    return store(out, rint(a) if is_whole else rounded(a, decimals))


@composite(np.fix, samples=[lambda v: v * np.fix(v)])
def _fix(x: Num, out: Num = None) -> Num:
    return store(out, np.trunc(x))


@composite_ufunc(np.sign, samples=[lambda v: v * np.sign(v), lambda v: np.sign(v + 1j).real])
def _sign(x: Num) -> Num:
    return x / where(x == 0, 1.0, np.abs(x)) if np.iscomplexobj(x) else sign(x)


@elementwise(np.fabs, total=True, cheap=True, samples=[(-1.5,), (0.4,)])
def fabs(result: Num, x: Num) -> Num:
    return (sign(x),)


@elementwise(np.copysign, math.copysign, total=True, cheap=True, samples=[(1.5, -0.4), (-2.0, 3.0)])
def copysign(result: Num, x: Num, y: Num) -> Num:
    return where(x == 0, 0.0, where(result == x, 1.0, -1.0)), 0.0


@elementwise(
    np.heaviside,
    total=True,
    cheap=True,
    scalar="{1} if {0} == 0 else np.sign({0}) * 0.5 + 0.5",
    samples=[(1.5, 0.4), (0, 0.4)],
)
def heaviside(result: Num, x: Num, at_zero: Num) -> Num:
    return 0.0, where(x == 0, 1.0, 0.0)


@elementwise(np.nextafter, math.nextafter, total=True, samples=[(1.5, 4.0)])
def nextafter(result: Num, x: Num, toward: Num) -> Num:
    return 1.0, 0.0


@elementwise(np.fmod, math.fmod, samples=[(-7.3, 2.1), (7.3, -2.1)])
def fmod(result: Num, x: Num, y: Num) -> Num:
    # x / y can round up to the next whole number; this quotient is already close to one.
    return 1.0, rint((result - x) / y)


@composite_ufunc(np.divmod, samples=[lambda v, s: np.divmod(v + 0.05, s)])
def _divmod(x: Num, y: Num) -> tuple[Num, Num]:
    return np.floor_divide(x, y), np.remainder(x, y)


@composite_ufunc(np.modf, samples=[lambda v: np.modf(v)])
def _modf(x: Num) -> tuple[Num, Num]:
    x = x * 1.0
    return np.fmod(where(isinf(x), 0.0, x), 1.0), trunc(x)


@elementwise(np.ldexp, samples=[(1.5, 3), (0.4, -2)])
def ldexp(result: Num, x: Num, exponent: Num) -> Num:
    return np.ldexp(1.0, exponent), None


def binary_exponent(x: Any) -> Any:
    """The second result of np.frexp."""
    return np.frexp(x)[1]


exponent_of = flat(binary_exponent, scalar="")


@composite_ufunc(np.frexp, samples=[lambda v: np.frexp(v)])
def _frexp(x: Num) -> tuple[Num, Num]:
    exponent = exponent_of(x)
    return np.ldexp(x, -exponent), exponent


def _select_kept(position: int, d: Num, result: Num, x: Num, y: Num) -> Num:
    own = x if position == 0 else y
    loses = (own != result) & (result == result)
    return where(loses, 0.0, d) * where(x == y, 0.5, 1.0)


fmax = Elementwise(np.fmax, cheap=True, samples=[(1.5, -0.4), (0.2, 0.9)])
fmin = Elementwise(np.fmin, cheap=True, samples=[(1.5, -0.4), (0.2, 0.9)])
fmax.jvp = fmin.jvp = _select_kept


@composite(
    np.where, samples=[lambda v, p: np.where(v > 0, p, v * v), lambda s: np.where(s > 0, s, 0)]
)
def _where(condition: Num, x: Num = None, y: Num = None) -> Num:
    if x is None and y is None:
        return np.nonzero(condition)
    return where(operand(condition), operand(x), operand(y), style="numpy")


@composite(
    np.clip,
    method="clip",
    samples=[
        lambda v, s: np.clip(v, -s, 1.0),
        lambda v, p: v.clip(max=p),
        lambda s: np.clip(s, 0, None),
    ],
)
def _clip(
    a: Num,
    a_min: Num = None,
    a_max: Num = None,
    out: Num = None,
    *,
    min: Num = None,
    max: Num = None,
) -> Num:
    lowest, highest = a_min if min is None else min, a_max if max is None else max
    # Unlike a ufunc, np.clip gives a Python number a dtype of its own.
    a = np.result_type(a).type(a) if np.isscalar(a) else np.asarray(a)
    if a.dtype.kind != "f" and a.dtype != np.int64:
        raise NotImplementedError("NumPy lets the bounds lie outside this dtype")
    clipped = np.positive(a) if lowest is None and highest is None else a
    if lowest is not None:
        clipped = np.maximum(clipped, lowest)
    if highest is not None:
        clipped = np.minimum(clipped, highest)
    return store(out, clipped)


def _equals_infinity(x: Num, infinity: float) -> Num:
    if np.iscomplexobj(x):
        raise TypeError("This operation is not supported for complex values")
    return np.equal(x, infinity)


@composite(np.isposinf, samples=[lambda v: v * np.isposinf(v)])
def _isposinf(x: Num) -> Num:
    return _equals_infinity(x, np.inf)


@composite(np.isneginf, samples=[lambda v: v * np.isneginf(v)])
def _isneginf(x: Num) -> Num:
    return _equals_infinity(x, -np.inf)


@composite(
    np.nan_to_num,
    samples=[lambda v, s: np.nan_to_num(v + np.array([0, np.nan, np.inf, 0, 0]), nan=s, posinf=2)],
)
def _nan_to_num(
    x: Num, copy: bool = True, nan: Num = 0.0, posinf: Num = None, neginf: Num = None
) -> Num:
    x = operand(x)
    dtype = np.result_type(x)
    if dtype.kind == "c":
        real = _nan_to_num(x.real, True, nan, posinf, neginf)
        cleaned = real + 1j * _nan_to_num(x.imag, True, nan, posinf, neginf)
    elif dtype.kind == "f":
        largest = _LARGEST[dtype.itemsize // 4]
        cleaned = np.where(x == np.inf, dtype.type(largest if posinf is None else posinf), x)
        cleaned = np.where(
            x == -np.inf, dtype.type(-largest if neginf is None else neginf), cleaned
        )
        cleaned = np.where(isnan(x), dtype.type(nan), cleaned)
    else:
        cleaned = x if np.isscalar(x) else x.copy()
    return cleaned if constant(copy) or np.ndim(x) == 0 else store(x, cleaned)


_LARGEST = tuple(float(np.finfo(kind).max) for kind in (np.float16, np.float32, np.float64))


@composite(np.isclose, samples=[lambda v, p: v * np.isclose(v, p, atol=0.5)])
def _isclose(a: Num, b: Num, rtol: Num = 1e-5, atol: Num = 1e-8, equal_nan: bool = False) -> Num:
    a, b = operand(a), operand(b)
    finite = np.isfinite(b)
    target = where(finite, b * 1.0, 0.0)
    close = (np.abs(a - target) <= atol + rtol * np.abs(target)) & finite | (a == b)
    return close | isnan(a) & isnan(b) if equal_nan else close


@composite(np.allclose, samples=[lambda v: v * np.allclose(v, v + 1e-10)])
def _allclose(a: Num, b: Num, rtol: Num = 1e-5, atol: Num = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@composite(
    np.unwrap, samples=[lambda v: np.unwrap(3 * v), lambda m: np.unwrap(m, axis=0, period=1.5)]
)
def _unwrap(p: Num, discont: Num = None, axis: int = -1, *, period: Num = 2 * math.pi) -> Num:
    p = np.asarray(p)
    if np.result_type(p, period).kind != "f":
        raise NotImplementedError("integer phases are not supported")
    before = (slice(None),) * axis_number(axis, p.ndim)
    rest = (*before, slice(1, None))
    steps = p[rest] - p[(*before, slice(None, -1))]
    half = period / 2
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0.0, wrapped - steps)
    unwrapped = p.astype(jumps.dtype)
    unwrapped[rest] += np.cumsum(jumps, axis)
    return unwrapped
