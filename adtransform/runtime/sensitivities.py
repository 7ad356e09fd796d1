"""Integrate a state together with its sensitivities.

The user's `atol` is in the units of the state, and says nothing about a sensitivity, whose units
also hold the parameter's. So each sensitivity's tolerance comes from its own size. That is only
known afterwards, and the integration is repeated if the first guess was too loose.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adtransform.runtime.crossings import Curve, Key, Survey, UnknownJump, attempt, rounding_noise
from adtransform.runtime.fronts import RESOLVED, Levels, first_front, levels_at

SLACK = 30  # a tolerance this much looser than was wanted is not worth another integration
AT_SPIKES = 1e-5  # the loosest rtol, since a long step misjudges its error on one
SHARP = 100  # how many times shorter a spike is than an earlier step, or a front than the span
PATIENCE = 20_000  # steps, within which an integration must get somewhere


class Stalled(ArithmeticError):
    """The solver cannot meet these tolerances."""


class Problem:
    """z' = rate(t, z) from (t0, start), wanted at `times`. z is the state, then its sensitivities.

    watch: None, or two functions: one that notes the rate's decisions, and one that takes z across
           a jump. That also gives the level's slopes in the state, and its speed on each side.
    options["fronts"]: None, or a function that notes the levels of the rate's smooth fronts.
    """

    keeps_path = False  # whether a run keeps the interpolant of each step

    def __init__(
        self, rate: Any, watch: Any, t0: float, start: Any, times: Any, known: Any, options: Any
    ) -> None:
        from scipy import integrate

        self.function, self.watch, self.t0, self.start, self.times = rate, watch, t0, start, times
        self.count, sizes = len(known), np.max(np.abs(known), axis=1)
        self.atol = np.broadcast_to(np.asarray(options["atol"], float), self.count)
        self.resolution = np.where(sizes > 0, np.minimum(self.atol, 1e-6 * sizes), self.atol)
        self.span = times[-1] - t0
        self.direction = math.copysign(1.0, self.span)
        name = getattr(options["method"], "__name__", options["method"])
        is_known = name in ("RK23", "RK45", "DOP853", "Radau", "BDF")
        self.method = getattr(integrate, name if is_known else "LSODA")
        self.rtol = max(float(np.min(options["rtol"])), 3e-14)
        self.max_step = options["max_step"] or np.inf
        self.record_levels = options["fronts"]
        self.first_step = abs(options["first_step"] or 0.0)
        self.stops = self.between_the_ends([] if options["stops"] is None else options["stops"])
        self.visited = self.between_the_ends(options["visited"])

    def between_the_ends(self, times: Any) -> list[float]:
        """Those that are, in the order in which they are met."""
        ahead = np.unique(np.ravel(times) * self.direction)
        ahead = ahead[
            (ahead > self.t0 * self.direction) & (ahead < self.times[-1] * self.direction)
        ]
        return [float(time) for time in ahead * self.direction]

    def can_start(self) -> bool:
        """Moves off a start where a state of zero meets an infinite slope, as in its root."""
        speed = self.rate(self.t0, self.start)
        states, slopes = self.start[: self.count], self.start[self.count :]
        if np.all(np.isfinite(speed)) or np.any(slopes.reshape(self.count, -1)[states == 0]):
            return bool(np.all(np.isfinite(speed)))
        self.start = self.start + 1e-15 * self.span * np.where(np.isfinite(speed), speed, 0.0)
        return bool(np.all(np.isfinite(self.rate(self.t0, self.start))))

    def switches_near(self, t: float, z: Any) -> bool:
        """Whether a switch that moves is too close to tell which side of it `t` is on."""
        survey = Survey(lambda log, s: self.watch[0](log, t + s, z + s * speed), lambda _: None)
        speed, reach = self.rate(t, z), np.clip(100 * self.rtol, 1e-9, 1e-2) * self.span
        before, after = survey.decide(-reach), survey.decide(reach)
        return not before or not after or any(k[0] in before.moving for k in before.changes(after))

    def rate(self, t: float, z: Any) -> Any:
        if not math.isfinite(t):  # SciPy would shorten such a step for ever
            raise Stalled
        return self.function(t, z.copy())


class Run:
    """One integration. `states` has NaN for the times that it did not reach."""

    def __init__(self, problem: Problem, atol: Any, most_steps: int) -> None:
        self.problem, self.atol, self.most_steps = problem, atol, most_steps
        self.t, self.z = problem.t0, problem.start
        self.states = np.full((len(self.z), len(problem.times)), np.nan)
        self.largest = np.abs(self.z)
        self.samples: list[tuple[float, Any]] = []
        self.pieces: list[tuple[float, Curve]] = []  # the end of each step, and its interpolant
        self.filled, self.steps, self.is_stiff = 0, 0, False
        self.progress, self.longest = 0.0, 0.0
        self.stops = [*problem.stops, problem.times[-1]]
        self.aims: list[float] = []  # the sides of a jump that an earlier step ran over
        self.fronts: list[float] = []  # the ends of each step that crosses a sharp one
        self.has_spike = False
        self.levels: Levels | None = None  # at the end of the last step
        self.fill(lambda _: self.z, self.t)
        try:
            while self.filled < len(problem.times):
                self.advance()
        except (ArithmeticError, ValueError):
            pass
        self.is_complete = self.filled == len(problem.times)

    def advance(self) -> None:
        """Go on to the next stop, front or jump."""
        while (self.stops[0] - self.t) * self.problem.direction <= 0:
            del self.stops[0]
        ahead = [aim for aim in self.aims if (aim - self.t) * self.problem.direction > 0]
        stop = min([*ahead, self.stops[0]], key=lambda time: time * self.problem.direction)
        for t, z, dense in self.steps_to(stop):
            self.count_step()
            if self.problem.record_levels and self.passes_front(t, z, dense):
                return
            if self.problem.watch and self.meets_jump(through(self.t, self.z, t, z, dense()), t):
                return
            if self.problem.keeps_path:
                self.pieces.append((t, dense()))
            if (t - self.problem.times[self.filled]) * self.problem.direction >= 0:
                self.fill(dense(), t)
            self.t, self.z = t, z
            self.largest = np.fmax(self.largest, np.abs(z))

    def steps_to(self, stop: float) -> Iterator[tuple[float, Any, Callable[[], Curve]]]:
        problem, t, z = self.problem, self.t, self.z
        if abs(stop - t) <= 1e-14 * max(abs(t), self.longest):  # too short for SciPy
            speed = problem.rate(t, z)
            yield stop, z + (stop - t) * speed, lambda: lambda s: z + (s - t) * speed
            return
        first = min(problem.first_step, abs(stop - t)) if t == problem.t0 else 0.0
        solver = problem.method(
            problem.rate, t, z.copy(), stop,
            rtol=problem.rtol, atol=self.atol, max_step=problem.max_step, first_step=first or None,
        )  # fmt: skip
        longest = 0.0
        while solver.status == "running":
            solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y).all():
                raise Stalled
            longest = max(longest, solver.step_size)
            self.has_spike |= SHARP * solver.step_size < longest and solver.t != stop
            self.longest = max(self.longest, abs(solver.t - self.t))
            self.is_stiff |= bool(solver.njev)
            yield solver.t, solver.y.copy(), solver.dense_output

    def count_step(self) -> None:
        self.steps += 1
        if self.steps & (self.steps - 1) == 0:
            self.samples.append((self.t, self.z))
        if self.steps > self.most_steps:
            raise Stalled
        if self.steps % (PATIENCE + len(self.problem.visited)) == 0:
            before, self.progress = self.progress, (self.t - self.problem.t0) / self.problem.span
            if self.progress - before <= min(1e-3, before / 2):
                raise Stalled

    def fill(self, path: Curve, end: float) -> None:
        times, direction = self.problem.times, self.problem.direction
        while self.filled < len(times) and (end - times[self.filled]) * direction >= 0:
            self.states[:, self.filled] = path(times[self.filled])
            self.filled += 1

    def passes_front(self, t: float, z: Any, dense: Callable[[], Curve]) -> bool:
        """Whether this step runs over a steep front. It is then taken again, to stop on it."""
        record, count = self.problem.record_levels, self.problem.count
        start, self.levels = self.levels, levels_at(record, t, z[:count])
        if not start or start.time != self.t:
            start = levels_at(record, self.t, self.z[:count])
        rise = start.rise_to(self.levels, margin=0.0)
        if rise * abs(self.problem.span) <= SHARP * abs(t - self.t) and rise <= RESOLVED:
            return False
        path = through(self.t, self.z, t, z, dense())
        narrowest = 1e-13 * max(abs(t), self.longest)
        front = first_front(
            lambda s: levels_at(record, s, path(s)[:count]), start, self.levels, narrowest
        )
        if front is None:
            self.fronts += [self.t, t]
        else:
            self.stops.insert(0, front)
        return front is not None

    def meets_jump(self, path: Curve, end: float) -> bool:
        """Whether the rate jumps during this step, which is then not taken whole."""
        problem, (record, leap) = self.problem, self.problem.watch

        def point(s: float) -> Any:
            """The interpolant of a step that has a jump in it is wild outside that step."""
            nearest = min(max(s, min(self.t, end)), max(self.t, end))
            z = path(nearest)
            return z if s == nearest else z + (s - nearest) * problem.rate(nearest, z)

        survey = Survey(
            lambda log, s: record(log, s, point(s)),
            lambda s: problem.rate(s, point(s))[: problem.count],
        )

        def effect(key: Key) -> Any:
            def across(a: float, b: float) -> Any:
                return leap(np.array(key), a, b, point(a), point(b), a, point(a))

            change, slopes, before, after = across(left, right)
            if before * after < 0:  # it slides along the switch
                return np.nan
            if np.all(np.abs(change) <= self.atol):
                return change
            # Where it only grazes the switch, an error within tolerance would change the speed.
            doubt = min(np.abs(slopes) @ problem.resolution / abs(before), abs(problem.span) / 100)
            later = right + doubt * problem.direction
            return change if abs(across(later, later)[3] - after) <= abs(before) else np.nan

        points = dict.fromkeys(np.linspace(self.t, end, 5).tolist())
        is_unknown = False
        for left, right, _ in survey.crossings(points):
            try:
                found = survey.cause(left, right, self.longest, effect, self.atol)
            except UnknownJump:
                if self.aims:
                    raise
                is_unknown, found = True, None  # a later jump may have spoilt the interpolant
            if found is None:
                continue
            if not self.aims and left != self.t:
                # A step across a jump is inaccurate, so take it again and stop short.
                self.aims = [left, right]
            else:
                self.fill(path, left)
                self.t, self.z, self.aims = right, path(right) + found[1], []
                self.fill(lambda _: self.z, right)
            return True
        if is_unknown:
            raise UnknownJump
        return False


def through(t0: float, z0: Any, t1: float, z1: Any, dense: Curve) -> Curve:
    """A step's interpolant, made to meet both of its ends, so that no crossing falls between."""
    start = dense(t0)
    miss = (z1 - z0) - (dense(t1) - start)

    def path(s: float) -> Any:
        return z1.copy() if s == t1 else z0 + ((dense(s) - start) + (s - t0) / (t1 - t0) * miss)

    return path


def smallest_entries(states: Any) -> Any:
    """For each row, the least size that is not zero, or else zero."""
    least = np.min(np.abs(states), axis=1, where=np.abs(states) > 0, initial=np.inf)
    return np.where(least < np.inf, least, 0.0)


def by_state(z: Any, count: int) -> Any:
    """A row for each state: itself, then its sensitivities."""
    return np.column_stack([z[:count], z[count:].reshape(count, -1)])


def sizes_of_terms(run: Run) -> Any:
    """What the terms of each entry's rate would add up to, if they did not cancel."""
    rate, found = run.problem.rate, np.zeros(len(run.z))
    for k, (t, z) in enumerate([*run.samples, (run.t, run.z)]):
        shaken = z * (1 + 1e-9 * np.sin(np.arange(k, k + len(z)) ** 2))
        if (moved := attempt(rate, t, shaken)) is not None:
            found = np.fmax(found, np.abs(moved - rate(t, z)))
    return 1e9 * found * abs(run.problem.span)


def wanted_tolerances(run: Run, atol: Any, floor: float) -> Any:
    """What `atol` is to each state, this is to it and to its sensitivities."""
    count, rtol = len(atol), run.problem.rtol
    loosest = max(rtol, 1e-8)
    sizes = by_state(run.largest, count)
    shares = np.maximum(np.fmin(atol / sizes[:, 0], loosest), floor)[:, None]
    # An entry far below the others, in the units that atol gives them, may be their rounding error.
    units = np.where(atol > 0, atol / np.max(atol), np.nan)[:, None]
    peaks = np.nan_to_num(units * np.max(np.nan_to_num(sizes / units), axis=0))
    finest = min(np.min(shares), max(1e-3 * np.min(shares), 1e-11))
    if floor == 0 and np.any((finest * peaks > shares * sizes) & (sizes > 0)):
        peaks = np.fmin(peaks, by_state(sizes_of_terms(run), count))
    wanted = np.maximum(shares * sizes, finest * peaks)
    own = np.minimum(wanted[:, 0], atol + floor * sizes[:, 0])
    wanted = np.concatenate([own, wanted[:, 1:].ravel()])
    wanted = np.maximum(wanted, 1e-2 * rtol * smallest_entries(run.states))
    wanted = np.where(run.largest > 0, np.maximum(wanted, 1e-300), run.atol)
    if np.any(run.atol > SLACK * wanted):
        # A slope that cancels to rounding error would be chased without end.
        is_state = np.arange(len(wanted)) < count
        curves = [
            lambda factor, t=t, z=z: run.problem.rate(t * factor, z * is_state * factor)
            for t, z in run.samples
        ]
        wanted = np.maximum(wanted, rounding_noise(curves) * abs(run.problem.span) * ~is_state)
    return wanted


def settled_run(problem: Problem, known: Any, p: Any) -> Run | None:
    """An integration whose tolerances suit what it found."""
    atol = problem.atol
    own = np.maximum(atol, 1e-3 * problem.rtol * smallest_entries(known))
    own = np.where(own > 0, own, 1e-30)
    sizes = np.where(np.isfinite(p) & (p != 0), np.maximum(np.abs(p), 1e-6), 1.0)
    tolerances = np.concatenate([own, np.outer(own, 1 / sizes).ravel()])
    floors = [0.0, 1e-12, problem.rtol]  # each stall gives up some accuracy in small values
    most_steps = 1000 + 10 * len(problem.visited)
    for count in range(12):
        run = Run(problem, tolerances, most_steps if len(floors) > 1 else 100 * most_steps)
        if not run.is_complete and len(floors) > 1:
            del floors[0]
            tolerances = np.maximum(tolerances, floors[0] * run.largest)
            tolerances[len(own) :] *= 1e8
            continue
        wanted = wanted_tolerances(run, atol, floors[0])
        if np.all(tolerances <= SLACK * wanted):
            return run
        # What grew unchecked from a loose tolerance is far smaller than it seemed.
        was_unchecked = (tolerances > 0.01 * run.largest) & (run.largest > 0) & (count > 1)
        tolerances = np.where(was_unchecked, 1e-4 * wanted, wanted)
    return None


def checked_run(problem: Problem, known: Any, p: Any, options: Any) -> Run | None:
    """The same, again if it meets a spike or strays from what the user's solver found."""
    run, sizes = settled_run(problem, known, p), np.max(np.abs(known), axis=1)
    if run and (run.has_spike or run.fronts) and problem.rtol > 2 * AT_SPIKES:
        problem.rtol = AT_SPIKES
        run = settled_run(problem, known, p)
    share = min(100 * float(np.min(options["rtol"])), 0.05) + 1e-6
    allowed = 10 * np.asarray(options["atol"], float) + share * sizes
    if run and np.any(np.abs(run.states[: len(known)] - known) > allowed[:, None]):
        # Perhaps it stepped over a pulse. The user's solver lingered wherever it met one.
        lingered = problem.visited[:: 1 + len(problem.visited) // 100]
        problem.stops = problem.between_the_ends(problem.stops + lingered)
        run = settled_run(problem, known, p)
    return run


def in_order(times: Any, t0: float) -> Any:
    """The positions of `times`, as a solver that starts at t0 meets them."""
    ahead = times - t0
    return np.argsort(times * np.sign(ahead[np.argmax(np.abs(ahead))]), kind="stable")


def sensitivities_at(
    rate: Any, watch: Any, t0: float, start: Any, times: Any, known: Any, p: Any, options: Any,
    is_derived: bool,
) -> tuple[Any, Any, bool]:  # fmt: skip
    """The `known` states and their slopes in p, the tolerances for those, and any unknown jump.

    is_derived: whether the known states hold sensitivities, from an integration of their own.
    """
    failed = np.full((len(start), len(times)), np.nan), np.ones(len(start))
    if not len(start) or np.all(times == t0):
        return np.repeat(start[:, None], len(times), axis=1), failed[1], False
    order = in_order(times, t0)
    problem = Problem(rate, watch, t0, start, times[order], known, options)
    if not options["success"] or not problem.can_start():
        failed[0][:, times == t0] = start[:, None]
        return *failed, False
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            run = checked_run(problem, known[:, order], p, options)
            # The two integrations could put an event on different sides of a switch.
            at_events = np.isin(problem.times, options["events"] if is_derived and watch else ())
            for k in np.flatnonzero(at_events):
                if run and problem.switches_near(problem.times[k], run.states[:, k]):
                    raise UnknownJump
    except UnknownJump:
        return *failed, True
    return (run.states[:, np.argsort(order)], run.atol, False) if run else (*failed, False)
