"""The user's ways to steer differentiation, as they run when nothing is being differentiated."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adtransform.errors import ConvergenceError
from adtransform.ir.nodes import Effect
from adtransform.primitives.base import Primitive

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class CustomRule(NamedTuple):
    kind: str  # "jvp" or "vjp"
    function: Callable[..., Any]
    target: Callable[..., Any]


class _Registry:
    """Compiled code is guarded on `version`, so a new rule takes effect on the next call."""

    def __init__(self) -> None:
        self.version = 0
        self.rules: dict[int, list[CustomRule]] = {}

    def add(self, kind: str, target: Callable[..., Any], rule: F) -> F:
        if not callable(target) or not inspect.isfunction(rule):
            raise TypeError(f"use @custom_{kind}(f) on a Python function that is the rule for f")
        target = getattr(target, "__func__", target)
        self.rules.setdefault(id(target), []).append(CustomRule(kind, rule, target))
        self.version += 1
        return rule


CUSTOM_RULES = _Registry()


def custom_jvp(function: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate a rule for `function`, which serves both modes and every order.

    The rule takes the function's arguments, with a tangent `d_x` for each `x` that has a
    derivative, and returns the value and its tangent. Several rules for one function are
    overloads, chosen by their parameters' annotations.
    """
    return functools.partial(CUSTOM_RULES.add, "jvp", function)


def custom_vjp(function: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate a rule that takes the function's arguments and returns (value, pullback).

    The pullback takes the value's cotangent and returns a tuple with an entry for each argument.
    """
    return functools.partial(CUSTOM_RULES.add, "vjp", function)


def stop_gradient(value: T) -> T:
    """`value`, held constant."""
    return value


def checkpoint(function: F) -> F:
    """`function`, run again in the reverse sweep instead of being recorded."""

    @functools.wraps(function)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        return call_unrecorded(function, *args, **kwargs)

    return recomputed  # type: ignore[return-value]


def call_unrecorded(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    return function(*args, **kwargs)


def checkpointed(iterable: Iterable[T], snapshots: int | None = None) -> Iterator[T]:
    """The items of `iterable`. A loop over them is reversed holding at most `snapshots` states.

    By default that is the square root of the number of steps.
    """
    if snapshots is not None and snapshots < 1:
        raise ValueError("snapshots must be at least 1")
    return iterate_unrecorded(iterable, 0 if snapshots is None else snapshots)


def iterate_unrecorded(iterable: Iterable[T], snapshots: int) -> Iterator[T]:
    return iter(iterable)


class _Marker(Primitive):
    effect = Effect.EXIT  # so that it stays where it is

    def infer(self, args: Any, attrs: Any) -> list[Any]:
        return []


# unrecorded(snapshots), first in the body of a checkpointed loop
unrecorded = _Marker("unrecorded")


def fixed_point(
    g: Callable[..., T], start: T, *params: Any, tolerance: float = 1e-12, max_steps: int = 10_000
) -> T:
    """The limit of `a = g(a, *params)`, differentiated at the limit.

    It has settled when no entry moves by more than `tolerance`, relative to the largest entry if
    that is over 1. Raises ConvergenceError if that takes more than `max_steps`.
    """
    found: T = settle(lambda a: g(copy.deepcopy(a), *params), start, tolerance, max_steps, 1.0)
    return found


def settle(
    step: Callable[[Any], Any], value: Any, tolerance: float, max_steps: int, floor: float
) -> Any:
    steps, change, scale = 0, np.inf, 0.0
    while (change > tolerance * scale) & (steps < max_steps):
        following = step(value)
        change = largest_difference(following, value)
        scale = np.maximum(largest_difference(following, None), floor)
        value, steps = following, steps + 1
    if not (change <= tolerance * scale) & (scale < np.inf):
        raise ConvergenceError(f"fixed_point did not settle within {max_steps} steps")
    return value


def largest_difference(a: Any, b: Any) -> Any:
    """Between two nests of containers; None stands for zeros."""
    if isinstance(a, tuple | list):
        parts = [largest_difference(x, None if b is None else b[k]) for k, x in enumerate(a)]
        return functools.reduce(np.maximum, parts) if parts else 0.0
    if isinstance(a, np.ndarray) or (np.isscalar(a) and not isinstance(a, str)):
        difference = np.abs(a if b is None else a * 1.0 - b)  # type: ignore[operator]
        if np.ndim(difference) == 0:
            return difference
        return np.max(difference) if difference.size else 0.0
    if isinstance(a, dict):
        return largest_difference([*a.values()], None if b is None else [b[key] for key in a])
    if dataclasses.is_dataclass(a):
        names = [field.name for field in dataclasses.fields(a)]
        first, second = ([getattr(x, name, None) for name in names] for x in (a, b))
        return largest_difference(first, second)
    return 0.0
