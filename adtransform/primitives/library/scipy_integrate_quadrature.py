"""Integrals of functions, by Leibniz's rule: integrate the slope, and add the moving ends."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adtransform.primitives.base import Num, composite
from adtransform.primitives.solvers import (
    Callback,
    closed,
    jacobian_of,
    lent,
    may_move,
    outside,
    tangent_rule,
)
from adtransform.primitives.steering import stop_gradient


def integrate_entries(function: Any, a: Any, b: Any, count: int, options: Any) -> tuple[Any]:
    """quad on each entry of a vector. They ask for much the same points, so those are shared."""
    import functools

    from scipy.integrate import quad

    shared, integrals = functools.cache(function), np.empty(count)
    for k in range(count):
        value, error, _, *complaint = quad(lambda t: shared(t)[k], a, b, full_output=1, **options)  # noqa: B023
        is_lost = complaint and error > 1e-4 * abs(value) + options["epsabs"]
        integrals[k] = np.nan if is_lost else value
    return (integrals,)


def _integrals(
    f: Callback, p: Num, a: Num, b: Num, values: Num, moves: tuple[bool, bool], options: Any
) -> Num:
    """`values`, which are the integrals of f(t, p): a number or a vector."""
    return values


@tangent_rule(_integrals)
def _leibniz(
    f: Callback, p: Num, d_p: Num, a: Num, d_a: Num, b: Num, d_b: Num,
    values: Num, moves: tuple[bool, bool], options: Any,
) -> tuple[Num, Num]:  # fmt: skip
    def slopes(t: Num, q: Num) -> Num:
        return jacobian_of(f, 1)(t, q).ravel()

    held, count = stop_gradient(p), np.size(values) * len(p)
    integrand = lent(lambda t: slopes(t, held), 0.0)
    (found,) = outside(integrate_entries, integrand, *_ends(a, b, moves), count, options, like=(p,))
    found = _integrals(slopes, p, a, b, found, moves, options)
    tangent = found.reshape((*np.shape(values), len(p))) @ d_p
    if moves[0]:
        tangent = tangent - f(a, p) * d_a
    if moves[1]:
        tangent = tangent + f(b, p) * d_b
    return _integrals(f, p, a, b, values, moves, options), tangent


def _ends(a: Num, b: Num, moves: tuple[bool, bool]) -> tuple[Num, Num]:
    return stop_gradient(a) if moves[0] else a, stop_gradient(b) if moves[1] else b


@composite(
    integrate.quad,
    samples=[
        lambda s, r: integrate.quad(lambda t: np.sin(r * t * t), s, r)[0],
        lambda u: integrate.quad(lambda t, c: np.exp(-t) * np.polyval(c, t), 0, np.inf, (u,))[0],
    ],
)
def _quad(
    func: Callback, a: Num, b: Num, args: Any = (), full_output: int = 0,
    epsabs: Num = 1.49e-8, epsrel: Num = 1.49e-8, limit: int = 50, points: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    if full_output:
        raise NotImplementedError("quad's full_output is not supported")
    extra = args if isinstance(args, tuple) else (args,)
    a, b = float(a), float(b)
    (f,), p = closed((lambda t: float(func(t, *extra)), 0.0))
    moves, held = (may_move(a), may_move(b)), stop_gradient(p)
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": stop_gradient(points)}
    integrand = lent(lambda t: f(t, held), 0.0)
    value, error = outside(
        integrate.quad, integrand, *_ends(a, b, moves), **options, like=(0.0, 0.0)
    )
    return float(_integrals(f, p, a, b, value, moves, options)), error


@composite(
    integrate.dblquad,
    samples=[lambda s: integrate.dblquad(lambda y, x: np.cos(s * x * y), 0, s, 0, lambda x: x)[0]],
)
def _dblquad(
    func: Callback, a: Num, b: Num, gfun: Any, hfun: Any, args: Any = (),
    epsabs: Num = 1.49e-8, epsrel: Num = 1.49e-8,
) -> tuple[Any, ...]:  # fmt: skip
    def across(x: Num) -> Num:
        low, high = (end(x) if callable(end) else end for end in (gfun, hfun))
        return _quad(func, low, high, (x, *args), 0, epsabs, epsrel)[0]

    return _quad(across, a, b, (), 0, epsabs, epsrel)
