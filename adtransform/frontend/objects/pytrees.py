"""Nests of containers, as the arguments and results of derivatives."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from adtransform.errors import DifferentiationError
from adtransform.frontend.core import columns, records, regions
from adtransform.frontend.core.abstract import Leaf
from adtransform.frontend.core.columns import Column
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.frontend.core.kinds import is_cached_property
from adtransform.frontend.core.paths import Path
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    Choice,
    FixedList,
    GrowingList,
    Record,
    Value,
    class_of,
    is_numeric,
    is_opaque,
    like_tuple,
)
from adtransform.frontend.objects import arrays, attributes, containers, matrices, opaque, series
from adtransform.ir.nodes import Operand, Var, dtype_of, is_array, shape_of, variables
from adtransform.ir.types import Opaque, Scalar
from adtransform.library.python import builtin
from adtransform.primitives import verbatim

_DEEPEST = 64


@dataclass
class Tree:
    """A container with keys and children, one leaf, or (with neither) a constant."""

    cls: type | None = None
    keys: Sequence[Any] = ()
    children: Sequence[Tree] = ()
    value: Value = None
    is_leaf: bool = False  # a leaf with a class is a long list of numbers, held as one array
    length: Operand = None  # of such a list

    def leaves(self) -> list[Tree]:
        return [self] if self.is_leaf else [leaf for c in self.children for leaf in c.leaves()]

    def values(self) -> list[Operand]:
        return [leaf.value for leaf in self.leaves()]

    def rebuild(self, cx: Context, leaves: Iterator[Value], constants: bool = True) -> Value:
        """The same containers around other leaves. Constants become None unless `constants`."""
        if self.is_leaf:
            leaf = next(leaves)
            if self.cls and isinstance(leaf, tuple | FixedList | Record):
                cx.prefer_constant(self.length)  # each item needs a container of its own
            if self.cls and is_array(leaf):
                return cx.call_rule(builtin.along_last_axis, leaf, self.cls)
            return leaf
        if self.cls is None:
            return self.value if constants else None
        parts = []
        for position, child in enumerate(self.children):
            with cx.at(position):
                parts.append(child.rebuild(cx, leaves, constants))
        if issubclass(self.cls, tuple):
            return like_tuple(self.cls, parts)
        if self.cls is list:
            return cx.new_list(parts)
        return records.new_record(self.cls, dict(zip(self.keys, parts)))

    def spellings(self, whole: str) -> list[str]:
        """For each leaf, source that gets it from the source `whole` of such a tree."""
        if self.is_leaf or self.cls is None:
            return [whole] * self.is_leaf
        is_instance = not issubclass(self.cls, tuple | list | dict)
        parts = (f"{whole}.{key}" if is_instance else f"{whole}[{key!r}]" for key in self.keys)
        return [text for child, part in zip(self.children, parts) for text in child.spellings(part)]

    def matching(self, cx: Context, other: Value) -> list[Value]:
        """The parts of `other` that are where this tree's leaves are."""
        if self.is_leaf:
            return [other if other is None else arrays.as_operand(cx, other)]
        if self.cls is None:
            return []
        is_instance = not issubclass(self.cls, tuple | list | dict)
        get = attributes.get if is_instance else containers.get_item
        pairs = zip(self.keys, self.children)
        return [
            leaf
            for key, child in pairs
            if child.leaves()
            for leaf in child.matching(cx, get(cx, other, key))
        ]


@dataclass(kw_only=True)
class Columns(Tree):
    """A container that is read as data: `value`, with a child for each column of numbers."""

    column: Column
    view: columns.View

    def rebuild(self, cx: Context, leaves: Iterator[Value], constants: bool = True) -> Value:
        parts = zip(self.keys, [child.rebuild(cx, leaves, constants) for child in self.children])
        arrays = {key: part for key, part in parts if part is not None}
        if not all(is_array(part) and len(shape_of(part)) == 1 for part in arrays.values()):
            self.column.unroll()  # a Jacobian has more than a number for each number
        view = columns.View(arrays, self.view.is_gradient or not constants)
        return columns.with_view(cx, self.value, view)

    def spellings(self, whole: str) -> list[str]:
        self.column.unroll()

    def matching(self, cx: Context, other: Value) -> list[Value]:
        theirs, view = _whole_data(cx, other) or self.column.unroll()
        leaves = dict.fromkeys(key for key, child in zip(self.keys, self.children) if child.is_leaf)

        def line_up(own: Path | None, given: Path | None) -> None:
            if own and given:
                is_mixed = (own.argument is None) != (given.argument is None)
                if is_mixed or cx.inputs.value_at(own) != cx.inputs.value_at(given):
                    self.column.unroll()
                cx.inputs.guard(given, Test.EQUALS, own)

        def match(own: Column, given: Column | None) -> None:
            if any(each.path.text in leaves for each in own.walk()):
                if given is None or type(given) is not type(own):
                    self.column.unroll()
                line_up(own.outline, given.outline)
                if isinstance(given, columns.Numbers):
                    leaves[own.path.text] = given.array(view)
                for key, part in own.parts().items():
                    match(part, given.parts().get(key))

        if isinstance(other, Record) != (self.cls is dict):
            self.column.unroll()
        if self.cls is dict:
            line_up(*(each.root.derived("[*{}]") for each in (self.column, theirs)))
        match(self.column, theirs)
        return list(leaves.values())


@dataclass(kw_only=True)
class Entries(Tree):
    """A sparse matrix: `value`, with one child for the numbers that it stores."""

    layout: list[Var]
    refusal: DifferentiationError

    def rebuild(self, cx: Context, leaves: Iterator[Value], constants: bool = True) -> Value:
        if not all(_is_in_scope(cx, var) for var in self.layout):
            raise self.refusal
        numbers = self.children[0].rebuild(cx, leaves, constants)
        return numbers if numbers is None else matrices.call_rule(cx, "around", self.value, numbers)

    def spellings(self, whole: str) -> list[str]:
        raise self.refusal

    def matching(self, cx: Context, other: Value) -> list[Value]:
        if other is None or not self.leaves():
            return [None] * len(self.leaves())
        return [matrices.call_rule(cx, "values_like", self.value, other)]


def _is_in_scope(cx: Context, var: Var) -> bool:
    blocks = (scope.block for scope in cx.out.scopes)
    return any(var in block.params or var.definition in block.statements for block in blocks)


def _is_for_wrt(is_leaf: Callable[[Value], bool]) -> bool:
    """Only there do integers count, but not booleans."""
    return is_leaf(1) and not is_leaf(True)


def _tree_of_matrix(cx: Context, value: Value, is_leaf: Callable[[Value], bool]) -> Entries:
    if _is_for_wrt(is_leaf):
        value = matrices.call_rule(cx, "as_point", value)
    numbers = attributes.get(cx, value, "_values")
    _, rows, columns, shape = attributes.get(cx, value, "_layout")
    layout = list(variables([rows, columns, *shape, attributes.get(cx, value, "_is_exact")]))
    refusal = cx.error("this result cannot be a sparse matrix", "Return its data or its toarray().")
    child = Tree(value=numbers, is_leaf=is_leaf(numbers))
    return Entries(class_of(value), ["data"], [child], value, layout=layout, refusal=refusal)


def _whole_data(cx: Context, value: Value) -> tuple[Column, columns.View] | None:
    found = columns.behind(cx, value) if columns.lists_of(value) else None
    return found if found and found[0] is cx.inputs.data[found[0].root.text].items else None


def _tree_of_data(cx: Context, value: Value, is_leaf: Callable[[Value], bool]) -> Columns:
    column, view = _whole_data(cx, value) or columns.behind(cx, value)[0].unroll()  # type: ignore[index]
    if is_leaf is is_numeric and not view.is_gradient:
        column.unroll()
    numbers = {c.path.text: c.array(view) for c in column.walk() if isinstance(c, columns.Numbers)}
    children = [Tree(value=array, is_leaf=is_leaf(array)) for array in numbers.values()]
    return Columns(class_of(value), list(numbers), children, value, column=column, view=view)


def _settled(cx: Context, value: Value) -> Value:
    """Of several kinds that a value may have, the one that a derivative is meant for."""
    value = opaque.observed(cx, value)
    if not isinstance(value, Choice):
        return value

    def merit(option: Value) -> tuple[bool, bool, int, int, int]:
        if not is_numeric(option):
            return option is not None, False, 0, 0, 0
        dtype = dtype_of(option)
        return True, True, len(shape_of(option)), "fc".find(dtype.kind), dtype.itemsize

    best = max(_occurring(cx, value), key=merit)

    def as_best(option: Value) -> Value:
        if option is best:
            return option
        if not (is_numeric(option) and is_numeric(best)) or merit(option)[2] != merit(best)[2]:
            cx.refuse(
                f"the result is a {class_of(option).__name__} here, "
                f"but a {class_of(best).__name__} on other paths",
                "Return the same kind of value on every path.",
            )
        if dtype_of(option).kind == "c" != dtype_of(best).kind:
            cx.refuse("the result is complex")  # never reached: the dynamic site comes first
        converted = cx.as_array(option, dtype_of(best))
        return converted if is_array(best) else cx.get_item(converted, ())

    return regions.dispatch(cx, value, as_best)


def _occurring(cx: Context, value: Choice) -> Sequence[Value]:
    """The options that a dynamic site has seen, where one is needed or is there anyway.

    A result that may be complex, like an eigenvalue, is thus real until it is seen not to be.
    """
    are_complex = [is_numeric(option) and dtype_of(option).kind == "c" for option in value.options]
    if len(set(are_complex)) == 1 and not any(cx.hints.examples.values()):
        return value.options
    # A site tells tuples apart by their lengths.
    markers = tuple((None,) * position for position in range(len(value.options)))
    (marker,) = verbatim.compute.emit(cx.out, ("{0}[int({1})]", [markers, value.tag]), [Opaque()])
    key = cx.facts.sites[marker] = cx.site(*map(class_of, value.options))
    opaque.observed(cx, marker)
    return [value.options[len(example)] for example in cx.hints.examples[key]]


def _subtree(
    cx: Context, key: Any, value: Value, is_leaf: Callable[[Value], bool], depth: int
) -> Tree:
    with cx.at(key) if matrices.is_matrix(value) else contextlib.nullcontext():
        return tree_of(cx, value, is_leaf, depth)


def tree_of(
    cx: Context, value: Value, is_leaf: Callable[[Value], bool] = is_numeric, depth: int = 0
) -> Tree:
    value = _settled(cx, value)
    if value is None and depth == 0 and is_leaf is is_numeric and cx.has_unseen_site:
        # The paths that return something may lie beyond a site that has not been reached yet.
        verbatim.refuse(cx.out, cx.error("the function returns None", "Return a number."))
        raise Unreachable
    if depth > _DEEPEST:
        cx.refuse(
            "this value contains itself, or nests too deeply", "Pass its numbers on their own."
        )
    if series.is_table(value) and is_leaf is is_numeric and isinstance(value, Record):
        value = cx.as_array(value)
    if matrices.is_matrix(value) and (isinstance(value, Record) or _is_for_wrt(is_leaf)):
        return _tree_of_matrix(cx, value, is_leaf)
    element = value.element if isinstance(value, GrowingList) else None
    holds_numbers = isinstance(element, Leaf) and isinstance(element.type, Scalar)
    if columns.lists_of(value) and not holds_numbers:
        return _tree_of_data(cx, value, is_leaf)
    if isinstance(value, GrowingList):
        if not holds_numbers and value.element is not None:
            cx.need_constant("the length of this list must be known in advance", *value.columns)
        return Tree(value.cls, value=cx.as_array(value), is_leaf=True, length=cx.length(value))
    if isinstance(value, tuple | FixedList):
        entries = dict(enumerate(items_of(cx, value)))
    elif isinstance(value, Record):
        if value.stands_for or issubclass(value.cls, list):
            cx.refuse(f"a {class_of(value).__name__} cannot be returned", "Make a list of it.")
        entries = records.stored(cx, value)
    elif is_leaf is is_numeric and is_opaque(value) and value.definition:
        cx.refuse(
            f"the result holds a {class_of(value).__name__} that the derivative cannot look into",
            "Return numbers and arrays, or tuples, lists, dicts and dataclasses of them.",
        )
    else:
        return Tree(value=value, is_leaf=is_leaf(value))
    children = [
        Tree(value=item)  # it follows from the other fields, and is computed again
        if is_leaf is not is_numeric and is_cached_property(class_of(value), key)
        else _subtree(cx, key, item, is_leaf, depth + 1)
        for key, item in entries.items()
    ]
    return Tree(class_of(value), list(entries), children)
