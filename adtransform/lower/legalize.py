"""Rewrite IR into the few operations that lowering knows.

Primitives become their native forms, masks become integer indices, and every counted loop
counts up from zero in steps of one.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    identity,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import FLOAT64, INT64, Scalar, is_inexact
from adtransform.lower import faithful, short_sums
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.base import Function, Linearity, Num, Primitive, RuleReader, is_constant
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

_LONG_STEP = 16  # a loop with longer steps goes through blocks
_SHORT_AXIS = 4  # a product over an axis this short is quicker as a loop than as a call
_LONGEST_SINGLE_SUM = 512  # terms of a derivative that BLAS may add up in single precision


def expand_forms(
    function: Block, read_rule: RuleReader, blas: bool, decisive: Container[Statement]
) -> Block:
    """Leaves the searches, so that tidying finds those that a function and its slope share."""
    return _Expander(Builder(function.params), read_rule, blas, decisive).run(function)


def expand_searches(
    function: Block,
    read_rule: RuleReader,
    blas: bool,
    decisive: Container[Statement],
    takes_ties: bool,
) -> Block:
    """Code that `takes_ties` calls Python where a native form would bail out on one."""
    expander = _Expander(Builder(function.params), read_rule, blas, decisive)
    expander.is_last, expander.takes_ties = True, takes_ties
    return expander.run(function)


def is_search(op: object) -> bool:
    return isinstance(op, Function) and bool(op.native) and op.linearity is Linearity.FLAT


def bail_out_on_nan(function: Block, read_rule: RuleReader) -> Block:
    copier = Rewriter(Builder(function.params))
    yields = copier.inline(function)
    with copier.out.acting(Role.PARTIAL):
        for value in dict.fromkeys(variables(yields)):
            if is_inexact(value.type):
                read_rule(copier.out, _reject_nan, [value], {})
    return copier.out.finish(yields)


def flag_nan(function: Block, read_rule: RuleReader) -> Block:
    """Yield one more value, which says whether the others hold a NaN."""
    copier = Rewriter(Builder(function.params))
    yields = copier.inline(function)
    with copier.out.acting(Role.PARTIAL):
        values = tuple(v for v in dict.fromkeys(variables(yields)) if is_inexact(v.type))
        return copier.out.finish([*yields, read_rule(copier.out, _has_nan, [values], {})])


def _has_nan(values: Any) -> Any:
    found: Any = False
    for value in values:
        found |= np.any(value != value)
    return found


def _reject_nan(value: Num) -> None:
    if isinstance(value, list):
        for item in value:
            _reject_nan(item)
    elif np.any(value != value):
        raise ArithmeticError


def _positions(mask: Num, *lengths: int) -> Any:
    if mask.shape != lengths:
        raise IndexError
    return np.nonzero(mask)


def _multiply_and_sum(a: Num, b: Num) -> Num:
    if a.shape[-1] != b.shape[-2:][0]:
        raise ValueError
    if b.ndim == 1:
        return np.sum(a * b, axis=-1).astype(np.result_type(a, b), copy=False)
    if a.ndim == 1:
        return np.sum(a[:, None] * b, axis=-2).astype(np.result_type(a, b), copy=False)
    return np.sum(a[..., None] * b[..., None, :, :], axis=-2).astype(
        np.result_type(a, b), copy=False
    )


def _product_without_drift(a: Num, b: Num) -> Num:
    inner, step = a.shape[-1], _LONGEST_SINGLE_SUM
    if inner <= step or inner != b.shape[-2:][0]:
        return a @ b
    if a.ndim == 1 or b.ndim == 1:  # reading the matrix takes all the time, in loops too
        return _multiply_and_sum(a, b)
    dtype = np.result_type(a, b)
    total = (a[..., :step] @ b[..., :step, :]).astype(np.promote_types(dtype, np.float64))
    for start in range(step, inner, step):
        total += a[..., start : start + step] @ b[..., start : start + step, :]
    return total.astype(dtype)


def _trip_count(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ValueError
    if is_constant(step) and abs(step) == 1:
        return stop - start if step == 1 else start - stop
    return -((start - stop) // step)


def _suits_blas(statement: Statement) -> bool:
    ranks = sorted(len(shape_of(arg)) for arg in statement.args)
    inner = shape_of(statement.args[0])[-1]
    has_long_rows = ranks[0] >= 2 and not isinstance(shape_of(statement.result)[-1], int)
    has_long_rows &= not defined_by(statement.args[1], arrays.transpose)  # those have gaps
    is_fused = has_long_rows and dtype_of(statement.result) == FLOAT64 and is_on("short_sums")
    is_short = isinstance(inner, int) and inner <= (
        short_sums.MOST_TERMS if is_fused else _SHORT_AXIS
    )
    dtype, matrices = dtype_of(statement.result), [x for x in statement.args if shape_of(x)[1:]]
    # Converting a matrix would cost more than its product with a vector.
    is_plain = ranks[0] >= 2 or (ranks == [1, 2] and all(dtype_of(x) == dtype for x in matrices))
    return is_plain and not is_short and dtype.char in "fdFD"


class _Expander(Rewriter):
    def __init__(
        self, out: Builder, read_rule: RuleReader, blas: bool, decisive: Container[Statement]
    ) -> None:
        super().__init__(out)
        self.read, self.blas, self.decisive = read_rule, blas, decisive
        self.open: list[object] = []  # the primitives whose forms are being expanded
        self.is_last = self.takes_ties = False

    def visit(self, statement: Statement) -> None:
        op, args = statement.op, self.values(statement.args)
        if is_search(op) != self.is_last and not (self.is_last and self.open):
            self.keep(statement)
        elif op is control.FOR and (
            statement.attrs.get("backwards") or identity(args[2]) != identity(1)
        ):
            self.recount(statement)
        elif op is control.ROUTINE and not any(s.op is control.RECURSE for s in statement.walk()):
            self.bind(statement.blocks[0].params, args)
            self.bind(statement.results, self.inline(statement.blocks[0]))
        elif op is verbatim.throw:  # Python makes the exception when it runs the function again
            verbatim.raise_error(self.out, Exception)
        elif op is control.ATTEMPT:  # if it would raise, the real run bails out
            self.bind(statement.results, [0, None][: len(statement.results)])
        elif "m" in statement.attrs.get("pattern", ""):
            self.unmask(statement, args)
        elif (
            self.blas
            and statement in self.decisive
            and (ordered := faithful.replacement(statement))
        ):
            self.keep(statement).op = ordered
        elif self.takes_ties and isinstance(op, Function) and op.bails_on_ties(**statement.attrs):
            self.keep(statement)
        elif op is matmul:
            self.product(statement, args)
        elif op is arrays.total and (total := short_sums.written_out(self.out, statement, args[0])):
            self.bind(statement.results, [total])
        elif isinstance(op, Primitive) and op.native and op not in self.open:
            self.expand(statement, op.native, args)
        elif op is indexing.store and "tape" in statement.attrs and is_array(args[1]):
            self.keep(statement)
            if args[1].definition and not args[1].mutable:  # its place on the tape is its only home
                home = self.cloned([statement.args[1]])
                self.out.add(indexing.load, [args[0], *args[2:]], home, attrs=statement.attrs)
        else:
            self.keep(statement)

    def translated(
        self, rule: Any, args: Sequence[Operand], attrs: Any, role: Role = Role.PRIMAL
    ) -> list[Operand]:
        """Read a rule, and expand what it emits in turn."""
        with self.out.block() as block, self.out.acting(role):
            result = self.read(self.out, rule, args, attrs)
            block.yields = list(result) if isinstance(result, tuple) else [result]
        return self.inline(block)

    def expand(self, statement: Statement, rule: Any, args: Sequence[Operand]) -> None:
        self.open.append(statement.op)
        attrs = {} if isinstance(statement.op, Elementwise) else statement.attrs
        self.bind(statement.results, self.translated(rule, args, attrs))
        self.open.pop()

    def product(self, statement: Statement, args: Sequence[Operand]) -> None:
        if not (self.blas and _suits_blas(statement)):
            self.expand(statement, _multiply_and_sum, args)
        elif matmul not in self.open and arrays.may_drift(statement):
            self.expand(statement, _product_without_drift, args)
        else:
            self.keep(statement)

    def unmask(self, statement: Statement, args: list[Operand]) -> None:
        out, op, pattern = self.out, statement.op, statement.attrs["pattern"]
        is_store = isinstance(op, indexing.Store)
        first = statement.attrs.get("rank", 1 + is_store)
        dims = list(args[:first] if op is indexing.last_writes else out.shape(args[0]))
        if (
            pattern == "m"
            and op is indexing.store
            and not is_array(args[1])
            and shape_of(args[2]) == shape_of(args[0])
        ):
            out.emit(op, args[0], out.emit(ops.where, args[2], args[1], args[0]), pattern="")
            return
        letters, operands = "", []
        for letter, given in indexing.items(pattern, args[first:]):
            if letter == "m":
                axis, rank = len(letters.replace("n", "")), len(shape_of(given[0]))
                letter, given = (
                    "a" * rank,
                    self.translated(_positions, [given[0], *dims[axis : axis + rank]], {}),
                )
            letters += letter
            operands += given
        with out.block() as block:
            results = self.cloned(statement.results)
            self.restate(statement, args[:first] + operands, results).attrs = {
                **statement.attrs,
                "pattern": letters,
            }
            block.yields = list(results)
        self.bind(statement.results, self.inline(block))

    def recount(self, loop: Statement) -> None:
        out, (body,) = self.out, loop.blocks
        start, stop, step, *firsts = self.values(loop.args)
        (count,) = self.translated(_trip_count, [start, stop, step], {}, Role.PARTIAL)
        trip = Var(Scalar(INT64, size=sizes.unknown(0)), hint="trip")
        with out.acting(Role.PARTIAL):
            if loop.attrs.get("backwards"):
                start = out.emit(
                    ops.add, start, out.emit(ops.multiply, out.emit(ops.subtract, count, 1), step)
                )
                step = out.emit(ops.negative, step) if isinstance(step, Var) else -step
        with out.block([trip, *self.cloned(body.params[1:])]) as new:
            with out.acting(Role.PARTIAL):
                index = self.cloned(body.params[:1])
                if identity(step) == identity(-1):
                    out.add(ops.subtract, [start, trip], index)
                else:
                    out.add(ops.add, [start, out.emit(ops.multiply, trip, step)], index)
            new.yields = self.inline(body)
        results = self.cloned(loop.results)
        attrs = {"by_blocks": isinstance(step, Var) or abs(step) > _LONG_STEP}
        out.add(control.FOR, [0, count, 1, *firsts], results, [new], attrs)
