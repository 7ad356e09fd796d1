"""The parts of the iterator protocol that the front end reads as Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def has_next(iterator: Iterator[Any]) -> bool:
    """In a rule: whether next(iterator) would succeed."""
    raise TypeError("has_next is compiled, not called")


def numbered(items: Iterable[Any], start: int) -> Iterator[tuple[int, Any]]:
    for item in items:
        yield start, item
        start += 1


def zipped(before: Any, lead: Iterable[Any], after: Any, strict: bool) -> Iterator[tuple[Any, ...]]:
    """zip(*before, lead, *after), where only `lead` is a generator that has to be read lazily."""
    if strict or _all_have_next(before):
        for item in lead:
            if not _all_have_next(before + after):
                if strict:
                    raise ValueError("zip() arguments have different lengths")
                return
            yield (*[next(each) for each in before], item, *[next(each) for each in after])
            if not (strict or _all_have_next(before)):
                return
    for each in before + after if strict else ():
        if has_next(each):
            raise ValueError("zip() arguments have different lengths")


def _all_have_next(iterators: tuple[Iterator[Any], ...]) -> bool:
    return not iterators or (has_next(iterators[0]) and _all_have_next(iterators[1:]))


def first_of(items: Iterable[Any], exhausted: Callable[[], Any]) -> Any:
    for item in items:
        return item
    return exhausted()


def stepped(iterator: Iterator[Any]) -> Iterator[Any]:
    """The items of an object that has a __next__ method."""
    has_ended = False
    while not has_ended:
        try:
            item = iterator.__next__()
        except StopIteration:
            has_ended = True
        else:
            yield item
