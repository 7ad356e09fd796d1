"""The types of IR values."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from adtransform.ir import sizes
from adtransform.ir.sizes import Size

DType: TypeAlias = np.dtype[Any]
BOOL, INT64, FLOAT64, COMPLEX128 = map(np.dtype, ("bool", "int64", "float64", "complex128"))
PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_CLASSES = {dtype: cls for cls, dtype in PYTHON_DTYPES.items()}


class Flavor(enum.Enum):
    """Python numbers raise where NumPy's give inf or NaN, and promote differently."""

    PYTHON = "python"
    NUMPY = "numpy"
    EITHER = "either"


@dataclass(frozen=True)
class Scalar:
    dtype: DType
    flavor: Flavor = Flavor.PYTHON
    size: Size | None = None  # the symbolic value of an integer

    @property
    def shape(self) -> tuple[Size, ...]:
        return ()

    def __str__(self) -> str:
        python = self.flavor is Flavor.PYTHON
        return PYTHON_CLASSES[self.dtype].__name__ if python else self.dtype.name


@dataclass(frozen=True)
class Array:
    dtype: DType
    shape: tuple[Size, ...]

    def __str__(self) -> str:
        axes = ", ".join(str(n) if isinstance(n, int) else ":" for n in self.shape)
        return f"{self.dtype.name}[{axes or '()'}]"


@dataclass(frozen=True)
class ListOf:
    """A list whose length is known only at run time. Tapes are such lists."""

    element: Type

    def __str__(self) -> str:
        return f"list[{self.element}]"


@dataclass(frozen=True)
class Opaque:
    """Any other Python object. Its class is None until a dynamic site has seen it."""

    cls: type | None = None

    def __str__(self) -> str:
        return self.cls.__name__ if self.cls else "object"


Numeric: TypeAlias = Scalar | Array
Type: TypeAlias = Scalar | Array | ListOf | Opaque

PY_BOOL, PY_INT, PY_FLOAT = Scalar(BOOL), Scalar(INT64), Scalar(FLOAT64)


def type_of_value(value: object) -> Type:
    """The type of a concrete number or array, whose sizes are all known."""
    if type(value) in PYTHON_DTYPES:
        return Scalar(PYTHON_DTYPES[type(value)], size=value if type(value) is int else None)
    if isinstance(value, np.generic) and value.dtype.kind in "biufc":
        size = int(value) if isinstance(value, np.int64) else None
        return Scalar(value.dtype, Flavor.NUMPY, size)
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return Array(value.dtype, value.shape)
    return Opaque(type(value))


def numeric(dtype: DType, shape: tuple[Size, ...]) -> Numeric:
    """The type of a NumPy result, which is a scalar when it has no axes."""
    return Array(dtype, shape) if shape else Scalar(dtype, Flavor.NUMPY)


def is_inexact(type_: Type) -> bool:
    """Whether values of this type can carry a derivative."""
    if isinstance(type_, ListOf):
        return is_inexact(type_.element)
    return not isinstance(type_, Opaque) and type_.dtype.kind in "fc"


def refreshed(type_: Type) -> Type:
    """The same kind of value, with nothing known about its sizes."""
    if isinstance(type_, Array):
        return Array(type_.dtype, tuple(sizes.unknown_length() for _ in type_.shape))
    if isinstance(type_, Scalar) and type_.size is not None:
        return replace(type_, size=None)
    return type_


def common(a: Type, b: Type) -> Type:
    """The type of a value that is either of two of the same kind."""
    if isinstance(a, Array) and isinstance(b, Array):
        shape = (m if m == n else sizes.unknown_length() for m, n in zip(a.shape, b.shape))
        return Array(a.dtype, tuple(shape))
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        flavor = a.flavor if a.flavor is b.flavor else Flavor.EITHER
        # What may be NumPy's is not narrowed to fit the other, as a Python number would be.
        dtype = np.result_type(
            *(sample(t) if t.flavor is Flavor.PYTHON else t.dtype for t in (a, b))
        )
        flavor = flavor if dtype in PYTHON_CLASSES else Flavor.NUMPY
        return Scalar(dtype, flavor, a.size if a.size == b.size else None)
    return a


def sample(type_: Numeric) -> Any:
    """A harmless value of this type, on which NumPy itself can tell the type of a result."""
    if isinstance(type_, Array):
        return np.ones((1,) * len(type_.shape), type_.dtype)
    if type_.flavor is Flavor.NUMPY or type_.dtype not in PYTHON_CLASSES:
        return type_.dtype.type(1)
    return PYTHON_CLASSES[type_.dtype](1)


def zero(type_: Scalar) -> Any:
    return PYTHON_CLASSES.get(type_.dtype, type_.dtype.type)(0)
