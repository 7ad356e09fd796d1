"""Array routines against NumPy itself: result types, exceptions, views and copies."""

import itertools
import warnings

import numpy as np
import pytest
from differences import assert_close, differences

import adtransform

VECTOR = np.array([0.7, -1.3, 2.1, 0.4, -0.6])
ARGUMENTS = [
    np.sin(np.arange(12, dtype=np.float32)).reshape(3, 4),
    np.array([[3, 0, 3], [1, 2, 1]], np.int32),
    np.array([1.0, np.nan, -2.0, np.inf, 1.0]),
    np.array([2.5]),
    np.zeros(0),
]
ROUTINES = {
    "moments": lambda x: (np.sum(x), np.prod(x, -1), np.mean(x, 0), np.std(x, ddof=1)),
    "extrema": lambda x: (np.ptp(x), np.argmax(x), np.argmin(x, -1, keepdims=True)),
    "initial": lambda x: (np.max(x, initial=1), np.min(x, 0, initial=0)),
    "scans": lambda x: (np.cumsum(x), np.cumprod(x, 0)),
    "median": lambda x: (np.median(x), np.median(x, 0, keepdims=True)),
    "quantile": lambda x: (np.percentile(x, 30), np.quantile(x, [0.1, 0.6], 0, method="lower")),
    "missing": lambda x: (np.nansum(x), np.nanmean(x), np.nanvar(x, ddof=1)),
    "covariance": lambda x: (np.cov(x, x),),
    "differences": lambda x: (np.diff(x, 2, 0, prepend=0), np.gradient(x, 0.5, axis=0)),
    "repetition": lambda x: (np.roll(x, 2), np.tile(x, 2), np.repeat(x, 2), np.resize(x, 5)),
    "padding": lambda x: (np.pad(x, 7, "wrap"), np.pad(x, (8, 1), "reflect"), np.pad(x, 1)),
    "joining": lambda x: (np.stack([x, x], -1), np.append(x, 1), np.c_[x, x]),
    "editing": lambda x: (np.delete(x, 1), np.insert(x, [0, -1], 2, 0)),
    "diagonals": lambda x: (np.diag(x, -1), np.triu(x, 1)),
    "unique": lambda x: np.unique(x, True, True, True),
    "histogram": lambda x: np.histogram(x, 3),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", ROUTINES)
def test_results_and_exceptions_are_numpys(name):
    routine, seen = ROUTINES[name], []

    def observe(scale, x):
        seen.append(routine(x))
        return scale

    compiled = adtransform.gradient(observe, backend="numpy")
    for x in ARGUMENTS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                wanted = routine(x)
            except (ValueError, IndexError) as error:
                with pytest.raises(type(error)):
                    compiled(1.0, x)
                continue
            compiled(1.0, x)
        for got, want in zip(seen.pop(), wanted, strict=True):
            assert type(got) is type(want)
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7, strict=True)


def writes_through_views(x):
    y = x * x
    head, tail = np.split(y, [2])
    head *= x[4]
    np.flip(tail)[0] = x[1]
    np.expand_dims(y, 0)[0, 2] *= x[0]
    np.ascontiguousarray(y)[3] *= 2.0
    return y @ x


def writes_to_copies(x):
    y = x * x
    joined = np.concatenate([y]), np.stack([y]), np.r_[y], np.append(y, []), np.delete(y, [])
    repeated = np.tile(y, 1), np.repeat(y, 1), np.roll(y, 0), np.pad(y, 0), np.resize(y, 5)
    for copy in (*joined, *repeated, np.meshgrid(y)[0], np.take(y[None], 0, 0), np.sum(y, ())):
        copy[...] = 0.0
    return y @ x


def joins_a_growing_list(x):
    history = []
    while x @ x > 0.1:
        x = 0.5 * x * np.cos(x)
        history.append(x)
    return np.sum(np.vstack(history) ** 2) + np.stack(history, 1)[0, -1] * np.hstack(history)[3]


def shares_an_iterator(x):
    items = iter(x)
    first, second = sum(itertools.islice(items, 2)), sum(itertools.islice(items, 2))
    return first * second**2 + next(items)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    "function", [writes_through_views, writes_to_copies, joins_a_growing_list, shares_an_iterator]
)
def test_sharing_is_as_in_python(function, mode):
    slopes = adtransform.derivative(function, mode=mode, backend="numpy")(VECTOR)
    assert_close(slopes, differences(function, [VECTOR]))


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_running_product_whose_factors_span_the_range_of_floats(backend):
    slopes = adtransform.gradient(lambda x: np.cumprod(x)[-1], backend=backend)
    np.testing.assert_allclose(slopes(np.array([1e150, 1e-300, 1e150])), [1e-150, 1e300, 1e-150])
