"""Source-to-source automatic differentiation for Python and NumPy."""

from adtransform.api import (
    Derivative,
    derivative,
    gradient,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_gradient,
    vjp,
)
from adtransform.checking import check_derivative
from adtransform.errors import ConvergenceError, DifferentiationError, NotNativeError

__all__ = [
    "ConvergenceError",
    "Derivative",
    "DifferentiationError",
    "NotNativeError",
    "check_derivative",
    "derivative",
    "gradient",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "value_and_gradient",
    "vjp",
]
