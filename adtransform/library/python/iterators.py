"""`itertools`, and the getters in `operator` that go with it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adtransform.primitives.base import composite, constant

_MISSING = object()
_LONGEST_ARRANGEMENT = 4  # each item is one more loop, and one more test in every iteration
Tuples = Iterator[tuple[Any, ...]]


def _pool(items: Any) -> Any:
    """The items as they are now, to be read several times and by position."""
    if isinstance(items, np.ndarray):
        return items.copy() if items.ndim == 1 else items
    return items if isinstance(items, tuple | range) else list(items)


def _tuples(pools: tuple[Any, ...], chosen: tuple[Any, ...]) -> Tuples:
    if len(pools) == 0:
        yield chosen
    else:
        for item in pools[0]:
            yield from _tuples(pools[1:], (*chosen, item))


@composite(
    itertools.product,
    samples=[
        lambda u, n: sum(x**k for x, k in itertools.product(u, range(n))),
        lambda s: [a * b for a, b in itertools.product((s, 2.0), repeat=2)],
    ],
)
def _product(*iterables: Iterable[Any], repeat: int = 1) -> Tuples:
    return _tuples(tuple([_pool(items) for items in iterables]) * constant(repeat), ())


def _length_of_tuples(r: int) -> int:
    if constant(r) < 0:
        raise ValueError("r must be non-negative")
    return r


def _ascending(pool: Any, r: int, start: int, gap: int, chosen: tuple[Any, ...]) -> Tuples:
    if len(chosen) == r:
        yield chosen
    else:
        for k in range(start, len(pool)):
            yield from _ascending(pool, r, k + gap, gap, (*chosen, pool[k]))


@composite(
    itertools.combinations,
    samples=[
        lambda v: sum(x * y * y for x, y in itertools.combinations(v, 2)),
        lambda v: sum(v[i] * v[j] / v[k] for i, j, k in itertools.combinations(range(len(v)), 3)),
    ],
)
def _combinations(iterable: Iterable[Any], r: int) -> Tuples:
    return _ascending(_pool(iterable), _length_of_tuples(r), 0, 1, ())


@composite(
    itertools.combinations_with_replacement,
    samples=[lambda s, r: [x * y for x, y in itertools.combinations_with_replacement([s, r], 2)]],
)
def _combinations_with_replacement(iterable: Iterable[Any], r: int) -> Tuples:
    return _ascending(_pool(iterable), _length_of_tuples(r), 0, 0, ())


def _arrangements(pool: Any, r: int, used: tuple[int, ...]) -> Tuples:
    if len(used) == r:
        yield tuple([pool[k] for k in used])
    else:
        for k in range(len(pool)):
            if k not in used:
                yield from _arrangements(pool, r, (*used, k))


@composite(
    itertools.permutations,
    samples=[
        lambda v: sum(x * y * y for x, y in itertools.permutations(v, 2)),
        lambda u: sum(x * y / z for x, y, z in itertools.permutations(u)),
    ],
)
def _permutations(iterable: Iterable[Any], r: int | None = None) -> Tuples:
    pool = _pool(iterable)
    r = _length_of_tuples(len(pool) if r is None else r)
    if isinstance(pool, range) and r > _LONGEST_ARRANGEMENT:
        raise NotImplementedError("so many permutations of indices are made as written")
    return _arrangements(pool, r, ())


@composite(
    itertools.chain.from_iterable,
    samples=[lambda m: sum(x * x for x in itertools.chain.from_iterable(m))],
)
def _from_iterable(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    for items in iterables:
        yield from items


@composite(itertools.chain, samples=[lambda u, s: sum(x * x for x in itertools.chain(u, [s, 1]))])
def _chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return _from_iterable(iterables)


@composite(
    itertools.accumulate,
    samples=[
        lambda v: np.array(list(itertools.accumulate(v))) ** 2,
        lambda v, s: sum(itertools.accumulate(v, operator.mul, initial=s)),
    ],
)
def _accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    items = iter(iterable)
    total = next(items, _MISSING) if initial is None else initial
    if total is not _MISSING:
        yield total
        for item in items:
            total = total + item if func is None else func(total, item)
            yield total


@composite(itertools.pairwise, samples=[lambda v: sum(a / b for a, b in itertools.pairwise(v))])
def _pairwise(iterable: Iterable[Any]) -> Tuples:
    items = iter(iterable)
    previous = next(items, _MISSING)
    if previous is not _MISSING:
        for item in items:
            yield previous, item
            previous = item


def _every(items: Iterable[Any], start: int, stop: int | None, step: int) -> Iterator[Any]:
    if stop is None or max(start, stop) > 0:
        position = 0
        for item in items:
            is_wanted = position >= start and (stop is None or position < stop)
            if is_wanted and (position - start) % step == 0:
                yield item
            position += 1  # noqa: SIM113  enumerate would use up an iterator that is shared
            if stop is not None and position >= max(start, stop):
                break


@composite(
    itertools.islice,
    samples=[
        lambda v, n: sum(x * x for x in itertools.islice(v, n)),
        lambda v: sum(itertools.islice((x * x for x in v), 1, None, 2)),
    ],
)
def _islice(iterable: Iterable[Any], *bounds: Any) -> Iterator[Any]:
    window = slice(*bounds)
    start = 0 if window.start is None else operator.index(window.start)
    step = 1 if window.step is None else operator.index(window.step)
    if start < 0 or step < 1 or (window.stop is not None and operator.index(window.stop) < 0):
        raise ValueError("the bounds of islice() must be non-negative, and its step positive")
    return _every(iterable, start, window.stop, step)


class _Computed:
    """Items that follow from their positions.

    Unlike an endless generator's, these can be zipped, or read one at a time.
    """

    ENDLESS = 2**62

    def __init__(self, item: Callable[[int], Any], length: int = ENDLESS) -> None:
        self.item, self.length = item, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, position: int) -> Any:
        return self.item(position)


def _stepping(value: Any, step: Any) -> Iterator[Any]:
    while True:
        yield value
        value = value + step


@composite(
    itertools.count,
    samples=[
        lambda v: sum(x**k for k, x in zip(itertools.count(1), v)),
        lambda s, r: sum(x * x for x in itertools.islice(itertools.count(s, r), 4)),
    ],
)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    if isinstance(start, int) and isinstance(step, int):
        return iter(_Computed(lambda k: start + k * step))
    return _stepping(start, step)  # repeated addition rounds differently


@composite(
    itertools.repeat,
    samples=[
        lambda p, s: sum(map(pow, p, itertools.repeat(s))),
        lambda s, n: sum(itertools.repeat(s * s, n)),
    ],
)
def _repeat(object: Any, times: int | None = None) -> Iterator[Any]:
    length = _Computed.ENDLESS if times is None else max(operator.index(times), 0)
    return iter(_Computed(lambda _: object, length))


@composite(
    itertools.cycle, samples=[lambda v, u: sum(x * y for x, y in zip(v, itertools.cycle(u)))]
)
def _cycle(iterable: Iterable[Any]) -> Iterator[Any]:
    pool = _pool(iterable)
    return iter(_Computed(lambda k: pool[k % len(pool)], _Computed.ENDLESS if len(pool) else 0))


@composite(itertools.starmap, samples=[lambda p, v: sum(map(pow, p, v))])
def _starmap(function: Callable[..., Any], iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*arguments) for arguments in iterable)


@composite(itertools.compress, samples=[lambda v: sum(itertools.compress(v * v, v > 0))])
def _compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    return (item for item, is_kept in zip(data, selectors) if is_kept)


@composite(
    itertools.filterfalse, samples=[lambda v: sum(itertools.filterfalse(lambda x: x > 0, v**3))]
)
def _filterfalse(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if not (item if predicate is None else predicate(item)))


@composite(itertools.takewhile, samples=[lambda v: sum(itertools.takewhile(lambda x: x < 2, v**3))])
def _takewhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            break
        yield item


@composite(itertools.dropwhile, samples=[lambda v: sum(itertools.dropwhile(lambda x: x > 0, v**3))])
def _dropwhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    has_begun = False
    for item in iterable:
        if has_begun or not predicate(item):
            has_begun = True
            yield item


@composite(
    itertools.zip_longest,
    samples=[lambda u, v, s: sum(x * y for x, y in itertools.zip_longest(u, v, fillvalue=s))],
)
def _zip_longest(*iterables: Iterable[Any], fillvalue: Any = None) -> Tuples:
    pools = [items if isinstance(items, list | np.ndarray) else _pool(items) for items in iterables]
    for k in range(max([len(pool) for pool in pools], default=0)):
        yield tuple([pool[k] if k < len(pool) else fillvalue for pool in pools])


def _getter(get: Callable[[Any, Any], Any], keys: tuple[Any, ...]) -> Callable[[Any], Any]:
    if len(keys) == 1:
        return lambda source: get(source, keys[0])
    return lambda source: tuple([get(source, key) for key in keys])


@composite(
    operator.itemgetter,
    samples=[
        lambda v: operator.itemgetter(3, 0)(v * v),
        lambda m: max(m, key=operator.itemgetter(1)),
    ],
)
def _itemgetter(first: Any, /, *others: Any) -> Callable[[Any], Any]:
    return _getter(operator.getitem, (first, *others))


def _dotted(source: Any, path: str) -> Any:
    for name in path.split("."):
        source = getattr(source, name)
    return source


@composite(operator.attrgetter, samples=[lambda m: operator.attrgetter("T.real")(m * m)])
def _attrgetter(first: str, /, *others: str) -> Callable[[Any], Any]:
    return _getter(_dotted, (first, *others))
