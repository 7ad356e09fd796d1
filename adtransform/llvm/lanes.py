"""Write the groups of `lower/lanes`, with a vector for each value that differs between lanes.

A mask says which lanes are in the arm that is being written. Code that touches memory runs only
if there is one, so whatever is the same in all lanes is written as it would be without them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adtransform.ir.nodes import Block, Operand, Statement, Var, dtype_of, variables
from adtransform.ir.types import BOOL, FLOAT64, INT64, ListOf
from adtransform.llvm import formulas, library, ufuncs
from adtransform.llvm.functions import Writer
from adtransform.llvm.lane_memory import Place
from adtransform.llvm.memory import Reference, Value
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.text import Leaf
from adtransform.llvm.vectors import NoVectorForm, VectorBody
from adtransform.lower import helpers, machine
from adtransform.lower.lanes.divergence import Divergence
from adtransform.primitives import lists
from adtransform.runtime.assembly import powers

_LONGEST_UNGUARDED = 24  # statements of an arm that runs even if no lane is in it


class LaneWriter(Writer):
    body: VectorBody
    body_class = VectorBody
    varying: Divergence | None = None  # in a group
    mask = ""
    lengths: dict[Var, str]  # where those of each list are

    def loop(self, statement: Statement) -> None:
        if "lanes" not in statement.attrs:
            super().loop(statement)
            return
        body, (block,) = self.body, statement.blocks
        self.varying = Divergence(block, self.kernel.aliases, self.kernel.private)
        body.lanes, self.lengths = statement.attrs["lanes"], {}
        self.mask = body.spread("i1", "true")[1]
        for var in block.free_variables():
            if isinstance(var.type, ListOf):  # a tape, which each iteration leaves empty
                self.start_list(var)
        super().loop(statement)
        self.varying = None

    def varies(self, operand: Operand) -> bool:
        return self.varying is not None and operand in self.varying

    def fresh(self, var: Var, rank: int = 0) -> Value:
        value = super().fresh(var, rank)
        self.body.vectors.update(name for _, name in value.leaves if self.varies(var))
        return value

    def leaves_for(self, value: Value, target: Operand) -> list[Leaf]:
        if not self.varies(target):
            return value.leaves
        return [self.body.spread(*leaf) for leaf in value.leaves]

    def branch(self, statement: Statement) -> None:
        if not self.varies(statement.args[0]):
            super().branch(statement)
            return
        body, outer, test = self.body, self.mask, self.single(statement.args[0], BOOL)
        outcomes = []
        for arm, wanted in zip(statement.blocks, (test, body.let(f"xor i1 {test}, true"))):
            self.mask = body.let(f"select i1 {outer}, i1 {wanted}, i1 false")
            outcomes.append(self.arm(arm, statement.results))
        self.mask = outer
        for var, *values in zip(statement.results, *outcomes):
            self.env[var] = ufuncs.choose(body, Number(BOOL, [test]), *values)

    def arm(self, arm: Block, results: Sequence[Var]) -> list[Number]:
        body, statements = self.body, arm.statements
        is_harmless = len(statements) <= _LONGEST_UNGUARDED and all(
            map(machine.is_arithmetic, statements)
        )
        if is_harmless:
            self.statements(arm)
            return [self.value_for(*pair) for pair in zip(arm.yields, results)]
        before, inside, onward = body.label, body.name("b"), body.name("b")
        body.do(f"br i1 {body.has_any(self.mask)}, label %{inside}, label %{onward}")
        body.begin(inside)
        self.statements(arm)
        leaves = self.yielded(arm, arm.yields, results)
        sources = [
            (body.label, leaves),
            (before, [(kind, "zeroinitializer") for kind, _ in leaves]),
        ]
        body.do(f"br label %{onward}")
        body.begin(onward)
        values: list[Any] = [self.fresh(var) for var in results]
        body.lines += self.merge(results, sources)
        return values

    def operation(self, statement: Statement) -> Any:
        if not self.varying:
            return super().operation(statement)
        body, op, args = self.body, statement.op, statement.args
        if op is machine.lane:
            return Number(INT64, [body.numbers()])
        if op is machine.in_any_lane:
            here = body.let(f"select i1 {self.mask}, i1 {self.single(args[0], BOOL)}, i1 false")
            return Number(BOOL, [body.has_any(here)])
        if op is machine.over_lanes:
            value = self.value_for(args[0], statement.result)
            how = "or" if value.dtype == BOOL else "fadd"
            return Number(value.dtype, [body.reduced(how, *leaf) for leaf in value.leaves])
        if op in (machine.read, machine.write, machine.add_to):
            return self.access(statement, self.varying)
        if isinstance(op, lists.ListOp):
            return self.on_private_list(statement)
        if op is machine.allocate or not any(map(self.varies, args)):
            return super().operation(statement)
        if args[0] is helpers.is_interrupted:
            return self.poll(self.largest(args[2]))
        if exponent := formulas.whole_exponent(args[0], [*map(self.value, args[1:])]):
            return self.whole_power(statement, exponent)
        length = len(body.lines)
        try:
            return super().operation(statement)
        except NoVectorForm:
            del body.lines[length:]
        return self.lane_by_lane(statement)

    def whole_power(self, statement: Statement, exponent: str) -> Number:
        body, outer = self.body, self.mask
        given = [body.spread(*self.value_for(statement.args[1], statement.result).leaves[0])]
        usual, doubt = (
            library.call_built(body, body.wide(kind), build, given, exponent)
            for kind, build in [
                ("double", powers.build_nearest_power),
                ("i1", powers.build_is_doubtful),
            ]
        )
        self.mask = body.let(f"select i1 {outer}, i1 {doubt}, i1 false")
        exact, self.mask = self.lane_by_lane(statement), outer
        return ufuncs.choose(body, Number(BOOL, [doubt]), exact, Number(FLOAT64, [usual]))

    def lane_by_lane(self, statement: Statement) -> Number:
        body, result, bits = self.body, statement.result, self.body.bits(self.mask)
        before, top, step, onward = body.label, body.name("b"), body.name("b"), body.name("b")
        body.do(f"br label %{top}")
        body.begin(top)
        left, so_far, place = body.name(), self.fresh(result), len(body.lines)
        body.do("")
        body.do(f"br i1 {body.let(f'icmp ne i64 {left}, 0')}, label %{step}, label %{onward}")
        body.begin(step)
        lane = body.call("i64", "llvm.cttz.i64", [("i64", left), ("i1", "true")])
        whole = {var: self.env[var] for var in variables(statement.args)}
        for var, value in whole.items():
            self.env[var] = body.in_lane(value, lane)
        found = converted(body, super().operation(statement), dtype_of(result))
        self.env.update(whole)
        filled = []
        for (kind, vector), part in zip(so_far.leaves, found.parts):
            inserting = f"insertelement {body.wide(kind)} {vector}, {kind} {part}, i64 {lane}"
            filled.append((body.wide(kind), body.vector(inserting)))
        rest = body.let(f"and i64 {left}, {body.let(f'add i64 {left}, -1')}")
        sources = [
            (before, [(kind, "zeroinitializer") for kind, _ in filled]),
            (body.label, filled),
        ]
        counting = f"{left} = phi i64 [{bits}, %{before}], [{rest}, %{body.label}]"
        body.lines[place] = "\n".join([counting, *self.merge([result], sources)])
        body.do(f"br label %{top}")
        body.begin(onward)
        return Number(found.dtype, [name for _, name in so_far.leaves])

    def largest(self, count: Operand) -> Operand:
        if not self.varies(count):
            return count
        here = self.body.let(f"select i1 {self.mask}, i64 {self.single(count)}, i64 0")
        return Number(INT64, [self.body.reduced("smax", "i64", here)])

    def allocate(self, buffer: Var, count: Operand) -> Reference:
        assert buffer.definition
        if lanes := buffer.definition.attrs.get("lanes"):
            if type(count) is int:
                return super().allocate(buffer, count * lanes)
            # A count that is too large must stay so.
            most = [("i64", self.single(self.largest(count))), ("i64", str(1 << 56))]
            each = self.body.call("i64", "llvm.smin.i64", most)
            count = Number(INT64, [self.body.let(f"mul i64 {each}, {lanes}")])
        return super().allocate(buffer, count)

    def access(self, statement: Statement, varying: Divergence) -> Any:
        op, (buffer, *values, address) = statement.op, statement.args
        is_private, dtype = varying.is_private(buffer), dtype_of(buffer)
        if op is machine.read and not is_private and not self.varies(address):
            return super().operation(statement)
        where = self.env[buffer].data, dtype, self.single(address), self.tag(buffer)
        place = Place(self.body, self.mask, *where, is_private, varying.is_consecutive(address))
        if op is machine.read:
            return place.read()
        return (place.add if op is machine.add_to else place.write)(self.value(values[0]))

    def start_list(self, var: Var) -> None:
        self.lengths[var] = self.body.on_stack(8 * self.body.lanes)
        self.set_lengths(var, "0")

    def set_lengths(self, var: Var, lengths: str) -> None:
        kind, value = self.body.spread("i64", lengths) if self.is_ragged(var) else ("i64", lengths)
        self.body.lines.append(f"store {kind} {value}, ptr {self.lengths[var]}, align 8")

    def is_ragged(self, var: Var) -> bool:
        return self.varying is not None and var in self.varying.ragged

    def on_private_list(self, statement: Statement) -> Any:
        """The list's own length stays 0, and its room is shared out among the lanes."""
        body, op, args = self.body, statement.op, statement.args
        if op is lists.new_list:
            self.start_list(statement.result)
            return self.on_list(statement)
        var, items, is_ragged = args[0], self.items(args[0]), self.is_ragged(args[0])
        read, kind = (body.vector, body.wide("i64")) if is_ragged else (body.let, "i64")
        index = before = read(f"load {kind}, ptr {self.lengths[var]}, align 8")
        if op is lists.length:
            return Number(INT64, [before])
        if op in (lists.get, lists.put):
            index = self.single(args[-1])
        else:
            step = "1" if op is lists.append else "-1"
            step = body.let(f"select i1 {self.mask}, i64 {step}, i64 0") if is_ragged else step
            self.set_lengths(var, after := body.let(f"add i64 {before}, {step}"))
            index = before if op is lists.append else after
        if op is lists.append:
            longest = body.reduced("smax", "i64", after) if is_ragged else after
            items.reserve(body.let(f"mul i64 {longest}, {body.lanes}"))
        dtype = var.type.element.dtype
        place = Place(body, self.mask, items.data(), dtype, index, items.tag, is_private=True)
        if statement.results:
            return place.read()
        return place.write(self.value(args[1]))
