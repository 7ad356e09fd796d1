"""Each tool's fastest way to a derivative, as a call without arguments.

These run in a process of their own, so each imports only its tool and is free to rebind `np`.
Peers get every advantage: float64 data already in their own arrays, jit, and rewritten loops.
"""

from __future__ import annotations

import importlib
import importlib.util
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.measuring import Call


class Task(NamedTuple):
    """A function of a module of programs, and the arguments to differentiate it at."""

    module: str
    name: str
    args: tuple[Any, ...]

    def function(self, namespace: Any = None) -> Callable[..., Any]:
        """The function as written, or with `np` standing for a peer's array namespace."""
        module = importlib.import_module(f"benchmarks.{self.module}")
        if namespace:
            module.np = namespace
        return getattr(module, self.name)

    def rewritten(self, tool: str) -> Callable[..., Any] | None:
        twin = f"benchmarks.{self.module}_{tool}"
        if not importlib.util.find_spec(twin):
            return None
        return getattr(importlib.import_module(twin), self.name, None)


def with_adtransform(task: Task, transform: str = "gradient", options: Any = ()) -> Call:
    import adtransform

    derivative = getattr(adtransform, transform)(task.function(), **dict(options))
    args = task.args
    return lambda: derivative(*args)


def with_jax(task: Task, transform: str = "grad", as_written: bool = False) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)
    function = (not as_written and task.rewritten("jax")) or task.function(jax.numpy)

    def hvp(x: Any, d_x: Any, *rest: Any) -> Any:
        return jax.jvp(lambda x: jax.grad(function)(x, *rest), (x,), (d_x,))[1]

    derivative = hvp if transform == "hvp" else getattr(jax, transform)(function)
    static = [i for i, arg in enumerate(task.args) if isinstance(arg, int)]
    placed = [arg if i in static else jax.device_put(arg) for i, arg in enumerate(task.args)]
    jitted = jax.jit(derivative, static_argnums=static)
    return lambda: jax.block_until_ready(jitted(*placed))


def with_torch(task: Task) -> Call:
    import numpy as np
    import torch
    from torch.utils import _pytree as tree

    namespace = types.SimpleNamespace(**{**vars(torch), "max": torch.amax, "min": torch.amin})
    function = task.function(namespace)
    first, *rest = tree.tree_map(
        lambda arg: arg if isinstance(arg, int) else torch.tensor(np.asarray(arg)), task.args
    )
    inputs = [leaf.requires_grad_() for leaf in tree.tree_leaves(first)]
    return lambda: torch.autograd.grad(function(first, *rest), inputs)


def with_autograd(task: Task) -> Call:
    import autograd.numpy

    gradient, args = autograd.grad(task.function(autograd.numpy)), task.args
    return lambda: gradient(*args)


def with_handwritten(task: Task) -> Call:
    gradient, args = task.rewritten("numba"), task.args
    return lambda: gradient(*args)


def as_written(task: Task) -> Call:
    """The function itself, in Python."""
    function, args = task.function(), task.args
    return lambda: function(*args)


def evaluated_by_numba(task: Task) -> Call:
    """The function itself, not its derivative."""
    import numba

    compiled, args = numba.njit(task.function()), task.args
    return lambda: compiled(*args)


class Peer(NamedTuple):
    title: str
    library: str
    prepare: Callable[[Task], Call]
    is_eager: bool = False  # it would take minutes on a loop workload


PEERS = {
    "jax": Peer("JAX", "jax", with_jax),
    "torch": Peer("PyTorch", "torch", with_torch, is_eager=True),
    "autograd": Peer("autograd", "autograd", with_autograd, is_eager=True),
    "handwritten": Peer("By hand", "numba", with_handwritten),
}
