"""Estimate rounding error as clad does: each assignment adds |adjoint * value| * unit round-off.

Every assigned value passes through an identity whose pullback also hands the model's estimate to
an extra input, one for each variable. The gradient in those inputs is the estimate.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Value, is_numeric
from adtransform.frontend.transforms.custom_rules import Leaves, linear_map, with_rule
from adtransform.frontend.transforms.replay import Traced
from adtransform.ir import control
from adtransform.ir.nodes import Aliasing, Block, Operand, Statement, Var, dtype_of, is_array
from adtransform.ir.types import PY_FLOAT
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import Num


def _total(model: Any, adjoint: Num, value: Num) -> Num:
    return float(np.sum(model(adjoint, value)))


def _is_float(value: Operand) -> bool:
    return isinstance(value, Var) and is_numeric(value) and dtype_of(value).kind == "f"


class _Taps:
    def __init__(self, cx: Context, model: Value) -> None:
        self.cx, self.model = cx, model
        self.errors: dict[str, Var] = {}

    def tapped(self, value: Var, name: str) -> Var:
        cx = self.cx

        def rule(values: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
            def transposed(adjoints: Leaves) -> Leaves:
                return [
                    adjoints[0],
                    cx.call_rule(_total, self.model, adjoints[0], values[0]),
                ]

            return values[:1], linear_map(cx, tangents, values[:1], transposed)

        error = self.errors.setdefault(name, Var(PY_FLOAT, f"{name}_error"))
        (result,) = with_rule(cx, [value, error], lambda values: values[:1], rule)
        return result

    def redefine(self, var: Var) -> Var:
        """Make `var` the tapped form of a new variable, which is returned."""
        raw = Var(var.type)
        statement = self.tapped(raw, var.name or "").definition
        assert statement
        statement.results, var.definition = [var], statement
        return raw

    def instrument(self, block: Block, inputs: bool = False) -> None:
        out = self.cx.out
        with out.block() as new:
            for position, param in enumerate(block.params if inputs else ()):
                if param.name and not is_array(param):
                    block.params[position] = self.redefine(param)
            for statement in block.statements:
                out.location = statement.location
                self.visit(statement)
        block.statements = new.statements

    def visit(self, statement: Statement) -> None:
        out, op, args = self.cx.out, statement.op, statement.args
        if op is control.IF or op in control.REPEATING:
            for inner in statement.blocks:
                self.instrument(inner)
        if isinstance(op, indexing.Store) and _is_float(args[0]) and (name := _variable(args[0])):
            pattern = statement.attrs["pattern"]
            if op is indexing.accumulate and indexing.is_basic(pattern):
                old = out.emit(indexing.load, args[0], *args[2:], pattern=pattern)
                args[1] = out.emit(
                    ops.subtract if statement.attrs.get("subtract") else ops.add, old, args[1]
                )
                statement.op, statement.attrs = indexing.store, {"pattern": pattern}
            if _is_float(args[1]):
                args[1] = self.tapped(out.emit(arrays.cast, args[1], dtype=dtype_of(args[0])), name)
        out.append(statement)
        computes = op.aliasing is Aliasing.FRESH and not control.is_control(statement)
        for position, result in enumerate(statement.results):
            if (
                computes
                and _is_float(result)
                and result.name
                and not isinstance(op, arrays.Allocate | arrays.AllocateLike)
            ):
                statement.results[position] = self.redefine(result)
                statement.results[position].definition = statement


def _variable(array: Var) -> str | None:
    source = array.definition
    is_view = source and source.op.aliasing is Aliasing.VIEW and array.name is None
    return _variable(source.args[0]) if source and is_view else array.name


def errors_by_variable(cx: Context, traced: Traced, model: Value) -> dict[str, Operand]:
    taps, location = _Taps(cx, model), cx.out.location
    taps.instrument(traced.block, inputs=True)
    cx.out.location = location
    traced.block.params += taps.errors.values()
    traced.point += [0.0] * len(taps.errors)
    adjoints = traced.differentiate(control.REVERSE, [1.0], sparse=False)[1]
    return dict(zip(taps.errors, adjoints[len(adjoints) - len(taps.errors) :]))
