"""`compiled(f)` gives what `f` gives, and leaves what `f` leaves."""

import copy
import dataclasses
import inspect
import math
import pickle
import subprocess
import sys
from collections import namedtuple

import numba
import numpy as np
import pytest
from scipy import integrate, ndimage, special

import adtransform as ad

Pair = namedtuple("Pair", "first second")
BOTH = pytest.mark.parametrize("backend", ["numpy", "numba"])
calls = 0
TOTALS = np.zeros(2)


@dataclasses.dataclass
class State:
    position: np.ndarray
    steps: int = 0
    best: float = math.inf

    @ad.compiled
    def energy(self, k=2.0):
        return k * np.sum(self.position**2)


def vector():
    return np.array([1.0, -2.0, 3.0, 0.5])


def parts(value):
    """It and all that it holds, in order."""
    yield value
    inner = vars(value) if isinstance(value, State) else value
    if isinstance(inner, dict | list | tuple):
        for item in inner.items() if isinstance(inner, dict) else inner:
            yield from parts(item)


def outline(value):
    """The types and the values, and which parts are the same object or share memory."""
    found = list(parts(value))
    held = [part for part in found if isinstance(part, np.ndarray | list | dict | State)]
    arrays = [part for part in held if isinstance(part, np.ndarray)]
    return (
        [(type(part), repr(part)) for part in found],
        [[a is b for b in held] for a in held],
        [[np.shares_memory(a, b) for b in arrays] for a in arrays],
    )


def assert_behaves_as(function, args, backend):
    fast = ad.compiled(function, backend=backend)
    for _ in range(2):  # the second call takes the short way in
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        assert outline((fast(*ours), ours)) == outline((function(*theirs), theirs))
    return fast


def runs_as_written(fast):
    return "as it is written" in fast.explain()


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


def mixed(x, n):
    return {"sum": np.sum(x), "pair": Pair(n + 1, [x > 0, None]), "name": "a", "i": np.argmax(x)}


def nothing(x):
    x * 2


def maybe(x):
    if x > 0:
        return x


def clipped(x):
    return 0 if x < 0 else x


def total(x, n):
    result = 0.0
    for i in range(n):
        result = max(result - 1.0, 0.5) + x[i] if i else result * 2.0
    return -result, result > 0


def relax(u, n):
    for _ in range(n):
        u[1:-1] += 0.25 * (u[2:] - u[:-2])
        u *= 0.5
    return u


def fill(x, out):
    for i in range(len(x)):
        out[i] = -0.0 * x[i] if i % 2 else x[i] ** 2


def iterate(x, n):
    for _ in range(n):
        x = 0.5 * x + 1.0
    return x


def leapfrog(x, n):
    u, v = x + 1.0, x + 2.0
    for _ in range(n):
        u, v = u + v, u
    return u, v


def halves(x):
    y = 2.0 * x
    return y, y[:2], y[2:], y


def advance(state, loss):
    state.position += 1.0
    state.steps += 1
    if loss < state.best:
        state.best, state.kept = loss, state.position.copy()
    return state


def update(table):
    table["b"] = table.pop("a") * 2.0
    return table


CASES = {
    "integers": (collatz, 27),
    "containers": (mixed, vector(), 3),
    "integer arrays": (lambda k: k * 2, np.arange(3)),
    "none": (nothing, vector()),
    "none on one path": (maybe, -1.0),
    "a number on the other": (maybe, 1.0),
    "an int on one path": (clipped, -1.0),
    "a sum of no NumPy numbers": (total, vector(), 1),
    "a sum of some": (total, vector(), 4),
    "no arguments": (lambda: 3,),
    "rank zero": (lambda x: np.where(x > 0, x, 0.0), 1.0),
    "an instance": (lambda x: State(x + 1.0, 2), vector()),
    "the argument": (lambda x: x, vector()),
    "not the argument": (lambda x: (1.0 * x, x + 0, x.copy()), vector()),
    "held constant": (lambda x: ad.stop_gradient(x), vector()),
    "views of the argument": (lambda x: (x[1:], x.reshape(2, 2).T), vector()),
    "views of one result": (halves, vector()),
    "a list argument": (lambda xs: (xs, xs[0]), [vector(), vector()]),
    "no steps": (iterate, vector(), 0),
    "some steps": (iterate, vector(), 3),
    "two states": (leapfrog, vector(), 3),
    "in place": (relax, vector(), 3),
    "an output array": (fill, vector(), np.zeros(4)),
    "fields": (advance, State(vector()), 1.0),
    "fields on one path": (advance, State(vector(), best=0.0), 1.0),
    "keys": (update, {"a": 1.0, "c": 2.0}),
}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
def test_values_and_changes_are_the_functions(case, backend):
    function, *args = CASES[case]
    fast = assert_behaves_as(function, args, backend)
    assert not runs_as_written(fast)


@pytest.mark.parametrize("case", ["a sum of some", "in place", "no steps", "fields"])
def test_they_are_in_native_code_too(case):
    function, *args = CASES[case]
    assert "Back end: native" in assert_behaves_as(function, args, "numba").explain()


def push(items, x):
    items.append(2.0 * x)
    return len(items)


def scale_all(items):
    for i in range(len(items)):
        items[i] *= 2.0


def scale_arrays(arrays):
    for array in arrays:
        array *= 2.0


def scale_entries(arrays, n):
    for k in range(n):
        arrays[k] /= 2.0


def scale_values(table):
    for key in table:
        table[key] *= 2.0


def age_all(states):
    for state in states:
        state.steps += 1


def path(x, n):
    states = [x]
    for _ in range(n):
        states.append(states[-1] * 2.0)
    return states


def twice(x):
    items = [x]
    return items, items


def flatten_changed(x):
    x += 1.0
    return x.T.reshape(-1)


def keep(items, x):
    items.append(x)


AWKWARD = {
    "append": (push, [1.0], 2.0),
    "append to a long list": (push, [1.0] * 200, 2.0),
    "items": (scale_all, [1.0, 2.0]),
    "items of a long list": (scale_all, [1.0] * 200),
    "many arrays": (scale_arrays, [vector() for _ in range(80)]),
    "arrays by position": (scale_entries, [vector() for _ in range(4)], 2),
    "many keys": (scale_values, {f"k{i}": 1.0 for i in range(80)}),
    "many objects": (age_all, [State(vector()) for _ in range(80)]),
    "a row of a long list": (lambda rows: rows[3], [[1.0, 2.0] for _ in range(200)]),
    "an array of a long list": (lambda rows: rows[3], [vector() for _ in range(200)]),
    "a set": (lambda seen, k: seen.add(k), {1}, 2),
    "a list that holds the argument": (path, vector(), 2),
    "one list twice": (twice, 1.0),
    "a view on one path": (lambda x: x[1:] if x[0] > 0 else 2.0 * x, vector()),
    "a diagonal": (lambda a: np.diagonal(a), np.eye(2)),
    "a reshape after a write": (flatten_changed, np.arange(4.0).reshape(2, 2)),
    "an array that is kept": (keep, [], vector()),
    "overlapping arguments": (fill, *[vector()] * 2),
    "a shuffle": (lambda x: np.random.default_rng(0).shuffle(x), vector()),
    "a checkpoint": (lambda x: ad.checkpoint(lambda y: y)(x), vector()),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_functions_behave_as_written(case):
    function, *args = AWKWARD[case]
    assert_behaves_as(function, args, "auto")


def test_a_generator_stays_lazy():
    def entries(x):
        yield from x

    x = vector()
    found = ad.compiled(entries)(x)
    x[0] = 7.0
    assert next(found) == 7.0


def test_a_solver_gives_its_own_result():
    def decay(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0])

    assert repr(ad.compiled(decay)(2.0)) == repr(decay(2.0))


def test_the_command_differentiates_it(tmp_path):
    file = tmp_path / "compiled_model.py"
    file.write_text(
        "import adtransform as ad\n@ad.compiled\ndef cube(x): return x**3\n"
        "slope = ad.gradient(cube)\n"
    )
    for target in (f"{file}:cube", str(file)):
        command = [sys.executable, "-m", "adtransform", "show", target]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "3 * x" in text and "cube_compiled" not in text


def test_the_native_back_end_refuses_at_the_line_what_others_leave_to_the_function():
    x = np.ones((2, 2))
    assert "x.T.reshape(-1)" in ad.compiled(flatten_changed).explain(x)
    with pytest.raises(ad.DifferentiationError, match="reshapes an argument") as raised:
        ad.compiled(flatten_changed, backend="numba")(x)
    assert "return x.T.reshape(-1)" in str(raised.value)
    assert x.tolist() == [[1, 1], [1, 1]]


def fail_late(x, n):
    for i in range(n):
        x[i] += 1.0


def fail_always(x):
    x += 1.0
    raise KeyError("x")


@BOTH
def test_writes_before_an_exception_are_made_once(backend):
    x = np.zeros(2)
    with pytest.raises(IndexError):
        ad.compiled(fail_late, backend=backend)(x, 3)
    with pytest.raises(KeyError):
        ad.compiled(fail_always, backend=backend)(x)
    assert x.tolist() == [2, 2]


def test_a_read_only_argument_is_not_written():
    fast, x = ad.compiled(fail_late), np.zeros(2)
    fast(x, 2)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fast(x, 2)
    assert fast(x, 0) is None


def test_effects_happen_once_when_a_call_raises(capsys):
    def noisy(x, i):
        print("called")
        return x[i]

    def noisy_writer(x, i):
        x[0] = 1.0
        return noisy(x, i)

    with pytest.raises(IndexError):
        ad.compiled(noisy)(vector(), 9)
    with pytest.raises(ad.DifferentiationError, match="raised IndexError after side") as raised:
        ad.compiled(noisy_writer)(vector(), 9)
    assert raised.value.location.statement == "x[0] = 1.0"
    assert capsys.readouterr().out == "called\n" * 2


@BOTH
def test_a_write_by_unknown_code_is_not_lost_in_silence(backend):
    def blur(x, i):
        ndimage.uniform_filter1d(2 * x, 3, output=x)
        return x[i]

    fast = assert_behaves_as(blur, [vector(), 1], backend)
    with pytest.raises(ad.DifferentiationError, match="raised IndexError after side") as raised:
        fast(vector(), 9)
    assert "output=x" in raised.value.location.statement


def weighted(x, weights):
    total = 0.0
    for i in range(len(weights)):
        total += x[i] * weights[i]
    return total + np.sum(x)


def offset(x, indices):
    last = 100
    for index in indices:
        last = index
    return x + last


@BOTH
@pytest.mark.parametrize(
    ("function", "narrow", "wide"),
    [
        (weighted, np.float32([0.1, 0.7]), np.array([1 / 3, 1e-9])),
        (offset, np.int8([100, 3]), np.array([1, 120])),
    ],
)
def test_the_path_decides_whether_a_number_widens_what_it_meets(function, narrow, wide, backend):
    fast = ad.compiled(function, backend=backend)
    for given in (wide, wide[:0]):
        assert outline(fast(narrow, given)) == outline(function(narrow, given))


@BOTH
def test_a_derivatives_value_is_no_narrower_than_the_functions(backend):
    x, weights = np.float32([0.1, 0.7]), np.array([1 / 3, 1e-9])
    value, slope = ad.value_and_gradient(weighted, backend=backend)(x, weights)
    assert float(value) == weighted(x, weights)
    assert slope.tolist() == np.float32(1 + weights).tolist()


@BOTH
def test_globals_are_changed_once(backend):
    def counted(x):
        global calls
        calls += 1
        TOTALS[0] += 1.0
        return math.sqrt(x)

    fast, before = ad.compiled(counted, backend=backend), (calls, TOTALS[0])
    assert fast(4.0) == 2 and math.isnan(fast(math.nan))
    with pytest.raises(ValueError):
        fast(-1.0)
    assert (calls, TOTALS[0]) == (before[0] + 3, before[1] + 3)


def test_a_step_that_needs_the_careful_derivative_is_taken_once():
    def root(x):
        return np.sum(np.where(x > 0, np.sqrt(np.abs(x)), 0.0))

    def descend(x):
        x -= ad.gradient(root)(x)

    with np.errstate(all="ignore"):
        assert_behaves_as(descend, [np.array([4.0, 0.0])], "numpy")


@BOTH
def test_unknown_calls_need_no_derivative(backend):
    def smooth(x):
        blurred = ndimage.gaussian_filter1d(x, 1.0)
        blurred += special.struve(0, x)
        ndimage.uniform_filter1d(blurred, 3, output=x)
        return blurred, ndimage.median_filter(x, 3)

    assert not runs_as_written(assert_behaves_as(smooth, [vector()], backend))


def rosenbrock(x, a=100.0, *, shift=1.0):
    """A banana."""
    return np.sum(a * (x[1:] - x[:-1] ** 2) ** 2 + (shift - x[:-1]) ** 2)


@ad.compiled(backend="numpy")
def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_it_looks_like_its_function():
    fast = ad.compiled(rosenbrock)
    assert inspect.signature(fast) == inspect.signature(rosenbrock)
    assert (fast.__name__, fast.__doc__, fast.primal) == ("rosenbrock", "A banana.", rosenbrock)
    assert "def rosenbrock_compiled(x, a=100.0, *, shift=1.0)" in fast.source()
    assert fast(vector(), shift=2.0) == rosenbrock(vector(), shift=2.0)
    assert State(vector()).energy() == 28.5
    with pytest.raises(TypeError, match="missing 1 required"):
        fast()
    with pytest.raises(ValueError, match="backend must be"):
        ad.compiled(rosenbrock, backend="c")


def test_recursion():
    assert power(2.0, 5) == power.primal(2.0, 5) == 32
    assert ad.derivative(power)(2.0, 5) == 80


def test_pickles():
    assert pickle.loads(pickle.dumps(power)) is power
    x = vector()
    assert pickle.loads(pickle.dumps(ad.compiled(relax)))(x, 1) is x


@pytest.mark.parametrize(
    "transform",
    [ad.derivative, ad.gradient, ad.value_and_gradient, ad.jacobian, ad.hessian, ad.estimate_error],
)
def test_it_is_differentiated_as_its_function_is(transform):
    fast = ad.compiled(rosenbrock)
    expected = transform(rosenbrock)(vector())
    for function in (fast, lambda x: fast(x), lambda x: ad.compiled(rosenbrock)(x)):
        np.testing.assert_equal(transform(function)(vector()), expected)


def test_products_pass_through_it():
    fast, x = ad.compiled(rosenbrock), vector()
    for transform in (ad.jvp, ad.hvp):
        np.testing.assert_equal(transform(fast)(x, x), transform(rosenbrock)(x, x))
    np.testing.assert_equal(ad.vjp(fast)(x)[1](1.0), ad.gradient(rosenbrock)(x))
    np.testing.assert_equal(ad.compiled(ad.gradient(fast))(x), ad.gradient(rosenbrock)(x))


def test_its_writes_are_seen_by_a_differentiated_caller_and_no_further():
    fast, x = ad.compiled(relax), vector()

    def caller(u):
        fast(u, 2)
        return u

    np.testing.assert_equal(ad.jacobian(caller)(x), ad.jacobian(relax)(x, 2))
    np.testing.assert_equal(ad.jacobian(fast)(x, 2), ad.jacobian(relax)(x, 2))
    np.testing.assert_equal(x, vector())


def test_batches():
    assert ad.batch(ad.compiled(collatz))(np.array([1, 6, 27])).tolist() == [0, 8, 111]
    rows = np.array([vector(), 2 * vector()])
    expected = [relax(row.copy(), 2).tolist() for row in rows]
    assert ad.batch(ad.compiled(relax), axes=(0, None))(rows, 2).tolist() == expected
    assert rows.tolist() == expected


def test_from_numba():
    steps, step, in_place = map(ad.compiled, (collatz, iterate, relax))
    summed = ad.compiled(total)
    assert numba.njit(lambda x: summed(x, 3))(vector()) == total(vector(), 3)
    assert numba.njit(lambda n: steps(n) + 1)(27) == 112
    assert numba.njit(lambda x: step(x, 2))(vector()).tolist() == iterate(vector(), 2).tolist()
    with pytest.raises(ad.NotNativeError):
        numba.njit(lambda u: in_place(u, 1))(vector())
