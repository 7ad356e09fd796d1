"""One use of an operation in a framework's graph: its constants, and the types of its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.errors import DifferentiationError
from adtransform.frameworks.nests import Layout, is_numeric, join, split
from adtransform.frameworks.operations import (
    Batch,
    Operation,
    Positions,
    Primal,
    Pullback,
    Pushforward,
    Values,
)
from adtransform.frameworks.shapes import LIKE_ADVICE, Type, example_result
from adtransform.frontend.translate import definition_site

Array = np.ndarray[Any, Any]


def _private(arrays: Sequence[Array]) -> Values:
    """Copies that the function may write to. An array with no axes is a number to it."""
    return tuple([array.copy() if array.ndim else array[()] for array in arrays])


def _agree(first: Array, second: Array) -> bool:
    """To rounding, since the back end may change between two runs."""
    tolerance = np.finfo(first.dtype).eps ** 0.5
    largest = np.max(np.abs(first), initial=0, where=np.isfinite(first))
    return np.allclose(first, second, tolerance, tolerance * largest, equal_nan=True)


class Node:
    """Takes and gives flat sequences of NumPy arrays."""

    def __init__(self, operation: Operation, call: Call, types: Sequence[Type] | None) -> None:
        self.operation, self.call, self.types = operation, call, types

    def __repr__(self) -> str:
        return self.operation.name

    def result_types(self, inputs: Sequence[Type]) -> Sequence[Type]:
        """With no run on the true arguments. Every later run is held to them."""
        assert self.types is not None
        return self.types

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        kernel, constants = self.operation.kernel, self.call.constants
        results = self._flat(kernel(_private(arrays), constants))
        # A derivative runs the function afresh. With no effects it must take the same path.
        if self.operation.is_derivative and not kernel._runners[0].general.is_repeatable:
            again = self._flat(kernel(_private(arrays), constants))
            if not all(map(_agree, results, again)):
                raise self.call.error(
                    "gives another derivative each time that it runs",
                    "Draw random numbers outside it, and pass those and any state as arguments.",
                )
        return results

    def _flat(self, result: Any) -> list[Array]:
        values = result if self.operation.is_derivative else self.call.opened(result)
        if self.types is None:
            return [self.call.converted(np.asarray(value)) for value in values]
        if len(values) != len(self.types):
            raise self.call.error(f"returned {len(values)} arrays, not {len(self.types)}")
        return list(map(self._conformed, values, self.types))

    def _conformed(self, value: Any, type_: Type) -> Array:
        array, (shape, dtype) = np.asarray(value, order="C"), type_
        if array.shape != shape and (
            array.ndim != len(shape) or any(n not in (m, None) for m, n in zip(array.shape, shape))
        ):
            raise self.call.error(f"returned shape {array.shape} where {shape} was expected")
        if array.dtype == dtype:
            return array
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise self.call.error(f"returned {array.dtype} where {dtype} was expected")
        return _cast(array, dtype)

    def pushforward(self, varied: Positions, chosen: Positions, outputs: Sequence[Type]) -> Node:
        """`outputs` are the types of the chosen results."""
        return Node(self.operation.made(Pushforward, varied, chosen), self.call, outputs)

    def pullback(self, varied: Positions, chosen: Positions, inputs: Sequence[Type]) -> Node:
        """`inputs` are the types of the varied arrays."""
        return Node(self.operation.made(Pullback, varied, chosen), self.call, inputs)

    def batch(self, is_mapped: tuple[bool, ...], count: int) -> Node:
        return _Rows(self, is_mapped, count)


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    cast = array.astype(dtype)
    if dtype.kind in "iu" and not np.array_equal(cast, array):
        raise OverflowError(f"an integer result does not fit in {dtype}")
    return cast


class _Rows(Node):
    def __init__(self, row: Node, is_mapped: tuple[bool, ...], count: int) -> None:
        super().__init__(row.operation.made(Batch, is_mapped), row.call, None)
        self.row, self.is_mapped, self.count = row, is_mapped, count
        if row.types is not None:
            self.types = self._stacked(row.types)

    def _stacked(self, types: Sequence[Type]) -> list[Type]:
        return [Type((self.count, *shape), dtype) for shape, dtype in types]

    def result_types(self, inputs: Sequence[Type]) -> Sequence[Type]:
        if self.types is None:
            rows = [Type(shape[m:], dtype) for (shape, dtype), m in zip(inputs, self.is_mapped)]
            self.types = self._stacked(self.row.result_types(rows))
        return self.types

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        if self.count:
            return super().run(arrays)
        types = self.result_types([Type(array.shape, array.dtype) for array in arrays])
        return [np.empty([length or 0 for length in shape], dtype) for shape, dtype in types]


class Call(Node):
    """The node of the user's function itself. It also holds the containers of the result."""

    operation: Primal
    needs_lengths = True  # or the framework can do with ranks

    def __init__(
        self,
        operation: Primal,
        constants: Values,
        dtype: np.dtype[Any] | None,
        like: Callable[..., Any] | None,
    ) -> None:
        """`dtype` is that of float results, if the arguments tell."""
        self.operation, self.constants, self.dtype, self.like = operation, constants, dtype, like
        self.types = None
        self.nest: tuple[Layout, list[Any]] | None = None

    @property
    def call(self) -> Call:  # type: ignore[override]
        """Not stored, since a cycle would keep its arrays until a collection."""
        return self

    def keep_constants(self) -> None:
        """For a graph, which runs when the caller's arrays and lists may hold other things."""
        self.constants = _copied(self.constants)

    def error(self, reason: str, advice: str = LIKE_ADVICE) -> DifferentiationError:
        place = definition_site(self.operation.function)
        return DifferentiationError(f"{self.operation.name} {reason}", place, advice)

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if dtype.kind == "c":
            raise self.error("returns complex numbers", "Return the real and imaginary parts.")
        return self.dtype if dtype.kind == "f" and self.dtype is not None else dtype

    def converted(self, array: Array) -> Array:
        dtype = self.result_dtype(array.dtype)
        return np.asarray(array if array.dtype == dtype else _cast(array, dtype), order="C")

    def opened(self, result: Any) -> list[Any]:
        values: list[Any] = []
        others: list[Any] = []
        nest = split(result, is_numeric, values, others), others
        if self.types is not None and nest != self.nest:
            raise self.error("returned other containers or strings than were expected")
        self.nest = nest
        return values

    def closed(self, values: Sequence[Any]) -> Any:
        """The result's containers, around the framework's arrays."""
        assert self.nest
        return join(self.nest[0], iter(values), iter(self.nest[1]))

    def result_types(self, inputs: Sequence[Type]) -> Sequence[Type]:
        if self.types is None:
            result, is_exact = example_result(
                self.operation, inputs, self.constants, self.like, self.needs_lengths
            )
            self.types = [
                Type(
                    array.shape if is_exact or self.needs_lengths else (None,) * array.ndim,
                    self.result_dtype(array.dtype),
                )
                for array in map(np.asarray, self.opened(result))
            ]
        return self.types

    def record(
        self, arrays: Sequence[Array], varied: Positions
    ) -> tuple[list[Array], Callable[[Sequence[Array]], Values]]:
        """As `run`, with a function from the cotangents of all results to those of `varied`."""
        result, pullback = self.operation.record(_private(arrays), self.constants, varied)
        return self._flat(result), lambda seeds: pullback(self.closed(seeds))


def _copied(constant: Any) -> Any:
    if isinstance(constant, np.ndarray):
        return constant.copy(order="K")
    if type(constant) in (tuple, list):
        return type(constant)(map(_copied, constant))
    if type(constant) is dict:
        return {key: _copied(item) for key, item in constant.items()}
    return constant
