"""What finite differences at ordinary points cannot show: limits, dtypes, errors and draws."""

import cmath
import math
import random

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import special, stats

import adtransform
from adtransform.library.python import gamma_series, math_module
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def slope(function, *args, order=1, mode="auto"):
    return adtransform.derivative(function, order=order, mode=mode, backend="numpy")(*args)


def value(function, x):
    return adtransform.jvp(function, backend="numpy")(x, x)[0]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("function", "x", "want"),
    [
        (lambda x: math.expm1(x), -50.0, math.exp(-50.0)),
        (lambda x: math.asinh(x), 1e200, 1e-200),
        (lambda x: math.acosh(x), 1e200, 1e-200),
        (lambda x: math.atan(x), 1e200, 0.0),
        (lambda x: math.erf(x), 1e200, 0.0),
        (lambda x: math.asin(x), 1.0, math.inf),
        (lambda x: math.acosh(x), 1.0, math.inf),
        (lambda x: math.cbrt(x), 0.0, math.inf),
        (lambda x: math.hypot(x, 0.0, 0.0), 0.0, 0.0),
        (lambda x: math.fmod(1.0, x), 0.1, -9.0),
        (lambda x: np.log(x), 0.0, math.inf),
        (lambda x: np.arctanh(x), 1.0, math.inf),
        (lambda x: np.logaddexp(x, 1e17), 1e17, 0.5),
        (lambda x: np.logaddexp(x, x), -math.inf, 1.0),
        (lambda x: np.logaddexp(x, 0.0), math.inf, 1.0),
        (lambda x: np.sinc(x), 1e-9, -(math.pi**2) / 3e9),
        (lambda x: np.fmax(x, np.sqrt(-x)), 2.0, 1.0),
        (lambda x: np.clip(np.sqrt(x), 1.0, 2.0), 0.0, 0.0),
        (lambda x: np.nan_to_num(np.sqrt(x)), -1.0, 0.0),
        (lambda x: special.expit(x), 50.0, math.exp(-50.0)),
        (lambda x: special.xlogy(0.0, x), 0.0, 0.0),
        (lambda x: special.xlog1py(0.0, x), -1.0, 0.0),
        (lambda x: special.rel_entr(0.0, x), 0.0, 0.0),
        (lambda x: special.erfcx(x), 1e9, -1e-18 / math.sqrt(math.pi)),
        (lambda x: special.log_ndtr(x), -1e9, 1e9),
        (lambda x: special.log_ndtr(x), 100.0, 0.0),
        (lambda x: special.rgamma(x), 0.0, 1.0),
        (lambda x: special.j1(x) + special.i1(x) + special.i1e(x), 0.0, 1.5),
        (lambda x: special.gammainc(1.0, x), 0.0, 1.0),
        (lambda x: special.logsumexp([x, -np.inf, 1e4]), 1e4, 0.5),
        (lambda x: special.logsumexp([x, np.inf], b=[2.0, 0.0]), 1.0, 1.0),
        (lambda x: stats.lognorm.pdf(x, 0.5) + stats.gamma.cdf(x, 0.5), -1.0, 0.0),
        (lambda x: stats.poisson.logpmf(0, x), 0.0, -1.0),
        (lambda x: stats.norm.logpdf(1.0, 0.0, x), -1.0, math.nan),
    ],
)
def test_slope_at_an_extreme(function, x, want, mode):
    np.testing.assert_allclose(slope(function, x, mode=mode), want, rtol=1e-12)


def test_higher_orders_at_removable_singularities():
    assert slope(lambda x: np.sinc(x), 0.0, order=4) == pytest.approx(math.pi**4 / 5)
    assert slope(lambda x: special.exprel(x), 0.0, order=3) == pytest.approx(0.25)
    assert slope(lambda x: np.logaddexp(0.0, x), 0.0, order=2) == 0.25


def test_third_derivatives_far_out_and_at_zeros_of_ratios():
    far = slope(lambda x: special.i0e(x), 1e20, order=3)
    assert far * 1e70 == pytest.approx(-15 / 8 / math.sqrt(2 * math.pi))
    assert slope(lambda x: special.betaln(x, 2.5), 1e20, order=3) * 1e60 == pytest.approx(-5.0)
    assert slope(lambda x: special.binom(x, 3.0), 1.0, order=3) == pytest.approx(1.0)
    assert slope(lambda x: special.poch(x, 3.0), -1.0, order=3) == pytest.approx(6.0)


def test_curvature_of_log_gamma_far_left():
    assert slope(lambda x: special.gammaln(x), 0.5 - 1e15, order=2) == pytest.approx(math.pi**2)


@pytest.mark.parametrize("name", ["erfcx", "dawsn", "wofz"])
def test_error_functions_far_out_in_every_direction(name):
    points = 6.5 * np.exp(1j * np.linspace(0, 2 * np.pi, 48, endpoint=False))
    family = getattr(special, name)

    def function(x):
        ratio = family(x * points) / family(points)
        return ratio.real + 2.0 * ratio.imag

    assert_close(slope(function, 1.0), differences(function, [1.0]), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "name",
    ["zeta", "eval_chebyu", "eval_hermite", "eval_legendre", "spherical_jn", "ive", "gammainc"],
)
def test_a_narrow_integer_order_does_not_wrap(name, dtype):
    orders, family = np.array([2, 3, 100, np.iinfo(dtype).max], dtype), getattr(special, name)

    def function(x, orders):
        return family(orders, x)

    x = np.full(4, 0.9)
    got, want = (slope(function, x, n, mode="forward") for n in (orders, orders.astype(int)))
    np.testing.assert_allclose(got, want, rtol=1e-13)


def test_logsumexp_keeps_a_tiny_result():
    assert value(lambda x: special.logsumexp(x), np.array([0.0, -50.0])) == math.exp(-50.0)


def test_logsumexp_of_nothing():
    assert list(value(lambda x: special.logsumexp(x, axis=1), np.ones((2, 0)))) == [-np.inf] * 2


def test_running_maximum_shares_ties():
    got = slope(lambda x: np.maximum.accumulate(x), np.array([2.0, 2.0, 1.0, 2.0, 3.0]))
    assert_close(got[3:], [[1 / 3, 1 / 3, 0, 1 / 3, 0], [0, 0, 0, 0, 1]])


def test_entries_that_where_skips_contribute_nothing():
    got = slope(lambda x: np.log(x, out=np.zeros(3), where=x > 0).sum(), np.array([-1.0, 0.0, 2.0]))
    assert list(got) == [0.0, 0.0, 0.5]


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: math.asin(x), ValueError),
        (lambda x: math.gamma(-x), ValueError),
        (lambda x: math.sinh(1e3 * x), OverflowError),
        (lambda x: x * math.floor(x * math.inf), OverflowError),
        (lambda x: math.dist((x, x), (x,)), ValueError),
        (lambda x: cmath.log(x - 2.0).real, ValueError),
        (lambda x: np.add(x, 1.0, out=np.zeros(2, int)), TypeError),
        (lambda x: np.add(x, 1.0, dtype=int), TypeError),
        (lambda x: np.fft.fft(np.full(3, x), 0).real, ValueError),
        (lambda x: np.random.default_rng(0).normal(0.0, -x), ValueError),
        (lambda x: np.random.default_rng(0).normal(np.full(3, x), size=1), ValueError),
        (lambda x: special.jv(x, 1j).real, adtransform.DifferentiationError),
        (lambda x: special.hyp1f1(x, 1.0, 0.5), adtransform.DifferentiationError),
        (lambda x: np.random.default_rng(0).gamma(x, x), adtransform.DifferentiationError),
        (lambda x: stats.levy.pdf(1.0, scale=x), adtransform.DifferentiationError),
    ],
)
def test_raises(function, error):
    with pytest.raises(error):
        slope(function, 2.0)


@pytest.mark.parametrize("x", [0.7, np.float32(0.7), np.array([0.7, 1.6], np.float32)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.clip(x, 0, 1),
        lambda x: np.round(x, 1) * np.float32(2),
        lambda x: np.nan_to_num(x),
        lambda x: np.modf(x)[0],
        lambda x: np.frexp(x)[0],
        lambda x: np.float_power(x, 2),
        lambda x: np.add(x, 1, dtype=np.float32),
        lambda x: np.angle(x + 1j),
        lambda x: np.imag(x) + np.real(x),
        lambda x: np.multiply.outer(x, x),
        lambda x: np.fft.irfft(np.fft.rfft(np.full((3, 2), x))),
        lambda x: special.logsumexp(x),
        lambda x: special.polygamma(1, x),
        lambda x: stats.norm.pdf(x),
    ],
)
def test_value_has_the_type_that_the_library_gives(function, x):
    got, want = value(function, x), function(x)
    assert (np.result_type(got), np.shape(got)) == (np.result_type(want), np.shape(want))
    assert_close(got, want, rtol=1e-5)


def unary_complex_ufuncs():
    for function, rule in base.registered():
        is_unary = isinstance(function, np.ufunc) and function.nin == 1
        has_slope = isinstance(rule, Elementwise) and rule.partials and rule.name != "psi"
        if is_unary and has_slope and "D->D" in function.types:
            yield pytest.param(function, id=function.__name__)


@pytest.mark.slow
@pytest.mark.parametrize("function", list(unary_complex_ufuncs()))
def test_complex_arguments(function):
    def parts(x):
        z = function(x * np.array([1 + 0.5j, -1 + 0.7j, -2 - 0.3j, 1.5 - 2j]))
        return z.real + 2.0 * z.imag

    for mode in ("forward", "reverse"):
        assert_close(slope(parts, 0.9, mode=mode), differences(parts, [0.9]))


@pytest.mark.parametrize("degrees", [np.arange(-4, 6), np.arange(-4.0, 6.0, 0.25)])
@pytest.mark.parametrize("name", ["legendre", "chebyt", "chebyu"])
def test_polynomials_of_any_degree(name, degrees):
    family = getattr(special, f"eval_{name}")

    def function(x):
        return family(degrees, x)

    assert_close(slope(function, 0.3), differences(function, [0.3]))


def test_draws_are_the_generators_own():
    def function(x):
        rng, plain = np.random.default_rng(3), random.Random(3)
        first = rng.normal(x, 0.3, size=(4, 2)) + rng.uniform(-x, high=2.0) + rng.gumbel(scale=x)
        return first + rng.exponential(x[0]) + plain.gauss(x[1], 2.0) + plain.uniform(0.0, x[0])

    x = np.array([0.7, 1.6])
    assert np.array_equal(value(function, x), function(x))


@pytest.mark.parametrize("x", [np.array([-1.0, 1.5]), np.array([1.5, -1.0])])
def test_vectorize_with_a_whole_number_first(x):
    assert slope(lambda x: np.vectorize(floored)(x).sum(), x).max() == 3.0
    if x[0] < 0:
        with pytest.raises(adtransform.DifferentiationError, match="otypes"):
            slope(lambda x: np.vectorize(truncating)(x).sum(), x)


def floored(t):
    return t * t if t > 0 else 0.0


def truncating(t):
    return t * t if t > 0 else 0


def test_gamma_series_agree_with_scipy():
    points = [*np.geomspace(1e-9, 1e9, 37), -1e-9, -0.3, -0.9, -7.5, -120.2]
    for x in points:
        assert gamma_series.digamma(x) == pytest.approx(special.digamma(x), rel=1e-13)
        for s in (2.0, 3.0, 4.0, 12.0):
            scale = special.zeta(s, abs(x)) if x > 0 else special.zeta(s, min(x % 1, -x % 1))
            want = pytest.approx(special.zeta(s, x), rel=0, abs=1e-13 * scale)
            assert gamma_series.hurwitz_zeta(s, x) == want


def test_native_fsum_is_exact():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = rng.integers(-3, 4, 7) * 2.0 ** rng.choice([-106, -54, -53, 0, 1, 53], 7)
        assert math_module.exact_sum.native(values) == math.fsum(values)
