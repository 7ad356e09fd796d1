"""Run SciPy's minimisers, and make sure of a minimum before its derivative is taken there."""

from __future__ import annotations

from typing import Any

import numpy as np

NEWTON_STEPS = 12
# Relative to the size of the solution, or of the way there.
SETTLED, PROBE = 1e-9, 1e-7
REACH, REACH_OF_A_FAILURE = 1e-2, 1e-6
WORST_CONDITION = 1e12


def optimum(solver: Any, *args: Any, **options: Any) -> tuple[Any, ...]:
    report = solver(*args, **options)
    return np.ravel(report.x).astype(float), bool(report.success), report


def scalar_optimum(f: Any, **options: Any) -> tuple[Any, ...]:
    """Also a point at the distance over which the search began."""
    from scipy.optimize import minimize_scalar

    x, success, report = optimum(minimize_scalar, f, **options)
    given = [options[name] for name in ("bounds", "bracket") if options[name] is not None]
    return x, x + np.ptp(given[0] if given else [0.0, 1.0]), success, report


def curve_start(count: int, low: Any, high: Any) -> tuple[Any]:
    """Where curve_fit begins if it is not told."""
    low, high = np.broadcast_to(low, count), np.broadcast_to(high, count)
    with np.errstate(invalid="ignore"):
        guesses = np.array([0.5 * (low + high), low + 1.0, high - 1.0, np.ones(count)])
    return (guesses[np.argmax(np.isfinite(guesses), axis=0), np.arange(count)],)


def fitted_curve(model: Any, values: Any, start: Any, **options: Any) -> tuple[Any, ...]:
    from scipy.optimize import curve_fit

    if callable(slopes := options.get("jac")):
        options["jac"] = lambda _, *x: slopes(np.array(x))
    x, *rest = curve_fit(lambda _, *x: model(np.array(x)), None, values, start, **options)
    return x, rest[0], rest[1:]


def _newton_step(slopes: Any, curvature: Any, is_free: Any, step: Any) -> Any:
    """Fill in the free entries of `step`. None unless the function curves up in all of them."""
    inner = curvature[np.ix_(is_free, is_free)]
    scales = np.sqrt(np.diagonal(inner))
    inner = inner / scales / scales[:, None]
    if not np.all(np.isfinite(inner)):
        return None
    values = np.linalg.eigvalsh(inner)
    if np.any(values <= np.max(values, initial=0.0) / WORST_CONDITION):
        return None
    moved = ~is_free & (step != 0)
    pull = slopes[is_free] + curvature[np.ix_(is_free, moved)] @ step[moved]
    step[is_free] = np.linalg.solve(inner, -pull / scales) / scales
    return step


def exact_minimum(
    gradient: Any, hessian: Any, found: Any, start: Any, low: Any, high: Any, success: bool
) -> tuple[Any, Any, bool]:
    """The strict minimum that Newton's method finds next to the solver's point, if there is one.

    Gives it, the bound that holds each entry (-1, 0 or 1), and whether it exists. A solver's own
    verdict will not do: it may stop on a plateau, at a saddle or a kink, or fail at the minimum.
    """
    size = max(np.max(abs(found)), np.max(abs(found - start)))
    reach = size * (REACH if success else REACH_OF_A_FAILURE)
    x, sides = np.clip(found, low, high), np.zeros(len(found), int)
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            slopes, curvature = np.array(gradient(x.copy())), np.array(hessian(x.copy()))
            alone = x - np.clip(slopes / np.fmax(np.diagonal(curvature), 1e-300), -reach, reach)
            is_low, is_high = (alone <= low) & (slopes > 0), (alone >= high) & (slopes < 0)
            sides = np.select([is_low, is_high, low == high], [-1, 1, -1], 0)
            is_free, ends = sides == 0, np.where(sides < 0, low, high)
            step = _newton_step(slopes, curvature, is_free, np.where(is_free, 0.0, ends - x))
            if step is None:
                break
            x = np.where(is_free, np.clip(x + step, low, high), ends)
            if not np.max(abs(x - found)) <= reach:
                break
            if np.max(abs(step)) <= SETTLED * size:
                # At a kink the gradient jumps by more than the curvature accounts for.
                probe = is_free * PROBE * (size or 1.0) * (1.5 + np.sin(np.arange(len(x))))
                ahead, behind = np.clip([x + probe, x - probe], low, high)
                change = np.array(gradient(ahead)) - gradient(behind)
                expected = abs(curvature[np.ix_(is_free, is_free)]) @ probe[is_free]
                return x, sides, not np.any(abs(change[is_free]) > 20.0 * expected)
    return found, sides, False
