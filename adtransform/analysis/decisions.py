"""Find the arithmetic on which a branch, an index or any other discrete choice depends.

A last bit there can change which code runs, so it must round as Python and NumPy do. It is known by
its place in the source, which the copies that the reverse sweep recomputes share.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.errors import Location
from adtransform.ir import control
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    type_of,
    variables,
)
from adtransform.ir.types import Opaque, is_inexact
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, lists
from adtransform.primitives.base import Linearity
from adtransform.primitives.elementwise import Elementwise

FEWEST_PAIRWISE_TERMS = 8  # NumPy adds fewer in order
_READ_NO_VALUES = (*arrays.READ_ONLY_SHAPES, arrays.shares_memory, lists.length)
_IGNORE_LAST_BITS = (np.isnan, np.isinf, np.isfinite)
_JUMPING = (np.remainder, np.fmod)
_ORDERINGS = (ops.less, ops.less_equal, ops.greater, ops.greater_equal)
_VALUES = (Role.PRIMAL, Role.PARTIAL)


class Decisions:
    def __init__(self) -> None:
        self._places: set[Location | None] = set()
        self._choices: set[tuple[object, Location | None]] = set()
        self._kinks: set[tuple[object, Location | None]] = set()

    def __contains__(self, statement: object) -> bool:
        assert isinstance(statement, Statement)
        return statement.role in _VALUES and statement.location in self._places

    def note(self, block: Block) -> Block:
        """A pass that changes nothing. Passes merge equal values, so it is run between them."""
        self._places.update(s.location for s in self._deciding(block) if s.location)
        return block

    def release(self, block: Block) -> Block:
        """The last note. What a reverse sweep recomputes only for a slope need not round alike."""
        deciding = set(self._deciding(block))
        self._places.update(s.location for s in deciding if s.location)
        for sweep in (s for s in block.walk() if s.attrs.get("backwards")):
            for s in sweep.blocks[0].statements:
                if s.op is ops.power and s in self and s not in deciding and not s.checked:
                    s.role = Role.ADJOINT
        return block

    def _deciding(self, block: Block) -> Iterator[Statement]:
        operands: list[Operand] = []
        self._kinks.update((s.op, s.location) for s in _kinks(block))
        for statement in block.walk():
            key = statement.op, statement.location
            is_users = (
                statement.role is Role.PRIMAL and key not in self._kinks
            ) or key in self._choices
            if is_users and (found := decided_by(statement)):
                self._choices.add(key)
                operands += found
        return leading_to(operands, block)


def _kinks(block: Block) -> Iterator[Statement]:
    """Comparisons that only pick one of their operands, as `max` does: at a tie both are right."""
    statements = list(block.walk())
    uses = Counter(variables([x for s in statements for x in s.args] + block.yields))
    uses.update(variables([x for s in statements for inner in s.blocks for x in inner.yields]))
    for statement in statements:
        if statement.op is control.IF and not any(arm.statements for arm in statement.blocks):
            picked = [value for arm in statement.blocks for value in arm.yields]
        else:
            picked = statement.args[1:] if statement.op is ops.where else []
        test = defined_by(statement.args[0], *_ORDERINGS) if picked else None
        if test and uses[test.result] == 1 and picked in (test.args, test.args[::-1]):
            yield test


def decided_by(statement: Statement) -> list[Var]:
    """The floating-point operands in which the statement is discontinuous."""
    op, args = statement.op, statement.args
    if op in (control.IF, control.WHILE, ops.where):
        args = args[:1]
    elif isinstance(op, Elementwise):
        jumps = op.linearity is Linearity.FLAT or op.ufunc in _JUMPING
        seeks_nan = op.ufunc in _IGNORE_LAST_BITS or (op is ops.not_equal and args[0] is args[1])
        args = args if jumps and not seeks_nan else []
    elif control.is_control(statement) or op in _READ_NO_VALUES:
        args = []
    elif op.name in ("store", "accumulate"):
        args = [] if is_inexact(type_of(args[0])) else args[1:2]
    elif all(is_inexact(r.type) or isinstance(r.type, Opaque) for r in statement.results):
        args = []
    return [var for var in variables(args) if is_inexact(var.type)]


def leading_to(operands: Sequence[Operand], block: Block) -> Iterator[Statement]:
    """The statements that compute the floating-point `operands`, through memory and loops too."""
    if not operands:
        return
    aliases, sources = Aliases(block), defaultdict[Var, list[Operand]](list)
    for source, target in control.flows(block):
        sources[target].append(source)
    pending, seen = variables(operands), set[Var | Statement]()
    while pending:
        var = pending.pop()
        if var in seen or not is_inexact(var.type):
            continue
        seen.add(var)
        pending += variables(sources[var])
        writes = aliases.writes.get(aliases.root(var), []) if is_reference(var) else []
        for statement in filter(None, [var.definition, *writes]):
            if statement.op is control.CUSTOM:
                pending += variables(statement.blocks[0].yields)
            elif not (statement in seen or control.is_control(statement)):
                seen.add(statement)
                pending += variables(statement.args) if statement.op not in _READ_NO_VALUES else []
                yield statement
