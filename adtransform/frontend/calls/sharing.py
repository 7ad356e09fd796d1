"""Translate a function once for all the places that call it with values of the same kinds.

That takes a function that changes nothing outside itself. It is done where inlining would take too
long, and in source that people will read. Anything else is inlined.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core import flattening
from adtransform.frontend.core.abstract import Abstract, ListsDiffer, Packer, describe
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Slot, Usage
from adtransform.frontend.core.interruptions import Interruption, NeedsConstant
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Cell, Record, Value, is_numeric, is_static, like_tuple
from adtransform.frontend.transforms.requests import Request
from adtransform.ir import control, sizes, units
from adtransform.ir.builder import Builder, closed_over
from adtransform.ir.nodes import (
    Block,
    Operand,
    Statement,
    Var,
    identity,
    is_array,
    next_serial,
    shape_of,
    type_of,
    variables,
)
from adtransform.ir.types import Array, Scalar, is_inexact
from adtransform.primitives import arithmetic, arrays, verbatim
from adtransform.primitives.base import Function, Primitive
from adtransform.primitives.matmul import matmul
from adtransform.primitives.steering import unrecorded

_HEAVY = 3000  # steps of translation, above which a function is never inlined twice
_FEWEST_STATEMENTS = 10  # that are worth a function of their own
Run = Callable[[Mapping[str, Value]], Value]


@dataclass
class _Shared:
    unit: units.Unit
    slots: list[Slot]
    captured: list[Var]
    result: Abstract
    reads: dict[Cell, Value]
    horizon: int
    mark: int  # in cx.reshaped

    def is_current(self, cx: Context, slots: list[Slot]) -> bool:
        is_same = slots == self.slots and all(c.value is v for c, v in self.reads.items())
        is_spoiled = any((cell.owner or cell).stale for cell in self.reads)
        is_reshaped = any(serial < self.horizon for serial in cx.reshaped[self.mark :])
        return is_same and not is_spoiled and not is_reshaped


def _is_leaf(value: Value) -> bool:
    return is_numeric(value) and (isinstance(value, Var) or type(value) is float)


def _parts(value: Value) -> Iterator[Value]:
    if isinstance(value, Record) and value.site is None and value.is_dict and not value.cells:
        return  # an empty **kwargs
    if isinstance(value, tuple):
        yield type(value), len(value)
        for item in value:
            yield from _parts(item)
    else:
        yield value


def _kind(part: Value) -> Hashable:
    """What the calls that share a unit have in common, in every attempt."""
    if _is_leaf(part):
        return units.with_sizes(type_of(part), [0 for _ in units.sizes_in(type_of(part))])
    return flattening.token(part) if flattening.is_code(part) else type(part)


def _identity(part: Value) -> Hashable:
    """An object of the translation stands for itself, so that no other can get its id."""
    return flattening.token(part) if is_static(part) else part


def _is_sized(part: Value) -> bool:
    return bool(units.sizes_in(type_of(part)))


def _with_leaves(value: Value, leaves: Iterator[Operand]) -> Value:
    if isinstance(value, tuple):
        return like_tuple(type(value), [_with_leaves(item, leaves) for item in value])
    return next(leaves) if _is_leaf(value) else value


def _facts(leaves: Sequence[Operand]) -> list[object]:
    """What a unit could be specialised on: each size, and each number that is a constant."""
    return [
        fact
        for leaf in leaves
        for fact in units.sizes_in(type_of(leaf)) or [identity(leaf) if is_static(leaf) else Var]
    ]


def _common(known: list[Slot] | None, facts: list[object]) -> list[Slot]:
    """Each slot is a constant that all calls agree on, or the first slot that it always equals."""
    own = [Slot(None if isinstance(f, sizes.Linear) or f is Var else f, 0) for f in facts]
    pairs = list(zip(known or own, facts))
    return [
        Slot(old.constant if old.constant == new.constant else None, pairs.index(pair))
        for old, new, pair in zip(known or own, own, pairs)
    ]


def call(
    cx: Context, node: Node, callee: Value, bound: dict[str, Value], run: Run, is_installed: bool
) -> Value:
    """`run(bound)`, or a call of a unit that does the same."""
    if not _keeps_calls(cx):
        return run(bound)
    parts = [callee, *_parts(tuple(bound.values()))]
    leaves = list(filter(_is_leaf, parts))
    usage = cx.hints.usages.setdefault((node, cx.may_swallow, *map(_kind, parts)), Usage())
    usage.sites.add(cx.site())
    usage.slots = _common(usage.slots, _facts(leaves))
    is_heavy = usage.effort > _HEAVY
    is_read = cx.hints.variant.shares_calls and len(cx.requests) == 2  # a first derivative
    is_read &= not (is_installed or usage.is_better_inlined)
    is_plain = cx.facts.unboxed.isdisjoint(variables(leaves)) and not cx.frame.home.dialect
    if len(usage.sites) > 1 and not usage.is_impure and is_plain and (is_heavy or is_read):
        key = usage, *(_identity(part) for part in parts if not _is_leaf(part))
        shared = cx.sharing.units.get(key)
        if not shared or not shared.is_current(cx, usage.slots):
            shared = _translated(cx, usage, node, bound, leaves, run)
        if shared and (is_heavy or not usage.is_better_inlined):
            is_second = key in cx.sharing.units and cx.sharing.units[key].slots != shared.slots
            cx.sharing.could_be_more |= not is_heavy and (is_second or usage in cx.sharing.inlined)
            cx.sharing.units[key] = shared
            return _called(cx, shared, leaves, usage)
    effort = cx.effort
    result = run(bound)
    usage.effort = max(usage.effort, cx.effort - effort)
    cx.sharing.inlined.add(usage)
    return result


def _keeps_calls(cx: Context) -> bool:
    """Solvers, custom rules, error estimates and choices search the code that they are given."""
    if cx.hints.inlines_all or cx.inputs.is_for_gpu or cx.is_under_rule or not cx.requests:
        return False
    are_plain = (isinstance(r, Request) or getattr(r, "keeps_calls", False) for r in cx.requests)
    return all(are_plain) and not isinstance(cx.requests[0], Request)


def _parameters(leaves: Sequence[Operand], slots: list[Slot]) -> list[Operand]:
    """A variable for each leaf, but for the numbers that are the same in all calls."""
    remaining, unknowns, found = iter(slots), dict[int, sizes.Size](), []
    for leaf in leaves:
        own = [next(remaining) for _ in units.sizes_in(type_of(leaf)) or [None]]
        if not isinstance(leaf, Var) and own[0].constant is not None:
            found.append(leaf)
            continue
        fresh = sizes.unknown_length if is_array(leaf) else sizes.unknown
        lengths = [
            slot.constant
            if type(slot.constant) is int
            else unknowns.setdefault(slot.first, fresh())
            for slot in own * _is_sized(leaf)
        ]
        found.append(Var(units.with_sizes(type_of(leaf), lengths)))
        found[-1].varied = is_inexact(found[-1].type)
    return found


def _translated(
    cx: Context, usage: Usage, node: Node, bound: dict[str, Value], leaves: list[Operand], run: Run
) -> _Shared | None:
    """None if it has to be inlined."""
    assert usage.slots is not None
    horizon, mark, start_afresh = next_serial(), len(cx.trail), cx.fresh_start()
    given, slots = _parameters(leaves, usage.slots), usage.slots
    cx.facts.origins.update(
        (param, [leaf]) for param, leaf in zip(given, leaves) if param is not leaf
    )
    values = dict(zip(bound, _with_leaves(tuple(bound.values()), iter(given))))
    for name, value in values.items():
        if isinstance(value, Var) and value.serial > horizon:
            value.name = name
    out, packer = Builder(variables(given)), Packer(cx)
    out.location, reads = cx.out.location, list[Cell]()
    try:
        with cx.building(out), cx.noting_reads(reads):
            value = run(values)
            result = describe(cx, value, horizon)
            block = out.finish(packer.flatten(value, result))
        is_pure = all(cell.serial > horizon for cell, _ in cx.trail[mark:])
        is_pure &= not packer.has_shared and cx.facts.unboxed.isdisjoint(variables(block.yields))
        is_pure = is_pure and _is_self_contained(block)
    except (Interruption, NeedsConstant, ListsDiffer):
        is_pure = False
    start_afresh()
    if not is_pure:
        usage.is_impure = True
        return None
    closed, captured = closed_over(block)
    usage.is_better_inlined = not _reads_better_apart(closed)
    unit = units.Unit(getattr(node, "name", "lambda"), closed, _sources(closed))
    old = {cell: cell.value for cell in reads if cell.serial < horizon}
    return _Shared(unit, slots, captured, result, old, horizon, len(cx.reshaped))


def _called(cx: Context, shared: _Shared, leaves: list[Operand], usage: Usage) -> Value:
    for cell in shared.reads:
        cx.read(cell)  # for a unit that this call is part of
    args = [leaf for leaf, p in zip(leaves, _parameters(leaves, shared.slots)) if p is not leaf]
    args[:0] = shared.captured
    for arg, param in zip(args, shared.unit.block.params):
        if isinstance(arg, Var):
            arg.hint = arg.hint or f"{shared.unit.name}_{param.name}".lstrip("_")
    results = units.call(cx.out, shared.unit, args)
    for result, sources in zip(results, shared.unit.sources):
        result.varied = any(getattr(args[k], "varied", False) for k in sources)
    cx.sharing.usages.update(dict.fromkeys(results, usage))
    return Packer(cx).rebuild(shared.result, iter(results))


def _is_plain(statement: Statement) -> bool:
    op = statement.op
    if op is verbatim.throw:
        return "refusal" not in statement.attrs
    is_control = op in (control.IF, control.ATTEMPT, units.CALL, *control.LOOPS)
    return is_control or (isinstance(op, Primitive) and op is not unrecorded)


def _is_self_contained(block: Block) -> bool:
    """Whether it is all arithmetic, writes only its own memory, and returns only new arrays."""
    if not all(map(_is_plain, block.walk())) or not block.yields:
        return False
    inputs, aliases = [*block.params, *block.free_variables()], Aliases(block)
    if not all(isinstance(v.type, Scalar | Array) for v in inputs):
        return False
    kinds = list(map(type_of, block.yields))
    roots = [aliases.root(value) for value in block.yields if is_array(value)]
    is_new = len({*roots} - {*map(aliases.root, inputs)}) == len(roots)
    are_numbers = all(isinstance(kind, Scalar | Array) for kind in kinds)
    are_numbers &= any(map(is_inexact, kinds))
    return is_new and are_numbers and not any(map(aliases.is_written, inputs))


def _reads_better_apart(block: Block) -> bool:
    """Not if its pullback would redo costly work, or if its caller must see its equalities."""

    def stands_in_the_way(s: Statement) -> bool:
        is_product = s.op is matmul and all(len(shape_of(arg)) > 1 for arg in s.args)
        is_exact = s.op in (
            arithmetic.equal,
            arithmetic.not_equal,
            arrays.any_true,
            arrays.all_true,
        )
        is_exact = is_exact and any(is_inexact(v.type) for v in variables(s.args))
        return is_product or is_exact or isinstance(s.op, Function)

    is_long = units.inlined_size(block) >= _FEWEST_STATEMENTS
    return is_long and not any(map(stands_in_the_way, block.walk()))


def _sources(block: Block) -> list[list[int]]:
    activity = Activity(block, Aliases(block), ())
    reached = [activity.starting_at([param]).is_varied for param in block.params]
    return [[k for k, moves in enumerate(reached) if moves(value)] for value in block.yields]
