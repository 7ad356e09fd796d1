"""The calls that the rules' samples make, awkward variants of them, and a judge of each.

PYTHONPATH=tests/library python tests/support/library_calls.py [NAME ...]
lists the variants on which a rule is not its function.
"""

import copy
import inspect
import sys
import types
import warnings
from typing import Any, NamedTuple

import numpy as np
from test_rules import INPUTS

import adtransform
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

# Solvers, distributions and the language's own functions have suites of their own.
ELSEWHERE = ("python", "pandas", "numpy.random_draws", "numpy.complex_numbers", "numpy.ufuncs")
ELSEWHERE += ("scipy.integrate", "scipy.optimize", "scipy.special", "scipy.stats", "scipy.spatial")


class Call(NamedTuple):
    function: Any
    args: tuple
    kwargs: dict

    @property
    def name(self):
        return f"{getattr(self.function, '__module__', None) or 'numpy'}.{self.function.__name__}"

    @np.errstate(all="ignore")
    def mapped(self, change):
        kwargs = {name: change(value) for name, value in self.kwargs.items()}
        return Call(self.function, tuple(map(change, self.args)), kwargs)


class Recorder:
    """Stands for a module, and notes the calls to those of its functions that have a rule."""

    def __init__(self, real, calls):
        self.real, self.calls = real, calls

    def __getattr__(self, name):
        return recording(getattr(self.real, name), self.calls)


def recording(value, calls):
    if isinstance(value, types.ModuleType):
        return Recorder(value, calls)
    rule = base.lookup(value)
    if rule is None or isinstance(rule, Elementwise) or not inspect.isroutine(value):
        return value

    def recorded(*args, **kwargs):
        is_defined = not value.__name__.startswith("empty")
        if is_defined and not any(callable(arg) and not isinstance(arg, type) for arg in args):
            calls.append(Call(value, *copy.deepcopy((args, kwargs))))
        return value(*args, **kwargs)

    return recorded


def sampled_calls():
    """Each library function, with the calls that samples make to it."""
    base.registered()
    calls = []
    for rule, samples in base.SAMPLES.items():
        if rule.__module__.removeprefix("adtransform.library.").startswith(ELSEWHERE):
            continue
        if rule in base.STANDBYS and __name__ != "__main__":  # too many for the suite's time
            continue
        for sample in samples:
            names = [name for name in sample.__code__.co_names if name in sample.__globals__]
            scope = sample.__globals__ | {n: recording(sample.__globals__[n], calls) for n in names}
            cells = [recording(cell.cell_contents, calls) for cell in sample.__closure__ or ()]
            twin = types.FunctionType(
                sample.__code__, scope, closure=tuple(map(types.CellType, cells))
            )
            try:
                twin(*[copy.copy(INPUTS[name]) for name in inspect.signature(sample).parameters])
            except TypeError:  # a generator is among the arguments
                continue
    grouped = {}
    for call in calls:
        form = repr(call.mapped(lambda value: getattr(value, "ndim", value))[1:])
        grouped.setdefault(call.name, {}).setdefault(form, call)
    return {name: list(forms.values()) for name, forms in sorted(grouped.items())}


def is_float_array(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim > 0


def on_floats(change):
    def changed(value):
        if isinstance(value, tuple | list):
            return type(value)(map(changed, value))
        return change(value) if is_float_array(value) else value

    return changed


def on_integers(dtype):
    def changed(value):
        if isinstance(value, tuple | list):
            return type(value)(map(changed, value))
        is_integer = type(value) is int or getattr(value, "dtype", None) == np.int64
        fits = is_integer and np.all(np.asarray(value) >= np.iinfo(dtype).min)
        return np.asarray(value).astype(dtype)[()] if fits else value

    return changed


def with_first(value):
    def changed(a):
        a = a.copy()
        a.flat[:1] = value
        return a

    return on_floats(changed)


def lengthened(a):
    """Longer than the smallest integers can count."""
    return np.sin(np.arange(300.0)) + 1.5 if a.ndim == 1 else a


ORDERS = {
    "C order": lambda value: value,
    "F order": on_floats(np.asfortranarray),
    "mixed order": on_floats(lambda a: np.moveaxis(np.moveaxis(a, -1, 0).copy(), 0, -1)),
}
VARIANTS = {
    "as sampled": lambda value: value,
    "NaN": with_first(np.nan),
    "infinity": with_first(np.inf),
    "zeros": on_floats(np.zeros_like),
    "negated": on_floats(np.negative),
    "empty": on_floats(lambda a: a[:0]),
    "one row": on_floats(lambda a: a[:1]),
    "one column": on_floats(lambda a: a[..., :1]),
    "no axes": on_floats(lambda a: np.array(a.sum())),
    "one more axis": on_floats(lambda a: np.stack([a, 2 * a])),
    "float32": on_floats(lambda a: a.astype(np.float32)),
    "complex": on_floats(lambda a: a + 0.3j * np.cos(5 * a)),
    "int64": on_floats(lambda a: np.rint(3 * a).astype(np.int64)),
    "int8": on_floats(lambda a: np.rint(30 * a).astype(np.int8)),
    "bool": on_floats(lambda a: a > 0.5),
    "lists": on_floats(np.ndarray.tolist),
    "uint8 counts": lambda value: on_integers(np.uint8)(on_floats(lengthened)(value)),
    "int8 counts": lambda value: on_integers(np.int8)(on_floats(lengthened)(value)),
    "other case": lambda value: value.swapcase() if isinstance(value, str) else value,
}
# LAPACK's iterations need not end on numbers that are not finite.
MAY_NOT_RETURN = (
    "cond",
    "logm",
    "lstsq",
    "matrix_norm",
    "norm",
    "pinv",
    "polyfit",
    "svd",
    "svdvals",
)


def variants(call):
    """The call with awkward arguments, then with each of its options changed."""
    for label, change in VARIANTS.items():
        if label in ("NaN", "infinity") and call.function.__name__ in MAY_NOT_RETURN:
            continue
        changed = call.mapped(change)
        if label == "as sampled" or repr(changed) != repr(call):
            yield label, changed
    try:
        signature = inspect.signature(call.function)
        given = signature.bind(*call.args, **call.kwargs).arguments
    except (TypeError, ValueError):
        return
    for name, parameter in signature.parameters.items():
        default = parameter.default
        values = [not default] if isinstance(default, bool) else OPTIONS.get(name, ())
        values = ["unheard of"] if isinstance(default, str) and not values else values
        for value in () if name in given else values:
            yield f"{name}={value!r}", call._replace(kwargs=call.kwargs | {name: value})


OPTIONS = {
    "axis": [0, -1, 5],
    "dtype": [np.float32, np.int64],
    "initial": [0.5],
    "keepdims": [True],
    "kind": ["unheard of"],
    "norm": ["ortho", "unheard of"],
    "order": ["f", "unheard of"],
}


def arrays_in(result):
    if isinstance(result, tuple | list):
        return [array for part in result for array in arrays_in(part)]
    return [] if result is None else [result]


def results_and_argument(function, before, x, after, kwargs):
    x = x.copy("K") if isinstance(x, np.ndarray) else x
    return [*arrays_in(function(*before, x, *after, **kwargs)), x]


def after_writes(function, before, x, after, kwargs):
    """What is left by writes that go through only if the results are laid out in some order."""
    *results, x = results_and_argument(function, before, x, after, kwargs)
    for result in results:
        if isinstance(result, np.ndarray) and result.ndim:
            result.reshape(-1)[:1] = 7
            result.T.reshape(-1)[-1:] = 9
    return [*results, x]


def after_overwriting(function, before, x, after, kwargs):
    """What is left once the results have been filled, which shows whether they are views."""
    *results, x = results_and_argument(function, before, x, after, kwargs)
    for result in results:
        if isinstance(result, np.ndarray):
            result[...] = 7
    return [*results, x]


def outcome(run):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return run()
        except Exception as error:
            return error


# The library trips over an argument that it does not check, as when it counts in an int8.
ACCIDENTS = (AttributeError, OverflowError)
BAD_SHAPES = (IndexError, ValueError)


def judged(call, use=results_and_argument):
    """None if the derivative has the function's outcome, "refused", or how they differ."""
    if not call.args:
        return None
    position = next((k for k, arg in enumerate(call.args) if is_float_array(arg)), 0)
    function, first = call.function, call.args[position]
    rest = call.args[:position], call.args[position + 1 :], call.kwargs

    def primal(x, before, after, kwargs):
        # A derivative returns integers as floats, so each result's dtype goes with it.
        results = [np.asarray(result) for result in use(function, before, x, after, kwargs)]
        return [(result, result.dtype.name) for result in results]

    def scaled(scale, x, before, after, kwargs):
        return scale, primal(x, before, after, kwargs)

    def pushed():
        if is_float_array(first):
            derivative = adtransform.jvp(primal, backend="numpy")
            return derivative(first, np.ones_like(first), *copy.deepcopy(rest))[0]
        return adtransform.jvp(scaled, backend="numpy")(1.0, 1.0, first, *copy.deepcopy(rest))[0][1]

    want, got = outcome(lambda: primal(first, *copy.deepcopy(rest))), outcome(pushed)
    if isinstance(got, adtransform.DifferentiationError):
        return "refused"
    if isinstance(want, Exception) or isinstance(got, Exception):
        is_alike = isinstance(got, type(want)) or isinstance(want, ACCIDENTS)
        is_alike |= isinstance(got, BAD_SHAPES) and isinstance(want, BAD_SHAPES)
        return None if is_alike else f"{got!r:.90} for {want!r:.90}"
    return difference(got, want)


def difference(gots, wants):
    if len(gots) != len(wants):
        return f"{len(gots)} results for {len(wants)}"
    for (got, dtype), (want, _) in zip(gots, wants):
        if (dtype, np.shape(got)) != (want.dtype.name, want.shape):
            return f"{dtype}{np.shape(got)} for {want.dtype}{want.shape}"
        # Double results of single inputs have the inputs' precision.
        is_single = any(each.dtype == np.float32 for each, _ in wants)
        tolerance = (3e-4 if is_single else 1e-8) if want.dtype.kind in "fc" else 0
        scale = np.max(np.abs(want[np.isfinite(want)] * 1.0), initial=1.0)
        # Part by part, since one part of a complex number may be infinite and the other rounded.
        parts = [(part(got), part(want)) for part in (np.real, np.imag)]
        if not all(np.allclose(*pair, 0, tolerance * scale, equal_nan=True) for pair in parts):
            return f"{np.ravel(got)[:6]} for {want.ravel()[:6]}"
    return None


def verdicts(call):
    for label, variant in variants(call):
        yield label, judged(variant)
    yield "sharing", judged(call, after_overwriting)
    for label, change in ORDERS.items():
        yield label, judged(call.mapped(change), after_writes)


if __name__ == "__main__":
    for name, calls in sampled_calls().items():
        if len(sys.argv) == 1 or any(name.endswith(part) for part in sys.argv[1:]):
            for k, call in enumerate(calls):
                for label, verdict in verdicts(call):
                    if verdict not in (None, "refused"):
                        print(f"{name} #{k}, {label}: {' '.join(verdict.split())}", flush=True)
