"""Eigenvalues and eigenvectors of real symmetric band matrices, which are never made dense."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.library.numpy.linalg.matrices import Shape, nan_where
from adtransform.library.numpy.spectra import gaps_between, over_gaps, shared_among_equals, ties_of
from adtransform.library.scipy.linalg.solving import checked, one_matrix
from adtransform.library.scipy.linalg.structured import banded_product, hermitian_bands
from adtransform.primitives.base import Function, Num, composite, constant
from adtransform.primitives.solvers import may_move


def band_spectrum(half: Any, lower: bool, chosen: Any, driver: str | None) -> Any:
    """`chosen` is None or a range of indices. Only a tridiagonal matrix has a driver."""
    from scipy import linalg

    select = {"select": "a" if chosen is None else "i", "select_range": chosen}
    if driver is None:
        return linalg.eig_banded(half, lower, **select)
    return linalg.eigh_tridiagonal(half[0], half[1, :-1], lapack_driver=driver, **select)


def _spectrum_tangents(
    d: Num, result: Any, half: Num, lower: bool, chosen: Any, driver: str | None
) -> tuple[Num, Num]:
    values, vectors = result
    image = banded_product(hermitian_bands(d, lower), vectors, len(half) - 1)
    d_values = shared_among_equals(values, np.sum(vectors * image, axis=0))
    columns = slice(None) if chosen is None else slice(chosen[0], chosen[1] + 1)
    if chosen is not None:  # each vector's slope involves all the others
        values, vectors = _spectrum(half, lower=lower, chosen=None, driver=driver and "auto")
    ties = ties_of(values, len(values))[:, columns]
    mixing = over_gaps(vectors.T @ image, gaps_between(values)[:, columns], ties)
    return d_values, (vectors @ mixing) * nan_where(np.sum(ties, axis=0) > 1)


def _spectrum_shapes(half: Shape, chosen: Any, **options: Any) -> list[Shape]:
    count = half[1] if chosen is None else chosen[1] - chosen[0] + 1
    return [(count,), (half[1], count)]


_spectrum: Function = Function(
    band_spectrum,
    shape=_spectrum_shapes,
    dtype=lambda half, **options: half,
    jvp=(_spectrum_tangents,),
    raises=True,
)


def _selected(half: Num, lower: bool, select: Any, select_range: Any, driver: str | None) -> Any:
    if np.iscomplexobj(half) or constant(select) not in ("a", "i"):
        raise NotImplementedError("only real matrices are supported, with select='a' or 'i'")
    if not may_move(half) or half.size == 0:  # so that vectors are not computed in vain
        raise NotImplementedError("a constant or empty matrix has no derivative")
    chosen = None if select == "a" else constant(select_range)
    return _spectrum(half, lower=bool(constant(lower)), chosen=chosen, driver=driver)


@composite(linalg.eig_banded, samples=[lambda m: linalg.eig_banded(m)[1] ** 2])
def _eig_banded(
    a_band: Num,
    lower: bool = False,
    eigvals_only: bool = False,
    overwrite_a_band: bool = False,
    select: Any = "a",
    select_range: Any = None,
    max_ev: int = 0,
    check_finite: bool = True,
) -> Any:
    result = _selected(one_matrix(a_band, check_finite), lower, select, select_range, None)
    return result[0] if eigvals_only else result


@composite(linalg.eigvals_banded, samples=[lambda m: linalg.eigvals_banded(m, True)])
def _eigvals_banded(
    a_band: Num,
    lower: bool = False,
    overwrite_a_band: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
) -> Num:
    return _selected(one_matrix(a_band, check_finite), lower, select, select_range, None)[0]


@composite(
    linalg.eigh_tridiagonal,
    samples=[lambda v: linalg.eigh_tridiagonal(v, v[1:] ** 2, False, "i", (1, 2))[1] ** 2],
)
def _eigh_tridiagonal(
    d: Num,
    e: Num,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    d, e = checked(d, check_finite), checked(e, check_finite)
    if d.ndim != 1 or e.ndim != 1 or constant(tol) > 0 or constant(lapack_driver) == "sterf":
        raise NotImplementedError("only single vectors are supported, without tol or sterf")
    half = np.stack([d, np.concatenate([e, np.zeros(1, e.dtype)])])
    result = _selected(half, True, select, select_range, lapack_driver)
    return result[0] if eigvals_only else result


@composite(linalg.eigvalsh_tridiagonal, samples=[lambda v: linalg.eigvalsh_tridiagonal(v, v[1:])])
def _eigvalsh_tridiagonal(d: Num, e: Num, *args: Any, **options: Any) -> Num:
    return _eigh_tridiagonal(d, e, True, *args, **options)
