"""ADBench's Gaussian mixture objective with its Wishart prior, with loops and with arrays.

There are N points in D dimensions and K components. Each row of `factors` holds a triangular
factor of one inverse covariance: the logarithms of its diagonal, then the rest by columns.
"""

import math

import numpy as np

SIZES = [(1_000, 5, 2), (1_000, 5, 64), (10_000, 10, 10), (10_000, 25, 20)]


def inputs(n, k, d):
    rng = np.random.default_rng(0)
    factors = 0.1 * rng.standard_normal((k, d * (d + 1) // 2))
    params = rng.standard_normal(k), rng.random((k, d)), factors
    return params, rng.standard_normal((n, d)), 1.0, 0


def constant_terms(n, k, d, m):
    """The normalisers of the Gaussians and of the prior, but for the part that holds gamma."""
    freedom = d + m + 1
    log_gamma = 0.25 * d * (d - 1) * math.log(math.pi)
    for j in range(d):
        log_gamma += math.lgamma(0.5 * (freedom - j))
    return -0.5 * n * d * math.log(2 * math.pi) + k * (0.5 * freedom * d * math.log(2) + log_gamma)


def log_sum_exp_loop(values):
    top = values[0]
    for value in values:
        top = max(top, value)
    total = 0.0
    for value in values:
        total += math.exp(value - top)
    return top + math.log(total)


def with_loops(params, x, gamma, m):
    alpha, means, factors = params
    n, (k, d) = len(x), means.shape
    diagonals, log_determinants = np.empty((k, d)), np.zeros(k)
    prior = -k * (d + m + 1) * d * math.log(gamma)
    for c in range(k):
        squares = 0.0
        for i in range(d):
            log_determinants[c] += factors[c, i]
            diagonals[c, i] = math.exp(factors[c, i])
            squares += diagonals[c, i] ** 2
        for i in range(d, factors.shape[1]):
            squares += factors[c, i] ** 2
        prior += 0.5 * gamma**2 * squares - m * log_determinants[c]

    centred, whitened, scores = np.empty(d), np.empty(d), np.empty(k)
    total = 0.0
    for point in range(n):
        for c in range(k):
            for i in range(d):
                centred[i] = x[point, i] - means[c, i]
                whitened[i] = diagonals[c, i] * centred[i]
            entry = d
            for j in range(d):
                for i in range(j + 1, d):
                    whitened[i] += factors[c, entry] * centred[j]
                    entry += 1
            squares = 0.0
            for i in range(d):
                squares += whitened[i] ** 2
            scores[c] = alpha[c] + log_determinants[c] - 0.5 * squares
        total += log_sum_exp_loop(scores)
    return total - n * log_sum_exp_loop(alpha) + prior + constant_terms(n, k, d, m)


def log_sum_exp(x):
    top = np.max(x, axis=0)
    return top + np.log(np.sum(np.exp(x - top), axis=0))


def with_arrays(params, x, gamma, m):
    alpha, means, factors = params
    n, (k, d) = len(x), means.shape
    columns, rows = np.triu_indices(d, 1)
    triangles = np.zeros((k, d, d))
    triangles[:, rows, columns] = factors[:, d:]
    triangles[:, np.arange(d), np.arange(d)] = np.exp(factors[:, :d])
    log_determinants = np.sum(factors[:, :d], axis=1)
    whitened = triangles @ (x.T - means[:, :, None])
    scores = (alpha + log_determinants)[:, None] - 0.5 * np.sum(whitened**2, axis=1)
    prior = 0.5 * gamma**2 * np.sum(triangles**2) - m * np.sum(log_determinants)
    prior -= k * (d + m + 1) * d * np.log(gamma)
    total = np.sum(log_sum_exp(scores))
    return total - n * log_sum_exp(alpha) + prior + constant_terms(n, k, d, m)
