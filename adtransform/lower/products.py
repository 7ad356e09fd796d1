"""Matrix products and factorisations, which NumPy's loops hand to its BLAS."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from adtransform.ir import sizes
from adtransform.ir.nodes import Operand, Statement, Var, dtype_of, identity, shape_of
from adtransform.lower import helpers, machine, nests, tensors
from adtransform.lower.machine import Machine
from adtransform.lower.tensors import Index, Tensor
from adtransform.primitives.base import holes
from adtransform.primitives.lapack import Lapack


def _is_one(number: Operand) -> bool:
    return identity(number) == identity(1)


def _for_blas(out: Machine, matrix: Tensor) -> Tensor:
    """The same matrices, with unit stride along one of their axes. A vector may have any."""
    strides = [step for n, step in zip(matrix.dims[-2:], matrix.strides[-2:]) if not _is_one(n)]
    has_unit_stride = len(strides) < 2 or any(map(_is_one, strides))
    is_regular = matrix.is_forward and identity(0) not in map(identity, strides)
    return matrix if has_unit_stride and is_regular else nests.stored(out, matrix)


def _flipped(stack: Tensor) -> Tensor:
    rank = len(stack.dims)
    return tensors.transposed(stack, [*range(rank - 2), rank - 1, rank - 2])


def _shared_axes(stack: Tensor, other: Tensor) -> int:
    """Along how many of the last axes of `stack` the other operand is known to stay the same."""
    lengths = [*other.dims[-3::-1], *[1] * len(stack.dims)][: len(stack.dims) - 2]
    return len([*itertools.takewhile(_is_one, lengths)])


def _as_rows(out: Machine, stack: Tensor, count: int) -> Tensor:
    """Its matrices along the last `count` axes, put one below the other."""
    first = len(stack.dims) - 2 - count
    dims = [*stack.dims[:first], out.product(*stack.dims[first:-1]), stack.dims[-1]]
    steps = [s for n, s in zip(stack.dims[first:-1], stack.strides[first:]) if not _is_one(n)]
    if len(steps) == 1:
        return replace(
            stack, dims=dims, strides=[*stack.strides[:first], *steps, stack.strides[-1]]
        )
    whole = stack if stack.is_dense else nests.stored(out, stack)
    return tensors.dense(out, whole.buffer, dims, whole.offset)


def _stacks(
    out: Machine, statement: Statement, operands: Sequence[Tensor]
) -> tuple[list[Operand], list[Callable[[Index], Index]]]:
    """The lengths that their stacks broadcast to, and each one's own index for a place there."""
    shapes = [shape_of(arg)[:-2] for arg in statement.args]
    stacks = [(replace(x, dims=x.dims[:-2]), own) for x, own in zip(operands, shapes)]
    shape = sizes.broadcast_shapes(*shapes)
    batch = tensors.broadcast_dims(out, stacks, len(shape))
    return batch, [tensors.stretching(out, *each, batch, shape)[0] for each in stacks]


def matmul(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    """Of vectors and matrices, or of stacks and matrices."""
    result = statement.result
    a, b = (nests.as_dtype(out, x, dtype_of(result)) for x in (a, b))
    if len(a.dims) <= 2 and len(b.dims) <= 2:
        return in_numpys_order(out, statement, _for_blas(out, a), _for_blas(out, b))
    out.require_equal(a.dims[-1], b.dims[-2])
    batch, (a_index, b_index) = _stacks(out, statement, [a, b])
    dims = [*batch, a.dims[-2], b.dims[-1]]
    made = tensors.new_tensor(out, dims, dtype_of(result), result.name or result.hint)

    may_merge = statement not in out.decisive  # BLAS rounds a row by its place in the matrix
    # A stack of columns is the same memory as one of rows, so it can go on the left.
    if may_merge and _is_one(b.dims[-1]) and _shared_axes(b, a) > _shared_axes(a, b):
        (a, a_index), (b, b_index) = (_flipped(b), b_index), (_flipped(a), a_index)
    merged = _shared_axes(a, b) if may_merge else 0
    a, b = _for_blas(out, _as_rows(out, a, merged) if merged else a), _for_blas(out, b)
    (rows, inner), columns = a.dims[-2:], b.dims[-1]

    def each(outer: Index) -> None:
        assert not isinstance(outer, Var)
        index = [*outer, *[0] * merged]
        places = (a, a_index(index)), (b, b_index(index)), (made, index)
        strides = [*a.strides[-2:], *b.strides[-2:], columns, 1]
        _call(out, "matmul", 2, places, [rows, inner, columns, *strides])

    nests.run(out, [nests.Work(batch[: len(batch) - merged], each, is_dense=False)])
    return made


def in_numpys_order(out: Machine, statement: Statement, a: Tensor, b: Tensor) -> Tensor:
    """Of vectors and matrices. A vector lacks an axis, which NumPy gives a stride of 0."""
    out.require_equal(a.dims[-1], b.dims[0])
    rows, columns, result = a.dims[:-1], b.dims[1:], statement.result
    made = tensors.new_tensor(out, [*rows, *columns], dtype_of(result), result.name or result.hint)
    numbers = [*(rows or [1]), b.dims[0], *(columns or [1])]
    numbers += [0, *a.strides][-2:] + [*b.strides, 0][:2]
    numbers += [made.strides[0] if rows else 0, 1 if columns else 0]
    _call(out, "matmul", 2, [(x, ()) for x in (a, b, made)], numbers)
    return made


def lapack(out: Machine, statement: Statement, op: Lapack, given: list[Tensor]) -> list[Tensor]:
    """The loop copies its operands, so they may have any strides."""
    order, result, count = given[0].dims[-1], statement.results[0], len(statement.results)
    for operand in given:
        out.require_equal(operand.dims[-2], order)
    batch, own_indices = _stacks(out, statement, given)
    dims = [*batch, order, given[-1].dims[-1]][: len(shape_of(result))]
    # An instruction writes to one buffer, so the results share it.
    whole = tensors.new_tensor(out, [count, *dims], dtype_of(result), result.name or result.hint)
    made = [tensors.dense(out, whole.buffer, dims, whole.address(out, [k])) for k in range(count)]
    numbers = [x.dims[-1] for x in given] + [step for x in given for step in x.strides[-2:]]
    numbers += made[0].strides[len(batch) :]

    def each(index: Index) -> None:
        places = [(x, own(index)) for x, own in zip(given, own_indices)]
        _call(out, op.loop, len(given), places + [(x, index) for x in made], numbers)

    nests.run(out, [nests.Work(batch, each, is_dense=False)])
    return made


def _call(
    out: Machine,
    name: str,
    operands: int,
    places: Sequence[tuple[Tensor, Index]],
    numbers: Sequence[Operand],
) -> None:
    """`places` are those of the gufunc's operands, and then of its results."""
    buffers = [x.buffer for x, _ in places]
    numbers = [*(x.address(out, index) for x, index in places), *numbers]
    loop = f"{name}_{dtype_of(buffers[0]).char * operands}"
    written = ", {0}" * (len(places) - operands)
    template = (
        f"{{1}}({loop!r}, ({holes(operands, 2)}{written}), ({holes(len(numbers), 2 + operands)}))"
    )
    given = buffers[-1], helpers.numpy_gufunc, *buffers[:operands], *numbers
    out.emit(machine.fill, *given, template=template)
