"""Which values carry a derivative: those that depend on the inputs and reach the outputs."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.nodes import Block, Effect, Operand, Statement, Var, is_array, variables
from adtransform.ir.types import Opaque, Scalar, is_inexact
from adtransform.ir.units import CALL
from adtransform.primitives import arithmetic, arrays, lists, verbatim
from adtransform.primitives.base import Linearity, Primitive


def can_vary(operand: Operand) -> bool:
    # An object counts, so that a number that goes into one and comes out again is noticed.
    return isinstance(operand, Var) and (
        is_inexact(operand.type) or (isinstance(operand.type, Opaque) and is_reference(operand))
    )


def data_operands(statement: Statement) -> list[Operand]:
    """The leading operands, which are those that a derivative can come from."""
    op = statement.op
    if isinstance(op, Primitive) and op.linearity is Linearity.FLAT:
        return []
    if op in (arithmetic.discard_nan, arithmetic.twin, arrays.loose_view):
        return statement.args[:1]
    if op is arithmetic.where:
        return [None, *statement.args[1:]]
    return statement.args


class Activity:
    """Memory is one node per alias class: a write anywhere reaches a read anywhere."""

    def __init__(self, block: Block, aliases: Aliases, inputs: Sequence[Var]) -> None:
        self._aliases = aliases
        onward: dict[Var, list[Var]] = defaultdict(list)
        back: dict[Var, list[Var]] = defaultdict(list)

        def connect(sources: Iterable[Operand], targets: Sequence[Operand]) -> None:
            ends = [self._node(target) for target in targets if can_vary(target)]
            for source in filter(can_vary, sources) if ends else ():
                onward[start := self._node(source)] += ends
                for end in ends:
                    back[end].append(start)

        for source, target in control.flows(block):
            connect([source], [target])
        for statement in block.walk():
            op, args = statement.op, statement.args
            if op is control.CUSTOM:
                captured = statement.blocks[0].free_variables()
                connect([*args, *captured], statement.results)
            elif op is CALL:
                for result, sources in zip(statement.results, args[0].sources):
                    connect([args[1 + k] for k in sources], [result])
            elif op is control.LINEAR:
                connect(args[: len(statement.blocks[0].yields)], statement.results)
            elif not control.is_control(statement):
                written = args[:1] if op.effect is Effect.WRITE else []
                connect(data_operands(statement), statement.results + written)
                if isinstance(op, verbatim.Verbatim):
                    received = [*statement.attrs.get("receives", ())]
                    memory = [a for a in args if op is verbatim.invoke and aliases.is_memory(a)]
                    connect(received, [*statement.results, *filter(is_array, memory)])
                    connect(args, [*memory, statement.attrs.get("sends")])
                elif isinstance(op, lists.ListOp):
                    # A list and the arrays in it have shadows together or not at all.
                    held = [v for v in args[1:2] + statement.results if aliases.is_memory(v)]
                    connect(args[:1], held)
                    connect(held, args[:1])
        self._onward, self._varied = onward, self._reach(inputs, onward)
        self._useful = self._reach(variables(block.yields), back)

    def starting_at(self, inputs: Sequence[Var]) -> Activity:
        """The same analysis for other inputs."""
        other = copy.copy(self)
        other._varied = self._reach(inputs, self._onward)
        return other

    def _node(self, var: Var) -> Var:
        is_memory = type(var.type) is not Scalar and self._aliases.is_memory(var)
        return self._aliases.root(var) if is_memory else var

    def _reach(self, start: Sequence[Var], edges: dict[Var, list[Var]]) -> set[Var]:
        pending = [self._node(var) for var in start]
        seen = set(pending)
        while pending:
            for var in edges.get(pending.pop(), ()):
                if var not in seen:
                    seen.add(var)
                    pending.append(var)
        return seen

    def is_varied(self, operand: Operand) -> bool:
        return can_vary(operand) and self._node(operand) in self._varied

    def is_active(self, operand: Operand) -> bool:
        return self.is_varied(operand) and self._node(operand) in self._useful
