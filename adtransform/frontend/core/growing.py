"""Lists whose length, or the index used on them, is known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from adtransform.frontend.core import abstract, records
from adtransform.frontend.core.abstract import Abstract, ListsDiffer, Packer
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.hints import learn as learn_hint
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.values import GrowingList, Site, Value
from adtransform.ir.nodes import Operand, Var
from adtransform.ir.types import PY_BOOL, refreshed
from adtransform.primitives import lists


def element_template(cx: Context, items: Sequence[Value]) -> Abstract:
    described = [abstract.describe(cx, item, 0) for item in items]
    return abstract.joined(cx, [abstract.generalized(cx, t, storing=True) for t in described])


def learn(cx: Context, differ: ListsDiffer) -> NoReturn:
    """Start again with the lists at these sites able to grow."""
    hints, sites = cx.hints, set(differ.sites)
    for site in filter(hints.fixed.get, differ.sites):
        cx.prefer_constant(place=(ListsDiffer, site))
        hints.fixed[site] = False
    try:
        known = [hints.growing.get(site) for site in differ.sites]
        element = abstract.generalized(cx, differ.element, storing=True)
        element = abstract.joined(cx, [element, *known])
    except ListsDiffer as inner:  # a list of lists: the inner ones come first
        learn(cx, inner)
    is_known = sites <= hints.growing.keys() and all(old == element for old in known)
    if is_known or None in sites or abstract.mentions(element, sites):
        cx.need_constant("the items of this list cannot be kept in a list of run-time length")
    changed = set(sites)
    for site, outer in hints.growing.items():
        if abstract.mentions(outer, sites):  # it holds these lists as they used to be
            hints.growing[site] = None
            changed.add(site)
    hints.growing.update(dict.fromkeys(sites, element))
    raise Restart(min(cx.first_made.get(site, 0) for site in changed))


def new(cx: Context, items: Sequence[Value], site: Site, element: Abstract = None) -> GrowingList:
    element = element or cx.hints.growing[site]
    kinds = [refreshed(type_) for type_ in abstract.leaf_types(element)] or [PY_BOOL]
    columns = tuple(cx.emit(lists.new_list, element=kind) for kind in kinds)
    made = GrowingList(columns, element, (site,))
    cx.facts.lists[columns[0]] = made.sites
    for item in items:
        append(cx, made, item)
    return made


def _leaves(cx: Context, target: GrowingList, item: Value) -> list[Operand]:
    try:
        element = abstract.join(cx, target.element, element_template(cx, [item]))
    except ListsDiffer as inner:
        learn(cx, inner)
    if element != target.element:
        learn(cx, ListsDiffer(target.sites, element))
    packer = Packer(cx)
    leaves = packer.flatten(item, target.element)
    for source in packer.seen:
        cx.freeze(source, target.sites)
    return leaves or [False]


def _item(cx: Context, source: GrowingList, leaves: Sequence[Var]) -> Value:
    if source.element is None:
        # Nothing is known to be in it yet. If a later line adds something, this starts again.
        raise Raised(IndexError("list index out of range"))
    for leaf in leaves:
        leaf.varied = True  # it may have been appended by a later line of the same loop
    packer = Packer(cx)
    item = packer.rebuild(source.element, iter(leaves))
    for copy in packer.copies:
        cx.freeze(copy, source.sites)
    return item


def _own(cx: Context, target: GrowingList) -> tuple[Var, ...]:
    if target.shared:
        records.give_up_on(cx, target.sites[0])
    if target.source:  # it has to be copied into real lists
        learn(cx, ListsDiffer(target.sites, target.element))
    if target.serial == 0:
        learn_hint(cx.hints.copied, target.sites[0])
    return target.columns


def append(cx: Context, target: GrowingList, item: Value) -> None:
    for column, leaf in zip(_own(cx, target), _leaves(cx, target, item)):
        cx.emit(lists.append, column, leaf)


def put(cx: Context, target: GrowingList, index: Operand, item: Value) -> None:
    for column, leaf in zip(_own(cx, target), _leaves(cx, target, item)):
        cx.emit(lists.put, column, leaf, index)


def get(cx: Context, source: GrowingList, index: Operand) -> Value:
    if source.source:
        return source.source.get(cx, source, index)
    return _item(cx, source, [cx.emit(lists.get, column, index) for column in source.columns])


def pop(cx: Context, source: GrowingList) -> Value:
    return _item(cx, source, [cx.emit(lists.pop, column) for column in _own(cx, source)])


def length(cx: Context, source: GrowingList) -> Operand:
    if source.source:
        return source.columns[1]
    cx.facts.lists[source.columns[0]] = source.sites
    return cx.emit(lists.length, source.columns[0])
