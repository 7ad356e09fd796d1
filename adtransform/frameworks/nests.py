"""Arguments and results in containers, as the flat sequences of arrays that frameworks take.

All but `split` is also read by the front end, as part of the function that is compiled.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from adtransform.runtime.helpers import with_fields

# ARRAY, CONSTANT, or a container's class, its keys and the layouts of its items.
Layout: TypeAlias = Any
ARRAY, CONSTANT = "array", "constant"
_NUMBERS = (float, np.ndarray, np.number, np.bool_, int, complex)


def is_numeric(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def _opened(nest: Any) -> tuple[type, tuple[Any, ...], Sequence[Any]] | None:
    """A container's class, keys and items."""
    if isinstance(nest, tuple | list):
        return type(nest), (), nest
    if isinstance(nest, dict):
        return dict, tuple(nest), list(nest.values())
    if hasattr(nest, "__dataclass_fields__") and not isinstance(nest, type):
        names = tuple([field.name for field in dataclasses.fields(nest)])
        return type(nest), names, [getattr(nest, name) for name in names]
    return None


def _closed(cls: Any, keys: tuple[Any, ...], items: list[Any]) -> Any:
    if cls is tuple or cls is list or issubclass(cls, list):
        return cls(items)
    if cls is dict:
        return dict(zip(keys, items))
    if issubclass(cls, tuple):
        return cls(*items)
    return with_fields(cls, **dict(zip(keys, items)))


def split(
    nest: Any, is_array: Callable[[Any], bool], arrays: list[Any], constants: list[Any]
) -> Layout:
    """Append the parts of `nest` to the lists. A container with no array is one constant."""
    if is_array(nest):
        arrays.append(nest)
        return ARRAY
    if opened := _opened(nest):
        found, held = len(arrays), len(constants)
        layouts = tuple([split(item, is_array, arrays, constants) for item in opened[2]])
        if len(arrays) > found:
            return opened[0], opened[1], layouts
        del constants[held:]
    constants.append(nest)
    return CONSTANT


def join(layout: Layout, arrays: Iterator[Any], constants: Iterator[Any]) -> Any:
    if layout == ARRAY:
        return next(arrays)
    if layout == CONSTANT:
        return next(constants)
    cls, keys, layouts = layout
    return _closed(cls, keys, [join(each, arrays, constants) for each in layouts])


def numbers_in(nest: Any) -> list[Any]:
    """The numbers and arrays of a result, in the order in which `split` finds them."""
    if is_numeric(nest):
        return [nest]
    opened = _opened(nest)
    return [] if opened is None else [each for item in opened[2] for each in numbers_in(item)]


def as_result(nest: Any) -> Any:
    """With an array for each list of numbers, whose length only a run may tell."""
    if is_numeric(nest) or nest is None or isinstance(nest, str):
        return nest
    if isinstance(nest, list) and (len(nest) == 0 or is_numeric(nest[0])):
        return np.array(nest)
    opened = _opened(nest)
    if opened is None:
        raise TypeError(
            f"the result holds a {type(nest).__name__}; return numbers and arrays, "
            "or tuples, dicts and dataclasses of them"
        )
    return _closed(opened[0], opened[1], [as_result(item) for item in opened[2]])


def with_dtypes(nest: Any, names: Iterator[str]) -> Any:
    """A transform's value, with the integers and booleans that it made floats of."""
    if not is_numeric(nest):
        opened = _opened(nest)
        if opened is None:
            return nest
        return _closed(opened[0], opened[1], [with_dtypes(item, names) for item in opened[2]])
    name = next(names)
    if name.startswith(("float", "complex")):
        return nest
    if np.any(np.abs(nest) >= 2.0**53):
        raise OverflowError("an integer result must be under 2**53")
    return np.asarray(nest).astype(name)
