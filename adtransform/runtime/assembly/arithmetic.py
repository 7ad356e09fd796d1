"""The steps that elementary functions share: ranges reduced, and series."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from adtransform.runtime.assembly.basics import call_c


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

    def exp(self, x: Any, doublings: int = 0) -> Any:
        x = self.select(self.test(x, ">", 711.0), 711.0, x)
        k, p = self.reduced_exp(self.select(self.test(x, "<", -746.0), -746.0, x))
        # In two steps, so that each factor is normal even where the result is not.
        half = self.ashr(k, 1)
        first, rest = self.power_of_two(half), self.add(self.sub(k, half), doublings)
        return self.fmul(self.fma(p, first, first), self.power_of_two(rest))

    def reduced_log(self, x: Any) -> tuple[Any, Any]:
        """k and f such that x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
        is_tiny = self.test(x, "<", 2.0**-1022)
        bits = self.bits(self.select(is_tiny, self.fmul(x, 2.0**54), x))
        exponent = self.ashr(self.sub(bits, 0x3FE6A09E667F3BCD), 52)
        f = self.fsub(self.double(self.sub(bits, self.shl(exponent, 52))), 1.0)
        k = self.fsub(self.double(self.add(exponent, 0x4338 << 48)), 1.5 * 2.0**52)
        return self.fsub(k, self.select(is_tiny, 54.0, 0.0)), f

    def log(self, x: Any, correction: Any = 0.0) -> Any:
        k, f = self.reduced_log(x)
        s = self.fdiv(f, self.fadd(f, 2.0))
        z, half_square = self.fmul(s, s), self.fmul(self.fmul(f, f), 0.5)
        series = self.fma(z, self.polynomial(z, [2 / n for n in range(3, 23, 2)]), half_square)
        small = self.fma(s, series, self.fma(k, 2.3190468138462996e-17, correction))
        result = self.fma(k, math.log(2), self.fsub(f, self.fsub(half_square, small)))
        return self.log_or_limit(x, result)

    def log_or_limit(self, x: Any, result: Any) -> Any:
        special = self.select(
            self.test(x, "==", 0.0), -math.inf, self.select(self.test(x, "<", 0.0), math.nan, x)
        )
        return self.select(
            self.and_(self.test(x, ">", 0.0), self.test(x, "<", math.inf)), result, special
        )

    def long_log(self, x: Any) -> tuple[Any, Any]:
        """Two numbers whose sum has several more digits than a double."""
        k, f = self.reduced_log(x)
        below = self.fadd(f, 2.0)
        inverse = self.fdiv(1.0, below)
        s = self.fmul(f, inverse)
        lost = self.fma(s, self.fsub(self.fsub(below, 2.0), f), self.fma(self.fneg(s), below, f))
        z = self.fmul(s, s)
        series = self.fmul(self.fmul(s, z), self.polynomial(z, [2 / n for n in range(3, 27, 2)]))
        tail = self.fma(self.fmul(lost, inverse), self.fma(z, 2.0, 2.0), series)
        # The first part of log 2 ends in zeros, so its product with k is exact.
        whole, twice = self.fmul(k, 0.6931471803691238), self.fadd(s, s)
        head = self.fadd(whole, twice)
        tail = self.fadd(tail, self.fsub(twice, self.fsub(head, whole)))
        tail = self.fma(k, 1.9082149292705877e-10, tail)
        high = self.fadd(head, tail)
        return self.log_or_limit(x, high), self.fsub(tail, self.fsub(high, head))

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
