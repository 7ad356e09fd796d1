"""SciPy's Fourier, Hankel, cosine and sine transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft, special

from adtransform.library.numpy import fourier
from adtransform.library.numpy.fourier import along, checked_axis, resized, returned, scaling
from adtransform.library.numpy.shapes import its_axis
from adtransform.primitives.base import (
    Function,
    Linearity,
    Num,
    composite,
    constant,
    register,
    standby,
)

fourier.define_transforms(fft)
for _rule in (fourier.fftshift, fourier.ifftshift, fourier.fftfreq, fourier.rfftfreq):
    register(getattr(fft, _rule.__name__), _rule)

_TRANSPOSED_TYPE = (0, 1, 3, 2, 4)


def _single_ends(forward: Any, type: int) -> tuple[int, ...]:
    """The entries that a transform counts once, where it counts the rest twice."""
    if type == 3:
        return (0,) if forward is fft.dct else (-1,)
    return (0, -1) if type == 1 and forward is fft.dct else ()


def _trigonometric(forward: Any) -> Function:
    def transpose(d: Num, x: Num, type: int, axis: int, norm: Any = None) -> Num:
        other = _TRANSPOSED_TYPE[type]
        if norm == "ortho":
            return op(d, type=other, axis=axis, norm=norm)
        weighted = d.copy()
        for end in _single_ends(forward, other):
            weighted[along(axis, end)] *= 2.0
        cotangent = op(weighted, type=other, axis=axis, **scaling(norm))
        for end in _single_ends(forward, type):
            cotangent[along(axis, end)] *= 0.5
        return cotangent

    op: Function = Function(
        forward,
        shape=lambda shape, **_: shape,
        dtype=lambda source, **_: forward(np.ones(2, source)).dtype,
        linearity=Linearity.JOINT,
        transpose=(transpose,),
        mixes=its_axis,
        raises=True,
    )
    return op


def _define(op: Function, name: str) -> None:
    inverse = name.startswith("i")

    def step(x: Num, type: int, n: Any, axis: int, norm: Any) -> Num:
        type = constant(type)
        if type not in (1, 2, 3, 4):
            raise ValueError("invalid type of transform")
        if inverse:
            type, norm = _TRANSPOSED_TYPE[type], fourier.inverse_norm(norm)
        return op(resized(x, n, axis), type=type, axis=axis, **scaling(norm))

    def over_one_axis(
        x: Num, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, **options: Any
    ) -> Num:
        x = np.asarray(x)
        return returned(step(x, type, n, checked_axis(axis, x.ndim), norm), (), options, False)

    def over_several_axes(
        x: Num, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None, **options: Any
    ) -> Num:
        x = np.asarray(x)
        s, axes = fourier.lengths_and_axes(x, s, axes)
        if not axes:
            raise NotImplementedError("there must be an axis to transform")
        for k, axis in enumerate(axes):
            x = step(x, type, s[k], axis, norm)
        return returned(x, (), options, False)

    one, several = getattr(fft, name), getattr(fft, f"{name}n")
    over_one_axis.__name__, over_several_axes.__name__ = name, f"{name}n"
    samples = [
        lambda v: (one(v, 1), one(v), one(v, 3), one(v, 4)),
        lambda v: (one(v, 1, norm="ortho"), one(v, norm="ortho"), one(v, 3, 4, norm="forward")),
    ]
    composite(one, samples=samples)(over_one_axis)
    composite(several, samples=[lambda t: several(t, s=(4, 2))])(over_several_axes)


dct, dst = _trigonometric(fft.dct), _trigonometric(fft.dst)
for _op, _name in ((dct, "dct"), (dct, "idct"), (dst, "dst"), (dst, "idst")):
    _define(_op, _name)


def _define_hermitian(function: Any, default_axes: Any) -> None:
    """Conjugation turns these into the real transforms in the other direction."""
    inverse = function.__name__.startswith("i")

    def rule(
        x: Num, s: Any = None, axes: Any = default_axes, norm: Any = None, **options: Any
    ) -> Num:
        if inverse:
            return np.conj(fft.rfftn(x, s, axes, fourier.inverse_norm(norm), **options))
        return fft.irfftn(np.conj(x), s, axes, fourier.inverse_norm(norm), **options)

    rule.__name__ = function.__name__
    twist = 1.0 if inverse else 1.0 + 0.5j
    composite(function, samples=[lambda m: np.real(function(m * twist) * (1.0 + 2.0j))])(rule)


for _function in (fft.hfft2, fft.ihfft2):
    _define_hermitian(_function, (-2, -1))
for _function in (fft.hfftn, fft.ihfftn):
    _define_hermitian(_function, None)


def _hankel_factors(count: int, dln: Num, mu: Num, offset: Num, bias: Num) -> Num:
    """What the fast Hankel transform multiplies each Fourier mode by."""
    turns = 1j * (np.pi / (count * dln)) * np.arange(count // 2 + 1)
    upper, lower = (mu + 1 + bias) / 2, (mu + 1 - bias) / 2
    if any([x <= 0 and x == np.floor(x) for x in (upper, lower)]):
        raise NotImplementedError("this transform is singular; change the bias")
    ratios = special.loggamma(upper + turns) - special.loggamma(lower - turns)
    factors = np.exp(ratios + np.log(2.0) * bias + 2 * (np.log(2.0) - offset) * turns)
    is_last = 2 * np.arange(count // 2 + 1) == count
    return np.where(is_last, factors.real, factors)


def _hankel(x: Num, dln: Num, mu: Num, offset: Num, bias: Num, inverse: bool) -> Num:
    x = np.asarray(x)
    if x.dtype != np.float64:
        raise NotImplementedError("only float64 is supported")
    count = x.shape[-1]
    factors = _hankel_factors(count, dln, mu, offset, bias)
    logs = (np.arange(count) - (count - 1) / 2) * dln
    if inverse:
        modes = fft.rfft(x * np.exp(bias * (logs + offset))) / np.conj(factors)
        return fft.irfft(modes, count)[..., ::-1] * np.exp(bias * logs)
    modes = fft.rfft(x * np.exp(-bias * logs)) * factors
    return fft.irfft(modes, count)[..., ::-1] * np.exp(-bias * (logs + offset))


@standby(fft.fht, samples=[lambda p: fft.fht(p[1:], 0.3, 0.0)])
def _fht(a: Num, dln: Num, mu: Num, offset: Num = 0.0, bias: Num = 0.0) -> Num:
    return _hankel(a, dln, mu, offset, bias, inverse=False)


@standby(fft.ifht, samples=[lambda v: fft.ifht(v, 0.4, 0.5, 0.1, 0.2)])
def _ifht(A: Num, dln: Num, mu: Num, offset: Num = 0.0, bias: Num = 0.0) -> Num:
    return _hankel(A, dln, mu, offset, bias, inverse=True)
