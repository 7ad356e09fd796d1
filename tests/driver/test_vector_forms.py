"""The branch-free elementary functions, against extended precision."""

import mpmath
import numba
import numpy as np
import pytest

from adtransform.lower.helpers import VECTOR_FORMS

pytestmark = [
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs extended precision"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.slow,
]
rng = np.random.default_rng(0)


def spread(low, high):
    """Numbers of every size between two powers of ten, with both signs."""
    sizes = 10.0 ** rng.uniform(low, high, 100_000)
    return np.concatenate([sizes, -sizes, rng.uniform(-3, 3, 100_000)])


EDGES = [0.0, -0.0, 5e-324, -5e-324, 1e-310, 1.0, -1.0, np.nan]
ALL = [spread(-323, 308), [np.inf, -np.inf, 1.7e308]]
FEWER = [ALL[0][::100], ALL[1]]
GROWING = [*ALL, spread(-20, 3), np.linspace(-750, 712, 100_001)]
ANGLES = [spread(-323, 6), spread(-2, 6), np.arange(600_000) * (np.pi / 2)]
NEAR_ONE = [*ALL, 1 + spread(-16, -1), spread(-16, 0) - 1]
ULPS_AND_POINTS = {
    "exp": (2, GROWING),
    **dict.fromkeys(["log", "log1p"], (2, NEAR_ONE)),
    "tanh": (2, [*ALL, spread(-3, 2)]),
    **dict.fromkeys(["sin", "cos"], (2, ANGLES)),
    "erf": (4, [*FEWER, spread(-2, 1)[::30]]),
    "erfc": (5, [*FEWER, np.linspace(-7, 28, 20_001)]),
    "tan": (4, ANGLES),
    **dict.fromkeys(["expm1", "sinh", "cosh"], (4, GROWING)),
    **dict.fromkeys(["log2", "log10", "arctan", "arcsin", "arccos"], (4, NEAR_ONE)),
}
ULPS_OF_PAIRS = {"hypot": 2, "arctan2": 4, "logaddexp": 4, "power": 4}


def exactly(name, operands):
    if name == "logaddexp":  # the rounding of x - y is part of it
        return np.logaddexp(*operands)
    if name.startswith("erf"):
        with mpmath.workdps(25):
            held = np.clip(*operands, -40, 40)
            values = [np.longdouble(str(getattr(mpmath, name)(x))) for x in held]
        return np.copysign(values, held) if name == "erf" else np.array(values)
    return getattr(np, name)(*(x.astype(np.longdouble) for x in operands))


def errors(name, *operands, size=np.abs):
    """In ulps, where the result is finite. Elsewhere it must be the same."""
    function = VECTOR_FORMS[name].for_numba()
    form = (lambda x: function(x)) if len(operands) == 1 else (lambda x, y: function(x, y))
    got = numba.vectorize(form)(*operands)
    exact = exactly(name, operands)
    rounded = exact.astype(float)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    return np.where(finite, np.abs(got - exact) / np.spacing(size(rounded)), 0)


def test_every_form_is_checked():
    assert {*ULPS_AND_POINTS, *ULPS_OF_PAIRS} == set(VECTOR_FORMS)


@pytest.mark.parametrize("name", ULPS_AND_POINTS)
def test_functions_of_one_number(name):
    ulps, points = ULPS_AND_POINTS[name]
    assert errors(name, np.concatenate([*points, EDGES])).max() <= ulps


@pytest.mark.parametrize("name", ULPS_OF_PAIRS)
def test_functions_of_two_numbers(name):
    sizes, usual = spread(-323, 308), spread(-2, 3)
    edges = [*EDGES, np.inf, -np.inf, 1.7e308, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 2.0**53 - 1]
    x = np.concatenate([sizes, sizes, sizes, usual, usual, np.repeat(edges, len(edges))])
    near, others = sizes * rng.uniform(0, 3, len(sizes)), rng.permutation(usual)
    y = [rng.permutation(sizes), near, others / 100, others, np.round(others)]
    y = np.concatenate([*y, np.tile(edges, len(edges))])
    term = np.nan_to_num(np.maximum(x, y), neginf=0) if name == "logaddexp" else 0
    found = errors(name, x, y, size=lambda z: np.maximum(np.abs(z), np.abs(term)))
    growth = np.fmax(np.abs(y) / 100, 1) if name == "power" else 1
    assert np.max(found / growth) <= ULPS_OF_PAIRS[name]
