"""Compare the derivatives of random programs with Python and with an independent reference.

A program is `f(x, m, s, n)`: a vector and a square matrix of length n, and a number. The reference
runs the same source on dual numbers, held in NumPy arrays of objects.

    python tests/support/random_programs.py 20000 numpy
    python tests/support/random_programs.py 1000 numba --first 500 --kinds orders dtypes
"""

import argparse
import contextlib
import functools
import gc
import io
import itertools
import linecache
import math
import os
import random
import re
import sys
import types
import warnings
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import scipy.linalg
from differences import flat
from dual_numbers import DUAL_LIBRARIES, Dual, dual
from random_kinds import KINDS, PACKAGE
from random_writer import write_program

import adtransform
from adtransform.errors import NotNativeError
from adtransform.ir import switches

LIBRARIES = {"np": np, "math": math, "linalg": scipy.linalg, "functools": functools}
LAYOUTS = {
    "C": lambda a: a.copy(),
    "Fortran": lambda a: a.copy("F"),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
}
_files = itertools.count()


def _execute(source, file, namespace):
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)


def load(source, libraries=LIBRARIES):
    """Its `f`, with globals of its own. So has `package`, whose path makes it an installed one."""
    number, package = next(_files), types.ModuleType("random_package")
    vars(package).update(libraries, __file__=f"/{number}/site-packages/random_package.py")
    sys.modules[package.__name__] = package
    _execute(PACKAGE, package.__file__, vars(package))
    namespace = {**libraries, "package": package, "__name__": "program"}
    _execute(source, f"<random program {number}>", namespace)
    return namespace["f"]


def outcome(f, call, *args):
    """The numbers or the type of the exception, and the side effects."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("ignore")
        try:
            result = flat(call(*args))
        except (IndexError, ValueError) as error:
            result = type(error)
    return result, (printed.getvalue(), f.__globals__.get("take_effects", tuple)())


def reference(source, layout, x, m, s, n):
    """The value, then the gradient in x, m and s. It takes no shortcut that is marked smooth."""
    f = load(re.sub(r"if .*:  # smooth: (\w+)", r"if \1:", source), DUAL_LIBRARIES)
    numbers = flat((x, m, s))
    duals = np.array([Dual(*pair) for pair in zip(numbers, np.eye(len(numbers)))])

    def call():
        result = dual(f(layout(duals[:n]), layout(duals[n:-1].reshape(n, n)), duals[-1], n))
        return result.value, result.slope + 0 * numbers

    return outcome(f, call)[0]


def may_refuse(error, kinds):
    if error.location is None or "a fault in adtransform" in error.reason:
        return False
    if isinstance(error, NotNativeError) and any(not kind.is_native for kind in kinds):
        return True
    return any(kind.refusals and re.search(kind.refusals, error.reason) for kind in kinds)


def compare(got, python, want, tangents, context, may_be_nan):
    if isinstance(python, type) or isinstance(got, type):
        assert got is python, f"{got} instead of {python}: {context}"
    elif np.max(np.abs(want)) < 1e6:  # beyond that, rounding swamps the comparison
        expected = [want[0], want[1:] @ flat(tangents)] if tangents else want
        np.testing.assert_allclose(got[0], python[0], rtol=1e-9, atol=1e-9, err_msg=context)
        got = np.where(np.isnan(got) & may_be_nan, expected, got)
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-7, err_msg=context)


def check(rng, variants, kinds=()):
    """Write a program and check it. Gives the refusals, all of which its kinds allow."""
    helpers, source = write_program(rng, kinds)
    n, seed = rng.choice([3, 4, 9]), rng.randrange(1000)
    order = rng.choice(list(LAYOUTS)) if KINDS["orders"] in kinds else "C"
    return check_source(helpers, source, n, seed, order, variants, kinds)


def check_source(helpers, source, n, seed, order, variants, kinds):
    """Compare each variant's answers with Python's and the reference's, at two points."""
    numbers, layout, s = np.random.default_rng(seed), LAYOUTS[order], 0.6
    points = [(numbers.uniform(-1, 1, n), numbers.uniform(-1, 1, (n, n))) for _ in range(2)]
    tangents = numbers.normal(size=n), numbers.normal(size=(n, n)), 0.7
    wants = [reference(helpers + source, layout, x, m, s, n) for x, m in points]
    refusals = []
    for variant in variants:
        f, options = load(helpers + source), {"wrt": (0, 1, 2), **variant}
        if is_jvp := options.get("mode") == "jvp":
            del options["mode"]
        derivative = (adtransform.jvp if is_jvp else adtransform.value_and_gradient)(f, **options)
        off = "" if options.get("fold", True) else ",".join(switches.NAMES)
        context = f"{variant}, n = {n}, points {seed} in {order} order\n{source}"
        for (x, m), want in zip(points, wants):
            # This also leaves the point's results in the program's caches.
            python, effects = outcome(f, f, layout(x), layout(m), s, n)
            given = layout(x), layout(m), s
            args = itertools.chain(*zip(given, tangents)) if is_jvp else given
            try:
                with mock.patch.dict(os.environ, ADTRANSFORM_OFF=off):
                    got, got_effects = outcome(f, derivative, *args, n)
            except adtransform.DifferentiationError as error:
                assert may_refuse(error, kinds), f"refused: {error}\n{context}"
                refusals.append(error)
                outcome(f, tuple)  # drops the effects of what ran before the refusal
            else:
                may_be_nan = any(kind.may_be_nan for kind in kinds)
                compare(got, python, want, is_jvp and tangents, context, may_be_nan)
                # After an exception, supported.md promises no assignments to globals.
                seen = [
                    each[0] if isinstance(got, type) else each for each in (got_effects, effects)
                ]
                assert seen[0] == seen[1], f"{got_effects} instead of {effects}: {context}"
            np.testing.assert_equal(given, (x, m, s), f"an argument changed: {context}")
            again = outcome(f, f, layout(x), layout(m), s, n)
            np.testing.assert_equal(again, (python, effects), f"state was left: {context}")
    return refusals


# Forward mode is one tangent, or all of them at once. Without folding, every optimisation is off.
MODES = "reverse", "jvp", "reverse", "forward"


def variants_for(backend, seed):
    """Three on NumPy. Natively one, since compiling takes ten times as long."""
    mode, other = MODES[seed % 4], MODES[(seed + 1) % 4]
    found = [{"mode": mode}, {"mode": other}, {"mode": MODES[seed // 4 % 3], "fold": False}]
    return [{"backend": backend, **each} for each in found[: 3 if backend == "numpy" else 1]]


def kinds_for(names, seed):
    """Each in turn, and a second one with it on every other round."""
    first, turn = seed % len(names), seed // len(names)
    second = (first + turn % 2 * (turn // 2)) % len(names)
    return [KINDS[name] for name in dict.fromkeys([names[first], names[second]])]


def check_seed(backend, names, seed):
    variants = variants_for(backend, seed // len(names))
    return check(random.Random(seed), variants, kinds_for(names, seed))


def failures_among(backend, names, seeds):
    gc.set_threshold(200_000)
    found = []
    for seed in seeds:
        try:
            check_seed(backend, names, seed)
        except Exception as error:
            found.append(f"seed {seed}: {type(error).__name__}: {error}\n")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check many random programs.")
    parser.add_argument("count", type=int)
    parser.add_argument("backend", choices=["numpy", "numba"])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--jobs", type=int, help="how many processes (default: one for each core)")
    given = parser.parse_args()
    seeds, size = (
        range(given.first, given.first + given.count),
        100 if given.backend == "numpy" else 25,
    )
    chunks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    failures = 0
    # A new process for each chunk, since machine code is never unloaded.
    with ProcessPoolExecutor(given.jobs, max_tasks_per_child=1) as pool:
        run = functools.partial(failures_among, given.backend, given.kinds)
        for chunk, found in zip(chunks, pool.map(run, chunks)):
            failures += len(found)
            print(*found, f"up to seed {chunk[-1]}: {failures} disagreed", sep="\n", flush=True)
    sys.exit(failures > 0)
