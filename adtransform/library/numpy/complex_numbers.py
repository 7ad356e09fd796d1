"""The parts of complex numbers, and `cmath`."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.ir.nodes import Attrs, Operand
from adtransform.ir.types import COMPLEX128, Scalar, Type
from adtransform.library.numpy import ufuncs
from adtransform.library.numpy.ufunc_options import operand
from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import Function, Num, composite


def _part(op: Any, z: Num) -> Num:
    # NumPy returns a view, and writes through it could not be followed.
    return arrays.loose_view(op(z), z) if isinstance(z, np.ndarray) else op(z)


@composite(np.real, attribute="real", samples=[lambda v: np.exp(1j * v).real + np.real(v)])
def _real(val: Num) -> Num:
    z = operand(val)
    return _part(arithmetic.real, z) if np.iscomplexobj(z) else z


@composite(np.imag, attribute="imag", samples=[lambda v, s: np.exp(1j * v).imag + np.imag(s)])
def _imag(val: Num) -> Num:
    z = operand(val)
    if np.iscomplexobj(z):
        return _part(arithmetic.imag, z)
    return np.zeros_like(z) if isinstance(z, np.ndarray) else type(z)(0)


@composite(
    np.ndarray.conj,
    np.ndarray.conjugate,
    samples=[lambda v, s: ((v + 1j * s).conj() * complex(s, s).conjugate()).imag],
)
def _conjugate(z: Num) -> Num:
    if not np.iscomplexobj(z):
        return z
    return complex(np.conjugate(z)) if type(z) is complex else np.conjugate(z)


@composite(np.angle, samples=[lambda v, p: np.angle(v + 1j * p), lambda v: np.angle(v + 1j, True)])
def _angle(z: Num, deg: bool = False) -> Num:
    angle = np.arctan2(np.imag(z), np.real(z))
    return angle * (180.0 / math.pi) if deg else angle


@composite(np.isreal, samples=[lambda v: v * np.isreal(v + 0j)])
def _isreal(x: Num) -> Num:
    return np.imag(x) == 0


@composite(np.iscomplex, samples=[lambda v: v * np.iscomplex(v * 1j)])
def _iscomplex(x: Num) -> Num:
    return np.imag(x) != 0


class _ComplexFunction(Function):
    """Its type cannot come from a sample, since cmath.atanh(1) raises."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Scalar(COMPLEX128)]


def _holomorphic(function: Any, twin: Any) -> Function:
    """A function of `cmath`, with the slope of its twin in NumPy. Only the former raises."""

    def native(z: Num) -> Num:
        result = complex(twin(z))
        if not np.isfinite(result):
            raise ValueError
        return result

    def jvp(d: Num, result: Num, z: Num) -> Num:
        return d * partials(np.complex128(result), np.complex128(z))[0]

    def rule(z: Num) -> Num:
        return op(complex(z))

    partials = twin.partials
    op = _ComplexFunction(function, jvp=(jvp,), native=native, raises=True)
    rule.__name__ = function.__name__
    composite(function, samples=[lambda s, r: abs(1 + function(s + 1j * r))])(rule)
    return op


for _function, _twin in (
    (cmath.exp, ufuncs.exp),
    (cmath.sqrt, ufuncs.sqrt),
    (cmath.log10, ufuncs.log10),
    (cmath.sin, ufuncs.sin),
    (cmath.cos, ufuncs.cos),
    (cmath.tan, ufuncs.tan),
    (cmath.asin, ufuncs.arcsin),
    (cmath.acos, ufuncs.arccos),
    (cmath.atan, ufuncs.arctan),
    (cmath.sinh, ufuncs.sinh),
    (cmath.cosh, ufuncs.cosh),
    (cmath.tanh, ufuncs.tanh),
    (cmath.asinh, ufuncs.arcsinh),
    (cmath.acosh, ufuncs.arccosh),
    (cmath.atanh, ufuncs.arctanh),
):
    _holomorphic(_function, _twin)
natural_log = _holomorphic(cmath.log, ufuncs.log)


@composite(cmath.log, samples=[lambda s, r: cmath.log(s + 1j * r, r).imag])
def _log(z: Num, base: Num = None) -> Num:
    natural = natural_log(complex(z))
    return natural if base is None else natural / natural_log(complex(base))


@composite(cmath.phase, samples=[lambda s, r: cmath.phase(complex(s, r))])
def _phase(z: Num) -> Num:
    return math.atan2(z.imag, z.real)


@composite(cmath.polar, samples=[lambda s, r: cmath.polar(complex(s, r))])
def _polar(z: Num) -> tuple[Num, Num]:
    return abs(complex(z)), cmath.phase(z)


@composite(cmath.rect, samples=[lambda s, r: cmath.rect(s, r).imag])
def _rect(r: Num, phi: Num) -> Num:
    return complex(r * math.cos(phi), r * math.sin(phi))
