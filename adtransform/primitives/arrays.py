"""Primitives that make, convert, rearrange and reduce arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Aliasing,
    Attrs,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    numeric_type,
    shape_of,
    size_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import FLOAT64, Array, DType, Flavor, ListOf, Scalar, Type
from adtransform.primitives import arithmetic, lists
from adtransform.primitives.base import Linearity, Num, Primitive, Rule, holes
from adtransform.primitives.elementwise import Elementwise, may_mismatch
from adtransform.runtime import helpers


def _shaped_like(dims: Sequence[Operand]) -> Var | None:
    """The array whose axes, in order, are exactly `dims`."""
    reads = [defined_by(dim, DIM) for dim in dims]
    array: Var | None = next((read.args[0] for read in reads if read), None)
    return array if array and shape_of(array) == tuple(map(size_of, dims)) else None


def _spell_shape(dims: Sequence[Operand], first: int, bare: bool = True) -> Spelling:
    if (len(dims) > 1 or not bare) and (like := _shaped_like(dims)):
        return f"{{{first}}}.shape", [like]
    if len(dims) == 1:
        return f"{{{first}}}" if bare else f"({{{first}}},)", dims
    return f"({holes(len(dims), first)})", dims


def _spell_dtype(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"np.{dtype.name}"


def _lengths(dims: Sequence[Operand]) -> tuple[Size, ...]:
    return tuple(map(size_of, dims))


class Allocate(Primitive):
    """zeros(*dims, dtype=) and empty(*dims, dtype=)."""

    linearity = Linearity.FLAT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(np.dtype(attrs["dtype"]), _lengths(args))]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return any(not isinstance(dim, Var) and dim < 0 for dim in args)

    def spell(self, statement: Statement) -> Spelling:
        dtype, like = dtype_of(statement.result), _shaped_like(statement.args)
        generated = statement.role is not Role.PRIMAL and not statement.attrs.get("native")
        if generated and like and dtype_of(like) == dtype:
            return f"np.{self.name}_like({{0}})", [like]
        shape, operands = _spell_shape(statement.args, 0)
        suffix = "" if dtype == FLOAT64 else f", {_spell_dtype(dtype)}"
        return f"np.{self.name}({shape}{suffix.replace(' bool', ' np.bool_')})", operands


class AllocateLike(Primitive):
    """zeros_like(array, dtype=) and empty_like: these keep the array's memory order."""

    linearity = Linearity.FLAT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(np.dtype(attrs["dtype"]), shape_of(args[0]))]

    def spell(self, statement: Statement) -> Spelling:
        dtype = dtype_of(statement.result)
        suffix = "" if dtype == dtype_of(statement.args[0]) else f", {_spell_dtype(dtype)}"
        return f"np.{self.name}({{0}}{suffix})", statement.args


class Broadcast(Primitive):
    """broadcast(value, *dims): a new array filled from a number or a smaller array."""

    linearity = Linearity.JOINT
    transpose = (lambda d, value, *dims: d,)
    core_axes = 0

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        if len(shape_of(args[0])) >= len(args):
            raise ValueError("cannot broadcast an array to fewer axes")
        return [Array(dtype_of(args[0]), _lengths(args[1:]))]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return not fits(shape_of(args[0]), _lengths(args[1:]))

    def spell(self, statement: Statement) -> Spelling:
        value, *dims = statement.args
        if type(value) is float and value == 1.0:
            shape, operands = _spell_shape(dims, 0)
            return f"np.ones({shape})", operands
        shape, operands = _spell_shape(dims, 1)
        return f"np.full({shape}, {{0}})", [value, *operands]


def fits(shape: tuple[Size, ...], target: tuple[Size, ...]) -> bool:
    """Whether `shape` is proven to broadcast to `target`."""
    return not may_mismatch(shape, target) and sizes.broadcast_shapes(shape, target) == target


class Unbroadcast(Primitive):
    """unbroadcast(array, *dims), for when sizes do not show which axes were stretched."""

    linearity = Linearity.JOINT
    transpose = (lambda d, array, *dims: broadcast(d, *array.shape),)
    aliasing = Aliasing.LOOSE

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(dtype_of(args[0]), _lengths(args[1:]))]

    def spell(self, statement: Statement) -> Spelling:
        shape, operands = _spell_shape(statement.args[1:], 2, bare=False)
        return f"{{0}}({{1}}, {shape})", [helpers.unbroadcast, statement.args[0], *operands]


class Copy(Primitive):
    """copy(array, order=). A snapshot is a copy that is dropped if no write makes it matter."""

    linearity = Linearity.JOINT
    transpose = (lambda d, array, **attrs: d,)

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(dtype_of(args[0]), shape_of(args[0]))]

    def spell(self, statement: Statement) -> Spelling:
        order = statement.attrs.get("order", "K")
        if not is_array(statement.args[0]):
            return "np.array({0})", statement.args
        if order == "C" or len(shape_of(statement.result)) < 2:
            return "{0}.copy()", statement.args
        return "np.copy({0})" if order == "K" else f"{{0}}.copy({order!r})", statement.args


class Cast(Primitive):
    """cast(value, dtype=, python=False): float(x), int(x), np.float32(x) or astype."""

    linearity = Linearity.JOINT
    transpose = (lambda d, value, **attrs: d,)
    cheap = True

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        dtype, source = np.dtype(attrs["dtype"]), numeric_type(args[0])
        if attrs.get("python"):
            if source.shape or (source.dtype.kind == "c" and dtype.kind in "if"):
                raise TypeError(f"cannot convert {source} to a Python {Scalar(dtype)}")
        elif isinstance(source, Array):
            return [Array(dtype, source.shape)]
        same = isinstance(source, Scalar) and source.dtype == dtype
        flavor = Flavor.PYTHON if attrs.get("python") else Flavor.NUMPY
        return [Scalar(dtype, flavor, source.size if same else None)]  # type: ignore[union-attr]

    def spell(self, statement: Statement) -> Spelling:
        target = numeric_type(statement.result)
        if isinstance(target, Array):
            return f"{{0}}.astype({_spell_dtype(target.dtype)})", statement.args
        if target.flavor is Flavor.PYTHON:
            return f"{target}({{0}})", statement.args
        return "{0}({1})", [target.dtype.type, *statement.args]


def _untranspose(d: Num, array: Num, axes: tuple[int, ...]) -> Num:
    return transpose(d, axes=tuple(axes.index(axis) for axis in range(len(axes))))


class Transpose(Primitive):
    """transpose(array, axes=)."""

    linearity = Linearity.JOINT
    transpose = (_untranspose,)
    aliasing = Aliasing.VIEW
    cheap = True

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        shape = shape_of(args[0])
        if sorted(attrs["axes"]) != list(range(len(shape))):
            raise ValueError("axes don't match array")
        return [Array(dtype_of(args[0]), tuple(shape[axis] for axis in attrs["axes"]))]

    def spell(self, statement: Statement) -> Spelling:
        axes = statement.attrs["axes"]
        is_reversal = axes == tuple(sorted(axes, reverse=True))
        return "{0}.T" if is_reversal else f"{{0}}.transpose{axes}", statement.args


def element_count(shape: Sequence[Size]) -> Size:
    one: Size = 1
    return functools.reduce(sizes.multiply, shape, one)


class Reshape(Primitive):
    """reshape(array, *dims), in C order: a view where NumPy can make one. One dim may be -1."""

    linearity = Linearity.JOINT
    transpose = (lambda d, array, *dims, **attrs: reshape(d, *array.shape),)
    aliasing = Aliasing.VIEW
    cheap = True

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        array, *dims = args
        shape, count = list(_lengths(dims)), element_count(shape_of(array))
        for axis, size in enumerate(shape):
            if not sizes.is_nonnegative(size):
                rest = element_count(shape[:axis] + shape[axis + 1 :])
                if size == -1 and rest == 1:
                    shape[axis] = count
                elif size == -1 and isinstance(count, int) and isinstance(rest, int) and rest:
                    shape[axis] = count // rest
                else:
                    shape[axis] = sizes.unknown_length()
        return [Array(dtype_of(array), tuple(shape))]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        flattens = _lengths(args[1:]) == (-1,)
        return not flattens and element_count(_lengths(args[1:])) != element_count(
            shape_of(args[0])
        )

    def spell(self, statement: Statement) -> Spelling:
        array, *dims = statement.args
        if not is_array(array):  # the cotangent of an array with no axes may be a Python float
            shape, operands = _spell_shape(dims, 1)
            return f"np.reshape({{0}}, {shape})", [array, *operands]
        if statement.attrs.get("ravel"):  # unlike reshape(-1), it copies a strided vector
            return "{0}.ravel()", [array]
        shape, operands = _spell_shape(dims, 1)
        if not is_array(array):  # the cotangent of an array with no axes may be a Python number
            return f"np.array({{0}}).reshape({shape})", [array, *operands]
        return f"{{0}}.reshape({shape})", [array, *operands]


class LooseView(Primitive):
    """loose_view(value, base): `value`, which NumPy would have returned as a view of `base`.

    Writes to either are refused, since the other would not follow.
    """

    linearity = Linearity.JOINT
    transpose = (lambda d, value, base: d,)
    aliasing = Aliasing.LOOSE
    cheap = True

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [numeric_type(args[0])]

    def spell(self, statement: Statement) -> Spelling:
        return "{0}", statement.args[:1]


class Hold(Copy):
    """stop_gradient: a snapshot with no derivative."""

    linearity = Linearity.FLAT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [numeric_type(args[0])]


class SharesMemory(Primitive):
    linearity = Linearity.FLAT

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [types.PY_BOOL]

    def spell(self, statement: Statement) -> Spelling:
        return "np.may_share_memory({0}, {1})", statement.args


def _unpack(position: int, d: Num, *items: Num, shape: tuple[int, ...], dtype: DType) -> Num:
    return d[tuple([position // math.prod(shape[k + 1 :]) % n for k, n in enumerate(shape)])]


class Pack(Primitive):
    """pack(*numbers, shape=, dtype=): np.array on a nested list of numbers."""

    linearity = Linearity.JOINT
    transpose = staticmethod(_unpack)

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Array(np.dtype(attrs["dtype"]), attrs["shape"])]

    def spell(self, statement: Statement) -> Spelling:
        def nest(shape: tuple[int, ...], first: int) -> str:
            if not shape:
                return f"{{{first}}}"
            stride = math.prod(shape[1:])
            return f"[{', '.join(nest(shape[1:], first + k * stride) for k in range(shape[0]))}]"

        dtype, args = dtype_of(statement.result), statement.args
        implied = np.result_type(*map(dtype_of, args)) if args else FLOAT64
        suffix = "" if implied == dtype else f", {_spell_dtype(dtype)}"
        return f"np.array({nest(statement.attrs['shape'], 0)}{suffix})", args


def _section(position: int, d: Num, *arrays: Num, axis: int) -> Num:
    start = sum([array.shape[axis] for array in arrays[:position]])
    return d[(slice(None),) * axis + (slice(start, start + arrays[position].shape[axis]),)]


def _concatenate_by_stores(*arrays: Num, axis: int) -> Num:
    first = arrays[0].shape
    length = sum([array.shape[axis] for array in arrays])
    joined = np.empty((*first[:axis], length, *first[axis + 1 :]), np.result_type(*arrays))
    start = 0
    for array in arrays:
        for other in tuple(range(len(first))):
            if other != axis and array.shape[other] != first[other]:
                raise ValueError
        joined[(slice(None),) * axis + (slice(start, start + array.shape[axis]),)] = array
        start += array.shape[axis]
    return joined


class Concatenate(Primitive):
    """concatenate(*arrays, axis=), with a non-negative axis."""

    linearity = Linearity.JOINT
    transpose = staticmethod(_section)
    native = staticmethod(_concatenate_by_stores)

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        axis, shapes = attrs["axis"], [shape_of(arg) for arg in args]
        if len({len(shape) for shape in shapes}) != 1 or axis >= len(shapes[0]):
            raise ValueError("all the input arrays must have the same number of dimensions")
        length = functools.reduce(sizes.add, (shape[axis] for shape in shapes))
        shape = (*shapes[0][:axis], length, *shapes[0][axis + 1 :])
        return [Array(np.result_type(*map(dtype_of, args)), shape)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        axis = attrs["axis"]
        return len({shape[:axis] + shape[axis + 1 :] for shape in map(shape_of, args)}) > 1

    def spell(self, statement: Statement) -> Spelling:
        axis = statement.attrs["axis"]
        suffix = f", axis={axis}" if axis else ""
        return f"np.concatenate([{holes(len(statement.args))}]{suffix})", statement.args


def may_drift(statement: Statement) -> bool:
    """Whether it is a sum that a derivative adds, over floats narrower than float64."""
    dtype = dtype_of((statement.results or statement.args)[0])
    is_narrow = dtype.kind in "fc" and np.finfo(dtype).bits < 64
    return is_narrow and statement.role in (Role.TANGENT, Role.ADJOINT)


def in_doubles(call: str, dtype: DType) -> str:
    """The spelling of a sum, changed to accumulate in double precision."""
    wide = _spell_dtype(np.promote_types(dtype, FLOAT64))
    return f"{call.removesuffix(')')}, dtype={wide}).astype({_spell_dtype(dtype)})"


class Reduction(Primitive):
    """reduction(array, axes=, keepdims=False), over sorted non-negative axes."""

    def __init__(self, function: Rule, combine: Elementwise, identity: Any = None) -> None:
        super().__init__(function.__name__)
        self.function, self.combine, self.identity = function, combine, identity

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        axes, keepdims = attrs["axes"], attrs.get("keepdims")
        shape = [1 if axis in axes else n for axis, n in enumerate(shape_of(args[0]))]
        shape = [n for axis, n in enumerate(shape) if keepdims or axis not in axes]
        return [types.numeric(self.function(np.ones(1, dtype_of(args[0]))).dtype, tuple(shape))]

    def spell(self, statement: Statement) -> Spelling:
        axes, options = statement.attrs["axes"], ""
        if len(axes) < len(shape_of(statement.args[0])):
            options = f", axis={axes[0] if len(axes) == 1 else axes}"
        if statement.attrs.get("keepdims"):
            options += ", keepdims=True"
        call, (array,) = f"np.{self.name}({{0}}{options})", statement.args
        # NumPy adds a vector in pairs, but may add the rows of a matrix one by one.
        if self is total and len(shape_of(array)) > 1 and may_drift(statement):
            call = in_doubles(call, dtype_of(array))
        return call, statement.args


def restore_axes(reduced: Num, rank: int, axes: tuple[int, ...], keepdims: bool) -> Num:
    """In a rule: the result of a reduction, shaped to broadcast against what was reduced."""
    if keepdims or axes == tuple(range(len(axes))):
        return reduced
    return reduced[tuple(None if axis in axes else slice(None) for axis in range(rank))]


def _spread(d: Num, array: Num, axes: tuple[int, ...], keepdims: bool = False) -> Num:
    return broadcast(restore_axes(d, array.ndim, axes, keepdims), *array.shape)


def _share_among_ties(
    d: Num, result: Num, array: Num, axes: tuple[int, ...], keepdims: bool = False
) -> Num:
    chosen = array == restore_axes(result, array.ndim, axes, keepdims)
    picked = total(arithmetic.where(chosen, d, 0.0), axes=axes, keepdims=keepdims)
    return picked / total(chosen, axes=axes, keepdims=keepdims)


zeros, empty = Allocate("zeros"), Allocate("empty")
zeros_like, empty_like = AllocateLike("zeros_like"), AllocateLike("empty_like")
READ_ONLY_SHAPES = (DIM, zeros_like, empty_like)
broadcast: Broadcast = Broadcast("broadcast")
unbroadcast = Unbroadcast("unbroadcast")
copy, snapshot, cast = Copy("copy"), Copy("snapshot"), Cast("cast")
reshape: Reshape = Reshape("reshape")
transpose, loose_view = Transpose("transpose"), LooseView("loose_view")
hold, shares_memory = Hold("hold"), SharesMemory("shares_memory")
pack, concatenate = Pack("pack"), Concatenate("concatenate")

total = Reduction(np.sum, arithmetic.add, 0)
total.linearity, total.transpose = Linearity.JOINT, (_spread,)
product = Reduction(np.prod, arithmetic.multiply, 1)
largest, smallest = Reduction(np.max, arithmetic.maximum), Reduction(np.min, arithmetic.minimum)
largest.jvp = smallest.jvp = (_share_among_ties,)
any_true = Reduction(np.any, arithmetic.logical_or, False)
all_true = Reduction(np.all, arithmetic.logical_and, True)


def zero_like(out: Builder, value: Operand) -> Operand:
    """A zero of the same type and shape as a number or an array."""
    type_ = numeric_type(value)
    if isinstance(type_, Scalar):
        return types.zero(type_)
    return out.emit(zeros, *out.shape(value), dtype=type_.dtype)


def stand_in(out: Builder, type_: Type) -> Operand:
    """A value of this type, for a path on which nothing reads it."""
    if isinstance(type_, Array):
        return out.emit(zeros, *[0] * len(type_.shape), dtype=type_.dtype)
    if isinstance(type_, ListOf):
        return out.emit(lists.new_list, element=type_.element)
    return types.zero(type_) if isinstance(type_, Scalar) else None
