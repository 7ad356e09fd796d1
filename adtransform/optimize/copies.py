"""Drop the snapshots that no write makes necessary.

Other passes take a snapshot wherever sharing memory might be wrong. It can go if the copy is
only read and the original does not change meanwhile, or if nobody else needs the original.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Operand,
    Role,
    Statement,
    Var,
    is_array,
    shape_of,
    variables,
)
from adtransform.primitives import arrays, indexing, lists, verbatim


def drop_snapshots(function: Block) -> Block:
    # Dropping one changes what the next may assume, so each round takes only independent ones.
    while snapshots := [s for s in function.walk() if s.op is arrays.snapshot]:
        survey = _Survey(function)
        # Those in loops cost the most, so they get the first chance.
        snapshots.sort(key=lambda snapshot: "detaches" not in snapshot.attrs)
        dropped = {s.result: s.args[0] for s in snapshots if survey.takes(s)}
        for copy, original in dropped.items():
            if original.definition and original.name is None:
                original.name, original.hint = copy.name, original.hint or copy.hint
        _substitute(function, dropped)
        if not survey.deferred:
            break
    return function


def _substitute(block: Block, dropped: dict[Var, Var]) -> None:
    def replaced(operands: list[Operand]) -> list[Operand]:
        return [dropped.get(x, x) if isinstance(x, Var) else x for x in operands]

    block.statements = [
        s for s in block.statements if s.op is not arrays.snapshot or s.result not in dropped
    ]
    block.yields = replaced(block.yields)
    for statement in block.statements:
        statement.args = replaced(statement.args)
        for inner in statement.blocks:
            _substitute(inner, dropped)


class _Survey:
    def __init__(self, function: Block) -> None:
        self.aliases = aliases = Aliases(function)
        self.users: dict[Var, list[Statement]] = defaultdict(list)
        self.yielded = Counter(variables(function.yields))
        self.block_of: dict[Statement, Block] = {}
        self.unsure: set[Var] = set()
        self.parameters = {aliases.root(param) for param in function.params}
        self.foreign = set(self.parameters)
        self.detached = {aliases.root(s.result) for s in function.walk() if "detaches" in s.attrs}
        self.escaping = {aliases.root(var) for var in variables(function.yields)}
        self.touched: set[Var] = set()
        self.shared: set[Var] = set()
        self.deferred = False
        self.is_before_differentiation = any(s.op is control.REVERSE for s in function.walk())
        self.scan(function)

    def scan(self, block: Block) -> None:
        root = self.aliases.root
        for statement in block.statements:
            self.block_of[statement] = block
            for arg in filter(is_reference, statement.args):
                self.users[arg].append(statement)
                may_keep = statement.op in (verbatim.publish, verbatim.compute, verbatim.extract)
                if may_keep and not statement.attrs.get("is_trial"):
                    self.escaping.add(root(arg))
            if statement.op in control.REQUESTS:
                self.unsure.update(map(root, statement.results))
            elif statement.op in (verbatim.invoke, verbatim.extract, verbatim.assume):
                self.foreign.update(map(root, statement.results))
            for inner in statement.blocks:
                self.yielded.update(variables(inner.yields))
                self.scan(inner)

    def takes(self, snapshot: Statement) -> bool:
        """Whether to drop it in this round."""
        if not self.is_needless(snapshot):
            return False
        (original,), copy = snapshot.args, snapshot.result
        source, own = self.aliases.root(original), self.aliases.root(copy)
        if source in self.touched or own in self.touched or own in self.shared:
            self.deferred = True
            return False
        if original.mutable or copy.mutable or own in self.escaping:
            self.touched.add(source)
        self.touched.add(own)
        self.shared.add(source)
        return True

    def is_needless(self, statement: Statement) -> bool:
        aliases, (original,), copy = self.aliases, statement.args, statement.result
        if not is_array(original) or aliases.root(original) in self.unsure:
            return False
        if self.is_before_differentiation and aliases.root(copy) in self.detached:
            return False
        if original.mutable and aliases.root(copy) in self.parameters:
            return False
        if self.is_temporary(original, statement):
            return True
        if copy.mutable:
            return False
        unchanged = not aliases.overwritten_after(statement, original)
        if aliases.root(copy) in self.escaping:
            root = aliases.root(original)
            is_view = original.definition and original.definition.op.aliasing is Aliasing.VIEW
            once = aliases.horizon(statement) == aliases.position[statement]
            return unchanged and once and not is_view and root not in self.foreign | self.escaping
        users = self.users[copy]
        is_local = not self.yielded[copy] and not aliases.is_indirect(copy)
        is_local &= all(u.op.aliasing is Aliasing.FRESH and not u.blocks for u in users)
        return unchanged or (
            is_local and not any(aliases.written_during(original, statement, u) for u in users)
        )

    def is_temporary(self, original: Var, statement: Statement) -> bool:
        """Whether `original` is the whole of new memory that only this statement uses."""
        definition = original.definition
        if (
            definition is None
            or control.is_control(definition)
            or isinstance(definition.op, lists.ListOp)
            or self.block_of.get(definition) is not self.block_of[statement]
            or self.users[original] != [statement]
            or self.yielded[original]
        ):
            return False
        if _rearranges(definition) and not statement.result.mutable:
            return self.is_temporary(definition.args[0], definition)
        return definition.op.aliasing is Aliasing.FRESH


def _rearranges(view: Statement) -> bool:
    """Whether it is a generated view of every element, which lies as a copy of it would."""
    if view.role is Role.PRIMAL or not is_array(view.args[0] if view.args else None):
        return False
    if view.op is not indexing.load:
        return view.op in (arrays.reshape, arrays.transpose)
    before, after = ([n for n in shape_of(x) if n != 1] for x in (view.args[0], view.result))
    steps = [
        given[2] for _, given in indexing.items(view.attrs["pattern"], view.args[1:]) if given[1:]
    ]
    return before == after and all(step is None for step in steps)
