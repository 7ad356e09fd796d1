"""A derivative for each row of its arguments, as one compiled loop.

The loop is ordinary Python, which the front end reads like any other function.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from adtransform.api import CompiledFunction, Derivative
from adtransform.driver import pickling
from adtransform.driver.dispatch import MOST_PROGRAMS
from adtransform.driver.gpu.arrays import to_host
from adtransform.driver.runner import Runner
from adtransform.frontend.core.hints import Hints, Variant
from adtransform.origins import is_on_gpu

if TYPE_CHECKING:
    from adtransform.driver.gpu.kernels import RowKernel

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
        count = self.count(args)
        first = self.function(*self.rows(0, args), **shared)
        results = _each(lambda row: np.empty((count, *np.shape(row)), np.asarray(row).dtype), first)
        _store(results, 0, first)
        for i in range(1, count):
            self.fill(i, results, args, shared)
        return results

    def is_mapped(self, args: Sequence[Any]) -> list[bool]:
        axes = self.axes if isinstance(self.axes, tuple) else (self.axes,) * len(args)
        if len(axes) != len(args):
            raise TypeError(f"axes has {len(axes)} entries, for {len(args)} positional arguments")
        return [axis is not None for axis in axes]

    def count(self, args: Sequence[Any]) -> int:
        lengths: list[int] = []
        for arg, is_mapped in zip(args, self.is_mapped(args)):
            if is_mapped:
                _each(lambda array: lengths.append(_length(array)), arg)
        if not lengths:
            raise ValueError("a batch needs an argument to map over")
        for length in lengths:
            if length != lengths[0] or length == 0:
                raise ValueError("the mapped arguments must have one length, and not be empty")
        return lengths[0]

    def rows(self, i: Any, args: Sequence[Any]) -> list[Any]:
        pairs = zip(args, self.is_mapped(args))
        return [
            _each(lambda array: array[i], arg) if is_mapped else arg for arg, is_mapped in pairs
        ]

    def fill(self, row: int, results: Any, args: Sequence[Any], shared: dict[str, Any]) -> None:
        _store(results, row, self.function(*self.rows(row, args), **shared))


def _length(array: Any) -> int:
    if type(array).__name__ not in ("ndarray", "memmap") or array.ndim == 0:
        raise TypeError("a mapped argument must be an array; give None in axes for a shared one")
    return len(array)


def _store(results: Any, i: int, row: Any) -> None:
    def store(array: Any, value: Any) -> None:
        if np.shape(value) != array.shape[1:]:
            raise ValueError("the results for different rows have different shapes")
        if not np.can_cast(np.asarray(value).dtype, array.dtype):
            raise TypeError("a row's result does not fit the first row's type; convert it")
        array[i] = value

    _each(store, results, row)


def _holds_gpu_array(nest: Any) -> bool:
    if dataclasses.is_dataclass(nest):
        nest = [getattr(nest, field.name, None) for field in dataclasses.fields(nest)]
    if isinstance(nest, tuple | list | dict):
        return any(map(_holds_gpu_array, nest.values() if isinstance(nest, dict) else nest))
    return is_on_gpu(nest)


class Batch(Derivative):
    """On CuPy arrays it is one kernel, in which each thread runs `_Loop.fill`."""

    copies_arguments = False

    def __init__(self, function: Callable[..., Any], axes: Axis | tuple[Axis, ...]) -> None:
        # A derivative works on copies of what it writes, so no row sees another's changes.
        each = function if isinstance(function, Derivative) else Derivative(function, order=0)
        self.function, self.loop = function, _Loop(each, axes)
        super().__init__(self.loop, order=0, backend=getattr(function, "backend", "auto"))
        self.only_collects = isinstance(function, Derivative)
        self.name = f"{getattr(function, 'name', 'function')}_batch"
        self.description = "One result for each row of the mapped arguments."
        self._kernels: list[tuple[Callable[..., Any], RowKernel]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return batch, (self.function, self.loop.axes), ({}, pickling.pack([self]))

    def __setstate__(self, state: tuple[dict[str, Any], pickling.Luggage]) -> None:
        pickling.unpack(state[1])

    def _dispatch(self, arguments: Sequence[Any]) -> Any:
        is_for_gpu = "cupy" in sys.modules and _holds_gpu_array(arguments)
        return self._on_gpu(*arguments) if is_for_gpu else super()._dispatch(arguments)

    def _on_gpu(self, args: Sequence[Any], shared: dict[str, Any]) -> Any:
        cupy, count = sys.modules["cupy"], self.loop.count(args)

        def on_host(rows: Any) -> Any:
            host_args, host_shared = _each(to_host, (self.loop.rows(rows, args), shared))
            return self(*host_args, **host_shared)

        # The first row tells the shapes of the results.
        results = _each(lambda r: cupy.empty((count, *r.shape[1:]), r.dtype), on_host(slice(1)))
        given = {"row": 0, "results": results, "args": args, "shared": shared}
        kernel, hidden = self._kernel_for(given)
        if len(left := kernel.run(count, given | hidden)):  # for Python's result or exception
            rows = cupy.asarray(left)
            _each(
                lambda all_, own: all_.__setitem__(rows, cupy.asarray(own)), results, on_host(rows)
            )
        return results

    def _kernel_for(self, given: dict[str, Any]) -> tuple[RowKernel, dict[str, Any]]:
        from adtransform.driver.gpu.kernels import RowKernel  # few programs need it

        for guard, kernel in self._kernels:
            if (hidden := guard(*given.values())) is not None:
                return kernel, hidden
        row = Derivative(self.loop.fill, order=0)
        row.copies_arguments = False  # it fills in the results
        program = row.program(list(given.values()), Hints(Variant(short_axes=True)), "one_row")
        if error := program.certain_refusal() or program.dynamic_site():
            raise error
        guard, kernel = Runner(program, row).guard, RowKernel(program)
        self._kernels[:] = [(guard, kernel), *self._kernels][:MOST_PROGRAMS]
        return kernel, guard(*given.values()) or {}


class CompiledBatch(Batch, CompiledFunction):
    """What the function does to its rows reaches the caller, as in a loop of calls."""

    def __init__(self, function: Callable[..., Any], axes: Axis | tuple[Axis, ...]) -> None:
        super().__init__(function, axes)
        self.kind, self.only_collects = "compiled", False


def batch(derivative: Callable[..., Any], axes: Axis | Sequence[Axis] = 0) -> Derivative:
    """`derivative` for each row of its positional arguments, with the results stacked.

    axes: 0 to map an argument and None to share it, for all or for each. Keywords are shared.
    """
    if not callable(derivative):
        raise TypeError(f"batch needs a function, not {type(derivative).__name__!r}")
    chosen = tuple(axes) if isinstance(axes, Sequence) else axes
    if any(axis not in (0, None) for axis in (chosen if isinstance(chosen, tuple) else [chosen])):
        raise ValueError(f"axes may hold 0 and None, not {axes!r}")
    return (CompiledBatch if isinstance(derivative, CompiledFunction) else Batch)(
        derivative, chosen
    )
