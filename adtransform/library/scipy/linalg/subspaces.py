"""Bases of subspaces."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.primitives.base import Num, composite


@composite(linalg.null_space, samples=[lambda m: linalg.null_space(m[:2, :3])])
def _null_space(a: Num, rcond: Any = None, **options: Any) -> Num:
    if np.size(a) == 0:
        raise NotImplementedError("the null space of an empty matrix has no derivative")
    _, s, vh = linalg.svd(a, full_matrices=True, **options)
    if rcond is None:
        rcond = np.finfo(s.dtype).eps * max(np.shape(a))
    basis = vh[np.sum(s > np.max(s) * rcond) :].T
    if basis.shape[1] > 1:
        raise NotImplementedError("the basis of a null space of several dimensions is arbitrary")
    return basis
