"""The rules whose results are known to be laid out in memory as NumPy's are.

`tests/library/test_rules_against_libraries.py` checks these for arguments in several orders. A rule
that is one call to its own function needs no entry.
"""

from __future__ import annotations

import numpy as np

KEEP_ORDER = (
    *(np.array, np.copy, np.ndarray.copy, np.astype, np.ascontiguousarray, np.asfortranarray),
    *(np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like),
    *(np.full_like, np.eye, np.identity, np.tri, np.diag, np.diagflat, np.tril, np.triu),
    *(np.reshape, np.ndarray.reshape, np.ndarray.view, np.transpose, np.ndarray.transpose),
    *(np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.expand_dims, np.squeeze),
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.flip, np.flipud, np.fliplr, np.rot90),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack),
    *(np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack),
    *(np.resize, np.meshgrid, np.outer, np.where),
)
