"""The standard forms of SciPy's distributions, with location 0 and scale 1."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from adtransform.library.scipy.special.densities import (
    beta_pdf,
    gamma_logpdf,
    gamma_pdf,
    student_log_density,
)
from adtransform.library.scipy.special.log_densities import LOG_ROOT_2_PI
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num

LOG_2 = math.log(2.0)


class Continuous(NamedTuple):
    """Each function takes a point of the support, or a probability, and then the shapes."""

    logpdf: Any
    cdf: Any
    sf: Any
    ppf: Any
    isf: Any
    shapes: tuple[str, ...] = ()  # all of which must be positive
    low: float | None = None
    high: float | None = None
    is_open: bool = False  # whether the density is zero at the ends, whatever the formula gives
    logcdf: Any = None
    logsf: Any = None
    pdf: Any = None  # where the exponential of logpdf would have no slope at an end
    powers: Any = None  # of the shapes: how the density goes with the distance from each end


def _symmetric(logpdf: Any, cdf: Any, ppf: Any, logcdf: Any = None, **fields: Any) -> Continuous:
    return Continuous(
        logpdf,
        cdf,
        lambda x, *shapes: cdf(-x, *shapes),
        ppf,
        lambda q, *shapes: -ppf(q, *shapes),
        logcdf=logcdf,
        logsf=logcdf and (lambda x: logcdf(-x)),
        **fields,
    )


def _laplace_cdf(x: Num) -> Num:
    tail = 0.5 * np.exp(where(x > 0, -x, x))
    return where(x > 0, 1.0 - tail, tail)


def _lognorm_logpdf(x: Num, s: Num) -> Num:
    return -0.5 * np.square(np.log(x) / s) - np.log(s * x) - LOG_ROOT_2_PI


CONTINUOUS = {
    "norm": _symmetric(
        lambda x: -0.5 * np.square(x) - LOG_ROOT_2_PI, special.ndtr, special.ndtri, special.log_ndtr
    ),
    "logistic": _symmetric(
        lambda x: special.log_expit(x) + special.log_expit(-x),
        special.expit,
        special.logit,
        special.log_expit,
    ),
    "laplace": _symmetric(
        lambda x: -np.abs(x) - LOG_2,
        _laplace_cdf,
        lambda q: where(q > 0.5, -np.log(2.0 * (1.0 - q)), np.log(2.0 * q)),
    ),
    "cauchy": _symmetric(
        lambda x: -2.0 * np.log(np.hypot(1.0, x)) - math.log(math.pi),
        lambda x: np.arctan2(1.0, -x) / math.pi,
        lambda q: -1.0 / np.tan(math.pi * q),
    ),
    "t": _symmetric(
        lambda x, df: student_log_density(df, x),
        lambda x, df: special.stdtr(df, x),
        lambda q, df: special.stdtrit(df, q),
        shapes=("df",),
    ),
    "uniform": Continuous(
        lambda x: 0.0 * x,
        lambda x: x,
        lambda x: 1.0 - x,
        lambda q: q,
        lambda q: 1.0 - q,
        low=0.0,
        high=1.0,
    ),
    "expon": Continuous(
        lambda x: -x,
        lambda x: -np.expm1(-x),
        lambda x: np.exp(-x),
        lambda q: -np.log1p(-q),
        lambda q: -np.log(q),
        low=0.0,
        logsf=lambda x: -x,
    ),
    "halfnorm": Continuous(
        lambda x: LOG_2 - LOG_ROOT_2_PI - 0.5 * np.square(x),
        lambda x: special.erf(x / math.sqrt(2.0)),
        lambda x: 2.0 * special.ndtr(-x),
        lambda q: math.sqrt(2.0) * special.erfinv(q),
        lambda q: -special.ndtri(0.5 * q),
        low=0.0,
    ),
    "gumbel_r": Continuous(
        lambda x: -x - np.exp(-x),
        lambda x: np.exp(-np.exp(-x)),
        lambda x: -np.expm1(-np.exp(-x)),
        lambda q: -np.log(-np.log(q)),
        lambda q: -np.log(-np.log1p(-q)),
        logcdf=lambda x: -np.exp(-x),
    ),
    "rayleigh": Continuous(
        lambda x: np.log(x) - 0.5 * np.square(x),
        lambda x: -np.expm1(-0.5 * np.square(x)),
        lambda x: np.exp(-0.5 * np.square(x)),
        lambda q: np.sqrt(-2.0 * np.log1p(-q)),
        lambda q: np.sqrt(-2.0 * np.log(q)),
        low=0.0,
        logsf=lambda x: -0.5 * np.square(x),
        pdf=lambda x: x * np.exp(-0.5 * np.square(x)),
        powers=lambda: (1.0,),
        is_open=True,
    ),
    "lognorm": Continuous(
        _lognorm_logpdf,
        lambda x, s: special.ndtr(np.log(x) / s),
        lambda x, s: special.ndtr(-np.log(x) / s),
        lambda q, s: np.exp(s * special.ndtri(q)),
        lambda q, s: np.exp(-s * special.ndtri(q)),
        shapes=("s",),
        low=0.0,
        is_open=True,
        logcdf=lambda x, s: special.log_ndtr(np.log(x) / s),
        logsf=lambda x, s: special.log_ndtr(-np.log(x) / s),
    ),
    "weibull_min": Continuous(
        lambda x, c: np.log(c) + special.xlogy(c - 1.0, x) - np.power(x, c),
        lambda x, c: -np.expm1(-np.power(x, c)),
        lambda x, c: np.exp(-np.power(x, c)),
        lambda q, c: np.power(-np.log1p(-q), 1.0 / c),
        lambda q, c: np.power(-np.log(q), 1.0 / c),
        shapes=("c",),
        low=0.0,
        logsf=lambda x, c: -np.power(x, c),
        pdf=lambda x, c: c * np.power(x, c - 1.0) * np.exp(-np.power(x, c)),
        powers=lambda c: (c - 1.0,),
    ),
    "pareto": Continuous(
        lambda x, b: np.log(b) - (b + 1.0) * np.log(x),
        lambda x, b: -np.expm1(-b * np.log(x)),
        lambda x, b: np.power(x, -b),
        lambda q, b: np.power(1.0 - q, -1.0 / b),
        lambda q, b: np.power(q, -1.0 / b),
        shapes=("b",),
        low=1.0,
    ),
    "gamma": Continuous(
        gamma_logpdf,
        lambda x, a: special.gammainc(a, x),
        lambda x, a: special.gammaincc(a, x),
        lambda q, a: special.gammaincinv(a, q),
        lambda q, a: special.gammainccinv(a, q),
        shapes=("a",),
        low=0.0,
        pdf=gamma_pdf,
        powers=lambda a: (a - 1.0,),
    ),
    "invgamma": Continuous(
        lambda x, a: -(a + 1.0) * np.log(x) - special.gammaln(a) - 1.0 / x,
        lambda x, a: special.gammaincc(a, 1.0 / x),
        lambda x, a: special.gammainc(a, 1.0 / x),
        lambda q, a: 1.0 / special.gammainccinv(a, q),
        lambda q, a: 1.0 / special.gammaincinv(a, q),
        shapes=("a",),
        low=0.0,
        is_open=True,
    ),
    "chi2": Continuous(
        lambda x, df: gamma_logpdf(0.5 * x, 0.5 * df) - LOG_2,
        lambda x, df: special.chdtr(df, x),
        lambda x, df: special.chdtrc(df, x),
        lambda q, df: 2.0 * special.gammaincinv(0.5 * df, q),
        lambda q, df: special.chdtri(df, q),
        shapes=("df",),
        low=0.0,
        pdf=lambda x, df: 0.5 * gamma_pdf(0.5 * x, 0.5 * df),
        powers=lambda df: (0.5 * df - 1.0,),
    ),
    "beta": Continuous(
        lambda x, a, b: (
            special.xlogy(a - 1.0, x) + special.xlog1py(b - 1.0, -x) - special.betaln(a, b)
        ),
        lambda x, a, b: special.betainc(a, b, x),
        lambda x, a, b: special.betaincc(a, b, x),
        lambda q, a, b: special.betaincinv(a, b, q),
        lambda q, a, b: special.betainccinv(a, b, q),
        shapes=("a", "b"),
        low=0.0,
        high=1.0,
        pdf=beta_pdf,
        powers=lambda a, b: (a - 1.0, b - 1.0),
    ),
}


class Discrete(NamedTuple):
    logpmf: Any  # of a count and the shapes
    pmf: Any  # the same; a mass that vanishes at a limiting parameter still has a slope there
    cdf: Any  # of a count of the support that is not its last, and the shapes
    sf: Any
    is_valid: Any  # of the shapes
    support: Any  # of the shapes: the lowest and the highest count
    shapes: tuple[str, ...]
    logsf: Any = None


def _binom_logpmf(k: Num, n: Num, p: Num) -> Num:
    ways = special.gammaln(n + 1.0) - (special.gammaln(k + 1.0) + special.gammaln(n - k + 1.0))
    return ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)


def _nbinom_logpmf(k: Num, n: Num, p: Num) -> Num:
    ways = special.gammaln(n + k) - special.gammaln(k + 1.0) - special.gammaln(n)
    return ways + n * np.log(p) + special.xlog1py(k, -p)


DISCRETE = {
    "poisson": Discrete(
        lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1.0) - mu,
        lambda k, mu: gamma_pdf(mu, k + 1.0),
        special.pdtr,
        special.pdtrc,
        lambda mu: mu >= 0,
        lambda mu: (0, np.inf),
        ("mu",),
    ),
    "bernoulli": Discrete(
        lambda k, p: special.xlogy(k, p) + special.xlog1py(1.0 - k, -p),
        lambda k, p: where(k == 0, 1.0 - p, p),
        lambda k, p: 1.0 - p,
        lambda k, p: p,
        lambda p: (p >= 0) & (p <= 1),
        lambda p: (0, 1),
        ("p",),
    ),
    "binom": Discrete(
        _binom_logpmf,
        lambda k, n, p: beta_pdf(p, k + 1.0, n - k + 1.0) / (n + 1.0),
        lambda k, n, p: special.betaincc(k + 1.0, where(n > k, n - k, 1.0), p),
        lambda k, n, p: special.betainc(k + 1.0, where(n > k, n - k, 1.0), p),
        lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
        lambda n, p: (0, n),
        ("n", "p"),
    ),
    "nbinom": Discrete(
        _nbinom_logpmf,
        lambda k, n, p: beta_pdf(p, n, k + 1.0) * p / (n + k),
        lambda k, n, p: special.betainc(n, k + 1.0, p),
        lambda k, n, p: special.betaincc(n, k + 1.0, p),
        lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        lambda n, p: (0, np.inf),
        ("n", "p"),
    ),
    "geom": Discrete(
        lambda k, p: special.xlog1py(k - 1.0, -p) + np.log(p),
        lambda k, p: np.power(1.0 - p, k - 1.0) * p,
        lambda k, p: special.betainc(1.0, k, p),
        lambda k, p: np.power(1.0 - p, k),
        lambda p: (p > 0) & (p <= 1),
        lambda p: (1, np.inf),
        ("p",),
        logsf=lambda k, p: special.xlog1py(k, -p),
    ),
}
