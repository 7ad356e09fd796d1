"""Filter design. The rest of it, such as `butter`, is read from SciPy's source."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from adtransform.ir import sizes
from adtransform.library.scipy.signal.filters import in_one_dtype
from adtransform.primitives.base import Function, Linearity, Num, constant, standby


def section_roots(z: Any, p: Any, pairing: Any, analog: bool) -> Any:
    """Which two zeros and which two poles SciPy puts in each section.

    The position -2 stands for a root at the origin that SciPy adds, and -1 for no root.
    """
    from scipy import signal

    sections = signal.zpk2sos(z, p, 1.0, pairing, analog=analog)
    chosen = np.empty((2, len(sections), 2), np.intp)
    for side, roots in enumerate((z, p)):
        leads = np.append(np.ones(len(roots) + 1), 0.0)
        tails = np.append(-roots, [0.0, 1.0])
        middles = np.outer(leads, tails) + np.outer(tails, leads)
        products = np.stack([np.outer(leads, leads), middles, np.outer(tails, tails)], axis=-1)
        barred = np.diag(np.arange(len(leads)) < len(roots))
        for k, section in enumerate(sections[:, 3 * side : 3 * side + 3]):
            misses = np.sum(np.abs(products - section), axis=-1)
            pair = np.array(divmod(np.argmin(np.where(barred, np.inf, misses)), len(leads)))
            used = pair[pair < len(roots)]
            barred[used] = barred[:, used] = True
            chosen[side, k] = np.where(pair < len(roots), pair, pair - len(leads))
    return chosen


_section_roots = Function(
    section_roots,
    shape=lambda z, p, **options: (2, sizes.unknown_length(), 2),
    dtype=lambda z, p, **options: np.intp,
    linearity=Linearity.FLAT,
    raises=True,
)


def _quadratics(roots: Num, chosen: Num) -> Num:
    leads, tails = 1.0 * (chosen != -1), np.concatenate([-roots, np.array([0.0, 1.0])])[chosen]
    middle = leads[:, 0] * tails[:, 1] + leads[:, 1] * tails[:, 0]
    return np.real(np.stack([leads[:, 0] * leads[:, 1], middle, tails[:, 0] * tails[:, 1]], axis=1))


@standby(
    signal.zpk2sos,
    samples=[lambda u: signal.zpk2sos(u[:1], np.array([1j, -1j, 0]) * u[2] + u[0] / 4, u[1])],
)
def _zpk2sos(z: Num, p: Num, k: Num, pairing: Any = None, *, analog: bool = False) -> Num:
    z, p = np.asarray(z) * np.float64(1.0), np.asarray(p) * np.float64(1.0)
    if np.ndim(z) != 1 or np.ndim(p) != 1 or np.ndim(k) != 0:
        raise NotImplementedError("the zeros and poles must be vectors, and the gain a number")
    if not (np.all(np.isfinite(z)) and np.all(np.isfinite(p))):
        raise NotImplementedError("the zeros and poles must be finite")
    if np.imag(k) != 0:
        raise ValueError("k must be real")
    chosen = _section_roots(z, p, pairing=constant(pairing), analog=constant(analog))
    gains = np.where(np.arange(chosen.shape[1]) == 0, np.real(k), 1.0)[:, None]
    return np.concatenate([gains * _quadratics(z, chosen[0]), _quadratics(p, chosen[1])], axis=1)


@standby(signal.lp2hp, samples=[lambda p: signal.lp2hp(p[:2], p[2:], p[0])[0]])
def _lp2hp(b: Num, a: Num, wo: Num = 1.0) -> Any:
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if b.ndim != 1 or a.ndim != 1 or np.ndim(wo) != 0 or np.result_type(a, b) == np.float32:
        raise NotImplementedError("the coefficients must be vectors of doubles, and wo a number")
    count = max(len(a), len(b))
    powers = float(wo) ** np.arange(count)
    return signal.normalize(*[np.pad(c[::-1], (0, count - len(c))) * powers for c in (b, a)])


def _substituted(coefficients: Num, degree: int, scale: Num) -> Num:
    """(z + 1) ** degree times a polynomial in scale * (z - 1) / (z + 1), by Horner's rule."""
    padded = np.pad(coefficients, (degree + 1 - len(coefficients), 0))
    power = 1.0 * (np.arange(degree + 1) == degree)
    total = padded[0] * power
    for k in range(1, degree + 1):  # rolling multiplies by z
        power = np.roll(power, -1) + power
        total = scale * (np.roll(total, -1) - total) + padded[k] * power
    return total


@standby(signal.bilinear, samples=[lambda p: signal.bilinear(p[:2], [1.0, 2.0, 3.0])[0]])
def _bilinear(b: Num, a: Num, fs: Num = 1.0) -> Any:
    b, a, _ = in_one_dtype(np.atleast_1d(b), np.atleast_1d(a), 1.0)
    if b.ndim != 1 or a.ndim != 1 or np.ndim(fs) != 0:
        raise ValueError("the coefficients must be vectors, and fs a number")
    if (b[0] == 0 and len(b) > len(a)) or (a[0] == 0 and len(a) > len(b)) or a[0] == b[0] == 0:
        raise NotImplementedError("the order would change with the leading coefficient, which is 0")
    degree = max(len(a), len(b)) - 1
    b, a = _substituted(b, degree, 2.0 * fs), _substituted(a, degree, 2.0 * fs)
    if a[0] == 0 or abs(b[0] / a[0]) <= 1e-14:
        raise NotImplementedError("SciPy would drop a leading coefficient, since it is about 0")
    return b / a[0], a / a[0]
