"""The code that brings back the state before each step of a checkpointed loop, last step first."""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.autodiff import checkpoints
from adtransform.autodiff.cotangents import Cotangents
from adtransform.autodiff.forward_sweep import twin
from adtransform.ir import control, types
from adtransform.ir.flatten import Slot, repeat_while, when
from adtransform.ir.nodes import Operand, Role, Statement, Var, is_array, type_of
from adtransform.ir.types import PY_INT
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, lists
from adtransform.primitives.base import RuleReader


def _steps(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step))


class BinomialSchedule:
    """Snapshots form a stack: a list of steps, and a list for each part of the loop's state.

    loop: the copy of the loop that stays in the forward sweep.
    reads: what it reads from outside, as that was when it started.
    """

    def __init__(
        self,
        state: Cotangents,
        read: RuleReader,
        loop: Statement,
        reads: dict[Var, Operand],
        marker: Statement,
        bounds: Sequence[Operand],
    ) -> None:
        self.out, self.read, self.loop, self.reads, self.state = state.out, read, loop, reads, state
        aliases = state.aliases
        written = aliases.written_in(loop.blocks[0])
        self.memory = [
            v
            for v in reads
            if is_array(v) and aliases.root(v) in written and not state.is_linear(v)
        ]
        self.firsts = {param: self.outside(first) for first, param, _, _ in control.carried(loop)}
        self.moving = [param for param in self.firsts if not state.is_linear(param)]
        with self.out.acting(Role.PARTIAL):
            self.steps = read(self.out, _steps, bounds, {})
            self.snapshots = read(
                self.out, checkpoints.snapshot_count, [self.steps, self.outside(marker.args[0])], {}
            )
            parts = [Var(PY_INT, "step"), *self.moving, *self.memory]
            self.stacks = [
                self.out.emit(lists.new_list, element=types.refreshed(v.type)) for v in parts
            ]
            for stack, part in zip(self.stacks, parts):
                stack.name = f"{part.name or part.hint or 'state'}_snapshots"
            self.push([0, *(self.firsts[p] for p in self.moving)], [reads[v] for v in self.memory])

    def outside(self, operand: Operand) -> Operand:
        return self.reads.get(operand, operand) if isinstance(operand, Var) else operand

    def push(self, values: Sequence[Operand], memory: Sequence[Operand]) -> None:
        copies = [self.out.emit(arrays.copy, array, order="K") for array in memory]
        for stack, value in zip(self.stacks, [*values, *copies]):
            self.out.emit(lists.append, stack, value)

    def index(self, step: Operand) -> Operand:
        start, _, stride = map(self.outside, self.loop.args[:3])
        return self.out.emit(ops.add, start, self.out.emit(ops.multiply, step, stride))

    def restore(self, wanted: Var) -> dict[Var, Operand]:
        """Emit code that gets to the start of step `wanted`; return what the loop's body reads."""
        out = self.out

        def drop() -> None:
            for stack in self.stacks:
                out.emit(lists.pop, stack)

        with out.acting(Role.PARTIAL):
            when(
                out,
                out.emit(ops.greater, out.emit(lists.get, self.stacks[0], -1), wanted),
                [],
                drop,
            )
            top = [out.emit(lists.get, stack, -1) for stack in self.stacks]
            count = 1 + len(self.moving)
            memory = [out.emit(arrays.copy, array, order="K") for array in top[count:]]
            reads = {**self.reads, **dict(zip(self.memory, memory))}
            names = ["reached", *(param.name for param in self.moving)]
            slots = [
                Slot(types.refreshed(type_of(v)), v, name) for v, name in zip(top[:count], names)
            ]

            def is_short() -> Operand:
                return out.emit(ops.less, slots[0].value, wanted)

            def advance() -> None:
                self.advance(slots, wanted, reads)
                when(out, is_short(), [], lambda: self.push([slot.value for slot in slots], memory))

            repeat_while(out, is_short, slots, advance)
            values = {param: slot.value for param, slot in zip(self.moving, slots[1:])}
            return {
                **reads,
                **self.firsts,
                **values,
                self.loop.blocks[0].params[0]: self.index(wanted),
            }

    def advance(self, slots: Sequence[Slot], wanted: Var, reads: dict[Var, Operand]) -> None:
        out, reached = self.out, slots[0].value
        left = out.emit(ops.subtract, out.emit(ops.add, wanted, 1), reached)
        free = out.emit(
            ops.subtract,
            out.emit(ops.add, self.snapshots, 1),
            out.emit(lists.length, self.stacks[0]),
        )
        target = out.emit(ops.add, reached, self.read(out, checkpoints.stride, [left, free], {}))
        stretch = twin(self.loop)
        stretch.blocks[0].statements = [
            s for s in stretch.blocks[0].statements if s.op.name != "unrecorded"
        ]
        firsts = {
            **self.firsts,
            **{param: slot.value for param, slot in zip(self.moving, slots[1:])},
        }
        stretch.args = [self.index(reached), self.index(target), stretch.args[2], *firsts.values()]
        stretch.results = [
            Var(types.refreshed(result.type), result.name) for result in stretch.results
        ]
        stretch.attrs = {"reads": reads}
        out.append(stretch)
        lasts = dict(zip(firsts, stretch.results))
        for slot, value in zip(slots, [target, *(lasts[param] for param in self.moving)]):
            slot.value = value
