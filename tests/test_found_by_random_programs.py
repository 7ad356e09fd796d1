"""Faults that long runs of random_programs.py found, each cut down to its cause."""

import numpy as np
from agreement import at


@at(np.array([0.5, -1.2, 0.8]))
def test_a_slice_of_a_product_is_not_computed_after_a_write_to_its_factor(x):
    w = np.sin(x)
    w[1:] = (w * x[0])[:-1]
    return w * w
