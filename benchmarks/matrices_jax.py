"""The same loops with lax.scan, vectorised where their iterations are independent."""

import jax.numpy as jnp
from jax import lax


def lorenz96(start, steps):
    def step(x, _):
        slope = (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + 8.0
        return x + 0.005 * slope, None

    return lax.scan(step, start, length=steps)[0]


def lorenz96_misfit(start, observed, steps):
    return jnp.sum((lorenz96(start, steps) - observed) ** 2)


def pendulum(torques, substeps):
    def interval(state, torque):
        def substep(state, _):
            angle, speed = state
            speed += 0.01 * (torque - jnp.sin(angle) - 0.1 * speed)
            return (angle + 0.01 * speed, speed), None

        state = lax.scan(substep, state, length=substeps)[0]
        return state, state[0]

    return lax.scan(interval, (0.1, 0.0), torques)[1]


def pendulum_cost(torques, substeps):
    return jnp.sum((pendulum(torques, substeps) - 1.0) ** 2) + 0.1 * jnp.sum(torques**2)
