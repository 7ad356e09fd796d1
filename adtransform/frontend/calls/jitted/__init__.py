"""Helpers that Numba compiles: their source is translated with the meaning that Numba gives it.

Importing this imports Numba, so it is done only once one of Numba's objects has been met.
"""

from adtransform.frontend.calls.jitted.helpers import call

__all__ = ["call"]
