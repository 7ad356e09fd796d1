"""Factorisations as scalar loops, for native code on matrices too small to repay calling LAPACK."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adtransform.primitives.base import Num

LARGEST_ORDER = 32
_LARGEST_SUBSTITUTION = 30_000  # multiplications
_SMALLEST_PIVOT = 1e-12  # relative to the largest entry


def in_doubles(*arrays: Num) -> bool:
    return all([a.dtype == np.float64 for a in arrays])


def is_small_system(a: Num, b: Num) -> Any:
    """Whether loops should substitute into `b`. Mismatched shapes are left for LAPACK to report."""
    n = len(a)
    return n == a.shape[1] and n == len(b) and 0 < n * b.size <= _LARGEST_SUBSTITUTION


def is_small_square(a: Num) -> Any:
    return a.shape[-2] == a.shape[-1] and 0 < a.shape[-1] <= LARGEST_ORDER


def for_each_matrix(function: Any, shape: tuple[int, ...], *stacks: Num) -> Num:
    """The results of `function` along the first axis, which together have the given shape."""
    results = np.empty(shape, np.result_type(*stacks))
    for k in range(shape[0]):
        results[k] = function(*[stack[k] for stack in stacks])
    return results


def require_finite(a: Num) -> None:
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")


def eliminate(lu: Num, x: Num = None) -> float:
    """Replace `lu` by its LU factors, exchanging the same rows of `x`.

    Returns the sign of the permutation, or 0 if the matrix is so close to singular that only
    LAPACK's own rounding can say whether NumPy would raise.
    """
    n = len(lu)
    scale = 0.0
    for i in range(n):
        for j in range(n):
            scale = max(scale, abs(lu[i, j]))
    sign = 1.0
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(lu[i, k]) > abs(lu[best, k]):
                best = i
        if not abs(lu[best, k]) > _SMALLEST_PIVOT * scale:
            return 0.0
        if best != k:
            sign = -sign
            _exchange(lu, k, best)
            if x is not None:
                _exchange(x, k, best)
        for i in range(k + 1, n):
            factor = lu[i, k] / lu[k, k]
            lu[i, k] = factor
            for j in range(k + 1, n):
                lu[i, j] -= factor * lu[k, j]
    return sign


def _exchange(x: Num, i: int, k: int) -> None:
    if x.ndim == 1:
        x[i], x[k] = x[k], x[i]
    else:
        for j in range(x.shape[1]):
            x[i, j], x[k, j] = x[k, j], x[i, j]


def substitute(a: Num, x: Num, lower: bool, unit_diagonal: bool) -> None:
    """Replace `x` by the solution of a triangular system."""
    n = len(a)
    for step in range(n):
        i = step if lower else n - 1 - step
        known = range(0 if lower else i + 1, i if lower else n)
        if not unit_diagonal and a[i, i] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        if x.ndim == 1:
            rest = x[i]
            for k in known:
                rest -= a[i, k] * x[k]
            x[i] = rest if unit_diagonal else rest / a[i, i]
        else:
            for k in known:
                factor = a[i, k]
                for j in range(x.shape[1]):
                    x[i, j] -= factor * x[k, j]
            if not unit_diagonal:
                for j in range(x.shape[1]):
                    x[i, j] /= a[i, i]


def solve_in_place(a: Num, x: Num) -> bool:
    """Replace `x` by the solution of a system. False means that LAPACK has to do it."""
    lu = a.copy()
    if eliminate(lu, x) == 0:
        return False
    substitute(lu, x, lower=True, unit_diagonal=True)
    substitute(lu, x, lower=False, unit_diagonal=False)
    return True


def cholesky(a: Num, lower: bool) -> Num:
    factor = np.zeros(a.shape)
    source, target = (a, factor) if lower else (a.T, factor.T)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = source[i, j]
            for k in range(j):
                rest -= target[i, k] * target[j, k]
            if j < i:
                target[i, j] = rest / target[j, j]
            elif rest > 0:
                target[i, i] = math.sqrt(rest)
            else:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
    return factor


def cholesky_pushforward(factor: Num, d: Num) -> Num:
    change = np.zeros(factor.shape)
    for i in range(len(factor)):
        for j in range(i + 1):
            rest = d[i, j]
            for k in range(j):
                rest -= change[i, k] * factor[j, k] + factor[i, k] * change[j, k]
            rest = rest - factor[i, j] * change[j, j] if j < i else 0.5 * rest
            change[i, j] = rest / factor[j, j]
    return change


def cholesky_pullback(factor: Num, d: Num) -> Num:
    cotangent = np.zeros(d.shape)
    for i in range(len(d)):
        cotangent[i, : i + 1] = d[i, : i + 1]
    for i in range(len(factor) - 1, -1, -1):
        for j in range(i, -1, -1):
            share = cotangent[i, j] / factor[j, j]
            if j < i:
                cotangent[j, j] -= share * factor[i, j]
            else:
                share *= 0.5
            cotangent[i, j] = share
            for k in range(j):
                cotangent[i, k] -= share * factor[j, k]
                cotangent[j, k] -= share * factor[i, k]
    return cotangent
