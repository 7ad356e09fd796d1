"""Orthogonal polynomials and hypergeometric functions, differentiated in their argument."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from adtransform.library.scipy.special.precision import at_full_width, in_dtype
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Num, Rule, composite
from adtransform.primitives.elementwise import Elementwise


def _in_last_argument(function: Any, slope: Rule, *samples: Rule) -> Elementwise:
    """A function with a derivative in its last argument, and none in the others."""

    def jvp(d: Num, result: Num, *args: Num) -> Num:
        return d * in_dtype(slope(*[at_full_width(arg) for arg in args]), np.result_type(result))

    op = Elementwise(function, scalar="")
    op.jvp = (*[None] * (function.nin - 1), jvp)
    jvp.__name__ = function.__name__
    composite(samples=samples)(jvp)
    return op


def _lower(n: Num) -> Num:
    """The degree of the slope. That of a constant is multiplied by zero, so any will do."""
    return where(n == 0, n, n - 1)


def _unless_constant(n: Num, slope: Num) -> Num:
    return where(n == 0, 0.0, slope)


def _legendre_slope(n: Num, x: Num) -> Num:
    n = where(n < 0, -1 - n, n)
    return _unless_constant(n, special.eval_gegenbauer(_lower(n), 1.5, x))


def _chebyt_slope(n: Num, x: Num) -> Num:
    return n * special.eval_chebyu(where(n == 0, n, n - 1), x)


def _chebyu_slope(n: Num, x: Num) -> Num:
    degree = abs(n + 1) - 1  # U(-n - 2) is -U(n)
    slope = 2.0 * np.sign(n + 1) * special.eval_gegenbauer(_lower(abs(degree)), 2.0, x)
    general = 2.0 * np.sign(n + 1) * special.eval_gegenbauer(degree - 1.0, 2.0, x)
    return _unless_constant(degree * (degree + 1), where(degree < 0, general, slope))


def _jacobi_slope(n: Num, a: Num, b: Num, x: Num) -> Num:
    lower = special.eval_jacobi(_lower(n), a + 1.0, b + 1.0, x)
    return _unless_constant(n, 0.5 * (n + a + b + 1.0) * lower)


def _gegenbauer_slope(n: Num, a: Num, x: Num) -> Num:
    return _unless_constant(n, 2.0 * a * special.eval_gegenbauer(_lower(n), a + 1.0, x))


def _laguerre_slope(n: Num, a: Num, x: Num) -> Num:
    return _unless_constant(n, -special.eval_genlaguerre(_lower(n), a + 1.0, x))


def _family(function: Any, slope: Rule) -> Elementwise:
    return _in_last_argument(
        function, slope, lambda u: function(4, u), lambda s, index: function(index, s)
    )


legendre = _family(special.eval_legendre, _legendre_slope)
chebyt = _family(special.eval_chebyt, _chebyt_slope)
chebyu = _family(special.eval_chebyu, _chebyu_slope)
chebyc = _family(special.eval_chebyc, lambda n, x: _chebyt_slope(n, 0.5 * x))
chebys = _family(special.eval_chebys, lambda n, x: 0.5 * _chebyu_slope(n, 0.5 * x))
sh_legendre = _family(special.eval_sh_legendre, lambda n, x: 2.0 * _legendre_slope(n, 2 * x - 1))
sh_chebyt = _family(special.eval_sh_chebyt, lambda n, x: 2.0 * _chebyt_slope(n, 2 * x - 1))
sh_chebyu = _family(special.eval_sh_chebyu, lambda n, x: 2.0 * _chebyu_slope(n, 2 * x - 1))
laguerre = _family(special.eval_laguerre, lambda n, x: _laguerre_slope(n, 0.0, x))
hermite = _family(special.eval_hermite, lambda n, x: 2 * n * special.eval_hermite(_lower(n), x))
hermitenorm = _family(
    special.eval_hermitenorm, lambda n, x: n * special.eval_hermitenorm(_lower(n), x)
)
genlaguerre = _in_last_argument(
    special.eval_genlaguerre, _laguerre_slope, lambda v: special.eval_genlaguerre(3, 0.5, v)
)
gegenbauer = _in_last_argument(
    special.eval_gegenbauer, _gegenbauer_slope, lambda u: special.eval_gegenbauer(3, 0.7, u)
)
jacobi = _in_last_argument(
    special.eval_jacobi, _jacobi_slope, lambda u: special.eval_jacobi(3, 0.5, 1.2, u)
)
hyp0f1 = _in_last_argument(
    special.hyp0f1,
    lambda b, x: special.hyp0f1(b + 1.0, x) / b,
    lambda v: special.hyp0f1(1.5, v),
)
hyp1f1 = _in_last_argument(
    special.hyp1f1,
    lambda a, b, x: _unless_constant(a, np.divide(a, b) * special.hyp1f1(a + 1.0, b + 1.0, x)),
    lambda v: special.hyp1f1(0.7, 1.5, v),
)
hyperu = _in_last_argument(
    special.hyperu,
    lambda a, b, x: _unless_constant(a, -(a * special.hyperu(a + 1.0, b + 1.0, x))),
    lambda p: special.hyperu(0.7, 1.5, p),
)
hyp2f1 = _in_last_argument(
    special.hyp2f1,
    lambda a, b, c, x: _unless_constant(
        a * b, np.divide(a * b, c) * special.hyp2f1(a + 1.0, b + 1.0, c + 1.0, x)
    ),
    lambda u: special.hyp2f1(0.7, 1.2, 2.5, u),
)
