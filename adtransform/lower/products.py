"""Matrix products that a library does: those of float64 on BLAS, and decisive ones in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adtransform.ir.nodes import Operand, Statement, dtype_of, identity, shape_of
from adtransform.lower import machine, nests, tensors
from adtransform.lower.machine import Machine
from adtransform.lower.tensors import Index, Tensor
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.base import holes
from adtransform.runtime import native_numpy


def _for_blas(out: Machine, matrix: Tensor) -> Tensor:
    """The same matrices, with unit stride along one of their axes."""
    has_unit_stride = identity(1) in map(identity, matrix.strides[-2:])
    is_regular = matrix.is_forward and identity(0) not in map(identity, matrix.strides[-2:])
    return matrix if has_unit_stride and is_regular else nests.stored(out, matrix)


def _layout(out: Machine, matrix: Tensor) -> tuple[bool, Operand]:
    """Whether it is stored by columns, and the distance between its rows or columns."""
    by_columns = identity(matrix.strides[-1]) != identity(1)
    across = -1 if by_columns else -2
    step = _step(out, matrix.dims[across], matrix.strides[across])
    return by_columns, out.larger(step, matrix.dims[-2 if by_columns else -1])


def _step(out: Machine, length: Operand, stride: Operand) -> Operand:
    """A stride in 32 bits. That of an axis of length 1 can be anything."""
    if identity(stride) == identity(1):
        return 1
    step = out.choose(out.do(ops.greater, length, 1), stride, 1)
    out.emit(machine.require_within, step, 2**31)
    return step


def matmul(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    from adtransform.runtime import native_blas  # importing SciPy takes a while

    result, (a_shape, b_shape) = statement.result, map(shape_of, statement.args)
    out.require_equal(a.dims[-1], b.dims[-2:][0])
    if len(a_shape) == 1 or len(b_shape) == 1:
        matrix, vector = (tensors.transposed(b, (1, 0)), a) if len(a_shape) == 1 else (a, b)
        matrix = _for_blas(out, matrix)
        vector = (
            vector
            if vector.is_forward and identity(vector.strides[0]) != identity(0)
            else nests.stored(out, vector)
        )
        made = tensors.new_tensor(
            out, matrix.dims[:1], dtype_of(result), result.name or result.hint
        )
        operands = [
            *matrix.dims,
            matrix.buffer,
            matrix.offset,
            *_layout(out, matrix),
            vector.buffer,
            vector.offset,
            _step(out, vector.dims[0], vector.strides[0]),
        ]
        _call(out, native_blas.gemv, made, 0, matrix.dims, operands)
        return made

    a, b = _for_blas(out, a), _for_blas(out, b)
    shape = shape_of(result)[:-2]
    stacks = [
        (replace(x, dims=x.dims[:-2], strides=x.strides[:-2]), own[:-2])
        for x, own in ((a, a_shape), (b, b_shape))
    ]
    batch = tensors.broadcast_dims(out, stacks, len(shape))
    a_index, b_index = (
        tensors.stretching(out, stack, own, batch, shape)[0] for stack, own in stacks
    )
    (rows, inner), columns = a.dims[-2:], b.dims[-1]
    made = tensors.new_tensor(
        out, [*batch, rows, columns], dtype_of(result), result.name or result.hint
    )

    def each(index: Index) -> None:
        operands = [rows, columns, inner]
        operands += [a.buffer, a.address(out, a_index(index)), *_layout(out, a)]
        operands += [b.buffer, b.address(out, b_index(index)), *_layout(out, b)]
        _call(
            out, native_blas.gemm, made, made.address(out, index), [rows, columns, inner], operands
        )

    nests.run(out, [nests.Work(batch, each, is_dense=False)])
    return made


def in_numpys_order(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    """Of vectors and matrices. A vector lacks an axis, which NumPy gives a stride of 0."""
    out.require_equal(a.dims[-1], b.dims[0])
    rows, columns = a.dims[:-1], b.dims[1:]
    made = tensors.new_tensor(out, [*rows, *columns], dtype_of(statement.result))
    numbers = [a.offset, b.offset, *(rows or [1]), b.dims[0], *(columns or [1])]
    numbers += [0, *a.strides][-2:] + [*b.strides, 0][:2]
    numbers += [made.strides[0] if rows else 0, 1 if columns else 0]
    operands = [made.buffer, a.buffer, b.buffer, native_numpy.numpy_matmul, *numbers]
    template = f"{{3}}({{0}}, {{1}}, {{2}}, ({holes(len(numbers), 4)}))"
    out.emit(machine.fill, *operands, template=template)
    return made


def _call(
    out: Machine,
    routine: object,
    made: Tensor,
    offset: Operand,
    lengths: Sequence[Operand],
    operands: list[Operand],
) -> None:
    # BLAS counts in 32 bits, and rejects empty matrices or leaves their product unwritten.
    for length in lengths:
        out.emit(machine.require_within, out.sum(length, -1), 2**31 - 1)
    template = f"{{{len(operands) + 2}}}({holes(len(operands) + 2)})"
    out.emit(machine.fill, made.buffer, offset, *operands, routine, template=template)
