"""Native code computes Python's values: integers, last bits, memory order and float32 sums."""

import math

import numpy as np
import pytest
from differences import assert_close, differences
from random_programs import load

from adtransform import DifferentiationError, derivative, gradient, value_and_gradient

rng = np.random.default_rng(0)


def natively(function, *args, mode="reverse"):
    """The derivative, which must not have come from Python."""
    slope = derivative(lambda *a: function(*a), mode=mode, backend="numba")
    result = slope(*args)
    assert slope._runners[0].seconds_in_python == 0
    return result


def edges(code):
    limits = np.iinfo(code)
    low, high = limits.min, limits.max
    return np.array([low, high, high - 1, high // 2 + 5, 0, 1, 5, 8, 65, -1 if low else 2], code)


OPERATIONS = [
    *(f"a {sign} b" for sign in ("+", "-", "*", "//", "%", "<", "==", ">=")),
    *("np.fmod(a, b)", "np.sign(a)", "a > -1", "a == 256", "a.astype(np.int8)"),
]
WITHOUT_UINT64 = ["a << b", "a >> b", "a ** (b & 3)"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "codes", ["Bb", *(pytest.param(c, marks=pytest.mark.slow) for c in ("BB", "bb", "qq", "Qq"))]
)
def test_integers_wrap_as_numpys_do(codes):
    a, b = (each.ravel() for each in np.meshgrid(*map(edges, codes)))
    rows = OPERATIONS + WITHOUT_UINT64 * ("Q" not in codes)
    lines = "".join(f"    out[{k}] = {row}\n" for k, row in enumerate(rows))
    f = load(
        f"def f(x, a, b):\n    out = np.zeros(({len(rows)}, len(a)))\n{lines}    return x * out"
    )
    np.testing.assert_array_equal(natively(f, 1.0, a, b, mode="forward"), f(1.0, a, b))


LEAST, HUGE = np.array([-(2**63), 2**63 - 1]), np.array([2**64 - 1], np.uint64)


def counted(x, start):
    total = 0.0
    for i in range(start * start, start * start + 2):
        total += x * (i * 64)
    return total


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda x, a: x * -int(a[0]), LEAST),
        (lambda x, a: x * (int(a[1]) + 1), LEAST),
        (lambda x, a: x * int(a[0]), HUGE),
        (lambda x, a: x * np.sum(a[: a[0]] > 0), HUGE),
        (lambda x, a: x * np.max(a), np.array([-128], np.int8)),
        (lambda x, n: x * (n * n + 1 > float(n * n)), 2**30),
        (counted, 2**30),
    ],
)
def test_integers_at_the_edge_of_their_range(function, data):
    assert derivative(function, backend="numba")(1.0, data) == function(1.0, data)


def ties(function):
    """Its slope counts the places at which `function` gives just what it gave Python."""

    def in_a_loop(x, data, expected):
        total = 0.0
        for i in range(len(data)):
            if function(data[i]) == expected[i]:
                total += x
        return total

    return in_a_loop


NUMBERS, ROWS = rng.uniform(0.1, 3, 20_000), rng.normal(size=(50, 300))
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda v: float(v) ** 2 + v**3 + v**0.5 + v**-2 + 2.0**v, NUMBERS),
        (lambda v: np.sum(np.exp(v) * np.tanh(v)) + v @ v, ROWS),
        *(
            pytest.param(*each, marks=SLOW)
            for each in [
                (lambda v: v**2, NUMBERS),
                (lambda v: math.exp(v) + math.log(v) * math.sin(v) + math.tanh(v), NUMBERS),
                (lambda v: np.log(v) + np.cos(v) + np.arctan2(v, 0.3) + np.log1p(v), NUMBERS),
                (lambda v: np.sum(v**3) + np.mean(v**2) + v @ v, ROWS[:, :3].copy()),
                (lambda v: np.sum(np.abs(v) ** 1.5 + 2.0**v + np.arctan2(v, v * v)), ROWS),
                (lambda v: np.sum(v), ROWS[:, :12].copy()),
                (lambda v: np.sum(np.sin(v)) + v @ v, ROWS.astype(np.float32)),
                (lambda m: np.sum(m, axis=1)[1] + np.sum(m, axis=0)[2], ROWS.reshape(25, 20, 30)),
                (lambda m: (m @ m[0])[1] + (m @ m)[0, 1], ROWS[:, :9].reshape(50, 3, 3)),
            ]
        ),
    ],
)
def test_what_decides_a_branch_is_pythons_to_the_last_bit(function, data):
    expected = np.array([function(item) for item in data])
    assert natively(ties(function), 1.0, data, expected) == len(data)


def test_the_reverse_sweep_decides_as_the_forward_one_did():
    def f(x, a, b, levels):
        state = 0.0
        for i in range(len(a)):
            state = 0.5 * state + np.where(np.exp(a[i]) * b[i] + a[i] == levels[i], x[i], 0.0)
        return state

    a, b = rng.normal(size=(2, 40))
    got = natively(f, np.ones(40), a, b, np.exp(a) * b + a)
    np.testing.assert_array_equal(got, 0.5 ** np.arange(40)[::-1])


def zeroes_its_square(m):
    square = m * m
    square.ravel()[0] = 0.0
    return np.sum(square)


def test_a_result_that_keeps_its_operands_order():
    slope, m = gradient(zeroes_its_square, backend="numba"), np.arange(1.0, 7).reshape(2, 3)
    assert slope(m).tolist() == [[0, 4, 6], [8, 10, 12]]
    assert slope(np.asfortranarray(m)).tolist() == [[2, 4, 6], [8, 10, 12]]


@pytest.mark.parametrize("make", [lambda m: m.T * 2, lambda m: m[:, [0, 1]], lambda m: m.copy("F")])
def test_an_order_that_native_code_does_not_follow_is_refused(make):
    with pytest.raises(DifferentiationError, match="layout in memory"):
        gradient(lambda m: zeroes_its_square(make(m)), backend="numba")(np.ones((3, 3)))


def writes_through_every_other(x):
    y = x * x
    y[::2].reshape(2, -1)[1, 0] = 0.0
    y[1::2].ravel()[0] = 0.0
    return np.sum(y)


@pytest.mark.parametrize("length", [8, pytest.param(40, marks=SLOW)])
def test_a_strided_vector_is_reshaped_in_place_and_ravelled_into_a_copy(length):
    want = np.where(np.arange(length) == length // 2, 0.0, 2.0)
    assert_close(natively(writes_through_every_other, np.ones(length)), want)


def onto_itself(x, order):
    y, places = x * x, order.copy()
    y[::-1] = y
    y[order] = y
    places[places] = np.arange(len(x))
    return np.sum(y * places)


def test_a_store_reads_its_value_and_its_index_first():
    args = rng.normal(size=20), rng.permutation(20)
    assert_close(natively(onto_itself, *args, mode="forward"), differences(onto_itself, args))


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    array.flags.writeable = False
    return array


def weighted(w, m):
    return np.sum(np.sin(m @ w)) + np.sum(m * m * w)


@pytest.mark.parametrize(
    "odd",
    [
        unaligned,
        read_only,
        np.asfortranarray,
        lambda m: np.broadcast_to(m[0], m.shape),
        lambda m: m[::-2, ::-1],
        lambda m: m[:0],
        lambda m: m[:: 2**32],
    ],
)
def test_arrays_of_any_layout(odd):
    m, w = odd(ROWS[:, :20].copy()), ROWS[0, :20]
    assert_close(gradient(weighted, backend="numba")(w, m), np.cos(m @ w) @ m + (m * m).sum(0))


def test_a_byte_swapped_array_is_left_to_numpy():
    m = np.ones((2, 2), np.dtype(float).newbyteorder())
    with pytest.raises(DifferentiationError, match="byte-swapped float64"):
        gradient(weighted, backend="numba")(np.zeros(2), m)
    assert gradient(weighted)(np.zeros(2), m).tolist() == [4, 4]


def test_numbers_keep_their_numpy_types():
    both = value_and_gradient(lambda x, n: x * (n * n) + np.i0(x), backend="numba")
    assert [*map(type, both(np.float32(1.5), np.int16(30)))] == [np.float32] * 2


COUNT = 2_000_000
TENTHS = np.full((COUNT, 2), 0.1, np.float32)


def by_elements(w, data):
    total = np.float32(0)
    for i in range(len(data)):
        total += w[0] * data[i, 0] + w[1] * data[i, 1]
    return total


def by_rows(w, data):
    total = np.zeros(2, np.float32)
    for row in data:
        total += w * row
    return np.sum(total)


def by_chosen_places(w, data):
    total = np.float32(0)
    for i in range(2 * len(data)):
        if data[i // 2, 0] > 0:
            total = total + w[i % 2] * data[i // 2, 1]
    return total


@pytest.mark.parametrize("mode", ["reverse", pytest.param("forward", marks=SLOW)])
@pytest.mark.parametrize(
    "function",
    [
        lambda w, data: np.sum(w * data),
        by_chosen_places,
        *(
            pytest.param(each, marks=SLOW)
            for each in [
                by_elements,
                by_rows,
                lambda w, data: np.sum(data @ w),
                lambda w, data: np.sum(np.sum(w * data, axis=0)),
                lambda w, data: np.sum(w[np.arange(data.size) % 2] * data.ravel()),
            ]
        ),
    ],
)
def test_generated_sums_of_float32_do_not_drift(function, mode):
    got = natively(function, np.ones(2, np.float32), TENTHS, mode=mode)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, COUNT * 0.1, rtol=1e-6)
