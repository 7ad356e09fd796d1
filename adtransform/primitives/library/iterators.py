"""`itertools`, and the helpers in `operator` and `statistics` that go with it."""

from __future__ import annotations

import itertools
import math
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adtransform.primitives.base import Num, composite, constant


def _pool(items: Any) -> Any:
    """Items that can be read several times, and by position."""
    return items if isinstance(items, tuple | list | range | np.ndarray) else list(items)


def _tuples(pools: tuple[Any, ...], chosen: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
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
def _product(*iterables: Iterable[Any], repeat: int = 1) -> Iterator[tuple[Any, ...]]:
    return _tuples(tuple([_pool(items) for items in iterables]) * constant(repeat), ())
