"""Functions that set warning filters."""

import warnings

import numpy as np
import pytest

from adtransform import gradient

X = np.array([0.0, 4.0])


def quiet_root(x, index):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.sum(np.sqrt(x)) + x[index]


@pytest.mark.filterwarnings("error")
def test_what_a_block_ignores_is_ignored_in_its_derivative():
    before, slope = list(warnings.filters), gradient(quiet_root, backend="numpy")
    assert slope(X, 1).tolist() == [np.inf, 1.25]
    with pytest.raises(IndexError):
        slope(X, 2)
    assert warnings.filters == before


def test_other_warnings_still_come_through():
    def f(x):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            warnings.warn("mind the gap", UserWarning, stacklevel=1)
            return x * x

    with pytest.warns(UserWarning, match="mind the gap"):
        assert gradient(f, backend="numpy")(3.0) == 6


def test_a_warning_that_is_made_an_error_can_be_caught():
    def f(x):
        with warnings.catch_warnings(action="ignore"):
            warnings.warn("ignored", UserWarning, stacklevel=1)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                warnings.warn("caught", UserWarning, stacklevel=1)
            except UserWarning:
                return x**3
        return x

    assert gradient(f, backend="numpy")(2.0) == 12


def test_recorded_warnings():
    def f(x):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            warnings.warn("once", UserWarning, stacklevel=1)
        return x * x * len(seen)

    assert gradient(f, backend="numpy")(2.0) == 4
