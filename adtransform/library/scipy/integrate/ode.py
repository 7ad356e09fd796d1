"""`solve_ivp` and `odeint`, with events and dense output. `solutions.py` has their derivative."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adtransform.library.scipy.integrate.solutions import solution
from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.solvers import (
    Callback,
    Result,
    closed,
    guide,
    jacobian_of,
    lent,
    may_move,
    outside,
    refuse_if,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.crossings import noting
from adtransform.runtime.interpolants import dense_fields, dense_slopes, is_real_curve

_ODEINT_TOLERANCE = 1.49012e-8
_EVENT_JUMPS = (
    "this event's function jumps across zero, so its slope does not tell how the event moves",
    "Return a quantity that passes through zero smoothly.",
)


def solve_ivp_fields(rate: Any, events: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """`events` is None, or has each one's function, `terminal` and `direction`."""
    from scipy.integrate import solve_ivp

    visited: list[float] = []
    for event, terminal, direction in events or ():
        event.terminal, event.direction = terminal, direction
    functions = None if events is None else [event for event, _, _ in events]
    found = solve_ivp(noting(rate, visited), *args, events=functions, **kwargs)
    states = np.reshape(found.y, (len(args[1]), len(found.t)))
    times = np.asarray(found.t, float)
    return times, states, np.array(visited, float), found.success, found.status, found


def event_fields(found: Any, k: int, terminal: Any, count: int) -> tuple[Any, Any, bool]:
    """The times and the states of one event, and whether the last of them ended the solution."""
    times = np.array(found.t_events[k], float)
    states = np.reshape(found.y_events[k], (len(times), count)).T.copy()
    return times, states, bool(terminal and len(times) >= terminal)


def curve_of(found: Any) -> tuple[Any]:
    return (found.sol,)


def odeint_fields(rate: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.integrate import odeint

    visited: list[float] = []
    states, report = odeint(noting(rate, visited), *args, full_output=True, tfirst=True, **kwargs)
    success = "successful" in report["message"] or not visited
    return states.T, np.array(visited, float), success, report


def _problem(function: Callback, t0: Num, y0: Num, *events: Callback) -> tuple[Any, Num, Num]:
    """The rate, the start and the events as functions of p, then p, and the start held constant."""
    if np.iscomplexobj(y0):
        raise NotImplementedError("the state must be real")
    y0 = np.asarray(y0, float)

    def rate(t: Num, y: Num) -> Num:
        return np.broadcast_to(np.asarray(function(t, y), float), y.shape).copy()

    functions, p = closed((rate, 0.0, y0), (lambda: (t0, y0),), *[(g, 0.0, y0) for g in events])
    return functions, p, functions[1](stop_gradient(p))


def _zeros_of(levels: Callback, p: Num, times: Num, t0: Num) -> Num:
    """`times`, at each of which its own entry of levels(times, p) is zero."""
    return times


@tangent_rule(_zeros_of)
def _moving_zeros(levels: Callback, p: Num, d_p: Num, times: Num, t0: Num) -> tuple[Num, Num]:
    misses, found = np.abs(levels(times, stop_gradient(p))), _zeros_of(levels, p, times, t0)
    # No entry depends on another's time, so one delay of them all gives each one's speed.
    speeds, shifts = jacobian_of(lambda delay, q: levels(found + delay, q), (0, 1))(0.0, p)
    doubts = 1e-6 * np.abs(times - t0) + 1e-14 * (1 + np.abs(times))
    refuse_if(bool(np.any(misses > np.abs(stop_gradient(speeds)) * doubts)), _EVENT_JUMPS)
    return found, -(shifts @ d_p) / speeds


class _Trajectory:
    """One solve, whose states may be wanted at several sets of times."""

    def __init__(self, rate: Callback, start: Callback, p: Num, options: Any) -> None:
        self.rate, self.start, self.p, self.options = rate, start, p, options

    def through(self, times: Num, states: Num, times_move: bool, p: Num, **more: Any) -> Num:
        options = {**self.options, **more}
        return solution(self.rate, self.start, p, times, states, times_move, None, None, options)

    def occurrences(self, event: Callback, times: Num, states: Num, t0: Num) -> tuple[Num, Num]:
        """SciPy's times and states of an event, with their derivatives."""

        def levels(moments: Num, q: Num) -> Num:
            path, found = self.through(moments, states, True, q), np.zeros(len(moments))
            for k in range(len(moments)):
                found[k] = event(moments[k], path[:, k].copy(), q)
            return found

        moving = _zeros_of(levels, self.p, times, t0)
        return moving, self.through(moving, states, True, self.p).T


def _as_times(t: Num) -> Num:
    if np.ndim(t) > 1:
        raise ValueError("`t` must be a number or a 1-D array.")
    return np.array(t, float).reshape(-1)


def _read_curve(curve: Any, times: Num) -> tuple[Num, bool]:
    held = stop_gradient(times)
    return outside(dense_fields, curve, held, like=(np.zeros((1, 1)), True))  # type: ignore[no-any-return]


class _DenseOutput(Result):
    def __call__(self, t: Num) -> Num:
        times, path = _as_times(t), self._trajectory
        states, is_outside = _read_curve(self._curve, times)
        states = path.through(times, states, may_move(times), path.p, extrapolates=is_outside)
        return states if np.ndim(t) else states[:, 0]


def _interpolated(slopes: Callback, times: Num, values: Num, order: int) -> Num:
    """`values`, which are slopes(times, order)."""
    return values


@tangent_rule(_interpolated)
def _along(slopes: Callback, times: Num, d_times: Num, values: Num, order: int) -> tuple[Num, Num]:
    speeds = _interpolated(slopes, times, slopes(stop_gradient(times), order + 1), order + 1)
    return _interpolated(slopes, times, values, order), speeds * d_times


_DECAY = integrate.solve_ivp(lambda t, y: -y, (-9, 9), [1e4], "DOP853", dense_output=True).sol


@composite(integrate.OdeSolution.__call__, samples=[lambda s: _DECAY(s)])
def _constant_curve(curve: Any, t: Num) -> Num:
    """A solution that does not vary is SciPy's own object, which has no rate to ask."""

    def slopes(times: Num, order: int) -> Num:
        return outside(dense_slopes, curve, times, order, like=(np.zeros((1, 1)),))[0]

    if not outside(is_real_curve, curve, like=(True,))[0]:
        raise NotImplementedError("the state must be real")
    times = _as_times(t)
    states = _interpolated(slopes, times, _read_curve(curve, times)[0], 0)
    return states if np.ndim(t) else states[:, 0]


def _as_level(event: Callback, extra: Any) -> Callback:
    return lambda t, y: float(event(t, y, *extra))


def _lent_event(level: Callback, event: Callback, state: Num) -> tuple[Any, ...]:
    settings = getattr(event, "terminal", None), getattr(event, "direction", 0)
    return lent(lambda t, y: level(t, y, None), 0.0, state), *stop_gradient(settings)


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
    if np.ndim(y0) != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    extra, (t0, t1) = () if args is None else args, map(float, t_span)

    def function(t: Num, y: Num) -> Num:
        return np.ravel(fun(t, y[:, None], *extra)) if constant(vectorized) else fun(t, y, *extra)

    listed = () if events is None else (events,) if callable(events) else tuple(events)
    functions, p, (first, state) = _problem(
        function, t0, y0, *[_as_level(g, extra) for g in listed]
    )
    rate, start, *levels = functions
    watched = tuple([_lent_event(level, g, state) for level, g in zip(levels, listed)])
    given = {
        name: guide(value, extra, 0.0, state) if name == "jac" else stop_gradient(value)
        for name, value in options.items()
    }
    wanted = None if t_eval is None else np.asarray(t_eval, float)
    ends_move = may_move(t0) or may_move(t1) or len(listed) > 0
    times_move = ends_move if wanted is None else may_move(wanted)
    times, states, visited, success, status, report = outside(
        solve_ivp_fields,
        lent(lambda t, y: rate(t, y, None), 0.0, state),
        None if events is None else watched,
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
        if status == 0:
            times[-1] = t1
    kept = {"method": method, "stops": None, "visited": visited, "success": True}
    kept["fixed_start"] = np.nan if may_move(t0) else t0
    for name, default in (("rtol", 1e-3), ("atol", 1e-6), ("max_step", None), ("first_step", None)):
        kept[name] = given.get(name, default)
    like, fields = (np.zeros(1), np.zeros((1, 1)), True), {"success": success, "status": status}
    found = [
        outside(event_fields, report, k, watched[k][1], len(state), like=like)
        for k in range(len(listed))
    ]
    kept["events"] = np.concatenate([each[0] for each in found]) if listed else ()
    trajectory = _Trajectory(rate, start, p, kept)
    if events is not None:
        fields["t_events"], fields["y_events"] = [], []
    for level, (moments, passed, is_final) in zip(levels, found):
        moments, passed = trajectory.occurrences(level, moments, passed, first)
        fields["t_events"].append(moments)
        fields["y_events"].append(passed)
        if wanted is None and is_final:
            times[-1] = moments[-1]
    if constant(dense_output):
        (curve,) = outside(curve_of, report, like=(None,))
        own = {"_curve": curve, "_trajectory": trajectory}
        fields["sol"] = _DenseOutput(tied(curve, p, times), **own)
    states = trajectory.through(times, states, times_move, p)
    return Result(tied(report, p, times), t=times, y=states, **fields)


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
    (rate, start), p, (_, state) = _problem(time_first(func), times[0], np.atleast_1d(y0))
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
    kept["max_step"], kept["first_step"], kept["events"] = hmax, h0, ()
    kept["fixed_start"] = np.nan if times_move else times[0]
    for name, value in (("rtol", rtol), ("atol", atol)):
        kept[name] = _ODEINT_TOLERANCE if value is None else value
    states = solution(rate, start, p, times, states, times_move, None, None, kept).T
    return (states, tied(report, p, times)) if constant(full_output) else states
