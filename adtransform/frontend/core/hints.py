"""What earlier attempts to translate a function found out.

An attempt assumes the cheapest form for everything: lists have a constant length, dicts constant
keys, and objects dissolve into their attributes. Where that fails it records a hint and starts
again. Each hint can be learnt, and perhaps withdrawn, only once, so the attempts end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from adtransform.errors import DifferentiationError
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Site
from adtransform.ir.sizes import Size

if TYPE_CHECKING:
    from adtransform.frontend.core.abstract import Abstract


class Restart(Exception):
    """`Hints` has grown, and the translation starts again: from the top, or from a serial."""

    def __init__(self, since: int = 0) -> None:
        self.since = since


class Slot(NamedTuple):
    """What all calls of a function agree on about one size or number among its arguments."""

    constant: object  # None if they do not
    first: int  # the first slot that it always equals


@dataclass(eq=False)
class Usage:
    """How a function is called with arguments of certain kinds."""

    sites: set[Site] = field(default_factory=set)
    slots: list[Slot] | None = None
    effort: int = 0  # the most steps that inlining it has taken
    is_impure: bool = False  # it cannot be a unit
    is_better_inlined: bool = False


@dataclass(frozen=True)
class Variant:
    """Which of a derivative's programs is wanted, for the same kinds of arguments."""

    is_live: bool = False  # it is called through the driver, which can unwind and fall back
    shares_calls: bool = False  # people may read the code, so helpers stay functions
    may_fix_shapes: bool = False  # if a package's code would take long for all shapes
    short_axes: bool = (
        False  # the inputs' short axes have constant lengths, and the others are long
    )
    ties_lengths: bool = False  # lengths that meet, and are equal in this call, are taken to be
    journaled: bool = False  # effects go through a journal even without dynamic sites


@dataclass
class Hints:
    variant: Variant = field(default_factory=Variant)
    growing: dict[Site, Abstract] = field(default_factory=dict)  # lists, and their elements
    # Lists that may not grow, and dicts with run-time keys. False if that was tried in vain.
    fixed: dict[Site, bool] = field(default_factory=dict)
    tables: dict[Site, bool] = field(default_factory=dict)
    heap: dict[Hashable, list[Any]] = field(default_factory=dict)  # families, and their keys
    copied: set[Site] = field(default_factory=set)  # long lists among the arguments that change
    translated: set[Site] = field(default_factory=set)  # library calls that give derivatives
    unread: set[Site] = field(default_factory=set)  # and those on constants that take long to read
    resumed: set[Site] = field(default_factory=set)  # generators that are read in several goes
    cleanups: set[Node] = field(default_factory=set)  # with effects, even after an exception
    opaque: set[Site] = field(default_factory=set)  # objects that unknown code may change
    exposures: dict[Site, DifferentiationError] = field(default_factory=dict)  # and that code
    pinned: set[str] = field(default_factory=set)  # inputs whose sizes or values are constants
    unrolled: set[str] = field(default_factory=set)  # containers that cannot be read as columns
    counts: set[Site] = field(default_factory=set)  # integers in wrt that must stay integers
    large: set[Site] = field(default_factory=set)  # integers in jitted code that are no counters
    hopeless: set[Hashable] = field(default_factory=set)  # places where no constant would help
    examples: dict[Site, list[Any]] = field(default_factory=lambda: defaultdict(list))
    guessed: dict[Site, bool] = field(default_factory=dict)  # whether its first example is a guess
    stops: dict[Site, set[Site]] = field(default_factory=dict)  # in each call on constants
    usages: dict[Hashable, Usage] = field(default_factory=dict)
    lengths: dict[tuple[str, int], Size] = field(default_factory=dict)  # of inputs' tied axes
    inlines_all: bool = False  # an analysis has to see into every function
    exact_shapes: bool = False  # every input's shape is a constant
    objects_apart: bool = False  # an existing object is never merged with a new one
    numbers_apart: bool = False  # an integer that is merged with a float stays an integer
    flavors_apart: bool = False  # a Python number that is merged with NumPy's stays Python's
    volatile: bool = False  # objects that pure library calls make or read are changed later
    eager: bool = False  # what unknown code returns is looked at at once, since it is written
    trapping: bool = False  # NumPy's floating-point warnings may be exceptions
    boxed: bool = False  # np.where on numbers gives an array of rank 0, which the program can tell
    filters_matter: bool = False  # warnings are not merely ignored, so each filter keeps its place
    defers_cleanup: bool = False  # so effects go through a journal
    has_acted: bool = False  # a program for this call may have had effects before it stopped
    # The lengths, keys and strings that containers have had, in all programs of one derivative.
    seen: dict[Hashable, set[Any]] = field(default_factory=lambda: defaultdict(set))
    library_effort: int = 0  # the steps spent on installed code, in all attempts

    def fix_lengths(self, sites: set[Site]) -> bool:
        """Keep the lists from `sites` from growing. Returns whether that is news."""
        new = sites - self.fixed.keys() - {None}
        for site in new:
            self.fixed[site] = True
            self.growing.pop(site, None)
        return bool(new)

    def read_call(self, site: Site) -> None:
        """Start again with a library's call translated. Its arguments may then need not be real."""
        if site is not None and site not in self.translated:
            self.opaque -= self.exposures.keys()
            self.exposures = {}
            learn(self.translated, site)

    def start_over_with_exact_shapes(self) -> NoReturn:
        self.exact_shapes = True
        self._start_over()

    def unroll(self, containers: set[str]) -> NoReturn:
        """Start again without their columns."""
        self.unrolled |= containers
        self.copied, self.opaque, self.counts, self.exposures = set(), set(), set(), {}
        self._start_over()

    def _start_over(self) -> NoReturn:
        """Without the hints that may have come of what is no longer unknown."""
        self.growing, self.fixed, self.tables, self.heap = {}, {}, {}, {}
        self.pinned, self.hopeless = set(), set()
        raise Restart

    def need_filters(self) -> None:
        if not self.filters_matter:
            self.filters_matter = True
            raise Restart

    def need_traps(self) -> None:
        if not self.trapping:
            self.trapping = self.filters_matter = True
            raise Restart


def learn(hint: set[Site], site: Site) -> None:
    """Start again with `site` in `hint`, unless it is there already."""
    if site is not None and site not in hint:
        hint.add(site)
        raise Restart
