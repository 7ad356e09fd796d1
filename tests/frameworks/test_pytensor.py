"""for_pytensor, against PyTensor's own derivatives."""

import pickle

import numpy as np
import pytest
from framework_models import RATE, STATE, loss_of, positives, simulate, traceable
from scipy import special

from adtransform import for_pytensor

pytestmark = pytest.mark.slow
pytensor = pytest.importorskip("pytensor")
pt = pytest.importorskip("pytensor.tensor")
wrapped = for_pytensor(simulate)
loss, expected_loss = loss_of(wrapped), loss_of(traceable(pt))


def function(inputs, outputs):
    return pytensor.function(inputs, outputs, mode=pytensor.compile.Mode("py", "fast_compile"))


def derivatives(f, state, rate):
    value = f(state, rate)
    d_state, d_rate = pytensor.grad(value, [state, rate])
    return [value, d_state, d_rate, pytensor.grad(d_state[0] * d_rate, state)]


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-12), ("float32", 1e-5)])
def test_gradients_to_second_order(dtype, rtol):
    inputs = [pt.vector(dtype=dtype), pt.scalar(dtype=dtype)]
    point = STATE.astype(dtype), np.array(RATE, dtype)
    ours = function(inputs, derivatives(loss, *inputs))
    found = pickle.loads(pickle.dumps(ours))(*point)
    expected = function(inputs, derivatives(expected_loss, *inputs))(*point)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b.astype(dtype), rtol, strict=True)
    np.testing.assert_array_equal(point[0], STATE.astype(dtype))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_forward_mode():
    state, rate = pt.dvector(), pt.dscalar()
    forward = pytensor.gradient.Rop(
        wrapped(state, rate, 2)[1], state, state, use_op_rop_implementation=True
    )
    expected = pytensor.grad(traceable(pt)(state, rate, 2)[1], state) @ state
    np.testing.assert_allclose(*function([state, rate], [forward, expected])(STATE, RATE))


def test_lengths_are_static_only_where_they_are_certain():
    known, steps = pt.tensor(shape=(3,)), pt.lscalar()
    assert [each.type.shape for each in wrapped(known, RATE, 2)] == [(3,), (), ()]
    assert wrapped(pt.dvector(), RATE, 2)[0].type.shape == (None,)
    ramp = for_pytensor(lambda x, n: x[0] * np.arange(n))(known, steps)
    found = function([known, steps], [ramp, for_pytensor(positives)(known)])(STATE, 5)
    np.testing.assert_allclose(np.r_[*found], np.r_[STATE[0] * np.arange(5), positives(STATE)])


def test_data_needs_no_derivative():
    x, data = pt.dscalar(), pytensor.shared(STATE)
    y = for_pytensor(lambda x, data: x * np.sum(special.itstruve0(data)))(x, data)
    assert function([x], pytensor.grad(y, x))(2.0) == pytest.approx(special.itstruve0(STATE).sum())
