"""A function of flat arrays, and its derivatives and batches, which are such functions too.

So a framework needs one kind of node for every order and mode. The functions are ordinary Python,
which the front end reads with the transforms that they call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from adtransform.api import Derivative, jvp, vjp
from adtransform.batching import batch
from adtransform.driver import pickling
from adtransform.frameworks.nests import Layout, as_result, join, numbers_in, with_dtypes

Values: TypeAlias = tuple[Any, ...]
Positions: TypeAlias = tuple[int, ...]


def _wrt(positions: Positions) -> tuple[str, ...]:
    return tuple(f"arrays[{position}]" for position in positions)


class Operation:
    """Called with arrays and constants, it gives a nest of numbers and arrays."""

    is_derivative = False
    linear: Positions = ()  # the arrays that it is known to be linear in

    def __init__(self, name: str, count: int, *recipe: Any) -> None:
        self.name, self.count, self.recipe = name, count, recipe
        self._made: dict[tuple[Any, ...], Operation] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.recipe

    def __call__(self, arrays: Values, constants: Values) -> Any:
        raise NotImplementedError

    def isolated(self, arrays: Values, constants: Values) -> Any:
        """The same, with no change to the arguments, and a result that shares no memory."""
        return self(arrays, constants)

    @functools.cached_property
    def kernel(self) -> Derivative:
        return Derivative(self.isolated, order=0)

    def made(self, kind: Callable[..., Operation], *options: Any) -> Operation:
        """`kind` of this operation. It is kept, and so is its code."""
        key = (kind, *options)
        return self._made.get(key) or self._made.setdefault(key, kind(self, *options))


class Primal(Operation):
    """The user's function, for one layout of its positional and keyword arguments."""

    def __init__(self, function: Callable[..., Any], layout: Layout, count: int) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(name, count, function, layout, count)
        self.function, self.layout = function, layout
        self._recorders: dict[Positions, Derivative] = {}
        # `compiled` would change what the function changes, and a derivative never does.
        self._in_unused = jvp(self._typed, wrt="unused")

    def __reduce__(self) -> tuple[Any, ...]:
        """With the source and the rules, which another process may not have."""
        return Primal, self.recipe, (pickling.pack([self.function]),)

    def __setstate__(self, state: tuple[pickling.Luggage]) -> None:
        pickling.unpack(state[0])

    def __call__(self, arrays: Values, constants: Values) -> Any:
        args, kwargs = join(self.layout, iter(arrays), iter(constants))
        result = self.function(*args, **kwargs)
        # A path that ends in `return 0` gives the same kind of result as the others.
        return float(result) if type(result) is int else as_result(result)

    def _typed(self, arrays: Values, constants: Values, unused: float) -> tuple[Any, Values]:
        result = self(arrays, constants)
        return result, tuple([np.asarray(each).dtype.name for each in numbers_in(result)])

    def isolated(self, arrays: Values, constants: Values) -> Any:
        result, dtypes = self._in_unused(arrays, constants, 0.0, 0.0)[0]
        return with_dtypes(result, iter(dtypes))

    def record(self, arrays: Values, constants: Values, varied: Positions) -> tuple[Any, Any]:
        """The result, and a pullback that keeps the globals and random draws of this very run."""
        if varied not in self._recorders:
            self._recorders[varied] = vjp(self._typed, wrt=_wrt(varied))
        (result, dtypes), pullback = self._recorders[varied](arrays, constants, 0.0)
        return with_dtypes(result, iter(dtypes)), lambda d_result: pullback((d_result, None))


class _Derived(Operation):
    """It takes its parent's arrays, and then `seeds` more."""

    is_derivative = True

    def __init__(self, parent: Operation, suffix: str, seeds: int, *options: Positions) -> None:
        super().__init__(f"{parent.name}_{suffix}", parent.count + seeds, parent, *options)
        self.parent, self.linear = parent, tuple(range(parent.count, self.count))
        self.point, self.seeds = slice(parent.count), slice(parent.count, None)


class Pushforward(_Derived):
    """From the tangents of the `varied` arrays to those of the `chosen` results."""

    def __init__(self, parent: Operation, varied: Positions, chosen: Positions) -> None:
        super().__init__(parent, "jvp", len(varied), varied, chosen)
        self.varied, self.chosen = varied, chosen
        self.product = jvp(_Chosen(parent, chosen).results, wrt=_wrt(varied))

    def __call__(self, arrays: Values, constants: Values) -> Any:
        return self.product(arrays[self.point], *arrays[self.seeds], constants)[1]


class Pullback(_Derived):
    """From the cotangents of the `chosen` results to those of the `varied` arrays."""

    def __init__(self, parent: Operation, varied: Positions, chosen: Positions) -> None:
        super().__init__(parent, "vjp", len(chosen), varied, chosen)
        self.varied, self.chosen = varied, chosen
        self.product = vjp(_Chosen(parent, chosen).results, wrt=_wrt(varied))

    def __call__(self, arrays: Values, constants: Values) -> Any:
        return self.product(arrays[self.point], constants)[1](arrays[self.seeds])


class _Chosen:
    def __init__(self, operation: Operation, positions: Positions) -> None:
        self.operation = operation
        # Code is made for the value of a string, where an index would be left to run time.
        self.marks = "".join("+" if k in positions else "-" for k in range(max(positions) + 1))

    def results(self, arrays: Values, constants: Values) -> Values:
        results = numbers_in(self.operation(arrays, constants))
        return tuple([result for result, mark in zip(results, self.marks) if mark == "+"])


class Batch(Operation):
    """Its parent for each row of the arrays that are mapped."""

    def __init__(self, parent: Operation, is_mapped: Sequence[bool]) -> None:
        super().__init__(f"{parent.name}_batch", parent.count, parent, is_mapped)
        self.parent, self.is_derivative, self.linear = parent, parent.is_derivative, parent.linear
        self.loop = batch(self._row, [0 if each else None for each in is_mapped])

    def _row(self, *arrays: Any, constants: Values) -> Any:
        return self.parent.isolated(arrays, constants)

    def __call__(self, arrays: Values, constants: Values) -> Any:
        return self.loop(*arrays, constants=constants)
