"""Turn jumps out of a block, from any depth, into flags and branches with one exit each.

for ...:                          for ...:
    if bad: leave(y)      =>          if bad: failed, held = True, y; break
rest                              results = held if failed else rest
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adtransform.ir import control, types
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import UNDEFINED, Block, Op, Operand, Statement, Var, identity, type_of
from adtransform.ir.types import PY_BOOL, Array, Type
from adtransform.primitives import arrays, verbatim

LEAVE = Op("leave")
Leaves = Sequence[Operand]


def leaving(out: Builder, packing: Block) -> list[Statement]:
    """The statements of `packing`, and a jump that takes along what it yields."""
    with out.block() as block:
        out.add(LEAVE, packing.yields)
    return packing.statements + block.statements


def _exits(statement: Statement) -> list[Statement]:
    return [inner for inner in statement.walk() if inner.op is LEAVE]


def depth(block: Block) -> int:
    """How much deeper the branches will nest."""
    steps = [[*map(depth, s.blocks)] for s in block.statements if s.blocks and _exits(s)]
    return max((k + max(inner) for k, inner in enumerate(steps, 1)), default=0)


def into_branches(
    out: Builder, block: Block, last: Leaves | None, like: Sequence[Var], horizon: int
) -> Leaves:
    """Emit `block`. Returns the values of the jump that it takes, or else `last`.

    Values that are older than `horizon` are in scope everywhere.
    """
    return _Threader(out, like, horizon).run(block.statements, like, last, list)


def _stand_in(out: Builder, type_: Type) -> Operand:
    """Passes trust types, so it has each length that another value could speak for."""
    if not isinstance(type_, Array):
        return arrays.stand_in(out, type_)
    like = Var(type_)
    known = [isinstance(size, int) or out.provider(size) for size in type_.shape]
    lengths = [out.dim(like, axis) if is_known else 0 for axis, is_known in enumerate(known)]
    return out.emit(arrays.zeros, *lengths, dtype=type_.dtype)


def _ends(block: Block) -> bool:
    """Whether nothing after it can run."""
    return any(
        s.op in (LEAVE, verbatim.throw) or (s.op is control.IF and all(map(_ends, s.blocks)))
        for s in block.statements[-1:]
    )


class _Threader:
    def __init__(self, out: Builder, payload: Sequence[Var], horizon: int) -> None:
        self.out, self.payload, self.horizon = out, payload, horizon

    def filled(self, values: Leaves | None, like: Sequence[Var]) -> list[Operand]:
        pairs = zip(values or [UNDEFINED] * len(like), like)
        return [_stand_in(self.out, var.type) if v is UNDEFINED else v for v, var in pairs]

    def run(
        self,
        statements: list[Statement],
        like: Sequence[Var],
        last: Leaves | None,
        on_exit: Callable[[Leaves], Leaves],
    ) -> list[Operand]:
        """Returns values `like` these: `last`, or `on_exit` of what a jump takes along."""
        out = self.out
        for position, statement in enumerate(statements):
            if statement.op is LEAVE:
                return self.filled(on_exit(statement.args), like)
            if not statement.blocks or not (exits := _exits(statement)):
                out.append(statement)
                continue
            rest, arms = statements[position + 1 :], statement.blocks
            if statement.op is control.IF and not statement.results and any(map(_ends, arms)):
                test = statement.args[0]
                paths = [
                    (a.statements, None) if _ends(a) else (a.statements + rest, last) for a in arms
                ]
            else:
                test, held = self.carry_out_of(statement, exits)
                paths = [(leaving(out, Block(yields=held)), None), (rest, last)]
            blocks = []
            for path, ending in paths:
                with out.block() as block:
                    block.yields = self.run(path, like, ending, on_exit)
                blocks.append(block)
            results = [var.clone() for var in like]
            for result, var in zip(results, like):
                result.varied = var.varied
            with out.acting(statement.role, statement.location):
                return list(out.add(control.IF, [test], results, blocks).results)
        return self.filled(last, like)

    def carry_out_of(self, region: Statement, exits: list[Statement]) -> tuple[Var, list[Operand]]:
        """Emit a branch or a loop. Returns whether it has jumped, and with what."""
        out, held = self.out, list(exits[0].args)
        moving = [
            k
            for k, first in enumerate(held)
            if getattr(first, "serial", 0) > self.horizon
            or any(identity(each.args[k]) != identity(first) for each in exits)
        ]

        def fresh() -> list[Var]:
            taken = (self.payload[k] for k in moving)
            leaves = [Var(types.refreshed(v.type), hint=v.name or v.hint) for v in taken]
            return [Var(PY_BOOL, "failed"), *leaves]

        idle = [False, *[UNDEFINED] * len(moving)]
        for block in region.blocks:
            like = region.results
            stopping: Leaves = [UNDEFINED] * len(like)
            going_on: Leaves = idle
            if region.op in control.LOOPS:
                carried = [(param, following) for _, param, following, _ in control.carried(region)]
                like = [Var(PY_BOOL, hint="go_on")]
                like += [Var(types.common(p.type, type_of(f)), p.name, p.hint) for p, f in carried]
                stopping = [False, *(param for param, _ in carried)]
                going_on = params = fresh()
                region.args += self.filled(idle, params)
                block.params += params

            def on_exit(leaves: Leaves, stopping: Leaves = stopping) -> Leaves:
                return [*stopping, True, *(leaves[k] for k in moving)]

            last = [*block.yields, *going_on]
            with out.block(block.params) as new:
                block.yields = self.run(block.statements, [*like, *fresh()], last, on_exit)
            block.statements = new.statements
        has_left, *leaves = added = fresh()
        region.results += added
        out.append(region)
        for k, leaf in zip(moving, leaves):
            held[k] = leaf
        return has_left, held
