"""Rules for derivatives with respect to z = x + iy, from the slopes along x and along y.

Transposition conjugates nothing, so reverse mode gives df/dx - i df/dy. Users get its conjugate.
"""

from __future__ import annotations

import numpy as np

from adtransform.primitives.base import Num
from adtransform.primitives.solvers import refuse_if
from adtransform.primitives.steering import stop_gradient

Blocks = tuple[tuple[Num, ...], ...]  # for each input and each output
_NOT_HOLOMORPHIC = (
    "this function has no complex derivative here, because it is not holomorphic",
    "Use jvp or vjp, or differentiate the real and imaginary parts of its result.",
)


def conjugates(values: tuple[Num, ...]) -> tuple[Num, ...]:
    # Adding 0j keeps a cotangent complex where only real terms reach it.
    return tuple([np.conjugate(v) + 0j if np.iscomplexobj(v) else v for v in values])


def combined(point: tuple[Num, ...], along_x: Blocks, along_y: Blocks) -> Blocks:
    blocks = []
    for z, in_x, in_y in zip(point, along_x, along_y):
        is_complex = np.iscomplexobj(z)
        blocks.append(tuple([_slope(z, a, b) if is_complex else a for a, b in zip(in_x, in_y)]))
    return tuple(blocks)


def _slope(z: Num, in_x: Num, in_y: Num) -> Num:
    """The gradient of a real result, or f'(z) of a complex one."""
    if not np.iscomplexobj(in_x):
        return in_x + 1j * in_y
    if np.size(in_x):
        rounding = 1e3 * max(float(np.finfo(np.result_type(v)).eps) for v in (z, in_x))
        a, b = stop_gradient((np.ravel(in_x), np.ravel(in_y)))
        refuse_if(_differ(a, -1j * b, np.size(z), rounding), _NOT_HOLOMORPHIC)
    return 0.5 * (in_x - 1j * in_y)


def _differ(a: Num, b: Num, width: int, rounding: float) -> bool:
    """An entry may cancel to the rounding error of others, in both its row and its column."""
    sizes = np.abs(a) + np.abs(b)
    sizes = np.where(np.isfinite(sizes), sizes, 0.0).reshape(-1, width)
    scales = np.minimum(np.max(sizes, axis=1)[:, None], np.max(sizes, axis=0))
    return bool(np.any(np.abs(a - b) > rounding * scales.ravel()))
