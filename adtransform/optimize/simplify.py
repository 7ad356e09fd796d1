"""Fold constants, reuse common subexpressions, and drop control flow that decides nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import (
    Aliasing,
    Attrs,
    Block,
    Effect,
    Op,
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
from adtransform.ir.types import FLOAT64
from adtransform.optimize import algebra
from adtransform.primitives import arithmetic, arrays, indexing, lists
from adtransform.primitives.base import Primitive
from adtransform.primitives.elementwise import MATH


def simplify(function: Block) -> Block:
    Aliases(function)  # marks the values that are written
    simplifier = _Simplifier(function)
    out, owners = simplifier.out, dict[Var, Operand]()
    results = simplifier.inline(function)
    for position, (was, now) in enumerate(zip(function.yields, results)):
        # Results that turn out to be equal must still be arrays of their own.
        if is_array(now) and now.definition and owners.setdefault(now, was) is not was:
            out.role = now.definition.role
            results[position] = out.add(arrays.snapshot, [now], [was.clone()]).result
    return out.finish(results)


class _FoldingBuilder(Builder):
    """Simplifies the statements that a simplification itself makes."""

    def __init__(self, params: Sequence[Var]) -> None:
        super().__init__(params)
        self.may_reuse = True
        self.epoch = 0  # changes whenever memory may have

    def emit(self, op: Op, *args: Operand, **attrs: Any) -> Any:
        results = [Var(type_) for type_ in op.infer(args, attrs)]
        draft = Statement(op, list(args), attrs, results, (), self.location, self.role, False)
        return self.folded(draft, args)

    def folded(self, statement: Statement, args: Sequence[Operand]) -> Operand:
        op, result = statement.op, statement.result
        is_view = op.aliasing is Aliasing.VIEW and is_array(result) and op is not arrays.reshape
        # Memory that is written must stay its own, and so must whatever replaces it.
        reusable = self.may_reuse and (is_view or not result.mutable)
        may_reuse, self.may_reuse = self.may_reuse, reusable
        simpler = algebra.simplified(self, statement, args)
        self.may_reuse = may_reuse
        if simpler is not None:
            return simpler
        # One array of zeros that served as a value and as a tangent would join their alias classes.
        reusable &= not isinstance(op, arrays.Allocate | arrays.AllocateLike)
        reads_memory = op is not DIM and not is_view and any(v.mutable for v in variables(args))
        key = (op, *map(identity, args), _frozen(statement.attrs), reads_memory and self.epoch)
        earlier = self.recall(key) if reusable else None
        if earlier:
            earlier.definition.checked |= statement.checked
            return earlier
        new = result.clone()
        self.add(op, args, [new], attrs=statement.attrs, checked=statement.checked)
        if reusable:
            self.remember(key, new)
        return new


def _without_float(operand: Operand) -> Operand:
    """`math` functions convert their arguments themselves."""
    conversion = defined_by(operand, arrays.cast)
    is_plain = conversion and not is_array(conversion.args[0]) and dtype_of(operand) == FLOAT64
    return conversion.args[0] if conversion and is_plain else operand


def _frozen(attrs: Attrs) -> tuple[tuple[str, object], ...]:
    # A dtype's repr is worked out in Python.
    return tuple([(k, (v,) if isinstance(v, np.dtype) else repr(v)) for k, v in attrs.items()])


def _passes_through(operand: Operand, param: Var) -> bool:
    """Whether `operand` is always just `param`."""
    pending, seen = [(operand, param)], set()
    while pending:
        operand, param = pending.pop()
        if operand is param or (identity(operand), param) in seen:
            continue
        seen.add((identity(operand), param))
        statement = operand.definition if isinstance(operand, Var) else None
        if statement is None or statement.op not in (control.IF, *control.LOOPS):
            return False
        position = statement.results.index(operand)
        if statement.op is control.IF:
            pending += [(arm.yields[position], param) for arm in statement.blocks]
        else:
            first, inner, following, _ = list(control.carried(statement))[position]
            pending += [(following, inner), (first, param)]
    return True


class _Simplifier(Rewriter):
    out: _FoldingBuilder

    def __init__(self, function: Block) -> None:
        super().__init__(_FoldingBuilder(function.params))

    def visit(self, statement: Statement) -> None:
        op, out = statement.op, self.out
        is_pure = isinstance(op, Primitive) and op.effect is Effect.NONE
        if op is control.IF:
            self.branch(statement)
        elif op is control.ATTEMPT:  # what was harmless earlier may raise under np.errstate now
            may_reuse, out.may_reuse = out.may_reuse, False
            self.keep(statement)
            out.may_reuse, out.epoch = may_reuse, out.epoch + 1
        elif op in control.LOOPS:
            self.loop(statement)
        elif is_pure and len(statement.results) == 1 and op is not lists.new_list:
            args, before = self.values(statement.args), len(out.current.statements)
            if statement.attrs.get("style") == MATH:
                args = list(map(_without_float, args))
            result = out.folded(statement, args)
            if statement.result.mutable and isinstance(result, Var):
                result.mutable = True
            # A name that the user gave belongs on a line that this statement made.
            is_new = (
                isinstance(result, Var) and result.definition in out.current.statements[before:]
            )
            if is_new or (statement.role is not Role.PRIMAL and self.is_generated(result)):
                self.bind(statement.results, [result])
            else:
                self.env[statement.result] = result
        else:
            out.epoch += bool(statement.blocks)
            if isinstance(op, indexing.Store) and statement.role is not Role.PRIMAL:
                self.store(statement)
            else:
                self.keep(statement)
            out.epoch += not is_pure

    @staticmethod
    def is_generated(value: Operand) -> bool:
        definition = value.definition if isinstance(value, Var) else None
        return bool(definition and definition.role in (Role.TANGENT, Role.ADJOINT))

    def store(self, statement: Statement) -> None:
        array, value, *index = self.values(statement.args)
        subtract = statement.attrs.get("subtract", False)
        adds = statement.op is indexing.accumulate
        while inner := algebra.source(value, arrays.broadcast, *[arithmetic.negative] * adds):
            subtract ^= inner.op is arithmetic.negative
            value = inner.args[0]
        if adds and self.is_untouched_zeros(array) and dtype_of(value) == dtype_of(array):
            whole = algebra.as_whole(self.out, array, value, statement.attrs["pattern"], index)
            if whole is not None:
                whole = self.out.emit(arithmetic.negative, whole) if subtract else whole
                self.out.add(arrays.snapshot, [whole], self.cloned(statement.args[:1]))
                return
        if not (adds and algebra.is_literal(value, 0)):
            new = self.restate(statement, [array, value, *index], [])
            new.attrs = {**new.attrs, "subtract": subtract} if adds else new.attrs

    def is_untouched_zeros(self, array: Var) -> bool:
        """Whether nothing has used this new array of zeros, in the few statements since."""
        recent = self.out.current.statements[-40:]
        made = defined_by(array, arrays.zeros)
        if made not in recent:
            return False
        return array not in Block(statements=recent[recent.index(made) + 1 :]).free_variables()

    def branch(self, statement: Statement) -> None:
        out, condition = self.out, self.value(statement.args[0])
        known = out.recall(("truth", condition)) if isinstance(condition, Var) else bool(condition)
        if known is not None:
            self.bind(statement.results, self.inline(statement.blocks[0 if known else 1]))
            return
        arms = []
        for arm, truth in zip(statement.blocks, (True, False)):
            with out.block() as new:
                out.remember(("truth", condition), truth)
                new.yields = self.inline(arm)
            arms.append(new)
        kept = []
        for k, (result, a, b) in enumerate(zip(statement.results, *(arm.yields for arm in arms))):
            is_test = not shape_of(condition) and dtype_of(condition).kind == "b"
            if identity(a) == identity(b):
                self.env[result] = a
            elif a is True and b is False and is_test:
                self.env[result] = condition
            elif a is False and b is True:
                self.env[result] = out.emit(arithmetic.logical_not, condition)
            else:
                kept.append(k)
        for arm in arms:
            arm.yields = [arm.yields[k] for k in kept]
        results = self.cloned([statement.results[k] for k in kept])
        control.keep_results(self.restate(statement, [condition], results, arms), kept)

    def loop(self, statement: Statement) -> None:
        skipped_args, skipped_params, _ = control.fixed_counts(statement.op)
        (body,) = statement.blocks
        args = self.values(statement.args[:skipped_args])
        params, yields, results = body.params[:skipped_params], body.yields[:1], []
        for first, param, following, last in control.carried(statement):
            if _passes_through(following, param) or identity(following) == identity(first):
                self.env[param] = self.env[last] = self.value(first)
            else:
                args.append(self.value(first))
                params.append(param)
                yields.append(following)
                results.append(last)
        self.out.epoch += 1
        new = self.nested(Block(params, body.statements, yields))
        self.restate(statement, args, self.cloned(results), [new])
