"""Lets native code hand one operation back to Python.

Numbers and arrays cross as they are. Any other object stays in a list that the caller keeps for
the length of the call; native code knows the list by its address, and the object by its position.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.callers import Leniency


def callback(
    takes: Sequence[str | None], results: Sequence[Any], has_effects: bool
) -> Callable[[Any], Any]:
    """Make a Python function callable from native code, as `function(objects, (arguments))`.

    Each of `takes` is None for an object, the name of a NumPy scalar's class, or empty.
    Each of `results` is None for an object, or (dtype, rank), with rank None for a number. An
    array comes back as its flat buffer followed by its lengths. Last comes True, or False if the
    function raised; its exception is then pending.
    """
    kinds = []
    for result in results:
        element = types.intp if result is None else from_dtype(np.dtype(result[0]))
        is_array = result is not None and result[1] is not None
        kinds += (
            [types.Array(element, 1, "C"), *[types.intp] * result[1]] if is_array else [element]
        )
    returned, leniency = types.Tuple([*kinds, types.boolean]), Leniency()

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

        name = f"{function.__name__}_in_python"
        function.__globals__[name] = run

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            manager = context.get_env_manager(builder)
            context.nrt.incref(builder, signature.args[1], args[1])  # boxing takes a reference
            boxed = python.from_native_value(signature.args[1], args[1], manager)
            module = python.import_module(
                context.insert_const_string(builder.module, function.__module__)
            )
            outcome = cgutils.alloca_once_value(builder, python.get_null_object())
            with builder.if_then(cgutils.is_not_null(builder, module)):
                target = python.object_getattr_string(module, name)
                objects = builder.inttoptr(args[0], python.pyobj)
                builder.store(python.call_function_objargs(target, [objects, boxed]), outcome)
                python.decref(target)
                python.decref(module)
            python.decref(boxed)
            values = cgutils.alloca_once_value(builder, context.get_constant_null(returned))
            with cgutils.if_likely(builder, cgutils.is_not_null(builder, builder.load(outcome))):
                builder.store(python.to_native_value(returned, builder.load(outcome)).value, values)
                python.decref(builder.load(outcome))
            python.gil_release(lock)
            return builder.load(values)

        return intrinsic(lambda typing, objects, args: (returned(types.intp, args), lower))

    return decorate
