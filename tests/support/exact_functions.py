"""Every elementwise function in mpmath, with the points at which test_digits.py tries it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import special


class Axis(NamedTuple):
    """The values that one argument takes."""

    points: tuple
    varies: bool = True


def grid(low=-300, high=300, signs=(1, -1), exact=(0, 1, 2, 3, 7, 0.5)):
    """Magnitudes from 10**low to 10**high, closest where rules change from form to form."""
    far = [4, 5, 6, 8, 10, 12, 15, 18, 22, 30, 37, 60, 100, 150, 160, 200, 300]
    powers = [*np.arange(-3, 3.1, 0.125), *far, *np.negative(far)]
    sizes = [1.0371 * 10.0 ** float(power) for power in powers if low <= power <= high]
    return Axis(tuple(sorted({sign * float(x) + 0.0 for x in (*sizes, *exact) for sign in signs})))


def around(centre, axis):
    return Axis(tuple(sorted({centre + x for x in axis.points})))


def joined(*axes):
    return Axis(tuple(sorted({x for axis in axes for x in axis.points})))


def fixed(*points):
    return Axis(points, varies=False)


def positive(low=-300, high=300):
    return grid(low, high, (1,), (1, 2, 3, 7, 0.5))


REAL, POSITIVE, FROM_ZERO = grid(), positive(), grid(signs=(1,))
NONZERO = grid(exact=(1, 2))
SMALL = grid(high=-0.1, exact=(0, 0.5))
UNIT = joined(SMALL, around(1, SMALL), around(-1, SMALL))
ALL = joined(REAL, UNIT)
PROBABILITY = Axis(tuple(x for x in UNIT.points if 1e-61 < x <= 1 or x == 0))
MODERATE, WAVES = grid(-30, 2.5), grid(high=15)
POLES = joined(grid(-30, 15), around(-3, SMALL))
ORDER, WHOLE = fixed(0.0, 1.0, 2.0, 0.5, 2.25, -1.5, 30.0), fixed(0, 1, 2, 5)
SHAPE = fixed(0.25, 1.0, 1.5, 2.0, 3.0, 12.5, 100.0, 1000.0)
FEW = fixed(*SHAPE.points[:-2])
DEGREE = fixed(0, 1, 2, 5, 12)


class Exact(NamedTuple):
    function: Callable
    axes: tuple[Axis, ...]
    call: Callable | None = None  # how to get one real result from the library's function
    is_brief: bool = False  # tried only in the slow suite, in float64 and on the coarse grid


def of(function, *axes, call=None):
    return Exact(function, axes or (REAL,), call)


def inverse(forward, estimate):
    """The inverse of `forward` in its last argument, refined from the library's `estimate`."""

    def solve(*args):
        *shapes, target = args
        start = mp.mpf(float(estimate(*map(float, args))))
        if not 1e-305 < abs(start) < 1e305 or start == 1:
            raise ValueError("no estimate to start from")
        x, y = start, start * (1 - mp.mpf(2) ** -60)
        at_x = forward(*shapes, x) - target
        for _ in range(30):
            at_y = forward(*shapes, y) - target
            if abs(x - y) <= abs(y) * mp.eps**0.75 or at_x == at_y:
                return y
            x, y, at_x = y, y - at_y * (y - x) / (at_y - at_x), at_y
        raise ValueError("no convergence")

    return solve


def erfc(x):
    if abs(x) < 1e8:
        return mp.erfc(x)
    return mp.exp(-x * x) * erfcx(x) if x > 0 else mp.mpf(2)


def erfcx(x):
    if mp.re(x) >= 0 and abs(x) > 1e3:
        return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)
    return mp.exp(x * x) * mp.erfc(x)


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x):
    return mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x))


def voigt(x, sigma, gamma):
    if sigma == 0:
        return gamma / mp.pi / (x * x + gamma * gamma)
    return erfcx(mp.mpc(gamma, -x) / mp.sqrt(2) / sigma).real / mp.sqrt(2 * mp.pi) / sigma


def owens_t(h, a):
    """Owen's series, in which the terms are tails of a Poisson distribution."""
    if abs(a) > 1:
        both = (ndtr(h) + ndtr(a * h)) / 2 - ndtr(h) * ndtr(a * h)
        return both - owens_t(a * h, 1 / a) - (a < 0) / 2
    total, mass, power, j = mp.atan(a), mp.exp(-h * h / 2), a, 0
    tail = 1 - mass
    while abs(tail * power) > mp.eps * abs(a) * 1e3:
        total -= tail * power / (2 * j + 1)
        j, power = j + 1, -power * a * a
        mass *= h * h / 2 / j
        tail -= mass
    return total / (2 * mp.pi)


def lower_gamma(a, x):
    if x > a + 30:
        return 1 - upper_gamma(a, x)
    return x**a * mp.exp(-x) * mp.hyp1f1(1, a + 1, x) * mp.rgamma(a + 1)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True) if x > a + 30 else 1 - lower_gamma(a, x)


def lower_beta(a, b, x):
    if not 0 <= x <= 1:
        raise ValueError("outside the domain")
    if x > (a + 1) / (a + b + 2):
        return 1 - lower_beta(b, a, 1 - x)
    return x**a * (1 - x) ** b / a / mp.beta(a, b) * mp.hyp2f1(a + b, 1, a + 1, x)


def upper_beta(a, b, x):
    return lower_beta(b, a, 1 - x) if x > (a + 1) / (a + b + 2) else 1 - lower_beta(a, b, x)


def student(df, t):
    if df == mp.inf:
        return ndtr(t)
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def nonnegative(function):
    """`function` where its last argument is not negative."""
    return lambda *args: function(*args) if args[-1] >= 0 else mp.nan


def xlogy(x, y):
    return x * mp.log(y) if x else x


def boxcox(log_x, power):
    return mp.expm1(power * log_x) / power if power else log_x


def log_inv_boxcox(y, power):
    return mp.log1p(power * y) / power if power else y


def second_kind(slow, combine):
    """A Bessel function from two of the first kind. mpmath is slow to take the limit of that at a
    whole order, so the order moves by far less than a rounding."""

    def function(v, x):
        if abs(x) > 200:
            return slow(v, x)
        with mp.extraprec(130 + int(3 * abs(x))):
            v = v + mp.ldexp(1, -120)
            return combine(v, x) / mp.sinpi(v)

    return function


besselk = second_kind(mp.besselk, lambda v, x: mp.pi / 2 * (mp.besseli(-v, x) - mp.besseli(v, x)))
bessely = second_kind(mp.bessely, lambda v, x: mp.besselj(v, x) * mp.cospi(v) - mp.besselj(-v, x))


def spherical(bessel, parity):
    def function(n, x):
        if x == 0:
            return mp.mpf(n == 0) if parity == 0 else mp.nan
        size = mp.sqrt(mp.pi / 2 / abs(x)) * bessel(n + 0.5, abs(x))
        return size if x > 0 else size * (-1) ** int(n + parity)

    return function


def recurrence(first, step):
    """A family of polynomials, from its member of degree 1 and a step to the next degree."""

    def function(n, *args):
        below, current = mp.mpf(1), first(*args)
        for k in range(1, int(n)):
            below, current = current, step(k, current, below, *args)
        return current if n else below

    return function


def real_part(function):
    return lambda *args: function(*args).real


def chosen(function, position):
    return lambda *args: function(*args)[position]


def cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def expit(x):
    return 1 / (1 + mp.exp(-x))


def log_gamma(x):
    return mp.loggamma(x).real


def log_sum(x, y, base=mp.e):
    return max(x, y) + mp.log1p(base ** -abs(x - y)) / mp.log(base)


def modulo(rounded):
    return lambda x, y: x - y * rounded(x / y)


chebyt = recurrence(lambda x: x, lambda k, p, q, x: 2 * x * p - q)
chebyu = recurrence(lambda x: 2 * x, lambda k, p, q, x: 2 * x * p - q)
legendre = recurrence(lambda x: x, lambda k, p, q, x: ((2 * k + 1) * x * p - k * q) / (k + 1))
hermite = recurrence(lambda x: 2 * x, lambda k, p, q, x: 2 * x * p - 2 * k * q)
laguerre = recurrence(
    lambda a, x: 1 + a - x, lambda k, p, q, a, x: ((2 * k + 1 + a - x) * p - (k + a) * q) / (k + 1)
)
gegenbauer = recurrence(
    lambda a, x: 2 * a * x,
    lambda k, p, q, a, x: (2 * (k + a) * x * p - (k + 2 * a - 1) * q) / (k + 1),
)

# These never tie with, or divide, a point of another grid: there the conventions decide.
APART = Axis(tuple(1.0123 * x for x in NONZERO.points))
DIVISION = (grid(-3, 3, exact=()), Axis(tuple(x for x in APART.points if 1e-3 < abs(x) < 1e3)))
MODEST = positive(-8, 6)
PAIR = (grid(-100, 100), grid(-100, 100))
AMPLITUDE = (grid(-30, 2), joined(grid(-30, 15), around(1, SMALL)))
POWER = (joined(FROM_ZERO, around(1, SMALL)), MODERATE)

# By name, so that NumPy, `math` and SciPy share an entry.
ELEMENTARY = {
    "add": of(lambda x, y: x + y, *PAIR),
    "subtract": of(lambda x, y: x - y, *PAIR),
    "multiply": of(lambda x, y: x * y, *PAIR),
    "divide": of(lambda x, y: x / y, *PAIR),
    "fma": of(lambda x, y, z: x * y + z, *PAIR, MODERATE),
    "negative": of(lambda x: -x),
    "positive conjugate": of(lambda x: x),
    "remainder": of(modulo(mp.floor), *DIVISION),
    "math.remainder": of(modulo(mp.nint), *DIVISION),
    "fmod": of(modulo(int), *DIVISION),
    "power pow float_power": of(lambda x, p: x**p, POSITIVE, MODERATE),
    "absolute fabs": of(abs, NONZERO),
    "maximum fmax": of(max, REAL, APART),
    "minimum fmin": of(min, REAL, APART),
    "copysign": of(lambda x, y: abs(x) * mp.sign(y), NONZERO, NONZERO),
    "heaviside": of(lambda x, y: mp.mpf(x > 0), NONZERO, REAL),
    "nextafter": of(lambda x, y: x, NONZERO, APART),
    "ldexp": of(lambda x, n: x * 2**n, REAL, fixed(-40, 0, 3)),
    "sqrt": of(mp.sqrt, FROM_ZERO),
    "cbrt": of(cbrt),
    "square": of(lambda x: x * x),
    "reciprocal": of(lambda x: 1 / x),
    "exp": of(mp.exp),
    "exp2": of(lambda x: 2**x),
    "exp10": of(lambda x: 10**x),
    "expm1": of(mp.expm1),
    "log": of(mp.log, ALL),
    "log2": of(lambda x: mp.log(x, 2), ALL),
    "log10": of(mp.log10, ALL),
    "log1p": of(mp.log1p, ALL),
    "logaddexp": of(log_sum, grid(-30, 30), grid(-30, 30)),
    "logaddexp2": of(lambda x, y: log_sum(x, y, 2), grid(-30, 30), grid(-30, 30)),
    "sin": of(mp.sin),
    "cos": of(mp.cos),
    "tan": of(mp.tan),
    "arcsin asin": of(mp.asin, UNIT),
    "arccos acos": of(mp.acos, UNIT),
    "arctan atan": of(mp.atan),
    "arctan2 atan2": of(mp.atan2, NONZERO, REAL),
    "hypot": of(mp.hypot, NONZERO, REAL),
    "sinh": of(mp.sinh),
    "cosh": of(mp.cosh),
    "tanh": of(mp.tanh),
    "arcsinh asinh": of(mp.asinh),
    "arccosh acosh": of(mp.acosh, around(1, FROM_ZERO)),
    "arctanh atanh": of(mp.atanh, UNIT),
    "radians deg2rad": of(mp.radians),
    "degrees rad2deg": of(mp.degrees),
    "sinc": of(mp.sincpi, WAVES),
    "sindg": of(lambda x: mp.sinpi(x / 180), grid(high=12, exact=(0, 90, 180))),
    "cosdg": of(lambda x: mp.cospi(x / 180), grid(high=12, exact=(0, 90, 180))),
    "tandg": of(lambda x: mp.tan(mp.radians(x)), grid(high=12)),
    "cotdg": of(lambda x: mp.cot(mp.radians(x)), grid(high=12)),
    "cosm1": of(lambda x: -2 * mp.sin(x / 2) ** 2),
    "powm1": of(mp.powm1, POSITIVE, MODERATE),
    "exprel": of(lambda x: mp.expm1(x) / x if x else mp.mpf(1)),
    "expit": of(expit),
    "log_expit": of(lambda x: -log_sum(0, -x)),
    "softplus": of(lambda x: log_sum(0, x)),
    "logit": of(lambda p: mp.log(p / (1 - p)), PROBABILITY),
    "xlogy": of(xlogy, PAIR[0], POSITIVE),
    "xlog1py": of(lambda x, y: x * mp.log1p(y), PAIR[0], ALL),
    "entr": of(lambda x: -xlogy(x, x), FROM_ZERO),
    "rel_entr": of(lambda x, y: x * mp.log(x / y), positive(-100, 100), positive(-100, 100)),
    "kl_div": of(lambda x, y: x * mp.log(x / y) - x + y, positive(-100, 100), around(1e-9, MODEST)),
    "huber": of(lambda d, r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), POSITIVE, APART),
    "pseudo_huber": of(lambda d, r: d * r * r / (mp.hypot(d, r) + d), positive(-60, 60), PAIR[0]),
    "boxcox": of(lambda x, p: boxcox(mp.log(x), p), *POWER),
    "boxcox1p": of(lambda x, p: boxcox(mp.log1p(x), p), ALL, MODERATE),
    "inv_boxcox": of(lambda y, p: mp.exp(log_inv_boxcox(y, p)), grid(-30, 30), MODERATE),
    "inv_boxcox1p": of(lambda y, p: mp.expm1(log_inv_boxcox(y, p)), grid(-30, 30), MODERATE),
}

ERRORS = {
    "erf": of(lambda x: mp.erf(x) if abs(x) < 1e8 else mp.sign(x)),
    "erfc": of(erfc),
    "erfi": of(mp.erfi, grid(high=2)),
    "erfinv": of(inverse(mp.erf, special.erfinv), UNIT),
    "erfcinv": of(inverse(erfc, special.erfcinv), joined(PROBABILITY, around(2, SMALL))),
    "erfcx": of(erfcx),
    "dawsn": of(lambda x: x * mp.hyp1f1(1, 1.5, -x * x), grid(high=100)),
    "wofz": of(lambda x: erfcx(mp.mpc(0, -x)).imag, grid(high=3), call=lambda f, x: f(x).imag),
    "voigt_profile": of(voigt, grid(-8, 8), grid(-8, 8, (1,)), positive(-8, 8)),
    "ndtr": of(ndtr),
    "log_ndtr": of(log_ndtr),
    "ndtri": of(inverse(ndtr, special.ndtri), PROBABILITY),
    "ndtri_exp": of(inverse(log_ndtr, special.ndtri_exp), grid(signs=(-1,))),
    "owens_t": of(owens_t, grid(-8, 0.9), grid(-8, 0.6)),
}

GAMMAS = {
    "gamma": of(mp.gamma, POLES),
    "gammaln lgamma": of(log_gamma, joined(POLES, positive(-100))),
    "loggamma": of(log_gamma, positive(-100)),
    "rgamma": of(mp.rgamma, POLES),
    "factorial": of(mp.factorial, positive(-100, 3)),
    "psi": of(mp.digamma, joined(grid(-30, 3), around(-3, SMALL), POSITIVE)),
    "polygamma": of(lambda n, x: mp.psi(int(n), x), WHOLE, joined(grid(-30, 2), positive(-30, 30))),
    "zeta": of(mp.zeta, fixed(2.0, 3.0, 1.5, 12.0), positive(-15, 15)),
    "multigammaln": of(
        lambda a: mp.log(mp.pi) / 2 + log_gamma(a) + log_gamma(a - 0.5),
        around(0.5, positive(-6, 30)),
        call=lambda f, a: f(a, 2),
    ),
    "beta": of(mp.beta, grid(-15, 30), grid(-15, 30)),
    "betaln": of(lambda a, b: mp.log(abs(mp.beta(a, b))), grid(-15, 100), grid(-15, 100)),
    "binom": of(mp.binomial, grid(-8, 30), grid(-8, 15)),
    "comb": of(mp.binomial, around(8, positive(-3, 30)), positive(-8, 0.8)),
    "poch": of(mp.rf, grid(-15, 100), grid(-15, 2)),
    "gammainc": of(nonnegative(lower_gamma), SHAPE, FROM_ZERO),
    "gammaincc": of(nonnegative(upper_gamma), SHAPE, FROM_ZERO),
    "gammaincinv": of(inverse(lower_gamma, special.gammaincinv), SHAPE, PROBABILITY),
    "gammainccinv": of(inverse(upper_gamma, special.gammainccinv), SHAPE, PROBABILITY),
    "betainc": of(lower_beta, SHAPE, SHAPE, PROBABILITY),
    "betaincc": of(upper_beta, SHAPE, SHAPE, PROBABILITY),
    "betaincinv": of(inverse(lower_beta, special.betaincinv), FEW, FEW, PROBABILITY),
    "betainccinv": of(inverse(upper_beta, special.betainccinv), FEW, FEW, PROBABILITY),
    "chdtr": of(nonnegative(lambda df, x: lower_gamma(df / 2, x / 2)), SHAPE, FROM_ZERO),
    "chdtrc": of(nonnegative(lambda df, x: upper_gamma(df / 2, x / 2)), SHAPE, FROM_ZERO),
    "chdtri": of(
        inverse(lambda df, x: upper_gamma(df / 2, x / 2), special.chdtri), SHAPE, PROBABILITY
    ),
    "stdtr": of(student, fixed(*SHAPE.points, math.inf), grid(-100, 100)),
    "stdtrit": of(inverse(student, special.stdtrit), fixed(*SHAPE.points, math.inf), PROBABILITY),
    "pdtr": of(nonnegative(lambda k, m: upper_gamma(k + 1, m)), fixed(0, 1, 2, 900), FROM_ZERO),
    "pdtrc": of(nonnegative(lambda k, m: lower_gamma(k + 1, m)), fixed(0, 1, 2, 900), FROM_ZERO),
}


def _bessel(name, function, orders=ORDER, axis=WAVES):
    """A function of any order, and its relatives of orders 0 and 1 if they are named as well."""
    general, *special_cases = name.split()
    entries = {general: of(function, orders, axis)}
    for order, each in enumerate(special_cases):
        entries[each] = of(lambda x, order=order: function(order, x), axis)
    return entries


WIDE = grid(-30, 60, exact=(1, 2))
BESSEL = {
    **_bessel("jv j0 j1", mp.besselj),
    **_bessel("yv y0 y1", bessely, axis=positive(-12, 15)),
    **_bessel("iv i0 i1", mp.besseli, axis=grid(high=3)),
    **_bessel("kv k0 k1", besselk, axis=positive(-12, 3)),
    **_bessel(
        "ive i0e i1e",
        lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x)),
        axis=WIDE,
    ),
    **_bessel("kve k0e k1e", lambda v, x: besselk(v, x) * mp.exp(x), axis=positive(-12, 60)),
    **_bessel("jve", mp.besselj),
    **_bessel("yve", bessely, axis=positive(-12, 15)),
    **_bessel("yn", bessely, WHOLE, positive(-12, 15)),
    **_bessel("kn", besselk, WHOLE, positive(-12, 3)),
    "hankel1": of(bessely, ORDER, positive(-30, 8), call=lambda f, v, x: f(v, x).imag),
    "hankel2": of(bessely, ORDER, positive(-30, 8), call=lambda f, v, x: -f(v, x).imag),
    **_bessel("spherical_jn", spherical(mp.besselj, 0), WHOLE),
    **_bessel("spherical_yn", spherical(bessely, 1), WHOLE),
    **_bessel("spherical_in", spherical(mp.besseli, 0), WHOLE, grid(high=3)),
    **_bessel("spherical_kn", spherical(besselk, 1), WHOLE, positive(-12, 3)),
}


def _results(name, functions, *axes):
    """A function with several results."""
    return {
        f"{name}[{k}]": of(function, *axes, call=lambda f, *args, k=k: f(*args)[k])
        for k, function in enumerate(functions)
    }


INTEGRALS = {
    "ellipk": of(mp.ellipk, ALL),
    "ellipkm1": of(lambda p: mp.pi / 2 / mp.agm(1, mp.sqrt(p)), joined(POSITIVE, UNIT)),
    "ellipe": of(mp.ellipe, joined(grid(high=100), UNIT)),
    "ellipkinc": of(mp.ellipf, *AMPLITUDE),
    "ellipeinc": of(mp.ellipe, *AMPLITUDE),
    "expi": of(mp.ei),
    "exp1": of(mp.e1, POSITIVE),
    "expn": of(nonnegative(mp.expint), WHOLE, grid(-30, 3, (1,))),
    "spence": of(
        lambda x: mp.polylog(2, 1 - x).real if x >= 0 else mp.nan,
        joined(FROM_ZERO, around(1, grid(high=-1.5, exact=()))),
    ),
    "wrightomega": of(lambda x: mp.lambertw(mp.exp(x)), grid(high=100)),
    "lambertw": of(mp.lambertw, REAL, call=lambda f, x: f(x, tol=1e-15).real),
    **_results(
        "airy",
        [mp.airyai, lambda x: mp.airyai(x, 1), mp.airybi, lambda x: mp.airybi(x, 1)],
        grid(high=4),
    ),
    **_results(
        "ellipj",
        [lambda u, m, kind=kind: mp.ellipfun(kind, u, m).real for kind in ("sn", "cn", "dn")],
        MODERATE,
        fixed(0.25, 0.875),
    ),
    **_results("fresnel", [mp.fresnels, mp.fresnelc], grid(high=8)),
    **_results("sici", [mp.si, lambda x: mp.ci(abs(x))], REAL),
    **_results("shichi", [mp.shi, lambda x: mp.chi(abs(x))], grid(high=3)),
}

ARGUMENT, PARAMETER = joined(grid(-30, 15), UNIT), fixed(0.5, 1.0, 2.25)
POLYNOMIALS = {
    "eval_legendre": of(legendre, DEGREE, ARGUMENT),
    "eval_chebyt": of(chebyt, DEGREE, ARGUMENT),
    "eval_chebyu": of(chebyu, DEGREE, ARGUMENT),
    "eval_chebyc": of(lambda n, x: 2 * chebyt(n, x / 2), DEGREE, ARGUMENT),
    "eval_chebys": of(lambda n, x: chebyu(n, x / 2), DEGREE, ARGUMENT),
    "eval_sh_legendre": of(lambda n, x: legendre(n, 2 * x - 1), DEGREE, ARGUMENT),
    "eval_sh_chebyt": of(lambda n, x: chebyt(n, 2 * x - 1), DEGREE, ARGUMENT),
    "eval_sh_chebyu": of(lambda n, x: chebyu(n, 2 * x - 1), DEGREE, ARGUMENT),
    "eval_laguerre": of(lambda n, x: laguerre(n, 0, x), DEGREE, ARGUMENT),
    "eval_hermite": of(hermite, DEGREE, ARGUMENT),
    "eval_hermitenorm": of(
        lambda n, x: hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, DEGREE, ARGUMENT
    ),
    "eval_genlaguerre": of(laguerre, DEGREE, PARAMETER, ARGUMENT),
    "eval_gegenbauer": of(gegenbauer, DEGREE, PARAMETER, ARGUMENT),
    "eval_jacobi": of(mp.jacobi, DEGREE, PARAMETER, fixed(0.25, 3.5), ARGUMENT),
    "hyp0f1": of(mp.hyp0f1, PARAMETER, grid(high=4)),
    "hyp1f1": of(mp.hyp1f1, fixed(-2.0, 0.0, 0.75, 3.0), PARAMETER, grid(high=4)),
    "hyperu": of(mp.hyperu, fixed(-2.0, 0.0, 0.75), fixed(0.5, 2.25), positive(-30, 30)),
    "hyp2f1": of(mp.hyp2f1, fixed(-2.0, 0.75), fixed(0.0, 1.125), PARAMETER, ARGUMENT),
}


def solved_for(position, forward, estimate):
    """The inverse of `forward` in one argument, whose place the value takes."""

    def restored(args):
        return *args[:position], args[-1], *args[position:-1]

    solve = inverse(lambda *a: forward(*restored(a)), lambda *a: estimate(*restored(a)))
    return lambda *args: solve(*args[:position], *args[position + 1 :], args[position])


def _inverses(forward, axes, **positions):
    def estimate(name):
        """A count is passed as an integer."""
        function = getattr(special, name)
        return (lambda k, n, p: function(k, int(n), p)) if name == "bdtri" else function

    return {
        name: of(solved_for(k, forward, estimate(name)), *axes[:k], LIKELY, *axes[k + 1 :])
        for name, k in positions.items()
    }


def fisher(top, bottom, ratio):
    return lower_beta(top / 2, bottom / 2, top * ratio / (top * ratio + bottom))


def kolmogorov(x):
    return 1 - mp.jtheta(4, 0, mp.exp(-2 * x * x))


def kelvin(bessel, part, is_slope):
    """Of i0 or k0, along the diagonal of the complex plane."""

    def function(x):
        if not is_slope:
            return part(bessel(0, x * mp.expjpi(0.25)))
        return part(mp.expjpi(0.25) * bessel(1, x * mp.expjpi(0.25))) * (
            -1 if bessel is besselk else 1
        )

    return function


def struve_integral(bessel, struve, sign):
    """Of a Bessel function of order 0, from zero."""
    return lambda x: (
        x * bessel(0, x)
        + mp.pi
        * x
        / 2
        * (
            sign * bessel(1, x) * struve(0, x)
            + (1 if struve is mp.struvel else -1) * bessel(0, x) * struve(1, x)
        )
    )


SHAPES, SIZE, SHORT = positive(-4, 3), positive(-1, 1), positive(-3, 0.5)
LIKELY, COUNT = Axis((0.02, 0.3, 0.45, 0.55, 0.7, 0.9)), fixed(1, 2, 5)
SPREAD, TRIALS = positive(-30, 30), fixed(6, 40)
poisson = nonnegative(lambda k, m: upper_gamma(k + 1, m))


def chi_square(df, x):
    return lower_gamma(df / 2, x / 2)


def with_rate(rate, a, x):
    return lower_gamma(a, rate * x)


def failures(k, n, p):
    return lower_beta(n, k + 1, p)


def successes(k, n, p):
    return upper_beta(k + 1, n - k, p)


# Slopes in shapes and orders, and functions that share their rules with those above.
BRIEF = {
    "gammainc[shape]": of(nonnegative(lower_gamma), SHAPES, grid(-60, 3.5, (1,))),
    "gammaincc[shape]": of(upper_gamma, SHAPES, positive(-3, 2.5)),
    "gammaincinv[shape]": of(GAMMAS["gammaincinv"].function, positive(-0.5, 3), PROBABILITY),
    "betainc[shapes]": of(lower_beta, SHAPES, SHAPES, PROBABILITY),
    "betainccinv[shapes]": of(GAMMAS["betainccinv"].function, SIZE, SIZE, LIKELY),
    "stdtr[shape]": of(student, positive(-2, 4), grid(-12, 6)),
    "jv[order]": of(mp.besselj, grid(-2, 1.5, exact=(0, 1)), positive(-6, 4)),
    "yv[order]": of(bessely, grid(-2, 1.5, exact=(0, 1)), positive(-6, 1.5)),
    "ive[order]": of(BESSEL["ive"].function, grid(-2, 1.5, exact=(0, 1)), positive(-6, 4)),
    "kv[order]": of(besselk, grid(-2, 1.5, exact=(0, 1)), positive(-6, 1.5)),
    "fdtr": of(fisher, SIZE, SIZE, positive(-8, 8)),
    "fdtrc": of(lambda m, n, x: fisher(n, m, 1 / x), FEW, FEW, positive(-8, 8)),
    "gdtr": of(with_rate, SIZE, FEW, SIZE),
    "gdtrc": of(lambda rate, a, x: upper_gamma(a, rate * x), FEW, FEW, SIZE),
    "nbdtr": of(failures, COUNT, COUNT, PROBABILITY),
    "nbdtrc": of(lambda k, n, p: upper_beta(n, k + 1, p), COUNT, COUNT, PROBABILITY),
    "bdtr": of(successes, COUNT, TRIALS, PROBABILITY),
    "bdtrc": of(lambda k, n, p: lower_beta(k + 1, n - k, p), COUNT, TRIALS, PROBABILITY),
    **_inverses(lower_beta, (FEW, FEW, fixed(0.25, 0.75)), btdtria=0, btdtrib=1),
    **_inverses(chi_square, (FEW, FEW), chdtriv=0),
    **_inverses(with_rate, (FEW, FEW, FEW), gdtria=0, gdtrib=1, gdtrix=2),
    **_inverses(fisher, (FEW, FEW, FEW), fdtri=2),
    **_inverses(poisson, (COUNT, fixed(4.5, 12.0)), pdtrik=0, pdtri=1),
    **_inverses(failures, (COUNT, TRIALS, fixed(0.25, 0.375)), nbdtrik=0, nbdtrin=1, nbdtri=2),
    **_inverses(successes, (COUNT, fixed(20, 40), fixed(0.25, 0.5)), bdtrik=0, bdtrin=1, bdtri=2),
    "stdtridf": of(solved_for(0, student, special.stdtridf), Axis((0.1, 0.2, 0.3)), fixed(-2.0)),
    "fdtridfd": of(
        solved_for(1, fisher, special.fdtridfd), fixed(3.0), Axis((0.3, 0.5, 0.7)), fixed(2.0)
    ),
    "nrdtrimn": of(lambda p, s, x: x - s * ERRORS["ndtri"].function(p), LIKELY, SIZE, SIZE),
    "nrdtrisd": of(
        lambda mean, p, x: (x - mean) / ERRORS["ndtri"].function(p),
        *(SHORT, Axis((0.6, 0.7, 0.99)), around(4, SIZE)),
    ),
    "kolmogorov": of(kolmogorov, positive(-0.7, 0.8)),
    "kolmogi": of(inverse(kolmogorov, special.kolmogi), LIKELY),
    "agm": of(mp.agm, SPREAD, SPREAD),
    "elliprc": of(mp.elliprc, SPREAD, SPREAD),
    "elliprf": of(mp.elliprf, fixed(0.0, 1.5), SPREAD, SPREAD),
    "elliprd": of(mp.elliprd, fixed(0.0, 1.5), FEW, SPREAD),
    "elliprg": of(mp.elliprg, fixed(0.0, 1.5), FEW, SPREAD),
    "elliprj": of(mp.elliprj, FEW, FEW, FEW, positive(-0.5, 2)),
    **{
        f"{first}{second}{mark}": of(kelvin(bessel, part, bool(mark)), SHORT)
        for first, bessel in (("be", mp.besseli), ("ke", besselk))
        for second, part in (("r", mp.re), ("i", mp.im))
        for mark in ("", "p")
    },
    **_results("itj0y0", [struve_integral(f, mp.struveh, 1) for f in (mp.besselj, bessely)], SHORT),
    **_results(
        "iti0k0",
        [struve_integral(mp.besseli, mp.struvel, -1), struve_integral(besselk, mp.struvel, 1)],
        SHORT,
    ),
    **_results("it2j0y0", [lambda x: x * x / 8 * mp.hyp2f3(1, 1, 2, 2, 2, -x * x / 4)], SHORT),
    **_results("it2i0k0", [lambda x: x * x / 8 * mp.hyp2f3(1, 1, 2, 2, 2, x * x / 4)], SHORT),
    **_results("itairy", [lambda x: mp.airyai(x, -1), lambda x: mp.airybi(x, -1)], SHORT),
}

EXACT = {name: entry._replace(is_brief=True) for name, entry in BRIEF.items()} | {
    name: entry
    for table in (ELEMENTARY, ERRORS, GAMMAS, BESSEL, INTEGRALS, POLYNOMIALS)
    for names, entry in table.items()
    for name in names.split()
}
