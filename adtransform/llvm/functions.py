"""Write the functions of a kernel as LLVM IR.

Each function takes the call, a place for its results, and its values. It returns false to stop the
call, whose entry then frees whatever was held.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Symbol,
    Var,
    defined_by,
    dtype_of,
    type_of,
)
from adtransform.ir.types import BOOL, FLOAT64, INT64, Array, ListOf
from adtransform.llvm import boundary, formulas, memory, numbers, ufuncs
from adtransform.llvm.lifetimes import Lifetimes
from adtransform.llvm.memory import Reference, Value
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.text import UNLIKELY, Body, Leaf, Module
from adtransform.lower import helpers, machine
from adtransform.lower.lanes.divergence import private_memory
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists, verbatim
from adtransform.primitives.elementwise import Elementwise
from adtransform.runtime.assembly.watches import STEPS_BETWEEN_POLLS, TOO_DEEP, WATCH_FIELDS

_LARGEST_ON_STACK, _STACK_FOR_BUFFERS = 2048, 16384  # in bytes: for one, and in one function
_ADVICE: dict[object, str] = {
    # Where each element is costly, one masked vector is cheaper than a scalar remainder.
    "masked": '!{!"llvm.loop.vectorize.predicate.enable", i1 true}',
    # A running maximum takes several instructions, each of which waits for the last.
    "interleaved": '!{!"llvm.loop.interleave.count", i32 4}',
}


class Kernel:
    """What all the functions of a module share."""

    def __init__(self, function: Block, callbacks: Sequence[Symbol]) -> None:
        self.module, self.callbacks, self.functions = Module(), callbacks, 0
        self.aliases, self.lifetimes = Aliases(function), Lifetimes(function)
        self.private = private_memory(function, self.aliases)
        # Python may hand back any memory that it has seen.
        calls = [s for s in function.walk() if s.args and isinstance(s.args[0], Symbol)]
        given = [
            made.args[0] for s in calls for x in s.args if (made := defined_by(x, machine.shaped))
        ]
        seen = given + [result for call in calls for result in call.results]
        self.seen_by_python = {self.aliases.root(var) for var in seen}

    def key(self, var: Var) -> object:
        """The same for all values that may share memory."""
        root = self.aliases.root(var)
        return "python" if root in self.seen_by_python else root


class _Routine(NamedTuple):
    name: str
    body: Block
    captured: list[Var]


def _rank(operand: Operand) -> int:
    return boundary.rank_of(operand.type) if defined_by(operand, machine.shaped) else 0


def _only_throws(block: Block) -> bool:
    return bool(block.statements) and block.statements[0].op is verbatim.throw


class Writer:
    """Writes one function. One that `counts_alone` keeps its steps in a register."""

    body_class = Body

    def __init__(
        self, kernel: Kernel, routines: dict[control.Label, _Routine], counts_alone: bool
    ) -> None:
        self.kernel, self.routines, self.lifetimes = kernel, routines, kernel.lifetimes
        self.body = body = self.body_class(kernel.module)
        self.env: dict[Var, Any] = {}
        self.borrowed: set[Var] = set()  # the caller holds these for as long as this runs
        self.stack_left = _STACK_FOR_BUFFERS
        self.group = ""  # of the accesses in the open nest, if its iterations are independent
        self.steps = (
            body.on_stack(8) if counts_alone else body.word_at("%call", WATCH_FIELDS.index("steps"))
        )
        if counts_alone:
            body.do(f"store i64 0, ptr {self.steps}")

    def define(self, name: str, block: Block, params: Sequence[tuple[Var, int]]) -> None:
        """Each parameter has the number of lengths that come with it."""
        body, taken = self.body, [("ptr", "%call"), ("ptr", "%out")]
        body.module.globals[name] = ""  # it may call itself
        for var, rank in params:
            taken += self.fresh(var, rank).leaves
            self.borrowed.add(var)
        self.statements(block)
        results = self.yielded(block, block.yields, block.yields)
        body.pack("%out", results)
        body.do("ret i1 true")
        body.begin("failed")
        body.do("ret i1 false")
        body.define(name, "i1", taken, "noinline")

    def define_task(self, name: str, block: Block, captured: Sequence[tuple[Var, int]]) -> None:
        """Its shared values follow the call that it is a thread of."""
        body = self.body

        kinds = [memory.leaf_types(var.type, rank) for var, rank in captured]
        first, *leaves = body.unpack("%shared", ["ptr", *(kind for each in kinds for kind in each)])
        boundary.start_call(body, first, "null")
        remaining = iter(leaves)
        for (var, _), each in zip(captured, kinds):
            self.env[var] = memory.from_leaves(var.type, [next(remaining) for _ in each])
            self.borrowed.add(var)
        self.env[block.params[0]] = Number(INT64, ["%number"])
        self.statements(block)
        for label, outcome in (("", self.single(block.yields[0], BOOL)), ("failed", "false")):
            if label:
                body.begin(label)
            body.call("void", "adtransform_finish", [("ptr", "%call")])
            body.do(f"ret i1 {outcome}")
        body.define(name, "i1", [("i64", "%number"), ("ptr", "%shared")])

    def fresh(self, var: Var, rank: int = 0) -> Value:
        names = [self.body.name() for _ in memory.leaf_types(var.type, rank)]
        self.env[var] = value = memory.from_leaves(var.type, names)
        return value

    def value(self, operand: Operand) -> Any:
        return self.env[operand] if type(operand) is Var else operand

    def single(self, operand: Operand, dtype: Any = INT64) -> str:
        return converted(self.body, self.value(operand), dtype).parts[0]

    def tag(self, buffer: Var) -> str:
        group = self.group and f", !llvm.access.group {self.group}"
        return self.body.module.tag(self.kernel.key(buffer)) + group

    def items(self, var: Var) -> memory.List:
        assert isinstance(var.type, ListOf)
        return memory.List(self.body, self.env[var], var.type, self.kernel.key(var))

    def yielded(
        self,
        block: Block | None,
        operands: Sequence[Operand],
        targets: Sequence[Operand],
        lent: Container[int] = (),
    ) -> list[Leaf]:
        """Values whose receiver will release them, except at the positions that are `lent`.

        Those of `block` hand over their own count.
        """
        leaves, moved = [], set()
        for position, (operand, target) in enumerate(zip(operands, targets)):
            value = self.value_for(operand, target)
            if isinstance(value, Reference) and type(operand) is Var and position not in lent:
                is_own = self.lifetimes.home[operand] is block and operand not in self.borrowed
                if not is_own or operand in moved:
                    memory.retain(self.body, value)
                moved.add(operand)
            leaves += self.leaves_for(value, target)
        return leaves

    def value_for(self, operand: Operand, target: Operand) -> Any:
        return memory.as_type(self.body, self.value(operand), type_of(target))

    def leaves_for(self, value: Value, target: Operand) -> list[Leaf]:
        return value.leaves

    def end_lives(self, place: Statement | Block) -> None:
        for var in self.lifetimes.ends.get(place, ()):
            if var in self.borrowed:
                continue
            if defined_by(var, lists.new_list) and var not in self.lifetimes.escaping:
                self.items(var).drop_items()
            memory.release(self.body, self.env[var])

    def statements(self, block: Block) -> None:
        self.end_lives(block)
        for statement in block.statements:
            if control.is_control(statement):
                self.control(statement)
            elif (found := self.operation(statement)) is not None:
                (result,) = statement.results
                self.env[result] = memory.as_type(self.body, found, result.type)
            self.end_lives(statement)

    def operation(self, statement: Statement) -> Any:
        body, op, args = self.body, statement.op, statement.args
        if isinstance(op, Elementwise):
            return self.elementwise(statement, op)
        if isinstance(op, lists.ListOp):
            return self.on_list(statement)
        if op is machine.read:
            data, index = self.env[args[0]].data, self.single(args[1])
            return numbers.load(body, dtype_of(args[0]), data, index, self.tag(args[0]))
        if op is machine.write or op is machine.add_to:
            data, index, dtype = self.env[args[0]].data, self.single(args[2]), dtype_of(args[0])
            value, tag = self.value(args[1]), self.tag(args[0])
            if op is machine.add_to:
                value = ufuncs.apply(
                    body, "add", numbers.load(body, dtype, data, index, tag), value
                )
            return numbers.store(body, converted(body, value, dtype), data, index, tag)
        if op is machine.select:
            test, a, b = map(self.value, args)
            return ufuncs.choose(body, test, a, b, dtype_of(statement.result))
        if op is machine.convert:
            return self.value(args[0])
        if op is machine.add_unordered:
            dtype = dtype_of(statement.result)
            total, term = (self.single(arg, dtype) for arg in args)
            found = body.let(
                f"fadd reassoc nsz contract {numbers.part_type(dtype)} {total}, {term}"
            )
            return Number(dtype, [found])
        if op is DIM:
            return Number(INT64, [self.env[args[0]].dims[statement.attrs["axis"]]])
        if op is machine.thread_limit:
            limit = boundary.imported(body, "limit_threads")
            return Number(INT64, [body.let(f"ptrtoint ptr {limit} to i64")])
        if op is verbatim.throw:
            return body.require("false")
        return self.on_memory(statement)

    def elementwise(self, statement: Statement, op: Elementwise) -> Any:
        body, dtype, args = (
            self.body,
            dtype_of(statement.result),
            [*map(self.value, statement.args)],
        )
        if op.scalar:  # a rule's formula has its constants in double precision
            wide = [
                converted(body, x, FLOAT64) if numbers.dtype_of(x).char == "f" else x for x in args
            ]
            return formulas.evaluate(body, op.scalar, wide)
        if op is ops.where:
            return ufuncs.choose(body, args[0], args[1], args[2], dtype)
        if dtype.kind != "b":  # Python's booleans add up as integers
            args = [converted(body, x, dtype) if numbers.dtype_of(x) == BOOL else x for x in args]
        return ufuncs.apply(body, "absolute" if op is ops.magnitude else op.ufunc.__name__, *args)

    def on_memory(self, statement: Statement) -> Any:
        body, op, args = self.body, statement.op, statement.args
        if op is machine.allocate:
            return self.allocate(statement.result, args[0])
        if op is machine.clear:
            start, stop = map(self.single, args[1:])
            return memory.clear(
                body, self.env[args[0]], dtype_of(args[0]), start, stop, self.tag(args[0])
            )
        if op is machine.shaped:
            buffer, dims = self.env[args[0]], [*map(self.single, args[3:])]
            memory.retain(body, buffer)
            data = memory.address(body, buffer.data, dtype_of(args[0]), self.single(args[1]))
            return Reference(data, buffer.block, dims)
        if args[-1] is helpers.flat:
            self.borrowed.add(statement.result)
            return self.env[args[0]]._replace(dims=())
        if args[0] is helpers.is_interrupted:
            return self.poll(args[2])
        if isinstance(args[0], Symbol):
            return self.call_back(statement)
        operands = [
            formulas.Buffer(self.env[x], x.type.dtype)
            if type(x) is Var and isinstance(x.type, Array)
            else self.value(x)
            for x in args
        ]
        return formulas.evaluate(body, statement.attrs["template"], operands)

    def allocate(self, buffer: Var, count: Operand) -> Reference:
        if buffer not in self.lifetimes.used or (type(count) is int and count <= 0):
            return memory.nothing(self.body)
        size = count * dtype_of(buffer).itemsize if type(count) is int else _LARGEST_ON_STACK + 1
        if (
            size <= min(_LARGEST_ON_STACK, self.stack_left)
            and buffer not in self.lifetimes.escaping
        ):
            self.stack_left -= size
            return Reference(self.body.on_stack(size, 16))
        return memory.allocate(self.body, self.single(count), dtype_of(buffer))

    def on_list(self, statement: Statement) -> Any:
        op, args = statement.op, statement.args
        if op is lists.new_list:
            made, is_local = statement.result, statement.result not in self.lifetimes.escaping
            assert isinstance(made.type, ListOf)
            self.env[made] = memory.List.memory_for(self.body, made.type, is_local)
            return self.items(made).start()
        items = self.items(args[0])
        if op is lists.append:
            return items.append(self.value(args[1]))
        if op is lists.put:
            return items.put(self.single(args[2]), self.value(args[1]))
        if op is lists.get:
            memory.retain(self.body, item := items.item(self.single(args[1])))
            return item
        return items.pop() if op is lists.pop else Number(INT64, [items.length()])

    def poll(self, steps: Operand) -> bool:
        body, tag = self.body, self.body.module.tag("watch")
        before = body.let(f"load i64, ptr {self.steps}{tag}")
        total = body.let(f"add i64 {before}, {self.single(steps)}")
        body.do(f"store i64 {total}, ptr {self.steps}{tag}")
        with body.unless(body.let(f"icmp ult i64 {total}, {STEPS_BETWEEN_POLLS}")):
            body.do(f"store i64 0, ptr {self.steps}{tag}")
            watch = body.let("ptrtoint ptr %call to i64")
            is_over = body.call("i1", "adtransform_poll", [("i64", watch)], "cold")
            body.lines[-1] += tag
            body.require(body.let(f"xor i1 {is_over}, true"))
        return False

    def call_back(self, statement: Statement) -> None:
        symbol, objects, *args = statement.args
        given = [(type_of(x), memory.as_type(self.body, self.value(x), type_of(x))) for x in args]
        number, types = self.kernel.callbacks.index(symbol), [v.type for v in statement.results]
        self.env.update(
            zip(
                statement.results,
                boundary.call_back(self.body, number, self.env[objects], given, types),
            )
        )

    def control(self, statement: Statement) -> None:
        if statement.op is control.IF:
            self.branch(statement)
        elif statement.op in control.LOOPS:
            self.loop(statement)
        elif "launcher" in statement.attrs:
            self.launch(statement)
        else:
            self.call(statement)

    def merge(
        self, targets: Sequence[Var], sources: Sequence[tuple[str, Sequence[Leaf]]]
    ) -> list[str]:
        """The phi instructions for variables that already have their names."""
        names = [name for var in targets for _, name in self.env[var].leaves]
        return [
            f"{name} = phi {sources[0][1][k][0]} "
            + ", ".join(f"[{leaves[k][1]}, %{label}]" for label, leaves in sources)
            for k, name in enumerate(names)
        ]

    def branch(self, statement: Statement) -> None:
        body, test, arms = self.body, self.single(statement.args[0], BOOL), statement.blocks
        labels = ["failed" if _only_throws(arm) else body.name("b") for arm in arms]
        if labels[0] == "failed":
            test, labels, arms = body.let(f"xor i1 {test}, true"), labels[::-1], arms[::-1]
        if labels[0] == "failed":
            labels[0] = body.name("b")
        weights = f", {UNLIKELY}" * (labels[1] == "failed")
        body.do(f"br i1 {test}, label %{labels[0]}, label %{labels[1]}{weights}")
        onward, sources = body.name("b"), []
        for label, arm in zip(labels, arms):
            if label != "failed":
                body.begin(label)
                self.statements(arm)
                leaves = self.yielded(arm, arm.yields, statement.results)
                sources.append((body.label, leaves))
                body.do(f"br label %{onward}")
        body.begin(onward)
        for var in statement.results:
            self.fresh(var)
        body.lines += self.merge(statement.results, sources)

    def loop(self, statement: Statement) -> None:
        body, (block,), is_counted = self.body, statement.blocks, statement.op is control.FOR
        carried = block.params[is_counted:]
        lent = self.lifetimes.lent_in(statement)
        self.borrowed.update(carried[position] for position in lent)
        firsts = self.yielded(None, statement.args[3 if is_counted else 1 :], carried, lent)
        if is_counted:
            start, stop, step = map(self.single, statement.args[:3])
        enters = (
            body.let(f"icmp slt i64 {start}, {stop}")
            if is_counted
            else self.single(statement.args[0], BOOL)
        )
        before, top, onward = body.label, body.name("b"), body.name("b")
        body.do(f"br i1 {enters}, label %{top}, label %{onward}")
        body.begin(top)
        for var in block.params:
            self.fresh(var)
        place = len(body.lines)
        body.do("")
        outer = self.group
        if "is_independent" in statement.attrs:
            self.group = outer or body.module.node("distinct !{}")
        self.statements(block)
        advice, self.group = self.advice(statement), outer
        nexts, goes_on = (
            self.yielded(block, block.yields[1:], carried, lent),
            self.single(block.yields[0], BOOL),
        )
        phis = self.merge(carried, [(before, firsts), (body.label, nexts)])
        if is_counted:
            following = body.let(f"add nsw i64 {self.single(block.params[0])}, {step}")
            phis += self.merge(
                block.params[:1], [(before, [("i64", start)]), (body.label, [("i64", following)])]
            )
            goes_on = body.let(f"and i1 {goes_on}, {body.let(f'icmp slt i64 {following}, {stop}')}")
        body.lines[place] = "\n".join(phis)
        body.do(f"br i1 {goes_on}, label %{top}, label %{onward}{advice}")
        sources = [(before, firsts), (body.label, nexts)]
        body.begin(onward)
        for var in statement.results:
            self.fresh(var)
        body.lines += self.merge(statement.results, sources)
        for last in (statement.results[position] for position in lent):
            if last in self.lifetimes.used:
                memory.retain(body, self.env[last])
            else:
                self.borrowed.add(last)

    def advice(self, loop: Statement) -> str:
        wishes = [_ADVICE[kind]] if (kind := loop.attrs.get("advice")) else []
        if "is_independent" in loop.attrs:  # so LLVM need not test whether the arrays overlap
            wishes.append(f'!{{!"llvm.loop.parallel_accesses", {self.group}}}')
        if not wishes:
            return ""
        node = self.body.module.node
        listed_wishes = ", ".join(map(node, wishes))
        return f", !llvm.loop {node(f'distinct !{{{{self}}, {listed_wishes}}}')}"

    def outlined(self, statement: Statement) -> tuple[_Routine, list[tuple[Var, int]]]:
        """A name for its block, and what that takes from around it."""
        (block,) = statement.blocks
        captured = block.free_variables()
        for inner in block.walk():
            if inner.op is control.RECURSE and inner.attrs["label"] in self.routines:
                captured += self.routines[inner.attrs["label"]].captured
        captured = [var for var in dict.fromkeys(captured) if var in self.env]
        self.kernel.functions += 1
        routine = _Routine(f"routine{self.kernel.functions}", block, captured)
        return routine, [(var, len(getattr(self.env[var], "dims", ()))) for var in captured]

    def launch(self, statement: Statement) -> None:
        body, (task, captured) = self.body, self.outlined(statement)
        type(self)(self.kernel, {}, counts_alone=True).define_task(task.name, task.body, captured)
        first = body.let(f"load ptr, ptr {body.word_at('%call', WATCH_FIELDS.index('first'))}")
        leaves = [("ptr", first), *(leaf for var in task.captured for leaf in self.env[var].leaves)]
        shared = body.pack(body.on_stack(8 * len(leaves)), leaves)
        given = [("ptr", f"@{task.name}"), ("i64", self.single(statement.args[0])), ("ptr", shared)]
        self.env[statement.result] = Number(BOOL, [body.call("i1", "adtransform_launch", given)])

    def call(self, statement: Statement) -> None:
        body, label = self.body, statement.attrs["label"]
        if statement.op is control.ROUTINE:
            routine, captured = self.outlined(statement)
            writer = type(self)(self.kernel, {**self.routines, label: routine}, counts_alone=False)
            if any(inner.op is control.RECURSE for inner in routine.body.walk()):
                writer.test_stack(machine.frame_size(statement))
            writer.define(
                routine.name, routine.body, [(p, 0) for p in routine.body.params] + captured
            )
        else:
            routine = self.routines[label]
        args = [
            memory.as_type(body, self.value(x), p.type)
            for x, p in zip(statement.args, routine.body.params)
        ]
        args += [self.env[var] for var in routine.captured]
        results = [(type_of(x), _rank(x)) for x in routine.body.yields]
        kinds = [memory.leaf_types(*result) for result in results]
        out = body.on_stack(8 * sum(map(len, kinds)))
        given = [("ptr", "%call"), ("ptr", out), *(leaf for arg in args for leaf in arg.leaves)]
        body.require(body.call("i1", routine.name, given))
        leaves = iter(body.unpack(out, [kind for each in kinds for kind in each]))
        for var, (type_, _), each in zip(statement.results, results, kinds):
            found = memory.from_leaves(type_, [next(leaves) for _ in each])
            self.env[var] = memory.as_type(body, found, var.type)

    def test_stack(self, frame: int) -> None:
        body, watch = self.body, self.body.let("ptrtoint ptr %call to i64")
        given = [("i64", watch), ("i64", str(frame + _STACK_FOR_BUFFERS))]
        with body.unless(body.call("i1", "adtransform_has_stack", given)):
            body.call("void", "adtransform_note", [("ptr", "%call"), ("i64", str(TOO_DEEP))])
            body.require("false")
