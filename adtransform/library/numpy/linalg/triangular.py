"""Triangular systems, and the derivative of a Cholesky factor.

NumPy has no triangular solver, and SciPy's runs on a second pool of BLAS threads, which competes
with NumPy's. These routines go by blocks instead, so that products do most of the work. NumPy and
native code share them, and each has its own way with a block on the diagonal.
Each takes a matrix whose other triangle is zero, or a stack of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.lapack import in_double_precision
from adtransform.library.numpy.linalg.matrices import adjoint, same_shape, solution_shape
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.primitives.base import Function, Num, is_constant

_BLOCK = 32  # the order of the blocks on the diagonal: a power of two
_MANY_COLUMNS = 128  # from here on, a product for each row is quicker than LAPACK


def solve_triangle(a: Any, b: Any, lower: bool) -> Any:
    """np.linalg.solve for a triangular matrix, by substitution."""
    if a.shape[-1] <= _BLOCK and b.shape[-1] < _MANY_COLUMNS:
        return _solve_block(a, b, lower)
    shape = (
        b.shape if a.ndim == 2 else np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    )
    x = np.empty_like(b, np.result_type(a, b), "C", shape=shape)
    x[...] = b
    with np.errstate(all="ignore"):  # like LAPACK
        _by_halves(a, x[:, None] if x.ndim == 1 else x, lower, _substitute)
    return x


def _solve_block(a: Any, b: Any, lower: bool) -> Any:
    # An upper triangle is its own LU factor, so LAPACK exchanges no rows and only substitutes.
    if not lower:
        return np.linalg.solve(a, b)
    rows = np.s_[::-1] if b.ndim == 1 else np.s_[..., ::-1, :]
    return np.linalg.solve(a[..., ::-1, ::-1], b[rows])[rows].copy()


def _by_halves(a: Any, x: Any, lower: bool, substitute: Any) -> None:
    """Solve for one half, take its share from the other, and solve for that: with no recursion."""
    n = a.shape[-1]

    def span(start: int, stop: int) -> slice:
        stop = min(stop, n)
        return slice(start if lower else n - stop, stop if lower else n - start)

    for end in range(_BLOCK, n + _BLOCK, _BLOCK):
        own = span(end - _BLOCK, end)
        substitute(a[..., own, own], x[..., own, :], lower)
        if end < n:
            half = end & -end
            known, following = span(end - half, end), span(end, end + half)
            x[..., following, :] -= a[..., following, known] @ x[..., known, :]


def _substitute(a: Any, x: Any, lower: bool) -> None:
    n = a.shape[-1]
    if x.shape[-1] < _MANY_COLUMNS:
        x[...] = _solve_block(a, x, lower)
    else:
        for i in range(n) if lower else range(n - 1, -1, -1):
            row, known = np.s_[i : i + 1], np.s_[:i] if lower else np.s_[i + 1 :]
            x[..., row, :] -= a[..., row, known] @ x[..., known, :]
            x[..., row, :] /= a[..., row, row]


def substitute_natively(a: Num, x: Num, lower: bool, unit_diagonal: bool = False) -> None:
    """Replace `x` by the solution for one matrix, whose other triangle is not read."""

    def substitute(block: Num, rows: Num, lower: bool) -> None:
        loops.substitute(block, rows[:, 0] if x.ndim == 1 else rows, lower, unit_diagonal)

    if is_constant(len(a)) and len(a) <= _BLOCK:
        loops.substitute(a, x, lower, unit_diagonal)
    else:
        _by_halves(a, x[:, None] if x.ndim == 1 else x, lower, substitute)


def solve_triangle_natively(a: Num, b: Num, lower: bool, unit_diagonal: bool = False) -> Num:
    if not len(a) == a.shape[1] == len(b):
        raise ValueError
    x = np.empty(b.shape, np.result_type(a, b))
    x[...] = b
    substitute_natively(a, x, lower, unit_diagonal)
    return x


def _substitution_natively(a: Num, b: Num, lower: bool) -> Num:
    if a.ndim == 2 >= b.ndim:
        return solve_triangle_natively(a, b, lower)
    if a.ndim != b.ndim or a.shape[:-2] != b.shape[:-2]:
        return substitution(a, b, lower=lower)
    return loops.for_each_matrix(lambda m, x: _substitution_natively(m, x, lower), b.shape, a, b)


substitution: Function = Function(
    solve_triangle,
    shape=solution_shape,
    jvp=(
        lambda d, x, a, b, lower: substitution(a, d @ -x, lower=lower),
        lambda d, x, a, b, lower: substitution(a, d, lower=lower),
    ),
    transpose=(None, lambda d, a, b, lower: substitution(a.mT, d, lower=not lower)),
    native=_substitution_natively,
)


def _adjoint(a: Any) -> Any:
    return a.swapaxes(-1, -2).conj()


def _lower_half(a: Any) -> Any:
    half = np.tril(a)
    steps = np.arange(a.shape[-1])
    half[..., steps, steps] *= 0.5
    return half


def cholesky_pushforward(factor: Any, d: Any) -> Any:
    """The change in a lower Cholesky factor, given the change in the matrix's lower triangle."""
    with np.errstate(all="ignore"):
        return _push(factor, d, _push_block, solve_triangle)


def _push_block(factor: Any, d: Any) -> Any:
    half = _lower_half(d)
    left = _solve_block(factor, half + _adjoint(half), True)
    return np.tril(factor @ _lower_half(_solve_block(factor, _adjoint(left), True)))


def _push(factor: Any, d: Any, push_block: Any, solve: Any) -> Any:
    if factor.shape[-1] <= _BLOCK:
        return push_block(factor, d)
    change = np.zeros(d.shape, np.result_type(factor, d))
    for k in range(0, factor.shape[-1], _BLOCK):
        own, rest = slice(k, k + _BLOCK), slice(k + _BLOCK, None)
        top, below = factor[..., own, own], factor[..., rest, own]
        columns = d[..., k:, own] - change[..., k:, :k] @ _adjoint(factor[..., own, :k])
        columns -= factor[..., k:, :k] @ _adjoint(change[..., own, :k])
        change[..., own, own] = push_block(top, columns[..., :_BLOCK, :])
        rows = _adjoint(columns[..., _BLOCK:, :]) - change[..., own, own] @ _adjoint(below)
        change[..., rest, own] = _adjoint(solve(top, rows, True))
    return change


def cholesky_pullback(factor: Any, d: Any) -> Any:
    """The cotangent of a matrix's lower triangle, given that of its lower Cholesky factor."""
    with np.errstate(all="ignore"):
        return _pull(factor.conj(), d, _pull_block, solve_triangle)


def _pull_block(factor: Any, d: Any) -> Any:
    upper = _adjoint(factor)
    left = _solve_block(upper, _lower_half(upper @ np.tril(d)), False)
    both = _solve_block(upper, _adjoint(left), False)
    return _lower_half(both + _adjoint(both))


def _pull(factor: Any, d: Any, pull_block: Any, solve: Any) -> Any:
    n = factor.shape[-1]
    if n <= _BLOCK:
        return pull_block(factor, d)
    cotangent = np.zeros(d.shape, np.result_type(factor, d))
    both = np.empty_like(cotangent)  # that plus its adjoint
    for k in range((n - 1) // _BLOCK * _BLOCK, -1, -_BLOCK):
        own, rest = slice(k, k + _BLOCK), slice(k + _BLOCK, None)
        top, below = factor[..., own, own], factor[..., rest, own]
        columns = d[..., rest, own] - both[..., rest, rest] @ below
        rows = solve(_adjoint(top), _adjoint(columns), False)
        block = pull_block(top, d[..., own, own] - rows @ below)
        cotangent[..., own, own], both[..., own, own] = block, block + _adjoint(block)
        cotangent[..., rest, own] = both[..., rest, own] = _adjoint(rows)
        both[..., own, rest] = rows
    return cotangent


def _natively(primitive: Function, by_blocks: Any, by_loops: Any, factor: Num, d: Num) -> Num:
    def of_doubles(factor: Num, d: Num) -> Num:
        if factor.ndim > 2:
            return loops.for_each_matrix(of_doubles, d.shape, factor, d)
        return by_blocks(factor, d, by_loops, solve_triangle_natively)

    if np.result_type(factor, d).kind == "c":
        return primitive(factor, d)
    return in_double_precision(of_doubles, factor, d)


def _pushforward_tangent(d_factor: Num, change: Num, factor: Num, d: Num) -> Num:
    # The change solves factor @ change.H + change @ factor.H = d.
    product = d_factor @ adjoint(change)
    return pushforward(factor, -(product + adjoint(product)))


def _pullback_tangent(d_factor: Num, cotangent: Num, factor: Num, d: Num) -> Num:
    return pullback(factor, -(cotangent + adjoint(cotangent)) @ conjugate(d_factor))


pushforward: Function = Function(
    cholesky_pushforward,
    shape=same_shape,
    jvp=(_pushforward_tangent, lambda change, result, factor, d: pushforward(factor, change)),
    transpose=(None, lambda cotangent, factor, d: pullback(factor, cotangent)),
    native=lambda factor, d: _natively(pushforward, _push, loops.cholesky_pushforward, factor, d),
)
pullback: Function = Function(
    cholesky_pullback,
    shape=same_shape,
    jvp=(_pullback_tangent, lambda change, result, factor, d: pullback(factor, change)),
    transpose=(None, lambda change, factor, d: pushforward(factor, change)),
    native=lambda factor, d: _natively(pullback, _pull, loops.cholesky_pullback, factor, d),
)


def cholesky_tangent(d: Num, factor: Num, lower: bool) -> Num:
    """In a rule: the tangent of a lower or an upper factor."""
    return pushforward(factor, d) if lower else adjoint(pushforward(adjoint(factor), adjoint(d)))
