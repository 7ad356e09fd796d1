"""Discrete Fourier transforms. SciPy's have the same mathematics, and share these rules."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.library.numpy.shapes import its_axis
from adtransform.library.numpy.ufunc_options import store
from adtransform.primitives.base import Function, Linearity, Num, composite, constant


def along(axis: int, part: Any) -> tuple[Any, ...]:
    return (*(slice(None),) * axis, part)


def checked_axis(given: Any, rank: int) -> int:
    axis: int = constant(operator.index(given))
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return axis % rank


def resized(a: Num, n: Any, axis: int) -> Num:
    """In a rule: `a` cut, or padded with zeros, to `n` entries along an axis."""
    if n is None:
        return a
    n = operator.index(n)
    if n < 1:
        raise ValueError("invalid number of data points")
    padded = np.zeros((*a.shape[:axis], n, *a.shape[axis + 1 :]), a.dtype)
    common = along(axis, slice(min(n, a.shape[axis])))
    padded[common] = a[common]
    return padded


def inverse_norm(norm: Any) -> Any:
    """The norm under which the inverse transform scales as the forward one does under `norm`."""
    if constant(norm) not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"Invalid norm value {norm!r}")
    return norm if norm == "ortho" else "backward" if norm == "forward" else "forward"


def scaling(norm: Any) -> dict[str, Any]:
    return {} if norm is None or norm == "backward" else {"norm": constant(norm)}


def _with_length(shape: tuple[Any, ...], axis: int, length: Any) -> tuple[Any, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _half_shape(shape: tuple[Any, ...], axis: int, norm: Any = None) -> tuple[Any, ...]:
    n = shape[axis]
    return _with_length(shape, axis, n // 2 + 1 if isinstance(n, int) else sizes.unknown_length())


def _primitives(library: Any) -> tuple[Function, ...]:
    """fft, ifft, rfft and irfft along one non-negative axis, with no cutting or padding."""

    def linear(function: Any, transpose: Any, shape: Any = lambda shape, **_: shape) -> Function:
        def dtype(source: Any, *n: Any, axis: int, **norm: Any) -> Any:
            return function(np.ones(2, source), **norm).dtype

        return Function(
            function,
            shape=shape,
            dtype=dtype,
            linearity=Linearity.JOINT,
            transpose=(transpose,),
            mixes=its_axis,
            raises=True,
        )

    # A half spectrum's inner entries stand for two each, so the real transforms weigh them.
    def transposed_rfft(d: Num, a: Num, axis: int, norm: Any = None) -> Num:
        n, spectrum = a.shape[axis], np.conj(d)
        spectrum[along(axis, slice(1, (n + 1) // 2))] *= 0.5
        return irfft(spectrum, n, axis=axis, **scaling(inverse_norm(norm)))

    def transposed_irfft(d: Num, a: Num, n: int, axis: int, norm: Any = None) -> Num:
        spectrum = np.conj(rfft(np.real(d), axis=axis, **scaling(inverse_norm(norm))))
        spectrum[along(axis, slice(1, (n + 1) // 2))] *= 2.0
        return resized(spectrum, a.shape[axis], axis)

    # The matrices of the complex transforms are symmetric.
    fft: Function = linear(library.fft, lambda d, a, **attrs: fft(d, **attrs))
    ifft: Function = linear(library.ifft, lambda d, a, **attrs: ifft(d, **attrs))
    rfft = linear(library.rfft, transposed_rfft, _half_shape)
    irfft = linear(
        library.irfft, transposed_irfft, lambda shape, n, axis, **_: _with_length(shape, axis, n)
    )
    return fft, ifft, rfft, irfft


def lengths_and_axes(a: Num, s: Any, axes: Any) -> tuple[Any, Any]:
    """In a rule: the `s` and `axes` of a transform over several axes, an entry for each."""
    s, axes = (s,) if np.isscalar(s) else s, (axes,) if np.isscalar(axes) else axes
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    axes = tuple([checked_axis(axis, a.ndim) for axis in constant(axes)])
    if s is None:
        return (None,) * len(axes), axes
    if len(s) != len(axes):
        raise ValueError("shape and axes have different lengths")
    lengths = [a.shape[axis] if s[k] == -1 else s[k] for k, axis in enumerate(axes)]
    return tuple(lengths), axes


def returned(result: Num, extras: tuple[Any, ...], options: dict[str, Any], is_numpy: bool) -> Num:
    """In a rule: apply NumPy's `out`, or pass over SciPy's hints on how to compute."""
    for name in options:
        if name not in (("out",) if is_numpy else ("overwrite_x", "workers")):
            raise NotImplementedError(f"{name} is not supported")
    return store(extras[0] if extras else options.get("out"), result) if is_numpy else result


def define_transforms(library: Any) -> None:
    """Give rules to the transforms of np.fft or scipy.fft."""
    forward, inverse, forward_real, inverse_real = _primitives(library)
    is_numpy = library is np.fft

    def fft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        return forward(resized(a, n, axis), axis=axis, **scaling(norm))

    def ifft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        return inverse(resized(a, n, axis), axis=axis, **scaling(norm))

    def rfft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        return forward_real(resized(a, n, axis), axis=axis, **scaling(norm))

    def irfft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        n = 2 * (a.shape[axis] - 1) if n is None else operator.index(n)
        return inverse_real(a, n, axis=axis, **scaling(norm))

    def hfft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        return irfft(np.conj(a), n, axis, inverse_norm(norm))

    def ihfft(a: Num, n: Any, axis: int, norm: Any) -> Num:
        return np.conj(rfft(a, n, axis, inverse_norm(norm)))

    def over_one_axis(step: Any) -> None:
        def rule(
            a: Num, n: Any = None, axis: int = -1, norm: Any = None, *extras: Any, **options: Any
        ) -> Num:
            a = np.asarray(a)
            return returned(step(a, n, checked_axis(axis, a.ndim), norm), extras, options, is_numpy)

        function = getattr(library, step.__name__)
        rule.__name__ = f"{library.__name__}.{step.__name__}"
        twist = 1.0 if step in (rfft, ihfft) else 1.0 + 0.5j
        samples = [
            lambda v: _mixed(function(v * twist)),
            lambda m: _mixed(function(m * twist, 5, 0, "ortho")),
            lambda v: _mixed(function(v, n=4, norm="forward")),
        ]
        composite(function, samples=samples)(rule)

    def over_several_axes(name: str, default_axes: Any, last: Any, others: Any) -> None:
        def rule(
            a: Num,
            s: Any = None,
            axes: Any = default_axes,
            norm: Any = None,
            *extras: Any,
            **options: Any,
        ) -> Num:
            a = np.asarray(a)
            s, axes = lengths_and_axes(a, s, axes)
            if not axes:
                raise NotImplementedError("there must be an axis to transform")
            steps = [(others, s[k], axis) for k, axis in enumerate(axes[:-1])]
            final = (last, s[-1], axes[-1])
            for step, n, axis in (*steps, final) if gives_real else (final, *steps[::-1]):
                a = step(a, n, axis, norm)
            return returned(a, extras, options, is_numpy)

        function, gives_real = getattr(library, name), last is irfft
        rule.__name__ = f"{library.__name__}.{name}"
        samples = [
            lambda t: _mixed(function(t)),
            lambda m: _mixed(function(m, (2, 3), (1, 0), "ortho")),
        ]
        composite(function, samples=samples)(rule)

    for step in (fft, ifft, rfft, irfft, hfft, ihfft):
        over_one_axis(step)
    for last, others in ((fft, fft), (ifft, ifft), (rfft, fft), (irfft, ifft)):
        over_several_axes(f"{last.__name__}2", (-2, -1), last, others)
        over_several_axes(f"{last.__name__}n", None, last, others)


def _mixed(z: Num) -> Num:
    """For samples: a real value that depends on both parts."""
    return z.real + 2.0 * z.imag


define_transforms(np.fft)


def _rotated(x: Num, axes: Any, inverse: bool) -> Num:
    x = np.asarray(x)
    for axis in lengths_and_axes(x, None, axes)[1]:
        n = x.shape[axis]
        cut = n // 2 if inverse else n - n // 2
        rotated = np.empty_like(x)
        rotated[along(axis, slice(n - cut))] = x[along(axis, slice(cut, None))]
        rotated[along(axis, slice(n - cut, None))] = x[along(axis, slice(cut))]
        x = rotated
    return x


@composite(np.fft.fftshift, samples=[lambda m: np.fft.fftshift(m)])
def fftshift(x: Num, axes: Any = None) -> Num:
    return _rotated(x, axes, False)


@composite(np.fft.ifftshift, samples=[lambda m: np.fft.ifftshift(m, 1)])
def ifftshift(x: Num, axes: Any = None) -> Num:
    return _rotated(x, axes, True)


def _window_length(n: Any) -> int:
    if not isinstance(n, int | np.integer):
        raise ValueError("n should be an integer")
    if n < 1 or (isinstance(n, np.integer) and n.dtype.itemsize < 4):
        raise NotImplementedError("n must be positive, and of a type that NumPy's sums fit in")
    return operator.index(n)


@composite(np.fft.fftfreq, samples=[lambda s, n: np.fft.fftfreq(n + 1, s) * np.fft.fftfreq(4)])
def fftfreq(n: int, d: Num = 1.0) -> Num:
    n = _window_length(n)
    counts = np.arange(n)
    return np.where(counts > (n - 1) // 2, counts - n, counts) * (1.0 / (n * d))


@composite(np.fft.rfftfreq, samples=[lambda s, n: np.fft.rfftfreq(n, s)])
def rfftfreq(n: int, d: Num = 1.0) -> Num:
    n = _window_length(n)
    return np.arange(n // 2 + 1) * (1.0 / (n * d))
