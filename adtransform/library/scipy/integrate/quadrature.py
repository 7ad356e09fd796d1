"""Integrals of functions, by Leibniz's rule: integrate the slope, and add the ends and jumps."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adtransform.primitives.base import Num, composite
from adtransform.primitives.solvers import (
    UNKNOWN_JUMP,
    Callback,
    closed,
    crossing_slopes,
    jacobian_of,
    lent,
    may_move,
    outside,
    refuse_if,
    root_of,
    switches_of,
    tangent_rule,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.quadratures import fails_at, slope_integrals

_FAILS_AT_A_LIMIT = (
    "this integral's derivative needs the integrand at a limit that moves, and it raises there",
    "Change the variable of integration so that this limit is fixed.",
)


def _integrals(
    f: Callback, p: Num, a: Num, b: Num, values: Num,
    moves: tuple[bool, bool], source: Callback | None, options: Any,
) -> Num:  # fmt: skip
    """`values`, which are the integrals of f(t, p): a number or a vector.

    source: the user's integrand, if f is a derivative of it.
    """
    return values


@tangent_rule(_integrals)
def _leibniz(
    f: Callback, p: Num, d_p: Num, a: Num, d_a: Num, b: Num, d_b: Num, values: Num,
    moves: tuple[bool, bool], source: Callback | None, options: Any,
) -> tuple[Num, Num]:  # fmt: skip
    def slopes(t: Num, q: Num) -> Num:
        return jacobian_of(f, 1)(t, q).ravel()

    held, count, ends = stop_gradient(p), np.size(values) * len(p), _ends(a, b, moves)
    origin = f if source is None else source
    switches = switches_of(origin, 0.0, held, along=(0,), moving=(1,), kinks=source is not None)
    integrand, watch, no_key = lent(lambda t: f(t, held), 0.0), None, np.zeros(3, int)
    if switches is not None:
        record, level = switches
        watch = (
            integrand,
            lent(lambda log, t: record(log, t, held), None, 0.0),
            lent(lambda key, t: crossing_slopes(level, key, held, t), no_key, 0.0),
        )
    rims = np.zeros(np.shape(values)) if np.ndim(values) else 0.0
    for moving, sign, end, d_end in ((moves[0], -1.0, a, d_a), (moves[1], 1.0, b, d_b)):
        if moving and np.isfinite(end):
            (fails,) = outside(fails_at, integrand, stop_gradient(end), like=(True,))
            refuse_if(fails, _FAILS_AT_A_LIMIT)
            rims = rims + sign * f(float(end), p) * d_end
    found, sides, keys, is_unknown = outside(
        slope_integrals, lent(lambda t: slopes(t, held), 0.0), lent(lambda t: origin(t, held), 0.0),
        watch, *ends, count, options,
        like=(p, np.zeros((1, 2)), np.zeros((1, 3), int), True),
    )  # fmt: skip
    if switches is not None:
        refuse_if(is_unknown, UNKNOWN_JUMP)
        sides = stop_gradient(sides)
        for k in range(len(keys)):
            rims = rims + _jump_term(f, level, keys[k], sides[k, 0], sides[k, 1], p, d_p)
    found = _integrals(slopes, p, a, b, found, moves, origin, options)
    tangent = found.reshape((*np.shape(values), len(p))) @ d_p
    if moves[0] or moves[1] or switches is not None:
        tangent = tangent + rims
    return _integrals(f, p, a, b, values, moves, source, options), tangent


def _jump_term(
    f: Callback, level: Callback, key: Num, left: Num, right: Num, p: Num, d_p: Num
) -> Num:
    """A jump is the end of one piece and the start of the next."""
    place = root_of(lambda t, q: level(key, t, q), p, left)
    # As in quad, these are Python's floats, which compare differently with a float32.
    height = f(float(place), p) - f(float(right + (place - left)), p)
    return height * (crossing_slopes(level, key, p, left) @ d_p)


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
    weight: Any = None, wvar: Any = None, wopts: Any = None, maxp1: int = 50, limlst: int = 50,
    complex_func: bool = False,
) -> tuple[Any, ...]:  # fmt: skip
    if full_output or weight is not None or complex_func:
        raise NotImplementedError("quad's full_output, weight and complex_func have no rule")
    extra = args if isinstance(args, tuple) else (args,)
    a, b = float(a), float(b)
    (f,), p = closed((lambda t: float(func(t, *extra)), 0.0))
    moves = may_move(a), may_move(b)
    options = stop_gradient({"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points})
    integrand = lent(lambda t: f(t, None), 0.0)
    value, error = outside(
        integrate.quad, integrand, *_ends(a, b, moves), **options, like=(0.0, 0.0)
    )
    return float(_integrals(f, p, a, b, value, moves, None, options)), error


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
