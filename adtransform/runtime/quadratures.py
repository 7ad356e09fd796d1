"""Integrate the slopes of an integrand, and find its jumps."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from adtransform.runtime.crossings import Key, Survey, UnknownJump, attempt, noting, rounding_noise

FEWEST_AT_A_FRONT = 100  # samples; with fewer, quad has halved its interval at most twice


def integrate_entries(function: Any, ends: list[float], count: int, options: Any) -> Any:
    """quad on each entry of a vector, between each pair of ends.

    The user's `epsabs` is in the units of the integral, so only relative errors are controlled.
    """
    from scipy.integrate import quad

    shared = functools.cache(function)  # the entries ask for much the same points
    epsrel = max(options["epsrel"], 1e-13)
    points = [] if options["points"] is None else list(np.ravel(options["points"]))
    limit = max(options["limit"], 200)

    def integrate(entry: Any, epsrel: float) -> tuple[float, float]:
        """The integral, and its error if that is more than was asked for."""
        total, doubt = 0.0, 0.0
        for a, b in itertools.pairwise(ends):
            inside = [point for point in points if min(a, b) < point < max(a, b)]
            value, error, _, *complaint = quad(entry, a, b, (), 1, 0, epsrel, limit, inside or None)
            total, doubt = total + value, doubt + error * bool(complaint)
        return total, doubt

    def integral(k: int) -> float:
        value, doubt = integrate(lambda t: shared(t)[k], epsrel)
        allowed = max(1e-4, epsrel) * abs(value)
        if doubt <= allowed:
            return value
        nodes: list[float] = []  # it may cancel, or be rounding error throughout
        area = integrate(noting(lambda t: abs(shared(t)[k]), nodes), 0.1)[0]
        curves = [lambda factor, t=t: function(t * factor)[k] for t in nodes[:21]]
        return value if doubt <= allowed + 1e-8 * abs(area) or rounding_noise(curves) else np.nan

    return np.array([integral(k) for k in range(count)], float)


def samples_of(integrand: Any, a: float, b: float, options: Any) -> dict[float, float]:
    """The integrand wherever quad looks at it."""
    from scipy.integrate import quad

    samples: dict[float, float] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        quad(lambda t: samples.setdefault(t, integrand(t)), a, b, **options)
    return samples


def points_to_survey(samples: dict[float, float], a: float, b: float) -> list[float]:
    """From a to b: wherever quad looks, and more."""
    points = [a, b, *samples]
    if np.isfinite(b - a):
        points += (a + (b - a) * np.linspace(1e-9, 1 - 1e-9, 33)).tolist()
    return sorted({point for point in points if np.isfinite(point)}, reverse=b < a)


def around_fronts(integrand: Any, samples: dict[float, float], span: float) -> Iterator[float]:
    """Points that close in on each steep front. Its slope is a spike, which quad would miss."""
    if len(samples) < FEWEST_AT_A_FRONT:
        return
    nodes, values = np.array(sorted(samples.items())).T
    spans = np.full(len(nodes) - 1, span) if np.isfinite(span) else 1 + np.abs(nodes[1:])
    with np.errstate(all="ignore"):
        slopes = np.abs(np.diff(values) / np.diff(nodes))
        is_steep = slopes * spans > 100 * np.ptp(values)
    for k in 1 + np.flatnonzero(slopes[1:-1] >= np.maximum(slopes[:-2], slopes[2:])):
        (left, right), (low, high) = nodes[k : k + 2].tolist(), values[k : k + 2]
        half = abs(high - low) / 2
        while is_steep[k] and left < (middle := (left + right) / 2) < right:
            if (value := attempt(integrand, middle)) is None:
                break
            if abs(value - low) > abs(high - value):
                right, high = middle, value
            else:
                left, low = middle, value
            if abs(high - low) < half:  # which never happens at a jump
                reaches = (right - left) * 8.0 ** np.arange(1, 20)
                yield from (
                    middle + sign * r for r in reaches[reaches < spans[k]] for sign in (-1, 1)
                )
                break


def slope_integrals(
    slopes: Any, source: Any, watch: Any, a: float, b: float, count: int, options: Any
) -> tuple[Any, Any, Any, bool]:
    """The integrals of the slopes, then the sides and the key of each jump that moves.

    The last result says whether some jump's motion is unknown.

    source: the user's integrand, of which these may be higher derivatives.
    watch: None, or the integrand, a function that notes its decisions, and one that gives the
           slopes of a crossing's place.
    """
    ends, sides, keys, is_unknown = [a], [], [], False
    samples = samples_of(source, a, b, options)
    if watch and a != b:
        integrand, record, drift = watch
        survey = Survey(record, integrand)

        def effect(key: Key) -> Any:
            return drift(np.array(key), left)

        try:
            with np.errstate(all="ignore"):
                for left, right, spacing in survey.crossings(points_to_survey(samples, a, b)):
                    if min(abs(left - ends[-1]), abs(b - left)) > 1e-12 * abs(left):
                        ends.append(left)
                    found = survey.cause(left, right, spacing, effect, 0.0)
                    if found and found[0]:
                        sides.append((left, right))
                        keys.append(found[0])
        except UnknownJump:
            count, is_unknown = 0, True
    fronts = (t for t in around_fronts(source, samples, abs(b - a)) if min(a, b) < t < max(a, b))
    ends = sorted([*ends, *map(float, fronts), b], reverse=b < a)
    integrals = integrate_entries(slopes, ends, count, options)
    return integrals, np.reshape(sides, (-1, 2)), np.array(keys, int).reshape(-1, 3), is_unknown


def fails_at(integrand: Any, end: float) -> tuple[bool]:
    """Whether it raises there. quad itself never asks for the value at a limit."""
    return (attempt(lambda: 0.0 * np.size(integrand(end))) is None,)
