"""The gamma and beta functions, and the distributions that are built from them."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, composite, is_constant
from adtransform.primitives.elementwise import elementwise, flat
from adtransform.primitives.library.gamma_series import scalar_digamma, scalar_zeta
from adtransform.primitives.library.ufunc_options import entry_by_entry, operand
from adtransform.primitives.library.ufuncs import ANY, POSITIVE

gammasgn = flat(special.gammasgn, scalar="")


@elementwise(special.gamma, scalar="math.gamma({0})", samples=ANY)
def gamma(result: Num, x: Num) -> Num:
    return (result * special.digamma(x),)


@elementwise(special.gammaln, scalar="math.lgamma({0})", samples=ANY)
def gammaln(result: Num, x: Num) -> Num:
    return (special.digamma(x),)


@elementwise(special.loggamma, scalar="", samples=POSITIVE)
def loggamma(result: Num, x: Num) -> Num:
    return (special.digamma(x),)


@elementwise(special.rgamma, scalar="", samples=[*ANY, (-2.0,)])
def rgamma(result: Num, x: Num) -> Num:
    # The reflection formula has no poles where digamma has them.
    left = np.real(x) < 0.5
    reflected = special.gamma(where(left, 1.0 - x, 1.0)) * np.cos(math.pi * x)
    return (where(left, reflected, 0.0) - result * special.digamma(where(left, 1.0 - x, x)),)


@elementwise(special.digamma, scalar="", samples=ANY)
def digamma(result: Num, x: Num) -> Num:
    return (None if np.iscomplexobj(x) else special.zeta(2.0, x),)


@elementwise(special.zeta, scalar="", samples=[(2, 0.4), (3, -1.7)])
def hurwitz_zeta(result: Num, s: Num, q: Num) -> Num:
    return None, -s * special.zeta(s + 1.0, q)


def _native_digamma(x: Num, **style: str) -> Num:
    exact = digamma(x)  # only lends its dtype, unless x is complex
    return exact if np.iscomplexobj(x) else entry_by_entry(scalar_digamma, exact.dtype, x)


def _native_zeta(s: Num, q: Num, **style: str) -> Num:
    return entry_by_entry(scalar_zeta, hurwitz_zeta(s, q).dtype, s, q)


digamma.native, hurwitz_zeta.native = _native_digamma, _native_zeta


@composite(special.zeta, samples=[lambda p: special.zeta(2.5, q=p)])
def _zeta(x: Num, q: Num = None) -> Num:
    if q is None:
        raise NotImplementedError("no derivative is known for the Riemann zeta function")
    return hurwitz_zeta(operand(x), operand(q))


@composite(
    special.polygamma,
    samples=[lambda v: special.polygamma(2, v), lambda s, index: special.polygamma(index, s)],
)
def _polygamma(n: Num, x: Num) -> Num:
    n, x = np.asarray(n)[()], np.asarray(x)[()]
    if is_constant(n) and n == 0:
        return np.asarray(special.digamma(x))
    order = where(n == 0, 2.0, n + 1.0)
    higher = np.power(-1.0, order) * special.gamma(order) * special.zeta(order, x)
    return np.where(n == 0, special.digamma(x), higher)


@elementwise(special.beta, scalar="", samples=[(0.7, 2.3)])
def beta(result: Num, a: Num, b: Num) -> Num:
    both = special.digamma(a + b)
    return result * (special.digamma(a) - both), result * (special.digamma(b) - both)


@elementwise(special.betaln, scalar="", samples=[(0.7, 2.3)])
def betaln(result: Num, a: Num, b: Num) -> Num:
    both = special.digamma(a + b)
    return special.digamma(a) - both, special.digamma(b) - both


@elementwise(special.binom, scalar="", samples=[(4.7, 2.3)])
def binom(result: Num, n: Num, k: Num) -> Num:
    rest = special.digamma(n - k + 1.0)
    return result * (special.digamma(n + 1.0) - rest), result * (rest - special.digamma(k + 1.0))


@elementwise(special.poch, scalar="", samples=[(1.7, 2.3)])
def poch(result: Num, z: Num, m: Num) -> Num:
    last = special.digamma(z + m)
    return result * (last - special.digamma(z)), result * last


@composite(special.comb, samples=[lambda p, s: special.comb(p + 0.05, s)])
def _comb(N: Num, k: Num, *, exact: bool = False, repetition: bool = False) -> Num:
    if exact or repetition:
        raise NotImplementedError("exact and repetition are not supported")
    n, k = operand(N), operand(k)
    possible = (k <= n) & (k >= 0)
    return np.where(possible, special.binom(where(possible, n, k + 1), k), 0.0)[()]


@composite(special.factorial, samples=[lambda v: special.factorial(v)])
def _factorial(n: Num, exact: bool = False) -> Num:
    n = operand(n)
    if exact or np.iscomplexobj(n):
        raise NotImplementedError("exact and complex factorials are not supported")
    return np.where(n < 0, 0.0, special.gamma(np.asarray(where(n < 0, 0, n), float) + 1.0))[()]


@composite(special.multigammaln, samples=[lambda p, n: special.multigammaln(p + 1.0, n)])
def _multigammaln(a: Num, d: int) -> Num:
    a = np.asarray(a)
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d - 1) not met")
    terms = special.gammaln(a[..., None] - 0.5 * np.arange(d))
    return d * (d - 1) * 0.25 * math.log(math.pi) + np.sum(terms, axis=-1)


def gamma_density(a: Num, x: Num) -> Num:
    return np.exp(special.xlogy(a - 1.0, x) - x - special.gammaln(a))


def beta_density(a: Num, b: Num, x: Num) -> Num:
    return np.exp(special.xlogy(a - 1.0, x) + special.xlog1py(b - 1.0, -x) - special.betaln(a, b))


def student_log_density(df: Num, t: Num) -> Num:
    scale = np.log(special.poch(0.5 * df, 0.5)) - 0.5 * np.log(math.pi * df)
    return scale - 0.5 * (df + 1.0) * np.log1p(np.square(t) / df)


# The incomplete functions have no closed-form slope in their shape parameters.
@elementwise(special.gammainc, singular=True, scalar="", samples=[(3, 1.4)])
def gammainc(result: Num, a: Num, x: Num) -> Num:
    return None, gamma_density(a, x)


@elementwise(special.gammaincc, singular=True, scalar="", samples=[(3, 1.4)])
def gammaincc(result: Num, a: Num, x: Num) -> Num:
    return None, -gamma_density(a, x)


@elementwise(special.gammaincinv, singular=True, scalar="", samples=[(3, 0.4)])
def gammaincinv(result: Num, a: Num, p: Num) -> Num:
    return None, 1.0 / gamma_density(a, result)


@elementwise(special.gammainccinv, singular=True, scalar="", samples=[(3, 0.4)])
def gammainccinv(result: Num, a: Num, p: Num) -> Num:
    return None, -1.0 / gamma_density(a, result)


@elementwise(special.betainc, singular=True, scalar="", samples=[(3, 2, 0.4)])
def betainc(result: Num, a: Num, b: Num, x: Num) -> Num:
    return None, None, beta_density(a, b, x)


@elementwise(special.betaincc, singular=True, scalar="", samples=[(3, 2, 0.4)])
def betaincc(result: Num, a: Num, b: Num, x: Num) -> Num:
    return None, None, -beta_density(a, b, x)


@elementwise(special.betaincinv, singular=True, scalar="", samples=[(3, 2, 0.4)])
def betaincinv(result: Num, a: Num, b: Num, p: Num) -> Num:
    return None, None, 1.0 / beta_density(a, b, result)


@elementwise(special.betainccinv, singular=True, scalar="", samples=[(3, 2, 0.4)])
def betainccinv(result: Num, a: Num, b: Num, p: Num) -> Num:
    return None, None, -1.0 / beta_density(a, b, result)


@elementwise(special.chdtr, singular=True, scalar="", samples=[(3, 1.4)])
def chdtr(result: Num, df: Num, x: Num) -> Num:
    return None, 0.5 * gamma_density(0.5 * df, 0.5 * x)


@elementwise(special.chdtrc, singular=True, scalar="", samples=[(3, 1.4)])
def chdtrc(result: Num, df: Num, x: Num) -> Num:
    return None, -0.5 * gamma_density(0.5 * df, 0.5 * x)


@elementwise(special.chdtri, singular=True, scalar="", samples=[(3, 0.4)])
def chdtri(result: Num, df: Num, p: Num) -> Num:
    return None, -2.0 / gamma_density(0.5 * df, 0.5 * result)


@elementwise(special.stdtr, singular=True, scalar="", samples=[(3, -1.4)])
def stdtr(result: Num, df: Num, t: Num) -> Num:
    return None, np.exp(student_log_density(df, t))


@elementwise(special.stdtrit, singular=True, scalar="", samples=[(3, 0.3)])
def stdtrit(result: Num, df: Num, p: Num) -> Num:
    return None, np.exp(-student_log_density(df, result))


@elementwise(special.pdtr, scalar="", samples=[(3, 1.4), (2.5, 0.4)])
def pdtr(result: Num, count: Num, rate: Num) -> Num:
    return 0.0, -gamma_density(np.floor(count) + 1.0, rate)


@elementwise(special.pdtrc, scalar="", samples=[(3, 1.4)])
def pdtrc(result: Num, count: Num, rate: Num) -> Num:
    return 0.0, gamma_density(np.floor(count) + 1.0, rate)
