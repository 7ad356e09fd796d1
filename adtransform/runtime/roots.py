"""Run SciPy's root finders, and look closely at a root before its derivative is taken there."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from adtransform.runtime.crossings import Key, Survey, UnknownJump, attempt


def scalar_root(solver: Any, f: Any, *start: Any, **options: Any) -> tuple[Any, ...]:
    found = solver(f, *start, **options)
    report = found[1] if isinstance(found, tuple) else found
    x, bracket = float(report.root), start if len(start) == 2 else options.get("bracket")
    return x, *search_window(x, bracket, options), bool(report.converged), report


def vector_root(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.optimize import root

    report = root(*args, **kwargs)
    return np.ravel(report.x), bool(report.success), report


def fsolve_root(*args: Any, full_output: bool, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.optimize import fsolve

    x, report, status, message = fsolve(*args, full_output=True, **kwargs)
    if status != 1 and not full_output:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return x, status, message, report


def search_window(x: float, bracket: Any, options: Any) -> tuple[float, float]:
    """The interval in which the tolerances of a solver for one unknown leave the exact root."""
    given = {**options, **(options.get("options") or {})}
    xtol = given.get("xtol") or given.get("tol") or (1.48e-8 if bracket is None else 2e-12)
    width = 4 * (xtol + (given.get("rtol") or 1e-15) * abs(x))
    low, high = (-np.inf, np.inf) if bracket is None else sorted(map(float, bracket[:2]))
    return (max(x - width, low), min(x + width, high)) if low <= x <= high else (x, x)


def sharpened(f: Any, x: float, low: float, high: float) -> float:
    """The root to full precision. An absolute tolerance may exceed a root in small units."""
    from scipy.optimize import brentq, newton

    if high - low <= 1e-9 * abs(x) or (residual := abs(f(x))) == 0:
        return x
    nearby = x + 1e-4 * min(abs(x) or np.inf, high - low) * (1 if x < high else -1)
    searches = (
        lambda: newton(f, x, x1=nearby, tol=1e-300, rtol=1e-12, maxiter=200),
        lambda: brentq(f, low, high, xtol=1e-300, maxiter=500),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for found in map(attempt, searches):
            if found is not None and low <= found <= high and abs(f(found)) <= residual:
                return float(found)
    return x


def exact_root(f: Any, watch: Any, x: float, low: float, high: float) -> tuple[float, Any, bool]:
    """The root, the key of the decision if it is really a jump, and whether that is unknown.

    watch: None, or a function that notes decisions, and one that gives a crossing's slopes.
    """
    if watch:
        survey = Survey(watch[0], f)

        def effect(key: Key) -> Any:
            return watch[1](np.array(key), left)

        try:
            with np.errstate(all="ignore"):
                for left, right, spacing in survey.crossings(dict.fromkeys([low, x, high])):
                    if np.sign(f(left)) != np.sign(f(right)):
                        found = survey.cause(left, right, spacing, effect, 0.0)
                        if found and found[0]:
                            return left, np.array(found[0]), False
        except UnknownJump:
            return x, np.zeros(0, int), True
    return sharpened(f, x, low, high), np.zeros(0, int), False


def is_at_a_jump(f: Any, record: Any, x: Any, step: Any) -> tuple[bool]:
    """Whether a system jumps within reach of the Newton step that its solver did not take."""
    if not np.all(np.isfinite(step)):
        return (False,)
    survey = Survey(lambda log, s: record(log, x + s * step), lambda s: f(x + s * step))
    try:
        for left, right, _ in survey.crossings([-2.0, 0.0, 2.0]):
            # A kink changes no residual by more than rounding does.
            if survey.jumps(left, right, max(1e-3, 1e-14 * np.max(abs(x)) / np.max(abs(step)))):
                return (True,)
    except UnknownJump:
        return (True,)
    return (False,)
