"""The default model of rounding error. Stored pickles name it by this path."""

from __future__ import annotations

import numpy as np

from adtransform.primitives.base import Num


def taylor_model(adjoint: Num, value: Num) -> Num:
    """The error that rounding `value` causes, to first order."""
    round_off = float(np.finfo(np.result_type(value)).eps) / 2
    return np.where(adjoint == 0, 0.0, np.abs(adjoint * value) * round_off)
