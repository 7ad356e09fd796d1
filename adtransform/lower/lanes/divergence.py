"""Which values may differ between the lanes of a group."""

from __future__ import annotations

from collections.abc import Iterable

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement, Var, variables
from adtransform.lower import machine
from adtransform.lower.hoisting import linear_form
from adtransform.primitives import lists


def private_memory(block: Block, aliases: Aliases) -> set[Var]:
    """The alias classes of which each lane has its own."""
    return {aliases.root(s.result) for s in block.walk() if "lanes" in s.attrs and not s.blocks}


class Divergence:
    """Of a loop's body. Its lists are private, since only a passing tape is written in it."""

    def __init__(
        self, body: Block, aliases: Aliases, private: set[Var], seeds: Iterable[Var] = ()
    ) -> None:
        self.aliases, self.private, self.varying = aliases, private, set(seeds)
        self.steps = set(seeds)  # those that grow by one from lane to lane
        self.ragged: set[Var] = set()  # the lists whose lengths may differ
        flows, statements, count = list(control.flows(body)), list(body.walk()), -1
        while count != len(self.varying) + len(self.ragged):
            count = len(self.varying) + len(self.ragged)
            for statement in statements:
                self.varying.update(self._made_to_vary(statement))
            self.varying.update(target for source, target in flows if source in self)
            self._find_ragged(body, None, {})

    def __contains__(self, operand: object) -> bool:
        return isinstance(operand, Var) and operand in self.varying

    def _find_ragged(self, block: Block, mask: Block | None, born: dict[Var, Block | None]) -> None:
        """`mask` is the innermost block around this one that only some lanes run."""
        for statement in block.statements:
            op = statement.op
            if op is lists.new_list:
                born[statement.result] = mask
            elif op in (lists.append, lists.pop) and born.get(statement.args[0]) is not mask:
                self.ragged.add(statement.args[0])
            for inner in statement.blocks:
                is_partial = self.diverges(statement) and "is_whole_group" not in statement.attrs
                self._find_ragged(inner, inner if is_partial else mask, born)

    def _made_to_vary(self, statement: Statement) -> list[Var]:
        op, args = statement.op, statement.args
        if op is control.FOR and args[0] in self:
            return statement.results + statement.blocks[0].params
        if statement.blocks:
            return statement.results * self.diverges(statement)
        if op in (machine.allocate, lists.new_list, machine.in_any_lane, machine.over_lanes):
            return []
        if op is lists.length:
            return statement.results * (args[0] in self.ragged)
        if op is machine.lane:
            self.steps.add(statement.result)
        is_own = op is machine.read and self.is_private(args[0])
        varies = is_own or op is machine.lane or isinstance(op, lists.ListOp)
        return statement.results * (varies or any(arg in self for arg in args))

    def diverges(self, region: Statement) -> bool:
        """Whether lanes may take different arms of a branch, or leave a loop at different times."""
        args, _, yields = control.fixed_counts(region.op)
        steering = region.args[:args] + region.blocks[0].yields[:yields]
        if found := any(each in self for each in steering):
            self.varying.update(region.blocks[0].params[region.op is control.FOR :])
        return found

    def is_private(self, buffer: Var) -> bool:
        return self.aliases.root(buffer) in self.private

    def is_consecutive(self, address: Operand) -> bool:
        """Whether each lane's is one more than that of the lane before."""
        form = linear_form(address)
        moving = [term for term in variables(list(form)) if term in self]
        return len(moving) == 1 and moving[0] in self.steps and form[moving[0]] == 1
