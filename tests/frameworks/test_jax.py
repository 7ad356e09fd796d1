"""for_jax, against JAX's own derivatives."""

import numpy as np
import pytest
from framework_models import RATE, STATE, loss_of, noisy, positives, simulate, traceable

from adtransform import DifferentiationError, for_jax

pytestmark = pytest.mark.slow
jax = pytest.importorskip("jax")
jnp = jax.numpy
wrapped = for_jax(simulate)
loss, expected_loss = loss_of(wrapped), loss_of(traceable(jnp))


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def close(found, expected, rtol=1e-12):
    def compare(a, b):
        assert isinstance(a, jax.Array)
        np.testing.assert_allclose(a, b, rtol, strict=True)

    jax.tree.map(compare, found, expected)


def pushforward(f):
    return lambda *point: jax.jvp(f, point, point)


def over_columns(f):
    return lambda state, rate: jax.vmap(f, (1, None))(jnp.outer(state, state[:2]), rate)


def transposed_rows(f):
    def run(state, rate):
        rows = jax.vmap(jax.linearize(lambda x: f(x, rate), state)[1])
        return jax.linear_transpose(rows, jnp.eye(3))(state)

    return run


TRANSFORMS = {
    "value": lambda f: f,
    "grad": lambda f: jax.grad(f, (0, 1)),
    "jvp": pushforward,
    "vmap": over_columns,
    "vmap of grad": lambda f: over_columns(jax.grad(f)),
    "grad of vmap": lambda f: jax.grad(lambda *point: over_columns(f)(*point).sum(), (0, 1)),
    "hessian": jax.hessian,
    "reverse over reverse": lambda f: jax.jacrev(jax.grad(f)),
    "transpose of vmap": transposed_rows,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_with_and_without_jit(name):
    transform, point = TRANSFORMS[name], (jnp.array(STATE), jnp.array(RATE))
    expected = jax.jit(transform(expected_loss))(*point)
    close(transform(loss)(*point), expected)
    close(jax.jit(transform(loss))(*point), expected)
    np.testing.assert_array_equal(point[0], STATE)


def test_float32_and_traced_integers():
    with jax.enable_x64(False):
        point = jnp.array(STATE), RATE
        close(jax.jit(wrapped)(*point, 2), traceable(jnp)(*point, 2), 1e-5)
        close(*(jax.grad(f, (0, 1))(*point) for f in (loss, expected_loss)), 1e-5)


def test_an_empty_batch():
    states, _, _ = jax.vmap(lambda state: wrapped(state, RATE, 2))(jnp.zeros((0, 3)))
    assert states.shape == (0, 3)


def test_shapes_that_follow_values():
    x = jnp.array(STATE)
    close(jax.grad(lambda x: for_jax(positives)(x).sum())(x), 2 * np.maximum(STATE, 0))
    with pytest.raises(Exception, match=r"positives returned shape \(2,\) where \(3,\) was"):
        jax.jit(for_jax(positives))(x).block_until_ready()
    close(jax.jit(for_jax(positives, like=lambda x: x[:2]))(x), positives(STATE))


def test_random_draws_are_refused():
    with pytest.raises(DifferentiationError, match="noisy gives another derivative each time"):
        jax.grad(lambda x: for_jax(noisy)(x).sum())(jnp.array(STATE))
