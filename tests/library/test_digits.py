"""Every elementwise rule against mpmath, to second order, in float64 and float32.

A slope may be off by ROUNDINGS[1] roundings of max(|slope|, |value / x|), and a second derivative
by ROUNDINGS[2] roundings of the same measure taken of the slope. At x = 0 the divisor is 1. Twice
the logarithm of that measure is added, since an exponential inherits as many from its argument.

A rounding is the dtype's epsilon or, where that is larger, the relative error that is measured in
the library's own value, at the point and at two others within 1% of it.
"""

import contextlib
import functools
import itertools
import math
import random

import mpmath as mp
import numpy as np
import pytest
from exact_functions import EXACT

import adtransform
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROUNDINGS = {1: 200, 2: 10_000}
STEP_BITS = 110

# These are not smooth functions of a real number or two; other tests cover them.
NOT_ELEMENTWISE = {
    *("sign", "divmod", "modf", "frexp", "matmul", "vecdot", "matvec"),
    *("vecmat", "logsumexp", "softmax", "log_softmax"),
    *(f"math.{name}" for name in ("floor", "ceil", "trunc", "dist", "fsum", "prod", "sumprod")),
    *(f"math.{name}" for name in ("isclose", "ulp", "factorial", "perm", "comb", "isqrt")),
    *("math.gcd", "math.lcm"),
}


def home(function):
    return (getattr(function, "__module__", None) or "scipy.special").partition(".")[0]


def rules():
    """The name and the reference of each elementwise function with a rule. None if it lacks one."""
    for function, rule in base.registered():
        module = getattr(function, "__module__", None) or ""
        if isinstance(rule, Elementwise):
            if rule.linearity is base.Linearity.FLAT:
                continue
        elif not (isinstance(function, np.ufunc) or module.startswith(("math", "scipy.special"))):
            continue
        if module.startswith("adtransform"):
            continue  # a part of other functions' slopes, and checked with them
        name = function.__name__
        full = f"{home(function)}.{name}"
        if NOT_ELEMENTWISE.isdisjoint((name, full)):
            keys = [full] if full in EXACT else [k for k in EXACT if k.partition("[")[0] == name]
            for key in keys or [None]:
                yield full + (key or "").removeprefix(full).removeprefix(name), function, key


RULES = list(rules())


def test_every_rule_has_a_reference():
    assert [name for name, _, key in RULES if key is None] == []


@functools.cache
def points(key, count, is_short):
    """`count` points, which take each argument from one end of its axis to the other.

    A third more are made of small whole numbers. Short numbers, where they are in range, fit in a
    float32, so that both dtypes can share their references.
    """
    rng, axes, columns = random.Random(key), EXACT[key].axes, []
    for axis in axes:
        spread = [axis.points[round(k)] for k in np.linspace(0, len(axis.points) - 1, count)]
        whole = sorted((x for x in axis.points if abs(x) < 8 and x % 1 == 0), key=abs) or spread
        column = rng.sample(spread, count), [whole[k % len(whole)] for k in range(count // 3)]
        columns.append(column[0] + (rng.sample(column[1], count // 3) if columns else column[1]))
    return sorted({tuple(map(shortened, p)) if is_short else p for p in zip(*columns)})


def fits(x, dtype):
    return (
        x == 0 or math.isinf(x) or float(np.finfo(dtype).tiny) < abs(x) < float(np.finfo(dtype).max)
    )


def shortened(x):
    return float(np.float32(x)) if type(x) is float and fits(x, np.float32) else x


def precision(point, bits):
    """Enough for second differences with a step of 2 ** -bits, even of 1 + x."""
    return mp.workprec(2 * (bits + max(abs(math.frexp(x)[1]) for x in point)) + 80)


def differences(function, point, varying, signs, bits):
    """One-sided differences, by the positions in which they are taken: (), (i,) and (i, j)."""
    steps = {i: signs[i] * mp.ldexp(min(abs(point[i]) or 1, 1), -bits) for i in varying}

    @functools.cache
    def at(*moved):
        value = function(*[x + moved.count(i) * steps.get(i, 0) for i, x in enumerate(point)])
        if mp.im(value) or not mp.isfinite(value):
            raise ValueError("outside the domain")
        return mp.re(value)

    found = {(): at(), **{(i,): (at(i) - at()) / steps[i] for i in varying}}
    for i, j in itertools.combinations_with_replacement(varying, 2):
        found[i, j] = (at(i, j) - at(i) - at(j) + at()) / steps[i] / steps[j]
    return found


@functools.cache
def derivatives(key, point):
    """The value and the derivatives that exist, taken from inside at an end of the domain."""
    function, axes, *_ = EXACT[key]
    varying = [i for i, axis in enumerate(axes) if axis.varies]
    for sign in (1, -1):
        signs = [sign if x == 0 else -sign * math.copysign(1, x) for x in point]
        try:
            with precision(point, STEP_BITS):
                args = [mp.mpf(x) for x in point]
                found = differences(function, args, varying, signs, STEP_BITS)
                if all(point[i] % 1 for i in varying):
                    return found
                # Singular points are whole numbers, and there the differences do not settle.
                again = differences(function, args, varying, signs, STEP_BITS - 10)
        except (ValueError, ZeroDivisionError):
            continue
        settled = {k for k in found if abs(found[k] - again[k]) <= 1e-20 * (1 + abs(found[k]))}
        return {
            k: found[k] if abs(found[k] - again[k]) <= abs(found[k]) or not k else mp.mpf(0)
            for k in settled
            if settled >= {(i,) for i in k}
        }
    return {}


def size(exact, point, wrt):
    """What an error in the derivative in the positions `wrt` is measured against."""
    lower = [
        size(exact, point, wrt[:k] + wrt[k + 1 :]) / (abs(point[i]) or 1) for k, i in enumerate(wrt)
    ]
    return max([abs(exact[wrt]), *lower])


@functools.cache
def neighbours(key, point):
    """Points within 1% of `point` that fit in a float32 if it does, and the value at each."""
    function, axes, *_ = EXACT[key]
    found = []
    for change in (-0.0087, 0.0079):
        moves = [change / k if axis.varies else 0 for k, axis in enumerate(axes, 1)]
        near = [shortened(x * (1 + move)) if move else x for x, move in zip(point, moves)]
        with contextlib.suppress(ValueError, ZeroDivisionError), precision(near, 0):
            found.append((near, differences(function, [*map(mp.mpf, near)], [], [], 0)[()]))
    return found


def with_arguments(function, call, count):
    call = call or (lambda f, *args: f(*args))
    return [
        lambda x: call(function, x),
        lambda x, y: call(function, x, y),
        lambda x, y, z: call(function, x, y, z),
        lambda x, y, z, w: call(function, x, y, z, w),
    ][count - 1]


def evaluator(function, dtype):
    """(callable, points) -> results. `math` takes the points one by one, and NumPy as arrays."""

    def on_arrays(f, points):
        columns = [np.array(c, dtype if type(c[0]) is float else int) for c in zip(*points)]
        return np.broadcast_to(f(*columns), len(points)).tolist()

    return (lambda f, points: [f(*p) for p in points]) if home(function) == "math" else on_arrays


def slope_in(f, position, count, mode, backend):
    """The entries' slopes in one argument, as a function of the same arguments."""
    if mode == "reverse":
        total = with_arguments(f, lambda f, *args: np.sum(f(*args)), count)
        return adtransform.gradient(total, wrt=position, backend=backend)
    pushed = adtransform.jvp(f, wrt=position, backend=backend)

    def push(pushed, *args):
        x = args[position]
        one = np.ones_like(x) if isinstance(x, np.ndarray) else 1.0
        return pushed(*args[: position + 1], one, *args[position + 1 :])[1]

    return with_arguments(pushed, push, count)


def faults(function, key, dtype, grid, modes, backend="numpy"):
    """Each derivative that misses its bound: where, what it is, and by how many roundings."""
    _, axes, call, _ = EXACT[key]
    f, evaluate = with_arguments(function, call, len(axes)), evaluator(function, dtype)
    limits = np.finfo(dtype)

    def value(point):
        try:
            return float(evaluate(f, [point])[0])
        except (ArithmeticError, ValueError):
            return math.nan

    rounding = {}
    for point in grid:
        if all(fits(x, dtype) and dtype(x) == np.float64(x) for x in point):
            exact = derivatives(key, point) if math.isfinite(value(point)) else {}
            if exact:
                pairs = [(value(p), v) for p, v in [(point, exact[()]), *neighbours(key, point)]]
                errors = [abs(got / v - 1) for got, v in pairs if math.isfinite(got) and v]
                rounding[point] = max([float(limits.eps), *errors])
    assert len(rounding) >= 3
    varying = [i for i, axis in enumerate(axes) if axis.varies]
    found, made = [], {(): f}
    for wrt in [*zip(varying), *itertools.combinations_with_replacement(varying, 2)]:
        made[wrt] = slope_in(made[wrt[:-1]], wrt[-1], len(axes), modes[len(wrt) - 1], backend)
        for point, got in zip(rounding, evaluate(made[wrt], list(rounding))):
            exact = derivatives(key, point)
            if wrt not in exact:
                continue
            # What underflows is as good as zero, and what overflows has no digits to keep.
            least = float(limits.tiny) / rounding[point]
            floored = {k: max(abs(v), least) for k, v in exact.items()}
            scale = size(floored, point, wrt)
            if max(scale, *(abs(exact[(i,)]) for i in wrt)) < float(limits.max) / 100:
                error = abs(got - exact[wrt]) / (rounding[point] * scale)
                allowed = ROUNDINGS[len(wrt)] + 2 * abs(mp.log(scale))
                if not error <= allowed and rounding[point] < 0.01:
                    found.append((wrt, point, got, float(exact[wrt]), f"{float(error):.2g}"))
    return found


def cases():
    for name, function, key in RULES:
        for dtype in [np.float64] if home(function) == "math" else [np.float64, np.float32]:
            if key and not EXACT[key].is_brief:
                yield pytest.param(function, key, dtype, id=f"{name}-{dtype.__name__}")


@pytest.mark.sampled(5)
@pytest.mark.parametrize(("function", "key", "dtype"), list(cases()))
def test_coarse_grid(function, key, dtype):
    assert faults(function, key, dtype, points(key, 8, True), ("reverse", "forward")) == []


@pytest.mark.slow
@pytest.mark.parametrize("modes", [("reverse", "forward"), ("forward", "reverse")], ids="-".join)
@pytest.mark.parametrize(("function", "key", "dtype"), list(cases()))
def test_fine_grid(function, key, dtype, modes):
    assert faults(function, key, dtype, points(key, 200, dtype is np.float32), modes) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "key"),
    [pytest.param(f, key, id=name) for name, f, key in RULES if key and EXACT[key].is_brief],
)
def test_briefly(function, key):
    assert faults(function, key, np.float64, points(key, 8, True), ("reverse", "forward")) == []


def has_own_native_form(function):
    rule = base.lookup(function)
    return isinstance(rule, Elementwise) and bool(rule.scalar or rule.native)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "key", "dtype"), [case for case in cases() if has_own_native_form(case.values[0])]
)
def test_native_code(function, key, dtype):
    grid = points(key, 40, True)
    assert faults(function, key, dtype, grid, ("reverse", "forward"), "numba") == []
