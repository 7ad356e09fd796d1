"""Time and memory. Each measurement has a new process and an empty disk cache."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import gc
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]

WARM_UP_SECONDS = 0.2  # long enough for backend="auto" to start compiling
SETTLING_CALLS = 5  # in which "auto" compares new native code with its NumPy code
BATCH_SECONDS = 0.02
BATCHES = 7


class Measurement(NamedTuple):
    seconds: float  # for one call, once warm
    first_seconds: float
    ready_seconds: float  # from the start of the first call until the final code is in place
    peak_bytes: int | None
    results: tuple[np.ndarray, np.ndarray]  # of the first call and of a warm one, flattened


def in_new_process(function: Callable[..., Any], *args: Any, cache: str | None = None) -> Any:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as empty, ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_with_cache, cache or empty, function, args).result()


def _with_cache(cache: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    os.environ["ADTRANSFORM_CACHE_DIR"] = cache
    # Unpickled arrays sit in the pickle's buffer. Copies are allocated as a user's would be.
    return function(*copy.deepcopy(args))


def measure(prepare: Callable[..., Call], *args: Any, quick: bool = False) -> Measurement:
    """Measure the call that `prepare(*args)` returns."""
    return in_new_process(_measure, prepare, args, quick)


def _measure(prepare: Callable[..., Call], args: tuple[Any, ...], quick: bool) -> Measurement:
    call = prepare(*args)
    first_seconds, first_result = timed(call)
    waited = timed(lambda: warm_up(call))[0]
    # The peers compile in their first call, if at all.
    ready_seconds = first_seconds + (waited if "adtransform" in sys.modules else 0.0)
    seconds, result = seconds_per_call(call, quick)
    results = flattened(first_result), flattened(result)
    return Measurement(seconds, first_seconds, ready_seconds, peak_bytes(call), results)


def timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _finish_compiling() -> None:
    if adtransform := sys.modules.get("adtransform"):  # a peer's process does not import it
        adtransform.finish_compiling()


def warm_up(call: Call) -> None:
    """Use `call` for a while, and wait for any compilation that this starts."""
    end = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        call()
    _finish_compiling()


def seconds_per_call(call: Call, quick: bool) -> tuple[float, Any]:
    """The median over several batches of a call that is warmed up, and its result."""
    for _ in range(SETTLING_CALLS):
        seconds, result = timed(call)
        _finish_compiling()  # native code that gives up a call asks for a more careful version
        if seconds > 1:
            break
    number = max(1, int(BATCH_SECONDS / seconds))
    repeat = 3 if quick or seconds > 1 else BATCHES
    return statistics.median(timeit.repeat(call, number=number, repeat=repeat)) / number, result


def peak_bytes(call: Call) -> int | None:
    """How far one call raises the resident size of the process. It needs Linux and glibc."""
    gc.collect()
    try:
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that are already counted
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError, TypeError):
        return None
    before = _status_bytes("VmRSS")
    result = call()
    peak = _status_bytes("VmHWM")
    del result
    return max(peak - before, 0)


@contextlib.contextmanager
def peaks_of_children() -> Iterator[list[int]]:
    """The peak resident size of each process that compiles, read as it is ended. It needs Linux.

    RUSAGE_CHILDREN would give only the largest of several that run at once, and never less than
    this process's size when it started them.
    """
    peaks, kill = [], subprocess.Popen.kill

    def read_and_kill(process: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(OSError):
            peaks.append(_status_bytes("VmHWM", process.pid))
        kill(process)

    subprocess.Popen.kill = read_and_kill
    try:
        yield peaks
    finally:
        subprocess.Popen.kill = kill


def _status_bytes(field: str, process: int | str = "self") -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024


def flattened(result: Any) -> np.ndarray:
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, tuple | list):
        return np.concatenate([flattened(item) for item in result])
    return np.ravel(np.asarray(result))


def require_agreement(ours: Measurement, *others: Measurement) -> None:
    expected = ours.results[0]
    assert np.all(np.isfinite(expected)), "the result is not finite"
    floor = 1e-9 * np.max(np.abs(expected))
    for measurement in (ours, *others):
        for result in measurement.results:
            np.testing.assert_allclose(result, expected, rtol=1e-7, atol=floor)
