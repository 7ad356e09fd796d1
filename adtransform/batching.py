"""A derivative for each row of its arguments, as one compiled loop.

The loop is ordinary Python, which the front end reads like any other function.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from adtransform.api import Derivative

Axis: TypeAlias = Literal[0] | None


def _each(action: Callable[..., Any], first: Any, *others: Any) -> Any:
    """`action` on the matching numbers and arrays of nests that have one structure."""
    if first is None:
        return None
    if isinstance(first, dict):
        return {key: _each(action, first[key], *[each[key] for each in others]) for key in first}
    if isinstance(first, tuple | list):
        items = [_each(action, *group) for group in zip(first, *others)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    if hasattr(first, "__dataclass_fields__"):
        names = [field.name for field in dataclasses.fields(first)]
        nests = [{name: getattr(each, name) for name in names} for each in (first, *others)]
        return type(first)(**_each(action, *nests))
    return action(first, *others)


class _Loop:
    def __init__(self, function: Callable[..., Any], axes: Axis | tuple[Axis, ...]) -> None:
        self.function, self.axes = function, axes

    def __call__(self, *args: Any, **shared: Any) -> Any:
        axes = self.axes if isinstance(self.axes, tuple) else (self.axes,) * len(args)
        if len(axes) != len(args):
            raise TypeError(f"axes has {len(axes)} entries, for {len(args)} positional arguments")
        lengths: list[int] = []
        for arg, axis in zip(args, axes):
            if axis is not None:
                _each(lambda array: lengths.append(_length(array)), arg)
        if not lengths:
            raise ValueError("a batch needs an argument to map over")
        count = lengths[0]
        for length in lengths:
            if length != count or count == 0:
                raise ValueError("the mapped arguments must have one length, and not be empty")

        def at(i: int) -> Any:
            rows = [
                arg if axis is None else _each(lambda array: array[i], arg)
                for arg, axis in zip(args, axes)
            ]
            return self.function(*rows, **shared)

        first = at(0)
        results = _each(lambda row: np.empty((count, *np.shape(row)), np.asarray(row).dtype), first)
        _store(results, 0, first)
        for i in range(1, count):
            _store(results, i, at(i))
        return results


def _length(array: Any) -> int:
    if not isinstance(array, np.ndarray) or array.ndim == 0:
        raise TypeError("a mapped argument must be an array; give None in axes for a shared one")
    return len(array)


def _store(results: Any, i: int, row: Any) -> None:
    def store(array: Any, value: Any) -> None:
        if np.shape(value) != array.shape[1:]:
            raise ValueError("the results for different rows have different shapes")
        array[i] = value

    _each(store, results, row)


def batch(derivative: Callable[..., Any], axes: Axis | Sequence[Axis] = 0) -> Derivative:
    """`derivative` for each row of its positional arguments, with the results stacked.

    axes: 0 to map an argument and None to share it, for all or for each. Keywords are shared.
    """
    if not callable(derivative):
        raise TypeError(f"batch needs a function, not {type(derivative).__name__!r}")
    chosen = tuple(axes) if isinstance(axes, Sequence) else axes
    if any(axis not in (0, None) for axis in (chosen if isinstance(chosen, tuple) else [chosen])):
        raise ValueError(f"axes may hold 0 and None, not {axes!r}")
    loop = _Loop(derivative, chosen)
    batched = Derivative(loop, order=0, backend=getattr(derivative, "backend", "auto"))
    batched.only_collects = isinstance(derivative, Derivative)
    batched.name = f"{getattr(derivative, 'name', 'function')}_batch"
    batched.description = "One result for each row of the mapped arguments."
    return batched
