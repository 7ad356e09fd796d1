"""Record the state of a time step once, where that is less than all that is derived from it.

    for step in range(n):
        u[1:-1] += dt * u[1:-1] * (u[2:] - u[:-2])

The reverse sweep needs both factors. One copy of `u` gives them back for half the tape, and
native code fuses the recomputation into loops that it runs anyway.
"""

from __future__ import annotations

from collections.abc import Callable

from adtransform.analysis.aliases import Aliases
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Operand, Role, Statement, Var, is_array
from adtransform.primitives import arrays, indexing

_WIDEST_MARGIN = 8


def _whole(array: Var) -> Var:
    """The array that this one is all of, but for a margin."""
    view = array.definition
    if not view or view.op is not indexing.load or set(view.attrs["pattern"]) != {"s"}:
        return array
    for _, (start, stop, step) in indexing.items(view.attrs["pattern"], view.args[1:]):
        if any(isinstance(bound, Var) for bound in (start, stop, step)) or step not in (None, 1):
            return array
        if not (
            0 <= (start or 0) <= _WIDEST_MARGIN and (stop is None or -_WIDEST_MARGIN <= stop < 0)
        ):
            return array
    return _whole(view.args[0])


def _as_view_of(out: Builder, array: Var, whole: Var, copy: Var) -> Var:
    if array is whole:
        return copy
    view = array.definition
    assert view
    base = _as_view_of(out, view.args[0], whole, copy)
    made = Var(array.type, array.name, array.hint)
    return out.add(view.op, [base, *view.args[1:]], [made], attrs=view.attrs).result


def record_states(
    body: Block, aliases: Aliases, is_cheap: Callable[[Statement], bool]
) -> dict[Statement, list[Operand]] | None:
    """Add copies of the state to `body`, and say which statements can be redone from them, and how.

    None if that would save nothing.
    """
    out = Builder()
    out.role = Role.PARTIAL
    copies: dict[Var, Var] = {}  # those that are still up to date
    steady: dict[Statement, list[Operand]] = {}
    sources: dict[Var, set[Var]] = {param: {param} for param in filter(is_array, body.params)}
    needed: set[Var] = set()

    def steadied(arg: Operand, reader: Statement) -> Operand:
        if not is_array(arg) or not aliases.overwritten_after(reader, arg):
            return arg
        whole = _whole(arg)
        if whole not in copies:
            made = Var(whole.type, hint=whole.name)
            copies[whole] = out.add(arrays.snapshot, [whole], [made]).result
        view = _as_view_of(out, arg, whole, copies[whole])
        sources[view] = {copies[whole]}
        return view

    for statement in body.statements:
        out.location, args = statement.location, statement.args
        if statement.role is Role.TANGENT:
            needed.update(a for a in args if is_array(a) and a in sources and not a.mutable)
        elif is_cheap(statement) and is_array(statement.result):
            if statement.op is not indexing.load and not aliases.reads_stable_memory(statement):
                args = steady[statement] = [steadied(arg, statement) for arg in args]
            found = (sources.get(arg, ()) for arg in args if is_array(arg))
            sources[statement.result] = set().union(*found)
        else:
            sources.update((result, {result}) for result in filter(is_array, statement.results))
        out.current.statements.append(statement)
        inside = set(statement.walk())
        for whole in list(copies):
            if not inside.isdisjoint(aliases.writes[aliases.root(whole)]):
                del copies[whole]
    needed = {var for var in needed if sources[var]}
    if len(set().union(*(sources[var] for var in needed))) >= len(needed):
        return None
    body.statements[:] = out.current.statements
    return steady
