"""Matrix products: which of them reach BLAS, in how many calls, and what is left of idle ones."""

import re

import numpy as np
import pytest
from differences import assert_close
from targets import loops_of, through_numba

from adtransform import gradient, value_and_gradient

SLOW = pytest.mark.slow


def random(*shape, dtype=float):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def lowered_source(function, *args):
    """After checking native code against the NumPy code."""
    native, plain = (value_and_gradient(function, backend=b) for b in ("numba", "numpy"))
    is_single = args[0].dtype == np.float32
    for got, expected in zip(native(*args), plain(*args)):
        assert got.dtype == expected.dtype
        tolerance = (1e-5 if is_single else 1e-12) * np.max(np.abs(expected))
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)
    return loops_of(native._runners[0].program)


def depths_of_products(source):
    """How many loops are around each call of BLAS."""
    return [
        len(indent) // 4 - 1 for indent in re.findall(r"^( *)numpy_gufunc\('matmul", source, re.M)
    ]


@pytest.mark.parametrize(
    "product",
    [
        lambda t, m: t[:, :, None, :] @ m,
        *(
            pytest.param(each, marks=SLOW)
            for each in [
                lambda t, m: t @ m,
                lambda t, m: t[:, 1:] @ m[None],
                lambda t, m: t[::-1, 2, None] @ m,
                lambda t, m: t[:, 2, None] @ m[:, 1, None],
                lambda t, m: t.transpose(1, 0, 2) @ m,
                lambda t, m: m.T @ t[..., None],
                lambda t, m: t[:, :0] @ m + 1,
            ]
        ),
    ],
)
def test_a_stack_times_one_matrix_is_one_product_for_each_block(product, monkeypatch):
    def depths():
        source = lowered_source(
            lambda t, m: np.sum(np.sin(product(t, m))), random(5, 6, 7), random(7, 8)
        )
        return set(depths_of_products(source))

    assert depths() in ({0}, {1})
    monkeypatch.setenv("ADTRANSFORM_OFF", "blocking")
    assert depths() == {0}


@SLOW
def test_only_the_axes_that_share_a_matrix_are_merged(monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_OFF", "blocking")
    source = lowered_source(
        lambda t, m: np.sum(np.sin(t @ m[:, None])), random(5, 6, 9, 7), random(5, 7, 8)
    )
    assert depths_of_products(source)[0] == 1


def test_a_stack_that_decides_keeps_numpys_order():
    def matching(x, t, m, expected):
        return x * np.sum(t[:, :, None] @ m == expected)

    t, m = random(5, 6, 70), random(70, 8)
    assert gradient(matching, backend="numba")(1.0, t, m, t[:, :, None] @ m) == 5 * 6 * 8


@pytest.mark.parametrize("for_numba", [False, pytest.param(True, marks=SLOW)])
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("f", "F"),
        *(pytest.param(*pair, marks=SLOW) for pair in ["ff", "dD", "fd", "dl", "f?"]),
    ],
)
def test_every_inexact_product_goes_to_blas(own, other, for_numba, monkeypatch):
    if for_numba:
        through_numba(monkeypatch)
    m = (3 * random(7, 8) + (1j * random(8, 7).T if other in "FD" else 0)).astype(other)
    source = lowered_source(lambda a, m: np.sum(np.abs(a @ m) ** 2), random(6, 7, dtype=own), m)
    assert len(depths_of_products(source)) >= 2


@pytest.mark.parametrize("shape", [(6, 5), pytest.param((6,), marks=SLOW)])
def test_long_products_of_float32_derivatives_do_not_drift(shape):
    tenths = np.full((1_000_003, 6), 0.1, np.float32)
    derivative = gradient(lambda w, data: np.sum(data @ w), backend="numba")
    for data in (tenths, tenths[:100]):
        got = derivative(np.ones(shape, np.float32), data)
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, 0.1 * len(data), rtol=1e-5)


def chained(x, a, b):
    return np.sum(x) + np.sum((a @ b) @ b)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_an_idle_product_costs_only_its_check(backend):
    derivative = gradient(chained, backend=backend)
    for stack in (3, 1):
        assert_close(derivative(np.ones(2), random(3, 6, 7), random(stack, 7, 7)), np.ones(2))
    assert " @ " not in re.sub("#.*", "", derivative.source(np.ones(2), *[random(3, 7, 7)] * 2))
    for shape in [(3, 8, 8), (3, 7, 8), (2, 7, 7)]:
        with pytest.raises(ValueError, match="matmul"):
            derivative(np.ones(2), random(3, 6, 7), random(*shape))


def test_an_idle_product_still_overflows_where_that_is_an_error():
    def strict(x, a):
        with np.errstate(over="raise"):
            return np.sum(x) + np.sum(a @ a.T)

    with pytest.raises(FloatingPointError):
        gradient(strict)(np.ones(2), np.full((3, 3), 1e200))


def test_axes_of_length_one_cost_no_copies(monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_OFF", "blocking")  # which adds a loop of its own

    def by_rows(t, m, w):
        return np.sum(w * (t[:, :, None] @ m)[:, :, 0])

    derivative, t, m, w = (
        gradient(by_rows, backend="numpy"),
        random(5, 6, 7),
        random(7, 8),
        random(5, 6, 8),
    )
    assert_close(derivative(t, m, w), w @ m.T)
    assert not re.search("zeros|copy", derivative.source(t, m, w))
    natively = gradient(by_rows, backend="numba")
    assert_close(natively(t, m, w), w @ m.T)
    assert "for " not in loops_of(natively._runners[0].program)


@pytest.mark.parametrize("stack", [(), (3,)])
def test_the_gradient_of_a_transposed_factor_is_made_by_rows(stack):
    derivative = gradient(lambda w, x: np.sum(np.sin(x @ w.mT)), backend="numpy")
    w, x = random(*stack, 6, 7), random(*stack, 5, 7)
    assert_close(derivative(w, x), np.cos(x @ w.mT).mT @ x)
    assert derivative(w, x).flags.c_contiguous and "copy" not in derivative.source(w, x)


def test_outer_products_are_summed_in_one_pass():
    def normal(a, x, w):
        return np.sum(w * ((a @ x) @ a))

    source = lowered_source(normal, random(9, 10), random(10), random(10) + 1)
    assert "clear(" not in source and set(depths_of_products(source)) == {0}
