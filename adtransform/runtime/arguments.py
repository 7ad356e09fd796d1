"""How a built module tells whether its code is right for its arguments."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_float(value: Any) -> bool:
    """Whether `value` is a real number, and not of a subclass with its own arithmetic."""
    if type(value) is np.ndarray:
        return value.ndim == 0 and value.dtype.kind in "iuf"
    is_numpy = isinstance(value, np.floating) and type(value) is value.dtype.type
    return type(value) is float or is_numpy or is_int(value)


def is_int(value: Any) -> bool:
    """Whether `value` is an integer."""
    if isinstance(value, np.integer):
        return value.dtype.kind in "iu"  # a timedelta is one too
    return isinstance(value, int) and type(value) is not bool


def is_plain(value: Any) -> bool:
    """Whether np.asarray loses nothing of `value`, as it would a mask, labels or a unit."""
    if type(value) in (list, tuple):
        return set(map(type, value)) <= {float, int} or all(map(is_plain, value))
    return (
        type(value) in (np.ndarray, np.memmap, bool, complex)
        or is_float(value)
        or (isinstance(value, np.generic))
    )


def is_array(value: Any, dtype: Any, *ranks: int) -> bool:
    """Whether `value` has one of these ranks, and has this dtype or converts to it harmlessly."""
    if type(value) is np.ndarray and value.dtype == dtype:
        return value.ndim in ranks
    if type(value) not in (np.ndarray, np.memmap, list, tuple) or not is_plain(value):
        return False
    try:
        array = np.asarray(value)
    except ValueError:
        return False
    is_exact = array.dtype.kind in "iu" or not isinstance(value, np.ndarray)
    converts = is_exact and array.dtype.kind != "b" and np.can_cast(array.dtype, dtype)
    return array.ndim in ranks and (array.dtype == dtype or converts)


def class_name(cls: type) -> tuple[str, Any]:
    """How a built module knows a class that it cannot import."""
    return cls.__name__, getattr(cls, "_fields", None)


def are_of(items: Any, names: frozenset[tuple[str, Any]]) -> bool:
    """Whether the class of every item has one of these names."""
    return set(map(class_name, set(map(type, items)))) <= names


def describe(value: Any) -> str:
    """The kind of `value`, spelled as --types spells it."""
    if type(value) is np.ndarray:
        return f"{value.dtype}[{', '.join(':' * value.ndim) or '()'}]"
    if type(value) in (list, tuple) and len(value) > 12:
        return f"{type(value).__name__}[{describe(value[0])}{', ...' * (type(value) is tuple)}]"
    if type(value) in (list, tuple):
        items = ", ".join(map(describe, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if type(value) is dict:
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    if value is None or type(value) in (bool, str):
        return repr(value)
    fields = value._asdict() if hasattr(value, "_asdict") else getattr(value, "__dict__", {})
    if hasattr(value, "__name__") or "_name_" in fields:
        return str(getattr(value, "__name__", value))
    numeric = (int, float, np.ndarray, np.number)
    parts = [f"{name}: {describe(v)}" for name, v in fields.items() if isinstance(v, numeric)]
    return type(value).__name__ + f"({', '.join(parts)})" * bool(parts)


def mismatch(function: Any, arguments: dict[str, Any]) -> TypeError:
    """The error for arguments that `function` was not built for."""
    given = ", ".join(f"{name}: {describe(value)}" for name, value in arguments.items())
    return TypeError(
        f"{function.__name__} was not built for ({given}). "
        f"Convert the arguments, or build it again with --types.\n{function.__doc__ or ''}".strip()
    )


def reject_overlap(a: Any, b: Any, names: str) -> None:
    """The code has its own copy of each array that it writes, which is wrong if two are one."""
    if a is b or (np.may_share_memory(a, b) and np.shares_memory(a, b)):
        raise TypeError(f"{names} share memory, and the function writes to one; pass a copy")
