"""The dense output of `solve_ivp`, which is a polynomial in each step."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

NODES = 15  # two more than the highest degree, which is LSODA's, needs


def dense_fields(curve: Any, times: Any) -> tuple[Any, bool]:
    """The states at `times`, and whether any is outside the solved interval."""
    slack = 1e-12 * (curve.t_max - curve.t_min)
    is_inside = np.all((times >= curve.t_min - slack) & (times <= curve.t_max + slack))
    return curve(times), not is_inside


def is_real_curve(curve: Any) -> tuple[bool]:
    return (np.isrealobj(curve(curve.t_min)),)


def without_constant(piece: Any) -> Any:
    """Over a short step, the rounding of the constant term would swamp the others."""
    piece = copy.deepcopy(piece)
    for name, index in (("y_old", ...), ("D", 0), ("yh", (..., 0)), ("value", ...)):
        if hasattr(piece, name):
            getattr(piece, name)[index] = 0
    return piece


def as_series(piece: Any) -> Any:
    """Its Chebyshev coefficients over its step, less a constant. NaN if it is no polynomial."""
    half = (piece.t - piece.t_old) / 2
    nodes = piece.t_old + half * (1 + np.cos(np.pi * np.arange(NODES) / (NODES - 1)))
    powers = np.polynomial.chebyshev.chebvander((nodes - piece.t_old) / half - 1, NODES - 1)
    series = np.linalg.lstsq(powers, without_constant(piece)(nodes).T, rcond=None)[0]
    # The times themselves are rounded inside some interpolants.
    noise = (1e-13 + 10 * np.spacing(abs(piece.t)) / abs(half)) * np.max(np.abs(series), axis=0)
    series[np.abs(series) < noise] = 0
    return np.where((series[-1] == 0) & (abs(half) > 1e-9 * abs(piece.t)), series, np.nan)


def dense_slopes(curve: Any, times: Any, order: int) -> tuple[Any]:
    """A derivative in time of SciPy's own interpolants, a column for each time."""
    chebyshev, last = np.polynomial.chebyshev, curve.n_segments - 1
    steps = np.clip(np.searchsorted(curve.ts_sorted, times, curve.side) - 1, 0, last)
    found = np.zeros((len(curve(curve.t_min)), len(times)))
    for step in np.unique(steps):
        piece = curve.interpolants[step if curve.ascending else last - step]
        if half := (piece.t - piece.t_old) / 2:
            series = chebyshev.chebder(as_series(piece), order, 1 / half)
            places = (times[steps == step] - piece.t_old) / half - 1
            found[:, steps == step] = chebyshev.chebval(places, series)
    return (found,)
