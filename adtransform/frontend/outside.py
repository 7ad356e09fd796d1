"""State that outlives the call: globals, captured variables, and the objects that they hold.

The program changes it symbolically, and the changes are made for real at the end. Code that is
kept as written works on the real state, so the two must be kept from missing each other's changes.
"""

from __future__ import annotations

import operator
import types
from collections import deque
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.frontend import records, regions, spelling
from adtransform.frontend.context import Context
from adtransform.frontend.inputs import CLASS_NAMESPACE, Path
from adtransform.frontend.values import (
    UNBOUND,
    Cell,
    GrowingList,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.ir.nodes import Block, Operand, Statement, Var, is_array
from adtransform.origins import is_library, package
from adtransform.primitives import verbatim
from adtransform.primitives.base import Primitive
from adtransform.primitives.lists import ListOp
from adtransform.runtime.sites import Unchanged

_MAY_HOLD_ANYTHING = (list, dict, set, deque, types.SimpleNamespace)


def _changed(cx: Context) -> dict[Cell, Value]:
    """The cells from outside that the program changes, and what they held before."""
    before = {cell: value for cell, value in reversed(cx.trail)}
    cells = dict.fromkeys(cell for cell, _ in cx.trail)
    return {c: before[c] for c in cells if (path := (c.owner or c).path) and not path.private}


def _place(cell: Cell) -> tuple[Path, Any, Any, Any]:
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
    holder, key, store, delete = _place(cell)
    refusal = cx.error(
        f"a differentiated value is kept in {cell.name}, "
        "where code that is not differentiated may read it",
        "Return it instead, or store stop_gradient(value).",
    )

    def publish(value: Value) -> None:
        if value is before:
            return
        speller = spelling.Speller(cx)
        args = [cx.inputs.whole(holder, object), key, *[value] * (value is not UNBOUND)]
        call = speller.text(delete if value is UNBOUND else store), speller.arguments(args, {})
        source = "{}({})".format(*call), speller.operands
        verbatim.publish.emit(cx.out, source, call=call, refusal=refusal, is_final=True)

    regions.dispatch(cx, cell.value, publish)


def publish_changes(cx: Context) -> None:
    for cell, before in _changed(cx).items():
        _publish(cx, cell, before)


def _is_users(operand: Operand) -> bool:
    if isinstance(operand, Var):
        cls = class_of(operand)
        return cls in (object, types.FunctionType, types.GeneratorType) or not is_library(cls)
    return callable(operand) and not is_library(operand)


def _runs_users_code(statement: Statement) -> bool:
    return statement.op is verbatim.invoke and any(map(_is_users, statement.args))


def check_visible(cx: Context, function: Any, operands: list[Operand]) -> None:
    """Refuse a call that could read a global whose new value is not yet stored for real."""
    for cell in cx.inputs.changed_variables():
        namespace = (
            cx.inputs.constants.get(cell.path.parent.text)
            if cell.path and cell.path.parent
            else None
        )
        home = namespace.get("__name__", "") if isinstance(namespace, dict) else ""
        is_neighbour = bool(home) and home.partition(".")[0] == package(function)
        if is_neighbour or any(map(_is_users, operands)):
            cx.refuse(
                f"this call could not see the value that the function gives the global {cell.name}",
                "Pass the value as an argument.",
            )


def _reads_stored_values(statement: Statement) -> bool:
    holders = (arg for arg in statement.args if isinstance(arg, Var))
    return any(map(_is_users, statement.args)) or any(
        issubclass(class_of(holder), _MAY_HOLD_ANYTHING) for holder in holders
    )


def reconcile(cx: Context, block: Block) -> None:
    """Unknown code may read or change what the program itself stores outside, or reads there."""
    _guard_changed_objects(cx)
    _forbid_changing_operands(cx, block)
    for record in cx.inputs.exposed:
        if any(cell.value is not UNBOUND for cell in record.cells.values()):
            records.give_up_on(cx, record.site)
    statements = list(block.walk())
    unknown = [
        s
        for s in statements
        if s.op in (verbatim.invoke, verbatim.observe) and not s.attrs.get("is_harmless")
    ]
    users_calls, readers = (
        list(filter(_runs_users_code, unknown)),
        filter(_reads_stored_values, unknown),
    )
    if users_calls:
        _share_globals(cx, block, users_calls)
    if any(True for _ in readers):
        for cell in _changed(cx):
            if cell.owner:
                records.give_up_on(cx, cell.owner.site)
        for statement in statements:
            if statement.op is verbatim.publish and not statement.attrs.get("is_final"):
                statement.op = verbatim.invoke


def _guard_changed_objects(cx: Context) -> None:
    written = set(cx.written)
    owners = {place.owner for place in written if isinstance(place, Cell)}
    for value, _ in list(cx.inputs.objects.values()):
        if value.columns[0] in written if isinstance(value, GrowingList) else value in owners:
            cx.inputs.guard_distinct(value)


def _forbid_changing_operands(cx: Context, block: Block) -> None:
    """The reverse sweep reads an object, such as a sparse matrix, as it is at the end."""
    primitives = (s for s in block.walk() if isinstance(s.op, Primitive))
    uses = [
        (s, arg)
        for s in primitives
        for arg in s.args
        if is_opaque(arg) and not isinstance(s.op, ListOp)
    ]
    aliases = Aliases(block) if uses else None
    for statement, operand in uses:
        if aliases and aliases.overwritten_after(statement, operand):
            cx.out.location = statement.location
            cx.refuse(
                f"the {class_of(operand).__name__} that this line uses may be changed afterwards",
                "Change a copy of it instead.",
            )


def _share_globals(cx: Context, block: Block, calls: list[Statement]) -> None:
    """The user's own code, kept as written, can reach every global."""
    for cell in _changed(cx):
        if cell.owner:
            records.give_up_on(cx, cell.owner.site)
    hidden = [each for each in cx.inputs.inputs if not each.path.private]
    written = set(cx.written)
    arrays = [each.var for each in hidden if is_array(each.var) and each.var in written]
    numbers = [each for each in hidden if not is_opaque(each.var)]
    sources = (each.conversion.replace("{}", each.path.text) for each in numbers)
    guards = cx.inputs.guards_on_globals()
    reader = f"lambda: {' and '.join(guards) or True} and [{', '.join(sources)}]"
    for inner in [block, *(b for statement in block.walk() for b in statement.blocks)]:
        for call in [statement for statement in inner.statements if statement in calls]:
            call.args += arrays
            cx.out.location = call.location
            error = cx.error(
                "this call changes a global that the differentiated function reads",
                "Return the new value from the call instead.",
            )
            check = Unchanged(eval(reader, {"np": np, **cx.inputs.constants}), error)
            holes = ", ".join(f"{{{k + 1}}}" for k in range(len(numbers)))
            with cx.out.block() as checking:
                verbatim.perform.emit(
                    cx.out, (f"{{0}}({holes})", [check, *(n.var for n in numbers)])
                )
            after = inner.statements.index(call) + 1
            inner.statements[after:after] = checking.statements
