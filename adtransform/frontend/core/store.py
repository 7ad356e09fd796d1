"""The cells of a translation. Every change is kept, so that a path can be tried and undone."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from adtransform.frontend.core.frames import Catcher, Stamp
from adtransform.frontend.core.hints import Hints, Restart
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import UNBOUND, Cell, FixedList, Mutable, Record, Site, Value
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Operand, Statement, Var


class Store(abc.ABC):
    def __init__(self, out: Builder, hints: Hints) -> None:
        self.out, self.hints = out, hints
        self.node: Node = None
        self.trail: list[tuple[Cell, Value]] = []
        self.marked: list[Mutable] = []  # those that have gone stale or been frozen, in order
        self.written: list[Var | Cell] = []  # every array, list and cell that was written
        self.readers: list[list[Cell]] = []  # each is told of the cells that are read
        self.reshaped: list[int] = []  # the serials of the objects that have gained or lost entries
        self.first_made: dict[Site, int] = {}  # the serial of each site's first list
        # For `catching.py`, which needs the cells as they were at each statement.
        self.catchers: tuple[Catcher, ...] = ()  # in any frame, outermost first
        self.history: list[tuple[Cell, Value, Value]] = []  # each change, while a catcher is open
        self.stamps: dict[Statement, Stamp] = {}
        self.thrown: dict[Statement, Raised] = {}
        self.defers_changes = False

    @abc.abstractmethod
    def need_constant(self, reason: str, *wanted: Operand) -> NoReturn: ...

    @contextmanager
    def caught_by(self, catchers: tuple[Catcher, ...]) -> Iterator[None]:
        saved, self.catchers = self.catchers, catchers
        try:
            yield
        except Raised as raised:
            if raised.catchers is None and len(catchers) < len(saved):
                raised.catchers = catchers
            raise
        finally:
            self.catchers = saved

    @contextmanager
    def deferring_changes(self, has_changes: bool) -> Iterator[None]:
        saved, self.defers_changes = self.defers_changes, self.defers_changes or has_changes
        try:
            yield
        finally:
            self.defers_changes = saved

    @contextmanager
    def noting_reads(self, cells: list[Cell]) -> Iterator[None]:
        self.readers.append(cells)
        try:
            yield
        finally:
            self.readers.pop()

    @property
    def may_swallow(self) -> bool:
        return any(catcher.may_swallow for catcher in self.catchers)

    def stamp(self, statement: Statement) -> None:
        if statement not in self.stamps:
            self.stamps[statement] = Stamp(len(self.history), self.catchers, self.defers_changes)

    def read(self, cell: Cell) -> Value:
        if (cell.owner or cell).stale:
            self.disentangle(cell.owner or cell)
            self.need_constant("this object was changed under another name in a branch or a loop")
        for reader in self.readers:
            reader.append(cell)
        return cell.value

    def disentangle(self, *copied: Mutable) -> None:
        """Start again without copies of these objects, if there is a way that is not yet tried."""
        hints, is_news = self.hints, False
        for each in (*copied, *(twin for one in copied for twin in one.twins)):
            if each.path or each.site is None:
                continue
            if isinstance(each, Record) and each.family not in hints.heap:
                hints.heap[each.family], is_news = [], True
            is_untried = each.site not in hints.growing and each.site not in hints.fixed
            if isinstance(each, FixedList) and is_untried:
                hints.growing[each.site], is_news = None, True
        if is_news or hints.fix_lengths({site for each in copied for site in each.kept_in}):
            raise Restart

    def freeze(self, copied: Mutable, kept_in: tuple[Site, ...] = ()) -> None:
        if not copied.frozen:
            self.marked.append(copied)
        copied.frozen, copied.kept_in = True, (*copied.kept_in, *kept_in)

    def write(self, cell: Cell, value: Value) -> None:
        owner = cell.owner or cell
        self.read(cell)
        if owner.frozen:
            self.disentangle(owner)
            self.need_constant("this changes an object that is kept in a list of run-time length")
        self._spoil_twins(owner, {owner})
        self.written.append(cell)
        self.set_cells({cell: value})

    def set_cells(self, changes: Mapping[Cell, Value]) -> None:
        """Unlike `write`, this is the compiler's doing and not the program's."""
        for cell, value in changes.items():
            self.trail.append((cell, cell.value))
            self._put(cell, value)

    def _put(self, cell: Cell, value: Value) -> None:
        if self.out.observer:
            self.history.append((cell, cell.value, value))
        if cell.path or (cell.owner and (cell.value is UNBOUND or value is UNBOUND)):
            self.reshaped.append(cell.serial)
        cell.value = value

    def _spoil_twins(self, owner: Mutable, seen: set[Mutable]) -> None:
        for twin in owner.twins:
            if twin not in seen:
                seen.add(twin)
                self.marked += [twin] * (not twin.stale)
                twin.stale = True
                self._spoil_twins(twin, seen)

    def undo(self, mark: int, older_than: float = float("inf")) -> dict[Cell, Value]:
        """Restore the cells written since `mark`, and return what they held."""
        changed: dict[Cell, Value] = {}
        for cell, _ in self.trail[mark:]:
            if cell.serial < older_than:
                changed[cell] = cell.value
        for cell, value in reversed(self.trail[mark:]):
            if cell in changed:
                self._put(cell, value)
        del self.trail[mark:]
        return {cell: value for cell, value in changed.items() if value is not cell.value}

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back everything emitted and written from now on."""
        scope, mark = self.out.scopes[-1], len(self.trail)
        node, location = self.node, self.out.location
        emitted = len(scope.block.statements)
        tables: list[dict[Any, Any]] = [scope.providers, scope.known]
        lengths = [len(table) for table in tables]

        def roll_back() -> None:
            self.undo(mark)
            self.node, self.out.location = node, location
            del scope.block.statements[emitted:]
            for table, length in zip(tables, lengths):
                while len(table) > length:
                    table.popitem()

        return roll_back

    def fresh_start(self) -> Callable[[], None]:
        """A checkpoint that also forgets which objects were found to have copies."""
        roll_back, mark = self.checkpoint(), len(self.marked)

        def start_afresh() -> None:
            roll_back()
            for each in self.marked[mark:]:
                each.stale = each.frozen = False
                each.twins.clear()
            del self.marked[mark:]

        return start_afresh
