"""The result of `compiled(f)`, and what the call changes, spelled so that both are what `f` gives.

The program works on copies, as a derivative does, and returns its changes with its result. Objects
from before the call are returned as themselves, and views are taken again outside native code.
What cannot be spelled so is refused, and the caller then runs `f` as it is written.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import re
from collections.abc import Iterator
from typing import NoReturn

from adtransform.analysis.aliases import Aliases
from adtransform.errors import Location
from adtransform.frontend.core import columns, records
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.paths import Input
from adtransform.frontend.core.reach import is_changeable
from adtransform.frontend.core.values import (
    UNBOUND,
    Builtin,
    Cell,
    Choice,
    Closure,
    Cursor,
    GrowingList,
    Indexed,
    Method,
    Mutable,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.frontend.objects import arrays as array_objects
from adtransform.frontend.objects import buffers, global_state, opaque
from adtransform.frontend.objects.identities import Identities
from adtransform.frontend.objects.reify import Reifier
from adtransform.ir import control
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    defined_by,
    is_array,
    type_of,
    variables,
)
from adtransform.ir.types import Flavor, ListOf, Scalar
from adtransform.origins import package
from adtransform.primitives import arrays, verbatim
from adtransform.primitives.base import holes
from adtransform.primitives.journals import has_effects
from adtransform.runtime.changes import Absent, Changes

_HOLE = re.compile(r"\{(\d+)\}")
_ADVICE = "Work on a copy, or call the function without compiled."


class Outcome(Reifier):
    def __init__(self, cx: Context) -> None:
        super().__init__(cx)
        self.first_change: Location | None = None  # of those that an exception would lose
        self._made: set[Value] = set()

    def spell(self, result: Value) -> str:
        cx, result = self.cx, _typed(self.cx, result)
        self._make_changed_lists_real()
        text, stores = self.text(result), "".join(self._stores())
        for var in variables(self.operands):
            kind = var.type.element if isinstance(var.type, ListOf) else var.type
            if isinstance(kind, Scalar):  # the caller can tell 0 from 0.0, and from an array
                array_objects.notice_rank(cx, var)
                if kind.dtype.kind in "fc":
                    array_objects.keep_numbers_apart(cx, array_objects.merged_from(cx, var))
        body, aliases, written = self._survey()
        leaves = _Leaves(self, body, aliases, written)
        text, stores = leaves.respelled(text), leaves.respelled(stores)
        writes = "".join(self._write_back(each, body) for each in written)
        if writes or stores:
            text = f"{self.hole(Changes)}({text}, ({writes}), ({stores}))"
        return self._compacted(leaves.bound_in(text))

    def stop_short(self) -> None:
        """The program never returns, but must leave the caller's memory alone all the same."""
        self._make_changed_lists_real()
        body, _, written = self._survey()
        self.operands = []
        for each in written:
            self._copy(each, body)

    def check_copies(self, block: Block) -> None:
        """Finding what unknown code can reach may have shown that it can write an argument."""
        aliases = Aliases(block)
        for each in self.cx.inputs.inputs:
            if each.path.private and is_array(each.var) and aliases.is_written(each.var):
                writes = aliases.writes[aliases.root(each.var)]
                self.decline(f"this may change {each.path.name}", writes[0])

    def _survey(self) -> tuple[Block, Aliases, list[Input]]:
        cx, body = self.cx, self.cx.out.current
        body.statements[:0] = cx.inputs.prologue.current.statements
        cx.inputs.prologue.current.statements.clear()
        aliases = Aliases(body)
        written = self._written_inputs(body, aliases)
        if any(isinstance(cell, Cell) and (cell.owner or cell).path for cell in cx.written):
            self.first_change = self.first_change or cx.outermost
        return body, aliases, written

    def _compacted(self, text: str) -> str:
        """Each operand fills one hole, and the holes are in order."""
        operands, self.operands = self.operands, []
        return _HOLE.sub(lambda hole: self.hole(operands[int(hole[1])]), text)

    def _make_changed_lists_real(self) -> None:
        """Python then changes them in place, which is cheaper than copying them in and out."""
        cx, written = self.cx, set(self.cx.written)
        owners = (cell.owner for cell in global_state.changed_cells(cx, of_arguments=True))
        sites = [each.site for each in owners if each and not isinstance(each, Record)]
        for value, path in cx.inputs.objects.values():
            if any(not written.isdisjoint(each.columns) for each in _lists_in(value)):
                sites.append(path.text)
        for site in (*sites, *cx.hints.copied):
            records.give_up_on(cx, site)

    def _stores(self) -> Iterator[str]:
        cx = self.cx
        for cell, before in global_state.changed_cells(cx, of_arguments=True).items():
            if cell.value is not before:
                holder, key, store, delete = global_state.place_of(cell)
                parts = store, delete, cx.inputs.whole(holder, object), key
                yield f"({self.arguments([*parts, _or_absent(cell.value)], {})}), "

    def _written_inputs(self, body: Block, aliases: Aliases) -> list[Input]:
        """Other code may look at a global array, so with effects that is written in place."""
        cx, found, is_pure = self.cx, [], not has_effects(body)
        for each in cx.inputs.inputs:
            writes = aliases.writes.get(aliases.root(each.var))
            if not writes or not (is_pure or each.path.private):
                continue
            certain = next((s for s in writes if s.op.effect is Effect.WRITE), None)
            is_plain = is_array(each.var) and each.conversion == "{}" and not cx.inputs.is_for_gpu
            if is_plain:
                found.append(each)
                self.first_change = self.first_change or (certain or writes[0]).location
            elif is_array(each.var) or (is_changeable(each.var) and buffers.holds_data(cx, each)):
                self.decline(f"this may change {each.path.name}", certain or writes[0])
        given = {aliases.root(e.var) for e in cx.inputs.inputs if is_array(e.var)}
        for store in (s for s in body.walk() if s.op is verbatim.publish):
            if any(aliases.root(arg) in given for arg in store.args if is_array(arg)):
                self.decline("this may keep an array from before the call", store)
        return found

    def _copy(self, given: Input, body: Block) -> tuple[Var, Var]:
        """What the array holds at the start, and the copy that the program writes."""
        cx, copy = self.cx, buffers.hand_over(given, body)
        cx.facts.origins[given.var] = [given.var]
        with cx.out.block() as start:
            before = cx.out.emit(arrays.snapshot, given.var, argument=True)
            cx.out.add(arrays.snapshot, [before], [copy], attrs={"argument": True})
        body.statements[:0] = start.statements
        return before, copy

    def _write_back(self, given: Input, body: Block) -> str:
        cx, (before, copy) = self.cx, self._copy(given, body)
        self.operands = [given.var if operand is copy else operand for operand in self.operands]
        after = cx.out.emit(arrays.snapshot, copy)
        return f"({self.arguments([cx.inputs.whole(given.path, object), before, after], {})}), "

    def decline(self, what: str, statement: Statement | None = None) -> NoReturn:
        cx = self.cx
        cx.out.location = (statement and statement.location) or cx.out.location
        cx.refuse(f"{what}, which compiled code cannot do as Python does", _ADVICE)

    def _compound(self, value: Value) -> str:
        cx = self.cx
        known = (path for each, path in cx.inputs.objects.values() if each is value)
        if path := next(known, None):
            return self.hole(cx.inputs.whole(path, class_of(value)))
        copies = _with_twins(value)
        is_known = any(getattr(each, "path", None) or each in self._made for each in copies)
        if is_known or _is_stand_in(cx, value):
            self.decline(f"this returns or keeps a {class_of(value).__name__} that is shared")
        if _is_unspellable(value):
            self.decline(f"this returns or keeps a {class_of(value).__name__}")
        self._made.update(copies)
        return super()._compound(value)


def acts(statement: Statement) -> bool:
    """Whether running it again would differ. Looking into a real list or dict does not."""
    match statement.args:
        case [function, Var() as subject, *_] if function is len or function is operator.getitem:
            if class_of(subject) in (list, dict):
                return False
    return statement.op.effect is Effect.WORLD


def _typed(cx: Context, result: Value) -> Value:
    """Native code can return what unknown code gave it only as a number or an array."""
    if type(result) is tuple:
        return tuple(_typed(cx, item) for item in result)
    return opaque.observed(cx, result)


def _lists_in(value: Value) -> list[GrowingList]:
    parts = value.table or () if isinstance(value, Record) else [value]
    return [part for part in parts if isinstance(part, GrowingList)]


def _or_absent(value: Value) -> Value:
    if isinstance(value, Choice):
        return Choice(value.tag, tuple(map(_or_absent, value.options)))
    return Absent if value is UNBOUND else value


def _is_stand_in(cx: Context, value: Value) -> bool:
    """Whether spelling it would make a new object, where Python may have one that exists."""
    if columns.behind(cx, value):
        return issubclass(class_of(value), list | dict)
    if isinstance(value, GrowingList):
        return not all(isinstance(column.type.element, Scalar) for column in value.columns)  # type: ignore[union-attr]
    return isinstance(value, Record) and bool(value.address or value.attributes_of)


def _with_twins(value: Value) -> list[Value]:
    """A container, and those that it is a copy of where paths have merged."""
    found = [value] * isinstance(value, Mutable | GrowingList)
    for each in found:
        found += [twin for twin in getattr(each, "twins", ()) if twin not in found]
    return found


def _is_unspellable(value: Value) -> bool:
    """Whether it goes on using the function's variables afterwards, or is a rule's own object."""
    if isinstance(value, Record) and package(value.cls) == "adtransform":
        return not (hasattr(value.cls, "made_from") or value.stands_for is collections.deque)
    return isinstance(value, Cursor | Indexed | Closure | Method | Builtin)


class _Leaves:
    """Spells the arrays of a result so that they share just the memory that Python's would."""

    def __init__(
        self, outcome: Outcome, body: Block, aliases: Aliases, written: list[Input]
    ) -> None:
        self.outcome, self.cx, self.aliases = outcome, outcome.cx, aliases
        self.identities = identities = Identities(body, aliases)
        self.inputs = {each.var: each for each in self.cx.inputs.inputs if is_array(each.var)}
        self.written = {each.var for each in written}
        found = [var for var in variables(outcome.operands) if is_array(var)]
        self.uses = collections.Counter(map(identities.base, found))
        self.names: dict[Var, tuple[str, str]] = {}  # of those that several parts refer to
        for var in variables(outcome.operands):
            if is_opaque(var) and var.definition:
                for given in self.written:
                    self._refuse_if(identities.may_share(var, given), var)
        for a, b in itertools.combinations((v for v in self.uses if v not in self.inputs), 2):
            self._refuse_if(identities.may_share(a, b), a)

    def respelled(self, text: str) -> str:
        def leaf(hole: re.Match[str]) -> str:
            operand = self.outcome.operands[int(hole[1])]
            return self._array(operand) if is_array(operand) else self._number(operand, hole[0])

        return _HOLE.sub(leaf, text)

    def bound_in(self, text: str) -> str:
        def bind(inner: str, named: tuple[str, str]) -> str:
            return f"(lambda {named[0]}: {inner})({named[1]})"

        return functools.reduce(bind, reversed(self.names.values()), text)

    def _number(self, value: Operand, text: str) -> str:
        """Native code has one type where Python may have a float or an np.float64."""
        kind = type_of(value)
        if not isinstance(kind, Scalar) or kind.flavor is not Flavor.EITHER:
            return text
        if (is_numpy := self.identities.is_numpy(value)) is False:
            return text
        hole = self.outcome.hole
        return f"({hole(kind.dtype.type)}({text}) if {hole(is_numpy)} else {text})"

    def _array(self, array: Var) -> str:
        array, base = self.identities.itself(array), self.identities.base(array)
        if array in self.names:
            return self.names[array][0]
        is_shared = self.uses[base] > 1 or base in self.inputs
        text = self._view(array) if is_shared and array is not base else self._own(array, base)
        if array in self.inputs or self.uses[base] == 1:
            return text
        self.names[array] = f"_shared_{len(self.names)}", text
        return self.names[array][0]

    def _view(self, array: Var) -> str:
        view = array.definition
        assert view
        if view.op is arrays.reshape and self.identities.base(array) in self.written:
            # It may be a copy, which would be made before the writes are.
            self.outcome.decline("this reshapes an argument that is changed", view)
        template, operands = view.op.spell(view)
        if view.op is arrays.reshape and not view.attrs.get("ravel"):
            # Its own spelling may read the shape of an array that is not returned.
            dims = holes(len(view.args) - 1, 1) or "()"
            template, operands = f"{{0}}.reshape({dims})", view.args
        texts = [self._array(x) if is_array(x) else self.outcome.hole(x) for x in operands]
        return _HOLE.sub(lambda hole: texts[int(hole[1])], template)

    def _own(self, array: Var, base: Var) -> str:
        cx, hole, identities = self.cx, self.outcome.hole, self.identities
        if array in self.inputs:
            if self.inputs[array].conversion != "{}":
                self.outcome.decline(f"this returns a part of {self.inputs[array].path.name}")
            return hole(array)
        # The optimiser may find that `1.0 * x` is `x`, and the result must not be.
        is_foreign = defined_by(base, verbatim.assume)
        text = hole(array if is_foreign else cx.out.emit(arrays.snapshot, array))
        for given, each in self.inputs.items():
            if (shares := identities.may_share(array, given)) is False:
                continue
            is_same = each.conversion == "{}" and identities.are_same(array, given)
            if is_same is not False:
                text = f"({hole(given)} if {hole(is_same)} else {text})"
            self._refuse_if(shares, array, unless=is_same)
        return text

    def _refuse_if(self, shares: Operand, array: Var, unless: Operand = False) -> None:
        out, what = self.cx.out, "this result may share memory with another array"
        if shares is True and unless is False:
            self.outcome.decline(what, array.definition)
        if shares is False:
            return
        with out.block() as refusal, out.acting(out.role, self._place(array)):
            reason = f"{what}, which compiled code cannot do as Python does"
            verbatim.refuse(out, self.cx.error(reason, _ADVICE))
        if unless is not False:
            with out.block() as otherwise:
                out.add(control.IF, [unless], [], [Block(), refusal])
            refusal = otherwise
        out.add(control.IF, [shares], [], [refusal, Block()])

    def _place(self, array: Var) -> Location | None:
        return array.definition.location if array.definition else None
