"""What is known about the side effects of functions that have no rule."""

from __future__ import annotations

import enum
import itertools
import operator
import random
import types
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.origins import is_library, is_within, package


class Behaviour(enum.Enum):
    PURE = "only computes its result"
    REPORTS = "shows its arguments to a person, and returns nothing"
    DRAWS = "returns something new each time, and leaves its arguments alone"
    STORES = "keeps its arguments in a container, and returns nothing"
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


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PURE_PACKAGES = _names(
    "numpy scipy math cmath fractions decimal statistics _operator textwrap re typing inspect"
)
_PURE_BUILTINS = _names(
    """abs all any ascii bin bool bytes chr complex dict divmod enumerate float format frozenset
    getattr hash hex int isinstance issubclass len list max min oct ord pow range repr reversed
    round set slice sorted str sum tuple zip"""
)
# The exceptions in those packages: they write an argument, a file or the library's own state.
_WRITERS = _names(
    """at byteswap copyto delitem fill fill_diagonal itemset nditer partition permuted place put
    put_along_axis putmask resize setfield setflags setitem shuffle sort
    add_xi eliminate_zeros extend insert_knot pop prune set_shape set_yi setdiag update
    fromfile genfromtxt load loadtxt memmap save savetxt savez savez_compressed tofile
    fit rvs seed set_printoptions set_state seterr info show show_config show_runtime"""
)
# In a module's or a function's name, these mark one that draws numbers or reads files.
_UNREPEATABLE = _names(
    """bootstrap configtool ctypeslib datasets datasource f2py fetch io monte permutation qmc rand
    random resample rvs testing"""
)
_STORERS = (
    *(list.append, list.extend, list.insert, deque.append, deque.appendleft, set.add),
    *(operator.setitem, setattr),
)
# They read a number's bits as another type, which would hide it from activity analysis.
_REINTERPRETERS = (np.ndarray.view, np.ndarray.getfield, np.generic.view)
_IMMUTABLE = (str, bytes, tuple, frozenset, range, int, float, complex, np.generic, np.dtype)
_REPORTERS = {"print", "pprint", "warn", "debug", "info", "warning", "error", "critical", "log"}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def only_reports(function: Any) -> bool:
    name, home = getattr(function, "__name__", ""), package(function)
    return name in _REPORTERS and home in ("builtins", "pprint", "logging", "_warnings", "warnings")


def is_inert(cls: type) -> bool:
    """Whether instances stay as they are, and do nothing but compute when they are used."""
    is_data = package(cls) in ("scipy", "pandas", "fractions", "decimal") or issubclass(
        cls, np.ndarray | np.poly1d
    )
    return (
        issubclass(cls, _IMMUTABLE)
        or is_data
        or package(cls, whole=True).startswith("numpy.polynomial")
    )


def is_immutable(cls: type) -> bool:
    return issubclass(cls, _IMMUTABLE)


def can_be_listed(cls: type) -> bool:
    """Whether reading all of an iterable at once is the same as reading it item by item."""
    return hasattr(cls, "__len__") or cls in FINITE_ITERATORS


def behaviour(
    function: Any, argument_classes: Sequence[type], keywords: Sequence[str]
) -> Behaviour:
    name = getattr(function, "__name__", "")
    owner = getattr(function, "__objclass__", None)
    receiver = argument_classes[0] if argument_classes else object
    module = package(owner or function, whole=True)
    home = "numpy" if isinstance(function, np.ufunc) else module.partition(".")[0]
    if only_reports(function):
        return Behaviour.REPORTS
    if function in _STORERS:
        # Pure calls read inert objects, so what goes into one does come out again.
        return Behaviour.UNKNOWN if is_inert(receiver) else Behaviour.STORES
    is_copying = home == "numpy" and owner is None and name in ("sort", "partition", "resize")
    is_in_place = home == "_operator" and name.startswith("i") and hasattr(operator, name[1:])
    too_many = isinstance(function, np.ufunc) and len(argument_classes) > function.nin
    if (
        (name in _WRITERS and not is_copying)
        or is_in_place
        or too_many
        or function in _REINTERPRETERS
    ):
        return Behaviour.UNKNOWN
    if any(keyword == "out" or keyword.startswith("overwrite") for keyword in keywords):
        return Behaviour.UNKNOWN
    is_draw = isinstance(getattr(function, "__self__", None), _GENERATORS) or issubclass(
        receiver, _GENERATORS
    )
    if is_draw or is_within(owner or function, ("numpy.random", "time")):
        return Behaviour.DRAWS
    words = {*module.replace("_", ".").split("."), *name.split("_")}
    if words & _UNREPEATABLE or "rng" in keywords or "random_state" in keywords:
        return Behaviour.UNKNOWN
    is_exception = isinstance(function, type) and issubclass(function, BaseException | enum.Enum)
    if is_exception or hasattr(function, "cache_info") or (owner and issubclass(owner, _IMMUTABLE)):
        return Behaviour.PURE
    is_builtin = home == "builtins" and owner is None and name in _PURE_BUILTINS
    is_combinatoric = function in FINITE_ITERATORS
    is_function = not isinstance(function, types.MethodType)
    return (
        Behaviour.PURE
        if is_builtin
        or is_combinatoric
        or (home in _PURE_PACKAGES and is_function and is_library(owner or function))
        else Behaviour.UNKNOWN
    )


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
