"""Elementary functions without branches or calls, so that LLVM can vectorise the loop around them.

Each is within 2 ulp, and logaddexp within 2 ulp of the larger of its two terms.
sin and cos hold for |x| <= 1e6, which the calling code checks; the others
hold everywhere, and are right on infinities, NaN and subnormals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from adtransform.runtime.assembly.basics import call_c, on_stack


class Arithmetic:
    """LLVM instructions on doubles or vectors of them, and on their bits."""

    def __init__(self, builder: Any, real: Any) -> None:
        self.builder, self.real, self.lanes = builder, real, getattr(real, "count", 0)

    def whole(self, width: int) -> Any:
        return ir.VectorType(ir.IntType(width), self.lanes) if self.lanes else ir.IntType(width)

    def value(self, x: Any) -> Any:
        if not isinstance(x, float | int):
            return x
        kind = self.real if isinstance(x, float) else self.whole(64)
        return kind([x] * self.lanes if self.lanes else x)

    def __getattr__(self, instruction: str) -> Callable[..., Any]:
        return lambda *args: getattr(self.builder, instruction)(*map(self.value, args))

    def call(self, name: str, *args: Any) -> Any:
        kind = f"v{self.lanes}f64" if self.lanes else "f64"
        return call_c(self.builder, self.real, f"llvm.{name}.{kind}", *map(self.value, args))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.call("fma", a, b, c)

    def test(self, a: Any, relation: str, b: Any) -> Any:
        return self.builder.fcmp_ordered(relation, self.value(a), self.value(b))

    def bits(self, x: Any) -> Any:
        return self.builder.bitcast(x, self.whole(64))

    def double(self, bits: Any) -> Any:
        return self.builder.bitcast(bits, self.real)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        """Even and odd terms apart, which halves the chain of dependent operations."""
        square, halves = self.fmul(x, x), []
        for terms in (coefficients[0::2], coefficients[1::2]):
            total: Any = terms[-1]
            for coefficient in reversed(terms[:-1]):
                total = self.fma(total, square, coefficient)
            halves.append(total)
        return self.fma(halves[1], x, halves[0])

    def nearest_multiple(self, x: Any, inverse_step: float) -> tuple[Any, Any]:
        """round(x * inverse_step), as a double and as an integer. Adding 1.5 * 2**52 rounds."""
        shifted = self.fma(x, inverse_step, 1.5 * 2.0**52)
        return self.fsub(shifted, 1.5 * 2.0**52), self.sub(self.bits(shifted), 0x4338 << 48)

    def power_of_two(self, exponent: Any) -> Any:
        return self.double(self.shl(self.add(exponent, 1023), 52))

    def reduced_exp(self, x: Any) -> tuple[Any, Any]:
        """k and p such that exp(x) = 2**k * (1 + p)."""
        k, whole = self.nearest_multiple(x, 1 / math.log(2))
        r = self.fma(k, -2.3190468138462996e-17, self.fma(k, -math.log(2), x))
        series = self.polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])
        return whole, self.fma(self.fmul(r, r), series, r)

    def log(self, x: Any, correction: Any = 0.0) -> Any:
        is_tiny = self.test(x, "<", 2.0**-1022)
        bits = self.bits(self.select(is_tiny, self.fmul(x, 2.0**54), x))
        # x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
        exponent = self.ashr(self.sub(bits, 0x3FE6A09E667F3BCD), 52)
        f = self.fsub(self.double(self.sub(bits, self.shl(exponent, 52))), 1.0)
        k = self.fsub(self.double(self.add(exponent, 0x4338 << 48)), 1.5 * 2.0**52)
        k = self.fsub(k, self.select(is_tiny, 54.0, 0.0))
        s = self.fdiv(f, self.fadd(f, 2.0))
        z, half_square = self.fmul(s, s), self.fmul(self.fmul(f, f), 0.5)
        series = self.fma(z, self.polynomial(z, [2 / n for n in range(3, 23, 2)]), half_square)
        small = self.fma(s, series, self.fma(k, 2.3190468138462996e-17, correction))
        result = self.fma(k, math.log(2), self.fsub(f, self.fsub(half_square, small)))
        special = self.select(
            self.test(x, "==", 0.0), -math.inf, self.select(self.test(x, "<", 0.0), math.nan, x)
        )
        return self.select(
            self.and_(self.test(x, ">", 0.0), self.test(x, "<", math.inf)), result, special
        )

    def sine(self, x: Any, quarter_turns: int) -> Any:
        k, whole = self.nearest_multiple(x, 2 / math.pi)
        r = x
        for part in (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33):
            r = self.fma(k, -part, r)
        z = self.fmul(r, r)
        odd = self.polynomial(z, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
        even = self.polynomial(z, [(-1) ** n / math.factorial(2 * n) for n in range(2, 10)])
        sine, cosine = self.fma(self.fmul(r, z), odd, r), self.fma(z, self.fma(z, even, -0.5), 1.0)
        quadrant = self.add(whole, quarter_turns)
        size = self.select(self.builder.trunc(quadrant, self.whole(1)), cosine, sine)
        return self.double(self.xor(self.bits(size), self.shl(self.and_(quadrant, 2), 62)))


def build_exp(builder: Any, x: Any) -> Any:
    do = Arithmetic(builder, x.type)
    x = do.select(do.test(x, "<", -746.0), -746.0, do.select(do.test(x, ">", 710.0), 710.0, x))
    k, p = do.reduced_exp(x)
    # In two steps, so that each factor is normal even where the result is not.
    half = do.ashr(k, 1)
    first = do.power_of_two(half)
    return do.fmul(do.fma(p, first, first), do.power_of_two(do.sub(k, half)))


def build_log(builder: Any, x: Any) -> Any:
    return Arithmetic(builder, x.type).log(x)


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


def build_power(builder: Any, base: Any, exponent: Any) -> Any:
    """C's pow. If LLVM saw the operands, x**2, x**0.5 and 2**x would round differently."""
    bits = ir.IntType(64 if base.type == ir.DoubleType() else 32)

    def hidden(value: Any) -> Any:
        kind, given = ir.FunctionType(bits, [bits]), [builder.bitcast(value, bits)]
        return builder.bitcast(builder.asm(kind, "", "=r,0", given, side_effect=False), base.type)

    return call_c(builder, base.type, f"llvm.pow.f{bits.width}", hidden(base), hidden(exponent))


def build_square(builder: Any, x: Any) -> Any:
    """pow(x, 2), which is x * x unless the exact square is nearly halfway between two doubles."""
    do, square = Arithmetic(builder, x.type), builder.fmul(x, x)
    further = do.fma(do.fma(x, x, builder.fneg(square)), 1.06, square)
    (result,) = on_stack(builder, [square])
    is_close = builder.fcmp_unordered("!=", further, square)
    with builder.if_then(
        call_c(builder, is_close.type, "llvm.expect.i1", is_close, is_close.type(0))
    ):
        builder.store(build_power(builder, x, x.type(2.0)), result)
    return builder.load(result)
