"""Describe what two values have in common, so that either can pass through run-time control flow.

A template is a value's structure with holes for its numbers and arrays. Branches, loops,
recursion and lists of run-time length all flatten values to those leaves and rebuild them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeAlias

import gast

from adtransform.frontend.core import flattening
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.values import (
    DEAD,
    Cell,
    Choice,
    Closure,
    Cursor,
    GrowingList,
    Indexed,
    Items,
    Method,
    Mutable,
    Record,
    Site,
    Symbolic,
    Value,
    is_number,
)
from adtransform.ir import control, sizes, types
from adtransform.ir.nodes import Operand, Var, type_of
from adtransform.ir.types import PY_BOOL, PY_INT, Array, Flavor, Opaque, Scalar, Type
from adtransform.primitives import arithmetic, arrays

MOST_OPTIONS = 16
_DEEPEST = 40
_LONGEST_CHAIN = 3  # objects that hold more of their own kind than this go to the heap
_LONGEST_STAND_IN = 8
_TEXT = Opaque(str)
_ANY_LENGTH = sizes.unknown_length()  # stands for a length that differs between the values


@dataclass(frozen=True, eq=False)
class Same:
    """Always this very value."""

    value: Value
    horizon: float = float("inf")  # of the merge; what an object holds may be newer than that

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and flattening.token(self.value) == flattening.token(
            other.value
        )

    def __hash__(self) -> int:
        return 0


@dataclass(frozen=True)
class Leaf:
    type: Type


@dataclass(frozen=True)
class Struct:
    kind: Hashable
    parts: tuple[Abstract, ...]
    make: Callable[[Sequence[Value]], Value] = field(compare=False)
    sites: tuple[Site, ...] = field(compare=False, default=())


@dataclass(frozen=True)
class Either:
    options: tuple[Abstract, ...]


@dataclass(frozen=True)
class Back:
    """An object that holds this place, so many structures further out."""

    levels: int


Abstract: TypeAlias = Same | Leaf | Struct | Either | Back | None  # None: no value at all


class ListsDiffer(Exception):
    """The lists made at `sites` must be able to hold any number of `element`."""

    def __init__(self, sites: Sequence[Site], element: Abstract) -> None:
        self.sites, self.element = sites, element


def _nesting(template: Abstract, cls: type) -> int:
    if isinstance(template, Either):
        return max(_nesting(option, cls) for option in template.options)
    if not isinstance(template, Struct):
        return 0
    is_one = isinstance(template.kind, tuple) and template.kind[:2] == (cls, None)
    return is_one + max((_nesting(part, cls) for part in template.parts), default=0)


def mentions(template: Abstract, sites: set[Site]) -> bool:
    """Whether it has a run-time list from one of `sites` inside."""
    if isinstance(template, Either):
        return any(mentions(option, sites) for option in template.options)
    if not isinstance(template, Struct):
        return False
    if isinstance(template.kind, tuple) and template.kind[0] is GrowingList:
        return bool(sites.intersection(template.sites)) or mentions(template.kind[1], sites)
    return any(mentions(part, sites) for part in template.parts)


def describe(
    cx: Context, value: Value, horizon: float, holders: tuple[Value, ...] = ()
) -> Abstract:
    """The template of `value`, as seen from where only what is older than `horizon` exists."""
    if value is DEAD:
        return None
    if isinstance(value, Items):  # as new as the newest thing in it
        opened = _opened(cx, value, horizon, holders)
        if isinstance(opened, Struct) and not all(isinstance(p, Same) for p in opened.parts):
            return opened
    is_older = isinstance(value, Var | Symbolic) and value.serial < horizon
    if is_older or flattening.is_code(value):
        return Same(value, horizon)
    return _opened(cx, value, horizon, holders)


def _opened(cx: Context, value: Value, horizon: float, holders: tuple[Value, ...] = ()) -> Abstract:
    if isinstance(value, Var) or is_number(value):
        return Leaf(type_of(value))
    if isinstance(value, Choice):
        return joined(cx, [describe(cx, option, horizon, holders) for option in value.options])
    if isinstance(value, Record) and holders and isinstance(holders[-1], Cell | Record | Method):
        for levels, holder in enumerate(reversed(holders), 1):
            if holder is value:
                return Back(levels)
    pieces = flattening.take_apart(cx, value)
    if pieces is None or len(holders) > _DEEPEST:
        what = "an iterator" if isinstance(value, Cursor | Indexed) else "an object like this"
        cx.need_constant(f"{what} cannot leave the branch or loop that made it")
    kind, parts, make = pieces
    sites = value.sites if isinstance(value, GrowingList) else (getattr(value, "site", None),)
    made = Struct(
        kind, tuple(describe(cx, p, horizon, (*holders, value)) for p in parts), make, sites
    )
    is_chain = isinstance(value, Record) and _nesting(made, value.cls) > _LONGEST_CHAIN
    if is_chain and not (value.path or value.is_dict) and value.family not in cx.hints.heap:
        cx.hints.heap[value.family] = []
        raise Restart
    return made


def _expanded(cx: Context, template: Abstract) -> Abstract:
    """One level of a Same value's structure, where it has any."""
    if not isinstance(template, Same):
        return template
    value = template.value
    can_open = (
        isinstance(value, Var | Choice) or is_number(value) or flattening.take_apart(cx, value)
    )
    return _opened(cx, value, template.horizon) if can_open else template


def _family(cx: Context, template: Abstract) -> object:
    """Templates of one family merge; those of different families become options."""
    if isinstance(template, Same) and isinstance(template.value, Record | Closure):
        pieces = template.value
        return pieces.node if isinstance(pieces, Closure) else pieces.cls
    template = _expanded(cx, template)
    if isinstance(template, Leaf):
        type_ = template.type
        if isinstance(type_, Array):
            return type_.dtype, len(type_.shape)
        if isinstance(type_, Scalar) and cx.hints.flavors_apart and not cx.frame.home.dialect:
            return type_.dtype, type_.flavor
        if isinstance(type_, Scalar) and cx.hints.numbers_apart:
            return types.is_inexact(type_)
        return type_ if isinstance(type_, Opaque) else type(type_)
    if isinstance(template, Struct):
        kind = template.kind
        if isinstance(kind, tuple) and not issubclass(kind[0], tuple | Method):
            return list if kind[0] is GrowingList else kind[0]
        return kind
    if isinstance(template, Same):
        return _TEXT if type(template.value) is str else flattening.token(template.value)
    return None


def _is_existing_object(template: Abstract) -> bool:
    value = template.value if isinstance(template, Same) else None
    return isinstance(value, Mutable | Closure) and not flattening.is_reference(value)


def _is_string(template: Abstract) -> bool:
    return isinstance(template, Same) and type(template.value) is str


def join(cx: Context, a: Abstract, b: Abstract) -> Abstract:
    if a is None or b is None:
        return _as_option(a or b)
    if a == b:
        return a
    options = list(_options(cx, a))
    for new in _options(cx, b):
        for position, old in enumerate(options):
            if (merged := _merged(cx, old, new)) is not None:
                options[position] = merged
                break
        else:
            options.append(new)
    if len(options) > MOST_OPTIONS and any(map(_is_string, options)):
        options = [Leaf(_TEXT), *(option for option in options if not _is_string(option))]
    if len(options) > MOST_OPTIONS:
        cx.need_constant("a variable here can hold too many different kinds of value")
    if len(options) > 1 and any(isinstance(option, Back) for option in options):
        cx.need_constant("an object holds itself on some paths only")
    return options[0] if len(options) == 1 else Either(tuple(map(_as_option, options)))


def _options(cx: Context, template: Abstract) -> Sequence[Abstract]:
    if isinstance(template, Same) and isinstance(template.value, Choice):
        template = _expanded(cx, template)
    return template.options if isinstance(template, Either) else [template]


def _merged(cx: Context, a: Abstract, b: Abstract) -> Abstract:
    if a == b:
        return a
    if isinstance(a, Back) or isinstance(b, Back):
        return None
    # Two objects that already exist stay themselves, so that writes still reach them.
    existing = _is_existing_object(a) + _is_existing_object(b)
    if _family(cx, a) != _family(cx, b) or existing > (not cx.hints.objects_apart):
        return None
    a, b = _expanded(cx, a), _expanded(cx, b)
    if _is_string(a) or _is_string(b):
        return None if _is_string(a) and _is_string(b) else Leaf(_TEXT)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        if isinstance(a.type, Array) and isinstance(b.type, Array):
            shape = (m if m == n else _ANY_LENGTH for m, n in zip(a.type.shape, b.type.shape))
            return Leaf(Array(a.type.dtype, tuple(shape)))
        return Leaf((cx.frame.home.dialect or types).common(a.type, b.type))
    assert isinstance(a, Struct) and isinstance(b, Struct)
    if a.kind == b.kind and len(a.parts) == len(b.parts):
        parts = tuple(join(cx, x, y) for x, y in zip(a.parts, b.parts))
        if isinstance(a.kind, gast.AST) and any(isinstance(p, Either) for p in parts[2:]):
            cx.need_constant("these functions are made by one line, but from different variables")
        return Struct(a.kind, parts, a.make, tuple(dict.fromkeys(a.sites + b.sites)))
    if a.kind is Items or _family(cx, a) is list:
        element: Abstract = None
        for part in (*_elements(cx, a), *_elements(cx, b)):
            element = join(cx, element, part)
        raise ListsDiffer(a.sites + b.sites, element)
    return None


def _elements(cx: Context, template: Abstract) -> Sequence[Abstract]:
    template = _expanded(cx, template)
    assert isinstance(template, Struct)
    if template.kind is list:
        return _elements(cx, template.parts[0])
    return template.parts if template.kind is Items else [template.kind[1]]  # type: ignore[index]


def loosened(template: Abstract) -> Abstract:
    """For a value that may be absent: a stand-in takes its place, so its sizes are unknown."""
    match template:
        case Leaf(Array(dtype, shape)):
            return Leaf(Array(dtype, (_ANY_LENGTH,) * len(shape)))
        case Leaf(type_):
            return Leaf(types.refreshed(type_))
        case Struct():
            return replace(template, parts=tuple(map(loosened, template.parts)))
    return template


def _as_option(template: Abstract) -> Abstract:
    """A stand-in can cheaply be as long as a short array, which may later be unpacked."""
    match template:
        case Leaf(Array(_, shape)) if all(n in range(_LONGEST_STAND_IN + 1) for n in shape):
            return template
        case Struct():
            return replace(template, parts=tuple(map(_as_option, template.parts)))
    return loosened(template)


def _stand_in(cx: Context, type_: Type) -> Operand:
    if not isinstance(type_, Array):
        return arrays.stand_in(cx.out, type_)
    shape = (n if isinstance(n, int) else 0 for n in type_.shape)
    return cx.out.emit(arrays.zeros, *shape, dtype=type_.dtype)


def generalized(cx: Context, template: Abstract, storing: bool = False) -> Abstract:
    """With a hole for every number and array. For `storing`, it may mention no variable."""
    if isinstance(template, Same):
        value = template.value
        is_data = isinstance(value, Var | tuple | Choice) or is_number(value)
        if is_data or (storing and not flattening.is_code(value)):
            template = _opened(cx, value, float("inf"))
    match template:
        case Back() if storing:
            cx.need_constant("an object that holds itself cannot be in a list of run-time length")
        case Struct(kind, parts, _, sites):
            if storing and kind is list:
                elements = [generalized(cx, e, True) for e in _elements(cx, template)]
                raise ListsDiffer(sites, joined(cx, elements))
            return replace(template, parts=tuple(generalized(cx, p, storing) for p in parts))
        case Either(options):
            return joined(cx, [generalized(cx, option, storing) for option in options])
    return loosened(template) if storing else template


def joined(cx: Context, templates: Sequence[Abstract]) -> Abstract:
    result = templates[0] if templates else None
    for template in templates[1:]:
        result = join(cx, result, template)
    return result


def leaf_types(template: Abstract) -> Iterator[Type]:
    match template:
        case Leaf(Array(dtype, shape)):
            lengths = (sizes.unknown_length() if n is _ANY_LENGTH else n for n in shape)
            yield Array(dtype, tuple(lengths))
        case Leaf(type_):
            yield type_
        case Struct(parts=parts):
            for part in parts:
                yield from leaf_types(part)
        case Either(options):
            yield PY_BOOL if len(options) == 2 else PY_INT
            for option in options:
                yield from leaf_types(option)


def new_leaves(template: Abstract, name: str | None = None) -> list[Var]:
    """Variables for a template's holes, named after the variable that holds the whole."""
    leaves = [Var(type_, hint=name) for type_ in leaf_types(template)]
    for leaf in leaves:
        leaf.varied = types.is_inexact(leaf.type)
    if isinstance(template, Leaf):
        leaves[0].name = name
    elif isinstance(template, Either) and name:
        leaves[0].hint = f"{name}_kind"
    return leaves


class Packer:
    """Flattens and rebuilds the values of one merge, noting which objects stand for which."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.sources: dict[int, list[Mutable]] = {}
        self.copies: list[Mutable] = []
        self.seen: set[Mutable] = set()
        self.holders: list[Value] = []  # of the value being flattened
        self.knots: list[list[Value]] = []  # for each structure being rebuilt, what will hold it
        self.has_shared = False  # whether one object was reached by two routes

    def flatten(self, value: Value, template: Abstract) -> list[Operand]:
        cx = self.cx
        if isinstance(template, Same) and value is not DEAD and template != Same(value):
            self.mismatch()
        is_back = isinstance(template, Back) and value is not DEAD
        if is_back and self.holders[-template.levels] is not value:  # type: ignore[union-attr]
            self.mismatch()
        if template is None or isinstance(template, Same | Back):
            return []
        if value is DEAD:
            return [_stand_in(cx, type_) for type_ in leaf_types(template)]
        if isinstance(value, Choice):
            return self.flatten_choice(value.tag, list(enumerate(value.options)), template)
        if isinstance(template, Leaf):
            cx.check_shapes(value)
            have, want = type_of(value), template.type
            if not isinstance(want, Opaque) and type(have) is not type(want):
                self.mismatch()
            if isinstance(have, Scalar) and isinstance(want, Scalar) and have.dtype != want.dtype:
                cx.has_widened |= types.is_inexact(want) and not types.is_inexact(have)
                if not isinstance(value, Var):
                    return [type(types.sample(want))(value)]
                python = want.flavor is not Flavor.NUMPY
                return [cx.emit(arrays.cast, value, dtype=want.dtype, python=python)]
            return [value]
        if isinstance(template, Either):
            options, own = template.options, Same(value)
            chosen = options.index(own) if own in options else self.option_for(value, options)
            leaves = [bool(chosen) if len(options) == 2 else chosen]
            for position, option in enumerate(options):
                leaves += self.flatten(value if position == chosen else DEAD, option)
            return leaves
        pieces = flattening.take_apart(cx, value)
        if not pieces or pieces[0] != template.kind or len(pieces[1]) != len(template.parts):
            self.mismatch()
        if isinstance(value, Mutable) and not flattening.is_reference(value):
            self.has_shared |= value in self.seen
            self.seen.add(value)
            self.sources.setdefault(id(template), []).append(value)
        self.holders.append(value)
        leaves = [leaf for p, t in zip(pieces[1], template.parts) for leaf in self.flatten(p, t)]
        self.holders.pop()
        return leaves

    def option_for(self, value: Value, options: Sequence[Abstract]) -> int:
        cx, own = self.cx, Same(value)
        pieces = flattening.take_apart(cx, value)
        for position, option in enumerate(options):
            if isinstance(option, Struct) and pieces and option.kind == pieces[0]:
                return position
            if isinstance(option, Leaf) and _family(cx, option) == _family(cx, own):
                return position
        self.mismatch()

    def mismatch(self) -> NoReturn:
        """An object was opened as it was before the branch or loop, which then changed it."""
        if not self.cx.hints.objects_apart:
            self.cx.hints.objects_apart = True
            raise Restart
        self.cx.need_constant("an object changes its structure in a branch or a loop")

    def flatten_choice(
        self, tag: Var, options: list[tuple[int, Value]], template: Abstract
    ) -> list[Operand]:
        out = self.cx.out
        position, option = options[-1]
        if len(options) == 1:
            return self.flatten(option, template)
        test = tag if tag.type == PY_BOOL else out.emit(arithmetic.equal, tag, position)
        with out.block() as chosen:
            chosen.yields = self.flatten(option, template)
        with out.block() as others:
            others.yields = self.flatten_choice(tag, options[:-1], template)
        results = new_leaves(template)
        out.add(control.IF, [test], results, [chosen, others])
        return list(results)

    def rebuild(self, template: Abstract, leaves: Iterator[Operand]) -> Value:
        match template:
            case None:
                return DEAD
            case Same(value):
                return value
            case Leaf():
                return next(leaves)
            case Either(options):
                tag, values = next(leaves), tuple(self.rebuild(o, leaves) for o in options)
                return Choice(tag, values) if isinstance(tag, Var) else values[tag]
            case Back():
                return template  # until that object has been made
        self.knots.append([])
        value = template.make([self.rebuild(part, leaves) for part in template.parts])
        for part in template.parts:
            if isinstance(part, Back):
                self.knots[-part.levels].append((value, part))
        for holder, back in self.knots.pop():
            flattening.substitute(holder, back, value)
        if isinstance(value, Mutable) and not flattening.is_reference(value):
            twins = self.sources.get(id(template), []) + self.copies * self.has_shared
            for twin in twins:
                twin.twins.append(value)
            value.twins += twins
            self.copies.append(value)
        return value
