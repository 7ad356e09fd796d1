"""Whether two arrays share memory as the function runs, which optimised code need not show.

    for _ in range(n):          is_given = True
        x = step(x)       =>    for _ in range(n):
    return x                        x, is_given = step(x), False

Alias analysis can only say that the result may be the argument. A flag beside it says when.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Aliasing, Block, Operand, Statement, Var, is_array
from adtransform.ir.types import PY_BOOL
from adtransform.primitives import lists, verbatim
from adtransform.runtime.changes import holds_view


class Overlaps:
    """Adds the flags to `function` as they are asked for."""

    def __init__(self, function: Block, aliases: Aliases) -> None:
        self.aliases = aliases
        self._born: dict[Var, int] = dict.fromkeys(function.params, 0)
        self._maker: dict[Var, Statement] = {}
        self._home: dict[Statement, Block] = {}
        self._same: dict[Var, Var] = {}
        self._flags: dict[tuple[Any, ...], Any] = {}
        self._scan(function)

    def _scan(self, block: Block) -> None:
        def note(made: list[Var], statement: Statement) -> None:
            self._born.update(dict.fromkeys(made, len(self._born)))
            self._maker.update(dict.fromkeys(made, statement))

        for statement in block.statements:
            self._home[statement] = block
            for inner in statement.blocks:
                note(inner.params, statement)
                self._scan(inner)
            note(statement.results, statement)
            if statement.op in control.LOOPS:
                for first, param, following, last in control.carried(statement):
                    if is_array(param) and self.itself(following) is param:
                        self._same[param] = self._same[last] = first
            elif statement.op is control.IF:
                for result, a, b in zip(statement.results, *(b.yields for b in statement.blocks)):
                    if is_array(result) and self.itself(a) is self.itself(b):
                        self._same[result] = a

    def itself(self, array: Var) -> Var:
        """The earliest name of the very same array, as `u` is after `u += 1` in a loop."""
        while array in self._same:
            array = self._same[array]
        return array

    def base(self, array: Var) -> Var:
        """What it is a view of, or itself."""
        while (view := self.itself(array).definition) and view.op.aliasing is Aliasing.VIEW:
            array = view.args[0]
        return self.itself(array)

    def are_same(self, a: Var, b: Var) -> Operand:
        """True only where they surely are one object."""
        return self._flag(a, b, True)

    def may_share(self, a: Var, b: Var) -> Operand:
        """False only where they surely are apart. Inputs count as apart from each other."""
        return self._flag(a, b, False)

    def _flag(self, a: Var, b: Var, exactly: bool) -> Operand:
        a, b = map(self.itself if exactly else self.base, (a, b))
        if a is b or self.aliases.root(a) is not self.aliases.root(b):
            return a is b
        a, b = (a, b) if self._born[a] >= self._born[b] else (b, a)
        if (a, b, exactly) not in self._flags:
            self._flags[a, b, exactly] = self._new_flag(a, b, exactly)
        return self._flags[a, b, exactly]

    def _new_flag(self, late: Var, early: Var, exactly: bool) -> Operand:
        if (maker := self._maker.get(late)) is None:
            return False

        def sources(group: list[Var], given: list[Operand]) -> Operand:
            before = dict(zip(group[::-1], given[::-1]))
            return self._flag(before[late], before.get(early, early), exactly)

        if maker.op is control.IF:
            flags = [sources(maker.results, arm.yields) for arm in maker.blocks]
            if flags[0] is flags[1]:
                return flags[0]
            for arm, flag in zip(maker.blocks, flags):
                arm.yields.append(flag)
            return _add_result(maker)
        if maker.op in control.LOOPS:
            return self._carried_flag(maker, late, early, exactly, sources)
        is_moved = control.is_control(maker) or isinstance(maker.op, lists.ListOp)
        if exactly or (maker.op.aliasing is Aliasing.FRESH and not is_moved):
            return False
        return self._look(maker, early) if isinstance(maker.op, verbatim.Verbatim) else True

    def _carried_flag(
        self,
        loop: Statement,
        late: Var,
        early: Var,
        exactly: bool,
        sources: Callable[[list[Var], list[Operand]], Operand],
    ) -> Operand:
        (body,) = loop.blocks
        group = loop.results if late in loop.results else body.params
        pairs = [(p, r) for _, p, _, r in control.carried(loop)]
        own, other = (next((p for p in pairs if v in p), (v, v)) for v in (late, early))
        flags = Var(PY_BOOL, hint="is_shared"), _add_result(loop)
        for side, flag in enumerate(flags):
            self._flags[own[side], other[side], exactly] = flag
        body.params.append(flags[0])
        # Finding what it starts as and becomes may add other flags, after this one.
        places = [(given, len(given)) for given in (loop.args, body.yields)]
        for given, _ in places:
            given.append(False)
        for given, place in places:
            given[place] = sources(group, given)
        return flags[group is loop.results]

    def _look(self, maker: Statement, early: Var) -> Operand:
        """Only running unknown code tells whether it returns what it was given."""
        out = Builder()
        out.location = maker.location
        count = len(maker.args)
        if maker.op is verbatim.assume:  # native code holds a copy of what it has assumed
            source, operands = maker.attrs["template"], maker.args
        elif len(maker.results) == 1:
            source, operands, count = "{0}", maker.results, 1
        else:
            return True
        template = f"{{{count}}}({source}, {{{count + 1}}})"
        (flag,) = verbatim.compute.emit(out, (template, [*operands, holds_view, early]), [PY_BOOL])
        statements = self._home[maker].statements
        statements.insert(statements.index(maker) + 1, out.current.statements[0])
        return flag


def _add_result(statement: Statement) -> Var:
    flag = Var(PY_BOOL, hint="is_shared")
    flag.definition = statement
    statement.results.append(flag)
    return flag
