"""Faults that long runs of random_programs.py found, each cut down to its cause."""

import numpy as np
import pytest
from agreement import at
from random_programs import load

from adtransform import DifferentiationError, gradient


@at(np.array([0.5, -1.2, 0.8]))
def test_a_slice_of_a_product_is_not_computed_after_a_write_to_its_factor(x):
    w = np.sin(x)
    w[1:] = (w * x[0])[:-1]
    return w * w


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_a_ravel_of_a_strided_argument_is_not_taken_for_a_view(backend):
    def f(m):
        m.ravel()[1] = 0.0
        return np.sum(m * m)

    slope, m = gradient(f, backend=backend), np.arange(1.0, 9.0).reshape(2, 4)
    np.testing.assert_array_equal(slope(m[:, :2].copy()), [[2, 0], [10, 12]])
    with pytest.raises(DifferentiationError, match="memory order of the caller's m"):
        slope(m[:, :2])


def test_a_write_to_an_array_inside_a_packages_object_is_seen_by_its_methods():
    f = load(
        "def f(x):\n"
        "    model = package.Filter(np.zeros(len(x)))\n"
        "    model.state[1] += model.bias\n"
        "    return model[1] * x[0]\n"
    )
    assert gradient(f, backend="numpy")(np.ones(2)).tolist() == [0.05, 0]


def test_a_recompiled_program_gets_no_other_objects_recorded_result():
    f = load(
        "import collections\n"
        "def f(x):\n"
        "    model, user = package.Filter(np.zeros(len(x))), collections.UserDict(rate=0.4)\n"
        "    return model[1] + user['rate'] * x[0] + 0 * model.update(x)\n"
    )
    assert gradient(f, backend="numpy")(np.ones(2)).tolist() == [0.4, 0]
