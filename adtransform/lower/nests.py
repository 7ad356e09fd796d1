"""Emit one loop nest for a group of fused array operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from adtransform.analysis import extents
from adtransform.ir.flatten import Slot, counted_loop
from adtransform.ir.nodes import Operand, Statement, Var, dtype_of, identity
from adtransform.ir.types import FLOAT64, INT64, PY_INT, DType
from adtransform.lower import helpers, machine, scalars, tensors
from adtransform.lower.machine import Machine, number
from adtransform.lower.tensors import Index, Source, Tensor
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.arrays import Reduction

_INDEX_NAMES = "ijklmnpq"
_MOST_THREADS = 64


@dataclass
class Work:
    """What one operation does for each element."""

    dims: Sequence[Operand]
    each: Callable[[Index], None]
    is_dense: bool  # it can take one position in C order for an index
    statement: Statement | None = None
    # A reduction keeps its running value in `slot` while the axes from `depth` on are traversed.
    slot: Slot | None = None
    depth: int = 0
    combine: Callable[[Operand, Operand], Operand] = field(default=lambda total, term: term)
    begin: Callable[[], None] = field(default=lambda: None)
    end: Callable[[Sequence[Operand]], None] = field(default=lambda index: None)
    begin_row: Callable[[Operand], None] = field(default=lambda row: None)
    revisits: Sequence[int] = ()  # the axes along which it comes back to the same memory


def run(out: Machine, works: Sequence[Work], cost: int = 0, is_pointwise: bool = False) -> None:
    """With the `cost` of one element, threads share the outermost loop if it is long enough.

    `is_pointwise`: each element has memory of its own, except along what a work `revisits`.
    """
    dims = works[0].dims
    for work in works[1:]:
        for own, shared in zip(work.dims, dims):
            out.require_equal(own, shared)
    is_flat = len(dims) > 1 and all(work.is_dense for work in works)
    lengths = [out.product(*dims)] if is_flat else dims

    def loop(index: list[Operand], first: Operand, count: Operand) -> None:
        slots = [work.slot for work in works if work.slot and work.depth <= len(index)]
        name = _INDEX_NAMES[len(index) % len(_INDEX_NAMES)]
        counted_loop(
            out, count, [*slots, out.failed], lambda i: level([*index, out.sum(first, i)]), name
        )
        if is_pointwise and not any(len(index) in work.revisits for work in works):
            out.current.statements[-1].attrs = {"is_independent": True}

    def level(index: list[Operand]) -> None:
        depth = len(index)
        here = [work for work in works if work.slot and work.depth == depth]
        for work in works if depth == 1 else ():
            work.begin_row(index[0])
        for work in here:
            work.begin()
        if cost and not index:
            _share(out, here, lengths, cost, functools.partial(loop, index))
        elif depth < len(lengths):
            loop(index, 0, lengths[depth])
        else:
            for work in works:
                statement = work.statement
                role, place = (
                    (statement.role, statement.location) if statement else (out.role, None)
                )
                with out.acting(role, place):
                    work.each(index[0] if is_flat else index)
        for work in here:
            work.end(index)

    level([])


def _share(
    out: Machine,
    totals: Sequence[Work],
    lengths: Sequence[Operand],
    cost: int,
    loop: Callable[[Operand, Operand], None],
) -> None:
    """Each thread takes a stretch of the first axis, and has its own part of each total."""
    worth = out.do(
        ops.floor_divide, out.product(*lengths), math.ceil(extents.WORK_FOR_A_THREAD / cost)
    )
    most = out.smaller(out.emit(machine.thread_limit, type=PY_INT), _MOST_THREADS)
    count = out.larger(out.smaller(worth, most), 1)
    slots = [work.slot for work in totals if work.slot]
    starts = [slot.value for slot in slots]
    parts = [tensors.new_tensor(out, [_MOST_THREADS], dtype_of(start)) for start in starts]

    def task(thread: Var) -> None:
        shares = (out.product(lengths[0], k) for k in (thread, out.sum(thread, 1)))
        first, last = (out.do(ops.floor_divide, share, count) for share in shares)
        loop(first, out.do(ops.subtract, last, first))
        for slot, part in zip(slots, parts):
            part.write(out, [thread], slot.value)

    def gather(thread: Var) -> None:
        for work, slot, part in zip(totals, slots, parts):
            slot.value = work.combine(slot.value, part.element(out, [thread]))

    out.launch(count, Var(PY_INT, "thread"), task)
    for slot, start in zip(slots, starts):
        slot.value = start
    counted_loop(out, count, slots, gather, "thread")


def copying(out: Machine, source: Source, target: Tensor) -> Work:
    def each(index: Index) -> None:
        target.write(out, index, source.element(out, index))

    return Work(target.dims, each, source.is_dense and target.is_dense)


def stored(out: Machine, source: Source, name: str | None = None) -> Tensor:
    """A dense copy."""
    target = tensors.new_tensor(out, source.dims, source.dtype, name)
    run(out, [copying(out, source, target)])
    return target


def as_dtype(out: Machine, source: Tensor, dtype: DType) -> Tensor:
    if source.dtype == dtype:
        return source
    target = tensors.new_tensor(out, source.dims, dtype, source.buffer.hint)
    run(out, [copying(out, source, target)])
    return target


def sum_in_numpys_order(out: Machine, source: Tensor, axes: Sequence[int]) -> Tensor:
    """Pairwise over the last axes, and term by term over others. Summed axes keep a length of 1."""
    dims = [1 if axis in axes else n for axis, n in enumerate(source.dims)]
    result = tensors.zeroed(out, tensors.new_tensor(out, dims, source.dtype, "total"))
    depth = max((k + 1 for k, n in enumerate(dims) if identity(n) != identity(1)), default=0)
    count = out.product(*source.dims[depth:])

    def each(index: Index) -> None:
        assert not isinstance(index, Var)
        place = [0 if axis in axes else at for axis, at in enumerate(index)]
        if identity(count) == identity(1):
            result.add(out, place, source.element(out, index))
            return
        operands = [result.buffer, result.address(out, place), source.buffer]
        operands += source.address(out, index), count, helpers.add_sum
        out.emit(machine.fill, *operands, template="{5}({0}, {1}, {2}, {3}, {4})")

    run(out, [Work(source.dims[:depth], each, is_dense=False)])
    return result


def _identity(reduction: Reduction, dtype: DType, is_plain: bool) -> Operand:
    if reduction.identity is not None:
        return reduction.identity
    is_max = reduction.combine is ops.maximum
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)  # C, for one, has no literal for the least int64
        return dtype.type(limits.min + (is_plain and dtype == INT64) if is_max else limits.max)
    return not is_max if dtype.kind == "b" else -math.inf if is_max else math.inf


def reducing(
    out: Machine,
    reduction: Reduction,
    source: Source,
    axes: Sequence[int],
    dtype: DType,
    name: str | None,
) -> tuple[Work, Slot | Tensor]:
    """The work, and where its result will be. The reduced axes of a tensor have length 1."""
    rank, combine = len(source.dims), reduction.combine
    kept = [axis for axis in range(rank) if axis not in axes]
    depth, start = (
        kept[-1] + 1 if kept else 0,
        scalars.converted(out, _identity(reduction, dtype, out.is_plain), dtype),
    )
    slot = Slot(number(dtype), start, name or reduction.name.replace("sum", "total"))
    if reduction.identity is None:
        for axis in axes:
            out.require(out.do(ops.greater, source.dims[axis], 0))

    def combined(total: Operand, term: Operand) -> Operand:
        if combine is ops.add and dtype.kind == "f":
            return out.emit(machine.add_unordered, total, term, type=number(dtype))
        if combine in scalars.EXTREMES and dtype == FLOAT64:
            return scalars.extreme(out, combine, total, term)
        return scalars.apply(out, combine, [total, term], dtype)

    def each(index: Index) -> None:
        term = scalars.converted(out, source.element(out, index), dtype)
        slot.value = term if depth == rank and rank else combined(slot.value, term)

    def begin() -> None:
        slot.value = start

    work = Work(
        source.dims,
        each,
        source.is_dense and not kept,
        slot=slot,
        depth=depth,
        combine=combined,
        begin=begin,
    )
    if not kept:
        return work, slot
    result = tensors.new_tensor(
        out, [1 if k in axes else n for k, n in enumerate(source.dims)], dtype, name
    )
    is_revisited = any(axis < depth for axis in axes)
    work.revisits = [axis for axis in axes if axis < depth]

    def clear_row(row: Operand) -> None:
        ends = (result.address(out, [k]) for k in (row, out.sum(row, 1)))
        out.emit(machine.clear, result.buffer, *ends)

    if is_revisited and reduction.identity == 0 and 0 in kept:
        work.begin_row = clear_row  # while it is in the cache, and by the thread that owns it
    elif is_revisited and reduction.identity == 0:
        tensors.zeroed(out, result)
    elif is_revisited:
        run(out, [copying(out, tensors.Virtual(result.dims, dtype, lambda _: start, True), result)])

    def end(index: Sequence[Operand]) -> None:
        place = [0 if axis in axes else position for axis, position in enumerate(index)]
        if not is_revisited:
            result.write(out, place, slot.value)
        elif combine is ops.add:
            result.add(out, place, slot.value)
        else:
            result.write(out, place, combined(result.element(out, place), slot.value))

    work.end = end
    return work, result
