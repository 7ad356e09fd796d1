"""Distances between points. Between equal points the slope is 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from adtransform.library.numpy.linalg.matrices import inexact
from adtransform.library.numpy.linalg.norms import unbounded_length
from adtransform.primitives.base import Function, Linearity, Num, composite, constant, standby


def _distances(a: Num, b: Num, metric: str, p: Num) -> Num:
    """Distances along the last axis."""
    if p is not None and constant(metric) != "minkowski":
        raise NotImplementedError("only the Minkowski metric takes p")
    if constant(metric) in ("euclidean", "minkowski"):
        return np.linalg.norm(a - b, p, axis=-1)
    if metric == "sqeuclidean":
        return np.sum((a - b) ** 2, axis=-1)
    if metric in ("cityblock", "chebyshev"):
        return np.linalg.norm(a - b, 1 if metric == "cityblock" else np.inf, axis=-1)
    if metric == "cosine":
        lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
        return 1.0 - np.sum(a * b, axis=-1) / lengths
    raise NotImplementedError(f"the metric {metric!r} is not supported")


def _points(x: Num) -> Num:
    if np.ndim(x) != 2:
        raise ValueError("the points must be a 2-dimensional array")
    return np.asarray(x, np.float64)


@composite(
    distance.cdist,
    samples=[
        lambda m, a: distance.cdist(m, a),
        lambda a: distance.cdist(a, a, "sqeuclidean"),
        lambda m, a: [distance.cdist(m, a, "cosine"), distance.cdist(m, a, "minkowski", p=3)],
        lambda m, a: [distance.cdist(m, a, "cityblock"), distance.cdist(m**3, a, "chebyshev")],
    ],
)
def _cdist(XA: Num, XB: Num, metric: str = "euclidean", *, p: Num = None) -> Num:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return _distances(a[:, None], b, metric, p)


def _above_diagonal(n: int) -> Num:
    return np.arange(n)[:, None] < np.arange(n)


@composite(distance.pdist, samples=[lambda t: distance.pdist(t.reshape(4, 3))])
def _pdist(X: Num, metric: str = "euclidean", *, p: Num = None) -> Num:
    points = _points(X)
    first, second = np.nonzero(_above_diagonal(len(points)))
    return _distances(points[first], points[second], metric, p)


@composite(distance.squareform, samples=[lambda m: distance.squareform(m.ravel())])
def _squareform(X: Num, force: str = "no", checks: bool = True) -> Num:
    if np.ndim(X) != 1 or constant(force).lower() == "tovector":
        raise NotImplementedError("squareform is only supported from a condensed vector")
    condensed = np.asarray(X)
    n = int(math.sqrt(2 * len(condensed))) + 1
    if n * (n - 1) != 2 * len(condensed):
        raise ValueError("Incompatible vector size.")
    upper = np.zeros((n, n), condensed.dtype)
    upper[_above_diagonal(n)] = condensed
    return upper + upper.T


@composite(
    distance.euclidean,
    samples=[lambda v, p: distance.euclidean(v, p), lambda v, p: distance.euclidean(v, p, w=p)],
)
def _euclidean(u: Num, v: Num, w: Num = None) -> Num:
    if np.ndim(u) != 1 or np.ndim(v) != 1:
        raise NotImplementedError("only single points are supported")
    offset = np.asarray(u) - np.asarray(v)
    if w is not None:
        w = np.asarray(w, np.float64)
        if w.ndim != 1 or np.any(w < 0):
            raise ValueError("the weights must be a vector with no negative entry")
        offset = np.sqrt(w) * offset
    if not np.all(np.isfinite(offset)):
        raise ValueError("array must not contain infs or NaNs")
    return float(unbounded_length(inexact(offset)))


def farthest_pair(u: Any, v: Any, seed: int) -> Any:
    """The positions of the two points that give the directed Hausdorff distance."""
    from scipy.spatial import distance

    return np.array(distance.directed_hausdorff(u, v, seed)[1:], np.intp)


_farthest_pair = Function(
    farthest_pair,
    shape=lambda u, v, seed: (2,),
    dtype=lambda u, v, seed: np.intp,
    linearity=Linearity.FLAT,
    raises=True,
)


@standby(
    distance.directed_hausdorff, samples=[lambda a: distance.directed_hausdorff(a, a[:2] ** 2)[0]]
)
def _directed_hausdorff(u: Num, v: Num, rng: Any = 0) -> tuple[Num, int, int]:
    u, v = _points(u), _points(v)
    if not isinstance(rng, int) or len(u) == 0 or len(v) == 0:
        raise NotImplementedError("give an integer for a seed, and at least one point in each set")
    pair = _farthest_pair(u, v, rng)
    first, second = int(pair[0]), int(pair[1])
    return float(np.linalg.norm(u[first] - v[second])), first, second
