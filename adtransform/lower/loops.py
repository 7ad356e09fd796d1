"""Put innermost loops in the form that LLVM vectorises.

Reverse mode scatters: d[i] += a; d[i + 1] += b. Each iteration then waits for the last one's
store. Carrying b to the next iteration leaves one store for each element, and sums into a fixed
element, such as d_p[0], stay in a register until the loop ends.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.flatten import Flattener, Slot, when
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import BOOL
from adtransform.lower import fission, helpers, hoisting, machine, overlaps, scalars, vector_forms
from adtransform.lower.hoisting import LinearForm, linear_form
from adtransform.lower.lanes import groups
from adtransform.lower.machine import Machine, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import Elementwise

_LONGEST_DELAY, _MANY_CALLS = 4, 3
_LANES, _FEWEST_TO_MASK = 8, 12  # doubles in the widest vector; operations in a loop


def optimize_loops(function: Block, out: Machine, lanes: int) -> Block:
    if lanes:
        groups.add_versions(function, lanes)
    _visit(function, out, Aliases(function), repeats=False)
    return function


def _visit(
    block: Block, out: Machine, aliases: Aliases, repeats: bool, in_lanes: bool = False
) -> None:
    with out.block() as new, out.acting(Role.PARTIAL):
        for statement in block.statements:
            is_wide = in_lanes or "lanes" in statement.attrs
            for inner in statement.blocks:
                is_fine = statement.op in control.LOOPS and not statement.attrs.get("by_blocks")
                _visit(inner, out, aliases, repeats or is_fine, is_wide)
            out.location = statement.location
            if statement.op in control.LOOPS and is_on("hoisting"):
                hoisting.hoist(out, statement, aliases)
                hoisting.alternate_buffers(out, statement)
            is_innermost = not any(
                s.op in (*control.REPEATING, control.RECURSE)
                for b in statement.blocks
                for s in b.walk()
            )
            if "has_versions" in statement.attrs:
                groups.settle(out, statement, aliases)
            elif (
                statement.op is control.FOR
                and not is_wide
                and is_innermost
                and statement.blocks[0].yields[0] is True
                and is_on("vectorising")
            ):
                statement.attrs = {**statement.attrs, "may_be_short": repeats}
                _emit_innermost(out, statement, aliases)
            else:
                out.append(statement)
    block.statements = new.statements


def _emit_innermost(out: Machine, loop: Statement, aliases: Aliases) -> None:
    plan = _Innermost(out, loop, aliases)
    may_copy = out.optimistic and not out.is_plain
    if may_copy and plan.has_costly_remainder() and is_on("remainders"):
        _emit_with_masked_remainder(out, loop, aliases)
        return
    may_copy = may_copy and is_on("overlaps")
    classes = overlaps.rows_of(loop, plan.accesses.values()) if may_copy else None
    if not classes or _Innermost(out, loop, aliases, is_apart=True).gains() <= plan.gains():
        _emit_plan(out, loop, aliases, is_apart=False)
        return
    condition, arms = overlaps.are_apart(out, loop, classes), []
    for is_apart in (True, False):
        copy = Rewriter(Builder()).keep(loop)
        with out.block() as arm:
            _emit_plan(out, copy, aliases, is_apart)
            arm.yields = [*copy.results]
        arms.append(arm)
    out.add(control.IF, [condition], loop.results, arms)


def _emit_with_masked_remainder(out: Machine, loop: Statement, aliases: Aliases) -> None:
    """Whole vectors, then one under a mask. LLVM would finish a row one element at a time."""
    whole, (start, stop) = Rewriter(Builder()).keep(loop), loop.args[:2]
    count = out.larger(out.do(ops.subtract, stop, start), 0)
    middle = out.sum(start, out.do(ops.bitwise_and, count, -_LANES))
    whole.args[1] = middle
    _emit_plan(out, whole, aliases, is_apart=False)
    loop.args = [middle, stop, 1, *whole.results]
    loop.attrs = {**loop.attrs, "is_remainder": True}
    _emit_plan(out, loop, aliases, is_apart=False)


def _emit_plan(out: Machine, loop: Statement, aliases: Aliases, is_apart: bool) -> None:
    plan = _Innermost(out, loop, aliases, is_apart)
    first = None
    if not plan.is_vectorised and not is_apart:
        first = fission.split_off_calls(out, loop, aliases, plan.has_vector_form)
    if first:
        _Innermost(out, first, aliases).emit()
        plan = _Innermost(out, loop, aliases)
    plan.emit()


def _is_extreme(statement: Statement) -> bool:
    return any(statement.args[-1] is helper for helper in (helpers.larger, helpers.smaller))


def _many_calls(body: Block) -> list[Statement]:
    """Calls of one function that do not wait for each other, so that inline forms can overlap."""
    after_a_call: set[Var] = set()
    calls: dict[str, list[Statement]] = defaultdict(list)
    for statement in body.statements:
        waits = not after_a_call.isdisjoint(variables(statement.args))
        is_call = statement.op.name in helpers.VECTOR_FORMS
        calls[statement.op.name] += [statement] * (is_call and not waits)
        after_a_call.update(statement.results * (waits or is_call))
    return [call for same in calls.values() if len(same) >= _MANY_CALLS for call in same]


class _Innermost(Flattener):
    out: Machine

    def __init__(
        self, out: Machine, loop: Statement, aliases: Aliases, is_apart: bool = False
    ) -> None:
        """`is_apart`: the loop runs only if its rows do not overlap; see overlaps.py."""
        super().__init__(out)
        self.loop, self.aliases, (self.body,) = loop, aliases, loop.blocks
        self.inside, self.counter = control.defined_in(self.body), self.body.params[0]
        self.accesses: dict[object, list[Statement]] = defaultdict(list)
        for statement in self.body.walk():
            if statement.op is machine.read or statement.op.effect is Effect.WRITE:
                self.accesses[aliases.root(statement.args[0])].append(statement)
        if is_apart and (classes := overlaps.rows_of(loop, self.accesses.values())):
            self.accesses = {row[0]: row for rows in classes for row in rows}
        self.uses = Counter(
            v
            for s in self.body.walk()
            for v in variables(s.args + [y for b in s.blocks for y in b.yields])
        )
        self.uses.update(variables(self.body.yields))
        self.slots: list[Slot] = []
        self.registers: dict[Statement, Slot] = {}
        self.delayed: dict[Statement, list[list[Statement]]] = {}  # by the last of each family
        self.delays: dict[Statement, list[Slot]] = {}
        self.first_touch: set[Statement] = set()
        self.sums = self.find_sums()
        for statements in self.accesses.values():
            if all(s.op is machine.add_to and s.args[0] not in self.inside for s in statements):
                self.plan_additions(statements)
        if is_apart:  # another row may add to the same elements
            self.first_touch.clear()
        self.is_vectorised = self.can_vectorise()
        self.side_by_side = _many_calls(self.body)
        self.out_of_range = self.slot(BOOL, False)

    def gains(self) -> int:
        """How many things this plan does that LLVM would not."""
        calls = self.is_vectorised and any(map(self.has_vector_form, self.body.walk()))
        return calls + sum(map(bool, self.delays.values()))

    def has_costly_remainder(self) -> bool:
        attrs = self.loop.attrs
        return (
            self.is_vectorised
            and "is_independent" in attrs
            and attrs["may_be_short"]
            and isinstance(self.loop.args[1], Var)
            and sum(s.op is not machine.read for s in self.body.statements) >= _FEWEST_TO_MASK
            and not any(map(self.has_vector_form, self.body.walk()))  # it is masked throughout
            and not any(map(is_reference, self.inside))
        )

    def slot(self, dtype: object, start: Operand, name: str | None = None) -> Slot:
        self.slots.append(Slot(number(dtype), start, name))  # type: ignore[arg-type]
        return self.slots[-1]

    def find_sums(self) -> dict[Var, list[Statement]]:
        """The loop's variables that are only added to, with those additions."""
        users = {v: s for s in self.body.statements for v in variables(s.args)}
        sums = {}
        for _, param, following, _ in control.carried(self.loop):
            chain, var = [], param
            while var is not following and self.uses[var] == 1 and (user := users.get(var)):
                is_users = user.role is Role.PRIMAL or user in self.out.decisive
                is_generated = not is_users or dtype_of(var).kind == "i"
                is_sum = user.op is ops.add or (user.op is ops.subtract and user.args[0] is var)
                is_unordered = user.op in (machine.add_unordered, ops.bitwise_or)
                if not (is_unordered or _is_extreme(user) or (is_sum and is_generated)):
                    break
                chain.append(user)
                var = user.result
            if var is following and self.uses[var] == 1:
                sums[param] = chain
        return sums

    def plan_additions(self, additions: Sequence[Statement]) -> None:
        """Nothing else in the loop touches this memory, so the additions may go in any order."""
        families: dict[object, dict[int, list[Statement]]] = defaultdict(lambda: defaultdict(list))
        fixed: dict[object, Slot] = {}
        for addition in additions:
            buffer, _, address = addition.args
            is_users = addition.role is Role.PRIMAL or addition in self.out.decisive
            if is_users or dtype_of(buffer).kind != "f":
                continue
            form = linear_form(address)
            if self.inside.isdisjoint(form):
                key = buffer, frozenset(form.items())
                fixed[key] = fixed.get(key) or self.slot(
                    dtype_of(buffer), 0.0, buffer.name or buffer.hint
                )
                self.registers[addition] = fixed[key]
            elif (
                addition in self.body.statements
                and self.inside.intersection(form) == {self.counter}
                and abs(form[self.counter]) == 1
            ):
                lead = form.pop(None, 0) * form[self.counter]
                families[buffer, frozenset(form.items())][lead].append(addition)
        for family in families.values():
            members = [addition for same in family.values() for addition in same]
            if max(family) - min(family) <= _LONGEST_DELAY:
                last = max(members, key=self.body.statements.index)
                self.delayed.update({member: [] for member in members})
                self.delayed[last] = [
                    family.get(lead, []) for lead in range(min(family), max(family) + 1)
                ]
                self.delays[last] = [
                    self.slot(dtype_of(last.args[0]), 0.0, "carried")
                    for _ in self.delayed[last][1:]
                ]
                if len(members) == len(additions):
                    self.first_touch.add(last)

    def can_vectorise(self) -> bool:
        if any(param not in self.sums for param in self.body.params[1:]):
            return False
        for statements in self.accesses.values():
            rest = [s for s in statements if s not in self.registers and s not in self.delayed]
            if not all(s.op in (machine.read, machine.write, machine.add_to) for s in rest):
                return False
            is_mixed = len({s.op for s in rest}) > 1 or any(s.op is machine.write for s in rest)
            if is_mixed and self.may_collide([linear_form(s.args[-1]) for s in rest]):
                return False
        return all(self.is_vectorisable(statement) for statement in self.body.walk())

    def may_collide(self, addresses: Sequence[LinearForm]) -> bool:
        """Rows that are an unknown way apart seldom overlap, and LLVM tests that they do not."""
        distinct = {frozenset(form.items()) for form in addresses}
        rows = {frozenset(item for item in form if item[0] is not None) for form in distinct}
        is_regular = all(self.inside.intersection(form) == {self.counter} for form in addresses)
        return len(distinct) > 1 and not (is_regular and len(rows) == len(distinct))

    def is_vectorisable(self, statement: Statement) -> bool:
        op = statement.op
        if isinstance(op, Elementwise):
            return op.cheap or self.has_vector_form(statement)
        return machine.is_arithmetic(statement) or op in (
            machine.read,
            machine.write,
            machine.add_to,
            control.IF,
        )

    def has_vector_form(self, statement: Statement) -> bool:
        return vector_forms.exists(self.out, statement)

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        return self.slots

    def emit(self) -> None:
        out, loop = self.out, self.loop
        self.first_touch = {last for last in self.first_touch if self.skip_clearing(last)}
        self.unordered = {statement for chain in self.sums.values() for statement in chain}
        new = self.region(loop)
        if self.is_vectorised:
            has_calls = any(map(self.has_vector_form, self.body.walk()))
            is_short = has_calls and loop.attrs.get("may_be_short")
            is_masked = is_short or "is_remainder" in loop.attrs
            has_extremes = any(_is_extreme(s) for chain in self.sums.values() for s in chain)
            advice = "masked" if is_masked else "interleaved" if has_extremes else None
            new.attrs = {**new.attrs, "is_vectorised": True, "advice": advice}
        for old in loop.results:
            old.definition = new
        new.results[: len(loop.results)] = loop.results
        out.require(out.do(ops.logical_not, self.out_of_range.value))
        for slot, addition in {slot: addition for addition, slot in self.registers.items()}.items():
            # If the addition never ran, its address may not be valid.
            when(
                out,
                out.do(ops.not_equal, slot.value, 0.0),
                [],
                functools.partial(self.add_at, addition, 0, slot.value, loop.args[0]),
            )
        for last, slots in self.delays.items():
            if slots:
                when(out, hoisting.is_entered(out, loop), [], lambda: self.drain(last))  # noqa: B023

    def address(self, addition: Statement, counter: Operand) -> Operand:
        return hoisting.at_iteration(self.out, addition.args[2], self.body, self.inside, counter)

    def add_at(self, addition: Statement, ahead: int, amount: Operand, counter: Operand) -> None:
        address = self.address(addition, self.out.sum(counter, ahead))
        self.out.emit(machine.add_to, addition.args[0], amount, address)

    def drain(self, last: Statement) -> None:
        for ahead, slot in enumerate(self.delays[last]):
            self.add_at(self.delayed[last][0][0], ahead, slot.value, self.loop.args[1])

    def skip_clearing(self, last: Statement) -> bool:
        """If the loop is first to touch a buffer of zeros, clear only what it will not write."""
        out, buffer, root = self.out, last.args[0], self.aliases.root(last.args[0])
        statements = out.current.statements
        touches = (
            s
            for s in reversed(statements)
            if any(self.aliases.root(v) is root for v in Block(statements=[s]).free_variables())
        )
        clearing = next(touches, None)
        if (
            not clearing
            or clearing.op is not machine.clear
            or clearing.args[0] is not buffer
            or clearing.args[1] != 0
        ):
            return False
        statements.remove(clearing)
        first, size = self.delayed[last][0][0], clearing.args[2]
        ends = [
            self.address(first, self.loop.args[0]),
            self.address(first, out.sum(self.loop.args[1], -1)),
        ]
        low, high = ends if linear_form(first.args[2])[self.counter] > 0 else ends[::-1]
        entered = hoisting.is_entered(out, self.loop)
        out.emit(machine.clear, buffer, 0, out.choose(entered, low, 0))
        out.emit(machine.clear, buffer, out.choose(entered, out.sum(high, 1), 0), size)
        return True

    def visit(self, statement: Statement) -> None:
        out, op, args = self.out, statement.op, self.values(statement.args)
        if statement.blocks:
            self.region(statement)
        elif statement in self.registers:
            slot = self.registers[statement]
            slot.value = out.emit(
                machine.add_unordered,
                scalars.converted(out, slot.value, dtype_of(args[1])),
                args[1],
                type=slot.type,
            )
        elif statement in self.delayed:
            if self.delayed[statement]:
                self.gather(statement)
        elif (
            statement in self.unordered
            and op in (ops.add, ops.subtract)
            and dtype_of(args[0]).kind == "f"
        ):
            term = (
                args[1]
                if op is ops.add
                else scalars.apply(out, ops.negative, args[1:], dtype_of(args[1]))
            )
            self.bind(
                statement.results,
                [out.emit(machine.add_unordered, args[0], term, type=statement.result.type)],
            )
        elif (self.is_vectorised or statement in self.side_by_side) and self.has_vector_form(
            statement
        ):
            value, is_huge = vector_forms.emit(out, statement, args)
            self.out_of_range.value = out.do(ops.bitwise_or, self.out_of_range.value, is_huge)
            self.bind(statement.results, [value])
        else:
            self.keep(statement)

    def gather(self, last: Statement) -> None:
        out, dtype, slots = self.out, dtype_of(last.args[0]), self.delays[last]
        totals = []
        for lead, additions in enumerate(self.delayed[last]):
            terms = [self.value(a.args[1]) for a in additions] + [
                slot.value for slot in slots[lead : lead + 1]
            ]
            total = scalars.converted(out, terms[0], dtype)
            for term in terms[1:]:
                total = scalars.apply(
                    out, ops.add, [total, scalars.converted(out, term, dtype)], dtype
                )
            totals.append(total)
        for slot, total in zip(slots, totals[1:]):
            slot.value = total
            if isinstance(total, Var):  # LLVM needs it computed before the store, on its own line
                total.name = total.name or "ahead"
        address = self.value(self.delayed[last][0][0].args[2])
        out.emit(
            machine.write if last in self.first_touch else machine.add_to,
            last.args[0],
            totals[0],
            address,
        )
