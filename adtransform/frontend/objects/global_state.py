"""State that outlives the call: globals, captured variables, and the objects that they hold.

The program changes it symbolically, and the changes are made for real at the end. Code that is
kept as written works on the real state, so the two must be kept from missing each other's changes.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core import records, regions, stores
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test, conjunction
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.paths import CLASS_NAMESPACE, Path
from adtransform.frontend.core.reach import Reach, Reaches, runs_unknown_code
from adtransform.frontend.core.values import (
    UNBOUND,
    Cell,
    GrowingList,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.frontend.objects import buffers, opaque, reify
from adtransform.ir.nodes import Block, Effect, Statement, Var, is_array
from adtransform.origins import Origin
from adtransform.primitives import verbatim
from adtransform.primitives.base import Primitive
from adtransform.primitives.lists import ListOp
from adtransform.runtime.sites import Unchanged


def changed_cells(cx: Context, of_arguments: bool = False) -> dict[Cell, Value]:
    """The cells from outside that the program changes, and what they held before."""
    before: dict[Cell, Value] = {}
    for cell, value in cx.trail:
        if (path := (cell.owner or cell).path) and path.private <= of_arguments:
            before.setdefault(cell, value)
    return before


def place_of(cell: Cell) -> tuple[Path, Any, Any, Any]:
    """What holds a cell, its key there, and the functions that set and delete it."""
    owner = cell.owner
    if isinstance(owner, Record) and owner.path:
        key = next(key for key, each in owner.cells.items() if each is cell)
        if owner.is_dict:
            return owner.path, key, operator.setitem, operator.delitem
        return owner.path, key, object.__setattr__, object.__delattr__
    assert cell.path and cell.path.parent
    holder = cell.path.parent
    if holder.parent is None:
        return holder, cell.name, operator.setitem, operator.delitem
    if holder.step == CLASS_NAMESPACE:
        return holder.parent, cell.name, setattr, delattr
    return holder, "cell_contents", setattr, delattr


def _publish(cx: Context, cell: Cell, before: Value) -> None:
    holder, key, store, delete = place_of(cell)
    refusal = cx.error(
        f"a differentiated value is kept in {cell.name}, "
        "where code that is not differentiated may read it",
        "Return it instead, or store stop_gradient(value).",
    )

    def publish(value: Value) -> None:
        if value is before:
            return
        reifier = reify.Reifier(cx)
        args = [cx.inputs.whole(holder, object), key, *[value] * (value is not UNBOUND)]
        call = reifier.text(delete if value is UNBOUND else store), reifier.arguments(args, {})
        source = "{}({})".format(*call), reifier.operands
        verbatim.publish.emit(cx.out, source, call=call, refusal=refusal, is_final=True)

    regions.dispatch(cx, cell.value, publish)


def publish_changes(cx: Context) -> None:
    for cell, before in changed_cells(cx).items():
        _publish(cx, cell, before)


def changes_within(cx: Context, code: Origin) -> list[Cell]:
    """What the program has changed so far among the globals that such code may use."""
    return [c for c in changed_cells(cx) if (path := (c.owner or c).path) and path.origin <= code]


def reconcile(cx: Context, block: Block, protects_arguments: bool = True) -> None:
    """Unknown code may read or change what the program itself stores outside, or reads there."""
    _free_counters(cx)
    _guard_changed_objects(cx)
    cx.inputs.guard_real_objects()
    for record in cx.inputs.exposed:
        if any(cell.value is not UNBOUND for cell in record.cells.values()):
            records.give_up_on(cx, record.site)
    statements, aliases = list(block.walk()), Aliases(block)
    if any(s.op.effect is Effect.WORLD or s.op is verbatim.assume for s in statements):
        reaches = Reaches(cx.inputs, block, aliases)
        _make_reached_objects_real(
            cx, [reaches.of(s) for s in filter(runs_unknown_code, statements)]
        )
        buffers.settle(cx, statements, aliases, reaches)
        stores.connect_readers(cx, statements, aliases, reaches)
        _share_globals(cx, block, reaches)
        aliases = Aliases(block)
    _forbid_changing_operands(cx, block, aliases)
    buffers.note_gaps(cx, block, aliases)
    if protects_arguments:
        buffers.protect_arguments(cx, block, aliases)


def _free_counters(cx: Context) -> None:
    """An integer that the program changes is no option, and would fail its guard next time."""
    is_news = False
    for cell, before in changed_cells(cx).items():
        if type(before) is int and isinstance(cell.owner, Record) and not cell.owner.is_dict:
            holder, name, _, _ = place_of(cell)
            seen = cx.hints.seen[cx.inputs.attribute_path(holder, name).text, int]
            is_news |= len(seen) == 1
            seen.update([None] * (len(seen) == 1))
    if is_news:
        raise Restart


def _make_reached_objects_real(cx: Context, reaches: list[Reach]) -> None:
    for owner in dict.fromkeys(cell.owner for cell in changed_cells(cx)):
        path = owner and owner.path
        if owner and path and any(r.is_open or r.covers(cx.inputs, path) for r in reaches):
            records.give_up_on(cx, owner.site)


def _guard_changed_objects(cx: Context) -> None:
    written = set(cx.written)
    arrays = cx.sources_of_copies([place for place in written if isinstance(place, Var)])
    for each in cx.inputs.inputs:
        is_plain = is_array(each.var) and each.conversion == "{}" and not cx.inputs.is_for_gpu
        if is_plain and each.var in arrays and each.var not in cx.inputs.read_only:
            cx.inputs.guard(each.path, Test.WRITEABLE, True)
    owners = {place.owner for place in written if isinstance(place, Cell)}
    for value, _ in list(cx.inputs.objects.values()):
        if value.columns[0] in written if isinstance(value, GrowingList) else value in owners:
            cx.inputs.guard_distinct(value)


def _forbid_changing_operands(cx: Context, block: Block, aliases: Aliases) -> None:
    """The reverse sweep reads an object, such as a sparse matrix, as it is at the end."""
    primitives = (s for s in block.walk() if isinstance(s.op, Primitive))
    uses = [
        (s, arg)
        for s in primitives
        for arg in s.args
        if is_opaque(arg) and not isinstance(s.op, ListOp)
    ]
    for statement, operand in uses:
        if aliases.overwritten_after(statement, operand):
            cx.out.location = statement.location
            cx.refuse(
                f"the {class_of(operand).__name__} that this line uses may be changed afterwards",
                "Change a copy of it instead.",
            )


def _share_globals(cx: Context, block: Block, reaches: Reaches) -> None:
    """After a call that can reach globals which the program reads, check that they are the same."""
    copies: dict[Var, Var] = {}
    for inner in block.with_inner_blocks():
        statements = []
        for statement in list(inner.statements):
            statements.append(statement)
            if runs_unknown_code(statement) and statement.args[0] is not getattr:
                statements += _check_after(cx, statement, reaches.of(statement), copies)
        inner.statements = statements
    block.statements[:0] = [copy.definition for copy in copies.values() if copy.definition]


def _check_after(
    cx: Context, call: Statement, reach: Reach, copies: dict[Var, Var]
) -> list[Statement]:
    inputs, written = cx.inputs, set(cx.written)
    hidden = (each for each in inputs.inputs if not each.path.private and not is_opaque(each.var))
    numbers = [each for each in hidden if reach.covers(inputs, each.path)]
    on_globals = (g for g in inputs.guards if not g.reads_arguments and g.test is not Test.VERSION)
    guards = [guard for guard in on_globals if reach.covers(inputs, guard.path)]
    if not numbers and not guards:
        return []
    for var in (each.var for each in numbers if is_array(each.var)):
        if var in written:  # it is memory already, so the call's own writes can be followed
            call.op, call.args = verbatim.invoke, [*call.args, var]
        elif var not in copies:
            with cx.out.block():
                copies[var] = opaque.typed_call(
                    cx, verbatim.perform, np.copy, [var], var.type, is_harmless=True
                )
    sources = (each.conversion.replace("{}", each.path.text) for each in numbers)
    reader = f"lambda: {conjunction(guards, inputs.constant)} and [{', '.join(sources)}]"
    holes = ", ".join(f"{{{k + 1}}}" for k in range(len(numbers)))
    with cx.out.block() as checking, cx.out.acting(cx.out.role, call.location):
        error = cx.error(
            "this call changes a global that the differentiated function reads",
            "Return the new value from the call instead.",
        )
        check = Unchanged(eval(reader, {"np": np, **inputs.constants}), error)
        before = [copies.get(each.var, each.var) for each in numbers]
        verbatim.perform.emit(cx.out, (f"{{0}}({holes})", [check, *before]))
    return checking.statements
