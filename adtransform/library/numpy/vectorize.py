"""np.vectorize, as the loop that it is."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite, is_constant


def returns_dtypes(function: Any, args: tuple[Any, ...], dtypes: tuple[Any, ...]) -> bool:
    value = function(*args)
    return tuple(map(np.result_type, value if type(value) is tuple else (value,))) == dtypes


def _agrees(function: Any, args: tuple[Num, ...], dtypes: tuple[Any, ...]) -> bool:
    """In a rule: returns_dtypes, run as Python rather than compiled."""
    return bool(operator.call(returns_dtypes, function, args, dtypes))


def _may_be_narrower(value: Num) -> Any:
    if isinstance(value, complex):
        return value.imag == 0
    return isinstance(value, float) and value % 1.0 == 0


def _mapped(function: Any, otypes: Any, args: tuple[Num, ...], kwargs: dict[str, Num]) -> Num:
    given = [np.asarray(arg) for arg in (*args, *kwargs.values())]
    shape = np.shape(sum([np.zeros(array.shape, np.int8) for array in given]))
    columns = [np.full(shape, array).ravel() for array in given]

    def call(items: list[Num]) -> Any:
        return function(*items[: len(args)], **dict(zip(kwargs, items[len(args) :])))

    def filled(dtypes: Any) -> Any:
        outputs = [np.empty(len(columns[0]), dtype) for dtype in dtypes]
        for k in range(len(columns[0])):
            value = call([column[k].item() for column in columns])
            for output, part in zip(outputs, value if len(outputs) > 1 else (value,)):
                output[k] = part
        results = tuple([output.reshape(shape) for output in outputs])
        return results if len(results) > 1 else results[0]

    if otypes is not None:
        return filled(tuple(otypes))
    if len(columns[0]) == 0:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    # As in NumPy, an extra call on the first entries settles the dtype.
    first = call([column[0] for column in columns])
    parts = first if type(first) is tuple else (first,)
    # Compiled code holds `0 if x < 0 else x` as a float, where NumPy would see the integer.
    if any([_may_be_narrower(part) for part in parts]):
        held = tuple([arrays.hold(column[0]) for column in columns])
        dtypes = tuple([np.result_type(part) for part in parts])
        if not is_constant(function) or kwargs or not _agrees(function, held, dtypes):
            raise NotImplementedError(
                "np.vectorize converts every result to the type of the first: give it otypes"
            )
    return filled([np.result_type(part) for part in parts])


def _bent(x: float, floor: float = 0.0) -> float:
    return x * x if x > floor else floor * x


@composite(
    np.vectorize,
    samples=[
        lambda v: np.vectorize(_bent)(v),
        lambda m, u: np.vectorize(_bent, otypes=[float])(m, floor=u),
        lambda v, s: np.vectorize(lambda x: (s * x, x + s))(v),
    ],
)
def _vectorize(pyfunc: Any, otypes: Any = None) -> Callable[..., Any]:
    return lambda *args, **kwargs: _mapped(pyfunc, otypes, args, kwargs)


_BENT = np.vectorize(_bent)


@composite(np.vectorize.__call__, samples=[lambda m, s: _BENT(m, s)])
def _call(self: Any, *args: Num, **kwargs: Num) -> Num:
    if self.signature is not None or self.excluded or self.cache:
        raise NotImplementedError("signature, excluded and cache are not supported")
    return _mapped(self.pyfunc, self.otypes, args, kwargs)
