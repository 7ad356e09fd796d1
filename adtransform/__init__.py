"""Source-to-source automatic differentiation for Python and NumPy."""

from adtransform.api import (
    Derivative,
    compiled,
    derivative,
    estimate_error,
    gradient,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_gradient,
    vjp,
)
from adtransform.batching import batch
from adtransform.checking import check_derivative
from adtransform.driver.background import finish_compiling
from adtransform.errors import (
    ConvergenceError,
    DifferentiationError,
    NotNativeError,
    TapeMemoryError,
)
from adtransform.frameworks import for_jax, for_pytensor, for_torch
from adtransform.primitives.steering import (
    checkpoint,
    checkpointed,
    custom_jvp,
    custom_vjp,
    fixed_point,
    stop_gradient,
)

__all__ = [
    "ConvergenceError",
    "Derivative",
    "DifferentiationError",
    "NotNativeError",
    "TapeMemoryError",
    "batch",
    "check_derivative",
    "checkpoint",
    "checkpointed",
    "compiled",
    "custom_jvp",
    "custom_vjp",
    "derivative",
    "estimate_error",
    "finish_compiling",
    "fixed_point",
    "for_jax",
    "for_pytensor",
    "for_torch",
    "gradient",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_gradient",
    "vjp",
]
