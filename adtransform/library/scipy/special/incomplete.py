"""The incomplete gamma and beta functions, the distributions made of them, and their inverses."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from adtransform.library.numpy.linalg.matrices import nan_where
from adtransform.library.scipy.special import shape_kernels as shape_kernels
from adtransform.library.scipy.special.densities import (
    gamma_density,
    gamma_score,
    student_log_density,
    two_sided_beta_density,
)
from adtransform.library.scipy.special.gamma import digamma_derivative, positive_rise
from adtransform.library.scipy.special.precision import in_double
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, Rule, constant
from adtransform.primitives.elementwise import elementwise

Slopes = tuple[Num, ...]


@elementwise(shape_kernels.gammainc_in_shape, singular=True, scalar="")
def gamma_in_shape(result: Num, order: int, a: Num, x: Num) -> Slopes:
    score = gamma_score(a, where((x == np.inf) | (x == 0) & (a > 1), 1.0, x))
    weight = shape_kernels.relative_derivative(
        constant(order), 0, lambda p, _: score if p == 1 else -digamma_derivative(p - 1, a)
    )
    return None, gamma_in_shape(order + 1, a, x), gamma_density(a, x) * weight


@elementwise(shape_kernels.betainc_in_shapes, singular=True, scalar="")
def beta_in_shapes(result: Num, j: int, k: int, a: Num, b: Num, x: Num, y: Num) -> Slopes:
    def of_log(p: int, q: int) -> Num:
        if p and q:
            return digamma_derivative(p + q - 1, a + b)
        own, other, point, rest = (a, b, x, y) if p else (b, a, y, x)
        rise = positive_rise(p + q - 1, own, other)
        if p + q > 1:
            return rise
        is_low = point < rest
        log_low = np.log(where(is_low & ((point > 0) | (own <= 1)), point, 1.0))
        return rise + log_low + np.log1p(-where(is_low, 0.0, rest))

    slope = two_sided_beta_density(a, b, x, y) * shape_kernels.relative_derivative(
        constant(j), constant(k), of_log
    )
    in_a, in_b = beta_in_shapes(j + 1, k, a, b, x, y), beta_in_shapes(j, k + 1, a, b, x, y)
    return None, None, in_a, in_b, where(x > y, 0.0, slope), where(x > y, -slope, 0.0)


def _gamma(a: Num, x: Num) -> Slopes:
    return gamma_in_shape(1, a, x), gamma_density(a, x)


def _beta(a: Num, b: Num, x: Num, y: Num = None) -> Slopes:
    y = 1.0 - x if y is None else y
    in_a, in_b = beta_in_shapes(1, 0, a, b, x, y), beta_in_shapes(0, 1, a, b, x, y)
    return in_a, in_b, two_sided_beta_density(a, b, x, y)


def _chi_square(df: Num, x: Num) -> Slopes:
    in_a, in_x = _gamma(0.5 * df, 0.5 * x)
    return 0.5 * in_a, 0.5 * in_x


def _finite(x: Num) -> Num:
    """For a factor of a density, which wins at infinity."""
    return where(np.isinf(x), 0.0, x)


def _gamma_with_rate(rate: Num, a: Num, x: Num) -> Slopes:
    in_a, density = _gamma(a, rate * x)
    return _finite(x) * density, in_a, rate * density


def _shares(part: Num, other: Num) -> tuple[Num, Num]:
    """Of their sum, where the first may be infinite."""
    is_all, total = part == np.inf, _finite(part) + other
    return where(is_all, 1.0, _finite(part) / total), where(is_all, 0.0, other / total)


def _student(df: Num, t: Num) -> Slopes:
    density, is_flat = np.exp(student_log_density(df, t)), df == np.inf
    df = where(is_flat, 1.0, df)
    # At t = 0 the beta function's square root would have no slope.
    is_central = abs(t) < 1e-9 * np.minimum(np.sqrt(df), 1.0)
    central = density * _finite(t) * 0.5 * (positive_rise(0, 0.5 * df, 0.5) - 1.0 / df)
    y, x = _shares(np.square(where(is_central, 1.0, t)), df)
    in_tail = beta_in_shapes(1, 0, 0.5 * df, 0.5, x, y)
    in_df = -0.25 * np.sign(t) * in_tail - 0.5 * density * _finite(t) / df
    return where(is_flat, 0.0, where(is_central, central, in_df)), density


def _fisher(top: Num, bottom: Num, ratio: Num) -> Slopes:
    x, y = _shares(top * ratio, bottom)
    in_a, in_b, density = _beta(0.5 * top, 0.5 * bottom, x, y)
    is_inside = (x > 0) & (y > 0)
    in_log = where(is_inside, density, 0.0) * x * y
    in_ratio = where(y > 0, density, 0.0) * y * y * top / bottom
    return 0.5 * in_a + in_log / top, 0.5 * in_b - in_log / bottom, in_ratio


def _negated(slopes: Slopes) -> Slopes:
    return tuple([-slope for slope in slopes])


def _poisson(k: Num, rate: Num) -> Slopes:
    return _negated(_gamma(k + 1.0, rate))


def _negative_binomial(k: Num, n: Num, p: Num) -> Slopes:
    in_n, in_k, in_p = _beta(n, k + 1.0, p)
    return in_k, in_n, in_p


def _binomial(k: Num, n: Num, p: Num) -> Slopes:
    is_sure = k == n
    in_k, in_rest, in_p = _negated(_beta(k + 1.0, where(is_sure, 1.0, n - k), p))
    return in_k - in_rest, in_rest, where(is_sure, 0.0, in_p)


def _of_counts(slopes: Rule) -> Rule:
    """SciPy truncates every argument but the last."""
    return lambda *args: (
        *[0.0] * (len(args) - 1),
        slopes(*[np.floor(count) for count in args[:-1]], args[-1])[-1],
    )


def _complement(slopes: Rule) -> Rule:
    return lambda *args: _negated(slopes(*args))


def _implied(slopes: Slopes, unknown: int, is_end: Num = False) -> Slopes:
    """The slopes of an inverse function, which takes a value in place of the unknown."""
    inverse = 1.0 / slopes[unknown]
    moving = where(is_end, 0.0, inverse)
    return tuple([inverse if k == unknown else -s * moving for k, s in enumerate(slopes)])


def _inverse(
    forward: Any, slopes: Rule, function: Any, unknown: int, sample: tuple[float, ...]
) -> None:
    """`function` takes the arguments of `forward`, with a probability in place of one of them."""

    def partials(unknown: int, result: Num, *given: Num) -> Slopes:
        args, p = (*given[:unknown], result, *given[unknown + 1 :]), given[unknown]
        found = _implied(slopes(*args), unknown, (p == 0) | (p == 1) | (result == 0))
        if unknown == len(given) - 1:
            return found
        # A search for a parameter can stop at a limit, where the equation does not hold.
        is_met = abs(forward(*args) - p) <= 1e-6 * np.minimum(p, 1.0 - p) + 1e-15 * p
        return tuple([slope * nan_where(np.logical_not(is_met)) for slope in found])

    in_double(function, unknown, singular=True, samples=[sample])(partials)


def _family(name: str, slopes: Rule, point: tuple[float, ...], **inverses: int) -> None:
    """A distribution function, and its inverses with the positions of their unknowns."""
    forward = getattr(special, name)
    in_double(forward, singular=True, samples=[point])(lambda _, *args: slopes(*args))
    for inverse, k in inverses.items():
        _inverse(forward, slopes, getattr(special, inverse), k, (*point[:k], 0.4, *point[k + 1 :]))


_family("gammainc", _gamma, (2.3, 1.4), gammaincinv=1)
_family("gammaincc", _complement(_gamma), (3, 1.4), gammainccinv=1)
_family("betainc", _beta, (2.3, 0.6, 0.4), btdtria=0, btdtrib=1)
_family("betaincc", _complement(_beta), (3, 2, 0.4))
_family("chdtr", _chi_square, (3, 1.4), chdtriv=0)
_family("chdtrc", _complement(_chi_square), (3, 1.4), chdtri=1)
_family("stdtr", _student, (3, -1.4), stdtrit=1)
_family("gdtr", _gamma_with_rate, (2, 3, 1.4), gdtria=0, gdtrib=1, gdtrix=2)
_family("gdtrc", _complement(_gamma_with_rate), (2, 3, 1.4))
_family("fdtr", _fisher, (3, 5, 1.4), fdtri=2)
_family("fdtrc", _complement(_fisher), (3, 5, 1.4))
_family("pdtr", _of_counts(_poisson), (3, 1.4), pdtri=1)
_family("pdtrc", _complement(_of_counts(_poisson)), (2.5, 1.4))
_family("nbdtr", _of_counts(_negative_binomial), (2, 3, 0.4), nbdtri=2)
_family("nbdtrc", _complement(_of_counts(_negative_binomial)), (2, 3, 0.4))
_family("bdtr", _of_counts(_binomial), (2, 5, 0.4), bdtri=2)
_family("bdtrc", _complement(_of_counts(_binomial)), (2, 5, 0.4))

_inverse(special.stdtr, _student, special.stdtridf, 0, (0.15, -1.4))
_inverse(special.fdtr, _fisher, special.fdtridfd, 1, (3, 0.6, 1.4))


# These search among counts that are not whole.
def _smooth_poisson(k: Num, rate: Num) -> Num:
    return special.gammaincc(k + 1.0, rate)


def _smooth_negative_binomial(k: Num, n: Num, p: Num) -> Num:
    return special.betainc(n, k + 1.0, p)


def _smooth_binomial(k: Num, n: Num, p: Num) -> Num:
    return special.betaincc(k + 1.0, n - k, p)


_inverse(_smooth_poisson, _poisson, special.pdtrik, 0, (0.6, 3))
_inverse(_smooth_negative_binomial, _negative_binomial, special.nbdtrik, 0, (0.6, 3, 0.4))
_inverse(_smooth_negative_binomial, _negative_binomial, special.nbdtrin, 1, (2, 0.6, 0.4))
_inverse(_smooth_binomial, _binomial, special.bdtrik, 0, (0.6, 5, 0.4))
_inverse(_smooth_binomial, _binomial, special.bdtrin, 1, (2, 0.6, 0.4))


@in_double(special.betaincinv, singular=True, samples=[(3, 2, 0.4)])
def betaincinv(result: Num, a: Num, b: Num, p: Num) -> Slopes:
    rest = special.betainccinv(b, a, p)
    return _implied(_beta(a, b, result, rest), 2, (result == 0) | (rest == 0))


@in_double(special.betainccinv, singular=True, samples=[(3, 2, 0.4)])
def betainccinv(result: Num, a: Num, b: Num, p: Num) -> Slopes:
    rest = special.betaincinv(b, a, p)
    return _implied(_negated(_beta(a, b, result, rest)), 2, (result == 0) | (rest == 0))
