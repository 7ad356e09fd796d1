"""Keep runs of a continuation from seeing each other's changes.

Objects dissolve into values, which need no care. That leaves arrays, lists of run-time length,
random generators, and calls to code that the compiler cannot see into.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.choice import memory
from adtransform.choice.outline import Outline
from adtransform.choice.scopes import END
from adtransform.choice.state import reachable
from adtransform.frontend import extension
from adtransform.frontend.extension import Cell, Context, Packer, Unreachable, class_of, is_opaque
from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Block, Operand, Statement, Var, variables
from adtransform.ir.types import Opaque
from adtransform.primitives import effects, verbatim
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
    return extension.typed_call(cx, verbatim.perform, function, args, Opaque(dict), is_undoing=True)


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
    for inner in block.with_inner_blocks():
        inner.statements = [s for s in inner.statements if s not in dropped]
        draws += [(inner, s) for s in inner.statements if _generator_of(s) is not None]
    return draws


def without_trace(cx: Context, block: Block) -> Operand:
    """Emit a block that yields a loss, and take back whatever else it does."""
    draws = _drop_effects(cx, block)
    aliases, copier, free = Aliases(block), Rewriter(cx.out), block.free_variables()
    for var in free:
        if write := memory.write_to_item(aliases, var, block.walk()):
            _refuse_in_future(cx, write, "this writes to an item of a list of run-time length")
    # Writing to a copy is cheaper than putting the original back, and can be differentiated.
    written, may_copy = list(filter(aliases.is_written, free)), not control.recurses_outwards(block)
    saved = {
        var: memory.copy(cx, var)
        for var in written
        if not is_opaque(var) and not (may_copy and memory.replace_by_copy(cx, copier, var, free))
    }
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
    for var, content in saved.items():
        memory.put_back(cx, var, content)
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
        self.owned = reachable(outline.handling.arguments, self.state.initial())
        self.held = self.state.pack(Packer(cx))
        given = {v: v for v in outline.live_after(choice) if id(v) in self.owned}
        own, aliases = {**live, **given}, outline.aliases
        outside = {aliases.root(var): var for var in outline.block.free_variables()}
        changed = [
            var
            for var in own
            if aliases.overwritten_after(choice, var) and not is_opaque(var)
            if aliases.root(var) not in outside or id(outside[aliases.root(var)]) in self.owned
        ]
        # What has no other name gets a copy. The rest is put back before the next resumption.
        names = Counter(map(aliases.root, [*changed, *outside.values(), *variables(choice.args)]))
        self.copied = [
            var for var in changed if names[aliases.root(var)] == 1 and not aliases.is_indirect(var)
        ]
        kept = [own[var] for var in changed if var not in self.copied]
        after = choice.results[choice.attrs["question"].totals :]
        kept += [
            leaf
            for cell, leaf, result in zip(self.state.cell_of_each_leaf(), self.held, after)
            if id(cell) in self.owned and aliases.is_written(result) and not is_opaque(result)
        ]
        self.saved = {var: memory.copy(cx, var) for var in variables(kept)}

        later = list(outline.after(choice))
        made = _new_objects(later)
        obstacles = [s for s in later if _is_irreversible(s, made)]
        obstacles += [s for s in later if s.op is verbatim.publish and _target(s) in own]
        obstacles += filter(None, (memory.write_to_item(aliases, var, later) for var in own))
        self.obstacle = next(iter(obstacles), None)

        generators = [value for var, value in own.items() if _is_generator(var)]
        self.ledger = _perform(cx, dict) if generators else None
        for generator in generators:
            _perform(cx, note_generator, self.ledger, generator)

    def own_copy(self) -> dict[Var, Operand]:
        """The program's values, for one resumption."""
        cx = self.cx
        extension.branch(cx, self.has_resumed.value, self._rewind, lambda: None)
        cx.write(self.has_resumed, True)
        self.state.unpack(Packer(cx), self.held, only=self.owned)
        return {**self.live, **{var: memory.copy(cx, self.live[var]) for var in self.copied}}

    def _rewind(self) -> None:
        cx = self.cx
        if self.obstacle:
            cx.out.location = self.obstacle.location
            cx.refuse(
                "a handler resumes the program twice, but what this does cannot be undone",
                "Do this before the choice, or after the handled program has returned.",
            )
        for var, content in self.saved.items():
            memory.put_back(cx, var, content)
        if self.ledger:
            _perform(cx, rewind_generators, self.ledger)
