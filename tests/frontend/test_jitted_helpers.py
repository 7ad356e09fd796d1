"""A helper that Numba compiles means what Numba makes it mean, or is refused."""

import importlib
import math
import sys
import types

import numba
import numpy as np
import pytest
from numba import njit
from numba.experimental import jitclass
from numba.extending import overload, register_jitable

import adtransform as ad
from adtransform import DifferentiationError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
V = np.array([0.3, -1.2, 2.5, 0.7])
SINGLE = np.array([0.1, 1 / 3, 7.7], np.float32)
NARROW = np.array([2**31 - 1, 2**30, -5], np.int32)
GOLDEN, MASK = 0x9E3779B97F4A7C15, (1 << 64) - 1
PROGRAMS = []


def program(*args, **options):
    """A jitted function of a float and `args`, to be compared with its own machine code."""

    def add(function):
        PROGRAMS.append(pytest.param(njit(**options)(function), args, id=function.__name__))
        return PROGRAMS[-1].values[0]

    return add


def caller(*args):
    def add(function):
        PROGRAMS.append(pytest.param(function, args, id=function.__name__))
        return function

    return add


@program(12345, 20)
def congruential(x, seed, steps):
    total = 0.0
    for _ in range(steps):
        seed = seed * 6364136223846793005 + 1442695040888963407
        total += x * x * (seed >> 33) / 2.0**31 if seed & 1 else x
    return total


@program(9)
def masked_after_a_shift(x, steps):
    state, total = 12345, 0.0
    for _ in range(steps):
        state = state * 6364136223846793005 + 1
        total += x * ((state >> 33) & 0x7FFFFFFF) + x * (state % 2**32)
    return total


@program(7, 9)
def splitmix(x, seed, steps):
    state, total = np.uint64(seed), 0.0
    for _ in range(steps):
        state += np.uint64(GOLDEN)
        z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z ^= z >> np.uint64(31)
        total += x * x * (z >> np.uint64(11)) * 2.0**-53
    return total


@program(88172645463325252, 9)
def xorshift(x, state, steps):
    total = 0.0
    for _ in range(steps):
        state ^= state << 13
        state ^= state >> 7
        state ^= (state << 17) & MASK
        total += x * (state % 1000) + x * ((state & 0x7FFFFFFFFFFFFFFF) / 2**62)
    return total


@program(5)
def signed_and_unsigned(x, n):
    mixed = np.uint64(n) * GOLDEN + n
    return x * (mixed % 1009) + x * (-np.uint64(n) % 7) + x * ((n * GOLDEN) >> 40) + (~(n > 2))


@program(3, 4)
def unified_to_a_float(x, seed, steps):
    for _ in range(steps):
        seed = np.uint64(seed) * np.uint64(2654435761) >> np.uint64(3)
    return x * (seed % 1000)


@program(3, False)
def unified_with_a_path_not_taken(x, n, flag):
    k = n
    if flag:
        k = 0.5
    return x * k**-1 + x * k**50 / 1e23


@program(3, 45)
def integer_powers(x, n, p):
    return x * (
        n**p % 1000 + n**41 % 999 + n**-1 + n**-p + (2 - n) ** -p + 2**-1 + (1 << p + 18) % 7
    )


@program(70)
def doubling(x, n):
    k, total = 1, 0.0
    for _ in range(n):
        total += x * ((k + 1) % 7)
        k += k
    return total


@program(4)
def counter_that_jumps(x, n):
    k, total = 0, 0.0
    for i in range(n):
        total += x * (k * 8 & 2**62 - 1 > 5) + x * (np.uint64(k * 8) >> np.uint64(60))
        k = k + 1 if i < 1 else 2**62 + i
    return total


@program(3_000_000)
def cube_of_an_index(x, n):
    total = 0.0
    for i in range(n - 3, n):
        total += x * (i * i * i % 1013)
    return total


@program(2**63 - 1)
def one_past_the_largest(x, n):
    return x * ((n + 1) >> 62)


@program(2**63 + 5)
def unsigned_argument(x, n):
    return x * (n * 3 % 1000) + x * (n >> 60)


@program(NARROW)
def narrow_integers(x, a):
    state = np.zeros(2, np.uint32)
    state[0] = a[0] * a[1] * 5 + 7
    state[1] += a[2]
    return (
        x
        * (
            a[0]
            + a[1]
            + state[0]
            + state[1]
            + np.int8(a[0] - 3)
            + ~state[0]
            + -state[0]
            + (a * 4)[0]
        )
        / 1e9
    )


@program(SINGLE)
def single_precision(x, a):
    total, a = 0.0, a.copy()
    a += 0.7
    a[1:] *= 0.1
    a[0] -= 0.7
    for value in a:
        total += value * 0.1 + value * value + value / 3 + value**2 + math.sqrt(value)
    return x * (total + (a * 0.1).sum() + (a[0] > 0.1) + (a > 0.1).sum() + max(a[0], 0) * a[1])


@program(V)
def overlapping_update(x, v):
    a = v * x
    a[1:] += a[:-1]
    a[:] = a[::-1]
    b = np.outer(a, v)
    b[1:] *= b[:-1]
    b[0, :] += b[1]
    return (a * v).sum() + b.sum()


@program(2.9, locals={"k": numba.int32, "y": numba.float32})
def declared_variables(x, y):
    k = y * 2
    y = y / 7
    return x * k + x * x * y


@program(0.0, 0, error_model="numpy")
def numpy_error_model(x, zero, n):
    return x * x * (1 / zero > 5) + x * (7 // n + 7 % n + 1) + x * math.isnan(zero / zero)


@program(-2.0)
def outside_the_domain(x, y):
    tests = math.isnan(math.sqrt(y)) + math.isnan(y**0.5) + math.isnan(math.log(y))
    return x * (tests + math.isinf(math.exp(-1000 * y)) + math.isnan(math.acos(y)))


@program(math.nan, 2.675)
def extremes_and_rounding(x, nan, y):
    return max(x, nan) * min(x, nan) * round(y, 2) + x * round(2.5) + x * min(3, y + 1) ** -1


@njit("float32(int64, float32)")
def declared(n, y):
    return n * y / 3


@njit(["int64(int64)", "float64(float64)"])
def halved(y):
    return y / 2


@caller(2.9)
def signatures(x, y):
    return x * declared(y, y) * 0.1 + halved(x) * halved(5) + halved(x * x)


@njit("uint64(uint64)")
def advanced(state):
    return state * np.uint64(6364136223846793005) + np.uint64(1)


@caller(1, 6)
def state_kept_in_python(x, state, steps):
    total = 0.0
    for _ in range(steps):
        state = advanced(state)
        total += x * (state * 3 % 1001)
    return total


@numba.vectorize(["int64(int64, int64)", "float64(float64, float64)"])
def ratio(a, b):
    return a / b


@numba.vectorize(["int32(float64)"])
def truncated(a):
    return a * 2.6


@caller(V)
def type_lists(x, v):
    return np.sum(ratio(x * v, 2) * truncated(x * v) + x * ratio(np.arange(4), 2)) + ratio(x, 3)


@register_jitable
def scrambled(n):
    return n * 6364136223846793005 % 1000


def softened(y):
    return y


@overload(softened)
def _softened(y):
    return lambda y: 3 * y * y


@program(77)
def overloads(x, n):
    return softened(x) * scrambled(n)


@caller(77)
def overloads_from_python(x, n):
    return softened(x) * scrambled(n) + overloads(x, n)


@program(V, parallel=True)
def parallel_loop(x, v):
    total = 0.0
    for i in numba.prange(len(v)):
        total += (x * v[i]) ** 2 * SINGLE[0]
    return total


@program(5)
def recursive(x, n):
    return x if n == 0 else x * recursive(x, n - 1) / n


@program(V)
def numba_types(x, v, scale=2):
    out = np.zeros(len(v), numba.float64)
    out[:] = v * x * scale
    return out.sum() * numba.int32(v[2])


@numba.cfunc("int64(int64)")
def c_hash(n):
    return n * 6364136223846793005 >> 40


@program(77)
def calls_a_cfunc(x, n):
    return x * c_hash(n)


@njit
def with_object_mode(n):
    with numba.objmode(root="float64"):
        root = n**40 / 3**39
    return root


@caller(3)
def object_mode(x, n):
    return x * with_object_mode(n)


@program(3)
def containers_of_one_type(x, n):
    numbers, table, items = [0.5], numba.typed.Dict(), numba.typed.List()
    numbers.append(n)
    table[n] = x
    items.append(x * numbers[1] ** -1)
    return table[n] * items[0]


@njit
def seed_numba(n):
    np.random.seed(n)


@njit
def noisy(x, n):
    total = 0.0
    for _ in range(n):
        total += x * np.random.normal(1.0, x) + x * np.random.rand(2).sum()
    return total


@njit
def untranslatable(n):
    table = numba.typed.Dict.empty(numba.int64, numba.float64)
    table[n] = 2.5
    return table[n] + hash(n * 1.5) % 7


@caller(3)
def without_a_varying_value(x, n):
    return x * x * untranslatable(n)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("helper", "args"), PROGRAMS)
def test_agrees_with_the_compiled_function(helper, args, backend):
    def function(x, args):
        return helper(x, *args)

    x, h = 1.3, 1e-6
    value, slope = ad.value_and_gradient(function, wrt="x", backend=backend)(x, args)
    assert value == pytest.approx(function(x, args), rel=1e-13)
    assert slope == pytest.approx(
        (function(x + h, args) - function(x - h, args)) / (2 * h), rel=1e-7
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_draws_come_from_numbas_generator(backend):
    def function(x):
        seed_numba(4)
        return noisy(x, 3)

    before = np.random.get_state()[1].copy()
    value, slope = ad.value_and_gradient(function, backend=backend)(2.0)
    assert value == pytest.approx(function(2.0))
    assert slope == pytest.approx((function(3.0) - function(1.0)) / 2)
    assert np.array_equal(np.random.get_state()[1], before)


@njit
def sign_of_a_product(x, n):
    return x if n * 6364136223846793005 + 7 < 0 else 2 * x


@njit
def hashed_index(x, n):
    total = 0.0
    for i in range(n):
        total += x * ((i * 6364136223846793005) >> 33)
    return total


@pytest.mark.parametrize("helper", [sign_of_a_product, hashed_index])
def test_an_overflow_that_the_optimiser_may_ignore(helper):
    slope = ad.gradient(lambda x, n: helper(x, n))
    assert slope(1.0, 1) == helper(1.0, 1)
    with pytest.raises(DifferentiationError, match="a signed integer overflows here"):
        slope(1.0, 5)
    assert ad.gradient(lambda x: x * helper(1.0, 5))(1.0) == helper(1.0, 5)


def test_division_by_zero_raises_for_elements_too():
    inverse = njit(lambda v: 1.0 if v[0] / v[1] > 0 else v[0])
    with pytest.raises(ZeroDivisionError):
        ad.gradient(lambda v: inverse(v))(np.array([1.0, 0.0]))


@njit
def ordinary(v, width):
    total, k = 0.0, 0
    for i in range(1, len(v) // width - 1):
        for j in range(width - 1):
            total += v[i * width + j + 1] * v[(i - 1) * width + j] * (2 * k + 1)
            k += 1
    return total


def test_index_arithmetic_stays_as_written():
    gradient = ad.gradient(lambda v, width: ordinary(v, width), wrt="v")
    plain = ad.gradient(lambda v, width: ordinary.py_func(v, width), wrt="v")
    v = np.arange(12.0)
    assert gradient(v, 3).tolist() == plain(v, 3).tolist()
    assert gradient.source(v, 3).count("2 ** 6") == 0


def test_whole_rows_are_still_added_at_once():
    @njit
    def helper(m):
        m = m * m
        m[0, :] += m[1, :]
        return m.sum()

    gradient = ad.gradient(lambda m: helper(m))
    assert gradient(np.ones((2, 9))).tolist() == [[2] * 9, [4] * 9]
    assert "for " not in gradient.source()


def test_a_large_argument_after_a_small_one():
    squared = njit(lambda x, n: x * (n * (n - 2) % 1000))
    slope = ad.gradient(lambda x, n: squared(x, n), wrt="x")
    for n in (5, 2**40 + 1, 7):
        assert slope(1.0, n) == squared(1.0, n)


MODULE = """
import numba, numpy as np
import {name}_settings as settings
from numba.extending import register_jitable

SCALE, TABLE, PAIR = 2.0, np.array([1.0, 2.0, 3.0]), (np.ones(2), 2.0)
LARGE = np.ones(200_000)

@numba.njit({options})
def inner(x):
    return x * SCALE

@register_jitable
def shared(x):
    return x * PAIR[0][1]

@numba.njit({options})
def helper(x):
    total = 0.0
    for i in numba.prange(3):
        total += TABLE[i] * inner(x) * settings.GAIN
    return total + shared(x)

@numba.vectorize
def each(x):
    return x * TABLE[1]

@numba.njit
def addressed(x):
    return x * LARGE[5]

def function(x):
    return helper(x) + each(x)
"""
CHANGES = {
    "rebound": lambda m: setattr(m, "SCALE", 5.0),
    "written": lambda m: m.TABLE.fill(7.0),
    "in a tuple": lambda m: m.PAIR[0].fill(7.0),
    "in a module": lambda m: setattr(m.settings, "GAIN", 9.0),
    "redefined": lambda m: setattr(m, "inner", njit(lambda x: -x)),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    name = f"jitted_{tmp_path.name}"
    monkeypatch.syspath_prepend(tmp_path)
    settings = types.ModuleType(f"{name}_settings")
    settings.GAIN, settings.__file__ = 1.5, str(tmp_path / "settings.py")
    monkeypatch.setitem(sys.modules, settings.__name__, settings)

    def load(options=""):
        if not (file := tmp_path / f"{name}.py").exists():
            file.write_text(MODULE.format(name=name, options=options))
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield load
    sys.modules.pop(name, None)


@pytest.mark.parametrize("options", ["", "fastmath=True", "parallel=True", "inline='always'"])
def test_unchanged_globals_of_a_helper_that_has_run(load, options):
    module = load(options)
    assert module.function(1.0) == 21
    assert ad.gradient(module.function)(1.0) == 21


def test_changes_after_the_first_call_do_not_count(load):
    module = load()
    slope = ad.gradient(module.function)
    assert slope(1.0) == 21
    for change in CHANGES.values():
        change(module)
    assert (
        slope(1.0) == ad.gradient(lambda x: module.function(x))(1.0) == module.function(1.0) == 21
    )


@pytest.mark.parametrize("change", ["rebound", "redefined"])
def test_a_name_rebound_before_the_first_call_keeps_its_value(load, change):
    module = load()
    module.function(1.0)
    CHANGES[change](module)
    assert ad.gradient(module.function)(1.0) == 21


@pytest.mark.parametrize("change", ["written", "in a tuple", "in a module"])
def test_contents_changed_before_the_first_call_are_refused(load, change):
    module = load()
    module.function(1.0)
    CHANGES[change](module)
    with pytest.raises(DifferentiationError, match="with other values of what it reads"):
        ad.gradient(module.function)(1.0)


@pytest.mark.parametrize("length", [1, 50])
def test_contents_that_change_places_are_noticed(length):
    first, second = np.full(length, 1.0), np.full(length, 2.0)

    @njit
    def helper(x, k):
        return x * 2.0 + first[k] * x + second[k] * x * x

    helper(1.0, 0)
    first[:], second[:] = 2.0, 1.0
    with pytest.raises(DifferentiationError, match="with other values of what it reads"):
        ad.gradient(lambda x: helper(x, 0))(1.0)


def test_a_change_that_only_rewires_the_code_is_noticed():
    table = np.ones(2)
    helper = njit(lambda x: x * 2.0 + table[1] * x)
    helper(1.0)
    table[1] = 2.0
    with pytest.raises(DifferentiationError, match="with other values of what it reads"):
        ad.gradient(lambda x: helper(x))(1.0)


def test_recompiling_takes_the_new_values(load):
    module = load()
    slope = ad.gradient(lambda x: module.inner(x))
    assert slope(1.0) == 2
    module.SCALE = 5.0
    module.inner.recompile()
    assert slope(1.0) == 5


def test_a_caller_keeps_the_old_code_of_a_recompiled_helper(load):
    module = load()
    slope = ad.gradient(module.function)
    assert slope(1.0) == 21
    module.SCALE = 5.0
    module.inner.recompile()
    with pytest.raises(DifferentiationError, match="with other values of what it reads"):
        slope(1.0)
    module.helper.recompile()
    assert slope(1.0) == module.function(1.0) == 48


def test_a_large_array_is_not_copied(load):
    module = load()
    module.addressed(1.0)
    slope = ad.gradient(lambda x: module.addressed(x))
    assert slope(1.0) == 1
    module.LARGE[5] = 4.0
    assert slope(1.0) == module.addressed(1.0) == 4


def test_code_from_numbas_cache(load):
    load("cache=True").function(1.0)
    module = load()
    assert ad.gradient(module.function)(1.0) == 21
    assert module.helper.stats.cache_hits
    module = load()
    module.SCALE = 5.0
    with pytest.raises(DifferentiationError, match="with other values of what it reads"):
        ad.gradient(module.function)(1.0)


def test_a_captured_variable_is_frozen():
    scale = 2.0
    helper = njit(lambda x: scale * x)
    helper(1.0)
    scale = 3.0
    assert ad.gradient(lambda x: helper(x) * scale)(1.0) == 6


def _smoothed(v):
    return v[-1] + v[1]


def _doubled(v, out):
    out[:] = 2 * v


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("stencil", lambda: numba.stencil(_smoothed)),
        ("guvectorize", lambda: numba.guvectorize(["f8[:], f8[:]"], "(n)->(n)")(_doubled)),
    ],
)
def test_other_decorators_run_but_are_not_differentiated(kind, make):
    helper = make()
    assert ad.gradient(lambda x: x * helper(V).sum())(1.0) == helper(V).sum()
    with pytest.raises(DifferentiationError, match=f"compiled with @{kind} cannot"):
        ad.gradient(lambda v: helper(v).sum())(V)


def test_a_value_kept_in_a_typed_dict_is_not_lost():
    @njit
    def helper(x):
        table = numba.typed.Dict.empty(numba.int64, numba.float64)
        table[1] = x
        return table[1] * x

    with pytest.raises(DifferentiationError, match=r"in helper\n +table\[1\] = x"):
        ad.gradient(lambda x: helper(x))(1.3)


def test_a_cfunc_is_not_differentiated():
    helper = numba.cfunc("f8(f8)")(lambda x: x * x)
    with pytest.raises(DifferentiationError, match="compiled with @cfunc cannot"):
        ad.gradient(lambda x: helper(x))(1.0)


@jitclass([("stiffness", numba.float32)])
class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def energy(self, x):
        return self.stiffness * x * x


def test_a_jitclass_runs_but_is_not_differentiated():
    spring = Spring(0.1)
    assert ad.gradient(lambda x: x * spring.energy(2.0))(1.0) == spring.energy(2.0)
    assert ad.gradient(lambda x: x * Spring(0.1).stiffness)(1.0) == spring.stiffness
    for function in (lambda x: spring.energy(x), lambda x: Spring(x).stiffness):
        with pytest.raises(DifferentiationError, match="jitclass"):
            ad.gradient(function)(1.0)
