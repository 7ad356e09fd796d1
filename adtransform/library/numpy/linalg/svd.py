"""The singular value decomposition.

Columns that the matrix does not determine have NaN tangents: those of a repeated singular value,
and those that complete a basis, unless there is only one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.matrices import (
    Shape,
    adjoint,
    as_matrices,
    as_row,
    nan_where,
    rounding_level,
    shorter_side,
)
from adtransform.library.numpy.linalg.products import conjugate, real_part
from adtransform.library.numpy.spectra import gaps_between, over_gaps, shared_among_equals, ties_of
from adtransform.primitives.base import Function, Num, composite

SVDResult = type(np.linalg.svd(np.eye(1)))


def _order(a: Num) -> Any:
    return max(a.shape[-2], a.shape[-1])


def _values_tangent(d: Num, u: Num, s: Num, v: Num) -> Num:
    slopes = real_part(np.sum(conjugate(u) * (d @ v), axis=-2))
    # A singular value at zero has a kink, like abs.
    return shared_among_equals(s, slopes) * (s > 0)


def singular_values_tangent(d: Num, s: Num, a: Num, **options: Any) -> Num:
    u, values, vh = svd(a, full_matrices=False)
    return _values_tangent(d, u, values, adjoint(vh))


def _completed(d_basis: Num, undefined: Num, full: Num) -> Num:
    """The tangent of a square orthogonal matrix, from that of its leading columns."""
    count = d_basis.shape[-1]
    basis, rest = full[..., :count], full[..., count:]
    d_rest = -(basis @ (adjoint(d_basis) @ rest))
    arbitrary = np.any(undefined, axis=-1, keepdims=True) | (rest.shape[-1] > 1)
    arbitrary = arbitrary & np.ones(rest.shape[-1], bool)
    factors = nan_where(np.concatenate([undefined, arbitrary], axis=-1))
    return np.concatenate([d_basis, d_rest], axis=-1) * as_row(factors)


def _side_tangent(basis: Num, within: Num, image: Num, s: Num, repeated: Num, full: Num) -> Num:
    """The tangent of U or V: a rotation within its columns, and a part outside their span."""
    is_tall = basis.shape[-2] > basis.shape[-1]
    vanishes = s <= rounding_level(s, basis.shape[-2])
    reach = (~vanishes & is_tall) / np.where(vanishes, 1.0, s)
    outside = (image - basis @ (adjoint(basis) @ image)) * as_row(reach)
    change, undefined = basis @ within + outside, repeated | (vanishes & is_tall)
    return (
        change * as_row(nan_where(undefined))
        if full is None
        else _completed(change, undefined, full)
    )


def svd_tangents(
    d: Num, result: tuple[Num, ...], a: Num, full_matrices: bool, **options: Any
) -> Any:
    whole_u, s, whole_v = result[0], result[1], adjoint(result[2])
    u = whole_u[..., : s.shape[-1]] if full_matrices else whole_u
    v = whole_v[..., : s.shape[-1]] if full_matrices else whole_v
    rotated, ties = adjoint(u) @ (d @ v), ties_of(s, _order(a))
    symmetric = over_gaps(0.5 * (rotated + adjoint(rotated)), gaps_between(s), ties)
    sums = as_row(s) + s[..., None]
    skew = over_gaps(0.5 * (rotated - adjoint(rotated)), sums, sums == 0)
    repeated = np.sum(ties, axis=-1) > 1
    d_u = _side_tangent(u, symmetric + skew, d @ v, s, repeated, whole_u if full_matrices else None)
    d_v = _side_tangent(
        v, symmetric - skew, adjoint(d) @ u, s, repeated, whole_v if full_matrices else None
    )
    return d_u, _values_tangent(d, u, s, v), adjoint(d_v)


def svd_shapes(a: Shape, full_matrices: bool, **options: Any) -> list[Shape]:
    (*stack, m, n), k = a, shorter_side(a)
    return [
        (*stack, m, m if full_matrices else k),
        (*stack, k),
        (*stack, n if full_matrices else k, n),
    ]


svd = Function(np.linalg.svd, shape=svd_shapes, jvp=(svd_tangents,), raises=True)
singular_values = Function(
    np.linalg.svdvals,
    shape=lambda a: (*a[:-2], shorter_side(a)),
    jvp=(singular_values_tangent,),
    raises=True,
)


def real_matrices(a: Num) -> Num:
    if np.iscomplexobj(a):
        raise NotImplementedError("the phases of complex singular vectors are arbitrary")
    return as_matrices(a)


@composite(
    np.linalg.svd,
    samples=[
        lambda a: np.linalg.svd(a),
        lambda m: np.linalg.svd(m),
        lambda t: np.linalg.svd(t, full_matrices=False),
        lambda m: np.linalg.svd(m, compute_uv=False),
    ],
)
def _svd(
    a: Num, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        raise NotImplementedError("hermitian=True is not supported; use np.linalg.eigh")
    if not compute_uv:
        return singular_values(as_matrices(a))
    return SVDResult(*svd(real_matrices(a), full_matrices=bool(full_matrices)))


@composite(
    np.linalg.svdvals,
    samples=[lambda t: np.linalg.svdvals(t), lambda m: np.linalg.svdvals(m + 1j * m**2)],
)
def _svdvals(a: Num, /) -> Num:
    return singular_values(as_matrices(a))
