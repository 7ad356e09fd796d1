"""Python's builtins, and the methods of its lists and dicts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adtransform.primitives.base import Function, Linearity, Num, composite, is_constant

_MISSING = object()


def add_at(array: Num, index: Any, value: Num) -> None:
    """In a rule: np.add.at."""
    raise TypeError("add_at is compiled, not called")


@composite(sum)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


def _extreme(items: Any, key: Any, default: Any, largest: bool) -> Any:
    """Like Python, keeps the first of equal items."""
    if not isinstance(items, tuple | list | np.ndarray):
        items = list(items)
    if len(items) == 0:
        if default is _MISSING:
            raise ValueError("max() or min() of an empty sequence")
        return default
    best = items[0]
    best_rank = best if key is None else key(best)
    for item in items[1:]:
        rank = item if key is None else key(item)
        if rank > best_rank if largest else rank < best_rank:
            best, best_rank = item, rank
    return best


@composite(max)
def _max(*items: Any, key: Any = None, default: Any = _MISSING) -> Any:
    if len(items) == 2 and key is None:
        return items[1] if items[1] > items[0] else items[0]
    return _extreme(items[0] if len(items) == 1 else items, key, default, True)


@composite(min)
def _min(*items: Any, key: Any = None, default: Any = _MISSING) -> Any:
    if len(items) == 2 and key is None:
        return items[1] if items[1] < items[0] else items[0]
    return _extreme(items[0] if len(items) == 1 else items, key, default, False)


@composite(any)
def _any(items: Iterable[Any]) -> bool:
    found = False
    for item in items:
        if item:
            found = True
            break
    return found


@composite(all)
def _all(items: Iterable[Any]) -> bool:
    return not any(not item for item in items)


@composite(sorted)
def _sorted(items: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    values = list(items)
    ranks = values if key is None else [key(value) for value in values]
    return [values[k] for k in _order(ranks, reverse)] if values else values


def _order(ranks: list[Any], reverse: bool) -> Any:
    """The positions of `ranks` in sorted order. Equal ones keep their order."""
    first, sign = ranks[0], -1 if reverse else 1
    if is_constant(len(ranks)):
        # Tuples whose first items are distinct constants, like a dict's items, sort by those.
        heads = tuple([rank[0] if isinstance(rank, tuple) and rank else rank for rank in ranks])
        if is_constant(heads) and (len(frozenset(heads)) == len(heads) or first is heads[0]):
            numbered = tuple([(head, sign * k) for k, head in enumerate(heads)])
            return [sign * k for _, k in sorted(numbered, reverse=reverse)]
    if _is_real(first):
        return np.argsort(sign * np.array(ranks), kind="stable")
    if isinstance(first, tuple) and all([_is_real(part) for part in first]):  # noqa: C419, RUF100
        columns = [sign * np.array([rank[k] for rank in ranks]) for k, _ in enumerate(first)]
        return np.lexsort(columns[::-1])
    order: list[int] = []
    for k in range(len(ranks)):
        low, high = 0, k
        while low < high:
            middle = (low + high) // 2
            new, old = ranks[k], ranks[order[middle]]
            low, high = (
                (low, middle) if (old < new if reverse else new < old) else (middle + 1, high)
            )
        order.insert(low, k)
    return order


def _is_real(value: Any) -> bool:
    return isinstance(value, int | float | np.signedinteger | np.floating | np.bool_)


@composite(map)
def _map(function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterator[Any]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables))


@composite(filter)
def _filter(keep: Any, items: Iterable[Any]) -> Iterator[Any]:
    return (item for item in items if (item if keep is None else keep(item)))


@composite(functools.reduce)
def _reduce(function: Callable[[Any, Any], Any], items: Any, initial: Any = _MISSING) -> Any:
    if initial is _MISSING:
        items = items if isinstance(items, tuple | list | np.ndarray) else list(items)
        if len(items) == 0:
            raise TypeError("reduce() of empty iterable with no initial value")
        initial, items = items[0], items[1:]
    value = initial
    for item in items:
        value = function(value, item)
    return value


@composite(pow)
def _pow(base: Num, exp: Num) -> Num:
    return base**exp


@composite(divmod)
def _divmod(x: Num, y: Num) -> tuple[Num, Num]:
    return x // y, x % y


rounded = Function(round, linearity=Linearity.FLAT)


@composite(round)
def _round(number: Num, ndigits: int | None = None) -> Num:
    if ndigits is not None:
        return rounded(number, ndigits)
    return int(np.rint(number))


@composite(complex)
def _complex(real: Num, imag: Num) -> Num:
    return real + 1j * imag


def repeated(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def concatenated(first: Any, second: Any) -> Any:
    joined = [*first, *second]
    return tuple(joined) if isinstance(first, tuple) else joined


def copied(items: Any, copy: Any) -> Any:
    copies = [copy(item) for item in items]
    return tuple(copies) if isinstance(items, tuple) else copies


def along_last_axis(array: Num, cls: type) -> Any:
    number = complex if np.iscomplexobj(array) else float
    return cls(
        [
            number(array[k]) if array.ndim == 1 else array[..., k].copy()
            for k in range(array.shape[-1])
        ]
    )


def compared(compare: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    for a, b in zip(first, second):
        if a != b:
            return compare(a, b)
    return compare(len(first), len(second))


def has_item(items: Any, wanted: Any) -> Any:
    if isinstance(items, np.ndarray):
        return np.any(items == wanted)
    if isinstance(items, range) and is_constant(items.step) and items.step == 1:
        return items.start <= wanted < items.stop and wanted == int(wanted)
    return any(item == wanted for item in items)


def _positions(length: int, index: slice) -> range:
    step = 1 if index.step is None else index.step
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)

    def clipped(bound: Any, default: int) -> Any:
        if bound is None:
            return default
        return max(bound + length, lowest) if bound < 0 else min(bound, highest)

    ends = (lowest, highest) if step > 0 else (highest, lowest)
    return range(clipped(index.start, ends[0]), clipped(index.stop, ends[1]), step)


def sliced(items: Any, index: slice) -> Any:
    part = [items[k] for k in _positions(len(items), index)]
    return tuple(part) if isinstance(items, tuple) else part


def assign_slice(items: list[Any], index: slice, values: Any) -> None:
    values, positions = list(values), _positions(len(items), index)
    if len(values) == len(positions):
        for k, value in zip(positions, values):
            items[k] = value
    elif positions.step != 1:
        raise ValueError("attempt to assign a sequence to an extended slice of another size")
    else:
        rest = items[max(positions.start, positions.stop) :]
        for _ in range(len(items) - positions.start):
            items.pop()
        items.extend(values + rest)


def delete_slice(items: list[Any], index: slice) -> None:
    positions = _positions(len(items), index)
    items[:] = [item for k, item in enumerate(items) if k not in positions]


def transposed(rows: list[tuple[Any, ...]], width: int) -> tuple[Any, ...]:
    if width == 0 or len(rows) == 0:
        return ()
    return _columns(rows, width)


def _columns(rows: list[tuple[Any, ...]], width: int) -> tuple[Any, ...]:
    last = tuple([row[width - 1] for row in rows])
    return (last,) if width == 1 else (*_columns(rows, width - 1), last)


def range_item(numbers: range, index: int) -> int:
    if not -len(numbers) <= index < len(numbers):
        raise IndexError("range object index out of range")
    return numbers.start + numbers.step * (index + len(numbers) if index < 0 else index)


def pop_at(items: list[Any], index: int) -> Any:
    item = items[index]
    for k in range(index + len(items) if index < 0 else index, len(items) - 1):
        items[k] = items[k + 1]
    items.pop()
    return item


@composite(list.extend, list.__init__)
def _extend(items: list[Any], more: Iterable[Any] = ()) -> None:
    for item in list(more):
        items.append(item)


@composite(list.insert)
def _insert(items: list[Any], index: int, item: Any) -> None:
    index = max(index + len(items), 0) if index < 0 else min(index, len(items))
    items.append(item)
    for k in range(len(items) - 1, index, -1):
        items[k] = items[k - 1]
    items[index] = item


@composite(list.copy)
def _copy(items: list[Any]) -> list[Any]:
    return list(items)


@composite(list.reverse)
def _reverse(items: list[Any]) -> None:
    items[:] = items[::-1]


@composite(list.sort)
def _sort(items: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    for k, item in enumerate(sorted(items, key=key, reverse=reverse)):
        items[k] = item


@composite(list.clear)
def _clear(items: list[Any]) -> None:
    for _ in range(len(items)):
        items.pop()


@composite(list.index, tuple.index)
def _index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError("the item is not in the sequence")


@composite(list.count, tuple.count)
def _count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if item == wanted)


@composite(list.remove)
def _remove(items: list[Any], wanted: Any) -> None:
    items.pop(items.index(wanted))


def as_dict(record: Any) -> dict[str, Any]:
    return dict(zip(record._fields, record))


def replace_fields(record: Any, /, **changes: Any) -> Any:
    return type(record)(**{**as_dict(record), **changes})


def call_partial(partial: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return partial.func(*partial.args, *args, **{**partial.keywords, **keywords})


def from_fields(cls: Any, values: Iterable[Any]) -> Any:
    return tuple.__new__(cls, values)
