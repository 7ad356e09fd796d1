"""The Gaussian mixture objective for JAX, which cannot assign to elements."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from benchmarks.mixture import constant_terms


def with_arrays(params, x, gamma, m):
    alpha, means, factors = params
    n, (k, d) = len(x), means.shape
    columns, rows = np.triu_indices(d, 1)
    triangles = jnp.exp(factors[:, :d, None]) * np.eye(d)
    triangles = triangles.at[:, rows, columns].set(factors[:, d:])
    log_determinants = jnp.sum(factors[:, :d], axis=1)
    whitened = triangles @ (x.T - means[:, :, None])
    scores = (alpha + log_determinants)[:, None] - 0.5 * jnp.sum(whitened**2, axis=1)
    prior = 0.5 * gamma**2 * jnp.sum(triangles**2) - m * jnp.sum(log_determinants)
    prior -= k * (d + m + 1) * d * jnp.log(gamma)
    total = jnp.sum(logsumexp(scores, axis=0))
    return total - n * logsumexp(alpha) + prior + constant_terms(n, k, d, m)
