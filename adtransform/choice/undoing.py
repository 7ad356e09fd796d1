"""Keep runs of a continuation from seeing each other's changes.

Objects dissolve into values, which need no care. That leaves arrays, lists of run-time length,
random generators, and calls to code that the compiler cannot see into.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.choice.outline import Outline
from adtransform.choice.scopes import END
from adtransform.choice.state import reachable
from adtransform.frontend import containers, opaque, regions
from adtransform.frontend.context import Context, Unreachable, viewed
from adtransform.frontend.templates import Packer
from adtransform.frontend.values import Cell, class_of, is_opaque
from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Aliasing, Block, Operand, Statement, Var, dtype_of, is_array
from adtransform.ir.types import PY_INT, ListOf, Opaque, Scalar
from adtransform.primitives import arrays, effects, lists, verbatim
from adtransform.runtime import sites

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
Ledger = dict[Any, Any]  # random generators, and their states


def note_generator(ledger: Ledger, generator: Any) -> None:
    if generator not in ledger:
        if isinstance(generator, np.random.Generator):
            ledger[generator] = generator.bit_generator.state
        elif isinstance(generator, np.random.RandomState):
            ledger[generator] = generator.get_state(legacy=False)
        else:
            ledger[generator] = generator.getstate()


def rewind_generators(ledger: Ledger) -> None:
    for generator, state in ledger.items():
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        elif isinstance(generator, np.random.RandomState):
            generator.set_state(state)
        else:
            generator.setstate(state)


def _perform(cx: Context, function: Callable[..., Any], *args: Operand) -> Var:
    return opaque.typed_call(cx, verbatim.perform, function, args, Opaque(dict), is_undoing=True)


def _is_generator(value: Operand) -> bool:
    return issubclass(class_of(value), _GENERATORS)


def _generator_of(statement: Statement) -> Operand | None:
    """The random generator whose method `statement` calls."""
    if statement.op not in (verbatim.perform, verbatim.invoke) or not statement.args:
        return None
    first = statement.args[0]
    owner = first if isinstance(first, Var) else getattr(first, "__self__", None)
    if _is_generator(owner):
        return owner
    is_legacy = getattr(first, "__module__", "") in ("numpy.random", "numpy.random.mtrand")
    if is_legacy and not isinstance(first, type) and first is not np.random.default_rng:
        return np.random.random.__self__  # type: ignore[attr-defined]
    return None


def _is_irreversible(statement: Statement, made: set[Var]) -> bool:
    """Whether it may change something that cannot be put back. `made`: objects that need not be."""
    if statement.op is verbatim.invoke:
        return _generator_of(statement) is None
    return statement.op is verbatim.observe and any(
        arg is sites.take_one
        or (is_opaque(arg) and class_of(arg) in effects.FINITE_ITERATORS and arg not in made)
        for arg in statement.args
    )


def _target(store: Statement) -> Operand:
    return next((arg for arg in store.args if isinstance(arg, Var)), None)


def _new_objects(statements: Iterable[Statement]) -> set[Var]:
    makers = (s for s in statements if s.attrs.get("is_harmless") or s.op is verbatim.extract)
    return {result for statement in makers for result in statement.results}


def _copy_list(cx: Context, source: Var) -> Var:
    assert isinstance(source.type, ListOf)
    copy: Var = cx.emit(lists.new_list, element=source.type.element)
    length, index = cx.emit(lists.length, source), Var(PY_INT, hint="k")
    with cx.out.block([index]) as body:
        cx.emit(lists.append, copy, cx.emit(lists.get, source, index))
        body.yields = [True]
    cx.out.add(control.FOR, [0, length, 1], [], [body])
    copy.hint = source.name
    return copy


def _write_to_item(aliases: Aliases, items: Var, code: Iterable[Statement]) -> Statement | None:
    """A statement that may write an array or a list that `code` takes from `items`."""
    held = aliases.contents(items) if _is_list(items) else None
    reads = [s for s in code if s.op in (lists.get, lists.pop)] if held else []
    if not held or not any(aliases.root(s.args[0]) is aliases.root(items) for s in reads):
        return None
    writes = aliases.writes.get(aliases.root(held))
    return writes[-1] if writes else _write_to_item(aliases, held, reads)


def _refuse_in_future(cx: Context, statement: Statement, what: str) -> NoReturn:
    cx.out.location = statement.location
    cx.refuse(
        f"future_loss must leave no trace, but {what}",
        "Do this before the choice, or after the handled program has returned.",
    )


def _drop_effects(cx: Context, block: Block) -> list[tuple[Block, Statement]]:
    """Remove printing and logging, and return where random numbers are drawn."""
    statements = [s for s in block.walk() if not s.attrs.get("is_undoing")]
    made = _new_objects(statements)
    own = {var for var in made if var.definition and var.definition.op is verbatim.observe}
    stores = [s for s in statements if s.op is verbatim.publish and _target(s) not in own]
    stored_in = {class_of(_target(store)) for store in stores}
    dropped = set(stores)
    for statement in statements:
        if _is_irreversible(statement, made):
            _refuse_in_future(cx, statement, "this may have effects that cannot be undone")
        is_call = "call" in statement.attrs or "journaled" in statement.attrs
        is_report = statement.op is verbatim.perform and is_call and not statement.results
        if is_report or statement.op is END:
            dropped.add(statement)
        elif statement.op in (verbatim.observe, verbatim.perform) and any(
            is_opaque(arg) and class_of(arg) in stored_in and arg not in own
            for arg in statement.args
        ):
            _refuse_in_future(cx, statement, "this reads an object that is changed in that future")
    draws = []
    for inner in [block, *(b for statement in block.walk() for b in statement.blocks)]:
        inner.statements = [s for s in inner.statements if s not in dropped]
        draws += [(inner, s) for s in inner.statements if _generator_of(s) is not None]
    return draws


def _is_whole(cx: Context, array: Var) -> bool:
    """Whether it is known to share memory only with its own views."""
    source = array.definition
    if source is None:
        return any(each.var is array for each in cx.inputs.inputs)
    is_item = isinstance(source.op, lists.ListOp)
    return source.op.aliasing is Aliasing.FRESH and not (control.is_control(source) or is_item)


def _copy_with_views(cx: Context, copier: Rewriter, array: Var, free: Sequence[Var]) -> bool:
    """Replace the memory of `array` in all of `free`, if it is known which of those share it."""
    bases = {var: list(viewed(var))[-1] for var in free if is_array(var)}
    base = bases[array]
    others = [other for other in bases.values() if other is not base]
    others = [other for other in others if dtype_of(other) == dtype_of(base)]
    if others and not all(_is_whole(cx, each) for each in (base, *others)):
        return False
    if any(isinstance(v.type, ListOf) and not isinstance(v.type.element, Scalar) for v in free):
        return False
    if base not in copier.env:
        copier.env[base] = cx.emit(arrays.snapshot, base, argument=True)
    for var in (var for var in bases if bases[var] is base):
        for view in reversed(list(viewed(var))):
            if view not in copier.env and view.definition:
                copier.keep(view.definition)
    return True


def without_trace(cx: Context, block: Block) -> Operand:
    """Emit a block that yields a loss, and take back whatever else it does."""
    draws = _drop_effects(cx, block)
    aliases, copier, free = Aliases(block), Rewriter(cx.out), block.free_variables()
    for var in free:
        if write := _write_to_item(aliases, var, block.walk()):
            _refuse_in_future(cx, write, "this writes to an item of a list of run-time length")
        if aliases.is_written(var) and _is_list(var):
            copier.env[var] = _copy_list(cx, var)
    written = [var for var in free if is_array(var) and aliases.is_written(var)]
    in_place = [var for var in written if not _copy_with_views(cx, copier, var, free)]
    saved = {var: cx.emit(arrays.copy, var) for var in in_place}
    ledger = _perform(cx, dict) if draws else None
    for inner, draw in draws:
        with cx.out.block() as noting:
            _perform(cx, note_generator, ledger, _generator_of(draw))
        position = inner.statements.index(draw)
        inner.statements[position:position] = noting.statements
    if copier.env:
        yields = copier.inline(block)
    else:
        yields = block.yields
        for statement in block.statements:
            cx.out.append(statement)
    if not yields:
        raise Unreachable
    for array, content in saved.items():
        containers.set_item(cx, array, ..., content)
    if ledger:
        _perform(cx, rewind_generators, ledger)
    if isinstance(yields[0], Var):
        yields[0].varied = True
    return yields[0]


class Fork:
    """The program's own mutable state at a choice, which each resumption starts from.

    That is what the program made, and its arguments. Globals and the state of handlers are shared.
    """

    def __init__(
        self, cx: Context, outline: Outline, choice: Statement, live: Mapping[Var, Operand]
    ) -> None:
        self.cx, self.state, self.live = cx, outline.handling.state, live
        self.has_resumed = Cell(False, "has_resumed")
        self.owned = reachable(outline.handling.arguments)
        self.held = self.state.pack(Packer(cx))
        given = {v: v for v in outline.live_after(choice) if id(v) in self.owned}
        own, aliases = {**live, **given}, outline.aliases
        changed = [var for var in own if aliases.overwritten_after(choice, var)]
        sharers = Counter(map(aliases.root, changed))
        self.copied = [v for v in changed if v in live and sharers[aliases.root(v)] == 1]
        self.copied = [
            v for v in self.copied if _is_list(v) or (is_array(v) and not aliases.is_indirect(v))
        ]
        shared = [var for var in changed if var not in self.copied]
        self.saved = {own[v]: cx.emit(arrays.copy, own[v]) for v in shared if is_array(v)}

        later = list(outline.after(choice))
        made = _new_objects(later)
        obstacles = [s for s in later if _is_irreversible(s, made)]
        obstacles += [s for s in later if s.op is verbatim.publish and _target(s) in own]
        obstacles += filter(None, (_write_to_item(aliases, var, later) for var in own))
        obstacles += [aliases.writes[aliases.root(v)][-1] for v in shared if _is_list(v)]
        self.obstacle = next(iter(obstacles), None)

        generators = [value for var, value in own.items() if _is_generator(var)]
        self.ledger = _perform(cx, dict) if generators else None
        for generator in generators:
            _perform(cx, note_generator, self.ledger, generator)

    def own_copy(self) -> dict[Var, Operand]:
        """The program's values, for one resumption."""
        cx = self.cx
        regions.branch(cx, self.has_resumed.value, self._rewind, lambda: None)
        cx.write(self.has_resumed, True)
        self.state.unpack(Packer(cx), self.held, only=self.owned)
        values = dict(self.live)
        for var in self.copied:
            value = values[var]
            values[var] = (
                _copy_list(cx, value) if _is_list(var) else cx.emit(arrays.snapshot, value)
            )
        return values

    def _rewind(self) -> None:
        cx = self.cx
        if self.obstacle:
            cx.out.location = self.obstacle.location
            cx.refuse(
                "a handler resumes the program twice, but what this does cannot be undone",
                "Do this before the choice, or after the handled program has returned.",
            )
        for array, content in self.saved.items():
            containers.set_item(cx, array, ..., content)
        if self.ledger:
            _perform(cx, rewind_generators, self.ledger)


def _is_list(var: Var) -> bool:
    return isinstance(var.type, ListOf)
