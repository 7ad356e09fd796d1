"""Optimisations that can be turned off, to measure one or to find a fault in it."""

from __future__ import annotations

import os

NAMES = (
    "summing",
    "detaching",
    "shifts",
    "contractions",
    "privatization",
    "searches",
    "open_sums",
    "rows",
    "unrolling",
    "counters",
    "selecting",
    "short_arrays",
    "blocking",
    "extremes",
    "first_writes",
    "preallocation",
    "states",
    "forwards",
    "clearing",
    "threads",
    "jamming",
    "fusion",
    "hoisting",
    "vectorising",
    "lanes",
    "overlaps",
    "remainders",
    "short_sums",
    "regrouping",
    "haste",
    "sharing",
)


def turned_off() -> frozenset[str]:
    """The names in ADTRANSFORM_OFF, a list with commas."""
    off = frozenset(os.environ.get("ADTRANSFORM_OFF", "").replace(",", " ").split())
    if unknown := off.difference(NAMES):
        raise ValueError(f"ADTRANSFORM_OFF may hold {', '.join(NAMES)}, not {min(unknown)!r}")
    return off


def is_on(name: str) -> bool:
    assert name in NAMES
    return name not in turned_off()
