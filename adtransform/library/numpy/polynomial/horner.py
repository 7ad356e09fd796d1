"""Horner's scheme. It has a module to itself so that `build` can embed it without any rules."""

from __future__ import annotations

from adtransform.primitives.base import Num


def polynomial(x: Num, coefficients: tuple[float, ...]) -> Num:
    """The polynomial with these coefficients, the constant term first."""
    if len(coefficients) == 1:
        return coefficients[0]
    return coefficients[0] + x * polynomial(x, coefficients[1:])
