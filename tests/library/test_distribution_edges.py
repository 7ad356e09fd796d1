"""Distributions at the ends of their supports, outside them, and at limiting parameters."""

import inspect

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import adtransform
from adtransform.library.scipy.stats.families import CONTINUOUS, DISCRETE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
MODES = ("forward", "reverse")
POINTS = np.array([-np.inf, -1.0, 0.0, 0.001, 0.4, 0.999, 1.0, 3.0, np.inf, np.nan])


def slope(function, x, order=1, mode="reverse", backend="numpy"):
    return adtransform.derivative(function, order=order, mode=mode, backend=backend)(x)


def one_sided(function, x, step):
    return (4 * function(x + step) - 3 * function(x) - function(x + 2 * step)) / (2 * step)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.slow
def test_values_are_scipys_and_slopes_exist_where_they_should(name, method):
    call, count = getattr(getattr(stats, name), method), len(CONTINUOUS[name].shapes)
    shapes = np.array([[0.5, 1.0, 1.5, 2.0, 4.0], [2.0, 1.0, 0.5, 3.0, 1.5]])[:count, :, None]

    def function(scale, shapes):
        return call(POINTS, *shapes, scale=scale) if count else call(POINTS, scale=scale)

    def in_scale(scale):
        return function(scale, shapes)

    pushed = adtransform.jvp(in_scale, backend="numpy")
    for scale in (1.0, -1.0):
        np.testing.assert_allclose(pushed(scale, 1.0)[0], in_scale(scale), rtol=1e-12, atol=1e-15)
    # At this scale no point but 0 is at an end, and that one stays there.
    want = one_sided(in_scale, 1.3, 1e-5)
    exists = np.isfinite(want)
    for got in (pushed(1.3, 1.0)[1], slope(in_scale, 1.3)):
        np.testing.assert_allclose(got[exists], want[exists], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("method", ["pdf", "logpdf"])
@pytest.mark.parametrize("name", [name for name in CONTINUOUS if CONTINUOUS[name].shapes])
@pytest.mark.slow
def test_slope_in_a_shape_on_a_grid_that_takes_in_the_ends(name, method):
    call, rest = getattr(getattr(stats, name), method), (3.0,) * (name == "beta")

    def function(shape):
        return call(POINTS, shape, *rest)

    for shape in (2.5, 4.0):
        want = one_sided(function, shape, 1e-6)
        exists = np.isfinite(want)
        for mode in MODES:
            got = slope(function, shape, mode=mode)
            np.testing.assert_allclose(got[exists], want[exists], rtol=1e-5, atol=1e-8)


COUNTS = np.array([-1.0, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 9.0, np.nan])


@pytest.mark.sampled(3)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", ["pmf", "logpmf"])
@pytest.mark.parametrize("name", DISCRETE)
def test_masses_at_limiting_parameters(name, method, backend):
    call, first = getattr(getattr(stats, name), method), (3,) * (len(DISCRETE[name].shapes) - 1)

    def function(p):
        return call(COUNTS, *first, p)

    pushed = adtransform.jvp(function, backend=backend)
    slopes = adtransform.derivative(function, mode="reverse", backend=backend)
    curvature = adtransform.derivative(slopes, mode="forward", backend=backend)
    for p, step in [(0.0, 1e-6), (0.004, 1e-7), (0.3, 1e-6), (1.0, -1e-6), (-0.1, 1e-6)]:
        value, change = pushed(p, 1.0)
        np.testing.assert_allclose(value, function(p), rtol=1e-13)
        want = one_sided(function, p, step)
        exists = np.isfinite(want)
        for got, expected in [(change, want), (slopes(p), want)]:
            np.testing.assert_allclose(got[exists], expected[exists], rtol=1e-5, atol=1e-8)
        want = one_sided(slopes, p, step)
        np.testing.assert_allclose(curvature(p)[exists], want[exists], rtol=1e-5, atol=1e-7)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("function", "x", "first", "second"),
    [
        (lambda x: stats.expon.cdf(x), 0.0, 1.0, -1.0),
        (lambda x: stats.expon.logsf(x), 0.0, -1.0, 0.0),
        (lambda x: stats.uniform.cdf(x), 1.0, 1.0, 0.0),
        (lambda x: stats.gamma.pdf(x, 1.0), 0.0, -1.0, 1.0),
        (lambda x: stats.gamma.pdf(x, 2.0), 0.0, 1.0, -2.0),
        (lambda x: stats.gamma.pdf(x, 2.0), 1e-200, 1.0, -2.0),
        (lambda x: stats.gamma.logpdf(x, 1.0), 0.0, -1.0, 0.0),
        (lambda x: stats.gamma.cdf(x, 0.5), 0.0, 0.0, 0.0),
        (lambda x: stats.chi2.pdf(x, 4), 0.0, 0.25, -0.25),
        (lambda x: stats.rayleigh.pdf(x), 0.0, 1.0, 0.0),
        (lambda x: stats.weibull_min.pdf(x, 2.0), 0.0, 2.0, 0.0),
        (lambda x: stats.lognorm.pdf(x, 1.0), 0.0, 0.0, 0.0),
        (lambda x: stats.beta.pdf(x, 2, 3), 0.0, 12.0, -48.0),
        (lambda x: stats.beta.pdf(x, 2, 3), 1.0, 0.0, 24.0),
        (lambda x: stats.beta.pdf(x, 2000, 3000), 0.0, 0.0, 0.0),
        (lambda q: stats.uniform.ppf(q), 0.0, 1.0, 0.0),
        (lambda q: stats.expon.ppf(q), 0.0, 1.0, 1.0),
        (lambda x: stats.t.logpdf(x, np.inf), 1.5, -1.5, -1.0),
        (lambda x: stats.t.logpdf(x, [np.inf, 1.0]).sum(), 1.0, -2.0, -1.0),
        (lambda s: stats.norm.cdf(np.inf, s, s) + stats.norm.logsf(-np.inf, s, s), 1.5, 0.0, 0.0),
        (lambda s: stats.norm.pdf(np.inf, s, s), 1.5, 0.0, 0.0),
        (lambda s: stats.logistic.cdf(stats.norm.ppf(1.0, s, s)), 1.5, 0.0, 0.0),
        (lambda x: special.gammainc(2.0, x), 0.0, 0.0, 1.0),
        (lambda x: special.gammainc(2.0, x), np.inf, 0.0, 0.0),
        (lambda x: special.betainc(1.0, 2.0, x), 1.0, 0.0, -2.0),
    ],
)
def test_first_and_second_derivatives_at_an_end(function, x, first, second, mode):
    got = [slope(function, x, order, mode) for order in (1, 2)]
    np.testing.assert_allclose(got, [first, second], rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("backend", BACKENDS)
def test_mass_of_a_billion_trials(backend):
    k, n, p = 300_010_000, 10**9, 0.3
    with mp.workdps(40):
        exact = mp.mpf(p)
        mass = mp.binomial(n, k) * exact**k * (1 - exact) ** (n - k)
        want = float(mass * (k / exact - (n - k) / (1 - exact)))
    assert slope(lambda p: stats.binom.pmf(k, n, p), p, backend=backend) == pytest.approx(
        want, rel=1e-10
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_negative_binomial_in_its_count_of_successes(backend):
    def function(n):
        return stats.nbinom.pmf(COUNTS[:-1], n, 0.6)

    for n in (1.0, 30.0):
        want = one_sided(function, n, 1e-5)
        np.testing.assert_allclose(slope(function, n, backend=backend), want, rtol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "term",
    [
        lambda p: special.xlogy(p, p),
        lambda p: special.xlog1py(p, p - 1.0),
        lambda p: special.rel_entr(p, p * p),
        lambda p: special.kl_div(p, p * p),
    ],
)
def test_a_term_that_a_constant_factor_zeroes_has_no_slope(term, mode):
    def function(x):
        p = np.array([x, 1.0, x]) * np.array([1.0, 1.0, 0.0])
        return np.sum(term(p / np.sum(p)))

    assert slope(function, 0.7, mode=mode) == pytest.approx(one_sided(function, 0.7, 1e-5))


@pytest.mark.parametrize("method", METHODS)
def test_every_argument_by_keyword(method):
    unfrozen = getattr(stats.beta, method)
    first = next(iter(inspect.signature(unfrozen).parameters))

    def by_keyword(x):
        frozen = getattr(stats.beta(b=3.0, scale=x + 1.0, a=2.0), method)
        return unfrozen(**{first: x}, scale=x + 1.0, b=3.0, loc=0.0, a=2.0) + frozen(**{first: x})

    assert slope(by_keyword, 0.3) == pytest.approx(one_sided(by_keyword, 0.3, 1e-5))


def test_other_keywords():
    def function(x):
        mass = stats.binom.pmf(k=2, p=x, n=3, loc=1) + stats.poisson(mu=x).logpmf(k=2)
        return mass + stats.multivariate_normal.pdf([x, x], [0, 0], x, allow_singular=False)

    assert slope(function, 0.3) == pytest.approx(one_sided(function, 0.3, 1e-5))
