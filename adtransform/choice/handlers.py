"""The handlers that come with the package. They use nothing that a user's handler cannot."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from adtransform.api import gradient

Continuation: TypeAlias = Callable[[Any], Any]


def _mapped(function: Callable[..., Any], shape: Any, first: Any, *others: Any) -> Any:
    """`first`, with `function` applied to its leaves and the others' where `shape` has a leaf.

    `shape` is a gradient, so it has None for whatever is not differentiated.
    """
    if shape is None:
        return first
    if isinstance(shape, tuple | list):
        items = [_mapped(function, *parts) for parts in zip(shape, first, *others)]
        if isinstance(shape, list):
            return items
        return type(shape)(*items) if hasattr(shape, "_fields") else tuple(items)
    if isinstance(shape, dict):
        return {
            key: _mapped(function, shape[key], first[key], *[other[key] for other in others])
            for key in shape
        }
    if isinstance(shape, float | np.floating | np.ndarray):
        return function(first, *others)
    rebuilt = object.__new__(type(shape))
    is_dataclass = dataclasses.is_dataclass(shape)
    for name in [f.name for f in dataclasses.fields(shape)] if is_dataclass else list(vars(shape)):
        parts = [getattr(each, name) for each in (shape, first, *others)]
        object.__setattr__(rebuilt, name, _mapped(function, *parts))
    return rebuilt


class gradient_descent:
    """Answer with the proposal, moved against the gradient of the future loss."""

    def __init__(self, rate: float = 0.01) -> None:
        self.rate = rate

    def __call__(self, proposal: Any, future_loss: Continuation, resume: Continuation) -> Any:
        slope = gradient(future_loss)(proposal)
        return resume(_mapped(lambda x, d_x: x - self.rate * d_x, slope, proposal, slope))


class gradient_ascent:
    """Answer with the proposal, moved along the gradient of the future loss."""

    def __init__(self, rate: float = 0.01) -> None:
        self.rate = rate

    def __call__(self, proposal: Any, future_loss: Continuation, resume: Continuation) -> Any:
        slope = gradient(future_loss)(proposal)
        return resume(_mapped(lambda x, d_x: x + self.rate * d_x, slope, proposal, slope))


class adam:
    """Answer with one step of Adam. Its moments last from call to call, so use one per model."""

    def __init__(
        self, rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
    ) -> None:
        self.rate, self.beta1, self.beta2, self.epsilon = rate, beta1, beta2, epsilon
        self.steps = 0
        self.moments: Any = None

    def __call__(self, proposal: Any, future_loss: Continuation, resume: Continuation) -> Any:
        slope = gradient(future_loss)(proposal)
        beta1, beta2 = self.beta1, self.beta2
        if self.moments is None:
            first = _mapped(lambda d_x: (1 - beta1) * d_x, slope, slope)
            second = _mapped(lambda d_x: (1 - beta2) * d_x * d_x, slope, slope)
        else:
            first, second = self.moments
            first = _mapped(lambda m, d_x: beta1 * m + (1 - beta1) * d_x, slope, first, slope)
            second = _mapped(
                lambda v, d_x: beta2 * v + (1 - beta2) * d_x * d_x, slope, second, slope
            )
        self.moments = first, second
        self.steps += 1
        rate, unbias = self.rate / (1 - beta1**self.steps), 1 / (1 - beta2**self.steps)

        def moved(x: Any, m: Any, v: Any) -> Any:
            return x - rate * m / (np.sqrt(unbias * v) + self.epsilon)

        return resume(_mapped(moved, slope, proposal, first, second))


def argmin(options: Any, future_loss: Continuation, resume: Continuation) -> Any:
    """Answer with the option whose future loss is least: the first such, and NaN comes last."""
    candidates = options if isinstance(options, tuple | list | np.ndarray) else list(options)
    if len(candidates) == 0:
        raise ValueError("argmin needs at least one option")
    best, least = 0, np.nan
    for position in range(len(candidates)):
        amount = future_loss(candidates[position])
        if amount < least or (least != least and amount == amount):
            best, least = position, amount
    return resume(candidates[best])
