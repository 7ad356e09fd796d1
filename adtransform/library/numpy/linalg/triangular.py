"""Triangular systems, and the derivative of a Cholesky factor.

NumPy has no triangular solver, and SciPy's runs on a second pool of BLAS threads, which competes
with NumPy's. These routines halve the matrix instead, so that products do most of the work.
Each takes a matrix whose other triangle is zero, or a stack of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.matrices import adjoint, same_shape, solution_shape
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.primitives.base import Function, Num

_BLOCK = 32  # the largest order that is not halved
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
        _substitute(a, x[:, None] if x.ndim == 1 else x, lower)
    return x


def _solve_block(a: Any, b: Any, lower: bool) -> Any:
    # An upper triangle is its own LU factor, so LAPACK exchanges no rows and only substitutes.
    if not lower:
        return np.linalg.solve(a, b)
    rows = np.s_[::-1] if b.ndim == 1 else np.s_[..., ::-1, :]
    return np.linalg.solve(a[..., ::-1, ::-1], b[rows])[rows].copy()


def _substitute(a: Any, x: Any, lower: bool) -> None:
    n = a.shape[-1]
    if n > _BLOCK:
        first, second = (np.s_[: n // 2], np.s_[n // 2 :])[:: 1 if lower else -1]
        _substitute(a[..., first, first], x[..., first, :], lower)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        _substitute(a[..., second, second], x[..., second, :], lower)
    elif x.shape[-1] < _MANY_COLUMNS:
        x[...] = _solve_block(a, x, lower)
    else:
        for i in range(n) if lower else range(n - 1, -1, -1):
            row, known = np.s_[i : i + 1], np.s_[:i] if lower else np.s_[i + 1 :]
            x[..., row, :] -= a[..., row, known] @ x[..., known, :]
            x[..., row, :] /= a[..., row, row]


def _substitution_by_loops(a: Num, b: Num, lower: bool) -> Num:
    if not loops.in_doubles(a, b) or a.ndim > 2 or b.ndim > 2 or not loops.is_small_system(a, b):
        return substitution(a, b, lower=lower)
    x = b.copy()
    loops.substitute(a, x, lower, unit_diagonal=False)
    return x


substitution: Function = Function(
    solve_triangle,
    shape=solution_shape,
    jvp=(
        lambda d, x, a, b, lower: substitution(a, d @ -x, lower=lower),
        lambda d, x, a, b, lower: substitution(a, d, lower=lower),
    ),
    transpose=(None, lambda d, a, b, lower: substitution(a.mT, d, lower=not lower)),
    native=_substitution_by_loops,
)


def _adjoint(a: Any) -> Any:
    return a.swapaxes(-1, -2).conj()


def _lower_half(a: Any) -> Any:
    half = np.tril(a)
    steps = np.arange(a.shape[-1])
    half[..., steps, steps] *= 0.5
    return half


def _quarters(a: Any) -> Any:
    """The two blocks on the diagonal, with the one below it between them."""
    k = a.shape[-1] // 2
    return a[..., :k, :k], a[..., k:, :k], a[..., k:, k:]


def cholesky_pushforward(factor: Any, d: Any) -> Any:
    """The change in a lower Cholesky factor, given the change in the matrix's lower triangle."""
    change = np.tril(d)
    with np.errstate(all="ignore"):
        _push(factor, change)
    return change


def _push(factor: Any, d: Any) -> None:
    if factor.shape[-1] <= _BLOCK:
        half = _lower_half(d)
        left = _solve_block(factor, half + _adjoint(half), True)
        d[...] = np.tril(factor @ _lower_half(_solve_block(factor, _adjoint(left), True)))
        return
    (top, below, bottom), (d_top, d_below, d_bottom) = _quarters(factor), _quarters(d)
    _push(top, d_top)
    d_below[...] = _adjoint(solve_triangle(top, _adjoint(d_below) - d_top @ _adjoint(below), True))
    update = d_below @ _adjoint(below)
    d_bottom -= np.tril(update + _adjoint(update))
    _push(bottom, d_bottom)


def cholesky_pullback(factor: Any, d: Any) -> Any:
    """The cotangent of a matrix's lower triangle, given that of its lower Cholesky factor."""
    cotangent = np.tril(d)
    with np.errstate(all="ignore"):
        _pull(factor.conj(), cotangent)
    return cotangent


def _pull(factor: Any, d: Any) -> None:
    if factor.shape[-1] <= _BLOCK:
        upper = _adjoint(factor)
        left = _solve_block(upper, _lower_half(upper @ d), False)
        both = _solve_block(upper, _adjoint(left), False)
        d[...] = _lower_half(both + _adjoint(both))
        return
    (top, below, bottom), (d_top, d_below, d_bottom) = _quarters(factor), _quarters(d)
    _pull(bottom, d_bottom)
    d_below -= (d_bottom + _adjoint(d_bottom)) @ below
    solved = solve_triangle(_adjoint(top), _adjoint(d_below), False)
    d_below[...] = _adjoint(solved)
    d_top -= np.tril(solved @ below)
    _pull(top, d_top)


def _by_loops(primitive: Function, by_loops: Any, factor: Num, d: Num) -> Num:
    if not loops.in_doubles(factor, d) or not loops.is_small_square(factor):
        return primitive(factor, d)
    if factor.ndim == 2:
        return by_loops(factor, d)
    return loops.for_each_matrix(
        lambda *pair: _by_loops(primitive, by_loops, *pair), d.shape, factor, d
    )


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
    native=lambda factor, d: _by_loops(pushforward, loops.cholesky_pushforward, factor, d),
)
pullback: Function = Function(
    cholesky_pullback,
    shape=same_shape,
    jvp=(_pullback_tangent, lambda change, result, factor, d: pullback(factor, change)),
    transpose=(None, lambda change, factor, d: pushforward(factor, change)),
    native=lambda factor, d: _by_loops(pullback, loops.cholesky_pullback, factor, d),
)


def cholesky_tangent(d: Num, factor: Num, lower: bool) -> Num:
    """In a rule: the tangent of a lower or an upper factor."""
    return pushforward(factor, d) if lower else adjoint(pushforward(adjoint(factor), adjoint(d)))
