"""Give each loop whose iterations are independent a version in lanes, and keep it where it pays."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.flatten import Slot, counted_loop, repeat_while, when
from adtransform.ir.nodes import Block, Operand, Role, Statement, Symbol, Var, dtype_of, variables
from adtransform.ir.types import BOOL, PY_BOOL, PY_INT, ListOf, Scalar
from adtransform.lower import machine, scalars, vector_forms
from adtransform.lower.lanes.costs import Costs
from adtransform.lower.lanes.divergence import Divergence, private_memory
from adtransform.lower.machine import Machine
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists

_FEWEST_TRIPS = 4
_MOST_PRIVATE_ELEMENTS = 1 << 21  # in all lanes together
_LARGEST_BODY = 1200  # statements; it cannot be split for compiling
_ON_MEMORY = (machine.allocate, machine.read, machine.write, machine.add_to, machine.clear)
_OTHERS = (control.IF, *control.LOOPS, machine.require, machine.require_within)


def _has_a_form(statement: Statement) -> bool:
    op = statement.op
    if isinstance(op, lists.ListOp):
        items = statement.result if op is lists.new_list else statement.args[0]
        return isinstance(items.type, ListOf) and isinstance(items.type.element, Scalar)
    if op is machine.formula:
        return not any(is_reference(x) or isinstance(x, Symbol) for x in statement.args)
    return machine.is_arithmetic(statement) or op in (*_ON_MEMORY, *_OTHERS)


def _is_candidate(loop: Statement) -> bool:
    if "has_free_iterations" not in loop.attrs:
        return False
    inner, (start, stop) = list(loop.blocks[0].walk()), loop.args[:2]
    written = {s.args[0] for s in inner if s.op is lists.append}
    used = {x for s in inner for x in variables(s.args) if isinstance(x.type, ListOf)}
    return (
        (bool(variables([start, stop])) or stop - start >= _FEWEST_TRIPS)
        and len(inner) <= _LARGEST_BODY
        and all(map(_has_a_form, inner))
        and used <= written
        and not any(isinstance(v.type, ListOf) for _, v in control.flows(loop.blocks[0]))
    )


def add_versions(function: Block, lanes: int) -> None:
    """Put each such loop in a branch, whose first arm is a copy for `settle` to put in lanes."""
    for block in function.with_inner_blocks():
        for position, loop in enumerate(block.statements):
            if _is_candidate(loop):
                copies = [Rewriter(Builder()).keep(loop) for _ in range(2)]
                for each in copies[0].walk():
                    if each is copies[0] or each.op is machine.allocate:
                        each.attrs = {**each.attrs, "lanes": lanes}
                arms = [Block([], [copy], [*copy.results]) for copy in copies]
                out = machine.generated()
                out.location = loop.location
                attrs = {"has_versions": True}
                block.statements[position] = out.add(control.IF, [True], loop.results, arms, attrs)


def settle(out: Machine, branch: Statement, aliases: Aliases) -> None:
    """Emit the second arm, or a choice of both. Requires that invariants have left their loops."""
    wide, plain = branch.blocks
    *hoisted, loop = wide.statements
    (body,), lanes, own = loop.blocks, loop.attrs["lanes"], Aliases(wide, aliases)
    varying = Divergence(body, own, private_memory(wide, own), body.params)
    if (
        any(map(is_reference, varying.varying))
        or any(map(varying.is_private, wide.free_variables()))
        or (pays := Costs(out, wide, plain, varying).lanes_pay()) is False
    ):
        for statement in plain.statements:
            out.append(statement)
        for value, result in zip(plain.yields, branch.results):
            out.add(
                machine.convert,
                [value, dtype_of(result).type],
                [result],
                attrs={"type": result.type},
            )
        return
    buffers = [statement for statement in hoisted if statement.op is machine.allocate]
    for statement in hoisted:
        if statement not in buffers:
            out.append(statement)
    trips = out.do(ops.subtract, loop.args[1], loop.args[0])
    suits = out.do(ops.greater_equal, trips, _FEWEST_TRIPS)
    memory = out.sum(*(out.smaller(s.args[0], _MOST_PRIVATE_ELEMENTS) for s in buffers))
    fits = out.do(ops.less_equal, memory, _MOST_PRIVATE_ELEMENTS // lanes)
    condition = out.do(ops.bitwise_and, out.do(ops.bitwise_and, suits, fits), pays)
    with out.block() as grouped:
        for statement in buffers:
            out.append(statement)
        grouped.yields = _Grouper(out, varying).groups(loop)
    out.add(control.IF, [condition], branch.results, [grouped, plain])


class _Grouper(Rewriter):
    out: Machine

    def __init__(self, out: Machine, varying: Divergence) -> None:
        super().__init__(out)
        self.varying = varying

    def groups(self, loop: Statement) -> list[Operand]:
        """The loop's variables are sums, and the flag of failure. Each lane starts them anew."""
        out, (body,), (start, stop, _, *firsts) = self.out, loop.blocks, loop.args
        lanes, zeros = loop.attrs["lanes"], [scalars.converted(out, 0, dtype_of(x)) for x in firsts]
        group, totals = Var(PY_INT, hint="group"), [param.clone() for param in body.params[1:]]
        with out.block([group, *totals]) as new:
            counter = out.sum(group, out.emit(machine.lane, type=PY_INT))
            parts = [Slot(total.type, zero) for total, zero in zip(totals, zeros)]
            is_due = out.do(ops.less, counter, stop)
            when(out, is_due, parts, functools.partial(self.step, body, [counter], parts))
            out.current.statements[-1].attrs = {"is_whole_group": True}
            new.yields = [True]
            for total, part in zip(totals, parts):
                term = out.emit(machine.over_lanes, part.value, type=total.type)
                combine = ops.bitwise_or if dtype_of(total) == BOOL else ops.add
                new.yields.append(scalars.apply(out, combine, [total, term], dtype_of(total)))
        results = self.cloned(loop.results)
        out.add(control.FOR, [start, stop, lanes, *firsts], results, [new], {"lanes": lanes})
        return [*results]

    def step(
        self,
        body: Block,
        counter: Sequence[Operand],
        slots: Sequence[Slot],
        going: Slot | None = None,
    ) -> None:
        self.env.update(zip(body.params, [*counter, *(slot.value for slot in slots)]))
        goes_on, *values = self.inline(body)
        for slot, value in zip([*slots, *filter(None, [going])], [*values, goes_on]):
            slot.value = value

    def visit(self, statement: Statement) -> None:
        out, op, args = self.out, statement.op, self.values(statement.args)
        if op in control.LOOPS and self.varying.diverges(statement):
            self.in_step(statement, args)
        elif op is machine.clear:
            self.clear(statement, *args)
        elif vector_forms.exists(out, statement):
            value, is_out_of_range = vector_forms.emit(out, statement, args)
            out.require(out.do(ops.logical_not, is_out_of_range))
            self.bind(statement.results, [value])
        else:
            new = self.keep(statement)
            new.attrs = {key: value for key, value in new.attrs.items() if key != "is_independent"}

    def clear(self, statement: Statement, buffer: Var, start: Operand, stop: Operand) -> None:
        out, count = self.out, self.out.do(ops.subtract, stop, start)

        def write(k: Operand) -> None:
            out.emit(machine.write, buffer, dtype_of(buffer).type(0), out.sum(start, k))

        if not any(arg in self.varying for arg in statement.args[1:]):
            counted_loop(out, count, [], write)
            return
        k = Slot(PY_INT, 0)

        def step() -> None:
            when(out, out.do(ops.less, k.value, count), [], lambda: write(k.value))
            k.value = out.sum(k.value, 1)

        repeat_while(out, lambda: self.in_any(out.do(ops.less, k.value, count)), [k], step)

    def in_any(self, condition: Operand) -> Operand:
        return self.out.emit(machine.in_any_lane, condition, type=PY_BOOL)

    def in_step(self, loop: Statement, args: Sequence[Operand]) -> None:
        """Lanes that have left the loop idle until all have."""
        out, (body,), is_counted = self.out, loop.blocks, loop.op is control.FOR
        firsts = args[control.fixed_counts(loop.op)[0] :]
        slots = [Slot(v.type, first, v.name) for v, first in zip(loop.results, firsts)]
        going = Slot(PY_BOOL, out.do(ops.less, *args[:2]) if is_counted else args[0])
        counter = [Slot(PY_INT, args[0])] * is_counted

        def step() -> None:
            count = [each.value for each in counter]
            when(out, going.value, [*slots, going], lambda: self.step(body, count, slots, going))
            for each in counter:
                each.value = out.sum(each.value, 1)
                going.value = out.do(
                    ops.bitwise_and, going.value, out.do(ops.less, each.value, args[1])
                )

        with out.acting(Role.PARTIAL):
            repeat_while(out, lambda: self.in_any(going.value), [*slots, going, *counter], step)
        self.bind(loop.results, [slot.value for slot in slots])
