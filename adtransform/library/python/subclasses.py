"""What NumPy does with a subclass of ndarray, and with objects that override its functions.

The class's hooks are read like any other code. What is not written here is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.primitives.base import Num

_BINARY = (
    *(("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("truediv", np.divide)),
    *(("floordiv", np.floor_divide), ("mod", np.remainder), ("pow", np.power)),
    *(("matmul", np.matmul), ("and", np.bitwise_and), ("or", np.bitwise_or)),
    *(("lt", np.less), ("le", np.less_equal), ("gt", np.greater), ("ge", np.greater_equal)),
    *(("eq", np.equal), ("ne", np.not_equal)),
)
_UNARY = (("__neg__", np.negative), ("__pos__", np.positive), ("__abs__", np.absolute))
_REDUCTIONS = (("sum", np.add), ("prod", np.multiply), ("min", np.minimum), ("max", np.maximum))
_LAYOUT = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "flags")
# These work on the numbers, and give an instance whose only hook is __array_finalize__.
_REARRANGING = ("copy", "astype", "reshape", "ravel", "flatten", "transpose", "__getitem__")


def numbers_of(value: Any) -> Any:
    """In a rule: the plain array that shares an instance's memory. Any other value as it is."""
    raise TypeError("numbers_of is compiled, not called")


def new_view(array: Num, cls: type) -> Any:
    """In a rule: an instance that shares the array's memory, and has no attributes yet."""
    raise TypeError("new_view is compiled, not called")


def holds(value: Any, array: Num) -> bool:
    """In a rule: whether a conversion has left the instance's numbers as they were."""
    raise TypeError("holds is compiled, not called")


def own_method(value: Any, name: str) -> Any:
    """In a rule: the function that the value's class has for `name`, if it is in Python."""
    raise TypeError("own_method is compiled, not called")


def _found(table: Any, name: str) -> Any:
    for key, value in table:
        if key == name:
            return value
    return None


def _is_subclass(value: Any) -> bool:
    return isinstance(value, np.ndarray) and type(value) is not np.ndarray


def _viewed(array: Num, cls: type, original: Any) -> Any:
    if cls is np.ndarray:
        return array
    made = new_view(array, cls)
    if finalize := own_method(made, "__array_finalize__"):
        finalize(made, original)
    return made


def _view(array: Any, dtype: Any = None, type: Any = None) -> Any:
    if type is None and dtype is not None and not isinstance(dtype, np.dtype | str):
        dtype, type = (None, dtype) if issubclass(dtype, np.ndarray) else (dtype, None)
    if dtype is not None:
        raise NotImplementedError("an array that varies cannot be viewed as another dtype")
    return _viewed(numbers_of(array), type or array.__class__, array)


def attribute(array: Any, name: str) -> Any:
    if name == "T":
        return _viewed(numbers_of(array).T, type(array), array)
    if name == "__array_priority__":
        return 0.0
    if name not in _LAYOUT:
        raise NotImplementedError(f"{name} is not supported on a subclass of ndarray")
    return getattr(numbers_of(array), name)


def convert(function: Any, array: Any, /, *args: Any, subok: bool = False, **kwargs: Any) -> Any:
    """np.array, np.asarray and np.asanyarray."""
    numbers = function(numbers_of(array), *args, **kwargs)
    if not subok and function is not np.asanyarray:
        return numbers
    return array if holds(array, numbers) else _viewed(numbers, type(array), array)


def _defers(array: Any, other: Any) -> bool:
    """Whether an array's operator leaves the work to the other operand's."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    if not hasattr(type(other), "__array_priority__") or isinstance(other, np.generic):
        return False
    return bool(other.__array_priority__ > array.__array_priority__)


def operate(name: str, a: Any, b: Any) -> Any:
    ufunc = _found(_BINARY, name)
    if ufunc is None:
        raise NotImplementedError("this operator is not supported on such an object")
    return ufunc(a, b)


def _wrap(array: Any, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
    return _viewed(np.asarray(result), type(array), array)


def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    if out is not None:
        raise NotImplementedError("an output is not supported with a subclass of ndarray")
    return ufunc.reduce(array, axis=axis, dtype=dtype, keepdims=keepdims)


def call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One that the subclass inherits."""
    if name == "view":
        return _view(array, *args, **kwargs)
    if name == "__array_finalize__":
        return None
    if name == "__array_wrap__":
        return _wrap(array, *args, **kwargs)
    if name == "__array_ufunc__":
        return _inherited_ufunc(*args, **kwargs)
    if name == "__array_function__":
        return args[0].__wrapped__(*args[2], **args[3])
    if ufunc := _found(_UNARY, name):
        return ufunc(array)
    if ufunc := _found(_REDUCTIONS, name):
        return _reduce(ufunc, array, *args, **kwargs)
    if _found(_BINARY, name[2:-2]):
        return NotImplemented if _defers(array, args[0]) else operate(name[2:-2], array, args[0])
    if name.startswith("__r") and _found(_BINARY, name[3:-2]):
        return operate(name[3:-2], args[0], array)
    if name.startswith("__i") and (ufunc := _found(_BINARY, name[3:-2])):
        return ufunc(array, args[0], out=(array,))
    return _on_numbers(name, array, numbers_of(array), *args, **kwargs)


def _on_numbers(name: str, array: Any, numbers: Num, /, *args: Any, **kwargs: Any) -> Any:
    if name == "__len__":
        return len(numbers)
    if name == "__bool__":
        return bool(numbers)
    if name == "__float__":
        return float(numbers)
    if name == "__setitem__":
        numbers[numbers_of(args[0])] = args[1]
        return None
    if name in ("item", "tolist"):
        return getattr(numbers, name)(*args, **kwargs)
    if name not in _REARRANGING or "subok" in kwargs:
        raise NotImplementedError(f"{name} is not supported on a subclass of ndarray")
    if name == "__getitem__":
        result = numbers[numbers_of(args[0])]
    else:
        result = getattr(numbers, name)(*args, **kwargs)
        if name == "astype" and holds(array, result):
            return array
    return _viewed(result, type(array), array) if isinstance(result, np.ndarray) else result


def _overriding(values: Any, hook: str) -> list[Any]:
    """One of each class that has the hook: subclasses before their bases, else in order."""
    found: list[Any] = []
    for value in values:
        if own_method(value, hook) and type(value) not in [type(each) for each in found]:
            bases = [k for k, each in enumerate(found) if isinstance(value, type(each))]
            found.insert(bases[0] if bases else len(found), value)
    return found


def call_ufunc(ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    if len(inputs) != (ufunc.nin if method in ("__call__", "outer") else 1) or ufunc.nout != 1:
        raise NotImplementedError("with such an object, give a ufunc its options by name")
    out = options.pop("out", None)
    if out is not None:
        options["out"] = out if isinstance(out, tuple) else (out,)
    overriding = _overriding((*inputs, *options.get("out", ())), "__array_ufunc__")
    for each in overriding:
        result = own_method(each, "__array_ufunc__")(each, ufunc, method, *inputs, **options)
        if result is not NotImplemented:
            return result
    if overriding:
        raise TypeError("operand type(s) all returned NotImplemented from __array_ufunc__")
    return _without_overrides(ufunc, method, *inputs, **options)


def _inherited_ufunc(ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    if _overriding((*inputs, *options.get("out", ())), "__array_ufunc__"):
        return NotImplemented
    return (ufunc if method == "__call__" else getattr(ufunc, method))(*inputs, **options)


def _without_overrides(ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    numbers = [numbers_of(each) for each in inputs]
    if "subok" in options or "where" in options:
        raise NotImplementedError("this option is not supported with a subclass of ndarray")
    if "out" in options:
        (out,) = options.pop("out")
        if own_method(out, "__array_wrap__"):
            raise NotImplementedError("this subclass of ndarray cannot be changed in place")
        function(*numbers, out=numbers_of(out), **options)
        return out
    result = np.asarray(function(*numbers, **options))
    instances = [each for each in inputs if _is_subclass(each)]
    owner = instances[0]
    for each in instances:
        if each.__array_priority__ < 0:
            raise NotImplementedError("a negative __array_priority__ is not supported")
        if type(each) is not type(owner) and each.__array_priority__ > owner.__array_priority__:
            owner = each
    if wrap := own_method(owner, "__array_wrap__"):
        context = (ufunc, inputs, 0) if method == "__call__" else None
        return wrap(owner, result, context, result.ndim == 0)
    return _wrap(owner, result)


def call_function(function: Any, relevant: Any, /, *args: Any, **kwargs: Any) -> Any:
    overriding = _overriding(relevant, "__array_function__")
    classes: list[type] = []
    for each in relevant:
        if type(each) not in classes:
            classes.append(type(each))
    for each in overriding:
        hook = own_method(each, "__array_function__")
        result = hook(each, function, tuple(classes), args, kwargs)
        if result is not NotImplemented:
            return result
    if overriding:
        raise NotImplementedError("no __array_function__ takes this call")
    return function.__wrapped__(*args, **kwargs)


def reshaped_in_place(array: Num, shape: Any) -> Num:
    if array.ndim > 1 and not array.flags.c_contiguous:
        raise NotImplementedError("this array's shape cannot be set in place; use reshape")
    return array.reshape(shape)


def with_same_shape(array: Num, shape: Any) -> Num:
    if array.reshape(shape).shape != array.shape:
        raise NotImplementedError(
            "the shape of an array that other code may hold cannot be set; use reshape"
        )
    return array
