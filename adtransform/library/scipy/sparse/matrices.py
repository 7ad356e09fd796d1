"""A sparse matrix that a derivative passes through: a vector of values, and their layout.

A real matrix is left to SciPy until it meets a value that varies. See `objects/matrices.py`.
From there SciPy still decides where each entry goes (`layouts.py`), and the values follow by
gathers and scatters. An entry that SciPy would drop for being zero is kept, for the sake of its
slope, so what shows the storage is refused unless that is sure to be SciPy's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from adtransform.library.scipy.sparse import layouts
from adtransform.library.scipy.sparse.products import triplet_product
from adtransform.primitives import arrays, caveats
from adtransform.primitives.base import Num, Rule, call_quietly, constant, is_constant
from adtransform.primitives.solvers import may_move, outside, refuse_if

SPARSE = (sparse.sparray, sparse.spmatrix)
FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
CLASSES = tuple(
    getattr(sparse, f"{form}_{kind}") for form in FORMATS for kind in ("array", "matrix")
)
# These keep their zeros, in an order that a layout can tell.
_PLAIN = ("coo", "csc", "csr")
_STORAGE_DIFFERS = (
    "this shows how a sparse matrix is stored, which here may not be as SciPy stores it",
    "SciPy drops zeros that have a slope, and sorts entries in place. Use the values that "
    "the matrix was made from, or index it.",
)
# The front end evaluates a cached function of constants, and does not read it.
_while_compiling: Callable[[Rule], Rule] = functools.cache


@_while_compiling
def class_named(form: str, like: type) -> Any:
    return getattr(sparse, f"{form}_{'array' if issubclass(like, sparse.sparray) else 'matrix'}")


@_while_compiling
def class_after(function: Any, *classes: Any, **options: Any) -> Any:
    """What this version of SciPy gives for operands of these classes, or tuples of them."""

    def sample(cls: Any) -> Any:
        if isinstance(cls, tuple):
            return [*map(sample, cls)]
        return cls(np.ones((2, 2))) if cls in CLASSES else np.ones((2, 2)) if cls else None

    return type(call_quietly(layouts.applied, function, *map(sample, classes), **options))


@_while_compiling
def _imitation(cls: type) -> Any:
    form = cls.__name__[:3]
    base = Assembly if form in ("dok", "lil") else Matrix
    fields = {"stands_for": cls, "format": form, "__module__": __name__}
    return type(cls.__name__, (base,), fields)


def _outlined(helper: Any, count: int, cls: Any, /, *args: Any, **options: Any) -> Any:
    """A helper's layout, whether its order is settled, and its `count` vectors of indices.

    With no class given, a dynamic site learns it.
    """
    indices = np.arange(1)
    like = (None, indices, indices, 0, 0, True) + (indices,) * count
    found = outside(helper, cls, *args, like=like, **options)
    layout = constant(found[0]) if cls is None else cls, found[1], found[2], found[3:5]
    return layout, *found[5:]


def made(values: Num, layout: Any, is_exact: Any, is_simple: bool = True) -> Any:
    return _imitation(layout[0])(values, layout, is_exact, is_simple)


def is_lifted(matrix: Any) -> bool:
    return is_constant(matrix.format)


def lifted(matrix: Any) -> Any:
    if is_lifted(matrix):
        return matrix
    if type(matrix) not in CLASSES or not outside(layouts.is_plain, matrix, like=(True,))[0]:
        raise NotImplementedError("only SciPy's own sparse matrices with two axes are supported")
    indices, values = np.arange(1), np.zeros(1, constant(matrix.dtype))
    found = outside(layouts.taken_apart, matrix, like=(None, indices, indices, 0, 0, True, values))
    return made(found[6], (type(matrix), found[1], found[2], found[3:5]), found[5], False)


def dense(value: Any) -> Num:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        raise NotImplementedError(f"convert this {type(value).__name__} with np.asarray first")
    return np.asarray(value)


def _is_number(value: Any) -> bool:
    return not isinstance(value, (*SPARSE, list, tuple, np.matrix)) and np.ndim(value) == 0


def _padded(*parts: Num) -> Num:
    """The vector that positions index."""
    return np.concatenate((np.zeros(1, parts[0].dtype), *parts))


def _totals(values: Num, slots: Num, count: int) -> Num:
    totals = np.zeros(count, values.dtype)
    np.add.at(totals, slots, values)
    return totals


def _numbered(operand: Any) -> Any:
    """What `layouts.numbered` takes for it, the values in that order, and whether it is exact."""
    if operand is None:
        return None, (), True
    if isinstance(operand, SPARSE):
        matrix = lifted(operand)._summed()
        return matrix._layout, (matrix._values,), matrix._is_exact_operand()
    if not isinstance(operand, list):
        return operand.shape, (operand.ravel(),), True
    values: tuple[Num, ...] = ()
    described, is_exact = [], True
    for item in operand:
        part = _numbered(item)
        described.append(part[0])
        values, is_exact = values + part[1], is_exact & part[2]
    return described, values, is_exact


def rearranged(
    cls: Any, function: Any, operands: Any, /, *args: Any, keeps_zeros: bool, **options: Any
) -> Any:
    """For a function that only moves entries."""
    described, parts, is_exact = _numbered(operands)
    layout, is_settled, positions = _outlined(
        layouts.rearranged, 1, cls, function, described, *args, **options
    )
    values = _padded(*parts)[positions]
    return made(values, layout, is_exact & is_settled & (keeps_zeros or np.all(values != 0)))


def entrywise(
    combine: Any, helper: Any, cls: Any, function: Any, a: Any, b: Any, *args: Any
) -> Any:
    """Each entry of the result combines one of `a` with one of `b`."""
    a, b = lifted(a)._summed(), lifted(b)._summed()
    layout, is_settled, left, right = _outlined(
        helper, 2, cls, function, a._layout, b._layout, *args
    )
    return _computed(
        combine(_padded(a._values)[left], _padded(b._values)[right]), layout, is_settled, a, b
    )


def _computed(values: Num, layout: Any, is_settled: Any, a: Matrix, b: Matrix) -> Any:
    is_exact = a._is_exact_operand() & b._is_exact_operand() & is_settled & np.all(values != 0)
    return made(values, layout, is_exact & ((a._is_plain and b._is_plain) or _is_sorted(layout[0])))


def _is_sorted(cls: type) -> bool:
    """Whether the order of its entries follows from their places, if it is settled."""
    return cls.__name__[:3] in ("csc", "csr")


def _added(function: Any, a: Any, b: Any) -> Any:
    if isinstance(a, SPARSE) and isinstance(b, SPARSE):
        cls = class_after(function, type(a), type(b))
        return entrywise(function, layouts.aligned, cls, operator.add, a, b)
    matrix, other = (a, b) if isinstance(a, SPARSE) else (b, a)
    if _is_number(other):
        if may_move(other) or other != 0:
            raise NotImplementedError("only a constant zero can be added to a sparse matrix")
        return -matrix if function is operator.sub and matrix is b else matrix.copy()
    if not isinstance(other, np.ndarray):
        raise NotImplementedError("a sparse matrix can only be added to another, or to an array")
    other, own = np.broadcast_to(dense(other), matrix.shape), matrix.toarray()
    total = function(own, other) if matrix is a else function(other, own)
    caveats.unknown_order(total, whose="the sum of a sparse and a dense matrix")
    return matrix._as_dense(total)


def _sparse_product(a: Any, b: Any) -> Any:
    cls = class_after(operator.matmul, type(a), type(b))
    a, b = lifted(a)._summed(), lifted(b)._summed()
    layout, is_settled, left, right, sums = _outlined(layouts.paired, 3, cls, a._layout, b._layout)
    values = _totals(a._values[left] * b._values[right], sums, len(layout[1]))
    return _computed(values, layout, is_settled, a, b)


def _dense_product(matrix: Matrix, x: Num, transposed: bool) -> Num:
    cls, rows, columns, (height, width) = matrix._layout
    if transposed:
        rows, columns, height, width, x = columns, rows, width, height, x.T
    if x.ndim not in (1, 2):
        raise NotImplementedError("a sparse matrix can only be applied to a dense vector or matrix")
    if cls is sparse.coo_array and x.ndim == 1 and height == 1:
        raise NotImplementedError("a product with this sparse array has another rank; use CSR")
    product = triplet_product(matrix._values, rows, columns, x, height, width)
    return product.T if transposed else product


def _rank_of(index: Any) -> int | None:
    """None for a slice."""
    if isinstance(index, slice):
        return None
    if index is None or index is Ellipsis or isinstance(index, SPARSE):
        raise NotImplementedError("index this sparse matrix with integers, slices and arrays")
    return int(np.ndim(index))


def _pair(key: Any) -> Any:
    if not isinstance(key, tuple):
        if _rank_of(key) == 2:
            raise NotImplementedError("index this sparse matrix with its rows and its columns")
        return key, slice(None)
    if len(key) != 2:
        raise NotImplementedError("index this sparse matrix with its rows and its columns")
    return key


def _converter(form: str) -> Any:
    return lambda self, copy=False: self.asformat(form, copy)


def _refuse(self: Any, *args: Any) -> NoReturn:
    raise NotImplementedError("this is not supported on a sparse matrix that varies")


class Matrix:
    made_from = "_values", "_layout", "_drops_zeros"
    made_by = staticmethod(layouts.realised)
    __array_priority__ = 10.1
    ndim = 2
    format: str
    _values: Num
    _layout: Any
    _is_exact: Any  # whether SciPy would store just these entries, in this order
    _is_simple: bool  # whether it is known to have no duplicates

    def __init__(self, values: Num, layout: Any, is_exact: Any, is_simple: bool) -> None:
        object.__setattr__(self, "_values", values)
        object.__setattr__(self, "_layout", layout)
        object.__setattr__(self, "_is_exact", is_exact)
        object.__setattr__(self, "_is_simple", is_simple)

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{name} is not supported on a sparse matrix that varies")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data" or np.ndim(value) != 1 or len(value) != self.nnz:
            raise NotImplementedError("only data can be replaced, by a vector of the same length")
        object.__setattr__(self, "_values", arrays.loose_view(dense(value), value))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise NotImplementedError(
            f"a {self.format.upper()} matrix that varies cannot be written to; use its tolil()"
        )

    def __imul__(self, other: Any) -> NoReturn:
        raise NotImplementedError("a sparse matrix cannot be scaled in place here; write a = a * b")

    def __array__(self) -> NoReturn:
        raise NotImplementedError("NumPy cannot take a sparse matrix; use its methods or toarray()")

    __itruediv__ = __imul__
    __len__ = __iter__ = __bool__ = __contains__ = __delitem__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __rtruediv__ = __round__ = _refuse

    shape = property(lambda self: self._layout[3])
    dtype = property(lambda self: self._values.dtype)
    _is_plain = property(lambda self: self.format in _PLAIN)
    _is_array = property(lambda self: isinstance(self, sparse.sparray))
    _drops_zeros = property(lambda self: not self._is_exact)

    def _is_exact_operand(self) -> Any:
        if self._is_plain:
            return self._is_exact
        return self.format in ("dia", "lil") and self._is_exact & np.all(self._values != 0)

    def _summed(self) -> Any:
        if self._is_simple:
            return self
        cls, old, _, shape = self._layout
        rows, columns, slots = outside(layouts.merged, self._layout, like=(old, old, old))
        values, is_exact = _totals(self._values, slots, len(rows)), len(rows) == len(old)
        return made(values, (cls, rows, columns, shape), self._is_exact & is_exact)

    def _with(self, values: Num) -> Any:
        return made(values, self._layout, self._is_exact, self._is_simple)

    def _as_dense(self, array: Num) -> Any:
        return array if self._is_array else Dense(array)

    def _stored(self, part: Num, *formats: str) -> Num:
        if self.format not in formats:
            raise NotImplementedError(
                f"a {self.format.upper()} matrix that varies does not show this"
            )
        refuse_if(not self._is_exact, _STORAGE_DIFFERS)
        return arrays.loose_view(part, part)

    data = property(lambda self: self._stored(self._values, *_PLAIN))
    nnz = size = property(lambda self: len(self.data))
    row = property(lambda self: self._stored(self._layout[1], "coo"))
    col = property(lambda self: self._stored(self._layout[2], "coo"))
    coords = property(lambda self: (self.row, self.col))

    @property
    def indices(self) -> Num:
        return self._stored(self._layout[2 if self.format == "csr" else 1], "csc", "csr")

    @property
    def indptr(self) -> Num:
        axis = 0 if self.format == "csr" else 1
        counts = np.bincount(self._layout[1 + axis] + 1, minlength=self.shape[axis] + 1)
        return self._stored(np.cumsum(counts), "csc", "csr")

    def sum_duplicates(self) -> None:
        """This changes only the storage. A compressed matrix that has any is not exact anyway."""
        if self.format == "coo":
            object.__setattr__(self, "_is_exact", False)

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        object.__setattr__(self, "_is_exact", self._is_exact & np.all(self._values != 0))

    def copy(self) -> Any:
        return self._with(self._values.copy())

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        converted = self._with(self._values.astype(dtype))
        converted.sum_duplicates()
        return converted

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        if format is None or format == self.format:
            return self.copy() if copy else self
        if format not in FORMATS:
            raise ValueError(f"Format {format} is unknown.")
        cls = class_named(format, type(self))
        summed = self._summed()
        if _is_sorted(cls) and self.format == "coo":  # SciPy sums the duplicates too
            summed = made(summed._values, summed._layout, self._is_exact)
        if not (self._is_plain or _is_sorted(cls)):
            summed = made(summed._values, summed._layout, False)
        return rearranged(cls, "asformat", summed, format, keeps_zeros=True)

    tocoo, tocsc, tocsr = _converter("coo"), _converter("csc"), _converter("csr")
    todia, todok, tolil = _converter("dia"), _converter("dok"), _converter("lil")

    def toarray(self) -> Num:
        if self.format == "csc":  # in Fortran's order
            return self.T.toarray().T
        _, rows, columns, shape = self._layout
        array = np.zeros(shape, self.dtype)
        np.add.at(array, (rows, columns), self._values)
        return array

    def todense(self) -> Any:
        return self._as_dense(self.toarray())

    def transpose(self, axes: None = None, copy: bool = False) -> Any:
        if axes is not None:
            raise NotImplementedError("a sparse matrix is transposed without axes")
        cls, rows, columns, (height, width) = self._layout
        layout = class_after("transpose", cls), columns, rows, (width, height)
        values = self._values.copy() if copy else self._values
        return made(values, layout, self._is_exact, self._is_simple)

    T = property(transpose)

    def _picked(self, function: Any, *args: Any) -> Num:
        matrix = self._summed()
        (positions,) = outside(
            layouts.picked, function, matrix._layout, *args, like=(np.arange(1),)
        )
        return _padded(matrix._values)[positions]

    def diagonal(self, k: int = 0) -> Num:
        return self._picked("diagonal", k)

    def trace(self, offset: int = 0) -> Num:
        return np.sum(self.diagonal(offset))

    def sum(self, axis: int | None = None) -> Any:
        if self.dtype.kind not in "fc":
            raise NotImplementedError("convert this sparse matrix to floats first")
        if axis is None:
            self.sum_duplicates()
            return np.sum(self._values)
        if constant(axis) not in (-2, -1, 0, 1):
            raise NotImplementedError("the axis must be 0, 1 or None")
        kept = 1 - axis % 2
        totals = _totals(self._values, self._layout[1 + kept], self.shape[kept])
        return totals if self._is_array else Dense(totals[None, :] if kept else totals[:, None])

    def __getitem__(self, key: Any) -> Any:
        row, column = _pair(key)
        ranks = _rank_of(row), _rank_of(column)
        if ranks == (0, 0):
            return self._picked(operator.getitem, key)[0]
        is_line = 0 in ranks and 2 not in ranks
        if (is_line and self._is_array) or (ranks == (1, 1) and self.format not in ("csc", "csr")):
            raise NotImplementedError(
                "select rows and columns of this matrix with slices or np.ix_"
            )
        if ranks == (1, 1):
            entries = self._picked(operator.getitem, key)
            return entries if self._is_array else Dense(entries[None, :])
        keeps_zeros = _is_sorted(type(self)) and None in ranks
        return rearranged(type(self), operator.getitem, self, key, keeps_zeros=keeps_zeros)

    def __neg__(self) -> Any:
        return self._with(-self._values)

    def _mapped(self, function: Any) -> Any:
        self.sum_duplicates()
        if self.format in ("dok", "lil"):
            raise NotImplementedError("convert this matrix with tocsr() first")
        matrix = self._summed()
        return matrix._with(function(matrix._values))

    def __abs__(self) -> Any:
        return self._mapped(np.abs)

    def power(self, n: Any) -> Any:
        # Other powers of the zeros that are kept here would not be zero.
        if not _is_number(n) or not n > 0:
            raise NotImplementedError("the exponent must be a positive number")
        return self._mapped(lambda values: values**n)

    def conjugate(self) -> Any:
        return self._with(np.conjugate(self._values))

    conj = conjugate
    real = property(lambda self: self._with(self._values.real))
    imag = property(lambda self: self._with(self._values.imag))

    def __add__(self, other: Any) -> Any:
        return _added(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return _added(operator.add, other, self)

    def __sub__(self, other: Any) -> Any:
        return _added(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _added(operator.sub, other, self)

    def multiply(self, other: Any) -> Any:
        if _is_number(other):
            return self._with(self._values * other)
        if isinstance(other, SPARSE):
            cls = class_after("multiply", type(self), type(other))
            return entrywise(operator.mul, layouts.aligned, cls, "multiply", self, other)
        matrix, factors = self._summed(), np.atleast_2d(dense(other))
        if factors.ndim > 2:
            raise NotImplementedError("a sparse matrix can only be scaled by a vector or a matrix")
        cls = class_after("multiply", type(self), np.ndarray)
        layout, is_settled, positions = _outlined(
            layouts.scaled, 1, cls, matrix._layout, np.shape(other)
        )
        factors = factors[layout[1] % factors.shape[0], layout[2] % factors.shape[1]]
        values = _padded(matrix._values)[positions] * factors
        return made(values, layout, self._is_plain and matrix._is_exact & is_settled)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if self._is_array or _is_number(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        if isinstance(other, SPARSE):
            return lifted(other) * self
        return self.multiply(other) if self._is_array or _is_number(other) else other @ self

    def __truediv__(self, other: Any) -> Any:
        if not _is_number(other):
            raise NotImplementedError("divide by a number, or multiply by the reciprocals")
        is_widened = self.dtype.kind != "c" and self.format not in ("dok", "lil")
        return (self.astype(np.float64, copy=False) if is_widened else self) * (1 / other)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, SPARSE):
            return _sparse_product(self, other)
        return _dense_product(self, dense(other), False)

    def __rmatmul__(self, other: Any) -> Any:
        if isinstance(other, SPARSE):
            return _sparse_product(other, self)
        return _dense_product(self, dense(other), True)

    def __pow__(self, n: Any) -> Any:
        if not self._is_array:
            raise NotImplementedError("write this matrix power as products")
        return self.power(n)

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other


def _within(index: Num, length: int) -> Num:
    if np.asarray(index).dtype.kind not in "iu":
        raise NotImplementedError("these indices must be integers")
    if np.any((index < -length) | (index >= length)):
        raise IndexError("index out of range")
    return np.int64(0) + index % length


class Assembly(Matrix):
    """A LIL or DOK matrix, which can be written to: a dict from flat indices to values."""

    _entries: dict[int, Num]
    _shape: tuple[int, int]
    _is_simple = True

    def __init__(self, values: Num, layout: Any, is_exact: Any, is_simple: bool) -> None:
        if values.dtype != np.float64:
            raise NotImplementedError("a LIL or DOK matrix that varies must hold float64")
        object.__setattr__(self, "_entries", {})
        object.__setattr__(self, "_shape", layout[3])
        object.__setattr__(self, "_is_exact", is_exact)
        self._store(layout[1] * layout[3][1] + layout[2], values)

    shape = property(lambda self: self._shape)
    dtype = property(lambda self: np.dtype(np.float64))
    _values = property(lambda self: np.array(list(self._entries.values()), np.float64))
    _drops_zeros = property(lambda self: True)

    @property
    def _layout(self) -> Any:
        keys, width = np.array(list(self._entries), np.int64), self._shape[1]
        return type(self), keys // width, keys % width, self._shape

    def _store(self, keys: Num, values: Num) -> None:
        for k in range(len(keys)):
            self._entries[int(keys[k])] = values[k]

    def _keys(self, rows: Num, columns: Num) -> Num:
        height, width = self._shape
        return _within(rows, height) * width + _within(columns, width)

    def __getitem__(self, key: Any) -> Any:
        row, column = _pair(key)
        ranks = _rank_of(row), _rank_of(column)
        if ranks == (0, 0):
            return self._entries.get(int(self._keys(row, column)), np.float64(0.0))
        if ranks != (2, 2):
            return Matrix.__getitem__(self, key)
        # An element's block is read in the time that its own entries take.
        keys = self._keys(np.asarray(row, np.int64), np.asarray(column, np.int64))
        values = np.array([self._entries.get(int(k), np.float64(0.0)) for k in keys.ravel()])
        places, width = np.arange(keys.size), keys.shape[1]
        return made(values, (type(self), places // width, places % width, keys.shape), False)

    def __setitem__(self, key: Any, value: Any) -> None:
        row, column = _pair(key)
        value = value.toarray() if isinstance(value, SPARSE) else value
        if np.asarray(value).dtype.kind == "c":
            raise NotImplementedError("a LIL or DOK matrix that varies must hold float64")
        if (_rank_of(row), _rank_of(column)) == (0, 0) and _is_number(value):
            self._entries[int(self._keys(row, column))] = np.float64(value)
            return
        given = np.asarray(value, np.float64)
        layout, _, positions = _outlined(
            layouts.rearranged,
            1,
            sparse.dok_matrix,
            layouts.assigned,
            given.shape,
            self._shape,
            key,
        )
        keys, values = layout[1] * self._shape[1] + layout[2], given.ravel()[positions - 1]
        if not may_move(given) and not np.any(given):  # clearing a row must not fill it
            keys = keys[np.array([int(k) in self._entries for k in keys], bool)]
        self._store(keys, values)

    def _update(self, result: Any) -> Any:
        if self.format == "dok":  # which has no such operator
            return result
        if isinstance(result, SPARSE):
            _, rows, columns, (_, width) = result._layout
            self._store(rows * width + columns, result._values)
        else:
            self._store(np.arange(self._shape[0] * self._shape[1]), np.asarray(result).ravel())
        return self

    def __iadd__(self, other: Any) -> Any:
        return self._update(self + other)

    def __isub__(self, other: Any) -> Any:
        return self._update(self - other)


def _refuse_as_matrix(self: Any, *args: Any) -> NoReturn:
    raise NotImplementedError("this gives an np.matrix; convert that with np.asarray first")


class Dense:
    """The np.matrix that the older classes return, as far as it takes to make an array of it."""

    stands_for = np.matrix
    made_from = ("_array",)
    __array_priority__ = 10.0
    ndim = 2
    _array: Num

    def __init__(self, array: Num) -> None:
        object.__setattr__(self, "_array", array)

    def __array__(self) -> Num:
        return self._array

    A, A1 = property(__array__), property(lambda self: self._array.ravel())
    T = property(lambda self: Dense(self._array.T))
    shape = property(lambda self: self._array.shape)
    dtype = property(lambda self: self._array.dtype)

    def ravel(self) -> Dense:
        return Dense(self._array.ravel()[None, :])

    def sum(self) -> Num:
        return np.sum(self._array)

    __getattr__ = __setattr__ = __getitem__ = __setitem__ = __len__ = __iter__ = _refuse_as_matrix
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = _refuse_as_matrix
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __neg__ = __abs__ = _refuse_as_matrix
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __float__ = _refuse_as_matrix


def as_point(matrix: Any) -> Any:
    """For wrt. A duplicate would hold the whole slope of its entry, and so double it."""
    matrix = lifted(matrix)
    summed = matrix._summed()
    if len(summed._values) != len(matrix._values):
        raise NotImplementedError("this sparse matrix has duplicates; call its sum_duplicates()")
    return summed


def around(matrix: Matrix, values: Num) -> Any:
    """Other values in its layout. A Jacobian stays an array, with an axis along its data."""
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return matrix._with(values)
    refuse_if(not (matrix._is_plain and matrix._is_exact), _STORAGE_DIFFERS)
    return values


def values_like(matrix: Matrix, other: Any) -> Num:
    """The entries of a tangent, in the layout of its matrix."""
    if not isinstance(other, SPARSE):
        raise NotImplementedError("the tangent of a sparse matrix must be a sparse matrix")
    other = lifted(other)._summed()
    (positions,) = outside(layouts.matched, matrix._layout, other._layout, like=(np.arange(1),))
    is_left_out = _padded(other._values) != 0
    is_left_out[positions] = False
    if np.any(is_left_out):
        raise ValueError("the tangent has entries that its sparse matrix does not store")
    return _padded(other._values)[positions]
