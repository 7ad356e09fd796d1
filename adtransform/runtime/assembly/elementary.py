"""Elementary functions without branches or calls, so that LLVM can vectorise the loop around them.

exp, log, log1p, tanh, sin, cos and hypot are within 2 ulp. The rest are made from those, and are
within 4, or 5 for erfc. Beyond |y| = 100 the error of x**y grows as |y| / 25, and logaddexp rounds
the difference of its operands as NumPy does. sin, cos and tan hold for |x| <= 1e6, which the
calling code checks. The others hold everywhere, and are right on infinities, NaN and subnormals.
"""

from __future__ import annotations

import math
from typing import Any

from adtransform.runtime.assembly.arithmetic import Arithmetic


def build_exp(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).exp(x)


def build_expm1(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    held = do.select(do.test(x, "<", -40.0), -40.0, do.select(do.test(x, ">", 710.0), 710.0, x))
    k, p = do.reduced_exp(held)
    half = do.power_of_two(do.sub(k, 1))  # 2**k could overflow before the result does
    scaled = do.fmul(do.fma(half, p, do.fsub(half, 0.5)), 2.0)
    return do.call("copysign", do.select(do.test(do.call("fabs", x), "<", 0.3), p, scaled), x)


def build_sinh(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    size, z = do.call("fabs", x), do.fmul(x, x)
    series = do.polynomial(z, [1 / math.factorial(n) for n in range(3, 21, 2)])
    half = do.exp(size, -1)
    small, large = do.fma(do.fmul(size, z), series, size), do.fsub(half, do.fdiv(0.25, half))
    return do.call("copysign", do.select(do.test(size, "<", 1.0), small, large), x)


def build_cosh(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    half = do.exp(do.call("fabs", x), -1)
    return do.fadd(half, do.fdiv(0.25, half))


def build_power(builder: Any, x: Any, y: Any) -> Any:
    do = Arithmetic(builder, x.type)
    base = do.call("fabs", x)
    high, low = do.long_log(base)
    product = do.fmul(y, high)
    size, lost = do.exp(product), do.fma(y, low, do.fma(y, high, do.fneg(product)))
    is_ordinary = do.and_(do.test(size, ">", 0.0), do.test(size, "<", math.inf))
    size = do.select(is_ordinary, do.fma(size, lost, size), size)
    is_one = do.and_(do.test(base, "==", 1.0), do.test(y, "==", y))
    is_one = do.or_(is_one, do.or_(do.test(x, "==", 1.0), do.test(y, "==", 0.0)))
    size, half = do.select(is_one, 1.0, size), do.fmul(y, 0.5)
    is_fraction = do.test(do.call("trunc", y), "!=", y)
    is_odd = do.and_(do.not_(is_fraction), do.test(do.call("trunc", half), "!=", half))
    is_negative = do.and_(do.test(x, "<", 0.0), do.test(x, ">", -math.inf))
    signed = do.select(is_odd, do.call("copysign", size, x), size)
    return do.select(do.and_(is_negative, is_fraction), math.nan, signed)


def build_log(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).log(x)


def build_log2(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).fmul(build_log(builder, x), math.log2(math.e))


def build_log10(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).fmul(build_log(builder, x), math.log10(math.e))


def build_log1p(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    rounded = do.fadd(x, 1.0)
    lost = do.fdiv(do.fsub(x, do.fsub(rounded, 1.0)), rounded)
    return do.select(do.test(x, "==", 0.0), x, do.log(rounded, lost))


def build_hypot(builder: Any, x: Any, y: Any) -> Any:
    do = Arithmetic(builder, x.type)
    x, y = do.call("fabs", x), do.call("fabs", y)
    is_huge = do.or_(do.test(x, ">", 2.0**500), do.test(y, ">", 2.0**500))
    is_tiny = do.and_(do.test(x, "<", 2.0**-450), do.test(y, "<", 2.0**-450))
    scale, back = (
        do.select(is_huge, 2.0**-k, do.select(is_tiny, 2.0**k, 1.0)) for k in (600, -600)
    )
    a, b = do.fmul(x, scale), do.fmul(y, scale)
    length = do.fmul(do.call("sqrt", do.fma(a, a, do.fmul(b, b))), back)
    is_infinite = do.or_(do.test(x, "==", math.inf), do.test(y, "==", math.inf))
    return do.select(is_infinite, math.inf, length)  # even beside a NaN


def build_logaddexp(builder: Any, x: Any, y: Any) -> Any:
    do = Arithmetic(builder, x.type)
    gap = do.select(do.test(x, "==", y), 0.0, do.call("fabs", do.fsub(x, y)))  # equal infinities
    rest = build_log1p(builder, build_exp(builder, do.fneg(gap)))
    return do.fadd(do.select(do.test(x, ">", y), x, y), rest)


def build_tanh(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    size = do.call("fabs", x)
    k, p = do.reduced_exp(do.fmul(do.select(do.test(size, ">", 20.0), 20.0, size), -2.0))
    scale = do.power_of_two(k)
    # With e = exp(-2|x|), tanh is (1 - e) / (1 + e). One correction undoes the roundings.
    above, below = do.fsub(1.0, scale), do.fadd(1.0, scale)
    step = do.fmul(p, scale)
    top, inverse = do.fsub(above, step), do.fdiv(1.0, do.fadd(below, step))
    guess = do.fmul(top, inverse)
    residual = do.fsub(do.fma(do.fneg(guess), below, above), step)
    residual = do.fma(do.fneg(guess), step, residual)
    return do.call("copysign", do.fma(residual, inverse, guess), x)


def build_sin(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    return do.select(do.test(x, "==", 0.0), x, do.sine(x, 0))


def build_cos(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).sine(x, 1)


def build_tan(builder: Any, x: Any) -> Any:
    return builder.fdiv(build_sin(builder, x), build_cos(builder, x))


def build_arctan2(builder: Any, y: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    rise, run = do.call("fabs", y), do.call("fabs", x)
    is_steep = do.test(rise, ">", run)
    small, large = do.select(is_steep, run, rise), do.select(is_steep, rise, run)
    ratio = do.select(do.test(small, "==", large), 1.0, do.fdiv(small, large))  # two infinities
    ratio = do.select(do.test(large, "==", 0.0), small, ratio)
    is_past = do.test(ratio, ">", 0.5)  # then measure from the diagonal
    t = do.select(is_past, do.fdiv(do.fsub(ratio, 1.0), do.fadd(ratio, 1.0)), ratio)
    z = do.fmul(t, t)
    series = do.polynomial(z, [(-1) ** n / (2 * n + 1) for n in range(1, 26)])
    angle = do.fma(do.fmul(t, z), series, t)
    is_left = do.test(do.call("copysign", 1.0, x), "<", 0.0)
    for is_turned, start, sign in ((is_past, 0.25, 1.0), (is_steep, 0.5, -1.0), (is_left, 1, -1.0)):
        turned = do.fadd(do.fma(angle, sign, start * 1.2246467991473532e-16), start * math.pi)
        angle = do.select(is_turned, turned, angle)
    return do.call("copysign", angle, y)


def build_arctan(builder: Any, x: Any) -> Any:
    return build_arctan2(builder, x, Arithmetic(builder, x.type).value(1.0))


def _other_side(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    return do.call("sqrt", do.fma(do.fneg(x), x, 1.0))


def build_arcsin(builder: Any, x: Any) -> Any:
    return build_arctan2(builder, x, _other_side(builder, x))


def build_arccos(builder: Any, x: Any) -> Any:
    return build_arctan2(builder, _other_side(builder, x), x)


def build_erfc(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    size = do.call("fabs", x)
    size = do.select(do.test(size, ">", 28.0), 28.0, size)
    # Chebyshev's fit to (1 + 2x) exp(x**2) erfc(x), in q = (x - 4) / (x + 4) from -1 to 3/4.
    fit = (
        *(1.2329951186255526, -0.1396211168405629, 0.01537965210262074),
        *(0.06809705425473732, -0.10103906603635213, 0.09373283499679412),
        *(-0.06633036581152939, 0.03716751556249286, -0.016197734059115006),
        *(0.005031969755895426, -0.00075777334141333, -0.00019925550755614952),
        *(0.000150622243948303, -2.4403169244974074e-05, -1.1224789135154701e-05),
        *(5.7178872846321855e-06, 3.0135049944875397e-07, -8.351619688696847e-07),
        *(6.270727157198311e-08, 1.1534943745754157e-07, -7.71541861441783e-09),
        *(-1.3670989863347383e-08, -1.8206098680308682e-09),
    )
    q, fitted = do.fdiv(do.fsub(size, 4.0), do.fadd(size, 4.0)), fit[-1]
    for coefficient in reversed(fit[:-1]):
        fitted = do.fma(fitted, q, coefficient)
    square, scaled = do.fmul(size, size), do.fdiv(fitted, do.fma(size, 2.0, 1.0))
    scaled = do.fma(scaled, do.fma(do.fneg(size), size, square), scaled)  # what the square lost
    tail = do.fmul(scaled, do.exp(do.fneg(square)))
    return do.select(do.test(x, "<", 0.0), do.fsub(2.0, tail), tail)


def build_erf(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    size, z, scale = do.call("fabs", x), do.fmul(x, x), 2 / math.sqrt(math.pi)
    terms = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(1, 19)]
    small = do.fma(size, do.fma(z, do.polynomial(z, terms), scale - 1), size)
    large = do.fsub(1.0, build_erfc(builder, size))
    return do.call("copysign", do.select(do.test(size, "<", 1.0), small, large), x)
