"""In the native form of a rule: NumPy's LAPACK. A failure leaves the call to the NumPy code."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.matrices import same_shape, solution_shape
from adtransform.primitives.base import Num
from adtransform.primitives.lapack import Lapack

_solve = Lapack(np.linalg.solve, "solve", solution_shape)
_invert = Lapack(np.linalg.inv, "inv", same_shape)
_lower_factor = Lapack(np.linalg.cholesky, "cholesky_lo", same_shape)
_upper_factor = Lapack(np.linalg.cholesky, "cholesky_up", same_shape)
determinant = Lapack(np.linalg.det, "det", lambda a: a[:-2])
log_determinant = Lapack(np.linalg.slogdet, "slogdet", lambda a: [a[:-2], a[:-2]])


def in_double_precision(form: Any, *arrays: Num, **options: Any) -> Num:
    """NumPy factorises in nothing less, and rounds the result."""
    dtype = np.result_type(*arrays)
    wide = np.promote_types(dtype, np.float64)
    return form(*[np.asarray(a, wide) for a in arrays], **options).astype(dtype, copy=False)


def _unless_failed(x: Num) -> Num:
    if x.size and np.any(np.isnan(x[..., 0, 0])):
        raise np.linalg.LinAlgError
    return x


def solve(a: Num, b: Num) -> Num:
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.shape[-1] == 0:  # there would be nowhere to see a failure
        invert(a)
    return _unless_failed(_solve(a, b))


def invert(a: Num) -> Num:
    return _unless_failed(_invert(a))


def cholesky(a: Num, upper: bool) -> Num:
    return _unless_failed(_upper_factor(a, upper=True) if upper else _lower_factor(a))
