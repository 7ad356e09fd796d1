"""A rewriter for passes that split one value into several, or that keep state in variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Operand, Statement, Var
from adtransform.ir.types import PY_INT, Type


@dataclass(eq=False)
class Slot:
    """A variable that may be assigned many times. Control flow carries its current value."""

    type: Type
    value: Operand
    name: str | None = None


def renew(slots: Sequence[Slot]) -> list[Var]:
    """Give each slot a new variable, for a block's parameters or a statement's results."""
    fresh = [Var(slot.type, hint=slot.name) for slot in slots]
    for slot, var in zip(slots, fresh):
        slot.value = var
    return fresh


def counted_loop(
    out: Builder,
    count: Operand,
    slots: Sequence[Slot],
    body: Callable[[Var], None],
    name: str = "i",
) -> None:
    """Emit `for i in range(count): body(i)`, which may assign `slots`."""
    firsts, index = [slot.value for slot in slots], Var(PY_INT, hint=name)
    with out.block([index, *renew(slots)]) as block:
        body(index)
        block.yields = [True, *(slot.value for slot in slots)]
    out.add(control.FOR, [0, count, 1, *firsts], renew(slots), [block])


def repeat_while(
    out: Builder, test: Callable[[], Operand], slots: Sequence[Slot], body: Callable[[], None]
) -> None:
    """Emit `while test(): body()`, which may assign `slots`."""
    firsts = [test(), *(slot.value for slot in slots)]
    with out.block(renew(slots)) as block:
        body()
        block.yields = [test(), *(slot.value for slot in slots)]
    out.add(control.WHILE, firsts, renew(slots), [block])


def when(out: Builder, condition: Operand, slots: Sequence[Slot], body: Callable[[], None]) -> None:
    """Emit `if condition: body()`, which may assign `slots`."""
    otherwise = Block(yields=[slot.value for slot in slots])
    with out.block() as block:
        body()
        block.yields = [slot.value for slot in slots]
    out.add(control.IF, [condition], renew(slots), [block, otherwise])


class Flattener(Rewriter):
    def __init__(self, out: Builder) -> None:
        super().__init__(out)
        self.routines: dict[control.Label, Statement] = {}

    def parts(self, operand: Operand, target: Var) -> list[Operand]:
        """The operands that stand for `operand` as it flows into `target`."""
        return [self.value(operand)]

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        """New variables for those parts, and a function to call once they are in scope."""
        return self.cloned([target]), lambda: None

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        """The slots that a region may assign."""
        return ()

    def flatten(self, operands: Sequence[Operand], targets: Sequence[Var]) -> list[Operand]:
        return [part for pair in zip(operands, targets) for part in self.parts(*pair)]

    def receive_all(self, targets: Sequence[Var]) -> tuple[list[Var], list[Callable[[], None]]]:
        received = [self.receive(target) for target in targets]
        return [var for parts, _ in received for var in parts], [done for _, done in received]

    def region(self, statement: Statement) -> Statement:
        op, slots = statement.op, self.slots_in(statement)
        fixed_args, fixed_params, fixed_yields = control.fixed_counts(op)
        if op is control.ROUTINE:
            self.routines[statement.attrs["label"]] = statement
        owner = self.routines[statement.attrs["label"]] if op is control.RECURSE else statement
        inward = owner.blocks[0].params[fixed_params:]
        # What a loop yields goes to its parameters, and only from there to its results.
        outward = inward if op in control.LOOPS else owner.results
        args = self.values(statement.args[:fixed_args])
        args += self.flatten(statement.args[fixed_args:], inward)
        before = [slot.value for slot in slots]
        blocks = []
        for block in statement.blocks:
            params, bindings = self.receive_all(block.params[fixed_params:])
            params = self.cloned(block.params[:fixed_params]) + params
            for slot, value in zip(slots, before):
                slot.value = value
            with self.out.block(params + ([] if op is control.IF else renew(slots))) as new:
                for bind in bindings:
                    bind()
                self.visit_block(block)
                new.yields = self.values(block.yields[:fixed_yields])
                new.yields += self.flatten(block.yields[fixed_yields:], outward)
                new.yields += [slot.value for slot in slots]
            blocks.append(new)
        results, bindings = self.receive_all(statement.results)
        args += [] if op is control.IF else before
        region = self.restate(statement, args, results + renew(slots), blocks)
        if "always_defined" in region.attrs:
            region.attrs = {"always_defined": 0}
        for bind in bindings:
            bind()
        return region

    def visit_block(self, block: Block) -> None:
        self.inline(Block(statements=block.statements))
