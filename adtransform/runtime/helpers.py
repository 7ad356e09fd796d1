"""Helpers for generated Python. None needs the rest of adtransform, so each can be embedded."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


def unbroadcast(value: Any, shape: tuple[int, ...]) -> Any:
    """Sum `value` over the axes along which an array of `shape` was broadcast."""
    if value.shape == shape:
        return value
    extra = value.ndim - len(shape)
    stretched = [extra + axis for axis, length in enumerate(shape) if length == 1]
    # Along a leading axis NumPy adds the terms one by one, which drifts in float32.
    total = value.sum((*range(extra), *stretched), np.promote_types(value.dtype, np.float64))
    return total.astype(value.dtype, copy=False).reshape(shape)


def discard_nan(value: Any, used: Any) -> Any:
    """`value`, with 0 for NaN wherever `used` is zero: what is not used contributes nothing."""
    if np.isscalar(value):
        return 0.0 if value != value and used == 0 else value
    missing = np.isnan(value)
    return np.where(missing & (used == 0), 0, value) if missing.any() else value


def has_nan(nest: Any) -> bool:
    """Whether there is one anywhere in a derivative's result."""
    pending, seen = [nest], {}
    for item in pending:
        if isinstance(item, (float, complex, np.inexact)) or type(item).__name__ == "ndarray":
            if np.count_nonzero(item != item):
                return True
        elif isinstance(item, (tuple, list, dict)) and id(item) not in seen:
            pending += item.values() if isinstance(item, dict) else item
        elif id(item) not in seen and not hasattr(item, "__name__"):
            names = getattr(item, "__dict__", None) or getattr(item, "__slots__", ())
            pending += [getattr(item, name, None) for name in names]
        seen[id(item)] = item
    return False


class NeedsCare(Exception):
    """Hasty code has met a point that it leaves to the careful code."""


def shortcut_holds(trial: Any, *values: Any) -> bool:
    """Python would not have run the general arm here, so it may neither warn nor raise."""
    try:
        with np.errstate(all="ignore"):
            return bool(trial(*values))
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        return False


def unless_nan(hasty: Any, careful: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`careful` does the extra work that can show a NaN to be needless, or that a kink takes."""
    try:
        result = hasty(*args, **kwargs)
    except NeedsCare:
        return careful(*args, **kwargs)
    return careful(*args, **kwargs) if has_nan(result) else result


def last_writes(shape: tuple[int, ...], index: Any) -> Any:
    """Which of the values stored by `array[index] = values` survive repeated indices."""
    owner = np.empty(shape, np.intp)
    order = owner[index]
    order[...] = np.arange(order.size).reshape(order.shape)
    owner[index] = order
    return owner[index] == order


def batch_width(directions: int, outputs: int, most: int) -> int:
    """How many of a Jacobian's directions to carry through each run. Each one costs memory."""
    widest = max(1, min(most, 2**21 // max(directions, outputs, 1)))
    runs = max(1, -(-directions // widest))
    return max(1, -(-directions // runs))


def as_cotangent(value: Any, rank: int, dtype: Any) -> Any:
    """What the caller gave a pullback, as an array of the kind that its code is written for."""
    is_array = type(value).__name__ == "ndarray"  # NumPy's or CuPy's
    if not is_array and hasattr(value, "mask") and isinstance(value, np.ndarray):
        raise TypeError("a cotangent cannot be a masked array; fill it first")
    array = value.astype(dtype, copy=False) if is_array else np.asarray(value, dtype)
    if array.ndim != rank:
        raise ValueError(f"expected a cotangent with {rank} dimensions, not {array.ndim}")
    return array


def with_fields(cls: Any, /, **fields: Any) -> Any:
    """An instance of `cls` that holds `fields`, made without running its constructor."""
    instance = cls.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


def view_with_fields(cls: Any, array: Any, /, **fields: Any) -> Any:
    """The same for a subclass of ndarray."""
    instance = array.view(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


@contextlib.contextmanager
def ignoring(message: str, category: type[Warning]) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, category)
        yield


def swallows(manager: Any, error: BaseException) -> bool:
    """Tell a context manager that its block has raised."""
    return bool(manager.__exit__(type(error), error, error.__traceback__))


class ErrorEstimate(NamedTuple):
    """How much rounding error a function's result is likely to hold."""

    total: float
    by_variable: dict[str, float]


def _is_data(value: Any) -> bool:
    """A package's subclass has attributes, and a copy would miss those that are set later."""
    return isinstance(value, np.ndarray) and type(value).__module__.startswith("numpy")


class Journal:
    """Makes side effects happen once in code that runs several times.

    The first run records what each call returned and left in its array arguments. After
    `rewind`, the same calls are answered from the record. Each place in the source, function and
    object has a record of its own, so a recompiled program may make other calls than the first run.
    """

    def __init__(self, outer: Journal | None = None) -> None:
        self.outer = outer
        self.records: dict[Any, list[tuple[Any, Any, list[Any]]]] = {}
        self.made: dict[int, Any] = {}  # the objects that calls returned, by id
        self.originals: dict[int, Any] = {}  # the arrays, by the id of the recorded copy
        self.large_draws: set[str] = set()
        self.marks: dict[int, dict[Any, int]] = {}
        self.positions: dict[Any, int] = {}

    def rewind(self) -> None:
        self.positions = {}

    def seek(self, step: int) -> None:
        """Go to where the first run was when it began this step."""
        self.positions = dict(self.marks.setdefault(step, self.positions))

    def call(self, place: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        arrays = [a for a in (*args, *kwargs.values()) if isinstance(a, np.ndarray)]
        arrays = [a for a in arrays if a.flags.writeable]
        objects = (getattr(function, "__self__", None), *args)
        known = (id(each) for each in objects if id(each) in self.made)
        site = place, getattr(function, "__name__", None), *known
        entries, position = self.records.setdefault(site, []), self.positions.get(site, 0)
        self.positions[site] = position + 1
        if position < len(entries):
            result, returned, contents = entries[position]
            for array, content in zip(arrays, contents):
                array[...] = content
            if returned == "raised":
                raise result
            if returned == "drawn":
                source = type(function.__self__.bit_generator)()
                source.state = result
                return getattr(type(function.__self__)(source), function.__name__)(*args, **kwargs)
            original = self.originals.get(id(result))
            if (
                original is not None
                and original.dtype != object
                and np.array_equal(original, result)
            ):
                return original  # so that a first write to it reaches whoever else holds it
            return self.unshared(result) if returned is None else arrays[returned]
        # Large random draws are made again from the generator's state, which is smaller.
        is_draw = isinstance(getattr(function, "__self__", None), np.random.Generator)
        is_large = is_draw and not self.outer and function.__name__ in self.large_draws
        state = function.__self__.bit_generator.state if is_large else None
        try:
            if self.outer:
                result = self.outer.call(place, function, *args, **kwargs)
            else:
                result = function(*args, **kwargs)
        except Exception as error:
            entries.append((error, "raised", [a.copy() for a in arrays]))
            raise
        returned = next((k for k, array in enumerate(arrays) if array is result), None)
        if is_draw and returned is None and function.__name__ != "shuffle" and np.size(result) > 64:
            self.large_draws.add(function.__name__)
            if state:
                entries.append((state, "drawn", []))
                return result
        entries.append((self.unshared(result), returned, [a.copy() for a in arrays]))
        if _is_data(result):
            if returned is None and not is_draw:
                self.originals[id(entries[-1][0])] = result
        elif not isinstance(result, (int, float, complex, str, bytes, tuple, np.generic)):
            self.made.update({} if result is None else {id(result): result})
        return result

    def unshared(self, result: Any) -> Any:
        if type(result) is tuple:
            return tuple(map(self.unshared, result))
        return result.copy(order="K") if _is_data(result) else result
