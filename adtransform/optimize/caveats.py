"""Refuse a program that could tell a rule from its library function by looking at memory.

    t = np.einsum("ij,jk", a, b)       x = linalg.solve(a, b, overwrite_b=True)
    t.ravel()[0] = 0.0                 return b
    return t

Whether `ravel` copies depends on the order of `t`, which the rule need not share with NumPy. Such a
reshape becomes a loose view, and `loose_views.py` then decides whether a write could tell.

Ensures: no caveat is left.
"""

from __future__ import annotations

from collections.abc import Iterator

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import Aliasing, Block, Statement, Var, is_array, shape_of, variables
from adtransform.primitives import arrays, caveats, verbatim


def settle_caveats(function: Block) -> Block:
    has_any = any(isinstance(statement.op, caveats.Caveat) for statement in function.walk())
    return _Settler(function).run(function) if has_any else function


def _unknown_orders(function: Block, aliases: Aliases) -> dict[Var, str]:
    """For each alias class whose layout may not be as in Python, the array that it comes from."""
    statements = list(function.walk())
    found = {
        aliases.root(s.args[0]): s.attrs["whose"]
        for s in statements
        if s.op is caveats.unknown_order
    }
    # Most new arrays take their order from their operands.
    steps = [
        (aliases.root(source), aliases.root(result))
        for s in statements
        if s.op.aliasing is Aliasing.FRESH and not s.blocks and not _chooses_order(s)
        for result in s.results
        for source in s.args
        if all(is_array(each) and len(shape_of(each)) > 1 for each in (source, result))
    ]
    while new := {b: found[a] for a, b in steps if a in found and b not in found}:
        found |= new
    return found


def _chooses_order(statement: Statement) -> bool:
    return statement.op is arrays.broadcast or statement.attrs.get("order") in ("C", "F")


class _Settler(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.aliases = Aliases(function)
        self.unknown = _unknown_orders(function, self.aliases)
        self.holders: dict[Statement, tuple[Block, Statement | None]] = {}
        self.holders.update((s, (function, None)) for s in function.statements)
        for holder in function.walk():
            self.holders.update((s, (b, holder)) for b in holder.blocks for s in b.statements)

    def visit(self, statement: Statement) -> None:
        if statement.op is caveats.overwritten and self.is_used_later(statement):
            name = statement.attrs["function"]
            error = DifferentiationError(
                f"{name} may overwrite this argument, which is then used again",
                statement.location,
                f"Use only what {name} returns, or leave out the permission to overwrite.",
            )
            verbatim.refuse(self.out, error)
        if not isinstance(statement.op, caveats.Caveat):
            self.keep(statement)
        if statement.op is arrays.reshape and self.may_share_otherwise(statement):
            source, result = statement.args[0], statement.result
            error = DifferentiationError(
                "whether this is a view or a copy depends on the memory order of "
                f"{self.unknown[self.aliases.root(source)]}, "
                "and one of the two arrays is then written",
                statement.location,
                "Give the array an order first, with .copy(), or write through its .flat.",
            )
            self.env[result] = self.out.emit(
                arrays.loose_view, self.value(result), self.value(source), refusal=error
            )

    def may_share_otherwise(self, reshape: Statement) -> bool:
        source = reshape.args[0]
        return (
            (len(shape_of(source)) > 1 or "ravel" in reshape.attrs)
            and self.aliases.root(source) in self.unknown
            and self.aliases.overwritten_after(reshape, source)
            and self.is_used_later(reshape)
        )

    def is_used_later(self, statement: Statement) -> bool:
        """Whether the memory of its first operand is reached again by a name that it has by now."""
        root = self.aliases.root(statement.args[0])
        return any(
            is_reference(var) and root in self.aliases.reachable(var)
            for var in self.live_after(statement)
        )

    def live_after(self, statement: Statement) -> Iterator[Var]:
        block, holder = self.holders[statement]
        rest = Block([], block.statements[block.statements.index(statement) + 1 :], block.yields)
        is_note = statement.op is caveats.overwritten
        yield from _read_by(rest).difference(statement.args[1:] if is_note else statement.results)
        # A derivative leaves its arguments as they were, so what follows it cannot tell.
        if holder and holder.op not in (control.FORWARD, control.REVERSE):
            if holder.op in control.REPEATING:
                yield from _read_by(block)
            yield from self.live_after(holder)


def _read_by(block: Block) -> set[Var]:
    """The free variables of which `block` reads more than a length."""
    statements = [s for s in block.walk() if s.op not in (DIM, caveats.unknown_order)]
    yields = [*block.yields, *(y for s in statements for b in s.blocks for y in b.yields)]
    read = variables([*yields, *(arg for s in statements for arg in s.args)])
    return set(read).intersection(block.free_variables())
