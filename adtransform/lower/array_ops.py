"""Lower each array operation to a tensor, a virtual array, or work for a loop nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adtransform.analysis.aliases import Aliases
from adtransform.ir import sizes
from adtransform.ir.builder import DIM
from adtransform.ir.flatten import Flattener, Slot
from adtransform.ir.nodes import (
    Operand,
    Statement,
    Var,
    dtype_of,
    identity,
    is_array,
    shape_of,
    size_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import INT64
from adtransform.lower import fusion, helpers, machine, nests, orders, scalars, tensors
from adtransform.lower.machine import Machine
from adtransform.lower.nests import Work
from adtransform.lower.tensors import Index, Source, Tensor, Virtual
from adtransform.lower.widening import for_sums
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import holes
from adtransform.primitives.elementwise import Elementwise


def name_of(var: Var) -> str | None:
    return var.name or var.hint


class ArrayLowering(Flattener):
    """`env` maps each array to a Tensor or a Virtual."""

    out: Machine
    aliases: Aliases

    def dense(self, source: Source) -> Tensor:
        return (
            source
            if isinstance(source, Tensor) and source.is_dense
            else nests.stored(self.out, source)
        )

    def lengths(self, operands: Sequence[Operand]) -> list[Operand]:
        out, dims = self.out, [scalars.converted(self.out, self.value(n), INT64) for n in operands]
        for dim, was in zip(dims, operands):
            if not sizes.is_nonnegative(size_of(was)):
                out.require(out.do(ops.greater_equal, dim, 0))
        return dims

    def spread(self, operand: Operand, dims: Sequence[Operand], shape: Sequence[Size]) -> Virtual:
        """A number or an array, broadcast to `dims`."""
        value = self.value(operand)
        if is_array(operand):
            return tensors.stretched(self.out, value, shape_of(operand), dims, shape)
        return Virtual(dims, dtype_of(value), lambda _: value, is_dense=True)

    def mapped(self, statement: Statement) -> Virtual:
        out, op, result = self.out, statement.op, statement.result
        operands, shape = fusion.inputs(statement), shape_of(result)
        if op in (arrays.broadcast, arrays.unbroadcast):
            dims = self.lengths(statement.args[1:])
        else:
            sized = operands[:1] if op is ops.discard_nan else operands
            dims = tensors.broadcast_dims(
                out, [(self.value(v), shape_of(v)) for v in sized if is_array(v)], len(shape)
            )
        sources = [self.spread(operand, dims, shape) for operand in operands]

        def compute(index: Index) -> Operand:
            with out.acting(statement.role, statement.location):
                args = [source.element(out, index) for source in sources]
                if op is arrays.cast:
                    return scalars.cast(out, statement, args[0])
                if not isinstance(op, Elementwise):
                    return scalars.converted(out, args[0], dtype_of(result))
                value = scalars.elementwise(out, statement, args)
            if isinstance(value, Var) and value.definition and not value.hint:
                value.hint = name_of(result)
            return value

        return Virtual(dims, dtype_of(result), compute, all(source.is_dense for source in sources))

    def in_numpys_loop(self, statement: Statement, name: str) -> Tensor:
        """A ufunc on numbers, and on arrays of its result's type."""
        out, dtype = self.out, dtype_of(statement.result)
        dims = next(self.value(arg).dims for arg in statement.args if is_array(arg))
        operands: list[Operand] = []
        for arg in statement.args:
            if is_array(arg):
                source = self.dense(self.value(arg))
            else:
                source = tensors.new_tensor(out, [], dtype)
                source.write(out, (), self.value(arg))
            operands += source.buffer, source.offset, int(is_array(arg))
        made = tensors.new_tensor(out, dims, dtype, name_of(statement.result))
        template = f"{{1}}({{0}}, {name!r}, {{2}}, ({holes(len(operands), 3)}))"
        given = made.buffer, helpers.numpy_loop, out.product(*dims), *operands
        out.emit(machine.fill, *given, template=template)
        return made

    def plain(self, statement: Statement) -> Any:
        """The result of an array operation that is not part of a fused loop."""
        out, op, args = self.out, statement.op, self.values(statement.args)
        if op is DIM:
            return args[0].dims[statement.attrs["axis"]]
        result = statement.result
        if op is indexing.load:
            part = self.view(statement, 1)
            return part if is_array(result) else part.element(out, ())
        if op is arrays.transpose:
            return tensors.transposed(args[0], statement.attrs["axes"])
        if op is arrays.reshape:
            return self.reshaped(statement)
        if op is arrays.shares_memory:
            return args[0].buffer is args[1].buffer or self.same_buffer(statement)
        if op is arrays.pack:
            made = tensors.new_tensor(
                out, statement.attrs["shape"], dtype_of(result), name_of(result)
            )
            for position, item in enumerate(args):
                replace(made, strides=[1]).write(out, [position], item)
            return made
        dims = args[0].dims if isinstance(op, arrays.AllocateLike) else self.lengths(statement.args)
        made = tensors.new_tensor(out, dims, dtype_of(result), name_of(result))
        return tensors.zeroed(out, made) if op.name.startswith("zeros") else made

    def same_buffer(self, statement: Statement) -> Operand:
        a, b = (self.value(arg).buffer for arg in statement.args)
        return self.out.formula("{0}.ctypes.data == {1}.ctypes.data", statement.result.type, a, b)

    def view(self, statement: Statement, first: int) -> Tensor:
        array, index = statement.args[0], statement.args[first:]
        pattern = statement.attrs["pattern"]
        return tensors.view(
            self.out,
            self.value(array),
            pattern,
            self.values(index),
            index,
            shape_of(array),
            "tape" in statement.attrs,
        )

    def reshaped(self, statement: Statement) -> Tensor:
        out, (source, *dims) = self.out, self.values(statement.args)
        dims = [scalars.converted(out, dim, INT64) for dim in dims]
        count = out.product(*source.dims)
        for axis, dim in enumerate(dims):
            if identity(dim) == identity(-1):
                rest = out.product(*dims[:axis], *dims[axis + 1 :])
                out.require(out.do(ops.greater, rest, 0))
                dims[axis] = (
                    count
                    if identity(rest) == identity(1)
                    else out.do(ops.floor_divide, count, out.larger(rest, 1))
                )
            else:
                out.require(out.do(ops.greater_equal, dim, 0))
        out.require_equal(out.product(*dims), count)
        long = [k for k, dim in enumerate(source.dims) if identity(dim) != identity(1)]
        wanted = [k for k, dim in enumerate(dims) if identity(dim) != identity(1)]
        is_same = len(long) == len(wanted) and (
            len(long) == 1
            or all(identity(source.dims[a]) == identity(dims[b]) for a, b in zip(long, wanted))
        )
        if is_same and not source.is_dense and not statement.attrs.get("ravel"):
            strides = dict(zip(wanted, (source.strides[axis] for axis in long)))
            steps = [strides.get(axis, 0) for axis in range(len(dims))]
            view: Tensor = replace(source, dims=dims, strides=steps)
            return view
        if not source.is_dense and len(long) == 1 and not statement.attrs.get("ravel"):
            step = source.strides[long[0]]  # NumPy can give a vector any shape as a view
            steps = [out.product(n, step) for n in tensors.dense(out, source.buffer, dims).strides]
            return Tensor(source.buffer, source.offset, dims, steps, False, source.is_forward)
        if not source.is_dense and statement.result.mutable and self.could_see_sharing(statement):
            if len(long) != 1:
                raise orders.depends_on_order(statement)
            out.require(out.do(ops.not_equal, source.strides[long[0]], 1))
            out.require(out.do(ops.not_equal, count, 1))
        source = self.dense(source)
        return tensors.dense(out, source.buffer, dims, source.offset)

    def could_see_sharing(self, reshape: Statement) -> bool:
        raise NotImplementedError

    def work(self, statement: Statement, copy_first: bool) -> tuple[Work, Callable[[], None]]:
        """The work for one operation of a fused loop, and what to do once the loop is over."""
        out, op = self.out, statement.op
        if isinstance(op, indexing.Store):
            return self.storing(statement, copy_first), lambda: None
        result = statement.result
        if isinstance(op, arrays.Reduction):
            source, axes = self.value(statement.args[0]), statement.attrs["axes"]
            dtype = for_sums(dtype_of(result)) if op is arrays.total else dtype_of(result)
            work, total = nests.reducing(out, op, source, axes, dtype, name_of(result))
            return work, lambda: self.bind_reduced(statement, total)
        if op is arrays.unbroadcast and not out.optimistic:
            source, dims = self.value(statement.args[0]), self.lengths(statement.args[1:])
            made = tensors.zeroed(out, tensors.new_tensor(out, dims, for_sums(dtype_of(result))))
            own, _ = tensors.stretching(
                out, made, shape_of(result), source.dims, shape_of(statement.args[0])
            )
            return Work(
                source.dims, lambda i: made.add(out, own(i), source.element(out, i)), False
            ), lambda: self.env.update({result: nests.as_dtype(out, made, dtype_of(result))})
        if op is indexing.gather:
            dims, place = self.indexed(statement, 1)
            source = Virtual(dims, dtype_of(result), lambda index: place(index).element(out, ()))
        else:
            source = self.mapped(statement)
        if not is_array(result):  # NumPy gives a number for 0-d operands
            return Work(
                (), lambda i: self.env.update({result: source.element(out, i)}), False
            ), lambda: None
        made = tensors.new_tensor(out, source.dims, source.dtype, name_of(result))
        if result.mutable:
            self.env[result] = made
        else:  # the rest of this loop takes each element as it is computed

            def element(index: Index) -> Operand:
                return (made if is_over else source).element(out, index)

            self.env[result] = Virtual(made.dims, made.dtype, element, source.is_dense)
        is_over = False

        def finish() -> None:
            nonlocal is_over
            is_over, self.env[result] = True, made

        return nests.copying(out, source, made), finish

    def bind_reduced(self, statement: Statement, total: Slot | Tensor) -> None:
        out, result, axes = self.out, statement.result, statement.attrs["axes"]
        if isinstance(total, Slot) and not is_array(result):
            self.bind([result], [scalars.converted(out, total.value, dtype_of(result))])
        elif isinstance(total, Slot):
            made = self.env[result] = tensors.new_tensor(out, [1] * len(axes), dtype_of(result))
            made.write(out, (), total.value)
        else:
            dims = [
                n
                for k, n in enumerate(total.dims)
                if k not in axes or statement.attrs.get("keepdims")
            ]
            self.env[result] = nests.as_dtype(
                out, tensors.dense(out, total.buffer, dims), dtype_of(result)
            )

    def indexed(
        self, statement: Statement, first: int
    ) -> tuple[list[Operand], Callable[[Any], Tensor]]:
        """The shape that an index with arrays selects, and the element at each place in it."""
        out, pattern = self.out, statement.attrs["pattern"]
        base, items = (
            self.view(statement, first),
            list(indexing.items(pattern, statement.args[first:])),
        )
        remaining = [item for item in items if item[0] != "i"]
        chosen = {axis: given[0] for axis, (letter, given) in enumerate(remaining) if letter == "a"}
        shape = sizes.broadcast_shapes(*map(shape_of, chosen.values()))
        dims = tensors.broadcast_dims(
            out, [(self.value(a), shape_of(a)) for a in chosen.values()], len(shape)
        )
        # In p[p] = q, NumPy reads the whole index before it writes.
        root, is_store = self.aliases.root, isinstance(statement.op, indexing.Store)
        clashing = [a for a in chosen.values() if is_store and root(a) is root(statement.args[0])]
        with self.replacing({array: nests.stored(out, self.env[array]) for array in clashing}):
            sources = {axis: self.spread(array, dims, shape) for axis, array in chosen.items()}
        others = [axis for axis in range(len(base.dims)) if axis not in chosen]
        start = sum(letter in "sn" for letter in pattern[: indexing.advanced_position(pattern)])

        def place(index: Sequence[Operand]) -> Tensor:
            inner, rest = (
                index[start : start + len(dims)],
                [*index[:start], *index[start + len(dims) :]],
            )
            at = dict(zip(others, rest))
            for axis, source in sources.items():
                at[axis] = tensors.position(out, source.element(out, inner), base.dims[axis])
            return Tensor(base.buffer, base.address(out, [at[axis] for axis in sorted(at)]), (), ())

        lengths = [base.dims[axis] for axis in others]
        return [*lengths[:start], *dims, *lengths[start:]], place

    def storing(self, statement: Statement, copy_first: bool) -> Work:
        out, value = self.out, statement.args[1]
        is_basic = indexing.is_basic(statement.attrs["pattern"])
        if is_basic:
            target = self.view(statement, 2)
            dims = target.dims
        else:
            dims, place = self.indexed(statement, 2)
        with self.replacing({value: nests.stored(out, self.env[value])} if copy_first else {}):
            source = self.spread(value, dims, fusion.loop_shape(statement))

        def each(index: Index) -> None:
            item = source.element(out, index)
            where, at = (target, index) if is_basic else (place(index), ())
            if statement.op is indexing.store:
                return where.write(out, at, item)
            if statement.attrs.get("subtract"):
                item = scalars.apply(
                    out, ops.negative, [scalars.converted(out, item, where.dtype)], where.dtype
                )
            where.add(out, at, item)

        return Work(dims, each, is_basic and target.is_dense and source.is_dense)
