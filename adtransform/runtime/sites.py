"""The run-time half of a dynamic site: recognising the kinds of value it was compiled for."""

from __future__ import annotations

import enum
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

_LONGEST_TUPLE = 64  # a longer one is data, and is not taken apart
_DEEPEST_CLOSURE = 8


class Word(str):
    """A string that a site tells apart from others, as it does constants."""


_CONSTANT = (
    Word,
    type(None),
    types.NotImplementedType,
    type,
    enum.Enum,
    np.dtype,
    np.ufunc,
    types.ModuleType,
    types.BuiltinFunctionType,
    type(np.sum),
)


def kind_of(value: Any, depth: int = 0) -> tuple[Any, ...]:
    """What compiled code may rely on about a value."""
    if type(value) is np.ndarray:
        return "array", value.dtype, value.ndim
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE:
        return "tuple", type(value), tuple(kind_of(item, depth) for item in value)
    if isinstance(value, slice):
        return "slice", kind_of((value.start, value.stop, value.step))
    if isinstance(value, types.FunctionType):
        return _kind_of_function(value, depth)
    if isinstance(value, types.MethodType):
        return "method", kind_of(value.__func__, depth), kind_of(value.__self__, depth)
    is_builtin = isinstance(value, types.BuiltinFunctionType)
    if is_builtin and not isinstance(value.__self__, types.ModuleType):
        return "object", type(value)
    return ("constant", value) if isinstance(value, _CONSTANT) else ("object", type(value))


def _kind_of_function(function: types.FunctionType, depth: int) -> tuple[Any, ...]:
    """Inner functions are made afresh on each run, so they are known by their code."""
    if "<locals>" not in function.__code__.co_qualname or function.__kwdefaults__:
        return "constant", function
    try:
        held = (function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ()))
    except ValueError:  # a captured variable that was never set
        return "constant", function
    if depth > _DEEPEST_CLOSURE:
        raise RecursionError
    try:
        return "closure", function.__code__, id(function.__globals__), kind_of(held, depth + 1)
    except RecursionError:  # it refers to itself
        if depth:
            raise
        return "constant", function


def take_one(iterator: Iterator[Any]) -> tuple[Any, ...]:
    """The next item in a tuple, which is empty at the end."""
    return tuple(itertools.islice(iterator, 1))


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


class Unchanged:
    """Raises `error` unless the globals that `read` returns still have the given values.

    It returns False instead if they are no longer what the code was compiled for.
    """

    def __init__(self, read: Callable[[], Any], error: Exception) -> None:
        self.read, self.error = read, error

    def __call__(self, *values: Any) -> None:
        try:
            found = self.read()
        except (LookupError, AttributeError):
            found = False
        if found is False or not all(
            now is then or np.array_equal(now, then, equal_nan=True)
            for now, then in zip(found, values)
        ):
            raise self.error.with_traceback(None)


class Settings:
    """Globals that the program has changed. They are stored for real only when it ends."""

    def __init__(self, places: list[tuple[Any, str]], error: Exception) -> None:
        self.places, self.error = places, error  # in a module's namespace, or in a class

    def shown_to(self, function: Callable[..., Any], *values: Any) -> Callable[..., Any]:
        """`function`, with the globals at `values` while it runs. It may not change them."""

        def call(*args: Any, **kwargs: Any) -> Any:
            before = self._exchange(values)
            try:
                result = function(*args, **kwargs)
            finally:
                after = self._exchange(before)
            if any(type(a) is not type(b) or a != b for a, b in zip(after, values)):
                raise self.error.with_traceback(None)
            return result

        return call

    def _exchange(self, values: Sequence[Any]) -> list[Any]:
        before = []
        for (holder, name), value in zip(self.places, values):
            is_namespace = isinstance(holder, dict)
            before.append((holder if is_namespace else vars(holder)).get(name))
            (operator.setitem if is_namespace else setattr)(holder, name, value)
        return before
