"""Eigenvalues and eigenvectors.

An eigenvector of a repeated eigenvalue has no derivative, so its tangent is NaN. Equal eigenvalues
of a Hermitian matrix share their slopes, as ties do in np.max.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.determinants import try_to_invert
from adtransform.library.numpy.linalg.matrices import (
    adjoint,
    as_matrices,
    as_row,
    diagonal,
    hermitian_from,
    nan_where,
    rounding_level,
)
from adtransform.library.numpy.linalg.products import conjugate, real_part
from adtransform.library.numpy.spectra import gaps_between, over_gaps, shared_among_equals, ties_of
from adtransform.primitives.base import Function, Num, composite, constant

EighResult = type(np.linalg.eigh(np.eye(1)))
EigResult = type(np.linalg.eig(np.eye(1)))


def _values_tangent(d: Num, values: Num, vectors: Num) -> Num:
    slopes = real_part(np.sum(conjugate(vectors) * (d @ vectors), axis=-2))
    return shared_among_equals(values, slopes)


def hermitian_tangents(d: Num, values: Num, vectors: Num, lower: bool) -> tuple[Num, Num]:
    d, ties = hermitian_from(d, lower), ties_of(values, values.shape[-1])
    d_vectors = vectors @ over_gaps(adjoint(vectors) @ (d @ vectors), gaps_between(values), ties)
    if np.iscomplexobj(vectors):
        # LAPACK keeps one end of each vector real. Where that is tiny, the phase is only noise.
        end = 0 if lower else -1
        anchor = np.real(vectors[..., end, :])
        anchor = np.where(np.abs(anchor) > np.sqrt(np.finfo(anchor.dtype).eps), anchor, np.inf)
        d_vectors = d_vectors - 1j * vectors * as_row(np.imag(d_vectors[..., end, :]) / anchor)
    repeated = np.sum(ties, axis=-1) > 1
    return _values_tangent(d, values, vectors), d_vectors * as_row(nan_where(repeated))


def _eigh_tangents(d: Num, result: tuple[Num, Num], a: Num, UPLO: str = "L") -> tuple[Num, Num]:
    return hermitian_tangents(d, result[0], result[1], UPLO == "L")


def _eigvalsh_tangent(d: Num, values: Num, a: Num, UPLO: str = "L") -> Num:
    return _values_tangent(hermitian_from(d, UPLO == "L"), values, eigh(a, UPLO=UPLO)[1])


eigh = Function(
    np.linalg.eigh,
    shape=lambda a, **options: [(*a[:-2], a[-1]), a],
    jvp=(_eigh_tangents,),
    raises=True,
)
eigvalsh = Function(
    np.linalg.eigvalsh,
    shape=lambda a, **options: (*a[:-2], a[-1]),
    jvp=(_eigvalsh_tangent,),
    raises=True,
)


@composite(
    np.linalg.eigh,
    samples=[
        lambda a: np.linalg.eigh(a),
        lambda t: np.linalg.eigh(t[:, 1:], "U").eigenvectors,
        lambda a: np.linalg.eigh(a + 1j * a.T).eigenvectors.imag,
        lambda a: np.linalg.eigh(a + 1j * a.T, UPLO="U").eigenvectors.imag,
    ],
)
def _eigh(a: Num, UPLO: str = "L") -> Any:
    return EighResult(*eigh(as_matrices(a), UPLO=constant(UPLO).upper()))


@composite(
    np.linalg.eigvalsh,
    samples=[lambda a: np.linalg.eigvalsh(a), lambda t: np.linalg.eigvalsh(t[:, 1:], "U")],
)
def _eigvalsh(a: Num, UPLO: str = "L") -> Num:
    return eigvalsh(as_matrices(a), UPLO=constant(UPLO).upper())


def complex_eig(a: Any) -> tuple[Any, Any]:
    """np.linalg.eig, with results that are complex whatever their values."""
    values, vectors = np.linalg.eig(a)
    dtype = np.result_type(a, 1j)
    return values.astype(dtype), vectors.astype(dtype)


def _eig_tangents(d: Num, result: tuple[Num, Num], a: Num) -> tuple[Num, Num]:
    values, vectors = result
    inverse, gaps = try_to_invert(vectors), gaps_between(values)
    rotated = inverse @ d @ vectors
    # Rounding splits a defective eigenvalue by as much as its condition number allows.
    conditions = np.sqrt(np.sum(np.abs(inverse) ** 2, axis=-1))
    noise = rounding_level(np.max(np.abs(a), axis=-1), a.shape[-1]) * conditions
    ties = ~(np.abs(gaps) > as_row(noise))
    undefined = nan_where(np.sum(ties, axis=-2) > 1)
    # LAPACK keeps each vector's length at 1 and its largest entry real.
    change = vectors @ over_gaps(rotated, gaps, ties)
    sizes = np.where(np.imag(vectors) == 0, np.abs(vectors), 0.0)
    anchor = np.arange(a.shape[-1])[:, None] == as_row(np.argmax(sizes, axis=-2))
    stretch = np.real(np.sum(np.conj(vectors) * change, axis=-2))
    turn = np.sum(anchor * np.imag(change), axis=-2) / np.sum(anchor * np.real(vectors), axis=-2)
    d_vectors = change - vectors * as_row(stretch + 1j * turn)
    return diagonal(rotated) * undefined, d_vectors * as_row(undefined)


eig = Function(
    complex_eig, shape=lambda a: [(*a[:-2], a[-1]), a], jvp=(_eig_tangents,), raises=True
)


def complex_eigvals(a: Any) -> Any:
    """np.linalg.eigvals, with a result that is complex whatever its values."""
    return np.linalg.eigvals(a).astype(np.result_type(a, 1j))


def eigvals_tangent(d: Num, values: Num, a: Num, **options: Any) -> Num:
    # LAPACK may find the values in another order when it also finds the vectors.
    others, vectors = eig(a)
    matches = np.argmin(np.abs(values[..., None] - as_row(others)), axis=-1)
    return np.take_along_axis(_eig_tangents(d, (others, vectors), a)[0], matches, -1)


eigvals = Function(complex_eigvals, shape=lambda a: a[:-1], jvp=(eigvals_tangent,), raises=True)


@composite(
    np.linalg.eig,
    samples=[
        lambda a: np.linalg.eig(a),
        lambda a: np.linalg.eig(a - 2 * np.triu(a, 1) ** 2 - np.eye(3, k=1)).eigenvectors.imag,
    ],
)
def _eig(a: Num) -> Any:
    values, vectors = eig(as_matrices(a))
    if np.isrealobj(a) and np.all(np.imag(values) == 0):
        return EigResult(np.real(values), np.real(vectors))
    return EigResult(values, vectors)


@composite(
    np.linalg.eigvals,
    samples=[
        lambda a: np.linalg.eigvals(a),
        lambda a: abs(np.linalg.eigvals(a - 2 * np.eye(3, k=1))),
    ],
)
def _eigvals(a: Num) -> Num:
    values = eigvals(as_matrices(a))
    return np.real(values) if np.isrealobj(a) and np.all(np.imag(values) == 0) else values
