"""Arrays as lowering sees them: a window on a flat buffer, or a formula for each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from adtransform.ir import sizes
from adtransform.ir.nodes import Operand, Var, dtype_of, identity, size_of
from adtransform.ir.sizes import Size
from adtransform.ir.types import FLOAT64, INT64, DType
from adtransform.lower import integers, machine, scalars
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing

# An element's position on each axis; or one position, in C order, where every array is dense.
Index = Sequence[Operand] | Var


@dataclass(eq=False)
class Tensor:
    buffer: Var
    offset: Operand
    dims: Sequence[Operand]
    strides: Sequence[Operand]
    is_dense: bool = False  # C-ordered, without gaps
    is_forward: bool = True  # no stride is negative

    @property
    def dtype(self) -> DType:
        return dtype_of(self.buffer)

    def address(self, out: Machine, index: Index) -> Operand:
        if isinstance(index, Var):
            return out.sum(self.offset, index)
        return out.sum(self.offset, *map(out.product, index, self.strides))

    def element(self, out: Machine, index: Index) -> Operand:
        return out.emit(
            machine.read, self.buffer, self.address(out, index), type=number(self.dtype)
        )

    def write(self, out: Machine, index: Index, value: Operand) -> None:
        out.emit(
            machine.write,
            self.buffer,
            scalars.converted(out, value, self.dtype),
            self.address(out, index),
        )

    def add(self, out: Machine, index: Index, value: Operand) -> None:
        out.emit(
            machine.add_to,
            self.buffer,
            scalars.converted(out, value, self.dtype),
            self.address(out, index),
        )


@dataclass(eq=False)
class Virtual:
    """An array that is never stored: each element is computed in the loop that needs it."""

    dims: Sequence[Operand]
    dtype: DType
    compute: Callable[[Index], Operand]
    is_dense: bool = False  # it can be read by one position

    def element(self, out: Machine, index: Index) -> Operand:
        key = self, index if isinstance(index, Var) else tuple(map(identity, index))
        if out.recall(key) is None:
            out.remember(key, [self.compute(index)])
        return out.recall(key)[0]


Source = Tensor | Virtual


def dense(out: Machine, buffer: Var, dims: Sequence[Operand], offset: Operand = 0) -> Tensor:
    strides: list[Operand] = [1] * len(dims)
    for axis in reversed(range(len(dims) - 1)):
        strides[axis] = out.product(strides[axis + 1], dims[axis + 1])
    return Tensor(buffer, offset, list(dims), strides, is_dense=True)


def new_tensor(
    out: Machine, dims: Sequence[Operand], dtype: DType, name: str | None = None
) -> Tensor:
    scalars.check_dtype(out, dtype)
    if sum(isinstance(dim, Var) for dim in dims) > 1:
        count: Operand = 1.0
        for dim in dims:
            count = out.do(ops.multiply, count, scalars.converted(out, dim, FLOAT64))
        out.require(out.do(ops.less, count, 1e17))
    return dense(out, out.buffer(out.product(*dims), dtype, name), dims)


def zeroed(out: Machine, tensor: Tensor) -> Tensor:
    out.emit(machine.clear, tensor.buffer, 0, out.product(*tensor.dims))
    return tensor


def _may_go_negative(size: Size) -> bool:
    """Whether the bounds of an index show that it does, as with x[i - 1] from i = 0."""
    if isinstance(size, int):
        return size < 0
    lowest: Size = size.constant
    for atom, weight in size.terms:
        bound = getattr(atom, "low" if weight > 0 else "high", None)
        if getattr(atom, "high", None) is None:
            return weight < 0 and not any(w > 0 for _, w in size.terms)
        lowest = sizes.add(lowest, bound or 0, weight)
    return (
        lowest < 0 if isinstance(lowest, int) else sizes.is_nonnegative(sizes.subtract(-1, lowest))
    )


def _whole(out: Machine, index: Operand) -> Operand:
    is_unsigned = dtype_of(index) == integers.UINT64
    return integers.as_index(out, index) if is_unsigned else scalars.converted(out, index, INT64)


def position(
    out: Machine, index: Operand, length: Operand, was: Operand = None, axis: Size | None = None
) -> Operand:
    """A checked, non-negative position. `was` and `axis`: the index and length in the source."""
    index = _whole(out, index)
    if was is not None and axis is not None and indexing.is_within(was, axis):
        return index
    if was is None or not sizes.is_nonnegative(size_of(was)):
        is_data = was is None or (
            isinstance(was, Var) and was.definition and not _is_arithmetic(was)
        )
        if is_data or not out.optimistic or _may_go_negative(size_of(was)):
            index = out.choose(out.do(ops.less, index, 0), out.sum(index, length), index)
    out.emit(machine.require_within, index, length)
    return index


def _is_arithmetic(index: Var) -> bool:
    return bool(
        index.definition
        and index.definition.op in (ops.add, ops.subtract, ops.multiply, ops.negative)
    )


def _slice(
    out: Machine, length: Operand, bounds: Sequence[Operand], were: Sequence[Operand]
) -> tuple[Operand, Operand, Operand]:
    """The first position, the count and the step, by Python's rules."""
    start, stop, step = (None if bound is None else _whole(out, bound) for bound in bounds)
    step = 1 if step is None else step
    out.require(out.do(ops.not_equal, step, 0))
    backward = out.do(ops.less, step, 0)
    lowest, highest = out.choose(backward, -1, 0), out.choose(backward, out.sum(length, -1), length)

    def clipped(bound: Operand, was: Operand, default: Operand) -> Operand:
        if bound is None:
            return default
        is_negative = False if sizes.is_nonnegative(size_of(was)) else out.do(ops.less, bound, 0)
        if is_negative is False:
            return out.smaller(bound, highest)
        return out.choose(
            is_negative, out.larger(out.sum(bound, length), lowest), out.smaller(bound, highest)
        )

    is_literal = all(type(b) is int or b is None for b in (start, stop, step))
    if is_literal and step == 1 and (start or 0) >= 0 and (stop is None or stop < 0):
        # Where the start is past the end the slice is empty, so the start need not be clipped.
        count = out.sum(length, (stop or 0) - (start or 0))
        return start or 0, count if count is length else out.larger(count, 0), 1
    first = clipped(start, were[0], out.choose(backward, highest, lowest))
    last = clipped(stop, were[1], out.choose(backward, lowest, highest))
    count = out.do(ops.subtract, last, first)
    if isinstance(step, Var) or step != 1:
        count = out.do(ops.negative, out.do(ops.floor_divide, out.do(ops.negative, count), step))
    return first, out.larger(count, 0), step


def view(
    out: Machine,
    base: Tensor,
    pattern: str,
    index: Sequence[Operand],
    were: Sequence[Operand],
    shape: Sequence[Size],
    is_trusted: bool,
) -> Tensor:
    """Basic indexing. The axes that index arrays select from are kept whole."""
    offset, dims, strides, axis, is_forward = base.offset, [], [], 0, base.is_forward
    for (letter, given), (_, was) in zip(
        indexing.items(pattern, index), indexing.items(pattern, were)
    ):
        if letter == "n":
            dims.append(1)
            strides.append(0)
            continue
        length, stride = base.dims[axis], base.strides[axis]
        if letter == "i":
            at = given[0] if is_trusted else position(out, given[0], length, was[0], shape[axis])
            offset = out.sum(offset, out.product(at, stride))
        elif letter == "s":
            first, count, step = _slice(out, length, given, was)
            offset = out.sum(offset, out.product(first, stride))
            dims.append(count)
            strides.append(out.product(step, stride))
            is_forward &= not isinstance(step, Var) and step > 0
        else:
            dims.append(length)
            strides.append(stride)
        axis += 1
    is_dense = base.is_dense and keeps_density(pattern, were, shape)
    dims, strides = [*dims, *base.dims[axis:]], [*strides, *base.strides[axis:]]
    return Tensor(base.buffer, offset, dims, strides, is_dense, is_forward)


def keeps_density(pattern: str, index: Sequence[Operand], shape: Sequence[Size] = ()) -> bool:
    """Whether this index of a dense array is dense: integers, one plain slice, then whole axes."""
    rest = [item for item in indexing.items(pattern, index) if item[0] != "n"]
    rest = [item for k, item in enumerate(rest) if item[0] != "i" or shape[k : k + 1] != (1,)]
    while rest and rest[0][0] == "i":
        del rest[0]
    plain = all(letter == "s" and given[2] is None for letter, given in rest)
    return plain and all(bound is None for _, given in rest[1:] for bound in given)


def transposed(base: Tensor, axes: Sequence[int]) -> Tensor:
    moved = [axis for axis in axes if identity(base.dims[axis]) != identity(1)]
    return replace(
        base,
        dims=[base.dims[axis] for axis in axes],
        strides=[base.strides[axis] for axis in axes],
        is_dense=base.is_dense and moved == sorted(moved),
    )


def stretching(
    out: Machine,
    source: Source,
    shape: Sequence[Size],
    dims: Sequence[Operand],
    target: Sequence[Size],
) -> tuple[Callable[[Index], Index], bool]:
    """Check that `source`, of symbolic `shape`, broadcasts to `dims`, of symbolic shape `target`.

    Returns its own index for each index into `dims`, and whether that is always the same one.
    """
    extra = len(dims) - len(shape)
    scales: list[Operand] = []
    for axis, size in enumerate(shape):
        own, wanted = source.dims[axis], dims[axis + extra] if axis + extra >= 0 else 1
        # Of two constant lengths that clash, `target` holds one, which proves nothing.
        is_proven = axis + extra >= 0 and size == target[axis + extra] and not isinstance(size, int)
        if is_proven or identity(own) == identity(wanted):
            scales.append(int(axis + extra >= 0))
        elif size == 1:
            scales.append(0)
        elif out.optimistic or isinstance(size, int):
            out.require_equal(own, wanted)
            scales.append(int(axis + extra >= 0))
        else:
            is_single = out.do(ops.equal, own, 1)
            out.require(out.do(ops.bitwise_or, is_single, out.do(ops.equal, own, wanted)))
            scales.append(out.choose(is_single, 0, 1))

    def own_index(index: Index) -> Index:
        if isinstance(index, Var):
            return index if shape else ()
        return [
            out.product(index[k + extra], scale) if k + extra >= 0 else 0
            for k, scale in enumerate(scales)
        ]

    return own_index, extra == 0 and all(identity(scale) == identity(1) for scale in scales)


def stretched(
    out: Machine,
    source: Source,
    shape: Sequence[Size],
    dims: Sequence[Operand],
    target: Sequence[Size],
) -> Virtual:
    own_index, is_same = stretching(out, source, shape, dims, target)
    is_dense = not shape or (is_same and source.is_dense)
    return Virtual(
        dims, source.dtype, lambda index: source.element(out, own_index(index)), is_dense
    )


def broadcast_dims(
    out: Machine, operands: Sequence[tuple[Source, Sequence[Size]]], rank: int
) -> list[Operand]:
    """The lengths that arrays broadcast to, if they do; `stretched` checks that."""
    dims: list[Operand] = []
    for axis in range(-rank, 0):
        lengths = {
            shape[axis]: s.dims[axis]
            for s, shape in operands
            if len(shape) >= -axis and shape[axis] != 1
        }
        known = [size for size in lengths if isinstance(size, int)]
        length, *others = known[:1] or lengths.values() or [1]
        for other in () if out.optimistic else others:
            length = out.choose(out.do(ops.equal, length, 1), other, length)
        dims.append(length)
    return dims
