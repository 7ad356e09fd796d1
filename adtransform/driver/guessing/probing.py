"""Translate a function on guessed arguments, up to the first that is used as something else.

A wrong guess cannot give a wrong derivative, because code is guarded on the kinds it was made for.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adtransform.frontend.core import values
from adtransform.frontend.core.hints import Hints
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.paths import Path
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Arguments, Keywords, Record, Value
from adtransform.frontend.interpreter import Translator
from adtransform.frontend.objects.arrays import merged_from
from adtransform.frontend.transforms.requests import Selector, parse_selector
from adtransform.ir.nodes import Var, shape_of, variables
from adtransform.ir.types import is_inexact
from adtransform.origins import package
from adtransform.primitives import arrays, base, indexing
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

# A parameter or a part of one, with its least rank or a word for how it is used: as a "count" or a
# "scalar", "indexed", "called", "elementwise", inside a loop ("looped"), or perhaps as a "matrix".
Fact = tuple[Selector, int | str]

# NumPy lets these take numbers, as it does the functions with an axis, but that is seldom meant.
_PRODUCTS = ("dot", "inner", "matmul", "vdot")
_OF_TWO_ARRAYS = ("convolve", "cross", "kron", "outer")
_OF_AN_ARRAY = ("_like", "ravel", "reshape", *_OF_TWO_ARRAYS)


@dataclass
class Misuse(Exception):
    """The guesses do not suit `place`. One of the `remedies` may, and the likeliest is first."""

    place: tuple[Hashable, Hashable]  # a location, and what is wrong there
    remedies: Sequence[Fact]


@dataclass
class Search:
    """What the probes of one function share."""

    wrt: set[str]
    guessed: list[Selector] = field(default_factory=list)  # what the facts have a say in
    marks: set[Fact] = field(default_factory=set)  # the uses that are not errors
    excused: set[Hashable] = field(default_factory=set)  # the places that nothing remedies
    reached: set[Hashable] = field(default_factory=set)  # the locations that the last probe saw


class Probe(Translator):
    def __init__(self, search: Search, hints: Hints, arguments: Mapping[str, Any]) -> None:
        super().__init__(hints, arguments)
        self.search, self.marks = search, search.marks
        self.selectors: dict[Var, Selector] = {}

    def locate(self, node: Node) -> None:
        super().locate(node)
        self.search.reached.add(self.out.location)
        for each in self.inputs.inputs[len(self.selectors) :]:
            self.selectors[each.var] = path = _selector(each.path)
            each.var.varied = is_inexact(each.var.type) and bool(self.search.wrt & {*path[:1]})

    def sources(self, value: Value, floats: bool = False) -> list[tuple[Selector, int, int]]:
        """The guesses behind `value`, with their ranks and the changes of shape on the way."""
        pending, seen, found = [(0, value)], set(), []
        while pending:
            pending.sort(key=lambda each: -each[0])
            changes, var = pending.pop()
            if isinstance(var, tuple | values.FixedList):
                pending += [(changes, item) for item in items_of(self, var)]
            if not isinstance(var, Var) or var in seen or (floats and not is_inexact(var.type)):
                continue
            seen.add(var)
            if (path := self.selectors.get(var, ())) in self.search.guessed:
                found.append((path, len(shape_of(var)), changes))
            pending += [(changes, source) for source in merged_from(self, var)[1:]]
            if (step := var.definition) and not step.blocks:
                is_same = isinstance(step.op, Elementwise) or step.op in (arrays.cast, arrays.copy)
                args = step.args[:1] if step.op is indexing.load else variables(step.args)
                for position, arg in enumerate(args):  # a product's rows are its first operand's
                    pending.append((changes + (not is_same) + position * (step.op is matmul), arg))
        return found

    def mark(self, value: Value, use: str) -> None:
        self.marks.update((path, use) for path, _, changes in self.sources(value) if not changes)

    def complain(self, detail: Hashable, remedies: Sequence[Fact]) -> None:
        if remedies and (self.out.location, detail) not in self.search.excused:
            raise Misuse((self.out.location, detail), remedies)

    def more_axes(self, value: Value, count: int = 1) -> list[Fact]:
        def unlikeliness(source: tuple[Selector, int, int]) -> tuple[int, ...]:
            path, _, changes = source
            changes *= (path, "looped") not in self.marks  # where a row is as likely as the whole
            is_scalar, is_constant = (path, "scalar") in self.marks, path[0] not in self.search.wrt
            return is_scalar, changes, is_constant, self.search.guessed.index(path)

        found = sorted(self.sources(value), key=unlikeliness)
        return [(path, rank + count) for path, rank, _ in found]

    def want_rank(self, value: Value, rank: int) -> None:
        if values.is_numeric(value) and len(shape_of(value)) < rank:
            self.complain("rank", self.more_axes(value, rank - len(shape_of(value))))

    def want_part(self, owner: Value, step: Any) -> None:
        path = _selector(owner.path) if isinstance(owner, Record) else self.selectors.get(owner, ())
        if path in self.search.guessed and ((*path, step), "called") not in self.marks:
            self.complain((path, step), [((*path, step), 0)])

    def note_use(self, value: Value, use: str, detail: Any = None) -> None:
        if use == "count":
            self.complain(use, [(path, use) for path, _, _ in self.sources(value, floats=True)])
        elif use == "unpacked" and isinstance(value, tuple) and len(value) < detail:
            self.complain(use, self.more_axes(_measured(value), detail - len(value)))
        elif use == "indexed" and isinstance(value, Var):
            self.mark(value, use)
            self.want_rank(value, 1)
        elif self.frame.is_rule:
            return
        elif use == "scalar":
            found = {(p, use) for p, rank, changes in self.sources(value) if rank and not changes}
            self.complain(use, sorted(found - self.marks, key=repr))
            self.mark(value, use)
        elif use == "attribute" and isinstance(value, Record):
            held = inspect.getattr_static(value.original, detail, values.UNBOUND)
            is_slot = inspect.ismemberdescriptor(held)
            if held is values.UNBOUND or (is_slot and not hasattr(value.original, detail)):
                self.want_part(value, detail)
        elif use == "attribute" and isinstance(value, Var) and not hasattr(float, detail):
            if not hasattr(np.ndarray, detail):
                return self.want_part(value, detail)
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
                counts = [(path, "count") for path, _, _ in floats]
                self.complain("raises", [*self.more_axes(operands), *counts])
            raise

    def get_item(self, container: Value, index: Value) -> Value:
        held = container.original if isinstance(container, Record) else None
        if isinstance(index, str):
            if isinstance(container, Var) or (type(held) is dict and index not in held):
                self.want_part(container, (index,))
        elif not self.frame.is_rule:
            self.note_use(container, "indexed")
        with self.blaming(_measured(container)):
            return super().get_item(container, index)

    def set_item(self, container: Value, index: Value, value: Value) -> None:
        with self.blaming(_measured(container)):
            super().set_item(container, index, value)

    def binary(self, function: base.Rule, a: Value, b: Value) -> Value:
        if function is operator.matmul and not self.frame.is_rule:
            self.note_product(a, b)
        with self.blaming(a, b):
            return super().binary(function, a, b)

    def note_product(self, *operands: Value) -> None:
        for operand in variables(operands):
            self.note_use(operand, "indexed")
            if (path := self.selectors.get(operand)) and operands[0] is not operands[-1]:
                self.mark(operand, "matrix")
                # By convention, matrices have capital letters.
                self.want_rank(operand, 1 + str(path[-1]).strip("('")[:1].isupper())

    def call(self, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
        if isinstance(callee, values.Method):
            return self.call(callee.function, [callee.receiver, *args], kwargs)
        if isinstance(callee, Var) and (path := self.selectors.get(callee, ()))[1:]:
            self.complain("called", [(path, "called")] * (path in self.search.guessed))
        real = callee.real if isinstance(callee, values.Function) else callee
        is_users = not self.frame.is_rule and values.is_static(real)
        rule = base.lookup(real) if is_users else None
        if args and is_users:
            self.note_call(real, rule, args)
        with self.blaming(*args):
            result = super().call(callee, args, kwargs)
        if rule and values.is_opaque(result) and package(real) in ("numpy", "scipy"):
            self.complain("unruled", self.more_axes(tuple(args)))  # its rule turned these down
        return result

    def note_call(self, function: Any, rule: base.Rule | None, args: Arguments) -> None:
        home = package(function, whole=True)
        name = getattr(function, "__name__", "") if rule else ""
        is_numpy = isinstance(function, np.ufunc) or home.startswith(("numpy", "scipy"))
        is_choice = (function is max or function is min) and len(args) > 1
        if is_choice or function is float or (home == "math" and name not in ("fsum", "prod")):
            self.note_use(tuple(args), "scalar")
        elif name in _PRODUCTS:
            self.note_product(*args[:2])
        elif name == "einsum" and isinstance(args[0], str):
            for labels, operand in zip(args[0].partition("->")[0].split(","), args[1:]):
                self.want_rank(operand, sum(map(str.isalpha, labels)))
        elif name and "linalg" in home and name != "norm":
            for operand, rank in zip(args, (2, int("solve" in name or name == "lstsq"))):
                self.want_rank(operand, rank)
        elif is_numpy and not name.endswith("space"):
            has_axis = inspect.isfunction(rule) and "axis" in inspect.signature(rule).parameters
            for operand in args[: 1 + (name in _OF_TWO_ARRAYS)]:
                self.want_rank(operand, int(has_axis or name.endswith(_OF_AN_ARRAY)))
            self.mark(tuple(args), "elementwise")
            rows = (path for path, _, changes in self.sources(args[0]) if has_axis and changes == 1)
            self.marks.update((path, "matrix") for path in rows if (path, "looped") in self.marks)


def _measured(container: Value) -> Value:
    """What to blame if it is too short: not its items, unless they are an array's lengths."""
    is_shape = isinstance(container, tuple) and all(values.class_of(v) is int for v in container)
    return container if is_shape or isinstance(container, Var) else None


def _selector(path: Path | None) -> Selector:
    """Empty for whatever is not an argument, nor a field or an item of one."""
    with contextlib.suppress(ValueError):  # it is a column
        return parse_selector(path.text) if path and path.argument is not None else ()
    return ()
