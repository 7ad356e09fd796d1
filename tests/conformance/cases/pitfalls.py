"""Ordinary programs on which differentiation tools are known to go wrong.

Where the derivative is a matter of convention, these cases ask for the following:
abs and norm have slope 0 at 0; NumPy's maxima and minima share a tie equally; the builtin max and
min follow the operand Python returns; a value that does not reach the result contributes nothing,
even if it is NaN or infinite; an integer argument is differentiated as a real number.
"""

import functools
import math
import types

import numpy as np
from kit import case
from scipy import special

VECTOR = np.array([0.7, -1.3, 2.1, 0.4])
WEIGHTS = np.array([1.5, -0.5, 2.0, 3.0])
MATRIX = np.array([[0.5, -1.2, 0.8], [1.7, 0.3, -0.6]])


# Aliasing and mutation


@case(VECTOR, native=True)
def alias_updated_in_place(x):
    """After b = a, an in-place update of b changes a too."""
    a = np.sin(x)
    b = a
    b += x * x
    return np.sum(a * x)


@case(MATRIX, native=True)
def write_through_views(x):
    """Stores into a transpose and into a slice land in the array they view."""
    a = x * x
    flipped = a.T
    row = a[1]
    flipped[2, 1] = flipped[0, 0] * x[1, 1]
    row *= x[0]
    return np.sum(a * a)


@case(VECTOR, native=True)
def overlapping_slices(x):
    """NumPy reads the whole right side before writing; an element-wise loop does not."""
    a = x * x
    a[1:] = a[:-1]
    a[1:] += a[:-1]
    return a * x


def add_product(target, source, factor):
    for i in range(len(target)):
        target[i] += factor * source[i - 1] * source[i]


@case(VECTOR, native=True)
def helper_mutates_argument(x):
    """A call that returns nothing still carries a derivative, through its argument."""
    total = np.ones(4)
    add_product(total, x, 0.5)
    return np.sum(total * total)


@case(VECTOR, native=True)
def helper_given_one_array_twice(x):
    """The helper's two parameters are the same array, so its writes feed its reads."""
    a = x.copy()
    add_product(a, a, 0.5)
    return a


@case(VECTOR)
def list_holds_array_twice(x):
    """Updating one entry of the list updates the other."""
    pair = [x * 2.0] * 2
    pair[0] *= x
    return np.dot(pair[0], pair[1])


@case(VECTOR)
def out_is_an_operand(x):
    """out= overwrites an operand whose old value the derivative needs."""
    a = x + 1.0
    np.multiply(a, x, out=a)
    np.sin(a, out=a)
    return a


@case(VECTOR, native=True)
def mutates_its_input(x):
    """The derivative is with respect to the values on entry."""
    for i in range(1, len(x)):
        x[i] = x[i] * x[i - 1]
    x[0] = 5.0
    return np.sum(x * x)


@case(VECTOR, WEIGHTS, native=True)
def other_argument_used_as_scratch(x, work):
    """An argument that is not differentiated comes to hold values that are."""
    work[1:] = work[1:] * x[:-1]
    work[0] += work[3] * x[3]
    return np.dot(work, work)


@case(1.3)
def plus_equals_by_type(x):
    """+= rebinds a float, updates an array and extends a list."""
    number, array, items = x * x, np.full(2, x), [x]
    old_number, old_array, old_items = number, array, items
    number += x
    array += x * x
    items += [x**3]
    return number * old_number + old_array[1] + sum(old_items)


@case(MATRIX, native=True)
def ravel_views_flatten_copies(x):
    """Writes through ravel and reshape reach the array; writes through flatten do not."""
    a = x * 1.5
    view, shaped, copied = a.ravel(), a.reshape((3, 2)), a.flatten()
    view[1] *= x[0, 0]
    shaped[2, 0] *= x[0, 2]
    copied[3] *= x[1, 2]
    return np.sum(a * a) + np.sum(copied)


@case(VECTOR, native=True)
def constant_overwritten_after_use(x):
    """The factor has no derivative, yet its earlier contents are needed."""
    factor = np.ones(4)
    total = 0.0
    for step in range(3):
        total += np.sum(factor * x)
        factor[step] = step + 2.0
    return total


@case(VECTOR, native=True)
def index_array_changed_after_use(x):
    """The derivative belongs to the positions the index held when it was used."""
    index = np.array([0, 2])
    first = x[index]
    index += 1
    return np.sum(first * first * x[index])


# Repeated indices


@case(VECTOR, native=True)
def repeated_index_read(x):
    """An entry read three times collects three contributions."""
    return np.sum(x[np.array([2, 0, 2, 2])] ** 2 * WEIGHTS)


@case(VECTOR, native=True)
def repeated_index_assignment(x):
    """Only the last value stored at a position survives."""
    a = np.ones(3)
    a[np.array([1, 0, 1, 1])] = x * x
    return a


@case(VECTOR)
def repeated_index_plus_equals(x):
    """a[index] += v adds once per position, unlike np.add.at."""
    a = x[:3] * 2.0
    a[np.array([0, 2, 0, 2])] += x * x
    return a


# Variables, loops and names


@case(1.3, native=True)
def name_changes_shape(x):
    """One name is in turn an int, a float, a vector, a matrix and a float."""
    v = 2
    v = v * x
    v = v * WEIGHTS
    v = np.outer(v, np.sin(v))
    v = np.sum(v)
    return v * x


@case(1.3, 0, native=True)
def zero_trip_loop(x, n):
    """Loops that never run must leave the values around them alone."""
    y = x * x
    for _ in range(n):
        y = np.sin(y) * x
    while n > 0:
        y *= y
        n -= 1
    return y * x


@case(VECTOR, 3, native=True)
def loop_variable_and_bound_changed(x, n):
    """Changing i or n does not steer the loop, and i outlives it."""
    total = 1.0
    for i in range(n):
        total *= x[i]
        i += 1
        n -= 1
        total += x[i] * n
    return total * x[i]


@case(VECTOR, native=True)
def overwritten_in_loop_with_continue(x):
    """Each pass needs its own divisor, and the code after the loop needs the final value."""
    value = 1.0
    for i in range(len(x)):
        if x[i] < 0.0:
            continue
        value = (value + x[i]) / (i + value * x[i] * x[i])
    return math.sqrt(value) * x[1]


@case(1.3, 0.6, native=True)
def generated_names_taken(x, d_x):
    """The user's names are the ones a generator would pick."""
    _t0 = x * d_x
    _d_x = math.sin(_t0)
    tape = _d_x * x
    result = 0.0
    for _i in range(2):
        d_result = tape * _t0
        result += d_result * result + x
    return result


@case(1.3, 2.0, 3, native=True)
def modules_and_builtins_shadowed(x, np, len):
    """Generated code cannot count on np, math or any builtin keeping its meaning."""
    math = x**np
    sum = 0.0
    for reversed in range(len):
        float = np**x
        sum = sum * x + math * float + reversed
    return sum


@case(1.3)
def late_binding_closures(x):
    """Every closure sees the last k and the latest scale."""
    scale = x
    terms = []
    for k in range(1, 4):
        terms.append(lambda t: scale * t**k)
    scale = x * x
    return terms[0](x) + terms[1](2.0)


# Side effects that must happen once


@case(VECTOR)
def random_draws_made_once(x):
    """Drawing again for the derivative would give other numbers."""
    rng = np.random.default_rng(7)
    total = 0.0
    for _ in range(3):
        total += np.sum(np.sin(x * rng.normal(size=4))) * rng.uniform()
    return total


@case(VECTOR)
def iterator_advanced_once(x):
    """The subscript of an augmented assignment is evaluated once, before the right side."""
    counter = iter(range(4))
    a = x.copy()
    a[next(counter)] *= x[next(counter)]
    return a[0] * x[next(counter)] ** next(counter)


# Shapes, layouts and types


@case(np.array([[0.5], [-1.2]]), MATRIX, native=True)
def size_one_axes(column, m):
    """Broadcasting stretches axes of length 1, and the derivative must fold them back."""
    return np.sum(np.sin(column * m)) + np.sum((column - column.T) ** 2 * column[0])


@case(np.array(1.3), np.zeros((0, 3)))
def zero_d_and_empty(x, nothing):
    """A 0-d input has a 0-d derivative; empty sums and products are constants."""
    return np.sum(x * nothing) + np.prod(x + nothing) * x[()] * x


@case(np.asfortranarray(MATRIX), native=True)
def fortran_order_input(x):
    """ravel follows index order, not memory order, and here it makes a copy."""
    flat = x.ravel()
    return np.sum(flat * flat * np.arange(6.0))


@case(np.linspace(0.2, 2.4, 12).reshape(2, 3, 2).transpose(1, 0, 2))
def strided_input(x):
    """The input is contiguous in neither order, so reshaping its derivative gives no view."""
    return np.sum(x.reshape(6, 2)[::-2] ** 3) + x.reshape(-1)[3] * x[2, 0, 1]


@case(3, native=True)
def int_argument(x):
    """An integer point must not give an integer, or zero, derivative."""
    return x / 4 + 1 / x + x * x


@case(VECTOR.astype(np.float32), native=True, rtol=1e-4)
def float32_input(x):
    """Single and double precision meet in one accumulator."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i - 1] * WEIGHTS[i]
    return total + np.sum(np.tanh(x))


@case(1.3, native=True)
def int_buffer_truncates(x):
    """A store into an integer array rounds, so no derivative passes through it."""
    buffer = np.array([0, 0])
    buffer[0] = 3.0 * x
    buffer[1] = x * x
    return (buffer[0] + buffer[1]) * x


# Singular points and extreme values


@case(0.0, 4, expect=5.0, native=True)
def powers_at_zero(x, n):
    """Neither n * x**(n - 1) nor n * x**n / x is safe at zero."""
    total = x**2 + x**0 + 3.0 * x**1 + x**1.5
    for k in range(n):
        total += (k + 1) * x**k
    return total


@case(-2.0, 3.0, expect=8.0, native=True)
def negative_base(x, p):
    """The exponent is not differentiated, so the log of the base must stay out of it."""
    return x**p + x**2.0


@case(2.5, 0.0, expect=0.0, native=True)
def zero_base(y, base):
    """0**y is constant for positive y, though log(0) is not finite."""
    return base**y + 0.0**y


@case(np.array([-1.0, 0.0, 4.0]), expect=np.array([2.0, 2.0, 0.4375]), native=True)
def where_guards_the_domain(x):
    """The branch np.where discards is NaN or infinite."""
    return np.sum(np.where(x > 1.0, np.sqrt(x) + np.log(x) + 1.0 / x, 2.0 * x))


@case(3.0, expect=6.0, native=True)
def unused_nan(x):
    """A NaN that is computed and then ignored must not reach the derivative."""
    angle = np.arccos(x)
    if x < 1.0:
        return angle
    return x * x


@case(np.array([0.0, 3.0, 0.0]), expect=np.zeros(3), native=True)
@case(np.array([2.0, 0.0, 5.0]), expect=np.array([0.0, 10.0, 0.0]), native=True)
def product_with_zeros(x):
    """prod(x) / x fails with one zero, and its usual repair fails with two."""
    return np.prod(x)


@case(np.zeros(2), expect=np.array([3.0, 0.0]), native=True)
def abs_and_norm_at_zero(x):
    """The slope at the tip is 0, not NaN or 1."""
    return abs(x[0]) + np.sum(np.abs(x)) + np.linalg.norm(x) + 3.0 * x[0]


@case(np.array([2.0, 1.0, 2.0]), expect=np.array([0.5, 5.0, 0.5]), native=True)
def numpy_ties_are_shared(x):
    """Tied operands of np.max and np.maximum get equal shares that add up to one."""
    return np.max(x) + 10.0 * np.maximum(x[1], 1.0)


@case(np.array([2.0, 2.0]), expect=np.array([1.0, 10.0]), native=True)
def builtin_ties_follow_python(x):
    """The builtin max and min return the first of equal operands."""
    return max(x[0], x[1]) + 10.0 * min(x[1], x[0])


@case(np.array([-800.0, 0.0, 800.0]), expect=np.array([0.0, 1.75, 1.0]))
def saturated_activations(x):
    """Formulas written with exp or cosh overflow where the slope is plainly 0 or 1."""
    return np.sum(np.tanh(x) + np.logaddexp(0.0, x) + special.expit(x))


@case(np.array([3e200, 4e200]), expect=np.array([0.6, 0.8]), native=True)
def hypot_of_huge_values(x):
    """Squaring the operands overflows."""
    return np.hypot(x[0], x[1])


@case(np.array([3e-200, 4e-200]), expect=np.array([4.1e199, -3.075e199]), native=True)
def angle_and_ratio_of_tiny_values(x):
    """Squaring the denominator underflows."""
    return np.arctan2(x[0], x[1]) + x[0] / x[1]


@case(np.array([0.0, 1.0]), expect=np.array([0.0, -1.0]))
def sinc_at_zero(x):
    """sinc is smooth at zero, where the quotient rule gives 0 / 0."""
    return np.sum(np.sinc(x))


# Folding and printing of expressions


@case(1.3, 2, native=True)
def parentheses_matter(x, k):
    """Each term changes if its parentheses are lost, or gained, in generated source."""
    a, b, c = x * x, math.sin(x), x**3
    return (-2.0) ** k * x + (a - (b - c)) * -(x**2) + (-x) ** 2 + -(x**2) * b + a / (b * c)


@case(-1.3, -7, native=True)
def division_and_remainder(x, n):
    """/ is true division, // rounds down and % takes the sign of the divisor."""
    return x * (1 / 2) + x * x * (n // 2) + x**3 * (n % 3) + (x % 1.0) ** 2 + x * (x // 1.0)


# Values that leave by another route: the right answer or a refusal, never a silent zero


@case(VECTOR)
def through_python_numbers(x):
    """float(), item(), tolist() and math functions all pass the derivative on."""
    return float(x[0]) ** 2 + x[1].item() ** 3 + x.tolist()[2] ** 2 + math.exp(np.array(x[3]))


PENDING = []


def remember(value):
    PENDING.append(value)


@case(1.3, may_refuse=True)
def through_a_global_list(x):
    """The value goes out through one function's side effect and comes back in another."""
    remember(x * x)
    return PENDING.pop() * x


@case(1.3, may_refuse=True)
def through_an_attribute(x):
    """The value is stored under one name for the object and read under another."""
    state = types.SimpleNamespace(energy=0.0)
    same = state
    same.energy = x * x
    return state.energy * x


@case(1.3, may_refuse=True)
def compiled_function_without_a_rule(x):
    """A function with neither source nor rule is not a constant."""
    return special.struve(1.0, x) + x


# Finding the right source


def squared(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) ** 2

    return wrapper


@squared
def wave(x):
    return math.sin(x)


@case(1.3)
def wrapper_changes_the_result(x):
    """inspect.getsource follows __wrapped__ and so skips the wrapper."""
    return wave(x) * x


@functools.lru_cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case(1.3)
def cached_helper_of_constants(x):
    """A call that needs no derivative needs no source either."""
    return fibonacci(10) * x ** fibonacci(4)


RISE, FALL = (lambda t: t * t * t), (lambda t: 1.0 / t)


@case(1.3)
def two_lambdas_on_one_line(x):
    """A line number and a signature do not identify a lambda."""
    return RISE(x) + 2.0 * FALL(x)


# Where compiled code departs from Python


@case(VECTOR, -2, native=True)
def negative_indices(x, k):
    """Negative indices wrap around, and slices are clipped to the array."""
    total = np.sum(x[k:99] ** 2) + np.sum(x[-99:k])
    for i in range(len(x)):
        total += x[i + k] * x[i] * (i + 1)
    return total


@case(VECTOR, 5, raises=IndexError, native=True)
def index_out_of_range(x, n):
    """Reading past the end is an error, not whatever lies there."""
    total = 0.0
    for i in range(n):
        total += x[i] * x[i]
    return total


@case(15.0, 30)
def factorial_beyond_64_bits(x, n):
    """Python's integers keep growing after 20!; machine integers wrap."""
    total, factorial = 1.0, 1
    for k in range(1, n):
        factorial *= k
        total += x**k / factorial
    return total


@case(1.3, 4)
def int_to_a_negative_power(x, n):
    """2 ** -k is a fraction in Python and zero in integer arithmetic."""
    total = 0.0
    for k in range(n):
        total += 2**-k * x**k
    return total


@case(1.3, 0.0, raises=ZeroDivisionError, native=True)
def float_division_by_zero(x, y):
    """Python floats raise here; they do not give infinity."""
    return x / y


@case(-1.3, raises=ValueError, native=True)
def math_domain_error(x):
    """The derivative 1 / x exists here, but the function does not."""
    return math.log(x)


@case(VECTOR, np.ones(3), raises=ValueError, native=True)
def shape_mismatch(x, y):
    """A fused loop must not quietly stop at the shorter array."""
    return np.sum(x * y)
