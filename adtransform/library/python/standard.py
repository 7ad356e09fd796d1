"""`bisect`, `heapq`, `statistics`, and the standard ways to make a function from another."""

from __future__ import annotations

import bisect
import heapq
import itertools
import math
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adtransform.primitives.base import Num, composite


def _bisect(a: Any, x: Any, lo: int, hi: int | None, key: Any, right: bool) -> int:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if not x < item if right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


@composite(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@composite(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@composite(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)


@composite(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)


# The heap moves its items exactly as heapq does, so that ties come out in the same order.
def _rise(heap: list[Any], top: int, position: int) -> None:
    item = heap[position]
    while position > top and item < heap[(position - 1) // 2]:
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = item


def _sink(heap: list[Any], top: int) -> None:
    item, position = heap[top], top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position] = heap[child]
        position = child
    heap[position] = item
    _rise(heap, top, position)


@composite(heapq.heappush)
def _heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


@composite(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any) -> Any:
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


@composite(heapq.heappop)
def _heappop(heap: list[Any]) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@composite(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any) -> Any:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@composite(heapq.heapify)
def _heapify(heap: list[Any]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top)


@composite(heapq.nsmallest)
def _nsmallest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


@composite(heapq.nlargest)
def _nlargest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _sample(data: Iterable[Any], least: int = 1) -> list[Any]:
    values = list(data)
    if len(values) < least:
        raise statistics.StatisticsError("too few data points")
    return values


@composite(statistics.mean, statistics.fmean)
def _mean(data: Iterable[Num]) -> Num:
    values = _sample(data)
    return math.fsum(values) / len(values)


@composite(statistics.geometric_mean)
def _geometric_mean(data: Iterable[Num]) -> Num:
    return math.exp(_mean(map(math.log, data)))


@composite(statistics.median)
def _median(data: Iterable[Num]) -> Num:
    values = sorted(_sample(data))
    half = len(values) // 2
    return values[half] if len(values) % 2 else (values[half - 1] + values[half]) / 2


def _spread(data: Iterable[Num], centre: Num, lost: int) -> Num:
    values = _sample(data, 1 + lost)
    centre = _mean(values) if centre is None else centre
    return math.fsum([(value - centre) ** 2 for value in values]) / (len(values) - lost)


@composite(statistics.variance)
def _variance(data: Iterable[Num], xbar: Num = None) -> Num:
    return _spread(data, xbar, 1)


@composite(statistics.pvariance)
def _pvariance(data: Iterable[Num], mu: Num = None) -> Num:
    return _spread(data, mu, 0)


@composite(statistics.stdev)
def _stdev(data: Iterable[Num], xbar: Num = None) -> Num:
    return math.sqrt(_spread(data, xbar, 1))


@composite(statistics.pstdev)
def _pstdev(data: Iterable[Num], mu: Num = None) -> Num:
    return math.sqrt(_spread(data, mu, 0))


@composite(operator.iadd)
def _iadd(a: Any, b: Any, /) -> Any:
    a += b
    return a


@composite(operator.isub)
def _isub(a: Any, b: Any, /) -> Any:
    a -= b
    return a


@composite(operator.imul)
def _imul(a: Any, b: Any, /) -> Any:
    a *= b
    return a


@composite(operator.itruediv)
def _itruediv(a: Any, b: Any, /) -> Any:
    a /= b
    return a


@composite(operator.methodcaller)
def _methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda value: getattr(value, name)(*args, **kwargs)


def memoized(function: Callable[..., Any]) -> Callable[..., Any]:
    """functools.cache. Floats are not looked up, as equal ones may differ in their derivatives."""
    results: dict[Any, Any] = {}

    def look_up(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not _are_exact(args):
            return function(*args, **kwargs)
        if args not in results:
            results[args] = function(*args)
        return results[args]

    return look_up


def _are_exact(value: Any) -> bool:
    if isinstance(value, tuple):
        return not value or (_are_exact(value[0]) and _are_exact(value[1:]))
    return value is None or isinstance(value, int | np.integer | str)


def call_on_elements(function: Callable[..., Any], args: Any, kwargs: Any, otypes: Any) -> Num:
    arrays = np.broadcast_arrays(*args, *kwargs.values())
    columns = [array.ravel() for array in arrays]
    results = []
    for k in range(arrays[0].size):
        row = [column[k].item() for column in columns]
        result = function(*row[: len(args)], **dict(zip(kwargs, row[len(args) :])))
        if not np.isscalar(result):
            raise NotImplementedError("a vectorized function must return one number")
        results.append(result)
    return np.array(results, None if otypes is None else otypes[0]).reshape(arrays[0].shape)


@composite(np.vectorize)
def _vectorize(pyfunc: Callable[..., Any], otypes: Any = None) -> Callable[..., Num]:
    return lambda *args, **kwargs: call_on_elements(pyfunc, args, kwargs, otypes)


@composite(np.vectorize.__call__)
def _call_vectorized(vectorized: Any, /, *args: Num, **kwargs: Num) -> Num:
    if vectorized.signature is not None or vectorized.excluded:
        raise NotImplementedError("np.vectorize is not supported with `signature` or `excluded`")
    return call_on_elements(vectorized.pyfunc, args, kwargs, vectorized.otypes)


@composite(itertools.groupby)
def _groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[tuple[Any, Iterator[Any]]]:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    start = 0
    for stop in range(1, len(items) + 1):
        if stop == len(items) or keys[stop] != keys[start]:
            yield keys[start], iter(items[start:stop])
            start = stop
