"""Remove what neither reaches the result, nor has an effect, nor could raise the user's error."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.nodes import Aliasing, Block, Effect, Operand, Statement, Var, is_array
from adtransform.primitives import arrays, lists

_KEPT_WHOLE = (control.FORWARD, control.REVERSE, control.CUSTOM, control.LINEAR, control.ATTEMPT)
_READS_ONLY_SHAPES = (*arrays.READ_ONLY_SHAPES, arrays.shares_memory)


def remove_dead_code(function: Block) -> Block:
    liveness = _Liveness(function)
    liveness.sweep(function)
    return function


class _Liveness:
    def __init__(self, function: Block) -> None:
        self.aliases = Aliases(function)
        self.live: set[Var | Statement] = set()
        self.pending: list[Var | Statement] = []
        self.needs: dict[Var | Statement, list[Operand]] = defaultdict(list)
        self.read_until: dict[Var, float] = {}
        self.routines: dict[control.Label, Statement] = {}
        self.kept_params: dict[control.Label, list[bool]] = {}
        self.connect(function, None)
        for source, target in control.flows(function):
            self.needs[target].append(source)
        self.mark(function.yields)
        for operand in function.yields + function.params:
            self.read(operand, math.inf)
        while self.pending:
            item = self.pending.pop()
            self.mark(self.needs.get(item, ()))
            if isinstance(item, Statement):
                self.note_reads(item)

    def connect(self, block: Block, parent: Statement | None) -> None:
        needs = self.needs
        for statement in block.statements:
            op = statement.op
            needs[statement].append(parent)
            for result in statement.results:
                needs[result].append(statement)
            if statement.checked or op.effect in (Effect.WORLD, Effect.EXIT):
                self.mark([statement])
            if op is control.ROUTINE:
                needs[statement] += statement.blocks[0].params * ("launcher" in statement.attrs)
                self.routines[statement.attrs["label"]] = statement
            elif op is control.RECURSE:
                routine = self.routines[statement.attrs["label"]]
                needs[routine].append(statement)
                for a, b in zip(statement.results, routine.results):
                    needs[a].append(b)
                    needs[b].append(a)
            elif statement.blocks and op not in _KEPT_WHOLE:
                args, _, yields = control.fixed_counts(op)
                needs[statement] += statement.args[:args] + statement.blocks[0].yields[:yields]
            else:
                needs[statement] += statement.args
                for inner in statement.blocks:
                    needs[statement] += inner.yields
            for inner in statement.blocks:
                self.connect(inner, statement)

    def mark(self, items: Sequence[object]) -> None:
        for item in items:
            if isinstance(item, Var | Statement) and item not in self.live:
                self.live.add(item)
                self.pending.append(item)

    def note_reads(self, statement: Statement) -> None:
        op, horizon = statement.op, self.aliases.horizon(statement)
        read = statement.args
        if op in _KEPT_WHOLE:
            read = read + [value for inner in statement.blocks for value in inner.yields]
            horizon = len(self.aliases.position)
        elif control.is_control(statement) or op in _READS_ONLY_SHAPES:
            return
        elif op.aliasing is Aliasing.VIEW and is_array(statement.result):
            read = read if op is arrays.reshape else []
        elif op in (lists.append, lists.put):
            read, horizon = read[1:], len(self.aliases.position)
            read = read + statement.args[:1] * statement.checked
        elif op.effect is Effect.WRITE and op is not lists.pop:
            read = read[1:]
        for operand in read:
            self.read(operand, horizon)

    def read(self, operand: Operand, horizon: float) -> None:
        """Keep the writes that a read at `horizon` could see."""
        if not is_reference(operand):
            return
        root = self.aliases.root(operand)
        if horizon > self.read_until.get(root, -1):
            self.read_until[root] = horizon
            writes = self.aliases.writes.get(root, ())
            self.mark([write for write in writes if self.aliases.position[write] < horizon])

    def sweep(self, block: Block) -> None:
        block.statements = [s for s in block.statements if s in self.live]
        for statement in block.statements:
            if control.is_control(statement) and statement.op not in _KEPT_WHOLE:
                self.prune(statement)
            for inner in statement.blocks:
                self.sweep(inner)

    def prune(self, statement: Statement) -> None:
        """Drop the values that pass through control flow for nothing."""
        op, live = statement.op, self.live
        args, params, yields = control.fixed_counts(op)
        if op is control.RECURSE:
            taken = self.kept_params[statement.attrs["label"]]
            statement.args = list(compress(statement.args, taken))
            statement.results = [result for result in statement.results if result in live]
            return
        taken = [param in live for param in statement.blocks[0].params[params:]]
        given = taken if op in control.LOOPS else [result in live for result in statement.results]
        if op is control.ROUTINE:
            self.kept_params[statement.attrs["label"]] = taken
        statement.args[args:] = list(compress(statement.args[args:], taken))
        statement.results = list(compress(statement.results, given))
        control.keep_results(statement, list(compress(range(len(given)), given)))
        for block in statement.blocks:
            block.params[params:] = compress(block.params[params:], taken)
            block.yields[yields:] = compress(block.yields[yields:], given)
