"""Rewrite the tables in supported.md from the registry of rules: python docs/make_supported.py

How a function runs natively is found by lowering its rule's samples.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import adtransform
from adtransform.driver.native import lowered
from adtransform.frontend.calls import intrinsics
from adtransform.frontend.core.hints import Hints, Variant
from adtransform.ir.nodes import Effect
from adtransform.library.scipy.stats.families import CONTINUOUS, DISCRETE
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

PAGE = Path(__file__).with_name("supported.md")
MARKER = "<!-- Everything below is written by docs/make_supported.py. -->"

LOOPS, MIXED, CALLS, NEVER, BUILT_IN = ORDER = (
    "Loops or BLAS",
    "Some forms call Python",
    "Calls Python",
    "Not native",
    "Part of the language",
)
REFUSED = {"eval", "exec", "globals", "locals"}  # the front end knows these only to say so
DTYPES = {"complex64", "complex128", "float32", "float64", "int32", "int64"}  # the rest are clutter
LIBRARIES = {
    "NumPy": """
        numpy numpy.ndarray numpy.ufunc numpy.linalg numpy.fft numpy.emath numpy.lib.stride_tricks
        numpy.polynomial.polynomial numpy.polynomial.chebyshev numpy.polynomial.legendre
        numpy.polynomial.hermite numpy.polynomial.hermite_e numpy.polynomial.laguerre
        numpy.random numpy.random.Generator numpy.random.RandomState
    """,
    "SciPy": """
        scipy.special scipy.linalg scipy.fft scipy.integrate scipy.optimize scipy.signal
        scipy.ndimage scipy.interpolate scipy.spatial.distance scipy.spatial.transform.Rotation
        scipy.interpolate.PPoly scipy.interpolate.BSpline scipy.interpolate.UnivariateSpline
        scipy.sparse scipy.sparse.csr_array scipy.sparse.linalg scipy.sparse.linalg.SuperLU
        scipy.stats scipy.stats.rv_continuous scipy.stats.rv_discrete
        scipy.stats.multivariate_normal
    """,
    "pandas": "pandas.Series pandas.DataFrame",
    "The standard library": """
        math cmath statistics random.Random builtins builtins.list builtins.dict
        itertools itertools.chain functools operator collections collections.OrderedDict
        collections.defaultdict bisect heapq copy dataclasses
    """,
}


def supported_names(namespace: str) -> Iterator[tuple[str, Any]]:
    """The public names that have a rule, with it; None where the front end handles the call."""
    owner = pkgutil.resolve_name(namespace)
    owner = owner if inspect.ismodule(owner) or inspect.isclass(owner) else type(owner)
    for name in sorted(set(getattr(owner, "__all__", dir(owner))), key=lambda n: (n.lower(), n)):
        function = getattr(owner, name, None)
        is_dtype = inspect.isclass(function) and issubclass(function, np.generic)
        if name.startswith("_") or name in REFUSED or (is_dtype and name not in DTYPES):
            continue
        rule = base.lookup(function) or base.lookup(getattr(function, "__func__", None))
        rule = rule or (base.ARRAY_PROPERTIES.get(name) if owner is np.ndarray else None)
        if rule or intrinsics.lookup(function):
            yield name, rule


def unlisted() -> list[str]:
    """Public functions with a rule that no namespace in LIBRARIES holds."""
    namespaces = " ".join(LIBRARIES.values()).split()
    listed = {rule for namespace in namespaces for _, rule in supported_names(namespace)}
    return [
        repr(function)
        for function, rule in base.registered()
        if rule not in listed
        and not getattr(function, "__name__", "").startswith("_")
        and not (getattr(function, "__module__", None) or "").startswith("adtransform")
        and "frozen" not in getattr(function, "__qualname__", "")  # listed with the distributions
    ]


def _lowering(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    wrt = tuple(k for k, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f")
    # vjp is tried first because it keeps the value, which a derivative may not need.
    ways = [adtransform.vjp(function, wrt or 0), adtransform.derivative(function, wrt or 0)]
    for derivative in ways if wrt else [adtransform.derivative(function, order=0)]:
        program = derivative.program(args)
        if any(each.op.effect is Effect.WORLD for each in program.translation.block.walk()):
            program = derivative.program(args, Hints(Variant(journaled=True)))  # as a call does
        with contextlib.suppress(adtransform.NotNativeError):
            kernels = lowered(program, optimistic=True).kernels
            return CALLS if any(kernel.calls_python for kernel in kernels) else LOOPS
    return NEVER


@functools.cache
def _sample_lowering(sample: Callable[..., Any]) -> str:
    inputs = importlib.import_module("test_rules").INPUTS
    return _lowering(sample, tuple(inputs[name] for name in inspect.signature(sample).parameters))


def how_it_runs(namespace: str, name: str, rule: Any) -> str:
    if isinstance(rule, Elementwise):
        if not rule.samples:
            return LOOPS if rule.scalar != "" or rule.native else CALLS
        function, point = getattr(pkgutil.resolve_name(namespace), name), rule.samples[0]
        return _lowering(importlib.import_module("test_rules").calling(function, len(point)), point)
    samples = base.SAMPLES.get(rule, ())
    own = [sample for sample in samples if name in sample.__code__.co_names]
    found = set(map(_sample_lowering, own or samples))
    if not found:
        return BUILT_IN
    return found.pop() if len(found) == 1 else MIXED if LOOPS in found else CALLS


def versions() -> str:
    """Which functions exist depends on these."""
    found = {"Python": sys.version, "NumPy": np.__version__, "SciPy": scipy.__version__}
    return ", ".join(f"{name} {'.'.join(text.split('.')[:2])}" for name, text in found.items())


def tables() -> str:
    lines = ["", f"The tables are for {versions()}. `python docs/make_supported.py` rewrites them."]
    for library, namespaces in LIBRARIES.items():
        lines += ["", f"## {library}", "", "| In | Native code | Functions |", "|---|---|---|"]
        for namespace in namespaces.split():
            groups = collections.defaultdict(list)
            for name, rule in supported_names(namespace):
                groups[how_it_runs(namespace, name, rule)].append(name)
            lines += [
                f"| `{namespace}` | {how} | {', '.join(groups[how])} |"
                for how in ORDER
                if how in groups
            ]
        if library == "SciPy":
            names = ", ".join(sorted([*CONTINUOUS, *DISCRETE, "truncnorm"]))
            lines += ["", f"The distributions, frozen or not, are {names}."]
    return "\n".join(lines) + "\n"


def page() -> str:
    return f"{PAGE.read_text().partition(MARKER)[0]}{MARKER}\n{tables()}"


if __name__ == "__main__":
    tests = PAGE.parent.parent / "tests"  # the samples' inputs are there
    sys.path[:0] = str(tests / "library"), str(tests / "support")
    if missing := unlisted():
        sys.exit(f"Add the namespaces of these to LIBRARIES: {', '.join(missing)}")
    PAGE.write_text(page())
