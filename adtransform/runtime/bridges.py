"""The Python side of an operation that native code hands back to Python.

Numbers and arrays cross as they are. Any other object stays in a list that the caller keeps for
the length of the call; native code knows the list by its address, and the object by its position.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.runtime.callers import Leniency


def bridge(
    takes: Sequence[str | None], results: Sequence[Any], has_effects: bool
) -> Callable[[Any], Any]:
    """Make a function into one of the list of objects and a tuple of arguments.

    Each of `takes` is None for an object, the name of a NumPy scalar's class, or empty.
    Each of `results` is None for an object, or (dtype, rank), with rank None for a number. An
    array comes back as its flat buffer followed by its lengths. Last comes True.
    """
    leniency = Leniency()

    def decorate(function: Callable[..., Any]) -> Any:
        def run(objects: list[Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
            found = function(
                *[
                    objects[arg] if cls is None else getattr(np, cls)(arg) if cls else arg
                    for arg, cls in zip(args, takes)
                ]
            )
            if has_effects and not leniency.is_lenient():
                raise FloatingPointError("from here on, only NumPy can tell what raises")
            flat: list[Any] = []
            for value, result in zip((found,) if len(results) == 1 else found or (), results):
                if result is None:
                    flat.append(len(objects))
                    objects.append(value)
                    continue
                array = np.asarray(value).astype(result[0], "C", "same_kind", copy=False)
                if array.ndim != (result[1] or 0):
                    raise TypeError("the result is not of the rank that was compiled for")
                if type(value) is int and abs(value) >= 2**61:
                    raise OverflowError(
                        "native code checks the arithmetic of smaller integers only"
                    )
                if result[1] is None:
                    flat.append(array.item())
                else:
                    flat += [(array if array.flags.owndata else array.copy()).ravel(), *array.shape]
            return *flat, True

        return run

    return decorate
