"""The builtins and library functions that the front end answers itself.

Each returns NotImplemented for arguments that it leaves to a rule, or to ordinary Python.
"""

from adtransform.frontend.calls.intrinsics import (
    collections,
    iterators,
    numeric,
    objects,
    silencing,
    solvers,
)
from adtransform.frontend.calls.intrinsics.table import intrinsic, lookup, run

__all__ = [
    "collections",
    "intrinsic",
    "iterators",
    "lookup",
    "numeric",
    "objects",
    "run",
    "silencing",
    "solvers",
]
