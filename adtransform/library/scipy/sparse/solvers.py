"""What generated code calls to solve with one sparse matrix, and its transpose, again and again."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

import numpy as np
from scipy.sparse import linalg

from adtransform.library.scipy.sparse.layouts import Layout, built


def compressed(values: Any, layout: Layout) -> Any:
    """Without the zeros that were kept for their slopes, which would only add to the fill."""
    matrix = built(values.copy(), layout).tocsc()
    matrix.eliminate_zeros()
    return matrix


class Factors:
    """A factorisation. With none, that of a singular matrix, whose solutions are NaN."""

    latest: Any = None

    def __init__(self, lu: Any, dtype: Any, source: tuple[Any, ...] = ()) -> None:
        self.lu, self.dtype, self.source = lu, dtype, source

    def solve(self, b: Any, transposed: bool) -> Any:
        if self.lu is None:
            return np.full(b.shape, np.nan, self.dtype)
        return self.lu.solve(b.astype(self.dtype, copy=False), "T" if transposed else "N")


def factorise(values: Any, layout: Layout, *options: Any) -> tuple[Factors]:
    return (Factors(linalg.splu(compressed(values, layout), *options), values.dtype),)


def factorise_to_solve(values: Any, layout: Layout, count: int, order: Any) -> tuple[Factors]:
    """As spsolve does. A loop that records its steps keeps one factorisation if they share it."""
    if not layout[3][0] == layout[3][1] == count:
        raise ValueError(f"cannot solve a matrix of shape {layout[3]} for {count} right-hand rows")
    source = values.copy(), *layout[1:], order
    latest = Factors.latest and Factors.latest()
    if latest and latest.dtype == values.dtype and all(map(np.array_equal, latest.source, source)):
        return (latest,)
    try:
        factors = Factors(linalg.splu(compressed(values, layout), order), values.dtype, source)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        warnings.warn("Matrix is exactly singular", linalg.MatrixRankWarning, stacklevel=2)
        return (Factors(None, values.dtype),)
    Factors.latest = weakref.ref(factors)
    return (factors,)


def given_factors(lu: Any) -> tuple[Factors, bool]:
    """For a real SuperLU, and whether it holds doubles."""
    dtype = lu.solve(np.zeros((lu.shape[0], 0), bool)).dtype
    return Factors(lu, dtype), dtype == np.float64


def real_factors(factors: Factors, values: Any) -> Any:
    """It takes the values so that what is read from it is known to depend on them."""
    return factors.lu


def member(factors: Factors, values: Any, name: str) -> tuple[Any]:
    return (getattr(factors.lu, name),)


class Iterations:
    """Solves for a derivative by the user's method, to a tolerance that is only relative."""

    def __init__(self, method: Any, matrix: Any, options: dict[str, Any], error: Any) -> None:
        self.method, self.matrix, self.options, self.error = method, matrix, options, error

    def solve(self, b: Any, transposed: bool, failure: str) -> Any:
        b = b.astype(self.matrix.dtype, copy=False)
        scale, options = np.max(np.abs(b), initial=0.0), dict(self.options)
        if scale == 0 or not np.isfinite(scale):
            return b * (np.nan if scale else 0.0)
        if transposed and hasattr(options["M"], "dtype") and not callable(options["M"]):
            options["M"] = options["M"].T
        x, info = self.method(self.matrix.T if transposed else self.matrix, b / scale, **options)
        if info:
            raise self.error(failure)
        return x * scale


def iterate(
    method: Any, error: type, values: Any, layout: Layout, b: Any, x0: Any, **options: Any
) -> tuple[Any, int, Iterations]:
    matrix = built(values.copy(), layout).tocsr()
    x, info = method(matrix, b.copy(), x0, **options)
    # A start that is already good, or a tolerance that is absolute, says nothing of the slopes.
    reached = max(options["rtol"], options["atol"] / (np.linalg.norm(b) or np.inf))
    steps = max(options["maxiter"] or 0, 10 * len(b))
    rtol = min(reached or 1.0, 1e-5)
    again = {**options, "rtol": rtol, "atol": 0.0, "maxiter": steps}
    return x, int(info), Iterations(method, matrix, again, error)
