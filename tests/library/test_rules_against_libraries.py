"""A rule gives its function's value, dtype, shape, sharing and exception, or refuses."""

import numpy as np
import pytest
from agreement import M, V, assert_agrees
from differences import assert_close
from library_calls import ORDERS, after_writes, judged, sampled_calls, verdicts
from scipy import fft, linalg, signal, sparse

from adtransform import DifferentiationError, gradient, jacobian, jvp
from adtransform.library.numpy.memory_order import KEEP_ORDER

CALLS = sampled_calls()
SQUARE = np.array([[4.0, 1.2, 0.3], [0.7, 3.0, -0.6], [0.2, 0.5, 5.0]])

# Where a rule is known to differ. It raises on a degenerate argument that the library takes, or
# the reverse; or it has another precision, or NaN in other places among infinities.
KNOWN = {
    **dict.fromkeys(
        ("convolve2d", "correlate2d", "lstsq", "norm", "pinv", "qr", "svd"), ("empty",)
    ),
    **dict.fromkeys(("correlate", "lagval", "matrix_power"), ("infinity",)),
    **dict.fromkeys(("cho_solve", "cho_solve_banded", "lu", "lu_factor"), ("zeros",)),
    **dict.fromkeys(("fftshift", "tensorinv"), ("no axes",)),
    "cov": ("empty", "dtype=<class 'numpy.float32'>"),
    "einsum": ("empty", "infinity", "one column", "one row"),
    "gradient": ("int64",),
    "logm": ("float32",),
    "lu_solve": ("empty", "one column", "one row", "zeros"),
    "solve_continuous_lyapunov": ("bool",),
    "solve_discrete_lyapunov": ("int8",),
    "solve_sylvester": ("bool", "empty"),
    "where": ("sharing",),  # of numbers it gives a number, not an array with no axes
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_awkward_arguments_and_options(name):
    known = KNOWN.get(name.rpartition(".")[2], ())
    found = [pair for call in CALLS[name] for pair in verdicts(call) if pair[0] not in known]
    assert [pair for pair in found if pair[1] not in (None, "refused")] == []


@pytest.mark.parametrize("name", [name for name in CALLS if CALLS[name][0].function in KEEP_ORDER])
@pytest.mark.slow
def test_rules_that_promise_an_order_keep_it(name):
    calls = [call.mapped(change) for call in CALLS[name] for change in ORDERS.values()]
    assert {judged(call, after_writes) for call in calls} - {"refused"} == {None}


def written_through_ravel(make):
    def function(m):
        made = make(m)
        made.ravel()[1] = 0.0
        return made * made

    return function


@pytest.mark.parametrize(
    "make",
    [
        lambda m: np.zeros((2, 3), order="f") + m.copy("f"),
        lambda m: np.outer(m[0], m[1]),
        lambda m: np.dot(m.T, m),
        lambda m: np.exp(-(m[:, None] * m).sum(-1)),
        lambda m: np.vstack([m.T, m.T]),
        lambda m: np.take(m, [0, 2], axis=1).copy(),
    ],
)
def test_a_write_through_ravel_lands_as_in_numpy(make):
    assert_agrees(written_through_ravel(make), (M,))


@pytest.mark.parametrize(
    "make",
    [
        lambda m: m.take([0, 2], axis=1),
        lambda m: 2 * np.cross(m.T, m.T**2, axis=0),
        lambda m: np.take(m, [0, 2], axis=1)[0],
        lambda m: np.zeros_like(m.T, shape=(2, 3)) + m[0],
        lambda m: linalg.pinv(m) if m[0, 0] > 0 else m.T,
    ],
)
def test_a_write_that_depends_on_a_rules_order_is_refused(make):
    with pytest.raises(DifferentiationError, match=r"view or a copy(.|\n)*made.ravel"):
        jacobian(written_through_ravel(make))(M)


def test_a_reshape_that_no_write_can_tell_from_a_copy_is_allowed():
    def function(m):
        tiled = np.take(m, [0, 2], axis=1)
        size = tiled.ravel() @ tiled.ravel()
        tiled[0] *= size
        flat = np.take(tiled, [1, 0], axis=1).ravel()
        flat[0] = size
        return flat

    assert_agrees(function, (M,))


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda b: linalg.solve_triangular(SQUARE, b[:3], overwrite_b=True),
        lambda b: fft.dct(b, overwrite_x=True),
    ],
)
def test_an_argument_that_may_have_been_overwritten_is_not_read(overwrite):
    def in_place(x):
        b = x * x
        overwrite(b)
        return b

    with pytest.raises(DifferentiationError, match="may overwrite this argument"):
        jacobian(in_place)(V)


def test_an_argument_that_is_not_needed_again_may_be_overwritten():
    def steps(x, count):
        b = x[:3] ** 2
        for _ in range(count):
            b = linalg.solve(SQUARE, b, overwrite_b=True)
        return b

    assert_agrees(steps, (V, 3))


BYTES = np.array([200, 100, 3, 250], np.uint8)


def into_out(x):
    product, square = np.zeros(3), np.zeros((3, 3))
    np.dot(SQUARE, x[:3], product)
    np.outer(product, x[1:], out=square)
    return np.matmul(square, x[:3], product) + product


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.tile(x, 100).take(BYTES, mode="wrap") * np.tile(x, 100).flat[BYTES[0]],
        lambda x: np.insert(np.tile(x, 100), BYTES[0], x)[::50],
        lambda x: np.diagonal(np.outer(x, x), np.uint8(1)),
        lambda x: np.var(np.tile(x, 100), ddof=np.uint8(1)),
        lambda x: x[np.unravel_index([1, 2], (2, 3), order="f")[0]] ** 2,
        lambda x: linalg.cho_factor(SQUARE + np.outer(x[:3], x[1:]) / 9)[0],
        lambda x: linalg.qr(np.outer(x, x)[:, :2] + np.eye(4, 2))[0],
        into_out,
    ],
)
def test_small_integers_options_and_outputs(function):
    assert_agrees(function, (V,))


@pytest.mark.parametrize(
    ("scalar", "is_refused"),
    [
        (lambda y: 3 * y if y > 0 else 0, False),
        (lambda y: int(y > 0) + int(3 * y), False),
        (lambda y: 1 if y > 0 else 3 * y, True),
        (lambda y: y > 0 or 3 * y, True),
    ],
)
def test_vectorize_gives_every_result_the_type_of_the_first(scalar, is_refused):
    def function(x):
        return np.vectorize(scalar)(x) * x

    try:
        assert_agrees(function, (V,))
    except DifferentiationError as error:
        assert is_refused and "otypes" in str(error)


@pytest.mark.parametrize("eigvals", [np.linalg.eigvals, linalg.eigvals])
def test_eigenvalues_of_a_large_matrix_come_in_the_librarys_order(eigvals):
    matrix = np.random.default_rng(0).normal(size=(160, 160))
    values, slopes = jvp(lambda s: eigvals(s * matrix).real, backend="numpy")(1.3, 1.0)
    assert_close(values, eigvals(1.3 * matrix).real)
    assert_close(slopes, values / 1.3)


def test_a_stack_that_is_assumed_positive_must_be():
    def solved(shift):
        return linalg.solve(np.stack([SQUARE, SQUARE - shift * np.eye(3)]), V[:3], assume_a="pos")

    with pytest.raises(np.linalg.LinAlgError):
        jacobian(solved)(4.5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sparse.coo_array(SQUARE[:1]) @ x[:3],
        lambda x: sparse.coo_array(V) @ x,
        lambda x: np.nanstd(x[None], 1, out=np.zeros(1)),
        lambda x: signal.correlate2d(1j * x.reshape(2, 2), SQUARE, "valid").imag,
    ],
)
def test_forms_that_a_rule_would_get_wrong_are_refused(function):
    with pytest.raises(DifferentiationError, match="test_rules_against_libraries"):
        jacobian(function)(V)


ROWS = 1_000_000
TENTHS = np.full((ROWS, 2), 0.1, np.float32)
GROUPS = np.arange(2 * ROWS).reshape(ROWS, 2) % 2


@pytest.mark.parametrize(
    "spread",
    [
        lambda w: w,
        lambda w: w[None],
        lambda w: np.atleast_2d(w)[: len(w) - 1],
        lambda w: w[GROUPS],
        lambda w: np.tile(w, (ROWS, 1)),
        lambda w: np.cumsum(np.pad(w[None], ((0, ROWS - 1), (0, 0))), axis=0),
    ],
)
def test_generated_sums_over_float32_do_not_drift(spread):
    slopes = gradient(lambda w: np.sum(spread(w) * TENTHS), backend="numpy")(np.ones(2, np.float32))
    assert slopes.dtype == np.float32
    np.testing.assert_allclose(slopes, 0.1 * ROWS, rtol=1e-6)
