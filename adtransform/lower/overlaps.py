"""Test, before an innermost loop, that rows of memory which may overlap do not.

Arrays that swap names after each time step are one class of aliases, and so are two rows of an
array. Under this test a copy of the loop may treat each row as memory of its own.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from adtransform.analysis.aliases import is_reference
from adtransform.ir import control
from adtransform.ir.nodes import Operand, Statement
from adtransform.ir.types import PY_BOOL
from adtransform.lower import machine
from adtransform.lower.hoisting import linear_form
from adtransform.lower.machine import Machine
from adtransform.primitives import arithmetic as ops

Row = list[Statement]  # accesses to one buffer, whose addresses differ by constants
_MOST_ROWS = 16  # the test is quadratic in them


def rows_of(loop: Statement, classes: Iterable[Sequence[Statement]]) -> list[list[Row]] | None:
    """The accesses to each class of aliases, in rows. Irregular ones stay together."""
    (body,) = loop.blocks
    moving = control.defined_in(body) - {body.params[0]}
    if any(map(is_reference, moving)):
        return None
    found = []
    for accesses in classes:
        rows: dict[object, Row] = defaultdict(list)
        is_regular = all(
            each.op in (machine.read, machine.write, machine.add_to)
            and moving.isdisjoint(linear_form(each.args[-1]))
            for each in accesses
        )
        if is_regular and any(_clash(*pair) for pair in itertools.combinations(accesses, 2)):
            for each in accesses:
                terms = linear_form(each.args[-1]).items()
                rows[each.args[0], frozenset(t for t in terms if t[0] is not None)].append(each)
        found.append([*rows.values()] if 0 < len(rows) <= _MOST_ROWS else [[*accesses]])
    return found


def _clash(a: Statement, b: Statement) -> bool:
    return a.op is not b.op or a.op is machine.write


def are_apart(out: Machine, loop: Statement, classes: Sequence[Sequence[Row]]) -> Operand:
    """Whether no two rows meet, unless both are only read or only added to."""
    tests: dict[object, Operand] = {}
    for rows in classes:
        for a, b in itertools.combinations(rows, 2):
            if not any(_clash(*pair) for pair in itertools.product(a, b)):
                continue
            buffers = a[0].args[0], b[0].args[0]
            if buffers[0] is buffers[1]:
                (a_low, a_high), (b_low, b_high) = _ends(out, loop, a), _ends(out, loop, b)
                below, above = out.do(ops.less, a_high, b_low), out.do(ops.less, b_high, a_low)
                tests[a[0], b[0]] = out.do(ops.bitwise_or, below, above)
            elif frozenset(buffers) not in tests:
                template = "{0}.ctypes.data != {1}.ctypes.data"
                tests[frozenset(buffers)] = out.formula(template, PY_BOOL, *buffers)
    holds: Operand = True
    for test in tests.values():
        holds = out.do(ops.bitwise_and, holds, test)
    return holds


def _ends(out: Machine, loop: Statement, row: Row) -> tuple[Operand, Operand]:
    """The lowest and highest address, if the loop runs."""
    forms = [linear_form(each.args[-1]) for each in row]
    leads, terms = [form.pop(None, 0) for form in forms], forms[0]
    step = terms.pop(loop.blocks[0].params[0], 0)
    base = out.sum(*(out.product(term, factor) for term, factor in terms.items()))
    first, last = loop.args[0], out.sum(loop.args[1], -1)
    low, high = (first, last) if step > 0 else (last, first)
    return (
        out.sum(base, out.product(low, step), min(leads)),
        out.sum(base, out.product(high, step), max(leads)),
    )
