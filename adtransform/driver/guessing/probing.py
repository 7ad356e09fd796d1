"""Translate a function on guessed arguments, as far as the first that is used as something else.

A wrong guess cannot give a wrong derivative, because code is guarded on the kinds it was made for.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core.context import Hints, Raised
from adtransform.frontend.core.inputs import Path
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    Arguments,
    UNBOUND,
    FixedList,
    Keywords,
    Method,
    Record,
    Symbolic,
    Value,
    class_of,
    is_number,
)
from adtransform.frontend.interpreter import Translator
from adtransform.frontend.objects.arrays import merged_from
from adtransform.frontend.transforms.requests import Selector, parse_selector
from adtransform.ir.nodes import Var, is_array, shape_of, variables
from adtransform.ir.types import is_inexact
from adtransform.origins import package
from adtransform.primitives import arrays, base, indexing
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

# A parameter or a part of one, with its least rank or with a word for how it is used.
Fact = tuple[Selector, int | str]

_SAME_SHAPE = (np.array, np.asarray, np.clip, np.real, np.round, np.where)
_PRODUCTS = ("dot", "inner", "matmul", "vdot")
# NumPy lets these take a number, as it does those with an axis, but that is seldom meant.
_OF_ARRAYS = ("convolve", "cross", "kron", "outer", "polyval", "ravel", "reshape", *_PRODUCTS)


class Misuse(Exception):
    """The guesses do not suit `place`. One of the `remedies` may, and the likeliest is first."""

    def __init__(self, place: tuple[Hashable, Hashable], remedies: Sequence[Fact]) -> None:
        self.place, self.remedies = place, remedies


class Probe(Translator):
    """It adds to `marks` the uses that are no error, and to `reached` the places that it sees."""

    guessed: Sequence[Selector]  # those in wrt come first
    wrt: set[str]
    excused: set[Hashable]
    marks: set[Fact]
    reached: set[Hashable]

    def __init__(self, hints: Hints, arguments: Mapping[str, Any], **search: Any) -> None:
        super().__init__(hints, arguments)
        vars(self).update(search)
        self.selectors: dict[Var, Selector] = {}

    def locate(self, node: Node) -> None:
        super().locate(node)
        self.reached.add(self.out.location)
        for each in self.inputs.inputs[len(self.selectors) :]:
            self.selectors[each.var] = selector = _selector(each.path)
            each.var.varied = is_inexact(each.var.type) and not self.wrt.isdisjoint(selector[:1])

    def sources(self, value: Value, only_floats: bool = False) -> list[tuple[int, Selector, int]]:
        """The guesses behind `value`, each between the changes of shape since and its rank."""
        pending, seen, found = [(0, value)], set(), []
        while pending:
            pending.sort(key=lambda each: -each[0])
            changes, var = pending.pop()
            if isinstance(var, tuple | FixedList):
                pending += [(changes, item) for item in items_of(self, var)]
            if (
                not isinstance(var, Var)
                or var in seen
                or (only_floats and not is_inexact(var.type))
            ):
                continue
            seen.add(var)
            if (selector := self.selectors.get(var)) in self.guessed:
                found.append((changes, selector, len(shape_of(var))))
            pending += [(changes, source) for source in merged_from(self, var)[1:]]
            if (step := var.definition) and not step.blocks:
                is_same = isinstance(step.op, Elementwise) or step.op in (arrays.cast, arrays.copy)
                args = step.args[:1] if step.op is indexing.load else variables(step.args)
                for position, arg in enumerate(args):  # a product's rows are its first operand's
                    pending.append((changes + (not is_same) + position * (step.op is matmul), arg))
        return sorted(found, key=lambda each: (each[0], self.guessed.index(each[1])))

    def mark(self, value: Value, use: str) -> None:
        self.marks.update((path, use) for changes, path, _ in self.sources(value) if not changes)

    def complain(self, detail: Hashable, remedies: Sequence[Fact]) -> None:
        if remedies and (self.out.location, detail) not in self.excused:
            raise Misuse((self.out.location, detail), remedies)

    def more_axes(self, value: Value, count: int = 1) -> list[Fact]:
        found = sorted(self.sources(value), key=lambda each: (each[1], "scalar") in self.marks)
        return [(path, rank + count) for _, path, rank in found]

    def want_rank(self, value: Value, rank: int) -> None:
        if (is_number(value) or is_array(value)) and len(shape_of(value)) < rank:
            self.complain("rank", self.more_axes(value, rank - len(shape_of(value))))

    def want_part(self, owner: Value, step: Any) -> None:
        path = _selector(owner.path) if isinstance(owner, Record) else self.selectors.get(owner)
        if path and path in self.guessed:
            self.complain((path, step), [((*path, step), 0)])

    def note_use(self, value: Value, use: str, detail: Any = None) -> None:
        if use == "count":
            self.complain(use, [(path, use) for _, path, _ in self.sources(value, True)])
        elif use == "unpacked" and isinstance(value, tuple) and len(value) < detail:
            self.complain(use, self.more_axes(_unless_items(value), detail - len(value)))
        elif use == "iterated" and isinstance(value, Var):
            self.mark(value, "indexed")
            self.want_rank(value, 1)
        elif self.frame.is_rule:
            return
        elif use == "scalar":
            near = [(path, rank) for changes, path, rank in self.sources(value) if not changes]
            self.complain(
                use, [(p, use) for p, rank in near if rank and (p, use) not in self.marks]
            )
            self.mark(value, use)
        elif use == "attribute" and isinstance(value, Record):
            found = inspect.getattr_static(value.original, detail, UNBOUND)
            is_slot = inspect.ismemberdescriptor(found)
            if found is UNBOUND or (is_slot and not hasattr(value.original, detail)):
                self.want_part(value, detail)
        elif use == "attribute" and isinstance(value, Var) and detail not in ("real", "imag"):
            if not hasattr(np.ndarray, detail):
                self.want_part(value, detail)
            self.want_rank(value, 2 if detail in ("T", "mT", "transpose") else 1)

    @contextlib.contextmanager
    def blaming(self, *operands: Value) -> Iterator[None]:
        """If this very operation always raises, its operands lack axes or are not integers."""
        location, is_rule = self.out.location, self.frame.is_rule
        if not is_rule and any(scope.block.params for scope in self.out.scopes[1:]):
            self.mark(operands, "looped")
        try:
            yield
        except Raised as raised:
            if not is_rule and raised.location in (None, location):
                floats = self.sources(operands, True) * isinstance(raised.exception, TypeError)
                counts = [(path, "count") for _, path, _ in floats]
                self.complain("raises", [*self.more_axes(operands), *counts])
            raise

    def get_item(self, container: Value, index: Value) -> Value:  # type: ignore[override]
        held = container.original if isinstance(container, Record) else None
        is_absent = type(held) is dict and isinstance(index, str) and index not in held
        if is_absent or (isinstance(index, str) and isinstance(container, Var)):
            self.want_part(container, (index,))
        elif isinstance(container, Var) and not self.frame.is_rule:
            self.note_use(container, "iterated")
        with self.blaming(_unless_items(container)):
            return super().get_item(container, index)

    def set_item(self, container: Value, index: Value, value: Value) -> None:  # type: ignore[override]
        with self.blaming(container):
            super().set_item(container, index, value)

    def binary(self, function: Callable[..., Any], a: Value, b: Value) -> Value:
        if function is operator.matmul and not self.frame.is_rule:
            self.note_product(a, b)
        with self.blaming(a, b):
            return super().binary(function, a, b)

    def note_product(self, *operands: Value) -> None:
        for operand in operands:
            self.note_use(operand, "iterated")
            path = self.selectors.get(operand) if isinstance(operand, Var) else None
            if path and operands[0] is not operands[-1]:
                self.mark(operand, "multiplied")
                # By convention, matrices have capital letters.
                self.want_rank(operand, 1 + str(path[-1]).strip("('")[:1].isupper())

    def call(self, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
        real, given = getattr(callee, "real", callee), args
        if isinstance(callee, Method):
            real, given = callee.function, [callee.receiver, *args]
        if given and not self.frame.is_rule and not isinstance(real, Var | Symbolic):
            self.note_call(real, given)
        with self.blaming(*given):
            return super().call(callee, args, kwargs)

    def note_call(self, function: Any, args: Arguments) -> None:
        name, home = getattr(function, "__name__", ""), package(function, whole=True)
        rule = base.lookup(function)
        if (home == "math" and name not in ("fsum", "prod", "dist")) or function in (float, int):
            self.note_use(tuple(args), "scalar")
        elif function is max or function is min:
            self.note_use(tuple(args[: len(args) * (len(args) > 1)]), "scalar")
        elif name in _PRODUCTS and rule:
            self.note_product(*args[:2])
        elif isinstance(function, np.ufunc) or any(function is each for each in _SAME_SHAPE):
            self.mark(tuple(args), "elementwise")
        elif function is np.einsum and isinstance(args[0], str):
            for labels, operand in zip(args[0].partition("->")[0].split(","), args[1:]):
                self.want_rank(operand, sum(map(str.isalpha, labels)))
        elif rule and "linalg" in home and name != "norm":
            self.want_rank(args[0], 2)
            self.want_rank(args[1] if args[1:] and "solve" in name else None, 1)
        elif inspect.isfunction(rule) and not name.endswith("space"):
            if name in _OF_ARRAYS or name.endswith("_like") or "axis" in rule.__code__.co_varnames:
                for operand in args[: 1 + (name in _OF_ARRAYS[:4])]:
                    self.want_rank(operand, 1)
                self.mark(args[0], "elementwise")


def _unless_items(container: Value) -> Value:
    """What to blame if it is too short: not its items, unless they are an array's lengths."""
    is_shape = isinstance(container, tuple) and all(class_of(v) is int for v in container)
    return container if is_shape or isinstance(container, Var) else None


def _selector(path: Path | None) -> Selector:
    """Empty for whatever is not an argument, nor a field or an item of one."""
    return parse_selector(path.text) if path and path.argument is not None else ()
