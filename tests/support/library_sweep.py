"""The compiler over every Python function of the standard library, NumPy and SciPy.

Each must be accepted, or refused with a DifferentiationError that has a location. Its arguments
are what its body suggests, as for `adtransform show`. Nothing that is generated is run.

    python tests/support/library_sweep.py            # all of them
    python tests/support/library_sweep.py 20 numpy   # every 20th function of NumPy
    python tests/support/library_sweep.py 1 heapq:merge
"""

import collections
import contextlib
import importlib
import io
import os
import pkgutil
import sys
import tempfile
import time
import traceback
import types
import warnings

import adtransform
from adtransform.driver.assumptions import fitted_examples

# These act when they are imported, or are tests.
SKIPPED = {"antigravity", "this", "idlelib", "turtledemo", "__main__", "test", "tests", "conftest"}
SKIPPED |= {"_pyinstaller", "setup", "distutils", "__phello__", "_precompute", "f2py2e"}
LIBRARIES = {"stdlib": sorted(sys.stdlib_module_names), "numpy": ["numpy"], "scipy": ["scipy"]}


def modules(name):
    if name.rpartition(".")[2] in SKIPPED:
        return
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit):  # it is for another platform, or needs another package
        return
    yield module
    for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
        yield from modules(f"{name}.{inner.name}")


def functions(library):
    found = {}
    for module in (module for name in LIBRARIES[library] for module in modules(name)):
        values = list(vars(module).values())
        values += [v for cls in values if issubclass(type(cls), type) for v in vars(cls).values()]
        for value in values:
            for name in ("__func__", "fget", "_implementation", "__wrapped__"):
                with contextlib.suppress(Exception):
                    value = object.__getattribute__(value, name)
            if type(value) is types.FunctionType and value.__module__ == module.__name__:
                found[value.__code__] = value
    return list(found.values())


def outcome(function, order=1):
    """Raises whatever else the compiler does."""
    subject = function if function.__code__.co_argcount else lambda x: x * function()
    derivative = adtransform.derivative(subject, order=order)
    try:
        program = derivative.program(fitted_examples(derivative, {}).arguments({}))
        compile(program.module.source, "generated", "exec")
        refusal = program.certain_refusal()
    except adtransform.DifferentiationError as error:
        refusal = error
    if order and refusal and refusal.reason.startswith("cannot differentiate with respect to"):
        return outcome(function, order=0)  # its body can still be read
    assert not refusal or refusal.location, f"no location: {refusal}"
    return "refused" if refusal else "accepted"


def sweep(libraries, step, names=()):
    """How many had each outcome, and a report on each failure."""
    counts = collections.Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for library in libraries:
            with contextlib.redirect_stdout(io.StringIO()):
                chosen = functions(library)[::step]
            for function in chosen:
                name, start = f"{function.__module__}:{function.__qualname__}", time.process_time()
                if names and name not in names:
                    continue
                try:
                    stdout = sys.stdout
                    counts[library, outcome(function)] += 1
                    changed, sys.stdout = sys.stdout is not stdout, stdout
                    assert not changed, "compiling had an effect"
                except (Exception, SystemExit) as error:
                    counts[library, "failed"] += 1
                    where = traceback.extract_tb(error.__traceback__)[-1]
                    place = f"{os.path.basename(where.filename)}:{where.lineno}"
                    print(
                        f"{place} {type(error).__name__}: {str(error)[:100]!r} in {name}",
                        flush=True,
                    )
                if (seconds := time.process_time() - start) > 5:
                    print(f"{seconds:.0f} s for {name}", flush=True)
    return counts


if __name__ == "__main__":
    names = [word for word in sys.argv[2:] if ":" in word]
    libraries = [word for word in sys.argv[2:] if word in LIBRARIES] or LIBRARIES
    found = sweep(libraries, int((*sys.argv, 1)[1]), names)
    print(
        *(f"{library}: {count} {what}" for (library, what), count in sorted(found.items())),
        sep="\n",
    )
    sys.exit(any(what == "failed" for _, what in found))
