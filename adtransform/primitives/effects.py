"""What is known about the side effects of functions that have no rule."""

from __future__ import annotations

import enum
import functools
import inspect
import io
import itertools
import operator
import random
import types
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.origins import is_library, package
from adtransform.primitives import purity


class Behaviour(enum.Enum):
    PURE = "only computes its result"
    REPORTS = "shows its arguments to a person, and returns nothing"
    DRAWS = "returns something new each time, and leaves its arguments alone"
    STORES = "keeps its arguments in a container, and returns nothing"
    READS = "looks into a container, and changes nothing"
    UNKNOWN = "may do anything"


FINITE_ITERATORS = (
    itertools.product,
    itertools.combinations,
    itertools.combinations_with_replacement,
    itertools.permutations,
    zip,
    enumerate,
    reversed,
    np.ndindex,
)
_STORERS = (
    *(list.append, list.extend, list.insert, deque.append, deque.appendleft, set.add),
    *(operator.setitem, setattr),
)
_TEXT_AND_SEQUENCES = (str, bytes, tuple, frozenset, range)
_IMMUTABLE = (*_TEXT_AND_SEQUENCES, int, float, complex, np.number, np.bool_, np.dtype)
_REPORTERS = {
    "builtins": ["print"],
    "pprint": ["pprint", "pp"],
    "_warnings": ["warn"],
    "logging": ["debug", "info", "warning", "error", "critical", "exception", "log"],
}
_FILE_HANDLING = ("__enter__", "__exit__", "close", "flush", "seek", "write")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Given, these options make a function write to an argument.
_WRITING_OPTIONS = ("out", "output", "inplace", "overwrite", "buffer")


def only_reports(function: Any) -> bool:
    is_named = getattr(function, "__name__", "") in _REPORTERS.get(package(function), ())
    return is_named and is_library(function)


def only_handles_a_file(function: Any, receiver: type) -> bool:
    name = getattr(function, "__name__", "")
    is_method = issubclass(receiver, io.IOBase) and name in _FILE_HANDLING
    return is_method or function is open


def is_inert(cls: type) -> bool:
    """Whether instances stay as they are, and do nothing but compute when they are used."""
    is_distribution = package(cls) == "scipy" and cls.__name__.endswith("_gen")
    listed = purity.is_listed(cls, purity.DATA_CLASSES, package(cls))
    return is_immutable(cls) or listed or is_distribution


def is_immutable(cls: type) -> bool:
    return issubclass(cls, _IMMUTABLE)


def can_be_listed(cls: type) -> bool:
    """Whether reading all of an iterable at once is the same as reading it item by item."""
    return hasattr(cls, "__len__") or cls in FINITE_ITERATORS


def home_of(function: Any) -> str:
    """The top-level package of a function, or of the class that it is a compiled method of."""
    if isinstance(function, np.ufunc):
        return "numpy"
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if owner is None or isinstance(owner, types.ModuleType):
        return package(function)
    return package(owner if isinstance(owner, type) else type(owner))


def _is_known_pure(function: Any) -> bool:
    if isinstance(function, np.ufunc):  # one that takes only objects calls Python
        return any("O" not in loop for loop in function.types)
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and _is_known_pure(owner):
        return _is_known_pure(getattr(np.ufunc, function.__name__))
    if isinstance(function, type) and issubclass(function, BaseException | enum.Enum | np.number):
        return True
    home = home_of(function)
    return (
        owner in _TEXT_AND_SEQUENCES
        or (home in ("math", "cmath") and inspect.isbuiltin(function))
        or purity.is_listed(function, purity.FUNCTIONS, home)
    )


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Any) -> list[str] | None:
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin + ["out"] * function.nout
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _is_told_to_write(function: Any, args: Sequence[type], options: Mapping[str, type]) -> bool:
    names = _positional_names(function) if home_of(function) != "builtins" else []
    if names is None:  # with no signature to say, any array but the first may be a place to write
        if any(issubclass(cls, np.ndarray) for cls in args[1:]):
            return True
        names = []
    given = {**dict(zip(names, args)), **options}
    return any(
        name.partition("_")[0] in _WRITING_OPTIONS or (name == "copy" and function is np.nan_to_num)
        for name, cls in given.items()
        if cls is not types.NoneType
    )


def _draws(function: Any, receiver: type) -> bool:
    owner = getattr(function, "__self__", None)
    is_method = isinstance(owner, _GENERATORS) or (
        issubclass(receiver, _GENERATORS)
        and getattr(receiver, getattr(function, "__name__", ""), None) is function
    )
    is_draw = is_method and function.__name__ in purity.DRAWING_METHODS and is_library(function)
    return is_draw or purity.is_listed(function, purity.DRAWING_FUNCTIONS, home_of(function))


def behaviour(function: Any, args: Sequence[type], options: Mapping[str, type]) -> Behaviour:
    """Of a call with arguments of these classes. An option that is off is given as NoneType."""
    receiver = args[0] if args else object
    if only_reports(function):
        is_to_a_stream = issubclass(options.get("file", io.IOBase), io.IOBase | types.NoneType)
        is_pending = options.get("file") is object  # its class is yet to be seen
        return Behaviour.REPORTS if is_to_a_stream or is_pending else Behaviour.UNKNOWN
    if any(function is storer for storer in _STORERS):
        # Pure calls read inert objects, so what goes into one does come out again.
        method = (
            getattr(receiver, "__setitem__", None) if function is operator.setitem else function
        )
        is_plain = not isinstance(method, types.FunctionType) and not is_inert(receiver)
        return Behaviour.STORES if is_plain else Behaviour.UNKNOWN
    if (function is operator.getitem or function is dict.get) and receiver in (list, dict, deque):
        return Behaviour.READS
    if hasattr(function, "cache_info"):  # its own cache already takes it to be pure
        return Behaviour.PURE
    if _is_known_pure(function):
        return Behaviour.UNKNOWN if _is_told_to_write(function, args, options) else Behaviour.PURE
    if _draws(function, receiver):
        return Behaviour.UNKNOWN if _is_told_to_write(function, args, options) else Behaviour.DRAWS
    return Behaviour.UNKNOWN


def is_typed(function: Any, how: Behaviour) -> bool:
    """Whether one call on samples tells the type that a function always returns."""
    name = getattr(function, "__name__", "")
    if how is Behaviour.DRAWS:
        return name not in ("choice", "sample", "choices") or package(function) == "numpy"
    return how is Behaviour.PURE and (
        package(function) in ("math", "cmath") or function in (str, repr, format)
    )


def harmless_twin(function: Any) -> Any:
    """The same function on a generator of its own, so that trying it disturbs nothing."""
    owner = getattr(function, "__self__", None)
    if package(function) == "time":
        return (lambda *_: None) if function.__name__ == "sleep" else function
    return (
        getattr(stand_in(type(owner)), function.__name__)
        if isinstance(owner, _GENERATORS)
        else function
    )


def stand_in(cls: type) -> Any:
    """A harmless instance of `cls`. Raises LookupError if there is none."""
    if cls is np.random.Generator:
        return np.random.default_rng(0)
    if cls is np.random.RandomState or cls is random.Random or cls is str:
        return cls(0)
    raise LookupError(cls)
