"""The Python templates of lowered IR and of rules, and the helpers that they call."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adtransform.ir.types import BOOL, FLOAT64, INT64, DType
from adtransform.llvm import library, memory, numbers, ufuncs
from adtransform.llvm.memory import Reference
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.text import Body, Leaf
from adtransform.lower import helpers
from adtransform.runtime.assembly import elementary, powers
from adtransform.runtime.assembly.ufuncs import build_gufunc, build_map, build_sum

_UFUNCS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"},
    **{ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power"},
    **{ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"},
    **{ast.LShift: "left_shift", ast.RShift: "right_shift", ast.Invert: "invert"},
    **{ast.USub: "negative", ast.UAdd: "positive", ast.Not: "logical_not"},
    **{ast.And: "logical_and", ast.Or: "logical_or", ast.Eq: "equal", ast.NotEq: "not_equal"},
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"},
}
_ON_DOUBLES = {
    each: getattr(elementary, f"build_{name}") for name, each in helpers.VECTOR_FORMS.items()
}


class Buffer(NamedTuple):
    at: Reference
    dtype: DType


@functools.cache
def _parsed(template: str) -> ast.expr:
    return ast.parse(re.sub(r"\{(\d+)\}", r"_\1", template), mode="eval").body


def evaluate(body: Body, template: str, operands: Sequence[Any]) -> Any:
    """`operands` are Numbers, Buffers and constants."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return operands[int(name[1:])] if name[0] == "_" else name
            case ast.Constant(literal):
                return literal
            case ast.Tuple(items):
                return [*map(value, items)]
            case ast.Attribute(ast.Name("np" | "math" as home), name):
                found = getattr(np if home == "np" else math, name)
                return found if isinstance(found, float | type) else found.__name__
            case ast.Attribute(ast.Attribute(buffer, "ctypes"), "data"):
                return Number(INT64, [body.let(f"ptrtoint ptr {value(buffer).at.data} to i64")])
            case ast.Attribute(number, "real" | "imag" as part):
                whole = value(number)
                real = numbers.real_dtype(numbers.dtype_of(whole))
                parts = [
                    *converted(body, whole, numbers.dtype_of(whole)).parts,
                    *numbers.constant(0, real).parts,
                ]
                return Number(real, [parts[part == "imag"]])
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as literal)):
                return -literal
            case ast.UnaryOp(op, operand):
                return ufuncs.apply(body, _UFUNCS[type(op)], value(operand))
            case ast.BinOp(left, op, right):
                return ufuncs.apply(body, _UFUNCS[type(op)], value(left), value(right))
            case ast.BoolOp(joint, terms):
                return _joined(body, _UFUNCS[type(joint)], [*map(value, terms)])
            case ast.Compare(first, relations, rest):
                sides = [*map(value, [first, *rest])]
                tests = zip((_UFUNCS[type(each)] for each in relations), sides, sides[1:])
                return _joined(body, "logical_and", [ufuncs.apply(body, *test) for test in tests])
            case ast.IfExp(test, if_true, if_false):
                return ufuncs.choose(body, value(test), value(if_true), value(if_false))
            case ast.Call(function, args):
                return _call(body, value(function), [*map(value, args)])
        raise NotImplementedError(f"native code has no form of {template}")

    return value(_parsed(template))


def _joined(body: Body, name: str, terms: Sequence[Any]) -> Any:
    return functools.reduce(functools.partial(ufuncs.apply, body, name), terms)


def _call(body: Body, function: Any, args: Sequence[Any]) -> Any:
    if isinstance(function, helpers.Helper):
        return _helper(body, function, args)
    if isinstance(function, type):
        return converted(body, args[0], np.dtype(function))
    if function == "min":
        return ufuncs.choose(body, ufuncs.apply(body, "less", args[1], args[0]), args[1], args[0])
    return ufuncs.apply(body, "absolute" if function == "abs" else function, *args)


def whole_exponent(helper: object, args: Sequence[Any]) -> str:
    """That of a power which a few products give, or else nothing."""
    if helper is helpers.python_square:
        return "2"
    is_double = helper is helpers.python_power and ufuncs.common_dtype(args) == FLOAT64
    return f"{args[1]:.0f}" if is_double and args[1] in range(3, 9) else ""


def _helper(body: Body, helper: helpers.Helper, args: Sequence[Any]) -> Any:
    def leaves(dtype: DType, values: Sequence[Any]) -> list[Leaf]:
        return [converted(body, value, dtype).leaves[0] for value in values]

    def place(buffer: Buffer, offset: Any) -> Leaf:
        (index,) = converted(body, offset, INT64).parts
        return "ptr", memory.address(body, buffer.at.data, buffer.dtype, index)

    def run(build: Any, name: str, count: int, given: Sequence[Leaf]) -> None:
        loop = f"{name}_{args[0].dtype.char * count}"
        library.call_built(body, "void", build, given, loop, traits="noinline")

    if helper in _ON_DOUBLES:
        given = body.alike(leaves(FLOAT64, args))
        return Number(FLOAT64, [library.call_built(body, given[0][0], _ON_DOUBLES[helper], given)])
    if exponent := whole_exponent(helper, args):
        given = leaves(FLOAT64, args[:1])
        found = library.call_built(body, "double", powers.build_whole_power, given, exponent)
        return Number(FLOAT64, [found])
    match helper:
        case helpers.within:
            (_, index), (_, length) = leaves(INT64, args)
            return Number(BOOL, [body.let(f"icmp ult i64 {index}, {length}")])
        case helpers.multiply_add:
            return Number(FLOAT64, [body.call("double", "llvm.fmuladd.f64", leaves(FLOAT64, args))])
        case helpers.larger | helpers.smaller:
            name = "llvm.maximum.f64" if helper is helpers.larger else "llvm.minimum.f64"
            return Number(FLOAT64, [body.call("double", name, leaves(FLOAT64, args))])
        case helpers.python_power:
            dtype = ufuncs.common_dtype(args)
            kind, given = numbers.part_type(dtype), leaves(dtype, args)
            return Number(dtype, [library.call_built(body, kind, powers.build_c_power, given)])
        case helpers.numpy_function:
            dtype = ufuncs.common_dtype(args[1])
            return ufuncs.in_numpy(
                body, args[0], [converted(body, x, dtype) for x in args[1]], dtype
            )
        case helpers.numpy_loop:
            result, name, count, operands = args
            given = [place(result, 0), *leaves(INT64, [count])]
            for buffer, offset, stride in zip(*[iter(operands)] * 3):
                given += place(buffer, offset), *leaves(INT64, [stride])
            return run(build_map, name, len(operands) // 3, given)
        case helpers.add_sum:
            return run(
                build_sum, "add", 2, [place(*args[:2]), place(*args[2:4]), *leaves(INT64, args[4:])]
            )
        case helpers.numpy_gufunc:
            loop, buffers, counts = args
            given = [*map(place, buffers, counts), *leaves(INT64, counts[len(buffers) :])]
            library.call_built(body, "void", build_gufunc, given, loop, traits="noinline")
            return None
    raise NotImplementedError(f"native code has no form of {helper.name}")
