"""A line on the terminal that says why nothing seems to be happening."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from adtransform.driver.turns import this_thread

SECONDS_OF_SILENCE = 1.0


@contextmanager
def announcing(activity: str) -> Iterator[None]:
    """Shows `activity` once it has taken a while, and wipes it at the end."""
    stream = sys.stderr
    try:
        is_terminal = stream.isatty()
    except (AttributeError, ValueError):  # it has been replaced, or closed
        is_terminal = False
    if not is_terminal or this_thread.is_background:
        yield
        return
    line, shown = f"adtransform: {activity}...", threading.Event()

    def show() -> None:
        shown.set()
        print(line, end="", file=stream, flush=True)

    timer = threading.Timer(SECONDS_OF_SILENCE, show)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if shown.is_set():
            print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)
