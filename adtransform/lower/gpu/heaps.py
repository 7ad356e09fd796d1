"""For a GPU thread, which cannot allocate: keep every buffer of one dtype in one array, a heap.

A buffer becomes its first position and the step to its next element. The arguments lie at the
front. Behind them the threads' own buffers are interleaved, so that neighbours read together.

Requires: lowered code, before `spell_checks`.
Ensures: the block takes a `Layout`'s parameters, and yields a `Status`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.flatten import Flattener, Slot, counted_loop, when
from adtransform.ir.nodes import Block, Operand, Statement, Var, dtype_of, is_array, shape_of
from adtransform.ir.types import INT64, PY_INT, Array, DType, ListOf, Scalar, Type
from adtransform.lower import helpers, machine, scalars
from adtransform.lower.gpu.device import spell_for_device
from adtransform.lower.machine import Machine, buffer_type, number
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists, verbatim

_LENGTH, _CAPACITY, _START = range(3)


class Status(enum.IntEnum):
    DONE = 0
    BAILED_OUT = 1
    OUT_OF_ROOM = 2


@dataclass
class Layout:
    """The parameters: the thread, how many there are, each one's room, the heaps, then the rest.

    Each heap comes with where its threads' part begins. An array is its start, then its lengths.
    """

    dtypes: list[DType] = field(default_factory=list)
    needs_room: set[DType] = field(default_factory=set)


def into_heaps(function: Block, out: Machine, layout: Layout) -> Block:
    layout.needs_room = _allocated(function)
    given = (dtype_of(param) for param in function.params if is_array(param))
    layout.dtypes = list(dict.fromkeys([*given, *sorted(layout.needs_room, key=str)]))
    heaper = _Heaper(out, function, layout)
    heaper.inline(function)
    return spell_for_device(out.finish([int(Status.DONE)]))


def _words(element: Type) -> tuple[DType, int]:
    """How a list holds an item. A buffer takes two integers, and a list one: its header's place."""
    if isinstance(element, Scalar):
        return element.dtype, 1
    return INT64, 2 if isinstance(element, Array) else 1


def _allocated(block: Block) -> set[DType]:
    found: set[DType] = set()
    for statement in block.walk():
        if statement.op is machine.allocate:
            found.add(dtype_of(statement.result))
        elif statement.op is lists.new_list:
            found.add(INT64)
        elif statement.op is lists.append:
            found.add(_words(statement.args[0].type.element)[0])
    return found


class _Heaper(Flattener):
    out: Machine

    def __init__(self, out: Machine, function: Block, layout: Layout) -> None:
        super().__init__(out)
        names = ("thread", "threads", "room")
        params = self.thread, self.threads, self.room = [Var(PY_INT, name) for name in names]
        self.heaps = {
            dtype: Var(buffer_type(dtype), f"{dtype.name}_heap") for dtype in layout.dtypes
        }
        self.fronts = {dtype: Var(PY_INT, f"{dtype.name}_front") for dtype in layout.dtypes}
        self.tops = {dtype: Slot(PY_INT, 0, "top") for dtype in layout.dtypes}
        self.lengths: dict[Var, list[Var]] = {}
        for dtype, heap in self.heaps.items():
            heap.mutable = True
            params += [heap, self.fronts[dtype]]
        for param in function.params:
            if is_array(param):
                start = Var(PY_INT, f"{param.name}_start")
                self.env[param] = start, 1
                self.lengths[param] = [Var(PY_INT, f"{param.name}_size") for _ in shape_of(param)]
                params += [start, *self.lengths[param]]
            else:
                params.append(param)
        out.current.params = params

    def parts(self, operand: Operand, target: Var) -> list[Operand]:
        return list(self.value(operand)) if is_array(target) else [self.value(operand)]

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        if isinstance(target.type, ListOf):
            self.env[target] = header = Var(PY_INT, target.name, target.hint)
            return [header], lambda: None
        if not is_array(target):
            return super().receive(target)
        self.env[target] = pair = [Var(PY_INT, hint=target.name), Var(PY_INT, hint="step")]
        return pair, lambda: None

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        made = _allocated(Block(statements=[statement]))
        return [slot for dtype, slot in self.tops.items() if dtype in made]

    def address(self, buffer: Var, index: Operand) -> Operand:
        start, step = self.value(buffer)
        return self.out.sum(start, self.out.product(index, step))

    def visit(self, statement: Statement) -> None:
        out, op, old, args = self.out, statement.op, statement.args, self.values(statement.args)
        if op is control.ROUTINE:
            out.location = next(statement.blocks[0].walk()).location
            raise out.not_native("a GPU kernel cannot recurse")
        if statement.blocks:
            self.region(statement)
        elif isinstance(op, lists.ListOp):
            self.on_list(statement)
        elif op is machine.allocate:
            self.env[statement.result] = (
                self.allocate(dtype_of(statement.result), args[0]),
                self.threads,
            )
        elif op is machine.shaped:  # it only kept the writes to an argument alive
            return
        elif op is machine.clear:
            self.clear(old[0], *args[1:])
        elif op in (machine.read, machine.write, machine.add_to):
            access = [self.heaps[dtype_of(old[0])], *args[1:-1], self.address(old[0], args[-1])]
            self.restate(statement, access, self.cloned(statement.results))
        elif op is DIM:
            self.env[statement.result] = self.lengths[old[0]][statement.attrs["axis"]]
        elif any(arg is helpers.flat for arg in old):
            self.env[statement.result] = args[0]
        elif any(map(is_array, old)):  # whether two buffers are one
            self.env[statement.result] = out.do(ops.equal, args[0][0], args[1][0])
        else:
            self.keep(statement)

    def allocate(self, dtype: DType, count: Operand) -> Operand:
        """Where a new buffer starts. Nothing is ever freed."""
        out, top = self.out, self.tops[dtype]
        start = out.sum(self.fronts[dtype], self.thread, out.product(top.value, self.threads))
        top.value = out.sum(top.value, out.larger(count, 0))

        def give_up() -> None:
            verbatim.throw.emit(out, (f"return {int(Status.OUT_OF_ROOM)}", []))

        when(out, out.do(ops.greater, top.value, self.room), [], give_up)
        return start

    def read(self, dtype: DType, start: Operand, index: Operand) -> Operand:
        place = self.out.sum(start, self.out.product(index, self.threads))
        return self.out.emit(machine.read, self.heaps[dtype], place, type=number(dtype))

    def write(self, dtype: DType, start: Operand, index: Operand, value: Operand) -> None:
        place = self.out.sum(start, self.out.product(index, self.threads))
        self.out.emit(machine.write, self.heaps[dtype], value, place)

    def on_list(self, statement: Statement) -> None:
        """A list's header holds its length, its capacity and where its items start."""
        out, op = self.out, statement.op
        if op is lists.new_list:
            header = self.env[statement.result] = self.allocate(INT64, 3)
            for word in (_LENGTH, _CAPACITY):
                self.write(INT64, header, word, 0)
            return
        header, (dtype, width) = (
            self.value(statement.args[0]),
            _words(statement.args[0].type.element),
        )
        length = self.read(INT64, header, _LENGTH)
        if op is lists.length:
            self.env[statement.result] = length
            return
        if op is lists.append:
            is_full = out.do(ops.equal, length, self.read(INT64, header, _CAPACITY))
            when(out, is_full, [self.tops[dtype]], lambda: self.grow(header, length, dtype, width))
        if op in (lists.append, lists.pop):
            self.write(INT64, header, _LENGTH, out.sum(length, 1 if op is lists.append else -1))
            index = length if op is lists.append else out.sum(length, -1)
        else:
            index = self.value(statement.args[-1])
        start = self.read(INT64, header, _START)
        places = [out.sum(out.product(index, width), word) for word in range(width)]
        if statement.results:
            item = [self.read(dtype, start, place) for place in places]
            self.env[statement.result] = item if width > 1 else item[0]
        else:
            stored = self.value(statement.args[1])
            for place, word in zip(places, stored if width > 1 else [stored]):
                self.write(dtype, start, place, word)

    def grow(self, header: Operand, length: Operand, dtype: DType, width: int) -> None:
        out, capacity = self.out, self.out.sum(length, length, 16)
        old, new = (
            self.read(INT64, header, _START),
            self.allocate(dtype, out.product(capacity, width)),
        )
        counted_loop(
            out,
            out.product(length, width),
            [],
            lambda k: self.write(dtype, new, k, self.read(dtype, old, k)),
        )
        self.write(INT64, header, _CAPACITY, capacity)
        self.write(INT64, header, _START, new)

    def clear(self, buffer: Var, start: Operand, stop: Operand) -> None:
        out, dtype = self.out, dtype_of(buffer)

        def zero(k: Var) -> None:
            address = self.address(buffer, out.sum(start, k))
            out.emit(machine.write, self.heaps[dtype], scalars.converted(out, 0, dtype), address)

        counted_loop(out, out.do(ops.subtract, stop, start), [], zero)
