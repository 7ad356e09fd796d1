"""`try` and `with`. What the function catches must not escape from its derivative."""

import contextlib
import math
import threading
import types

import numpy as np
import pytest
from agreement import V, W, at

from adtransform import gradient

TABLE = {1: 2.0, 2: 3.0}
LOCK = threading.Lock()


class OutOfRange(ValueError):
    def __init__(self, limit):
        super().__init__(f"beyond {limit}")
        self.limit = limit


def checked_root(x):
    if x < 0:
        raise OutOfRange(2.5)
    return math.sqrt(x)


@at(V)
def test_every_clause(x):
    total = 1.0
    for value in x:
        try:
            root = checked_root(value)
        except KeyError:
            total = 0.0
        except ValueError:
            total *= value
            continue
        else:
            total += root
        finally:
            total *= x[0]
    return total


@at(-0.7)
@at(0.7)
def test_caught_exception_is_the_real_one(x):
    try:
        return checked_root(x)
    except ValueError as error:
        return x * error.limit * len(str(error))


@at(-0.7)
def test_raised_again_and_caught_outside(x):
    try:
        try:
            y = math.log(x)
        except (KeyError, ValueError):
            x = x * x
            raise
    except KeyError:
        y = 0.0
    except ValueError:
        y = x * x
    return y


@at(V, 1)
@at(V, 7)
def test_failed_reads_and_writes(x, k):
    a, items = x.copy(), list(x)
    for target in (a, items):
        try:
            target[k] = x[0] * x[2]
        except IndexError:
            target[0] *= x[1]
    try:
        scale = TABLE[k]
    except KeyError:
        scale = x[3]
    return a * np.array(items) * scale


@at(V)
def test_loop_ended_by_an_exception(x):
    k, total, items = 0, 0.0, iter(x)
    try:
        while x[k] < 10:
            total += x[k] ** 2
            k += 1
    except IndexError:
        pass
    while True:
        try:
            total *= next(items)
        except StopIteration:
            return total


def roots(x):
    for value in x:
        yield math.sqrt(value)


@at(V)
def test_generator_that_raises(x):
    total = x[3]
    try:
        for root in roots(x):
            total *= root
    except ValueError:
        total += x[2] ** 2
    return total


@at(0.7, "2.5")
@at(0.7, "high")
def test_failed_conversion(x, text):
    try:
        gain = float(text)
    except ValueError:
        gain = x
    return gain * x


def noisy_root(x, rng):
    return math.sqrt(x + 0.01 * rng.normal())


@at(V)
def test_effect_before_the_exception_happens_once(x):
    rng, total = np.random.default_rng(3), 0.0
    for value in x:
        try:
            total += noisy_root(value, rng)
        except ValueError:
            total += value * rng.uniform()
    return total


def root_in_place(a):
    for i in range(len(a)):
        a[i] = math.sqrt(a[i])


@at(np.abs(W))
@at(W)
def test_writes_before_the_exception_are_kept(x):
    a = x * 2
    try:
        root_in_place(a)
    except ValueError:
        a *= x
    return a


class Budget:
    def __init__(self):
        self.spent = 0.0

    def spend(self, amount):
        self.spent += amount**2
        if self.spent > 3:
            raise OverflowError
        return amount

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.spent *= 0.5
        return kind is OverflowError


@at(V)
def test_changes_before_the_exception_are_kept(x):
    budget, total = Budget(), 0.0
    for value in x:
        try:
            total += budget.spend(value)
        except OverflowError:
            total *= value
    return total * budget.spent


@at(V)
@at(0.1 * V)
def test_manager_that_swallows(x):
    with Budget() as budget:
        for value in x:
            budget.spend(value)
    return budget.spent


@at(0.7)
@at(-0.7)
def test_suppress(x):
    y = x * x
    with contextlib.suppress(ValueError), contextlib.nullcontext(2.0) as scale:
        y += scale * math.log(x)
    return y


@contextlib.contextmanager
def scaled(state, factor):
    state["scale"] *= factor
    try:
        yield state["scale"]
    except ZeroDivisionError:
        state["scale"] += 1
    finally:
        state["scale"] *= 0.5


@at(0.7, 2.0)
@at(0.7, 0.0)
def test_generator_as_a_manager(x, divisor):
    state, y = {"scale": x}, x
    with scaled(state, x) as scale:
        y = float(scale) / divisor
    return y * state["scale"]


@at(V)
def test_library_manager(x):
    with LOCK:
        return np.sum(x**2)


def test_exception_that_is_raised_again_keeps_its_class_and_message():
    def f(x):
        try:
            return checked_root(x)
        except Exception:
            raise

    with pytest.raises(OutOfRange, match=r"^beyond 2\.5$"):
        gradient(f, backend="numpy")(-1.0)


@at(V, 4)
@at(V, 1)
def test_recursion_inside_try(x, n):
    def descend(depth):
        if depth == 0:
            return x[0]
        if depth == 2:
            raise ValueError("two")
        try:
            below = descend(depth - 1) * x[1]
        except ValueError:
            below = x[1] ** 2
        return below * x[0]

    return descend(n)


@at(V, 3)
def test_recursion_that_writes_before_it_raises(x, n):
    marks = np.zeros(5)

    def fill(depth):
        marks[depth] += x[0] * x[1] * depth
        return fill(depth - 1) * 2 if depth else marks[n + 4]

    try:
        y = fill(n)
    except IndexError:
        y = x[2]
    return y * np.sum(marks**2)


def guarded_power(x, n):
    try:
        return x * sum((guarded_power(x, k) for k in range(n)), 1.0)
    except OverflowError:
        return 0.0


def power_in_steps(x, n):
    if n == 0:
        return 1.0
    try:
        return x * power_in_steps(x, n - 1)
    except OverflowError:
        return 0.0


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_recursion_inside_try_is_not_run_twice_at_each_level(backend):
    assert gradient(power_in_steps, backend=backend)(1.0, 200) == 200


def product_to_the_end(x, start):
    head = x[start]
    try:
        return head * product_to_the_end(x, start + 1)
    except IndexError:
        return head


def test_recursion_that_only_an_exception_ends_natively():
    slope = gradient(product_to_the_end, backend="numba")
    assert slope(np.array([2.0, 3.0, 5.0]), 0).tolist() == [15, 10, 6]


def test_a_recursive_call_in_a_comprehension_inside_try():
    assert gradient(guarded_power, backend="numpy")(1.0, 3) == 20  # of x * (1 + x) ** 3


@at(V, 3)
@at(V, 9)
def test_constant_exception_from_a_loop(x, n):
    total = 0.0
    try:
        for i in range(n):
            if i == 4:
                raise LookupError("past the end")
            total += x[i] ** 2
    except LookupError as error:
        total *= len(str(error))
    return total


class Tally:
    def __init__(self, total):
        self.total = total

    def add(self, amount):
        self.total = math.sin(self.total + amount)


@at(V, 2)
@at(V, 4)
def test_generator_that_raises_in_the_argument_of_a_method(x, n):
    tally = Tally(x[0])
    try:
        tally.add(sum(t * x[n] for t in x))
    except IndexError:
        tally.add(x[1])
    return tally.total


def test_handler_with_arrays_that_native_code_never_enters():
    def f(x, s):
        tally = Tally(s)
        if s < 0.11:
            try:
                tally.add(s if s > 0.01 and x[1] < 0.53 else x[0])
            except ValueError:
                x = np.tanh(x)
        return np.sum(np.sin(x)) + tally.total

    expected = np.cos(W) + [math.cos(0.05 + W[0]), 0, 0, 0]
    assert gradient(f, backend="numba")(W, 0.05) == pytest.approx(expected)


@at(V, 1)
@at(V, 4)
def test_each_part_of_a_statement_in_try_runs_once(x, n):
    tally = Tally(x[0])

    def bump():
        tally.add(x[1])
        return True

    try:
        y = (not (bump() and n > 9)) * (x[2] if bump() and n > 0 else x[3]) * x[n]
    except IndexError:
        y = x[0]
    return y * tally.total


def halvings(x):
    return math.log(x) if x < 2 else halvings(x / 2) + math.log(2)


@at(9.0)
@at(-1.0)
def test_a_whole_recursion_in_a_condition_inside_try(x):
    try:
        if halvings(x) > 1:
            return x * x
    except ValueError:
        return 3 * x
    return x


@at(V)
@at(W)
def test_state_at_a_failure_deep_in_loops_and_helpers(x):
    state = types.SimpleNamespace(total=x[0], seen=[x[1]])

    def visit(value):
        state.total = state.total * value
        state.seen.append(math.sqrt(value + 1))
        state.total += 1

    y, last = x * 2, 0.5
    try:
        for i in range(len(x)):
            for j in range(i + 1):
                last = y[j] * last
                y[i] += last
                if j:
                    visit(x[j])
            made = [last, y[i]]
            last = made[0] * made[1]
    except ValueError:
        return last * state.total + np.sum(y) + sum(state.seen)
    return last + state.total


@at(V)
@at(W)
def test_an_object_made_inside_try_is_as_it_was_at_the_failure(x):
    box = None
    try:
        box = types.SimpleNamespace(value=x[0])
        box.value *= math.log(x[1])
        box.value *= math.log(x[2])
        box.value += x[3]
    except ValueError:
        return box.value**2
    return box.value


@at(V)
@at(W)
def test_clean_up_runs_on_the_way_to_an_outer_handler(x):
    y = x[0]

    def inner():
        nonlocal y
        try:
            y = y * math.sqrt(x[1])
            try:
                y = y * x[7]
            except KeyError:
                y = 0.0
        finally:
            y = y * x[2]

    try:
        inner()
    except ValueError:
        return 2 * y
    except IndexError:
        return 3 * y
    return y


@at(V)
@at(W)
def test_a_generator_does_not_catch_what_its_reader_raises(x):
    def roots():
        for value in x:
            try:
                yield math.sqrt(value + 1)
            except ValueError:
                yield value * value

    total = 0.0
    try:
        for root in roots():
            total += math.log(1.75 - root)
    except ValueError:
        total *= x[0]
    return total


@at(V)
@at(W)
def test_a_failure_halfway_through_a_comprehension_or_a_condition(x):
    y = x.copy()

    def step(k):
        y[k] *= y[k - 1]
        return math.log(x[k])

    try:
        if sum([step(k) for k in range(4)]) > 0 and step(0):
            y *= 2
    except ValueError:
        y[0] += x[3]
    return y


@at(V, 4)
@at(W, 9)
def test_a_recursion_that_writes_and_fails_under_a_handler_outside_it(x, n):
    y = x.copy()

    def fill(k):
        if k < n:
            y[k] *= y[k - 1]
            fill(k + 1)

    try:
        fill(1)
    except IndexError:
        y[0] *= x[1]
    return y
