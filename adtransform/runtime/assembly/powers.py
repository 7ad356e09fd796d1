"""Powers that round as Python's do, which is as C's pow does."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from adtransform.runtime.assembly.arithmetic import Arithmetic
from adtransform.runtime.assembly.basics import call_c, on_stack


def build_c_power(builder: Any, base: Any, exponent: Any) -> Any:
    """C's pow. If LLVM saw the operands, x**2, x**0.5 and 2**x would round differently."""
    bits = ir.IntType(64 if base.type == ir.DoubleType() else 32)

    def hidden(value: Any) -> Any:
        kind, given = ir.FunctionType(bits, [bits]), [builder.bitcast(value, bits)]
        return builder.bitcast(builder.asm(kind, "", "=r,0", given, side_effect=False), base.type)

    return call_c(builder, base.type, f"llvm.pow.f{bits.width}", hidden(base), hidden(exponent))


def _in_two_parts(do: Arithmetic, exponent: str, x: Any) -> tuple[Any, Any]:
    """The nearest double to a small whole power, and what that leaves out."""
    high, low = x, None
    for _ in range(int(exponent) - 1):
        product = do.fmul(high, x)
        lost = do.fma(high, x, do.fneg(product))
        high, low = product, do.fma(low, x, lost) if low else lost
    if exponent == "2":
        return high, low
    nearest = do.fadd(high, low)
    return nearest, do.fsub(low, do.fsub(nearest, high))


def build_nearest_power(builder: Any, exponent: str, x: Any) -> Any:
    return _in_two_parts(Arithmetic(builder, x.type), exponent, x)[0]


def build_is_doubtful(builder: Any, exponent: str, x: Any) -> Any:
    """Whether the power is nearly halfway between two doubles, or its second part underflows."""
    do = Arithmetic(builder, x.type)
    high, low = _in_two_parts(do, exponent, x)
    is_near_tie = builder.fcmp_unordered("!=", do.fma(low, 1.06, high), high)
    is_tiny = do.test(do.call("fabs", high), "<", 1e-280)
    return is_near_tie if exponent == "2" else do.or_(is_near_tie, is_tiny)


def build_whole_power(builder: Any, exponent: str, x: Any) -> Any:
    """pow gives the nearest double, except in doubtful cases."""
    (result,) = on_stack(builder, [build_nearest_power(builder, exponent, x)])
    doubt = build_is_doubtful(builder, exponent, x)
    with builder.if_then(call_c(builder, doubt.type, "llvm.expect.i1", doubt, doubt.type(0))):
        builder.store(build_c_power(builder, x, x.type(float(exponent))), result)
    return builder.load(result)
