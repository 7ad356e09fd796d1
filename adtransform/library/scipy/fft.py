"""SciPy's Fourier, cosine and sine transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft

from adtransform.library.numpy import fourier
from adtransform.library.numpy.fourier import along, checked_axis, resized, returned, scaling
from adtransform.primitives.base import Function, Linearity, Num, composite, constant, register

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
        mixes=fourier.along_axis,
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
