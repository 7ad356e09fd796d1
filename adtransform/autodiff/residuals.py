"""Get the forward sweep's values to the reverse sweep: by name, by recomputing, or on a tape.

Each block being reversed has a frame. Outside loops its values are simply still there. Inside,
a value is recomputed if that is cheap and needs no more tape than it saves; otherwise the
forward sweep appends it to a tape of its own, and the reverse sweep pops it.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from adtransform.analysis.aliases import Aliases
from adtransform.autodiff import preallocation, states
from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM, Builder, Scope
from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import (
    UNDEFINED,
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import ListOf, Scalar, refreshed
from adtransform.primitives import arithmetic, arrays, indexing, lists
from adtransform.primitives.elementwise import Elementwise

_LONGEST_RECOMPUTED_CHAIN = 60
_INDEX_ARITHMETIC = (arithmetic.add, arithmetic.subtract, arithmetic.multiply)


class Access(enum.Enum):
    DIRECT = "the forward code is in the same block, just above"
    EXPORTED = "the arm of a branch outside loops: values leave it as results"
    TAPED = "the block runs many times"


class Taping(enum.Enum):
    LISTS = "tapes are lists"
    ARRAYS = "they are arrays where their lengths are known"
    SPARING = "the same, but even a costly function of numbers is recomputed"


@dataclass(eq=False)
class Frame:
    block: Block
    owner: Statement | None
    access: Access
    scope: Scope
    recursive: bool
    ready: dict[Var, Operand] = field(default_factory=dict)
    recomputes_arrays: bool = False


class Residuals:
    def __init__(
        self,
        out: Builder,
        forward: Block,
        aliases: Aliases,
        is_linear: Callable[[Operand], bool],
        taping: Taping,
    ) -> None:
        self.out, self.aliases, self.taping = out, aliases, taping
        self.preallocate = taping is not Taping.LISTS
        self.is_linear = is_linear
        self.frames: list[Frame] = []
        self.tapes: list[Statement] = []
        self.home: dict[Var, Block] = {}
        # What must be on a tape for a value to be recomputed, and how long that chain is.
        self.sources: dict[Var, tuple[frozenset[Var], int]] = {}
        self.invariant: set[Var] = set()
        self.steady: dict[Statement, list[Operand]] = {}  # operands to use in place of written ones
        self._index(forward)
        point = [param for param in out.current.params if param in forward.params]
        self.outside = Builder([*filter(is_array, point + forward.free_variables())])  # for lengths

    def _index(self, block: Block) -> None:
        self.home.update((param, block) for param in block.params)
        for statement in block.statements:
            self.home.update((result, block) for result in statement.results)
            for inner in statement.blocks:
                self._index(inner)

    @contextmanager
    def frame(self, block: Block, owner: Statement | None, access: Access) -> Iterator[Frame]:
        recursive = access is Access.TAPED and owner is not None and owner.op is control.ROUTINE
        recursive |= any(frame.recursive for frame in self.frames)
        self.frames.append(Frame(block, owner, access, self.out.scopes[-1], recursive))
        if access is Access.TAPED:
            if self.preallocate and owner and owner.op in control.LOOPS and is_on("states"):
                self._record_states(self.frames[-1])
            self._find_sources(block)
        yield self.frames[-1]
        self.frames.pop()

    def frame_of(self, var: Var) -> Frame:
        home = self.home.get(var)
        return next((f for f in reversed(self.frames) if f.block is home), self.frames[0])

    def _record_states(self, frame: Frame) -> None:
        steady = states.record_states(frame.block, self.aliases, _is_cheap)
        if steady is not None:
            self.steady.update(steady)
            frame.recomputes_arrays = True
            self._index(frame.block)

    def _operands(self, statement: Statement) -> list[Operand]:
        return self.steady.get(statement, statement.args)

    def _find_sources(self, block: Block) -> None:
        for statement in block.statements:
            if self._is_invariant(statement):
                self.sources[statement.result] = frozenset(), 1
                self.invariant.add(statement.result)
            if not self._can_recompute(statement):
                continue
            taped = [v for v in variables(self._operands(statement)) if not self._is_at_hand(v)]
            if self._sweeps_array(statement, taped):
                del taped[0]
            found = [self.sources.get(v, (frozenset({v}), 0)) for v in taped]
            sources = frozenset().union(*(leaves for leaves, _ in found))
            depth = 1 + max((depth for _, depth in found), default=0)
            # One number is never worth keeping, or rebuilding, a whole array for.
            reads_array = any(is_array(v) and not self._is_free_view(v) for v in taped)
            # A number that the user named makes as short a tape as a piece of its formula does.
            is_better_taped = statement.result.name and not self.preallocate
            is_better_taped = is_better_taped and any(v.definition and not v.name for v in sources)
            if depth < _LONGEST_RECOMPUTED_CHAIN and (
                is_array(statement.result) or not (reads_array or is_better_taped)
            ):
                self.sources[statement.result] = sources, depth

    def _is_invariant(self, statement: Statement) -> bool:
        """Native code computes such a number once, outside the loop, however costly it is."""
        return (
            self.preallocate
            and isinstance(statement.op, Elementwise)
            and not any(map(is_array, statement.args + statement.results))
            and all(
                var in self.invariant or self.frame_of(var).access is not Access.TAPED
                for var in variables(statement.args)
            )
        )

    def _sweeps_array(self, statement: Statement, taped: list[Var]) -> bool:
        """Whether an inner loop reads all along an outer one's array, which is then kept whole."""
        if statement.op is not indexing.load or not taped or taped[0] is not statement.args[0]:
            return False
        inner = self.frames[self.frames.index(self.frame_of(taped[0])) + 1 :]
        counters = [
            size_of(frame.block.params[0])
            for frame in inner
            if frame.owner and frame.owner.op is control.FOR and variables(frame.owner.args[:2])
        ]
        return len(statement.args[1:]) == len(shape_of(taped[0])) and all(
            any(isinstance(sizes.subtract(size_of(index), counter), int) for counter in counters)
            for index in statement.args[1:]
        )

    def _is_at_hand(self, var: Var) -> bool:
        frame = self.frame_of(var)
        is_index = frame.owner and frame.owner.op is control.FOR and var is frame.block.params[0]
        return frame.access is not Access.TAPED or bool(is_index)

    def _is_free_view(self, var: Var) -> bool:
        definition = var.definition
        if definition is None or definition.op.aliasing is not Aliasing.VIEW:
            return False
        return self._is_at_hand(definition.args[0]) or self._is_free_view(definition.args[0])

    def _can_recompute(self, statement: Statement) -> bool:
        is_scalar_function = isinstance(statement.op, Elementwise) and not is_array(
            statement.result
        )
        if not (_is_cheap(statement) or (is_scalar_function and self.taping is Taping.SPARING)):
            return False
        is_view = statement.op.aliasing is Aliasing.VIEW and is_array(statement.result)
        if is_view or statement.op.name == "dim" or statement in self.steady:
            return True
        return statement.op is not arrays.snapshot and self.aliases.reads_stable_memory(statement)

    def _should_recompute(self, var: Var) -> bool:
        if var not in self.sources:
            return False
        assert var.definition
        new = [v for v in self.sources[var][0] if v not in self.frame_of(v).ready]
        if is_array(var):
            is_view = var.definition.op.aliasing is Aliasing.VIEW
            return not new or is_view or self.frame_of(var).recomputes_arrays
        # A loop's own variables are nearly always needed for something else too.
        return sum(v.definition is not None for v in new) <= 1

    def get(self, operand: Operand) -> Operand:
        """The forward sweep's value of `operand`, where the reverse sweep now is."""
        if not isinstance(operand, Var):
            return operand
        frame = self.frame_of(operand)
        if frame.access is Access.DIRECT:
            return operand
        if operand not in frame.ready:
            location = operand.definition.location if operand.definition else None
            with self.out.within(frame.scope), self.out.acting(Role.PARTIAL, location):
                frame.ready[operand] = self._fetch(operand, frame)
        return frame.ready[operand]

    def _fetch(self, var: Var, frame: Frame) -> Operand:
        definition = var.definition
        if frame.access is Access.EXPORTED:
            if (
                definition is None
                or var.name is not None
                or not self._can_recompute(definition)
                or (is_array(var) and definition.op.aliasing is not Aliasing.VIEW)
            ):
                return self._export(var, frame)
        elif (length := self._length(var)) is not None:
            return length
        elif not self._should_recompute(var):
            return self._array_tape(var, frame) or self._tape(var, frame)
        assert definition
        args = [self.get(arg) for arg in self._operands(definition)]
        # The user's arithmetic keeps its role, so that it rounds as it did and decides as it did.
        # A sum of integers needs no second test for overflow.
        is_exact = definition.op in _INDEX_ARITHMETIC and dtype_of(var).kind == "i"
        is_users = definition.role is Role.PRIMAL and not is_exact
        with self.out.acting(Role.PRIMAL if is_users else Role.PARTIAL):
            return self.out.add(definition.op, args, [var.clone()], attrs=definition.attrs).result

    def _length(self, var: Var) -> Operand:
        """A length that follows from those of arrays outside the loops, or None."""
        size, out = size_of(var), self.out
        if self.preallocate or not defined_by(var, DIM) or isinstance(size, int):
            return None
        atom = sizes.sole_atom(size)
        whole, cut = sizes.add(size, -size.constant), 0
        if isinstance(atom, sizes.Derived) and atom.function == "clipped":
            (inner,) = atom.of
            cut = -inner.constant if isinstance(inner, sizes.Linear) else 0
            whole = sizes.add(inner, cut)
        array, axis = self.outside.provider(whole) or (None, None)
        if axis is None or cut < 0:
            return None
        if cut:
            index = [None] * 3 * axis + [cut, None, None]
            array = out.emit(indexing.load, array, *index, pattern="s" * (axis + 1))
        return out.emit(arithmetic.add, out.emit(DIM, array, axis=axis), size.constant)

    def _export(self, var: Var, frame: Frame) -> Operand:
        branch = frame.owner
        assert branch
        for arm in branch.blocks:
            arm.yields.append(var if arm is frame.block else UNDEFINED)
        result = var.clone()
        result.definition = branch
        branch.attrs = {"always_defined": len(branch.results), **branch.attrs}
        branch.results.append(result)
        self.home[result] = self.frames[self.frames.index(frame) - 1].block
        return self.get(result)

    def _array_tape(self, var: Var, frame: Frame) -> Var | None:
        frames = self.frames[: self.frames.index(frame) + 1]
        taped = list(itertools.takewhile(lambda f: f.access is Access.TAPED, frames[::-1]))[::-1]
        regions = [each.owner for each in taped if each.owner]
        if not self.preallocate or frame.recursive:
            return None
        if var.mutable and (self.aliases.is_indirect(var) or self.is_linear(var)):
            return None
        plan = preallocation.plan_tape(var, regions, {each.block for each in taped}, self.home)
        if plan is None:
            return None
        plan.tape.name = _tape_name(var)
        outer = frames[-len(taped) - 1].block
        at = outer.statements.index(regions[0])
        outer.statements[at:at] = plan.setup
        self.home.update((result, outer) for each in plan.setup for result in each.results)

        loops = [region for region in regions if region.op is control.FOR]
        indices = [loop.blocks[0].params[0] for loop in loops]
        attrs = {"pattern": "i" * len(loops), "tape": True}
        forward = Builder()
        forward.role, forward.location = Role.PARTIAL, self.out.location
        place = preallocation.positions(forward, loops, indices, plan.starts)
        made = var.definition
        start = stop = frame.block.statements.index(made) + 1 if made else 0
        if made and preallocation.is_scratch(var):
            start -= 1
            forward.add(indexing.load, [plan.tape, *place], [var], attrs=attrs)
            if made.op is arrays.zeros:
                forward.emit(indexing.store, var, dtype_of(var).type(0), pattern="")
        else:
            forward.emit(indexing.store, plan.tape, var, *place, **attrs)
        frame.block.statements[start:stop] = forward.current.statements

        place = preallocation.positions(
            self.out, loops, *([*map(self.get, each)] for each in (indices, plan.starts))
        )
        return self.out.add(
            indexing.load, [self.get(plan.tape), *place], [var.clone()], attrs=attrs
        ).result

    def _tape(self, var: Var, frame: Frame) -> Operand:
        element = refreshed(var.type)
        tape = Var(ListOf(element), _tape_name(var))
        location = self.out.location

        def statement(op: lists.ListOp, args: list[Operand], results: list[Var]) -> Statement:
            attrs = {"element": element} if op is lists.new_list else {}
            new = Statement(op, args, attrs, results, (), location, Role.PARTIAL, False)
            for result in results:
                result.definition = new
            return new

        self.tapes.insert(0, statement(lists.new_list, [], [tape]))
        pop = statement(lists.pop, [tape], [var.clone()])
        pop.result.hint = suggested_name(var)
        statements = frame.block.statements
        if frame.recursive:
            # Calls nest, so a value goes on after those of inner calls and comes off before.
            statements.append(statement(lists.append, [tape, var], []))
            frame.scope.block.statements.insert(0, pop)
        else:
            after = statements.index(var.definition) + 1 if var.definition else 0
            statements.insert(after, statement(lists.append, [tape, var], []))
            self.out.append(pop)
        return pop.result


def _is_cheap(statement: Statement) -> bool:
    op = statement.op
    if statement.blocks or len(statement.results) != 1 or op.effect is not Effect.NONE:
        return False
    result = statement.result
    if op.aliasing is Aliasing.VIEW and is_array(result):
        return op is not arrays.reshape or not result.mutable
    small_power = op is arithmetic.power and isinstance(statement.args[1], int)
    return (op.cheap or small_power or op is arrays.snapshot) and not result.mutable


def _tape_name(var: Var) -> str:
    name = suggested_name(var)
    return f"{name}_tape" if name else "tape"


def is_scalar(var: Var) -> bool:
    return isinstance(var.type, Scalar)
