"""What a caller could tell of a result, and optimised code need not keep.

That is which memory an array shares, and whether a number is Python's or NumPy's.

    for _ in range(n):          is_same = True
        x = step(x)       =>    for _ in range(n):
    return x                        x, is_same = step(x), False

Types and alias analysis can only say that the result may be the argument. A flag says when.
"""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Aliasing, Block, Operand, Statement, Var, is_array
from adtransform.ir.types import PY_BOOL, Flavor
from adtransform.primitives import arithmetic, lists, verbatim
from adtransform.primitives.elementwise import OPERATOR, Elementwise
from adtransform.runtime.changes import holds_view


class _Question(enum.Enum):
    SAME = "is_same"
    SHARED = "is_shared"
    NUMPY = "is_numpy"


class Identities:
    """Adds the flags to `function` as they are asked for."""

    def __init__(self, function: Block, aliases: Aliases) -> None:
        self.aliases = aliases
        self._born: dict[Var, int] = dict.fromkeys(function.params, 0)
        self._maker: dict[Var, Statement] = {}
        self._home: dict[Statement, Block] = {}
        self._same: dict[Var, Var] = {}
        self._flags: dict[tuple[Any, ...], Operand] = {}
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
        return self._flag(_Question.SAME, a, b)

    def may_share(self, a: Var, b: Var) -> Operand:
        """False only where they surely are apart. Inputs count as apart from each other."""
        return self._flag(_Question.SHARED, a, b)

    def is_numpy(self, number: Operand) -> Operand:
        """True only where it surely is a NumPy scalar."""
        return self._flag(_Question.NUMPY, number, None)

    def _flag(self, question: _Question, a: Operand, b: Operand) -> Operand:
        if question is _Question.NUMPY:
            if not isinstance(a, Var):
                return isinstance(a, np.generic)
            if (flavor := getattr(a.type, "flavor", None)) is not Flavor.EITHER:
                return flavor is Flavor.NUMPY
        elif not (isinstance(a, Var) and isinstance(b, Var)):
            return False
        else:
            a, b = map(self.itself if question is _Question.SAME else self.base, (a, b))
            if a is b or self.aliases.root(a) is not self.aliases.root(b):
                return a is b
            a, b = (a, b) if self._born[a] >= self._born[b] else (b, a)
        if (question, a, b) not in self._flags:
            self._flags[question, a, b] = self._new_flag(question, a, b)
        return self._flags[question, a, b]

    def _new_flag(self, question: _Question, late: Var, early: Operand) -> Operand:
        if (maker := self._maker.get(late)) is None:
            return False
        if maker.op is control.IF:
            flags = [
                self._before(question, late, early, maker.results, arm.yields)
                for arm in maker.blocks
            ]
            if flags[0] is flags[1]:
                return flags[0]
            for arm, flag in zip(maker.blocks, flags):
                arm.yields.append(flag)
            return _add_result(maker, question)
        if maker.op in control.LOOPS:
            return self._carried_flag(question, late, early, maker)
        if question is _Question.NUMPY:
            return self._from_operands(maker)
        is_moved = control.is_control(maker) or isinstance(maker.op, lists.ListOp)
        if question is _Question.SAME or (maker.op.aliasing is Aliasing.FRESH and not is_moved):
            return False
        return self._look(maker, early) if isinstance(maker.op, verbatim.Verbatim) else True

    def _before(
        self, question: _Question, late: Var, early: Operand, now: list[Var], given: list[Operand]
    ) -> Operand:
        """The flag for the values that control flow passes on as these."""
        before = dict(zip(now[::-1], given[::-1]))
        return self._flag(question, before[late], before.get(early, early))

    def _carried_flag(
        self, question: _Question, late: Var, early: Operand, loop: Statement
    ) -> Operand:
        (body,) = loop.blocks
        group = loop.results if late in loop.results else body.params
        pairs = [(p, r) for _, p, _, r in control.carried(loop)]
        own, other = (next((p for p in pairs if v in p), (v, v)) for v in (late, early))
        flags = Var(PY_BOOL, hint=question.value), _add_result(loop, question)
        for side, flag in enumerate(flags):
            self._flags[question, own[side], other[side]] = flag
        body.params.append(flags[0])
        # Finding what it starts as and becomes may add other flags, after this one.
        places = [(given, len(given)) for given in (loop.args, body.yields)]
        for given, _ in places:
            given.append(False)
        for given, place in places:
            given[place] = self._before(question, late, early, group, given)
        return flags[group is loop.results]

    def _from_operands(self, maker: Statement) -> Operand:
        """An operator gives a NumPy scalar if it is given one, and a choice gives what it picks."""
        if not isinstance(maker.op, Elementwise) or maker.attrs.get("style", OPERATOR) != OPERATOR:
            return False
        out, is_choice = Builder(), maker.op is arithmetic.where
        flags = [self.is_numpy(arg) for arg in maker.args[is_choice:]]

        def choose(condition: Operand, a: Operand, b: Operand) -> Operand:
            if a is b or not isinstance(condition, Var):
                return a if a is b or condition else b
            if a is True and b is False and condition.type == PY_BOOL:
                return condition
            blocks = [Block(yields=[flag]) for flag in (a, b)]
            return _add_result(out.add(control.IF, [condition], [], blocks), _Question.NUMPY)

        if is_choice:
            return self._placed_after(maker, out, choose(maker.args[0], *flags))
        either = functools.reduce(lambda a, b: choose(a, True, b), flags)
        return self._placed_after(maker, out, either)

    def _look(self, maker: Statement, early: Var) -> Operand:
        """Only running unknown code tells whether it returns what it was given."""
        out, count = Builder(), len(maker.args)
        out.location = maker.location
        if maker.op is verbatim.assume:  # native code holds a copy of what it has assumed
            source, operands = maker.attrs["template"], maker.args
        elif len(maker.results) == 1:
            source, operands, count = "{0}", maker.results, 1
        else:
            return True
        template = f"{{{count}}}({source}, {{{count + 1}}})"
        (flag,) = verbatim.compute.emit(out, (template, [*operands, holds_view, early]), [PY_BOOL])
        return self._placed_after(maker, out, flag)

    def _placed_after(self, maker: Statement, out: Builder, flag: Operand) -> Operand:
        if added := out.current.statements:
            statements = self._home[maker].statements
            place = statements.index(maker) + 1
            statements[place:place] = added
        return flag


def _add_result(statement: Statement, question: _Question) -> Var:
    flag = Var(PY_BOOL, hint=question.value)
    flag.definition = statement
    statement.results.append(flag)
    return flag
