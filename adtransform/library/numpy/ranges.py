"""Evenly spaced values, and grids of them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from adtransform.ir import sizes
from adtransform.ir.sizes import Size
from adtransform.library.numpy.creation import as_shape, number, with_dtype
from adtransform.library.numpy.shapes import along_axis, axis_number
from adtransform.primitives.base import Function, Linearity, Num, composite


def _start_stop_step(bounds: tuple[Any, ...]) -> tuple[Any, ...]:
    return (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]


def _arange_shape(*bounds: Size, dtype: Any = None) -> tuple[Size]:
    start, stop, step = _start_stop_step(bounds)
    if step in (1, -1):
        return (sizes.clipped(sizes.multiply(sizes.subtract(stop, start), step)),)
    if all(isinstance(bound, int) for bound in bounds) and step:
        return (len(range(start, stop, step)),)
    return (sizes.unknown_length(),)


def _arange_dtype(*bounds: Any, dtype: Any = None) -> Any:
    return np.result_type(np.intp, *bounds) if dtype is None else dtype


def _arange_jvp(position: int, d: Num, result: Num, *bounds: Num, dtype: Any = None) -> Num:
    if position == 2:
        return d * np.arange(len(result))
    # The stop only decides how many values there are.
    return np.full(len(result), d) if position == 0 and len(bounds) > 1 else None


def _arange_by_loop(*bounds: Num, dtype: Any = None) -> Num:
    start, stop, step = _start_stop_step(bounds)
    implied = np.result_type(np.intp, *[np.result_type(bound) for bound in bounds])
    if step == 0:
        raise ZeroDivisionError
    count = (
        len(range(start, stop, step)) if implied.kind == "i" else math.ceil((stop - start) / step)
    )
    values = np.empty(max(count, 0), implied if dtype is None else dtype)
    # NumPy rounds the first two values to the dtype, and steps by their difference.
    first = values.dtype.type(start)
    stride = values.dtype.type(start + step) - first
    for k in range(len(values)):
        values[k] = first + values.dtype.type(k) * stride
    return values


arange = Function(
    np.arange, shape=_arange_shape, dtype=_arange_dtype, jvp=_arange_jvp, native=_arange_by_loop
)


@composite(
    np.arange,
    samples=[
        lambda s, n: s * np.arange(n) + np.arange(n, 0, -1) * np.arange(1, 2 * n, 2, dtype=float),
        lambda s, r: np.arange(s, 9.0, r) ** 2 * np.sum(np.arange(r)),
    ],
)
def _arange(start: Num = None, stop: Num = None, step: Num = None, dtype: Any = None) -> Num:
    if start is None or stop is None:
        start, stop = None, start if stop is None else stop
    given: tuple[Num, ...]
    if step is None:
        given = (stop,) if start is None else (start, stop)
    else:
        given = (0 if start is None else start, stop, step)
    bounds = [number(bound) for bound in given]
    if np.result_type(*bounds).kind == "c" or max([np.ndim(bound) for bound in bounds]) > 0:
        raise NotImplementedError("the bounds must be real numbers")
    return arange(*bounds) if dtype is None else arange(*bounds, dtype=np.dtype(dtype))


def _spaced(start: Num, stop: Num, num: int, endpoint: bool = True) -> Num:
    """np.linspace along a new first axis."""
    if num < 0:
        raise ValueError("Number of samples must be non-negative.")
    dtype = np.result_type(start, stop, 1.0)
    first, last = np.asarray(start, dtype)[()], np.asarray(stop, dtype)[()]
    step = (last - first) / max(num - 1 if endpoint else num, 1)
    counts = np.arange(num, dtype=dtype)[(slice(None),) + (None,) * step.ndim]
    values = counts * step + first
    if endpoint and num > 1:
        values[-1] = last
    return values


linspace: Function = Function(
    np.linspace,
    shape=lambda start, stop, num, **options: (num,),
    linearity=Linearity.JOINT,
    transpose=(
        lambda d, start, stop, num, **options: np.sum(d * linspace(1.0, 0.0, num, **options)),
        lambda d, start, stop, num, **options: np.sum(d * linspace(0.0, 1.0, num, **options)),
    ),
    native=_spaced,
)


@composite(
    np.linspace,
    samples=[
        lambda s, r, n: np.linspace(s, r, n) ** 2 * np.linspace(0, s, n, endpoint=False),
        lambda u, r: np.linspace(u, r, 4, axis=-1) ** 2,
        lambda s: np.linspace(s, 3, 4, retstep=True),
    ],
)
def _linspace(
    start: Num,
    stop: Num,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Num:
    start, stop, num = number(start), number(stop), operator.index(num)
    if np.ndim(start) or np.ndim(stop):
        values = np.moveaxis(_spaced(start, stop, num, endpoint), 0, axis)
    elif endpoint:
        values = linspace(start, stop, num)
    else:
        values = linspace(start, stop, num, endpoint=False)
    axis_number(axis, values.ndim)
    if dtype is not None:
        values = with_dtype(np.floor(values) if np.dtype(dtype).kind in "iu" else values, dtype)
    if not retstep:
        return values
    intervals = num - 1 if endpoint else num
    span = np.subtract(stop, start)
    return values, span / intervals if intervals > 0 else span * math.nan


@composite(np.logspace, samples=[lambda s, r: np.logspace(-s, s, 4, base=r)])
def _logspace(
    start: Num,
    stop: Num,
    num: int = 50,
    endpoint: bool = True,
    base: Num = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Num:
    if np.ndim(base):
        raise NotImplementedError("an array of bases is not supported")
    return with_dtype(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@composite(np.geomspace, samples=[lambda s, r: np.geomspace(s, r, 4) * np.geomspace(-r, -9, 4)])
def _geomspace(
    start: Num, stop: Num, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Num:
    if np.iscomplexobj(start) or np.iscomplexobj(stop):
        raise NotImplementedError("complex bounds are not supported")
    start, stop = np.asarray(start, float)[()], np.asarray(stop, float)[()]
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(start)
    values = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    if num > 0:
        values[0] = start
    if endpoint and num > 1:
        values[-1] = stop
    return with_dtype(np.moveaxis(values, 0, axis), dtype)


@composite(
    np.meshgrid,
    samples=[
        lambda u, v: np.meshgrid(u, v),
        lambda u, v: np.meshgrid(u, v, [1.0, 2.0], indexing="ij", sparse=True),
    ],
)
def _meshgrid(*vectors: Num, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    rank = len(vectors)
    axes = (1, 0, *range(2, rank)) if indexing == "xy" and rank > 1 else tuple(range(rank))
    flat = [np.asarray(v) if np.ndim(v) == 1 else np.reshape(v, -1) for v in vectors]
    lines = [along_axis(vector, axis, rank) for vector, axis in zip(flat, axes)]
    if sparse:
        return tuple([line.copy() for line in lines]) if copy else lines
    shape = [len(flat[axis]) for axis in axes]
    return tuple([np.full(shape, line) if copy else np.broadcast_to(line, shape) for line in lines])


@composite(
    np.indices, samples=[lambda m: m * np.indices(m.shape) + np.indices((2, 3), sparse=True)[1]]
)
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    vectors = [with_dtype(np.arange(length), dtype) for length in as_shape(dimensions)]
    grids = np.meshgrid(*vectors, indexing="ij", sparse=sparse)
    return grids if sparse else np.stack(grids)


@composite(np.fromfunction, samples=[lambda s: np.fromfunction(lambda i, j: s**i * j, (2, 3))])
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    vectors = [np.arange(length, dtype=dtype) for length in as_shape(shape)]
    return function(*np.meshgrid(*vectors, indexing="ij"), **kwargs)


def values_of_slice(key: slice) -> Num:
    """In a rule: what a slice stands for in np.r_. An imaginary step counts points."""
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return np.linspace(start, key.stop, int(abs(key.step)))
    return np.arange(start, key.stop, key.step)


def _grid_vectors(keys: tuple[slice, ...]) -> list[Num]:
    vectors = [values_of_slice(key) for key in keys]
    dtype = np.result_type(*vectors)
    return [with_dtype(vector, dtype) for vector in vectors]


@composite(np.mgrid, samples=[lambda s, n: np.mgrid[0:n, s:2:4j] ** 2 * np.mgrid[0:s:4j]])
def _mgrid(key: Any) -> Num:
    if isinstance(key, slice):
        return values_of_slice(key)
    return np.stack(np.meshgrid(*_grid_vectors(key), indexing="ij"))


@composite(np.ogrid, samples=[lambda s, n: np.ogrid[0:n, s:2:4j]])
def _ogrid(key: Any) -> Any:
    if isinstance(key, slice):
        return values_of_slice(key)
    return np.meshgrid(*_grid_vectors(key), indexing="ij", sparse=True)


def _vander_by_loops(x: Num, count: int, increasing: bool) -> Num:
    powers = np.empty((len(x), count), np.result_type(x, np.intp))
    for row in range(len(x)):
        power = powers.dtype.type(1)
        for k in range(count):
            powers[row, k if increasing else count - 1 - k] = power
            power *= x[row]
    return powers


def _vander_jvp(d: Num, powers: Num, x: Num, count: int, increasing: bool) -> Num:
    exponents = np.arange(1, count, dtype=powers.dtype)
    constant = np.zeros((len(x), min(count, 1)), powers.dtype)
    if increasing:
        return np.concatenate([constant, d[:, None] * (exponents * powers[:, :-1])], axis=1)
    return np.concatenate([d[:, None] * (exponents[::-1] * powers[:, 1:]), constant], axis=1)


vander = Function(
    np.vander,
    shape=lambda x, count, increasing: (*x, count),
    dtype=lambda x, count, increasing: np.result_type(x, np.intp),
    jvp=(_vander_jvp,),
    native=_vander_by_loops,
    by_rows=True,
)


@composite(np.vander, samples=[lambda u: np.vander(u), lambda v, n: np.vander(v, n, True)])
def _vander(x: Num, N: int | None = None, increasing: bool = False) -> Num:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count = len(x) if N is None else operator.index(N)
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return vander(x, count, increasing=True) if increasing else vander(x, count, increasing=False)
