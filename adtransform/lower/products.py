"""Matrix products, which NumPy's loop hands to its BLAS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adtransform.ir.nodes import Operand, Statement, dtype_of, identity, shape_of
from adtransform.lower import helpers, machine, nests, tensors
from adtransform.lower.machine import Machine
from adtransform.lower.tensors import Index, Tensor
from adtransform.primitives.base import holes


def _for_blas(out: Machine, matrix: Tensor) -> Tensor:
    """The same matrices, with unit stride along one of their axes. A vector may have any."""
    has_unit_stride = len(matrix.dims) == 1 or identity(1) in map(identity, matrix.strides[-2:])
    is_regular = matrix.is_forward and identity(0) not in map(identity, matrix.strides[-2:])
    return matrix if has_unit_stride and is_regular else nests.stored(out, matrix)


def matmul(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    result, (a_shape, b_shape) = statement.result, map(shape_of, statement.args)
    a, b = _for_blas(out, a), _for_blas(out, b)
    if len(a_shape) <= 2 and len(b_shape) <= 2:
        return in_numpys_order(out, statement, a, b)
    out.require_equal(a.dims[-1], b.dims[-2])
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
        offsets = [
            made.address(out, index),
            a.address(out, a_index(index)),
            b.address(out, b_index(index)),
        ]
        strides = [stride for x in (a, b, made) for stride in x.strides[-2:]]
        _call(out, made, a, b, [*offsets, rows, inner, columns, *strides])

    nests.run(out, [nests.Work(batch, each, is_dense=False)])
    return made


def in_numpys_order(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    """Of vectors and matrices. A vector lacks an axis, which NumPy gives a stride of 0."""
    out.require_equal(a.dims[-1], b.dims[0])
    rows, columns, result = a.dims[:-1], b.dims[1:], statement.result
    made = tensors.new_tensor(out, [*rows, *columns], dtype_of(result), result.name or result.hint)
    numbers = [0, a.offset, b.offset, *(rows or [1]), b.dims[0], *(columns or [1])]
    numbers += [0, *a.strides][-2:] + [*b.strides, 0][:2]
    numbers += [made.strides[0] if rows else 0, 1 if columns else 0]
    _call(out, made, a, b, numbers)
    return made


def _call(out: Machine, made: Tensor, a: Tensor, b: Tensor, numbers: Sequence[Operand]) -> None:
    operands = [made.buffer, a.buffer, b.buffer, helpers.numpy_matmul, *numbers]
    template = f"{{3}}({{0}}, {{1}}, {{2}}, ({holes(len(numbers), 4)}))"
    out.emit(machine.fill, *operands, template=template)
