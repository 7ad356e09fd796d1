"""The derivative of the solution of an initial value problem.

With y' = f(t, y, p), the slopes S = dy/dp obey S' = f_y S + f_p. The user's method integrates
those beside the state. Where f jumps at a time that moves by dt, S gains (f before - f after) dt.
Without such jumps, the last order may go by the adjoint instead: see `runtime/adjoints.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.ir.nodes import Attrs, Operand, Spelling, Statement, size_of
from adtransform.ir.types import FLOAT64, Array, Type
from adtransform.primitives.base import Num, Primitive
from adtransform.primitives.solvers import (
    UNKNOWN_JUMP,
    Callback,
    fronts_of,
    is_last_order,
    is_short,
    jacobian_of,
    lent,
    outside,
    refuse_if,
    switches_of,
    tangent_rule,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.adjoints import FEW_PARAMETERS, slopes_on_demand
from adtransform.runtime.sensitivities import sensitivities_at

_EXTRAPOLATES = (
    "this asks for the dense output outside the interval that was solved",
    "Solve over a longer interval, or clip the time.",
)


class _Product(Primitive):
    """ode_product(slopes, x, *shape, method=), where `slopes` is a `runtime.adjoints.Slopes`."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(FLOAT64, tuple(size_of(length) for length in args[2:]))]

    def spell(self, statement: Statement) -> Spelling:
        return f"{{0}}.{statement.attrs['method']}({{1}})", statement.args[:2]


def _pulled(d: Num, slopes: Any, d_p: Num, *shape: int, method: str) -> Num:
    return _product(slopes, d, len(d_p), method="pull")


_product = _Product("ode_product")
_product.transpose = (None, _pulled)


def solution(
    rate: Callback, start: Callback, p: Num, times: Num, states: Num,
    times_move: bool, source: Callback | None, leap: Callback | None, options: Any,
) -> Num:  # fmt: skip
    """`states`, which solve y' = rate(t, y, p) from (t0, y0) = start(p), a column for each time.

    source: the user's rate, if this system already holds sensitivities.
    leap:   what those gain at a jump.
    """
    return states


@tangent_rule(solution)
def _sensitivities(
    rate: Callback, start: Callback, p: Num, d_p: Num, times: Num, d_times: Num, states: Num,
    times_move: bool, source: Callback | None, leap: Callback | None, options: Any,
) -> tuple[Num, Num]:  # fmt: skip
    count = len(states)
    if "extrapolates" in options:
        refuse_if(options["extrapolates"], _EXTRAPOLATES)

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
    rates = lent(lambda t, both: both_rates(t, both, held), 0.0, first, native=switches is None)
    levels = fronts_of(origin, 0.0, first[:count], held, along=(0, 1), moving=(1, 2))
    fronts = None
    if levels is not None:
        fronts = lent(lambda log, t, y: levels(log, t, y, held), None, 0.0, first[:count])
    problem = t0, first, moments, stop_gradient(states), held, {**options, "fronts": fronts}
    if switches is None and source is None and is_last_order() and not is_short(p, FEW_PARAMETERS):
        alone, adjoint = _rates_for_the_adjoint(rate, first[:count], held)
        (slopes,) = outside(slopes_on_demand, (alone, rates, adjoint), *problem, like=(None,))
        tangent = _product(slopes, d_p, count, len(times), method="push")
    else:
        both, atol, is_unknown = outside(
            sensitivities_at, rates, watch, *problem, source is not None, like=(states, p, True)
        )
        if switches is not None:
            refuse_if(is_unknown, UNKNOWN_JUMP)
        own = {**options, "atol": atol}
        both = solution(both_rates, both_starts, p, times, both, times_move, origin, both_leap, own)
        tangent = d_p @ both[count:].reshape(count, len(p), len(times))
    states = solution(rate, start, p, times, states, times_move, source, leap, options)
    if times_move:
        # At a jump, as an event may be, the speed must be from the same side as the slopes.
        speeds, path = np.zeros(states.shape), states if switches is None else both[:count]
        for k in range(len(times)):
            speeds[:, k] = rate(times[k], path[:, k].copy(), p)
        tangent = tangent + speeds * d_times
    return states, tangent


def _rates_for_the_adjoint(rate: Callback, y0: Num, p: Num) -> tuple[Callback, Callback]:
    def backwards(t: Num, y: Num, w: Num) -> Num:
        return -np.concatenate(jacobian_of(lambda y, q: w @ rate(t, y, q), (0, 1))(y, p))

    forwards = lent(lambda t, y: rate(t, y, p), 0.0, y0, native=True)
    return forwards, lent(backwards, 0.0, y0, y0, native=True)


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
