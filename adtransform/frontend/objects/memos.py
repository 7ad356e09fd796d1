"""Results that an object remembers from an earlier call.

Such a result depends on the point, though the code that reuses it shows only a constant. State
that a call merely carries on from, like a running mean or a warm start, is a true constant.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import gast
import numpy as np

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core import records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import NeedsConstant, Unsupported
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import UNBOUND, Cell, Record, Value, is_numeric
from adtransform.ir import control
from adtransform.ir.nodes import Aliasing, Block, Operand, Statement, Var, variables
from adtransform.ir.units import has_calls
from adtransform.primitives import arithmetic, arrays, indexing, verbatim

_ORDERINGS = (arithmetic.less, arithmetic.less_equal, arithmetic.greater, arithmetic.greater_equal)
_COPIES = (arrays.copy, arrays.snapshot, arrays.cast, arrays.pack, indexing.load)


def cached_property(cx: Context, record: Record, found: functools.cached_property[Any]) -> Value:
    """What it held before the call is computed again, if a derivative passes through that."""
    name = str(found.attrname)
    own = cx.memos.cached.setdefault((record, name), Cell(UNBOUND, name, serial=record.serial))
    held = records.entry(cx, record, name)
    is_old = any(held is each for each in cx.inputs.remembered)

    def compute() -> Value:
        value = cx.call(found.func, [record], {})
        if record.path and not record.path.private:
            cx.write(own, value)  # the real object is left as it is
        else:
            records.set_entry(cx, record, name, value)
        return value

    def recompute() -> Value:
        roll_back = cx.checkpoint()
        value = cx.call(found.func, [record], {})
        if not any(map(cx.may_move, records.variables_in(value))):
            roll_back()
            return held
        if is_numeric(value) and is_numeric(held):
            cx.call_rule(_require_current, value, held, name)
        cx.write(own, value)
        return value

    if is_old:
        return regions.bound(cx, cx.read(own), recompute) if may_vary(record) else held
    return regions.bound(cx, held, lambda: regions.bound(cx, cx.read(own), compute))


def _require_current(value: Any, held: Any, name: str) -> None:
    if np.shape(value) != np.shape(held) or np.any(np.abs(value - held) > 1e-6 * np.abs(held)):
        raise NotImplementedError(f"the cached property {name} does not match the object's fields")


def check_skipped(cx: Context, test: Node, run_skipped: Callable[[], None]) -> None:
    """Refuse `if self._area is None: ...`, when an earlier call has computed the area."""
    if cx.frame.is_rule or not (flags := list(_old_private_fields(cx, test))):
        return
    changes: dict[Cell, Value] = {}
    start_afresh = cx.fresh_start()
    with contextlib.suppress(NeedsConstant, Unsupported), cx.at(check_skipped):
        changes = regions.explore(cx, run_skipped).changes
    start_afresh()
    stored = [(c, v) for c, v in changes.items() if isinstance(c.owner, Record) and _is_old(cx, c)]
    result = next(
        (c for c, value in stored if any(map(cx.may_move, records.variables_in(value)))), None
    )
    holders = {id(part) for flag in flags for part in (flag, flag.value)}
    if result and any(id(cell) in holders or id(cell.owner) in holders for cell, _ in stored):
        cx.locate(test)
        cx.refuse(_reason(result.name), "Pass an object that has not computed it yet.")


def _is_old(cx: Context, cell: Cell) -> bool:
    """Whether it is in an object from before the call, and the call has not set it."""
    owner = cell.owner
    is_given = owner is not None and (owner.path is not None or owner in cx.memos.given)
    return is_given and not any(written is cell for written, _ in cx.trail)


def _old_private_fields(cx: Context, test: Node) -> Iterator[Cell]:
    """Those that `test` looks at in a varying object, and that its constructor does not take."""
    parts = list(gast.walk(test))
    cells = (cx.frame.cells.get(part.id) for part in parts if isinstance(part, gast.Name))
    for record in (cell.value for cell in cells if cell and isinstance(cell.value, Record)):
        if record.is_dict or not (record.path or record in cx.memos.given) or not may_vary(record):
            continue
        code = getattr(inspect.getattr_static(record.cls, "__init__"), "__code__", None)
        taken = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
        for name in (getattr(part, "attr", getattr(part, "value", None)) for part in parts):
            cell = record.cells.get(name) if isinstance(name, str) else None
            if cell and cell.value is not UNBOUND and name not in taken and _is_old(cx, cell):
                yield cell


def _reason(name: str | None) -> str:
    return (
        f"this reuses {name or 'a result'} from an earlier call, "
        "and a remembered result has no derivative"
    )


def _originals(operand: Operand) -> set[Var]:
    """It, and what it is a copy or a part of."""
    found = variables([operand])
    for var in found:
        step = var.definition
        if step and (step.op in _COPIES or step.op.aliasing is Aliasing.VIEW):
            found += variables(step.args if step.op is arrays.pack else step.args[:1])
        elif step and step.op is control.IF:
            found += variables([arm.yields[step.results.index(var)] for arm in step.blocks])
    return set(found)


class _State:
    """What a block stores where the next call will find it, and what it finds there itself."""

    def __init__(self, cx: Context, block: Block, horizon: int) -> None:
        self.cx, self.block = cx, block
        present = set(block.walk())
        old = {each.var: each.path.name for each in cx.inputs.inputs}
        self.names: dict[Var, str | None] = {}
        # For each branch and arm: what each old value is replaced with.
        self.forks: dict[Statement, list[dict[Var, set[Var]]]] = {}
        self.stores: list[tuple[set[Var], set[Var]]] = []
        before = {cell: value for cell, value in reversed(cx.trail)}
        for fork, arms in (each for each in cx.memos.forks if each[0] in present):
            for position, changes in enumerate(arms):
                for cell, value in changes.items():
                    if cell.serial < horizon or cell.owner in cx.memos.given:
                        was = set(records.variables_in(before.get(cell, cell.value))) & old.keys()
                        self._note(was, value, cell.name, [(fork, position)])
        for cell, was in before.items():
            if cell.serial < horizon:
                self._note(set(records.variables_in(was)) & old.keys(), cell.value, cell.name, [])
        self._find_writes(block, old, [])

    def _find_writes(
        self, block: Block, old: dict[Var, str], arms: list[tuple[Statement, int]]
    ) -> None:
        for statement in block.statements:
            if isinstance(statement.op, indexing.Store):
                for var in _originals(statement.args[0]) & old.keys():
                    self._note({var}, statement.args[1], old[var], arms)
            for position, inner in enumerate(statement.blocks):
                inside = [(statement, position)] * (statement.op is control.IF)
                self._find_writes(inner, old, arms + inside)

    def _note(
        self, was: set[Var], value: Value, name: str | None, arms: list[tuple[Statement, int]]
    ) -> None:
        new = {
            original for leaf in records.variables_in(value) for original in _originals(leaf)
        } - was
        if was and new:
            self.stores.append((was, new))
            self.names.update(dict.fromkeys(was, name))
            for fork, position in arms:
                self.forks.setdefault(fork, [{}, {}])[position].update(dict.fromkeys(was, new))

    def depends_on_the_point(self, values: Iterable[Var]) -> bool:
        return not self.cx.provenance(list(values)).isdisjoint(self.block.params)

    def is_lookup(self, test: Statement, users: dict[Var, list[Statement]]) -> bool:
        """Whether it compares an old value with what replaces it, to see if they are the same."""
        is_equality = test.op in (arithmetic.equal, arithmetic.not_equal)
        is_distance = test.op is arithmetic.subtract and not any(
            user.op in _ORDERINGS for user in users.get(test.result, ())
        )
        if not (is_equality or is_distance):
            return False
        first, second = map(_originals, test.args)
        return any(
            was & key and (new & other or (is_equality and self.depends_on_the_point(other)))
            for was, new in self.stores
            for key, other in ((first, second), (second, first))
        )


def refuse_hits(cx: Context, block: Block, outputs: Sequence[Operand], horizon: int) -> None:
    """Put a refusal where `block` finds that the point is the last one, and skips its work."""
    state = _State(cx, block, horizon)
    results = [var for was, new in state.stores if state.depends_on_the_point(new) for var in was]
    if not results or not state.forks:
        return
    if has_calls(block):
        cx.hints.inlines_all = True
        raise Restart
    yielding = Block(block.params, block.statements, list(outputs))
    activity = Activity(yielding, Aliases(yielding), results)
    reused = [var for var in dict.fromkeys(results) if activity.is_active(var)]
    users: dict[Var, list[Statement]] = {}
    for statement in block.walk():
        for var in variables(statement.args):
            users.setdefault(var, []).append(statement)
    for fork, arms in state.forks.items() if reused else ():
        steps = (var.definition for var in cx.provenance(variables(fork.args)))
        if not any(step and state.is_lookup(step, users) for step in steps):
            continue
        for skipped, own, other in zip(fork.blocks, arms, arms[::-1]):
            if any(var in results for var in other.keys() - own.keys()):
                with cx.out.block() as refusing, cx.out.acting(cx.out.role, fork.location):
                    advice = "Clear what is remembered before the call, or skip the test here."
                    verbatim.refuse(cx.out, cx.error(_reason(state.names[reused[0]]), advice))
                skipped.statements[:0] = refusing.statements
