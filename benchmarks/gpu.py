"""Gradients on a GPU, in float64, with the data already there: CuPy's arrays beside JAX's."""

from __future__ import annotations

import functools
import importlib.util
import os
import types
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from adtransform import batch, gradient
from benchmarks import workloads
from benchmarks.measuring import Call, Measurement, flattened, seconds_per_call, timed
from benchmarks.tools import Task

# How many copies of each small loop workload make a batch.
ROWS = {
    "black_scholes": 4_000_000,
    "taylor_reciprocal": 1_000_000,
    "garch": 200_000,
    "ode_fit": 100_000,
    "kalman_likelihood": 100_000,
    "tridiagonal_solve": 100_000,
    "asian_option": 100_000,
    "hidden_markov": 100_000,
    "lennard_jones": 50_000,
    "burgers_upwind": 50_000,
}
_UNROLLINGS = (1, 20)
_FEW_INPUTS = 5  # up to here, forward mode may be JAX's best


def is_available() -> bool:
    return bool(importlib.util.find_spec("cupy")) and importlib.import_module("cupy").is_available()


def tasks(quick: bool) -> Iterator[tuple[str, Task]]:
    """A "batch" has a row for each value of the first argument. An "array" is one large call."""
    inputs, rng = workloads.inputs(), np.random.default_rng(0)
    for name, rows in ROWS.items():
        first, *rest = inputs[name][1][0]
        varied = first * (1 + 0.01 * rng.random((100 if quick else rows, *np.shape(first))))
        yield "batch", Task("workloads", name, (varied, *rest))
    for name, (kind, sizes) in inputs.items():
        if kind != "loop":
            yield "array", Task("workloads", name, sizes[0 if quick else -1])


def _moved(move: Any, nest: Any, kind: type) -> Any:
    if isinstance(nest, tuple):
        return tuple(_moved(move, item, kind) for item in nest)
    return move(nest) if isinstance(nest, kind) else nest


def _measure(call: Call, fetch: Any) -> Measurement:
    first_seconds, first = timed(call)
    seconds, result = seconds_per_call(call, quick=False)
    results = flattened(fetch(first)), flattened(fetch(result))
    return Measurement(seconds, first_seconds, first_seconds, None, results)


def _axes(task: Task) -> tuple[int | None, ...]:
    return (0, *[None] * (len(task.args) - 1))


def with_adtransform(kind: str, task: Task) -> Measurement:
    import cupy

    slopes, args = gradient(task.function()), _moved(cupy.asarray, task.args, np.ndarray)
    slopes = batch(slopes, _axes(task)) if kind == "batch" else slopes

    def call() -> Any:
        result = slopes(*args)
        cupy.cuda.Device().synchronize()
        return result

    found = _measure(call, lambda result: _moved(cupy.asnumpy, result, cupy.ndarray))
    cupy.get_default_memory_pool().free_all_blocks()
    return found


def with_jax(kind: str, task: Task) -> Measurement:
    """The fastest of JAX's modes, and of its scans as they are and unrolled."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # CuPy needs room too
    import jax

    from benchmarks import workloads_jax

    jax.config.update("jax_enable_x64", True)
    function = task.rewritten("jax") or task.function()
    static = [k for k, arg in enumerate(task.args) if isinstance(arg, int)]
    args = _moved(jax.device_put, task.args, np.ndarray | float)
    is_narrow = kind == "batch" and task.args[0][0].size <= _FEW_INPUTS

    def measure(transform: Any, unroll: int) -> Measurement:
        slopes = transform(lambda *args: function(*args))  # a new function is traced afresh
        slopes = jax.vmap(slopes, _axes(task)) if kind == "batch" else slopes
        jitted = jax.jit(slopes, static_argnums=static)
        lax = types.SimpleNamespace(scan=functools.partial(jax.lax.scan, unroll=unroll))
        with (
            mock.patch.object(workloads, "np", jax.numpy),
            mock.patch.object(workloads_jax, "lax", lax),
        ):
            return _measure(lambda: jax.block_until_ready(jitted(*args)), jax.device_get)

    unrollings = _UNROLLINGS if "scan" in function.__code__.co_names else _UNROLLINGS[:1]
    transforms = (jax.grad, jax.jacfwd) if is_narrow else (jax.grad,)
    found = [measure(transform, unroll) for transform in transforms for unroll in unrollings]
    return min(found, key=lambda each: each.seconds)
