"""The calls to Python of `bridges.py`, as Numba intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.bridges import bridge


def callback(
    takes: Sequence[str | None], results: Sequence[Any], has_effects: bool
) -> Callable[[Any], Any]:
    """Make a Python function callable from native code, as `function(objects, (arguments))`.

    Its last result is False if the function raised, and the exception is then pending.
    """
    kinds = []
    for result in results:
        element = types.intp if result is None else from_dtype(np.dtype(result[0]))
        is_array = result is not None and result[1] is not None
        kinds += (
            [types.Array(element, 1, "C"), *[types.intp] * result[1]] if is_array else [element]
        )
    returned = types.Tuple([*kinds, types.boolean])

    def decorate(function: Callable[..., Any]) -> Any:
        name = f"{function.__name__}_in_python"
        function.__globals__[name] = bridge(takes, results, has_effects)(function)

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
