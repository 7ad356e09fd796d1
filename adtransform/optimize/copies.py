"""Drop the snapshots that no write makes necessary.

Other passes take a snapshot wherever sharing memory might be wrong. It can go if the copy is
only read and the original does not change meanwhile, or if nobody else needs the original.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Aliasing, Block, Statement, Var, is_array, variables
from adtransform.primitives import arrays, lists, verbatim

_UNEXPANDED = (control.FORWARD, control.REVERSE)


def drop_snapshots(function: Block) -> Block:
    # Dropping one changes what the next may assume, so each round takes only independent ones.
    while any(statement.op is arrays.snapshot for statement in function.walk()):
        dropper = _Dropper(function)
        function = dropper.run(function)
        if not dropper.deferred:
            break
    return function


class _Dropper(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.aliases = aliases = Aliases(function)
        self.users: dict[Var, list[Statement]] = defaultdict(list)
        self.yielded = Counter(variables(function.yields))
        self.block_of: dict[Statement, Block] = {}
        self.unsure: set[Var] = set()
        self.foreign = {aliases.root(param) for param in function.params}
        self.escaping = {aliases.root(var) for var in variables(function.yields)}
        self.touched: set[Var] = set()
        self.deferred = False
        self.scan(function)

    def scan(self, block: Block) -> None:
        root = self.aliases.root
        for statement in block.statements:
            self.block_of[statement] = block
            for arg in filter(is_reference, statement.args):
                self.users[arg].append(statement)
                if statement.op in (verbatim.publish, verbatim.compute, verbatim.extract):
                    self.escaping.add(root(arg))
            if statement.op in _UNEXPANDED:
                self.unsure.update(map(root, statement.results))
            elif statement.op in (verbatim.invoke, verbatim.extract, verbatim.assume):
                self.foreign.update(map(root, statement.results))
            for inner in statement.blocks:
                self.yielded.update(variables(inner.yields))
                self.scan(inner)

    def visit(self, statement: Statement) -> None:
        if statement.op is arrays.snapshot and self.is_needless(statement):
            roots = {self.aliases.root(v) for v in (statement.args[0], statement.result)}
            if self.touched.isdisjoint(roots):
                original = self.value(statement.args[0])
                only_read = not statement.result.mutable and not statement.args[0].mutable
                is_shared = only_read and self.aliases.root(statement.result) not in self.escaping
                self.touched |= {self.aliases.root(statement.result)} if is_shared else roots
                self.bind([statement.result], [original])
                return
            self.deferred = True
        self.keep(statement)

    def is_needless(self, statement: Statement) -> bool:
        aliases, (original,), copy = self.aliases, statement.args, statement.result
        if not is_array(original) or aliases.root(original) in self.unsure:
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
        """Whether `original` is new memory that only this snapshot uses."""
        definition = original.definition
        return (
            definition is not None
            and not control.is_control(definition)
            and definition.op.aliasing is Aliasing.FRESH
            and not isinstance(definition.op, lists.ListOp)
            and self.block_of.get(definition) is self.block_of[statement]
            and self.users[original] == [statement]
            and not self.yielded[original]
        )
