import dataclasses
import json
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from differences import assert_close
from targets import loops_of

from adtransform import batch, derivative, gradient, hessian, value_and_gradient

X, W = np.arange(12.0).reshape(4, 3) / 7, np.array([0.5, -1.0, 2.0])


def loss(w, x, y, scale=1.0):
    return scale * (np.sum(w * x) - y) ** 2


def pendulum(length, angle):
    speed = 0.0
    for _ in range(200):
        speed -= 0.01 * math.sin(angle) / length
        angle += 0.01 * speed
    return angle


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_gradient_for_each_sample(backend):
    y = np.arange(4.0)
    each = batch(value_and_gradient(loss, backend=backend), axes=(None, 0, 0))
    values, gradients = each(W, X, y, scale=3.0)
    assert_close(values, 3 * (X @ W - y) ** 2)
    assert gradients.shape == X.shape
    assert_close(gradients, 6 * (X @ W - y)[:, None] * X)


def test_a_large_batch_is_shared_among_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    slope = derivative(pendulum, backend="numba")
    lengths, angles = np.linspace(1, 2, 2000), np.linspace(0, 3, 2000)
    batched = batch(slope)
    assert_close(batched(lengths, angles), list(map(slope, lengths, angles)), rtol=1e-12)
    assert "in_parallel" in loops_of(batched._runners[0].program)


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Line:
    slope: float
    through: Point


def test_containers_go_in_and_come_out():
    lines = {"line": Line(W, Point(2 * W, 3 * W))}
    slopes = batch(gradient(lambda p: p["line"].slope * p["line"].through.x))(lines)["line"]
    assert_close([slopes.slope, slopes.through.x, slopes.through.y], [2 * W, W, 0 * W])


def test_a_batch_pickles_and_can_be_differentiated():
    hessians = pickle.loads(pickle.dumps(batch(hessian(loss), (None, 0, None))))
    assert_close(hessians(W, X, 1.0), 2 * X[:, :, None] * X[:, None, :])
    cubes = batch(derivative(lambda x: x**3))
    assert_close(gradient(lambda x: np.sum(cubes(x)))(W), 6 * W)


@pytest.mark.parametrize(
    ("axes", "args", "error", "message"),
    [
        (0, (W, X[0, :2]), ValueError, "one length"),
        (0, (W[:0], W[:0]), ValueError, "empty"),
        (0, (W, 1.0), TypeError, "None in axes"),
        ((0,), (W, W), TypeError, "1 entries"),
        (None, (1.0, 1.0), ValueError, "to map over"),
        (1, (W, W), ValueError, "0 and None"),
    ],
)
def test_arguments_that_do_not_fit(axes, args, error, message):
    with pytest.raises(error, match=message):
        batch(derivative(pendulum), axes)(*args)


def test_a_later_row_is_not_cut_down_to_the_type_of_the_first():
    texts = ["0", "0.5"]
    parsed = batch(lambda row: json.loads(texts[row]))
    with pytest.raises(TypeError, match="first row's type"):
        parsed(np.array([0, 1]))
    assert parsed(np.array([1, 0])).tolist() == [0.5, 0]
    assert batch(lambda x: x if x > 0 else 0)(np.array([-1.0, 0.5])).tolist() == [0, 0.5]
