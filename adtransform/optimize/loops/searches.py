"""Differentiate only the iteration that wins a search, such as for the nearest point.

    for j in range(k):                  for j in range(k):
        d = distance(x, c[j])               if distance(x, c[j]) < best:
        if d < best:            =>              best, winner = distance(x, c[j]), j
            best = d                    best = distance(x, c[winner])

The loop then gives only an integer, so it has no derivative and no tape.
"""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.dependence import is_read_only
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    size_of,
    variables,
)
from adtransform.ir.types import PY_BOOL, PY_INT, Scalar, is_inexact
from adtransform.ir.units import Duplicator
from adtransform.optimize.shifts import held_maxima
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.journals import has_effects


def settle_searches(function: Block) -> Block:
    return _Settler(function).run(function)


class _Settler(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.aliases = Aliases(function)
        self.differentiated = set(control.in_requests(function))
        self.held = held_maxima(function)

    def visit(self, loop: Statement) -> None:
        is_held = self.held.issuperset(loop.results)
        if (
            loop.op is control.FOR
            and loop in self.differentiated
            and not is_held
            and (found := self.plan(loop))
        ):
            self.settle(loop, *found)
        else:
            self.keep(loop)

    def plan(self, loop: Statement) -> tuple[Statement, bool, Block] | None:
        """The branch that picks, whether it does so when true, and the code of what it picks."""
        (body,) = loop.blocks
        kept = [each[1:3] for each in control.carried(loop) if is_inexact(each[1].type)]
        branch = defined_by(kept[0][1], control.IF) if kept else None
        if (
            branch not in body.statements
            or not all(isinstance(p.type, Scalar) and x in branch.results for p, x in kept)
            or not is_read_only(loop, self.aliases)
            or has_effects(body)
            or any(statement.op is control.ROUTINE for statement in body.walk())
        ):
            return None
        assert branch
        places = [branch.results.index(following) for _, following in kept]
        for picks, (taken, other) in ((True, branch.blocks), (False, branch.blocks[::-1])):
            if all(other.yields[k] is param for k, (param, _) in zip(places, kept)):
                before = body.statements[: body.statements.index(branch)]
                code = Block([], before + taken.statements, [taken.yields[k] for k in places])
                return (branch, picks, code) if _drop_history(code, set(body.params[1:])) else None
        return None

    def settle(self, loop: Statement, branch: Statement, picks: bool, code: Block) -> None:
        out, (body,) = self.out, loop.blocks
        winner, has_won = Var(PY_INT, "winner"), Var(PY_BOOL, "has_won")
        with out.block([*self.cloned(body.params), winner, has_won]) as search:
            search.yields = self.inline(body)
            with out.acting(Role.PARTIAL):
                wins = self.value(branch.args[0])
                for new, old in ((search.params[0], winner), (True, has_won)):
                    order = (new, old) if picks else (old, new)
                    search.yields.append(out.add(ops.where, [wins, *order], [old.clone()]).result)
        args: list[Operand] = [*self.values(loop.args), 0, False]
        results = [*self.cloned(loop.results), Var(PY_INT, "winner"), has_won.clone()]
        self.restate(loop, args, results, [search])

        kept = [each for each in control.carried(loop) if is_inexact(each[1].type)]
        again, counter = Duplicator(self, body), sizes.sole_atom(size_of(body.params[0]))
        assert counter  # its bounds do not hold if no iteration won
        again.env[body.params[0]], again.sizes.known[counter] = results[-2], size_of(results[-2])
        with out.block() as won:
            won.yields = again.inline(code)
        lost = Block(yields=[self.value(first) for first, *_ in kept])
        out.add(control.IF, [results[-1]], self.cloned([last for *_, last in kept]), [won, lost])


def _drop_history(code: Block, carried: set[Var]) -> bool:
    """Remove what depends on earlier iterations, and say whether the results do without it."""
    independent = []
    for statement in code.statements:
        if not statement.reads(carried):
            independent.append(statement)
        elif any(inner.op.effect is Effect.WRITE for inner in statement.walk()):
            return False
        else:
            carried.update(statement.results)
    code.statements = independent
    return carried.isdisjoint(variables(code.yields))
