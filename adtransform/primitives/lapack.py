"""NumPy's own loops for LAPACK, which the native forms of rules call directly."""

from __future__ import annotations

from adtransform.primitives.base import Function, Rule


class Lapack(Function):
    """`loop` is the gufunc behind `function`.

    It takes a stack of square matrices, and perhaps one of right-hand sides. Operands and results
    are all float64 or all complex128. Where `function` would raise, that matrix's result is NaN.
    """

    def __init__(self, function: Rule, loop: str, shape: Rule) -> None:
        super().__init__(function, shape=shape, raises=True)
        self.loop = loop
