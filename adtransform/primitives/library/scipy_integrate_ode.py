"""Initial value problems, by their forward sensitivities.

With y' = f(t, y, p), the slopes S = dy/dp obey S' = f_y S + f_p. The user's method integrates
those beside the state, to the user's tolerances.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adtransform.primitives.base import Num, composite
from adtransform.primitives.solvers import (
    Callback,
    Result,
    closed,
    jacobian_of,
    lent,
    may_move,
    outside,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient

_KEPT_OPTIONS = ("method", "rtol", "atol", "max_step", "first_step", "min_step")
_KEPT_BY_ODEINT = ("rtol", "atol", "tcrit", "h0", "hmax", "hmin", "mxstep", "mxordn", "mxords")


def solve_ivp_fields(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.integrate import solve_ivp

    found = solve_ivp(*args, **kwargs)
    states = np.reshape(found.y, (len(args[2]), -1))
    return np.asarray(found.t, float), states, found.success, found.status, found


def odeint_states(*args: Any, **kwargs: Any) -> tuple[Any]:
    from scipy.integrate import odeint

    return (odeint(*args, **kwargs).T,)


def states_at(rate: Any, t0: Any, y0: Any, times: Any, options: Any) -> tuple[Any]:
    """The solution of a larger system than the user's, with NaN wherever it was not reached."""
    from scipy.integrate import odeint, solve_ivp

    options = {k: np.min(v) if k[1:] == "tol" and v is not None else v for k, v in options.items()}
    states = np.full((len(y0), len(times)), np.nan)
    states[:, times == t0] = y0[:, None]
    if np.any(times != t0) and "method" in options:
        found = solve_ivp(rate, (t0, times[-1]), y0, t_eval=times, **options)
        states[:, : len(found.t)] = found.y
    elif np.any(times != t0):
        found, report = odeint(rate, y0, times, tfirst=True, full_output=True, **options)
        states = found.T if "successful" in report["message"] else states
    return (states,)


def _solution(
    rate: Callback, start: Callback, p: Num, times: Num, states: Num, times_move: bool, options: Any
) -> Num:
    """`states`, which solve y' = rate(t, y, p) from (t0, y0) = start(p), a column for each time."""
    return states


@tangent_rule(_solution)
def _sensitivities(
    rate: Callback, start: Callback, p: Num, d_p: Num, times: Num, d_times: Num,
    states: Num, times_move: bool, options: Any,
) -> tuple[Num, Num]:  # fmt: skip
    count = len(states)

    def both_rates(t: Num, both: Num, q: Num) -> Num:
        y, slopes = both[:count], both[count:].reshape(count, len(q))
        in_y, in_q = jacobian_of(rate, (1, 2))(t, y, q)
        return np.concatenate([rate(t, y, q), (in_y @ slopes + in_q).ravel()])

    def both_starts(q: Num) -> tuple[Num, Num]:
        (t0, y0), (d_t0, d_y0) = start(q), jacobian_of(start)(q)
        return t0, np.concatenate([y0, (d_y0 - np.outer(rate(t0, y0, q), d_t0)).ravel()])

    held, moments = stop_gradient(p), stop_gradient(times) if times_move else times
    t0, first = both_starts(held)
    rates = lent(lambda t, both: both_rates(t, both, held), 0.0, first)
    (both,) = outside(states_at, rates, t0, first, moments, options, like=(states,))
    both = _solution(both_rates, both_starts, p, times, both, times_move, options)
    tangent = d_p @ both[count:].reshape(count, len(p), len(times))
    states = _solution(rate, start, p, times, states, times_move, options)
    if times_move:
        speeds = np.zeros(states.shape)
        for k in range(len(times)):
            speeds[:, k] = rate(times[k], states[:, k].copy(), p)
        tangent = tangent + speeds * d_times
    return states, tangent


def _problem(function: Callback, t0: Num, y0: Num) -> tuple[Callback, Callback, Num, Num]:
    """The rate and the start as functions of p, then p, and the start that is held constant."""
    if np.iscomplexobj(y0):
        raise NotImplementedError("the state must be real")

    def rate(t: Num, y: Num) -> Num:
        return np.broadcast_to(np.asarray(function(t, y), float), y.shape).copy()

    (closed_rate, start), p = closed((rate, 0.0, y0), (lambda: (t0, y0),))
    return closed_rate, start, p, start(stop_gradient(p))


def _held_jacobian(jacobian: Any, extra: Any, y0: Num, tfirst: bool = True) -> Any:
    """It only guides the solver's steps."""
    if not callable(jacobian):
        return stop_gradient(jacobian)
    examples = (0.0, y0) if tfirst else (y0, 0.0)
    (matrix,), p = closed((lambda a, b: np.asarray(jacobian(a, b, *extra), float), *examples))
    held = stop_gradient(p)
    return lent(lambda a, b: matrix(a, b, held), *examples)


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
    if dense_output or events is not None or vectorized:
        raise NotImplementedError("solve_ivp's dense_output, events and vectorized have no rule")
    extra, (t0, t1), y0 = () if args is None else args, map(float, t_span), np.asarray(y0) * 1.0
    rate, start, p, (first, state) = _problem(lambda t, y: fun(t, y, *extra), t0, y0)
    held, given = stop_gradient(p), {"method": method, **options}
    if "jac" in given:
        given["jac"] = _held_jacobian(given["jac"], extra, state)
    wanted = None if t_eval is None else np.asarray(t_eval, float)
    times_move = may_move(t0) or may_move(t1) if wanted is None else may_move(wanted)
    times, states, success, status, report = outside(
        solve_ivp_fields,
        lent(lambda t, y: rate(t, y, held), 0.0, state),
        (first, stop_gradient(t1) if times_move or wanted is not None else t1),
        state,
        t_eval=stop_gradient(wanted) if times_move else wanted,
        **given,
        like=(np.zeros(1), np.zeros((1, 1)), True, 0, None),
    )
    if times_move and wanted is not None:
        times = wanted[: len(times)].copy()
    elif times_move:  # the solver's own steps count as constants
        times[0] = t0
        if success:
            times[-1] = t1
    kept = {name: value for name, value in given.items() if name in _KEPT_OPTIONS}
    states = _solution(rate, start, p, times, states, times_move, kept)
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
    full_output: int = 0, *, tfirst: bool = False, **options: Any,
) -> Num:  # fmt: skip
    if full_output:
        raise NotImplementedError("odeint's full_output is not supported")

    def function(time: Num, y: Num) -> Num:
        return func(time, y, *args) if tfirst else func(y, time, *args)

    times, y0 = np.asarray(t, float), np.atleast_1d(y0) * 1.0
    rate, start, p, (_, state) = _problem(function, times[0], y0)
    held, times_move = stop_gradient(p), may_move(times)
    if tfirst:
        rates = lent(lambda time, y: rate(time, y, held), 0.0, state)
    else:
        rates = lent(lambda y, time: rate(time, y, held), state, 0.0)
    (states,) = outside(
        odeint_states,
        rates,
        state,
        stop_gradient(times) if times_move else times,
        Dfun=_held_jacobian(Dfun, args, state, tfirst),
        col_deriv=col_deriv,
        tfirst=tfirst,
        **options,
        like=(np.zeros((1, 1)),),
    )
    kept = {name: value for name, value in options.items() if name in _KEPT_BY_ODEINT}
    return _solution(rate, start, p, times, states, times_move, kept).T
