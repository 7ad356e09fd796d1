"""for_torch, against PyTorch's own derivatives."""

import pickle

import numpy as np
import pytest
from framework_models import RATE, STATE, loss_of, noisy, positives, simulate, traceable

from adtransform import DifferentiationError, for_torch

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
close = torch.testing.assert_close
wrapped = for_torch(simulate)
loss, expected_loss = loss_of(wrapped), loss_of(traceable(torch))


def point(dtype=torch.float64):
    return [torch.tensor(each, dtype=dtype, requires_grad=True) for each in (STATE, RATE)]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_values_and_backward(dtype):
    state, rate = point(dtype)
    found = wrapped(state, rate, torch.tensor(2), kind="sine")
    close(found, traceable(torch)(state, rate, 2))
    assert [each.requires_grad for each in found] == [True, True, False]
    close(*(torch.autograd.grad(f(state, rate), (state, rate)) for f in (loss, expected_loss)))
    with torch.no_grad():
        close(wrapped(state, rate, 2), found)
    close([state, rate], point(dtype), rtol=0, atol=0)


def test_gradcheck_in_both_modes_and_to_second_order():
    def floats(state, rate):
        return wrapped(state, rate, 2)[:2]

    assert torch.autograd.gradcheck(floats, point(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(floats, point(), check_fwd_over_rev=True)


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_hessians_by_torch_func(outer, inner):
    outer, inner = getattr(torch.func, outer), getattr(torch.func, inner)
    close(*(outer(inner(f))(*point()) for f in (loss, expected_loss)))


def test_vmap():
    states, rate = torch.rand(3, 4, dtype=torch.float64), point()[1]
    close(*(torch.vmap(f, (1, None))(states, rate) for f in (loss, expected_loss)))
    close(*(torch.vmap(torch.func.grad(f), (1, None))(states, rate) for f in (loss, expected_loss)))


def test_forward_mode_through_a_plain_backward():
    def product(f):
        with torch.autograd.forward_ad.dual_level():
            state, rate = point()
            dual = torch.autograd.forward_ad.make_dual(state, torch.ones_like(state))
            (slope,) = torch.autograd.grad(f(dual, rate), dual)
            return torch.autograd.forward_ad.unpack_dual(slope).tangent

    close(product(loss), product(expected_loss))


def test_backward_follows_the_draws_of_its_forward():
    x = point()[0]
    y = for_torch(noisy)(x)
    close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], y / x)
    with pytest.raises(DifferentiationError, match="noisy gives another derivative each time"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_shapes_may_follow_values():
    x = point()[0]
    for_torch(positives)(x).sum().backward()
    np.testing.assert_allclose(x.grad, 2 * np.maximum(STATE, 0))


def test_a_tensor_that_changes_before_backward_is_an_error():
    state, rate = (each * 1 for each in point())
    energy = wrapped(state, rate, 2)[1]
    state += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        energy.backward()


def test_pickle():
    close(pickle.loads(pickle.dumps(wrapped))(*point(), 2), wrapped(*point(), 2))
