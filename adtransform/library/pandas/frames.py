"""New Series and DataFrames whose values vary. A DataFrame is a dict of arrays, and their labels.

It is there to carry results: columns go in and come out, and anything else is refused.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from adtransform.library.pandas.series import ADVICE, COPIES_ON_WRITE, Series, lifted, same_labels
from adtransform.primitives import arrays
from adtransform.primitives.base import Num, composite, constant
from adtransform.primitives.solvers import outside


def as_labels(index: Any, count: int) -> tuple[Any, int]:
    import pandas as pd

    labels = pd.Series(index=range(count) if index is None else index, dtype=float).index
    return labels, len(labels)


def _column(data: Any, labels: Any, count: int) -> Num:
    """A new array with an entry for each label."""
    if isinstance(data, pd.Series):
        data = lifted(data)
        if not outside(same_labels, labels, data._labels, like=(True,))[0]:
            raise NotImplementedError("this Series has other labels; align it beforehand")
        return data._numbers.copy()
    if not isinstance(data, int | float | np.number | np.ndarray | list | tuple):
        raise NotImplementedError("beside values that vary, a column can only hold numbers")
    numbers = np.array(data)
    if numbers.ndim == 0:
        return np.full(count, numbers)
    if numbers.ndim > 1 or len(numbers) != count:
        raise NotImplementedError("this column does not have one number for each label")
    return numbers


def _labels_for(columns: Any, index: Any) -> tuple[Any, int]:
    """Those given, or of the first Series, or else positions."""
    count = None
    for data in columns:
        if index is None and isinstance(data, pd.Series):
            index = data.index
        if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim > 0):
            count = len(data)
    if index is None and count is None:
        raise NotImplementedError("give this table an index")
    return outside(as_labels, index, count, like=(None, 0))  # type: ignore[no-any-return]


def new_series(data: Any = None, index: Any = None, dtype: Any = None, name: Any = None) -> Any:
    if np.isscalar(data) and index is None:
        data = [data]
    labels, count = _labels_for((data,), index)
    made = Series(_column(data, labels, count), labels)
    if not COPIES_ON_WRITE and isinstance(data, np.ndarray) and data.ndim == 1:
        made = Series(arrays.loose_view(made._numbers, data), labels)
    return made if dtype is None else made.astype(dtype)


def new_frame(data: Any = None, index: Any = None, columns: Any = None) -> Any:
    if isinstance(data, np.ndarray) and data.ndim == 2 and isinstance(columns, list | tuple):
        if data.shape[1] != len(columns):
            raise ValueError("the number of columns does not match the data")
        table = arrays.loose_view(data, data)
        data = {name: table[:, k] for k, name in enumerate(constant(columns))}
        if len(data) != len(columns):
            raise NotImplementedError("the columns must have different names")
    elif data is None and columns is None:
        data = {}
    elif not isinstance(data, dict) or columns is not None:
        raise NotImplementedError("a DataFrame that varies is made from a dict of its columns")
    labels, count = _labels_for([data[name] for name in constant(data)], index)
    if not data and count == 0:
        raise NotImplementedError("a DataFrame that varies needs rows from the start")
    made = DataFrame({}, labels, count)
    for name in constant(data):
        made[name] = data[name]
    return made


@composite(
    vars(pd.DataFrame)["from_dict"].__func__,
    samples=[lambda u: pd.DataFrame.from_dict({"a": u, "b": u * u})["b"].sum()],
)
def _from_dict(cls: Any, data: Any) -> Any:
    return cls(data)


def _refuse(self: DataFrame, *args: Any) -> NoReturn:
    raise NotImplementedError("this is not supported on a DataFrame that varies" + ADVICE)


class DataFrame:
    stands_for = pd.DataFrame
    made_from = "_columns", "_labels"
    _columns: dict[str, Num]
    _labels: Any
    _count: int

    def __init__(self, columns: dict[str, Num], labels: Any, count: int) -> None:
        object.__setattr__(self, "_columns", columns)
        object.__setattr__(self, "_labels", labels)
        object.__setattr__(self, "_count", count)

    def __getattr__(self, name: str) -> Any:
        if name not in self._columns or hasattr(pd.DataFrame, name):
            raise NotImplementedError(
                f"DataFrame.{name} is not supported on a DataFrame that varies{ADVICE}"
            )
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            column = Series(self._columns[constant(key)].copy(), self._labels)
            if not COPIES_ON_WRITE:
                object.__setattr__(column, "_is_shared", True)
            return column
        if not isinstance(key, list) or not all([isinstance(name, str) for name in key]):
            raise NotImplementedError("only columns can be taken from a DataFrame that varies")
        chosen = {name: self._columns[name] for name in constant(key)}
        if len(chosen) != len(key):
            raise NotImplementedError("the columns must have different names")
        return DataFrame(chosen, self._labels, self._count)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            self._columns[constant(key)] = _column(value, self._labels, self._count)
            return
        for name in constant(self._columns):  # anything but a mask of rows is refused
            column = self[name]
            column[key] = value
            self._columns[name] = column._numbers

    __setattr__ = __delattr__ = __delitem__ = __reversed__ = __bool__ = _refuse
    __neg__ = __pos__ = __abs__ = __invert__ = __float__ = __int__ = _refuse

    def __array__(self) -> Num:
        numbers = self._contents()
        return arrays.loose_view(numbers, numbers)

    def _contents(self) -> Num:
        columns = [self._columns[name] for name in constant(self._columns)]
        if not all([column.dtype == np.float64 for column in columns]):
            raise NotImplementedError("take these columns one by one, as they are not all float64")
        return np.stack(columns).T

    def __len__(self) -> int:
        return self._count

    def __contains__(self, key: Any) -> bool:
        return key in self._columns

    def __iter__(self) -> Any:
        return iter(constant(self._columns))

    values = property(__array__)
    index = property(lambda self: self._labels)
    shape = property(lambda self: (self._count, len(self._columns)))
    ndim = 2

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Num:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def copy(self) -> DataFrame:
        return DataFrame(dict(self._columns), self._labels, self._count)
