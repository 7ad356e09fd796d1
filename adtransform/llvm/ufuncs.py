"""Elementwise functions on numbers. One that is not spelled here runs NumPy's own loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.ir.types import BOOL, FLOAT64, INT64, DType
from adtransform.llvm import library, numbers
from adtransform.llvm.numbers import Number, converted, part_type
from adtransform.llvm.text import Body
from adtransform.runtime.assembly.ufuncs import build_element

PURE = "memory(none) willreturn nofree nosync"
_FLOAT_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTRINSICS = {
    **{
        name: name
        for name in [
            "sqrt",
            "floor",
            "ceil",
            "trunc",
            "rint",
            "copysign",
            "fabs",
            "exp",
            "log",
            "sin",
            "cos",
        ]
    },
    **{
        "absolute": "fabs",
        "power": "pow",
        "float_power": "pow",
        "fmax": "maxnum",
        "fmin": "minnum",
    },
}
_C_FUNCTIONS = {
    **{
        name: name
        for name in ["exp2", "expm1", "log2", "log10", "log1p", "tan", "sinh", "cosh", "tanh"]
    },
    **{name: name for name in ["hypot", "cbrt", "fmod", "erf", "erfc", "lgamma"]},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
    "gamma": "tgamma",
}
_INTEGER_INSTRUCTIONS = {
    **{"add": "add", "subtract": "sub", "multiply": "mul"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
}
_ON_BOOLEANS = {
    "add": "bitwise_or",
    "multiply": "bitwise_and",
    "maximum": "bitwise_or",
    "minimum": "bitwise_and",
}
_RELATIONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}


@functools.cache
def _loop(name: str, dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
    """The types in which NumPy takes the operands, and then that of the result."""
    if not hasattr(np, name):  # one of `math`
        return FLOAT64, FLOAT64
    found = getattr(np, name).resolve_dtypes((*dtypes, None))
    return tuple(np.dtype("f") if each.char == "e" else each for each in found)


def common_dtype(operands: Sequence[Any]) -> DType:
    """A constant takes the type of the other operands, if it fits."""
    dtypes = [x.dtype for x in operands if type(x) is Number or isinstance(x, np.generic)]
    common: DType = functools.reduce(np.promote_types, dtypes or [BOOL])
    for value in (x for x in operands if type(x) in (int, float, complex)):
        if type(value) is not int or common.kind in "fc":
            common = np.result_type(common, value)
        elif common.kind == "b" or not np.iinfo(common).min <= value <= np.iinfo(common).max:
            common = np.promote_types(common, INT64 if abs(value) < 2**63 else FLOAT64)
    return common


def apply(body: Body, name: str, *operands: Any) -> Number:
    """The function of NumPy or `math` that has this name, on Numbers and constants."""
    if name.startswith("logical_"):
        flags = [converted(body, x, BOOL) for x in operands]
        return apply(body, name.replace("logical", "bitwise") if flags[1:] else "invert", *flags)
    own = name == "ldexp"
    given = map(numbers.dtype_of, operands) if own else [common_dtype(operands)] * len(operands)
    *taken, result = _loop(name, tuple(given))
    args = [converted(body, *pair) for pair in zip(operands, taken)]
    if name == "positive" or (name == "conjugate" and result.kind != "c"):
        return args[0]
    spell = {"f": _on_floats, "c": _on_complex}.get(taken[0].kind, _on_integers)
    parts = spell(body, name, args)
    return Number(result, parts) if parts else in_numpy(body, name, args, result)


def choose(
    body: Body, test: Any, if_true: Any, if_false: Any, dtype: DType | None = None
) -> Number:
    dtype = common_dtype([if_true, if_false]) if dtype is None else dtype
    (condition,), kind = converted(body, test, BOOL).parts, part_type(dtype)
    pairs = zip(converted(body, if_true, dtype).parts, converted(body, if_false, dtype).parts)
    return Number(
        dtype, [body.let(f"select i1 {condition}, {kind} {a}, {kind} {b}") for a, b in pairs]
    )


def _on_floats(body: Body, name: str, args: Sequence[Number]) -> Sequence[str] | None:
    x, y, kind = args[0], args[-1], part_type(args[0].dtype)
    both, leaves = f"{kind} {x.parts[0]}, {y.parts[0]}", [a.leaves[0] for a in args]
    if name in _FLOAT_INSTRUCTIONS:
        return [body.let(f"{_FLOAT_INSTRUCTIONS[name]} {both}")]
    if name in _RELATIONS:
        return [body.let(f"fcmp {'u' if name == 'not_equal' else 'o'}{_RELATIONS[name]} {both}")]
    if name == "negative":
        return [body.let(f"fneg {kind} {x.parts[0]}")]
    if name in _INTRINSICS:
        return [body.call(kind, f"llvm.{_INTRINSICS[name]}.f{8 * x.dtype.itemsize}", leaves)]
    if name in _C_FUNCTIONS:
        return [body.call(kind, _C_FUNCTIONS[name] + "f" * (kind == "float"), leaves, PURE)]
    do: Callable[..., Number] = functools.partial(apply, body)
    match name:
        case "isnan":
            return do("not_equal", x, x).parts
        case "isfinite" | "isinf":
            return do("equal" if name == "isinf" else "less", do("fabs", x), np.inf).parts
        case "sign":
            rest = choose(body, do("less", x, 0), -1, choose(body, do("equal", x, 0), 0, x))
            return choose(body, do("greater", x, 0), 1, rest).parts
        case "reciprocal":
            return do("divide", 1, x).parts
    return None


def _on_integers(body: Body, name: str, args: Sequence[Number]) -> Sequence[str] | None:
    x, y, kind = args[0], args[-1], part_type(args[0].dtype)
    both, sign = f"{kind} {x.parts[0]}, {y.parts[0]}", "s" if x.dtype.kind == "i" else "u"
    name = _ON_BOOLEANS.get(name, name) if kind == "i1" else name
    if name in _INTEGER_INSTRUCTIONS:
        return [body.let(f"{_INTEGER_INSTRUCTIONS[name]} {both}")]
    if name in _RELATIONS:
        return [
            body.let(f"icmp {sign * (name not in ('equal', 'not_equal'))}{_RELATIONS[name]} {both}")
        ]
    do: Callable[..., Number] = functools.partial(apply, body)
    match name:
        case "invert":
            return [body.let(f"xor {kind} {x.parts[0]}, -1")]
        case "negative":
            return do("subtract", 0, x).parts
        case "absolute":
            return (
                choose(body, do("less", x, 0), do("negative", x), x).parts
                if sign == "s"
                else x.parts
            )
        case "sign":
            return do(
                "subtract", *(converted(body, do(t, x, 0), x.dtype) for t in ("greater", "less"))
            ).parts
        case "floor" | "ceil" | "trunc":
            return x.parts
        case "isnan" | "isinf" | "isfinite":
            return numbers.constant(name == "isfinite", BOOL).parts
        case "left_shift" | "right_shift":
            how = "shl" if name == "left_shift" else "ashr" if sign == "s" else "lshr"
            return [body.let(f"freeze {kind} {body.let(f'{how} {both}')}")]
        case "power":
            wide = [converted(body, a, INT64).leaves[0] for a in args]
            found = body.call("i64", "adtransform_whole_power", wide, PURE)
            return converted(body, Number(INT64, [found]), x.dtype).parts
        case "floor_divide" | "remainder":
            return _divided(body, x, y)[name == "remainder"].parts
    return None


def _divided(body: Body, x: Number, y: Number) -> tuple[Number, Number]:
    """The quotient rounded down, and the remainder. The machine would trap on 0 and on -1."""
    do: Callable[..., Number] = functools.partial(apply, body)
    is_signed, by_zero = x.dtype.kind == "i", do("equal", y, 0)
    by_minus_one = do("equal", y, -1) if is_signed else False
    safe = choose(body, do("bitwise_or", by_zero, by_minus_one), 1, y)
    both = f"{part_type(x.dtype)} {x.parts[0]}, {safe.parts[0]}"
    quotient, rest = (
        Number(x.dtype, [body.let(f"{'s' if is_signed else 'u'}{how} {both}")])
        for how in ("div", "rem")
    )
    if is_signed:
        is_past = do(
            "bitwise_and", do("not_equal", rest, 0), do("less", do("bitwise_xor", rest, y), 0)
        )
        quotient = choose(body, by_minus_one, do("negative", x), do("subtract", quotient, is_past))
        rest = choose(body, is_past, do("add", rest, y), rest)
    return choose(body, by_zero, 0, quotient), rest


def _on_complex(body: Body, name: str, args: Sequence[Number]) -> Sequence[str] | None:
    do: Callable[..., Number] = functools.partial(apply, body)
    real = numbers.real_dtype(args[0].dtype)
    a, b, c, d = (Number(real, [part]) for x in (args[0], args[-1]) for part in x.parts)
    match name:
        case "add" | "subtract":
            found = [do(name, a, c), do(name, b, d)]
        case "multiply":
            products = [do(name, *pair) for pair in ((a, c), (b, d), (a, d), (b, c))]
            found = [do("subtract", *products[:2]), do("add", *products[2:])]
        case "divide":
            found = _complex_quotient(body, a, b, c, d)
        case "negative" | "conjugate":
            found = [do(name, a), do("negative", b)]
        case "absolute":
            found = [do("hypot", a, b)]
        case "equal" | "not_equal":
            found = [
                do(
                    "bitwise_and" if name == "equal" else "bitwise_or",
                    do(name, a, c),
                    do(name, b, d),
                )
            ]
        case "isnan" | "isinf" | "isfinite":
            found = [
                do("bitwise_and" if name == "isfinite" else "bitwise_or", do(name, a), do(name, b))
            ]
        case _:
            return None
    return [each.parts[0] for each in found]


def _complex_quotient(body: Body, a: Number, b: Number, c: Number, d: Number) -> list[Number]:
    """(a + bi) / (c + di) by Smith's method, as NumPy has it."""
    do: Callable[..., Number] = functools.partial(apply, body)
    is_wide = do("greater_equal", do("fabs", c), do("fabs", d))
    large, small, p, q = (choose(body, is_wide, *pair) for pair in ((c, d), (d, c), (a, b), (b, a)))
    is_zero = do("bitwise_and", do("equal", c, 0), do("equal", d, 0))
    ratio = do("divide", small, large)
    scale = do("divide", 1, do("add", large, do("multiply", small, ratio)))
    cross = do("multiply", p, ratio)
    across = choose(body, is_wide, do("subtract", q, cross), do("subtract", cross, q))
    usual = (do("multiply", x, scale) for x in (do("add", p, do("multiply", q, ratio)), across))
    return [choose(body, is_zero, do("multiply", x, np.inf), y) for x, y in zip((a, b), usual)]


def _element(builder: Any, loop: str, result: str, *operands: Any) -> Any:
    return build_element(builder, loop, library.type_named(result), operands)


def in_numpy(body: Body, name: str, args: Sequence[Number], result: DType) -> Number:
    """`args` and `result` have the types of one of the ufunc's loops."""
    given, kind = [], numbers.memory_type(result)
    for arg in args:
        place, stored = body.on_stack(arg.dtype.itemsize), numbers.memory_type(arg.dtype)
        numbers.store(body, arg, place, "0")
        given.append((stored, body.let(f"load {stored}, ptr {place}")))
    loop, place = (
        f"{name}_{''.join(arg.dtype.char for arg in args)}",
        body.on_stack(result.itemsize),
    )
    found = library.call_built(body, kind, _element, given, loop, kind, traits=f"noinline {PURE}")
    body.do(f"store {kind} {found}, ptr {place}")
    return numbers.load(body, result, place, "0")
