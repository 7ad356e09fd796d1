"""Optimisations that can be turned off, to measure one or to find a fault in it."""

from __future__ import annotations

import os

NAMES = (
    "summing",
    "detaching",
    "unrolling",
    "selecting",
    "short_arrays",
    "blocking",
    "preallocation",
    "threads",
    "fusion",
    "hoisting",
    "vectorising",
    "regrouping",
)


def is_on(name: str) -> bool:
    """False if ADTRANSFORM_OFF, a list with commas, holds `name`."""
    off = set(filter(None, os.environ.get("ADTRANSFORM_OFF", "").replace(" ", "").split(",")))
    if unknown := (off | {name}).difference(NAMES):
        raise ValueError(f"ADTRANSFORM_OFF may hold {', '.join(NAMES)}, not {min(unknown)!r}")
    return name not in off
