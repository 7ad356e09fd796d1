"""Recursive filters, and their states.

SciPy's `decimate` and `cspline1d` are read from their source, which calls these.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import signal

from adtransform.library.numpy.shapes import axis_number
from adtransform.library.scipy.signal.convolution import region
from adtransform.primitives.base import Function, Num, composite, constant, standby


def _filter_tangent(position: int, d: Num, y: Num, b: Num, a: Num, x: Num) -> Num:
    # As power series, a * y = b * x.
    if position == 2:
        return _filter(b, a, d)
    source = _filter(np.ones(1, a.dtype), a, -y if position else x)
    taps = d[(None,) * (x.ndim - 1)] if x.ndim > 1 else d
    return region(source, taps, *[0] * x.ndim, *x.shape, method="direct")


def _filter_by_loops(b: Num, a: Num, x: Num) -> Num:
    if x.ndim > 1 or len(b) == 0 or a[0] == 0:
        return _filter(b, a, x)
    y = np.zeros(len(x), np.result_type(b, a, x))
    for k in range(len(x)):
        total = y[k]
        for j in range(min(len(b), k + 1)):
            total += b[j] * x[k - j]
        for j in range(1, min(len(a), k + 1)):
            total -= a[j] * y[k - j]
        y[k] = total / a[0]
    return y


_filter: Function = Function(
    signal.lfilter,
    shape=lambda b, a, x: x,
    dtype=np.result_type,
    jvp=_filter_tangent,
    transpose=(None, None, lambda d, b, a, x: _filter(b, a, d[..., ::-1])[..., ::-1]),
    native=_filter_by_loops,
    raises=True,
)


def _product(taps: Num, x: Num, start: int, length: int) -> Num:
    """Part of the convolution along the last axis."""
    corner, shape = (0,) * (x.ndim - 1), x.shape[:-1]
    kernel = taps[(None,) * (x.ndim - 1)] if x.ndim > 1 else taps
    return region(x, kernel, *corner, start, *shape, length, method="direct")


def _resumed(b: Num, a: Num, x: Num, state: Num) -> tuple[Num, Num]:
    """The output and the last state. As power series, a * y = b * x + a[0] * state."""
    count, order = x.shape[-1], state.shape[-1]
    if count == 0 or order == 0:
        raise NotImplementedError("neither the signal nor the state may be empty")
    start = np.zeros((*x.shape[:-1], count + order), x.dtype)
    start[..., :order] = state
    y = _filter(b, a, x) + _filter(a[:1], a, start[..., :count])
    # What is left of that equation beyond the signal's end is the next state.
    recent = min(count, order)
    rest = _product(b, x[..., count - recent :], recent, order)
    rest = rest - _product(a, y[..., count - recent :], recent, order)
    return y, start[..., count:] + rest / a[0]


def in_one_dtype(*arrays: Num) -> Any:
    dtype = np.result_type(*[np.asarray(each) for each in arrays])
    if dtype.kind not in "fc":
        raise NotImplementedError("one of the inputs must be floating-point")
    return [np.asarray(each, dtype) for each in arrays]


@composite(
    signal.lfilter,
    samples=[
        lambda u, p, v: signal.lfilter(u, p[:2], v),
        lambda s, m: signal.lfilter([s], [1, s - 1], m, axis=0),
        lambda v: signal.lfilter(v[:3], v[2:4], v, zi=v[3:]),
    ],
)
def _lfilter(b: Num, a: Num, x: Num, axis: int = -1, zi: Num = None) -> Any:
    b, a = np.array(b, copy=None, ndmin=1), np.array(a, copy=None, ndmin=1)
    b, a, x, *states = in_one_dtype(b, a, x, *(() if zi is None else (zi,)))
    if zi is None:
        if axis_number(axis, x.ndim) == x.ndim - 1:
            return _filter(b, a, x)
        return np.swapaxes(_filter(b, a, np.swapaxes(x, axis, -1)), axis, -1)
    axis = axis_number(axis, x.ndim)
    if states[0].ndim != x.ndim or states[0].shape[axis] != max(len(a), len(b)) - 1:
        raise ValueError("Unexpected shape for zi")
    y, state = _resumed(b, a, np.swapaxes(x, axis, -1), np.swapaxes(states[0], axis, -1))
    return np.swapaxes(y, axis, -1), np.swapaxes(state, axis, -1)


def _steady_state(b: Num, a: Num) -> Num:
    """For coefficients of one length along the last axis, the state after a long run of ones."""
    total = np.sum(a, axis=-1, keepdims=True)
    if np.any(total == 0) or np.any(a[..., 0] == 0):
        raise NotImplementedError("the filter must have a steady state, and a[0] must not be 0")
    terms = (b - np.sum(b, axis=-1, keepdims=True) / total * a) / a[..., :1]
    return np.cumsum(terms[..., :0:-1], axis=-1)[..., ::-1]


@standby(signal.lfilter_zi, samples=[lambda v: signal.lfilter_zi(v[:2], v[2:])])
def _lfilter_zi(b: Num, a: Num) -> Num:
    b, a = in_one_dtype(np.atleast_1d(b), np.atleast_1d(a))
    count = max(len(a), len(b))
    if b.ndim != 1 or a.ndim != 1 or count < 2:
        raise ValueError("the coefficients must be vectors, and one must have two or more")
    return _steady_state(np.pad(b, (0, count - len(b))), np.pad(a, (0, count - len(a))))


def _require_sections(sos: Num) -> None:
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError("sos must be shape (n_sections, 6)")


@standby(signal.sosfilt_zi, samples=[lambda t: signal.sosfilt_zi(t.reshape(2, 6))])
def _sosfilt_zi(sos: Num) -> Num:
    (sos,) = in_one_dtype(sos)
    _require_sections(sos)
    states = _steady_state(sos[:, :3], sos[:, 3:])
    gains = np.sum(sos[:-1, :3], axis=1) / np.sum(sos[:-1, 3:], axis=1)
    return np.concatenate([states[:1], states[1:] * np.cumprod(gains)[:, None]])


def _sections(sos: Num) -> tuple[Num, Num]:
    """Their numerators and denominators. The leading ones are fixed, and get no derivative."""
    _require_sections(sos)
    if not np.all(sos[:, 3] == 1):
        raise ValueError("sos[:, 3] should be all ones")
    if len(sos) == 0:
        raise NotImplementedError("there must be a section")
    return sos[:, :3], np.where(np.arange(3) == 0, 1.0, sos[:, 3:])


def _cascade(b: Num, a: Num, x: Num) -> Num:
    for k in range(len(b)):
        x = _filter(b[k], a[k], x)
    return x


@standby(
    signal.sosfilt,
    samples=[lambda v: signal.sosfilt([[v[0], 0.3, 0.2, 1, v[3], 0.1], [1, 2, 1, 1, 0, v[4]]], v)],
)
def _sosfilt(sos: Num, x: Num, axis: int = -1, zi: Num = None) -> Any:
    sos, x, *given = in_one_dtype(np.atleast_2d(sos), x, *(() if zi is None else (zi,)))
    (b, a), axis = _sections(sos), axis_number(axis, x.ndim)
    y = np.swapaxes(x, axis, -1)
    if zi is None:
        return np.swapaxes(_cascade(b, a, y), axis, -1)
    if given[0].shape != (len(sos), *x.shape[:axis], 2, *x.shape[axis + 1 :]):
        raise ValueError("Invalid zi shape")
    states = np.swapaxes(given[0], axis + 1, -1)
    last = np.empty(states.shape, x.dtype)
    for k in range(len(sos)):
        y, last[k] = _resumed(b[k], a[k], y, states[k])
    return np.swapaxes(y, axis, -1), np.swapaxes(last, axis + 1, -1)


def _both_ways(b: Num, a: Num, x: Num, axis: int, padtype: Any, margin: int) -> Num:
    """Run a cascade forwards and then backwards, each time from its steady state."""
    if constant(padtype) not in ("odd", "even", "constant", None):
        raise ValueError("padtype must be 'even', 'odd', 'constant', or None.")
    axis, margin = axis_number(axis, x.ndim), 0 if padtype is None else operator.index(margin)
    x, totals = np.swapaxes(x, axis, -1), np.sum(a, axis=1)
    count = x.shape[-1]
    if count <= margin:
        raise ValueError("The length of the input vector x must be greater than padlen")
    if margin < 0 or np.any(totals == 0) or np.any(a[:, 0] == 0):
        raise NotImplementedError("the filter must have a steady state, and padlen be 0 or more")
    steps = np.arange(1, margin + 1) * int(padtype != "constant")
    before, after = x[..., steps[::-1]], x[..., count - 1 - steps]
    if padtype == "odd":
        before, after = 2 * x[..., :1] - before, 2 * x[..., -1:] - after
    y, gain = np.concatenate([before, x, after], axis=-1), np.prod(np.sum(b, axis=1) / totals)
    for _ in (0, 1):
        y = (_cascade(b, a, y - y[..., :1]) + gain * y[..., :1])[..., ::-1]
    return np.swapaxes(y[..., margin : margin + count], axis, -1)


@standby(signal.filtfilt, samples=[lambda v: signal.filtfilt([0.4, 0.3], [1, -0.2], v, padlen=2)])
def _filtfilt(
    b: Num,
    a: Num,
    x: Num,
    axis: int = -1,
    padtype: Any = "odd",
    padlen: Any = None,
    method: str = "pad",
    irlen: Any = None,
) -> Num:
    b, a, x = in_one_dtype(np.atleast_1d(b), np.atleast_1d(a), x)
    taps = max(len(a), len(b))
    if constant(method) != "pad" or b.ndim != 1 or a.ndim != 1 or taps < 2:
        raise NotImplementedError('only method="pad" is supported, for a filter with a state')
    return _both_ways(b[None], a[None], x, axis, padtype, 3 * taps if padlen is None else padlen)


@standby(
    signal.sosfiltfilt,
    samples=[lambda v: signal.sosfiltfilt([[0.4, 0.3, 0.2, 1, -0.2, 0.1]], v, padtype=None)],
)
def _sosfiltfilt(sos: Num, x: Num, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Num:
    sos, x = in_one_dtype(np.atleast_2d(sos), x)
    b, a = _sections(sos)
    if padlen is None:
        padlen = 3 * (2 * len(sos) + 1 - min(np.sum(b[:, 2] == 0), np.sum(a[:, 2] == 0)))
    return _both_ways(b, a, x, axis, padtype, padlen)
