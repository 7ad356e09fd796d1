"""The gamma and beta functions."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from adtransform.library.numpy.ufunc_options import entry_by_entry, operand, store
from adtransform.library.numpy.ufuncs import ANY, POSITIVE, sin_cos_pi
from adtransform.library.python.gamma_series import scalar_digamma, scalar_zeta
from adtransform.library.scipy.special import kernels as kernels
from adtransform.library.scipy.special.precision import in_double, of_any_order
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, Rule, composite, is_constant
from adtransform.primitives.elementwise import Elementwise, elementwise, flat

gammasgn = flat(special.gammasgn, scalar="")
digamma_derivative = of_any_order(kernels.digamma_derivative, [(1, 0.4), (2, -17.3)])
digamma_of_sum: Elementwise = Elementwise(
    kernels.digamma_of_sum,
    partials=lambda _, order, x, y: (None, *[digamma_of_sum(order + 1, x, y)] * 2),
    scalar="",
    samples=[(0, 0.4, 1.3), (1, -7.3, 2.5)],
)


def _rise(kernel: Rule, samples: list[tuple[float, ...]]) -> Elementwise:
    def partials(result: Num, order: int, x: Num, step: Num) -> Num:
        return None, op(order + 1, x, step), digamma_of_sum(order + 1, x, step)

    op = Elementwise(kernel, partials=partials, scalar="", samples=samples)
    return op


rise = _rise(kernels.digamma_rise, [(0, 0.4, 1.3), (1, -7.3, 2.5)])
positive_rise = _rise(kernels.positive_digamma_rise, [(0, 31.0, -0.5)])
positive_rise.native = kernels.positive_digamma_rise


def _psi(x: Num) -> Num:
    return special.digamma(x) if np.iscomplexobj(x) else digamma_derivative(0, x)


def _off_whole(x: Num) -> Num:
    return abs(x - np.rint(x))


def _is_near_zero(q: Num, p: Num = 1.0) -> Num:
    """Of gamma(p) / gamma(q), where the slope of its logarithm is infinite."""
    is_cancelled = (p < 0.5) & (_off_whole(p) <= 2.0 * _off_whole(q))
    return (q < 0.5) & (_off_whole(q) < 0.1) & np.logical_not(is_cancelled)


@elementwise(special.gamma, scalar="math.gamma({0})", samples=ANY)
def gamma(result: Num, x: Num) -> Num:
    return (result * _psi(x),)


@elementwise(special.gammaln, scalar="math.lgamma({0})", samples=ANY)
def gammaln(result: Num, x: Num) -> Num:
    return (_psi(x),)


@elementwise(special.loggamma, scalar="", samples=POSITIVE)
def loggamma(result: Num, x: Num) -> Num:
    return (_psi(x),)


@in_double(special.rgamma, samples=[*ANY, (-2.0,)])
def rgamma(result: Num, x: Num) -> Num:
    # The reflection formula has no poles where digamma has them.
    left = np.real(x) < 0.5
    reflected = special.gamma(where(left, 1.0 - x, 1.0)) * sin_cos_pi(x)[1]
    return (where(left, reflected, 0.0) - result * _psi(where(left, 1.0 - x, x)),)


@elementwise(special.digamma, scalar="", samples=ANY)
def digamma(result: Num, x: Num) -> Num:
    return (None if np.iscomplexobj(x) else digamma_derivative(1, x),)


@in_double(special.zeta, samples=[(2, 0.4), (3, -1.7)])
def hurwitz_zeta(result: Num, s: Num, q: Num) -> Num:
    return None, -s * special.zeta(s + 1.0, q)


def _native_digamma(x: Num, **style: str) -> Num:
    exact = digamma(x)  # only lends its dtype, unless x is complex
    return exact if np.iscomplexobj(x) else entry_by_entry(scalar_digamma, exact.dtype, x)


def _native_zeta(s: Num, q: Num, **style: str) -> Num:
    return entry_by_entry(scalar_zeta, hurwitz_zeta(s, q).dtype, s, q)


def _native_digamma_derivative(order: int, x: Num) -> Num:
    if order == 0:
        return digamma(x)
    return (-1.0) ** (order + 1) * math.factorial(order) * hurwitz_zeta(order + 1.0, x)


digamma.native, hurwitz_zeta.native = _native_digamma, _native_zeta
digamma_derivative.native = _native_digamma_derivative
digamma_of_sum.native = lambda order, x, y: digamma_derivative(order, x + y)


@composite(special.zeta, samples=[lambda p: special.zeta(2.5, q=p)])
def _zeta(x: Num, q: Num = None, out: Num = None) -> Num:
    if q is None:
        raise NotImplementedError("no derivative is known for the Riemann zeta function")
    return store(out, hurwitz_zeta(operand(x), operand(q)))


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


def _log_beta_slopes(a: Num, b: Num) -> tuple[Num, Num]:
    return -rise(0, a, b), -rise(0, b, a)


# Each ratio below has a factor 1 / gamma(q), which is gamma(1 - q) * sin(pi * q) / pi. Next to its
# zeros the slope comes from that form, in which `swing` is the part due to the sine.
@in_double(special.beta, samples=[(0.7, 2.3), (0.7, -1.7)])
def beta(result: Num, a: Num, b: Num) -> Num:
    near = _is_near_zero(a + b, a) & _is_near_zero(a + b, b)
    in_a, in_b = _log_beta_slopes(where(near, 1.0, a), b)
    swing = where(near, 0.0, 0.0)
    if np.any(near):
        q, a, b = where(near, a + b, 0.0), where(near, a, 0.5), where(near, b, 0.5)
        size = special.beta(a, 1.0 - q) * math.pi / sin_cos_pi(b)[0]
        swing = where(near, size * sin_cos_pi(q)[1], 0.0)
        in_a = where(near, _psi(a) - _psi(1.0 - q), in_a)
        in_b = where(near, _psi(b) - _psi(1.0 - q), in_b)
    return result * in_a + swing, result * in_b + swing


@in_double(special.betaln, samples=[(0.7, 2.3)])
def betaln(result: Num, a: Num, b: Num) -> Num:
    return _log_beta_slopes(a, b)


def _binom_swing(near: Num, n: Num, k: Num, half_turns: Num) -> Num:
    """That of the factor 1 / gamma(k + 1). `half_turns` is k less an even number."""
    size = special.beta(where(near, n + 1.0, 1.0), where(near, -k, 1.0))
    return where(near, -size * sin_cos_pi(half_turns)[1], 0.0)


@in_double(special.binom, samples=[(4.7, 2.3), (3.0, 5.0), (2.5, -1.0)])
def binom(result: Num, n: Num, k: Num) -> Num:
    rest = n - k
    below, beyond = _is_near_zero(k + 1.0), _is_near_zero(rest + 1.0, n + 1.0)
    near = below | beyond
    in_n = -rise(0, n + 1.0, -where(beyond, 0.0, k))
    apart = where(near, 0.0, k)
    in_k = digamma_of_sum(0, where(near, 1.0, n + 1.0), -apart) - _psi(apart + 1.0)
    swing = other_swing = where(near, 0.0, 0.0)
    if np.any(near):
        swing = _binom_swing(beyond, n, rest, np.fmod(n, 2.0) - np.fmod(k, 2.0))
        other_swing = _binom_swing(below, n, k, k) - swing
        in_n = where(beyond, _psi(n + 1.0) - _psi(-where(beyond, rest, -1.0)), in_n)
        step = where(below == beyond, rest - k, n + 1.0) * where(beyond, -1.0, 1.0)
        in_k = where(near, rise(0, where(below, -k, k + 1.0), step), in_k)
    return result * in_n + swing, result * in_k + other_swing


@in_double(special.poch, samples=[(1.7, 2.3), (-2.0, 3.5)])
def poch(result: Num, z: Num, m: Num) -> Num:
    near, last = _is_near_zero(z, z + m), digamma_of_sum(0, z, m)
    in_z, swing = rise(0, where(near, 1.0, z), m), where(near, 0.0, 0.0)
    if np.any(near):
        z, m = where(near, z, 0.0), where(near, m, 1.0)
        left = z + m < 0.5
        sine = sin_cos_pi(where(left, np.fmod(z, 2.0) + m, 0.5))[0]
        reflected = math.pi / sine * special.poch(where(left, 1.0 - z - m, 1.0), m)
        direct = special.gamma(where(left, 1.0, z + m)) * special.gamma(where(left, 1.0, 1.0 - z))
        size = where(left, reflected, direct)
        swing = where(near, size * sin_cos_pi(z)[1], 0.0)
        in_z = where(near, last - _psi(1.0 - z), in_z)
    return result * in_z + swing, result * last


@composite(special.comb, samples=[lambda p, s: special.comb(p + 0.05, s)])
def _comb(N: Num, k: Num, *, exact: bool = False, repetition: bool = False) -> Num:
    if exact or repetition:
        raise NotImplementedError("exact and repetition are not supported")
    n, k = operand(N), operand(k)
    possible = (k <= n) & (k >= 0)
    return np.where(possible, special.binom(where(possible, n, k + 1), k), 0.0)[()]


@composite(special.factorial, samples=[lambda v: special.factorial(v)])
def _factorial(n: Num, exact: bool = False, extend: str = "zero") -> Num:
    n = operand(n)
    if exact or extend != "zero" or np.iscomplexobj(n):
        raise NotImplementedError("exact and complex factorials are not supported")
    return np.where(n < 0, 0.0, special.gamma(np.asarray(where(n < 0, 0, n), float) + 1.0))[()]


@composite(special.multigammaln, samples=[lambda p, n: special.multigammaln(p + 1.0, n)])
def _multigammaln(a: Num, d: int) -> Num:
    a = np.asarray(a)
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d - 1) not met")
    terms = special.gammaln(a[..., None] - 0.5 * np.arange(d))
    return d * (d - 1) * 0.25 * math.log(math.pi) + np.sum(terms, axis=-1)
