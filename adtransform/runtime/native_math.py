"""The elementary functions of `assembly/elementary.py`, as Numba intrinsics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from adtransform.runtime.assembly.arithmetic import Arithmetic
from adtransform.runtime.assembly.elementary import (
    build_arccos,
    build_arcsin,
    build_arctan,
    build_arctan2,
    build_cos,
    build_cosh,
    build_erf,
    build_erfc,
    build_exp,
    build_expm1,
    build_hypot,
    build_log,
    build_log1p,
    build_log2,
    build_log10,
    build_logaddexp,
    build_power,
    build_sin,
    build_sinh,
    build_tan,
    build_tanh,
)
from adtransform.runtime.assembly.powers import build_c_power, build_whole_power


def on_numbers(build: Callable[..., Any], kind: Any, count: int = 1) -> Any:
    return kind(*[kind] * count), lambda context, builder, _, args: build(builder, *args)


@intrinsic
def vector_exp(typing: Any, x: Any) -> Any:
    return on_numbers(build_exp, types.float64)


@intrinsic
def vector_log(typing: Any, x: Any) -> Any:
    return on_numbers(build_log, types.float64)


@intrinsic
def vector_log1p(typing: Any, x: Any) -> Any:
    return on_numbers(build_log1p, types.float64)


@intrinsic
def vector_tanh(typing: Any, x: Any) -> Any:
    return on_numbers(build_tanh, types.float64)


@intrinsic
def vector_sin(typing: Any, x: Any) -> Any:
    return on_numbers(build_sin, types.float64)


@intrinsic
def vector_cos(typing: Any, x: Any) -> Any:
    return on_numbers(build_cos, types.float64)


@intrinsic
def vector_hypot(typing: Any, x: Any, y: Any) -> Any:
    return on_numbers(build_hypot, types.float64, 2)


@intrinsic
def vector_logaddexp(typing: Any, x: Any, y: Any) -> Any:
    return on_numbers(build_logaddexp, types.float64, 2)


@intrinsic
def vector_expm1(typing: Any, x: Any) -> Any:
    return on_numbers(build_expm1, types.float64)


@intrinsic
def vector_sinh(typing: Any, x: Any) -> Any:
    return on_numbers(build_sinh, types.float64)


@intrinsic
def vector_cosh(typing: Any, x: Any) -> Any:
    return on_numbers(build_cosh, types.float64)


@intrinsic
def vector_log2(typing: Any, x: Any) -> Any:
    return on_numbers(build_log2, types.float64)


@intrinsic
def vector_log10(typing: Any, x: Any) -> Any:
    return on_numbers(build_log10, types.float64)


@intrinsic
def vector_tan(typing: Any, x: Any) -> Any:
    return on_numbers(build_tan, types.float64)


@intrinsic
def vector_arctan(typing: Any, x: Any) -> Any:
    return on_numbers(build_arctan, types.float64)


@intrinsic
def vector_arcsin(typing: Any, x: Any) -> Any:
    return on_numbers(build_arcsin, types.float64)


@intrinsic
def vector_arccos(typing: Any, x: Any) -> Any:
    return on_numbers(build_arccos, types.float64)


@intrinsic
def vector_arctan2(typing: Any, x: Any, y: Any) -> Any:
    return on_numbers(build_arctan2, types.float64, 2)


@intrinsic
def vector_power(typing: Any, x: Any, y: Any) -> Any:
    return on_numbers(build_power, types.float64, 2)


@intrinsic
def vector_erf(typing: Any, x: Any) -> Any:
    return on_numbers(build_erf, types.float64)


@intrinsic
def vector_erfc(typing: Any, x: Any) -> Any:
    return on_numbers(build_erfc, types.float64)


@intrinsic
def python_square(typing: Any, x: Any) -> Any:
    return on_numbers(lambda builder, x: build_whole_power(builder, "2", x), types.float64)


@intrinsic
def python_power(typing: Any, base: Any, exponent: Any) -> Any:
    return on_numbers(build_c_power, base, 2)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """np.maximum, in a form that lets a reduction be vectorised."""
    return on_numbers(
        lambda builder, *x: Arithmetic(builder, x[0].type).call("maximum", *x), types.float64, 2
    )


@intrinsic
def smaller(typing: Any, a: Any, b: Any) -> Any:
    return on_numbers(
        lambda builder, *x: Arithmetic(builder, x[0].type).call("minimum", *x), types.float64, 2
    )


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the machine has one."""
    return on_numbers(
        lambda builder, *x: Arithmetic(builder, x[0].type).call("fmuladd", *x), types.float64, 3
    )
