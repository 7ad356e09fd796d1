"""What `for_torch`, `for_jax` and `for_pytensor` return."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from adtransform.driver import pickling
from adtransform.frameworks.nests import Layout, split
from adtransform.frameworks.nodes import Call
from adtransform.frameworks.operations import Primal


class Wrapped:
    """A function of a framework's arrays. A subclass says which those are, and makes the node."""

    call_type = Call

    def __init__(self, primal: Callable[..., Any], like: Callable[..., Any] | None = None) -> None:
        if not callable(primal):
            raise TypeError(f"a function is needed, not {type(primal).__name__!r}")
        self.__qualname__ = type(primal).__name__
        functools.update_wrapper(self, primal, updated=())
        self.primal, self.like = primal, like
        self._operations: dict[Layout, Primal] = {}

    def is_array(self, value: Any) -> bool:
        raise NotImplementedError

    def dtype_of(self, array: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(array.dtype)
        return dtype

    def apply(self, call: Call, arrays: list[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        constants: list[Any] = []
        layout = split((args, kwargs), self.is_array, arrays, constants)
        operation = self._operations.get(layout) or self._operations.setdefault(
            layout, Primal(self.primal, layout, len(arrays))
        )
        floats = [dtype for dtype in map(self.dtype_of, arrays) if dtype.kind == "f"]
        call = self.call_type(operation, tuple(constants), max(floats, default=None), self.like)
        return call.closed(list(self.apply(call, arrays)))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if pickling.by_name(self) is self:  # a decorator made it, and took its function's name
            return str(self.__qualname__)
        return type(self), (self.primal, self.like), (pickling.pack([self.primal]),)

    def __setstate__(self, state: tuple[pickling.Luggage]) -> None:
        pickling.unpack(state[0])
