"""Functions of a matrix, and matrix equations.

The slope of a function f at a along d is the upper corner of f([[a, d], [0, a]]).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.library.numpy.linalg.matrices import (
    adjoint,
    identity_like,
    inexact,
    nan_where,
    same_shape,
)
from adtransform.library.numpy.linalg.products import conjugate
from adtransform.library.scipy.linalg.solving import one_matrix
from adtransform.primitives.base import Function, Num, composite, constant, is_constant


def frechet_derivative(a: Any, d: Any, of: str) -> Any:
    """The change in the matrix function scipy.linalg.<of> at `a`, along `d`."""
    from scipy import linalg

    n, dtype = a.shape[-1], np.result_type(a, d)
    if not (np.all(np.isfinite(a)) and np.all(np.isfinite(d))):
        return np.full(a.shape, np.nan, dtype)
    # A corner far larger or smaller than `a` would cost accuracy.
    sizes = [np.max(np.abs(x), axis=(-2, -1), keepdims=True, initial=0) for x in (a, d)]
    scale = np.where(sizes[1] > 0, sizes[1], 1) / np.where(sizes[0] > 0, sizes[0], 1)
    corner = getattr(linalg, of)(np.block([[a, d / scale], [np.zeros_like(a), a]]))[..., :n, n:]
    return (scale * (corner if dtype.kind == "c" else corner.real)).astype(dtype)


def _block_triangle(diagonal: Num, corner: Num) -> Num:
    top = np.concatenate([diagonal, corner], axis=-1)
    bottom = np.concatenate([np.zeros_like(diagonal), diagonal], axis=-1)
    return np.concatenate([top, bottom], axis=-2)


def _curvature(d: Num, result: Num, a: Num, along: Num, of: str) -> Num:
    n = a.shape[-1]
    change = _slope(_block_triangle(a, along), _block_triangle(d, np.zeros_like(a)), of=of)
    return change[..., :n, n:]


_slope: Function = Function(
    frechet_derivative,
    shape=same_shape,
    dtype=lambda a, d, of: np.result_type(a, d),
    jvp=(_curvature, lambda d, result, a, along, of: _slope(a, d, of=of)),
    transpose=(None, lambda d, a, along, of: _slope(a.mT, d, of=of)),
)
_exponential = Function(
    linalg.expm, shape=same_shape, jvp=(lambda d, result, a: _slope(a, d, of="expm"),), raises=True
)


def _matrix(a: Num, check_finite: bool = True) -> Num:
    return one_matrix(inexact(a), check_finite)


def _square(a: Num) -> Num:
    if np.ndim(a) < 2:
        raise NotImplementedError("the argument must be a matrix")
    return inexact(a)


@composite(
    linalg.expm,
    samples=[
        lambda a: linalg.expm(a),
        lambda t: linalg.expm(t[:, 1:]),
        lambda a: linalg.expm(1j * a).real,
    ],
)
def _expm(A: Num) -> Num:
    return _exponential(_square(A))


def _sylvester_tangent(position: int, d: Num, x: Num, a: Num, b: Num, q: Num) -> Num:
    return sylvester(a, b, d @ -x if position == 0 else -x @ d if position == 1 else d)


def sylvester_solution(a: Any, b: Any, q: Any) -> Any:
    """The x for which a @ x + x @ b == q, or NaN where an argument is not finite."""
    from scipy import linalg

    dtype = np.result_type(a, b, q)
    if not all(np.all(np.isfinite(each)) for each in (a, b, q)):
        return np.full(q.shape, np.nan, dtype)
    return linalg.solve_sylvester(a.astype(dtype), b.astype(dtype), q.astype(dtype))


sylvester: Function = Function(
    sylvester_solution,
    shape=lambda a, b, q: q,
    dtype=np.result_type,
    jvp=_sylvester_tangent,
    transpose=(None, None, lambda d, a, b, q: sylvester(a.T, b.T, d)),
    raises=True,
)


@composite(linalg.solve_sylvester, samples=[lambda a, m: linalg.solve_sylvester(m @ m.T, a, m)])
def _solve_sylvester(a: Num, b: Num, q: Num) -> Num:
    return sylvester(_matrix(a), _matrix(b), _matrix(q))


@composite(
    linalg.solve_continuous_lyapunov,
    samples=[lambda a, m: linalg.solve_continuous_lyapunov(a, m.T @ m**2)],
)
def _solve_continuous_lyapunov(a: Num, q: Num) -> Num:
    a = _matrix(a)
    return sylvester(a, adjoint(a), _matrix(q))


@composite(
    linalg.solve_discrete_lyapunov,
    samples=[
        lambda a, m: linalg.solve_discrete_lyapunov(a / 5, m.T @ m**2),
        lambda a, m: linalg.solve_discrete_lyapunov(a / 5, m.T @ m**2, "bilinear"),
    ],
)
def _solve_discrete_lyapunov(a: Num, q: Num, method: str | None = None) -> Num:
    a, q = _matrix(a), _matrix(q)
    a = np.asarray(a, np.result_type(a, np.float64))
    if constant(method) not in (None, "direct", "bilinear"):
        raise NotImplementedError(f"method={method!r} is not supported")
    if method == "direct" or (method is None and len(a) < 10):
        system = np.eye(a.size) - np.kron(a, conjugate(a))
        return np.linalg.solve(system, q.flatten()).reshape(q.shape)
    return stein(a, q)


def stein(a: Num, q: Num) -> Num:
    """In a rule: the x for which x == a @ x @ a.H + q, by the Cayley transform."""
    inverse = np.linalg.inv(a + identity_like(a))
    cayley = identity_like(a) - 2.0 * inverse
    return sylvester(cayley, adjoint(cayley), -2.0 * inverse @ q @ adjoint(inverse))


def principal_value(a: Any, *power: Any, of: str) -> tuple[Any, bool]:
    """scipy.linalg.<of>(a, *power) as a complex matrix, and whether SciPy returned a real one."""
    from scipy import linalg

    value = getattr(linalg, of)(a, *power)
    return value.astype(np.result_type(a, 1j)), np.isrealobj(value)


def _principal_tangent(
    position: int, d: Num, result: tuple[Num, bool], a: Num, *power: Num, of: str
) -> tuple[Num, None]:
    value, is_real = result
    if of == "sqrtm":
        return sylvester(value, value, d), None
    if of == "signm":
        # An eigenvalue on the imaginary axis, where the sign jumps, has the sign zero.
        jumps = np.abs(np.trace(value @ value) - len(a)) > 0.5
        size = value @ a
        return sylvester(size, size, d - value @ d @ value) * nan_where(jumps), None
    if of == "logm":
        # A real matrix with a complex logarithm has an eigenvalue on the branch cut.
        return _slope(a, d, of=of) * nan_where(np.isrealobj(a) and not is_real), None
    log = _principal(a, of="logm")
    if position:
        return d * (log[0] @ value), None
    d_log = _principal_tangent(0, d, log, a, of="logm")[0]
    return _slope(power[0] * log[0], power[0] * d_log, of="expm"), None


_principal: Function = Function(
    principal_value, shape=lambda a, *power, of: [a, ()], jvp=_principal_tangent, raises=True
)


def _real_if_possible(a: Num, of: str, *power: Num) -> Num:
    value, is_real = _principal(_matrix(a, check_finite=False), *power, of=of)
    return np.real(value) if is_real else value


@composite(linalg.sqrtm, samples=[lambda a: linalg.sqrtm(a), lambda a: linalg.sqrtm(1j * a).imag])
def _sqrtm(A: Num) -> Num:
    return _real_if_possible(A, "sqrtm")


@composite(linalg.logm, samples=[lambda a: linalg.logm(a)])
def _logm(A: Num) -> Num:
    return _real_if_possible(A, "logm")


@composite(linalg.signm, samples=[lambda a: linalg.signm(a - 1.6 * np.eye(3))])
def _signm(A: Num) -> Num:
    return _real_if_possible(_matrix(A), "signm")


@composite(
    linalg.fractional_matrix_power, samples=[lambda a: linalg.fractional_matrix_power(a, a[1, 0])]
)
def _fractional_matrix_power(A: Num, t: Num) -> Num:
    if np.ndim(A) != 2 or np.ndim(t) or np.iscomplexobj(t):
        raise NotImplementedError("only a real power of a single matrix is supported")
    if np.shape(A)[0] != np.shape(A)[1]:
        raise ValueError("expected square array_like input")
    if np.result_type(t).kind != "f" or (is_constant(t) and t % 1 == 0):
        return np.linalg.matrix_power(A, int(t))
    return _real_if_possible(np.asarray(A) * np.float64(1.0), "fractional_matrix_power", t)
