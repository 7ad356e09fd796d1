"""A pandas Series that a derivative passes through: an array, and the labels beside it.

A real Series is left to pandas until it meets a value that varies. See `objects/series.py`.
From there pandas still does all that concerns labels, on a Series of positions. What is not
written here is refused, down to each option and special method.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite
from adtransform.primitives.solvers import outside

ADVICE = "; use its to_numpy() instead"
# Before that, a write may reach the tables that this one was taken from.
COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def holds_numbers(table: Any) -> tuple[bool]:
    """Nullable, categorical and object columns have an arithmetic of their own."""
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    return (all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in dtypes),)


def same_labels(a: Any, b: Any) -> tuple[bool]:
    return (a.equals(b),)


def has_label(labels: Any, label: Any) -> tuple[bool]:
    return (label in labels,)


def selection(labels: Any, indexer: str, key: Any) -> tuple[Any, Any]:
    """The positions and labels that pandas selects. There are no labels for a single entry."""
    import pandas as pd

    positions = pd.Series(np.arange(len(labels)), labels)
    chosen = (getattr(positions, indexer) if indexer else positions)[key]
    if isinstance(chosen, pd.Series):
        return chosen.to_numpy(copy=True), chosen.index
    return np.array([chosen]), None


def is_entry(labels: Any) -> tuple[bool]:
    return (labels is None,)


def _read(table: Any) -> tuple[Num, Any]:
    if not outside(holds_numbers, table, like=(True,))[0]:
        raise NotImplementedError(
            "this pandas dtype is not one of NumPy's numbers; convert it with astype(float) first"
        )
    # As ordinary calls, these keep their place among the program's changes to the table.
    return np.asarray(table.to_numpy(copy=True)), table.index


def lifted(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        raise NotImplementedError(
            "a DataFrame has no derivative here; use its columns or to_numpy()"
        )
    if not isinstance(value, pd.Series) or hasattr(value, "_is_lifted"):
        return value
    return Series(*_read(value))


def _operand(value: Any, first: Series) -> Num:
    """A number, or an array that pairs up with the entries of `first`."""
    if isinstance(value, pd.Series):
        if not outside(same_labels, first._labels, value._labels, like=(True,))[0]:
            raise NotImplementedError("these Series have different labels; align them beforehand")
        return value._numbers
    if isinstance(value, list | tuple):
        value = np.asarray(value)
    if not isinstance(value, int | float | complex | np.number | np.bool_ | np.ndarray):
        raise NotImplementedError("a Series can only be combined with numbers, arrays and Series")
    if np.ndim(value) == 0:
        return value[()] if isinstance(value, np.ndarray) else value
    if np.ndim(value) > 1 or np.size(value) != len(first):
        raise NotImplementedError("this array does not have the shape of the Series")
    return value


def mapped(function: Callable[..., Any], *args: Any) -> Series:
    """An elementwise function of Series, numbers and arrays."""
    operands = [lifted(arg) for arg in args]
    first = [each for each in operands if isinstance(each, pd.Series)][0]  # noqa: RUF015
    numbers = [each._numbers if each is first else _operand(each, first) for each in operands]
    return Series(function(*numbers), first._labels)


def _as_pandas_operates(function: Callable[..., Any], a: Num, b: Num) -> Num:
    # pandas makes NumPy's numbers Python's, which matters only beside a narrower dtype.
    if np.ndim(a) == 0 and b.dtype != np.float64 and isinstance(a, np.number):
        a = a.item()
    if np.ndim(b) == 0 and a.dtype != np.float64 and isinstance(b, np.number):
        b = b.item()
    kind = np.result_type(a, b).kind
    if function in (operator.and_, operator.or_, operator.xor):
        is_numpys = kind == "b"
    elif function in (operator.floordiv, operator.mod):  # pandas has its own division by zero
        is_numpys = np.result_type(a, b) == np.float64
    else:
        is_numpys = kind in "fc" or function in _ON_ANY_NUMBERS
        is_numpys = is_numpys or (kind != "b" and function in (operator.sub, operator.truediv))
    if not is_numpys or function in (operator.lshift, operator.rshift):
        raise NotImplementedError("this operator is not supported on such a Series" + ADVICE)
    return function(a, b)


_ON_ANY_NUMBERS = (
    *(operator.add, operator.mul, operator.eq, operator.ne),
    *(operator.lt, operator.le, operator.gt, operator.ge),
)


def operate(function: Callable[..., Any], a: Any, b: Any) -> Any:
    if function is operator.matmul:
        return _dot(a, b)
    return mapped(lambda x, y: _as_pandas_operates(function, x, y), a, b)


_TABLE = pd.DataFrame({"a": [1.0, 2.0], "b": [0.5, -1.0], "c": [3.0, 0.0]})


@composite(
    pd.Series.dot,
    pd.DataFrame.dot,
    samples=[lambda u: _TABLE.dot(u).std(), lambda u: _TABLE["b"].dot(u[1:] ** 2)],
)
def _dot(a: Any, b: Any, /) -> Any:
    if isinstance(a, pd.DataFrame) and isinstance(b, np.ndarray) and b.ndim == 1:
        numbers, labels = _read(a)
        return Series(numbers @ b, labels)
    a, b = lifted(a), lifted(b)
    left, right = (each._numbers if isinstance(each, pd.Series) else each for each in (a, b))
    if isinstance(a, pd.Series) and isinstance(b, pd.Series):
        right = _operand(b, a)
    left, right = np.asarray(left), np.asarray(right)
    if left.ndim not in (1, 2) or right.ndim not in (1, 2) or left.shape[-1] != len(right):
        raise NotImplementedError("a Series needs a vector or a matrix of its own length here")
    return left @ right


class _Indexer:
    """`series.loc` or `series.iloc`; with no name, the Series' own subscript."""

    def __init__(self, series: Series, name: str) -> None:
        self._series, self._name = series, name

    def __getitem__(self, key: Any) -> Any:
        numbers, labels = self._series._numbers, self._series._labels
        if self._name == "iloc" and isinstance(key, int | np.integer) and type(key) is not bool:
            return numbers[key]
        if callable(key) or (isinstance(key, tuple) and any([callable(part) for part in key])):
            raise NotImplementedError("a function cannot index this Series; use the mask itself")
        if isinstance(key, pd.Series | list):  # the program may change it later
            key = key.copy()
        positions, chosen = outside(selection, labels, self._name, key, like=(np.arange(1), None))
        is_several = isinstance(key, slice | list | range | pd.Series | pd.Index)
        is_several = is_several or (isinstance(key, np.ndarray) and key.ndim > 0)
        if outside(is_entry, chosen, like=(True,))[0] == is_several:
            raise NotImplementedError("this label stands for several entries; put it in a list")
        return Series(numbers[positions], chosen) if is_several else numbers[positions[0]]

    def __setitem__(self, key: Any, value: Any) -> None:
        numbers = self._series._numbers
        is_position = isinstance(key, int | np.integer) and type(key) is not bool
        if COPIES_ON_WRITE and self._name == "iloc" and is_position and np.isscalar(value):
            _doubles(numbers, value)
            numbers[key] = value
            return
        is_mask = isinstance(key, pd.Series | np.ndarray) and key.dtype == np.dtype(bool)
        is_simple = np.isscalar(value) or isinstance(value, pd.Series)
        if not (COPIES_ON_WRITE and is_mask and is_simple) or self._name == "iloc":
            raise NotImplementedError(
                "a Series that varies can only be written under a mask or at a position" + ADVICE
            )
        mask = _operand(lifted(key), self._series)
        value = value if np.isscalar(value) else _operand(lifted(value), self[mask])
        _doubles(numbers, value)
        numbers[mask] = value

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError("loc and iloc only support subscripts")


def _floats(series: Series, axis: Any = None) -> Num:
    if series._numbers.dtype.kind != "f":
        raise NotImplementedError("this method is only supported on a Series of floats" + ADVICE)
    return _along(series, axis)


def _along(series: Series, axis: Any) -> Num:
    if axis is not None and axis not in (0, "index"):
        raise NotImplementedError("a Series has only the axis 0")
    return series._numbers


def _doubles(*values: Num) -> None:
    # Other dtypes are widened, or not, according to the values that go into them.
    if values[0].dtype != np.float64 or np.result_type(*values) != np.float64:
        raise NotImplementedError("this method is only supported on float64" + ADVICE)


def _total(reduce: Callable[..., Any], skipping: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Series, axis: Any = None, *, skipna: bool = True) -> Num:
        numbers = _along(self, axis)
        if numbers.dtype.kind == "u" or numbers.dtype == np.float16:
            raise NotImplementedError("pandas accumulates this dtype in another" + ADVICE)
        return (skipping if skipna else reduce)(numbers)

    return method


def _order_statistic(
    reduce: Callable[..., Any], skipping: Callable[..., Any]
) -> Callable[..., Any]:
    def method(self: Series, axis: Any = None, *, skipna: bool = True) -> Num:
        numbers = _floats(self, axis)
        if len(numbers) == 0:
            return numbers.dtype.type(np.nan)
        return (skipping if skipna else reduce)(numbers)

    return method


def _test(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Series, *, axis: Any = None) -> Num:
        if self._numbers.dtype != bool:
            raise NotImplementedError("this method is only supported on a Series of booleans")
        return reduce(_along(self, axis))

    return method


def _running(scan: Callable[..., Any], skipping: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Series, axis: Any = None, skipna: bool = True) -> Series:
        x = _floats(self, axis)
        return Series(np.where(np.isnan(x), x, skipping(x)) if skipna else scan(x), self._labels)

    return method


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: operate(function, self, other)


def _clipped(x: Num, lower: Num, upper: Num) -> Num:
    _doubles(x, lower, upper)
    # A missing bound is no bound, and two numbers are put in order.
    lower = np.where(np.isnan(lower), -np.inf, lower)
    upper = np.where(np.isnan(upper), np.inf, upper)
    if np.ndim(lower) == 0 and np.ndim(upper) == 0:
        return np.clip(x, np.minimum(lower, upper), np.maximum(lower, upper))
    if np.any(lower > upper):
        raise NotImplementedError("a lower bound is above its upper bound")
    return np.clip(x, lower, upper)


def _chosen(x: Num, condition: Num, other: Num) -> Num:
    _doubles(x, other)
    if np.ndim(condition) != 1 or condition.dtype != bool:
        raise NotImplementedError("the condition must be a Series or an array of booleans")
    return np.where(condition, x, other)


def _refuse(self: Series, *args: Any) -> NoReturn:
    raise NotImplementedError("this is not supported on a Series that varies" + ADVICE)


class Series:
    stands_for = pd.Series
    made_from = "_numbers", "_labels"
    _is_lifted = True
    _is_shared = False  # with a DataFrame, which pandas 2 changes along with it
    _numbers: Num
    _labels: Any

    def __init__(self, numbers: Num, labels: Any) -> None:
        object.__setattr__(self, "_numbers", numbers)
        object.__setattr__(self, "_labels", labels)

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(f"Series.{name} is not supported on a Series that varies{ADVICE}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "values" and not self._is_shared:  # how the front end applies `series += ...`
            object.__setattr__(self, "_numbers", value)
        elif name != "name":  # which cannot be read back
            _refuse(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        _Indexer(self, "")[key] = value

    __delitem__ = __delattr__ = __reversed__ = _refuse
    __float__ = __int__ = __complex__ = __divmod__ = __rdivmod__ = _refuse

    def __array__(self) -> Num:
        # Whether a write to this is an error, or changes the Series, depends on pandas' version.
        return arrays.loose_view(self._numbers, self._numbers)

    def _contents(self) -> Num:
        return self._numbers.copy()

    def __len__(self) -> int:
        return len(self._numbers)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series is ambiguous.")

    def __contains__(self, label: Any) -> bool:
        return outside(has_label, self._labels, label, like=(True,))[0]  # type: ignore[no-any-return]

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __getitem__(self, key: Any) -> Any:
        return _Indexer(self, "")[key]

    def __pos__(self) -> Series:
        return self.copy()

    def __neg__(self) -> Series:
        return mapped(operator.invert if self._numbers.dtype == bool else operator.neg, self)

    def __invert__(self) -> Series:
        return mapped(operator.invert, self)

    def __abs__(self) -> Series:
        return mapped(np.abs, self)

    def round(self, decimals: int = 0) -> Series:
        return Series(np.round(_floats(self), decimals), self._labels)

    abs, dot = __abs__, _dot
    values = property(__array__)
    index = property(lambda self: self._labels)
    loc = property(lambda self: _Indexer(self, "loc"))
    iloc = property(lambda self: _Indexer(self, "iloc"))
    dtype = property(lambda self: self._numbers.dtype)
    shape = property(lambda self: self._numbers.shape)
    size = property(lambda self: self._numbers.size)
    ndim = 1
    add, sub, mul = _operator(operator.add), _operator(operator.sub), _operator(operator.mul)
    div, pow = _operator(operator.truediv), _operator(operator.pow)
    sum, prod = _total(np.sum, np.nansum), _total(np.prod, np.nanprod)
    mean, median = _total(np.mean, np.nanmean), _order_statistic(np.median, np.nanmedian)
    min, max = _order_statistic(np.min, np.nanmin), _order_statistic(np.max, np.nanmax)
    any, all = _test(np.any), _test(np.all)
    cumsum, cumprod = _running(np.cumsum, np.nancumsum), _running(np.cumprod, np.nancumprod)

    def var(self, axis: Any = None, *, skipna: bool = True, ddof: int = 1) -> Num:
        x = _floats(self, axis)
        return np.nanvar(x, ddof=ddof) if skipna or not np.any(np.isnan(x)) else np.sum(x)

    def std(self, axis: Any = None, *, skipna: bool = True, ddof: int = 1) -> Num:
        return np.sqrt(self.var(axis, skipna=skipna, ddof=ddof))

    def count(self) -> Num:
        return np.sum(~np.isnan(self._numbers))

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Num:
        return np.array(self._numbers, dtype) if copy else np.asarray(self.values, dtype)

    def tolist(self) -> Any:
        return self._numbers.tolist()

    def copy(self) -> Series:
        return Series(self._numbers.copy(), self._labels)

    def astype(self, dtype: Any) -> Series:
        if dtype not in (float, np.float64, np.float32, "float64", "float32"):
            raise NotImplementedError("a Series that varies can only be converted to floats")
        return Series(self._numbers.astype(dtype), self._labels)

    def isna(self) -> Series:
        return mapped(np.isnan, self)

    def notna(self) -> Series:
        return ~self.isna()

    def dropna(self) -> Any:
        return self.iloc[~np.isnan(self._numbers)]

    def where(self, cond: Any, other: Num = np.nan) -> Series:
        return mapped(_chosen, self, cond, other)

    def mask(self, cond: Any, other: Num = np.nan) -> Series:
        return self.where(~cond, other)

    def fillna(self, value: Num) -> Series:
        if not (np.isscalar(value) or isinstance(value, pd.Series)):
            raise NotImplementedError("fillna is only supported with a number or a Series")
        return self.where(self.notna(), value)

    def clip(self, lower: Num = None, upper: Num = None) -> Series:
        bounds = -np.inf if lower is None else lower, np.inf if upper is None else upper
        return mapped(_clipped, self, *bounds)

    def shift(self, periods: int = 1) -> Series:
        x, steps = _floats(self), operator.index(periods)
        sources = np.arange(len(x)) - steps
        is_inside = (sources >= 0) & (sources < len(x))
        return Series(np.where(is_inside, np.roll(x, steps), np.nan), self._labels)

    def diff(self, periods: int = 1) -> Series:
        return Series(self._numbers - self.shift(periods)._numbers, self._labels)
