"""A second set of programs, from other fields than those in workloads.py, in the same format."""

import math

import numpy as np


def kalman_likelihood(p, readings, dt):
    move = np.array([[1.0, dt], [-p[0] * dt, 1.0 - p[1] * dt]])
    noise = np.array([[p[2], 0.0], [0.0, p[3]]])
    mean, covariance = np.zeros(2), np.eye(2)
    total = 0.0
    for reading in readings:
        mean = move @ mean
        covariance = move @ covariance @ move.T + noise
        spread = covariance[0, 0] + p[4]
        gain = covariance[:, 0] / spread
        surprise = reading - mean[0]
        mean = mean + gain * surprise
        covariance = covariance - np.outer(gain, covariance[0])
        total += 0.5 * (math.log(spread) + surprise**2 / spread)
    return total


def tridiagonal_solve(diagonal, off, right):
    n = len(diagonal)
    c, d = np.zeros(n), np.zeros(n)
    c[0], d[0] = off[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - off[i] * c[i - 1]
        c[i] = off[i] / pivot
        d[i] = (right[i] - off[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return np.sum(d * d)


def asian_option(p, shocks, strike):
    paths, steps = shocks.shape
    dt = 1.0 / steps
    payoff = 0.0
    for path in range(paths):
        price, average = p[0], 0.0
        for step in range(steps):
            price *= math.exp((p[1] - 0.5 * p[2] ** 2) * dt + p[2] * dt**0.5 * shocks[path, step])
            average += price / steps
        payoff += max(average - strike, 0.0)
    return math.exp(-p[1]) * payoff / paths


def spring_network(positions, first, second, rest):
    energy = 0.0
    for k in range(len(rest)):
        gap = positions[first[k]] - positions[second[k]]
        energy += 0.5 * (np.sqrt(np.dot(gap, gap)) - rest[k]) ** 2
    return energy


def hidden_markov(moves, emissions):
    belief = np.ones(len(moves)) / len(moves)
    total = 0.0
    for row in emissions:
        belief = (belief @ moves) * row
        scale = belief.sum()
        belief /= scale
        total += math.log(scale)
    return total


def burgers_upwind(start, target, steps):
    u, n = start.copy(), len(start)
    for _ in range(steps):
        new = u.copy()
        for i in range(1, n - 1):
            slope = u[i] - u[i - 1] if u[i] > 0 else u[i + 1] - u[i]
            new[i] = u[i] - 0.1 * u[i] * slope + 0.05 * (u[i + 1] - 2 * u[i] + u[i - 1])
        u = new
    return np.sum((u - target) ** 2)


def kuramoto(frequencies, phases, steps):
    theta = phases.copy()
    for _ in range(steps):
        cosine, sine = np.cos(theta), np.sin(theta)
        theta += 0.05 * (frequencies + np.mean(sine) * cosine - np.mean(cosine) * sine)
    return np.mean(np.cos(theta)) ** 2 + np.mean(np.sin(theta)) ** 2


def total_variation(image, noisy):
    down = image[1:, :-1] - image[:-1, :-1]
    across = image[:-1, 1:] - image[:-1, :-1]
    return 0.5 * np.sum((image - noisy) ** 2) + 0.1 * np.sum(np.sqrt(down**2 + across**2 + 1e-4))


def gravity(positions, masses, identity):
    gaps = positions[:, None, :] - positions[None, :, :]
    distances = np.sqrt(np.sum(gaps**2, axis=-1) + identity + 1e-3)
    return -0.5 * np.sum(masses[:, None] * masses[None, :] * (1.0 - identity) / distances)


def damped_modes(p, times, signal):
    waves = p[0] * np.exp(-p[1] * times[:, None]) * np.cos(p[2] * times[:, None] + p[3])
    return np.mean((np.sum(waves, axis=1) - signal) ** 2)


def item_response(params, person, item, correct):
    ability, difficulty = params
    margin = ability[person] - difficulty[item]
    fit = np.sum(correct * margin - np.log1p(np.exp(margin)))
    return 0.5 * (np.sum(ability**2) + np.sum(difficulty**2)) - fit


def soft_clusters(centres, points):
    squares = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    weights = np.exp(-squares)
    weights = weights / np.sum(weights, axis=1, keepdims=True)
    return np.mean(np.sum(weights * squares, axis=1))


rng = np.random.default_rng(1)


def normal(*shape):
    return rng.standard_normal(shape)


def springs(nodes):
    first = np.repeat(np.arange(nodes), 4)
    second = (first + rng.integers(1, 20, len(first))) % nodes
    return normal(nodes, 3), first, second, 1.0 + rng.random(len(first))


def answers(people, items, count):
    chosen = rng.integers(0, people, count), rng.integers(0, items, count)
    return (normal(people), normal(items)), *chosen, rng.integers(0, 2, count) * 1.0


INPUTS = {
    "kalman_likelihood": (
        "loop",
        [(np.array([1.0, 0.3, 0.01, 0.02, 0.5]), normal(n), 0.1) for n in (100, 20_000)],
    ),
    "tridiagonal_solve": (
        "loop",
        [(4.0 + rng.random(n), rng.random(n), normal(n)) for n in (100, 200_000)],
    ),
    "asian_option": (
        "loop",
        [(np.array([100.0, 0.03, 0.2]), normal(*s), 98.0) for s in ((50, 12), (10_000, 100))],
    ),
    "spring_network": ("loop", [springs(n) for n in (30, 100_000)]),
    "hidden_markov": (
        "loop",
        [(rng.random((k, k)), rng.random((n, k))) for k, n in ((4, 100), (16, 10_000))],
    ),
    "burgers_upwind": ("loop", [(normal(n), normal(n), t) for n, t in ((50, 20), (4_000, 250))]),
    "kuramoto": ("loop", [(normal(n), normal(n), t) for n, t in ((20, 30), (2_000, 200))]),
    "total_variation": ("array", [(normal(n, n), normal(n, n)) for n in (16, 1_000)]),
    "gravity": ("array", [(normal(n, 3), rng.random(n), np.eye(n)) for n in (20, 1_000)]),
    "damped_modes": (
        "array",
        [(rng.random((4, k)), 10 * rng.random(n), normal(n)) for k, n in ((3, 200), (12, 50_000))],
    ),
    "item_response": ("array", [answers(20, 10, 200), answers(10_000, 500, 1_000_000)]),
    "soft_clusters": (
        "array",
        [(normal(k, d), normal(n, d)) for k, d, n in ((3, 2, 200), (16, 10, 20_000))],
    ),
}
