"""Pull cotangents back through a solution, at a cost that does not grow with the parameters.

With y' = f(t, y, p), the adjoint obeys w' = -w f_y backwards in time, and gains each cotangent at
its own time. The result is the integral of w f_p, plus w times the slopes of the start.

Wherever that would be dearer than forward sensitivities, or less accurate, they are used instead.
"""

from __future__ import annotations

import bisect
import copy
import functools
import warnings
from typing import Any

import numpy as np

from adtransform.runtime.crossings import attempt
from adtransform.runtime.sensitivities import (
    AT_SPIKES,
    SLACK,
    Problem,
    Run,
    Stalled,
    checked_run,
    in_order,
    sensitivities_at,
)

FEW_PARAMETERS = 8  # whose sensitivities cost no more than one adjoint
FEW_SLOPES = 30, 150  # the same, for an implicit method and an explicit one
EXPLICIT = ("RK23", "RK45", "DOP853")
# A step covers at most this many of the times that the user's solver looked at, or it could step
# over a pulse. The adjoint does not feel one in a forcing term, as the state does.
MOST_PASSED = 12
FINER = 0.01  # the path's tolerances beside the user's, since a slope may amplify its error
PULL_COST = 5  # of one evaluation of the adjoint's rate, in evaluations of the user's


class Path:
    """The state at any time, from an integration whose tolerances are `finer` than the user's."""

    def __init__(self, slopes: Slopes, finer: float) -> None:
        options, known, t0 = slopes.options, slopes.known, slopes.t0
        order = in_order(slopes.times, t0)
        own = {name: finer * np.asarray(options[name], float) for name in ("rtol", "atol")}
        # Unlike Radau's, LSODA's interpolant is as good as its steps. Its matrices are dense.
        own["method"] = "RK45" if slopes.is_explicit and len(known) > 200 else "LSODA"
        start, times, known = slopes.start[: len(known)], slopes.times[order], known[:, order]
        self.problem = problem = Problem(slopes.rate, None, t0, start, times, known, options | own)
        problem.keeps_path, self.direction = True, problem.direction
        self.visited = [self.direction * time for time in problem.visited]
        self.run = self.integrated(known, options)
        if hasty := self.passed_over():
            problem.stops = problem.between_the_ends(problem.stops + hasty)
            self.run = self.integrated(known, options)

    def integrated(self, known: Any, options: Any) -> Run:
        run = checked_run(self.problem, known, np.zeros(0), options)
        if not run or not run.is_complete:
            raise Stalled
        self.ends = [self.direction * end for end, _ in run.pieces]
        self.problem.stops = self.problem.between_the_ends(self.problem.stops + run.fronts)
        return run

    def passed_over(self) -> list[float]:
        """Where the user's solver lingered, within single steps of this one."""
        steps = np.searchsorted(self.ends, self.visited)
        is_crowded = np.bincount(steps, minlength=1)[steps] > 2 * MOST_PASSED
        return [float(t) for t in np.array(self.problem.visited)[is_crowded][::MOST_PASSED]]

    def at(self, t: float) -> Any:
        step = bisect.bisect_left(self.ends, self.direction * t)
        return self.run.pieces[min(step, len(self.ends) - 1)][1](t)

    def reach(self, t: float) -> float:
        """The longest step back from `t`."""
        k = bisect.bisect_left(self.visited, self.direction * t) - MOST_PASSED
        reach = self.direction * t - self.visited[k] if k >= 0 else abs(self.problem.span)
        return float(min(max(reach, 1e-12 * abs(t)), self.problem.max_step))


class Sweep:
    """One integration of z: the adjoint, and then the integrals that give the result.

    An entry's absolute tolerance is a share of the largest value that it has had, so units do not
    matter. `floors` are for the time before it has had one.
    """

    def __init__(self, slopes: Slopes, seeds: Any, floors: Any) -> None:
        from scipy import integrate

        self.slopes, self.path, self.floors = slopes, slopes.path, floors
        self.count, problem = len(seeds), slopes.path.problem
        name = "Radau" if self.path.run.is_stiff else "DOP853" if slopes.rtol < 1e-6 else "RK45"
        name = slopes.method if slopes.is_explicit else name
        self.method = getattr(integrate, name)
        if name == "Radau":
            self.method = functools.partial(self.method, jac=self.jacobian)
        self.z, self.largest = np.zeros(len(floors)), np.zeros(len(floors))
        self.steps: list[tuple[float, float, Any]] = []  # the middle, the length and the adjoint
        seeded = np.flatnonzero(np.any(seeds, axis=0))
        events = [(float(slopes.times[k]), seeds[:, k]) for k in seeded]
        events += [(stop, 0.0) for stop in (*problem.stops, slopes.t0)]
        events.sort(key=lambda event: -problem.direction * event[0])
        self.t, self.step = events[0][0], np.inf
        for stop, seed in events:
            if self.z.any() and abs(stop - self.t) > 1e-14 * abs(self.t):
                self.advance(stop)
            self.t = stop
            self.z[: self.count] += seed
            self.largest = np.maximum(self.largest, np.abs(self.z))

    def rate(self, t: float, z: Any) -> Any:
        self.slopes.spend(PULL_COST)
        return self.slopes.adjoint_rate(float(t), self.path.at(t), z[: self.count].copy())

    def jacobian(self, t: float, z: Any) -> Any:
        matrix = np.zeros((len(z), len(z)))
        matrix[:, : self.count] = np.transpose([self.rate(t, w) for w in np.eye(self.count)])
        return matrix

    def advance(self, stop: float) -> None:
        first = min(self.step, self.path.reach(self.t), abs(stop - self.t))
        rtol = min(self.slopes.rtol, AT_SPIKES) if self.path.run.fronts else self.slopes.rtol
        solver = self.method(self.rate, self.t, self.z, stop, rtol=rtol, first_step=first)
        while solver.status == "running":
            solver.atol = np.maximum(self.floors, self.slopes.share * self.largest)
            solver.max_step = self.path.reach(solver.t)
            solver.step()
            if solver.status == "failed":
                raise Stalled
            middle = (solver.t + solver.t_old) / 2
            self.steps.append((middle, solver.step_size, (self.z + solver.y)[: self.count] / 2))
            self.z, self.largest = solver.y.copy(), np.maximum(self.largest, np.abs(solver.y))
        self.step = solver.h_abs

    def error_from_the_path(self) -> float:
        """The largest share of an integral that the path's own error could account for.

        That is large where f_p is a small difference, as at a fast equilibrium.
        """
        run, pull = self.path.run, self.slopes.adjoint_rate
        errors, sizes = np.zeros((2, len(self.z)))
        for k, (t, length, w) in enumerate(self.steps[:: 1 + len(self.steps) // 16]):
            y = self.path.at(t)
            doubt = np.minimum(run.atol + run.problem.rtol * np.abs(y), 0.1 * np.abs(y))
            shaken = y + doubt * np.sin(np.arange(k + 1, k + 1 + len(y)) ** 2)
            terms = pull(float(t), y, w.copy())
            errors += length * np.abs(pull(float(t), shaken, w.copy()) - terms)
            sizes += length * np.abs(terms)
        return float(np.max(errors / np.maximum(sizes, 1e-300), where=self.is_integral, initial=0))

    @property
    def is_integral(self) -> Any:
        return np.arange(len(self.z)) >= self.count


class Slopes:
    """The slopes of the `known` states in p, as a linear map that is computed on demand.

    functions: the rates of the state, of the state with its sensitivities, and of a `Sweep`.
    start:     the state at t0, and then its sensitivities.
    """

    def __init__(
        self, functions: Any, t0: float, start: Any, times: Any, known: Any, p: Any, options: Any
    ) -> None:
        self.rate, self.both_rates, self.adjoint_rate = functions
        self.t0, self.start, self.times, self.known, self.p = t0, start, times, known, p
        self.options, self.finer = options, FINER
        self.method = getattr(options["method"], "__name__", options["method"])
        self.is_explicit = self.method in EXPLICIT
        self.rtol = max(float(np.min(options["rtol"])), 3e-14)
        # What the sensitivities would cost, in evaluations of the user's rate. Adjoints use it up.
        each = 25 + min(len(known), len(p)) + len(known) * len(p) / 10 * (not self.is_explicit)
        self.budget = each * (len(options["visited"]) + 50)

    @functools.cached_property
    def matrix(self) -> Any:
        given = self.t0, self.start, self.times, self.known, self.p, self.options
        both = sensitivities_at(self.both_rates, None, *given, False)[0]
        return both[len(self.known) :].reshape(len(self.known), len(self.p), len(self.times))

    @functools.cached_property
    def path(self) -> Path:
        return Path(self, self.finer)

    @functools.cached_property
    def share(self) -> float:
        """What `atol` is to the state that it constrains the most."""
        sizes = self.path.run.largest
        shares = np.where(sizes > 0, np.asarray(self.options["atol"], float) / sizes, 1.0)
        return float(np.clip(np.min(shares), 1e-40, max(self.rtol, 1e-8)))

    def spend(self, evaluations: float) -> None:
        self.budget -= evaluations
        if self.budget < 0:
            raise Stalled

    def push(self, d_p: Any) -> Any:
        return d_p @ self.matrix

    def pull(self, seeds: Any) -> Any:
        stops = np.count_nonzero(np.any(seeds, axis=0))  # each of which takes a step at least
        is_cheaper = PULL_COST * (len(self.options["visited"]) + 8 * stops) < self.budget
        is_large = len(self.p) * len(self.known) > FEW_SLOPES[self.is_explicit]
        if "matrix" not in vars(self) and len(self.p) > FEW_PARAMETERS and is_large and is_cheaper:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = attempt(self.by_adjoint, np.asarray(seeds, float))
            if found is not None:
                return found
        return np.einsum("ik,ijk->j", seeds, self.matrix)

    def by_adjoint(self, seeds: Any) -> Any:
        if not self.options["success"] or not np.isfinite(seeds).all():
            raise Stalled
        if not seeds.any():
            return np.zeros(len(self.p))
        floors = 1e-4 * self.share * self.guessed_sizes(seeds)
        for _ in range(4):
            sweep = Sweep(self, seeds, floors)
            wanted = np.maximum(self.share * sweep.largest, 1e-300)
            is_loose = (sweep.largest > 0) & (floors > SLACK * wanted)
            excess = sweep.error_from_the_path() / max(3 * self.rtol, 1e-10)
            if not is_loose.any() and excess <= 1:
                initial = self.start[len(seeds) :].reshape(len(seeds), len(self.p))
                return sweep.z[len(seeds) :] + sweep.z[: len(seeds)] @ initial
            # What grew unchecked from a loose tolerance may be far smaller than it seemed.
            floors = np.where(sweep.largest > 0, 1e-2 * wanted, floors)
            if not excess <= 1:
                self.finer /= 3 * excess
                if not self.finer * self.rtol > 1e-14:
                    break
                self.path = Path(self, self.finer)
        raise Stalled

    def guessed_sizes(self, seeds: Any) -> Any:
        """As if each state and each parameter had a like share in the result."""
        sizes = np.concatenate([self.path.run.largest, np.abs(self.p)])
        sizes = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)
        return np.maximum(np.max(np.abs(seeds) * sizes[: len(seeds), None]) / sizes, 1e-250)


def slopes_on_demand(*problem: Any) -> tuple[Slopes]:
    """The caller may change what the functions capture before the slopes are wanted."""
    try:
        return (Slopes(*copy.deepcopy(problem)),)
    except (TypeError, copy.Error):
        slopes = Slopes(*problem)
        slopes.matrix  # noqa: B018
        return (slopes,)
