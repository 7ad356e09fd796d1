"""Economics: value-function iteration for a household that saves."""

from types import SimpleNamespace

import numpy as np


def make_model(beta, gamma, r, grid_size=12):
    def utility(c):
        return np.log(c) if gamma == 1 else (c ** (1 - gamma) - 1) / (1 - gamma)

    transitions = np.array([[0.9, 0.1], [0.3, 0.7]])
    grid = np.geomspace(0.1, 5, grid_size)
    return SimpleNamespace(beta=beta, r=r, u=utility, grid=grid, P=transitions, y=(0.5, 1.2))


def bellman(m, v):
    cash = (1 + m.r) * m.grid[:, None] + m.y
    consumption = cash[..., np.newaxis] - m.grid
    reward = np.full_like(consumption, -np.inf)
    feasible = consumption > 0
    reward[feasible] = m.u(consumption[feasible])
    return (reward + m.beta * (v @ m.P.T).T).max(axis=-1)


def welfare(theta, verbose=False):
    model = make_model(*theta)
    v, error, iteration = np.zeros((model.grid.size, 2)), np.inf, 0
    while error > 1e-12 and iteration < 500:
        v, old = bellman(model, v), v
        error = np.max(np.abs(v - old))
        iteration += 1
        if verbose and iteration % 25 == 0:
            print(f"iteration {iteration:4d}: error {error:.2e}")
    return np.interp(1.0, model.grid, v[:, 0])


CASE = welfare, np.array([0.7, 2.0, 0.03])
