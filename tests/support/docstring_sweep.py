"""Differentiate the calls that a library's own docstring examples make, and judge the answers.

    python tests/support/docstring_sweep.py numpy scipy.ndimage scipy.signal
    python tests/support/docstring_sweep.py scipy.stats -k ttest --show refused

For each public function, the examples run with a recorder in its place. Its first calls are then
differentiated in each float argument, in both modes. The value must be Python's, and the slope that
of central differences. A function gets its worst verdict, and none if it has no smooth float call.
Every limit is on processor time, so a busy machine gives the same verdicts.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import copy
import doctest
import functools
import importlib
import inspect
import multiprocessing
import os
import random
import re
import signal
import socket
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any
from unittest import mock

import numpy as np

import adtransform

WORST_FIRST = ["WRONG", "crashed", "NaN", "refused", "right"]
MOST_CALLS, MOST_ARGUMENTS, MOST_ELEMENTS = 2, 3, 5000
SECONDS_FOR_EXAMPLES, SECONDS_FOR_A_CALL, SECONDS_FOR_A_FUNCTION = 8, 0.2, 120
# Differences cannot judge steps of huge numbers, or a triangle that is left unspecified.
UNJUDGED = {"round", "around", "cho_factor"}
Call = tuple[list[Any], dict[str, Any]]
Verdict = tuple[str, str]  # one of WORST_FIRST, and why


def recorded(module: Any, name: str) -> list[Call]:
    function, calls = getattr(module, name), []

    def recorder(*args: Any, **keywords: Any) -> Any:
        before = copy.deepcopy((list(args), keywords))
        result = function(*args, **keywords)
        if sys._getframe(1).f_code.co_filename == "<string>":
            calls.append(before)
        return result

    namespace = {"np": np, **vars(module), name: recorder}
    text = re.sub(r"# *doctest:.*", "", inspect.getdoc(function))  # packages add flags of their own
    with mock.patch.object(module, name, recorder), seeded():
        for example in doctest.DocTestParser().get_examples(text):
            with contextlib.suppress(Exception):
                exec(example.source, namespace)
            if len(calls) >= MOST_CALLS:
                break
    return calls[:MOST_CALLS]


def seeded() -> contextlib.AbstractContextManager[Any]:
    """Examples that ask for fresh random numbers get the same ones on every run."""
    random.seed(0)
    np.random.seed(0)
    make = np.random.default_rng
    return mock.patch.object(
        np.random, "default_rng", lambda seed=None: make(0 if seed is None else seed)
    )


def as_variable(value: Any) -> Any:
    """The argument in float64, a little off its ties and kinks; None if it cannot vary."""
    if type(value) not in (float, np.float64, list, np.ndarray):
        return None
    with contextlib.suppress(Exception):
        array = np.asarray(value)
        is_real = array.dtype.kind in "if" and np.isfinite(array).all()
        if is_real and 0 < array.size <= MOST_ELEMENTS:
            moved = array * (1 + 1e-3 * np.random.default_rng(0).random(array.shape))
            moved = moved + 1e-3 * np.random.default_rng(1).random(array.shape) * (array == 0)
            return moved.astype(float) if array.ndim else float(moved)
    return None


def as_loss(function: Any, call: Call, slot: int | str, x: Any) -> Callable[[], Any]:
    """A maker of functions of that argument alone, which weight the first float output."""

    def fresh() -> Any:
        args, keywords = copy.deepcopy(call)
        if isinstance(slot, str):
            del keywords[slot]
            return lambda x: function(*args, **keywords, **{slot: x})
        before, after = tuple(args[:slot]), tuple(args[slot + 1 :])
        return lambda x: function(*before, x, *after, **keywords)

    result = fresh()(copy.copy(x))
    is_tuple = isinstance(result, tuple)
    outputs = result if is_tuple else (result,)
    pick = next(
        i
        for i, output in enumerate(outputs)
        if isinstance(output, float | complex | np.inexact | np.ndarray)
        and np.asarray(output).dtype in (np.float64, np.complex128)
    )
    weights = np.random.default_rng(2).uniform(0.5, 1.5, np.shape(outputs[pick]))

    def make() -> Any:
        inner = fresh()
        return lambda x: np.sum(weights * np.real(inner(x)[pick] if is_tuple else inner(x)))

    return make


def judge(make: Callable[[], Any], x: Any) -> Iterator[Verdict]:
    direction = x * np.random.default_rng(3).uniform(-1, 1, np.shape(x))
    start = time.process_time()
    value = float(make()(copy.copy(x)))
    if time.process_time() - start > SECONDS_FOR_A_CALL:
        return
    fine, coarse = (
        (make()(x + h * direction) - make()(x - h * direction)) / (2 * h) for h in (1e-6, 3e-6)
    )
    is_smooth = abs(fine - coarse) < 1e-5 * abs(fine) and abs(fine) > 1e-4 * abs(value)
    if not is_smooth or make()(copy.copy(x)) != value:
        return
    for mode in ("forward", "reverse"):
        try:
            if mode == "forward":
                got, slope = adtransform.jvp(make(), backend="numpy")(x, direction)
            else:
                got, gradient = adtransform.value_and_gradient(make(), mode=mode, backend="numpy")(
                    x
                )
                slope = np.sum(gradient * direction)
        except adtransform.DifferentiationError as error:
            yield "crashed" if "fault in adtransform" in error.reason else "refused", error.reason
        except Exception as error:
            yield "crashed", f"{mode}: {error!r}"
        else:
            said = f"{mode}: value {got:.9g} for {value:.9g}, slope {slope:.6g} for {fine:.6g}"
            if not np.isfinite(slope):
                yield "NaN", said
            elif not abs(got - value) <= 1e-6 * (abs(value) + abs(fine)):
                yield "WRONG", said
            else:
                yield "WRONG" if abs(slope - fine) > 2e-3 * abs(fine) else "right", said


def worst(module: Any, name: str) -> Verdict | None:
    signal.signal(signal.SIGPROF, lambda *_: sys.exit())
    signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_EXAMPLES)
    try:
        calls, found = recorded(module, name), []
    except (SystemExit, ValueError):  # the examples themselves are slow, or malformed
        return None
    signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_FUNCTION)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process, even in compiled code
    for call in calls:
        slots = [(k, as_variable(v)) for k, v in [*enumerate(call[0]), *call[1].items()]]
        for slot, x in [pair for pair in slots if pair[1] is not None][:MOST_ARGUMENTS]:
            with contextlib.suppress(Exception):  # the function itself rejects the moved argument
                for verdict, why in judge(as_loss(getattr(module, name), call, slot, x), x):
                    found.append((verdict, f"argument {slot}, {why}"))
    return min(found, key=lambda pair: WORST_FIRST.index(pair[0]), default=None)


def isolated(job: Callable[[], Verdict | None]) -> Verdict | None:
    """Run it in a forked process, since examples change settings, write files and draw plots."""

    def run(writer: Connection) -> None:
        os.chdir(folder)
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        sys.modules["matplotlib"] = sys.modules["matplotlib.pyplot"] = mock.MagicMock()
        socket.socket.connect = socket.getaddrinfo = None  # examples must not download anything
        writer.send(job())

    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, reader:
        process = context.Process(target=run, args=[writer])
        process.start()
        writer.close()
        with contextlib.suppress(EOFError):
            found = reader.recv()
            process.kill()  # an example may have left a thread running
            process.join()
            return found
        process.join()
    if process.exitcode == -signal.SIGPROF:
        return "crashed", f"no answer in {SECONDS_FOR_A_FUNCTION} s"
    return "crashed", f"the process ended with status {process.exitcode}"


def documented(module: Any) -> Sequence[str]:
    """The public functions that have examples, each under one name."""
    names = {}
    for name in getattr(module, "__all__", dir(module)):
        member = getattr(module, name, None)
        is_function = callable(member) and not isinstance(member, type) and name[0] != "_"
        if is_function and name not in UNJUDGED and ">>>" in (inspect.getdoc(member) or ""):
            names.setdefault(id(member), name)
    return sorted(names.values())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("modules", nargs="+")
    parser.add_argument("-k", default="", help="only functions whose name contains this")
    parser.add_argument("--show", nargs="*", default=[], choices=WORST_FIRST, help="list these too")
    parser.add_argument("--skip", nargs="*", default=[], help="functions to leave out")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    total: collections.Counter[str] = collections.Counter()
    for module in map(importlib.import_module, options.modules):
        tally: collections.Counter[str] = collections.Counter()
        for name in documented(module):
            is_wanted = options.k in name and name not in options.skip
            if is_wanted and (found := isolated(functools.partial(worst, module, name))):
                tally[found[0]] += 1
                if found[0] in WORST_FIRST[:3] + options.show:
                    why = " ".join(found[1].split())[:170]
                    print(f"{found[0]:8} {module.__name__}.{name}: {why}", flush=True)
        counts = ", ".join(f"{tally[v]} {v}" for v in WORST_FIRST[::-1] if tally[v])
        print(f"{module.__name__}: {counts}", flush=True)
        total += tally
    return 1 if total["WRONG"] or total["crashed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main())
