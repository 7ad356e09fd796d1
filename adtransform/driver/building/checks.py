"""The guards on a program's arguments, as conditions that a built module can evaluate."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adtransform.driver.building.namespace import Namespace, NotPortable
from adtransform.driver.program import Program
from adtransform.frontend.core.guards import Guard, Test
from adtransform.frontend.core.paths import Path
from adtransform.ir.types import FLOAT64, INT64, Array, Flavor, Scalar, Type
from adtransform.runtime import arguments


def root_of(path: Path) -> Path:
    return root_of(path.parent) if path.parent else path


def argument_classes(program: Program) -> dict[type, Path]:
    """Where among the arguments there is an instance of each class."""
    found, guards = {}, program.translation.cx.inputs.guards
    for guard in (each for each in reversed(guards) if each.path.argument is not None):
        if guard.test is Test.CLASS:
            found[guard.expected[0]] = guard.path
        elif guard.test is Test.ITEM_CLASSES and len(guard.expected[0]) == 1:
            found[next(iter(guard.expected[0]))] = guard.path.derived("{}[0]")
    return found


def conversion(type_: Type) -> str:
    """A template that turns what the checks accept into exactly what the code is written for."""
    if isinstance(type_, Array):
        return f"np.asarray({{}}, np.{type_.dtype.type.__name__})"
    if isinstance(type_, Scalar):
        return f"{'np.' * (type_.flavor is not Flavor.PYTHON)}{type_}({{}})"
    return "{}"


@dataclass(frozen=True)
class Check:
    """`text` has {} for the `ranks`, if it is the check on an array."""

    text: str
    ranks: tuple[int, ...] = ()

    def __str__(self) -> str:
        return ", ".join(map(str, self.ranks)).join(
            self.text.rsplit("{}", 1) if self.ranks else [self.text]
        )


@dataclass
class Checks:
    """All must hold, and are evaluated in order."""

    checks: list[Check] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)  # those on sizes and values, for the docstring

    def absorb(self, other: Checks) -> bool:
        """Accept what `other` does as well, if all that differs is the rank of one array."""
        if [check.text for check in self.checks] != [check.text for check in other.checks]:
            return False
        differing = [
            k for k, pair in enumerate(zip(self.checks, other.checks)) if len(set(pair)) > 1
        ]
        if len(differing) > 1:
            return False
        for k in differing:
            ranks = {*self.checks[k].ranks, *other.checks[k].ranks}
            self.checks[k] = Check(self.checks[k].text, tuple(sorted(ranks)))
        return True


def checks_for(
    program: Program, namespace: Namespace, default_of: Callable[[str], tuple[Any, str]]
) -> Checks:
    """`default_of` gives a parameter's default, and the source that the built signature has."""
    return _Translator(program, namespace, default_of).run()


class _Translator:
    def __init__(
        self, program: Program, namespace: Namespace, default_of: Callable[[str], tuple[Any, str]]
    ) -> None:
        self.inputs, self.namespace = program.translation.cx.inputs, namespace
        self.default_of, self.result, self.pinned = default_of, Checks(), program.hints.pinned
        self.numeric = {
            each.path.text: each.var.type
            for each in self.inputs.inputs
            if each.conversion == "{}" and isinstance(each.var.type, Scalar | Array)
        }

    def run(self) -> Checks:
        settled: set[str] = set()
        for guard in self.inputs.guards:
            path, root = guard.path, root_of(guard.path)
            if root.argument is None or root.text in settled:
                continue  # what is not reached from an argument is frozen
            if path.argument is None or guard.test is Test.CODE:
                # A closure or a bound method is compiled in whole, with what it holds.
                settled.add(root.text)
                self.result.checks = [c for c in self.result.checks if c not in self.on(root)]
                self.add(f"{root.text} is {self.default(root, None)}")
                continue
            if path.parent and path.step.startswith("{}."):
                self.add(f"{self.namespace.word('hasattr')}({path.parent.text}, {path.name!r})")
            elif path.parent and path.step.startswith(("{}['", '{}["')):
                self.add(f"{path.step[3:-1]} in {path.parent.text}")
            self.guard(guard)
        return self.result

    def on(self, root: Path) -> list[Check]:
        return [c for c in self.result.checks if f"({root.text})" in c.text]

    def add(self, text: str, ranks: Sequence[int] = ()) -> None:
        if (check := Check(text, tuple(ranks))) not in self.result.checks:
            self.result.checks.append(check)

    def default(self, path: Path, value: Any) -> str:
        """What cannot be written down is recognised by the caller's leaving it out."""
        default, text = self.default_of(root_of(path).text)
        if path.parent or not text or (value is not None and value is not default):
            raise NotPortable(value or default)
        return text

    def guard(self, guard: Guard) -> None:
        spell, word = self.namespace.constant, self.namespace.word
        where, type_ = guard.path.text, self.numeric.get(guard.path.text)
        own = f"{word('getattr')}({where}, '__dict__', ())"
        parts: tuple[Any, ...] = guard.test, *guard.expected
        match parts:
            case (Test.CLASS | Test.DTYPE | Test.RANK, _) if isinstance(type_, Array):
                self.is_array(where, type_.dtype.type, len(type_.shape))
            case (Test.SHAPE | Test.AXIS, *axis, size) if isinstance(type_, Array):
                shape = f"{axis or ''} == {size}"
                self.add(f"{word('np')}.shape({where}){shape}")
                self.result.fixed.append(f"{where}.shape{shape}")
            case Test.CLASS, cls:
                self.has_class(where, cls)
            case Test.ITEM_CLASSES, classes:
                self.has_item_classes(guard, classes)
            case (Test.IS, value) if not isinstance(value, Path):
                self.is_object(guard.path, value)
            case Test.OWN_ATTRIBUTES, names:
                self.add(f"{word('list')}({own}) == {spell(names)}")
            case Test.LACKS_OWN_ATTRIBUTE, name:
                self.add(f"{spell(name)} not in {own}")
            case _:
                self.add(text := guard.source(spell))
                self.result.fixed += [text] * (guard.test is Test.EQUALS and where in self.pinned)

    def is_array(self, where: str, dtype: type, rank: int) -> None:
        spell = self.namespace.constant
        self.add(f"{spell(arguments.is_array)}({where}, {spell(dtype)}, {{}})", [rank])

    def has_item_classes(self, guard: Guard, classes: frozenset[type]) -> None:
        spell, where = self.namespace.constant, guard.path.text
        if classes and all(issubclass(cls, float) for cls in classes):
            return self.is_array(where, np.float64, 1)
        try:
            self.add(guard.source(spell))
        except NotPortable:
            kinds = frozenset(map(arguments.class_name, classes))
            self.add(f"{spell(arguments.are_of)}({where}, {spell(kinds)})")

    def has_class(self, where: str, cls: type) -> None:
        spell, type_word = self.namespace.constant, self.namespace.word("type")
        dtype = np.dtype(cls) if cls in (float, int) or issubclass(cls, np.number) else None
        if dtype is not None and dtype in (FLOAT64, INT64):
            self.add(
                f"{spell(arguments.is_int if dtype == INT64 else arguments.is_float)}({where})"
            )
        elif cls is not types.SimpleNamespace:  # which stands for anything with those attributes
            try:
                self.add(f"{type_word}({where}) is {spell(cls)}")
            except NotPortable:
                self.add(f"{type_word}({where}).__name__ == {cls.__name__!r}")
                if fields := getattr(cls, "_fields", None):
                    found = f"{self.namespace.word('getattr')}({where}, '_fields', None)"
                    self.add(f"{found} == {spell(fields)}")

    def is_object(self, path: Path, value: Any) -> None:
        try:
            self.add(f"{path.text} is {self.namespace.constant(value)}")
        except NotPortable:
            if not isinstance(value, enum.Enum):
                return self.add(f"{path.text} is {self.default(path, value)}")
            cls = f"{self.namespace.word('type')}({path.text}).__name__"
            test = f"{cls} == {type(value).__name__!r} and {path.text}.name == {value.name!r}"
            default, text = self.default_of(root_of(path).text)
            self.add(f"({path.text} is {text} or {test})" if default is value else test)
