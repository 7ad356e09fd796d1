"""A NumPy function as an operation of PyTorch, JAX or PyTensor. Each is imported only on use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Function: TypeAlias = Callable[..., Any]


def for_torch(function: Function, /) -> Function:
    """`function` on tensors, for autograd's two modes to any order, and for `torch.func`."""
    from adtransform.frameworks.torch_function import TorchFunction

    return TorchFunction(function)


def for_jax(function: Function, /, *, like: Function | None = None) -> Function:
    """`function` on JAX's arrays, for `jit`, `vmap` and derivatives of any order.

    like: a function of the same arguments that returns arrays shaped like the result. It is
    needed only where neither reading `function` nor a run on made-up arguments tells the shapes.
    """
    from adtransform.frameworks.jax_primitive import JaxFunction

    return JaxFunction(function, like)


def for_pytensor(function: Function, /, *, like: Function | None = None) -> Function:
    """`function` on PyTensor's variables, for `pytensor.grad` and so for PyMC.

    like: as for `for_jax`.
    """
    from adtransform.frameworks.pytensor_op import PyTensorFunction

    return PyTensorFunction(function, like)
