"""A pandas Series that a derivative passes through: an array, and the labels beside it.

A real Series is left to pandas until it meets a value that varies. See `frontend/series.py`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from adtransform.primitives.base import Num, composite
from adtransform.primitives.solvers import outside


def numbers_and_labels(table: Any) -> tuple[Any, Any]:
    return table.to_numpy(np.float64, copy=True, na_value=np.nan), table.index


def truths_and_labels(mask: Any) -> tuple[Any, Any]:
    return mask.to_numpy(bool, copy=True), mask.index


def holds_truths(series: Any) -> tuple[bool]:
    return (series.dtype.kind == "b",)


def same_labels(a: Any, b: Any) -> tuple[bool]:
    return (a.equals(b),)


def chosen_labels(labels: Any, positions: Any) -> tuple[Any]:
    return (labels[positions],)


def position_of(labels: Any, label: Any) -> tuple[int]:
    """-1 if the label is there more than once."""
    position = labels.get_loc(label)
    return (int(position) if isinstance(position, (int, np.integer)) else -1,)


def lifted(value: Any, truths: bool = False) -> Any:
    if isinstance(value, pd.DataFrame):
        raise NotImplementedError(
            "a DataFrame has no derivative here; use its columns or to_numpy()"
        )
    if not isinstance(value, pd.Series) or hasattr(value, "is_lifted"):
        return value
    read, example = (truths_and_labels, [True]) if truths else (numbers_and_labels, [0.0])
    return Series(*outside(read, value, like=(np.array(example), None)))


def _plain(value: Any) -> Any:
    return value.values if isinstance(value, pd.Series) else value


def _require_alignment(a: Any, b: Any) -> None:
    if not outside(same_labels, a, b, like=(True,))[0]:
        raise NotImplementedError("these Series have different labels; align them beforehand")


def mapped(function: Callable[..., Any], *args: Any, truths: bool = False) -> Any:
    """An elementwise function of Series, numbers and arrays."""
    operands = [lifted(arg, truths) for arg in args]
    first, *others = [each for each in operands if isinstance(each, pd.Series)]
    for other in others:
        _require_alignment(first.index, other.index)
    values = function(*[_plain(each) for each in operands])
    if values.shape != first.values.shape:
        raise ValueError("Length of values does not match length of index")
    return Series(values, first.index)


def operate(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if function is operator.matmul:
        return _dot(a, b)
    return mapped(function, a, b, truths=function in (operator.and_, operator.or_, operator.xor))


# NumPy leaves these to the Series' own method, which gives a Series or skips NaN.
_LEFT_TO_METHODS = (
    *("sum", "prod", "mean", "std", "var", "min", "max", "amin", "amax", "any", "all", "argmax"),
    *("argmin", "argsort", "clip", "cumsum", "cumprod", "round", "around", "fix", "take", "repeat"),
    *("squeeze", "transpose"),
)


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(function, np.ufunc) and function is not np.matmul:
        if kwargs or function.nout > 1:
            raise NotImplementedError("give this function the Series' to_numpy() instead")
        return mapped(function, *args)
    if function is np.matmul:
        return _dot(*args)
    if function.__name__ in _LEFT_TO_METHODS and isinstance(args[0], pd.Series):
        spread = {"ddof": 0} if function.__name__ in ("std", "var") else {}
        name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
        method = getattr(lifted(args[0]), name)
        return method(*args[1:], **{**spread, **kwargs})
    named = {name: _as_array(value) for name, value in kwargs.items()}
    return function(*[_as_array(arg) for arg in args], **named)


def _as_array(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, (pd.Series, pd.DataFrame)) else value


_TABLE = pd.DataFrame({"a": [1.0, 2.0], "b": [0.5, -1.0], "c": [3.0, 0.0]})


@composite(
    pd.Series.dot,
    pd.DataFrame.dot,
    samples=[lambda u: _TABLE.dot(u).std(), lambda u: _TABLE["b"].dot(u[1:] ** 2)],
)
def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, pd.DataFrame) and isinstance(b, np.ndarray) and b.ndim == 1:
        numbers, labels = outside(numbers_and_labels, a, like=(np.zeros((1, 1)), None))
        return Series(numbers @ b, labels)
    a, b = lifted(a), lifted(b)
    if isinstance(a, pd.Series) and isinstance(b, pd.Series):
        _require_alignment(a.index, b.index)
    return _plain(a) @ _plain(b)


class _Positions:
    def __init__(self, series: Series) -> None:
        self.series = series

    def __getitem__(self, positions: Any) -> Any:
        values = self.series.values[positions]
        if not np.ndim(values):
            return values
        (labels,) = outside(chosen_labels, self.series.index, positions, like=(None,))
        return Series(values.copy(), labels)


def _summary(reduce: Callable[..., Any], skipping: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Series, axis: Any = None, skipna: bool = True) -> Num:
        is_inexact = self.values.dtype.kind == "f"
        return (skipping if skipna and is_inexact else reduce)(self.values)

    return method


class Series:
    stands_for = pd.Series
    made_from = "values", "index"
    is_lifted = True

    def __init__(self, values: Num, index: Any) -> None:
        self.values, self.index = values, index

    def __array__(self) -> Num:
        return self.values

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series is ambiguous.")

    def __iter__(self) -> Any:
        return iter(self.values.tolist())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and not any(
            isinstance(bound, (str, float)) for bound in (key.start, key.stop)
        ):
            return self.iloc[key]
        if isinstance(key, pd.Series):
            is_lifted = hasattr(key, "is_lifted")
            if is_lifted or outside(holds_truths, key, like=(True,))[0]:
                mask = lifted(key, truths=True)
                _require_alignment(self.index, mask.index)
                return self[mask.values]
        elif isinstance(key, np.ndarray):
            if key.dtype == bool:
                return self.iloc[key]
        elif not isinstance(key, (slice, list)):
            (position,) = outside(position_of, self.index, key, like=(0,))
            if position >= 0:
                return self.values[position]
        raise NotImplementedError("index this Series with one label or a mask, or use iloc")

    def __neg__(self) -> Any:
        return mapped(operator.neg, self)

    def __invert__(self) -> Any:
        return mapped(operator.invert, self)

    def __abs__(self) -> Any:
        return mapped(np.abs, self)

    abs, dot = __abs__, _dot
    iloc = property(lambda self: _Positions(self))
    shape = property(lambda self: self.values.shape)
    size = property(lambda self: self.values.size)
    ndim = 1
    sum, prod = _summary(np.sum, np.nansum), _summary(np.prod, np.nanprod)
    mean, median = _summary(np.mean, np.nanmean), _summary(np.median, np.nanmedian)
    min, max = _summary(np.min, np.nanmin), _summary(np.max, np.nanmax)
    any, all = _summary(np.any, np.any), _summary(np.all, np.all)

    def var(self, ddof: int = 1) -> Num:
        return np.nanvar(self.values, ddof=ddof)

    def std(self, ddof: int = 1) -> Num:
        return np.nanstd(self.values, ddof=ddof)

    def to_numpy(self, dtype: Any = None) -> Num:
        return np.asarray(self.values, dtype)

    def copy(self) -> Series:
        return Series(self.values.copy(), self.index)

    def isna(self) -> Any:
        return mapped(np.isnan, self)

    def dropna(self) -> Any:
        return self[~np.isnan(self.values)]

    def fillna(self, value: Num) -> Any:
        return mapped(lambda x, fill: np.where(np.isnan(x), fill, x), self, value)

    def clip(self, lower: Num = None, upper: Num = None) -> Any:
        return mapped(np.clip, self, lower, upper)

    def cumsum(self) -> Any:
        return mapped(lambda x: np.where(np.isnan(x), np.nan, np.nancumsum(x)), self)

    def cumprod(self) -> Any:
        return mapped(lambda x: np.where(np.isnan(x), np.nan, np.nancumprod(x)), self)

    def shift(self, periods: int = 1) -> Series:
        sources = np.arange(len(self.values)) - periods
        is_inside = (sources >= 0) & (sources < len(self.values))
        return Series(np.where(is_inside, np.roll(self.values, periods), np.nan), self.index)

    def diff(self, periods: int = 1) -> Series:
        return Series(self.values - self.shift(periods).values, self.index)
