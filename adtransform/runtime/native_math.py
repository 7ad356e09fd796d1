"""The elementary functions of `assembly/elementary.py`, as Numba intrinsics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from adtransform.runtime.assembly.elementary import (
    Arithmetic,
    build_cos,
    build_exp,
    build_hypot,
    build_log,
    build_log1p,
    build_logaddexp,
    build_power,
    build_sin,
    build_square,
    build_tanh,
)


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
def python_square(typing: Any, x: Any) -> Any:
    return on_numbers(build_square, types.float64)


@intrinsic
def python_power(typing: Any, base: Any, exponent: Any) -> Any:
    return on_numbers(build_power, base, 2)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """np.maximum, in a form that lets a reduction be vectorised."""
    return on_numbers(lambda builder, *x: Arithmetic(builder).call("maximum", *x), types.float64, 2)


@intrinsic
def smaller(typing: Any, a: Any, b: Any) -> Any:
    return on_numbers(lambda builder, *x: Arithmetic(builder).call("minimum", *x), types.float64, 2)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the machine has one."""
    return on_numbers(lambda builder, *x: Arithmetic(builder).call("fmuladd", *x), types.float64, 3)
