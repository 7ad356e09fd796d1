"""Linear systems, inverses, Cholesky factors and matrix powers."""

from __future__ import annotations

import operator

import numpy as np

from adtransform.library.numpy.linalg import lapack as lapack
from adtransform.library.numpy.linalg import loops as loops
from adtransform.library.numpy.linalg.lapack import in_double_precision
from adtransform.library.numpy.linalg.matrices import (
    as_matrices,
    down_columns,
    inexact,
    same_shape,
    solution_shape,
)
from adtransform.library.numpy.linalg.triangular import cholesky_tangent, substitute_natively
from adtransform.primitives.base import Function, Num, composite, is_constant


def _is_regular_and_lower(a: Num) -> bool:
    for i in range(len(a)):
        for j in range(i, len(a)):
            if (a[i, j] == 0) == (i == j):
                return False
    return True


def _solve_doubles(a: Num, b: Num) -> Num:
    is_small = loops.in_doubles(a) and loops.is_small_square(a)
    if a.ndim > 2 or b.ndim > 2:
        if is_small and a.ndim == b.ndim and a.shape[:-1] == b.shape[:-1]:
            return loops.for_each_matrix(_solve_doubles, b.shape, a, b)
        return lapack.solve(a, b)
    x = b.copy()
    # A triangle needs no factorisation. Looking for one does not pay if the order is a constant.
    is_worth_a_look = not (is_constant(is_small) and is_small) and len(a) == a.shape[1] == len(b)
    lower = is_worth_a_look and _is_regular_and_lower(a)
    if lower or (is_worth_a_look and _is_regular_and_lower(a.T)):
        substitute_natively(a, x, lower)
        is_solved = bool(np.all(np.isfinite(x)))  # otherwise only LAPACK knows where its NaNs fall
    else:
        is_solved = is_small and loops.is_small_system(a, b) and loops.solve_in_place(a, x)
    return x if is_solved else lapack.solve(a, b)


# Negating inside leaves both cotangents with the same system to solve, so it is solved once.
solve: Function = Function(
    np.linalg.solve,
    shape=solution_shape,
    jvp=(lambda d, x, a, b: solve(a, d @ -x), lambda d, x, a, b: solve(a, d)),
    transpose=(None, lambda d, a, b: solve(a.mT, d)),
    mixes=down_columns,
    native=lambda a, b: in_double_precision(_solve_doubles, a, b),
    on_stacks=True,
    raises=True,
)


@composite(
    np.linalg.solve,
    samples=[
        lambda a, u: np.linalg.solve(a[::-1], u),
        lambda a, t: np.linalg.solve(a, t),
        lambda t, u: np.linalg.solve(t[:, :2], u[:2]),
        lambda t: np.linalg.solve(t[:, :2], t.mT),
        lambda a, u: np.linalg.solve(a + 1j * a.T, u).imag,
    ],
)
def _solve(a: Num, b: Num) -> Num:
    a, b = as_matrices(a), inexact(b)
    return solve(a, b[:, None])[..., 0] if b.ndim == 1 and a.ndim > 2 else solve(a, b)


def _invert_doubles(a: Num) -> Num:
    if not loops.in_doubles(a) or not loops.is_small_square(a):
        return lapack.invert(a)
    if a.ndim > 2:
        return loops.for_each_matrix(_invert_doubles, a.shape, a)
    x = np.zeros(a.shape)
    for i in range(len(a)):
        x[i, i] = 1.0
    return x if loops.solve_in_place(a, x) else lapack.invert(a)


invert: Function = Function(
    np.linalg.inv,
    shape=same_shape,
    jvp=(lambda d, inverse, a: -(inverse @ d @ inverse),),
    native=lambda a: in_double_precision(_invert_doubles, a),
    on_stacks=True,
    raises=True,
)


@composite(np.linalg.inv, samples=[lambda a: np.linalg.inv(a), lambda t: np.linalg.inv(t[:, 1:])])
def _inv(a: Num) -> Num:
    return invert(as_matrices(a))


def _cholesky_of_doubles(a: Num, upper: bool) -> Num:
    if not loops.in_doubles(a) or not loops.is_small_square(a):
        return lapack.cholesky(a, upper)
    if a.ndim > 2:
        return loops.for_each_matrix(lambda one: _cholesky_of_doubles(one, upper), a.shape, a)
    return loops.cholesky(a, not upper)


cholesky: Function = Function(
    np.linalg.cholesky,
    shape=same_shape,
    jvp=(lambda d, factor, a, upper=False: cholesky_tangent(d, factor, not upper),),
    native=lambda a, upper=False: in_double_precision(_cholesky_of_doubles, a, upper=upper),
    on_stacks=True,
    raises=True,
)


@composite(
    np.linalg.cholesky,
    samples=[
        lambda a: np.linalg.cholesky(a),
        lambda a: np.linalg.cholesky(a, upper=True),
        lambda t: np.linalg.cholesky(t.mT @ t),
        lambda a: np.linalg.cholesky(a + 0.5j * a.T, upper=True).imag,
    ],
)
def _cholesky(a: Num, /, *, upper: bool = False) -> Num:
    return cholesky(as_matrices(a), upper=True) if upper else cholesky(as_matrices(a))


@composite(
    np.linalg.matrix_power,
    samples=[
        lambda a: np.linalg.matrix_power(a, 5),
        lambda a: np.linalg.matrix_power(a, -2) + np.linalg.matrix_power(a, 0),
        lambda a, n: np.linalg.matrix_power(a, n) + np.linalg.matrix_power(a, -n),
    ],
)
def _matrix_power(a: Num, n: int) -> Num:
    a, n = np.asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        a, n = np.linalg.inv(a), -n
    if is_constant(n) and n > 0:
        return _power_by_squaring(a, n)
    if n == 1:  # NumPy returns the matrix itself
        return a
    power = np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    while n > 0:
        if n % 2:
            power = power @ a
        n //= 2
        if n > 0:
            a = a @ a
    return power


def _power_by_squaring(a: Num, n: int) -> Num:
    if n == 1:
        return a
    even = _power_by_squaring(a @ a, n // 2)
    return even @ a if n % 2 else even


@composite(np.linalg.tensorsolve, samples=[lambda a, u: np.linalg.tensorsolve(a[:, :, None], u)])
def _tensorsolve(a: Num, b: Num) -> Num:
    a, b = np.asarray(a), np.asarray(b)
    shape = a.shape[b.ndim :]
    return np.reshape(np.linalg.solve(np.reshape(a, (b.size, -1)), np.ravel(b)), shape)


@composite(np.linalg.tensorinv, samples=[lambda a: np.linalg.tensorinv(a[:, None])])
def _tensorinv(a: Num, ind: int = 2) -> Num:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    a, rows = np.asarray(a), 1
    for length in a.shape[ind:]:
        rows *= length
    return np.reshape(np.linalg.inv(np.reshape(a, (rows, -1))), a.shape[ind:] + a.shape[:ind])
