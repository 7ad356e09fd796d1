"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import numpy as np

from adtransform.primitives.base import Num, composite


@composite(np.matmul)
def _matmul(a: Num, b: Num) -> Num:
    return np.asarray(a) @ np.asarray(b)


@composite(np.dot, method="dot")
def _dot(a: Num, b: Num) -> Num:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    if np.ndim(b) <= 2:
        return np.matmul(a, b)
    return np.tensordot(a, b, (-1, -2))
