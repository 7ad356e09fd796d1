"""What a program relies on, about the values that it was compiled for."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adtransform.frontend.core.paths import Path

_BUILTINS = (abs, hasattr, id, len, list, map, max, set, type)


class Test(enum.Enum):
    """Source, with {0} for the value and then a hole for each thing that is expected."""

    HOLDS = "{0}"
    IS = "{0} is {1}"
    IS_NOT = "{0} is not {1}"
    EQUALS = "{0} == {1}"
    WITHIN = "{1} <= {0} <= {2}"
    BELOW = "({0} < {1}) is {2}"
    CLASS = "{type}({0}) is {1}"
    LENGTH = "{len}({0}) == {1}"
    KEYS = "{list}({0}) == {1}"
    LACKS_KEY = "{1} not in {0}"
    LACKS_KEYS = "{0}.isdisjoint({1})"
    OWN_ATTRIBUTES = "{list}({0}.__dict__) == {1}"
    LACKS_OWN_ATTRIBUTE = "{1} not in {0}.__dict__"
    LACKS_ATTRIBUTE = "not {hasattr}({0}, {1})"
    # Of arrays.
    DTYPE = "{0}.dtype == {1}"
    RANK = "{0}.ndim == {1}"
    SHAPE = "{0}.shape == {1}"
    AXIS = "{0}.shape[{1}] == {2}"
    LONG_AXIS = "{0}.shape[{1}] > {2}"
    TIED_AXES = "{0}.shape[{1}] == {2}.shape[{3}] + {4}"
    WRITEABLE = "{0}.flags.writeable is {1}"
    DENSE = "{0}.flags.forc is {1}"
    # Of all the items of a sequence.
    NOT_EMPTY = "{len}({0}) > 0"
    ITEM_CLASSES = "{set}({map}({type}, {0})) <= {1}"
    ITEM_VALUES = "{set}({0}) <= {1}"
    ITEM_MAGNITUDES = "{max}({map}({abs}, {0}), default=0) < {1}"
    LACKS_ITEM = "{id}({1}) not in {map}({id}, {0})"
    # Of functions, and of what chooses among them.
    CODE = "{0}.__code__ is {1}"
    GLOBALS = "{0}.__globals__ is {1}"
    RETURNS = "[{0}(*{1}, **{2})] == [{3}]"
    DISPATCHES = "{0}.dispatch({1}) is {2}"
    OVERLOADS = "{list}({0}.overloads.values()) == {1}"
    VERSION = "{0}.version == {1}"
    LENIENT = "{0}.is_lenient() is {1}"


@dataclass(frozen=True, eq=False)
class Guard:
    """Among the `expected`, a path stands for whatever it leads to on each call."""

    path: Path
    test: Test
    expected: tuple[Any, ...]

    @property
    def reads_arguments(self) -> bool:
        return any(isinstance(x, Path) and x.private for x in (self.path, *self.expected))

    def source(self, name_of: Callable[[Any], str]) -> str:
        """Builtins go through `name_of` like any object, since a parameter may hide them."""

        def spelled(value: Any) -> str:
            if isinstance(value, Path):
                return value.text
            is_literal = value is None or type(value) in (int, bool)
            return repr(value) if is_literal and self.test is not Test.IS else name_of(value)

        template = self.test.value
        words = {f.__name__: name_of(f) for f in _BUILTINS if f"{{{f.__name__}}}" in template}
        return template.format(self.path.text, *map(spelled, self.expected), **words)


def conjunction(guards: list[Guard], name_of: Callable[[Any], str]) -> str:
    """In order, since each test may count on those before it."""
    return " and ".join(dict.fromkeys(guard.source(name_of) for guard in guards)) or "True"
