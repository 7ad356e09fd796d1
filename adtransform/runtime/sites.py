"""The run-time half of a dynamic site: recognising the kinds of value it was compiled for."""

from __future__ import annotations

import enum
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

_CONSTANT = (
    type(None),
    type,
    enum.Enum,
    np.dtype,
    np.ufunc,
    types.ModuleType,
    types.BuiltinFunctionType,
    type(np.sum),
)


def kind_of(value: Any) -> tuple[Any, ...]:
    """What compiled code may rely on about a value."""
    if type(value) is np.ndarray:
        return "array", value.dtype, value.ndim
    if isinstance(value, tuple):
        return "tuple", type(value), tuple(map(kind_of, value))
    if isinstance(value, types.FunctionType):
        # Closures are made afresh on each run, so they are known by their code.
        if value.__closure__:
            held = (cell.cell_contents for cell in value.__closure__)
            kinds = tuple(kind_of(item) for item in held if item is not value)
            if len(kinds) == len(value.__closure__):
                return "closure", value.__code__, id(value.__globals__), kinds
        return "constant", value
    if isinstance(value, types.MethodType):
        return "method", kind_of(value.__func__), kind_of(value.__self__)
    if isinstance(value, types.BuiltinFunctionType) and not isinstance(
        value.__self__, types.ModuleType
    ):
        return "object", type(value)
    return ("constant", value) if isinstance(value, _CONSTANT) else ("object", type(value))


class NewKind(BaseException):
    """A site met a kind of value that it has no code for. The driver compiles that, and reruns."""

    def __init__(self, site: Site, value: Any) -> None:
        self.site, self.value = site, value


class Site:
    """A place where a value's type is learnt by looking at it."""

    def __init__(self, key: Hashable, examples: list[Any]) -> None:
        self.key = key
        self.kinds = {kind_of(example): position for position, example in enumerate(examples)}

    def __call__(self, value: Any) -> int:
        position = self.kinds.get(kind_of(value))
        if position is None:
            raise NewKind(self, value)
        return position

    def __repr__(self) -> str:
        return "site"
