"""Forward mode: beside each active value, compute its tangent.

    y = sin(x)              y = sin(x);  d_y = cos(x) * d_x
    a[i] = y         =>     a[i] = y;    d_a[i] = d_y

Memory that is written gets a shadow, on which every view and every write is repeated. Reverse
mode starts from this output and transposes it, so each rule is written once.

Requires: the block holds no FORWARD or REVERSE.
Ensures: the result takes (*point, *tangents) and yields (*values, *tangents).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.analysis.escapes import escape, verify_routes
from adtransform.autodiff import calls, custom
from adtransform.autodiff.naming import derivative_variable, name_derivative
from adtransform.errors import DifferentiationError
from adtransform.ir import control, types, units
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    UNDEFINED,
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    next_serial,
    numeric_type,
    shape_of,
    type_of,
    variables,
)
from adtransform.ir.types import Array, DType, Flavor, ListOf, Opaque, Scalar, Type
from adtransform.primitives import arithmetic, arrays, indexing, lists, verbatim
from adtransform.primitives.base import Linearity, Primitive, RuleReader, rule_for
from adtransform.primitives.elementwise import Elementwise


def linearize(
    block: Block,
    outputs: int,
    outer: Aliases,
    read_rule: RuleReader,
    reverse: bool,
    finish: calls.Finish,
) -> Block:
    tangents = [derivative_variable(param) for param in block.params]
    out = Builder(block.params + tangents)
    differentiated = Block(block.params, block.statements, block.yields[:outputs])
    linearizer = Linearizer(out, differentiated, Aliases(block, outer), read_rule)
    linearizer.tangents_first, linearizer.finish = not reverse, finish
    linearizer.start(block, tangents)
    values = linearizer.inline(block)
    linear = out.finish(values + linearizer.dense(differentiated.yields))
    primal = Block(block.params, linear.statements, values[:outputs])
    verify_routes(primal, block.params, outer, linearizer.from_rules)
    return linear


class Linearizer(Rewriter):
    tangents_first = False
    finish: calls.Finish

    def __init__(self, out: Builder, block: Block, aliases: Aliases, read: RuleReader) -> None:
        super().__init__(out)
        self.aliases, self.read = aliases, read
        self.activity = Activity(block, aliases, block.params)
        self.tangent: dict[Var, Operand] = {}
        self.from_rules: set[Statement] = set()  # the user's own rules answer for these
        self.routines: dict[control.Label, tuple[list[int], list[int]]] = {}
        self.calls = [statement for statement in block.walk() if statement.op is units.CALL]
        # Whether a reshape copies depends on the layout, so these shadows must match it.
        self.reshaped = {aliases.root(s.result) for s in block.walk() if s.op is arrays.reshape}

    def start(self, block: Block, tangents: Sequence[Var]) -> None:
        free = block.free_variables()
        for var in free:
            self.out.offer_sizes(var)
        with self.out.acting(Role.TANGENT):
            for param, tangent in zip(block.params, tangents):
                self.define(param, tangent)
            shadowed = [var for var in free if self.is_active(var)]
            roots = {self.aliases.root(var) for var in shadowed if is_array(var)}
            if len(roots) < len(shadowed):
                writes = [w for v in shadowed for w in self.aliases.writes.get(v, ())]
                raise DifferentiationError(
                    "this writes a differentiated value to a list or view from outside",
                    writes[0].location if writes else None,
                    "Pass it as an argument, or create it inside the function.",
                )
            for var in shadowed:
                self.define(var, None)

    def is_active(self, operand: Operand) -> bool:
        return self.activity.is_active(operand) and not isinstance(operand.type, Opaque)

    def active(self, operands: Sequence[Operand]) -> list[int]:
        return [k for k, operand in enumerate(operands) if self.is_active(operand)]

    def tangent_of(self, operand: Operand) -> Operand:
        """None stands for zero."""
        return self.tangent.get(operand) if isinstance(operand, Var) else None

    def dense(self, operands: Sequence[Operand]) -> list[Operand]:
        with self.out.acting(Role.TANGENT):
            return [self._dense(operand) for operand in operands]

    def _dense(self, operand: Operand) -> Operand:
        tangent = self.tangent_of(operand)
        if tangent is not None:
            return tangent
        return arrays.zero_like(self.out, self.value(operand)) if is_array(operand) else 0.0

    def visit(self, statement: Statement) -> None:
        op = statement.op
        if op is control.CUSTOM and self.active(statement.results):
            self.custom(statement)
        elif op is control.IF or op in control.REPEATING or op is control.RECURSE:
            self.region(statement)
        elif op is units.CALL and self.active(statement.results):
            self.call(statement)
        elif isinstance(op, verbatim.Verbatim):
            self.verbatim(statement)
        elif control.is_control(statement):
            self.keep_whole(statement)
        else:
            self.primitive(statement)

    def region(self, statement: Statement) -> None:
        skipped_args, skipped_params, skipped_yields = control.fixed_counts(statement.op)
        if statement.op is control.RECURSE:
            inward, outward = self.routines[statement.attrs["label"]]
        elif statement.op is control.IF:
            inward, outward = [], self.active(statement.results)
        else:
            (body,) = statement.blocks
            inward = outward = self.active(body.params[skipped_params:])
            if statement.op is control.ROUTINE:
                outward = self.active(body.yields)
                self.routines[statement.attrs["label"]] = inward, outward
        firsts = self.dense([statement.args[skipped_args + k] for k in inward])
        blocks = []
        for block in statement.blocks:
            tangents = self.derivatives([block.params[skipped_params + k] for k in inward])
            with self.out.block(self.cloned(block.params) + tangents) as new:
                given = self.inline(block)
                # Reverse mode may record any value, so none can be left undefined.
                pairs = zip(given[skipped_yields:], statement.results)
                given[skipped_yields:] = [
                    _stand_in(self.out, r.type) if v is UNDEFINED else v for v, r in pairs
                ]
                new.yields = given
                for k in outward:
                    value, kind = block.yields[skipped_yields + k], statement.results[k].type
                    new.yields += (
                        [_stand_in(self.out, kind)] if value is UNDEFINED else self.dense([value])
                    )
            blocks.append(new)
        results = self.cloned(statement.results)
        tangents = self.derivatives([statement.results[k] for k in outward])
        args = self.values(statement.args) + firsts
        self.restate(statement, args, results + tangents, blocks)

    def derivatives(self, primals: Sequence[Var]) -> list[Var]:
        tangents = [derivative_variable(var) for var in primals]
        self.tangent.update(zip(primals, tangents))
        return tangents

    def call(self, statement: Statement) -> None:
        out, unit, given = self.out, statement.args[0], statement.args[1:]
        # One derivative serves all calls, so it is for whatever is active in any.
        alike = [each for each in self.calls if each.args[0] is unit]
        inward = sorted({k for each in alike for k in self.active(each.args[1:])})
        outward = sorted({k for each in alike for k in self.active(each.results)})
        mode = control.FORWARD if self.tangents_first else control.REVERSE
        derivative = calls.derived(unit, mode, inward, outward, self.finish)
        args, tangents = self.values(given), self.dense([given[k] for k in inward])
        slopes = [derivative_variable(statement.results[k]) for k in outward]
        if mode is control.FORWARD:
            results = self.cloned(statement.results) + slopes
            self.restate(statement, [derivative, *args, *tangents], results)
        else:
            results = self.keep(statement).results
            with (
                out.block([slope.clone() for slope in slopes]) as pullback,
                out.acting(Role.ADJOINT),
            ):
                pullback.yields = [
                    derivative_variable(Var(type_of(args[k]), hint=unit.block.params[k].name))
                    for k in inward
                ]
                out.add(units.CALL, [derivative, *args, *pullback.params], pullback.yields)
            with out.acting(Role.TANGENT):
                values = [results[k] for k in outward]
                out.add(control.LINEAR, [*tangents, *values], slopes, [pullback])
        with out.acting(Role.TANGENT):
            for k, slope in zip(outward, slopes):
                self.define(statement.results[k], slope, next_serial())

    def custom(self, statement: Statement) -> None:
        out, rule, count = self.out, statement.blocks[1], len(statement.results)
        if error := custom.refusal(statement, self.activity.is_varied):
            verbatim.refuse(out, error)
            self.keep_whole(statement)
            slopes: Sequence[Operand] = [None] * count
        else:
            inliner = custom.RuleInliner(out, rule, rule.params[len(statement.args) :])
            inliner.env = self.env
            inliner.bind(rule.params, self.values(statement.args) + self.dense(statement.args))
            mark = len(out.current.statements)
            given = inliner.inline(rule)
            self.from_rules.update(out.current.statements[mark:])
            values, slopes = given[:count], given[count:]
            for result, value in zip(statement.results, values):
                value = out.emit(arrays.snapshot, value) if is_array(value) else value
                self.bind([result], [value])
        with out.acting(Role.TANGENT):
            for result, slope in zip(statement.results, slopes):
                self.define(result, slope, next_serial())

    def verbatim(self, statement: Statement) -> None:
        refusal = escape(statement, self.activity)
        # Code that cannot keep the value runs first, so that an error of its own comes first.
        if refusal and statement.op is verbatim.invoke:
            verbatim.refuse(self.out, refusal)
        self.keep(statement)
        if refusal and statement.op is not verbatim.invoke:
            verbatim.refuse(self.out, refusal)
        self.check_sharing(statement)
        with self.out.acting(Role.TANGENT):
            for result in filter(self.is_active, statement.results):
                self.define(result, None)

    def check_sharing(self, statement: Statement) -> None:
        """Refuse writes to memory whose sharing the shadows could not mirror."""
        if statement.op.aliasing is not Aliasing.LOOSE or not isinstance(
            statement.op, verbatim.Verbatim
        ):
            return
        if statement.op is verbatim.assume:
            origin = statement.args[0].definition
            if not origin or not any(map(is_array, origin.args)):
                return
        elif not any(map(is_array, statement.args)):
            return
        for result in filter(self.is_active, statement.results):
            if is_array(result) and self.aliases.overwritten_after(statement, result):
                error = DifferentiationError(
                    "this result may share memory with its argument, and one of them is written",
                    statement.location,
                    "Take a copy of the result with .copy().",
                )
                verbatim.refuse(self.out, error)

    def primitive(self, statement: Statement) -> None:
        op, out = statement.op, self.out
        written = statement.args[:1] if op.effect is Effect.WRITE else []
        primal = self.keep(statement)
        if not self.active(statement.results + written):
            return
        statements, mark = out.current.statements, len(out.current.statements)
        since = next_serial()
        with out.acting(Role.TANGENT):
            is_view = op.aliasing is Aliasing.VIEW and self.aliases.is_memory(statement.result)
            if written or is_view or isinstance(op, lists.ListOp):
                self.mirror(statement, primal)
            else:
                for result, tangent in zip(
                    statement.results, self.differentiate(statement, primal)
                ):
                    # The tangent of `a + 1` is that of `a`, but it must not change when that does.
                    if is_array(tangent) and any(map(self.aliases.is_memory, statement.args)):
                        tangent = out.emit(arrays.snapshot, tangent)
                    self.define(result, tangent, since)
        # With the tangent first, `x = f(x)` needs no second name for the old x.
        later = statements[mark:]
        used = {v for s in later for inner in s.walk() for v in variables(inner.args)}
        if (
            self.tangents_first
            and not primal.checked
            and not written
            and used.isdisjoint(primal.results)
        ):
            statements[mark - 1 :] = [*later, primal]

    def mirror(self, statement: Statement, primal: Statement) -> None:
        """Repeat a view, a write or a list operation on the shadows."""
        args = list(primal.args)
        if args:
            args[0] = self.tangent[statement.args[0]]
        if isinstance(statement.op, indexing.Store) or statement.op in (lists.append, lists.put):
            args[1] = self.tangent_of(statement.args[1])
            if args[1] is None and statement.op is indexing.accumulate:
                return
            args[1] = 0.0 if args[1] is None else args[1]
        results = self.derivatives(statement.results)
        self.out.add(statement.op, args, results, attrs=statement.attrs)

    def differentiate(self, statement: Statement, primal: Statement) -> Sequence[Operand]:
        op, out, args = statement.op, self.out, primal.args
        assert isinstance(op, Primitive)
        data = data_operands(statement)
        tangents = {k: t for k, t in enumerate(map(self.tangent_of, data)) if t is not None}
        if not tangents:
            return [None] * len(statement.results)
        if op is arithmetic.subtract and list(tangents) == [1]:
            return [out.emit(arithmetic.negative, tangents[1])]
        passing = arithmetic.add, arithmetic.subtract, arithmetic.twin, arrays.loose_view
        if op in passing and len(tangents) == 1:
            return list(tangents.values())
        attrs = {} if op is arithmetic.where else statement.attrs
        if op is arrays.cast and not is_array(args[0]) and dtype_of(args[0]) == attrs["dtype"]:
            return [tangents[0]]
        if op.linearity is Linearity.JOINT:
            operands = [tangents.get(k, arg) for k, arg in enumerate(args)]
            for k, arg in enumerate(data):
                if k not in tangents and isinstance(op, Elementwise):
                    operands[k] = args[k] if arg is None else 0.0
                elif k not in tangents and rule_for(op.transpose, k):
                    operands[k] = self._dense(arg)
            return [out.emit(op, *operands, **attrs)]

        if op is arithmetic.multiply and args[0] is args[1]:
            with out.acting(Role.PARTIAL):
                slope = out.emit(op, 2.0, args[0])
            return [out.emit(op, tangents[0], slope)]

        result = primal.results[0] if len(primal.results) == 1 else tuple(primal.results)
        terms: list[Any] = []
        partials = None
        if isinstance(op, Elementwise) and op.partials:
            with out.acting(Role.PARTIAL):
                wide = [_widened(out, arg, dtype_of(result)) for arg in args]
                partials = self.read(out, op.partials, [result, *wide], {}, primal)
        for k, tangent in tangents.items():
            if op.linearity is Linearity.EACH:
                operands = [*args[:k], tangent, *args[k + 1 :]]
                terms.append(
                    out.emit(op, *operands, **({} if op is arithmetic.multiply else attrs))
                )
            elif partials and partials[k] is not None:
                term = out.emit(arithmetic.multiply, tangent, partials[k])
                drops_imaginary = dtype_of(term).kind == "c" != dtype_of(result).kind
                terms.append(out.emit(arithmetic.real, term) if drops_imaginary else term)
            elif found := rule_for(op.jvp, k):
                rule, leading = found
                options = {} if isinstance(op, Elementwise) else attrs
                terms.append(self.read(out, rule, [*leading, tangent, result, *args], options))
            else:
                verbatim.refuse(out, _no_rule(op, k, statement))
                return [None] * len(statement.results)
        columns = zip(*terms) if len(primal.results) > 1 else [terms]
        return [self.summed([term for term in column if term is not None]) for column in columns]

    def summed(self, terms: Sequence[Operand]) -> Operand:
        total = terms[0] if terms else None
        for term in terms[1:]:
            total = self.out.emit(arithmetic.add, total, term)
        return total

    def define(self, var: Var, tangent: Operand, since: int = 0) -> None:
        """Give `var` a tangent of its own shape and dtype, in its own memory if it needs that."""
        out, primal = self.out, self.value(var)
        if isinstance(var.type, ListOf) or not self.is_active(var):
            return
        is_memory = self.aliases.is_memory(var)
        if is_memory and self.aliases.root(var) in self.reshaped:
            shadow = out.emit(arrays.zeros_like, primal, dtype=dtype_of(var))
            if tangent is not None:
                out.emit(indexing.store, shadow, tangent, pattern="")
            tangent = shadow
        elif tangent is None:
            if not is_memory:
                return
            tangent = arrays.zero_like(out, primal)
        elif isinstance(var.type, Array):
            tangent = self.conformed(tangent, var, since)
            tangent = out.emit(arrays.snapshot, tangent) if is_memory else tangent
        elif is_array(tangent):
            tangent = out.emit(indexing.load, tangent, pattern="")
        name_derivative(tangent, var, since)
        self.tangent[var] = tangent

    def conformed(self, tangent: Operand, var: Var, since: int) -> Operand:
        out, shape, definition = self.out, shape_of(var), var.definition
        if not is_array(tangent) or shape_of(tangent) != shape:
            may_stretch = not definition or getattr(definition.op, "core_axes", 0) == 0
            if may_stretch or len(shape_of(tangent)) < len(shape) or tangent.serial < since:
                tangent = out.emit(arrays.broadcast, tangent, *out.shape(self.value(var)))
            else:
                tangent.type = types.Array(dtype_of(tangent), shape)
        if dtype_of(tangent) != dtype_of(var):
            tangent = out.emit(arrays.cast, tangent, dtype=dtype_of(var))
        return tangent


def _widened(out: Builder, operand: Operand, result: DType) -> Operand:
    """A slope of a small integer could wrap, and one of a narrow float would lose digits."""
    kind = numeric_type(operand)
    if isinstance(kind, Scalar) and kind.flavor is Flavor.PYTHON:
        return operand
    if kind.dtype.kind in "biu":
        wide = types.FLOAT64 if kind.dtype == np.uint64 else types.INT64
    else:
        wide = np.promote_types(kind.dtype, np.finfo(result).dtype)
    return operand if wide == kind.dtype else out.emit(arrays.cast, operand, dtype=wide)


def _stand_in(out: Builder, type_: Type) -> Operand:
    with out.acting(Role.PARTIAL):
        return arrays.stand_in(out, type_)


def _no_rule(op: Primitive, position: int, statement: Statement) -> DifferentiationError:
    return DifferentiationError(
        f"no derivative is known for {op.name} with respect to argument {position + 1}",
        statement.location,
        "Give it a rule with custom_jvp, or hold the argument constant with stop_gradient.",
    )
