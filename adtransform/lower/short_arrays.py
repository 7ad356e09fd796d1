"""Keep short arrays of constant shape in scalars, before differentiation.

    k = np.array([v, -x])        k_0, k_1 = v, -x
    y = y + dt * k         =>    y_0, y_1 = y_0 + dt * k_0, y_1 + dt * k_1

Such an array becomes a NumPy array of slots, so NumPy itself works out views and broadcasting.
An operand of unknown length is assumed to match; if it does not, native code bails out.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.flatten import Flattener, Slot, when
from adtransform.ir.nodes import (
    UNDEFINED,
    Aliasing,
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    dtype_of,
    is_array,
    numeric_type,
    shape_of,
    variables,
)
from adtransform.ir.types import DType, Flavor, Scalar
from adtransform.lower import faithful
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.elementwise import NUMPY, Elementwise
from adtransform.primitives.matmul import matmul

_MOST_ELEMENTS = 16
_MOST_PRODUCTS = 64
_MOST_ADDED_STATEMENTS = 1200  # beyond it, compiling costs more than scalars save
_COPIES = (arrays.copy, arrays.snapshot, arrays.cast, arrays.broadcast)
_ALLOCATIONS = (arrays.zeros, arrays.empty, arrays.zeros_like, arrays.empty_like)
Slots = Any  # an ndarray of Slot


def scalarize(function: Block, decisions: Decisions) -> Block:
    decisions.note(function)
    has_loops = any(statement.op in control.REPEATING for statement in function.walk())
    size = sum(1 for _ in function.walk())
    for limit in (_MOST_ELEMENTS, 4) if has_loops else (4,):
        result = _Scalarizer(function, limit, decisions).run(function)
        if sum(s.op is not arrays.cast for s in result.walk()) <= size + _MOST_ADDED_STATEMENTS:
            return result
    return function


def _static_index(statement: Statement, first: int) -> tuple[Any, ...] | None:
    pattern, operands = statement.attrs["pattern"], statement.args[first:]
    if (
        variables(operands)
        or not indexing.is_basic(pattern)
        or statement.op.may_raise(
            statement.args[:1] + [0.0] * (first - 1) + operands, statement.attrs
        )
    ):
        return None
    items = indexing.items(pattern, operands)
    return (
        *(
            slice(*given) if letter == "s" else given[0] if given else None
            for letter, given in items
        ),
        ...,
    )


class _Scalarizer(Flattener):
    def __init__(self, function: Block, limit: int, decisions: Decisions) -> None:
        super().__init__(Builder(function.params))
        self.limit, self.aliases, self.decisions = limit, Aliases(function), decisions
        self.slots: dict[Var, Slots] = {}
        # Written memory goes into scalars as a whole, or not at all.
        root = self.aliases.root
        self.in_memory = {root(param) for param in function.params}
        self.in_memory |= {var for var in self.aliases.writes if self.aliases.is_indirect(var)}
        for statement in function.walk():
            self.in_memory.update(map(root, self.pins(statement)))

    def pins(self, statement: Statement) -> list[Var]:
        """The arrays that this statement needs in memory, if they are written."""
        op = statement.op
        touched = [v for v in statement.args + statement.results if is_array(v)]
        if op in (
            control.FORWARD,
            control.REVERSE,
            control.ROUTINE,
            control.CUSTOM,
            control.LINEAR,
        ):
            return touched + [
                v for v in Block(statements=[statement]).free_variables() if is_array(v)
            ]
        if isinstance(op, indexing.Store) or op is indexing.load:
            is_static = _static_index(statement, 1 + (op is not indexing.load)) is not None
            return [] if is_static and self.is_short(statement.args[0]) else statement.args[:1]
        if self.is_handled(statement):
            return []
        only_reads = op.aliasing is Aliasing.FRESH and op.effect is not Effect.WRITE
        return [v for v in statement.results if is_array(v)] if only_reads else touched

    def is_short(self, var: Operand) -> bool:
        shape: Any = shape_of(var)
        return all(isinstance(n, int) for n in shape) and 0 < math.prod(shape) <= self.limit

    def may_hold(self, var: Var) -> bool:
        return (
            is_array(var)
            and self.is_short(var)
            and not (var.mutable and self.aliases.root(var) in self.in_memory)
        )

    def is_handled(self, statement: Statement) -> bool:
        op, args = statement.op, statement.args
        if (
            control.is_control(statement)
            or len(statement.results) != 1
            or isinstance(op, verbatim.Verbatim)
        ):
            return False
        if not any(map(is_array, args + statement.results)) or op.name in (
            "dim",
            "hold",
            "loose_view",
            "new_list",
            "get",
            "pop",
            "length",
        ):
            return False
        if not self.is_short(statement.result):
            return False
        if statement in self.decisions and faithful.needs_arrays(statement):
            return False
        if op is matmul:
            inner = [
                n for n in (shape_of(args[0])[-1], shape_of(args[1])[-2:][0]) if isinstance(n, int)
            ]
            count: Any = shape_of(statement.result)
            ranks = [len(shape_of(arg)) for arg in args]
            is_known = max(ranks) <= 2 or (min(ranks) > 1 and all(map(self.is_short, args)))
            return (
                is_known
                and len(set(inner)) == 1
                and 0 < inner[0] * math.prod(count) <= _MOST_PRODUCTS
            )
        if op is indexing.gather:
            is_by_rows = statement.attrs["pattern"] == "a" and not args[0].mutable
            return is_by_rows and not self.is_short(args[0]) and self.is_short(args[1])
        if op in (
            arrays.total,
            arrays.product,
            arrays.any_true,
            arrays.all_true,
            arrays.transpose,
            arrays.reshape,
            arrays.concatenate,
        ):
            return not statement.checked and all(map(self.is_short, filter(is_array, args)))
        return isinstance(op, Elementwise) or op in (*_COPIES, *_ALLOCATIONS, arrays.pack)

    def value(self, operand: Operand) -> Operand:
        """An array in scalars is packed again for whatever needs it whole."""
        if not isinstance(operand, Var) or operand not in self.slots:
            return super().value(operand)
        held = [slot.value for slot in self.slots[operand].flat]
        return self.out.emit(arrays.pack, *held, shape=shape_of(operand), dtype=dtype_of(operand))

    def element(self, value: Operand, dtype: DType) -> Operand:
        kind = numeric_type(value)
        if isinstance(kind, Scalar) and kind.dtype == dtype and kind.flavor is Flavor.NUMPY:
            return value
        return self.out.emit(arrays.cast, value, dtype=dtype)

    def require_shape(self, array: Var, shape: Sequence[Any]) -> None:
        out = self.out
        for axis, (have, want) in enumerate(zip(shape_of(array), shape)):
            if have != want:
                differs = out.emit(ops.not_equal, out.dim(array, axis), want)
                when(out, differs, [], lambda: verbatim.raise_error(out, ValueError))

    def exact_elements(self, operand: Var, shape: Sequence[Any]) -> Any:
        if operand in self.slots and shape_of(operand) == tuple(shape):
            return _filled(shape, lambda index: self.slots[operand][index].value)
        array = self.value(operand)
        self.require_shape(array, shape)
        pattern = "i" * len(shape)
        return _filled(
            shape, lambda index: self.out.emit(indexing.load, array, *index, pattern=pattern)
        )

    def elements(self, operand: Operand, shape: Sequence[Any]) -> Any:
        """The values in `operand`, broadcast to `shape`."""
        if not is_array(operand):
            return _filled(shape, lambda _: self.value(operand))
        own = shape_of(operand)
        wanted = ((1,) * len(own) + tuple(shape))[len(shape) :]
        lengths = [1 if n == 1 else m for n, m in zip(own, wanted)]
        found = self.exact_elements(operand, lengths)
        return np.broadcast_to(found.reshape(lengths[max(len(own) - len(shape), 0) :]), shape)

    def hold(self, var: Var, values: Any) -> None:
        if not is_array(var):
            self.bind([var], [values[()]])
            return
        name, kind = var.name or var.hint, Scalar(dtype_of(var), Flavor.NUMPY)

        def slot(index: tuple[int, ...]) -> Slot:
            label = name and "_".join([name, *map(str, index)])
            value = self.element(values[index], kind.dtype)
            if isinstance(value, Var):
                value.hint = value.hint or label
            return Slot(kind, value, label)

        self.slots[var] = _filled(shape_of(var), slot)

    def visit(self, statement: Statement) -> None:
        op, args = statement.op, statement.args
        if op is control.IF or op in control.LOOPS:
            self.region(statement)
        elif isinstance(op, indexing.Store):
            self.store(statement)
        elif (
            op is indexing.load and args[0] in self.slots and (index := _static_index(statement, 1))
        ):
            part = self.slots[args[0]][index]
            if is_array(statement.result):
                self.slots[statement.result] = part
            else:
                self.bind(statement.results, [part[()].value])
        elif op is arrays.transpose and args[0] in self.slots:
            self.slots[statement.result] = self.slots[args[0]].transpose(statement.attrs["axes"])
        elif op is arrays.reshape and args[0] in self.slots and self.is_handled(statement):
            held = (
                self.slots[args[0]].ravel() if statement.attrs.get("ravel") else self.slots[args[0]]
            )
            self.slots[statement.result] = held.reshape(shape_of(statement.result))
        elif (
            op.aliasing is Aliasing.FRESH
            and self.is_handled(statement)
            and (not is_array(statement.result) or self.may_hold(statement.result))
        ):
            self.hold(statement.result, self.computed(statement))
        else:
            self.keep(statement)

    def computed(self, statement: Statement) -> Any:
        out, op, args, attrs = self.out, statement.op, statement.args, statement.attrs
        shape, dtype = shape_of(statement.result), dtype_of(statement.result)

        def folded(combine: Elementwise, items: Sequence[Operand]) -> Operand:
            return functools.reduce(
                functools.partial(out.emit, combine), [self.element(x, dtype) for x in items]
            )

        if op in _ALLOCATIONS:
            return _filled(shape, lambda _: dtype.type(0))
        if op is arrays.pack:
            return _filled([len(args)], lambda index: self.value(args[index[0]])).reshape(shape)
        if op is arrays.concatenate:
            return np.concatenate(
                [self.elements(arg, shape_of(arg)) for arg in args], attrs["axis"]
            )
        if op in _COPIES:
            found = self.elements(args[0], shape)
            return (
                found
                if is_array(statement.result)
                else _filled((), lambda _: out.emit(op, found[()], **attrs))
            )
        if isinstance(op, arrays.Reduction):
            axes, source = attrs["axes"], self.elements(args[0], shape_of(args[0]))
            rows = np.moveaxis(source, axes, range(-len(axes), 0)).reshape(*shape, -1)
            return _filled(shape, lambda index: folded(op.combine, rows[index]))
        if op is indexing.gather:
            rows, array = self.elements(args[1], shape_of(args[1])), self.value(args[0])
            pattern = "i" * len(shape_of(array))
            return _filled(
                shape,
                lambda at: out.emit(
                    indexing.load, array, rows[at[: rows.ndim]], *at[rows.ndim :], pattern=pattern
                ),
            )
        if op is matmul:
            a_shape, b_shape = map(shape_of, args)
            inner = next(n for n in (a_shape[-1], b_shape[-2:][0]) if isinstance(n, int))
            a = self.exact_elements(args[0], (*a_shape[:-1], inner))
            b = self.exact_elements(args[1], (*b_shape[:-2], inner, *b_shape[1:][-1:]))
            left, right = np.broadcast_arrays(
                np.atleast_2d(a)[..., None, :],
                np.atleast_2d(b.T if b.ndim == 1 else b.mT)[..., None, :, :],
            )
            pairs = _filled(
                left.shape[:-1],
                lambda at: folded(
                    ops.add, [out.emit(ops.multiply, x, y) for x, y in zip(left[at], right[at])]
                ),
            )
            return pairs.reshape(shape)
        operands = [self.elements(arg, shape) for arg in args]
        attrs = {} if op is ops.where else attrs
        if op is ops.power and statement in self.decisions:  # ** rounds otherwise on numbers
            attrs = {**attrs, "style": NUMPY}
        return _filled(
            shape,
            lambda index: self.element(out.emit(op, *(x[index] for x in operands), **attrs), dtype),
        )

    def store(self, statement: Statement) -> None:
        out, (array, value, *operands) = self.out, statement.args
        pattern, dtype = statement.attrs["pattern"], dtype_of(array)
        shape: Any = indexing.indexed_shape(shape_of(array), pattern, operands)
        if array in self.slots:
            target = self.slots[array][_static_index(statement, 2)]
            for slot, item in zip(target.flat, self.elements(value, target.shape).flat):
                if statement.op is indexing.accumulate:
                    item = out.emit(
                        ops.subtract if statement.attrs.get("subtract") else ops.add,
                        slot.value,
                        item,
                    )
                slot.value = self.element(item, dtype)
        elif (
            is_array(value)
            and value in self.slots
            and shape
            and indexing.is_basic(pattern)
            and len(shape) == len(shape_of(value))
            and all(
                n == m or (m != 1 and not isinstance(n, int))
                for n, m in zip(shape, shape_of(value))
            )
        ):
            part = (
                out.emit(indexing.load, self.value(array), *self.values(operands), pattern=pattern)
                if pattern
                else self.value(array)
            )
            self.require_shape(part, shape_of(value))
            for index in np.ndindex(self.slots[value].shape):
                item, attrs = (
                    self.slots[value][index].value,
                    {**statement.attrs, "pattern": "i" * len(index)},
                )
                out.emit(statement.op, part, item, *index, **attrs)
        else:
            self.keep(statement)

    def parts(self, operand: Operand, target: Var) -> list[Operand]:
        if not self.may_hold(target):
            return [self.value(operand)]
        if operand is UNDEFINED:
            return [operand] * cast("int", math.prod(shape_of(target)))
        return list(self.elements(operand, shape_of(target)).flat)

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        if not self.may_hold(target):
            return super().receive(target)
        fresh = _filled(shape_of(target), lambda _: Var(Scalar(dtype_of(target), Flavor.NUMPY)))
        self.hold(target, fresh)
        return list(fresh.flat), lambda: None

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        written = {
            self.aliases.root(s.args[0])
            for s in statement.walk()
            if isinstance(s.op, indexing.Store)
        }
        outer = [v for v in Block(statements=[statement]).free_variables() if v in self.slots]
        return list(
            dict.fromkeys(
                slot
                for v in outer
                if self.aliases.root(v) in written
                for slot in self.slots[v].flat
            )
        )


def _filled(shape: Sequence[Any], item: Callable[[tuple[int, ...]], Any]) -> Any:
    made = np.empty(shape, object)
    for index in np.ndindex(*shape):
        made[index] = item(index)
    return made
