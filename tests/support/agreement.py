"""Checks a function's value and both modes of its derivative against plain Python."""

import copy

import numpy as np
from differences import assert_close, differences, flat

from adtransform import jacobian, jvp

V = np.array([0.7, -1.3, 2.1, 0.4])
W = np.array([1.5, 0.6, -0.8, 1.1])
M = np.array([[0.5, -1.2, 0.8], [1.7, 0.3, -0.6]])


def assert_agrees(function, *calls):
    """Differentiate with respect to the first argument. The calls share their derivatives."""

    def isolated(*args):
        return function(*copy.deepcopy(args))

    pushed = jvp(function, backend="numpy")
    modes = [jacobian(function, mode=mode, backend="numpy") for mode in ("forward", "reverse")]
    for point, *rest in calls:
        expected = differences(isolated, (point, *rest))
        tangent = np.cos(np.arange(np.size(point))).reshape(np.shape(point))[()]
        value, slope = pushed(point, tangent, *copy.deepcopy(rest))
        assert_close(value, isolated(point, *rest), rtol=1e-10)
        assert_close(slope, expected @ flat(tangent))
        for derivative in modes:
            assert_close(derivative(point, *copy.deepcopy(rest)), expected)


def at(*args):
    """Turn a function into a test of its derivative at `args`. Stack it for more points."""

    def decorate(function):
        def test():
            assert_agrees(test.primal, *test.calls)

        test.primal = getattr(function, "primal", function)
        test.calls = [args, *getattr(function, "calls", [])]
        return test

    return decorate
