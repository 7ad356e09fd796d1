"""The forward sweep of reverse mode, before and after the reverse sweep is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.autodiff.cotangents import Cotangents
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    shape_of,
)
from adtransform.ir.types import INT64, PY_INT, Scalar
from adtransform.primitives import arithmetic, arrays, lists
from adtransform.primitives.elementwise import Elementwise


class Preparer(Rewriter):
    """Saves operands that will be overwritten, and reads off each tangent array's shape."""

    def __init__(self, block: Block, tangents: list[Var], aliases: Aliases) -> None:
        super().__init__(Builder(block.params))
        self.aliases = aliases
        self.is_linear = Activity(block, aliases, tangents).is_varied
        self.dims: dict[Var, tuple[Operand, ...]] = {}
        for var in block.free_variables():
            self.out.offer_sizes(var)

    def measure(self, values: Sequence[Var]) -> None:
        with self.out.acting(Role.PARTIAL):
            for var in values:
                if is_array(var) and self.is_linear(var):
                    self.derive_lengths(self.value(var))
                    self.dims[self.value(var)] = self.out.shape(self.value(var))

    def derive_lengths(self, tangent: Var) -> None:
        """Work out broadcast lengths, or the tangent would be computed only to be measured."""
        out, made, shape = self.out, tangent.definition, shape_of(tangent)
        if made is None or not isinstance(made.op, Elementwise):
            return
        for axis in range(-len(shape), 0):
            if (out.provider(shape[axis]) or [None])[0] is not tangent:
                continue
            reaching = [arg for arg in made.args if len(shape_of(arg)) >= -axis]
            length, *others = (out.dim(arg, axis) for arg in reaching)
            for other in others:
                is_single = out.emit(arithmetic.equal, length, 1)
                length = out.add(arithmetic.where, [is_single, other, length], [Var(PY_INT)]).result
            if others:
                length.type = Scalar(INT64, size=shape[axis])
                out.scopes[-1].providers[shape[axis]] = length, None

    def inline(self, block: Block) -> list[Operand]:
        self.measure(block.params)
        return super().inline(block)

    def visit(self, statement: Statement) -> None:
        args, overwritten = statement.args, self.aliases.overwritten_after
        if statement.op is control.CUSTOM:
            self.keep_whole(statement)
        elif statement.op is control.LINEAR:
            captured = [v for v in statement.blocks[0].free_variables() if is_array(v)]
            with self.replacing({v: self.saved(v) for v in captured if overwritten(statement, v)}):
                self.keep(statement)
        elif control.is_control(statement) or not any(
            map(self.is_linear, data_operands(statement))
        ):
            self.keep(statement)
        else:
            operands = [
                self.saved(arg)
                if is_array(arg) and not self.is_linear(arg) and overwritten(statement, arg)
                else self.value(arg)
                for arg in args
            ]
            self.restate(statement, operands, self.cloned(statement.results)).checked = False
        self.measure(statement.results)

    def saved(self, array: Var) -> Operand:
        with self.out.acting(Role.PARTIAL):
            saved = self.out.emit(arrays.snapshot, self.value(array))
        saved.hint = array.name or array.hint
        return saved


class Finisher(Rewriter):
    """Strips the tangent arithmetic from the forward sweep, leaving shadows full of zeros."""

    def __init__(self, out: Builder, state: Cotangents) -> None:
        super().__init__(out)
        self.state = state

    def visit(self, statement: Statement) -> None:
        op, args, state = statement.op, statement.args, self.state
        if "reads" in statement.attrs:  # it runs again, on values that the reverse sweep supplies
            attrs = dict(statement.attrs)
            with self.replacing({old: self.value(new) for old, new in attrs.pop("reads").items()}):
                self.keep(statement).attrs = attrs
        elif op is control.CUSTOM:
            self.keep_whole(statement)
        elif op is control.LINEAR:
            self.bind(statement.results, self.values(args[len(args) - len(statement.results) :]))
        elif statement.role is Role.ADJOINT or control.is_control(statement):
            self.keep(statement)
        elif op.effect is Effect.WRITE and state.is_linear(args[0]):
            holds_numbers = op in (lists.append, lists.put) and not state.aliases.is_memory(args[1])
            if holds_numbers and op is lists.append:
                self.restate(statement, [self.value(args[0]), 0.0], [])
            elif isinstance(op, lists.ListOp) and not holds_numbers:
                self.keep(statement)
        else:
            new = self.keep(statement)
            is_pointer = op.aliasing is Aliasing.VIEW or isinstance(op, lists.ListOp)
            if is_pointer or op is arrays.zeros_like:
                return
            for old, result in zip(statement.results, new.results):
                if state.is_linear(old) and state.has_forward_shadow(old):
                    dims = self.out.shape(result)
                    self.bind([old], [self.out.emit(arrays.zeros, *dims, dtype=dtype_of(old))])


def twin(statement: Statement) -> Statement:
    """A copy that shares the original's variables, to stay as it is while that is reversed."""
    blocks = [Block([*b.params], [*map(twin, b.statements)], [*b.yields]) for b in statement.blocks]
    return replace(statement, args=[*statement.args], results=[*statement.results], blocks=blocks)
