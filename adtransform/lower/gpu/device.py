"""Spell arithmetic so that `cupyx.jit` gives it NumPy's meaning, or refuse it at its line.

Requires: lowered code.
Ensures: it calls only the functions that are named here.
"""

from __future__ import annotations

import re

import numpy as np

from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Block, Spelling, Statement, dtype_of
from adtransform.ir.types import BOOL
from adtransform.lower import machine
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise
from adtransform.runtime import plain

_ALSO_COMPLEX = """
    absolute arccos arccosh arcsin arcsinh arctan arctanh conjugate cos cosh exp exp2 expm1
    isfinite isinf isnan log log10 log1p log2 positive reciprocal rint sin sinh sqrt tan tanh
"""
_ONLY_REAL = """
    arctan2 cbrt ceil copysign degrees fabs floor fmax fmin fmod gcd hypot lcm logical_xor
    nextafter radians signbit trunc
"""
FROM_CUPY = (*_ALSO_COMPLEX.split(), *_ONLY_REAL.split())

# cupyx.jit takes a ufunc only if its code is one C expression. These are for the others.
IN_C: dict[str, dict[str, str]] = {
    "erf": {"f->f d->d": "erf(in0)"},
    "erfc": {"f->f d->d": "erfc(in0)"},
    "gamma": {"f->f d->d": "tgamma(in0)"},
    "lgamma": {"f->f d->d": "lgamma(in0)"},
    "real": {"?->? l->l L->L f->f d->d": "in0", "F->f D->d": "in0.real()"},
    "imag": {"?->? l->l L->L f->f d->d": "0", "F->f D->d": "in0.imag()"},
    "sign": {
        "l->l L->L f->f d->d": "in0 != in0 ? in0 : (in0 > 0) - (in0 < 0)",
        "F->F D->D": "abs(in0) == 0 ? in0 : in0 / abs(in0)",
    },
    "ldexp": {"fl->f dl->d": "ldexp(in0, (int)(in1 > 9999 ? 9999 : in1 < -9999 ? -9999 : in1))"},
    "spacing": {"f->f d->d": "nextafter(in0, out0_type((in0 < 0 ? -1 : 1) * CUDART_INF)) - in0"},
    "logaddexp": {
        "ff->f dd->d": "in0 == in1 ? in0 + log(2.0) : fmax(in0, in1) + log1p(exp(-fabs(in0 - in1)))"
    },
    "logaddexp2": {
        "ff->f dd->d": "in0 == in1 ? in0 + 1"
        " : fmax(in0, in1) + log1p(exp2(-fabs(in0 - in1))) / log(2.0)"
    },
}
_FOR_COMPLEX = {*_ALSO_COMPLEX.split(), "real", "imag", "sign"}
_ORDERING = (ops.less, ops.less_equal, ops.greater, ops.greater_equal)
# CuPy's own round the quotient first, so that its 1 % 0.1 is 0.
_DIVISIONS = {ops.floor_divide: plain.real_quotient, ops.remainder: plain.real_remainder}
_CALLED = re.compile(r"\b(?:np|math)\.(\w+)\(")


def spell_for_device(function: Block) -> Block:
    for statement in function.walk():
        op = statement.op
        if not isinstance(op, Elementwise) or op is ops.where:
            continue
        template, operands = _spelling(statement, op)
        is_complex = any(dtype_of(arg).kind == "c" for arg in statement.args)
        known = _FOR_COMPLEX if is_complex else (*FROM_CUPY, *IN_C)
        called = (name for name in _CALLED.findall(template) if name not in np.sctypeDict)
        if any(name not in known for name in called) or (is_complex and op in _ORDERING):
            raise NotNativeError(
                f"a GPU kernel has no {op.name}{' of complex numbers' * is_complex}",
                statement.location,
                "Write it with other functions, or give the batch NumPy arrays.",
            )
        if template != op.written:
            statement.op, statement.args = (
                machine.formula,
                [*operands, dtype_of(statement.result).type],
            )
            statement.attrs = {"template": f"{{{len(operands)}}}({template})", "safe": True}
    return function


def _spelling(statement: Statement, op: Elementwise) -> Spelling:
    args, dtype = statement.args, dtype_of(statement.args[0])
    holes = [f"{{{k}}}" for k in range(len(args))]
    # The arms of a choice must have one type, and the constants in a formula are doubles.
    wide = [
        f"np.{np.promote_types(dtype_of(x), np.float64)}({hole})" if dtype.char in "fF" else hole
        for x, hole in zip(args, holes)
    ]
    if op is ops.invert and dtype == BOOL:  # in C++, ~true is true
        return "not {0}", args
    if op is ops.logical_not and dtype.kind == "c":
        return "{0} == 0", args
    if op in _DIVISIONS and dtype.kind == "f":
        return f"{{2}}({', '.join(wide)})", [*args, _DIVISIONS[op]]
    if op in (ops.left_shift, ops.right_shift):  # in C++, a long shift is undefined
        word, by = (
            "np.uint64" if dtype.kind == "u" else "np.int64",
            "<<" if op is ops.left_shift else ">>",
        )
        first = f"{word}({{0}}) {by} {word}"
        return f"{first}({{1}}) if 0 <= {{1}} < 64 else {first}(63) {by} {word}(1)", args
    template, operands = op.spell(statement)
    if op in (ops.real, ops.imag, ops.positive) or any(map(callable, operands)):
        return f"np.{op.name}({', '.join(holes)})", args
    return (template.format(*wide) if op.scalar else template), args
