"""The loop programs of fresh_workloads.py, rewritten for JAX. Integer arguments are static."""

import jax.numpy as jnp
from jax import lax


def kalman_likelihood(p, readings, dt):
    move = jnp.array([[1.0, dt], [-p[0] * dt, 1.0 - p[1] * dt]])
    noise = jnp.diag(p[2:4])

    def step(state, reading):
        mean, covariance = move @ state[0], move @ state[1] @ move.T + noise
        spread, surprise = covariance[0, 0] + p[4], reading - mean[0]
        gain = covariance[:, 0] / spread
        state = mean + gain * surprise, covariance - jnp.outer(gain, covariance[0])
        return state, (spread, surprise)

    spread, surprise = lax.scan(step, (jnp.zeros(2), jnp.eye(2)), readings)[1]
    return 0.5 * jnp.sum(jnp.log(spread) + surprise**2 / spread)


def tridiagonal_solve(diagonal, off, right):
    def eliminate(before, row):
        pivot = row[0] - row[1] * before[0]
        after = row[1] / pivot, (row[2] - row[1] * before[1]) / pivot
        return after, after

    def substitute(following, row):
        value = row[1] - row[0] * following
        return value, value

    rows = lax.scan(eliminate, (0.0, 0.0), (diagonal, off, right))[1]
    return jnp.sum(lax.scan(substitute, 0.0, rows, reverse=True)[1] ** 2)


def asian_option(p, shocks, strike):
    dt = 1.0 / shocks.shape[1]

    def step(state, shock):
        price = state[0] * jnp.exp((p[1] - 0.5 * p[2] ** 2) * dt + p[2] * dt**0.5 * shock)
        return (price, state[1] + price * dt), None

    start = jnp.full(len(shocks), p[0]), jnp.zeros(len(shocks))
    average = lax.scan(step, start, shocks.T)[0][1]
    return jnp.exp(-p[1]) * jnp.mean(jnp.maximum(average - strike, 0.0))


def spring_network(positions, first, second, rest):
    gaps = positions[first] - positions[second]
    return 0.5 * jnp.sum((jnp.sqrt(jnp.sum(gaps**2, axis=1)) - rest) ** 2)


def hidden_markov(moves, emissions):
    def step(belief, row):
        belief = (belief @ moves) * row
        scale = belief.sum()
        return belief / scale, scale

    return jnp.sum(jnp.log(lax.scan(step, jnp.ones(len(moves)) / len(moves), emissions)[1]))


def burgers_upwind(start, target, steps):
    def step(u, _):
        left, middle, right = u[:-2], u[1:-1], u[2:]
        slope = jnp.where(middle > 0, middle - left, right - middle)
        return u + jnp.pad(-0.1 * middle * slope + 0.05 * (right - 2 * middle + left), 1), None

    return jnp.sum((lax.scan(step, start, length=steps)[0] - target) ** 2)


def kuramoto(frequencies, phases, steps):
    def step(theta, _):
        cosine, sine = jnp.cos(theta), jnp.sin(theta)
        return theta + 0.05 * (frequencies + sine.mean() * cosine - cosine.mean() * sine), None

    theta = lax.scan(step, phases, length=steps)[0]
    return jnp.mean(jnp.cos(theta)) ** 2 + jnp.mean(jnp.sin(theta)) ** 2
