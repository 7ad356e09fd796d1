"""Vector mode: many tangents or cotangents travel through one run of the function.

Whatever depends on the seeds gets one more axis, last, so that indexing is unchanged and the
directions are adjacent in memory. Everything else, tapes included, is computed once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.flatten import Flattener, counted_loop
from adtransform.ir.nodes import (
    UNDEFINED,
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    dtype_of,
    is_array,
    numeric_type,
    shape_of,
    size_of,
)
from adtransform.ir.types import FLOAT64, Array, DType, ListOf, Type, refreshed
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists
from adtransform.primitives.base import Primitive
from adtransform.primitives.elementwise import MATH, NUMPY, Elementwise
from adtransform.primitives.matmul import matmul

_WHOLE = [None] * 3  # a slice's operands


def vectorize(
    around: Rewriter, block: Block, args: Sequence[Operand], count: int, outer: Aliases
) -> list[Operand]:
    """Emit `block` where `around` is, with its arguments after the first `count` batched."""
    out, seeds = around.out, list(args[count:])
    width = out.dim(seeds[0], -1)
    vectorizer = _Vectorizer(out, block, block.params[count:], width, outer)
    if vectorizer.is_possible(block):
        vectorizer.env = dict(around.env)
        vectorizer.bind(block.params, args)
        vectorizer.inline(block)
        return [vectorizer.batched(value) for value in block.yields]

    def once(k: Operand) -> list[Operand]:
        around.bind(block.params, [*args[:count], *(_direction(out, seed, k) for seed in seeds)])
        return around.inline(block)

    return _each_direction(out, width, once)


def _direction(out: Builder, batch: Operand, k: Operand) -> Operand:
    rank = len(shape_of(batch)) - 1
    return out.emit(indexing.load, batch, *_WHOLE * rank, k, pattern="s" * rank + "i")


def _with_last_axis(out: Builder, value: Operand) -> Operand:
    rank = len(shape_of(value))
    return (
        out.emit(indexing.load, value, *_WHOLE * rank, pattern="s" * rank + "n") if rank else value
    )


def _each_direction(
    out: Builder, width: Operand, once: Callable[[Operand], list[Operand]]
) -> list[Operand]:
    """The first direction tells the shapes of the results, and a loop does the rest."""
    first = once(0)
    batches = [
        out.emit(arrays.empty, *out.shape(value), width, dtype=dtype_of(value)) for value in first
    ]

    def keep(values: list[Operand], k: Operand) -> None:
        for batch, value in zip(batches, values):
            rank = len(shape_of(value))
            out.emit(indexing.store, batch, value, *_WHOLE * rank, k, pattern="s" * rank + "i")

    def following(k: Operand) -> None:
        k = out.emit(ops.add, k, 1)
        keep(once(k), k)

    keep(first, 0)
    counted_loop(out, out.emit(ops.subtract, width, 1), [], following, "direction")
    return batches


class _Vectorizer(Flattener):
    def __init__(
        self, out: Builder, block: Block, seeds: Sequence[Var], width: Operand, outer: Aliases
    ) -> None:
        super().__init__(out)
        self.width, self.aliases = width, Aliases(block, outer)
        self.is_batched = Activity(block, self.aliases, seeds).is_varied

    def is_possible(self, block: Block) -> bool:
        """Not if a decision depends on a seed, or if it matters whether a reshape copies."""
        for statement in block.walk():
            op, uses_seed = statement.op, any(map(self.is_batched, statement.args))
            if op in (control.FORWARD, control.REVERSE, control.CUSTOM, control.ATTEMPT):
                if any(map(self.is_batched, Block(statements=[statement]).free_variables())):
                    return False
            elif uses_seed and not control.is_control(statement) and op not in (DIM, lists.length):
                only_measures = isinstance(op, arrays.AllocateLike)
                is_smooth = isinstance(op, Primitive) and (
                    only_measures or all(map(self.is_batched, statement.results))
                )
                if not is_smooth or (
                    op is arrays.reshape
                    and statement.result.mutable
                    and len(shape_of(statement.args[0])) > 1
                ):
                    return False
        return True

    def widened(self, type_: Type) -> Type:
        if isinstance(type_, ListOf):
            return ListOf(refreshed(self.widened(type_.element)))
        kind = numeric_type(Var(type_))
        return Array(kind.dtype, (*kind.shape, size_of(self.width)))

    def batched(self, operand: Operand) -> Operand:
        value = self.value(operand)
        return value if self.is_batched(operand) or operand is UNDEFINED else self.repeated(value)

    def repeated(self, value: Operand) -> Operand:
        out = self.out
        value = (
            value if dtype_of(value).kind in "fc" else out.emit(arrays.cast, value, dtype=FLOAT64)
        )
        return out.emit(
            arrays.broadcast, _with_last_axis(out, value), *out.shape(value), self.width
        )

    def aligned(self, operand: Operand) -> Operand:
        """An operand that broadcasts against batched ones as it did against plain ones."""
        value = self.value(operand)
        return value if self.is_batched(operand) else _with_last_axis(self.out, value)

    def parts(self, operand: Operand, target: Var, always: bool = False) -> list[Operand]:
        if not (always or self.is_batched(target)) or isinstance(target.type, ListOf):
            return [self.value(operand)]
        return [self.typed(self.batched(operand), dtype_of(target))]

    def typed(self, value: Operand, dtype: DType) -> Operand:
        return (
            value
            if value is UNDEFINED or dtype_of(value) == dtype
            else self.out.emit(arrays.cast, value, dtype=dtype)
        )

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        (fresh,), done = super().receive(target)
        fresh.type = self.widened(target.type) if self.is_batched(target) else fresh.type
        return [fresh], done

    def visit(self, statement: Statement) -> None:
        op, args = statement.op, statement.args
        written = args[:1] if op.effect is Effect.WRITE else []
        if op is control.IF or op in control.REPEATING or op is control.RECURSE:
            self.region(statement)
        elif isinstance(op, arrays.AllocateLike) and self.is_batched(args[0]) != self.is_batched(
            statement.result
        ):
            dims = self.out.shape(self.value(args[0]))[: len(shape_of(args[0]))]
            dims += (self.width,) * self.is_batched(statement.result)
            self.bind(statement.results, [self.out.emit(arrays.zeros, *dims, **statement.attrs)])
        elif not any(map(self.is_batched, statement.results + written)):
            self.keep(statement)
        elif isinstance(op, lists.ListOp):
            self.on_list(statement)
        elif written:
            self.restate(
                statement, [self.value(args[0]), self.aligned(args[1]), *self.values(args[2:])], []
            )
        elif len(statement.results) == 1 and (result := self.computed(statement)) is not None:
            self.bind(statement.results, [result])
        else:
            self.bind(
                statement.results,
                _each_direction(self.out, self.width, lambda k: self.once(statement, k)),
            )

    def once(self, statement: Statement, k: Operand) -> list[Operand]:
        args = [
            _direction(self.out, self.value(a), k) if self.is_batched(a) else self.value(a)
            for a in statement.args
        ]
        return list(self.restate(statement, args, [r.clone() for r in statement.results]).results)

    def on_list(self, statement: Statement) -> None:
        op, args = statement.op, self.values(statement.args)
        if op in (lists.append, lists.put):
            args[1:2] = self.parts(statement.args[1], Var(statement.args[0].type.element), True)
        results = [self.receive(result)[0][0] for result in statement.results]
        new = self.restate(statement, args, results)
        if op is lists.new_list:
            new.attrs = {"element": results[0].type.element}  # type: ignore[union-attr]

    def computed(self, statement: Statement) -> Operand:
        """The batched result, where there is a better way to it than a direction at a time."""
        out, op, old, attrs = self.out, statement.op, statement.args, statement.attrs
        args, result = self.values(old), statement.result
        if not any(map(self.is_batched, old)) and not isinstance(op, arrays.Allocate):
            return self.repeated(self.keep(statement).result)  # it is written over later
        if isinstance(op, Elementwise):
            style = {"style": NUMPY} if attrs.get("style") == MATH else attrs
            return out.emit(op, *map(self.aligned, old), **style)
        if isinstance(op, arrays.Allocate) or op in (
            arrays.broadcast,
            arrays.unbroadcast,
            arrays.reshape,
        ):
            return out.emit(
                op, *args, self.width, **{k: v for k, v in attrs.items() if k != "ravel"}
            )
        if op is arrays.cast:
            return out.emit(op, *args, dtype=attrs["dtype"])
        if op is arrays.transpose:
            return out.emit(op, *args, axes=(*attrs["axes"], len(attrs["axes"])))
        if isinstance(op, indexing.Load | arrays.Copy | arrays.AllocateLike) or op is arrays.total:
            value = out.emit(op, *args, **attrs)
            # A number that was read does not change with the array, and neither may its batch.
            return (
                out.emit(arrays.snapshot, value)
                if op is indexing.load and not is_array(result)
                else value
            )
        if op is arrays.concatenate:
            return out.emit(op, *map(self.batched, old), **attrs)
        if op is arrays.pack:
            rows = [out.emit(indexing.load, self.batched(item), pattern="n") for item in old]
            whole = self.typed(out.emit(arrays.concatenate, *rows, axis=0), dtype_of(result))
            return (
                whole
                if len(attrs["shape"]) == 1
                else out.emit(arrays.reshape, whole, *attrs["shape"], self.width)
            )
        return self.product(statement) if op is matmul else None

    def product(self, statement: Statement) -> Operand:
        out, (a, b) = self.out, statement.args
        if self.is_batched(a) == self.is_batched(b) or max(len(shape_of(a)), len(shape_of(b))) > 2:
            return None
        left, right = self.value(a), self.value(b)
        if self.is_batched(a):  # for each row of a, b.T @ that row's batch
            return out.emit(
                matmul,
                right if len(shape_of(b)) == 1 else out.emit(arrays.transpose, right, axes=(1, 0)),
                left,
            )
        if len(shape_of(b)) == 1:
            return out.emit(matmul, left, right)
        by_column = out.emit(matmul, left, out.emit(arrays.transpose, right, axes=(1, 0, 2)))
        return (
            by_column
            if len(shape_of(a)) == 1
            else out.emit(arrays.transpose, by_column, axes=(1, 0, 2))
        )
