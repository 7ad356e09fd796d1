"""Find where a solver's function switches from one formula to another, along a path.

A *switch* is a piecewise constant operation in that function. Each time that one runs it makes a
*decision*, with an *outcome* and a *level*: the smooth quantity whose value settles the outcome.
A *crossing* is a pair of neighbouring points whose outcomes differ. If the function jumps there,
the jump moves so as to keep the level constant.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

Curve: TypeAlias = Callable[[float], Any]
Key: TypeAlias = tuple[int, int, int]  # a switch, which of its runs, and which entry of an array
MOST_CROSSINGS = 2000


class UnknownJump(Exception):
    """The function jumps, and how that jump moves cannot be told."""


class Decisions:
    """What one call of the function decided. Each switch calls this as it runs."""

    def __init__(self) -> None:
        self.runs: dict[int, int] = {}
        self.outcomes: dict[tuple[int, int], Any] = {}
        self.levels: dict[tuple[int, int], Any] = {}
        self.moving: set[int] = set()
        self.divisors: set[int] = set()  # the switches whose level is a divisor that moves

    def __call__(self, switch: int, moves: bool, outcome: Any, level: Any) -> None:
        run = self.runs[switch] = self.runs.get(switch, -1) + 1
        self.outcomes[switch, run] = np.array(outcome).ravel()
        if level is not None:
            self.levels[switch, run] = np.array(level, float).ravel()
        if moves:
            self.moving.add(switch)

    def require_steady(self, switch: int) -> None:
        """For a switch that an inner solver must not cross."""
        if not np.array_equal(self.outcomes[switch, 0], self.outcomes[switch, self.runs[switch]]):
            raise UnknownJump

    def changes(self, other: Decisions) -> Iterator[Key]:
        """The decisions that both calls made, and made differently."""
        for key, own in self.outcomes.items():
            theirs = other.outcomes.get(key, own)
            if len(own) != len(theirs):
                yield (*key, 0)
            elif own.tobytes() != theirs.tobytes():
                differs = (own != theirs) & ((own == own) | (theirs == theirs))
                yield from ((*key, int(entry)) for entry in np.flatnonzero(differs))

    def level(self, key: Key) -> float:
        levels = self.levels.get(key[:2], ())
        return float(levels[key[2]]) if key[2] < len(levels) else np.nan


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """None where the function fails: it is tried at points that its solver did not need."""
    try:
        with np.errstate(all="ignore"):
            value = function(*args)
    except UnknownJump:
        raise
    except Exception:
        return None
    return None if np.any(np.isnan(value)) else value


def noting(function: Callable[..., Any], points: list[float]) -> Callable[..., Any]:
    """`function`, such that each first argument that a solver gives it is added to `points`."""

    def noted(point: float, *others: Any) -> Any:
        points.append(point)
        return function(point, *others)

    return noted


def is_continuous(far_left: Any, left: Any, right: Any, far_right: Any, slack: float) -> bool:
    """Whether the step between the middle two is like those beside it. Those may be None."""
    allowed = slack * np.maximum(np.abs(left), np.abs(right))
    for near, far in ((left, far_left), (right, far_right)):
        if far is not None:
            allowed = allowed + 4 * np.nan_to_num(np.abs(far - near))
    return bool(np.all(np.abs(right - left) <= allowed))


class Survey:
    """A function along a path.

    record: (decisions, s) -> anything, noting the decisions at s.
    value:  s -> the values whose jumps matter.
    """

    def __init__(self, record: Callable[[Decisions, float], Any], value: Curve) -> None:
        self.record, self.value = record, value

    def decide(self, s: float) -> Decisions | None:
        decisions = Decisions()
        return None if attempt(self.record, decisions, s) is None else decisions

    def crossings(self, points: Iterable[float]) -> Iterator[tuple[float, float, float]]:
        """In order: the two sides of each, and the spacing of the `points` around it."""
        tried = [(s, self.decide(s)) for s in points]
        seen = [(s, decisions) for s, decisions in tried if decisions]
        if 2 * len(seen) < len(tried):
            raise UnknownJump
        for k in range(len(seen)):  # two on each side, as a zero may lie midway between points
            self._refuse_pinches(seen[max(k - 2, 0)], seen[k], seen[min(k + 2, len(seen) - 1)])
        count = 0
        for start, end in itertools.pairwise(self._with_near_misses(seen)):
            spacing = end[0] - start[0]
            while any(start[1].changes(end[1])):
                if (count := count + 1) > MOST_CROSSINGS:
                    raise UnknownJump
                left, start = self._bisect(start, end)
                yield left, start[0], spacing

    def _refuse_pinches(self, before: Any, here: Any, after: Any) -> None:
        """A divisor can touch zero and keep its sign, so that no decision marks the jump."""
        from scipy.optimize import minimize_scalar

        start, span = before[0], after[0] - before[0]

        def size(share: float, key: Key) -> float:
            decisions = self.decide(start + share * span)
            return abs(decisions.level(key)) if decisions else 0.0

        for key in dips(before, here, after):
            lowest = minimize_scalar(size, bounds=(0, 1), args=(key,), options={"xatol": 1e-8})
            place = start + lowest.x * span
            reach = max(1e-6 * abs(span), 64 * np.spacing(abs(place)))
            around = [place + reach * step for step in (-3, -1, 1, 3)]
            first, last = self.decide(around[0]), self.decide(around[-1])
            if lowest.fun > abs(here[1].level(key)) or not first or not last:
                continue
            values = [attempt(self.value, s) for s in around]
            is_known = all(each is not None for each in values) and not any(first.changes(last))
            if is_known and not is_continuous(values[0], values[1], values[2], values[3], 1e-4):
                raise UnknownJump

    def _bisect(self, left: Any, right: Any) -> tuple[float, Any]:
        for _ in range(64):
            # The function may be undefined just at the switch, as x / abs(x) is.
            for share in (0.5, 0.25, 0.75):
                s = left[0] + share * (right[0] - left[0])
                if s not in (left[0], right[0]) and (decisions := self.decide(s)):
                    break
            else:
                break
            if any(left[1].changes(decisions)):
                right = s, decisions
            else:
                left = s, decisions
        return left[0], right

    def _with_near_misses(self, seen: list[Any]) -> list[Any]:
        """More points, where a level may reach zero and turn back between two of them."""
        k, spare = 0, 8 * len(seen)
        while k + 2 < len(seen) and spare:
            s = turning_point(seen[k : k + 3])
            if s is not None and (decisions := self.decide(s)):
                is_later = abs(s - seen[k][0]) > abs(seen[k + 1][0] - seen[k][0])
                seen.insert(k + 1 + is_later, (s, decisions))
                spare -= 1
            else:
                k += 1
        return seen

    def jumps(self, left: float, right: float, reach: float, slack: float = 1e-15) -> bool:
        """Whether the value is discontinuous at a crossing, judging by points `reach` away."""
        far = []
        for near, s in ((left, left - reach), (right, right + reach)):
            here, there = self.decide(near), self.decide(s)
            is_same_formula = here and there and not any(here.changes(there))
            far.append(attempt(self.value, s) if is_same_formula else None)
        return not is_continuous(far[0], self.value(left), self.value(right), far[1], slack)

    def cause(
        self, left: float, right: float, spacing: float, effect: Callable[[Key], Any], noise: Any
    ) -> tuple[Key | None, Any] | None:
        """None unless the value jumps at a crossing. Then the decision that moves it, if it moves.

        Also gives `effect` of that decision. Effects that differ by less than `noise` agree.
        """
        if not self.jumps(left, right, 4096 * (right - left)):
            return None
        reach = np.copysign(max(1e-6 * abs(spacing), 4096 * abs(right - left)), right - left)
        around = [self.decide(s) for s in (left - reach, left, right, right + reach)]
        before, after = around[1:3]
        assert before and after
        causes: list[tuple[Key | None, Any]] = []
        is_unknown = False
        for key in before.changes(after):
            a, b, c, d = (each.level(key) if each else np.nan for each in around)
            if not np.isnan(b) and not is_continuous(a, b, c, d, 1e-15):
                continue  # it only follows from another decision
            if key[0] not in before.moving:
                causes.append((None, 0.0))
            elif not np.isnan(b) and (found := attempt(effect, key)) is not None:
                causes.append((key, found))
            elif b != 0:  # a level that rests at zero says nothing
                is_unknown = True
        if causes and not is_unknown:
            first = causes[0][1]
            if all(np.all(np.abs(e - first) <= 1e-6 * np.abs(first) + noise) for _, e in causes):
                return causes[0]
        if self.jumps(left, right, reach, 1e-10):
            raise UnknownJump
        return None


def dips(before: Any, here: Any, after: Any) -> Iterator[Key]:
    """The divisors that are least at the middle point, and steep enough to reach zero near it."""
    gaps = np.abs([before[0] - here[0], after[0] - here[0]])
    for key, level in here[1].levels.items():
        beside = [each.levels.get(key, ()) for _, each in (before, after)]
        if key[0] in here[1].divisors and all(len(each) == len(level) for each in beside):
            with np.errstate(all="ignore"):
                rises = np.abs(beside) - np.abs(level)
                steepest = np.fmax.reduce(rises / gaps[:, None])
                may_vanish = (4 * steepest * gaps.max() > np.abs(level)) & (rises >= 0).all(axis=0)
            yield from ((*key, int(entry)) for entry in np.flatnonzero(may_vanish))


def turning_point(three: list[Any]) -> float | None:
    """Where the parabola through some level comes much nearer to zero than the three points."""
    (r, first), (s, second), (t, third) = three
    if any(first.changes(second)) or any(second.changes(third)):
        return None
    keys = [
        key
        for key, level in second.levels.items()
        if len(first.levels.get(key, ())) == len(level) == len(third.levels.get(key, ()))
    ]
    if not keys or r == s or s == t:
        return None
    a, b, c = (np.concatenate([each.levels[key] for key in keys]) for _, each in three)
    with np.errstate(all="ignore"):
        share = (s - r) / (t - r)
        bend = (c - b) / (1 - share) - (b - a) / share
        place = 0.5 - (c - a) / (2 * bend)
        lowest = (a - bend * place * place) * np.sign(b)
        nearest = np.minimum(np.minimum(np.abs(a), np.abs(c)), np.abs(b))
        is_close = (np.abs(place - 0.5) < 0.4999) & (np.abs(place - share) > 1e-4)
        is_close &= (lowest < 0.5 * nearest) & (nearest > 0)
    return r + (t - r) * float(place[is_close][0]) if is_close.any() else None


def rounding_noise(curves: Iterable[Curve]) -> Any:
    """The size of the entries that are nothing but rounding error, and 0 for the others.

    Each curve gives the values at one point, as a function of a factor by which it is moved.
    """
    noise, size = 0.0, 0.0
    for curve in curves:
        a, b, c = (attempt(curve, 1 + k * 1e-11) for k in (1, 2, 3))
        if a is not None and b is not None and c is not None:
            noise, size = np.maximum(noise, np.abs(a - 2 * b + c)), np.maximum(size, np.abs(b))
    return np.where(noise > 0.01 * size, noise, 0.0)
