"""The methods of dicts, and the containers of `collections`."""

from __future__ import annotations

import collections
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from adtransform.primitives.base import composite, constant

_MISSING = object()
_EXAMPLE: dict[Any, Any] = {}


class Values:
    """A view reads each value when the loop reaches it, and so sees what the loop changes."""

    stands_for: type = type(_EXAMPLE.values())

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self.mapping = mapping

    def __len__(self) -> int:
        return len(self.mapping)

    def __iter__(self) -> Iterator[Any]:
        return looked_up(self.mapping, False)


class Entries(Values):
    stands_for = type(_EXAMPLE.items())

    def __iter__(self) -> Iterator[Any]:
        return looked_up(self.mapping, True)


class Keys(Values):
    """Set operations on it need the keys to be constants after all."""

    stands_for = type(_EXAMPLE.keys())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.mapping)

    def __contains__(self, key: Any) -> bool:
        return key in self.mapping

    def __or__(self, other: Any) -> Any:
        return constant(self.mapping) | other

    def __and__(self, other: Any) -> Any:
        return constant(self.mapping) & other

    def __sub__(self, other: Any) -> Any:
        return constant(self.mapping) - other

    def __rsub__(self, other: Any) -> Any:
        return other - constant(self.mapping)

    __ror__, __rand__ = __or__, __and__


def looked_up(mapping: dict[Any, Any], with_keys: bool) -> Iterator[Any]:
    """In a rule: an iterator over a dict's values or items."""
    raise TypeError("looked_up is compiled, not called")


@composite(dict.values, OrderedDict.values)
def _values(mapping: dict[Any, Any]) -> Values:
    return Values(mapping)


@composite(dict.items, OrderedDict.items)
def _items(mapping: dict[Any, Any]) -> Entries:
    return Entries(mapping)


@composite(dict.get)
def _get(mapping: dict[Any, Any], key: Any, default: Any = None) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


@composite(dict.setdefault, OrderedDict.setdefault)
def _setdefault(mapping: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@composite(dict.pop, OrderedDict.pop)
def _pop(mapping: dict[Any, Any], key: Any, default: Any = _MISSING) -> Any:
    if key not in mapping:
        if default is _MISSING:
            raise KeyError(key)
        return default
    value = mapping[key]
    del mapping[key]
    return value


@composite(dict.popitem, OrderedDict.popitem)
def _popitem(mapping: dict[Any, Any], last: bool = True) -> tuple[Any, Any]:
    if not mapping:
        raise KeyError("popitem(): dictionary is empty")
    key = list(mapping)[-1 if last else 0]
    return key, mapping.pop(key)


@composite(dict.clear, OrderedDict.clear)
def _clear(mapping: dict[Any, Any]) -> None:
    for key in list(mapping):
        del mapping[key]


@composite(dict.update, dict.__init__, OrderedDict.update, OrderedDict.__init__)
def update(mapping: dict[Any, Any], source: Any = (), /, **entries: Any) -> None:
    if hasattr(source, "keys"):
        for key in source.keys():  # noqa: SIM118
            mapping[key] = source[key]
    else:
        for key, value in source:
            mapping[key] = value
    for key in entries:
        mapping[key] = entries[key]


@composite(dict.copy)
def merged(first: dict[Any, Any], second: Any = ()) -> dict[Any, Any]:
    both = dict(first)
    both.update(second)
    return both


@composite(OrderedDict.copy)
def _copy_ordered(mapping: OrderedDict[Any, Any]) -> OrderedDict[Any, Any]:
    return OrderedDict(mapping)


@composite(defaultdict.copy)
def _copy_with_default(mapping: defaultdict[Any, Any]) -> defaultdict[Any, Any]:
    return defaultdict(mapping.default_factory, mapping)


def from_keys(keys: Iterable[Any], value: Any = None) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420, RUF100


def copy_into(target: dict[Any, Any], source: dict[Any, Any], copy: Any) -> None:
    for key, value in source.items():
        target[key] = copy(value)


def equal(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return len(first) == len(second) and all(k in second and second[k] == first[k] for k in first)


@composite(vars(collections)["_count_elements"])
def _count_elements(counts: dict[Any, int], items: Iterable[Any]) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1


class Deque:
    """Changing its left end costs time in proportion to its length."""

    stands_for = collections.deque

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        self.items: list[Any] = []
        self.maxlen = maxlen
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        self.items[index] = item

    def append(self, item: Any) -> None:
        self.items.append(item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop(0)

    def appendleft(self, item: Any) -> None:
        self.items.insert(0, item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop()

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def extendleft(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.appendleft(item)

    def pop(self) -> Any:
        return self.items.pop()

    def popleft(self) -> Any:
        return self.items.pop(0)

    def clear(self) -> None:
        self.items.clear()

    def reverse(self) -> None:
        self.items.reverse()

    def copy(self) -> Deque:
        return Deque(self.items, self.maxlen)

    def rotate(self, steps: int = 1) -> None:
        if self.items:
            cut = -steps % len(self.items)
            self.items[:] = self.items[cut:] + self.items[:cut]


@composite(collections.deque)
def _deque(iterable: Iterable[Any] = (), maxlen: int | None = None) -> Deque:
    return Deque(iterable, maxlen)
