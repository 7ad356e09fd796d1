"""The state that a program shares with its handlers: globals, captured variables and objects.

The front end keeps such state in cells, and translates the whole program before any handler. So
that each sees the other's changes in the right order, every choice takes the cells' values as
operands and gives them back as results.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from adtransform.frontend import extension
from adtransform.frontend.extension import Abstract, Cell, Closure, Context, Packer, Value, abstract
from adtransform.ir.nodes import Operand, Var, next_serial


class Retry(Exception):
    """More is known about the handled program that has this `state`, so it is translated again."""

    def __init__(self, state: SharedState) -> None:
        self.state = state


def reachable(values: Iterable[Value], earlier: Mapping[Cell, Value]) -> set[int]:
    """The ids of everything inside `values`, when the cells held their `earlier` values.

    What a function captured is not inside it.
    """
    pending, found = list(values), set()
    while pending:
        value = pending.pop()
        if id(value) not in found and not isinstance(value, Closure):
            found.add(id(value))
            was_changed = isinstance(value, Cell) and value in earlier
            pending += [earlier[value]] if was_changed else extension.held_by(value)
    return found


class SharedState:
    def __init__(self, cx: Context) -> None:
        self.cx, self.horizon = cx, next_serial()
        self.mark = extension.writes_so_far(cx)
        self.templates: dict[Cell, Abstract] = {}

    def describe(self, value: Value) -> Abstract:
        return abstract.describe(self.cx, value, self.horizon)

    def initial(self) -> dict[Cell, Value]:
        """The cells that have changed, and what they held when the handled call began."""
        return dict(reversed(extension.writes_since(self.cx, self.mark)))

    def pack(self, packer: Packer) -> list[Operand]:
        """The cells' values, as leaves. Retries if they no longer fit, or others have changed."""
        cx, wider = self.cx, dict(self.templates)
        for cell, before in extension.writes_since(cx, self.mark):
            if cell.serial < self.horizon and cell not in wider and cell.value is not before:
                wider[cell] = self.describe(before)
        for cell, template in wider.items():
            wider[cell] = abstract.loosened(abstract.join(cx, template, self.describe(cell.value)))
        if wider != self.templates:
            self.templates = wider
            raise Retry(self)
        known = self.templates
        return extension.flatten_all(packer, [cell.value for cell in known], list(known.values()))

    def new_leaves(self) -> list[Var]:
        return [leaf for c, t in self.templates.items() for leaf in abstract.new_leaves(t, c.name)]

    def cell_of_each_leaf(self) -> list[Cell]:
        return [cell for cell, t in self.templates.items() for _ in abstract.leaf_types(t)]

    def unpack(
        self, packer: Packer, leaves: Sequence[Operand], only: set[int] | None = None
    ) -> None:
        """Set the cells from leaves: all of them, or `only` those with these ids."""
        remaining = iter(leaves)
        values = {c: packer.rebuild(t, remaining) for c, t in self.templates.items()}
        self.cx.set_cells(
            {
                c: v
                for c, v in values.items()
                if v is not c.value and (only is None or id(c) in only)
            },
        )
