"""Initial value problems, by their forward sensitivities.

With y' = f(t, y, p), the slopes S = dy/dp obey S' = f_y S + f_p. The user's method integrates
those beside the state. Where f jumps at a time that moves by dt, S gains (f before - f after) dt.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.solvers import (
    UNKNOWN_JUMP,
    Callback,
    Result,
    closed,
    guide,
    jacobian_of,
    lent,
    may_move,
    outside,
    refuse_if,
    switches_of,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.crossings import noting
from adtransform.runtime.sensitivities import sensitivities_at

_ODEINT_TOLERANCE = 1.49012e-8


def solve_ivp_fields(rate: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.integrate import solve_ivp

    visited: list[float] = []
    found = solve_ivp(noting(rate, visited), *args, **kwargs)
    states = np.reshape(found.y, (len(args[1]), len(found.t)))
    times = np.asarray(found.t, float)
    return times, states, np.array(visited, float), found.success, found.status, found


def odeint_fields(rate: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.integrate import odeint

    visited: list[float] = []
    states, report = odeint(noting(rate, visited), *args, full_output=True, tfirst=True, **kwargs)
    success = "successful" in report["message"] or not visited
    return states.T, np.array(visited, float), success, report


def _solution(
    rate: Callback, start: Callback, p: Num, times: Num, states: Num,
    times_move: bool, source: Callback | None, leap: Callback | None, options: Any,
) -> Num:  # fmt: skip
    """`states`, which solve y' = rate(t, y, p) from (t0, y0) = start(p), a column for each time.

    source: the user's rate, if this system already holds sensitivities.
    leap:   what those gain at a jump.
    """
    return states


@tangent_rule(_solution)
def _sensitivities(
    rate: Callback, start: Callback, p: Num, d_p: Num, times: Num, d_times: Num, states: Num,
    times_move: bool, source: Callback | None, leap: Callback | None, options: Any,
) -> tuple[Num, Num]:  # fmt: skip
    count = len(states)

    def both_rates(t: Num, both: Num, q: Num) -> Num:
        y, slopes = both[:count], both[count:].reshape(count, len(q))
        in_y, in_q = jacobian_of(rate, (1, 2))(t, y, q)
        return np.concatenate([rate(t, y, q), (in_y @ slopes + in_q).ravel()])

    def both_starts(q: Num) -> tuple[Num, Num]:
        (t0, y0), (d_t0, d_y0) = start(q), jacobian_of(start)(q)
        return t0, np.concatenate([y0, (d_y0 - np.outer(rate(t0, y0, q), d_t0)).ravel()])

    def origin(t: Num, both: Num, q: Num) -> Num:
        return (rate if source is None else source)(t, both[:count], q)

    held, moments = stop_gradient(p), stop_gradient(times) if times_move else times
    t0, first = both_starts(held)
    kinks, watch, both_leap = source is not None, None, None
    switches = switches_of(origin, 0.0, first, held, along=(0, 1), moving=(1, 2), kinks=kinks)
    if switches is not None:
        record, level = switches
        both_leap = _sensitivity_leap(rate, level, leap, count, options["fixed_start"])
        sides = (0.0, 0.0, first, first)
        watch = (
            lent(lambda log, t, both: record(log, t, both, held), None, 0.0, first),
            lent(lambda *args: both_leap(*args, held), np.zeros(3, int), *sides, 0.0, first),
        )
    rates = lent(lambda t, both: both_rates(t, both, held), 0.0, first)
    both, atol, is_unknown = outside(
        sensitivities_at, rates, watch, t0, first, moments, stop_gradient(states), held, options,
        like=(states, p, True),
    )  # fmt: skip
    if switches is not None:
        refuse_if(is_unknown, UNKNOWN_JUMP)
    larger = {**options, "atol": atol}
    both = _solution(both_rates, both_starts, p, times, both, times_move, origin, both_leap, larger)
    tangent = d_p @ both[count:].reshape(count, len(p), len(times))
    states = _solution(rate, start, p, times, states, times_move, source, leap, options)
    if times_move:
        speeds = np.zeros(states.shape)
        for k in range(len(times)):
            speeds[:, k] = rate(times[k], states[:, k].copy(), p)
        tangent = tangent + speeds * d_times
    return states, tangent


def _sensitivity_leap(
    rate: Callback, level: Callback, leap: Callback | None, count: int, fixed_start: Num
) -> Any:
    """What a state and its sensitivities gain at a jump, the level's slopes, and its speeds.

    The sides are held constant, and only choose between the rate's two formulas.
    """

    def both_leap(
        key: Num, left: Num, right: Num, on_left: Num, on_right: Num, t: Num, both: Num, q: Num
    ) -> tuple[Num, Num, Num, Num]:
        def gain(t: Num, y: Num, q: Num) -> Num:
            assert leap is not None
            return leap(key, left, right, on_left[:count], on_right[:count], t, y, q)[0]

        y, slopes = both[:count], both[count:].reshape(count, len(q))
        gained = np.zeros(count) if leap is None else gain(t, y, q)
        before = rate(t, y.copy(), q)
        after = rate(right + (t - left), on_right[:count] + (y - on_left[:count]) + gained, q)
        in_t, in_y, in_q = jacobian_of(level, (1, 2, 3))(key, t, y, q)
        speed, shifts = in_t + in_y @ before, in_y @ slopes + in_q
        # A state that starts at rest on a switch leaves it at once, whatever q is.
        delays = -shifts / np.where((left == fixed_start) & (shifts == 0), 1.0, speed)
        change = np.outer(before - after, delays)
        if leap is not None:
            by_t, by_y, by_q = jacobian_of(gain, (0, 1, 2))(t, y, q)
            change += np.outer(by_t + by_y @ before, delays) + by_y @ slopes + by_q
        return np.concatenate([gained, change.ravel()]), in_y, speed, in_t + in_y @ after

    return both_leap


def _problem(function: Callback, t0: Num, y0: Num) -> tuple[Callback, Callback, Num, Num]:
    """The rate and the start as functions of p, then p, and the start that is held constant."""
    if np.iscomplexobj(y0):
        raise NotImplementedError("the state must be real")
    y0 = np.asarray(y0, float)

    def rate(t: Num, y: Num) -> Num:
        return np.broadcast_to(np.asarray(function(t, y), float), y.shape).copy()

    (closed_rate, start), p = closed((rate, 0.0, y0), (lambda: (t0, y0),))
    return closed_rate, start, p, start(stop_gradient(p))


@composite(
    integrate.solve_ivp,
    samples=[
        lambda s, u: integrate.solve_ivp(
            lambda t, y: [y[1], -s * np.sin(y[0]), t], (0, s), u, "DOP853", rtol=1e-12, atol=1e-12
        ).y[:, -1],
    ],
)
def _solve_ivp(
    fun: Callback, t_span: Any, y0: Num, method: Any = "RK45", t_eval: Num = None,
    dense_output: bool = False, events: Any = None, vectorized: bool = False, args: Any = None,
    **options: Any,
) -> Result:  # fmt: skip
    if events is not None:
        raise NotImplementedError("solve_ivp's events have no rule")
    if np.ndim(y0) != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    extra, (t0, t1) = () if args is None else args, map(float, t_span)

    def function(t: Num, y: Num) -> Num:
        return np.ravel(fun(t, y[:, None], *extra)) if constant(vectorized) else fun(t, y, *extra)

    rate, start, p, (first, state) = _problem(function, t0, y0)
    given = {
        name: guide(value, extra, 0.0, state) if name == "jac" else stop_gradient(value)
        for name, value in options.items()
    }
    wanted = None if t_eval is None else np.asarray(t_eval, float)
    times_move = may_move(t0) or may_move(t1) if wanted is None else may_move(wanted)
    times, states, visited, success, status, report = outside(
        solve_ivp_fields,
        lent(lambda t, y: rate(t, y, None), 0.0, state),
        (first, stop_gradient(t1) if times_move or wanted is not None else t1),
        state,
        method,
        stop_gradient(wanted) if times_move else wanted,
        dense_output,
        **given,
        like=(np.zeros(1), np.zeros((1, 1)), np.zeros(1), True, 0, None),
    )
    if times_move and wanted is not None:
        times = wanted[: len(times)].copy()
    elif times_move:  # the solver's own steps count as constants
        times[0] = t0
        if success:
            times[-1] = t1
    kept = {"method": method, "stops": None, "visited": visited, "success": True}
    kept["fixed_start"] = np.nan if may_move(t0) else t0
    for name, default in (("rtol", 1e-3), ("atol", 1e-6), ("max_step", None), ("first_step", None)):
        kept[name] = given.get(name, default)
    states = _solution(rate, start, p, times, states, times_move, None, None, kept)
    return Result(tied(report, p, times), t=times, y=states, success=success, status=status)


@composite(
    integrate.odeint,
    samples=[
        lambda s, u: integrate.odeint(
            lambda y, t, k: -k * y * y, u * u, np.array([0.1, s, 1.0]), (s,), rtol=1e-13, atol=1e-13
        ),
    ],
)
def _odeint(
    func: Callback, y0: Num, t: Num, args: Any = (), Dfun: Any = None, col_deriv: int = 0,
    full_output: int = 0, ml: Any = None, mu: Any = None, rtol: Num = None, atol: Num = None,
    tcrit: Num = None, h0: Num = 0.0, hmax: Num = 0.0, hmin: Num = 0.0, ixpr: int = 0,
    mxstep: int = 0, mxhnil: int = 0, mxordn: int = 12, mxords: int = 5, printmessg: int = 0,
    tfirst: bool = False,
) -> Any:  # fmt: skip
    def time_first(function: Callback) -> Callback:
        return lambda time, y: function(*((time, y) if constant(tfirst) else (y, time)), *args)

    if np.ndim(y0) > 1:
        raise ValueError("Initial condition y0 must be one-dimensional.")
    times = np.asarray(t, float)
    rate, start, p, (_, state) = _problem(time_first(func), times[0], np.atleast_1d(y0))
    times_move = may_move(times)
    rtol, atol, tcrit, h0, hmax, hmin = stop_gradient((rtol, atol, tcrit, h0, hmax, hmin))
    states, visited, success, report = outside(
        odeint_fields,
        lent(lambda time, y: rate(time, y, None), 0.0, state),
        state,
        stop_gradient(times) if times_move else times,
        Dfun=guide(Dfun and time_first(Dfun), (), 0.0, state),
        col_deriv=col_deriv, ml=ml, mu=mu, rtol=rtol, atol=atol, tcrit=tcrit, h0=h0, hmax=hmax,
        hmin=hmin, ixpr=ixpr, mxstep=mxstep, mxhnil=mxhnil, mxordn=mxordn, mxords=mxords,
        printmessg=printmessg,
        like=(np.zeros((1, 1)), np.zeros(1), True, None),
    )  # fmt: skip
    kept = {"method": "LSODA", "stops": tcrit, "visited": visited, "success": success}
    kept["max_step"], kept["first_step"] = hmax, h0
    kept["fixed_start"] = np.nan if times_move else times[0]
    for name, value in (("rtol", rtol), ("atol", atol)):
        kept[name] = _ODEINT_TOLERANCE if value is None else value
    states = _solution(rate, start, p, times, states, times_move, None, None, kept).T
    return (states, tied(report, p, times)) if constant(full_output) else states
