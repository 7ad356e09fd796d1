"""What a function's body suggests about its parameters: arrays and their ranks, and integers.

This only picks the kinds of argument to generate code for when nobody has said. A wrong guess
cannot give a wrong derivative, because the code is guarded on the kinds that it was made for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adtransform.frontend.transforms.requests import Selector


@dataclass
class Usage:
    """How one parameter, or one field of it, is used."""

    rank: int = 0  # the least that it can have
    other_ranks: set[int] = field(default_factory=set)  # which are as likely as that
    is_indexed: bool = False  # so its rank is probably the least
    is_scalar: bool = False
    counts: bool = False
    in_loop: bool = False


class Part(NamedTuple):
    """An expression is computed, entry by entry, from `path` indexed `depth` times."""

    path: Selector  # empty for an array that the function made itself
    depth: int = 0
    is_integral: bool = True  # it would be an integer if `path` were


Parts = frozenset[Part]
NOTHING: Parts = frozenset()
LOCAL_ARRAY: Parts = frozenset({Part(())})


class Findings:
    def __init__(self, classes: Mapping[Selector, type]) -> None:
        self.classes = classes
        self.usages: dict[Selector, Usage] = defaultdict(Usage)
        self.undecided: list[tuple[Parts, int, bool]] = []
        self.active: list[object] = []
        self.calls = self.loops = 0

    def array(self, parts: Parts, rank: int = 1, indexed: bool = True) -> None:
        """An expression has at least `rank` axes. If it has several parts, one of them does."""
        if len({part.path for part in parts}) > 1:
            self.undecided.append((parts, rank, indexed))
        elif parts:
            part = min(parts, key=lambda part: part.depth)
            usage = self.usages[part.path]
            usage.rank = max(usage.rank, part.depth + rank)
            usage.is_indexed |= indexed

    def scalar(self, parts: Parts) -> None:
        for part in parts:
            self.usages[part.path].is_scalar |= part.depth == 0

    def count(self, parts: Parts) -> None:
        for part in parts:
            self.usages[part.path].counts |= part.is_integral

    def cost(self, part: Part) -> int:
        """In a loop, a row of a matrix is as likely as a whole vector."""
        return 0 if self.usages[part.path].in_loop else part.depth

    def elementwise(self, parts: Parts) -> Parts:
        """NumPy's functions, unlike those of `math`, hint that arrays may be passed."""
        for part in parts:
            if not part.depth and not self.usages[part.path].in_loop:
                self.usages[part.path].other_ranks.add(1)
        return inexact(parts)

    def settle(self, preferred: Sequence[str]) -> None:
        for parts, rank, indexed in self.undecided:
            open_ = [p for p in parts if p.path and not self.usages[p.path].is_scalar]
            open_.sort(key=lambda p: (self.cost(p), preferred.index(p.path[0]), repr(p.path)))
            if open_ and all(p.path and self.usages[p.path].rank < p.depth + rank for p in parts):
                self.array(frozenset(open_[:1]), rank, indexed)
            for part in open_ if not indexed else ():
                if part.depth or not self.usages[part.path].in_loop:
                    self.usages[part.path].other_ranks.add(part.depth + rank)
        self.usages.pop((), None)


def union(groups: Iterable[Parts]) -> Parts:
    return NOTHING.union(*groups)


def deeper(parts: Parts, levels: int = 1) -> Parts:
    return frozenset(part._replace(depth=part.depth + levels) for part in parts if part.path)


def inexact(parts: Parts) -> Parts:
    return frozenset(part._replace(is_integral=False) for part in parts)
