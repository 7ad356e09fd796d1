"""A live Jacobian holds only the mode that its call needs, and no run of the function besides."""

import math

import numpy as np
import pytest

import adtransform as ad
from adtransform.ir import control


def outer_sums(x, t):
    return np.sin(t) * np.sum(x**2)


def expected_sums(x, t):
    return np.outer(np.sin(t), 2 * x)


def modes(derivative):
    """Those in the program that ran last."""
    block = derivative._runners[0].program.translation.block
    return sorted(s.op.name for s in block.walk() if s.op in (control.FORWARD, control.REVERSE))


def count(derivative, name):
    return sum(s.op.name == name for s in derivative._runners[0].program.translation.block.walk())


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_the_mode_follows_the_sizes_with_two_programs_in_all(backend):
    slopes = ad.jacobian(lambda x, t: outer_sums(x, t), backend=backend)
    calls = [(20, 30, "forward"), (31, 30, "forward"), (50, 30, "forward"), (200, 30, "reverse")]
    calls += [(30, 31, "reverse"), (30, 200, "forward"), (500, 10, "reverse")]
    for inputs, outputs, mode in calls:
        x, t = np.linspace(0, 1, inputs), np.linspace(1, 2, outputs)
        np.testing.assert_allclose(slopes(x, t), expected_sums(x, t), rtol=1e-14)
        assert modes(slopes) == [mode]
    assert len({runner.general for runner in slopes._runners}) == 2


def test_an_integer_or_a_list_may_give_the_size():
    def powers(xs, n):
        found = np.empty(n)
        for k in range(n):
            found[k] = sum([x**k for x in xs])
        return found

    slopes, xs = ad.jacobian(powers, backend="numpy"), [1.0] * 100
    for n, mode in [(2, "reverse"), (300, "forward")]:
        np.testing.assert_allclose(slopes(xs, n), [np.arange(n)] * 100)
        assert modes(slopes) == [mode]


def test_both_modes_stay_where_only_a_run_tells_the_size():
    slopes, x = ad.jacobian(lambda x: x[x > 0] ** 2, backend="numpy"), np.linspace(-1, 1, 40)
    np.testing.assert_allclose(slopes(x[18:22]), np.diag(2 * x[18:22])[2:])
    assert modes(slopes) == ["forward"]
    np.testing.assert_allclose(slopes(x), np.diag(2 * x)[20:])
    assert modes(slopes) == ["forward", "reverse"]


def test_source_without_a_call_serves_every_size():
    text = ad.jacobian(lambda x, t: outer_sums(x, t)).source(np.ones(3), np.ones(9))
    assert "if len(x) <= len(t):" in text


@pytest.mark.parametrize(
    "derivative",
    [
        ad.jacobian(lambda x: np.tanh(x[1:] - x[:-1])),
        ad.jacobian(lambda x: np.outer(np.tanh(x), x).ravel()),
        ad.jacobian(lambda x: (np.sum(np.tanh(x)), x[0])),
        ad.hessian(lambda x: np.sum(np.tanh(x))),
        ad.hessian(lambda x: np.sum(np.tanh(x)), diagonal=True),
    ],
)
def test_the_function_is_not_run_for_its_shapes(derivative):
    derivative(np.linspace(0, 1, 30))
    assert count(derivative, "tanh") == 1


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_it_still_raises_where_the_function_does(mode):
    def checked(x, k):
        math.log(k)
        return 2 * x

    slopes = ad.jacobian(checked, mode=mode, backend="numpy")
    assert slopes(np.ones(2), 1.0).tolist() == [[2, 0], [0, 2]]
    for x in (np.ones(2), np.ones(0)):
        with pytest.raises(ValueError, match=r"domain|positive"):
            slopes(x, -1.0)
    assert slopes(np.ones(0), 1.0).shape == (0, 0)


def test_each_batch_starts_from_the_arguments_as_they_were_given():
    def accumulate(x, weights):
        weights += 1.0
        x *= weights
        return x

    x, weights = np.ones(1200), np.ones(1200)
    np.testing.assert_array_equal(
        ad.jacobian(accumulate, backend="numpy")(x, weights), 2 * np.eye(1200)
    )
    assert np.all(x == 1) and np.all(weights == 1)
