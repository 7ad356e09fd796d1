"""Where a callable keeps its default arguments, so that each call can read them afresh."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from adtransform.frontend.core.kinds import Compiled
from adtransform.origins import is_platform


class Default(NamedTuple):
    owner: Any
    attribute: str
    key: int | str

    def read(self) -> Any:
        return getattr(self.owner, self.attribute)[self.key]


def locate_defaults(signature: inspect.Signature, *callables: Any) -> dict[str, Default]:
    """Those of `signature` that come from one of `callables`, or from what it wraps."""
    found: dict[str, Default] = {}
    for name, default in (pair for each in callables for pair in _defaults_of(each)):
        if name in signature.parameters and signature.parameters[name].default is default.read():
            found.setdefault(name, default)
    return found


def _defaults_of(function: Any) -> Iterator[tuple[str, Default]]:
    if isinstance(function, types.FunctionType):
        if not is_platform(function):
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            for key in range(-min(len(function.__defaults__ or ()), len(names)), 0):
                yield names[key], Default(function, "__defaults__", key)
            for name in function.__kwdefaults__ or ():
                yield name, Default(function, "__kwdefaults__", name)
        yield from _defaults_of(getattr(function, "__wrapped__", None))
    elif isinstance(function, functools.partial):
        yield from ((name, Default(function, "keywords", name)) for name in function.keywords)
        yield from _defaults_of(function.func)
    elif isinstance(function, types.MethodType):
        yield from _defaults_of(function.__func__)
    elif isinstance(function, Compiled):
        yield from getattr(function, "defaults", {}).items()
    elif callable(function) and isinstance(type(function).__call__, types.FunctionType):
        yield from _defaults_of(type(function).__call__)
