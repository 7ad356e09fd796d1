"""Give variables the user's names, sharing one name wherever two are never needed at once."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Mapping

from adtransform.emit.lifetimes import Lifetime, Lifetimes
from adtransform.emit.lines import Node
from adtransform.ir.identifiers import as_parsed, is_plain_name
from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import Var
from adtransform.ir.types import Array, Scalar

_MOST_REUSED = 32  # numbered forms of a name to try, before taking a new number


def unused_name(base: str, taken: Container[str]) -> str:
    base = as_parsed(base) if base.isidentifier() else "value"
    candidates = itertools.chain([base], (f"{base}_{k}" for k in itertools.count(2)))
    return next(name for name in candidates if name not in taken and is_plain_name(name))


def assign_names(
    nodes: list[Node], params: Mapping[Var, str], reserved: set[str], typed: bool
) -> dict[Var, str]:
    """With `typed`, variables of different types never share a name, as Numba requires.

    Nor do those that are assigned once: Numba takes quadratic time to tell them apart again.
    """
    lifetimes = Lifetimes(nodes, params)
    reserved = reserved | {params[var] for var in lifetimes.unread}  # or it would seem to be used
    groups = _coalesced(lifetimes, params, typed)
    names: dict[Var, str] = {}
    kinds: dict[str, object] = {}
    busy: dict[str, Lifetime] = defaultdict(Lifetime)
    numbered: Counter[str] = Counter()
    temporaries = (f"t{k}" for k in itertools.count(1))

    reassigned = {member for target, _ in lifetimes.moves for member in groups[target][:1]}

    def kind_of(var: Var) -> object:
        return _kind(var) if groups[var][0] in reassigned else var

    def free_name(base: str, var: Var) -> str:
        first = max(numbered[base], _MOST_REUSED) + 1
        for number in itertools.chain(range(1, _MOST_REUSED + 1), itertools.count(first)):
            name = f"{base}_{number}" if number > 1 else base
            fits = not typed or kinds.get(name, kind_of(var)) == kind_of(var)
            is_legal = name not in reserved and is_plain_name(name)
            if fits and is_legal and not busy[name].overlaps(lifetimes.of[var]):
                break
        numbered[base] = max(numbered[base], number)
        return name

    for var, group in groups.items():
        if var in names:
            continue
        name = next((params[member] for member in group if member in params), None)
        if name is None:
            wishes = itertools.chain((v.name for v in group), map(suggested_name, group))
            base = next(filter(None, wishes), "")
            name = free_name(as_parsed(base) if base.isidentifier() else next(temporaries), var)
        kinds[name] = kind_of(var)
        busy[name].absorb(lifetimes.of[var])
        names.update((member, name) for member in group)
    return names


def _coalesced(
    lifetimes: Lifetimes, params: Mapping[Var, str], typed: bool
) -> dict[Var, list[Var]]:
    """Groups of variables that are copied to each other. Each gets its whole group's lifetime."""
    groups = {var: [var] for var in [*params, *reversed(lifetimes.defined)]}
    given = {var: params.get(var) or var.name for var in groups}  # by a group's first member
    for target, source in lifetimes.moves:
        a, b = groups[target], groups.get(source)
        if b is None or a is b or lifetimes.of[a[0]].overlaps(lifetimes.of[b[0]]):
            continue
        wishes = {given[a[0]], given[b[0]]} - {None}
        if len(wishes) <= 1 and not (typed and _kind(target) != _kind(source)):
            given[a[0]] = next(iter(wishes), None)
            lifetimes.of[a[0]].absorb(lifetimes.of[b[0]])
            a += b
            groups.update((var, a) for var in b)
    lifetimes.of.update({var: lifetimes.of[group[0]] for var, group in groups.items()})
    return groups


def _kind(var: Var) -> object:
    type_ = var.type
    if isinstance(type_, Array):
        return type_.dtype, len(type_.shape)
    return type_.dtype if isinstance(type_, Scalar) else str(type_)
