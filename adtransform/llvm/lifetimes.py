"""Where each buffer and list of lowered IR is last used, and which need no block of their own."""

from __future__ import annotations

from collections import defaultdict

from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement, Var
from adtransform.ir.types import Scalar
from adtransform.lower import machine
from adtransform.primitives import lists

_ACCESSES = (machine.read, machine.write, machine.add_to, machine.clear, machine.fill)


class Lifetimes:
    """`ends` has those that are not yielded, by the statement or the start of the block after which
    nothing uses them. One that is not `escaping` is only ever used under its own name.
    """

    def __init__(self, function: Block) -> None:
        self.home: dict[Var, Block] = {}
        self.used: set[Var] = set()
        self.escaping: set[Var] = set()
        self._last: dict[Var, Statement | Block | None] = {}
        self._now: dict[Block, Statement | None] = {}
        self._visit(function)
        self.ends: dict[Statement | Block | None, list[Var]] = defaultdict(list)
        for var, place in self._last.items():
            self.ends[place].append(var)

    def lent_in(self, loop: Statement) -> list[int]:
        """The positions of its variables that only pass round what outlives the loop.

        Those need no count of their own, which is atomic and so costs more than a short loop.
        """
        (body,) = loop.blocks
        following = {param: value for _, param, value, _ in control.carried(loop)}
        owning = {param for param in following if param not in self.home}
        while found := {
            param
            for param, value in following.items()
            if param not in owning
            and type(value) is Var
            and self.home.get(value) is body
            and (value not in following or value in owning)
        }:
            owning |= found
        return [position for position, param in enumerate(following) if param not in owning]

    def _visit(self, block: Block) -> None:
        self._define(block.params, block, block)
        for statement in block.statements:
            self._now[block], op = statement, statement.op
            for position, arg in enumerate(statement.args if op is not lists.new_list else ()):
                self._use(
                    arg, op not in _ACCESSES and not (isinstance(op, lists.ListOp) and not position)
                )
            for inner in statement.blocks:
                self._visit(inner)
            self._define(statement.results, block, statement)
        self._now[block] = None
        for value in block.yields:
            self._use(value, True)

    def _define(self, new: list[Var], block: Block, place: Statement | Block) -> None:
        for var in new:
            if type(var.type) is not Scalar:
                self.home[var], self._last[var] = block, place

    def _use(self, operand: Operand, escapes: bool) -> None:
        if type(operand) is Var and operand in self.home:
            self._last[operand] = self._now[self.home[operand]]
            self.used.add(operand)
            if escapes:
                self.escaping.add(operand)
