"""Closures, generators, recursion and the ways to wrap a function."""

import functools
import itertools
import math
import operator

import numba
import numpy as np
from agreement import V, W, at

TREE = (0, ((1, 2), (3, (0, 1))))
CHILDREN = [[1, 2], [3], [], []]


def make_accumulator(start):
    total = start

    def add(value):
        nonlocal total
        total = total * value + 1
        return total

    return add


@at(V)
def test_closures_with_their_own_state(x):
    first, second = make_accumulator(x[0]), make_accumulator(1.0)
    for value in x:
        (first if value > 0 else second)(value)
    return first(1.0) * second(2.0)


@at(V)
def test_closures_made_in_a_run_time_loop(x):
    late = [lambda t: t * value for value in x]  # noqa: B023
    early = [lambda t, value=value: t * value for value in x]
    return sum(f(g(1.5)) for f, g in zip(late, early))


@at(V)
def test_functions_composed_in_a_loop(x):
    def compose(f, scale):
        return lambda t: f(math.sin(t * scale))

    f = math.exp
    for value in x:
        f = compose(f, value)
    return f(0.3)


@at(0.7, 1)
@at(0.7, 2)
def test_function_chosen_by_index(x, k):
    return [math.sin, lambda t: t * x, abs][k](x)


def powers(x):
    value = 1.0
    while True:
        yield value
        value *= x


@at(0.7)
def test_endless_generator(x):
    total = sum(itertools.islice(powers(x), 1, 5))
    total += sum(a * b for a, b in zip(powers(x), W))
    return total + sum(itertools.takewhile(lambda term: term > 0.1, powers(x)))


@at(0.7)
def test_next_on_an_endless_generator(x):
    return next(term for term in powers(x) if term < 0.3)


@at(V)
def test_next_stops_at_the_first_item(x):
    return next(math.sqrt(value) for value in x) + next((v for v in x if v > 9), x[1])


def states(x):
    state = x.copy()
    for _ in range(3):
        state *= x
        yield state


@at(V)
def test_generator_that_reuses_its_array(x):
    total = 0.0
    for weight, state in zip(W, states(x)):
        total += weight * np.sum(state)
    return total


@at(V)
def test_generator_that_sees_the_loop_change_its_data(x):
    work = x.copy()
    for k, value in zip(range(1, 4), (item * 2 for item in work)):
        work[k] *= value
    return work


@at(V)
def test_generator_advanced_by_hand(x):
    squares = (value**2 for value in x)
    first = next(squares)
    return first * next(squares) + sum(squares)


@at(V)
def test_two_generators_in_step(x):
    return sum(a * b for a, b in zip((v * v for v in x), map(math.sin, x[1:])))


def leaves(tree):
    if isinstance(tree, tuple):
        for child in tree:
            yield from leaves(child)
    else:
        yield tree


@at(V)
def test_recursive_generator(x):
    return sum(k * x[leaf] ** 2 for k, leaf in enumerate(leaves(TREE)))


@at(V)
def test_itertools_on_values(x):
    total = sum(a * b for a, b in itertools.combinations(x, 2))
    total += sum(a / b for a, b in itertools.pairwise(x))
    total += sum(a * b * b for a, b in itertools.product(x, x[:2]))
    total += sum(a * b * b for a, b in itertools.permutations(x, 2))
    total += sum(itertools.accumulate(x, operator.mul))
    total += sum(itertools.starmap(operator.mul, itertools.zip_longest(x, x[2:], fillvalue=2.0)))
    total += sum(v * v for v in itertools.chain(x, [x[0] * x[1]]))
    total += sum(itertools.chain.from_iterable([v, v * v] for v in x))
    return total + sum(itertools.compress(x, [1, 0, 1, 1]))


@at(V)
def test_itertools_without_an_end(x):
    total = sum(sign * v**2 for sign, v in zip(itertools.cycle([1, -1]), x))
    total += sum(map(pow, x, itertools.repeat(3)))
    for k in itertools.count(1):
        total += x[0] ** k
        if x[0] ** k < 0.1:
            return total


@at(V)
def test_itertools_on_indices(x):
    pairs = itertools.combinations(range(len(x)), 2)
    grid = itertools.product(range(len(x)), repeat=2)
    return sum(x[i] * x[j] for i, j in pairs) * sum(x[i] * W[j] * x[j] for i, j in grid)


@at(V)
def test_iterator_read_in_pairs(x):
    items = iter(x)
    total = sum(a / b for a, b in zip(items, items))
    items = iter(x)
    for a in items:
        total += a * next(items) ** 2
    return total


def pairwise_product(x):
    if len(x) == 1:
        return x[0]
    half = len(x) // 2
    return math.sin(pairwise_product(x[:half])) * pairwise_product(x[half:])


@at(V)
def test_recursion_on_slices(x):
    return pairwise_product(x) + pairwise_product(list(x))


def subtree(x, node):
    return x[node] * (1 + sum(subtree(x, child) ** 2 for child in CHILDREN[node]))


@at(V, 0)
def test_recursion_over_a_graph(x, root):
    return subtree(x, root)


def paths(x, n, memo):
    if n < 2:
        return x[n]
    if n not in memo:
        memo[n] = x[2] * paths(x, n - 1, memo) + x[3] * paths(x, n - 2, memo)
    return memo[n]


@at(V, 40)
def test_recursion_with_a_memo(x, n):
    return paths(0.3 * x, n, {})


@at(0.7, 30)
def test_cached_inner_function(x, steps):
    @functools.cache
    def price(step, ups):
        if step == steps:
            return x * ups**2
        return x * price(step + 1, ups + 1) + (1 - x) * price(step + 1, ups)

    return price(0, 0)


def merge_sort(items):
    if len(items) <= 1:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append(left.pop(0) if left[0] < right[0] else right.pop(0))
    return merged + left + right


@at(V)
def test_recursion_that_returns_lists(x):
    return np.array(merge_sort(list(x))) * W


@at(1.3)
def test_adaptive_recursion_with_a_counter(x):
    calls = 0

    def area(f, a, b):
        nonlocal calls
        calls += 1
        middle = (a + b) / 2
        if abs(f(a) + f(b) - 2 * f(middle)) < 0.01:
            return (b - a) * f(middle)
        return area(f, a, middle) + area(f, middle, b)

    return area(lambda t: math.exp(x * t), 0.0, 1.0) * calls


def scale_from(a, k):
    if k < len(a):
        a[k] *= a[k - 1]
        scale_from(a, k + 1)


@at(V)
def test_recursion_that_writes_an_array(x):
    a = x.copy()
    scale_from(a, 1)
    return a


@numba.njit
def jitted_energy(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += x[i] ** 2
    return total


@numba.vectorize
def jitted_ramp(value):
    return value**2 if value > 0 else 0.0


@functools.lru_cache
def cached_wave(t):
    return math.sin(t)


def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return factor * function(*args, **kwargs)

        return wrapper

    return decorate


@scaled(2.0)
@scaled(3.0)
def decay(t, /, rate=0.5, *, floor=0.0):
    return math.exp(-rate * t) + floor


SLOW_DECAY = functools.partial(decay, rate=0.1)


@at(V)
def test_wrapped_helpers(x):
    inner = scaled(x[0])(functools.partial(decay, floor=x[1]))
    return jitted_energy(x) * cached_wave(x[2]) + inner(x[3]) + SLOW_DECAY(x[0])


@at(V)
def test_vectorized_helpers(x):
    ramp = np.vectorize(lambda value, power: value**power if value > 0 else x[0])
    return ramp(x, 2) + jitted_ramp(x)


@at(V)
def test_loops_with_else(x):
    k = 0
    while k < len(x):
        for j in range(k):
            if x[j] > x[k] > 0:
                break
        else:
            k += 1
            continue
        break
    else:
        return x[0]
    return x[k] * x[j]


@at(V, "fast")
def test_unsupported_code_that_does_not_run(x, method):
    if method == "symbolic":
        import a_package_that_is_not_installed

        return a_package_that_is_not_installed.solve(x)
    if x[0] > 100:

        class Local:
            pass

        return eval("x")
    return x * x


@at(0.7, 2.0, 3.0)
def test_parameters_named_like_generated_code(type, journal, site):
    isinstance, zip, list = type * journal, site, [type]
    for range in (1, 2):
        list.append(isinstance * zip**range)
    return sum(list)
